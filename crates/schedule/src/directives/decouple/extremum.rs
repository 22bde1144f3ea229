//! A largest or smallest value that is picked by `if`, and what is kept with it, such as its place.
//!
//! `if e > top { top = e }` becomes a `max` that passes over NaN. That will not do if it matters which of two equal
//! values came first: the `if` stores more, or they may be -0 and +0. The loop then notes each iteration's largest value. A
//! second loop finds the iteration that wins, and that iteration alone is run as it was written.
//!
//! ```text
//! for t { for i {                   for t { each[t] = max(x[t, i] for i); best = max(best, each[t]) }
//!     if x[t, i] > top {      =>    for t { if each[t] == best { first = min(first, t) } }
//!         top = x[t, i]             for i { if x[first, i] > top { top = x[first, i]; at = i } }
//!         at = i
//! } } }
//! ```
//!
//! The second loop compares stored values: computed again, one might be fused in another way and equal none.

use loopglass_analysis::{Scope, sites};
use loopglass_ir::{
    Access, ArrayId, Expr, ExprKind, Kernel, Loop, Op, Scalar, Span, Stmt, StmtKind, VarKind,
    number, walk,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Flaw, Form, declare_scalar, is_invariant, longest};

/// `if guard and value > top { top = value; .. }`, with any comparison for `>`.
struct Pick<'a> {
    guard: Expr,
    value: &'a Expr,
    compare: Op,
    top: &'a Access,
    then: &'a [Stmt],
}

fn pick(stmt: &Stmt, array: ArrayId) -> Option<Pick<'_>> {
    let StmtKind::If {
        condition,
        then,
        otherwise,
        ..
    } = &stmt.kind
    else {
        return None;
    };
    let (guard, condition) = match condition.as_op() {
        Some((Op::And, [guard, last])) => (guard.clone(), last),
        _ => (Expr::bool(true), condition),
    };
    if !otherwise.is_empty() {
        return None;
    }
    let (compare, [a, b]) = condition.as_op()? else {
        return None;
    };
    let flipped = [
        (Op::Gt, Op::Lt),
        (Op::Lt, Op::Gt),
        (Op::Ge, Op::Le),
        (Op::Le, Op::Ge),
    ];
    let flipped = flipped.into_iter().find(|pair| pair.0 == compare)?.1;
    [(a, compare, b), (b, flipped, a)].into_iter().find_map(|(value, compare, top)| {
        let top = top.as_load().filter(|top| top.array == array)?;
        let takes = |stmt: &Stmt| {
            matches!(&stmt.kind, StmtKind::Store { target, value: new } if target == top && new.unchecked() == value.unchecked())
        };
        then.iter().any(takes).then(|| Pick { guard: guard.clone(), value, compare, top, then })
    })
}

impl Pick<'_> {
    /// Whether the result may show which of two equal values won. `body` has the `let`s that the value is made of.
    fn tells_ties_apart(&self, body: &[Stmt]) -> bool {
        self.then.len() > 1
            || (self.value.ty().is_float() && !has_no_sign(self.value, body, &mut 64))
    }
}

/// Whether a float is surely neither negative nor -0, as far as `fuel` operations show.
fn has_no_sign(value: &Expr, body: &[Stmt], fuel: &mut u32) -> bool {
    let Some(left) = fuel.checked_sub(1) else {
        return false;
    };
    *fuel = left;
    match value.kind() {
        ExprKind::Const(value) => value.as_float().is_sign_positive(),
        ExprKind::Var(var) => {
            let mut values = Vec::new();
            walk::each(body, &mut |stmt| match &stmt.kind {
                StmtKind::Let { var: own, value } if own == var => values.push(value),
                _ => {}
            });
            matches!(values[..], [value] if has_no_sign(value, body, fuel))
        }
        ExprKind::Op(Op::Abs | Op::Exp, _) => value.ty().is_float(),
        ExprKind::Op(Op::Mul, factors)
            if value.ty().is_float() && factors[0].unchecked() == factors[1].unchecked() =>
        {
            true
        }
        ExprKind::Op(
            Op::Add | Op::Mul | Op::Div | Op::Min | Op::Max | Op::Sqrt | Op::Cast,
            operands,
        ) => operands
            .iter()
            .all(|operand| operand.ty().is_float() && has_no_sign(operand, body, fuel)),
        _ => false,
    }
}

