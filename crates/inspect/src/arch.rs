//! NVIDIA's architectures, and what one multiprocessor of each holds.
//!
//! The sizes are those of `cuda/__device/arch_traits.h` in NVIDIA's CCCL, and the allocation units those of the
//! toolkit's `cuda_occupancy.h`.

use std::fmt;
use std::str::FromStr;

/// A target such as `sm_90` or `sm_100f`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    pub number: u32,
    /// `a` for code that runs on this chip alone, `f` for its family.
    pub suffix: Option<char>,
}

impl Arch {
    pub const fn new(number: u32) -> Arch {
        Arch { number, suffix: None }
    }

    /// Whether asking for `self` should find code built for `other`: `sm_90` finds `sm_90a`, but not the reverse.
    pub fn selects(self, other: Arch) -> bool {
        self.number == other.number && (self.suffix.is_none() || self.suffix == other.suffix)
    }

    /// `compute_90` for `sm_90`.
    pub(crate) fn of_ptx(self) -> String {
        self.to_string().replace("sm_", "compute_")
    }

    /// `None` for an architecture before sm_50, or one newer than this build.
    #[doc(hidden)]
    pub fn limits(self) -> Option<Limits> {
        let (warps, blocks, shared_kib) = match self.number {
            50 | 53 | 60 | 62 => (64, 32, 64),
            52 | 61 | 70 | 72 => (64, 32, 96),
            75 => (32, 16, 64),
            80 => (64, 32, 164),
            86 | 88 => (48, 16, 100),
            87 => (48, 16, 164),
            89 | 120 | 121 => (48, 24, 100),
            90 | 100 | 103 => (64, 32, 228),
            101 | 110 => (48, 24, 228),
            107 => (32, 16, 228),
            _ => return None,
        };
        let shared_bytes = shared_kib * 1024;
        let shared_reserved = if self.number >= 80 { RESERVED_SHARED_BYTES } else { 0 };
        Some(Limits {
            warps,
            blocks,
            shared_bytes,
            shared_per_block: if self.number >= 70 { shared_bytes - shared_reserved } else { 48 * 1024 },
            shared_reserved,
            shared_unit: if self.number >= 80 { 128 } else { 256 },
            registers_per_block: if matches!(self.number, 53 | 62) { 32 * 1024 } else { 64 * 1024 },
            schedulers: if self.number == 60 { 2 } else { 4 },
            barriers: match self.number {
                ..90 => None,
                90 | 100 | 103 => Some(2 * blocks),
                _ => Some(blocks),
            },
        })
    }

    /// Splits the shared memory that a linked cubin shows for a kernel into the kernel's own and the system's.
    pub(crate) fn split_linked_shared(self, bytes: u64) -> (u64, Option<u64>) {
        match bytes.checked_sub(RESERVED_SHARED_BYTES) {
            Some(own) if self.number >= 90 => (own, Some(RESERVED_SHARED_BYTES)),
            _ => (bytes, None),
        }
    }
}

pub(crate) const RESERVED_SHARED_BYTES: u64 = 1024;

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}", self.number)?;
        self.suffix.map_or(Ok(()), |suffix| write!(f, "{suffix}"))
    }
}

impl FromStr for Arch {
    type Err = String;

    /// Reads `sm_90a`, `sm90`, `compute_90`, `90` and `9.0`.
    fn from_str(text: &str) -> Result<Arch, String> {
        let lower = text.trim().to_ascii_lowercase();
        let rest = ["sm_", "sm", "compute_"].iter().find_map(|p| lower.strip_prefix(p)).unwrap_or(&lower);
        let suffix = rest.chars().last().filter(|c| matches!(c, 'a' | 'f'));
        let digits = rest[..rest.len() - usize::from(suffix.is_some())].replacen('.', "", 1);
        match digits.parse() {
            Ok(number @ 10..1000) => Ok(Arch { number, suffix }),
            _ => Err(format!("`{text}` is not an architecture; write it like sm_90 or sm_100a")),
        }
    }
}

/// The resources of one multiprocessor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub warps: u64,
    pub blocks: u64,
    pub shared_bytes: u64,
    /// The most that one block may have, once the host has opted in to more than 48 KiB.
    pub shared_per_block: u64,
    /// What the system adds to every block.
    pub shared_reserved: u64,
    pub shared_unit: u64,
    pub registers_per_block: u64,
    /// The register file is divided evenly between these, and a warp lives in one.
    pub schedulers: u64,
    /// Named barriers, where they limit the resident blocks.
    pub barriers: Option<u64>,
}
