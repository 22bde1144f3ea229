//! A compiler and an inspector for numerical GPU kernels.

pub mod cli;
mod error;

pub use error::{Error, Result, Status};
