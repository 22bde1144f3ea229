//! Several threads for each iteration of the band, which share the loops inside it.
//!
//! That pays where those loops have unit stride (a row's sum), where the iteration has a large local array (an element of
//! a mesh), or where the band alone has too few iterations.

use loopglass_analysis::{Bounds, Scope};
use loopglass_ir::{ArrayId, Binding, Factor, Method, Unroll, VarId};

use super::flat::{only_long_loop, share_out};
use super::one_block::keep_working_set;
use super::refine::{Defaults, refine};
use super::{ENOUGH_BLOCKS, ENOUGH_THREADS, WARP, coalescing_reason, join};
use crate::Knob;
use crate::band::{self, Axis, Band, Kind};
use crate::features::{InnerBand, NestFeatures};
use crate::planner::Planner;
use crate::traffic::Stride;

const DEFAULT_BLOCK: i64 = 128;
pub const MAX_BLOCK: i64 = 1024;
/// The longest line that a thread takes, and the fewest threads that must be left with work.
const MAX_LINE: i64 = 16;
const MIN_LINES: i64 = 8;

/// An inner band as the threads of a team share it.
#[derive(Clone)]
struct Share<'a> {
    band: &'a InnerBand,
    /// The loop that each thread runs by itself, unrolled.
    line: Option<&'a Axis>,
}

impl Share<'_> {
    /// The iterations that go to threads.
    fn iterations(&self) -> i64 {
        self.band.trip_count / self.line.and_then(|line| line.constant).unwrap_or(1).max(1)
    }

    fn is_constant(&self) -> bool {
        self.band.axes.iter().all(|axis| axis.constant.is_some())
    }
}

/// The loop of an inner band along which most loads stand still, so that a thread which takes all of it loads them once.
/// Loads of the iteration's own data count before those of tables, which can come from a faster memory.
fn best_line<'a>(
    planner: &Planner,
    features: &NestFeatures,
    inner: &'a InnerBand,
) -> Option<&'a Axis> {
    let kernel = planner.kernel();
    let inside: Vec<_> = features
        .touches
        .iter()
        .filter(|pattern| pattern.lies_in(inner.along()))
        .collect();
    let total: f64 = inside
        .iter()
        .map(|pattern| pattern.count * pattern.repeats)
        .sum();
    let saved = |axis: &Axis, tables: bool| -> f64 {
        let is_table =
            |array: ArrayId| kernel[array].is_read_only() && kernel[array].len().is_some();
        let still = inside.iter().filter(|pattern| {
            is_table(pattern.array()) == tables && pattern.stride(kernel, axis.var) == Stride::Same
        });
        still.map(|pattern| pattern.count * pattern.repeats).sum()
    };
    let suits = |axis: &&Axis| {
        let is_short = axis.constant.is_some_and(|length| {
            (2..=MAX_LINE).contains(&length) && inner.trip_count / length >= MIN_LINES
        });
        is_short && inner.axes.len() > 1 && saved(axis, false) + saved(axis, true) >= total / 4.0
    };
    if inner.axes.iter().any(|axis| axis.kind != Kind::Parallel) {
        return None;
    }
    // Of equals the outermost wins, which leaves the threads the loops with short strides.
    let key = |axis: &&Axis| (saved(axis, false) as i64, saved(axis, true) as i64);
    inner.axes.iter().rev().filter(suits).max_by_key(key)
}

/// The threads that should share one iteration.
fn default_width(features: &NestFeatures, main: &Share) -> i64 {
    let reduces = features
        .inner_bands
        .iter()
        .flat_map(|inner| &inner.axes)
        .any(|axis| axis.method().is_some());
    let has_few_rows = band::volume(&features.axes).is_some_and(|rows| rows < 8 * ENOUGH_BLOCKS);
    match main.iterations() {
        iterations if main.is_constant() && !reduces && iterations <= MAX_BLOCK / 2 => {
            iterations.max(1)
        }
        8192.. if has_few_rows => MAX_BLOCK,
        // About eight iterations a thread pay for combining the threads' results, and keep enough loads in flight.
        iterations => ((iterations / 8) as u64)
            .next_power_of_two()
            .clamp(4, 2 * DEFAULT_BLOCK as u64) as i64,
    }
}

