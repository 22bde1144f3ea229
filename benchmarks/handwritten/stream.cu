// Copies of a vector of f32.
#define KERNEL extern "C" __global__ void
typedef long long i64;

KERNEL copy_scalar(float* y, const float* x, i64 n) {
  i64 i = blockIdx.x * (i64)blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i];
}

// Four elements per thread, one 16-byte access; the last thread finishes the tail.
KERNEL copy_vec4(float* __restrict__ y, const float* __restrict__ x, i64 n) {
  i64 i = 4 * (blockIdx.x * (i64)blockDim.x + threadIdx.x);
  if (i + 4 <= n) *(float4*)(y + i) = *(const float4*)(x + i);
  else for (; i < n; ++i) y[i] = x[i];
}

// Four elements per thread, as four independent 4-byte accesses.
KERNEL copy_ilp4(float* __restrict__ y, const float* __restrict__ x, i64 n) {
  i64 i = blockIdx.x * (i64)blockDim.x * 4 + threadIdx.x;
  float v[4];
#pragma unroll
  for (int u = 0; u < 4; ++u) if (i + u * blockDim.x < n) v[u] = x[i + u * blockDim.x];
#pragma unroll
  for (int u = 0; u < 4; ++u) if (i + u * blockDim.x < n) y[i + u * blockDim.x] = v[u];
}

KERNEL copy_gridstride(float* y, const float* x, i64 n) {
  for (i64 i = blockIdx.x * (i64)blockDim.x + threadIdx.x; i < n; i += (i64)gridDim.x * blockDim.x) y[i] = x[i];
}
