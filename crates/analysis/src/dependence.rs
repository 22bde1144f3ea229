//! Whether two accesses can touch one element, and in which iterations of their loops.

use std::collections::BTreeMap;

use loopglass_ir::{Access, ArrayId, Expr, Kernel, Loop, Op, Stmt, StmtKind, VarId, VarKind};
use rustc_hash::FxHashSet;

use crate::Linear;
use crate::encode::{Problem, Side};
use crate::scope::{Fact, Scope};
use crate::solver::{Formula, Sum};

/// An access in its place.
#[derive(Clone)]
pub struct AccessSite {
    pub access: Access,
    pub writes: bool,
    /// The operator, if the access is the target of an accumulation that `reduce` has freed from its order.
    pub accumulates: Option<Op>,
    pub scope: Scope,
}

impl AccessSite {
    /// It is equal for two sites that no proof can tell apart.
    pub fn identity(&self) -> impl Eq + std::hash::Hash + use<> {
        let Access {
            array,
            indices,
            claim,
            ..
        } = self.access.clone();
        (
            array,
            indices,
            claim,
            self.writes,
            self.accumulates,
            self.scope.identity(),
        )
    }

    /// The accesses of one statement itself to arrays that can change.
    pub fn collect(kernel: &Kernel, stmt: &Stmt, scope: &Scope, sites: &mut Vec<AccessSite>) {
        AccessSite::collect_if(stmt, scope, &|array| !kernel[array].is_read_only(), sites);
    }

    /// The accesses of one statement itself to the chosen arrays, the loads first.
    pub fn collect_if(
        stmt: &Stmt,
        scope: &Scope,
        chosen: &impl Fn(ArrayId) -> bool,
        sites: &mut Vec<AccessSite>,
    ) {
        fn loads(expr: &Expr, scope: &Scope, found: &mut impl FnMut(&Access, &Scope)) {
            for (number, operand) in expr.operands().iter().enumerate() {
                if operand.as_var().is_none() && operand.as_const().is_none() {
                    loads(operand, &scope.for_operand(expr, number), found);
                }
            }
            expr.as_load()
                .into_iter()
                .for_each(|access| found(access, scope));
        }
        let mut add = |access: &Access, scope: &Scope, writes: bool, accumulates: Option<Op>| {
            if chosen(access.array) {
                sites.push(AccessSite {
                    access: access.clone(),
                    writes,
                    accumulates,
                    scope: scope.clone(),
                });
            }
        };
        stmt.exprs(|expr| {
            loads(expr, scope, &mut |access, scope| {
                add(access, scope, false, None)
            })
        });
        match &stmt.kind {
            StmtKind::Store { target, .. } => add(target, scope, true, None),
            StmtKind::Accumulate { target, op, .. } => add(target, scope, true, Some(*op)),
            StmtKind::FetchAdd { target, .. } => {
                add(target, scope, false, None);
                add(target, scope, true, None);
            }
            StmtKind::Fetch { target, source, .. } => {
                add(source, scope, false, None);
                add(target, scope, true, None);
            }
            _ => {}
        }
    }

    /// All the accesses in `body` to one array, in the order of the text.
    pub fn all_of(array: ArrayId, body: &[Stmt], scope: &Scope) -> Vec<AccessSite> {
        let mut sites = Vec::new();
        scope.walk(body, &mut |stmt, scope| {
            AccessSite::collect_if(stmt, scope, &|own| own == array, &mut sites)
        });
        sites
    }

    /// Whether the order of the two matters, should they meet.
    pub fn conflicts_with(&self, other: &AccessSite) -> bool {
        self.access.array == other.access.array
            && (self.writes || other.writes)
            && (self.accumulates.is_none() || self.accumulates != other.accumulates)
    }
}

/// The accesses in `body` to arrays that it writes and does not declare, by array and in the order of the text.
pub fn sites(kernel: &Kernel, body: &[Stmt], scope: &Scope) -> BTreeMap<ArrayId, Vec<AccessSite>> {
    let mut all = Vec::new();
    let mut declared = FxHashSet::default();
    scope.walk(body, &mut |stmt, scope| {
        declared.extend(stmt.declares());
        AccessSite::collect(kernel, stmt, scope, &mut all);
    });
    let mut by_array: BTreeMap<ArrayId, Vec<AccessSite>> = BTreeMap::new();
    for site in all
        .into_iter()
        .filter(|site| !declared.contains(&site.access.array))
    {
        by_array.entry(site.access.array).or_default().push(site);
    }
    by_array.retain(|_, sites| sites.iter().any(|site| site.writes));
    by_array
}

