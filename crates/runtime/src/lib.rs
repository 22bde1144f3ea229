//! Arrays and the devices that run kernels on them.
//!
//! The interpreter runs a typed kernel. Everything else runs a lowered program: [`Host`] executes its host statements
//! and hands each launch to a [`Call`], which a [`Module`] on a [`Device`] provides.

mod arguments;
mod array;
mod device;
mod error;
mod host;
mod memory;
mod replace;

pub use arguments::Arguments;
pub use array::{Array, Element};
pub use device::{Call, Clock, Device, LaunchRequest, Module, Recorded, Resources, Stream, WallClock};
pub use error::{Error, Result};
pub use host::Host;
pub use memory::{Address, Buffer, Place};
pub use replace::replace_file;
