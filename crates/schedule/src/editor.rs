//! A kernel under a schedule in the making: finds the loops that a directive names, and hands them to it.

use loopglass_analysis::Scope;
use loopglass_ir::{
    Array, ArrayId, DeviceKind, Diagnostic, Directive, Kernel, Limits, Loop, LoopId, LoopRef, Name,
    Named, Scalar, Span, Step, Stmt, VarId, VarKind, walk,
};
use rustc_hash::FxHashSet;

use crate::directives::{
    assume, bind, collapse, contract, cut, decouple, distribute, expand, fission, inline, limit,
    merge, private, reduce, reorder, shift, shrink, snapshot, split, stage, tighten, unroll,
    version, wavefront, window,
};

/// The result of a directive, or why it is refused.
pub type Outcome<T = ()> = Result<T, Diagnostic>;

/// The loops that a reference stands for.
pub type Loops = FxHashSet<LoopId>;

/// A kernel that directives are applied to, one at a time.
pub struct Editor {
    pub kernel: Kernel,
    pub device: DeviceKind,
    pub strict: bool,
}

/// All that steps can change: they rewrite the body, widen its locals, set limits and add to the kernel's tables.
pub struct Checkpoint {
    body: Vec<Stmt>,
    locals: Vec<(ArrayId, Array)>,
    limits: Limits,
    lengths: [usize; 5],
}

impl Editor {
    /// Starts with no directive applied.
    pub fn new(kernel: &Kernel, device: DeviceKind, strict: bool) -> Editor {
        let mut kernel = kernel.clone();
        crate::prepare::prepare(&mut kernel);
        Editor {
            kernel,
            device,
            strict,
        }
    }

    /// Costs as much as the body is long, however large the tables are.
    pub fn checkpoint(&self) -> Checkpoint {
        let kernel = &self.kernel;
        let mut locals = Vec::new();
        walk::each(&kernel.body, &mut |stmt| {
            locals.extend(stmt.declares().map(|id| (id, kernel[id].clone())))
        });
        let lengths = [
            kernel.vars.len(),
            kernel.arrays.len(),
            kernel.checks.len(),
            kernel.conditions.len(),
            kernel.appended.len(),
        ];
        Checkpoint {
            body: kernel.body.clone(),
            locals,
            limits: kernel.limits,
            lengths,
        }
    }

    pub fn roll_back(
        &mut self,
        Checkpoint {
            body,
            locals,
            limits,
            lengths,
        }: Checkpoint,
    ) {
        let kernel = &mut self.kernel;
        (kernel.body, kernel.limits) = (body, limits);
        locals
            .into_iter()
            .for_each(|(id, array)| kernel[id] = array);
        kernel.vars.truncate(lengths[0]);
        kernel.arrays.truncate(lengths[1]);
        kernel.checks.truncate(lengths[2]);
        kernel.conditions.truncate(lengths[3]);
        kernel.appended.truncate(lengths[4]);
    }

