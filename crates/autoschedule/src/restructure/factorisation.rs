//! Blocks factorisations and triangular solves, so that nearly all of their work is in products.
//!
//! 1. The loops over the terms of each element's sum become one outer loop of *steps*. A step then finishes one row or
//!    column, and subtracts it from all that is left: the right-looking form.
//! 2. The steps are split into blocks, and each loop over what is left is cut where the block's own rows end.
//! 3. Distribution leaves the diagonal block, its panels and the update of the rest as nests of their own.
//!
//! Each element takes its terms in the order of the source, unless that runs against the order in which they are ready.

use loopglass_analysis::{Bounds, Linear, Prover, Scope};
use loopglass_ir::{ArrayId, DeviceKind, Expr, Kernel, Loop, Method, Stmt, VarId, walk};

use super::{depth_of, distribute_all, expand, expand_across, path_to};
use crate::contraction::Update;
use crate::planner::Planner;

/// With fewer steps than this, blocks gain nothing.
const MIN_STEPS: i64 = 192;
/// The cuts in one nest.
const MAX_CUTS: usize = 24;

pub fn in_blocks(planner: &mut Planner, top: VarId) -> Option<Vec<VarId>> {
    let updates = updates_in(planner, top)?;
    let is_product = updates.iter().any(|update| update.loops.len() > 2);
    // One core runs a solve for one vector as fast as memory lets it.
    let block = match (planner.device(), is_product) {
        (DeviceKind::Cpu, false) => return None,
        (DeviceKind::Gpu, true) => 32,
        _ => 64,
    };
    [false, true].into_iter().find_map(|may_reorder| {
        planner.break_up(top, |planner| {
            let mut expanded = Vec::new();
            let steps = right_looking(planner, top, &updates, may_reorder, &mut expanded)?;
            let blocks = split_steps(planner, steps, block, &expanded)?;
            has_update_alone(planner, blocks, &updates).then_some(())
        })
    })
}

/// Whether a nest in the loop over blocks does nothing but one of the deepest updates. If each step must see what the
/// one before did to all the rest, as in a search for a pivot, there is none, and the blocks only add launches.
fn has_update_alone(planner: &Planner, blocks: VarId, updates: &[Update]) -> bool {
    let deepest = updates.iter().map(|update| update.loops.len()).max();
    planner.inner_loops(blocks).into_iter().any(|nest| {
        let mut stores = 0;
        if let Some((stmt, _)) = planner.locate(nest) {
            stmt.each(&mut |inner| stores += usize::from(inner.target().is_some()));
        }
        let is_deepest = |update: &Update| Some(update.loops.len()) == deepest;
        stores == 1 && Update::all_in(planner, nest).iter().any(is_deepest)
    })
}

/// The long sums of the nest whose terms it computes itself, if each has one loop that a step can stand for.
fn updates_in(planner: &Planner, top: VarId) -> Option<Vec<Update>> {
    let (nest, outer) = planner.locate(top)?;
    let whole = std::slice::from_ref(nest);
    let mut updates = Update::all_in(planner, top);
    updates.retain(|update| {
        update
            .loads
            .iter()
            .any(|load| walk::writes(whole, load.array))
    });
    let suits = |update: &Update| {
        let &[depth] = update.depth.as_slice() else {
            return false;
        };
        // Either the sum's length or the number of results changes from step to step.
        let varies = |&(var, _): &(VarId, _)| {
            let count = planner.locate(var).and_then(|(stmt, scope)| {
                Some(scope.expand(&stmt.as_loop()?.trip_count(), &outer))
            });
            count.is_some_and(|count| update.loops.iter().any(|other| count.uses(other.0)))
        };
        update
            .volume(&[depth])
            .is_none_or(|steps| steps >= MIN_STEPS)
            && update.loops.iter().any(varies)
    };
    (!updates.is_empty() && updates.iter().all(suits)).then_some(updates)
}

/// Makes the loop over steps the outermost, and gives it.
fn right_looking(
    planner: &mut Planner,
    top: VarId,
    updates: &[Update],
    may_reorder: bool,
    expanded: &mut Vec<ArrayId>,
) -> Option<VarId> {
    let mut depths: Vec<VarId> = updates.iter().map(|update| update.depth[0]).collect();
    depths.dedup();
    if depths == [top] {
        return (!may_reorder).then_some(top);
    }
    let outer = depth_of(planner, top)?;
    for update in updates {
        let total = update.target.array;
        if planner
            .locate(top)?
            .0
            .any(&mut |stmt| stmt.declares() == Some(total))
        {
            expand(planner, &planner.kernel()[total].name.clone(), top)?;
        }
        if update.target.indices.is_empty() {
            expanded.push(total);
        }
        if may_reorder {
            let is_wide = planner.kernel()[total].ty.bytes() >= 4;
            let mut adds = true;
            planner.locate(update.depth[0])?.0.each(&mut |stmt| {
                adds &= loopglass_ir::accumulation::recognise(stmt)
                    .is_none_or(|found| found.1 != loopglass_ir::Op::Mul);
            });
            (is_wide && adds).then_some(())?;
            planner.reduce(
                update.depth[0],
                Method::Tree,
                "the last term is ready first",
            )?;
        }
    }
    distribute_all(planner, top, "the first values wait for nothing");
    // A loop that was distributed has several copies now.
    let first = path_to(planner, depths[0], outer)?[0];
    let mut copies = Vec::new();
    let originals: Vec<VarId> = depths
        .iter()
        .map(|&var| planner.kernel().original(var))
        .collect();
    planner.locate(first)?.0.each(&mut |stmt| {
        copies.extend(
            stmt.as_loop()
                .map(|own| own.var)
                .filter(|&var| originals.contains(&planner.kernel().original(var))),
        );
    });
    planner.interchange(
        first,
        &copies,
        "each step finishes one row or column, and updates all the rest",
    )
}

