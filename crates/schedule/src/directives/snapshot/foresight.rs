//! Says, before a nest runs, what it will leave in an element, and which of its loads will see that.

use loopglass_analysis::{AccessSite, Prover, Scope};
use loopglass_ir::{ArrayId, Expr, Kernel, Loop, Op, Stmt, VarId};

use crate::assignment::Assignment;
use crate::directives::tighten::operands_of;
use crate::nest::{MAX_NODES, is_within, runs_before};
use crate::prepare::is_plain;

/// The longest chain of stores, each read by the next, that is computed again for a copy.
const MAX_CHAIN: usize = 3;

/// A nest whose new values can be computed from what the arrays hold before it.
pub struct Foresight(Assignment);

impl Foresight {
    pub fn of(kernel: &Kernel, nest: &Stmt, scope: &Scope, array: ArrayId) -> Option<Foresight> {
        let own = Assignment::of(nest, array)?;
        let sites = |array: ArrayId| AccessSite::all_of(array, std::slice::from_ref(nest), scope);
        let is_affine =
            |index: &Expr| is_plain(index) && !own.held.iter().any(|held| index.uses(held.0));
        let is_unforeseen = |part: &Expr| match part.as_load() {
            Some(load) if load.array == array => !load.indices.iter().all(is_affine),
            Some(load) => reads_own_stores(kernel, &sites(load.array), scope),
            None => false,
        };
        let evaluations = own.held.iter().map(|held| &held.1).chain(&own.guards);
        let is_foreseen = !evaluations
            .map(|input| &input.value)
            .chain([&own.value])
            .any(|input| input.any(&mut |part| is_unforeseen(part)));
        (is_foreseen && has_one_time_for_each_load(&sites(array))).then_some(Foresight(own))
    }

    /// That an element is the target of some iteration, and what it then holds afterwards.
    pub fn new_value(
        &self,
        kernel: &Kernel,
        indices: &[Expr],
        scope: &Scope,
    ) -> Option<(Expr, Expr)> {
        let is_written = self.0.writes(indices);
        let value = self.after(kernel, indices, &scope.guarded(&is_written), MAX_CHAIN)?;
        Some((is_written, value))
    }

    /// That a load of the nest, which stands in `outer`, comes after the iteration that writes its element.
    pub fn sees_new(&self, kernel: &Kernel, load: &AccessSite, outer: &Scope) -> Expr {
        let around = load.scope.loops_within(outer);
        let now: Vec<Expr> = around.into_iter().map(Loop::counter).collect();
        let is_new = self.is_written_before(&load.access.indices, &now);
        simplified(kernel, &is_new, &load.scope)
    }

    /// What an element holds after its iteration. `chain` more stores may be followed back.
    fn after(
        &self,
        kernel: &Kernel,
        indices: &[Expr],
        scope: &Scope,
        chain: usize,
    ) -> Option<Expr> {
        let (nest, chain) = (&self.0, chain.checked_sub(1)?);
        let now = nest.iteration(indices);
        let evaluate = |expr: &Expr, depth: usize, held: &[(VarId, Expr)]| {
            let value =
                self.as_seen(kernel, &nest.at(expr, indices), &now[..depth], scope, chain)?;
            let value = value.rewrite(&mut |part| {
                let var = part.as_var()?;
                held.iter()
                    .find(|own| own.0 == var)
                    .map(|own| own.1.clone())
            });
            is_within(&value, MAX_NODES).then_some(value)
        };
        let mut held = Vec::new();
        for (var, own) in &nest.held {
            held.push((*var, evaluate(&own.value, own.depth, &held)?));
        }
        let stored = evaluate(&nest.value, now.len(), &held)?;
        let old = kernel.load(nest.target.at(indices.to_vec()));
        nest.guards.iter().rev().try_fold(stored, |value, guard| {
            Some(evaluate(&guard.value, guard.depth, &held)?.select(&value, &old))
        })
    }

    /// An expression as the iteration `now` evaluates it, in terms of what the array holds before the nest.
    fn as_seen(
        &self,
        kernel: &Kernel,
        expr: &Expr,
        now: &[Expr],
        scope: &Scope,
        chain: usize,
    ) -> Option<Expr> {
        let mut is_endless = false;
        let value = expr.rewrite(&mut |part| {
            let load = part
                .as_load()
                .filter(|load| load.array == self.0.target.array && !is_endless)?;
            let is_new = self.is_written_before(&load.indices, now);
            if Prover(kernel).always(&is_new.negated(), scope) {
                return None;
            }
            let new = self.after(kernel, &load.indices, &scope.guarded(&is_new), chain);
            is_endless |= new.is_none();
            Some(simplified(kernel, &is_new, scope).select(&new?, part))
        });
        (!is_endless).then_some(value)
    }

    /// That the iteration of an element comes before `now`, which may have the outer loops alone.
    fn is_written_before(&self, indices: &[Expr], now: &[Expr]) -> Expr {
        let then = self.0.iteration(indices);
        let levels = self.0.loops.iter().zip(then.iter().zip(now));
        let is_earlier = levels
            .rev()
            .fold(Expr::bool(false), |inner, (for_loop, (then, now))| {
                let is_earlier = if for_loop.reverse {
                    now.lt(then)
                } else {
                    then.lt(now)
                };
                match () {
                    _ if then == now => inner,
                    _ if inner.is_false() => is_earlier,
                    _ => is_earlier.or(&then.equals(now).and(&inner)),
                }
            });
        self.0.writes(indices).and(&is_earlier)
    }
}

/// Whether a load among the accesses to an array may see a store among them.
fn reads_own_stores(kernel: &Kernel, sites: &[AccessSite], scope: &Scope) -> bool {
    let all = || sites.iter().enumerate();
    all().filter(|own| own.1.writes).any(|(written, store)| {
        all().filter(|own| !own.1.writes).any(|(read, load)| {
            let order = runs_before(&store.scope, &load.scope, scope, written < read);
            Prover(kernel)
                .dependence(store, load, scope, &order)
                .is_some()
        })
    })
}

/// Whether all loads come before the store of their iteration, and those that are written alike lie in the same loops.
fn has_one_time_for_each_load(sites: &[AccessSite]) -> bool {
    let Some((store, loads)) = sites.split_last() else {
        return false;
    };
    let differs = |first: &AccessSite, second: &AccessSite| {
        first.access == second.access && first.scope.loops().len() != second.scope.loops().len()
    };
    store.writes
        && !loads
            .iter()
            .any(|first| loads.iter().any(|second| differs(first, second)))
}

/// A condition without the parts that are sure to hold.
fn simplified(kernel: &Kernel, condition: &Expr, scope: &Scope) -> Expr {
    let parts = operands_of(condition, Op::And);
    Expr::all(
        parts
            .into_iter()
            .filter(|part| !Prover(kernel).always(part, scope)),
    )
}
