//! Frees loops that are sequential only for the way they were written: a temporary that is declared outside, a
//! maximum picked by `if`, a total read back from an array, a list filled through a count, a flux kept for the next cell.

use loopglass_ir::{ArrayId, DeviceKind, Loop, Stmt, VarId, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::band::{self, Axis, Band, Kind};
use crate::gpu::ENOUGH_THREADS;
use crate::planner::Planner;
use crate::sizes::MAX_PRIVATE_BYTES;
use loopglass_schedule::directives::decouple::{Form, forms};

/// Each takes a pass over its scope, so only this many are tried.
const MAX_PRIVATE: usize = 256;
/// The loops that fill a larger array have enough iterations of their own.
const MAX_SLAB_BYTES: i64 = 4 << 20;
const PRIVATE: &str = "each iteration stores what it reads";
/// One thread runs this many iterations in about the time that the added launches would take.
const FEW_ITERATIONS: i64 = 256;
/// The same for a core.
const FEW_ITERATIONS_OF_A_CORE: i64 = 4096;
/// The operations in one of those iterations.
const LIGHT_ITERATION: f64 = 16.0;
/// An iteration of this many operations holds loops, which are better shared out than grouped.
const HEAVY_ITERATION: f64 = 256.0;

/// A search that `break` ends stays in one thread if it has fewer iterations than this.
const LONG_SEARCH: i64 = 1 << 16;
/// The groups into which a search along a row is cut, at most.
const GROUPS_IN_A_ROW: i64 = 4096;

/// The most notes of a best value that a search keeps in memory.
const MAX_NOTES: i64 = 1 << 20;
/// A GPU writes and reads this many in the time of a launch.
const CHEAP_NOTES: i64 = 1 << 18;

/// Makes the temporaries that loops share private to their iterations.
pub fn privatise(planner: &mut Planner) {
    for local in temporaries_within(planner, MAX_PRIVATE_BYTES) {
        planner.attempt(|planner| planner.private(local, PRIVATE));
    }
    planner.attempt(privatise_slabs);
}

/// The same for larger ones, such as a slice through a model's columns, if a loop is then no longer sequential.
fn privatise_slabs(planner: &mut Planner) -> Option<()> {
    let mut slabs = temporaries_within(planner, MAX_SLAB_BYTES);
    slabs.retain(|&local| {
        planner.sizes.bytes(&planner.kernel()[local]) > MAX_PRIVATE_BYTES
            && planner
                .attempt(|planner| planner.private(local, PRIVATE))
                .is_some()
    });
    let kernel = planner.kernel();
    let is_slab = |local: ArrayId| {
        slabs
            .iter()
            .any(|&slab| kernel[slab].name == kernel[local].name)
    };
    let mut owners = Vec::new();
    walk::each(&kernel.body, &mut |stmt| {
        let owns_slab = |own: &&Loop| own.body.iter().filter_map(Stmt::declares).any(is_slab);
        owners.extend(stmt.as_loop().filter(owns_slab).map(|own| own.var));
    });
    let is_parallel = |axes: Vec<Axis>| axes[0].kind == Kind::Parallel && !axes[0].is_short();
    owners
        .into_iter()
        .any(|var| band::axes_at(planner, var).is_some_and(is_parallel))
        .then_some(())
}

/// The temporaries of up to `max_bytes` that might be private.
fn temporaries_within(planner: &Planner, max_bytes: i64) -> Vec<ArrayId> {
    let (kernel, mut locals) = (planner.kernel(), Vec::new());
    let is_small = |array: ArrayId| planner.sizes.bytes(&kernel[array]) <= max_bytes;
    // An array that is declared in a loop is meant to be shared by the loops inside that.
    let suits = |array: ArrayId, in_loop: bool| {
        kernel[array].extents.is_empty() || (!in_loop && is_small(array))
    };
    temporaries(
        &kernel.body,
        false,
        &suits,
        &mut FxHashSet::default(),
        &mut locals,
    );
    // The directive takes all locals of a name, so one that is large rules its name out.
    let mut names = FxHashSet::default();
    walk::each(&kernel.body, &mut |stmt| {
        names.extend(
            stmt.declares()
                .filter(|&local| !is_small(local))
                .map(|local| kernel[local].name.clone()),
        );
    });
    locals.retain(|&local| names.insert(kernel[local].name.clone()));
    locals.truncate(MAX_PRIVATE);
    locals
}

/// Lists the locals that some loop in their scope first stores and then reads.
fn temporaries(
    body: &[Stmt],
    in_loop: bool,
    suits: &impl Fn(ArrayId, bool) -> bool,
    declared: &mut FxHashSet<ArrayId>,
    found: &mut Vec<ArrayId>,
) {
    for stmt in body {
        declared.extend(stmt.declares().filter(|&array| suits(array, in_loop)));
        let Some(for_loop) = stmt.as_loop() else {
            stmt.blocks()
                .for_each(|block| temporaries(block, in_loop, suits, declared, found));
            continue;
        };
        let mut stored_first = FxHashMap::default();
        walk::each_access(&for_loop.body, &mut |access, writes| {
            if declared.contains(&access.array)
                && *stored_first.entry(access.array).or_insert(writes)
                && !writes
            {
                declared.remove(&access.array);
                found.push(access.array);
            }
        });
        temporaries(
            &for_loop.body,
            true,
            suits,
            &mut FxHashSet::default(),
            found,
        );
    }
}

fn forms_at(planner: &Planner, var: VarId) -> Option<Vec<(ArrayId, Form)>> {
    let (stmt, scope) = planner.locate(var)?;
    let mut forms = forms(planner.kernel(), stmt.as_loop()?, &scope);
    // Notes free no loop until it is distributed, which is for restructuring to try.
    forms.retain(|form| form.1 != Form::Noted);
    Some(forms).filter(|forms| !forms.is_empty())
}

/// The comment on a `decouple` in the printed schedule.
pub fn reason(form: Form) -> &'static str {
    match form {
        Form::Extremum => "the `if` only keeps the best value",
        Form::Winner => "each iteration finds its best value, and the best iteration is run again",
        Form::Previous => "it is a running total",
        Form::Append => "no two iterations store at the same count",
        Form::Lagged => "an iteration can compute what the one before left",
        Form::Noted => "what it leaves for the next iteration can be computed first",
        Form::Flag => "all its stores are of one value",
        Form::Matching => "only one of the iterations that match counts",
    }
}

