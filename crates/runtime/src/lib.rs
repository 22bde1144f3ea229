//! Arrays, the interpreter, the GPU simulator and the CPU and CUDA devices.
