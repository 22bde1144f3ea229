//! Maps a band onto a GPU. The plans are tried in order, and the first whose steps are all accepted stands.

mod collective;
mod flat;
mod team;
mod tiles;

use loopglass_ir::{Binding, Method, VarId};
pub use team::in_one_block;

use super::Ambition;
use super::band::{self, Band, Kind};
use super::contraction::Contraction;
use super::planner::{Plan, Planner};
use super::sizes::MOST_SCRATCH;
use super::survey::Survey;

/// The threads that keep a large GPU's memory busy.
const ENOUGH_THREADS: i64 = 1 << 16;
const ENOUGH_BLOCKS: i64 = 256;
const WARP: i64 = 32;
/// The shared memory that every GPU has for a block.
const SURELY_SHARED: i64 = 48 * 1024;

/// `taken` axes of the grid, counted from the last, belong to loops around the band.
pub fn map(planner: &mut Planner, band: Band, taken: u8) {
    let Some(survey) = Survey::new(planner, &band) else { return };
    let (top, ambitious) = (band.axes[0].var, planner.ambition == Ambition::Full);
    if ambitious && taken == 0 && (in_rounds(planner, &band, &survey) || spread_inner_loops(planner, &survey)) {
        return;
    }
    let contraction = Contraction::find(planner, &survey).filter(|_| ambitious && taken == 0);
    let plans: [Plan; _] = [
        &|planner| tiles::contraction(planner, contraction.as_ref()?),
        &|planner| team::down_columns(planner, &survey).filter(|_| ambitious && taken == 0),
        &|planner| team::map(planner, &survey).filter(|_| ambitious),
        &|planner| collective::scan(planner, &survey),
        &|planner| collective::reduction(planner, &survey, ambitious),
        &|planner| tiles::transposition(planner, &survey, taken).filter(|_| ambitious),
        &|planner| tiles::rows(planner, &survey).filter(|_| ambitious),
        &|planner| tiles::stencil(planner, &survey, taken),
        &|planner| flat::collapsed(planner, &survey, ambitious),
        &|planner| flat::uncollapsed(planner, &survey, taken),
    ];
    if planner.take_first(&plans) {
        survey.remark_on_serial_loops(planner);
    } else {
        planner.remark(top, "no mapping of it onto threads could be proved");
        planner.inner_loops(top).into_iter().for_each(|inner| super::schedule_nest(planner, inner, taken));
    }
}

/// A large local, or one whose extent is a size, takes scratch for every turn of a launch. Where that is too much,
/// several launches share the band's turns. Says whether they do.
fn in_rounds(planner: &mut Planner, band: &Band, survey: &Survey) -> bool {
    let (top, inner) = (&band.axes[0], band::volume(&band.axes[1..]).unwrap_or(1));
    let fitting = |bytes: i64| {
        let most = (MOST_SCRATCH / bytes.saturating_mul(inner).max(1)).max(1);
        top.turns.is_some_and(|turns| bytes > 0 && turns > most).then_some(most)
    };
    let Some(mut most) = fitting(survey.scratch_bytes) else { return false };
    // The threads of a team keep what fits in shared memory.
    let mut has_team = false;
    planner.attempt(|planner| {
        has_team = team::map(planner, survey).is_some();
        None::<()>
    });
    if let Some((stmt, _)) = planner.locate(top.var).filter(|_| has_team) {
        let Some(own) = fitting(planner.sizes.scratch_bytes(planner.kernel(), stmt, SURELY_SHARED)) else {
            return false;
        };
        most = own;
    }
    let reason = "the locals of all turns at once would take too much memory";
    let split = planner.attempt(|planner| planner.split(top.var, 1 << most.ilog2(), ["batch", "turn"], reason));
    split.inspect(|&(_, turn)| super::schedule_nest(planner, turn, 0)).is_some()
}

/// If the band has few turns and the loops inside it have many, those get blocks too, in launches of their own.
fn spread_inner_loops(planner: &mut Planner, survey: &Survey) -> bool {
    let Some(turns) = band::volume(&survey.axes).filter(|&turns| turns < ENOUGH_BLOCKS) else { return false };
    let is_long = |team: &super::survey::Team| {
        band::volume(&team.axes).is_none_or(|own| own >= 8192 && own.saturating_mul(turns) >= ENOUGH_THREADS)
    };
    if !survey.teams.iter().any(is_long)
        || survey.deep_reduction(planner, ENOUGH_BLOCKS).is_some()
        || survey.axes.iter().any(|axis| axis.method() == Some(Method::Scan))
    {
        return false;
    }
    let inner = planner.inner_loops(survey.innermost);
    let bound = planner.attempt(|planner| {
        if survey.axes.iter().any(|axis| axis.kind != Kind::Parallel) {
            return None;
        }
        let rows = join(planner, &band::vars(&survey.axes), "")?;
        planner.bind(rows, Binding::Block(2), "too few turns to fill the device, so the loops inside get blocks too")
    });
    if bound.is_none() {
        survey.axes.iter().for_each(|axis| planner.remark(axis.var, "the loops inside it have far more turns"));
    }
    inner.into_iter().for_each(|inner| super::schedule_nest(planner, inner, 1));
    true
}

/// Puts loops in this order and makes one loop of them.
fn join(planner: &mut Planner, vars: &[VarId], reason: &str) -> Option<VarId> {
    planner.reorder(vars, "the last runs along memory")?;
    planner.collapse(vars, reason)
}

/// Binds loops that stand in order to the grid's axes from `first` on, the innermost to the lowest.
fn bind_outer(planner: &mut Planner, vars: &[VarId], first: u8, taken: u8) -> Option<()> {
    let free = usize::from(3 - taken - first.min(3 - taken));
    let mut vars = vars.to_vec();
    if vars.len() > free {
        let joined =
            planner.collapse(vars.get(..vars.len() + 1 - free).filter(|_| free > 0)?, "the grid has three axes")?;
        vars.splice(..vars.len() + 1 - free, [joined]);
    }
    vars.iter().rev().zip(first..).try_for_each(|(&var, axis)| planner.bind(var, Binding::Block(axis), ""))
}
