// The examples' loops in plain C, with the one OpenMP pragma that each allows.
// Built once with -DT=float and once with -DT=double.
#include <math.h>
#include <stdint.h>

typedef int64_t i64;

void copy(T *restrict y, const T *restrict x, i64 n) {
#pragma omp parallel for
    for (i64 i = 0; i < n; i++) y[i] = x[i];
}

void transpose(T *restrict B, const T *restrict A, i64 m, i64 n) {
#pragma omp parallel for
    for (i64 r = 0; r < m; r++)
        for (i64 c = 0; c < n; c++) B[c * m + r] = A[r * n + c];
}

void total(T *restrict out, const T *restrict x, i64 n) {
    T s = 0;
#pragma omp parallel for reduction(+ : s)
    for (i64 i = 0; i < n; i++) s += x[i];
    *out = s;
}

void total_i64(i64 *restrict out, const i64 *restrict x, i64 n) {
    uint64_t s = 0;
#pragma omp parallel for reduction(+ : s)
    for (i64 i = 0; i < n; i++) s += x[i];
    *out = s;
}

void prefix_sum(i64 *restrict y, const i64 *restrict x, i64 n) {
    uint64_t running = 0;
    for (i64 i = 0; i < n; i++) y[i] = running += x[i];
}

void matmul(T *restrict C, const T *restrict A, const T *restrict B, i64 m, i64 p, i64 n) {
#pragma omp parallel for
    for (i64 i = 0; i < m; i++)
        for (i64 j = 0; j < n; j++) {
            T s = 0;
            for (i64 k = 0; k < p; k++) s += A[i * p + k] * B[k * n + j];
            C[i * n + j] = s;
        }
}

enum { NQ = 5 };

void volumerhs(T (*restrict rhs)[5][NQ][NQ][NQ], const T (*restrict Q)[5][NQ][NQ][NQ],
               const T (*restrict G)[14][NQ][NQ][NQ], const T (*restrict D)[NQ], i64 ne) {
    const T gravity = 9.81;
#pragma omp parallel for
    for (i64 e = 0; e < ne; e++) {
        T F[3][5][NQ][NQ][NQ];
        for (int k = 0; k < NQ; k++)
            for (int j = 0; j < NQ; j++)
                for (int i = 0; i < NQ; i++) {
                    T rho = Q[e][0][k][j][i], energy = Q[e][4][k][j][i];
                    T m[3] = {Q[e][1][k][j][i], Q[e][2][k][j][i], Q[e][3][k][j][i]};
                    T kinetic = (m[0] * m[0] + m[1] * m[1] + m[2] * m[2]) / (2 * rho);
                    T P = (T)0.4 * (energy - kinetic - rho * gravity * G[e][13][k][j][i]);
                    T f[3][5];
                    for (int c = 0; c < 3; c++) {
                        T u = m[c] / rho;
                        f[c][0] = m[c];
                        for (int d = 0; d < 3; d++) f[c][1 + d] = u * m[d];
                        f[c][1 + c] += P;
                        f[c][4] = u * (energy + P);
                    }
                    for (int r = 0; r < 3; r++)
                        for (int s = 0; s < 5; s++) {
                            T sum = 0;
                            for (int c = 0; c < 3; c++) sum += G[e][3 * c + r][k][j][i] * f[c][s];
                            F[r][s][k][j][i] = G[e][9][k][j][i] * sum;
                        }
                }
        for (int k = 0; k < NQ; k++)
            for (int j = 0; j < NQ; j++)
                for (int i = 0; i < NQ; i++)
                    for (int s = 0; s < 5; s++) {
                        T change = 0;
                        for (int n = 0; n < NQ; n++)
                            change += D[n][i] * F[0][s][k][j][n] + D[n][j] * F[1][s][k][n][i] +
                                      D[n][k] * F[2][s][n][j][i];
                        if (s == 3) change -= G[e][9][k][j][i] * Q[e][0][k][j][i] * gravity;
                        rhs[e][s][k][j][i] += G[e][10][k][j][i] * change;
                    }
    }
}

enum { W = 12 };

void fdtd(T *restrict B_, T *restrict x_, T *restrict y_, T *restrict z_, const T *restrict E_, const T *restrict tab_,
          i64 N, double step, double spacing) {
    T(*restrict B)[N][N][N] = (void *)B_, (*restrict psi_x)[N][N][2 * W] = (void *)x_;
    T(*restrict psi_y)[N][2 * W][N] = (void *)y_, (*restrict psi_z)[2 * W][N][N] = (void *)z_;
    const T(*restrict E)[N][N][N] = (const void *)E_, (*restrict tab)[N] = (const void *)tab_;
    const T dt = step, h = spacing;
#pragma omp parallel for
    for (i64 z = 0; z < N; z++)
        for (i64 y = 0; y < N; y++)
            for (i64 x = 0; x < N; x++)
                for (int a = 0; a < 3; a++)
                    for (int m = 0; m < 2; m++) {
                        i64 i = a == 0 ? x : a == 1 ? y : z;
                        int c = (a + 1 + m) % 3;
                        T ahead = 0;
                        if (i + 1 < N) ahead = a == 0 ? E[c][z][y][x + 1] : a == 1 ? E[c][z][y + 1][x] : E[c][z + 1][y][x];
                        T d = (ahead - E[c][z][y][x]) / h;
                        if (i < W || i >= N - W) {
                            i64 slot = i < W ? i : i - (N - 2 * W);
                            T *old = a == 0 ? &psi_x[m][z][y][slot] : a == 1 ? &psi_y[m][z][slot][x] : &psi_z[m][slot][y][x];
                            T psi = *old = tab[2][i] * d + tab[1][i] * *old;
                            d = tab[0][i] * d + psi;
                        }
                        B[(a + 2 - m) % 3][z][y][x] -= dt * (m == 0 ? d : -d);
                    }
}

