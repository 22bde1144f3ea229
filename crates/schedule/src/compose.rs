//! Joins a kernel's schedule with those of the kernels that it calls, and with one for the nests
//! that none of them mentions.
//!
//! ```text
//! kernel step(..) { flux(..); for i in 0..n { .. } }     schedule for flux { bind i to block.x }
//!   =>  bind i@1 to block.x; and the automatic steps for i@2
//! ```
//!
//! Each schedule was written for some of the loops only, its *view*. Its steps are restated for
//! the whole kernel, so the result is one plain schedule, which is printed and proved as any other.

use loopglass_analysis::{Prover, Scope};
use loopglass_ir::{
    Access, Binding, DeviceKind, Diagnostic, Directive, Expr, InlinedCall, Kernel, Loop, LoopRef,
    Name, Param, Scalar, Schedule, Span, Step, Stmt, StmtKind, VarId, VarKind, walk,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::directives::bind;
use crate::editor::{Editor, Outcome};

/// The variables of the loops that a schedule's names can stand for.
type View = FxHashSet<VarId>;

/// A schedule that grows, and the kernel under it.
pub struct Composer {
    editor: Editor,
    /// The body before any step.
    unscheduled: Vec<Stmt>,
    /// The loops of callees whose schedule is empty, and so asks that they run in order.
    frozen: View,
    schedule: Schedule,
}

/// The nests that no schedule has mentioned.
pub struct Rest {
    /// A kernel that has no other loops.
    pub kernel: Kernel,
    view: View,
}

fn loops_by_var(body: &[Stmt]) -> FxHashMap<VarId, &Stmt> {
    let mut loops = FxHashMap::default();
    walk::each(body, &mut |stmt| {
        loops.extend(stmt.as_loop().map(|for_loop| (for_loop.var, stmt)));
    });
    loops
}

fn is_on_grid(binding: Option<Binding>) -> bool {
    matches!(binding, Some(Binding::Block(_) | Binding::Cores))
}

fn binds(schedule: &Schedule, test: impl Fn(Binding) -> bool) -> bool {
    let is_wanted =
        |step: &Step| matches!(step.directive, Directive::Bind { binding, .. } if test(binding));
    schedule.steps.iter().any(is_wanted)
}

impl Composer {
    /// Starts from a specialised kernel, its own schedule, and what that made of it.
    pub fn new(
        specialised: &Kernel,
        schedule: Schedule,
        scheduled: Kernel,
        strict: bool,
    ) -> Composer {
        let mut editor = Editor::new(specialised, schedule.device, strict);
        let unscheduled = std::mem::replace(&mut editor.kernel, scheduled).body;
        Composer {
            editor,
            unscheduled,
            frozen: View::default(),
            schedule,
        }
    }

    /// The schedule so far.
    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    /// Whether a callee's empty schedule keeps some loops in order.
    pub fn has_frozen_loops(&self) -> bool {
        !self.frozen.is_empty()
    }

    /// Adds the schedule of each called kernel, or a remark on why it cannot be kept.
    pub fn keep_callees(&mut self) {
        for call in self.editor.kernel.calls.clone().iter().rev() {
            let mut schedules = call.schedules.iter();
            let Some((_, schedule)) = schedules.find(|(device, _)| *device == self.editor.device)
            else {
                continue;
            };
            let checkpoint = self.editor.checkpoint();
            let steps = self.schedule.steps.len();
            let kept = schedule
                .clone()
                .and_then(|schedule| self.keep(call, &schedule));
            if let Err(why) = kept {
                self.editor.roll_back(checkpoint);
                self.schedule.steps.truncate(steps);
                self.schedule.remarks.push(format!(
                    "the call of `{}` on {} does not keep its own schedule: {}",
                    call.kernel,
                    self.editor.kernel.place(call.span),
                    why.message
                ));
            }
        }
    }

    fn keep(&mut self, call: &InlinedCall, schedule: &Schedule) -> Outcome {
        let before = loops_by_var(&self.unscheduled);
        let now = loops_by_var(&self.editor.kernel.body);
        let view: View = before
            .keys()
            .copied()
            .filter(|var| call.vars.contains(&var.0))
            .collect();
        if view
            .iter()
            .any(|var| now.get(var) != before.get(var) || self.frozen.contains(var))
        {
            return Err(Diagnostic::new(
                "the caller's schedule decides how its loops run",
            ));
        }
        let around = self.parallel_loop_around(&view);
        if schedule.steps.is_empty() && around.is_none() {
            self.frozen.extend(view);
            return Ok(());
        }
        if let Some(outer) = around {
            // Only a schedule for one block leaves the grid to the loop around it.
            let is_for_one_block = binds(schedule, |binding| matches!(binding, Binding::Thread(_)))
                && !binds(schedule, |binding| is_on_grid(Some(binding)));
            let name = self.editor.kernel[outer].name.clone();
            if !is_for_one_block {
                return Err(Diagnostic::new(format!(
                    "it stands in the loop over `{name}`, which is better run in parallel"
                )));
            }
            let directive = Directive::Bind {
                target: reference(name, None, call.span),
                binding: Binding::Block(0),
            };
            let reason = Some(format!("each call of `{}` takes one block", call.kernel));
            let step = Step {
                directive,
                span: call.span,
                reason,
            };
            self.add(vec![step], View::from_iter([outer]))?;
        }
        self.add(callee_steps(call, schedule), view)?;
        bind::prove(&self.editor.kernel)
    }

    /// The outermost loop around the view that could run in parallel, unless one is bound already.
    fn parallel_loop_around(&self, view: &View) -> Option<VarId> {
        let kernel = &self.editor.kernel;
        let mut around = Vec::new();
        Scope::default().walk(&kernel.body, &mut |stmt, scope| {
            if let Some(outer) = stmt.as_loop()
                && !view.contains(&outer.var)
                && walk::any(&outer.body, &mut |inner| is_loop_of(inner, view))
            {
                around.push((outer, scope.clone()));
            }
        });
        let holds_launch = |outer: &Loop| outer.binding.is_some() || has_grid_loop(&outer.body);
        if around.iter().any(|(outer, _)| outer.binding.is_some()) {
            return None;
        }
        let is_parallel = |(outer, scope): &&(&Loop, Scope)| {
            !holds_launch(outer)
                && !walk::breaks(&outer.body)
                && Prover(kernel).carried(outer, scope, false).is_none()
        };
        around.iter().find(is_parallel).map(|(outer, _)| outer.var)
    }

    /// The nests that are still as they were written, if there are any.
    pub fn rest(&self) -> Option<Rest> {
        let mut cutter = Cutter {
            kernel: self.editor.kernel.clone(),
            before: loops_by_var(&self.unscheduled),
            frozen: &self.frozen,
            view: View::default(),
        };
        let body = std::mem::take(&mut cutter.kernel.body);
        cutter.kernel.body = cutter.block(body);
        let Cutter { kernel, view, .. } = cutter;
        (!view.is_empty()).then_some(Rest { kernel, view })
    }

    /// Adds a schedule that was written for [`Rest::kernel`].
    pub fn add_rest(&mut self, rest: Rest, schedule: Schedule) -> Outcome {
        self.schedule.remarks.extend(schedule.remarks);
        self.add(schedule.steps, rest.view)
    }

    fn add(&mut self, steps: Vec<Step>, mut view: View) -> Outcome {
        for step in steps {
            let first_new = self.editor.kernel.vars.len() as u32;
            let restated = self.restate(step, &view)?;
            // These two succeed if they apply to any of the loops that they name.
            let may_skip = restated.len() > 1
                && matches!(
                    restated[0].directive,
                    Directive::Reduce { .. } | Directive::Stage { .. }
                );
            let mut refusal = None;
            let taken = self.schedule.steps.len();
            for step in restated {
                let checkpoint = may_skip.then(|| self.editor.checkpoint());
                match (self.editor.apply(&step), checkpoint) {
                    (Ok(()), _) => self.schedule.steps.push(step),
                    (Err(why), None) => return Err(why),
                    (Err(why), Some(checkpoint)) => {
                        self.editor.roll_back(checkpoint);
                        refusal = Some(why);
                    }
                }
            }
            if let Some(why) = refusal
                && self.schedule.steps.len() == taken
            {
                return Err(why);
            }
            view.extend((first_new..self.editor.kernel.vars.len() as u32).map(VarId));
        }
        Ok(())
    }

    /// The steps that do in the whole kernel what `step` does in the view. The last loop comes
    /// first, so that replacing it does not renumber the others.
    fn restate(&self, mut step: Step, view: &View) -> Outcome<Vec<Step>> {
        let wanted: Vec<LoopRef> = step
            .directive
            .loops_mut()
            .into_iter()
            .map(|own| own.clone())
            .collect();
        let matches: Vec<Matches> = wanted.iter().map(|own| self.matches(own, view)).collect();
        if !matches.iter().any(|found| found.has_namesake_outside) {
            return Ok(vec![step]);
        }
        let count = matches[0].occurrences.len();
        if count == 0 || matches.iter().any(|found| found.occurrences.len() != count) {
            return Err(Diagnostic::new(format!(
                "`{}` cannot be told apart from other loops of the same names",
                step.directive
            )));
        }
        let nth = |position: usize| {
            let mut step = step.clone();
            for (own, found) in step.directive.loops_mut().into_iter().zip(&matches) {
                *own = reference(
                    own.name.clone(),
                    Some(found.occurrences[position]),
                    own.span,
                );
            }
            step
        };
        Ok((0..count).rev().map(nth).collect())
    }

    fn matches(&self, wanted: &LoopRef, view: &View) -> Matches {
        let mut namesakes = Vec::new();
        list_namesakes(
            &self.editor.kernel,
            &self.editor.kernel.body,
            wanted,
            false,
            &mut namesakes,
        );
        let mut occurrences: Vec<usize> = (1..)
            .zip(&namesakes)
            .filter(|(_, (var, is_under_label))| *is_under_label && view.contains(var))
            .map(|(occurrence, _)| occurrence)
            .collect();
        if let Some(number) = wanted.occurrence {
            occurrences = Vec::from_iter(occurrences.get(number.wrapping_sub(1)).copied());
        }
        Matches {
            occurrences,
            has_namesake_outside: namesakes.iter().any(|(var, _)| !view.contains(var)),
        }
    }
}

/// The loops that a reference names in a view.
struct Matches {
    /// Counted from 1, among all the kernel's loops of that name.
    occurrences: Vec<usize>,
    has_namesake_outside: bool,
}

/// Lists the loops that have the reference's name, each with whether its label covers the loop.
fn list_namesakes(
    kernel: &Kernel,
    body: &[Stmt],
    wanted: &LoopRef,
    is_under_label: bool,
    found: &mut Vec<(VarId, bool)>,
) {
    for stmt in body {
        let is_under_label = is_under_label
            || wanted
                .label
                .as_ref()
                .is_none_or(|label| stmt.labels.contains(label));
        if let Some(for_loop) = stmt.as_loop()
            && kernel[for_loop.var].name == wanted.name
        {
            found.push((for_loop.var, is_under_label));
        }
        for block in stmt.blocks() {
            list_namesakes(kernel, block, wanted, is_under_label, found);
        }
    }
}

fn reference(name: Name, occurrence: Option<usize>, span: Span) -> LoopRef {
    LoopRef {
        label: None,
        name,
        occurrence,
        resolved: Vec::new(),
        span,
    }
}

fn is_loop_of(stmt: &Stmt, view: &View) -> bool {
    stmt.as_loop()
        .is_some_and(|for_loop| view.contains(&for_loop.var))
}

fn has_grid_loop(body: &[Stmt]) -> bool {
    walk::any(body, &mut |stmt| {
        is_on_grid(stmt.as_loop().and_then(Loop::bound_to))
    })
}

/// A callee's steps in the caller's names, with each `limit` kept to the callee's own launches.
fn callee_steps(call: &InlinedCall, schedule: &Schedule) -> Vec<Step> {
    let alias = |name: &Name| {
        let pair = call.aliases.iter().find(|(own, _)| own == name);
        pair.map(|(_, callers)| callers.clone())
    };
    let mut steps = Vec::new();
    let mut limits = Vec::new();
    let mut launches = Vec::new();
    for step in &schedule.steps {
        let mut step = step.clone();
        step.reason = Some(format!("from `{}` for `{}`", schedule.name, call.kernel));
        match &mut step.directive {
            Directive::Stage { array, .. }
            | Directive::Decouple { array, .. }
            | Directive::Snapshot { array, .. }
            | Directive::Version { array, .. }
            | Directive::Window { array, .. } => {
                array.name = alias(&array.name).unwrap_or(array.name.clone());
            }
            Directive::Cut { at, .. } => {
                for (_, var) in &mut at.terms {
                    var.name = alias(&var.name).unwrap_or(var.name.clone());
                }
            }
            Directive::Assume { size, .. } => match alias(&size.name) {
                Some(name) => size.name = name,
                // The size is a constant or a formula here, and steps that need a bound will say so.
                None => continue,
            },
            Directive::Bind {
                target,
                binding: Binding::Block(_),
            } => launches.push(target.clone()),
            Directive::Limit { at: None, .. } if schedule.device == DeviceKind::Gpu => {
                limits.push(step);
                continue;
            }
            _ => {}
        }
        steps.push(step);
    }
    for step in limits {
        for target in &launches {
            let mut step = step.clone();
            if let Directive::Limit { at, .. } = &mut step.directive {
                *at = Some(target.clone());
            }
            steps.push(step);
        }
    }
    steps
}

/// Takes the nests that have a schedule out of a kernel.
struct Cutter<'a> {
    kernel: Kernel,
    before: FxHashMap<VarId, &'a Stmt>,
    frozen: &'a View,
    view: View,
}

