//! Random changes to an input: to the bytes and integers of a binary one, and to the words and lines of a text.

use std::ops::Range;

use fastrand::Rng;

const NUMBERS: &str = "0 1 -1 2 3 31 32 33 64 255 1024 4097 65536 2147483647 2147483648 4294967295 4294967296 \
    9223372036854775807 -9223372036854775808 18446744073709551615 18446744073709551616 \
    170141183460469231731687303715884105727 1e308 1e999 0.5 -0.0 nan inf 1,000 0x7f";
const MARKS: &str = "( ) [ ] { } < > \" ' , ; : . .. - + * / // % = # \\ ` é → \u{feff} \0 \r \n \t \x1b[";

/// `other` lends its pieces.
pub fn mutated(rng: &mut Rng, input: &[u8], other: &[u8], is_text: bool) -> Vec<u8> {
    let mut bytes = input.to_vec();
    for _ in 0..1 << rng.u8(..3) {
        let (place, new) = if is_text { in_text(rng, &bytes, other) } else { in_binary(rng, &bytes, other) };
        bytes.splice(place, new);
    }
    bytes.truncate(2 * input.len().max(4096));
    bytes
}

fn span(rng: &mut Rng, bytes: &[u8], longest: usize) -> Range<usize> {
    let start = rng.usize(..=bytes.len());
    start..bytes.len().min(start + rng.usize(1..=longest))
}

/// The longest run of such bytes at or after a random place.
fn run_of(rng: &mut Rng, bytes: &[u8], belongs: fn(&u8) -> bool) -> Range<usize> {
    let from = rng.usize(..=bytes.len());
    let Some(at) = (from..bytes.len()).chain(0..from).find(|&at| belongs(&bytes[at])) else { return from..from };
    let before = bytes[..at].iter().rev().take_while(|byte| belongs(byte)).count();
    at - before..at + bytes[at..].iter().take_while(|byte| belongs(byte)).count()
}

fn one_of(rng: &mut Rng, words: &str) -> Vec<u8> {
    rng.choice(words.split(' ').collect::<Vec<_>>()).unwrap_or_default().into()
}

fn in_text(rng: &mut Rng, bytes: &[u8], other: &[u8]) -> (Range<usize>, Vec<u8>) {
    let kinds: [fn(&u8) -> bool; 4] = [
        |byte| byte.is_ascii_alphanumeric() || *byte == b'_',
        |byte| b"+-*/%<>=&|^".contains(byte),
        |byte| !b"()[]{},\n".contains(byte),
        |byte| *byte != b'\n',
    ];
    let (kind, donor) = (kinds[rng.usize(..4)], if rng.u8(..4) == 0 { other } else { bytes });
    let (place, lent) = (run_of(rng, bytes, kind), &donor[run_of(rng, donor, kind)]);
    match rng.u8(..16) {
        0..4 => (run_of(rng, bytes, u8::is_ascii_digit), one_of(rng, NUMBERS)),
        4..9 => (place, lent.to_vec()),
        9 => (place, one_of(rng, NUMBERS)),
        10 => (place, Vec::new()),
        11 => {
            let end = run_of(rng, bytes, kinds[3]).end;
            (end..end, [b"\n", &donor[run_of(rng, donor, kinds[3])]].concat())
        }
        12 => (span(rng, bytes, 1), one_of(rng, MARKS)),
        13 => (place.end..place.end, one_of(rng, MARKS)),
        14 => (place.start..place.start, donor[span(rng, donor, 6)].repeat(rng.usize(2..300))),
        _ => {
            let longest = 1 << rng.u8(..13);
            (span(rng, bytes, longest), Vec::new())
        }
    }
}

fn in_binary(rng: &mut Rng, bytes: &[u8], other: &[u8]) -> (Range<usize>, Vec<u8>) {
    // Headers stand at the start, and tables of sections at the end.
    let near = rng.usize(..=bytes.len().min(1536));
    let (width, at) =
        (1 << rng.u8(..4), [near / 8, near, bytes.len() - near, rng.usize(..=bytes.len())][rng.usize(..4)]);
    let place = at / width * width..bytes.len().min(at / width * width + width);
    let old = bytes[place.clone()].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
    let value = match rng.u8(..12) {
        0 => return (span(rng, bytes, 1 << 16), Vec::new()),
        1 => return (place, other[span(rng, other, 64)].to_vec()),
        2 => return in_text(rng, bytes, other),
        3 => 0,
        4 => u64::MAX - rng.u64(..64),
        5 => (1u64 << rng.u8(..64)).wrapping_sub(rng.u64(..2)),
        6 => rng.u64(..=bytes.len() as u64),
        7 => rng.u64(..),
        8 => old ^ 1 << rng.usize(..8 * width),
        _ => old.wrapping_add_signed(rng.i64(-16..=16)),
    };
    (place.clone(), value.to_le_bytes()[..place.len()].to_vec())
}
