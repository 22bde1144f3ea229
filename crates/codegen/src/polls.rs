//! Makes the loops whose length hangs on data stop once any thread has recorded an error.
//!
//! After an error the data are unspecified, so such a loop might otherwise never end. Looking costs a load from global
//! memory, so a loop does it only once in a thousand turns.

use loopglass_analysis::{Interval, Scope};
use loopglass_ir::{Expr, Kernel, Loop, Op, Scalar, Space, Span, Stmt, StmtKind, VarKind, walk};
use loopglass_schedule::replace_in;

use crate::job::{Block, Job, Lowering};
use crate::nests;

const TURNS: i64 = 1024;

pub fn insert(cx: &mut Lowering, job: &mut Job) {
    if cx.kernel.checks.is_empty() || cx.options.unchecked {
        return;
    }
    let block = Block(&job.block);
    let is_loop = |stmt: &Stmt| matches!(stmt.kind, StmtKind::For(_) | StmtKind::While { .. });
    let polled = replace_in(&mut cx.kernel, &mut job.body, &job.scope, &is_loop, &mut |kernel, mut stmt, scope| {
        let (span, mut out) = (stmt.span, Vec::new());
        if let Some(turns) = stmt.as_loop() {
            let ranges = std::cell::LazyCell::new(|| scope.ranges(kernel));
            // A loop to a size ends in time even if it never meets its `break`; one to a huge constant does not.
            let is_huge = |part: &Expr| {
                part.as_int().is_some_and(|value| value.unsigned_abs() >= 1 << 31)
                    || part.as_var().is_some_and(|var| kernel[var].kind == VarKind::Argument)
            };
            let data = runs_to_data(turns, scope)
                || (walk::breaks(&turns.body)
                    && scope.expand(&turns.trips(), &Scope::default()).any(&mut |part| is_huge(part)));
            if !data || ranges.of(&turns.trips()).high <= TURNS.into() {
                return Ok(vec![stmt]);
            }
            let tame = [&turns.start, &turns.end].iter().all(|bound| ranges.of(bound).within(Interval::ROOMY));
            if tame && !turns.reverse && turns.step <= TURNS && !walk::breaks(&turns.body) {
                return Ok(vec![in_strips(kernel, block, stmt, scope)]);
            }
        }
        let look = look(kernel, block, &stmt, scope);
        let count = nests::scalar(kernel, "turns", Expr::int(0), span, &mut out);
        kernel[count.array].space = Space::Private;
        let due = kernel.load(count.clone()).modulo(&Expr::int(TURNS)).equals(&Expr::int(0));
        for body in stmt.blocks_mut() {
            body.splice(
                0..0,
                [Stmt::update(&count, Op::Add, Expr::int(1)), Stmt::when(due.clone(), look.clone(), span)],
            );
        }
        stmt.as_loop_mut().into_iter().for_each(|turns| turns.binding = None);
        out.push(stmt);
        Ok(out)
    });
    debug_assert!(polled.is_ok());
}

/// The host stops at an error whenever it reads data, but a loop around launches may read its bounds only once.
pub fn insert_on_host(cx: &mut Lowering, host: &mut Vec<Stmt>) {
    if cx.kernel.checks.is_empty() || cx.options.unchecked {
        return;
    }
    let is_loop = |stmt: &Stmt| stmt.as_loop().is_some();
    let polled = replace_in(&mut cx.kernel, host, &Scope::default(), &is_loop, &mut |kernel, mut stmt, scope| {
        let span = stmt.span;
        if let Some(turns) = stmt.as_loop_mut().filter(|turns| runs_to_data(turns, scope)) {
            let turn = turns.counter().over(&Expr::int(turns.step));
            let mut look = Vec::new();
            nests::name(
                kernel,
                "failed",
                Expr::op(Op::Failed { together: false }, Vec::new(), Scalar::Bool),
                span,
                &mut look,
            );
            turns.body.push(Stmt::when(turn.modulo(&Expr::int(TURNS)).equals(&Expr::int(TURNS - 1)), look, span));
        }
        Ok(vec![stmt])
    });
    debug_assert!(polled.is_ok());
}

fn runs_to_data(turns: &Loop, scope: &Scope) -> bool {
    let is_data = |part: &Expr| part.as_load().is_some() || part.ty().is_float();
    [&turns.start, &turns.end].iter().any(|bound| scope.expand(bound, &Scope::default()).any(&mut |part| is_data(part)))
}

/// Looks between strips of the loop, which leaves the loop itself free to be unrolled or vectorised.
fn in_strips(kernel: &mut Kernel, block: Block, mut stmt: Stmt, scope: &Scope) -> Stmt {
    let (span, look, strip) = (stmt.span, look(kernel, block, &stmt, scope), kernel.temp("strip", Scalar::I64));
    let Some(turns) = stmt.as_loop_mut() else { return stmt };
    let (start, end, step) = (turns.start.clone(), turns.end.clone(), turns.step * TURNS);
    let next = Expr::index(strip).offset(step);
    (turns.start, turns.end) = (Expr::index(strip), next.lesser(&end));
    let body = vec![stmt, Stmt::when(next.below(&end), look, span)];
    Stmt::repeat(Loop { step, ..Loop::new(strip, start, end, body) }, span)
}

/// Leaves the loop if an error is recorded. Threads that wait for each other inside it must all see the same answer.
fn look(kernel: &mut Kernel, block: Block, turns: &Stmt, scope: &Scope) -> Vec<Stmt> {
    let (span, mut out): (Span, _) = (turns.span, Vec::new());
    let together = !block.0.is_empty() && Block::axes_within(scope, &Scope::default()).is_empty();
    let mut failed =
        nests::name(kernel, "failed", Expr::op(Op::Failed { together }, Vec::new(), Scalar::Bool), span, &mut out);
    let shuffles = |stmt: &Stmt| matches!(&stmt.kind, StmtKind::Let { value, .. } if matches!(value.as_op(), Some((Op::Shuffle, _))));
    if !together && turns.any(&mut |stmt| shuffles(stmt)) {
        let first_lane = Expr::op(Op::Shuffle, vec![failed, Expr::int(0).cast(Scalar::I32)], Scalar::Bool);
        failed = nests::name(kernel, "failed", first_lane, span, &mut out);
    }
    out.push(Stmt::when(failed, vec![Stmt::new(StmtKind::Break, span)], span));
    out
}
