//! What the scheduler may know of how long loops are.
//!
//! A constant length is always known. The sizes of a launch count only if it is large: small launches, which take
//! microseconds under any schedule, all share one compiled form.

use loopglass_analysis::{Bounds, Ranges, Scope};
use loopglass_ir::{Array, Expr, Facts, Kernel, Loop, Stmt, StmtKind, walk};

/// The operations from which a launch is large.
const LARGE: f64 = (1 << 24) as f64;
/// The turns assumed of a loop that runs to a size, and of one whose end is read from data.
const USUAL_TURNS: i64 = 256;
const USUAL_DATA_TURNS: i64 = 16;
/// The operations of the lightest turn that has a local array.
const LEAST_TURN: f64 = 8.0;
/// A local above this size is not even kept on a GPU thread's stack.
pub const MOST_OWN_BYTES: i64 = 4096;
/// A larger local array is never made private, since every turn that runs at once would need a copy.
pub const MOST_PRIVATE_BYTES: i64 = 64 * 1024;
/// The global scratch that the locals of one launch may take.
pub const MOST_SCRATCH: i64 = 2 << 30;

pub struct Sizes {
    /// The sizes, if they count.
    ranges: Option<Ranges>,
}

impl Sizes {
    pub fn new(kernel: &Kernel, facts: &Facts) -> Sizes {
        if facts.values.is_empty() {
            return Sizes { ranges: None };
        }
        let sizes = Sizes { ranges: Some(Ranges::at_launch(kernel, facts)) };
        let work = sizes.work(kernel, &kernel.body, &Scope::default());
        // A light turn may still have a large local, which would take scratch for each of the turns.
        let locals = kernel.body.iter().map(|stmt| match stmt.declares() {
            Some(local) if sizes.bytes(&kernel[local]) > MOST_PRIVATE_BYTES => 0.0,
            _ => sizes.scratch_bytes(kernel, stmt, MOST_OWN_BYTES) as f64,
        });
        let may_fill_memory = work / LEAST_TURN * locals.sum::<f64>() > MOST_SCRATCH as f64;
        if work >= LARGE || may_fill_memory { sizes } else { Sizes { ranges: None } }
    }

    /// The value of an expression of sizes.
    pub fn value(&self, expr: &Expr) -> Option<i64> {
        expr.as_int().or_else(|| self.ranges.as_ref()?.of(expr).as_point()?.try_into().ok())
    }

    /// The likely size of an array.
    pub fn bytes(&self, array: &Array) -> i64 {
        let lengths = array.extents.iter().map(|extent| self.value(extent).unwrap_or(USUAL_TURNS).max(0));
        lengths.fold(array.ty.bytes() as i64, i64::saturating_mul)
    }

    /// That of the locals in a statement which have a size for an extent, or more than `most` bytes. They live in
    /// global scratch.
    pub fn scratch_bytes(&self, kernel: &Kernel, stmt: &Stmt, most: i64) -> i64 {
        let mut bytes = 0i64;
        stmt.each(&mut |stmt| {
            let is_scratch = |local: &&Array| local.len().is_none() || self.bytes(local) > most;
            let local = stmt.declares().map(|local| &kernel[local]).filter(is_scratch);
            bytes = bytes.saturating_add(local.map_or(0, |local| self.bytes(local)));
        });
        bytes
    }

    /// The most turns that a loop has; for a row of a ragged array, the mean.
    pub fn turns(&self, kernel: &Kernel, turns: &Loop, scope: &Scope) -> Option<i64> {
        let trips = turns.trips();
        let most = || Bounds::new(kernel, scope, &Scope::default(), &[]).highest(&trips);
        let known = trips.as_int().or_else(|| match most() {
            Some(most) => self
                .value(&most)
                .or_else(|| Some(Ranges::new(kernel).of(&most).high).filter(|&high| high < 1 << 12)?.try_into().ok()),
            None => self.mean_row(kernel, turns, scope),
        });
        known.map(|known| known.max(0))
    }

    /// A loop from data to data that indexes an axis shares that axis out among the turns of the loop around it.
    fn mean_row(&self, kernel: &Kernel, turns: &Loop, scope: &Scope) -> Option<i64> {
        let mut extent = None;
        walk::each_access(&turns.body, &mut |access, _| {
            let axis = access.indices.iter().position(|index| index.unchecked() == turns.counter());
            extent = extent.or(axis.and_then(|axis| self.value(&kernel[access.array].extents[axis])));
        });
        let rows = self.value(&scope.loops().last()?.trips())?;
        Some((extent? / rows.max(1)).max(1))
    }

    pub fn likely_turns(&self, kernel: &Kernel, turns: &Loop, scope: &Scope) -> i64 {
        let from_data = || scope.expand(&turns.end, &Scope::default()).has_load();
        self.turns(kernel, turns, scope).unwrap_or_else(|| if from_data() { USUAL_DATA_TURNS } else { USUAL_TURNS })
    }

    /// How often the statements inside one run, for each time that it does.
    pub fn repeats(&self, kernel: &Kernel, stmt: &Stmt, scope: &Scope) -> f64 {
        match &stmt.kind {
            StmtKind::For(turns) => self.likely_turns(kernel, turns, scope) as f64,
            StmtKind::While { .. } => USUAL_DATA_TURNS as f64,
            _ => 1.0,
        }
    }

    /// Roughly how many operations the statements execute.
    pub fn work(&self, kernel: &Kernel, body: &[Stmt], scope: &Scope) -> f64 {
        let (mut scope, mut work) = (scope.clone(), 0.0);
        for stmt in body {
            work += 1.0;
            stmt.exprs(|expr| {
                expr.each(&mut |part| work += f64::from(part.as_var().is_none() && part.as_const().is_none()))
            });
            for (number, block) in stmt.blocks().enumerate().filter(|(_, block)| !block.is_empty()) {
                work += self.repeats(kernel, stmt, &scope) * self.work(kernel, block, &scope.inside(stmt, number));
            }
            scope = scope.after(stmt);
        }
        work
    }
}
