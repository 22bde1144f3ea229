//! `skew` and `interchange`: a new outer loop says when each statement of a nest runs.
//!
//! ```text
//! skew y + x into front:
//!     for y, x { f(y, x) }                =>  for front { for y { let x = front - y; f(y, x) } }
//! interchange r with c into k:
//!     for r { for c in 0..r { f(r, c) }   =>  for k { for r { if k < r { f(r, k) }
//!             g(r) }                                          if k == r { g(r) } } }
//! ```
//!
//! A statement that stands before one of the named loops runs with that loop's first iteration, and one after it where
//! the loop ends. Within an iteration of the new loop all keep their order. So it is enough to prove that no dependence
//! leads to an earlier one.

use loopglass_analysis::{AccessSite, Bounds, Dependence, Linear, Prover, Relation, Scope};
use loopglass_ir::{
    Condition, ConditionKind, Diagnostic, Expr, Kernel, Loop, LoopRef, Named, Op, Scalar, Span,
    Stmt, StmtKind, VarId, VarKind, walk,
};

use super::tighten::tightened;
use crate::editor::{Editor, Loops, Outcome};
use crate::inequalities::is_moderate;
use crate::nest::{Changing, dependence_between, ensure_movable, outer_sites, runs_before};

/// The largest factor of a loop in a skew.
const MAX_FACTOR: i64 = 1024;
/// A scalar argument in the bounds of a named loop must be at most this large, which is checked at launch.
const MAX_ARGUMENT: i64 = 1 << 40;
/// The groups of statements whose order can be proved. Each pair takes a proof.
const MAX_PIECES: usize = 128;

/// A multiple of the variable of whichever of some loops a statement is in.
pub struct Term {
    pub factor: i64,
    pub loops: Loops,
}

/// Runs the nest in wavefronts, on each of which the sum of the terms is the same.
pub fn skew(
    editor: &mut Editor,
    terms: &[(i64, LoopRef)],
    into: &Named,
    at: Option<&LoopRef>,
) -> Outcome {
    if terms.is_empty()
        || terms
            .iter()
            .any(|term| !(1..=MAX_FACTOR).contains(&term.0.abs()))
    {
        return Err(Diagnostic::new(format!(
            "`skew` needs loops, each with a factor from 1 to {MAX_FACTOR}"
        )));
    }
    let outer = editor.find(at.unwrap_or(&terms[0].1))?;
    let term = |(factor, name): &(i64, LoopRef)| {
        Ok(Term {
            factor: *factor,
            loops: editor.find(name)?,
        })
    };
    let terms = terms.iter().map(term).collect::<Outcome<Vec<Term>>>()?;
    editor.replace(&outer, &mut |kernel, nest, scope| {
        rebuild(kernel, nest, scope, &terms, false, into)
    })
}

/// Moves some loops out of another as one loop. If all of them are reduced, it runs the way of the loop that their bounds
/// move with.
pub fn interchange(
    editor: &mut Editor,
    outer: &LoopRef,
    inner: &[LoopRef],
    into: &Named,
) -> Outcome {
    let outer = editor.find(outer)?;
    let mut loops = Loops::default();
    for name in inner {
        loops.extend(editor.find(name)?);
    }
    let terms = [Term { factor: 1, loops }];
    editor.replace(&outer, &mut |kernel, nest, scope| {
        let mut all = Vec::new();
        nest.each(&mut |stmt| all.extend(stmt.as_loop()));
        let (named, others): (Vec<&Loop>, Vec<&Loop>) = all
            .iter()
            .partition(|own| terms[0].loops.contains(&own.id()));
        let moves_bounds = |outer: &&Loop| named.iter().any(|own| own.trip_count().uses(outer.var));
        let leader = match named.iter().find(|own| own.reduce.is_none()) {
            Some(ordered) => Some(*ordered),
            None => others.into_iter().find(moves_bounds).or(nest.as_loop()),
        };
        let reverse = leader.is_some_and(|leader| leader.reverse);
        rebuild(kernel, nest, scope, &terms, reverse, into)
    })
}

