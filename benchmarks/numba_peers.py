"""The examples' loops under Numba, with `prange` on the outermost loop where that is right.

Each takes the arguments of its namesake in cpu_peers.c. Numba has no atomics on a CPU, so `assemble` is serial.
"""

import numpy as np
from numba import njit, prange

parallel, serial = njit(parallel=True, error_model="numpy"), njit(error_model="numpy")
NQ, W = 5, 12
BQ, BF = 6, 6
P = BQ * BF
PHI = np.full((3, 3), 1 / 6) + np.eye(3) / 2


@parallel
def copy(y, x, n):
    for i in prange(n):
        y[i] = x[i]


@parallel
def transpose(B, A, m, n):
    for r in prange(m):
        for c in range(n):
            B[c, r] = A[r, c]


@parallel
def total(out, x, n):
    s = x.dtype.type(0)
    for i in prange(n):
        s += x[i]
    out[0] = s


total_i64 = total


@serial
def prefix_sum(y, x, n):
    running = 0
    for i in range(n):
        running += x[i]
        y[i] = running


@parallel
def matmul(C, A, B, m, p, n):
    for i in prange(m):
        for j in range(n):
            s = C.dtype.type(0)
            for k in range(p):
                s += A[i, k] * B[k, j]
            C[i, j] = s


@parallel
def volumerhs(rhs, Q, G, D, ne):
    T = Q.dtype.type
    gravity = T(9.81)
    for e in prange(ne):
        F, f, m = np.empty((3, 5, NQ, NQ, NQ), Q.dtype), np.empty((3, 5), Q.dtype), np.empty(3, Q.dtype)
        for k in range(NQ):
            for j in range(NQ):
                for i in range(NQ):
                    rho, energy = Q[e, 0, k, j, i], Q[e, 4, k, j, i]
                    for c in range(3):
                        m[c] = Q[e, 1 + c, k, j, i]
                    kinetic = (m[0] * m[0] + m[1] * m[1] + m[2] * m[2]) / (T(2) * rho)
                    pressure = T(0.4) * (energy - kinetic - rho * gravity * G[e, 13, k, j, i])
                    for c in range(3):
                        u = m[c] / rho
                        f[c, 0] = m[c]
                        for d in range(3):
                            f[c, 1 + d] = u * m[d]
                        f[c, 1 + c] += pressure
                        f[c, 4] = u * (energy + pressure)
                    for r in range(3):
                        for s in range(5):
                            flux = T(0)
                            for c in range(3):
                                flux += G[e, 3 * c + r, k, j, i] * f[c, s]
                            F[r, s, k, j, i] = G[e, 9, k, j, i] * flux
        for k in range(NQ):
            for j in range(NQ):
                for i in range(NQ):
                    for s in range(5):
                        change = T(0)
                        for n in range(NQ):
                            change += (
                                D[n, i] * F[0, s, k, j, n] + D[n, j] * F[1, s, k, n, i] + D[n, k] * F[2, s, n, j, i]
                            )
                        if s == 3:
                            change -= G[e, 9, k, j, i] * Q[e, 0, k, j, i] * gravity
                        rhs[e, s, k, j, i] += G[e, 10, k, j, i] * change


@parallel
def fdtd(B, psi_x, psi_y, psi_z, E, tab, N, step, spacing):
    dt, h = np.float32(step), np.float32(spacing)
    for plane in prange(N):
        z = np.int64(plane)
        for y in range(N):
            for x in range(N):
                for a in range(3):
                    for m in range(2):
                        i = x if a == 0 else y if a == 1 else z
                        c = (a + 1 + m) % 3
                        ahead = np.float32(0)
                        if i + 1 < N:
                            ahead = E[c, z, y, x + 1] if a == 0 else E[c, z, y + 1, x] if a == 1 else E[c, z + 1, y, x]
                        d = (ahead - E[c, z, y, x]) / h
                        if i < W or i >= N - W:
                            slot = i if i < W else i - (N - 2 * W)
                            psi = tab[2, i] * d
                            if a == 0:
                                psi += tab[1, i] * psi_x[m, z, y, slot]
                                psi_x[m, z, y, slot] = psi
                            elif a == 1:
                                psi += tab[1, i] * psi_y[m, z, slot, x]
                                psi_y[m, z, slot, x] = psi
                            else:
                                psi += tab[1, i] * psi_z[m, slot, y, x]
                                psi_z[m, slot, y, x] = psi
                            d = tab[0, i] * d + psi
                        B[(a + 2 - m) % 3, z, y, x] -= dt * (d if m == 0 else -d)


