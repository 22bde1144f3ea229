//! All that `inspect` reads. The seeds decide what is reached: logs, profiles, fat binaries or cubins.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| loopglass_fuzz::inspect(bytes));
