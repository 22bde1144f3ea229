//! `shift`: renumbers a loop's iterations. `merge` pairs iterations by their numbers, so the loop then runs behind another.
//!
//! ```text
//! shift i by 1:  for i in 0..n { a[i] = b[i] }  =>  for i in 1..n + 1 { a[i - 1] = b[i - 1] }
//! ```

use loopglass_analysis::Linear;
use loopglass_ir::{Diagnostic, Expr, LoopRef};

use super::normalise::count_index;
use crate::editor::{Editor, Outcome};
use crate::inequalities::is_moderate;
use crate::nest::ensure_movable;

/// The longest shift.
const MAX_SHIFT: i64 = 1 << 20;

/// Adds `by` to the variable of each of the loops.
pub fn shift(editor: &mut Editor, target: &LoopRef, by: i64) -> Outcome {
    if !(0..=MAX_SHIFT).contains(&by) {
        return Err(Diagnostic::new(format!(
            "a shift must be from 0 to {MAX_SHIFT}"
        )));
    }
    let loops = editor.find(target)?;
    editor.replace(&loops, &mut |kernel, mut stmt, scope| {
        ensure_movable(kernel, &stmt, "shifted")?;
        let Some(for_loop) = stmt.as_loop_mut() else {
            return Ok(vec![stmt]);
        };
        let has_room = |bound: &Expr| is_moderate(kernel, &Linear::of(bound), scope);
        if !has_room(&for_loop.start) || !has_room(&for_loop.end) {
            return Err(Diagnostic::new(format!(
                "the bounds of `{}` may be too large to shift",
                target.name
            ))
            .help("bound the arguments in them with `where`"));
        }
        count_index(for_loop, &Linear::atom(for_loop.counter()).offset(by));
        Ok(vec![stmt])
    })
}
