//! The kernel summaries that Julia's CUDA packages log.
//!
//! ```text
//! ┌ Info: volumerhs! details:
//! │ - 171 registers, max 256 threads
//! │ - 0 bytes local memory,
//! │   1.113 KiB shared memory,
//! ```
//!
//! Sizes from 1 KiB on are printed to three decimals, and are rounded to the nearest byte.

use super::{Found, Line, after, number_before};

/// A summary has at most this many lines after its first.
const LENGTH: usize = 6;

pub(super) fn read(lines: &[Line]) -> Vec<Found> {
    let mut found = vec![];
    for (at, line) in lines.iter().enumerate() {
        let Some((symbol, arch)) = heading(line.text) else { continue };
        let mut record = Found::new(line, symbol);
        let kernel = &mut record.kernel;
        kernel.arch = arch;
        let body = lines[at + 1..].iter().take(LENGTH).take_while(|line| heading(line.text).is_none());
        for text in [line].into_iter().chain(body).map(|line| line.text).filter(|text| !text.contains("ptxas")) {
            kernel.registers = kernel.registers.or(number_before(text, "registers"));
            let threads = after(text, "max ").and_then(|rest| number_before(rest, "threads"));
            kernel.max_threads = kernel.max_threads.or(threads);
            kernel.stack_bytes = kernel.stack_bytes.or(size_before(text, " local"));
            kernel.shared_bytes = kernel.shared_bytes.or(size_before(text, " shared"));
            kernel.constant_bytes = kernel.constant_bytes.or(size_before(text, " constant"));
            if text.contains('└') {
                break;
            }
        }
        if kernel.registers.is_some() {
            found.push(record);
        }
    }
    found
}

/// The kernel's name, and its architecture if the line has it.
fn heading(text: &str) -> Option<(&str, Option<String>)> {
    if let Some((name, rest)) = after(text, "Compiled ").and_then(|rest| rest.split_once(" to PTX ")) {
        let mut version = after(rest, "for SM ")?.split(['.', ' ']);
        return Some((name, Some(format!("sm_{}{}", version.next()?, version.next()?))));
    }
    let (head, _) = text.split_once(" details:")?;
    let name = after(head, "Info:").or(head.split_whitespace().last())?.trim();
    (!name.is_empty()).then_some((name, None))
}

fn size_before(text: &str, label: &str) -> Option<u64> {
    let mut words = text[..text.find(label)?].split_whitespace().rev();
    let scale = match words.next()? {
        "B" | "byte" | "bytes" => 1.0,
        "KiB" => 1024.0,
        "MiB" => 1024.0 * 1024.0,
        _ => return None,
    };
    let value: f64 = words.next()?.parse().ok()?;
    (value.is_finite() && value >= 0.0).then(|| (value * scale).round() as u64)
}
