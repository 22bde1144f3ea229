//! The small steps that free a nest from the way in which it was written.

use loopglass_analysis::{Linear, Prover};
use loopglass_ir::{Access, ArrayId, DeviceKind, Method, Stmt, VarId, walk};
use loopglass_schedule::directives::decouple::{Form, forms};
use loopglass_schedule::reads_data;

use super::{break_up_if, distribute_all, expand_shared, is_sequential};
use crate::band::{self, Axis, Band, Kind};
use crate::planner::Planner;
use crate::privatise;
use crate::sizes::MAX_SCRATCH;

/// The arrays of one nest that may get a snapshot.
const MAX_SNAPSHOTS: usize = 3;
/// With fewer operations than this, a nest is done before the launches that would be added to it have started.
const MIN_WORK: f64 = 4096.0;
/// An iteration with more nests than this is left as it is, since each try looks at all of them.
const MAX_NESTS: usize = 8;
/// The iterations from which an inner loop can fill the device together with a small band.
const LONG: i64 = 512;
/// A thread's registers hold no larger array.
const MAX_REGISTER_BYTES: i64 = 1024;

fn is_worth_a_launch(planner: &Planner, top: VarId) -> Option<()> {
    let (nest, scope) = planner.locate(top)?;
    (planner
        .sizes
        .work(planner.kernel(), std::slice::from_ref(nest), &scope)
        >= MIN_WORK)
        .then_some(())
}

/// An array through which the loop carries a dependence.
fn carrying_array(planner: &Planner, var: VarId) -> Option<ArrayId> {
    let (nest, scope) = planner.locate(var)?;
    let dependence = Prover(planner.kernel()).carried(nest.as_loop()?, &scope, false)?;
    Some(dependence.first.site.access.array)
}

/// Gives the nest at `top` a version in which the loop `var` is parallel, for when that writes other planes of its
/// arrays than it reads.
pub fn tell_planes_apart(planner: &mut Planner, var: VarId, top: VarId) -> Option<Vec<VarId>> {
    is_worth_a_launch(planner, top)?;
    is_sequential(planner, var).then_some(())?;
    let array = carrying_array(planner, var)?;
    (planner.kernel()[array].extents.len() > 1).then_some(())?;
    let steps =
        |planner: &mut Planner| planner.version(array, top, "its planes most likely differ");
    // The first version keeps the loops' variables.
    break_up_if(planner, top, steps, |planner, _| {
        !is_sequential(planner, var)
    })
}

/// Has a loop read copies of what it overwrites, if it is then no longer sequential.
pub fn read_snapshots(planner: &mut Planner, top: VarId) -> Option<Vec<VarId>> {
    is_worth_a_launch(planner, top)?;
    take_snapshots(planner, top)
}

/// The same for the steps that an iteration takes on a large local array, which a team of threads can then share.
pub fn read_snapshots_inside(planner: &mut Planner, var: VarId) {
    let steps = planner.inner_loops(var);
    if planner.device() != DeviceKind::Gpu || steps.len() > MAX_NESTS {
        return;
    }
    for step in steps {
        let [only] = planner.inner_loops(step)[..] else {
            continue;
        };
        let is_large_local = |target: &Access| {
            let array = &planner.kernel()[target.array];
            array.intent().is_none()
                && array.extents.len() == 1
                && planner.sizes.bytes(array) > MAX_REGISTER_BYTES
        };
        let sweeps_local = planner.locate(only).is_some_and(|(nest, _)| {
            nest.any(&mut |stmt| stmt.target().is_some_and(is_large_local))
        });
        if sweeps_local && planner.may_restructure(step) && is_sequential(planner, only) {
            take_snapshots(planner, only);
        }
    }
}

fn take_snapshots(planner: &mut Planner, top: VarId) -> Option<Vec<VarId>> {
    planner.break_up(top, |planner| {
        free_by_snapshots(planner, top, top)?;
        // Another array may tie the next loop's iterations together.
        if let [inner] = planner.inner_loops(top)[..]
            && is_sequential(planner, inner)
        {
            planner.attempt(|planner| free_by_snapshots(planner, inner, top));
        }
        Some(())
    })
}

