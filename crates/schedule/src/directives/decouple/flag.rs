//! A flag: every store to it gives it the same value, so their order does not matter.
//!
//! ```text
//! for i { if x[i] < 0 { status = 3 } }  =>  var raised; for i { if x[i] < 0 { raised |= true } }; if raised { status = 3 }
//! ```
//!
//! A `bool` is its own accumulator, and so may be any element of an array.

use loopglass_analysis::{AccessSite, Scope};
use loopglass_ir::{
    Access, ArrayId, Expr, ExprKind, Kernel, Loop, Op, Scalar, Stmt, StmtKind, walk,
};

use super::{declare_scalar, is_invariant};

/// Each takes a pass over the loop, so only this many are tried.
const MAX_FLAGS: usize = 32;

/// The arrays that the loop uses only as flags, and whose iterations may share an element.
pub fn flags(kernel: &Kernel, for_loop: &Loop, scope: &Scope) -> Vec<ArrayId> {
    let mut arrays = Vec::new();
    walk::each(&for_loop.body, &mut |stmt| {
        if let StmtKind::Store { target, value } = &stmt.kind
            && matches!(value.kind(), ExprKind::Const(_))
            && !target.indices.contains(&for_loop.counter())
            && !arrays.contains(&target.array)
            && arrays.len() < MAX_FLAGS
        {
            arrays.push(target.array);
        }
    });
    arrays.retain(|&array| the_store(kernel, for_loop, scope, array).is_some());
    arrays
}

/// The target and the constant that the loop's stores to the array have in common, if it has no other use for it.
fn the_store(
    kernel: &Kernel,
    for_loop: &Loop,
    scope: &Scope,
    array: ArrayId,
) -> Option<(Access, Expr)> {
    let mut values = Vec::new();
    walk::each(&for_loop.body, &mut |stmt| match &stmt.kind {
        StmtKind::Store { target, value } if target.array == array => values.push(value),
        _ => {}
    });
    let sites = AccessSite::all_of(array, &for_loop.body, &scope.in_loop(for_loop));
    let (&value, target) = (values.first()?, &sites.first()?.access);
    let is_fixed = |site: &AccessSite| {
        let stands_still = |index: &Expr| is_invariant(kernel, index, &site.scope, scope);
        site.access == *target && target.indices.iter().all(stands_still)
    };
    let suits = sites.len() == values.len()
        && values.iter().all(|&other| other == value)
        && (value.ty() == Scalar::Bool || sites.iter().all(is_fixed));
    suits.then(|| (target.clone(), value.clone()))
}

/// Rewrites the loop as this module shows.
pub fn rewrite(kernel: &mut Kernel, stmt: Stmt, scope: &Scope, array: ArrayId) -> Vec<Stmt> {
    let found = stmt
        .as_loop()
        .and_then(|own| the_store(kernel, own, scope, array));
    let mut out = vec![stmt];
    let Some((flag, value)) = found else {
        return out;
    };
    let span = flag.span;
    let mut before = Vec::new();
    let raised = (value.ty() != Scalar::Bool).then(|| {
        let name = format!("{}_raised", kernel[array].name);
        declare_scalar(kernel, name, Expr::bool(false), span, &mut before)
    });
    walk::each_mut(&mut out, &mut |stmt| {
        if let Some(target) = stmt.target().filter(|target| target.array == array) {
            let update = match &raised {
                Some(raised) => Stmt::update(raised, Op::BitOr, Expr::bool(true)),
                None if value.is_true() => Stmt::update(target, Op::BitOr, value.clone()),
                None => Stmt::update(target, Op::BitAnd, value.clone()),
            };
            stmt.kind = update.kind;
        }
    });
    if let Some(raised) = raised {
        out.splice(0..0, before);
        out.push(Stmt::if_(
            kernel.load(raised),
            vec![Stmt::store(flag, value)],
            span,
        ));
    }
    out
}
