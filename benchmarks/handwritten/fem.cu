// Action of the P1 mass matrix on a triangle mesh, f64. Every variant is right for any mesh.
#define KERNEL extern "C" __global__ void
#define ARGS (double* __restrict__ A, const double2* __restrict__ X, const double* __restrict__ w, \
              const int* __restrict__ gmap, const int* __restrict__ dmap, int ne, int nv)

KERNEL fem_zero(double* A, int nv) {
  int i = 2 * (blockIdx.x * blockDim.x + threadIdx.x);
  if (i + 1 < nv) *(double2*)(A + i) = {0, 0};
  else if (i < nv) A[i] = 0;
}

// The element vector by three-point quadrature.
__device__ __forceinline__ void element(double* out, const double2* X, const double* w, const int* g, const int* d) {
  double2 p0 = X[g[0]], p1 = X[g[1]], p2 = X[g[2]];
  double u[3] = {w[d[0]], w[d[1]], w[d[2]]};
  double det = fabs((p1.x - p0.x) * (p2.y - p0.y) - (p2.x - p0.x) * (p1.y - p0.y));
  auto phi = [](int q, int a) { return q == a ? 2.0 / 3 : 1.0 / 6; };
  out[0] = out[1] = out[2] = 0;
#pragma unroll
  for (int q = 0; q < 3; ++q) {
    double f = (phi(q, 0) * u[0] + phi(q, 1) * u[1] + phi(q, 2) * u[2]) * (det * (1.0 / 6));
#pragma unroll
    for (int a = 0; a < 3; ++a) out[a] += phi(q, a) * f;
  }
}
__device__ __forceinline__ void scatter_one(double* A, const double2* X, const double* w, const int* gmap, const int* dmap, int e) {
  int g[3], d[3];
  double v[3];
  for (int a = 0; a < 3; ++a) { g[a] = gmap[3 * e + a]; d[a] = dmap[3 * e + a]; }
  element(v, X, w, g, d);
  for (int a = 0; a < 3; ++a) atomicAdd(A + d[a], v[a]);
}

KERNEL fem_scatter ARGS {
  int e = blockIdx.x * blockDim.x + threadIdx.x;
  if (e < ne) scatter_one(A, X, w, gmap, dmap, e);
}

// Two elements per thread. MERGE 1 adds up equal targets inside the thread; MERGE 2 also hands two
// entries to the next lane when their targets are equal (tested at run time).
template <int MERGE> __device__ void pairs ARGS {
  int t = blockIdx.x * blockDim.x + threadIdx.x, g[6], d[6] = {-1, -1, -1, -1, -1, -1};
  double v[6] = {};
  if (2 * t + 1 < ne) {
#pragma unroll
    for (int u = 0; u < 3; ++u) {
      int2 a = ((const int2*)gmap)[3 * t + u], b = ((const int2*)dmap)[3 * t + u];
      g[2 * u] = a.x; g[2 * u + 1] = a.y; d[2 * u] = b.x; d[2 * u + 1] = b.y;
    }
    element(v, X, w, g, d);
    element(v + 3, X, w, g + 3, d + 3);
  } else if (2 * t < ne) scatter_one(A, X, w, gmap, dmap, 2 * t);
  if (MERGE >= 1) {
#pragma unroll
    for (int a = 0; a < 3; ++a)
#pragma unroll
      for (int b = 3; b < 6; ++b) if (d[a] == d[b]) { v[a] += v[b]; d[b] = -1; }
  }
  if (MERGE >= 2) {
    int lane = threadIdx.x % 32;
#pragma unroll
    for (int u = 0; u < 2; ++u) {
      int from = 1 + u, to = 5 * u;
      int theirs = __shfl_up_sync(~0u, d[from], 1), wanted = __shfl_down_sync(~0u, d[to], 1);
      double value = __shfl_up_sync(~0u, v[from], 1);
      if (lane > 0 && theirs == d[to]) v[to] += value;
      if (lane < 31 && wanted == d[from]) d[from] = -1;
    }
  }
#pragma unroll
  for (int a = 0; a < 6; ++a) if (d[a] >= 0) atomicAdd(A + d[a], v[a]);
}
KERNEL fem_pairs0 ARGS { pairs<0>(A, X, w, gmap, dmap, ne, nv); }
KERNEL fem_pairs1 ARGS { pairs<1>(A, X, w, gmap, dmap, ne, nv); }
KERNEL fem_pairs2 ARGS { pairs<2>(A, X, w, gmap, dmap, ne, nv); }
