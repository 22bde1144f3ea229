// Reads lines of "arch warps shared_per_sm shared_per_block reserved registers_per_block", and prints for each a grid of
// "arch threads registers shared barriers blocks". An architecture that the header does not know gets no lines.
#include <cstdio>
#include <initializer_list>

#include <cuda_occupancy.h>
#include <cuda_runtime_api.h>

int main() {
  int arch, warps, registers_per_block;
  size_t per_sm, per_block, reserved;
  while (scanf("%d %d %zu %zu %zu %d", &arch, &warps, &per_sm, &per_block, &reserved, &registers_per_block) == 6) {
    cudaOccDeviceProp device;
    device.computeMajor = arch / 10;
    device.computeMinor = arch % 10;
    device.maxThreadsPerBlock = 1024;
    device.maxThreadsPerMultiprocessor = warps * 32;
    device.regsPerBlock = registers_per_block;
    device.regsPerMultiprocessor = 65536;
    device.warpSize = 32;
    device.sharedMemPerBlock = 49152;
    device.sharedMemPerMultiprocessor = per_sm;
    device.numSms = 1;
    device.sharedMemPerBlockOptin = per_block;
    device.reservedSharedMemPerBlock = reserved;
    for (int threads : {1, 32, 33, 64, 96, 125, 192, 256, 416, 640, 1024})
      for (int registers : {8, 24, 32, 33, 41, 56, 64, 65, 80, 97, 128, 129, 168, 171, 255})
        for (size_t shared : {0, 1, 3200, 6273, 12288, 32768, 49152, 49153, 65536, 101376, 166912, 232448})
          for (int barriers : {1, 3, 16}) {
            // The header of 13.0 takes sm_107 for sm_100, and later ones give sm_103 half as many barriers as it does.
            if (CUDART_VERSION < 13050 && arch == 107) continue;
            if (CUDART_VERSION > 13000 && arch == 103 && barriers > 1) continue;
            cudaOccFuncAttributes kernel;
            kernel.maxThreadsPerBlock = 1024;
            kernel.numRegs = registers;
            kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
            kernel.maxDynamicSharedSizeBytes = per_block;
            kernel.numBlockBarriers = barriers;
            cudaOccDeviceState state;
            cudaOccResult result;
            if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, shared) == CUDA_OCC_SUCCESS)
              printf("%d %d %d %zu %d %d\n", arch, threads, registers, shared, barriers, result.activeBlocksPerMultiprocessor);
          }
  }
}
