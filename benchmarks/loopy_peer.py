"""Prints the CPU seconds that Loopy takes from make_kernel to CUDA source, for one kernel and with its caches off.

    loopy_peer.py NAME [STATEMENTS]

The time is that of the process's first build, without `import loopy`. compile_time.py describes the kernels.
"""

import sys
import time
import warnings

import loopy as lp
import numpy as np

F4, F8, I4 = np.float32, np.float64, np.int32


def mk(domains, body, args, target, **kw):
    return lp.make_kernel(domains, body, args, target=target, lang_version=(2018, 2), **kw)


def transpose(t):
    k = mk(
        "{[i,j]: 0<=i<n and 0<=j<m}",
        "b[j,i] = a[i,j]",
        [lp.GlobalArg("a", F4, "n,m"), lp.GlobalArg("b", F4, "m,n"), ...],
        t,
        name="transpose",
    )
    k = lp.split_iname(k, "i", 16, outer_tag="g.0", inner_tag="l.0")
    k = lp.split_iname(k, "j", 16, outer_tag="g.1", inner_tag="l.1")
    k = lp.add_prefetch(
        k,
        "a",
        ["i_inner", "j_inner"],
        dim_arg_names=["r", "c"],
        fetch_outer_inames="i_outer,j_outer",
        default_tag=None,
        temporary_address_space=lp.AddressSpace.LOCAL,
    )
    return lp.tag_inames(k, "r:l.1,c:l.0")


def matmul(t):
    k = mk(
        "{[i,j,k]: 0<=i<n and 0<=j<m and 0<=k<p}",
        "c[i,j] = sum(k, a[i,k]*b[k,j])",
        [lp.GlobalArg("a", F4, "n,p"), lp.GlobalArg("b", F4, "p,m"), lp.GlobalArg("c", F4, "n,m"), ...],
        t,
        name="matmul",
    )
    k = lp.split_iname(k, "i", 16, outer_tag="g.1", inner_tag="l.1")
    k = lp.split_iname(k, "j", 16, outer_tag="g.0", inner_tag="l.0")
    k = lp.split_iname(k, "k", 16)
    for name, sweep in (("a", ["i_inner", "k_inner"]), ("b", ["k_inner", "j_inner"])):
        k = lp.add_prefetch(k, name, sweep, default_tag="l.auto", fetch_outer_inames="i_outer,j_outer,k_outer")
    return k


def reduce_sum(t):
    """Each group sums 4096 items (16 a thread, then a tree) and adds atomically."""
    k = mk(
        ["{[g]: 0<=g and 4096*g<n}", "{[l]: 0<=l<256}", "{[r]: 0<=r<16}", "{[z]: 0<=z<1}"],
        """
        for g
          <> part = sum(l, sum(r, a[4096*g+256*r+l] if 4096*g+256*r+l < n else 0))
          total[z] = total[z] + part {atomic}
        end""",
        [lp.GlobalArg("a", F4, "n"), lp.GlobalArg("total", F4, (1,), for_atomic=True), lp.ValueArg("n", I4)],
        t,
        name="reduce_sum",
    )
    return lp.tag_inames(k, "g:g.0,l:l.0,z:l.0")


P1_PHI = np.array([[4.0, 1, 1], [1, 1, 4], [1, 4, 1]]) / 6


