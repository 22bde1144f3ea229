//! Takes a nest apart into the operands, the totals and the terms of a contraction.
//!
//! An *operand* is a value that a whole row or a whole column of results shares, so that a tile needs it only once.
//! Nothing else is asked of the terms: min-plus products and distances between points are contractions too.

use loopglass_analysis::{AccessSite, Linear, Prover, Relation, Scope, sites};
use loopglass_ir::accumulation::same_element;
use loopglass_ir::{
    Access, ArrayId, Diagnostic, Expr, Kernel, Loop, Op, Span, Stmt, StmtKind, VarId, walk,
};
use rustc_hash::FxHashSet;

use crate::editor::Outcome;
use crate::nest::{Definitions, MAX_NODES, is_checked, is_within};
use crate::prepare::is_plain;

const MAX_OPERANDS: usize = 8;
const MAX_TOTALS: usize = 4;
/// The statements before and after the sum, which are repeated for each of a thread's results.
const MAX_STATEMENTS: usize = 24;

/// Which results share an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Those of a row.
    Left,
    /// Those of a column.
    Right,
}

/// A value of the terms that reads memory, and changes with at most one of the rows and the columns.
#[derive(Clone, PartialEq)]
pub struct Operand {
    pub side: Side,
    pub value: Expr,
}

/// An element that the terms update.
#[derive(Clone)]
pub struct Total {
    pub element: Access,
    /// Whether it is declared for each result.
    pub is_local: bool,
    /// Its first value, if the store of that has been taken from the statements before the sum.
    pub first: Option<Expr>,
}

/// A contraction. The `let`s that its parts share are written out.
#[derive(Clone)]
pub struct Product {
    /// The loops, without their bodies. The depth runs forward.
    pub rows: Loop,
    pub columns: Loop,
    pub depth: Loop,
    pub before: Vec<Stmt>,
    pub terms: Vec<Stmt>,
    pub after: Vec<Stmt>,
    pub operands: Vec<Operand>,
    pub totals: Vec<Total>,
    pub span: Span,
}

fn refusal(span: Span, why: &str) -> Diagnostic {
    Diagnostic::new("this nest is not a contraction").label(span, why)
}

/// Writes out the `let`s that may be computed at any time during the nest.
struct Opener {
    /// The loads that may meet a store of the nest.
    unstable: FxHashSet<Access>,
    locals: FxHashSet<ArrayId>,
    lets: Definitions,
    /// The `let`s that stay.
    kept: Vec<VarId>,
}

impl Opener {
    fn new(kernel: &Kernel, nest: &Stmt, scope: &Scope) -> Opener {
        let mut unstable = FxHashSet::default();
        for sites in sites(kernel, std::slice::from_ref(nest), scope).into_values() {
            let (stores, loads): (Vec<&AccessSite>, Vec<&AccessSite>) =
                sites.iter().partition(|site| site.writes);
            let ever = Relation::All(Vec::new());
            let meets = |load: &&&AccessSite| {
                stores.iter().any(|store| {
                    Prover(kernel)
                        .dependence(store, load, scope, &ever)
                        .is_some()
                })
            };
            unstable.extend(loads.iter().filter(meets).map(|load| load.access.clone()));
        }
        let mut locals = FxHashSet::default();
        nest.each(&mut |stmt| locals.extend(stmt.declares()));
        Opener {
            unstable,
            locals,
            lets: Definitions::default(),
            kept: Vec::new(),
        }
    }

    fn is_stable(&self, expr: &Expr) -> bool {
        let changes = |part: &Expr| match part.as_load() {
            Some(load) => self.unstable.contains(load) || self.locals.contains(&load.array),
            None => part.as_var().is_some_and(|var| self.kept.contains(&var)),
        };
        !is_checked(expr) && !expr.any(&mut |part| changes(part))
    }

    fn expr(&mut self, expr: &Expr) -> Expr {
        let mut renamed = Vec::new();
        expr.each(&mut |part| {
            if part
                .as_load()
                .is_some_and(|load| self.unstable.contains(load))
            {
                renamed.extend(self.lets.open(part).as_load().cloned());
            }
        });
        self.unstable.extend(renamed);
        self.lets.open(expr)
    }

