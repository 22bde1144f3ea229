//! Standard input, output and error, and files. Results go to standard output; progress and notes to standard error.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Read, Write};
use std::path::Path;

use crate::{Error, Result};

/// Writes a result. A reader that has gone away, as `head` does, is no error and leaves the exit status alone.
pub fn output(text: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::refused(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes a line to standard error. If that fails there is nowhere left to say so.
pub fn note(text: impl Display) {
    let _ = writeln!(std::io::stderr().lock(), "{text}");
}

/// Whether standard error is a terminal that wants colours.
pub fn colour_notes() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Whether the path is `-`, which stands for standard input.
pub fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// The name of an input in messages.
pub fn name(path: &Path) -> String {
    if is_stdin(path) { "<stdin>".to_owned() } else { path.display().to_string() }
}

/// All of a file, or of standard input.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read =
        if is_stdin(path) { std::io::stdin().read_to_end(&mut bytes).map(|_| bytes) } else { std::fs::read(path) };
    read.map_err(|error| Error::refused(format!("cannot read {}: {error}", name(path))))
}

/// As [`read`], for an input that must be UTF-8.
pub fn read_text(path: &Path) -> Result<String> {
    String::from_utf8(read(path)?).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
        Error::refused(format!("{} is not UTF-8 text (line {line})", name(path)))
    })
}

/// Writes a file. One that exists is replaced only by the complete new contents.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    Ok(loopglass_runtime::replace_file(path, |file| file.write_all(contents.as_ref()))?)
}