/// The arrays whose value an `if` picks.
pub fn picked(body: &[Stmt]) -> Vec<(ArrayId, Form)> {
    let mut found = Vec::new();
    walk::each(body, &mut |stmt| {
        let StmtKind::If { then, .. } = &stmt.kind else {
            return;
        };
        for array in then
            .iter()
            .filter_map(Stmt::target)
            .map(|target| target.array)
        {
            let form = |pick: Pick| {
                if pick.tells_ties_apart(body) {
                    Form::Winner
                } else {
                    Form::Extremum
                }
            };
            found.extend(pick(stmt, array).map(|pick| (array, form(pick))));
        }
    });
    found
}

/// What all the picks of one loop have in common.
struct Contest {
    top: Access,
    compare: Op,
    /// `Max` or `Min`, and the value that loses to every other.
    op: Op,
    worst: Expr,
    span: Span,
}

/// Rewrites the loop as this module shows, or says why it cannot.
pub fn rewrite(
    kernel: &mut Kernel,
    stmt: Stmt,
    scope: &Scope,
    array: ArrayId,
) -> Result<Vec<Stmt>, Flaw> {
    let Some(for_loop) = stmt.as_loop() else {
        return Ok(vec![stmt]);
    };
    let mut picks = Vec::new();
    walk::each(&for_loop.body, &mut |stmt| picks.extend(pick(stmt, array)));
    let Some(first) = picks.first() else {
        return Ok(vec![stmt]);
    };
    let op = if matches!(first.compare, Op::Gt | Op::Ge) {
        Op::Max
    } else {
        Op::Min
    };
    let worst = Expr::constant(number::identity(op, kernel[array].ty));
    let contest = Contest {
        top: first.top.clone(),
        compare: first.compare,
        op,
        worst,
        span: first.top.span,
    };
    check(kernel, for_loop, scope, &picks)?;

    let mut out = Vec::new();
    let best = contest.local(kernel, "best", &contest.worst, &mut out);
    if picks
        .iter()
        .any(|pick| pick.tells_ties_apart(&for_loop.body))
    {
        contest.break_ties_by_iteration(kernel, stmt, scope, &best, &mut out)?;
        return Ok(out);
    }
    let mut stmt = stmt;
    stmt.blocks_mut()
        .for_each(|body| contest.accumulate(kernel, body, &best, None));
    // If no pick was reached, its element may not exist.
    let reached = Expr::binary(Op::Ne, kernel.load(best.clone()), contest.worst);
    let wins = reached.and(&Expr::binary(
        contest.compare,
        kernel.load(best.clone()),
        kernel.load(contest.top.clone()),
    ));
    out.extend([
        stmt,
        Stmt::if_(
            wins,
            vec![Stmt::store(contest.top, kernel.load(best))],
            contest.span,
        ),
    ]);
    Ok(out)
}

/// Checks that the last winner leaves no trace of those before it, and that nothing else in the loop sees them.
fn check(kernel: &Kernel, for_loop: &Loop, scope: &Scope, picks: &[Pick]) -> Result<(), Flaw> {
    let first = &picks[0];
    let all = sites(kernel, &for_loop.body, &scope.in_loop(for_loop));
    let is_alike = |pick: &&Pick| {
        (pick.top, pick.compare) == (first.top, first.compare)
            && pick.then.len() == 1
            && first.then.len() == 1
    };
    if let Some(other) = picks[1..].iter().find(|pick| !is_alike(pick)) {
        return Err((
            other.top.span,
            "a second `if` must compare in the same way, and neither may store more".to_owned(),
        ));
    }
    let can_fail =
        |expr: &Expr| expr.any(&mut |part| matches!(part.as_op(), Some((Op::Checked(_), _))));
    for stmt in first.then {
        let (target, value) = match &stmt.kind {
            StmtKind::Store { target, value } => (Some(target), value),
            StmtKind::Let { value, .. } => (None, value),
            _ => {
                return Err((
                    stmt.span,
                    "only `let` and stores may stand in this `if`".to_owned(),
                ));
            }
        };
        if can_fail(value)
            && (target != Some(first.top) || value.unchecked() != first.value.unchecked())
        {
            return Err((
                stmt.span,
                "this may fail for a value that is later beaten".to_owned(),
            ));
        }
        let Some(target) = target else { continue };
        let name = &kernel[target.array].name;
        let is_fixed = |site: &loopglass_analysis::AccessSite| {
            site.access
                .indices
                .iter()
                .all(|index| is_invariant(kernel, index, &site.scope, scope))
        };
        let Some(sites) = all
            .get(&target.array)
            .filter(|sites| sites.iter().all(is_fixed))
        else {
            return Err((
                target.span,
                format!("all iterations must store to one element of `{name}`, surely in range"),
            ));
        };
        let own = first
            .then
            .iter()
            .filter_map(Stmt::target)
            .filter(|own| own.array == target.array)
            .count();
        if sites.len()
            != if target.array == first.top.array {
                2 * picks.len()
            } else {
                own
            }
        {
            return Err((target.span, format!("the loop uses `{name}` elsewhere too")));
        }
    }
    Ok(())
}

