//! The kernel language, and each stage that follows from a text that it accepts.
#![no_main]

use loopglass::{Inputs, Source, Stage, Target};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(source) = Source::parse(text) else { return };
    let (gpu, cpu) = (Target::Gpu { arch: 90 }, Target::Cpu { vector_bytes: 32 });
    for signature in source.items().kernels.iter().take(2) {
        let kernel = source.kernel(&signature.name).unwrap();
        let Ok(outline) = kernel.outline(None, &Inputs::new()) else { continue };
        let typed = outline.show(Stage::Typed, gpu).unwrap();
        if let Err(error) = Source::parse(typed.as_str()) {
            assert!(error.to_string().contains("deep"), "the typed stage does not parse again:\n{typed}\n{error}");
        }
        // The text's length picks the stage, so that each is reached at the cost of one.
        let _ = match text.len() % 4 {
            0 => outline.show(Stage::Listing, gpu),
            1 => outline.show(Stage::C, cpu),
            _ => outline.show(Stage::Cuda, gpu),
        };
    }
});
