//! The driver's errors, and a GPU's primary context with its memory.
//!
//! The primary context is the one that PyTorch, CuPy, JAX and the CUDA runtime use, so their pointers and streams are
//! valid in it. It is retained until the process ends.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use cudarc::driver::sys::{self, CUresult};

use crate::{Address, Buffer, Error, Place, Result, Stream};

/// Turns the driver's status into an error that says what was being done.
#[inline]
pub(super) fn check(status: CUresult, doing: &str) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(describe(status, doing)) }
}

#[cold]
fn describe(status: CUresult, doing: &str) -> Error {
    let mut text = null();
    // SAFETY: the driver gave the status, so it is loaded. It leaves `text` null or points it to a static string.
    let text = unsafe {
        sys::cuGetErrorString(status, &mut text);
        if text.is_null() { "unknown error".into() } else { CStr::from_ptr(text).to_string_lossy() }
    };
    let hint = match status {
        CUresult::CUDA_ERROR_NOT_INITIALIZED => {
            "\nA forked process cannot use CUDA if its parent did; start workers with `spawn`."
        }
        CUresult::CUDA_ERROR_ILLEGAL_ADDRESS => {
            "\nAn index was out of range under --unchecked, or an array does not lie on this GPU."
        }
        CUresult::CUDA_ERROR_INVALID_IMAGE
        | CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU
        | CUresult::CUDA_ERROR_INVALID_SOURCE => {
            "\nNVRTC may be newer than the driver; `loopglass doctor` shows both versions."
        }
        _ => "",
    };
    Error::Device(format!("CUDA could not {doing}: {text} (error {}){hint}", status as u32))
}

pub(super) fn handle(stream: Stream) -> sys::CUstream {
    stream.0 as sys::CUstream
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Context {
    handle: usize,
    pub ordinal: u32,
}

/// Keeps a context current on this thread, and then puts the caller's back.
pub(super) struct Entered {
    pushed: bool,
}

impl Drop for Entered {
    fn drop(&mut self) {
        if self.pushed {
            // SAFETY: this pops the context that `Context::enter` pushed.
            unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
        }
    }
}

impl Context {
    /// `device` must have come from the driver.
    pub fn retain(device: sys::CUdevice, ordinal: u32) -> Result<Context> {
        let mut context = null_mut();
        // SAFETY: the driver is loaded, and writes one handle.
        check(unsafe { sys::cuDevicePrimaryCtxRetain(&mut context, device) }, "open the GPU")?;
        Ok(Context { handle: context as usize, ordinal })
    }

    pub fn enter(self) -> Result<Entered> {
        let mut current = null_mut();
        // SAFETY: the driver is loaded, and the context is never released.
        unsafe {
            check(sys::cuCtxGetCurrent(&mut current), "select the GPU")?;
            let pushed = current as usize != self.handle;
            if pushed {
                check(sys::cuCtxPushCurrent_v2(self.handle as sys::CUcontext), "select the GPU")?;
            }
            Ok(Entered { pushed })
        }
    }

    pub fn allocate(self, bytes: usize) -> Result<Buffer> {
        let _entered = self.enter()?;
        // The driver refuses 0 bytes, and an atomic on a narrow element touches the whole word around it.
        let rounded = bytes.max(1).checked_next_multiple_of(16).ok_or(Error::OutOfMemory(bytes as u128))?;
        let mut address = 0;
        // SAFETY: the context is current, and the driver writes one address.
        match unsafe { sys::cuMemAlloc_v2(&mut address, rounded) } {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY | CUresult::CUDA_ERROR_INVALID_VALUE => {
                let (mut free, mut total) = (0, 0);
                // SAFETY: the context is current, and the driver writes two sizes.
                check(unsafe { sys::cuMemGetInfo_v2(&mut free, &mut total) }, "allocate memory")?;
                return Err(Error::OutOfGpuMemory { bytes, free, total });
            }
            status => check(status, "allocate memory")?,
        }
        // SAFETY: the memory is valid until its owner frees it.
        Ok(unsafe { Buffer::new(address as Address, Place::Cuda(self.ordinal), Allocation { context: self, address }) })
    }

    pub fn wait(self, stream: Stream) -> Result<()> {
        let _entered = self.enter()?;
        // SAFETY: the context is current.
        check(unsafe { sys::cuStreamSynchronize(handle(stream)) }, "finish the queued work")
    }

    pub fn wait_for_all(self) -> Result<()> {
        let _entered = self.enter()?;
        // SAFETY: the context is current.
        check(unsafe { sys::cuCtxSynchronize() }, "finish the queued work")
    }

    /// # Safety
    /// The range must be writable memory of the GPU.
    pub unsafe fn clear(self, address: Address, bytes: usize, stream: Stream) -> Result<()> {
        let _entered = self.enter()?;
        // SAFETY: the caller's promise.
        check(unsafe { sys::cuMemsetD8Async(address as u64, 0, bytes, handle(stream)) }, "zero an array")
    }

    /// # Safety
    /// Both ranges must be valid.
    pub unsafe fn upload(self, to: Address, from: Address, bytes: usize, stream: Stream) -> Result<()> {
        let _entered = self.enter()?;
        // SAFETY: the caller's promise; we wait for the copy before the host's range can go away.
        check(unsafe { sys::cuMemcpyHtoDAsync_v2(to as u64, from as _, bytes, handle(stream)) }, "copy to the GPU")?;
        self.wait(stream)
    }

    /// # Safety
    /// Both ranges must be valid.
    pub unsafe fn download(self, to: Address, from: Address, bytes: usize, stream: Stream) -> Result<()> {
        let _entered = self.enter()?;
        // SAFETY: the caller's promise; we wait for the copy before the host's range can go away.
        check(unsafe { sys::cuMemcpyDtoHAsync_v2(to as _, from as u64, bytes, handle(stream)) }, "copy from the GPU")?;
        self.wait(stream)
    }

    /// Frees something of the GPU's once no queued work can use it. Errors are dropped: they come when the process is
    /// ending or an earlier fault, which was reported, has spoilt the context.
    pub fn free(self, free: impl FnOnce() -> CUresult) {
        if let Ok(_entered) = self.enter() {
            let _ = self.wait_for_all();
            free();
        }
    }
}

struct Allocation {
    context: Context,
    address: sys::CUdeviceptr,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the address came from `cuMemAlloc` in this context.
        self.context.free(|| unsafe { sys::cuMemFree_v2(self.address) });
    }
}
