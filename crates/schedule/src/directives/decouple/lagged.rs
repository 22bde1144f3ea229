//! A scalar that each iteration leaves for the next, and that the next can compute for itself.
//!
//! ```text
//! for i in 0..n {                    for i in 0..n {
//!     y[i] = x[i] - left       =>        y[i] = x[i] - if i == 0 { left } else { x[i - 1] }
//!     left = x[i]                    }
//! }                                  if 0 < n { left = x[n - 1] }
//! ```

use loopglass_ir::{ArrayId, Expr, Kernel, Loop, Stmt, StmtKind, VarKind, walk};
use rustc_hash::FxHashMap;

use crate::nest::{
    Changing, Definitions, MAX_NODES, is_within, remove_unused, speculative_load, with_tidy_indices,
};

/// The store that every iteration makes to such a scalar.
struct Handover {
    /// Its place in the loop's body.
    at: usize,
    scalar: ArrayId,
    /// It has the loop's `let`s written out.
    value: Expr,
}

/// The loop's scalars of this kind.
pub fn scalars(for_loop: &Loop) -> Vec<ArrayId> {
    handovers(for_loop).iter().map(|own| own.scalar).collect()
}

fn handovers(for_loop: &Loop) -> Vec<Handover> {
    let body = &for_loop.body;
    let mut stores: FxHashMap<ArrayId, usize> = FxHashMap::default();
    walk::each(body, &mut |stmt| {
        if let Some(target) = stmt.target() {
            *stores.entry(target.array).or_default() += 1;
        }
    });
    let changing = Changing::of(body);
    let mut lets = Definitions::default();
    let mut too_long = Vec::new();
    let mut found = Vec::new();
    for (at, stmt) in body.iter().enumerate() {
        match &stmt.kind {
            StmtKind::Let { var, value } if changing.is_repeatable(value) => {
                let is_short = lets.add(*var, &lets.open(value));
                too_long.extend((!is_short).then_some(*var));
            }
            StmtKind::Store { target, value }
                if target.indices.is_empty()
                    && stores[&target.array] == 1
                    && changing.is_repeatable(value) =>
            {
                let (scalar, value) = (target.array, lets.open(value));
                if is_within(&value, MAX_NODES) && !too_long.iter().any(|&var| value.uses(var)) {
                    found.push(Handover { at, scalar, value });
                }
            }
            _ => {}
        }
    }
    found
}

/// Rewrites the loop as this module shows.
pub fn rewrite(kernel: &mut Kernel, mut stmt: Stmt, scalar: ArrayId) -> Vec<Stmt> {
    let Some(for_loop) = stmt.as_loop_mut() else {
        return vec![stmt];
    };
    let handover = handovers(for_loop)
        .into_iter()
        .find(|own| own.scalar == scalar);
    let Some(Handover { at, value, .. }) = handover else {
        return vec![stmt];
    };
    let store = for_loop.body.remove(at);
    let (Some(target), span) = (store.target(), store.span) else {
        return vec![stmt];
    };
    let (var, counter) = (for_loop.var, for_loop.counter());
    let value_at = |index: &Expr| with_tidy_indices(&value.substitute(var, index));
    let back = if for_loop.reverse {
        for_loop.step
    } else {
        -for_loop.step
    };
    let is_first = counter.equals(&for_loop.value_at(&Expr::int(0)));
    let old = is_first.select(
        &speculative_load(kernel, target.clone()),
        &value_at(&counter.offset(back)),
    );
    let last = value_at(&for_loop.value_at(&for_loop.trip_count().offset(-1)));
    let last = vec![Stmt::store(target.clone(), last)];
    let after = Stmt::if_(for_loop.start.lt(&for_loop.end), last, span);

    let mut rest = for_loop.body.split_off(at);
    let mut body = Vec::new();
    for (part, value) in [(&mut for_loop.body, old), (&mut rest, value.clone())] {
        let name = format!("{}_value", kernel[scalar].name);
        let own = kernel.add_var(name, value.ty(), VarKind::Local, span);
        walk::rewrite_exprs(part, &mut |expr| {
            (expr.as_load()?.array == scalar).then(|| kernel.read(own))
        });
        body.push(Stmt::let_(own, value, span));
        body.append(part);
    }
    remove_unused(&mut body);
    for_loop.body = body;
    vec![stmt, after]
}