/// Decouples each of the arrays, if the loop is then no longer sequential.
fn decouple_all(planner: &mut Planner, var: VarId, forms: &[(ArrayId, Form)]) -> Option<()> {
    for &(array, form) in forms {
        planner.decouple(array, var, reason(form))?;
    }
    // Another scalar may lag behind one of those.
    if forms.iter().any(|form| form.1 == Form::Lagged)
        && let Some(mut next) = forms_at(planner, var)
    {
        next.retain(|form| !forms.contains(form));
        if !next.is_empty() {
            return decouple_all(planner, var, &next);
        }
    }
    (!matches!(band::axes_at(planner, var)?[0].kind, Kind::Serial(_))).then_some(())
}

/// Decouples a sequential loop that no parallel one surrounds, and gives the nests that it has become.
pub fn decouple(planner: &mut Planner, var: VarId) -> Option<Vec<VarId>> {
    let (forms, axes) = (forms_at(planner, var)?, band::axes_at(planner, var)?);
    let few = if planner.device() == DeviceKind::Gpu {
        FEW_ITERATIONS
    } else {
        FEW_ITERATIONS_OF_A_CORE
    };
    if planner.inner_loops(axes[axes.len() - 1].var).is_empty()
        && band::volume(&axes).is_some_and(|for_loop| for_loop <= few)
    {
        return None;
    }
    if let Some(&(array, form)) = forms.iter().find(|form| form.1 == Form::Matching) {
        return planner.attempt(|planner| {
            may_run_to_its_end(planner, var)?;
            planner.decouple(array, var, reason(form))?;
            decouple(planner, var)
        });
    }
    planner.break_up(var, |planner| {
        let (stmt, scope) = planner.locate(var)?;
        let for_loop = stmt.as_loop()?;
        let work = planner
            .sizes
            .work(planner.kernel(), &for_loop.body, &scope.in_loop(for_loop));
        // Each iteration leaves a note of its best value, so light ones go in groups. The loop over the winning group is
        // shorter, which ends the recursion.
        let group = 1
            << ((few as f64 * LIGHT_ITERATION / work) as i64)
                .clamp(1, few)
                .ilog2();
        // One thread runs the winning group again, which costs a GPU more than a few notes.
        let group = match (planner.device(), axes[0].trip_count) {
            (DeviceKind::Gpu, Some(count)) => group.min(1 << (count / CHEAP_NOTES).max(1).ilog2()),
            _ => group,
        };
        let has_winner = forms.iter().any(|form| form.1 == Form::Winner);
        let is_grouped =
            has_winner && group > 1 && work < HEAVY_ITERATION && axes[0].is_at_least(few + 1);
        // So do any that are too many for a note each.
        let group = match axes[0].trip_count {
            Some(for_loop) if has_winner && for_loop > MAX_NOTES => {
                let min = (for_loop as u64)
                    .div_ceil(MAX_NOTES as u64)
                    .next_power_of_two() as i64;
                Some(min.max(group).min(1 << 30))
            }
            _ => is_grouped.then_some(group),
        };
        let top = match group {
            Some(group) => planner.split(var, group, ["group", "member"], "")?.0,
            None => var,
        };
        decouple_all(planner, top, &forms)
    })
}

