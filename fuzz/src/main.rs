//! libFuzzer's way in. `fuzz/run` builds and starts it.

#![no_main]

use std::sync::LazyLock;

use loopglass_fuzz::Run;

static RUN: LazyLock<Run> = LazyLock::new(Run::start);

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&RUN); }, |input: &[u8]| RUN.attempt(input));