    /// Applies one step. After an error the kernel is no longer of use.
    pub fn apply(&mut self, step: &Step) -> Outcome {
        let span = step.span;
        let outcome = match &step.directive {
            Directive::Split {
                target,
                factor,
                outer,
                inner,
                exact,
            } => split::split(self, target, *factor, [outer, inner], exact.then_some(span)),
            Directive::Reorder(order) => reorder::reorder(self, order),
            Directive::Collapse { loops, into } => collapse::collapse(self, loops, into),
            Directive::Fission { target, after } => fission::fission(self, target, after),
            Directive::Merge([first, second]) => merge::merge(self, first, second),
            Directive::Bind { target, binding } => bind::bind(self, target, *binding, span),
            Directive::Unroll { target, amount } => unroll::unroll(self, target, *amount),
            Directive::Stage {
                array,
                at,
                memory,
                pad,
                ahead,
            } => stage::stage(self, array, at, *memory, [*pad, *ahead], span),
            Directive::Reduce { target, method } => reduce::reduce(self, target, *method),
            Directive::Private(local) => private::private(self, local),
            Directive::Decouple { array, at } => decouple::decouple(self, array, at),
            Directive::Assume { size, max } => assume::assume(self, size, *max, span),
            Directive::Tighten(target) => tighten::tighten(self, target),
            Directive::Normalise(target) => crate::directives::normalise::normalise(self, target),
            Directive::Distribute { target, around } => {
                distribute::distribute(self, target, around.as_ref())
            }
            Directive::Shift { target, by } => shift::shift(self, target, *by),
            Directive::Cut { target, at } => cut::cut(self, target, at),
            Directive::Skew { terms, into, at } => wavefront::skew(self, terms, into, at.as_ref()),
            Directive::Interchange { outer, inner, into } => {
                wavefront::interchange(self, outer, inner, into)
            }
            Directive::Expand { local, at } => expand::expand(self, local, at),
            Directive::Shrink { local, at } => shrink::shrink(self, local, at),
            Directive::Version { array, at } => version::version(self, array, at),
            Directive::Snapshot { array, at } => snapshot::snapshot(self, array, at),
            Directive::Inline(local) => inline::inline(self, local),
            Directive::Window { array, at, ahead } => window::window(self, array, at, *ahead),
            Directive::Contract { loops, tiling } => contract::contract(self, loops, *tiling, span),
            Directive::Limit { limit, amount, at } => {
                limit::limit(self, *limit, *amount, at.as_ref())
            }
        };
        outcome.map_err(|mut refusal| {
            if !refusal.labels.iter().any(|label| {
                label.span.file == span.file && (span.start..span.end).contains(&label.span.start)
            }) {
                refusal.labels.insert(
                    0,
                    loopglass_ir::Label {
                        span,
                        text: "this directive is refused".to_owned(),
                    },
                );
            }
            refusal
        })
    }

    /// The loops that a reference names. Those that share their variable with a copy that is not named get a new one.
    pub fn find(&mut self, wanted: &LoopRef) -> Outcome<Loops> {
        fn visit(
            body: &mut [Stmt],
            under: bool,
            label: Option<&Name>,
            each: &mut impl FnMut(&mut Stmt, bool),
        ) {
            for stmt in body {
                let under = under || label.is_none_or(|label| stmt.labels.contains(label));
                each(stmt, under);
                stmt.blocks_mut()
                    .for_each(|block| visit(block, under, label, each));
            }
        }
        if !wanted.resolved.is_empty() {
            return Ok(wanted.resolved.iter().copied().collect());
        }
        let mut body = std::mem::take(&mut self.kernel.body);
        let mut namesakes = Vec::new();
        walk::each(&body, &mut |stmt| {
            namesakes.extend(
                stmt.as_loop()
                    .map(|for_loop| for_loop.var)
                    .filter(|&var| self.kernel[var].name == wanted.name),
            );
        });
        let mut found = Loops::default();
        let mut seen = 0;
        let narrowed = wanted.label.is_some() || wanted.occurrence.is_some();
        visit(
            &mut body,
            false,
            wanted.label.as_ref(),
            &mut |stmt, under| {
                let Some(for_loop) = stmt
                    .as_loop_mut()
                    .filter(|for_loop| under && self.kernel[for_loop.var].name == wanted.name)
                else {
                    return;
                };
                seen += 1;
                if wanted
                    .occurrence
                    .is_some_and(|occurrence| occurrence != seen)
                {
                    return;
                }
                if narrowed && namesakes.iter().filter(|&&var| var == for_loop.var).count() > 1 {
                    give_own_variable(&mut self.kernel, for_loop);
                }
                found.insert(for_loop.id());
            },
        );
        self.kernel.body = body;
        if found.is_empty() {
            Err(self.not_found(wanted, seen))
        } else {
            Ok(found)
        }
    }

    /// Gives each loop a variable that no other has.
    pub fn tell_loops_apart(&mut self) {
        let mut body = std::mem::take(&mut self.kernel.body);
        let mut seen = Loops::default();
        walk::each_mut(&mut body, &mut |stmt| {
            if let Some(for_loop) = stmt
                .as_loop_mut()
                .filter(|for_loop| !seen.insert(for_loop.id()))
            {
                give_own_variable(&mut self.kernel, for_loop);
            }
        });
        self.kernel.body = body;
    }

