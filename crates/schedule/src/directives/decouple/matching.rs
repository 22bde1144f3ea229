//! What the last iteration that meets a condition stores, or the first if it then leaves the loop.
//!
//! Either is a search for the highest rank, where every match has rank 1. A second `decouple` finds that [`super::extremum`].
//!
//! ```text
//! for i { if c { at = i } }         =>  var rank; for i { if c and 1 >= rank { rank = 1; at = i } }
//! for i { if c { at = i; break } }  =>  var rank; for i { if c and 1 > rank { rank = 1; at = i } }
//! ```

use loopglass_ir::{ArrayId, Expr, ExprKind, Kernel, Loop, Op, Stmt, StmtKind, walk};
use rustc_hash::FxHashMap;

use super::declare_scalar;
use crate::nest::is_checked;

/// For each such `if` in the loop, the first scalar that it stores.
pub fn matches(for_loop: &Loop) -> Vec<ArrayId> {
    let mut uses: FxHashMap<ArrayId, usize> = FxHashMap::default();
    walk::each_access(&for_loop.body, &mut |access, _| {
        *uses.entry(access.array).or_default() += 1
    });
    let mut found = Vec::new();
    if walk::breaks(&for_loop.body) {
        found.extend(only_effect(&for_loop.body).and_then(|stmt| result(stmt, &uses)));
    } else {
        walk::each(&for_loop.body, &mut |stmt| {
            if !stmt.jumps(&StmtKind::Break) {
                found.extend(result(stmt, &uses));
            }
        });
    }
    found
}

/// The last statement, if only `let`s come before it and nothing can fail. The iterations after a `break` may then run too.
fn only_effect(body: &[Stmt]) -> Option<&Stmt> {
    let (last, before) = body.split_last()?;
    let mut can_fail = false;
    walk::each(body, &mut |stmt| {
        stmt.exprs(|expr| can_fail |= is_checked(expr))
    });
    let is_let = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Let { .. });
    (!can_fail && before.iter().all(is_let)).then_some(last)
}

/// The first target of an `if` that does nothing but store scalars, of which the loop has no other `uses`.
fn result(stmt: &Stmt, uses: &FxHashMap<ArrayId, usize>) -> Option<ArrayId> {
    let StmtKind::If {
        then, otherwise, ..
    } = &stmt.kind
    else {
        return None;
    };
    let stores = match then.split_last()? {
        (last, before) if last.kind == StmtKind::Break => before,
        _ => then,
    };
    let is_result = |stmt: &Stmt| match &stmt.kind {
        StmtKind::Store { target, .. } => target.indices.is_empty() && uses[&target.array] == 1,
        kind => matches!(kind, StmtKind::Let { .. }),
    };
    // Constants alone are flags.
    let varies = |stmt: &Stmt| match &stmt.kind {
        StmtKind::Store { value, .. } => !matches!(value.kind(), ExprKind::Const(_)),
        kind => *kind == StmtKind::Break,
    };
    then.iter().any(varies).then_some(())?;
    let first = stores.iter().find_map(Stmt::target)?;
    (otherwise.is_empty() && stores.iter().all(is_result)).then_some(first.array)
}

/// Rewrites the loop as this module shows.
pub fn rewrite(kernel: &mut Kernel, stmt: Stmt, result: ArrayId) -> Vec<Stmt> {
    let span = stmt.span;
    let name = format!("{}_rank", kernel[result].name);
    let mut out = Vec::new();
    let rank = declare_scalar(kernel, name, Expr::int(0), span, &mut out);
    out.push(stmt);
    walk::each_mut(&mut out, &mut |stmt| {
        if let StmtKind::If {
            condition, then, ..
        } = &mut stmt.kind
            && then
                .iter()
                .filter_map(Stmt::target)
                .any(|target| target.array == result)
        {
            let is_first = then.pop_if(|last| last.kind == StmtKind::Break).is_some();
            let compare = if is_first { Op::Gt } else { Op::Ge };
            let wins = Expr::binary(compare, Expr::int(1), kernel.load(rank.clone()));
            *condition = Expr::binary(Op::And, condition.clone(), wins);
            then.insert(0, Stmt::store(rank.clone(), Expr::int(1)));
        }
    });
    out
}
