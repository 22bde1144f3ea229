//! Brings a kernel to the form that the directives expect.
//!
//! - `continue` becomes a condition on the rest of the turn.
//! - A loop's bound that reads data, or can fail, is given a `let`, so that a loop's header can be copied freely.

use loopglass_ir::{Access, Expr, Kernel, Op, Scalar, Span, Stmt, StmtKind, walk};

pub fn prepare(kernel: &mut Kernel) {
    let mut body = std::mem::take(&mut kernel.body);
    walk::expand(&mut body, &mut |mut stmt, out| {
        let (span, labels) = (stmt.span, stmt.labels.clone());
        match &mut stmt.kind {
            StmtKind::For(turns) => {
                remove_continue(kernel, &mut turns.body, span);
                for (bound, name) in [(&mut turns.start, "start"), (&mut turns.end, "end")] {
                    if !is_plain(bound) {
                        let var = kernel.temp(format!("{}_{name}", kernel[turns.var].name), Scalar::I64);
                        let value = std::mem::replace(bound, Expr::index(var));
                        out.push(Stmt { labels: labels.clone(), ..Stmt::bind(var, value, span) });
                    }
                }
            }
            StmtKind::While { body, .. } => remove_continue(kernel, body, span),
            _ => {}
        }
        out.push(stmt);
    });
    kernel.body = body;
}

/// Whether an expression reads no memory and cannot fail, so that it may be evaluated anywhere in its scope.
pub fn is_plain(expr: &Expr) -> bool {
    !expr.any(&mut |part| part.as_load().is_some() || matches!(part.as_op(), Some((Op::Checked(_), _))))
}

fn continues(body: &[Stmt]) -> bool {
    body.iter().any(|stmt| stmt.jumps(&StmtKind::Continue))
}

fn remove_continue(kernel: &mut Kernel, body: &mut Vec<Stmt>, span: Span) {
    let Some(at) = body.iter().position(|stmt| stmt.jumps(&StmtKind::Continue)) else { return };
    let mut rest = body.split_off(at + 1);
    // `if c { ..; continue }` takes the rest as its `else`, which keeps the condition in view of the proofs.
    if let StmtKind::If { then, otherwise, .. } = &mut body[at].kind
        && then.split_last().is_some_and(|(last, before)| last.kind == StmtKind::Continue && !continues(before))
    {
        then.pop();
        otherwise.append(&mut rest);
        return remove_continue(kernel, otherwise, span);
    }
    let flag = Access::new(kernel.local("skipped", Scalar::Bool, Vec::new(), span), Vec::new(), span);
    rest.splice(0..0, body.pop());
    skip_by_flag(&mut rest, &flag);
    body.extend([Stmt::declare(flag.array, span), Stmt::store(flag, Expr::bool(false))]);
    body.append(&mut rest);
}

fn skip_by_flag(body: &mut Vec<Stmt>, flag: &Access) {
    let Some(at) = body.iter().position(|stmt| stmt.jumps(&StmtKind::Continue)) else { return };
    let mut rest = body.split_off(at + 1);
    if body[at].kind == StmtKind::Continue {
        body[at] = Stmt::store(flag.clone(), Expr::bool(true));
        return;
    }
    body[at].blocks_mut().for_each(|block| skip_by_flag(block, flag));
    if !rest.is_empty() {
        skip_by_flag(&mut rest, flag);
        body.push(Stmt::when(Expr::load(flag.clone(), Scalar::Bool).negated(), rest, flag.span));
    }
}
