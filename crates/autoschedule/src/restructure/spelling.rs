//! Normalises the nests that have guards in the place of bounds, or loops that count something other than an index.

use loopglass_ir::{StmtKind, VarId};
use loopglass_schedule::directives::normalise::{counted_index, may_run_forward};
use loopglass_schedule::is_plain;

use super::break_up_if;
use crate::planner::Planner;

/// A loop of up to this many iterations may be unrolled, and its guards then vanish anyway.
const MAX_UNROLLED: i64 = 64;

pub fn normalise(planner: &mut Planner, top: VarId) {
    let before = if planner.can_restructure(top) {
        oddities(planner, top)
    } else {
        0
    };
    if before > 0 && planner.may_restructure(top) {
        break_up_if(
            planner,
            top,
            |planner| {
                planner.normalise(
                    top,
                    "each loop counts its index, within bounds and not under guards",
                )
            },
            |planner, nests| {
                nests
                    .iter()
                    .map(|&nest| oddities(planner, nest))
                    .sum::<usize>()
                    < before
            },
        );
    }
}

/// The guards and loops of a nest that `normalise` may rewrite.
fn oddities(planner: &Planner, top: VarId) -> usize {
    let Some((nest, outer)) = planner.locate(top) else {
        return 0;
    };
    let mut count = 0;
    outer.walk(
        std::slice::from_ref(nest),
        &mut |stmt, scope| match &stmt.kind {
            StmtKind::For(for_loop) => {
                count += usize::from(
                    counted_index(planner.kernel(), for_loop, scope).is_some()
                        || may_run_forward(planner.kernel(), for_loop, scope),
                )
            }
            StmtKind::If {
                condition,
                otherwise,
                tail: false,
                ..
            } if otherwise.is_empty() => {
                let condition = scope.expand(condition, &outer);
                let mut loops = scope
                    .loops_within(&outer)
                    .into_iter()
                    .filter(|own| condition.uses(own.var));
                let is_long = loops.any(|own| {
                    own.trip_count()
                        .as_int()
                        .is_none_or(|count| count > MAX_UNROLLED)
                });
                count += usize::from(is_long && is_plain(&condition));
            }
            _ => {}
        },
    );
    count
}