    fn list(&mut self, body: &[Stmt]) -> Vec<Stmt> {
        let mut out = Vec::new();
        for stmt in body {
            let mut stmt = stmt.clone();
            stmt.exprs_mut(|expr| *expr = self.expr(expr));
            if let StmtKind::Let { var, value } = &stmt.kind {
                if self.is_stable(value) && self.lets.add(*var, value) {
                    continue;
                }
                self.kept.push(*var);
            }
            stmt.blocks_mut()
                .for_each(|block| *block = self.list(block));
            out.push(stmt);
        }
        out
    }
}

impl Product {
    /// The contraction whose rows are the outermost loop of `nest`, or why it is none.
    pub fn of(kernel: &Kernel, nest: &Stmt, scope: &Scope) -> Outcome<Product> {
        let mut opener = Opener::new(kernel, nest, scope);
        let opened = opener.list(std::slice::from_ref(nest));
        let only_loop = |body: &[Stmt]| match body {
            [only] => only.as_loop().cloned(),
            _ => None,
        };
        let nested = only_loop(&opened).and_then(|rows| Some((only_loop(&rows.body)?, rows)));
        let Some((columns, rows)) = nested else {
            return Err(refusal(
                nest.span,
                "this loop must hold the one over columns, and nothing else",
            ));
        };
        let is_loop = |stmt: &Stmt| matches!(stmt.kind, StmtKind::For(_) | StmtKind::While { .. });
        let mut inner = Vec::new();
        walk::each(&columns.body, &mut |stmt| {
            inner.extend(is_loop(stmt).then_some(stmt))
        });
        let position = columns.body.iter().position(is_loop);
        let depth = position.and_then(|at| columns.body[at].as_loop());
        let (Some(position), Some(depth), 1) = (position, depth, inner.len()) else {
            return Err(refusal(
                nest.span,
                "each result must have one loop over its terms, and no other",
            ));
        };
        for own in [&rows, &columns, depth] {
            let uses_kept = |bound: &Expr| !is_plain(bound) || !opener.is_stable(bound);
            let is_marked = own.unroll.is_some()
                || !own.stages.is_empty()
                || (own.var == depth.var && own.binding.is_some());
            if own.step != 1
                || walk::breaks(&own.body)
                || is_marked
                || uses_kept(&own.start)
                || uses_kept(&own.end)
            {
                return Err(refusal(
                    kernel[own.var].span,
                    "this loop has a step, a `break`, a directive or a bound from data",
                ));
            }
        }
        let mut product = Product {
            rows: rows.around(Vec::new()),
            columns: columns.around(Vec::new()),
            depth: depth.around(Vec::new()),
            before: columns.body[..position].to_vec(),
            terms: depth.body.clone(),
            after: columns.body[position + 1..].to_vec(),
            operands: Vec::new(),
            totals: Vec::new(),
            span: nest.span,
        };
        product.find_totals(kernel, &opener, &scope.in_loop(&rows).in_loop(&columns))?;
        product.check_surroundings(kernel)?;
        product.find_operands(&opener)?;
        product.take_first_values();
        product.run_forward();
        Ok(product)
    }