@serial
def assemble(A, X, w, gmap, dmap, ne, nd):
    A[:nd] = 0
    weighted = np.empty(3)
    for e in range(ne):
        p0, p1, p2 = gmap[e, 0], gmap[e, 1], gmap[e, 2]
        J = abs((X[p1, 0] - X[p0, 0]) * (X[p2, 1] - X[p0, 1]) - (X[p2, 0] - X[p0, 0]) * (X[p1, 1] - X[p0, 1]))
        for q in range(3):
            s = 0.0
            for b in range(3):
                s += PHI[q, b] * w[dmap[e, b]]
            weighted[q] = J / 6 * s
        for a in range(3):
            s = 0.0
            for q in range(3):
                s += PHI[q, a] * weighted[q]
            A[dmap[e, a]] += s


@parallel
def forward(b, L, H, Nv):
    n = Nv * P
    for h in prange(H):
        for j in range(BQ):
            for i in range(BQ):
                for c in range(n):
                    xc = b[h, c // P, c % BF, c % P // BF, j, i]
                    for d in range(1, min(P, n - 1 - c) + 1):
                        r = c + d
                        b[h, r // P, r % BF, r % P // BF, j, i] -= L[c, d] * xc


@parallel
def backward(b, U, H, Nv):
    for h in prange(H):
        for j in range(BQ):
            for i in range(BQ):
                for c in range(Nv * P - 1, -1, -1):
                    xc = b[h, c // P, c % BF, c % P // BF, j, i] / U[c, P]
                    b[h, c // P, c % BF, c % P // BF, j, i] = xc
                    for d in range(1, min(P, c) + 1):
                        r = c - d
                        b[h, r // P, r % BF, r % P // BF, j, i] -= U[c, P - d] * xc


@parallel
def forward_window(b, L, H, Nv):
    for h in prange(H):
        w = np.empty(P + 1)
        for j in range(BQ):
            for i in range(BQ):
                for k in range(BQ):
                    for f in range(BF):
                        w[k * BF + f] = b[h, 0, f, k, j, i]
                for v in range(Nv):
                    for k in range(BQ):
                        for f in range(BF):
                            c = v * P + k * BF + f
                            w[P] = b[h, v + 1, f, k, j, i] if v + 1 < Nv else 0.0
                            xc = w[0]
                            b[h, v, f, k, j, i] = xc
                            for d in range(1, P + 1):
                                w[d - 1] = w[d] - L[c, d] * xc


@parallel
def backward_window(b, U, H, Nv):
    for h in prange(H):
        w = np.empty(P + 1)
        for j in range(BQ):
            for i in range(BQ):
                for k in range(BQ):
                    for f in range(BF):
                        w[P - 1 - (k * BF + f)] = b[h, Nv - 1, f, k, j, i]
                for v in range(Nv - 1, -1, -1):
                    for k in range(BQ - 1, -1, -1):
                        for f in range(BF - 1, -1, -1):
                            c = v * P + k * BF + f
                            w[P] = b[h, v - 1, f, k, j, i] if v > 0 else 0.0
                            xc = w[0] / U[c, P]
                            b[h, v, f, k, j, i] = xc
                            for d in range(1, P + 1):
                                w[d - 1] = w[d] - U[c, P - d] * xc
