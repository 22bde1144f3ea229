//! Tests through the command line and the public API.

mod bad_input;
mod bench;
mod cases;
mod docs;
mod examples;
mod faults;
mod run;
mod saved_files;
mod show;
mod tidy;
mod workspace;
