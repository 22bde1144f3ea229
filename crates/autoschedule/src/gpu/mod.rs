//! The plans that map a band onto a GPU. Each generates candidates, among which [`crate::search`] chooses.

mod collective;
mod contraction;
mod flat;
mod one_block;
mod refine;
mod team;
mod tiles;
mod wavefront_tiles;

use loopglass_ir::{Binding, Loop, Method, VarId};
pub use one_block::in_one_block;

use crate::Obstacle;
use crate::band::{self, Band, Kind};
use crate::contraction::Contraction;
use crate::features::{InnerBand, NestFeatures};
use crate::planner::Planner;
use crate::search::Plan;
use crate::sizes::{HEAVY_ITERATION, LARGE_ON_GPU, MAX_SCRATCH};

/// The threads that keep a large GPU's memory busy.
pub const ENOUGH_THREADS: i64 = 1 << 16;
const ENOUGH_BLOCKS: i64 = 256;
const WARP: i64 = loopglass_machine::WARP_WIDTH as i64;
/// The shared memory that every GPU has for a block.
const SURELY_SHARED: i64 = 48 * 1024;

/// The proofs for a candidate can take time with the square of a nest's accesses, so one with more is not searched.
const MAX_SEARCHED_ACCESSES: usize = 512;

/// `taken` axes of the grid, counted from the last, belong to loops around the band.
pub fn map(planner: &mut Planner, band: Band, taken: u8) {
    let Some(features) = NestFeatures::new(planner, &band) else {
        return;
    };
    let features = &features;
    let top = band.axes[0].var;
    let contraction = if taken == 0 {
        Contraction::heaviest(planner, top)
    } else {
        None
    };
    let is_whole = taken == 0 && contraction.is_none();
    if (taken == 0 && in_batches(planner, &band, features))
        || (is_whole && wavefront_tiles::map(planner, features))
        || (is_whole && spread_inner_loops(planner, features))
    {
        return;
    }
    let special = |description, map| Plan {
        description,
        is_basic: false,
        is_searched: true,
        map,
    };
    let basic = |description, map| Plan {
        description,
        is_basic: true,
        is_searched: true,
        map,
    };
    let is_mapped = planner.map_nest(
        top,
        &[
            special("tiles of a contraction", &|planner| {
                contraction::tiles(planner, contraction.as_ref()?)
            }),
            special("parts of a long reduction, in several blocks", &|planner| {
                team::down_columns(planner, features, taken)
            }),
            special("tiles that are transposed in shared memory", &|planner| {
                tiles::transposition(planner, features, taken)
            }),
            special("a thread for each row, through shared memory", &|planner| {
                tiles::rows(planner, features)
            }),
            special("tiles of a stencil", &|planner| {
                tiles::stencil(planner, features, taken)
            }),
            basic("a scan", &|planner| collective::scan(planner, features)),
            basic("threads that accumulate together", &|planner| {
                collective::reduction(planner, features)
            }),
            basic("a thread for each iteration", &|planner| {
                flat::collapsed(planner, features)
            }),
            special("a team of threads for each iteration", &|planner| {
                team::along_inner_loops(planner, features)
            }),
            special(
                "a warp for 32 iterations, with their inner loops in slices",
                &|planner| team::in_slices(planner, features),
            ),
            Plan {
                // For one loop it would repeat an earlier plan, but with no merging of a thread's atomics.
                is_searched: features.axes.len() > 1,
                ..basic("an axis of the grid for each loop", &|planner| {
                    flat::uncollapsed(planner, features, taken)
                })
            },
            special("a team of threads for each row of a triangle", &|planner| {
                team::along_rows(planner, &band)
            }),
        ],
        is_worth_searching(planner, features),
    );
    if is_mapped {
        return features.remark_on_serial_loops(planner);
    }
    let obstacle = Obstacle::new(
        "no mapping of it onto threads could be proved",
        "write a schedule, whose refusal names the cause",
    );
    planner.remark(top, obstacle);
    crate::schedule_nests(planner, planner.inner_loops(top), taken);
}

/// A nest with little work in all, in light iterations, takes a few microseconds under any plan.
fn is_worth_searching(planner: &Planner, features: &NestFeatures) -> bool {
    let kernel = planner.kernel();
    if features.touches.len() > MAX_SEARCHED_ACCESSES {
        return false;
    }
    if kernel
        .sizes()
        .any(|size| !planner.facts.values.contains_key(&size))
    {
        return true;
    }
    if !planner.sizes.are_known() && !planner.facts.values.is_empty() {
        return false;
    }
    let is_large = |iterations: i64| {
        iterations as f64 * features.work * runs(planner, features.axes[0].var) >= LARGE_ON_GPU
    };
    features.work >= HEAVY_ITERATION || band::volume(&features.axes).is_none_or(is_large)
}

