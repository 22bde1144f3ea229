//! Reshapes nests before they are mapped. Each file looks for one kind of nest, tries some directives on it, and keeps
//! them only if they gave what it was after. Every function that gives loops gives the nests that are now to be scheduled.

mod columns;
mod factorisation;
mod fuse;
mod pipelines;
mod products;
mod spelling;
mod untangle;
mod wavefronts;
mod windows;

pub use fuse::fuse;
use loopglass_ir::{DeviceKind, Method, Name, Stmt, StmtKind, VarId, walk};
use loopglass_schedule::nest::Changing;

use crate::band::{self, Band, Kind};
use crate::gpu::ENOUGH_THREADS;
use crate::planner::Planner;
use crate::sizes::MAX_SCRATCH;

/// Each step here looks at the whole kernel, so one with more nests than this gets none.
const MAX_NESTS: usize = 64;
/// A sequential loop with more nests than this is sure to hold parallel work, or to be beyond help.
const MAX_INNER_NESTS: usize = 8;

/// The steps that must see all uses of a temporary.
pub fn across_nests(planner: &mut Planner) {
    let mut loops = 0;
    walk::each(&planner.kernel().body, &mut |stmt| {
        loops += usize::from(stmt.as_loop().is_some())
    });
    if loops <= 4 * MAX_NESTS {
        for top in band::outermost_loops(&planner.kernel().body) {
            spelling::normalise(planner, top);
        }
        pipelines::inline_temporaries(planner);
        columns::raise_and_shrink(planner, band::outermost_loops(&planner.kernel().body));
    }
    fuse(planner, band::outermost_loops(&planner.kernel().body));
}

/// The steps for a nest in which no loop has been moved yet.
pub fn as_written(planner: &mut Planner, var: VarId) -> Option<Vec<VarId>> {
    planner.may_restructure(var).then_some(())?;
    products::isolate(planner, var)
}

/// The steps for a nest whose outermost loop is sequential.
pub fn sequential(planner: &mut Planner, var: VarId) -> Option<Vec<VarId>> {
    (planner.is_first_try(var) && planner.may_restructure(var)).then_some(())?;
    factorisation::in_blocks(planner, var)
        .or_else(|| untangle::tell_planes_apart(planner, var, var))
        .or_else(|| untangle::read_snapshots(planner, var))
        .or_else(|| planner.break_up(var, |planner| columns::raise(planner, var).map(drop)))
        .or_else(|| untangle::set_parallel_parts_apart(planner, var))
        .or_else(|| wavefronts::skew(planner, var, var, true))
        .or_else(|| untangle::set_handovers_apart(planner, var))
}

/// The same for the sequential loops inside one that stays so. It may be that only then does it hold parallel work.
pub fn inside_sequential(planner: &mut Planner, var: VarId) {
    let loops = planner.inner_loops(var);
    if loops.len() > MAX_INNER_NESTS || planner.is_settled(var) {
        return;
    }
    for inner in loops {
        let is_all_sequential =
            |axes: Vec<band::Axis>| axes.iter().all(|axis| matches!(axis.kind, Kind::Serial(_)));
        if band::axes_at(planner, inner).is_some_and(is_all_sequential)
            && sequential(planner, inner).is_none()
        {
            inside_sequential(planner, inner);
        }
    }
}

/// The steps for a nest that starts with a band.
pub fn parallel(planner: &mut Planner, band: &Band) -> Option<Vec<VarId>> {
    let (top, innermost) = (band.axes.first()?.var, band.axes.last()?.var);
    let is_scatter = band.axes[0].method() == Some(Method::Atomic);
    planner.can_restructure(top).then_some(())?;
    if is_scatter && let Some(nests) = untangle::gather_by_index(planner, band) {
        return Some(nests);
    }
    if let [only] = planner.inner_loops(innermost)[..]
        && let Some(nests) = untangle::tell_planes_apart(planner, only, top)
    {
        return Some(nests);
    }
    (planner.device() == DeviceKind::Gpu && planner.may_restructure(top)).then_some(())?;
    if is_scatter && let Some(nests) = untangle::set_sums_apart(planner, top) {
        return Some(nests);
    }
    let is_scan = band.axes[0].method() == Some(Method::Scan);
    band::volume(&band.axes).filter(|&iterations| !is_scan && iterations < ENOUGH_THREADS / 4)?;
    let inner = planner.few_inner_loops(innermost);
    let nests = match inner[..] {
        _ if band.first != Kind::Parallel => None,
        [only] if matches!(band::axes_at(planner, only)?[0].kind, Kind::Serial(_)) => {
            factorisation::in_blocks(planner, top)
                .or_else(|| wavefronts::skew(planner, only, top, false))
        }
        [_, _, ..] => untangle::set_long_loops_apart(planner, band),
        _ => None,
    };
    // Wavefronts that cannot go around the band may still give work to a team of threads.
    if nests.is_none() && inner.len() <= MAX_INNER_NESTS {
        inner
            .into_iter()
            .for_each(|var| drop(wavefronts::skew(planner, var, var, false)));
    }
    nests
}

/// The steps for the loops inside an iteration of a band, whose last loop is `var`.
pub fn inside_iteration(planner: &mut Planner, var: VarId) {
    untangle::raise_inside(planner, var);
    windows::slide(planner, var);
    untangle::read_snapshots_inside(planner, var);
}

/// Distributes every loop of a nest that can be, from the inside out. `None` if the outermost cannot.
fn distribute_all(planner: &mut Planner, top: VarId, reason: &str) -> Option<()> {
    let mut loops = Vec::new();
    planner
        .locate(top)?
        .0
        .each(&mut |stmt| loops.extend(stmt.as_loop().map(|own| own.var)));
    for &var in loops[1..].iter().rev() {
        if planner
            .locate(var)
            .and_then(|(stmt, _)| stmt.as_loop())
            .is_some_and(|own| has_several(&own.body))
        {
            planner.attempt(|planner| planner.distribute(var, None, ""));
        }
    }
    planner.attempt(|planner| planner.distribute(top, None, reason))
}

