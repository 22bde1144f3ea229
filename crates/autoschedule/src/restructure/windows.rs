//! Keeps a band of an array in registers, where a sequential loop updates each element many times on its way past it.

use loopglass_analysis::{Linear, Scope};
use loopglass_ir::{ArrayId, DeviceKind, Loop, Op, Unroll, VarId, walk};
use loopglass_schedule::directives::tighten::alternatives;
use loopglass_schedule::directives::window::Slide;

use super::is_sequential;
use crate::planner::Planner;

/// A shorter window saves too little, and the registers do not hold one of more bytes.
const MIN_LENGTH: i64 = 4;
const MAX_BYTES: i64 = 512;
/// The loads that are in flight, and the iterations that are unrolled so that the window slides without copies.
const AHEAD: i64 = 6;
const GROUP: i64 = 12;
/// An iteration with more loops than this is left as it is.
const MAX_LOOPS: usize = 4;

/// Gives windows to the sequential loops directly inside an iteration of `var`.
pub fn slide(planner: &mut Planner, var: VarId) {
    let loops = planner.inner_loops(var);
    // A core's lanes would copy the window in each step, which costs more than its first cache does.
    if planner.device() != DeviceKind::Gpu || loops.len() > MAX_LOOPS {
        return;
    }
    for inner in loops {
        let Some((array, length)) = sliding_array(planner, inner) else {
            continue;
        };
        if planner.may_restructure(inner) && is_sequential(planner, inner) {
            planner.attempt(|planner| {
                let pieces = cut_off_ends(planner, inner)?;
                let mut has_one = false;
                for piece in pieces {
                    has_one |= planner
                        .attempt(|planner| give_window(planner, piece, array, length))
                        .is_some();
                }
                has_one.then_some(())
            });
        }
    }
}

/// The array that a long loop writes within a window, and that a loop inside it runs along.
fn sliding_array(planner: &Planner, var: VarId) -> Option<(ArrayId, i64)> {
    let kernel = planner.kernel();
    let (stmt, scope) = planner.locate(var)?;
    let for_loop = stmt
        .as_loop()
        .filter(|own| walk::loop_depth(&own.body) == 1 && !walk::breaks(&own.body))?;
    let steps = planner.sizes.trip_count(kernel, for_loop, &scope);
    let mut written = Vec::new();
    walk::each(&for_loop.body, &mut |stmt| {
        written.extend(stmt.target().map(|target| target.array))
    });
    written.dedup();
    written
        .into_iter()
        .filter(|&array| kernel[array].len().is_none_or(|len| len > MAX_BYTES))
        .take(MAX_LOOPS)
        .find_map(|array| {
            let length = Slide::of(kernel, for_loop, &scope, array)?.length;
            let suits =
                length >= MIN_LENGTH && length * kernel[array].ty.bytes() as i64 <= MAX_BYTES;
            (suits && steps.is_none_or(|steps| steps >= 2 * length)).then_some((array, length))
        })
}

/// Where the band leaves the matrix: the value of the loop's variable at which an inner loop's bound changes its form.
fn turning_point(for_loop: &Loop, scope: &Scope) -> Option<Linear> {
    let mut found = None;
    scope
        .in_loop(for_loop)
        .walk(&for_loop.body, &mut |stmt, inside| {
            let Some(inner) = stmt.as_loop() else {
                return;
            };
            for (bound, op) in [(&inner.start, Op::Max), (&inner.end, Op::Min)] {
                if let [first, second] = &alternatives(&inside.expand(bound, scope), op)[..] {
                    let (own, rest) = Linear::of(first)
                        .minus(&Linear::of(second))
                        .partition(|atom, _| atom.as_var() == Some(for_loop.var));
                    let sign = own.coefficient(for_loop.var);
                    if sign.abs() == 1 && found.is_none() {
                        found = Some(rest.scaled(-sign));
                    }
                }
            }
        });
    found
}

/// Cuts a loop until the loops inside each piece have plain bounds.
fn cut_off_ends(planner: &mut Planner, var: VarId) -> Option<Vec<VarId>> {
    let mut pending = vec![var];
    let mut pieces = Vec::new();
    while let Some(piece) = pending.pop() {
        let (stmt, scope) = planner.locate(piece)?;
        match turning_point(stmt.as_loop()?, &scope) {
            Some(_) if pending.len() + pieces.len() >= MAX_LOOPS => return None,
            Some(position) => {
                let reason = "the band has its full width on one side of this";
                let halves =
                    planner.break_up(piece, |planner| planner.cut(piece, &position, reason))?;
                (halves.len() == 2).then_some(())?;
                pending.extend(halves);
            }
            None => pieces.push(piece),
        }
    }
    Some(pieces)
}

fn give_window(planner: &mut Planner, var: VarId, array: ArrayId, length: i64) -> Option<()> {
    let runs_ahead = planner
        .trip_count(var)
        .is_none_or(|steps| steps > 2 * length);
    planner.window(
        array,
        var,
        if runs_ahead { AHEAD } else { 0 },
        "each element is updated many times while the loop passes it",
    )?;
    for inner in planner.inner_loops(var) {
        // Registers need constant indices, which unrolling gives if the loop starts at a fixed place in the window.
        let for_loop = planner.locate(inner)?.0.as_loop()?;
        let first = for_loop.value_at(&loopglass_ir::Expr::int(0));
        let mut is_fixed = true;
        walk::each_access(&for_loop.body, &mut |access, _| {
            let is_window = access.array.index() + 1 == planner.kernel().arrays.len();
            is_fixed &= !is_window
                || Linear::of(&access.indices[0].substitute(inner, &first))
                    .as_constant()
                    .is_some();
        });
        is_fixed.then_some(())?;
        planner.unroll(inner, Unroll::Fully, "")?;
    }
    if runs_ahead {
        let (_, members) = planner.split(var, GROUP, ["group", "member"], "")?;
        planner.unroll(members, Unroll::Fully, "the window slides without copies")?;
    }
    Some(())
}
