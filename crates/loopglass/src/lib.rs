//! A compiler and an inspector for numerical GPU kernels.
