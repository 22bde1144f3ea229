//! One thread for each turn of the band, or for a few turns.

use loopglass_analysis::{Site, window};
use loopglass_ir::{ArrayId, Binding, Memory, Method, Unroll, VarId};

use super::super::band;
use super::super::planner::Planner;
use super::super::survey::Survey;
use super::super::traffic::Stride;
use super::{bind_outer, join};

/// The bytes of loads that each thread needs under way for memory to be busy.
const IN_FLIGHT: f64 = 16.0;
/// Past this many operations a turn hides its own latency.
pub const LIGHT: f64 = 200.0;
/// The operations in a turn of a long loop that are worth unrolling.
const MOST_UNROLLED: f64 = 16384.0;
/// A table that all threads read is copied to shared memory if one turn of a loop reads this much of it.
const TABLE_BYTES: std::ops::RangeInclusive<i64> = 256..=16 * 1024;

/// The turns that each thread should take, to have enough loads under way.
pub fn turns_a_thread(planner: &mut Planner, survey: &Survey, least: i64) -> i64 {
    if survey.has_long_loop {
        return 1;
    }
    let loaded = survey.bytes_loaded(planner.kernel());
    let wanted = if survey.work > LIGHT {
        1.0
    } else if loaded == 0.0 {
        4.0
    } else {
        (IN_FLIGHT / loaded).ceil()
    };
    let least = if survey.work > 4.0 * LIGHT { 1 } else { least };
    planner.choose("TURNS", ((wanted as u64).next_power_of_two() as i64).clamp(least, 8), &[1, 2, 4, 8]).max(1)
}

pub fn collapsed(planner: &mut Planner, survey: &Survey, ambitious: bool) -> Option<VarId> {
    if survey.method().is_some() {
        return None;
    }
    let tables = if ambitious { shared_tables(planner, survey) } else { Vec::new() };
    // Long-lived blocks spread more evenly over the device if they are small.
    let usual = if !tables.is_empty() {
        64
    } else if survey.has_long_loop {
        128
    } else {
        256
    };
    // An idle thread takes scratch too.
    let busy = band::volume(&survey.axes).filter(|_| survey.scratch_bytes > 0);
    let usual = busy.map_or(usual, |turns| (turns.clamp(1, usual) as u64).next_power_of_two() as i64);
    let threads = planner.choose("THREADS", usual, &[32, 64, 128, 160, 256, 512]);
    let turns = turns_a_thread(planner, survey, 1);
    let all = join(planner, &band::vars(&survey.axes), "one index for all threads, whatever the shape")?;
    let (blocks, threads) = share_out(planner, all, threads, turns)?;
    planner.bind(blocks, Binding::Block(0), "")?;
    planner.bind(threads, Binding::Thread(0), &along_reason(planner, survey))?;
    for at in tables.iter().map(|table| table.1).collect::<std::collections::BTreeSet<_>>() {
        for inner in planner.inner_loops(at) {
            let (stmt, scope) = planner.locate(inner)?;
            let constant = !stmt.any(&mut |stmt| stmt.as_loop().is_some_and(|turns| turns.trips().as_int().is_none()));
            let work = planner.sizes.work(planner.kernel(), std::slice::from_ref(stmt), &scope);
            if constant && work <= MOST_UNROLLED && planner.choose("UNROLL", 1, &[0]) == 1 {
                planner.unroll(inner, Unroll::Fully, "all of a turn's loads are under way at once")?;
            }
        }
    }
    for (array, at) in tables {
        let ahead = planner.choose("AHEAD", 1, &[0, 1, 2]);
        planner.stage(array, at, Memory::Shared, [0, ahead], "every thread reads all of this part")?;
    }
    Some(blocks)
}

pub fn along_reason(planner: &Planner, survey: &Survey) -> String {
    let along = survey.along().var;
    let near = |touch: &&super::super::traffic::Touch| touch.stride(planner.kernel(), along).is_near();
    match survey.global().filter(near).max_by(|a, b| a.bytes().total_cmp(&b.bytes())) {
        Some(touch) => {
            format!("`{}` runs along `{}` in memory", planner.name(along), planner.kernel()[touch.array()].name)
        }
        None => String::new(),
    }
}

