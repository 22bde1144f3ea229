//! Branches and loops. A long loop is run for a few iterations in its middle, which then stand for all of them.

use loopglass_ir::{Expr, Loop, Op, Stmt, StmtKind, walk};

use super::super::arithmetic::Cost;
use super::super::values::{Lanes, Mask, Val, Value, active};
use super::Warp;

/// The iterations assumed of a loop that only data can end.
const DATA_ITERATIONS: i64 = 16;
/// The iterations assumed of a loop that waits for another block.
const POLLS: i64 = 2;
/// The CUDA compiler unrolls a short innermost loop this often, unless it is told not to.
const COMPILER_UNROLLING: i64 = 4;
/// A body of up to this many statements is short.
const SHORT_BODY: usize = 24;
/// Past this many operations in one warp, each further loop is sampled only once.
const MAX_EFFORT: usize = 20_000;
/// The counter, the comparison and the branch of an iteration.
const LOOP_INSTRUCTIONS: f64 = 3.0;
const BRANCH_CYCLES: f64 = 15.0;

/// What decides how a loop is sampled.
struct Shape {
    statements: usize,
    is_innermost: bool,
}

impl Shape {
    fn of(body: &[Stmt]) -> Shape {
        let mut shape = Shape {
            statements: 0,
            is_innermost: true,
        };
        walk::each(body, &mut |stmt| {
            shape.statements += 1;
            shape.is_innermost &= !matches!(
                stmt.kind,
                StmtKind::For(_) | StmtKind::While { .. } | StmtKind::Barrier
            );
        });
        shape
    }

    fn is_short(&self) -> bool {
        self.is_innermost && self.statements <= SHORT_BODY
    }
}

