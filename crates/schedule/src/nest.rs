//! What the directives that rebuild a whole nest have in common.

use loopglass_analysis::{AccessSite, Dependence, Linear, Prover, Relation, Scope};
use loopglass_ir::{
    Access, ArrayId, Diagnostic, Expr, Kernel, Loop, Named, Op, Scalar, Span, Stmt, StmtKind,
    VarId, VarKind, walk,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::editor::{Outcome, give_own_variable};

/// The most nodes of an expression in which `let`s are written out.
pub const MAX_NODES: usize = 2000;

/// Refuses a nest on which an earlier directive has left a mark, or whose iterations must stay as they are written.
pub fn ensure_movable(kernel: &Kernel, nest: &Stmt, verb: &str) -> Outcome {
    if nest.as_loop().is_some_and(|own| walk::breaks(&own.body)) {
        return Err(crate::refusal::left_by_break(kernel, nest));
    }
    let mut outcome = Ok(());
    nest.each(&mut |stmt| {
        let mut obstacle = None;
        if let Some(inner) = stmt.as_loop() {
            if inner.binding.is_some() || !inner.stages.is_empty() {
                obstacle = Some("it holds a loop that is already bound or staged");
            }
            let original = kernel.original(inner.var);
            if kernel
                .promises
                .iter()
                .any(|promise| promise.var == original)
            {
                obstacle = Some("it holds an `independent` loop");
            }
        }
        if let (Some(obstacle), Ok(())) = (obstacle, &outcome) {
            let refusal = Diagnostic::new(format!("this nest cannot be {verb}: {obstacle}"));
            outcome = Err(refusal.label(stmt.span, "this loop"));
        }
    });
    outcome?;
    crate::refusal::ensure_no_fetch(std::slice::from_ref(nest), "this directive")
}

/// Refuses to add accesses inside an `independent` loop, whose promise covers only those of the source.
pub fn ensure_no_promise_around(kernel: &Kernel, scope: &Scope) -> Outcome {
    let is_promised = |own: &&Loop| {
        kernel
            .promises
            .iter()
            .any(|promise| promise.var == kernel.original(own.var))
    };
    match scope.loops().into_iter().find(is_promised) {
        Some(outer) => Err(Diagnostic::new(
            "this directive touches elements that the source may not",
        )
        .label(
            kernel[outer.var].span,
            "`independent` promises nothing about those",
        )),
        None => Ok(()),
    }
}

/// Whether evaluating the expression can raise an error, or skip an access.
pub fn is_checked(expr: &Expr) -> bool {
    expr.any(&mut |part| matches!(part.as_op(), Some((Op::Checked(_), _))))
}

/// Whether the expression has at most `max` nodes. It looks at no more than those.
pub fn is_within(expr: &Expr, max: usize) -> bool {
    let mut nodes = 0;
    !expr.any(&mut |_| {
        nodes += 1;
        nodes > max
    })
}

/// What changes while some statements run. A value that depends on none of it may be computed again at any time.
pub struct Changing {
    arrays: FxHashSet<ArrayId>,
    vars: FxHashSet<VarId>,
}

impl Changing {
    /// The arrays that the statements write or declare, and the `let`s that depend on those or can fail.
    pub fn of(body: &[Stmt]) -> Changing {
        Changing::or_unless(body, |_| true)
    }

    /// The same, with every `let` whose value is not worth repeating.
    pub fn or_unless(body: &[Stmt], is_worth_repeating: fn(&Expr) -> bool) -> Changing {
        let mut changing = Changing {
            arrays: FxHashSet::default(),
            vars: FxHashSet::default(),
        };
        walk::each(body, &mut |stmt| {
            let written = stmt.target().map(|target| target.array);
            changing.arrays.extend(written.or(stmt.declares()));
        });
        walk::each(body, &mut |stmt| match &stmt.kind {
            StmtKind::Let { value, .. }
                if changing.is_repeatable(value) && is_worth_repeating(value) => {}
            _ => changing.vars.extend(stmt.defines()),
        });
        changing
    }

    /// Whether the expression has the same value, and no effect, however often it is evaluated.
    pub fn is_repeatable(&self, expr: &Expr) -> bool {
        let changes = |part: &Expr| match part.as_load() {
            Some(load) => self.arrays.contains(&load.array),
            None => part.as_var().is_some_and(|var| self.vars.contains(&var)),
        };
        !is_checked(expr) && !expr.any(&mut |part| changes(part))
    }
}

/// The `let`s that have been written out, each in terms of what is left.
#[derive(Default)]
pub struct Definitions(FxHashMap<VarId, Expr>);

impl Definitions {
    /// Notes a `let` whose value is already written out. Says whether that is short enough to be repeated.
    pub fn add(&mut self, var: VarId, value: &Expr) -> bool {
        let is_short = is_within(value, MAX_NODES / 8);
        if is_short {
            self.0.insert(var, value.clone());
        }
        is_short
    }

    /// The expression with those `let`s written out.
    pub fn open(&self, expr: &Expr) -> Expr {
        expr.rewrite(&mut |part| self.0.get(&part.as_var()?).cloned())
    }
}

/// The same indices, with each sum in one order.
pub fn with_tidy_indices(expr: &Expr) -> Expr {
    expr.rewrite(&mut |part| {
        let load = part.as_load()?;
        let indices = load.indices.iter().map(|index| Linear::of(index).to_expr());
        Some(Expr::load(load.at(indices.collect()), part.ty()))
    })
}

/// That each of the indices lies inside the array.
pub fn is_inside(kernel: &Kernel, access: &Access) -> Expr {
    let axes = access.indices.iter().zip(&kernel[access.array].extents);
    Expr::all(axes.flat_map(|(index, extent)| [Expr::int(0).le(index), index.lt(extent)]))
}

/// A load whose value is used only where the source would have loaded it.
pub fn speculative_load(kernel: &Kernel, access: Access) -> Expr {
    kernel.load(Access {
        speculative: true,
        ..access
    })
}

/// Gives the `let`s in a copy of a statement variables of their own. One that is later moved out of its loop then reaches
/// no other definition of its variable.
pub fn give_own_lets(kernel: &mut Kernel, copy: &mut [Stmt]) {
    let mut renamed = FxHashMap::default();
    walk::each_mut(copy, &mut |stmt| {
        if let StmtKind::Let { var, .. } = &mut stmt.kind {
            let old = *var;
            *var = *renamed.entry(old).or_insert_with(|| kernel.copy_var(old));
        }
    });
    walk::rewrite_exprs(copy, &mut |part| {
        Some(kernel.read(*renamed.get(&part.as_var()?)?))
    });
}

/// A copy of a statement that shares no loop, `let` or local with it.
pub fn duplicate(kernel: &mut Kernel, stmt: &Stmt) -> Stmt {
    let mut copy = stmt.clone();
    let whole = std::slice::from_mut(&mut copy);
    give_own_lets(kernel, whole);
    let mut locals = FxHashMap::default();
    walk::each_mut(whole, &mut |inner| match &mut inner.kind {
        StmtKind::For(for_loop) => give_own_variable(kernel, for_loop),
        StmtKind::Declare { array, .. } => {
            let new = kernel.add_array(kernel[*array].clone());
            locals.insert(std::mem::replace(array, new), new);
        }
        _ => {}
    });
    walk::rewrite_accesses(whole, &mut |access| {
        Some(Access {
            array: *locals.get(&access.array)?,
            ..access.clone()
        })
    });
    copy
}

/// Drops the `let`s that nothing uses and that cannot fail, and the loops and plain `if`s that are then empty.
pub fn remove_unused(body: &mut Vec<Stmt>) {
    fn sweep(body: &mut Vec<Stmt>, used: &mut FxHashSet<VarId>) {
        body.reverse();
        body.retain_mut(|stmt| {
            stmt.blocks_mut().for_each(|block| sweep(block, used));
            let is_empty = stmt.blocks().all(Vec::is_empty);
            let is_unused = match &stmt.kind {
                StmtKind::Let { var, value } => !used.remove(var) && !is_checked(value),
                StmtKind::If { condition, .. } => is_empty && !is_checked(condition),
                StmtKind::For(_) => is_empty,
                _ => false,
            };
            if !is_unused {
                stmt.exprs(|expr| expr.each(&mut |part| used.extend(part.as_var())));
            }
            !is_unused
        });
        body.reverse();
    }
    sweep(body, &mut FxHashSet::default());
}

/// The accesses of some statements to the arrays that can change and that they do not declare.
pub fn outer_sites(kernel: &Kernel, body: &[Stmt], scope: &Scope) -> Vec<AccessSite> {
    let mut sites = Vec::new();
    let mut declared = FxHashSet::default();
    scope.walk(body, &mut |stmt, scope| {
        declared.extend(stmt.declares());
        AccessSite::collect(kernel, stmt, scope, &mut sites);
    });
    sites.retain(|site| !declared.contains(&site.access.array));
    sites
}

/// That an execution of `first` comes before one of `second`, in one run of what lies inside `outer`.
pub fn runs_before(
    first: &Scope,
    second: &Scope,
    outer: &Scope,
    is_first_in_text: bool,
) -> Relation {
    Relation::earlier_in(&first.common(second).loops_within(outer), is_first_in_text)
}

/// A dependence from one of the `first` accesses to one of the `second`, among executions that stand in `relation`.
pub fn dependence_between(
    kernel: &Kernel,
    [first, second]: [&[AccessSite]; 2],
    outer: &Scope,
    relation: &Relation,
) -> Option<Dependence> {
    let pairs = first
        .iter()
        .flat_map(|a| second.iter().map(move |b| (a, b)));
    pairs
        .filter(|(a, b)| a.conflicts_with(b))
        .find_map(|(a, b)| Prover(kernel).dependence(a, b, outer, relation))
}

/// The variable of a loop that a directive adds, and that is then scheduled like any of the source's.
pub fn added_loop(kernel: &mut Kernel, name: String, span: Span) -> VarId {
    let name = name.replace('.', "_");
    kernel.add_var(name, Scalar::I64, VarKind::Added, span)
}

/// The refusal for a name that stands for none of the locals or arrays that a directive could act on.
pub fn no_such(what: &str, name: &Named, known: Vec<loopglass_ir::Name>) -> Diagnostic {
    Diagnostic::new(format!("{what} called `{}`", name.name))
        .label(name.span, "not found")
        .help(crate::refusal::suggest(&name.name, "names", known))
}

/// The array of this name that a loop uses and does not declare.
pub fn array_in(kernel: &Kernel, for_loop: &Loop, name: &Named) -> Outcome<ArrayId> {
    let mut used = Vec::new();
    walk::each_access(&for_loop.body, &mut |access, _| used.push(access.array));
    walk::each(&for_loop.body, &mut |stmt| {
        used.retain(|&array| stmt.declares() != Some(array))
    });
    let found = used.iter().find(|&&array| kernel[array].name == name.name);
    found.copied().ok_or_else(|| {
        let what = format!("`{}` uses no outer array", kernel[for_loop.var].name);
        no_such(
            &what,
            name,
            used.iter()
                .map(|&array| kernel[array].name.clone())
                .collect(),
        )
    })
}
