"""Times the hand-written peers of the GPU benchmark, and prints their rows as JSON.

    gpu_peers.py [GROUP...]

Each kernel is checked twice: at an awkward size against reference.py, and at full size against PyTorch in float64.
"""

import json
import sys
from functools import partial

import numpy as np
import reference as ref
import torch
from gpu_harness import (
    F32,
    F64,
    I64,
    ROWS,
    build_all,
    c_call,
    cdiv,
    chain,
    compare,
    dev,
    kernel,
    launch,
    poison,
    report,
    uniform,
)

SMS = torch.cuda.get_device_properties(0).multi_processor_count
rng = np.random.default_rng(0)


def copy():
    def simple(name, per, block=256):
        return lambda y, x: launch(
            kernel("stream", name), cdiv(len(x), per * block) if per else SMS * 8, block, y, x, np.int64(len(x))
        )

    variants = {
        "scalar": simple("copy_scalar", 1),
        "grid-stride": simple("copy_gridstride", 0),
        "ilp4": simple("copy_ilp4", 4),
        "vec4": simple("copy_vec4", 4),
        "vec4 128": simple("copy_vec4", 4, 128),
        "cudaMemcpy": lambda y, x: c_call("memcpy_d2d", y, x, 4 * len(x)),
        "torch": lambda y, x: lambda: y.copy_(x),
    }
    small, x = ref.vector_inputs(rng, 1000003), uniform(0, 1, (2**28,), F32)
    cases = [([poison(small.shape, F32), *dev(small)], dev(ref.copy(small))), ([poison(x.shape, F32), x], [x])]
    compare("copy", variants, cases)


def transpose():
    def cuda(name, block, tile, out):
        def make(B, A):
            m, n = A.shape
            x, y = (m, n) if out else (n, m)
            return launch(
                kernel("transpose", "transpose_" + name), (cdiv(x, tile[0]), cdiv(y, tile[1])), block, B, A, m, n
            )

        return make

    variants = {
        f"{s} {b[0]}x{b[1]}": cuda(s, b, b, s != "naive_scatter")
        for s in ("naive", "naive_ldg", "naive_scatter")
        for b in ((256, 1), (32, 8), (8, 32))
    }
    for T, Y, pad, out in (
        (32, 8, 0, 0),
        (32, 8, 1, 0),
        (32, 8, 1, 1),
        (32, 4, 1, 1),
        (64, 8, 1, 0),
        (64, 8, 1, 1),
        (64, 4, 1, 1),
    ):
        name = f"tile{T}x{Y}_pad{pad}_out{out}"
        variants[name] = cuda(name, (T, Y), (T, T), out)
    small, A = ref.matrix_inputs(rng, 1001, 777), uniform(0, 1, (16384, 16384), F32)
    cases = [
        ([poison((777, 1001), F32), *dev(small)], dev(ref.transpose(small))),
        ([poison(A.shape, F32), A], [A.t().contiguous()]),
    ]
    compare("transpose", variants, cases)


def total(name, t, s, tol):
    n, K = 2**27, partial(kernel, "reduce")
    tmp, done = torch.zeros(2**21, dtype=I64, device="cuda"), torch.zeros(1, dtype=I64, device="cuda")
    small = ref.vector_inputs(rng, 1000003, s)
    x = torch.randint(-(2**40), 2**40, (n,), device="cuda") if t == I64 else uniform(0, 1, (n,), t)
    variants = {
        "naive": lambda y, x: chain(
            y.zero_, launch(K("sum_naive_" + name), cdiv(len(x), 256), 256, y, x, np.int64(len(x)))
        )
    }
    for per_sm in (4, 32):
        variants[f"best {per_sm}"] = lambda y, x, g=per_sm: launch(
            K("sum_best_" + name), SMS * g, 512, y, x, np.int64(len(x)), tmp, done
        )
    variants["CUB"] = lambda y, x: c_call("cub_sum_" + name, y, x, len(x), tmp, 8 * len(tmp))
    variants["torch"] = lambda y, x: lambda: x.sum().view(1)
    cases = [
        ([poison((1,), t), *dev(small)], dev(np.array([ref.total(small)]))),
        ([poison((1,), t), x], [x.sum(dtype=I64 if t == I64 else F64).view(1)]),
    ]
    compare("sum " + name, variants, cases, tol)