    fn find_totals(&mut self, kernel: &Kernel, opener: &Opener, scope: &Scope) -> Outcome {
        let mut own = Vec::new();
        let mut targets = Vec::new();
        let mut is_simple = true;
        walk::each(&self.terms, &mut |stmt| {
            own.extend(stmt.declares());
            targets.extend(stmt.target().filter(|target| !own.contains(&target.array)));
            use StmtKind::{Accumulate, Declare, If, Let, Store};
            is_simple &= matches!(
                stmt.kind,
                Let { .. } | Declare { .. } | Store { .. } | Accumulate { .. } | If { .. }
            );
            stmt.exprs(|expr| is_simple &= is_within(expr, MAX_NODES) && !is_checked(expr));
        });
        if !is_simple || own.iter().any(|&local| !kernel[local].extents.is_empty()) {
            return Err(refusal(
                self.span,
                "its terms may only compute, with no index that is checked at run time",
            ));
        }
        for target in targets {
            if self
                .totals
                .iter()
                .any(|total| same_element(&total.element, target))
            {
                continue;
            }
            let is_local = opener.locals.contains(&target.array);
            let is_fixed = |index: &Expr| {
                is_plain(index) && opener.is_stable(index) && !index.uses(self.depth.var)
            };
            let is_apart = |other: &Total| {
                let same = Expr::all(
                    other
                        .element
                        .indices
                        .iter()
                        .zip(&target.indices)
                        .map(|(a, b)| a.equals(b)),
                );
                other.element.array != target.array || Prover(kernel).always(&same.negated(), scope)
            };
            // An element that is only updated under a condition need not exist otherwise.
            let is_there = is_local
                || self.terms.iter().any(|stmt| {
                    stmt.target()
                        .is_some_and(|other| same_element(other, target))
                })
                || Prover(kernel).always(&crate::nest::is_inside(kernel, target), scope);
            let is_half = kernel[target.array].ty.is_float() && kernel[target.array].ty.bytes() < 4;
            let reorders_half = is_half
                && walk::any(&self.terms, &mut |stmt| {
                    matches!(stmt.kind, StmtKind::Accumulate { .. })
                });
            if !target.indices.iter().all(is_fixed)
                || !self.totals.iter().all(is_apart)
                || !is_there
                || reorders_half
            {
                return Err(refusal(
                    target.span,
                    "each result must keep to elements of its own, the same for all terms",
                ));
            }
            self.totals.push(Total {
                element: target.clone(),
                is_local,
                first: None,
            });
        }
        if !(1..=MAX_TOTALS).contains(&self.totals.len()) {
            return Err(refusal(
                self.span,
                &format!("each result must have from 1 to {MAX_TOTALS} totals"),
            ));
        }
        Ok(())
    }

    /// Only the totals may pass from the statements before the sum to those in it and after it.
    fn check_surroundings(&self, kernel: &Kernel) -> Outcome {
        let later = [&self.terms[..], &self.after].concat();
        let mut statements = 0;
        let mut has_large_local = false;
        for stmt in self.before.iter().chain(&self.after) {
            stmt.each(&mut |inner| {
                statements += 1;
                has_large_local |= inner
                    .declares()
                    .is_some_and(|local| kernel[local].len().is_none_or(|len| len > 16));
            });
        }
        if statements > MAX_STATEMENTS || has_large_local {
            return Err(refusal(
                self.span,
                "too much stands before and after the sum",
            ));
        }
        for stmt in &self.before {
            let mut passes = false;
            if let Some(local) = stmt.declares() {
                walk::each_access(&later, &mut |access, _| {
                    passes |= access.array == local && self.total_of(access).is_none()
                });
            }
            walk::each_expr(&later, &mut |part| {
                passes |= part.as_var().is_some() && part.as_var() == stmt.defines()
            });
            if passes {
                return Err(refusal(
                    stmt.span,
                    "this is needed later, and cannot be computed again there",
                ));
            }
        }
        Ok(())
    }

    fn find_operands(&mut self, opener: &Opener) -> Outcome {
        let mut own = Vec::new();
        let mut pending = Vec::new();
        walk::each(&self.terms, &mut |stmt| {
            own.extend(stmt.declares());
            stmt.exprs(|expr| pending.push(expr));
        });
        pending.reverse();
        let mut operands = Vec::new();
        while let Some(expr) = pending.pop() {
            let by_column = expr.uses(self.columns.var);
            let by_row = expr.uses(self.rows.var);
            let is_formula =
                expr.ty().is_float() && expr.uses(self.depth.var) && (by_row || by_column);
            if (expr.has_load() || is_formula) && opener.is_stable(expr) && !(by_column && by_row) {
                let operand = Operand {
                    side: if by_column { Side::Right } else { Side::Left },
                    value: expr.clone(),
                };
                if !operands.contains(&operand) {
                    operands.push(operand);
                }
                continue;
            }
            match expr.as_load() {
                Some(load) if own.contains(&load.array) || self.total_of(load).is_some() => {}
                Some(load) => {
                    return Err(refusal(
                        load.span,
                        "no row or column of results shares this, or the nest may write it",
                    ));
                }
                None => pending.extend(expr.operands().iter().rev()),
            }
        }
        let varies_with = |var: VarId| {
            operands
                .iter()
                .any(|own| own.value.uses(var) && own.value.uses(self.depth.var))
        };
        if !varies_with(self.rows.var)
            || !varies_with(self.columns.var)
            || operands.len() > MAX_OPERANDS
        {
            return Err(refusal(
                self.span,
                &format!(
                    "its terms must read a left and a right operand, and at most {MAX_OPERANDS}"
                ),
            ));
        }
        self.operands = operands;
        Ok(())
    }