/// Takes snapshots before `top` until the loop `var` is no longer sequential.
fn free_by_snapshots(planner: &mut Planner, var: VarId, top: VarId) -> Option<()> {
    for _ in 0..MAX_SNAPSHOTS {
        let array = carrying_array(planner, var)?;
        (!planner.kernel()[array].extents.is_empty()).then_some(())?;
        planner.snapshot(array, top, "only an overwrite ties the iterations together")?;
        if !is_sequential(planner, var) {
            return Some(());
        }
    }
    None
}

/// Distributes a sequential loop, if some piece of it is then not sequential.
pub fn set_parallel_parts_apart(planner: &mut Planner, top: VarId) -> Option<Vec<VarId>> {
    is_worth_a_launch(planner, top)?;
    let frees_some = |planner: &mut Planner, nests: &[VarId]| {
        nests.iter().any(|&nest| {
            !is_sequential(planner, nest)
                || planner
                    .trial(|planner| privatise::decouple(planner, nest))
                    .is_some()
        })
    };
    let steps = |planner: &mut Planner| {
        const REASON: &str = "only a part of it is sequential";
        if planner
            .attempt(|planner| planner.distribute(top, None, REASON))
            .is_some()
        {
            return Some(());
        }
        // The statements of a perfect nest lie in its last loop.
        let axes = band::axes_at(planner, top)?;
        axes.iter()
            .all(|axis| matches!(axis.kind, Kind::Serial(_)))
            .then_some(())?;
        axes.iter()
            .rev()
            .try_for_each(|axis| planner.distribute(axis.var, None, REASON))
    };
    let nests = break_up_if(planner, top, steps, frees_some)?;
    planner.try_again(top);
    Some(nests)
}

/// Computes first, in loops of their own, the values that a loop's iterations leave for the next.
pub fn set_handovers_apart(planner: &mut Planner, top: VarId) -> Option<Vec<VarId>> {
    let (nest, scope) = planner.locate(top)?;
    let mut scalars = forms(planner.kernel(), nest.as_loop()?, &scope);
    scalars.retain(|form| matches!(form.1, Form::Noted | Form::Lagged));
    let length = planner.trip_count(top)?;
    // A core would lose more to the traffic than it gains.
    let suits = planner.device() == DeviceKind::Gpu && (LONG..MAX_SCRATCH / 8).contains(&length);
    (suits && !scalars.is_empty()).then_some(())?;
    let steps = |planner: &mut Planner| {
        let known = planner.kernel().arrays.len();
        for &(scalar, form) in &scalars {
            planner.decouple(scalar, top, privatise::reason(form))?;
        }
        let is_note = |stmt: &Stmt| {
            stmt.target()
                .is_some_and(|target| target.array.0 as usize >= known)
        };
        expand_shared(planner, top, top, &is_note)?;
        planner.distribute(top, None, "the values are all there before they are needed")
    };
    break_up_if(planner, top, steps, |planner, nests| {
        nests.iter().all(|&nest| {
            !is_sequential(planner, nest)
                || planner
                    .trial(|planner| take_snapshots(planner, nest))
                    .is_some()
        })
    })
}

/// Distributes a nest that adds along its rows and down its columns at once, and so would need an atomic for each term.
pub fn set_sums_apart(planner: &mut Planner, top: VarId) -> Option<Vec<VarId>> {
    is_worth_a_launch(planner, top)?;
    let (nest, scope) = planner.locate(top)?;
    let sites = loopglass_analysis::sites(planner.kernel(), std::slice::from_ref(nest), &scope);
    let is_scatter = sites
        .values()
        .flatten()
        .any(|site| site.writes && reads_data(site, &scope));
    if is_scatter {
        return None;
    }
    let last = *planner.few_inner_loops(top).last()?;
    let steps = |planner: &mut Planner| {
        expand_shared(planner, top, top, &|stmt: &Stmt| {
            stmt.as_loop().is_some_and(|own| own.var == last)
        })?;
        distribute_all(planner, top, "apart, neither sum needs atomics")
    };
    let needs_no_atomics = |planner: &mut Planner, nests: &[VarId]| {
        let is_free =
            |axes: Vec<Axis>| axes[0].method() != Some(Method::Atomic) || axes.iter().any(is_wide);
        nests
            .iter()
            .all(|&nest| band::axes_at(planner, nest).is_some_and(is_free))
    };
    break_up_if(planner, top, steps, needs_no_atomics)
}