/// Neighbouring threads take neighbouring iterations of the inner loops.
pub fn along_inner_loops(planner: &mut Planner, features: &NestFeatures) -> Option<VarId> {
    if features.method() == Some(Method::Scan) {
        return None;
    }
    let share = |band| Share {
        band,
        line: best_line(planner, features, band),
    };
    let mut shares: Vec<Share> = features.few_inner_bands()?.iter().map(share).collect();
    if shares.iter().all(|share| share.line.is_none()) || !planner.switch(Knob::LINES, false) {
        shares.iter_mut().for_each(|share| share.line = None);
    }
    let main = shares
        .iter()
        .max_by_key(|share| (share.band.work as i64, share.iterations()))?
        .clone();
    let default = default_width(features, &main);
    let mut widths: Vec<i64> = [default / 4, default / 2, default * 2, default * 4, WARP].into();
    widths.retain(|&width| {
        width >= 4 && width.count_ones() == 1 && width < 2 * main.iterations() && width <= MAX_BLOCK
    });
    let width = planner.count(Knob::TEAM, default, &widths).min(MAX_BLOCK);
    let fitting = |threads: i64| (threads / width).max(1);
    let default = if width < DEFAULT_BLOCK / 2 {
        fitting(DEFAULT_BLOCK)
    } else {
        1
    };
    let teams = planner.count(
        Knob::TEAMS,
        default,
        &[
            fitting(DEFAULT_BLOCK / 2),
            fitting(DEFAULT_BLOCK),
            fitting(2 * DEFAULT_BLOCK),
        ],
    );
    let long_loop = main
        .line
        .and_then(|line| long_loop_in(planner, &main, line));
    let own = if long_loop.is_some() {
        planner.count(Knob::ITERATIONS, 1, &[2, 3])
    } else {
        1
    };

    band::free_accumulations(planner, &features.axes)?;
    let mut blocks = join(planner, &band::vars(&features.axes), "")?;
    let mut owned = None;
    if own > 1 {
        let (groups, members) = planner.split(
            blocks,
            own,
            ["group", "own"],
            "a team's iterations share their loads of tables",
        )?;
        blocks = groups;
        owned = Some(members);
    }
    if teams > 1 {
        let (groups, rows) = planner.split(
            blocks,
            teams,
            ["block", "team"],
            "several teams fill a block",
        )?;
        planner.bind(rows, Binding::Thread(1), "")?;
        blocks = groups;
    }
    planner.bind(
        blocks,
        Binding::Block(0),
        "threads share the loops inside each iteration",
    )?;
    if let (Some(owned), Some(long_loop), Some(line)) = (owned, long_loop, main.line) {
        let shared = main
            .band
            .axes
            .iter()
            .map(|axis| axis.var)
            .filter(|&var| var != line.var);
        planner.reorder(
            &shared
                .chain([long_loop, owned, line.var])
                .collect::<Vec<_>>(),
            "",
        )?;
        planner.unroll(owned, Unroll::Fully, "")?;
    }
    for share in &shares {
        give_to_threads(planner, share, width, 0, "")?;
    }
    keep_working_set(planner, features, blocks)?;
    let defaults = Defaults {
        constant: shares.iter().any(|share| share.line.is_some()),
        ..Defaults::default()
    };
    refine(planner, features, blocks, defaults)?;
    Some(blocks)
}

/// The same for the rows of a scatter over a triangle, such as over pairs. A row's own totals then stay in registers.
pub fn along_rows(planner: &mut Planner, band: &Band) -> Option<VarId> {
    let (_, rows) = band.axes.split_last().filter(|own| !own.1.is_empty())?;
    let is_triangle = planner
        .trial(|planner| {
            band::free_accumulations(planner, &band.axes)?;
            join(planner, &band::vars(&band.axes), "")
        })
        .is_none();
    (band.first != Kind::Parallel && is_triangle).then_some(())?;
    let rows = Band {
        first: band.first.clone(),
        axes: rows.to_vec(),
    };
    along_inner_loops(planner, &NestFeatures::new(planner, &rows)?)
}