/// Gives the loop over blocks.
fn split_steps(
    planner: &mut Planner,
    steps: VarId,
    block: i64,
    expanded: &[ArrayId],
) -> Option<VarId> {
    let (nest, outer) = planner.locate(steps)?;
    let header = nest.as_loop()?.around(Vec::new());
    let pivot = index_of(planner.kernel(), nest, &outer, &outer, expanded)?;
    let mut indices = Vec::new();
    outer
        .in_loop(&header)
        .walk(&nest.as_loop()?.body, &mut |stmt, scope| {
            if let Some(own) = stmt
                .as_loop()
                .filter(|own| shrinks(planner.kernel(), own, scope, &outer, &header))
            {
                indices.extend(
                    index_of(planner.kernel(), stmt, scope, &outer, expanded)
                        .map(|index| (planner.kernel().original(own.var), index)),
                );
            }
        });
    let (blocks, inner) = planner.split(
        steps,
        block,
        ["block", "step"],
        "a block of steps updates the rest as one product",
    )?;
    planner.settle(blocks);
    planner.number(inner);
    planner.tighten(inner, "")?;
    // A multiplier that a row's loop shares must reach each piece of that loop.
    let mut to_cut = Vec::new();
    planner.locate(inner)?.0.each(&mut |stmt| {
        let is_cut = |var: &VarId| {
            indices
                .iter()
                .any(|own| own.0 == planner.kernel().original(*var))
        };
        to_cut.extend(stmt.as_loop().map(|own| own.var).filter(is_cut));
    });
    planner.attempt(|planner| expand_across(planner, inner, &|var| to_cut.contains(&var)));

    // The indices from `boundary` on lie beyond the block, or those below it if the pivot descends.
    let last = Linear::of(&header.value_at(&Expr::index(blocks).scaled(block).offset(block - 1)));
    let ascends = (pivot.sign > 0) != header.reverse;
    let boundary = pivot
        .rest
        .add_scaled(pivot.sign, &last)
        .offset(ascends.into());
    for _ in 0..MAX_CUTS {
        let Some((var, position)) = straddling(planner, inner, &indices, &boundary) else {
            distribute_all(
                planner,
                inner,
                "the diagonal block, its panels and the rest",
            )?;
            return Some(blocks);
        };
        planner.cut(var, &position, "")?;
    }
    None
}

/// An index that is a loop's variable, or its negative, plus something that stays fixed.
struct Index {
    sign: i64,
    rest: Linear,
}

/// How the variable of the loop `stmt` indexes the arrays in it, the written ones first.
fn index_of(
    kernel: &Kernel,
    stmt: &Stmt,
    scope: &Scope,
    outer: &Scope,
    expanded: &[ArrayId],
) -> Option<Index> {
    let var = stmt.as_loop()?.var;
    let mut found: Vec<(bool, Index)> = Vec::new();
    scope.walk(std::slice::from_ref(stmt), &mut |inner, scope| {
        inner.accesses(|access, _| {
            if expanded.contains(&access.array) {
                return;
            }
            let bounds = Bounds::new(kernel, scope, outer, &[]);
            for index in &access.indices {
                let (own, rest) = bounds
                    .open(index)
                    .partition(|atom, _| atom.as_var() == Some(var));
                let sign = own.coefficient(var);
                if sign.abs() == 1 && !bounds.varies(&rest.to_expr()) {
                    found.push((kernel[access.array].is_read_only(), Index { sign, rest }));
                }
            }
        })
    });
    found.into_iter().min_by_key(|own| own.0).map(|own| own.1)
}

/// Whether a loop's range changes from step to step.
fn shrinks(kernel: &Kernel, for_loop: &Loop, scope: &Scope, outer: &Scope, steps: &Loop) -> bool {
    let fixed = [steps.var];
    let bounds = Bounds::new(kernel, scope, outer, &fixed);
    let extremes = [
        bounds.lowest(&for_loop.start),
        bounds.highest(&for_loop.end),
    ];
    extremes.iter().flatten().any(|bound| bound.uses(steps.var))
}

/// The first loop in a nest that has iterations on both sides of the boundary, and where it passes that.
fn straddling(
    planner: &Planner,
    top: VarId,
    indices: &[(VarId, Index)],
    boundary: &Linear,
) -> Option<(VarId, Linear)> {
    let kernel = planner.kernel();
    let (nest, outer) = planner.locate(top)?;
    let mut found = None;
    outer.walk(std::slice::from_ref(nest), &mut |stmt, scope| {
        let (Some(for_loop), None) = (stmt.as_loop(), &found) else {
            return;
        };
        let Some((_, index)) = indices
            .iter()
            .find(|own| own.0 == kernel.original(for_loop.var))
        else {
            return;
        };
        let position = boundary
            .minus(&index.rest)
            .scaled(index.sign)
            .offset((index.sign < 0).into());
        let is_below = for_loop.counter().lt(&position.to_expr());
        let always = |condition: Expr| Prover(kernel).always(&condition, &scope.in_loop(for_loop));
        if !always(is_below.negated()) && !always(is_below) {
            found = Some((for_loop.var, position));
        }
    });
    found
}
