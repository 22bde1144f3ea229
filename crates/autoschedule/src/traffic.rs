//! The accesses of a nest to memory, and how each moves when one loop takes a step.

use loopglass_analysis::{AccessSite, Scope};
use loopglass_ir::{ArrayId, Expr, ExprKind, Kernel, Op, Order, Space, Stmt, VarId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::planner::Planner;

/// The least that a GPU fetches from memory, in bytes.
const SECTOR: f64 = 32.0;

/// In elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stride {
    Same,
    By(i64),
    /// By a size.
    Far,
    /// To wherever data say.
    Data,
}

impl Stride {
    fn by(elements: Option<i64>) -> Stride {
        elements.map_or(Stride::Far, |elements| {
            if elements == 0 {
                Stride::Same
            } else {
                Stride::By(elements.saturating_abs())
            }
        })
    }

    fn plus(self, other: Stride) -> Stride {
        match (self, other) {
            (Stride::By(a), Stride::By(b)) => Stride::by(a.checked_add(b)),
            _ => self.max(other),
        }
    }

    pub fn times(self, factor: Option<i64>) -> Stride {
        match self {
            Stride::By(elements) => {
                Stride::by(factor.and_then(|factor| factor.checked_mul(elements)))
            }
            other => other,
        }
    }

    /// Whether the next iteration touches the same cache line or the next.
    pub fn is_near(self) -> bool {
        matches!(self, Stride::By(..=4))
    }

    pub fn is_far(self) -> bool {
        matches!(self, Stride::Far | Stride::By(16..))
    }
}

/// One access, or several that are written alike.
pub struct AccessPattern {
    pub site: AccessSite,
    /// Its indices in terms of loop variables and of what is fixed outside the nest.
    pub indices: Vec<Expr>,
    strides: Vec<Option<i64>>,
    pub element_bytes: f64,
    /// How often it runs in one iteration of the band, leaving out the loops in which it stands still: caches serve those.
    pub count: f64,
    /// How often it touches each element in those loops.
    pub repeats: f64,
    /// Whether the array is declared inside the band's body.
    pub local: bool,
}

impl AccessPattern {
    pub fn array(&self) -> ArrayId {
        self.site.access.array
    }

    pub fn bytes(&self) -> f64 {
        self.count * self.element_bytes * if self.site.writes { 2.0 } else { 1.0 }
    }

    pub fn lies_in(&self, var: VarId) -> bool {
        self.site
            .scope
            .loops()
            .iter()
            .any(|for_loop| for_loop.var == var)
    }

    pub fn stride(&self, kernel: &Kernel, var: VarId) -> Stride {
        let along =
            |(index, stride): (&Expr, &Option<i64>)| self.slope(kernel, index, var).times(*stride);
        self.indices
            .iter()
            .zip(&self.strides)
            .map(along)
            .fold(Stride::Same, Stride::plus)
    }

    /// How an index changes with a variable. Wrapping round or clamping at an edge leaves that as it is.
    fn slope(&self, kernel: &Kernel, index: &Expr, var: VarId) -> Stride {
        let of = |expr: &Expr| self.slope(kernel, expr, var);
        let widest = |parts: &[Expr]| parts.iter().map(of).max().unwrap_or(Stride::Same);
        match index.kind() {
            ExprKind::Const(_) => Stride::Same,
            ExprKind::Var(found) if *found == var => Stride::By(1),
            ExprKind::Var(found) => match self
                .site
                .scope
                .loops()
                .into_iter()
                .find(|for_loop| for_loop.var == *found)
            {
                Some(for_loop) if for_loop.start.as_int().is_none() => {
                    of(&self.site.scope.expand(&for_loop.start, &Scope::default()))
                }
                _ if kernel[*found].ty.is_float() && !kernel[*found].is_input() => Stride::Data,
                _ => Stride::Same,
            },
            ExprKind::Load(access)
                if widest(&access.indices) == Stride::Same
                    && kernel[access.array].space != Space::Local =>
            {
                Stride::Same
            }
            ExprKind::Load(_) => Stride::Data,
            ExprKind::Op(op, operands) => match (op, operands.as_slice()) {
                (Op::Add | Op::Sub, [a, b]) => of(a).plus(of(b)),
                (Op::Mul, [a, b]) => of(a).times(b.as_int()).plus(of(b).times(a.as_int())),
                (Op::Mod | Op::FloorDiv | Op::Shr | Op::Checked(_), [a, _]) => of(a),
                (Op::Select, [_, branches @ ..]) => widest(branches),
                // It changes once at most, as where a snapshot's old values give way to its new ones.
                (Op::Lt | Op::Le | Op::Gt | Op::Ge, _) if widest(operands) != Stride::Data => {
                    Stride::Same
                }
                (Op::Min | Op::Max | Op::Cast | Op::Neg | Op::Abs | Op::BitAnd | Op::BitXor, _) => {
                    widest(operands)
                }
                _ => widest(operands).times(None),
            },
        }
    }

