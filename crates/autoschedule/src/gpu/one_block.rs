//! A sequential loop in one block, where a step costs a barrier and not a launch.

use loopglass_analysis::{AccessSite, Ranges, footprint, separate_parts};
use loopglass_ir::{ArrayId, Binding, Factor, Memory, Space, VarId, walk};

use super::WARP;
use super::team::{MAX_BLOCK, share_among};
use crate::Knob;
use crate::band::{self, Kind};
use crate::features::{InnerBand, NestFeatures};
use crate::planner::Planner;
use crate::search::Plan;

/// One multiprocessor moves about this many bytes in the time that a launch takes, and does this many operations.
const BYTES_OF_A_LAUNCH: f64 = 200e3;
const WORK_OF_A_LAUNCH: f64 = (1 << 18) as f64;
/// A band that gives each thread at most one iteration may have this much work.
const MAX_BLOCK_WORK: f64 = (1 << 20) as f64;
/// An iteration with more work takes one thread far longer than a launch does, in which threads could share it.
const MAX_THREAD_WORK: f64 = 4096.0;
/// The steps from which a working set is worth copying.
const MIN_STEPS: i64 = 8;

/// Runs a sequential loop in one block, if the parallel loops inside it are all short. Says whether it does.
pub fn in_one_block(planner: &mut Planner, var: VarId) -> bool {
    let Some(features) = NestFeatures::inside(planner, var) else {
        return false;
    };
    let Some(bands) = features.few_inner_bands() else {
        return false;
    };
    let is_within = |iterations: i64, work: f64| {
        let suits = |inner: &InnerBand| {
            band::volume(&inner.axes).is_some_and(|own| own <= iterations) && inner.work <= work
        };
        bands.iter().all(suits)
    };
    let is_light =
        || features.team_cost(planner.kernel(), 1) <= BYTES_OF_A_LAUNCH * bands.len() as f64;
    let suits = is_within(MAX_BLOCK, MAX_BLOCK_WORK)
        || (is_within(8 * MAX_BLOCK, WORK_OF_A_LAUNCH) && is_light());
    let is_quick = |inner: &InnerBand| {
        let last = inner
            .axes
            .iter()
            .filter_map(|axis| planner.locate(axis.var));
        last.max_by_key(|(_, scope)| scope.depth())
            .is_some_and(|(stmt, scope)| {
                stmt.as_loop().is_some_and(|own| {
                    planner
                        .sizes
                        .work(planner.kernel(), &own.body, &scope.in_loop(own))
                        <= MAX_THREAD_WORK
                })
            })
    };
    if !suits || !bands.iter().all(is_quick) {
        return false;
    }
    if bands.is_empty() {
        return true;
    }
    let plan = Plan {
        description: "a loop in one block",
        is_basic: true,
        is_searched: true,
        map: &|planner| map(planner, &features, var),
    };
    let is_worth_searching = planner.sizes.are_known() && steps(planner, var) >= MIN_STEPS;
    planner.map_nest(var, &[plan], is_worth_searching)
}

fn steps(planner: &Planner, var: VarId) -> i64 {
    planner.trip_count(var).unwrap_or(0)
}

fn map(planner: &mut Planner, features: &NestFeatures, var: VarId) -> Option<VarId> {
    const REASON: &str = "too few iterations for a launch of their own";
    let bands = &features.inner_bands;
    let is_triangle = |planner: &mut Planner, inner: &InnerBand| {
        inner.axes.len() > 1
            && planner
                .trial(|planner| super::join(planner, &band::vars(&inner.axes), ""))
                .is_none()
    };
    let is_parallel = |inner: &InnerBand| inner.axes.iter().all(|axis| axis.kind == Kind::Parallel);
    if bands.iter().all(is_parallel) && bands.iter().any(|inner| is_triangle(planner, inner)) {
        for inner in bands {
            let vars = band::vars(&inner.axes);
            planner.reorder(&vars, "the last has unit stride")?;
            vars.iter()
                .rev()
                .zip(0..2)
                .try_for_each(|(&var, axis)| planner.bind(var, Binding::Thread(axis), REASON))?;
        }
    } else {
        let longest = bands.iter().map(|inner| inner.trip_count).max()?;
        let default = ((longest.max(1) as u64).next_multiple_of(WARP as u64) as i64).min(MAX_BLOCK);
        // Threads without an iteration still help to copy the working set.
        let others: Vec<i64> = [WARP, 128, 256, 512]
            .into_iter()
            .filter(|&width| width <= default.max(256))
            .collect();
        let width = planner.count(Knob::THREADS, default, &others);
        bands
            .iter()
            .try_for_each(|inner| share_among(planner, inner, width, REASON))?;
    }
    if steps(planner, var) < MIN_STEPS {
        return Some(var);
    }
    let around = |planner: &mut Planner| {
        let (whole, _) = planner.split_as(
            var,
            Factor::Count(1),
            ["all", "step"],
            "the copies are made once for all steps",
        )?;
        stage_working_set(planner, whole, true).map(|()| whole)
    };
    if planner.trial(around).is_some() && planner.switch(Knob::KEEP, true) {
        around(planner)
    } else {
        Some(var)
    }
}

