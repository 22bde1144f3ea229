"""What a warm call costs the host, beside a CuPy raw kernel in the same run. It needs a GPU, CuPy and PyTorch.

Each figure is the median over 41 batches of 200 calls, with the variants' batches interleaved. The GPU is idle when a
batch starts and the arrays are tiny, so the time is the host's. The exit status is 1 if a call on the caller's own
arrays costs more than twice the raw kernel's.
"""

import statistics
import sys
import time

import cupy
import numpy as np
import torch

import loopglass

SIZE, CALLS, BATCHES = 1024, 200, 41
KERNEL = "kernel scale(alpha: f32, x: f32[n], out y: f32[n]) { for i in 0..n { y[i] = alpha * x[i] } }"
RAW = """extern "C" __global__ void scale(float alpha, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = alpha * x[i];
}"""


def batch(call):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - start) / CALLS


def main():
    scale, raw = loopglass.parse(KERNEL).scale, cupy.RawKernel(RAW, "scale")
    alpha, size, grid = np.float32(2), np.int32(SIZE), (SIZE // 256,)
    x, y, raw_y = cupy.ones(SIZE, "float32"), cupy.zeros(SIZE, "float32"), cupy.zeros(SIZE, "float32")
    torch_x, torch_y = torch.ones(SIZE, device="cuda"), torch.zeros(SIZE, device="cuda")

    def raw_making_output():
        raw(grid, (256,), (alpha, x, cupy.empty_like(x), size))

    # Each variant names its peer.
    variants = {
        "raw kernel": (lambda: raw(grid, (256,), (alpha, x, raw_y, size)), "raw kernel"),
        "CuPy arrays": (lambda: scale(2.0, x, y=y), "raw kernel"),
        "PyTorch tensors": (lambda: scale(2.0, torch_x, y=torch_y), "raw kernel"),
        "raw kernel, new output": (raw_making_output, "raw kernel, new output"),
        "CuPy arrays, new output": (lambda: scale(2.0, x), "raw kernel, new output"),
        "PyTorch tensors, new output": (lambda: scale(2.0, torch_x), "raw kernel, new output"),
    }
    rounds = [{name: batch(call) for name, (call, _) in variants.items()} for _ in range(BATCHES + 1)][1:]
    if not all(float(result.sum()) == 2 * SIZE for result in (y, raw_y, torch_y, scale(2.0, x), scale(2.0, torch_x))):
        sys.exit("a result is wrong")
    seconds = {name: statistics.median(each[name] for each in rounds) for name in variants}
    print(torch.cuda.get_device_name())
    for name, (_, peer) in variants.items():
        print(f"{name:<28} {1e6 * seconds[name]:6.2f} us  {seconds[name] / seconds[peer]:5.2f} x")
    sys.exit(max(seconds["CuPy arrays"], seconds["PyTorch tensors"]) > 2 * seconds["raw kernel"])


if __name__ == "__main__":
    main()
