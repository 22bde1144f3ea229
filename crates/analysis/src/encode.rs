//! Turns expressions in their scopes into a problem for the solver.
//!
//! Exact sums, `min`, `max`, `if`, comparisons and division by constants are stated exactly. A product of two unknowns
//! is a new unknown that is only known to grow with its factors, which is enough for `i * n + j` and for `collapse`.
//! Anything else, data above all, is an unknown of which little is said. Such a problem has every solution of the real
//! one and perhaps more, so "no solution" is always a proof, and a solution is marked as certain or not.

use std::collections::BTreeMap;

use loopglass_ir::{ArrayId, ConditionKind, Expr, ExprKind, Kernel, Op, Scalar, VarId, VarKind};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::scope::{Fact, Frame, Scope};
use crate::solver::{Formula, Sum, TooHard, solve};

/// Which of two executions an expression belongs to.
pub(crate) type Side = u8;

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Input(VarId),
    Frame(usize, Side),
    Operation(Op, Scalar, Vec<Sum>),
}

pub(crate) struct Problem<'a> {
    kernel: &'a Kernel,
    values: Option<&'a BTreeMap<VarId, i64>>,
    /// Frames down to this depth are the same for both executions.
    shared_depth: usize,
    formulas: Vec<Formula>,
    unknowns: usize,
    known: FxHashMap<Key, Sum>,
    entered: FxHashSet<(usize, Side)>,
    /// `(factor, other factor, product)`; a product is listed once for each factor.
    products: Vec<(Sum, Sum, Sum)>,
    reads: Vec<(ArrayId, Vec<Sum>, Sum)>,
    approximate: bool,
}

pub(crate) struct Solution {
    pub values: Vec<i128>,
    /// Whether it is a solution of the real problem too.
    pub certain: bool,
}