    /// The bytes that it makes memory deliver in one iteration of the band, if neighbouring threads differ in `var`.
    pub fn cost(&self, kernel: &Kernel, var: VarId) -> f64 {
        let fetched = match self.stride(kernel, var) {
            Stride::Same => self.element_bytes / 8.0,
            Stride::By(elements) => SECTOR.min(elements as f64 * self.element_bytes),
            Stride::Far | Stride::Data => SECTOR,
        };
        self.bytes() * fetched / self.element_bytes
    }

    /// The same, if one thread runs it for a whole warp.
    pub fn lone_cost(&self) -> f64 {
        self.bytes() * SECTOR / self.element_bytes
    }
}

/// The accesses in `body`, which stands in `scope`, to everything but scalars and constant tables.
pub fn touches(planner: &Planner, body: &[Stmt], scope: &Scope) -> Vec<AccessPattern> {
    let mut walker = Walker {
        planner,
        found: Vec::new(),
        loops: Vec::new(),
        seen: FxHashSet::default(),
        locals: FxHashSet::default(),
        strides: FxHashMap::default(),
    };
    walker.list(body, scope);
    walker.found
}

struct Walker<'a> {
    planner: &'a Planner<'a>,
    found: Vec<AccessPattern>,
    /// The loops around the current place, with their iterations.
    loops: Vec<(Option<VarId>, f64)>,
    seen: FxHashSet<(ArrayId, Vec<Expr>, bool)>,
    locals: FxHashSet<ArrayId>,
    strides: FxHashMap<ArrayId, Vec<Option<i64>>>,
}

impl Walker<'_> {
    fn list(&mut self, body: &[Stmt], scope: &Scope) {
        let (kernel, mut scope) = (self.planner.kernel(), scope.clone());
        let in_memory = |array: ArrayId| {
            !kernel[array].extents.is_empty() && !matches!(kernel[array].space, Space::Constant(_))
        };
        for stmt in body {
            self.locals.extend(stmt.declares());
            let mut sites = Vec::new();
            AccessSite::collect_if(stmt, &scope, &in_memory, &mut sites);
            for site in sites {
                let open = |index: &Expr| site.scope.expand(index, &Scope::default()).unchecked();
                let (array, indices): (_, Vec<Expr>) = (
                    site.access.array,
                    site.access.indices.iter().map(open).collect(),
                );
                if self.seen.insert((array, indices.clone(), site.writes)) {
                    let strides = self
                        .strides
                        .entry(array)
                        .or_insert_with(|| strides(self.planner, array))
                        .clone();
                    let (element_bytes, local) = (
                        kernel[array].ty.bytes() as f64,
                        self.locals.contains(&array),
                    );
                    let mut pattern = AccessPattern {
                        site,
                        indices,
                        strides,
                        element_bytes,
                        count: 1.0,
                        repeats: 1.0,
                        local,
                    };
                    let moves = |var: &Option<VarId>| {
                        var.is_none_or(|var| pattern.stride(kernel, var) != Stride::Same)
                    };
                    pattern.count = self
                        .loops
                        .iter()
                        .filter(|(var, _)| moves(var))
                        .map(|found| found.1)
                        .product();
                    pattern.repeats = self.loops.iter().map(|found| found.1).product::<f64>()
                        / pattern.count.max(1.0);
                    self.found.push(pattern);
                }
            }
            for (number, block) in stmt
                .blocks()
                .enumerate()
                .filter(|(_, block)| !block.is_empty())
            {
                let repeats = self.planner.sizes.repeats(kernel, stmt, &scope);
                self.loops
                    .push((stmt.as_loop().map(|for_loop| for_loop.var), repeats));
                self.list(block, &scope.inside(stmt, number));
                self.loops.pop();
            }
            scope = scope.after(stmt);
        }
    }
}

/// The elements between neighbours along each axis, where the scheduler may know that.
fn strides(planner: &Planner, array: ArrayId) -> Vec<Option<i64>> {
    let extents = &planner.kernel()[array].extents;
    let dense = |extents: &mut dyn Iterator<Item = &Expr>| -> Vec<Option<i64>> {
        let mut stride = Some(1i64);
        let next = |extent: &Expr| {
            let after = stride
                .zip(planner.sizes.value(extent))
                .and_then(|(stride, extent)| stride.checked_mul(extent));
            std::mem::replace(&mut stride, after)
        };
        extents.map(next).collect()
    };
    match planner.facts.layout(array).order {
        Order::RowMajor => dense(&mut extents.iter().rev()).into_iter().rev().collect(),
        Order::ColumnMajor => dense(&mut extents.iter()),
        // A view's fastest axis is nearly as good as a contiguous one.
        Order::Strided(actual) => {
            let min = actual
                .iter()
                .map(|stride| stride.saturating_abs())
                .filter(|&stride| stride > 0)
                .min();
            actual
                .iter()
                .map(|stride| (Some(stride.saturating_abs()) == min).then_some(min?.min(2)))
                .collect()
        }
    }
}
