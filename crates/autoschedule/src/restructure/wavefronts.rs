//! Skews a nest of sequential loops, so that the iterations on each wavefront run in parallel.
//!
//! The nest need not be perfect. What its loops hand on in locals is expanded, and the loops of one row are merged:
//!
//! ```text
//! for y { var left; for x { .. left .. }; for x { .. } }  =>  var left: [n]; for front { for y { .. left[y] ..; .. } }
//! ```
//!
//! The factors come from counterexamples. The prover gives a dependence that the present ones break, and the next are
//! the smallest that keep all such dependences so far.

use loopglass_analysis::{AccessSite, Bounds, Dependence};
use loopglass_ir::{DeviceKind, LoopId, Method, Stmt, VarId};
use loopglass_schedule::directives::reduce;
use loopglass_schedule::directives::wavefront::{Term, counterexample};

use super::{MAX_INNER_NESTS, depth_of, expand_across, is_sequential, path_to};
use crate::band;
use crate::features::NestFeatures;
use crate::gpu::ENOUGH_THREADS;
use crate::planner::Planner;

const MAX_LOOPS: usize = 4;
const MAX_FACTOR: i64 = 8;
const MAX_COUNTEREXAMPLES: usize = 12;
/// The most iterations by which one loop of a row runs behind the others.
const MAX_SHIFT: i64 = 2;
/// A statement beside the loops runs within one wavefront. So it may have the work of only this many iterations.
const MAX_WORK_BESIDE: f64 = 8.0;

/// The sides of a tile of wavefronts.
const TILE_ROWS: i64 = 64;
const TILE_STEPS: i64 = 32;
/// One block is as quick on narrower wavefronts.
const MIN_TILED_WIDTH: i64 = 256;
/// Tiles take up to half as many steps again. That outweighs the launches that they save if an iteration has more work.
const MAX_TILED_WORK: f64 = 512.0;

const INDEPENDENT: &str = "the iterations on a wavefront do not depend on each other";

/// Skews the sequential loops that start at `first`. The wavefronts go around `top`. With `may_tile`, the nest has the
/// device to itself.
pub fn skew(planner: &mut Planner, first: VarId, top: VarId, may_tile: bool) -> Option<Vec<VarId>> {
    // A core would cross its cache lines, and gain nothing for it.
    (planner.device() == DeviceKind::Gpu).then_some(())?;
    let mut levels = sequential_levels(planner, first)?;
    // The loops further in may allow no wavefronts, as the steps of a short solve in each cell do.
    while are_worth_skewing(planner, &levels) {
        let nests = planner.break_up(top, |planner| {
            let (top, levels) = straighten(planner, top, &levels)?;
            for &level in &levels[..levels.len() - 1] {
                free_totals(planner, level);
            }
            let factors = find_factors(planner, &levels)?;
            let terms: Vec<(i64, VarId)> = factors.into_iter().zip(levels).collect();
            let front = planner
                .attempt(|planner| may_tile.then(|| skew_tiles(planner, &terms))?)
                .or_else(|| planner.skew(&terms, top, INDEPENDENT))?;
            planner.settle(front);
            Some(())
        });
        if nests.is_some() {
            return nests;
        }
        levels.pop();
    }
    None
}

/// Makes wavefronts of tiles, each of which is a few steps of the wavefronts in a strip of rows. Most steps then cost a
/// barrier and not a launch. Gives the loop over the wavefronts of tiles.
fn skew_tiles(planner: &mut Planner, terms: &[(i64, VarId)]) -> Option<VarId> {
    let &[(down, rows), (across @ (1 | -1), columns)] = terms else {
        return None;
    };
    let width = planner
        .trip_count(rows)?
        .min(planner.trip_count(columns)? / down.abs());
    let iteration = NestFeatures::inside(planner, columns)?;
    (width >= MIN_TILED_WIDTH && iteration.work <= MAX_TILED_WORK).then_some(())?;
    let (strips, rows) = planner.split(rows, TILE_ROWS, ["strip", "row"], "")?;
    // The parts of a reversed loop count upward.
    let down = down.abs();
    let front = planner.skew(&[(down, rows), (across, columns)], rows, INDEPENDENT)?;
    let (tiles, steps) = planner.split(front, TILE_STEPS, ["tile", "step"], "")?;
    planner.settle(steps);
    // A strip starts when the one before it is a whole tile ahead. In a band its columns also start further on.
    [down, down + 1].into_iter().find_map(|slope| {
        let terms = [(slope * (TILE_ROWS / TILE_STEPS) + 1, strips), (1, tiles)];
        planner.attempt(|planner| {
            planner.skew(&terms, strips, "nor do the tiles on a wavefront of tiles")
        })
    })
}