def p1_assembly(t):
    """The mass action of linear triangles, by a 3-point rule of degree 2."""

    def table(name, v):
        return lp.TemporaryVariable(
            name, F8, v.shape, initializer=v, read_only=True, address_space=lp.AddressSpace.GLOBAL
        )

    k = mk(
        ["{[z]: 0<=z<nv}", "{[e]: 0<=e<ne}", "{[q,r,s]: 0<=q,r,s<3}"],
        """
        X(c, v, d) := xy[map0[c, v], d]
        W(c, v) := w[map1[c, v]]
        D(c, v, d) := X(c, v, d) - X(c, 0, d)
        loc[r] = sum(q, phi[q,r]*(phi[q,0]*W(e,0) + phi[q,1]*W(e,1) + phi[q,2]*W(e,2))*wq[q]*\
abs(D(e,1,0)*D(e,2,1) - D(e,2,0)*D(e,1,1))) {id=loc, dep=bar, inames=e:r}
        A[z] = 0 {id=zero, atomic}
        ... gbarrier {id=bar, dep=zero}
        A[map1[e,s]] = A[map1[e,s]] + loc[s] {dep=loc:bar, atomic}
        """,
        [
            lp.GlobalArg("A", F8, "nv", for_atomic=True),
            lp.GlobalArg("xy", F8, "nv,2"),
            lp.GlobalArg("w", F8, "nv"),
            lp.GlobalArg("map0,map1", I4, "ne,3"),
            lp.ValueArg("nv,ne", I4),
            table("phi", P1_PHI),
            table("wq", np.full(3, 1 / 6)),
            lp.TemporaryVariable("loc", F8, (3,)),
        ],
        t,
        name="p1",
    )
    k = lp.split_iname(k, "e", 128, outer_tag="g.0", inner_tag="l.0")
    return lp.split_iname(k, "z", 128, outer_tag="g.0", inner_tag="l.0")


def dg_volume(t):
    """Weak divergence of 3D Euler fluxes: Nq=5, 5 fields, 5x5x5 threads an element."""
    L = ["<> rho = Q[e,0,k,j,i]", "<> E = Q[e,4,k,j,i]", "<> M = geo[e,9,k,j,i]"]
    L += [f"<> U{d} = Q[e,{d + 1},k,j,i]" for d in range(3)]
    L += ["<> P = 0.4*(E - (U0*U0 + U1*U1 + U2*U2)/(2*rho))"]
    for r in range(3):
        g = [f"geo[e,{3 * r + d},k,j,i]" for d in range(3)]
        L += [f"<> c{r} = " + " + ".join(f"{g[d]}*U{d}" for d in range(3))]
        flux = [f"c{r}", *(f"c{r}*U{d}/rho + {g[d]}*P" for d in range(3)), f"c{r}*(E + P)/rho"]
        L += [f"F[{r},{s},k,j,i] = M*({f}) {{id=flux{r}{s}}}" for s, f in enumerate(flux)]
    L += [
        (
            "rhs[e,s,k,j,i] = rhs[e,s,k,j,i] + sum(q, D[q,i]*F[0,s,k,j,q]"
            " + D[q,j]*F[1,s,k,q,i] + D[q,k]*F[2,s,q,j,i])/M {dep=flux*}"
        )
    ]
    k = mk(
        ["{[e]: 0<=e<ne}", "{[i,j,k,q,s]: 0<=i,j,k,q,s<5}"],
        "for e,k,j,i\n" + "\n".join(L) + "\nend",
        [
            lp.GlobalArg("Q,rhs", F8, "ne,5,5,5,5"),
            lp.GlobalArg("geo", F8, "ne,10,5,5,5"),
            lp.GlobalArg("D", F8, (5, 5)),
            lp.ValueArg("ne", I4),
            lp.TemporaryVariable("F", F8, (3, 5, 5, 5, 5), lp.AddressSpace.LOCAL),
        ],
        t,
        name="dg_volume",
    )
    return lp.tag_inames(k, "e:g.0,i:l.0,j:l.1,k:l.2,q:unr,s:unr")


def banded(t, rows_unrolled=1):
    """Unit lower band solve, 35 subdiagonals: a private window of 36, unrolled."""
    k = mk(
        ["{[h]: 0<=h<nh}", "{[c]: 0<=c<25}", "{[r]: 0<=r<n}", "{[w]: 0<=w<36}", "{[u]: 1<=u<36}", "{[s]: 0<=s<35}"],
        """
        for h, c
          win[w] = b[h,w,c] if w < n else 0
          for r
            win[u] = win[u] - L[h,r,u,c]*win[0]
            b[h,r,c] = win[0]
            win[s] = win[s+1]
            win[35] = b[h,r+36,c] if r + 36 < n else 0
          end
        end""",
        [
            lp.GlobalArg("b", F8, "nh,n,25"),
            lp.GlobalArg("L", F8, "nh,n,36,25"),
            lp.ValueArg("n,nh", I4),
            lp.TemporaryVariable("win", F8, (36,), lp.AddressSpace.PRIVATE),
        ],
        t,
        name="banded",
        seq_dependencies=True,
    )
    k = lp.tag_inames(k, "h:g.0,c:l.0,w:unr,u:unr,s:unr")
    if rows_unrolled > 1:
        k = lp.assume(k, f"n mod {rows_unrolled} = 0")
        k = lp.split_iname(k, "r", rows_unrolled, inner_tag="unr")
        k = lp.prioritize_loops(k, "r_outer,r_inner")
    return k


