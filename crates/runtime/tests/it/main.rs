//! Tests of the runtime on arrays and programs that are built by hand.

mod arrays;
mod files;
mod simulator;