/// The sequential loops from `first` inward, as long as one of each body's loops stands out as the next.
fn sequential_levels(planner: &Planner, first: VarId) -> Option<Vec<VarId>> {
    is_sequential(planner, first).then_some(())?;
    let mut levels = vec![first];
    while levels.len() < MAX_LOOPS {
        let mut inner = planner.inner_loops(levels[levels.len() - 1]);
        if inner.len() > MAX_INNER_NESTS {
            break;
        }
        let is_alone = inner.len() == 1;
        inner.retain(|&var| (is_alone || is_long(planner, var)) && is_sequential(planner, var));
        match inner[..] {
            [next] => levels.push(next),
            [next, ..] if inner.iter().all(|&var| is_row(planner, var)) => levels.push(next),
            _ => break,
        }
    }
    Some(levels)
}

fn is_long(planner: &Planner, var: VarId) -> bool {
    planner
        .trip_count(var)
        .is_none_or(|count| count >= 2 * band::SHORT)
}

/// Whether a loop is long, and holds none that is.
fn is_row(planner: &Planner, var: VarId) -> bool {
    let holds_long = |&inner: &VarId| is_long(planner, inner);
    is_long(planner, var) && !planner.few_inner_loops(var).iter().any(holds_long)
}

/// Whether wavefronts would be wide, and an iteration alone cannot fill the device.
fn are_worth_skewing(planner: &Planner, levels: &[VarId]) -> bool {
    let is_narrow = |inside: NestFeatures| {
        let mut bands = inside.inner_bands.iter();
        bands.all(|inner| inner.trip_count < ENOUGH_THREADS)
    };
    levels.iter().filter(|&&var| is_long(planner, var)).count() >= 2
        && NestFeatures::inside(planner, levels[levels.len() - 1]).is_some_and(is_narrow)
}

/// Lets the statements between the levels run in other wavefronts than their neighbours, or in nests of their own. Gives
/// the loops that then stand for `top` and for the levels.
fn straighten(planner: &mut Planner, top: VarId, levels: &[VarId]) -> Option<(VarId, Vec<VarId>)> {
    const REASON: &str = "it need not wait for the wavefronts";
    let (&last, outer) = levels.split_last()?;
    expand_across(planner, top, &|var| levels[1..].contains(&var))?;
    let last = merge_row(planner, *outer.last()?, last)?;
    let depth = depth_of(planner, levels[0])?;
    let is_whole = top == levels[0];
    // The loops of a wavefront make one band only if nothing stands between them.
    if is_whole && outer.len() > 1 {
        for level in (0..outer.len()).rev() {
            let path = path_to(planner, last, depth)?;
            planner
                .attempt(|planner| planner.distribute(path[level], Some(path[level + 1]), REASON));
        }
    }
    let levels = path_to(planner, last, depth)?;
    let top = if is_whole { levels[0] } else { top };
    is_light_beside(planner, &levels).then_some((top, levels))
}

/// Merges the loops that each run along a row of `var`, the later ones as far behind as they must be.
fn merge_row(planner: &mut Planner, var: VarId, one: VarId) -> Option<VarId> {
    let mut loops = planner.inner_loops(var);
    if !is_row(planner, one) {
        return Some(one);
    }
    loops.retain(|&own| is_row(planner, own));
    let merge = |planner: &mut Planner, first: VarId, second: VarId, behind: i64| {
        planner.attempt(|planner| {
            if behind > 0 {
                planner.shift(second, behind, "it must run behind the loop before it")?;
            }
            planner.merge([first, second], "one wavefront passes along both")
        })
    };
    loops[1..].iter().try_fold(loops[0], |first, &second| {
        (0..=MAX_SHIFT).find_map(|behind| merge(planner, first, second, behind))
    })
}

/// Whether what stands beside each level is about as quick as an iteration of the last.
fn is_light_beside(planner: &Planner, levels: &[VarId]) -> bool {
    let work = |var: VarId, skipped: Option<VarId>| {
        let (stmt, scope) = planner.locate(var)?;
        let own = stmt.as_loop()?;
        let is_beside = |stmt: &&Stmt| {
            !stmt.any(&mut |inner| inner.as_loop().is_some_and(|own| Some(own.var) == skipped))
        };
        let beside: Vec<Stmt> = own.body.iter().filter(is_beside).cloned().collect();
        Some(
            planner
                .sizes
                .work(planner.kernel(), &beside, &scope.in_loop(own)),
        )
    };
    let Some(iteration) = work(levels[levels.len() - 1], None) else {
        return false;
    };
    levels.windows(2).all(|pair| {
        work(pair[0], Some(pair[1])).is_some_and(|own| own <= MAX_WORK_BESIDE * iteration)
    })
}