/// A dependence between iterations of a nest that does not lead to a later wavefront of these terms.
/// `None` if there is none, and an error if the nest has no such wavefronts.
pub fn counterexample(
    kernel: &Kernel,
    nest: &Stmt,
    scope: &Scope,
    terms: &[Term],
) -> Outcome<Option<Dependence>> {
    // No piece is kept, so any variable can stand for the wavefront.
    let Some(front) = nest.as_loop().map(|own| own.var) else {
        return Ok(None);
    };
    let (_, pieces) = Placer::place(kernel, nest.clone(), scope, terms, false, front)?;

    Ok(violation(kernel, &pieces, scope, &|first, second| {
        let common = first.scope.common(&second.scope);
        let in_other_iteration = common
            .loops_within(scope)
            .into_iter()
            .filter(|own| terms.iter().any(|term| term.loops.contains(&own.id())))
            .map(|own| Relation::same_iteration(own).negated());
        let compare = |op| Relation::Compare(op, first.time.clone(), second.time.clone());
        let is_beside = vec![compare(Op::Ge), Relation::Any(in_other_iteration.collect())];
        Relation::Any(vec![compare(Op::Gt), Relation::All(is_beside)])
    }))
}

fn rebuild(
    kernel: &mut Kernel,
    nest: Stmt,
    scope: &Scope,
    terms: &[Term],
    reverse: bool,
    into: &Named,
) -> Outcome<Vec<Stmt>> {
    ensure_movable(kernel, &nest, "restructured")?;
    let span = nest.span;
    let labels = nest.labels.clone();
    let front = kernel.add_var(into.name.clone(), Scalar::I64, VarKind::Loop, span);
    let (body, pieces) = Placer::place(kernel, nest, scope, terms, reverse, front)?;
    let later = if reverse { Op::Lt } else { Op::Gt };
    let is_reversed = |first: &Piece, second: &Piece| {
        Relation::Compare(later, first.time.clone(), second.time.clone())
    };
    if let Some(dependence) = violation(kernel, &pieces, scope, &is_reversed) {
        let what = format!("`{}` cannot be the outermost loop", into.name);
        return Err(crate::refusal::dependence(kernel, &what, &dependence));
    }
    let Some([start, end]) = range(kernel, &pieces, scope, into.span) else {
        return Err(
            Diagnostic::new(format!("no bounds are known for `{}`", into.name)).label(
                span,
                "the bounds in this nest depend on data, or may be too large",
            ),
        );
    };
    let outer = Loop {
        reverse,
        ..Loop::new(front, start, end, body)
    };
    Ok(tightened(
        kernel,
        vec![Stmt {
            labels,
            ..Stmt::for_(outer, span)
        }],
        scope,
    ))
}

/// Neighbouring statements that run in the same iteration of the new loop.
struct Piece {
    /// That iteration.
    time: Expr,
    scope: Scope,
    sites: Vec<AccessSite>,
}

fn violation(
    kernel: &Kernel,
    pieces: &[Piece],
    scope: &Scope,
    is_wrong: &dyn Fn(&Piece, &Piece) -> Relation,
) -> Option<Dependence> {
    let numbered = || pieces.iter().enumerate();
    let mut pairs = numbered().flat_map(|first| numbered().map(move |second| (first, second)));
    pairs.find_map(|((first_number, first), (second_number, second))| {
        let order = runs_before(
            &first.scope,
            &second.scope,
            scope,
            first_number < second_number,
        );
        let relation = Relation::All(vec![order, is_wrong(first, second)]);
        dependence_between(kernel, [&first.sites, &second.sites], scope, &relation)
    })
}

/// Bounds for the new loop.
fn range(kernel: &mut Kernel, pieces: &[Piece], scope: &Scope, span: Span) -> Option<[Expr; 2]> {
    let mut limits: [Vec<Expr>; 2] = Default::default();
    for piece in pieces {
        let bounds = Bounds::new(kernel, &piece.scope, scope, &[]);
        limits[0].push(bounds.lowest(&piece.time)?);
        limits[1].push(
            Linear::of(&bounds.highest(&piece.time)?)
                .offset(1)
                .to_expr(),
        );
    }
    for bound in limits.iter().flatten() {
        bound_arguments(kernel, &scope.expand(bound, &Scope::default()), span);
        is_moderate(kernel, &Linear::of(bound), scope).then_some(())?;
    }
    let widest = |all: &[Expr], is_start: bool| {
        let covers = |a: &Expr, b: &Expr| {
            Prover(kernel).always(&if is_start { a.le(b) } else { b.le(a) }, scope)
        };
        all.iter().cloned().reduce(|so_far, next| match () {
            _ if covers(&so_far, &next) => so_far,
            _ if covers(&next, &so_far) => next,
            _ if is_start => so_far.min(&next),
            _ => so_far.max(&next),
        })
    };
    Some([widest(&limits[0], true)?, widest(&limits[1], false)?])
}

