//! The `loopglass` command.

fn main() -> std::process::ExitCode {
    loopglass::cli::main(std::env::args_os()).into()
}
