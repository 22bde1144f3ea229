#!/bin/sh
# Rebuilds the binaries beside it, each with the log of `ptxas -v` that the tests compare it with.
# It needs nvcc 13 on the PATH, and a ptxas 12.9 in OLD_PTXAS for the older cubin format.
set -e
cd "$(dirname "$0")"
nvcc -fatbin --compress-mode=size -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90a,code=sm_90a \
    -gencode arch=compute_100f,code=sm_100f -Xptxas -v kernels.cu -o zstd.fatbin 2> zstd.fatbin.log
nvcc -fatbin --compress-mode=speed -Xfatbin -compress-all -gencode arch=compute_90,code=sm_90 -Xptxas -v kernels.cu \
    -o lz4.fatbin 2> lz4.fatbin.log
nvcc -fatbin -gencode arch=compute_80,code=compute_80 kernels.cu -o ptx.fatbin
nvcc -ptx -arch=sm_75 kernels.cu -o kernels.ptx
sed -e 's/^\.version .*/.version 8.8/' -e 's/^\.target .*/.target sm_52/' kernels.ptx > old.ptx
for arch in 52 70; do
    "$OLD_PTXAS" -v -arch=sm_$arch old.ptx -o sm_$arch.cubin 2> sm_$arch.cubin.log
done
rm old.ptx
