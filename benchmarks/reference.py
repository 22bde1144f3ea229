"""Float64 NumPy references and input generators for the kernels in examples/.

Arrays are row-major. No reference changes its arguments. Run this file to apply the
independent checks to the references themselves.
"""

import numpy as np


def relative_error(out, ref):
    out, ref = np.asarray(out, np.float64), np.asarray(ref, np.float64)
    return float(np.linalg.norm((out - ref).ravel()) / np.linalg.norm(ref.ravel()))


# Copy, transpose, sum, prefix sum


def vector_inputs(rng, n, dtype=np.float32):
    if np.dtype(dtype) == np.int64:
        return rng.integers(-(2**40), 2**40, n, dtype=np.int64)
    return rng.random(n).astype(dtype)


def matrix_inputs(rng, m, n):
    return rng.random((m, n)).astype(np.float32)


def copy(x):
    return x.copy()


def transpose(A):
    return np.ascontiguousarray(A.T)


def total(x):
    return x.sum(dtype=np.int64 if x.dtype == np.int64 else np.float64)


def prefix_sum(x):
    return np.cumsum(x, dtype=np.int64)


# Banded substitution


def banded_inputs(rng, nh, nv=60, nq=6, nf=6):
    p = nq * nf
    n = p * nv
    L, U = (rng.uniform(-1, 1, (n, p + 1)) / p for _ in range(2))
    L[:, 0] = 1
    U[:, p] = rng.uniform(1, 2, n)
    c, d = np.ogrid[:n, : p + 1]
    L[c + d >= n] = 0
    U[c - p + d < 0] = 0
    return rng.uniform(-1, 1, (nh, nv, nf, nq, nq, nq)), L, U


def banded_rows(b):
    """b[h][v][f][k][j][i] as a new matrix [row (v, k, f)][column (h, j, i)]."""
    return np.array(b.transpose(1, 3, 2, 0, 4, 5), np.float64, order="C").reshape(np.prod(b.shape[1:4]), -1)


def banded_unrows(x, shape):
    nh, nv, nf, nq = shape[:4]
    return np.ascontiguousarray(x.reshape(nv, nq, nf, nh, nq, nq).transpose(3, 0, 2, 1, 4, 5))


def banded_forward(b, L):
    x, n, p = banded_rows(b), L.shape[0], L.shape[1] - 1
    for c in range(n):
        m = min(p, n - 1 - c)
        x[c + 1 : c + 1 + m] -= L[c, 1 : 1 + m, None] * x[c]
    return banded_unrows(x, b.shape)


def banded_backward(b, U):
    x, n, p = banded_rows(b), U.shape[0], U.shape[1] - 1
    for c in reversed(range(n)):
        x[c] /= U[c, p]
        m = min(p, c)
        x[c - m : c] -= U[c, p - m : p, None] * x[c]
    return banded_unrows(x, b.shape)


def banded_dense(F, upper):
    n, p = F.shape[0], F.shape[1] - 1
    c, d = np.indices(F.shape)
    r = c + d - (p if upper else 0)
    ok = (r >= 0) & (r < n)
    M = np.zeros((n, n))
    M[r[ok], c[ok]] = F[ok]
    return M


# DG volume term

GRAVITY, GAMMA_MINUS_1 = 9.81, 0.4


def volumerhs_inputs(rng, ne, dtype=np.float64, nq=5):
    Q = rng.uniform(1, 2, (ne, 5, nq, nq, nq))
    Q[:, 4] += 20
    G = rng.random((ne, 14, nq, nq, nq))
    G[:, 9] += 3
    G[:, 10] = 1 / G[:, 9]
    return tuple(a.astype(dtype) for a in (rng.uniform(-1, 1, Q.shape), Q, G, rng.uniform(-1, 1, (nq, nq))))


def volumerhs(rhs, Q, G, D):
    rhs, Q, G, D = (np.asarray(a, np.float64) for a in (rhs, Q, G, D))
    rho, m, E = Q[:, 0], Q[:, 1:4], Q[:, 4]
    MJ, MJI, z = G[:, 9], G[:, 10], G[:, 13]
    p = GAMMA_MINUS_1 * (E - (m * m).sum(1) / (2 * rho) - rho * GRAVITY * z)
    F = np.zeros((3, *Q.shape))
    for c in range(3):
        f = Q * (m[:, c] / rho)[:, None]
        f[:, 1 + c] += p
        f[:, 4] += p * m[:, c] / rho
        for r in range(3):
            F[r] += (MJ * G[:, 3 * c + r])[:, None] * f
    acc = (
        np.einsum("ni,eskjn->eskji", D, F[0])
        + np.einsum("nj,eskni->eskji", D, F[1])
        + np.einsum("nk,esnji->eskji", D, F[2])
    )
    acc[:, 3] -= MJ * rho * GRAVITY
    return rhs + MJI[:, None] * acc


