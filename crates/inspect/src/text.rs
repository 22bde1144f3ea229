//! Turns the bytes of a saved or pasted text into plain lines.

/// Decodes UTF-8, UTF-16 (with or without a mark) or Latin-1. `None` if the bytes are no text.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let head = &bytes[..bytes.len().min(4096)];
    let zeros = |parity| head.iter().skip(parity).step_by(2).filter(|&&b| b == 0).count();
    let mostly = |n: usize| n * 4 > head.len();
    let mut text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ if mostly(zeros(1)) && !mostly(zeros(0) * 8) => utf16(bytes, u16::from_le_bytes),
        _ if mostly(zeros(0)) && !mostly(zeros(1) * 8) => utf16(bytes, u16::from_be_bytes),
        _ if let Ok(text) = str::from_utf8(bytes) => text.to_owned(),
        _ => bytes
            .utf8_chunks()
            .flat_map(|chunk| chunk.valid().chars().chain(chunk.invalid().iter().map(|&b| char::from(b))))
            .collect(),
    };
    // PTX that a driver API wrote ends in a NUL.
    text.truncate(text.trim_end_matches('\0').len());
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    // `lines` does not know the line ends of old Macs, and a comment would run to the end of the file.
    if !text.contains('\n') {
        text = text.replace('\r', "\n");
    }
    let odd = text.bytes().take(4096).filter(|&b| b < 7 || (14..26).contains(&b)).count();
    (odd * 100 <= text.len().min(4096)).then_some(text)
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    let units = bytes.as_chunks::<2>().0.iter().map(|&pair| unit(pair));
    char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

/// Undoes what terminals, browsers and chat programs do to a log: colours, line ends, typographic quotes and spaces,
/// and fullwidth digits.
pub(crate) fn clean(text: &str) -> String {
    let mut text = text.replace("\r\n", "\n");
    let colours = ["^[[", "␛[", "\\u001b[", "\\x1b[", "\\033["].map(|written| (written, "\x1b["));
    let entities = [("&#39;", "'"), ("&#x27;", "'"), ("&apos;", "'"), ("&nbsp;", " "), ("&lt;", "<"), ("&gt;", ">")];
    for (written, meant) in colours.into_iter().chain(entities) {
        if text.contains(written) {
            text = text.replace(written, meant);
        }
    }
    let mut plain = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\x1b' if chars.next_if_eq(&'[').is_some() => {
                while chars.next_if(|c| (' '..='?').contains(c)).is_some() {}
                chars.next_if(|c| ('@'..='~').contains(c));
            }
            '\r' => plain.push('\n'),
            '‘' | '’' => plain.push('\''),
            '\u{a0}' | '\u{2002}'..='\u{200a}' | '\u{202f}' => plain.push(' '),
            '０'..='９' => plain.extend(char::from_digit(c as u32 - '０' as u32, 10)),
            '．' => plain.push('.'),
            '\u{feff}' | '\u{200b}' | '\0' => {}
            c => plain.push(c),
        }
    }
    plain
}

/// The lines of a saved or pasted text, without colours. `None` if the bytes are no text.
pub fn plain_text(bytes: &[u8]) -> Option<String> {
    decode(bytes).map(|text| clean(&text))
}

/// Makes text safe to print on one line of a terminal, whatever a file put in it.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// `1 kernel`, `1,204 kernels`.
pub(crate) fn count(n: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(n as u64), if n == 1 { "" } else { "s" })
}

/// `50,469`.
pub(crate) fn grouped(n: u64) -> String {
    if n < 1000 { n.to_string() } else { format!("{},{:03}", grouped(n / 1000), n % 1000) }
}

/// Whether a character may be part of an identifier.
pub(crate) fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}