def banded_x35(t):
    """Also unroll the 35 rows of one element."""
    return banded(t, 35)


def stencil7(t):
    k = mk(
        "{[i,j,k]: 0<=i,j,k<n}",
        "v[i,j,k] = u[i,j+1,k+1] + u[i+2,j+1,k+1] + u[i+1,j,k+1] + u[i+1,j+2,k+1]"
        " + u[i+1,j+1,k] + u[i+1,j+1,k+2] - 6*u[i+1,j+1,k+1]",
        [lp.GlobalArg("u", F8, "n+2,n+2,n+2"), lp.GlobalArg("v", F8, "n,n,n"), ...],
        t,
        name="stencil7",
    )
    k = lp.split_iname(k, "k", 32, outer_tag="g.0", inner_tag="l.0")
    k = lp.split_iname(k, "j", 8, outer_tag="g.1", inner_tag="l.1")
    return lp.tag_inames(k, "i:g.2")


def chain(t, n):
    L = ["<> t0 = a[i]"]
    L += [f"<> t{k} = t{k - 1}*{(k % 7 + 1) / 8} + t{k // 2}" for k in range(1, n - 1)]
    L += [f"out[i] = t{n - 2}"]
    k = mk(
        "{[i]: 0<=i<n}", "for i\n" + "\n".join(L) + "\nend", [lp.GlobalArg("a,out", F8, "n"), lp.ValueArg("n", I4)], t
    )
    return lp.split_iname(k, "i", 128, outer_tag="g.0", inner_tag="l.0")


def nests(t, n):
    L = ["t0[j0] = a[e,j0]"]
    L += [f"t{k}[j{k}] = t{k - 1}[3-j{k}]*{(k % 7 + 1) / 8} + a[e,j{k}]" for k in range(1, n - 1)]
    L += [f"out[e,j{n - 1}] = t{n - 2}[j{n - 1}]"]
    k = mk(
        ["{[e]: 0<=e<n}", *(f"{{[j{k}]: 0<=j{k}<4}}" for k in range(n))],
        "for e\n" + "\n".join(L) + "\nend",
        [
            lp.GlobalArg("a,out", F8, "n,4"),
            lp.ValueArg("n", I4),
            *(lp.TemporaryVariable(f"t{k}", F8, (4,), lp.AddressSpace.PRIVATE) for k in range(n - 1)),
        ],
        t,
    )
    return lp.split_iname(k, "e", 128, outer_tag="g.0", inner_tag="l.0")


def stores(t, n):
    L = [f"out[{k},i] = a[i]*{(k % 7 + 1) / 8}" for k in range(n)]
    k = mk(
        "{[i]: 0<=i<n}",
        "for i\n" + "\n".join(L) + "\nend",
        [lp.GlobalArg("a", F8, "n"), lp.GlobalArg("out", F8, f"{n},n"), lp.ValueArg("n", I4)],
        t,
    )
    return lp.split_iname(k, "i", 128, outer_tag="g.0", inner_tag="l.0")


BUILDERS = {
    f.__name__: f
    for f in (transpose, matmul, reduce_sum, p1_assembly, dg_volume, banded, banded_x35, stencil7, chain, nests, stores)
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    lp.set_caching_enabled(False)
    start = time.process_time()
    kernel = BUILDERS[sys.argv[1]](lp.CudaTarget(), *map(int, sys.argv[2:]))
    assert "__global__" in lp.generate_code_v2(kernel).device_code()
    print(time.process_time() - start)