/// How two executions stand to each other.
#[derive(Clone, Debug)]
pub enum Relation {
    /// Compares an expression of the first execution with one of the second.
    Compare(Op, Expr, Expr),
    All(Vec<Relation>),
    Any(Vec<Relation>),
    Not(Box<Relation>),
}

impl Relation {
    /// That both accesses lie in one iteration of the loop.
    pub fn same_iteration(for_loop: &Loop) -> Relation {
        Relation::Compare(Op::Eq, for_loop.counter(), for_loop.counter())
    }

    /// The first execution is in an earlier iteration of the loop.
    pub fn earlier_iteration(for_loop: &Loop) -> Relation {
        Relation::Compare(
            if for_loop.reverse { Op::Gt } else { Op::Lt },
            for_loop.counter(),
            for_loop.counter(),
        )
    }

    /// The relation that holds exactly when this one does not.
    pub fn negated(self) -> Relation {
        Relation::Not(Box::new(self))
    }

    /// The first execution comes earlier in this nest; with `or_same`, it may also be in the same iteration of all loops.
    pub fn earlier_in(nest: &[&Loop], or_same: bool) -> Relation {
        let tie = if or_same {
            Relation::All(Vec::new())
        } else {
            Relation::Any(Vec::new())
        };
        nest.iter().rev().fold(tie, |inner, for_loop| {
            Relation::Any(vec![
                Relation::earlier_iteration(for_loop),
                Relation::All(vec![Relation::same_iteration(for_loop), inner]),
            ])
        })
    }

    fn encode(&self, problem: &mut Problem, first: &Scope, second: &Scope) -> Formula {
        let mut each = |parts: &[Relation]| {
            parts
                .iter()
                .map(|part| part.encode(problem, first, second))
                .collect()
        };
        match self {
            Relation::All(parts) => Formula::All(each(parts)),
            Relation::Any(parts) => Formula::Any(each(parts)),
            Relation::Not(inner) => inner.encode(problem, first, second).negated(),
            Relation::Compare(op, a, b) => {
                let a = problem.value(a, first, 0);
                let b = problem.value(b, second, 1);
                Problem::compare(*op, &a, &b)
            }
        }
    }
}

/// One execution of an access.
#[derive(Clone)]
pub struct Execution {
    pub site: AccessSite,
    /// The variables of the source's loops around it, outermost first.
    pub counters: Vec<(VarId, i128)>,
}

/// Two executions that may touch one element.
#[derive(Clone)]
pub struct Dependence {
    pub first: Execution,
    pub second: Execution,
    /// `None` if the solver gave up, and then there are no counters either.
    pub element: Option<Vec<i128>>,
    /// The sizes and scalar arguments with which it happens.
    pub inputs: Vec<(VarId, i128)>,
    /// Whether it surely happens. If not, it depends on data or on arithmetic that proofs do not follow.
    pub certain: bool,
}

/// The most pairs of one array's sites that are examined for one question. Past that, the answer is "cannot tell".
const MAX_PAIRS: usize = 20_000;

fn differ_by_constants(first: &AccessSite, second: &AccessSite) -> bool {
    let mut pairs = first.access.indices.iter().zip(&second.access.indices);
    pairs.any(|(a, b)| a.as_int().zip(b.as_int()).is_some_and(|(a, b)| a != b))
}

/// Whether an expression has one value wherever it stands inside a scope.
pub(crate) fn is_invariant(kernel: &Kernel, expr: &Expr, scope: &Scope) -> bool {
    let local = |var: VarId| !kernel[var].is_input() && scope.definition(var).is_none();
    !expr.any(&mut |part| part.as_load().is_some() || part.as_var().is_some_and(local))
}

/// Answers questions about a kernel, for every launch that its `where` allows.
#[derive(Clone, Copy)]
pub struct Prover<'a>(pub &'a Kernel);