/// Frees the sums and maxima over a whole nest from their order, such as a residual or a best score.
fn free_totals(planner: &mut Planner, var: VarId) -> Option<()> {
    let (nest, scope) = planner.locate(var)?;
    let mut trial = nest.as_loop()?.clone();
    let freed = reduce::free(planner.kernel(), &mut trial, &scope);
    let is_wide_total = |&array: &loopglass_ir::ArrayId| {
        let sites = AccessSite::all_of(array, std::slice::from_ref(nest), &scope);
        let stands_still = |site: &AccessSite| {
            let bounds = Bounds::new(planner.kernel(), &site.scope, &scope, &[]);
            !site.access.indices.iter().any(|index| bounds.varies(index))
        };
        planner.kernel()[array].ty.bytes() >= 4 && sites.iter().all(stands_still)
    };
    let multiplies = nest.any(&mut |stmt| {
        loopglass_ir::accumulation::recognise(stmt)
            .is_some_and(|found| found.1 == loopglass_ir::Op::Mul)
    });
    (!freed.is_empty() && freed.iter().all(is_wide_total) && !multiplies).then_some(())?;
    planner.attempt(|planner| {
        planner.reduce(var, Method::Tree, "a total over the nest does not order it")
    })
}

fn find_factors(planner: &Planner, vars: &[VarId]) -> Option<Vec<i64>> {
    let (nest, scope) = planner.locate(vars[0])?;
    let sign = |&var: &VarId| {
        Some(if planner.locate(var)?.0.as_loop()?.reverse {
            -1
        } else {
            1
        })
    };
    let signs: Vec<i64> = vars.iter().map(sign).collect::<Option<_>>()?;
    let mut distances: Vec<Vec<i128>> = Vec::new();
    let mut refuted: Vec<Vec<i64>> = Vec::new();
    for _ in 0..MAX_COUNTEREXAMPLES {
        let factors = smallest_factors(&signs, &distances, &refuted)?;
        let term = |(&factor, &var): (&i64, &VarId)| Term {
            factor,
            loops: [LoopId(var)].into_iter().collect(),
        };
        let terms: Vec<Term> = factors.iter().zip(vars).map(term).collect();
        match counterexample(planner.kernel(), nest, &scope, &terms).ok()? {
            Some(dependence) => distances.extend(distance(&dependence, vars)),
            None => return Some(factors),
        }
        refuted.push(factors);
    }
    None
}

/// By how much each loop's variable differs between the two ends of a dependence, if both lie in all the loops.
fn distance(dependence: &Dependence, vars: &[VarId]) -> Option<Vec<i128>> {
    let value =
        |counters: &[(VarId, i128)], var: VarId| Some(counters.iter().find(|own| own.0 == var)?.1);
    let apart = |&var: &VarId| {
        Some(value(&dependence.second.counters, var)? - value(&dependence.first.counters, var)?)
    };
    vars.iter().map(apart).collect()
}

/// The factors with these signs and the least sum under which each distance leads to a later wavefront.
fn smallest_factors(
    signs: &[i64],
    distances: &[Vec<i128>],
    refuted: &[Vec<i64>],
) -> Option<Vec<i64>> {
    let factors = |number: i64| -> Vec<i64> {
        let digit =
            |(place, sign): (u32, &i64)| sign * (number / MAX_FACTOR.pow(place) % MAX_FACTOR + 1);
        (0..).zip(signs).map(digit).collect()
    };
    let advances = |factors: &[i64], distance: &[i128]| {
        factors
            .iter()
            .zip(distance)
            .map(|(&factor, steps)| i128::from(factor).saturating_mul(*steps))
            .fold(0, i128::saturating_add)
            > 0
    };
    (0..MAX_FACTOR.pow(signs.len() as u32))
        .map(factors)
        .filter(|factors| !refuted.contains(factors))
        .filter(|factors| distances.iter().all(|distance| advances(factors, distance)))
        .min_by_key(|factors| factors.iter().map(|factor| factor.abs()).sum::<i64>())
}
