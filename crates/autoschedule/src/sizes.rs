//! What the scheduler may know of how long loops are.
//!
//! A constant length is always known. The sizes of a launch count only if it is large: small launches, which take
//! microseconds under any schedule, all share one compiled form. On a GPU they count only by their [`size_class`], so
//! that one search serves a range of sizes.

use loopglass_analysis::{Bounds, Ranges, Scope};
use loopglass_ir::{Array, DeviceKind, Expr, Facts, Kernel, Loop, Param, Stmt, StmtKind, walk};

use crate::Request;

/// The operations from which a GPU launch is worth a search.
pub const LARGE_ON_GPU: f64 = (1 << 22) as f64;
/// So is one whose iterations each have this many, however few they are. Below it, a GPU's sizes do not count.
pub const HEAVY_ITERATION: f64 = (1 << 12) as f64;
/// The operations of the call that is costed if its sizes are not known.
const TYPICAL_WORK: f64 = (1u64 << 30) as f64;
/// The operations from which sizes count on a CPU.
const LARGE: f64 = (1 << 24) as f64;
/// The iterations assumed of a loop that runs to a size, and of one whose end is read from data.
const DEFAULT_ITERATIONS: i64 = 256;
const DEFAULT_DATA_ITERATIONS: i64 = 16;
/// The operations of the lightest iteration that has a local array.
const MIN_ITERATION: f64 = 8.0;
/// A local above this size is not even kept on a GPU thread's stack.
pub const MAX_OWN_BYTES: i64 = 4096;
/// A larger local array is made private only to free a loop, since every iteration that runs at once would need a copy.
pub const MAX_PRIVATE_BYTES: i64 = 64 * 1024;
/// The global scratch that the locals of one launch may take.
pub const MAX_SCRATCH: i64 = 2 << 30;

pub struct Sizes {
    /// The sizes, if they count.
    ranges: Option<Ranges>,
}

/// The facts with each size replaced by one that stands for its neighbours. That one is at most an eighth larger, and as
/// awkward: it is a multiple of 4, 32 or 128 only if the size is.
pub fn size_class(facts: &Facts) -> Facts {
    let representative = |size: i64| {
        if !(65..1 << 60).contains(&size) {
            return size;
        }
        let multiple = [128, 32, 4, 1]
            .into_iter()
            .find(|multiple| size % multiple == 0)
            .unwrap_or(1);
        let rounded = (size as u64).next_multiple_of(1 << (size.ilog2() - 3)) as i64;
        if multiple == 128 || rounded == size {
            rounded
        } else {
            (rounded - multiple).max(size)
        }
    };
    let values = facts
        .values
        .iter()
        .map(|(&var, &size)| (var, representative(size)));
    Facts {
        values: values.collect(),
        layouts: facts.layouts.clone(),
    }
}

/// The facts with a value for each size that they lack: the one power of two that makes the call a large one.
pub fn typical_facts(kernel: &Kernel, facts: &Facts) -> Facts {
    let scalars = kernel.params.iter().filter_map(|param| match *param {
        Param::Scalar(var) if kernel[var].ty.is_integer() => Some(var),
        _ => None,
    });
    let mut typical = facts.clone();
    for var in scalars {
        typical.values.entry(var).or_insert(DEFAULT_DATA_ITERATIONS);
    }
    let unknown: Vec<_> = kernel
        .sizes()
        .filter(|size| !facts.values.contains_key(size))
        .collect();
    for power in (4..=26).step_by(2).take_while(|_| !unknown.is_empty()) {
        typical
            .values
            .extend(unknown.iter().map(|&size| (size, 1 << power)));
        let sizes = Sizes {
            ranges: Some(Ranges::at_launch(kernel, &typical)),
        };
        if sizes.work(kernel, &kernel.body, &Scope::default()) >= TYPICAL_WORK {
            break;
        }
    }
    typical
}

impl Sizes {
    pub fn new(kernel: &Kernel, request: &Request) -> Sizes {
        let on_gpu = request.options.target.kind() == DeviceKind::Gpu;
        let facts = if on_gpu {
            &size_class(request.facts)
        } else {
            request.facts
        };
        if facts.values.is_empty() {
            return Sizes { ranges: None };
        }
        let sizes = Sizes {
            ranges: Some(Ranges::at_launch(kernel, facts)),
        };
        let work = sizes.work(kernel, &kernel.body, &Scope::default());
        // A light iteration may still have a large local, which would take scratch for each of the iterations.
        let locals = kernel.body.iter().map(|stmt| match stmt.declares() {
            Some(local) if sizes.bytes(&kernel[local]) > MAX_PRIVATE_BYTES => 0.0,
            _ => sizes.scratch_bytes(kernel, stmt, MAX_OWN_BYTES) as f64,
        });
        let may_fill_memory = work / MIN_ITERATION * locals.sum::<f64>() > MAX_SCRATCH as f64;
        let is_large = work >= if on_gpu { HEAVY_ITERATION } else { LARGE };
        if is_large || may_fill_memory {
            sizes
        } else {
            Sizes { ranges: None }
        }
    }