/// Has the launch test that the scalar arguments in a bound leave room for arithmetic.
fn bound_arguments(kernel: &mut Kernel, bound: &Expr, span: Span) {
    let mut vars = Vec::new();
    bound.each(&mut |part| vars.extend(part.as_var()));
    vars.retain(|&var| kernel[var].ty == Scalar::I64);
    for var in vars {
        let value = Expr::index(var);
        let holds = Expr::int(-MAX_ARGUMENT)
            .le(&value)
            .and(&value.le(&Expr::int(MAX_ARGUMENT)));
        let kind = ConditionKind::Holds(holds);
        if kernel[var].kind == VarKind::Argument
            && kernel.conditions.iter().all(|known| known.kind != kind)
        {
            let text = format!(
                "`{}` must be at most 2^40 in size for this schedule",
                kernel[var].name
            );
            kernel.conditions.push(Condition { kind, text, span });
        }
    }
}

/// Puts each piece of a nest under the guard that the new loop is at its time.
struct Placer<'a> {
    kernel: &'a Kernel,
    reverse: bool,
    front: VarId,
    changing: Changing,
    pieces: Vec<Piece>,
}

fn is_one_of(stmt: &Stmt, term: &Term) -> bool {
    stmt.as_loop()
        .is_some_and(|own| term.loops.contains(&own.id()))
}

fn holds(stmt: &Stmt, term: &Term) -> bool {
    stmt.any(&mut |inner| is_one_of(inner, term))
}

