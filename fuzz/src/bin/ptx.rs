//! PTX, as `explain` reads it beside the cubin of `seed.cu`.
#![no_main]

use std::sync::LazyLock;

use loopglass_inspect::{explain, read_cubin};

static CUBIN: LazyLock<Vec<u8>> =
    LazyLock::new(|| std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/cubins/seed.cubin")).unwrap());

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut report = read_cubin(CUBIN.clone(), Some(text.to_owned()), "input").unwrap();
    explain::explain(&mut report).unwrap();
});