    /// A total's first value need not go through memory.
    fn take_first_values(&mut self) {
        while let Some(StmtKind::Store { target, value }) =
            self.before.last().map(|stmt| &stmt.kind)
            && let Some(number) = self
                .total_of(target)
                .filter(|&number| self.totals[number].first.is_none())
            && !target.indices.iter().any(is_checked)
        {
            let reads_it = |(other, total): (usize, &Total)| {
                let sees = |part: &Expr| {
                    part.as_load().is_some_and(|load| {
                        load.array == target.array && self.total_of(load) != Some(other)
                    })
                };
                total
                    .first
                    .as_ref()
                    .is_some_and(|first| first.any(&mut |part| sees(part)))
            };
            if self.totals.iter().enumerate().any(reads_it) {
                return;
            }
            self.totals[number].first = Some(value.clone());
            self.before.pop();
        }
    }

    /// Counts a depth that runs backward by its negative.
    fn run_forward(&mut self) {
        if !std::mem::take(&mut self.depth.reverse) {
            return;
        }
        let negative = Expr::int(0).minus(&self.depth.counter());
        walk::substitute(&mut self.terms, self.depth.var, &negative);
        for operand in &mut self.operands {
            operand.value = operand.value.substitute(self.depth.var, &negative);
        }
        let mirrored = |bound: &Expr| Linear::of(bound).scaled(-1).offset(1).to_expr();
        (self.depth.start, self.depth.end) =
            (mirrored(&self.depth.end), mirrored(&self.depth.start));
    }

    /// The number of the total that an access touches.
    pub fn total_of(&self, access: &Access) -> Option<usize> {
        self.totals
            .iter()
            .position(|total| same_element(&total.element, access))
    }

    /// The loop along which an operand's values differ, besides the depth.
    pub fn free_loop(&self, side: Side) -> &Loop {
        match side {
            Side::Left => &self.rows,
            Side::Right => &self.columns,
        }
    }

    /// Whether the results have different ranges of terms.
    pub fn is_ragged(&self) -> bool {
        let moves = |bound: &Expr| bound.uses(self.rows.var) || bound.uses(self.columns.var);
        moves(&self.depth.start) || moves(&self.depth.end)
    }

    /// The operator by which the totals accumulate, if `reduce` has freed all of them from their order.
    pub fn accumulation(&self) -> Option<Op> {
        let mut ops = Vec::new();
        walk::each(&self.terms, &mut |stmt| {
            stmt.accesses(|access, writes| match &stmt.kind {
                _ if self.total_of(access).is_none() => {}
                StmtKind::Accumulate { op, .. } if writes => ops.push(Some(*op)),
                _ => ops.push(None),
            })
        });
        ops.dedup();
        match ops[..] {
            [only] => only,
            _ => None,
        }
    }

    /// The terms, with a value in place of each operand and an element in place of each total.
    pub fn terms_with(&self, operands: &[Expr], totals: &[Access]) -> Vec<Stmt> {
        fn replace(product: &Product, expr: &Expr, operands: &[Expr], totals: &[Access]) -> Expr {
            if let Some(number) = product.operands.iter().position(|own| own.value == *expr) {
                return operands[number].clone();
            }
            match expr.as_load().and_then(|load| product.total_of(load)) {
                Some(number) => Expr::load(totals[number].clone(), expr.ty()),
                None => expr.map_operands(|operand| replace(product, operand, operands, totals)),
            }
        }
        let mut terms = self.terms.clone();
        walk::each_mut(&mut terms, &mut |stmt| {
            if let StmtKind::Accumulate { target, op, value } = &stmt.kind {
                stmt.kind = Stmt::update(target, *op, value.clone()).kind;
            }
            let total = stmt.target().and_then(|target| self.total_of(target));
            stmt.exprs_mut(|expr| *expr = replace(self, expr, operands, totals));
            if let (Some(target), Some(number)) = (stmt.target_mut(), total) {
                *target = Access {
                    span: target.span,
                    ..totals[number].clone()
                };
            }
        });
        terms
    }
}
