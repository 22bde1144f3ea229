// Banded forward and backward substitution, one factor shared by all columns.
#define KERNEL extern "C" __global__ void
constexpr int P = 36, NV = 60, N = P * NV, LD = P + 1;

// Offset of row r (0..35) of a vertical element, relative to the column's first entry in it.
__device__ constexpr int slot(int r) { return (r / 6 + 6 * (r % 6)) * 36; }
__device__ constexpr int row_at(int row) { return row / P * (P * 36) + slot(row % P); }

// One thread walks one column with a window of 37 values that shifts by one for each row.
template <bool BACK> __device__ __forceinline__ void window(double* col, const double* F) {
  double w[P + 1];
#pragma unroll
  for (int d = 0; d <= P; ++d) w[d] = col[row_at(BACK ? N - 1 - d : d)];
#pragma unroll 1
  for (int t = 0; t < NV; ++t) {
    int v = BACK ? NV - 1 - t : t;
#pragma unroll
    for (int s = 0; s < P; ++s) {
      int r = BACK ? P - 1 - s : s, row = v * P + r;
      const double* f = F + row * LD;
      double x = BACK ? w[0] / f[P] : w[0];
#pragma unroll
      for (int d = 1; d <= P; ++d) w[d - 1] = w[d] - f[BACK ? P - d : d] * x;
      col[v * P * 36 + slot(r)] = x;
      int dv = s == P - 1 ? 2 : 1, rn = BACK ? (r + P - 1) % P : (r + 1) % P;
      if (t + dv < NV) w[P] = col[(BACK ? v - dv : v + dv) * P * 36 + slot(rn)];
    }
  }
}
#define SIMPLE(NAME, BACK) \
  KERNEL NAME##_block6x6(double* b, const double* F, int nh) { \
    window<BACK>(b + (size_t)blockIdx.x * N * 36 + threadIdx.y * 6 + threadIdx.x, F); } \
  KERNEL __launch_bounds__(36, 1) NAME##_block6x6_bounds(double* b, const double* F, int nh) { \
    window<BACK>(b + (size_t)blockIdx.x * N * 36 + threadIdx.y * 6 + threadIdx.x, F); } \
  KERNEL NAME##_flat(double* __restrict__ b, const double* __restrict__ F, int nh) { \
    int c = blockIdx.x * blockDim.x + threadIdx.x; \
    if (c < nh * 36) window<BACK>(b + (size_t)(c / 36) * N * 36 + c % 36, F); }
SIMPLE(forward, false) SIMPLE(backward, true)

// Ordinary loads only. The factor's tile for one vertical element is staged in shared memory. With AHEAD,
// the next tile and the next 36 rows of b are loaded into registers one trip before they are needed.
// With BURST, a trip's loads and its stores are each issued together and in address order.
template <bool BACK, int NT, bool AHEAD, bool BURST> __device__ void staged(double* __restrict__ b, const double* __restrict__ F, int nh) {
  constexpr int TILE = P * LD, PER = (TILE + NT - 1) / NT, STEP = BACK ? -P * 36 : P * 36;
  __shared__ __align__(16) double f[TILE];
  int tid = threadIdx.x, c = blockIdx.x * NT + tid;
  bool live = c < nh * 36;
  if (!live) c = 0;
  double* col = b + (size_t)(c / 36) * N * 36 + c % 36 + (BACK ? (NV - 1) * P * 36 : 0);
  auto row = [](int s) { return BACK ? P - 1 - s : s; };
  double w[P], next[P] = {}, part[PER];
  auto fetch_tile = [&](int t) {
#pragma unroll
    for (int i = 0; i < PER; ++i) if (i * NT + tid < TILE) part[i] = F[(BACK ? NV - 1 - t : t) * TILE + i * NT + tid];
  };
#pragma unroll
  for (int s = 0; s < P; ++s) {
    w[s] = live ? col[slot(row(s))] : 0;
    if (AHEAD && live) next[s] = col[STEP + slot(row(s))];
  }
  if (AHEAD) fetch_tile(0);
#pragma unroll 1
  for (int t = 0; t < NV; ++t, col += STEP) {
    if (!AHEAD) {
      fetch_tile(t);
#pragma unroll
      for (int s = 0; s < P; ++s) {
        int u = BURST ? row(slot(s) / 36) : s;
        if (live && t + 1 < NV) next[u] = col[STEP + slot(row(u))];
      }
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < PER; ++i) if (i * NT + tid < TILE) f[i * NT + tid] = part[i];
    __syncthreads();
    if (BACK) {
      if (tid < P) f[tid * LD + P] = 1 / f[tid * LD + P];
      __syncthreads();
    }
    if (AHEAD && t + 1 < NV) fetch_tile(t + 1);
#pragma unroll
    for (int s = 0; s < P; ++s) {
      double x = BACK ? w[s] * f[row(s) * LD + P] : w[s];
      if (live && !BURST) col[slot(row(s))] = x;
      w[s] = next[s];
      if (BURST) next[s] = x;
      if (AHEAD && live && t + 2 < NV) next[s] = col[2 * STEP + slot(row(s))];
#pragma unroll
      for (int d = 1; d <= P; ++d) w[(s + d) % P] -= f[row(s) * LD + (BACK ? P - d : d)] * x;
    }
#pragma unroll
    for (int s = 0; s < P; ++s) if (live && BURST) col[s * 36] = next[row(slot(s) / 36)];
  }
}
#define STAGED(NAME, NT, AHEAD, BURST) \
  KERNEL __launch_bounds__(NT, 1) forward_##NAME##NT(double* b, const double* F, int nh) { staged<false, NT, AHEAD, BURST>(b, F, nh); } \
  KERNEL __launch_bounds__(NT, 1) backward_##NAME##NT(double* b, const double* F, int nh) { staged<true, NT, AHEAD, BURST>(b, F, nh); }