    fn not_found(&self, wanted: &LoopRef, seen: usize) -> Diagnostic {
        let name = &wanted.name;
        if let Some(label) = &wanted.label
            && let Err(missing) = self.check_label(&Named {
                name: label.clone(),
                span: wanted.span,
            })
        {
            return missing;
        }
        let mut names = Vec::new();
        walk::each(&self.kernel.body, &mut |stmt| {
            names.extend(
                stmt.as_loop()
                    .map(|for_loop| self.kernel[for_loop.var].name.clone()),
            )
        });
        let message = match &wanted.label {
            _ if seen > 0 => format!("there are only {seen} loops called `{name}`"),
            Some(label) => format!("there is no loop called `{name}` at or under `{label}`"),
            None => format!("there is no loop called `{name}`"),
        };
        let refusal = Diagnostic::new(message).label(wanted.span, "not found");
        let replaced = self
            .kernel
            .vars
            .iter()
            .any(|var| var.name == *name && var.kind == VarKind::Loop);
        if replaced && !names.contains(name) {
            return refusal
                .note("an earlier directive replaced it")
                .help(crate::refusal::list("loops", names));
        }
        refusal.help(crate::refusal::suggest(name, "loops", names))
    }

    /// Refuses a label that no statement has.
    pub fn check_label(&self, label: &Named) -> Outcome {
        let mut labels = Vec::new();
        walk::each(&self.kernel.body, &mut |stmt| {
            labels.extend(stmt.labels.iter().cloned())
        });
        if labels.contains(&label.name) {
            return Ok(());
        }
        Err(
            Diagnostic::new(format!("no statement is labelled `{}`", label.name))
                .label(label.span, "not found")
                .help(crate::refusal::suggest(&label.name, "labels", labels)),
        )
    }

    /// Replaces each of the loops, inner ones first, by what `change` makes of it in its scope.
    pub fn replace(
        &mut self,
        loops: &Loops,
        change: &mut impl FnMut(&mut Kernel, Stmt, &Scope) -> Outcome<Vec<Stmt>>,
    ) -> Outcome {
        let mut body = std::mem::take(&mut self.kernel.body);
        let chosen = |stmt: &Stmt| {
            stmt.as_loop()
                .is_some_and(|for_loop| loops.contains(&for_loop.id()))
        };
        let outcome = replace_in(
            &mut self.kernel,
            &mut body,
            &Scope::default(),
            &chosen,
            change,
        );
        self.kernel.body = body;
        outcome
    }
}

/// Gives a loop a variable that no other has.
pub(crate) fn give_own_variable(kernel: &mut Kernel, for_loop: &mut Loop) {
    let new = kernel.copy_var(for_loop.var);
    walk::substitute(&mut for_loop.body, for_loop.var, &kernel.read(new));
    for_loop.var = new;
}

/// Replaces each chosen statement, inner ones first, by what `change` makes of it in its scope.
pub fn replace_in(
    kernel: &mut Kernel,
    body: &mut Vec<Stmt>,
    scope: &Scope,
    chosen: &impl Fn(&Stmt) -> bool,
    change: &mut impl FnMut(&mut Kernel, Stmt, &Scope) -> Outcome<Vec<Stmt>>,
) -> Outcome {
    let mut scope = scope.clone();
    for mut stmt in std::mem::replace(body, Vec::with_capacity(body.len())) {
        let next = scope.after(&stmt);
        let is_chosen = chosen(&stmt);
        if stmt
            .blocks()
            .any(|block| walk::any(block, &mut |stmt| chosen(stmt)))
        {
            let inner: Vec<Scope> = (0..stmt.blocks().count())
                .map(|block| scope.inside(&stmt, block))
                .collect();
            for (block, inner) in stmt.blocks_mut().zip(&inner) {
                replace_in(kernel, block, inner, chosen, change)?;
            }
        }
        if is_chosen {
            body.extend(change(kernel, stmt, &scope)?)
        } else {
            body.push(stmt)
        }
        scope = next;
    }
    Ok(())
}

/// The variable of a loop that a directive makes.
pub fn new_loop(kernel: &mut Kernel, name: &Name, span: Span) -> VarId {
    kernel.add_var(name.clone(), Scalar::I64, VarKind::Local, span)
}
