//! Takes the scheduler's steps on a kernel of its own, and writes them down as a user would.

mod choice;
mod restructuring;
mod steps;

use std::cell::OnceCell;

pub use choice::{Nest, Offer};
use loopglass_analysis::Scope;
use loopglass_ir::{
    DeviceKind, Facts, Kernel, Name, Schedule, Span, Step, Stmt, Target, VarId, walk,
};
use loopglass_schedule::editor::Editor;
use loopglass_schedule::parts::{MANY_LOOPS, Parts};
use rustc_hash::FxHashSet;

use crate::cost::Workload;
use crate::sizes::{self, Sizes};
use crate::{Automatic, Obstacle, Ranking, Request, Sequential};

/// A step gives `None` if it is refused, and must then be inside a [`Planner::attempt`].
pub struct Planner<'a> {
    pub request: Request<'a>,
    pub facts: &'a Facts,
    pub sizes: Sizes,
    pub target: Target,
    /// The kernel before any step.
    source: &'a Kernel,
    workload: OnceCell<Workload>,
    ranking: &'a mut Ranking,
    choices: choice::Choices,
    /// Its kernel has only the nest that is being scheduled. The others are in `parts`.
    editor: Editor,
    parts: Parts,
    /// The loops whose nests are yet to be scheduled, and the sequential loops around them.
    waiting: FxHashSet<VarId>,
    around_waiting: FxHashSet<VarId>,
    /// The names of the kernel's variables and arrays, and of those among them that a caller can set.
    taken: FxHashSet<Name>,
    settable: FxHashSet<Name>,
    steps: Vec<Step>,
    sequential: Vec<Sequential>,
    /// The names of the loops that the steps made. Each stands for one loop and the copies that cuts make of it.
    made: FxHashSet<Name>,
    made_in_order: Vec<Name>,
    /// Those of the names that are numbered as the source's are, since each of their loops goes its own way.
    numbered: FxHashSet<Name>,
    /// The loops that restructuring made to run in order, those that it could not free, and how often it has been tried.
    settled: FxHashSet<Name>,
    tried: FxHashSet<VarId>,
    restructurings: usize,
}