impl Contest {
    /// Declares a scalar that starts at `first`.
    fn local(&self, kernel: &mut Kernel, role: &str, first: &Expr, out: &mut Vec<Stmt>) -> Access {
        let name = format!("{}_{role}", kernel[self.top.array].name);
        declare_scalar(kernel, name, first.clone(), self.span, out)
    }

    fn array(
        &self,
        kernel: &mut Kernel,
        role: &str,
        ty: Scalar,
        extents: Vec<Expr>,
        out: &mut Vec<Stmt>,
    ) -> Access {
        let array = kernel.local(
            format!("{}_{role}", kernel[self.top.array].name),
            ty,
            extents,
            self.span,
        );
        out.push(Stmt::declare(array, self.span));
        Access::new(array, Vec::new(), self.span)
    }

    /// Replaces each pick by an accumulation into `best`. `entered` learns whether any value was no NaN.
    fn accumulate(
        &self,
        kernel: &mut Kernel,
        body: &mut Vec<Stmt>,
        best: &Access,
        entered: Option<&Access>,
    ) {
        walk::expand(body, &mut |stmt, out| {
            let Some(pick) = pick(&stmt, self.top.array) else {
                return out.push(stmt);
            };
            let var = kernel.temp("candidate", pick.value.ty());
            let value = kernel.read(var);
            let mut steps = vec![Stmt::let_(var, pick.value.clone(), stmt.span)];
            let counts = match value.ty().is_float() {
                true => Expr::binary(self.compare, value.clone(), self.worst.clone()),
                false => Expr::bool(true),
            };
            steps.push(Stmt::update(
                best,
                self.op,
                counts.select(&value, &self.worst),
            ));
            steps.extend(entered.map(|entered| Stmt::update(entered, Op::BitOr, counts)));
            let steps = if pick.guard.is_true() {
                steps
            } else {
                vec![Stmt::if_(pick.guard, steps, stmt.span)]
            };
            out.extend(steps.into_iter().map(|step| Stmt {
                labels: stmt.labels.clone(),
                ..step
            }));
        });
    }

    /// The three steps for an `if` that tells ties apart.
    fn break_ties_by_iteration(
        &self,
        kernel: &mut Kernel,
        mut stmt: Stmt,
        scope: &Scope,
        best: &Access,
        out: &mut Vec<Stmt>,
    ) -> Result<(), Flaw> {
        let (span, Some(for_loop)) = (stmt.span, stmt.as_loop_mut()) else {
            return Ok(());
        };
        let header = for_loop.around(Vec::new());
        let mut again = self.replay(kernel, for_loop, scope)?;
        let length = longest(kernel, &header.trip_count(), scope, span)?;
        let lengths = vec![length.max(&Expr::int(0))];
        // An equal value wins under `>=`, so an iteration of nothing but NaN must be told from one of the worst value.
        let ties_win = matches!(self.compare, Op::Ge | Op::Le);
        let each = self.array(kernel, "each", self.worst.ty(), lengths.clone(), out);
        let entries = ties_win.then(|| self.array(kernel, "entries", Scalar::Bool, lengths, out));

        let mut start = Vec::new();
        let iteration = header.steps();
        let own = self.local(kernel, "own", &self.worst, &mut start);
        let entered =
            ties_win.then(|| self.local(kernel, "entered", &Expr::bool(false), &mut start));
        self.accumulate(kernel, &mut for_loop.body, &own, entered.as_ref());
        for_loop.body.splice(0..0, start);
        for (all, own) in [(&each, &own)]
            .into_iter()
            .chain(entries.iter().zip(&entered))
        {
            for_loop.body.push(Stmt::store(
                all.at(vec![iteration.clone()]),
                kernel.load(own.clone()),
            ));
        }
        for_loop
            .body
            .push(Stmt::update(best, self.op, kernel.load(own)));
        out.push(stmt);

        let (op, nobody) = if ties_win == header.reverse {
            (Op::Min, i64::MAX)
        } else {
            (Op::Max, -1)
        };
        let winner = self.local(kernel, "winner", &Expr::int(nobody), out);
        let search = kernel.temp(
            format!("{}_search", kernel[self.top.array].name),
            Scalar::I64,
        );
        let noted = |all: &Access| kernel.load(all.at(vec![Expr::index(search)]));
        let wins = Expr::all(
            [noted(&each).equals(&kernel.load(best.clone()))]
                .into_iter()
                .chain(entries.iter().map(noted)),
        );
        let step = Stmt::update(
            &winner,
            op,
            wins.select(&Expr::index(search), &Expr::int(nobody)),
        );
        out.push(Stmt::for_(
            Loop::upto(search, header.trip_count(), vec![step]),
            span,
        ));

        let [won, var] =
            ["won", &kernel[header.var].name.clone()].map(|name| kernel.temp(name, Scalar::I64));
        walk::substitute(&mut again, header.var, &Expr::index(var));
        again.insert(
            0,
            Stmt::let_(
                var,
                header.start.plus(&Expr::index(won).scaled(header.step)),
                span,
            ),
        );
        let is_iteration = Expr::int(0)
            .le(&Expr::index(won))
            .and(&Expr::index(won).lt(&header.trip_count()));
        out.extend([
            Stmt::let_(won, kernel.load(winner), span),
            Stmt::if_(is_iteration, again, span),
        ]);
        Ok(())
    }

