//! `.npy` and `.npz` files.
#![no_main]

use loopglass::npy::{self, Archive};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(array) = npy::from_bytes(bytes, "input") {
        let mut saved = Vec::new();
        npy::write(&array, &mut saved).unwrap();
        let again = npy::from_bytes(&saved, "saved").unwrap();
        assert_eq!((again.ty(), again.shape()), (array.ty(), array.shape()));
    }
    if let Ok(mut archive) = Archive::from_bytes(bytes.to_vec(), "input") {
        archive.names().iter().for_each(|name| drop(archive.read(name)));
    }
});