void assemble(T *restrict A, const T (*restrict X)[2], const T *restrict w, const int32_t (*restrict gmap)[3],
              const int32_t (*restrict dmap)[3], i64 ne, i64 nd) {
    static const T phi[3][3] = {{2. / 3, 1. / 6, 1. / 6}, {1. / 6, 2. / 3, 1. / 6}, {1. / 6, 1. / 6, 2. / 3}};
#pragma omp parallel for
    for (i64 d = 0; d < nd; d++) A[d] = 0;
#pragma omp parallel for
    for (i64 e = 0; e < ne; e++) {
#define EDGE(corner, axis) (X[gmap[e][corner]][axis] - X[gmap[e][0]][axis])
        T J = fabs(EDGE(1, 0) * EDGE(2, 1) - EDGE(2, 0) * EDGE(1, 1)), weighted[3];
        for (int q = 0; q < 3; q++) {
            T sum = 0;
            for (int b = 0; b < 3; b++) sum += phi[q][b] * w[dmap[e][b]];
            weighted[q] = J / 6 * sum;
        }
        for (int a = 0; a < 3; a++) {
            T sum = 0;
            for (int q = 0; q < 3; q++) sum += phi[q][a] * weighted[q];
#pragma omp atomic
            A[dmap[e][a]] += sum;
        }
    }
}

enum { BQ = 6, BF = 6, P = BQ * BF };

#define EACH_COLUMN                                                                                                    \
    T(*restrict b)[Nv][BF][BQ][BQ][BQ] = (void *)b_;                                                                   \
    _Pragma("omp parallel for") for (i64 h = 0; h < H; h++) for (int j = 0; j < BQ; j++) for (int i = 0; i < BQ; i++)
#define ROW(r) b[h][(r) / P][(r) % BF][(r) % P / BF][j][i]

void forward(T *b_, const T (*restrict L)[P + 1], i64 H, i64 Nv) {
    EACH_COLUMN for (i64 c = 0, n = Nv * P; c < n; c++) {
        T xc = ROW(c);
        for (i64 d = 1; d <= P && d <= n - 1 - c; d++) ROW(c + d) -= L[c][d] * xc;
    }
}

void backward(T *b_, const T (*restrict U)[P + 1], i64 H, i64 Nv) {
    EACH_COLUMN for (i64 c = Nv * P - 1; c >= 0; c--) {
        T xc = ROW(c) /= U[c][P];
        for (i64 d = 1; d <= P && d <= c; d++) ROW(c - d) -= U[c][P - d] * xc;
    }
}

void forward_window(T *b_, const T (*restrict L)[P + 1], i64 H, i64 Nv) {
    EACH_COLUMN {
        T w[P + 1];
        for (int k = 0; k < BQ; k++)
            for (int f = 0; f < BF; f++) w[k * BF + f] = b[h][0][f][k][j][i];
        for (i64 v = 0; v < Nv; v++)
            for (int k = 0; k < BQ; k++)
                for (int f = 0; f < BF; f++) {
                    i64 c = v * P + k * BF + f;
                    w[P] = v + 1 < Nv ? b[h][v + 1][f][k][j][i] : 0;
                    T xc = b[h][v][f][k][j][i] = w[0];
                    for (int d = 1; d <= P; d++) w[d - 1] = w[d] - L[c][d] * xc;
                }
    }
}

void backward_window(T *b_, const T (*restrict U)[P + 1], i64 H, i64 Nv) {
    EACH_COLUMN {
        T w[P + 1];
        for (int k = 0; k < BQ; k++)
            for (int f = 0; f < BF; f++) w[P - 1 - (k * BF + f)] = b[h][Nv - 1][f][k][j][i];
        for (i64 v = Nv - 1; v >= 0; v--)
            for (int k = BQ - 1; k >= 0; k--)
                for (int f = BF - 1; f >= 0; f--) {
                    i64 c = v * P + k * BF + f;
                    w[P] = v > 0 ? b[h][v - 1][f][k][j][i] : 0;
                    T xc = b[h][v][f][k][j][i] = w[0] / U[c][P];
                    for (int d = 1; d <= P; d++) w[d - 1] = w[d] - U[c][P - d] * xc;
                }
    }
}