def scan():
    n, K = 2**27, partial(kernel, "reduce")
    tmp = torch.zeros(2**21, dtype=I64, device="cuda")
    small, x = ref.vector_inputs(rng, 1000003, np.int64), torch.randint(-(2**40), 2**40, (n,), device="cuda")

    def three_pass(y, x):
        tiles, args = cdiv(len(x), 8192), (y, x, np.int64(len(x)), tmp)
        return chain(
            launch(K("scan_totals"), tiles, 512, *args),
            launch(K("scan_middle"), 1, 1024, tmp, tiles),
            launch(K("scan_apply"), tiles, 512, *args),
        )

    def lookback(nt, r):
        def make(y, x):
            tiles = cdiv(len(x), 2 * nt * r)
            return chain(
                tmp[: 2 * tiles + 4].zero_, launch(K(f"scan_lookback_{nt}x{r}"), tiles, nt, y, x, np.int64(len(x)), tmp)
            )

        return make

    variants = {"three-pass": three_pass}
    variants.update(
        {
            f"look-back {nt}x{r}": lookback(nt, r)
            for nt, r in ((256, 8), (512, 8), (128, 16), (256, 16), (128, 24), (256, 24))
        }
    )
    variants["CUB"] = lambda y, x: c_call("cub_scan_i64", y, x, len(x), tmp, 8 * len(tmp))
    variants["torch"] = lambda y, x: lambda: torch.cumsum(x, 0, out=y)
    cases = [
        ([poison(small.shape, I64), *dev(small)], dev(ref.prefix_sum(small))),
        ([poison((n,), I64), x], [x.cumsum(0)]),
    ]
    compare("scan", variants, cases)


