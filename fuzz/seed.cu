// Seeds for the readers of binaries and PTX: small kernels, each with another reason for a stack frame.

struct Weights { float of[8]; };

__device__ __noinline__ void twice(float* x) { *x *= 2; }
__device__ int depth(int n) { return n < 2 ? n : depth(n - 1) * depth(n - 2); }

extern "C" __global__ void indexed(float* x, int at) {
    float kept[16];
    for (int i = 0; i < 16; i++) kept[i] = x[i % 2];
    kept[at & 15] = 0;
    x[0] = kept[at >> 4];
}

template <int N> __global__ __launch_bounds__(128) void called(float* x, Weights weights) {
    __shared__ float tile[N];
    float own = weights.of[threadIdx.x];
    twice(&own);
    tile[threadIdx.x] = own;
    __syncthreads();
    x[0] = tile[depth(N + threadIdx.x)];
}
template __global__ void called<32>(float*, Weights);
