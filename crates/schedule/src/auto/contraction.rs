//! Recognises a contraction: two parallel loops around a third, with operands that each leave one of the two out.
//!
//! A matrix product is the plainest; distances between two sets of points and min-plus products have the same shape.
//! Each operand is used by a whole row or column of results, which tiles turn into fewer loads.

use loopglass_ir::{ArrayId, VarId, walk};

use super::band::{Axis, Kind};
use super::planner::Planner;
use super::survey::Survey;
use super::traffic::{Stride, Touch};

/// Shorter loops leave too little to re-use.
const LEAST_TURNS: i64 = 32;

pub struct Contraction {
    /// The band's other loops, outermost first.
    pub batch: Vec<VarId>,
    pub rows: VarId,
    pub columns: VarId,
    pub depth: VarId,
    /// The turns of the rows, of the columns and of the whole band, if the scheduler may know them.
    pub height: Option<i64>,
    pub width: Option<i64>,
    pub volume: Option<i64>,
    /// The operands that do not change along a row, and those that do not change down a column.
    pub left: Vec<ArrayId>,
    pub right: Vec<ArrayId>,
    /// Whether the right operands run along the depth in memory, rather than along the columns.
    pub right_is_turned: bool,
    /// What the depth loop updates, and whether it is declared inside the band.
    pub results: Vec<(ArrayId, bool)>,
    pub element_bytes: i64,
}

impl Contraction {
    pub fn find(planner: &Planner, survey: &Survey) -> Option<Contraction> {
        let (kernel, (columns, others)) = (planner.kernel(), survey.axes.split_last()?);
        let [depth] = planner.inner_loops(survey.innermost)[..] else { return None };
        let (stmt, scope) = planner.locate(depth)?;
        let turns = stmt.as_loop()?;
        let steady = !scope.expand(&turns.trips(), &Default::default()).any(&mut |part| {
            part.as_load().is_some() || part.as_var().is_some_and(|var| survey.axes.iter().any(|axis| axis.var == var))
        });
        let is_long = |axis: &Axis| axis.kind == Kind::Parallel && axis.is_at_least(LEAST_TURNS);
        let deep = planner.sizes.turns(kernel, turns, &scope).is_none_or(|turns| turns >= LEAST_TURNS / 2);
        if !steady
            || !deep
            || !is_long(columns)
            || walk::breaks(&turns.body)
            || !super::band::outermost_loops(&turns.body).is_empty()
        {
            return None;
        }
        let operands: Vec<&Touch> = survey
            .global()
            .filter(|touch| touch.lies_in(depth) && touch.stride(kernel, depth) != Stride::Same)
            .collect();
        let moves = |touch: &Touch, var: VarId| touch.stride(kernel, var) != Stride::Same;
        let regular = |touch: &&Touch| !touch.site.writes && !touch.indices.iter().any(|index| index.has_load());
        let rows = others.iter().rev().filter(|axis| is_long(axis)).find(|rows| {
            let (left, right) = (|touch: &&Touch| moves(touch, rows.var), |touch: &&Touch| moves(touch, columns.var));
            operands.iter().any(left)
                && operands.iter().any(right)
                && !operands.iter().any(|touch| left(touch) && right(touch))
        })?;
        let side = |var: VarId| {
            let mut arrays: Vec<ArrayId> =
                operands.iter().filter(|touch| moves(touch, var)).map(|touch| touch.array()).collect();
            arrays.dedup();
            // A copy would have to span all that lies between two rows.
            let on_this_side = |touch: &&&Touch| moves(touch, var);
            arrays.retain(|&array| {
                operands.iter().filter(on_this_side).filter(|touch| touch.array() == array).count() == 1
            });
            arrays
        };
        let (mut results, mut own) = (Vec::new(), Vec::new());
        walk::each(&turns.body, &mut |stmt| {
            own.extend(stmt.declares());
            results.extend(stmt.target().map(|target| target.array).filter(|array| !own.contains(array)));
        });
        results.sort();
        results.dedup();
        let (band, _) = planner.locate(survey.innermost)?;
        let is_local = |array: ArrayId| band.any(&mut |stmt| stmt.declares() == Some(array));
        let single =
            |&array: &ArrayId| kernel[array].extents.is_empty() || survey.global().any(|touch| touch.array() == array);
        (operands.iter().all(regular) && operands.len() <= 4 && results.len() == 1 && results.iter().all(single)).then(
            || Contraction {
                batch: others.iter().map(|axis| axis.var).filter(|&var| var != rows.var).collect(),
                rows: rows.var,
                columns: columns.var,
                depth,
                height: rows.turns,
                width: columns.turns,
                volume: super::band::volume(&survey.axes),
                left: side(rows.var),
                right: side(columns.var),
                right_is_turned: operands
                    .iter()
                    .any(|touch| moves(touch, columns.var) && touch.stride(kernel, depth).is_near()),
                element_bytes: results.iter().map(|&array| kernel[array].ty.bytes() as i64).max().unwrap_or(4),
                results: results.iter().map(|&array| (array, is_local(array))).collect(),
            },
        )
    }
}
