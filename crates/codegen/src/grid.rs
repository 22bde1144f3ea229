//! Turns nests of loops over blocks or cores into grids.

use loopglass_analysis::{Bounds, Linear, Scope};
use loopglass_ir::{Binding, Diagnostic, Expr, GridAxis, Kernel, Loop, Method, Scalar, Stmt, StmtKind, walk};
use loopglass_schedule::sink::{Goal, Sink};
use loopglass_schedule::{carried_accumulations, replace_in};

use crate::job::{Job, Lowering, Outcome, is_grid_loop};

/// The blocks that share an inner loop whose length is read from data.
const STRIDING_BLOCKS: i64 = 32;

/// Leaves only `let`s and guards between one grid loop and the next. Other statements get launches of their own, and
/// sequential loops move out to the host. The loops that move are parallel, so any order of their turns is right.
pub fn make_nests_perfect(kernel: &mut Kernel, body: &mut Vec<Stmt>) -> Outcome {
    let holds_another =
        |stmt: &Stmt| is_grid_loop(stmt) && stmt.blocks().any(|body| walk::any(body, &mut is_grid_loop));
    replace_in(kernel, body, &Scope::default(), &holds_another, &mut |kernel, stmt, scope| {
        if let Some(turns) = stmt.as_loop().filter(|turns| turns.reduce == Some(Method::Scan)) {
            let message = format!(
                "`{}` scans across blocks, so it must be the innermost loop over blocks",
                kernel[turns.var].name
            );
            return Err(Diagnostic::new(message).label(stmt.span, "this loop"));
        }
        Sink { goal: &|stmt| is_grid_loop(stmt).then_some(Goal::Around), lanes: false }.apply(kernel, stmt, scope)
    })
}

/// The job for a perfect nest of grid loops that stands in the host's `scope`.
pub fn extract(cx: &mut Lowering, nest: Stmt, host: &Scope) -> Outcome<Job> {
    let mut job = Job::new(nest.span, host.clone(), Vec::new());
    let mut axes = Vec::new();
    job.body = open(cx, &mut job, vec![nest], host, host, &mut axes)?;
    // A GPU's axes keep their order. On a CPU the innermost loop is the fastest, as it was in the source.
    axes.reverse();
    if cx.on_gpu() {
        axes.sort_by_key(|(binding, _)| if let Binding::Block(axis) = binding { *axis } else { 0 });
    }
    job.grid = axes.into_iter().map(|axis| axis.1).collect();
    for axis in &job.grid {
        job.scope = job.scope.in_loop(&Loop::upto(axis.var, axis.extent.clone(), Vec::new()));
    }
    Ok(job)
}

/// Replaces each grid loop by a `let` of its variable.
fn open(
    cx: &mut Lowering,
    job: &mut Job,
    body: Vec<Stmt>,
    scope: &Scope,
    host: &Scope,
    axes: &mut Vec<(Binding, GridAxis)>,
) -> Outcome<Vec<Stmt>> {
    let (mut scope, mut out) = (scope.clone(), Vec::new());
    for mut stmt in body {
        let (next, inner, span) = (scope.after(&stmt), scope.inside(&stmt, 0), stmt.span);
        let leads_on = stmt.any(&mut is_grid_loop);
        match &mut stmt.kind {
            StmtKind::For(turns) if leads_on => {
                let Some(binding) = turns.bound_to() else { unreachable!("the nest is perfect") };
                let carried =
                    turns.reduce.map(|_| carried_accumulations(&cx.kernel, turns, &scope)).unwrap_or_default();
                let trips = turns.trips();
                let extent = Bounds::new(&cx.kernel, &scope, host, &[]).highest(&trips);
                let var = cx.kernel.temp(cx.kernel[turns.var].name.clone(), Scalar::I64);
                axes.push((binding, GridAxis { var, extent: extent.clone().unwrap_or(Expr::int(STRIDING_BLOCKS)) }));
                job.labels.append(&mut stmt.labels);
                job.stages.append(&mut turns.stages);
                let mut body = open(cx, job, std::mem::take(&mut turns.body), &inner, host, axes)?;
                let turn = if extent.is_some() { var } else { cx.kernel.temp("turn", Scalar::I64) };
                body.insert(0, Stmt::bind(turns.var, turns.value_at(&Expr::index(turn)), span));
                if turns.reduce == Some(Method::Scan) && !carried.is_empty() {
                    job.scan = Some(crate::collectives::BlockScan::new(cx, turns, var, extent.is_some(), &carried)?);
                } else {
                    job.contended.extend(carried.iter().map(|sites| sites[0].access.array));
                }
                let always = |extent: &Expr| Linear::of(extent) == Linear::of(&scope.expand(&trips, host));
                match extent {
                    Some(extent) if always(&extent) => out.append(&mut body),
                    Some(_) => out.push(Stmt::when(Expr::index(var).below(&trips), body, span)),
                    None => {
                        let strided = Loop { step: STRIDING_BLOCKS, ..Loop::new(turn, Expr::index(var), trips, body) };
                        out.push(Stmt::repeat(strided, span));
                    }
                }
            }
            StmtKind::If { then, .. } if leads_on => {
                *then = open(cx, job, std::mem::take(then), &inner, host, axes)?;
                out.push(stmt);
            }
            _ => out.push(stmt),
        }
        scope = next;
    }
    Ok(out)
}
