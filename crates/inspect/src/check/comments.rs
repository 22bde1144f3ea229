//! Rules in comments above the kernels of a `.cu` file.
//!
//! ```text
//! // expect: stack_bytes == 0, registers <= 40
//! // expect on sm_90, sm_100: count(LDG.128) >= 1
//! __global__ void copy(...)
//! ```

use super::{Expectation, Rule, Target};
use crate::Result;
use crate::arch::Arch;
use crate::error::refuse;
use crate::report::Location;

/// The expectations in a source. Each applies to the function that is declared next, in all its instances.
pub fn from_comments(text: &str, origin: &str) -> Result<Vec<Expectation>> {
    let lines: Vec<&str> = text.lines().collect();
    let mut found = vec![];
    for (at, line) in lines.iter().enumerate() {
        let Some(comment) = line.trim_start().strip_prefix("//") else { continue };
        let Some((head, rules)) = comment.trim_start_matches('/').split_once(':') else { continue };
        let mut words = head.split([' ', '\t', ',']).filter(|word| !word.is_empty());
        let place = Location { file: origin.to_owned(), line: at as u32 + 1, column: None };
        let archs: Vec<&str> = match (words.next(), words.next()) {
            (Some("expect"), None) => vec![],
            (Some("expect"), Some("on")) => words.collect(),
            _ => continue,
        };
        let archs = archs
            .into_iter()
            .map(|arch| arch.parse::<Arch>().map(|arch| arch.to_string()))
            .collect::<std::result::Result<Vec<_>, _>>();
        let parsed = archs.and_then(|archs| Ok((archs, Rule::list(rules.split("//").next().unwrap_or(rules))?)));
        let (archs, rules) = match parsed {
            Ok(parsed) => parsed,
            Err(why) => refuse!("{origin}:{}: {why}", place.line),
        };
        let Some(kernel) = next_function(&lines[at + 1..]) else {
            refuse!("{origin}:{}: no function is declared below this `expect`", place.line);
        };
        let each: Vec<Option<String>> =
            if archs.is_empty() { vec![None] } else { archs.into_iter().map(Some).collect() };
        for arch in each {
            let target = Target::Matching { kernel: kernel.clone(), arch, origin: Some(origin.to_owned()) };
            found.extend(rules.iter().map(|rule| Expectation {
                rule: rule.clone(),
                target: target.clone(),
                place: Some(place.clone()),
            }));
        }
    }
    Ok(found)
}

/// The name before the last brackets of the next declaration, which follow those of any `__launch_bounds__`.
fn next_function(lines: &[&str]) -> Option<String> {
    let code = lines
        .iter()
        .map(|line| line.split("//").next().unwrap_or(line))
        .filter(|line| !line.trim_start().starts_with('#'));
    let mut declaration = String::new();
    let (mut depth, mut name) = (0usize, None);
    for c in code.flat_map(|line| line.chars().chain([' '])) {
        match c {
            '{' | ';' if depth == 0 => return name,
            '(' => {
                if depth == 0 {
                    let head = declaration.trim_end();
                    // An explicit specialisation has its arguments after the name.
                    let head = if head.ends_with('>') { head[..head.rfind('<')?].trim_end() } else { head };
                    let word = head.rsplit(|c| !crate::text::is_word(c)).next()?;
                    if !word.is_empty() && !word.ends_with("__") && word != "noexcept" {
                        name = Some(word.to_owned());
                    }
                }
                depth += 1;
            }
            ')' => depth = depth.saturating_sub(1),
            _ if depth == 0 => declaration.push(c),
            _ => {}
        }
    }
    None
}
