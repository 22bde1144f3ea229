__global__ void reverse(float* x) {
  __shared__ float tile[300];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[299 - threadIdx.x];
}

__global__ void __launch_bounds__(1024, 2) moments(const float* in, float* out, int n) {
  float sums[40] = {};
#pragma unroll 1
  for (int i = 0; i < n; ++i) {
    float x = in[i * 1024 + threadIdx.x], power = x;
    for (int j = 0; j < 40; ++j, power *= x) sums[j] += power;
  }
  for (int j = 0; j < 40; ++j) out[j * 1024 + threadIdx.x] = sums[j];
}

__global__ void pick(const double* in, const int* k, double* out) {
  double a[12];
  for (int i = 0; i < 12; ++i) a[i] = in[threadIdx.x + i] * in[i];
  out[threadIdx.x] = a[k[0]] + a[k[1]];
}