impl Prover<'_> {
    /// Whether a condition is sure to hold in a scope.
    pub fn always(self, condition: &Expr, scope: &Scope) -> bool {
        self.decide(condition, scope) == Ok(true)
    }

    /// The same, for a caller that asks no further after a question that was too hard.
    pub(crate) fn decide(
        self,
        condition: &Expr,
        scope: &Scope,
    ) -> Result<bool, crate::solver::TooHard> {
        let mut problem = Problem::new(self.0, None, scope);
        problem.enter(scope, 0);
        problem.assume(&condition.negated(), scope, 0);
        Ok(problem.solve()?.is_none())
    }

    /// Executions of the two sites that stand in `relation` and touch one element, with everything in `shared` equal.
    pub fn dependence(
        self,
        first: &AccessSite,
        second: &AccessSite,
        shared: &Scope,
        relation: &Relation,
    ) -> Option<Dependence> {
        let pairs = || first.access.indices.iter().zip(&second.access.indices);
        if differ_by_constants(first, second) {
            return None;
        }
        let mut problem = Problem::new(self.0, None, shared);
        problem.enter(&first.scope, 0);
        problem.enter(&second.scope, 1);
        let related = relation.encode(&mut problem, &first.scope, &second.scope);
        problem.require(related);
        for promised in crate::independent::promised(self.0, first, second, shared) {
            let promised = promised.encode(&mut problem, &first.scope, &second.scope);
            problem.require(promised);
        }
        let mut element = Vec::new();
        for (a, b) in pairs() {
            let a = problem.value(a, &first.scope, 0);
            let b = problem.value(b, &second.scope, 1);
            problem.require(Formula::equal(&a, &b));
            element.push(a);
        }
        if matches!(problem.solve(), Ok(None)) {
            return None;
        }
        // An access out of range touches nothing. Saying so only now keeps the common question small.
        if element.len() == self.0[first.access.array].extents.len() {
            for (index, extent) in element.iter().zip(&self.0[first.access.array].extents) {
                let extent = problem.value(extent, &first.scope, 0);
                problem.require(Formula::All(vec![
                    Formula::AtLeastZero(index.clone()),
                    Formula::lt(index, &extent),
                ]));
            }
        }
        let counters = [
            self.counters(&mut problem, first, 0),
            self.counters(&mut problem, second, 1),
        ];
        let solution = match problem.solve() {
            Ok(None) => return None,
            found => found.ok().flatten(),
        };
        let values = |named: &[(VarId, Sum)]| match &solution {
            Some(solution) => named
                .iter()
                .map(|(var, sum)| (*var, sum.value(&solution.values)))
                .collect(),
            None => Vec::new(),
        };
        Some(Dependence {
            first: Execution {
                site: first.clone(),
                counters: values(&counters[0]),
            },
            second: Execution {
                site: second.clone(),
                counters: values(&counters[1]),
            },
            element: solution.as_ref().map(|solution| {
                element
                    .iter()
                    .map(|sum| sum.value(&solution.values))
                    .collect()
            }),
            inputs: values(&problem.inputs()),
            certain: solution.as_ref().is_some_and(|solution| solution.certain),
        })
    }

    fn counters(self, problem: &mut Problem, site: &AccessSite, side: Side) -> Vec<(VarId, Sum)> {
        let defined = site.scope.frames().filter_map(|frame| match &frame.fact {
            Fact::Loop(Loop { var, .. }) | Fact::Let(var, _) => Some(*var),
            _ => None,
        });
        let mut vars: Vec<VarId> = defined
            .filter(|&var| self.0[var].kind == VarKind::Loop)
            .collect();
        vars.sort();
        vars.into_iter()
            .map(|var| (var, problem.value(&self.0.read(var), &site.scope, side)))
            .collect()
    }

    /// A dependence between any two of one array's sites, either first, for which `relation` names how they must stand.
    pub fn among(
        self,
        sites: &[AccessSite],
        shared: &Scope,
        relation: &mut impl FnMut(&AccessSite, &AccessSite) -> Option<Relation>,
    ) -> Option<Dependence> {
        let mut seen = FxHashSet::default();
        let distinct = |site: &&AccessSite| seen.insert(site.identity());
        let mut groups: Vec<Vec<&AccessSite>> = vec![sites.iter().filter(distinct).collect()];
        // Where an axis is only ever indexed by constants, each constant is an array of its own.
        for axis in 0..sites.first().map_or(0, |site| site.access.indices.len()) {
            if sites
                .iter()
                .all(|site| site.access.indices[axis].as_int().is_some())
            {
                let key = |site: &&AccessSite| site.access.indices[axis].as_int();
                groups.iter_mut().for_each(|group| group.sort_by_key(key));
                groups = groups
                    .iter()
                    .flat_map(|group| group.chunk_by(|a, b| key(a) == key(b)))
                    .map(Vec::from)
                    .collect();
            }
        }
        let pairs = groups.iter().flat_map(|group| {
            group
                .iter()
                .flat_map(move |a| group.iter().map(move |b| (a, b)))
        });
        let pairs = pairs.filter(|(a, b)| (a.writes || b.writes) && !differ_by_constants(a, b));
        let mut questions = pairs.filter_map(|(a, b)| Some((a, b, relation(a, b)?)));
        let found = questions
            .by_ref()
            .take(MAX_PAIRS)
            .find_map(|(a, b, relation)| self.dependence(a, b, shared, &relation));
        found.or_else(|| {
            let iteration = |site: &AccessSite| Execution {
                site: site.clone(),
                counters: Vec::new(),
            };
            let (a, b, _) = questions.next()?;
            Some(Dependence {
                first: iteration(a),
                second: iteration(b),
                element: None,
                inputs: Vec::new(),
                certain: false,
            })
        })
    }

    /// Whether the iterations of a loop stay apart even if each axis's indices, where they differ only by constants, are
    /// taken to reach all that lies between those. One question then stands for every pair of sites.
    fn keeps_apart(self, for_loop: &Loop, scope: &Scope, sites: &[AccessSite]) -> bool {
        let Some(first) = sites.first() else {
            return true;
        };
        let common = sites.iter().fold(first.scope.clone(), |common, site| {
            common.common(&site.scope)
        });
        let mut problem = Problem::new(self.0, None, scope);
        [0, 1]
            .into_iter()
            .for_each(|side| problem.enter(&common, side));
        let earlier = Relation::earlier_iteration(for_loop).encode(&mut problem, &common, &common);
        problem.require(earlier);
        for axis in 0..first.access.indices.len() {
            let index = |site: &AccessSite| {
                Linear::of(
                    &site
                        .scope
                        .expand(&site.access.indices[axis], &common)
                        .unchecked(),
                )
            };
            let own = index(first);
            let widen = |(low, high): (i64, i64), site: &AccessSite| {
                Some(index(site))
                    .filter(|other| other.terms == own.terms)
                    .map(|other| (low.min(other.constant), high.max(other.constant)))
            };
            let Some((low, high)) = sites.iter().try_fold((own.constant, own.constant), widen)
            else {
                continue;
            };
            if own
                .terms
                .iter()
                .all(|(atom, _)| is_invariant(self.0, atom, &common))
            {
                let mut gap = Sum::default();
                for (atom, factor) in &own.terms {
                    let apart = problem
                        .value(atom, &common, 0)
                        .minus(&problem.value(atom, &common, 1));
                    gap = gap.add_scaled((*factor).into(), &apart);
                }
                match i128::from(high) - i128::from(low) {
                    0 => problem.require(Formula::Zero(gap)),
                    max => [gap.scaled(-1), gap]
                        .iter()
                        .for_each(|gap| problem.require(Formula::AtLeastZero(gap.offset(max)))),
                }
            }
        }
        matches!(problem.solve(), Ok(None))
    }

    /// A dependence between two iterations of a loop on the array of these sites, among the pairs that `matters` picks.
    /// `scope` is the loop's own.
    pub fn across(
        self,
        for_loop: &Loop,
        scope: &Scope,
        sites: &[AccessSite],
        matters: impl Fn(&AccessSite, &AccessSite) -> bool,
    ) -> Option<Dependence> {
        let earlier = Relation::earlier_iteration(for_loop);
        if sites.len() > 1 && self.keeps_apart(for_loop, scope, sites) {
            return None;
        }
        self.among(sites, scope, &mut |a, b| {
            matters(a, b).then(|| earlier.clone())
        })
    }

    /// A dependence that the loop carries: a reason why its iterations cannot run in any order.
    /// With `relaxed`, accumulations that `reduce` has freed are no such reason.
    pub fn carried(self, for_loop: &Loop, scope: &Scope, relaxed: bool) -> Option<Dependence> {
        let all = sites(self.0, &for_loop.body, &scope.in_loop(for_loop));
        all.values().find_map(|sites| {
            self.across(for_loop, scope, sites, |a, b| {
                !relaxed || a.conflicts_with(b)
            })
        })
    }
}