    /// The loop's body with the pick as its only effect, and with variables and locals of its own.
    fn replay(
        &self,
        kernel: &mut Kernel,
        for_loop: &Loop,
        scope: &Scope,
    ) -> Result<Vec<Stmt>, Flaw> {
        let written: Vec<ArrayId> = sites(kernel, &for_loop.body, scope).into_keys().collect();
        let body = self.without_effects(&for_loop.body, &written);
        let mut body = self.without_effects(&body, &[&written[..], &unread_locals(&body)].concat());
        let mut stale = None;
        walk::each_access(&body, &mut |access, writes| {
            stale = stale.or(
                (!writes && *access != self.top && written.contains(&access.array))
                    .then_some(access),
            );
        });
        if let Some(load) = stale {
            let name = &kernel[load.array].name;
            return Err((
                load.span,
                format!(
                    "the winning iteration is run again, and the loop has changed `{name}` by then"
                ),
            ));
        }
        let mut copies = FxHashMap::default();
        let mut renamed = FxHashMap::default();
        walk::each_mut(&mut body, &mut |stmt| {
            stmt.labels.clear();
            let (var, suffix) = match &mut stmt.kind {
                StmtKind::Declare { array, .. } => {
                    *array = *copies
                        .entry(*array)
                        .or_insert_with(|| kernel.add_array(kernel[*array].clone()));
                    return;
                }
                StmtKind::For(inner) => (&mut inner.var, "_again"),
                StmtKind::Let { var, .. } => (var, ""),
                _ => return,
            };
            let old = kernel[*var].clone();
            let fresh = || {
                kernel.add_var(
                    format!("{}{suffix}", old.name),
                    old.ty,
                    VarKind::Local,
                    old.span,
                )
            };
            *var = *renamed.entry(*var).or_insert_with(fresh);
        });
        walk::rewrite_exprs(&mut body, &mut |part| {
            Some(kernel.read(*renamed.get(&part.as_var()?)?))
        });
        walk::rewrite_accesses(&mut body, &mut |access| {
            Some(Access {
                array: *copies.get(&access.array)?,
                ..access.clone()
            })
        });
        Ok(body)
    }

    fn without_effects(&self, body: &[Stmt], written: &[ArrayId]) -> Vec<Stmt> {
        let keep = |stmt: &Stmt| {
            let mut stmt = stmt.clone();
            if pick(&stmt, self.top.array).is_some() {
                return Some(stmt);
            }
            stmt.blocks_mut()
                .for_each(|block| *block = self.without_effects(block, written));
            let is_effect = matches!(stmt.kind, StmtKind::Print(_))
                || stmt
                    .declares()
                    .or(stmt.target().map(|target| target.array))
                    .is_some_and(|own| written.contains(&own));
            let is_hollow = stmt.blocks().next().is_some()
                && stmt.blocks().flatten().all(|own| own.defines().is_some());
            (!is_effect && !is_hollow).then_some(stmt)
        };
        body.iter().filter_map(keep).collect()
    }
}

/// The locals that are read only to update themselves.
fn unread_locals(body: &[Stmt]) -> Vec<ArrayId> {
    let mut locals = Vec::new();
    let mut read = FxHashSet::default();
    walk::each(body, &mut |stmt| {
        locals.extend(stmt.declares());
        let own = stmt.target().map(|target| target.array);
        stmt.accesses(|access, _| read.extend((Some(access.array) != own).then_some(access.array)));
    });
    locals
        .into_iter()
        .filter(|local| !read.contains(local))
        .collect()
}