impl<'a> Planner<'a> {
    pub fn new(kernel: &'a Kernel, request: Request<'a>, ranking: &'a mut Ranking) -> Planner<'a> {
        let target = request.options.target;
        let mut editor = Editor::new(kernel, target.kind(), request.options.strict);
        editor.tell_loops_apart();
        let vars = editor
            .kernel
            .vars
            .iter()
            .map(|var| (&var.name, var.is_input()));
        let arrays = kernel
            .arrays
            .iter()
            .map(|array| (&array.name, array.intent().is_some()));
        let names = vars.chain(arrays);
        let taken = names.clone().map(|(name, _)| name.clone()).collect();
        let inputs = names.filter_map(|(name, is_input)| is_input.then_some(name));
        let settable = inputs
            .chain(kernel.fixed.iter().map(|(name, _)| name))
            .cloned()
            .collect();
        Planner {
            request,
            facts: request.facts,
            sizes: Sizes::new(&editor.kernel, &request),
            target,
            source: kernel,
            workload: OnceCell::new(),
            ranking,
            choices: choice::Choices::default(),
            editor,
            parts: Parts::default(),
            waiting: FxHashSet::default(),
            around_waiting: FxHashSet::default(),
            taken,
            settable,
            steps: Vec::new(),
            sequential: Vec::new(),
            made: FxHashSet::default(),
            made_in_order: Vec::new(),
            numbered: FxHashSet::default(),
            settled: FxHashSet::default(),
            tried: FxHashSet::default(),
            restructurings: 0,
        }
    }

    /// Calls `schedule` on each outermost loop and on each that is postponed, with little but its nest as the kernel's
    /// body.
    pub fn each_nest(&mut self, mut schedule: impl FnMut(&mut Self, VarId)) {
        self.waiting
            .extend(crate::band::outermost_loops(&self.editor.kernel.body));
        self.choices.nests_expected = self.waiting.len();
        while !self.waiting.is_empty() {
            let mut waiting = std::mem::take(&mut self.waiting);
            self.parts = Parts::take(&mut self.editor.kernel, &|outer| {
                self.around_waiting.contains(&outer.var)
            });
            for at in self.parts.numbers() {
                self.parts.open(&mut self.editor.kernel, at);
                let mut due = Vec::new();
                walk::each(&self.kernel().body, &mut |stmt| {
                    due.extend(stmt.as_loop().and_then(|found| waiting.take(&found.var)))
                });
                due.into_iter().for_each(|var| schedule(self, var));
            }
            std::mem::take(&mut self.parts).restore(&mut self.editor.kernel);
        }
    }

    /// Notes the nests in a sequential loop. If they are many it leaves them to [`Planner::each_nest`], and says so.
    pub fn postpone(&mut self, around: VarId, nests: &[VarId]) -> bool {
        self.choices.nests_expected += nests.len().saturating_sub(1);
        if nests.len() < MANY_LOOPS {
            return false;
        }
        let Some((_, scope)) = self.locate(around) else {
            return false;
        };
        self.around_waiting
            .extend(scope.loops().iter().map(|outer| outer.var).chain([around]));
        self.waiting.extend(nests);
        true
    }

    pub fn finish(self) -> Automatic {
        let mut remarks = Vec::new();
        for Sequential {
            name,
            span,
            obstacle,
        } in &self.sequential
        {
            let place = if span.is_none() {
                String::new()
            } else {
                format!(" (line {})", span.line)
            };
            let remark = format!("`{name}`{place} stays sequential: {}", obstacle.reason);
            if !remarks.contains(&remark) {
                remarks.push(remark);
            }
        }
        let schedule = Schedule {
            name: "auto".into(),
            kernel: self.source.name.clone(),
            device: self.target.kind(),
            tunables: self.choices.tunables,
            steps: self.steps,
            remarks,
            span: Span::NONE,
        };
        Automatic {
            schedule,
            sequential: self.sequential,
        }
    }

    pub fn kernel(&self) -> &Kernel {
        &self.editor.kernel
    }

    /// The steps so far.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The call that candidates are costed for.
    pub fn workload(&self) -> &Workload {
        let make = || {
            Workload::new(
                self.source,
                sizes::typical_facts(self.source, &sizes::size_class(self.facts)),
            )
        };
        self.workload.get_or_init(make)
    }

    pub fn device(&self) -> DeviceKind {
        self.target.kind()
    }

    pub fn is_strict(&self) -> bool {
        self.editor.strict
    }

    pub fn name(&self, var: VarId) -> Name {
        self.kernel()[var].name.clone()
    }

    /// The first loop with this variable, and its scope.
    pub fn locate(&self, var: VarId) -> Option<(&Stmt, Scope)> {
        let is_it = |stmt: &Stmt| stmt.as_loop().is_some_and(|for_loop| for_loop.var == var);
        let mut body = &self.kernel().body;
        let mut scope = Scope::default();
        loop {
            let at = body
                .iter()
                .position(|stmt| stmt.any(&mut |stmt| is_it(stmt)))?;
            scope = body[..at]
                .iter()
                .fold(scope, |scope, stmt| scope.after(stmt));
            if is_it(&body[at]) {
                return Some((&body[at], scope));
            }
            let holds_it =
                |(_, block): &(usize, &Vec<Stmt>)| walk::any(block, &mut |stmt| is_it(stmt));
            let (number, block) = body[at].blocks().enumerate().find(holds_it)?;
            (scope, body) = (scope.inside(&body[at], number), block);
        }
    }

    /// The most iterations that a loop has, if that is known.
    pub fn trip_count(&self, var: VarId) -> Option<i64> {
        let (stmt, scope) = self.locate(var)?;
        self.sizes
            .trip_count(self.kernel(), stmt.as_loop()?, &scope)
    }

    /// The outermost loops in a loop's body.
    pub fn inner_loops(&self, var: VarId) -> Vec<VarId> {
        let body = self
            .locate(var)
            .and_then(|(stmt, _)| stmt.as_loop())
            .map(|for_loop| &for_loop.body);
        body.map_or(Vec::new(), |body| crate::band::outermost_loops(body))
    }

    /// The same, or none if they are too many to be looked up one by one.
    pub fn few_inner_loops(&self, var: VarId) -> Vec<VarId> {
        let loops = self.inner_loops(var);
        if loops.len() <= crate::features::MAX_INNER_BANDS {
            loops
        } else {
            Vec::new()
        }
    }

    /// Runs some steps, and takes all of them back unless all succeed.
    pub fn attempt<T>(&mut self, steps: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let checkpoint = self.editor.checkpoint();
        let steps_before = self.steps.len();
        let sequential_before = self.sequential.len();
        let made_before = self.made_in_order.len();
        let outcome = steps(self);
        if outcome.is_none() {
            self.editor.roll_back(checkpoint);
            self.steps.truncate(steps_before);
            self.sequential.truncate(sequential_before);
            for name in self.made_in_order.drain(made_before..) {
                self.made.remove(&name);
                self.numbered.remove(&name);
                self.settled.remove(&name);
            }
        }
        outcome
    }

    /// What some steps would give. None of them is kept.
    pub fn trial<T>(&mut self, steps: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut outcome = None;
        self.attempt(|planner| {
            outcome = steps(planner);
            None::<()>
        });
        outcome
    }

    /// Makes the copies that cuts left of a loop into loops of their own, which steps then name one by one.
    pub fn tell_loops_apart(&mut self) {
        self.editor.tell_loops_apart();
    }

    /// Attempts steps that make several nests of the one at a loop, and gives those.
    pub fn break_up(
        &mut self,
        var: VarId,
        steps: impl FnOnce(&mut Self) -> Option<()>,
    ) -> Option<Vec<VarId>> {
        let around = self
            .locate(var)?
            .1
            .loops()
            .last()
            .map(|for_loop| for_loop.var);
        let neighbours = |planner: &Self| match around {
            Some(around) => planner.inner_loops(around),
            None => crate::band::outermost_loops(&planner.kernel().body),
        };
        let others: FxHashSet<VarId> = neighbours(self)
            .into_iter()
            .filter(|&other| other != var)
            .collect();
        self.attempt(steps)?;
        self.tell_loops_apart();
        Some(
            neighbours(self)
                .into_iter()
                .filter(|nest| !others.contains(nest))
                .collect(),
        )
    }

    /// Says why a loop stays sequential.
    pub fn remark(&mut self, var: VarId, obstacle: Obstacle) {
        let span = self.kernel()[var].span;
        self.sequential.push(Sequential {
            name: self.name(var),
            span,
            obstacle,
        });
    }

    /// Whether the bindings at and under a loop, and under its copies, pass their proofs.
    pub fn proves(&self, var: VarId) -> Option<()> {
        let name = self.name(var);
        let is_it = |stmt: &Stmt| {
            stmt.as_loop()
                .is_some_and(|for_loop| self.kernel()[for_loop.var].name == name)
        };
        self.proves_around(&is_it, &self.kernel().body, Scope::default())
    }

    /// Proves the chosen loops, and the bound loops around them, with all that they hold.
    fn proves_around(
        &self,
        chosen: &impl Fn(&Stmt) -> bool,
        body: &[Stmt],
        mut scope: Scope,
    ) -> Option<()> {
        for stmt in body {
            let holds_one = stmt.any(&mut |stmt| chosen(stmt));
            if holds_one
                && (chosen(stmt)
                    || stmt
                        .as_loop()
                        .is_some_and(|for_loop| for_loop.binding.is_some()))
            {
                loopglass_schedule::directives::bind::prove_within(
                    self.kernel(),
                    std::slice::from_ref(stmt),
                    &scope,
                )
                .ok()?;
            } else if holds_one {
                let mut blocks = stmt.blocks().enumerate();
                blocks.try_for_each(|(number, block)| {
                    self.proves_around(chosen, block, scope.inside(stmt, number))
                })?;
            }
            scope = scope.after(stmt);
        }
        Some(())
    }
}
