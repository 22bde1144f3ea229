//! Standard input, output and error, and files. Results go to standard output; progress and notes to standard error.

use std::fmt::Display;
use std::fs::File;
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

/// The most that is read into memory from a stream, which may have no end. Larger inputs must be files.
const LONGEST_STREAM: u64 = 1 << 30;

/// The most of a kernel's source, or of a text that becomes one.
const LONGEST_SOURCE: u64 = 4 << 20;

/// All of a file, or of standard input.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    read_at_most(path, LONGEST_STREAM)
}

fn read_at_most(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut take = |source: &mut dyn Read| source.take(limit + 1).read_to_end(&mut bytes);
    let read = if is_stdin(path) {
        take(&mut std::io::stdin())
    } else {
        File::open(path).and_then(|mut file| take(&mut file))
    };
    match read.map_err(|error| Error::refused(format!("cannot read {}: {error}", name(path))))? {
        len if len as u64 > limit => {
            Err(Error::refused(format!("{} is longer than {} MiB, which is the limit", name(path), limit >> 20)))
        }
        _ => Ok(bytes),
    }
}

/// A source text. UTF-8 is kept byte for byte, with its mark if it has one; UTF-16 and Latin-1 are decoded.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = read_at_most(path, LONGEST_SOURCE)?;
    let utf8 = std::str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0')).map(str::to_owned);
    let text = utf8.or_else(|| loopglass_inspect::decode(&bytes));
    text.ok_or_else(|| Error::refused(format!("{} is not a text file", name(path))))
}

/// Writes a file. One that exists is replaced only by the complete new contents.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    Ok(loopglass_runtime::replace_file(path, |file| file.write_all(contents.as_ref()))?)
}
