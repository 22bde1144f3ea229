//! Follows the host's program, and adds up its launches, fills and waits.

use std::collections::{BTreeMap, BTreeSet};

use loopglass_ir::{
    ArrayId, Expr, ExprKind, LaunchId, Loop, Op, Order, Stmt, StmtKind, VarId, walk,
};
use rustc_hash::FxHashMap;

use super::arithmetic::on_integers;
use super::time::{self, Timing, USABLE_L2};
use super::values::Lanes;
use super::warp::Setting;
use super::{Bottleneck, Compiled, Context, LaunchCost, Prediction};

/// The value assumed of an integer that only data can tell, and the iterations of a loop that runs to one.
const UNKNOWN: i64 = 16;
/// A launch that runs this often makes its call one of many launches, which the runtime replays as a graph.
const MIN_REPLAYED_RUNS: f64 = 8.0;
/// Where a loop is sampled whose iterations differ. These two points integrate a cubic exactly.
const GAUSS_POINTS: [f64; 2] = [0.211, 0.789];

pub fn run(cx: &Context, compiled: &[Compiled]) -> Prediction {
    let facts = &cx.workload.facts;
    let mut waits = false;
    walk::each_access(&cx.program.kernel.body, &mut |_, _| waits = true);
    let mut host = Host {
        cx,
        compiled,
        vars: facts
            .values
            .iter()
            .map(|(&var, &value)| (var, value))
            .collect(),
        lengths: FxHashMap::default(),
        bytes: cx.workload.argument_bytes,
        waits,
        seconds: 0.0,
        launches: BTreeMap::new(),
    };
    // Each argument goes to constant memory once in a call.
    let constants: BTreeSet<_> = cx
        .program
        .launches
        .iter()
        .flat_map(|launch| &launch.constants)
        .collect();
    host.seconds += constants.len() as f64 * cx.machine.rates.launch_seconds;
    for stride in &cx.program.strides {
        if let Order::Strided(actual) = facts.layout(stride.array).order {
            host.vars.insert(stride.var, actual[stride.axis]);
        }
    }
    for (array, _) in cx.program.kernel.array_params() {
        host.measure(array);
    }
    host.block(&cx.program.kernel.body, 1.0, true);
    Prediction {
        seconds: host.seconds,
        launches: host.launches.into_values().collect(),
    }
}

struct Host<'a> {
    cx: &'a Context<'a>,
    compiled: &'a [Compiled],
    vars: FxHashMap<VarId, i64>,
    lengths: FxHashMap<ArrayId, f64>,
    /// The bytes of the arguments and of the scratch so far.
    bytes: f64,
    /// Whether the host reads a result anywhere, so that a call cannot be a graph.
    waits: bool,
    seconds: f64,
    launches: BTreeMap<u32, LaunchCost>,
}

