//! Finds what each launch needs from the host, and puts the program together.

use std::collections::{BTreeMap, BTreeSet};

use loopglass_ir::{Expr, Kernel, Launch, Op, Program, Scalar, Space, Stmt, StmtKind, Value, VarId, walk};

use crate::job::{Job, Lowering};

/// The turns assumed of a loop whose length the host does not know.
const GUESSED_TURNS: f64 = 32.0;

pub fn finish(cx: Lowering, mut host: Vec<Stmt>) -> Program {
    let Lowering { kernel, facts, options, jobs, strides, workers, .. } = cx;
    walk::each_mut(&mut host, &mut |stmt| stmt.labels.clear());
    let launches = jobs.into_iter().map(|job| launch(&kernel, job)).collect();
    let aligned = kernel.array_params().map(|param| param.0).filter(|&array| !facts.layout(array).unaligned).collect();
    Program { kernel: Kernel { body: host, ..kernel }, launches, strides, workers, aligned, options }
}

fn launch(kernel: &Kernel, job: Job) -> Launch {
    let Job { span, labels, purpose, grid, block, worker, body, .. } = job;
    let (mut scalars, mut arrays) = (BTreeSet::new(), BTreeMap::new());
    walk::each_expr(&body, &mut |expr| scalars.extend(expr.as_var()));
    walk::each_access(&body, &mut |access, writes| *arrays.entry(access.array).or_insert(false) |= writes);
    walk::each(&body, &mut |stmt| {
        stmt.defines().or(stmt.as_loop().map(|turns| turns.var)).into_iter().for_each(|var| _ = scalars.remove(&var));
        if let StmtKind::Chain(chain) = &stmt.kind {
            arrays.insert(chain.state, true);
        }
    });
    for var in grid.iter().map(|axis| axis.var).chain(block.iter().map(|axis| axis.var)).chain(worker) {
        scalars.remove(&var);
    }
    arrays.retain(|&array, _| matches!(kernel[array].space, Space::Argument(_) | Space::Scratch));
    let work = work(&body, &scalars);
    let (scalars, arrays) = (scalars.into_iter().collect(), arrays.into_iter().collect());
    Launch { span, labels, purpose, grid, block, worker, scalars, arrays, work, limits: kernel.limits, body }
}

/// Roughly how many statements the body executes, as an `f64` of the host's variables.
fn work(body: &[Stmt], host: &BTreeSet<VarId>) -> Expr {
    let number = |value: f64| Expr::constant(Value::float(Scalar::F64, value));
    let (mut constant, mut terms) = (0.0, Vec::new());
    for stmt in body {
        let known = |bound: &Expr| {
            !bound.any(&mut |part| part.as_load().is_some() || part.as_var().is_some_and(|var| !host.contains(&var)))
        };
        let turns = match &stmt.kind {
            StmtKind::For(turns) if known(&turns.start) && known(&turns.end) => {
                let length = turns.end.resize(Scalar::I64).minus(&turns.start.resize(Scalar::I64));
                length.over(&Expr::int(turns.step)).greater(&Expr::int(0)).cast(Scalar::F64)
            }
            StmtKind::For(turns) => match turns.end.as_op() {
                Some((Op::Min, bounds)) => {
                    bounds.iter().find_map(Expr::as_int).map_or(number(GUESSED_TURNS), |most| number(most as f64))
                }
                _ => number(GUESSED_TURNS),
            },
            StmtKind::While { .. } => number(GUESSED_TURNS),
            _ => number(1.0),
        };
        constant += 1.0;
        for inner in stmt.blocks().map(|block| work(block, host)) {
            match (turns.as_const(), inner.as_const()) {
                (Some(turns), Some(inner)) => constant += turns.as_float() * inner.as_float(),
                _ => terms.push(Expr::binary(Op::Mul, turns.clone(), inner)),
            }
        }
    }
    // A few terms give the order of magnitude, and keep the host's sum short.
    terms.into_iter().take(8).fold(number(constant), |sum, term| Expr::binary(Op::Add, sum, term))
}
