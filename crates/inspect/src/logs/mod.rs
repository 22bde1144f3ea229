//! Reads resource figures out of build logs as people paste them.
//!
//! Each reader looks for its own marks anywhere in a line and takes fields by name, so prefixes, other programs'
//! output and changes of order do no harm. A log may mix all the forms. A number that the paste cuts short is unknown.

mod amd;
mod cuobjdump;
mod julia;
mod ptxas;
mod triton;

use crate::report::{Kernel, Report};

type Form = (&'static str, fn(&[Line]) -> Vec<Found>);

/// Each with a word that a log must hold to be worth a pass of that reader.
const RARER_FORMS: [Form; 4] =
    [("REG:", cuobjdump::read), ("registers", julia::read), ("Function Name:", amd::read), (" nreg ", triton::read)];

/// The kernels that `text` gives figures for, in the order in which it names them.
pub fn read(text: &str) -> Report {
    let text = crate::text::clean(text);
    let lines = split(&text);
    let mut report = Report::default();
    let mut found = ptxas::read(&lines, &mut report.notes);
    for (mark, read) in RARER_FORMS {
        found.extend(if text.contains(mark) { read(&lines) } else { vec![] });
    }
    found.sort_by_key(|found| found.line);
    for found in found {
        report.push(found.kernel);
    }
    report
}

#[derive(Clone, Copy)]
struct Line<'a> {
    /// Counted from 1.
    number: usize,
    text: &'a str,
    /// Whether a line break follows, which shows that the paste was not cut within the line.
    ended: bool,
}

/// A record, and the line that starts it.
struct Found {
    line: usize,
    kernel: Kernel,
}

impl Found {
    fn new(line: &Line, symbol: &str) -> Found {
        Found { line: line.number, kernel: Kernel { symbol: symbol.to_owned(), ..Kernel::default() } }
    }
}

/// Splits at line breaks, and also where a paste has lost them or a notebook has escaped them.
fn split(text: &str) -> Vec<Line<'_>> {
    let mut lines = vec![];
    for (index, whole) in text.split_inclusive('\n').enumerate() {
        let mut rest = whole.trim_end();
        let mut push = |text, ended| lines.push(Line { number: index + 1, text, ended });
        if !rest.contains("ptxas ") && !rest.contains("bytes stack frame") {
            push(rest, whole.ends_with('\n'));
            continue;
        }
        while let Some((line, after)) =
            rest.split_once("\\n").filter(|(line, _)| line.contains("ptxas ") || line.contains("bytes stack frame"))
        {
            push(line, true);
            rest = after;
        }
        while let Some((second, _)) = rest.match_indices("ptxas info").nth(1) {
            push(rest[..second].trim_end(), true);
            rest = &rest[second..];
        }
        push(rest, whole.ends_with('\n'));
    }
    lines
}

/// The text after the first `mark`.
fn after<'a>(text: &'a str, mark: &str) -> Option<&'a str> {
    // Most lines have no mark, and this test is much cheaper than a search.
    text.contains(mark).then(|| text.split_once(mark)).flatten().map(|(_, rest)| rest)
}

/// The whole number that `text` starts with, and what follows it.
fn leading_number(text: &str) -> Option<(u64, &str)> {
    let text = text.trim_start();
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    Some((digits.parse().ok()?, rest))
}

/// The number just before `label`. Old compilers print a size as `8+16`, which is their sum.
fn number_before(text: &str, label: &str) -> Option<u64> {
    text.match_indices(label).find_map(|(at, _)| {
        let head = text[..at].trim_end();
        // No tool groups its digits, but people do.
        let figure =
            head[head.trim_end_matches(|c: char| c.is_ascii_digit() || c == '+' || c == ',').len()..].replace(',', "");
        figure.trim_start_matches('+').split('+').try_fold(0u64, |sum, part| sum.checked_add(part.parse().ok()?))
    })
}

/// What a line's prefix says about the job that printed it, such as MSBuild's `2>`. Times are left out.
fn job(prefix: &str) -> String {
    let is_time = |word: &&str| word.contains([':', '.']) && word.chars().filter(char::is_ascii_digit).count() >= 2;
    prefix.split_whitespace().filter(|word| !is_time(word)).collect()
}