/// Whether a search may go on past its `break`. A GPU reads a whole array in less time than one thread takes for a small
/// part of it. But a loop over anything else may be meant never to reach its end.
fn may_run_to_its_end(planner: &Planner, var: VarId) -> Option<()> {
    let for_loop = planner.locate(var)?.0.as_loop()?;
    if !walk::breaks(&for_loop.body) {
        return Some(());
    }
    let mut runs_along_array = false;
    walk::each_access(&for_loop.body, &mut |access, _| {
        runs_along_array |= access.indices.contains(&for_loop.counter())
    });
    let length = planner.trip_count(var)?;
    (planner.device() == DeviceKind::Gpu && runs_along_array && length >= LONG_SEARCH).then_some(())
}

/// Turns the maxima that the loops inside a band pick by `if` into accumulations, which threads can share.
pub fn decouple_inside(planner: &mut Planner, band: &Band) {
    let rows = band::volume(&band.axes);
    for inner in planner.few_inner_loops(band.axes[band.axes.len() - 1].var) {
        let Some(forms) = forms_at(planner, inner) else {
            continue;
        };
        let axes = band::axes_at(planner, inner);
        if axes
            .as_ref()
            .is_some_and(|axes| !matches!(axes[0].kind, Kind::Serial(_)))
        {
            continue;
        }
        let length = axes.and_then(|axes| band::volume(&axes));
        if forms
            .iter()
            .all(|form| matches!(form.1, Form::Extremum | Form::Flag))
        {
            if length.is_none_or(|length| length > 4 * band::SHORT) {
                planner.attempt(|planner| decouple_all(planner, inner, &forms));
            }
        } else if let (Some(rows), Some(length), DeviceKind::Gpu) = (rows, length, planner.device())
            && rows < ENOUGH_THREADS / 4
            && length >= FEW_ITERATIONS
        {
            decouple_long_row(planner, inner, length, &forms);
        }
    }
}

/// Lets a team of threads share one of a few rows.
fn decouple_long_row(planner: &mut Planner, inner: VarId, length: i64, forms: &[(ArrayId, Form)]) {
    if forms.iter().any(|form| form.1 == Form::Lagged) {
        planner.attempt(|planner| decouple_all(planner, inner, forms));
    } else if forms.iter().all(|form| form.1 == Form::Winner) {
        // A team shares the groups, and one of its threads runs the winning group again.
        let group = (length / GROUPS_IN_A_ROW).max(band::SHORT) as u64;
        planner.attempt(|planner| {
            let group = group.next_power_of_two() as i64;
            let (groups, _) = planner.split(inner, group, ["group", "member"], "")?;
            decouple_all(planner, groups, forms)
        });
    }
}
