//! Carries out `reduce`: trees and scans across blocks, threads and lanes, and atomics where nothing better applies.

mod group;
mod partial;
mod scan;
mod slice;
mod tree;

use loopglass_analysis::Scope;
use loopglass_ir::{ArrayId, Binding, Kernel, Stmt, StmtKind};
use loopglass_schedule::carried_accumulations;
use rustc_hash::FxHashSet;
pub use scan::{BlockScan, scan_across_blocks};
pub use tree::{across_lanes, reduce_across_blocks};

use crate::job::{Job, Lowering, Outcome};

/// Scans and trees across the threads of a shaped block. A scan needs totals, which are trees, so it comes first.
pub fn within_block(cx: &mut Lowering, job: &mut Job) -> Outcome {
    scan::across_threads(cx, job)?;
    tree::across_threads(cx, job);
    Ok(())
}

/// Turns each accumulation that no other thread can meet into a plain store. The rest are atomic.
pub fn keep_needed_atomics(cx: &Lowering, job: &mut Job) {
    fn visit(kernel: &Kernel, body: &mut [Stmt], scope: &Scope, contended: &FxHashSet<ArrayId>) {
        let mut scope = scope.clone();
        for stmt in body {
            let mut contended = std::borrow::Cow::Borrowed(contended);
            if let Some(turns) = stmt.as_loop_mut().filter(|turns| turns.reduce.is_some() && turns.binding.is_some()) {
                let carried = carried_accumulations(kernel, turns, &scope);
                match turns.bound_to() {
                    // Lanes belong to one thread, which can as well take them in order.
                    Some(Binding::Lanes) if !carried.is_empty() => turns.binding = None,
                    _ => contended.to_mut().extend(carried.iter().map(|sites| sites[0].access.array)),
                }
            }
            if let StmtKind::Accumulate { target, op, value } = &stmt.kind
                && !contended.contains(&target.array)
            {
                stmt.kind = Stmt::update(target, *op, value.clone()).kind;
            }
            let inner = [0, 1].map(|block| scope.inside(stmt, block));
            stmt.blocks_mut().zip(&inner).for_each(|(block, inner)| visit(kernel, block, inner, &contended));
            scope = scope.after(stmt);
        }
    }
    visit(&cx.kernel, &mut job.body, &job.scope, &job.contended);
}