impl Placer<'_> {
    fn place(
        kernel: &Kernel,
        nest: Stmt,
        scope: &Scope,
        terms: &[Term],
        reverse: bool,
        front: VarId,
    ) -> Outcome<(Vec<Stmt>, Vec<Piece>)> {
        if !terms.iter().all(|term| holds(&nest, term)) {
            return Err(
                Diagnostic::new("the named loops must all lie in the outer one")
                    .label(nest.span, "this loop"),
            );
        }
        let body = vec![nest];
        let mut placer = Placer {
            kernel,
            reverse,
            front,
            changing: Changing::of(&body),
            pieces: Vec::new(),
        };
        let body = placer.list(
            &body,
            scope,
            &Linear::default(),
            &terms.iter().collect::<Vec<_>>(),
        )?;
        if placer.pieces.len() > MAX_PIECES {
            return Err(Diagnostic::new(format!(
                "this nest has more than {MAX_PIECES} parts, which is the limit"
            )));
        }
        Ok((body, placer.pieces))
    }

    /// `time` is the sum of the terms that are settled, and `open` are the others.
    fn list(
        &mut self,
        body: &[Stmt],
        start: &Scope,
        time: &Linear,
        open: &[&Term],
    ) -> Outcome<Vec<Stmt>> {
        let leads_on = |stmt: &Stmt| open.iter().any(|term| holds(stmt, term));
        let mut scope = start.clone();
        let mut out = Vec::new();
        let mut position = 0;
        while position < body.len() {
            let (inside, beside): (Vec<&Term>, Vec<&Term>) =
                open.iter().partition(|term| holds(&body[position], term));
            let length = body[position..]
                .iter()
                .take_while(|stmt| !leads_on(stmt))
                .count();
            let is_repeated = |stmt: &&Stmt| match &stmt.kind {
                StmtKind::Let { value, .. } => self.changing.is_repeatable(value),
                _ => false,
            };
            let (lets, run): (Vec<&Stmt>, Vec<&Stmt>) = body[position..position + length]
                .iter()
                .partition(is_repeated);
            for stmt in lets {
                scope = scope.after(stmt);
                out.push(stmt.clone());
            }
            let mut time = time.clone();
            if length == 0 || !run.is_empty() {
                for term in beside {
                    time = time.add_scaled(term.factor, &self.beside(body, position, start, term)?);
                }
            }
            if length == 0 {
                out.push(self.enter(&body[position], &scope, time, inside)?);
            } else if !run.is_empty() {
                self.ensure_self_contained(&run, &body[position + length..])?;
                out.push(self.piece(run.into_iter().cloned().collect(), &scope, &time));
            }
            position += length.max(1);
        }
        Ok(out)
    }

    fn enter(
        &mut self,
        stmt: &Stmt,
        scope: &Scope,
        mut time: Linear,
        mut open: Vec<&Term>,
    ) -> Outcome<Stmt> {
        let is_regular = match &stmt.kind {
            StmtKind::For(for_loop) => !walk::breaks(&for_loop.body),
            StmtKind::If { condition, .. } => self.changing.is_repeatable(condition),
            _ => false,
        };
        if !is_regular {
            return Err(
                Diagnostic::new("a loop cannot move out of this statement").label(
                    stmt.span,
                    "what runs in here depends on what the nest computes",
                ),
            );
        }
        if let Some(for_loop) = stmt.as_loop() {
            for term in open.extract_if(.., |term| is_one_of(stmt, term)) {
                time = time.add_scaled(term.factor, &Linear::atom(for_loop.counter()));
            }
        }
        let mut placed = stmt.clone();
        for (number, block) in placed.blocks_mut().enumerate() {
            *block = self.list(block, &scope.inside(stmt, number), &time, &open)?;
        }
        Ok(placed)
    }

    /// The value that a term's variable counts as having for a statement outside its loops.
    fn beside(
        &self,
        body: &[Stmt],
        position: usize,
        scope: &Scope,
        term: &Term,
    ) -> Outcome<Linear> {
        let before = (0..position).rfind(|&other| holds(&body[other], term));
        let nearest = before.or((position..body.len()).find(|&other| holds(&body[other], term)));
        let descends = (term.factor < 0) != self.reverse;
        let mut found = None;
        scope.walk(
            &body[..nearest.map_or(0, |nearest| nearest + 1)],
            &mut |stmt, inner| {
                if let Some(for_loop) = stmt.as_loop()
                    && is_one_of(stmt, term)
                    && (before.is_some() || found.is_none())
                {
                    let bounds = Bounds::new(self.kernel, inner, scope, &[]);
                    found = match before.is_some() != descends {
                        true => bounds.highest(&for_loop.end),
                        false => bounds.lowest(&for_loop.start),
                    };
                }
            },
        );
        let Some(bound) = found else {
            return Err(
                Diagnostic::new("this statement has no place in the new loop").label(
                    body[position].span,
                    "no named loop with known bounds stands beside it",
                ),
            );
        };
        Ok(Linear::of(&bound).offset(-i64::from(descends)))
    }

    /// Refuses a run whose locals or `let`s are needed after it, which may be in another iteration of the new loop.
    fn ensure_self_contained(&self, run: &[&Stmt], rest: &[Stmt]) -> Outcome {
        for stmt in run {
            let mut name = stmt
                .declares()
                .filter(|&local| walk::touches(rest, local))
                .map(|local| &self.kernel[local].name);
            if let Some(var) = stmt.defines() {
                walk::each_expr(rest, &mut |part| {
                    if part.as_var() == Some(var) {
                        name = Some(&self.kernel[var].name);
                    }
                });
            }
            if let Some(name) = name {
                return Err(Diagnostic::new(format!(
                    "`{name}` would have to last from one iteration of the new loop to another"
                ))
                .label(stmt.span, "introduced here")
                .help(format!("write `expand {name} at ..` first")));
            }
        }
        Ok(())
    }

    fn piece(&mut self, run: Vec<Stmt>, scope: &Scope, time: &Linear) -> Stmt {
        let time = time.to_expr();
        let guard = Expr::index(self.front).equals(&time);
        self.pieces.push(Piece {
            time,
            scope: scope.clone(),
            sites: outer_sites(self.kernel, &run, scope),
        });
        let span = run[0].span;
        Stmt::if_(guard, run, span)
    }
}
