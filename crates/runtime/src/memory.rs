//! Raw memory, on the host or on a GPU.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::any::Any;

use crate::{Error, Result};

/// A pointer, on the host or on a GPU.
pub type Address = usize;

/// Whose memory an [`Address`] points into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Host,
    /// The CUDA device with this ordinal.
    Cuda(u32),
}

/// Memory that lives as long as this value does.
pub struct Buffer {
    address: Address,
    place: Place,
    _owner: Box<dyn Any + Send + Sync>,
}

/// The alignment of host buffers: a cache line, and the widest SIMD register.
const LINE: usize = 64;

impl Buffer {
    /// Memory that is freed when `owner` is dropped.
    ///
    /// # Safety
    /// `address` must stay valid in `place`, for the size that was asked of the allocator, until `owner` is dropped.
    pub unsafe fn new(address: Address, place: Place, owner: impl Any + Send + Sync) -> Buffer {
        Buffer { address, place, _owner: Box::new(owner) }
    }

    /// Host memory that reads as zeros. The system supplies a large buffer's pages only as they are touched.
    pub fn zeroed(bytes: usize) -> Result<Buffer> {
        // The allocator clears by hand what is aligned beyond its own 16 bytes, so we align within a plain block.
        let layout = bytes.checked_add(LINE).and_then(|size| Layout::from_size_align(size, 8).ok());
        let layout = layout.ok_or(Error::OutOfMemory(bytes as u128))?;
        // SAFETY: the layout's size is not 0.
        let start = unsafe { alloc_zeroed(layout) } as Address;
        if start == 0 {
            return Err(Error::OutOfMemory(bytes as u128));
        }
        prefer_huge_pages(start, bytes);
        let owner = Box::new(Block { start, layout });
        Ok(Buffer { address: start.next_multiple_of(LINE), place: Place::Host, _owner: owner })
    }

    pub fn address(&self) -> Address {
        self.address
    }

    pub fn place(&self) -> Place {
        self.place
    }
}

struct Block {
    start: Address,
    layout: Layout,
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the block came from the global allocator with this layout.
        unsafe { dealloc(self.start as *mut u8, self.layout) }
    }
}

/// Large arrays are faster to fill and to stride through on huge pages, which Linux often gives only on request.
fn prefer_huge_pages(start: Address, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    if bytes >= 2 * HUGE_PAGE {
        let first = start.next_multiple_of(HUGE_PAGE);
        // SAFETY: the range lies inside the block, and this advice changes no contents.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(first as *mut libc::c_void, start + bytes - first, libc::MADV_HUGEPAGE);
        }
    }
}

/// Reads the `bytes` bytes of one element, zero-extended.
///
/// # Safety
/// They must be readable host memory.
#[inline(always)]
pub(crate) unsafe fn read_bits(address: Address, bytes: usize) -> u64 {
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            8 => (address as *const u64).read_unaligned(),
            4 => (address as *const u32).read_unaligned().into(),
            2 => (address as *const u16).read_unaligned().into(),
            _ => (*(address as *const u8)).into(),
        }
    }
}

/// Writes the low `bytes` bytes of `bits`.
///
/// # Safety
/// They must be writable host memory.
#[inline(always)]
pub(crate) unsafe fn write_bits(address: Address, bytes: usize, bits: u64) {
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            8 => (address as *mut u64).write_unaligned(bits),
            4 => (address as *mut u32).write_unaligned(bits as u32),
            2 => (address as *mut u16).write_unaligned(bits as u16),
            _ => *(address as *mut u8) = bits as u8,
        }
    }
}
