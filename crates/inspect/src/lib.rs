//! Reads CUDA binaries, logs and profiles into a kernel report.
