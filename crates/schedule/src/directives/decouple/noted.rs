//! A scalar that each iteration leaves for the next, where the next cannot compute it as it does a [`super::lagged`] one.
//! An array notes its values, and `distribute` can then part the stores from the loads.
//!
//! ```text
//! for i in 0..n {                  each[0] = left
//!     let own = x[i]               for i in 0..n {
//!     x[i] = own - left      =>        let own = x[i]
//!     left = own                       x[i] = own - each[i]
//! }                                    each[i + 1] = own
//!                                  }
//!                                  left = each[n]
//! ```

use loopglass_analysis::{Linear, Scope};
use loopglass_ir::{Access, ArrayId, Expr, Kernel, Loop, Stmt, StmtKind, VarId, walk};
use rustc_hash::FxHashSet;

use super::{Flaw, longest};
use crate::nest::speculative_load;

/// Each takes a pass over the loop, so only this many are tried.
const MAX_SCALARS: usize = 16;

/// The scalars that every iteration stores once, with a value that does not come from their own.
pub fn scalars(for_loop: &Loop) -> Vec<ArrayId> {
    let body = &for_loop.body;
    let declared: FxHashSet<ArrayId> = body.iter().filter_map(Stmt::declares).collect();
    let scalar = |(at, stmt): (usize, &Stmt)| match &stmt.kind {
        StmtKind::Store { target, .. }
            if target.indices.is_empty() && !declared.contains(&target.array) =>
        {
            Some((at, target.array))
        }
        _ => None,
    };
    let suits = |&(at, scalar): &(usize, ArrayId)| {
        !walk::writes(&body[..at], scalar)
            && !walk::writes(&body[at + 1..], scalar)
            && !feeds_last(&body[..=at], scalar)
    };
    let stores = body.iter().enumerate().filter_map(scalar).take(MAX_SCALARS);
    stores.filter(suits).map(|own| own.1).collect()
}

/// Whether the scalar's value may reach the last of the statements, which makes it a true recurrence.
fn feeds_last(body: &[Stmt], scalar: ArrayId) -> bool {
    let mut arrays = FxHashSet::from_iter([scalar]);
    let mut vars: FxHashSet<VarId> = FxHashSet::default();
    let mut is_fed = false;
    for stmt in body {
        is_fed = false;
        walk::each_expr(std::slice::from_ref(stmt), &mut |part| {
            is_fed |= part
                .as_load()
                .is_some_and(|load| arrays.contains(&load.array))
                || part.as_var().is_some_and(|var| vars.contains(&var));
        });
        if is_fed {
            vars.extend(stmt.defines());
            stmt.each(&mut |inner| arrays.extend(inner.target().map(|target| target.array)));
        }
    }
    is_fed
}

/// Rewrites the loop as this module shows, or says why it cannot.
pub fn rewrite(
    kernel: &mut Kernel,
    mut stmt: Stmt,
    scope: &Scope,
    scalar: ArrayId,
) -> Result<Vec<Stmt>, Flaw> {
    let (span, Some(for_loop)) = (stmt.span, stmt.as_loop_mut()) else {
        return Ok(vec![stmt]);
    };
    let count = for_loop.trip_count().max(&Expr::int(0));
    let most = longest(kernel, &count, scope, span)?;
    let name = format!("{}_each", kernel[scalar].name);
    let each = kernel.local(name, kernel[scalar].ty, vec![most.offset(1)], span);
    let note = |index: &Expr| Access::new(each, vec![Linear::of(index).to_expr()], span);
    let mut places = [for_loop.steps(), for_loop.steps().offset(1)];
    let mut ends = [Expr::int(0), count];
    if for_loop.reverse {
        places.reverse();
        ends.reverse();
    }
    let mut place = &places[0];
    for own in &mut for_loop.body {
        let is_store = own.target().is_some_and(|target| target.array == scalar);
        place = if is_store { &places[1] } else { place };
        walk::rewrite_accesses(std::slice::from_mut(own), &mut |access| {
            (access.array == scalar).then(|| note(place))
        });
    }
    let whole = Access::new(scalar, Vec::new(), span);
    let runs = for_loop.start.lt(&for_loop.end);
    let last = Stmt::store(whole.clone(), kernel.load(note(&ends[1])));
    Ok(vec![
        Stmt::declare(each, span),
        Stmt::store(note(&ends[0]), speculative_load(kernel, whole)),
        stmt,
        Stmt::if_(runs, vec![last], span),
    ])
}