/// Offers to keep in shared memory what the threads of a team pass to each other from step to step.
pub fn keep_working_set(
    planner: &mut Planner,
    features: &NestFeatures,
    blocks: VarId,
) -> Option<()> {
    let has_steps = features.serial.iter().any(|&(var, _)| {
        let holds_band = features.touches.iter().any(|own| {
            !own.local
                && own.site.writes
                && own.lies_in(var)
                && features
                    .inner_bands
                    .iter()
                    .any(|inner| own.lies_in(inner.along()))
        });
        holds_band && steps(planner, var) >= MIN_STEPS
    });
    if has_steps
        && planner
            .trial(|planner| stage_working_set(planner, blocks, false))
            .is_some()
        && planner.switch(Knob::KEEP, true)
    {
        stage_working_set(planner, blocks, false)?;
    }
    Some(())
}

/// Stages those of a loop's arrays that fit, the written ones first. `None` if no written one does.
fn stage_working_set(planner: &mut Planner, at: VarId, has_it_all: bool) -> Option<()> {
    let limits = planner.target.machine()?.limits;
    let mut room = if has_it_all {
        limits.shared_bytes_per_block * 3 / 4
    } else {
        limits.default_shared_bytes_per_block
    } as i64;
    let body = &planner.locate(at)?.0.as_loop()?.body;
    let mut arrays = Vec::new();
    walk::each_access(body, &mut |access, _| {
        arrays.push((!walk::writes(body, access.array), access.array))
    });
    walk::each(body, &mut |stmt| {
        arrays.retain(|own| stmt.declares() != Some(own.1))
    });
    arrays.sort();
    arrays.dedup();
    let mut has_written_one = false;
    for (is_read_only, array) in arrays {
        let entry = &planner.kernel()[array];
        if entry.extents.is_empty() || matches!(entry.space, Space::Constant(_)) {
            continue;
        }
        let staged = planner.attempt(|planner| {
            if has_it_all
                && staged_bytes(planner, array, at).is_none()
                && planner.sizes.bytes(&planner.kernel()[array]) <= room
            {
                planner.bound_extents(array)?;
            }
            let bytes = staged_bytes(planner, array, at).filter(|&bytes| bytes <= room)?;
            let pad = i64::from(planner.kernel()[array].extents.len() > 1);
            planner.stage(
                array,
                at,
                Memory::Shared,
                [pad, 0],
                "each step waits for it",
            )?;
            Some(bytes)
        });
        room -= staged.unwrap_or(0);
        has_written_one |= staged.is_some() && !is_read_only;
    }
    has_written_one.then_some(())
}

/// The size of the copies of an array that one iteration of a loop needs, with padding and a mask, if that is bounded.
fn staged_bytes(planner: &Planner, array: ArrayId, at: VarId) -> Option<i64> {
    let kernel = planner.kernel();
    let (stmt, scope) = planner.locate(at)?;
    let inside = scope.in_loop(stmt.as_loop()?);
    let sites = AccessSite::all_of(array, &stmt.as_loop()?.body, &inside);
    let ranges = Ranges::new(kernel);
    let elements = |part: &Vec<AccessSite>| {
        let extents = footprint(kernel, part, &inside, &[]);
        extents.iter().fold(1i64, |all, extent| {
            all.saturating_mul(ranges.of(&extent.length).high as i64 + 1)
        })
    };
    let all = separate_parts(kernel, &sites, &inside)?
        .iter()
        .map(elements)
        .fold(0, i64::saturating_add);
    Some(all.saturating_mul(kernel[array].ty.bytes() as i64 + 1))
}
