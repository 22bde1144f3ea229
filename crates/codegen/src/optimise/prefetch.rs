//! Asks for the next turn's data while a CPU works on this turn's.
//!
//! ```text
//! for e in 0..n { ..; for k in 0..5 { .. q[500 * e + ..] } }
//!   =>  for e in 0..n { ..; for k in 0..5 { prefetch the k-th fifth of q[500 * e + 500 ..]; .. } }
//! ```
//!
//! A finite element, or a column of a solver, is a record of many short runs. The processor does not foresee those, so
//! it would wait for memory and compute by turns. The requests are spread over the turn's heaviest nest, since only a few
//! can be under way at once. It works on offsets, so it follows flattening.

use std::collections::BTreeMap;

use loopglass_analysis::{Interval, Linear, Ranges};
use loopglass_ir::{ArrayId, Expr, Kernel, Loop, Scalar, Stmt, StmtKind, VarId, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use super::forward::is_global;
use super::{LINE_BYTES, PAST_THE_CACHES, most_turns};
use crate::job::Job;

/// A smaller record is a part of one stream, and a larger one would not stay in the second-level cache.
const RECORD_BYTES: std::ops::RangeInclusive<i128> = 1 << 10..=128 << 10;
/// With fewer operations for each element than this, there is no work to hide the loads behind.
const LEAST_WORK: i128 = 4;
const LEAST_STEPS: i64 = 4;
const MOST_RUNS: usize = 32;

pub fn prefetch_records(kernel: &mut Kernel, sizes: &Ranges, job: &mut Job) {
    let mut ranges = job.scope.ranges_given(sizes.clone());
    let points = job.points(&ranges);
    if !job.grid.first().is_some_and(|axis| prefetch(kernel, axis.var, &mut job.body, points)) {
        descend(kernel, &mut ranges, &mut job.body, points);
    }
}

/// Tries each sequential loop, the outer ones first. The list runs about `repeats` times in one launch.
fn descend(kernel: &mut Kernel, ranges: &mut Ranges, body: &mut [Stmt], repeats: i128) {
    for stmt in body {
        let mut repeats = repeats;
        if let Some(turns) = stmt.as_loop_mut() {
            ranges.enter(turns);
            repeats = repeats.saturating_mul(most_turns(turns, ranges));
            if turns.binding.is_some() || (turns.step == 1 && prefetch(kernel, turns.var, &mut turns.body, repeats)) {
                continue;
            }
        }
        stmt.blocks_mut().for_each(|block| descend(kernel, ranges, block, repeats));
    }
}

/// What one turn reads of an array: some runs of elements, counted from a base that moves with the turn.
struct Record {
    array: ArrayId,
    next_base: Linear,
    runs: Vec<Interval>,
}

/// The records that a turn of the loop over `var` reads.
fn records(kernel: &Kernel, var: VarId, body: &[Stmt]) -> Vec<Record> {
    let (mut inner, mut counters) = (FxHashSet::default(), FxHashMap::default());
    let mut found: BTreeMap<ArrayId, Vec<Record>> = BTreeMap::new();
    walk::each(body, &mut |stmt| {
        inner.extend(stmt.defines().or(stmt.as_loop().map(|turns| turns.var)));
        if let Some((turns, (start, end))) = stmt.as_loop().and_then(|turns| Some((turns, bounds(turns)?))) {
            counters.insert(turns.var, Interval::new(start.into(), i128::from(end) - 1));
        }
        stmt.accesses(|access, writes| {
            let Some(offset) = access.indices.first().filter(|_| !writes && is_global(kernel, access.array)) else {
                return;
            };
            let counts = |atom: &Expr| counters.get(&atom.as_var()?).copied();
            let (within, base) = Linear::of(offset).partition(|atom, _| counts(atom).is_some());
            let is_outer = |atom: &Expr| {
                !atom.any(&mut |part| part.as_load().is_some() || part.as_var().is_some_and(|var| inner.contains(&var)))
            };
            if base.coefficient(var) == 0 || !base.terms.iter().all(|(atom, _)| is_outer(atom)) {
                return;
            }
            let terms =
                within.terms.iter().filter_map(|(atom, by)| Some(counts(atom)?.times(Interval::point((*by).into()))));
            let run = terms.fold(Interval::point(base.constant.into()), Interval::plus);
            let next_base = Linear { constant: base.coefficient(var), ..base };
            let known = found.entry(access.array).or_default();
            match known.iter().position(|record| record.next_base == next_base) {
                Some(at) => known[at].runs.push(run),
                None if known.len() < MOST_RUNS => {
                    known.push(Record { array: access.array, next_base, runs: vec![run] })
                }
                None => {}
            }
        });
    });
    let mut records: Vec<Record> = found.into_values().flatten().collect();
    for record in &mut records {
        let line = i128::from(LINE_BYTES) / kernel[record.array].ty.bytes() as i128;
        record.runs.sort_by_key(|run| run.low);
        record.runs.dedup_by(|next, run| {
            let touches = next.low <= run.high + line;
            *run = if touches { run.hull(*next) } else { *run };
            touches
        });
    }
    // Turns that read mostly the same elements find them in the cache.
    records.retain(|record| 2 * i128::from(record.next_base.constant).abs() >= record.runs.iter().map(length).sum());
    records
}

fn bounds(turns: &Loop) -> Option<(i64, i64)> {
    turns.start.as_int().zip(turns.end.as_int()).filter(|&(start, end)| turns.step == 1 && start < end)
}

fn length(run: &Interval) -> i128 {
    run.high - run.low + 1
}

/// The loads and operations that a statement executes, without those of offsets. A loop whose length is not a constant
/// counts as one turn.
fn work(stmt: &Stmt) -> i128 {
    fn operations(expr: &Expr) -> i128 {
        expr.as_op()
            .map_or(expr.as_load().is_some().into(), |(_, operands)| operands.iter().map(operations).sum::<i128>() + 1)
    }
    let own = match &stmt.kind {
        StmtKind::Let { value, .. } | StmtKind::Store { value, .. } => operations(value),
        _ => 0,
    };
    let turns = stmt.as_loop().and_then(bounds).map_or(1, |(start, end)| i128::from(end) - i128::from(start));
    stmt.blocks().flatten().map(work).fold(own, i128::saturating_add).saturating_mul(turns)
}

/// The bounds of a sequential loop of constant length around other loops.
fn stepping(stmt: &Stmt) -> Option<(i64, i64)> {
    let turns = stmt.as_loop().filter(|turns| turns.binding.is_none() && walk::loop_depth(&turns.body) > 0);
    turns.and_then(bounds).filter(|&(start, end)| end.saturating_sub(start) <= 1 << 10)
}

/// The leading sequential loops of a perfect nest: the body of the last, the turn among all theirs, and their number.
fn steps(stmt: &mut Stmt) -> Option<(&mut Vec<Stmt>, Expr, i64)> {
    let (start, end) = stepping(stmt)?;
    let turns = stmt.as_loop_mut()?;
    let (turn, count) = (turns.counter().offset(-start), end - start);
    if !matches!(turns.body.as_slice(), [only] if stepping(only).is_some()) {
        return Some((&mut turns.body, turn, count));
    }
    let (body, inner_turn, inner_count) = steps(&mut turns.body[0])?;
    Some((body, turn.scaled(inner_count).plus(&inner_turn), count.checked_mul(inner_count)?))
}

/// Says whether the loop over `var`, which takes `repeats` turns in one launch, got prefetches.
fn prefetch(kernel: &mut Kernel, var: VarId, body: &mut [Stmt], repeats: i128) -> bool {
    if repeats.saturating_mul(*RECORD_BYTES.end()) < PAST_THE_CACHES {
        return false;
    }
    let records = records(kernel, var, body);
    let runs = || records.iter().flat_map(|record| record.runs.iter().map(move |run| (record, run)));
    let bytes: i128 = runs().map(|(record, run)| length(run) * kernel[record.array].ty.bytes() as i128).sum();
    let elements: i128 = runs().map(|(_, run)| length(run)).sum();
    let Some(heaviest) = body.iter_mut().filter(|stmt| stepping(stmt).is_some()).max_by_key(|stmt| work(stmt)) else {
        return false;
    };
    let span = heaviest.span;
    let pays = RECORD_BYTES.contains(&bytes)
        && runs().count() <= MOST_RUNS
        && repeats.saturating_mul(bytes) >= PAST_THE_CACHES
        && work(heaviest) >= LEAST_WORK * elements;
    let Some((body, step, count)) = steps(heaviest).filter(|found| pays && found.2 >= LEAST_STEPS) else {
        return false;
    };
    let requests = runs().map(|(record, run)| {
        let per_line = LINE_BYTES / kernel[record.array].ty.bytes() as i64;
        // One more line, for a run that starts inside one.
        let lines = (length(run) as u64).div_ceil(per_line as u64) + 1;
        let (each, line) = (lines.div_ceil(count as u64) as i64, kernel.temp("line", Scalar::I64));
        let ahead = step.scaled(each).plus(&Expr::index(line)).scaled(per_line);
        let offset = record.next_base.offset(run.low as i64).to_expr().plus(&ahead);
        let request = Stmt::new(StmtKind::Prefetch { array: record.array, offset }, span);
        Stmt::repeat(Loop::upto(line, Expr::int(each), vec![request]), span)
    });
    body.splice(0..0, requests);
    true
}
