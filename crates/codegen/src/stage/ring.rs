//! `stage .. ahead`: fetches a tile some turns before it is needed.

use loopglass_analysis::{Prover, Scope, Site};
use loopglass_ir::{
    Access, ArrayId, Diagnostic, Expr, Kernel, Loop, Memory, Op, Scalar, Space, Span, Stmt, StmtKind, walk,
};

use super::tile::Tile;
use crate::job::Outcome;

pub fn may_fetch_ahead<'a>(
    kernel: &Kernel,
    sites: &[Site],
    turns: Option<(&'a Loop, &Scope)>,
    combines: Option<Op>,
) -> Outcome<&'a Loop> {
    let name = &kernel[sites[0].access.array].name;
    let Some((turns, scope)) = turns.filter(|(turns, _)| turns.binding.is_none() && combines.is_none()) else {
        return Err(Diagnostic::new("`ahead` needs a sequential loop, and an array that it reads"));
    };
    let writer = sites
        .iter()
        .find(|site| site.writes)
        .filter(|_| Prover(kernel).across(turns, scope, sites, |a, _| a.writes).is_some());
    match writer {
        Some(site) => {
            Err(Diagnostic::new(format!("`{name}` cannot be fetched ahead: a turn may use what an earlier one wrote"))
                .label(site.access.span, "written here"))
        }
        None => Ok(turns),
    }
}

/// The number of the current turn, counted from 0 in the order in which they run.
pub fn turn_number(turns: &Loop) -> Expr {
    let steps = turns.steps();
    if turns.reverse { turns.trips().offset(-1).minus(&steps) } else { steps }
}

/// The tiles of one loop that are fetched ahead. Those in shared memory are rings, filled by asynchronous copies in one
/// batch a turn; those in registers shift down by one slot each turn.
#[derive(Default)]
pub struct Ring {
    before: Vec<Stmt>,
    /// The fetches for each of the first turns, and those that every turn starts.
    first: Vec<Vec<Stmt>>,
    each_turn: Vec<Stmt>,
    /// The least number of turns that an asynchronous copy is ahead.
    least: Option<i64>,
}

impl Ring {
    pub fn add(
        &mut self,
        kernel: &mut Kernel,
        tile: &Tile,
        copy: ArrayId,
        turns: &Loop,
        scope: &Scope,
        start: &mut Vec<Stmt>,
    ) {
        let (ahead, span, in_registers) = (tile.stage.ahead, kernel[copy].span, tile.stage.memory == Memory::Registers);
        let global = matches!(kernel[tile.array].space, Space::Argument(_) | Space::Scratch);
        let asynchronous = !in_registers && global && kernel[copy].ty.bytes() >= 4;
        // Where the window lies inside the array in every turn, it does so in the turn that is fetched.
        let fetch = |kernel: &mut Kernel, turn: &Expr, slot: Expr| {
            let placeholder = Expr::index(kernel.temp("slot", Scalar::I64));
            let mut body =
                tile.fetch(kernel, copy, std::slice::from_ref(&placeholder), &tile.window, scope, asynchronous);
            walk::substitute(&mut body, turns.var, &turns.value_at(turn));
            walk::rewrite_exprs(&mut body, &mut |part| (*part == placeholder).then(|| slot.clone()));
            Stmt::when(turn.below(&turns.trips()), body, span)
        };
        self.before.push(Stmt::declare(copy, span));
        self.first.resize(self.first.len().max(ahead as usize), Vec::new());
        for turn in 0..ahead {
            self.first[turn as usize].push(fetch(kernel, &Expr::int(turn), Expr::int(turn + i64::from(in_registers))));
        }
        let later = turn_number(turns).offset(ahead);
        if !in_registers {
            self.each_turn.push(fetch(kernel, &later, later.modulo(&Expr::int(ahead + 1))));
            self.least =
                if asynchronous { Some(self.least.map_or(ahead, |least| least.min(ahead))) } else { self.least };
            return;
        }
        for slot in 0..ahead {
            start.extend(tile.visit(kernel, span, &mut |kernel, places| {
                let at = |slot: i64| Access::new(copy, tile.indices(&[Expr::int(slot)], &places), span);
                vec![Stmt::store(at(slot), kernel.load(Access { speculative: true, ..at(slot + 1) }))]
            }));
        }
        start.push(fetch(kernel, &later, Expr::int(ahead)));
    }

    /// Puts the fetches at the top of the loop's body, and gives what stands before the loop.
    pub fn finish(mut self, body: &mut Vec<Stmt>) -> Vec<Stmt> {
        let plain = |kind: StmtKind| Stmt::new(kind, Span::NONE);
        let batches = self.least.unwrap_or(0) as usize;
        // The turns past the shortest ring's reach go into the first batch, so that one count serves all rings.
        let late: Vec<Stmt> = self.first.drain(batches.min(self.first.len())..).flatten().collect();
        self.before.extend(late);
        for batch in self.first {
            self.before.extend(batch.into_iter().chain([plain(StmtKind::Commit)]));
        }
        if batches > 0 {
            self.each_turn.splice(0..0, [plain(StmtKind::Await(batches as u32 - 1)), plain(StmtKind::Barrier)]);
            self.each_turn.push(plain(StmtKind::Commit));
        }
        body.splice(0..0, self.each_turn);
        self.before
    }
}
