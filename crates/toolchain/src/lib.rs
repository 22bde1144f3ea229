//! Finds and drives the C and CUDA compilers, and caches what they make.
