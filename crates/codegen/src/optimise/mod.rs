//! The passes that only make a launch faster.

mod algebra;
mod atomics;
mod cleanup;
mod combining;
mod forward;
mod hoist;
mod interior;
mod requirements;
mod simplify;
mod tiles;
mod unroll;

pub use atomics::merge_atomics;
pub use combining::combine_atomics;
pub use forward::forward_stores;
pub use hoist::hoist_loads;
pub use requirements::group_requirements;
pub use tiles::separate_full_tiles;

use crate::job::{Job, Lowering, Outcome};

/// Unrolls, folds what that makes constant, parts the interior from the boundary, and turns the local arrays that it
/// can into scalars.
/// Afterwards each variable and each local is introduced in one place only.
pub fn unroll_and_simplify(cx: &mut Lowering, job: &mut Job) -> Outcome {
    unroll::give_constant_lengths(&mut cx.kernel, job)?;
    simplify::simplify(cx, job, true)?;
    cleanup::remove_dead(&cx.kernel, &mut job.body);
    if interior::separate_interior(cx, job) {
        simplify::simplify(cx, job, false)?;
    }
    cleanup::split_into_scalars(&mut cx.kernel, &mut job.body);
    cleanup::remove_dead(&cx.kernel, &mut job.body);
    Ok(())
}

/// Simplifies offsets, turns guards into loop bounds, and removes what is no longer used.
pub fn tidy(cx: &mut Lowering, job: &mut Job) -> Outcome {
    simplify::simplify(cx, job, false)?;
    let ranges = job.ranges(&cx.kernel);
    cleanup::guards_to_bounds(&mut job.body, ranges);
    cleanup::remove_dead(&cx.kernel, &mut job.body);
    Ok(())
}