def banded(way):
    n, P = 2160, 36
    small, L, U = ref.banded_inputs(rng, 13)
    upper = way == "backward"
    F, solve = (U, ref.banded_backward) if upper else (L, ref.banded_forward)
    Fd, M = dev(F, ref.banded_dense(F, upper))

    def rows(b):
        return b.permute(1, 3, 2, 0, 4, 5).reshape(n, -1)

    def unrows(x):
        return x.reshape(60, 6, 6, -1, 6, 6).permute(3, 0, 2, 1, 4, 5).contiguous()

    def dense(b):
        return unrows(torch.linalg.solve_triangular(M, rows(b), upper=upper))

    def cuda(form, cols, block, shared=0):
        return lambda b, F: launch(
            kernel("banded", f"{way}_{form}"), cdiv(36 * len(b), cols), block, b, F, len(b), shared=shared
        )

    variants = {f: cuda(f, 36, (6, 6)) for f in ("block6x6", "block6x6_bounds")}
    variants.update({f: cuda(f, 128, 128) for f in ("flat", "staged128", "ahead128", "burst128")})
    for c, cols, g in ((1, 144, 6), (2, 256, 18)):
        nt, form = cdiv(cols // c, 32) * 32, f"pipe{c}x{cols}g{g}"
        variants[form] = cuda(form, cols, nt, 8 * P * (2 * 38 + nt * c))
    first = ([*dev(small), Fd], dev(solve(small, F)))
    for nh in (484, 7744):
        b = uniform(-1, 1, (nh, 60, 6, 6, 6, 6), F64)
        compare(f"{way} {nh}", variants, [first, ([b, Fd], [dense(b)])], 1e-13)


def torch_volumerhs(rhs, Q, G, D):
    rho, m, E, MJ = Q[:, 0], Q[:, 1:4].unbind(1), Q[:, 4], G[:, 9]
    p = 0.4 * (E - (m[0] * m[0] + m[1] * m[1] + m[2] * m[2]) / (2 * rho) - rho * 9.81 * G[:, 13])
    acc = 0
    for r in range(3):
        mass = MJ * (G[:, r] * m[0] + G[:, 3 + r] * m[1] + G[:, 6 + r] * m[2])
        speed = mass / rho
        F = torch.stack([mass] + [speed * m[c] + MJ * p * G[:, 3 * c + r] for c in range(3)] + [speed * (E + p)], 1)
        for n in range(5):
            acc = acc + F.narrow(4 - r, n, 1) * D[n].view((5,) + (1,) * r)
    acc[:, 3] -= MJ * rho * 9.81
    rhs += G[:, 10, None] * acc


def volumerhs(name, t, s, tol):
    ne = 125000
    small = ref.volumerhs_inputs(rng, 37, s)
    Q, G = uniform(1, 2, (ne, 5, 5, 5, 5), t), uniform(0, 1, (ne, 14, 5, 5, 5), t)
    Q[:, 4] += 20
    G[:, 9] += 3
    G[:, 10] = 1 / G[:, 9]
    full = [uniform(-1, 1, Q.shape, t), Q, G, uniform(-1, 1, (5, 5), t)]
    want = full[0].double().clone()
    torch_volumerhs(want, *(a.double() for a in full[1:]))

    def cuda(form, block, per=1):
        return lambda *a: launch(
            kernel("volumerhs", f"volumerhs_{form}_{name}"), cdiv(len(a[0]), per), block, *a, len(a[0])
        )

    variants = {"slab": cuda("slab", (5, 5)), "slab5": cuda("slab5", (5, 5, 5), 5)}
    variants.update({f: cuda(f, (5, 5, 5)) for f in ("cube", "early4", "early8", "early12")})
    cases = [(dev(*small), dev(ref.volumerhs(*small))), (full, [want])]
    compare("volumerhs " + name, variants, cases, tol)


def torch_fdtd(B, px, py, pz, E, tab):
    n, W = E.shape[1], ref.PML
    curl = [0, 0, 0]
    for a, psi in enumerate((px, py, pz)):
        for m in range(2):
            f, axis = E[(a + 1 + m) % 3], 2 - a
            d = torch.diff(f, dim=axis, append=torch.zeros_like(f.narrow(axis, 0, 1))) / ref.FDTD_H
            for cell, slot in ((0, 0), (n - W, W)):
                ik, pb, pc = (tab[i, cell : cell + W].view((W,) + (1,) * a) for i in range(3))
                part, s = d.narrow(axis, cell, W), psi[m].narrow(axis, slot, W)
                s.copy_(pb * s + pc * part)
                part.copy_(ik * part + s)
            c = (a + 2 - m) % 3
            curl[c] = curl[c] - d if m else curl[c] + d
    B -= ref.FDTD_DT * torch.stack(curl)


def fdtd():
    n, w = 512, 2 * ref.PML
    B, E, *psi, tab = small = ref.fdtd_inputs(rng, 52)
    full = [
        uniform(-1, 1, s, F32) for s in ((3, n, n, n), (2, n, n, w), (2, n, w, n), (2, w, n, n), (3, n, n, n))
    ] + dev(ref.fdtd_tables(n))
    want = [a.double() for a in full]
    torch_fdtd(*want)
    del want[4:]

    def cuda(form, block, v=1):
        def make(B, px, py, pz, E, tab):
            n = E.shape[1]
            return launch(
                kernel("fdtd", "fdtd_" + form),
                (cdiv(n, block[0] * v), cdiv(n, block[1]), n),
                block,
                B,
                E,
                px,
                py,
                pz,
                tab,
                n,
                np.float32(ref.FDTD_DT),
                np.float32(1 / ref.FDTD_H),
            )

        return make

    variants = {f: cuda(f, (64, 4)) for f in ("stack", "rolled", "naive", "restrict")}
    for v, blocks in ((1, [(64, 4)]), (2, [(64, 4), (128, 1)]), (4, [(32, 4), (128, 1), (128, 2)])):
        variants.update({f"hoist{v} {b[0]}x{b[1]}": cuda(f"hoist{v}", b, v) for b in blocks})
    cases = [(dev(B, *psi, E, tab), dev(*ref.fdtd(*small))), (full, want)]
    compare("fdtd", variants, cases, 1e-6)


def torch_fem(A, X, w, gmap, dmap):
    x, y, u = X[:, 0][gmap], X[:, 1][gmap], w[dmap]
    det = ((x[:, 1] - x[:, 0]) * (y[:, 2] - y[:, 0]) - (x[:, 2] - x[:, 0]) * (y[:, 1] - y[:, 0])).abs()
    A.zero_()
    A.index_add_(0, dmap.flatten(), ((u + u.sum(1, keepdim=True)) * (det / 24)[:, None]).flatten())


def fem():
    def cuda(form, block, per=1):
        def make(A, X, w, gmap, dmap):
            ne, nv = len(gmap), len(w)
            return chain(
                launch(kernel("fem", "fem_zero"), cdiv(nv, 512), 256, A, nv),
                launch(kernel("fem", "fem_" + form), cdiv(ne, per * block), block, A, X, w, gmap, dmap, ne, nv),
            )

        return make

    variants = {"block 2": cuda("scatter", 2), "block 32": cuda("scatter", 32), "block 256": cuda("scatter", 256)}
    variants.update({f"pairs{m}": cuda(f"pairs{m}", 256, 2) for m in range(3)})
    X, w, gmap, dmap = natural = ref.fem_inputs(rng, 37)
    order = rng.permutation(len(gmap))[1:]  # an odd number of elements, in any order, with renumbered unknowns
    scrambled = (X, w, gmap[order], rng.permutation(len(w)).astype(np.int32)[dmap[order]])
    cases = [([poison(w.shape, F64), *dev(*c)], dev(ref.fem(*c))) for c in (natural, scrambled)]
    full = dev(*ref.fem_inputs(rng, 4096))
    nv = len(full[1])
    want = poison((nv,), F64)
    torch_fem(want, *full)
    compare("fem", variants, [*cases, ([poison((nv,), F64), *full], [want])], 1e-13)


def matmul(name, t):
    """cuBLAS, through PyTorch. In f64 it may use the tensor cores, whose ceiling is above that of plain FMAs."""
    torch.backends.cuda.matmul.allow_tf32 = False
    a, b, c = (uniform(0, 1, (4096, 4096), t) for _ in range(3))
    report("matmul " + name, "cuBLAS", lambda: torch.matmul(a, b, out=c))


GROUPS = {
    "copy": copy,
    "transpose": transpose,
    "sum f32": partial(total, "f32", F32, np.float32, 1e-4),
    "sum f64": partial(total, "f64", F64, np.float64, 1e-12),
    "sum i64": partial(total, "i64", I64, np.int64, 0),
    "scan": scan,
    "volumerhs f64": partial(volumerhs, "f64", F64, np.float64, 1e-13),
    "volumerhs f32": partial(volumerhs, "f32", F32, np.float32, 1e-5),
    "fdtd": fdtd,
    "fem": fem,
    "forward": partial(banded, "forward"),
    "backward": partial(banded, "backward"),
    "matmul f64": partial(matmul, "f64", F64),
    "matmul f32": partial(matmul, "f32", F32),
}

# The files of handwritten/ that a group needs, by the first word of its name.
SOURCES = {
    "copy": ["stream", "cub_peer"],
    "transpose": ["transpose"],
    "sum": ["reduce", "cub_peer"],
    "scan": ["reduce", "cub_peer"],
    "volumerhs": ["volumerhs"],
    "fdtd": ["fdtd"],
    "fem": ["fem"],
    "forward": ["banded"],
    "backward": ["banded"],
    "matmul": [],
}

if __name__ == "__main__":
    groups = sys.argv[1:] or list(GROUPS)
    build_all({source for group in groups for source in SOURCES[group.split()[0]]})
    for group in groups:
        GROUPS[group]()
        torch.cuda.empty_cache()
    json.dump(ROWS, sys.stdout)