# FDTD half step with a convolutional PML

PML, FDTD_DT, FDTD_H = 12, 0.25, 1.0


def fdtd_tables(n, dt=FDTD_DT, h=FDTD_H):
    """Rows ik, pb, pc."""
    s = np.arange(n) + 0.5
    depth = np.maximum(0, np.maximum(PML - s, s - (n - PML))) / PML
    sigma, kappa, alpha = 3.2 / h * depth**3, 1 + 4 * depth**3, 0.05 / h * (1 - depth)
    pb = np.exp(-(sigma / kappa + alpha) * dt)
    pc = sigma * (pb - 1) / (kappa * (sigma + kappa * alpha))
    return np.stack([1 / kappa, pb, pc]).astype(np.float32)


def fdtd_inputs(rng, n):
    """B, E, psi_x, psi_y, psi_z, tab."""
    w = 2 * PML
    shapes = [(3, n, n, n), (3, n, n, n), (2, n, n, w), (2, n, w, n), (2, w, n, n)]
    return (*tuple(rng.uniform(-1, 1, s).astype(np.float32) for s in shapes), fdtd_tables(n))


def fdtd(B, E, psi_x, psi_y, psi_z, tab, dt=FDTD_DT, h=FDTD_H):
    """Returns the new B, psi_x, psi_y, psi_z."""
    B, E, tab, *psi = (np.array(a, np.float64) for a in (B, E, tab, psi_x, psi_y, psi_z))
    n = E.shape[1]
    layer = np.r_[:PML, n - PML : n]
    ik, pb, pc = tab[:, layer]
    for a in range(3):
        for m, sign in ((0, 1), (1, -1)):
            d = np.diff(E[(a + 1 + m) % 3], axis=2 - a, append=0) / h
            dv, s = np.moveaxis(d, 2 - a, -1), np.moveaxis(psi[a][m], 2 - a, -1)  # views
            s[...] = pb * s + pc * dv[..., layer]
            dv[..., layer] = ik * dv[..., layer] + s
            B[(a + 2 - m) % 3] -= dt * sign * d
    return (B, *psi)


# P1 mass action


def fem_inputs(rng, n):
    """X, w, gmap, dmap on n x n cells."""
    iy, ix = np.divmod(np.arange((n + 1) ** 2), n + 1)
    interior = (ix > 0) & (ix < n) & (iy > 0) & (iy < n)
    X = (np.stack([ix, iy], 1) + interior[:, None] * rng.uniform(-0.15, 0.15, (ix.size, 2))) / n
    v = np.flatnonzero((ix < n) & (iy < n))
    cells = np.stack([v, v + 1, v + n + 2, v, v + n + 2, v + n + 1], 1).reshape(-1, 3).astype(np.int32)
    return X, rng.uniform(-1, 1, ix.size), cells, cells.copy()


def fem(X, w, gmap, dmap):
    e1, e2 = X[gmap[:, 1]] - X[gmap[:, 0]], X[gmap[:, 2]] - X[gmap[:, 0]]
    det = np.abs(e1[:, 0] * e2[:, 1] - e2[:, 0] * e1[:, 1])
    phi = np.full((3, 3), 1 / 6) + np.eye(3) / 2
    local = (w[dmap] @ phi.T * det[:, None] / 6) @ phi
    return np.bincount(dmap.ravel(), local.ravel(), w.size)


def self_check():
    rng = np.random.default_rng(0)

    b, L, U = banded_inputs(rng, 2)
    for solve, F, upper in ((banded_forward, L, False), (banded_backward, U, True)):
        assert relative_error(banded_dense(F, upper) @ banded_rows(solve(b, F)), banded_rows(b)) < 1e-14

    rhs, Q, G, D = volumerhs_inputs(rng, 3)
    D -= D.mean(1, keepdims=True)
    gained = (G[:, 9, None] * (volumerhs(rhs, Q, G, D) - rhs)).sum((2, 3, 4))
    gained[:, 3] += GRAVITY * (G[:, 9] * Q[:, 0]).sum((1, 2, 3))
    assert np.abs(gained).max() < 1e-9

    B, *rest = fdtd_inputs(rng, 31)
    change = fdtd(B, *rest)[0] - B
    div = sum(np.diff(change[a], axis=2 - a, append=0) for a in range(3))
    core = slice(PML, -PML - 1)
    assert np.abs(div[core, core, core]).max() < 1e-14

    X, w, gmap, dmap = fem_inputs(rng, 9)
    assert abs(fem(X, np.ones_like(w), gmap, dmap).sum() - 1) < 1e-14
    assert abs(X[:, 0] @ fem(X, X[:, 0], gmap, dmap) - 1 / 3) < 1e-14
    assert abs(X[:, 1] @ fem(X, X[:, 0], gmap, dmap) - 1 / 4) < 1e-14
    print("references pass their independent checks")


if __name__ == "__main__":
    self_check()
