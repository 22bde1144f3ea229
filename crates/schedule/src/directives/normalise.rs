//! `normalise`: each loop of a nest counts the index that it makes, and has no guard that a bound could say.
//!
//! ```text
//! for i in 1..n + 1 { y[i - 1] = x[i - 1] }        =>  for i in 0..n { y[i] = x[i] }
//! for i in 0..n { let k = n - 1 - i; s = f(y[k]) } =>  for i in 0..n reverse { s = f(y[i]) }
//! ```
//!
//! A loop runs backward only if its order matters. Other directives compare loops by their variables, and so see more then.

use loopglass_analysis::{Bounds, Linear, Prover, Scope};
use loopglass_ir::{Expr, Kernel, Loop, LoopRef, Scalar, Stmt, StmtKind, walk};

use super::tighten::tightened;
use crate::editor::{Editor, Outcome};
use crate::inequalities::{hides, is_moderate};
use crate::nest::{ensure_movable, is_checked};
use crate::prepare::is_plain;

/// Normalises the nest that starts at each of the loops.
pub fn normalise(editor: &mut Editor, target: &LoopRef) -> Outcome {
    let loops = editor.find(target)?;
    editor.replace(&loops, &mut |kernel, stmt, scope| {
        ensure_movable(kernel, &stmt, "normalised")?;
        let mut body = vec![stmt];
        list(kernel, &mut body, scope);
        Ok(tightened(kernel, body, scope))
    })
}

/// The index that a loop should count, if none of those in it is just its variable. It is the variable or its negative,
/// plus something fixed. A load's index counts only if no store moves with the loop.
pub fn counted_index(kernel: &Kernel, for_loop: &Loop, scope: &Scope) -> Option<Linear> {
    let (var, own) = (for_loop.var, Linear::atom(for_loop.counter()));
    let is_constant = for_loop.trip_count().as_int().is_some();
    (for_loop.step == 1 && !is_constant && !walk::breaks(&for_loop.body)).then_some(())?;
    let outer_loops = scope.loops();
    let moves = |expr: &Expr| {
        let expr = scope.expand(expr, &Scope::default());
        outer_loops.iter().any(|outer| expr.uses(outer.var))
    };
    // An offset that moves with an outer loop would turn a rectangle into a parallelogram.
    let is_triangle = moves(&for_loop.trip_count());
    let mut found: Vec<(bool, Linear)> = Vec::new();
    let mut moves_store = false;
    scope
        .in_loop(for_loop)
        .walk(&for_loop.body, &mut |stmt, inside| {
            let bounds = Bounds::new(kernel, inside, scope, &[]);
            stmt.accesses(|access, writes| {
                for index in &access.indices {
                    let index = Linear::of(&inside.expand(index, scope));
                    moves_store |= writes && index.to_expr().uses(var);
                    let rest = index
                        .partition(|atom, _| atom.as_var() == Some(var))
                        .1
                        .to_expr();
                    let is_fixed =
                        is_plain(&rest) && !bounds.varies(&rest) && (is_triangle || !moves(&rest));
                    if index.coefficient(var).abs() == 1 && !hides(&index, var) && is_fixed {
                        found.push((!writes, index));
                    }
                }
            })
        });
    if found.iter().any(|(_, index)| *index == own) {
        return None;
    }
    let (is_load, index) = found.into_iter().min_by_key(|own| own.0)?;
    if is_load && moves_store {
        return None;
    }
    let is_safe = |bound: &Expr| {
        let value = Linear::of(&index.to_expr().substitute(var, bound));
        !is_checked(bound)
            && is_moderate(kernel, &Linear::of(bound), scope)
            && is_moderate(kernel, &value, scope)
    };
    (is_safe(&for_loop.start) && is_safe(&for_loop.end)).then_some(index)
}

/// Whether a loop of unknown length runs backward for no reason.
pub fn may_run_forward(kernel: &Kernel, for_loop: &Loop, scope: &Scope) -> bool {
    let prints = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Print(_));
    for_loop.reverse
        && for_loop.trip_count().as_int().is_none()
        && !walk::breaks(&for_loop.body)
        && !walk::any(&for_loop.body, &mut |stmt| prints(stmt))
        && Prover(kernel).carried(for_loop, scope, false).is_none()
}

fn list(kernel: &Kernel, body: &mut [Stmt], scope: &Scope) {
    let mut scope = scope.clone();
    for stmt in body {
        if let Some(for_loop) = stmt.as_loop_mut()
            && let Some(index) = counted_index(kernel, for_loop, &scope)
        {
            count_index(for_loop, &index);
        }
        if let Some(for_loop) = stmt.as_loop_mut() {
            for_loop.reverse &= !may_run_forward(kernel, for_loop, &scope);
        }
        let inner = [0, 1].map(|block| scope.inside(stmt, block));
        for (block, inner) in stmt.blocks_mut().zip(&inner) {
            list(kernel, block, inner);
        }
        scope = scope.after(stmt);
    }
}

/// Has the variable take the values of `index`, which is the variable or its negative, plus something fixed.
pub(super) fn count_index(for_loop: &mut Loop, index: &Linear) {
    let (var, counter) = (for_loop.var, for_loop.counter());
    let sign = index.coefficient(var);
    let rest = index.partition(|atom, _| atom.as_var() == Some(var)).1;
    let at = |bound: &Expr| {
        rest.add_scaled(sign, &Linear::of(bound))
            .offset((sign < 0).into())
            .to_expr()
    };
    (for_loop.start, for_loop.end) = (at(&for_loop.start), at(&for_loop.end));
    if sign < 0 {
        std::mem::swap(&mut for_loop.start, &mut for_loop.end);
        for_loop.reverse = !for_loop.reverse;
    }
    let old = Linear::atom(counter.clone())
        .minus(&rest)
        .scaled(sign)
        .to_expr();
    walk::substitute(&mut for_loop.body, var, &old);
    walk::rewrite_exprs(&mut for_loop.body, &mut |part| {
        let is_sum =
            part.ty() == Scalar::I64 && part.exact() && part.as_op().is_some() && part.uses(var);
        is_sum.then(|| Linear::of(part).to_expr())
    });
    let mut aliases = Vec::new();
    walk::each(&for_loop.body, &mut |stmt| match &stmt.kind {
        StmtKind::Let { var, value } if *value == counter => aliases.push(*var),
        _ => {}
    });
    for alias in aliases {
        walk::substitute(&mut for_loop.body, alias, &counter);
    }
}