/// How often the loops around a nest start it.
fn runs(planner: &Planner, top: VarId) -> f64 {
    let Some((_, scope)) = planner.locate(top) else {
        return 1.0;
    };
    let steps = |outer: &&Loop| {
        planner
            .sizes
            .likely_trip_count(planner.kernel(), outer, &scope) as f64
    };
    scope.loops().iter().map(steps).product()
}

/// A large local, or one whose extent is a size, takes scratch for every iteration of a launch. Where that is too much,
/// several launches share the band's iterations. Says whether they do.
fn in_batches(planner: &mut Planner, band: &Band, features: &NestFeatures) -> bool {
    let top = &band.axes[0];
    let inner = band::volume(&band.axes[1..]).unwrap_or(1);
    let fitting = |bytes: i64| {
        let max = (MAX_SCRATCH / bytes.saturating_mul(inner).max(1)).max(1);
        top.trip_count
            .is_some_and(|iterations| bytes > 0 && iterations > max)
            .then_some(max)
    };
    let Some(max) = fitting(features.scratch_bytes) else {
        return false;
    };
    // The threads of a team keep what fits in shared memory, and any other plan would be much slower.
    let Some((stmt, _)) = planner.locate(top.var) else {
        return false;
    };
    let beyond_shared = planner
        .sizes
        .scratch_bytes(planner.kernel(), stmt, SURELY_SHARED);
    if !features.inner_bands.is_empty() && fitting(beyond_shared).is_none() {
        return false;
    }
    let reason = "the locals of all iterations at once would take too much memory";
    let split = planner
        .attempt(|planner| planner.split(top.var, 1 << max.ilog2(), ["batch", "member"], reason));
    split
        .inspect(|&(_, member)| crate::schedule_nest(planner, member, 0))
        .is_some()
}

/// If the band has few iterations and the loops inside it have many, those get blocks too, in launches of their own.
fn spread_inner_loops(planner: &mut Planner, features: &NestFeatures) -> bool {
    let Some(iterations) =
        band::volume(&features.axes).filter(|&iterations| iterations < ENOUGH_BLOCKS)
    else {
        return false;
    };
    let is_long = |inner: &InnerBand| {
        band::volume(&inner.axes)
            .is_none_or(|own| own >= 8192 && own.saturating_mul(iterations) >= ENOUGH_THREADS)
    };
    if !features.inner_bands.iter().any(is_long)
        || features.deep_reduction(planner, ENOUGH_BLOCKS).is_some()
        || features
            .axes
            .iter()
            .any(|axis| axis.method() == Some(Method::Scan))
    {
        return false;
    }
    let inner = planner.inner_loops(features.innermost);
    let bound = planner.attempt(|planner| {
        if features.axes.iter().any(|axis| axis.kind != Kind::Parallel) {
            return None;
        }
        let rows = join(planner, &band::vars(&features.axes), "")?;
        planner.bind(
            rows,
            Binding::Block(2),
            "too few iterations to fill the device, so the loops inside get blocks too",
        )
    });
    if bound.is_none() {
        for axis in &features.axes {
            planner.remark(
                axis.var,
                Obstacle::by_choice("the loops inside it have far more iterations"),
            );
        }
    }
    crate::schedule_nests(planner, inner, 1);
    true
}

/// Puts loops in this order and makes one loop of them.
fn join(planner: &mut Planner, vars: &[VarId], reason: &str) -> Option<VarId> {
    planner.reorder(vars, "the last has unit stride")?;
    planner.collapse(vars, reason)
}

/// Binds loops that stand in order to the grid's axes from `first` on, the innermost to the lowest.
fn bind_outer(planner: &mut Planner, vars: &[VarId], first: u8, taken: u8) -> Option<()> {
    let free = usize::from(3 - taken - first.min(3 - taken));
    let mut vars = vars.to_vec();
    if vars.len() > free {
        if free == 0 {
            return None;
        }
        let joined = vars.len() + 1 - free;
        let outermost = planner.collapse(&vars[..joined], "the grid has three axes")?;
        vars.splice(..joined, [outermost]);
    }
    vars.iter()
        .rev()
        .zip(first..)
        .try_for_each(|(&var, axis)| planner.bind(var, Binding::Block(axis), ""))
}

/// Why the threads of a warp take neighbouring iterations of the band's last loop.
fn coalescing_reason(planner: &Planner, features: &NestFeatures) -> String {
    let along = features.along().var;
    let near = features
        .global()
        .filter(|pattern| pattern.stride(planner.kernel(), along).is_near());
    match near.max_by(|a, b| a.bytes().total_cmp(&b.bytes())) {
        Some(pattern) => format!(
            "`{}` has unit stride in `{}`",
            planner.name(along),
            planner.kernel()[pattern.array()].name
        ),
        None => String::new(),
    }
}