impl Cutter<'_> {
    fn block(&mut self, body: Vec<Stmt>) -> Vec<Stmt> {
        let mut out = Vec::new();
        for mut stmt in body {
            let Some(for_loop) = stmt.as_loop() else {
                for block in stmt.blocks_mut() {
                    *block = self.block(std::mem::take(block));
                }
                out.push(stmt);
                continue;
            };
            let holds_frozen = stmt.any(&mut |inner| is_loop_of(inner, self.frozen));
            let is_around_launches = for_loop.binding.is_none()
                && !self.frozen.contains(&for_loop.var)
                && (holds_frozen || has_grid_loop(&for_loop.body));
            let is_unnamed = |inner: &Loop| {
                self.kernel[inner.var].kind == VarKind::Added
                    && inner.binding.is_none()
                    && inner.unroll.is_none()
            };
            let was_added =
                !stmt.any(&mut |inner| inner.as_loop().is_some_and(|own| !is_unnamed(own)));
            if !holds_frozen && (was_added || self.before.get(&for_loop.var) == Some(&&stmt)) {
                stmt.each(&mut |inner| self.view.extend(inner.as_loop().map(|own| own.var)));
                out.push(stmt);
            } else if is_around_launches {
                self.open(for_loop, stmt.span, &mut out);
            } else {
                self.stand_in(&stmt, &mut out);
            }
        }
        out
    }

    /// Replaces a loop that runs on the host by one of its iterations, any one.
    fn open(&mut self, for_loop: &Loop, span: Span, out: &mut Vec<Stmt>) {
        let name = format!("any_{}", self.kernel[for_loop.var].name);
        let any = self
            .kernel
            .add_var(name, Scalar::I64, VarKind::Argument, span);
        self.kernel.params.push(Param::Scalar(any));
        let any = Expr::index(any);
        let condition = for_loop.start.le(&any).and(&any.lt(&for_loop.end));
        let mut body = vec![Stmt::let_(for_loop.var, any, span)];
        body.extend(self.block(for_loop.body.clone()));
        if walk::breaks(&body) {
            out.push(Stmt::new(StmtKind::While { condition, body }, span));
        } else {
            out.push(Stmt::if_(condition, body, span));
        }
    }

    /// Replaces a nest by a read and a write of each array that it uses and that can change, so
    /// that no step counts on its absence.
    fn stand_in(&mut self, nest: &Stmt, out: &mut Vec<Stmt>) {
        let mut arrays = std::collections::BTreeSet::new();
        walk::each_access(std::slice::from_ref(nest), &mut |access, _| {
            arrays.insert(access.array);
        });
        nest.each(&mut |inner| {
            if let Some(array) = inner.declares() {
                arrays.remove(&array);
            }
        });
        for array in arrays
            .into_iter()
            .filter(|&array| !self.kernel[array].is_read_only())
        {
            let indices = vec![Expr::int(0); self.kernel[array].extents.len()];
            let element = Access::new(array, indices, nest.span);
            out.push(Stmt::store(element.clone(), self.kernel.load(element)));
        }
    }
}
