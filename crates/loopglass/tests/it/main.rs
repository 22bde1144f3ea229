//! Tests through the command line and the public API.

mod bad_input;
mod bench;
mod cases;
mod examples;
mod run;
mod show;
mod workspace;
