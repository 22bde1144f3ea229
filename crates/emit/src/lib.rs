//! Writes lowered launches as C and CUDA.
