//! A nest that gives each element of an array a value, as `inline` and `snapshot` need it to compute one element alone.

use loopglass_analysis::Linear;
use loopglass_ir::{Access, ArrayId, Expr, Loop, Stmt, StmtKind, VarId, walk};

use crate::nest::{Definitions, MAX_NODES, is_checked, is_within, with_tidy_indices};
use crate::prepare::is_plain;

/// A rectangular nest with one store to an array, which writes another element in each iteration.
pub struct Assignment {
    /// The loops without their bodies, outermost first.
    pub loops: Vec<Loop>,
    /// Like the expressions below, it has the nest's `let`s written out, except for those in `held`.
    pub target: Access,
    pub value: Expr,
    /// The `let`s outside the innermost loop that read the array. Loaded again later, they might have other values.
    pub held: Vec<(VarId, Evaluation)>,
    /// The conditions around the store, outermost first.
    pub guards: Vec<Evaluation>,
    /// Whether the nest stores to other arrays too.
    pub has_other_stores: bool,
    /// For each loop, the axis whose index is its variable plus something that stays fixed.
    axes: Vec<usize>,
}

/// An expression that is evaluated inside the first `depth` loops, before the next one starts.
pub struct Evaluation {
    pub depth: usize,
    pub value: Expr,
}

/// What has been found on the way down to the store.
#[derive(Default)]
struct Path {
    loops: Vec<Loop>,
    lets: Definitions,
    held: Vec<(VarId, Evaluation)>,
    guards: Vec<Evaluation>,
    has_other_stores: bool,
}

impl Path {
    /// Follows a body to its store to the array. Only `let`s may stand beside a loop, and stores too beside the store.
    fn follow<'a>(&mut self, body: &'a [Stmt], array: ArrayId) -> Option<(&'a Access, &'a Expr)> {
        let holds_store = |stmt: &Stmt| walk::writes(std::slice::from_ref(stmt), array);
        let position = body.iter().position(holds_store)?;
        let stmt = &body[position];
        let is_innermost = walk::loop_depth(body) == 0;
        for (at, other) in body.iter().enumerate().filter(|own| own.0 != position) {
            match &other.kind {
                StmtKind::Let { var, value } if at < position => {
                    self.define(*var, value, (!is_innermost).then_some(array))?
                }
                StmtKind::Let { .. } => {}
                StmtKind::Store { target, .. } if is_innermost && target.array != array => {
                    self.has_other_stores = true
                }
                _ => return None,
            }
        }
        match &stmt.kind {
            StmtKind::Store { target, value } => Some((target, value)),
            StmtKind::For(for_loop) if for_loop.step == 1 => {
                let [start, end] = [&for_loop.start, &for_loop.end].map(|own| self.lets.open(own));
                (self.is_fixed(&start) && self.is_fixed(&end)).then_some(())?;
                self.loops.push(Loop {
                    start,
                    end,
                    ..for_loop.around(Vec::new())
                });
                self.follow(&for_loop.body, array)
            }
            StmtKind::If {
                condition,
                then,
                otherwise,
                ..
            } if otherwise.is_empty() => {
                let guard = self.evaluation(condition)?;
                self.guards.push(guard);
                self.follow(then, array)
            }
            _ => None,
        }
    }

    fn evaluation(&self, expr: &Expr) -> Option<Evaluation> {
        let (depth, value) = (self.loops.len(), self.lets.open(expr));
        (!is_checked(&value) && is_within(&value, MAX_NODES)).then_some(Evaluation { depth, value })
    }

    /// Notes a `let`. `changing` is the array that may be stored to between it and its uses.
    fn define(&mut self, var: VarId, value: &Expr, changing: Option<ArrayId>) -> Option<()> {
        let own = self.evaluation(value)?;
        let changes = |part: &Expr| {
            part.as_load()
                .is_some_and(|load| Some(load.array) == changing)
        };
        if own.value.any(&mut |part| changes(part)) {
            self.held.push((var, own));
            return Some(());
        }
        self.lets.add(var, &own.value).then_some(())
    }

    /// Whether an index or a bound depends on no data.
    fn is_affine(&self, expr: &Expr) -> bool {
        is_plain(expr) && !self.held.iter().any(|own| expr.uses(own.0))
    }

    fn is_fixed(&self, expr: &Expr) -> bool {
        self.is_affine(expr) && !self.loops.iter().any(|own| expr.uses(own.var))
    }

    /// The one axis of the target that a loop's variable counts.
    fn axis_of(&self, for_loop: &Loop, target: &Access) -> Option<usize> {
        let mut users = (0..)
            .zip(&target.indices)
            .filter(|(_, index)| index.uses(for_loop.var));
        let (axis, index) = users.next()?;
        let rest = Linear::of(index).minus(&Linear::atom(for_loop.counter()));
        (self.is_fixed(&rest.to_expr()) && users.next().is_none()).then_some(axis)
    }
}

impl Assignment {
    /// The nest as an assignment to the array, if it is one.
    pub fn of(nest: &Stmt, array: ArrayId) -> Option<Assignment> {
        nest.as_loop()?;
        let mut path = Path::default();
        let (target, value) = path.follow(std::slice::from_ref(nest), array)?;
        let indices = target.indices.iter().map(|index| path.lets.open(index));
        let target = target.at(indices.collect());
        let is_affine = |index: &Expr| path.is_affine(index);
        target.indices.iter().all(is_affine).then_some(())?;
        let axes = path.loops.iter().map(|own| path.axis_of(own, &target));
        Some(Assignment {
            axes: axes.collect::<Option<_>>()?,
            value: path.evaluation(value)?.value,
            target,
            loops: path.loops,
            held: path.held,
            guards: path.guards,
            has_other_stores: path.has_other_stores,
        })
    }

    /// Whether the nest does nothing but store `value` in every iteration.
    pub fn is_bare(&self) -> bool {
        self.held.is_empty() && self.guards.is_empty() && !self.has_other_stores
    }

    /// The values of the loops' variables at which an element is written, if it is.
    pub fn iteration(&self, indices: &[Expr]) -> Vec<Expr> {
        let value = |(for_loop, &axis): (&Loop, &usize)| {
            let shift =
                Linear::of(&self.target.indices[axis]).minus(&Linear::atom(for_loop.counter()));
            Linear::of(&indices[axis]).minus(&shift).to_expr()
        };
        self.loops.iter().zip(&self.axes).map(value).collect()
    }

    /// That some iteration has an element as its target.
    pub fn writes(&self, indices: &[Expr]) -> Expr {
        let iteration = self.iteration(indices);
        let in_range = self
            .loops
            .iter()
            .zip(&iteration)
            .map(|(own, at)| own.start.le(at).and(&at.lt(&own.end)));
        let fixed = (0..indices.len()).filter(|axis| !self.axes.contains(axis));
        Expr::all(
            in_range.chain(fixed.map(|axis| indices[axis].equals(&self.target.indices[axis]))),
        )
    }

    /// One of the nest's expressions, in the iteration that writes an element.
    pub fn at(&self, expr: &Expr, indices: &[Expr]) -> Expr {
        let iteration = self.iteration(indices);
        let value = expr.rewrite(&mut |part| {
            let position = self
                .loops
                .iter()
                .position(|own| Some(own.var) == part.as_var())?;
            Some(iteration[position].clone())
        });
        with_tidy_indices(&value)
    }
}
