//! The `loopglass` command.

/// The passes make and drop millions of small nodes. This allocator keeps them close together, which the system's does not.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    loopglass::cli::main(std::env::args_os()).into()
}