STAGED(staged, 128, false, false) STAGED(ahead, 128, true, false) STAGED(burst, 128, false, true)

template <int BYTES> __device__ void copy_async(void* dst, const void* src) {
  unsigned s = __cvta_generic_to_shared(dst);
  if (BYTES == 16) asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(s), "l"(src) : "memory");
  else asm volatile("cp.async.ca.shared.global [%0], [%1], 8;" ::"r"(s), "l"(src) : "memory");
}
__device__ void commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int K> __device__ void wait_but() { asm volatile("cp.async.wait_group %0;" ::"n"(K) : "memory"); }
template <int C> struct alignas(8 * C) Cols { double v[C]; };

// C adjacent columns per thread, COLS columns per block. The factor's 36 x 37 tile is double-buffered in
// shared memory; b arrives through a per-thread ring in shared memory that runs 36 rows ahead,
// refilled G rows at a time.
template <bool BACK, int C, int COLS, int G> __device__ void pipelined(double* __restrict__ b, const double* __restrict__ F, int nh) {
  constexpr int USED = COLS / C, NT = (USED + 31) / 32 * 32, TILE = P * LD;
  typedef Cols<C> V;
  extern __shared__ __align__(16) double smem[];
  double *tiles = smem, *recip = smem + 2 * TILE;
  int tid = threadIdx.x, c = blockIdx.x * COLS + tid * C;
  V* ring = (V*)(recip + 2 * P) + tid;  // [P][NT]
  bool live = tid < USED && c < nh * 36;
  if (!live) c = 0;
  constexpr int STEP = BACK ? -P * 36 : P * 36;
  double* col = b + (size_t)(c / 36) * N * 36 + c % 36 + (BACK ? (NV - 1) * P * 36 : 0);
  auto factor = [&](int t) { return F + (BACK ? NV - 1 - t : t) * TILE; };
  auto row = [](int s) { return BACK ? P - 1 - s : s; };
  auto fetch_tile = [&](int t) {
#pragma unroll
    for (int i = 0; i < TILE / 2; i += NT)
      if (i + tid < TILE / 2) copy_async<16>(tiles + (t & 1) * TILE + 2 * (i + tid), factor(t) + 2 * (i + tid));
  };
  fetch_tile(0);
  V w[P];
#pragma unroll
  for (int s = 0; s < P; ++s) {
    if (live) copy_async<8 * C>(ring + s * NT, col + STEP + slot(row(s)));
    if (s % G == G - 1) commit();
  }
#pragma unroll
  for (int s = 0; s < P; ++s) w[s] = live ? *(V*)(col + slot(row(s))) : V{};
  double diag = BACK && tid < P ? factor(0)[tid * LD + P] : 1;
#pragma unroll 1
  for (int t = 0; t < NV; ++t, col += STEP) {
    if (BACK && tid < P) {
      recip[(t & 1) * P + tid] = 1 / diag;
      if (t + 1 < NV) diag = factor(t + 1)[tid * LD + P];
    }
    wait_but<P / G - 1>();
    __syncthreads();
    if (t + 1 < NV) fetch_tile(t + 1);
    const double* f = (const double*)__builtin_assume_aligned(tiles + (t & 1) * TILE, 16);
    bool more = live && t + 2 < NV;
#pragma unroll
    for (int g = 0; g < P; g += G) {
      if (g) wait_but<P / G - 1>();
#pragma unroll
      for (int s = g; s < g + G; ++s) {
        V x = w[s];
        if (BACK) for (int u = 0; u < C; ++u) x.v[u] *= recip[(t & 1) * P + row(s)];
        if (live) *(V*)(col + slot(row(s))) = x;
        w[s] = ring[s * NT];  // stale in the last trip, where it is never stored
#pragma unroll
        for (int d = 1; d <= P; ++d) {
          int at = row(s) * LD + (BACK ? P - d : d);
          double2 pair = ((const double2*)f)[at / 2];
#pragma unroll
          for (int u = 0; u < C; ++u) w[(s + d) % P].v[u] -= (at % 2 ? pair.y : pair.x) * x.v[u];
        }
      }
#pragma unroll
      for (int s = g; s < g + G; ++s) if (more) copy_async<8 * C>(ring + s * NT, col + 2 * STEP + slot(row(s)));
      commit();
    }
  }
}
#define PIPE(C, COLS, G, MINB) \
  KERNEL __launch_bounds__((COLS / C + 31) / 32 * 32, MINB) forward_pipe##C##x##COLS##g##G(double* b, const double* F, int nh) { pipelined<false, C, COLS, G>(b, F, nh); } \
  KERNEL __launch_bounds__((COLS / C + 31) / 32 * 32, MINB) backward_pipe##C##x##COLS##g##G(double* b, const double* F, int nh) { pipelined<true, C, COLS, G>(b, F, nh); }
PIPE(1, 144, 6, 1) PIPE(2, 256, 18, 1)