/// Cuts a loop into one over blocks and one over threads, with `turns` unrolled turns a thread, a block's width apart.
pub fn share_out(planner: &mut Planner, var: VarId, threads: i64, turns: i64) -> Option<(VarId, VarId)> {
    if turns == 1 {
        return planner.split(var, threads, ["block", "thread"], "");
    }
    let (blocks, tile) = planner.split(var, threads * turns, ["block", "tile"], "")?;
    let (own, threads) = planner.split(tile, threads, ["turn", "thread"], "")?;
    planner.unroll(own, Unroll::Fully, &format!("{turns} turns' loads are under way at once"))?;
    Some((blocks, threads))
}

/// For a nest that cannot be collapsed, such as a triangle: each loop has an axis of the grid.
pub fn uncollapsed(planner: &mut Planner, survey: &Survey, taken: u8) -> Option<VarId> {
    if survey.method() == Some(Method::Scan) {
        return None;
    }
    band::free_accumulations(planner, &survey.axes)?;
    let mut vars = band::vars(&survey.axes);
    planner.reorder(&vars, "the last runs along memory")?;
    let threads = planner.choose("THREADS", 128, &[64, 128, 256]);
    let (blocks, threads) = planner.split(vars.pop()?, threads, ["block", "thread"], "")?;
    bind_outer(planner, &vars, 1, taken)?;
    planner.bind(blocks, Binding::Block(0), "")?;
    planner.bind(threads, Binding::Thread(0), &along_reason(planner, survey))?;
    Some(blocks)
}

/// The read-only arrays of which all threads read the same part in each turn of a long loop, with that loop.
fn shared_tables(planner: &Planner, survey: &Survey) -> Vec<(ArrayId, VarId)> {
    let (kernel, mut tables) = (planner.kernel(), Vec::new());
    let is_uniform = |array: ArrayId| {
        let mut touches = survey.global().filter(|touch| touch.array() == array);
        kernel[array].is_read_only()
            && touches.all(|touch| survey.axes.iter().all(|axis| touch.stride(kernel, axis.var) == Stride::Same))
    };
    for var in planner.few_inner_loops(survey.innermost).into_iter().filter(|_| survey.has_long_loop) {
        let Some((turns, scope)) = planner.locate(var).and_then(|(stmt, scope)| Some((stmt.as_loop()?, scope))) else {
            continue;
        };
        let own = |part: &loopglass_ir::Expr| {
            part.as_load().is_some() || part.as_var().is_some_and(|var| !kernel[var].is_input())
        };
        if turns.trips().as_int().is_some()
            || scope.expand(&turns.trips(), &Default::default()).any(&mut |part| own(part))
            || loopglass_ir::walk::breaks(&turns.body)
        {
            continue;
        }
        let (inside, mut sites) = (scope.in_loop(turns), Vec::new());
        inside.walk(&turns.body, &mut |stmt, scope| {
            Site::collect_if(stmt, scope, &|array| kernel[array].intent().is_some(), &mut sites)
        });
        sites.sort_by_key(|site| site.access.array);
        for sites in
            sites.chunk_by(|a, b| a.access.array == b.access.array).filter(|sites| is_uniform(sites[0].access.array))
        {
            let array = sites[0].access.array;
            let elements = window(kernel, sites, &inside, &[])
                .iter()
                .try_fold(1i64, |all, extent| all.checked_mul(extent.length.as_int()?));
            let reads: f64 = survey
                .global()
                .filter(|touch| touch.array() == array && touch.lies_in(var))
                .map(|touch| touch.count)
                .sum();
            let reads = reads / planner.sizes.likely_turns(kernel, turns, &scope).max(1) as f64;
            let suits = |elements: i64| {
                TABLE_BYTES.contains(&elements.saturating_mul(kernel[array].ty.bytes() as i64))
                    && reads * 2.0 >= elements as f64
            };
            if tables.len() < 2 && elements.is_some_and(suits) {
                tables.push((array, var));
            }
        }
    }
    tables
}