/// The loop that is all that an inner band holds, if lowering will not unroll it. The line must go inside it.
fn long_loop_in(planner: &Planner, share: &Share, line: &Axis) -> Option<VarId> {
    let innermost = share
        .band
        .axes
        .iter()
        .map(|axis| axis.var)
        .max_by_key(|&var| planner.locate(var).map(|(_, scope)| scope.depth()));
    let [only] = planner.inner_loops(innermost.unwrap_or(line.var))[..] else {
        return None;
    };
    let count = planner.locate(only)?.0.as_loop()?.trip_count().as_int();
    count
        .is_none_or(|count| count > band::SHORT)
        .then_some(only)
}

/// Gives all of an inner band to the `width` threads on the x axis.
pub fn share_among(
    planner: &mut Planner,
    band: &InnerBand,
    width: i64,
    reason: &str,
) -> Option<()> {
    give_to_threads(planner, &Share { band, line: None }, width, 0, reason).map(drop)
}

/// Gives an inner band to the `width` threads on an axis. Gives the loop over those threads, and the one around it if
/// they take several rounds.
fn give_to_threads(
    planner: &mut Planner,
    share: &Share,
    width: i64,
    axis: u8,
    reason: &str,
) -> Option<Vec<VarId>> {
    let inner = share.band;
    band::free_accumulations(planner, &inner.axes)?;
    let mut vars = band::vars(&inner.axes);
    if let Some(line) = share.line {
        let long_loop = long_loop_in(planner, share, line);
        vars.retain(|&var| var != line.var);
        let order: Vec<VarId> = vars
            .iter()
            .copied()
            .chain(long_loop)
            .chain([line.var])
            .collect();
        planner.reorder(
            &order,
            "a thread takes a line, and loads once what stands still along it",
        )?;
        planner.unroll(line.var, Unroll::Fully, "")?;
    }
    let all = planner
        .attempt(|planner| join(planner, &vars, ""))
        .or(vars.last().copied())?;
    let iterations = share.iterations();
    if share.is_constant() && iterations <= width {
        planner.bind(all, Binding::Thread(axis), reason)?;
        return Some(vec![all]);
    }
    let (rounds, threads) = planner.split(all, width, ["round", "thread"], "")?;
    let is_long = iterations >= 4 * width || !share.is_constant() && iterations > width;
    if has_few_rounds(planner, rounds) {
        planner.unroll(rounds, Unroll::Fully, "")?;
    } else if is_long && inner.work < 64.0 * iterations as f64 {
        let default = if iterations > 2 * width { 4 } else { 2 };
        let group = planner.count(Knob::GROUP, default, &[1, 2, 4, 8]);
        planner.unroll(
            rounds,
            Unroll::By(group),
            "several loads are in flight at once",
        )?;
    }
    planner.bind(threads, Binding::Thread(axis), reason)?;
    Some(vec![rounds, threads])
}

/// Whether a loop over rounds varies in length, but never runs more than twice.
fn has_few_rounds(planner: &Planner, rounds: VarId) -> bool {
    let most = planner.locate(rounds).and_then(|(stmt, scope)| {
        let count = Some(stmt.as_loop()?.trip_count()).filter(|count| count.as_int().is_none())?;
        Bounds::new(planner.kernel(), &scope, &Scope::default(), &[]).highest_constant(&count)
    });
    most.is_some_and(|most| most <= 2)
}

