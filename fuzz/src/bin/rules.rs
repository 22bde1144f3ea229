//! Rules, and `loopglass.toml`.
#![no_main]

use loopglass_inspect::check::{Config, Rule};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = Config::parse(text, "loopglass.toml");
    for rule in text.lines().flat_map(Rule::list).flatten() {
        assert_eq!(rule.to_string().parse(), Ok(rule));
    }
});