impl<'a> Problem<'a> {
    /// A problem for the launch with these `values`, or for every launch.
    pub fn new(
        kernel: &'a Kernel,
        values: Option<&'a BTreeMap<VarId, i64>>,
        shared: &Scope,
    ) -> Problem<'a> {
        let mut problem = Problem {
            kernel,
            values,
            shared_depth: shared.depth(),
            formulas: Vec::new(),
            unknowns: 0,
            known: FxHashMap::default(),
            entered: FxHashSet::default(),
            products: Vec::new(),
            reads: Vec::new(),
            approximate: false,
        };
        for condition in &kernel.conditions {
            if let ConditionKind::Holds(condition) = &condition.kind
                && !condition.any(&mut |part| part.ty().is_float())
            {
                problem.assume(condition, &Scope::default(), 0);
            }
        }
        problem
    }

    /// Adds a formula to the problem.
    pub fn require(&mut self, formula: Formula) {
        self.formulas.push(formula);
    }

    /// Adds a condition of the program to the problem.
    pub fn assume(&mut self, condition: &Expr, scope: &Scope, side: Side) {
        match condition.as_op() {
            Some((op @ (Op::Lt | Op::Le), [a, b])) if a.ty() == Scalar::I64 => {
                let value = self.value(a, scope, side).offset((op == Op::Lt).into());
                self.confine(&value, Op::Min, b, scope, side);
            }
            _ => {
                let formula = self.condition(condition, scope, side);
                self.require(formula);
            }
        }
    }

    /// States that a value is at most `bound` if `tightest` is `Min`, and at least `bound` if it is `Max`.
    ///
    /// The bounds of tiles and wavefronts are full of `min`, `max` and `//`. Stated this way, they need no unknowns of
    /// their own and no alternatives.
    fn confine(&mut self, value: &Sum, tightest: Op, bound: &Expr, scope: &Scope, side: Side) {
        let is_upper = tightest == Op::Min;
        match bound.as_op() {
            Some((op, [a, b])) if op == tightest => {
                self.confine(value, tightest, a, scope, side);
                self.confine(value, tightest, b, scope, side);
            }
            Some((Op::FloorDiv, [a, b]))
                if let Some(divisor @ 1..) = b.as_int()
                    && has_room(value, divisor) =>
            {
                let rest = if is_upper { 0 } else { divisor - 1 };
                let value = value.scaled(divisor.into()).offset(rest.into());
                self.confine(&value, tightest, a, scope, side);
            }
            Some((op @ (Op::Add | Op::Sub), [a, b])) if bound.exact() => {
                let b = self.value(b, scope, side);
                let value = value.add_scaled(if op == Op::Add { -1 } else { 1 }, &b);
                self.confine(&value, tightest, a, scope, side);
            }
            _ => {
                let bound = self.value(bound, scope, side);
                self.require(match is_upper {
                    true => Formula::le(value, &bound),
                    false => Formula::le(&bound, value),
                });
            }
        }
    }

    fn place(&self, frame: &Frame, side: Side) -> (usize, Side) {
        (
            std::ptr::from_ref(frame) as usize,
            if frame.depth <= self.shared_depth {
                0
            } else {
                side
            },
        )
    }

    /// States that an execution reaches this scope.
    pub fn enter(&mut self, scope: &Scope, side: Side) {
        for frame in scope.controls().collect::<Vec<_>>().into_iter().rev() {
            if !self.entered.insert(self.place(frame, side)) {
                continue;
            }
            match &frame.fact {
                Fact::Loop(for_loop) => {
                    let var = self.defined(frame, side);
                    self.confine(&var, Op::Max, &for_loop.start, &frame.parent, side);
                    self.confine(&var.offset(1), Op::Min, &for_loop.end, &frame.parent, side);
                    if for_loop.step > 1 {
                        let start = self.value(&for_loop.start, &frame.parent, side);
                        let iteration = self.fresh().scaled(for_loop.step.into());
                        self.require(Formula::equal(&var, &start.plus(&iteration)));
                    }
                }
                Fact::Guard(condition) => self.assume(condition, &frame.parent, side),
                Fact::Unsure => self.approximate = true,
                Fact::Let(..) => {}
            }
        }
    }

    fn fresh(&mut self) -> Sum {
        self.unknowns += 1;
        Sum::unknown(self.unknowns - 1)
    }

    fn fresh_of(&mut self, ty: Scalar) -> Sum {
        let value = self.fresh();
        if ty.bits() < 64 {
            self.require(Formula::le(&value, &Sum::constant(ty.limits().1)));
        }
        if ty != Scalar::I64 {
            self.require(Formula::le(&Sum::constant(ty.limits().0), &value));
        }
        value
    }

    fn opaque(&mut self, ty: Scalar) -> Sum {
        self.approximate = true;
        self.fresh_of(ty)
    }

    fn remember(&mut self, key: Key, make: impl FnOnce(&mut Self) -> Sum) -> Sum {
        if let Some(value) = self.known.get(&key) {
            return value.clone();
        }
        let value = make(self);
        self.known.insert(key, value.clone());
        value
    }

    fn defined(&mut self, frame: &Frame, side: Side) -> Sum {
        let (identity, side) = self.place(frame, side);
        self.remember(Key::Frame(identity, side), |problem| match &frame.fact {
            Fact::Let(_, value) => problem.value(value, &frame.parent, side),
            _ => problem.fresh(),
        })
    }

    fn variable(&mut self, var: VarId, ty: Scalar, scope: &Scope, side: Side) -> Sum {
        if !self.kernel[var].is_input() {
            return match scope.definition(var) {
                Some(frame) => self.defined(frame, side),
                None => self.opaque(ty),
            };
        }
        if let Some(&value) = self.values.and_then(|values| values.get(&var)) {
            return Sum::constant(loopglass_ir::Value::int(ty, value.into()).as_int());
        }
        self.remember(Key::Input(var), |problem| {
            // For one launch, an input whose value is not given might not have the value that the solver picks.
            problem.approximate |= problem.values.is_some();
            let value = problem.fresh_of(ty);
            if problem.kernel[var].kind == VarKind::Size {
                problem.require(Formula::AtLeastZero(value.clone()));
            }
            value
        })
    }

    /// The sizes and scalar arguments that the problem mentions so far.
    pub fn inputs(&self) -> Vec<(VarId, Sum)> {
        let input = |(key, value): (&Key, &Sum)| {
            if let Key::Input(var) = key {
                Some((*var, value.clone()))
            } else {
                None
            }
        };
        let mut inputs: Vec<_> = self.known.iter().filter_map(input).collect();
        inputs.sort_by_key(|input| input.0);
        inputs
    }

    /// The value of an integer expression; a bool is 0 or 1.
    pub fn value(&mut self, expr: &Expr, scope: &Scope, side: Side) -> Sum {
        let ty = expr.ty();
        let (op, operands) = match expr.kind() {
            ExprKind::Const(value) => return Sum::constant(value.as_int()),
            ExprKind::Var(var) => return self.variable(*var, ty, scope, side),
            ExprKind::Load(access) if self.kernel[access.array].is_read_only() => {
                let indices = access
                    .indices
                    .iter()
                    .map(|index| self.value(index, scope, side))
                    .collect();
                return self.read(access.array, indices, ty);
            }
            ExprKind::Op(op, operands)
                if !operands.iter().any(|operand| operand.ty().is_float()) =>
            {
                (*op, operands)
            }
            _ => return self.opaque(ty),
        };
        if op == Op::Select {
            let condition = self.condition(&operands[0], scope, side);
            let then = self.value(&operands[1], scope, side);
            let otherwise = self.value(&operands[2], scope, side);
            return self.choice(condition, &then, &otherwise);
        }
        if ty == Scalar::Bool && (op.is_comparison() || matches!(op, Op::Not | Op::And | Op::Or)) {
            let condition = self.condition(expr, scope, side);
            return self.choice(condition, &Sum::constant(1), &Sum::constant(0));
        }
        let values: Vec<Sum> = operands
            .iter()
            .map(|operand| self.value(operand, scope, side))
            .collect();
        let constants: Option<Vec<_>> = (values.iter().zip(operands))
            .map(|(value, operand)| {
                Some(loopglass_ir::Value::int(operand.ty(), value.as_constant()?))
            })
            .collect();
        if let Some(result) =
            constants.and_then(|constants| loopglass_ir::number::apply(op, ty, &constants))
        {
            return Sum::constant(result.as_int());
        }
        let power_of_two = |count: &Sum| {
            count
                .as_constant()
                .map(|count| 1i128 << count.rem_euclid(ty.bits().into()))
        };
        match (op, values.as_slice()) {
            (Op::Checked(_), [a, _]) => a.clone(),
            (Op::Add, [a, b]) if expr.exact() => a.plus(b),
            (Op::Sub, [a, b]) if expr.exact() => a.minus(b),
            (Op::Mul, [a, b]) if expr.exact() => self.product(a, b),
            (Op::Neg, [a]) if expr.exact() => a.scaled(-1),
            (Op::Cast, [a]) if expr.exact() => a.clone(),
            (Op::Abs, [a]) if expr.exact() => {
                self.choice(Formula::AtLeastZero(a.clone()), a, &a.scaled(-1))
            }
            (Op::Shl, [a, b]) if expr.exact() && b.terms.is_empty() => {
                a.scaled(power_of_two(b).unwrap_or(1))
            }
            (Op::Shr, [a, b]) if b.terms.is_empty() => {
                self.divide(a, &Sum::constant(power_of_two(b).unwrap_or(1)))
                    .0
            }
            (Op::BitAnd, [a, b])
                if b.terms.is_empty() && b.constant >= 0 && (b.constant + 1).count_ones() == 1 =>
            {
                self.divide(a, &b.offset(1)).1
            }
            (Op::FloorDiv, [a, b]) if b.terms.is_empty() && b.constant < -1 => {
                self.divide(&a.scaled(-1), &b.scaled(-1)).0
            }
            (Op::Mod, [a, b]) if b.terms.is_empty() && b.constant < 0 => {
                self.divide(&a.scaled(-1), &b.scaled(-1)).1.scaled(-1)
            }
            (Op::FloorDiv, [a, b]) => self.divide(a, b).0,
            (Op::Mod, [a, b]) => self.divide(a, b).1,
            (Op::Min | Op::Max, [a, b]) => {
                self.remember(Key::Operation(op, Scalar::I64, values.clone()), |problem| {
                    let (first, second) = if op == Op::Min { (a, b) } else { (b, a) };
                    let result = problem.choice(Formula::le(first, second), a, b);
                    let sign = if op == Op::Min { 1 } else { -1 };
                    problem.formulas.extend(
                        [a, b].map(|operand| {
                            Formula::AtLeastZero(operand.minus(&result).scaled(sign))
                        }),
                    );
                    result
                })
            }
            (Op::Shuffle | Op::Failed { .. }, _) => self.opaque(ty),
            _ => self.remember(Key::Operation(op, ty, values.clone()), |problem| {
                problem.opaque(ty)
            }),
        }
    }

    fn choice(&mut self, condition: Formula, then: &Sum, otherwise: &Sum) -> Sum {
        let result = self.fresh();
        let second = Formula::All(vec![
            condition.negated(),
            Formula::equal(&result, otherwise),
        ]);
        self.require(Formula::Any(vec![
            Formula::All(vec![condition, Formula::equal(&result, then)]),
            second,
        ]));
        result
    }

    /// An element of a read-only array: equal indices give equal values, and under `distinct` only they do.
    fn read(&mut self, array: ArrayId, indices: Vec<Sum>, ty: Scalar) -> Sum {
        if let Some((.., value)) = self
            .reads
            .iter()
            .find(|read| read.0 == array && read.1 == indices)
        {
            return value.clone();
        }
        let value = self.opaque(ty);
        for (_, other_indices, other) in self.reads.iter().filter(|read| read.0 == array) {
            let same = Formula::All(
                indices
                    .iter()
                    .zip(other_indices)
                    .map(|(a, b)| Formula::equal(a, b))
                    .collect(),
            );
            self.formulas.push(Formula::Any(vec![
                same.negated(),
                Formula::equal(&value, other),
            ]));
            if self.kernel.is_distinct(array) {
                self.formulas
                    .push(Formula::Any(vec![same, Formula::differ(&value, other)]));
            }
        }
        self.reads.push((array, indices, value.clone()));
        value
    }

    /// The quotient and remainder; of a divisor that is not positive nothing is said.
    fn divide(&mut self, dividend: &Sum, divisor: &Sum) -> (Sum, Sum) {
        let key = |op| Key::Operation(op, Scalar::I64, vec![dividend.clone(), divisor.clone()]);
        if let (Some(quotient), Some(remainder)) = (
            self.known.get(&key(Op::FloorDiv)),
            self.known.get(&key(Op::Mod)),
        ) {
            return (quotient.clone(), remainder.clone());
        }
        let quotient = self.fresh();
        let remainder = self.fresh();
        let whole = self.product(&quotient, divisor).plus(&remainder);
        let in_range = [
            Formula::AtLeastZero(remainder.clone()),
            Formula::lt(&remainder, divisor),
        ];
        let exact = Formula::All(
            [Formula::equal(dividend, &whole)]
                .into_iter()
                .chain(in_range)
                .collect(),
        );
        match divisor.as_constant() {
            Some(1..) => self.require(exact),
            _ => {
                self.approximate = true;
                self.require(Formula::Any(vec![
                    exact,
                    Formula::le(divisor, &Sum::default()),
                ]));
            }
        }
        self.known.extend([
            (key(Op::FloorDiv), quotient.clone()),
            (key(Op::Mod), remainder.clone()),
        ]);
        (quotient, remainder)
    }

    fn product(&mut self, a: &Sum, b: &Sum) -> Sum {
        if let Some((factor, other)) = a
            .as_constant()
            .map(|a| (a, b))
            .or(b.as_constant().map(|b| (b, a)))
        {
            // Later products are compared with it, so that `t < 4 * m` gives `t // m < 4`.
            let known = (other.clone(), Sum::constant(factor), other.scaled(factor));
            if !self.products.contains(&known) {
                self.products.push(known);
            }
            return other.scaled(factor);
        }
        for (factor, other) in [(a, b), (b, a)] {
            let apart = |(known, known_other, product): &(Sum, Sum, Sum)| {
                if known != factor {
                    return None;
                }
                let distance = other.minus(known_other).as_constant()?;
                Some(product.add_scaled(distance, factor))
            };
            if let Some(product) = self.products.iter().find_map(apart) {
                return product;
            }
        }
        let product = self.fresh();
        let zero = Sum::default();
        for (factor, other) in [(a, b), (b, a)] {
            self.require(Formula::Any(vec![
                Formula::differ(factor, &zero),
                Formula::Zero(product.clone()),
            ]));
            let peers = self
                .products
                .iter()
                .filter(|peer| peer.0 == *factor)
                .map(|peer| (&peer.1, &peer.2));
            for (peer_other, peer) in peers.chain([(&zero, &zero)]) {
                self.formulas.push(Formula::Any(vec![
                    Formula::All(vec![
                        Formula::equal(other, peer_other),
                        Formula::equal(&product, peer),
                    ]),
                    Formula::All(vec![
                        Formula::lt(peer_other, other),
                        Formula::le(&peer.plus(factor), &product),
                    ]),
                    Formula::All(vec![
                        Formula::lt(other, peer_other),
                        Formula::le(&product.plus(factor), peer),
                    ]),
                    Formula::lt(factor, &zero),
                ]));
            }
        }
        self.products.extend([
            (a.clone(), b.clone(), product.clone()),
            (b.clone(), a.clone(), product.clone()),
        ]);
        product
    }

    /// The formula for `a op b`.
    pub fn compare(op: Op, a: &Sum, b: &Sum) -> Formula {
        match op {
            Op::Lt => Formula::lt(a, b),
            Op::Le => Formula::le(a, b),
            Op::Gt => Formula::lt(b, a),
            Op::Ge => Formula::le(b, a),
            Op::Ne => Formula::differ(a, b),
            _ => Formula::equal(a, b),
        }
    }

    /// The formula for a condition of the program.
    pub fn condition(&mut self, expr: &Expr, scope: &Scope, side: Side) -> Formula {
        match expr.as_op() {
            Some((Op::Not, [inner])) => self.condition(inner, scope, side).negated(),
            Some((op @ (Op::And | Op::BitAnd | Op::Or | Op::BitOr), operands)) => {
                let parts = operands
                    .iter()
                    .map(|operand| self.condition(operand, scope, side))
                    .collect();
                if matches!(op, Op::And | Op::BitAnd) {
                    Formula::All(parts)
                } else {
                    Formula::Any(parts)
                }
            }
            Some((op, [a, b])) if op.is_comparison() && !a.ty().is_float() => {
                let a = self.value(a, scope, side);
                let b = self.value(b, scope, side);
                Problem::compare(op, &a, &b)
            }
            _ => match self.value(expr, scope, side) {
                value if value.terms.is_empty() => Formula::truth(value.constant != 0),
                value => Formula::AtLeastZero(value.offset(-1)),
            },
        }
    }

    /// A solution, or `None` if there surely is none.
    pub fn solve(&self) -> Result<Option<Solution>, TooHard> {
        Ok(solve(&self.formulas, self.unknowns)?.map(|values| {
            let right = |(a, b, product): &(Sum, Sum, Sum)| {
                a.value(&values).checked_mul(b.value(&values)) == Some(product.value(&values))
            };
            Solution {
                certain: !self.approximate && self.products.iter().all(right),
                values,
            }
        }))
    }
}

/// Whether a multiple of the sum keeps its numbers within 64 bits, far from where they would saturate.
fn has_room(sum: &Sum, factor: i64) -> bool {
    let mut numbers = sum.terms.iter().map(|term| term.1).chain([sum.constant]);
    numbers.all(|number| i64::try_from(number.saturating_mul(factor.into())).is_ok())
}
