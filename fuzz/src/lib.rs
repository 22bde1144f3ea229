//! What the targets that read reports share.

use std::io::sink;

use loopglass_inspect::diff::{self, Diff};
use loopglass_inspect::render::{self, Format, Style};
use loopglass_inspect::{Options, Report, cuda_source, read_bytes};

/// Reads an input as `loopglass inspect` does, unless that would start one of NVIDIA's compilers.
pub fn inspect(bytes: &[u8]) {
    let without_zeros: Vec<u8> = bytes.iter().copied().filter(|&byte| byte != 0).collect();
    let may_be_ptx = || without_zeros.windows(8).any(|word| word == b".version");
    if cuda_source(bytes).is_some() || (!is_container(bytes) && may_be_ptx()) {
        return;
    }
    if let Ok(report) = read_bytes(bytes.to_vec(), "input", &Options::default()) {
        present(report);
    }
}

fn is_container(bytes: &[u8]) -> bool {
    [&b"\x7fELF"[..], b"\x50\xed\x55\xba\x01\0\x10\0", b"!<arch>\n", b"PK\x03\x04"]
        .iter()
        .any(|mark| bytes.starts_with(mark))
}

/// Whatever was read must print and compare, and its JSON must read back.
pub fn present(report: Report) {
    for format in [Format::Table, Format::Csv] {
        render::kernel_report(&report, &Style { format, ..Style::default() }, false, &mut sink()).unwrap();
    }
    let mut json = Vec::new();
    render::write_json(&report, &mut json).unwrap();
    let saved = read_bytes(json, "saved", &Options::default()).unwrap();
    assert_eq!(saved.kernels.len(), report.kernels.len());
    diff::write(&Diff::new(report, saved), &Style::default(), &mut sink()).unwrap();
}
