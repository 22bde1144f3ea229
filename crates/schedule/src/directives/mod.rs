//! One file for each directive.

pub mod assume;
pub mod bind;
pub mod collapse;
pub mod contract;
pub mod cut;
pub mod decouple;
pub mod distribute;
pub mod expand;
pub mod fission;
pub mod inline;
pub mod limit;
pub mod merge;
pub mod normalise;
pub mod private;
pub mod recurrence;
pub mod reduce;
pub mod reorder;
pub mod shift;
pub mod shrink;
pub mod snapshot;
pub mod split;
pub mod stage;
pub mod tighten;
pub mod unroll;
pub mod version;
pub mod wavefront;
pub mod window;

use loopglass_analysis::{Prover, Scope};
use loopglass_ir::{Kernel, Stmt};

use crate::editor::Outcome;
use crate::sink::{Goal, Sink, inversion};

/// Moves a loop toward its goals, unless that reverses a dependence. `what` says what would then be refused.
fn move_inward(
    kernel: &mut Kernel,
    stmt: Stmt,
    scope: &Scope,
    goal: &dyn Fn(&Stmt) -> Option<Goal>,
    what: &str,
) -> Outcome<Vec<Stmt>> {
    let Some(for_loop) = stmt.as_loop() else {
        return Ok(vec![stmt]);
    };
    let header = for_loop.around(Vec::new());
    let free = Prover(kernel).carried(for_loop, scope, true).is_none();
    let moved = Sink { goal, lanes: false }.apply(kernel, stmt, scope)?;
    match (!free)
        .then(|| inversion(kernel, &header, &moved, scope))
        .flatten()
    {
        Some(dependence) => Err(crate::refusal::dependence(kernel, what, &dependence)),
        None => Ok(moved),
    }
}