/// Whether all iterations of a large band load the same elements in the loop `inner`, as those of a sum over pairs do.
fn gains_from_jamming(planner: &Planner, features: &NestFeatures, inner: VarId) -> bool {
    let kernel = planner.kernel();
    let mut moving = features
        .global()
        .filter(|pattern| pattern.stride(kernel, inner) != Stride::Same);
    band::volume(&features.axes).is_none_or(|rows| rows >= ENOUGH_THREADS / 4)
        && moving.all(|pattern| pattern.stride(kernel, features.along().var) == Stride::Same)
}

/// A warp takes neighbouring iterations of the band, and several warps each take a slice of the inner loops.
pub fn in_slices(planner: &mut Planner, features: &NestFeatures) -> Option<VarId> {
    let inner_bands = features.few_inner_bands()?;
    let is_long = |inner: &InnerBand| inner.trip_count >= 2 * WARP;
    if features.method() == Some(Method::Scan) || !inner_bands.iter().any(is_long) {
        return None;
    }
    let default = match band::volume(&features.axes).unwrap_or(ENOUGH_THREADS) {
        rows if rows < ENOUGH_THREADS / 8 => WARP,
        rows if rows < ENOUGH_THREADS => 16,
        _ => 4,
    };
    let slices = planner
        .count(Knob::SLICES, default, &[4, 8, 16, 32])
        .min(WARP);
    let may_jam = inner_bands.len() == 1
        && only_long_loop(planner, features) == Some(inner_bands[0].axes[0].var);
    let own = if may_jam {
        let default = if gains_from_jamming(planner, features, inner_bands[0].along()) {
            4
        } else {
            1
        };
        planner.count(Knob::ITERATIONS, default, &[1, 2, 4, 8])
    } else {
        1
    };

    band::free_accumulations(planner, &features.axes)?;
    let all = join(planner, &band::vars(&features.axes), "")?;
    let mut inner = Vec::new();
    for band in inner_bands {
        inner = give_to_threads(
            planner,
            &Share { band, line: None },
            slices,
            1,
            "the outer loops alone cannot fill the device",
        )?;
    }
    let (blocks, threads) = share_out(planner, all, WARP, own, &inner)?;
    planner.bind(blocks, Binding::Block(0), "")?;
    planner.bind(
        threads,
        Binding::Thread(0),
        &coalescing_reason(planner, features),
    )?;
    refine(planner, features, blocks, Defaults::default())?;
    Some(blocks)
}

/// A long reduction under a band of few iterations is spread over blocks as well as threads.
pub fn down_columns(planner: &mut Planner, features: &NestFeatures, taken: u8) -> Option<VarId> {
    if taken > 0 {
        return None;
    }
    let inner = features.deep_reduction(planner, 32 * ENOUGH_BLOCKS)?;
    let columns = band::volume(&features.axes)?;
    let width = ((columns as u64).next_power_of_two() as i64).min(2 * WARP);
    let depth = 2 * DEFAULT_BLOCK / width;
    let default = if columns <= width {
        2 * ENOUGH_BLOCKS
    } else {
        ENOUGH_BLOCKS / 4
    };
    let parts = planner.count(Knob::PARTS, default, &[8, 32, 128, 512]);

    let all = join(planner, &band::vars(&features.axes), "")?;
    band::free_accumulations(planner, &inner.axes)?;
    let terms = join(planner, &band::vars(&inner.axes), "")?;
    let (blocks, threads) = planner.split(all, width, ["block", "thread"], "")?;
    let reason = "the outer loops alone cannot fill the device";
    let (parts, part) = planner.split_as(terms, Factor::Count(parts), ["block", "part"], reason)?;
    let (rounds, rows) = planner.split(part, depth, ["round", "thread"], "")?;
    planner.reorder(&[blocks, parts, threads], "")?;
    planner.bind(blocks, Binding::Block(1), "")?;
    planner.bind(parts, Binding::Block(0), "")?;
    planner.bind(
        threads,
        Binding::Thread(0),
        &coalescing_reason(planner, features),
    )?;
    planner.bind(rows, Binding::Thread(1), "")?;
    planner.unroll(rounds, Unroll::By(8), "several loads are in flight at once")?;
    Some(blocks)
}