impl Warp<'_> {
    pub(super) fn branch(&mut self, condition: &Expr, then: &[Stmt], otherwise: &[Stmt]) {
        let val = self.expr(condition);
        let holds = self.values.lanes(val).mask();
        let outside = self.mask;
        // The compiler predicates a few statements. It jumps over more, and over those that must wait for a load.
        let mut jumps = then.len() + otherwise.len() > 4;
        for stmt in then
            .iter()
            .chain(otherwise)
            .filter(|stmt| !matches!(stmt.kind, StmtKind::Fetch { .. }))
        {
            stmt.accesses(|access, writes| jumps |= !writes && !access.indices.is_empty());
        }
        if val.as_constant().is_none() {
            let start = self.issue(Cost::simple(if jumps { 2.0 } else { 0.5 }), &[val]);
            if jumps {
                self.earliest = start + BRANCH_CYCLES;
            }
        }
        let mut after = 0;
        for (body, lanes) in [(then, holds), (otherwise, !holds)] {
            self.mask = outside & lanes;
            if self.mask != 0 && !body.is_empty() {
                self.block(body);
                if jumps && val.as_constant().is_none() {
                    self.wait_for_all();
                }
            }
            after |= self.mask;
        }
        self.mask = after;
    }

    pub(super) fn for_loop(&mut self, for_loop: &Loop) {
        let start = self.expr(&for_loop.start);
        let end = self.expr(&for_loop.end);
        let step = for_loop.step;
        let trip_counts = Lanes::from_fn(|lane| {
            let span = self
                .values
                .at(end, lane)
                .saturating_sub(self.values.at(start, lane));
            span.saturating_add(step - 1) / step
        });
        let mut longest = active(self.mask)
            .map(|lane| trip_counts.at(lane))
            .max()
            .unwrap_or(0);
        let leaves_by_data = |stmt: &Stmt| match &stmt.kind {
            StmtKind::If { condition, .. } => {
                stmt.jumps(&StmtKind::Break) && condition.has_load() && !is_poll(stmt)
            }
            _ => false,
        };
        if for_loop.body.iter().any(leaves_by_data) {
            longest = longest.min(DATA_ITERATIONS);
        }
        self.issue(Cost::simple(2.0), &[start, end]);
        let shape = Shape::of(&for_loop.body);
        let is_unrolled =
            for_loop.unroll.is_none() && shape.is_short() && !walk::breaks(&for_loop.body);
        let group = if is_unrolled && longest >= COMPILER_UNROLLING {
            COMPILER_UNROLLING
        } else {
            1
        };
        let mut base = start;
        self.sample(
            longest,
            &shape,
            group,
            &mut |warp, iteration, is_first_of_group| {
                if is_first_of_group {
                    let first = warp.values.get(start);
                    let counter = Value {
                        lanes: Lanes::from_fn(|lane| {
                            warp.values
                                .at(start, lane)
                                .wrapping_add(iteration.wrapping_mul(step))
                        }),
                        low_zeros: warp
                            .values
                            .low_zeros(start)
                            .min((step * group).trailing_zeros()),
                        registers: 1.0,
                        is_product: false,
                        ..first.clone()
                    };
                    base = warp.values.add(counter);
                } else {
                    base = base.plus(step);
                }
                warp.vars.insert(for_loop.var, base);
                warp.mask &= active(Mask::MAX).fold(0, |mask, lane| {
                    mask | Mask::from(iteration < trip_counts.at(lane)) << lane
                });
                warp.block(&for_loop.body);
            },
        );
    }

    pub(super) fn while_loop(&mut self, condition: &Expr, body: &[Stmt]) {
        let polls = walk::any(body, &mut |stmt| {
            matches!(stmt.kind, StmtKind::AtomicLoad { .. })
        });
        let iterations = if polls { POLLS } else { DATA_ITERATIONS };
        self.sample(iterations, &Shape::of(body), 1, &mut |warp, _, _| {
            let holds = warp.expr(condition);
            warp.issue(Cost::default(), &[holds]);
            warp.wait_for_all();
            // The guessed data would end it at random, so every lane stays.
            let lanes = warp.mask;
            warp.block(body);
            warp.mask = lanes;
            warp.broken = 0;
        });
    }

    /// Runs a loop of `count` iterations, in which `group` at a time make one stretch of straight-line code.
    fn sample(
        &mut self,
        count: i64,
        shape: &Shape,
        group: i64,
        body: &mut dyn FnMut(&mut Self, i64, bool),
    ) {
        // Several in a row show how often a walk along a row enters a new sector.
        let samples = match shape {
            _ if self.effort > MAX_EFFORT => group,
            _ if shape.is_short() => 8,
            Shape {
                is_innermost: true,
                statements: ..=100,
            } => 4,
            Shape {
                statements: ..=300, ..
            } => 2,
            _ => 1,
        };
        let lanes = self.mask;
        let broken_outside = std::mem::take(&mut self.broken);
        let mut run = |warp: &mut Self, iterations: std::ops::Range<i64>| {
            warp.wait_for_all();
            for iteration in iterations.clone() {
                let position = (iteration - iterations.start) % group;
                warp.mask = lanes & !warp.broken;
                warp.cache.iteration += 1;
                body(warp, iteration, position == 0);
                if position == group - 1 || iteration + 1 == iterations.end {
                    warp.issue(Cost::simple(LOOP_INSTRUCTIONS), &[Val::ZERO]);
                    warp.latest += BRANCH_CYCLES;
                    warp.wait_for_all();
                }
            }
        };
        if count <= samples + 1 {
            run(self, 0..count);
        } else {
            // One iteration goes ahead, and pays for what is invariant and for the first misses.
            let first = (count - samples + 1) / 2;
            run(self, first - 1..first);
            let scale = (count - 1) as f64 / samples as f64;
            let before = self.earliest;
            let touched = self.cache.touched;
            let weight = self.weight;
            self.weight *= scale;
            run(self, first..first + samples);
            self.weight = weight;
            self.earliest = before + scale * (self.earliest - before);
            self.latest = self.earliest;
            self.cache.touched = touched + scale * (self.cache.touched - touched);
        }
        self.mask = lanes;
        self.broken = broken_outside;
    }
}

/// Whether the statement looks for an error. A call that is worth predicting has none.
fn is_poll(stmt: &Stmt) -> bool {
    let mut polls = false;
    walk::each_expr(std::slice::from_ref(stmt), &mut |part| {
        polls |= matches!(part.as_op(), Some((Op::Failed { .. }, _)))
    });
    polls
}