impl Host<'_> {
    /// The value of an integer, unless it depends on data other than the bounds of a loop's pieces.
    fn value(&self, expr: &Expr) -> Option<i64> {
        match expr.kind() {
            _ if expr.ty().is_float() => None,
            ExprKind::Const(value) => Some(value.as_int() as i64),
            ExprKind::Var(var) => self.vars.get(var).copied(),
            ExprKind::Load(load) => {
                let used = self
                    .cx
                    .workload
                    .index_arrays
                    .get(&load.array)
                    .filter(|used| used.ascends)?;
                let pieces = (self.lengths.get(&load.array)? - 1.0).max(1.0);
                Some(
                    (self.value(load.indices.first()?)? as f64 * used.range as f64 / pieces) as i64,
                )
            }
            ExprKind::Op(Op::Failed { .. }, _) => Some(0),
            ExprKind::Op(op, operands) => {
                let lanes: Option<Vec<Lanes>> = operands
                    .iter()
                    .map(|operand| self.value(operand).map(Lanes::Same))
                    .collect();
                Some(on_integers(*op, &lanes?).at(0))
            }
        }
    }

    /// Notes an array's length, and gives its bytes.
    fn measure(&mut self, array: ArrayId) -> f64 {
        let entry = &self.cx.program.kernel[array];
        let length = entry
            .extents
            .iter()
            .map(|extent| self.value(extent).unwrap_or(UNKNOWN).max(0) as f64)
            .product();
        self.lengths.insert(array, length);
        length * entry.ty.bytes() as f64
    }

    fn clear(&mut self, bytes: f64, runs: f64) {
        let rates = &self.cx.machine.rates;
        self.seconds += runs * (rates.launch_seconds / 2.0 + bytes / rates.dram_bandwidth);
    }

    /// Statements that run `runs` times. With `spread`, a loop may be sampled more than once.
    fn block(&mut self, body: &[Stmt], runs: f64, spread: bool) {
        for stmt in body {
            stmt.accesses(|access, _| {
                // The host keeps a copy of what cannot change.
                let is_kept = self.cx.program.kernel[access.array].is_read_only();
                self.seconds +=
                    if is_kept { 1.0 } else { runs } * self.cx.machine.rates.wait_seconds
            });
            match &stmt.kind {
                StmtKind::Let { var, value } => match self.value(value) {
                    Some(value) => _ = self.vars.insert(*var, value),
                    None => _ = self.vars.remove(var),
                },
                StmtKind::Declare { array, zeroed } => {
                    let is_new = !self.lengths.contains_key(array);
                    let bytes = self.measure(*array);
                    if is_new {
                        self.bytes += bytes;
                    }
                    if *zeroed {
                        self.clear(bytes, runs);
                    }
                }
                StmtKind::Clear(array) => {
                    let bytes = self.measure(*array);
                    self.clear(bytes, runs);
                }
                StmtKind::For(for_loop) => self.for_loop(for_loop, runs, spread),
                StmtKind::While { body, .. } => self.block(body, runs * UNKNOWN as f64, spread),
                StmtKind::If {
                    condition,
                    then,
                    otherwise,
                    ..
                } => {
                    let is_launch = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Launch(_));
                    let is_likely =
                        says_they_differ(condition) && walk::any(then, &mut |stmt| is_launch(stmt));
                    let holds = self.value(condition).or(is_likely.then_some(1));
                    if holds != Some(0) {
                        self.block(then, runs, spread);
                    }
                    if holds.is_none_or(|holds| holds == 0) {
                        self.block(otherwise, runs, spread);
                    }
                }
                StmtKind::Launch(id) => self.launch(*id, runs),
                _ => {}
            }
        }
    }

    fn for_loop(&mut self, for_loop: &Loop, runs: f64, spread: bool) {
        let start = self.value(&for_loop.start).unwrap_or(0);
        let count = self.value(&for_loop.trip_count()).unwrap_or(UNKNOWN);
        if count <= 0 {
            return;
        }
        let mut differs = false;
        walk::each_expr(&for_loop.body, &mut |part| {
            differs |= part.as_var() == Some(for_loop.var)
        });
        walk::each(&for_loop.body, &mut |stmt| {
            if let StmtKind::Launch(id) = stmt.kind {
                let launch = &self.cx.program[id];
                differs |= launch.scalars.contains(&for_loop.var)
                    || launch
                        .grid
                        .iter()
                        .any(|axis| axis.extent.uses(for_loop.var));
            }
        });
        let points: &[f64] = if differs && spread && count > 1 {
            &GAUSS_POINTS
        } else {
            &[0.5]
        };
        for point in points {
            let iteration = (point * count as f64) as i64;
            self.vars.insert(
                for_loop.var,
                start.saturating_add(iteration.saturating_mul(for_loop.step)),
            );
            self.block(
                &for_loop.body,
                runs * count as f64 / points.len() as f64,
                spread && points.len() == 1,
            );
        }
    }

    fn launch(&mut self, id: LaunchId, runs: f64) {
        let launch = &self.cx.program[id];
        let grid: Vec<i64> = launch
            .grid
            .iter()
            .map(|axis| self.value(&axis.extent).unwrap_or(UNKNOWN))
            .collect();
        if grid.iter().any(|&extent| extent <= 0) {
            return;
        }
        let scalars: Vec<(VarId, i64)> = launch
            .scalars
            .iter()
            .map(|var| (*var, self.vars.get(var).copied().unwrap_or(UNKNOWN)))
            .collect();
        let fits_l2 = self.bytes <= USABLE_L2 * self.cx.machine.rates.l2_bytes;
        let setting = Setting {
            cx: self.cx,
            lengths: &self.lengths,
            fits_l2,
            is_replayed: runs >= MIN_REPLAYED_RUNS && !self.waits,
        };
        let Timing {
            seconds,
            floor_seconds,
            registers,
            threads,
            parts,
        } = time::launch(
            &setting,
            launch,
            &scalars,
            &grid,
            self.compiled.get(id.0 as usize),
        );
        self.seconds += runs * seconds;
        let cost = self.launches.entry(id.0).or_insert(LaunchCost {
            launch: id,
            runs: 0.0,
            seconds: 0.0,
            floor_seconds: 0.0,
            bottleneck: Bottleneck::Launches,
            registers,
            threads: 0.0,
            parts: Vec::new(),
        });
        // The sample that takes longest speaks for the launch.
        if runs * seconds >= cost.seconds {
            let largest = parts.iter().max_by(|a, b| a.1.total_cmp(&b.1));
            cost.bottleneck = largest.map_or(Bottleneck::Launches, |part| part.0);
            cost.parts = parts;
        }
        cost.runs += runs;
        cost.seconds += runs * seconds;
        cost.floor_seconds += runs * floor_seconds;
        cost.threads = cost.threads.max(threads);
    }
}

/// Whether a condition only says that some integers differ. Those that the model cannot know are taken to.
fn says_they_differ(condition: &Expr) -> bool {
    match condition.as_op() {
        Some((Op::And, parts)) => parts.iter().all(says_they_differ),
        Some((Op::Ne, [a, _])) => a.ty().is_integer(),
        _ => false,
    }
}
