//! `cuobjdump -res-usage`.

use super::{Found, Line, after, leading_number};
use crate::arch::Arch;
use crate::report::{Kernel, Kind};

pub(super) fn read(lines: &[Line]) -> Vec<Found> {
    let mut found = vec![];
    let mut arch = None;
    let mut named: Option<Found> = None;
    for line in lines {
        if let Some(text) = after(line.text, "arch = ") {
            arch = text.parse::<Arch>().ok();
        } else if let Some(symbol) = after(line.text, "Function ").and_then(|rest| Some(rest.rsplit_once(':')?.0)) {
            let symbol = symbol.split(": REG:").next().unwrap_or(symbol).trim();
            named = (!symbol.is_empty() && !symbol.starts_with("properties for")).then(|| Found::new(line, symbol));
        }
        if let Some(at) = line.text.find("REG:")
            && let Some(mut record) = named.take()
        {
            read_fields(&mut record.kernel, &line.text[at..], arch);
            found.push(record);
        }
    }
    found
}

fn read_fields(kernel: &mut Kernel, text: &str, arch: Option<Arch>) {
    let whole = text.contains("SAMPLER:") || text.contains("TEXTURE:");
    // The tool never ends a line with one of these figures, so one that stands last may have lost digits.
    let number = |rest| leading_number(rest).filter(|(_, more)| whole || !more.is_empty()).map(|(n, _)| n);
    let field = |name| after(text, name).and_then(number);
    kernel.arch = arch.map(|arch| arch.to_string());
    kernel.registers = field("REG:");
    // Only a kernel has a bank of parameters. Of a device function it often prints no registers.
    if kernel.registers == Some(0) || whole && !text.contains("CONSTANT[0]") {
        (kernel.kind, kernel.registers) = (Kind::Function, kernel.registers.filter(|&count| count > 0));
    }
    kernel.stack_bytes = field("STACK:");
    kernel.stack_total_bytes = kernel.stack_bytes;
    kernel.shared_bytes = field("SHARED:");
    if let Some((own, reserved)) = arch.zip(kernel.shared_bytes).map(|(a, bytes)| a.split_linked_shared(bytes)) {
        (kernel.shared_bytes, kernel.shared_reserved_bytes) = (Some(own), reserved);
    }
    let banks = text.split("CONSTANT[").skip(1).filter_map(|bank| after(bank, "]:").and_then(number));
    kernel.constant_bytes = whole.then(|| banks.fold(0, u64::saturating_add));
}