    /// Whether the sizes count.
    pub fn are_known(&self) -> bool {
        self.ranges.is_some()
    }

    /// The value of an expression of sizes.
    pub fn value(&self, expr: &Expr) -> Option<i64> {
        expr.as_int()
            .or_else(|| self.ranges.as_ref()?.of(expr).as_point()?.try_into().ok())
    }

    /// The likely size of an array.
    pub fn bytes(&self, array: &Array) -> i64 {
        let lengths = array
            .extents
            .iter()
            .map(|extent| self.value(extent).unwrap_or(DEFAULT_ITERATIONS).max(0));
        lengths.fold(array.ty.bytes() as i64, i64::saturating_mul)
    }

    /// That of the locals in a statement which have a size for an extent, or more than `max` bytes. They live in
    /// global scratch.
    pub fn scratch_bytes(&self, kernel: &Kernel, stmt: &Stmt, max: i64) -> i64 {
        let mut bytes = 0i64;
        stmt.each(&mut |stmt| {
            let is_scratch = |local: &&Array| local.len().is_none() || self.bytes(local) > max;
            let local = stmt
                .declares()
                .map(|local| &kernel[local])
                .filter(is_scratch);
            bytes = bytes.saturating_add(local.map_or(0, |local| self.bytes(local)));
        });
        bytes
    }

    /// The most iterations that a loop has; for a row of a ragged array, the mean.
    pub fn trip_count(&self, kernel: &Kernel, for_loop: &Loop, scope: &Scope) -> Option<i64> {
        let trip_count = for_loop.trip_count();
        let max = || Bounds::new(kernel, scope, &Scope::default(), &[]).highest(&trip_count);
        let known = trip_count.as_int().or_else(|| match max() {
            Some(max) => self.value(&max).or_else(|| {
                Some(Ranges::new(kernel).of(&max).high)
                    .filter(|&high| high < 1 << 12)?
                    .try_into()
                    .ok()
            }),
            None => self.mean_row(kernel, for_loop, scope),
        });
        known.map(|known| known.max(0))
    }

    /// A loop from data to data that indexes an axis shares that axis out among the iterations of the loop around it.
    fn mean_row(&self, kernel: &Kernel, for_loop: &Loop, scope: &Scope) -> Option<i64> {
        let mut extent = None;
        walk::each_access(&for_loop.body, &mut |access, _| {
            let axis = access
                .indices
                .iter()
                .position(|index| index.unchecked() == for_loop.counter());
            extent =
                extent.or(axis.and_then(|axis| self.value(&kernel[access.array].extents[axis])));
        });
        let rows = self.value(&scope.loops().last()?.trip_count())?;
        Some((extent? / rows.max(1)).max(1))
    }

    pub fn likely_trip_count(&self, kernel: &Kernel, for_loop: &Loop, scope: &Scope) -> i64 {
        let from_data = || scope.expand(&for_loop.end, &Scope::default()).has_load();
        self.trip_count(kernel, for_loop, scope).unwrap_or_else(|| {
            if from_data() {
                DEFAULT_DATA_ITERATIONS
            } else {
                DEFAULT_ITERATIONS
            }
        })
    }

    /// How often the statements inside one run, for each time that it does.
    pub fn repeats(&self, kernel: &Kernel, stmt: &Stmt, scope: &Scope) -> f64 {
        match &stmt.kind {
            StmtKind::For(for_loop) => self.likely_trip_count(kernel, for_loop, scope) as f64,
            StmtKind::While { .. } => DEFAULT_DATA_ITERATIONS as f64,
            _ => 1.0,
        }
    }

    /// Roughly how many operations the statements execute.
    pub fn work(&self, kernel: &Kernel, body: &[Stmt], scope: &Scope) -> f64 {
        let mut scope = scope.clone();
        let mut work = 0.0;
        for stmt in body {
            work += 1.0;
            stmt.exprs(|expr| {
                expr.each(&mut |part| {
                    work += f64::from(part.as_var().is_none() && part.as_const().is_none())
                })
            });
            for (number, block) in stmt
                .blocks()
                .enumerate()
                .filter(|(_, block)| !block.is_empty())
            {
                work += self.repeats(kernel, stmt, &scope)
                    * self.work(kernel, block, &scope.inside(stmt, number));
            }
            scope = scope.after(stmt);
        }
        work
    }
}
