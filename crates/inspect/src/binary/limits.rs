//! How much an input may unpack to. Past a limit, the member is named as a problem and the rest is read.

/// One cubin or PTX text.
pub(crate) const MAX_MODULE_BYTES: u64 = 1 << 30;
/// All the members unpacked from the zip files of one input. They go to temporary files.
pub(crate) const MAX_UNPACKED_BYTES: u64 = 16 << 30;
/// Archives within archives.
pub(crate) const MAX_NESTING: usize = 4;