/// Turns a scatter to `c[i + j]` into a gather, by a loop over that sum. Each element keeps the order of its terms.
pub fn gather_by_index(planner: &mut Planner, band: &Band) -> Option<Vec<VarId>> {
    let top = band.axes[0].var;
    is_worth_a_launch(planner, top)?;
    let (nest, scope) = planner.locate(top)?;
    let sites = loopglass_analysis::sites(planner.kernel(), std::slice::from_ref(nest), &scope);
    let store = sites.values().flatten().find(|site| site.writes)?;
    let terms = store.access.indices.iter().find_map(|index| {
        let index = Linear::of(&store.scope.expand(index, &scope));
        let terms = band
            .axes
            .iter()
            .map(|axis| (index.coefficient(axis.var), axis.var));
        let terms: Vec<(i64, VarId)> = terms.filter(|term| term.0 != 0).collect();
        matches!(terms[..], [_, (1 | -1, _)]).then_some(terms)
    })?;
    // With few terms, the atomics of neighbours merge.
    let is_long = |axis: &Axis| terms.iter().all(|term| term.1 != axis.var) || !axis.is_short();
    band.axes.iter().all(is_long).then_some(())?;
    let steps = |planner: &mut Planner| {
        planner
            .skew(&terms, top, "each element then gathers its own terms")
            .map(drop)
    };
    break_up_if(planner, top, steps, |planner, nests| {
        let is_parallel = |axes: Vec<Axis>| axes[0].kind == Kind::Parallel;
        nests
            .iter()
            .all(|&nest| band::axes_at(planner, nest).is_some_and(is_parallel))
    })
}

/// Distributes a band of few iterations over the long loops inside it, so that each can join it.
pub fn set_long_loops_apart(planner: &mut Planner, band: &Band) -> Option<Vec<VarId>> {
    let (top, innermost) = (band.axes[0].var, band.axes.last()?.var);
    let features = crate::features::NestFeatures::new(planner, band)?;
    let kernel = planner.kernel();
    // Where the inner loops run along memory, a team of threads does well as things are.
    let runs_down = features.flat_cost(kernel) < features.team_cost(kernel, 32);
    let is_long = |inner: &crate::features::InnerBand| inner.trip_count >= LONG;
    (runs_down && features.serial.is_empty() && features.inner_bands.iter().all(is_long))
        .then_some(())?;
    let last = *planner.few_inner_loops(innermost).last()?;
    planner.break_up(top, |planner| {
        expand_shared(planner, innermost, top, &|stmt: &Stmt| {
            stmt.as_loop().is_some_and(|own| own.var == last)
        })?;
        for axis in band.axes.iter().rev() {
            planner.distribute(
                axis.var,
                Some(last),
                "the outer loops alone cannot fill the device",
            )?;
        }
        Some(())
    })
}

fn is_wide(axis: &Axis) -> bool {
    axis.kind == Kind::Parallel && axis.is_at_least(32)
}

/// Lets a long parallel loop inside an iteration rise out of one that would need atomics for it.
pub fn raise_inside(planner: &mut Planner, var: VarId) {
    let loops = planner.inner_loops(var);
    if loops.len() > MAX_NESTS {
        return;
    }
    for inner in loops {
        let is_deep = planner
            .locate(inner)
            .is_some_and(|(nest, _)| walk::loop_depth(std::slice::from_ref(nest)) > 1);
        if let Some(axes) = is_deep.then(|| band::axes_at(planner, inner)).flatten()
            && axes[0].method() == Some(Method::Atomic)
            && axes.iter().any(is_wide)
        {
            Band::gather(planner, inner);
        }
    }
}
