//! Reads CUDA binaries, sources and logs into a kernel report.

pub mod report;

pub use report::{Kernel, Kind, Measurement, Report};