/// Whether more than one of the statements does something.
fn has_several(body: &[Stmt]) -> bool {
    fn count(body: &[Stmt]) -> usize {
        let own = |stmt: &Stmt| match &stmt.kind {
            StmtKind::Let { .. } | StmtKind::Declare { .. } => 0,
            StmtKind::If { .. } => stmt.blocks().map(|block| count(block)).sum(),
            _ => 1,
        };
        body.iter().map(own).sum()
    }
    count(body) > 1
}

/// Expands the locals and `let`s of a loop's own body that a chosen statement shares with one that is not. They come to
/// stand before `top`.
fn expand_shared(
    planner: &mut Planner,
    var: VarId,
    top: VarId,
    is_chosen: &dyn Fn(&Stmt) -> bool,
) -> Option<()> {
    let kernel = planner.kernel();
    let body = &planner.locate(var)?.0.as_loop()?.body;
    let mut names: Vec<Name> = Vec::new();
    for stmt in body {
        let (chosen, others): (Vec<&Stmt>, Vec<&Stmt>) = body
            .iter()
            .filter(|other| uses(other, stmt))
            .partition(|user| is_chosen(user));
        let name = match &stmt.kind {
            StmtKind::Declare { array, .. } if !others.is_empty() => Some(&kernel[*array].name),
            StmtKind::Let { var, value } if value.ty().is_float() && value.has_load() => {
                Some(&kernel[*var].name)
            }
            _ => None,
        };
        names.extend(
            name.filter(|name| !chosen.is_empty() && !names.contains(name))
                .cloned(),
        );
    }
    names.iter().try_for_each(|name| expand(planner, name, top))
}

/// Expands the locals and float `let`s in the nest at `top` that must last into one of the chosen loops, or past it.
fn expand_across(
    planner: &mut Planner,
    top: VarId,
    is_chosen: &dyn Fn(VarId) -> bool,
) -> Option<()> {
    let (kernel, nest) = (planner.kernel(), planner.locate(top)?.0);
    let changing = Changing::of(std::slice::from_ref(nest));
    let holds_chosen =
        |stmt: &Stmt| stmt.any(&mut |inner| inner.as_loop().is_some_and(|own| is_chosen(own.var)));
    let mut names: Vec<Name> = Vec::new();
    nest.each(&mut |parent| {
        for body in parent.blocks() {
            for (at, stmt) in body.iter().enumerate() {
                let name = match &stmt.kind {
                    StmtKind::Declare { array, .. } => &kernel[*array].name,
                    StmtKind::Let { var, value }
                        if value.ty().is_float() && !changing.is_repeatable(value) =>
                    {
                        &kernel[*var].name
                    }
                    _ => continue,
                };
                let mut later = body[at..].iter().skip_while(|other| !holds_chosen(other));
                if later.any(|other| uses(other, stmt)) && !names.contains(name) {
                    names.push(name.clone());
                }
            }
        }
    });
    names.iter().try_for_each(|name| expand(planner, name, top))
}

/// Whether a statement uses the local or the `let` that another introduces.
fn uses(user: &Stmt, source: &Stmt) -> bool {
    let user = std::slice::from_ref(user);
    let mut is_used = source
        .declares()
        .is_some_and(|local| walk::touches(user, local));
    if let Some(var) = source.defines() {
        walk::each_expr(user, &mut |part| is_used |= part.as_var() == Some(var));
    }
    is_used
}

/// Expands a local, unless that would take too much memory.
fn expand(planner: &mut Planner, name: &Name, top: VarId) -> Option<()> {
    planner.expand(name, top, "its statements go to different nests")?;
    let kernel = planner.kernel();
    let mut bytes = 0i64;
    walk::each(&kernel.body, &mut |stmt| {
        let local = stmt
            .declares()
            .map(|local| &kernel[local])
            .filter(|local| local.name == *name);
        bytes = bytes.saturating_add(local.map_or(0, |local| planner.sizes.bytes(local)));
    });
    (bytes <= MAX_SCRATCH).then_some(())
}

/// The loops around one, outermost first, from the first that is not in `outer`. It comes last itself.
fn path_to(planner: &Planner, var: VarId, outer: usize) -> Option<Vec<VarId>> {
    let (_, scope) = planner.locate(var)?;
    Some(
        scope
            .loops()
            .iter()
            .skip(outer)
            .map(|own| own.var)
            .chain([var])
            .collect(),
    )
}

/// The number of loops around one.
fn depth_of(planner: &Planner, var: VarId) -> Option<usize> {
    Some(planner.locate(var)?.1.loops().len())
}

fn is_sequential(planner: &Planner, var: VarId) -> bool {
    let kind = planner
        .locate(var)
        .and_then(|(stmt, scope)| Some(band::classify(planner, stmt.as_loop()?, &scope)));
    kind.is_none_or(|kind| matches!(kind, Kind::Serial(_)))
}

/// Tries some steps on a nest, and keeps them if the nests that they give pass a test.
fn break_up_if(
    planner: &mut Planner,
    var: VarId,
    steps: impl FnOnce(&mut Planner) -> Option<()>,
    is_better: impl FnOnce(&mut Planner, &[VarId]) -> bool,
) -> Option<Vec<VarId>> {
    planner.attempt(|planner| {
        let nests = planner.break_up(var, steps)?;
        is_better(planner, &nests).then_some(nests)
    })
}
