//! The integer solver, ranges and dependences behind the proofs of Loopglass.
//!
//! Everything here answers questions about a loop tree and leaves its shape alone. A [`Scope`] says what is known at
//! a place in the tree, a [`Site`] is an access in its scope, and [`Prover`] decides whether two sites can meet.

mod bounds;
mod count;
mod coverage;
mod dataflow;
mod dependence;
mod encode;
mod linear;
mod magnitude;
mod range;
mod scope;
mod settle;
pub mod solver;
mod window;

pub use bounds::Bounds;
pub use count::{Counts, Work, count};
pub use coverage::overwrites;
pub use dataflow::reads_on_entry;
pub use dependence::{Clash, Prover, Relation, Site, Turn, sites};
pub use linear::Linear;
pub use range::{Interval, Ranges};
pub use scope::{Header, Scope};
pub use settle::settle;
pub use window::{Extent, window, window_without_gaps};
