//! The compiler from top to bottom.
//!
//! | Stage | Made by | From |
//! |---|---|---|
//! | typed | [`loopglass_typecheck::File::kernel`] | the text and the compile-time parameters |
//! | specialised | [`loopglass_analysis::specialise`] | the typed kernel and the launch's [`Facts`] |
//! | schedule | the file, the callees and [`loopglass_autoschedule::automatic`], joined by [`crate::compose`] | |
//! | scheduled | [`loopglass_schedule::apply`], which proves it | the specialised kernel and the schedule |
//! | lowered | [`loopglass_lower::lower`] | the scheduled kernel |
//! | C or CUDA | [`loopglass_emit`] | the lowered program |
//!
//! Every step is a pure function, so [`crate::call`] remembers the outcome for each kind of call. Machine code is
//! cached on disk by its text, which launches of different sizes mostly share.

use loopglass_analysis::solver::within_allowance;
use loopglass_autoschedule::{Ranking, Request, Sequential};
use loopglass_ir::{
    Backend, DeviceKind, Diagnostic, Facts, Options, Program, Schedule, Span, Target, Value,
    verify, walk,
};
use loopglass_runtime::{Sizes, check_conditions};
use loopglass_schedule::MAX_NEST_DEPTH;

use crate::compose::Callees;
use crate::kernel::{Choice, Instance};
use crate::trace::span;
use crate::{Error, Kernel, Result, Status};

/// The GPU that code is made for when there is none to ask.
pub(crate) const DEFAULT_GPU: Target = Target::Gpu { arch: 90 };

/// How the remark starts that says why the automatic schedule is empty.
pub(crate) const GIVEN_UP: &str = "a faster schedule was given up";

/// A kernel under a proved schedule, and its launches.
#[derive(Debug)]
pub(crate) struct Plan {
    pub facts: Facts,
    pub options: Options,
    pub schedule: Schedule,
    pub scheduled: loopglass_ir::Kernel,
    pub program: Program,
    /// For an automatic schedule, the candidates of each nest that was searched, and the loops that stay sequential.
    pub ranking: Ranking,
    pub sequential: Vec<Sequential>,
}

/// The schedule that runs the loops as they are written.
pub(crate) fn empty_schedule(kernel: &loopglass_ir::Kernel, device: DeviceKind) -> Schedule {
    Schedule {
        name: "plain".into(),
        kernel: kernel.name.clone(),
        device,
        tunables: Vec::new(),
        steps: Vec::new(),
        remarks: Vec::new(),
        span: Span::NONE,
    }
}

/// In a debug build, blames a malformed tree on the stage that made it.
fn verified(stage: &str, verify: impl FnOnce() -> verify::Verdict) {
    if cfg!(debug_assertions)
        && let Err(flaw) = verify()
    {
        panic!("the {stage} kernel is malformed: {flaw}");
    }
}

/// The rows that the solver may derive for any kernel, and for each statement besides.
const SOLVER_ROWS: [usize; 2] = [12_000_000, 20_000];

impl Kernel {
    /// Takes a typed kernel through every stage up to its lowered program, within the limits on depth and work.
    pub(crate) fn plan(&self, instance: &Instance, facts: Facts, target: Target) -> Result<Plan> {
        let typed = &*instance.typed;
        let refused = |why: Diagnostic| {
            self.source()
                .refusal(&[why.label(typed.span, "in this kernel")])
        };
        if walk::loop_depth(&typed.body) > MAX_NEST_DEPTH {
            return Err(refused(Diagnostic::new(format!(
                "loops nest more than {MAX_NEST_DEPTH} deep, which is the limit"
            ))));
        }
        let mut rows = SOLVER_ROWS[0];
        walk::each(&typed.body, &mut |_| rows += SOLVER_ROWS[1]);
        self.plan_within(rows, instance, facts, target).unwrap_or_else(|| {
            let why = Diagnostic::new("deciding which loops may run in parallel takes more work than the limit allows");
            Err(refused(why.help(
                "simplify the indices, or write a schedule that binds fewer loops; an empty one needs no proof",
            )))
        })
    }

    /// `None` if the solver would derive more than `rows`, even for the nests as they are written.
    fn plan_within(
        &self,
        rows: usize,
        instance: &Instance,
        facts: Facts,
        target: Target,
    ) -> Option<Result<Plan>> {
        within_allowance(rows, || self.run_stages(instance, facts.clone(), target)).or_else(|| {
            let mut plain = self.clone();
            plain.restructure = false;
            let mut outcome =
                within_allowance(rows / 4, || plain.run_stages(instance, facts, target))?;
            if let Ok(plan) = &mut outcome {
                let remark = format!("{GIVEN_UP}: the restructured nests were too hard to prove");
                plan.schedule.remarks.push(remark);
            }
            Some(outcome)
        })
    }

    fn run_stages(&self, instance: &Instance, facts: Facts, target: Target) -> Result<Plan> {
        let source = self.source();
        let typed = &*instance.typed;
        let options = Options {
            target,
            strict: self.strict,
            unchecked: self.unchecked,
        };

        let specialised = span("compile", "specialise", || {
            loopglass_analysis::specialise(typed, &facts)
        });
        let specialised =
            specialised.map_err(|fault| source.error(Status::Fault, &[fault.describe(typed)]))?;
        verified("typed", || verify::kernel(typed));
        verified("specialised", || verify::kernel(&specialised));

        if self.written(target.kind()).is_some() || self.choice == Choice::Plain {
            let schedule = self.written_schedule(instance, target.kind())?;
            let plan = self.carry_out(&specialised, schedule, facts, options)?;
            return Ok(self.complete_written(&specialised, plan));
        }
        match self.keep_callees(instance, &specialised, &facts, options)? {
            Callees::Kept(plan) => Ok(*plan),
            Callees::Dropped(remarks) => {
                let mut plan = self.plan_automatically(instance, &specialised, facts, options)?;
                plan.schedule.remarks.extend(remarks);
                Ok(plan)
            }
        }
    }

    fn plan_automatically(
        &self,
        instance: &Instance,
        specialised: &loopglass_ir::Kernel,
        facts: Facts,
        options: Options,
    ) -> Result<Plan> {
        let settings = instance.settings();
        let attempt = |check_each_nest| {
            let request = Request {
                settings: &settings,
                always_search: self.always_search,
                restructure: self.restructure,
                constant_memory: !self.is_exported,
                check_each_nest,
                ..Request::new(&facts, options)
            };
            let (automatic, ranking) = span("compile", "choose a schedule", || {
                self.choose_schedule(specialised, request)
            });
            let names: Vec<_> = automatic
                .schedule
                .tunables
                .iter()
                .map(|tunable| tunable.name.clone())
                .collect();
            self.check_tuned(instance, &names)?;
            let plan = self.carry_out(specialised, automatic.schedule, facts.clone(), options)?;
            Ok(Plan {
                ranking,
                sequential: automatic.sequential,
                ..plan
            })
        };
        // Only lowering knows what fits the device. Values that the user chose are never given up.
        match attempt(false) {
            Err(_) if settings.is_empty() => {}
            outcome => return outcome,
        }
        attempt(true).or_else(|why: Error| {
            let why = why.to_string();
            let why = why
                .lines()
                .next()
                .unwrap_or_default()
                .trim_start_matches("error: ");
            let remarks = vec![format!("{GIVEN_UP}: {why}")];
            let schedule = Schedule {
                name: "auto".into(),
                remarks,
                ..empty_schedule(specialised, options.target.kind())
            };
            self.carry_out(specialised, schedule, facts.clone(), options)
        })
    }

    /// Applies and proves a schedule, and lowers the outcome.
    pub(crate) fn carry_out(
        &self,
        specialised: &loopglass_ir::Kernel,
        schedule: Schedule,
        facts: Facts,
        options: Options,
    ) -> Result<Plan> {
        let refused = |refusal| self.source().refusal(&[refusal]);
        let scheduled = span("compile", "schedule and prove", || {
            loopglass_schedule::apply(specialised, &schedule, &options)
        })
        .map_err(refused)?;
        verified("scheduled", || verify::kernel(&scheduled));

        // A schedule may add conditions of its own, as `split .. exact` does.
        let values = facts
            .values
            .iter()
            .map(|(&var, &value)| (var, Value::int(specialised[var].ty, value.into())));
        check_conditions(
            &Sizes::given(&scheduled, values),
            &scheduled.conditions[specialised.conditions.len()..],
        )?;

        let lower = |target| {
            loopglass_lower::lower(&scheduled, &facts, &Options { target, ..options })
                .map_err(refused)
        };
        // A GPU schedule that a GPU would refuse is refused on every device.
        if schedule.device != options.target.kind() {
            lower(DEFAULT_GPU)?;
        }
        let program = span("compile", "lower", || lower(options.target))?;
        verified("lowered", || verify::program(&program));
        Ok(Plan {
            facts,
            options,
            schedule,
            scheduled,
            program,
            ranking: Ranking::default(),
            sequential: Vec::new(),
        })
    }

    pub(crate) fn emit(&self, program: &Program) -> loopglass_emit::Source {
        let file = self.source().path().to_string_lossy();
        match program.options.target.backend() {
            Backend::Cpu { .. } => loopglass_emit::c(program, &file),
            Backend::Gpu { .. } => loopglass_emit::cuda(program, &file),
        }
    }

    /// The schedule that the file gives for a kind of device; with none, an empty one.
    fn written_schedule(&self, instance: &Instance, device: DeviceKind) -> Result<Schedule> {
        let source = self.source();
        let schedule = match self.written(device) {
            Some(block) if (block.device, device) == (DeviceKind::Cpu, DeviceKind::Gpu) => {
                let refusal = Diagnostic::new(format!(
                    "the schedule `{}` is for a CPU, not a GPU",
                    block.name
                ));
                let heading = Span {
                    end: block.span.start + "schedule".len() as u32,
                    ..block.span
                };
                let refusal = refusal
                    .label(heading, "written `on cpu`")
                    .help("use --on cpu, or --schedule auto");
                return Err(source.refusal(&[refusal]));
            }
            Some(block) => {
                self.check_tuned(instance, &block.tunables)?;
                let schedule = source.items().schedule(
                    self.name(),
                    &block.name,
                    &instance.parameters,
                    &instance.tuned,
                );
                schedule.map_err(|errors| source.refusal(&errors))?
            }
            None => empty_schedule(&instance.typed, device),
        };
        let names: Vec<_> = schedule
            .tunables
            .iter()
            .map(|tunable| tunable.name.clone())
            .collect();
        self.check_tuned(instance, &names)?;
        Ok(schedule)
    }

    /// Refuses a value for a `tune` parameter that the schedule does not have.
    pub(crate) fn check_tuned(
        &self,
        instance: &Instance,
        tunables: &[loopglass_ir::Name],
    ) -> Result<()> {
        let Some((name, _)) = instance
            .tuned
            .iter()
            .find(|(name, _)| !tunables.contains(name))
        else {
            return Ok(());
        };
        Err(
            match self.schedules().find(|block| block.tunables.contains(name)) {
                Some(block) => Error::refused(format!(
                    "`{name}` belongs to the schedule `{}`, which is not in use",
                    block.name
                )),
                None => self.unknown_name(name, tunables),
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Device, Inputs, Source};

    #[test]
    fn a_nest_that_is_too_hard_once_restructured_runs_as_written() {
        let text = "kernel k(inout a: f64[n, n]) {
            for p in 0..n, i in p + 1..n {
                a[i, p] /= a[p, p]
                for j in p + 1..n { a[i, j] -= a[i, p] * a[p, j] }
            }
        }";
        let kernel = Source::parse(text).unwrap().main_kernel().unwrap();
        let (instance, facts) = kernel.facts(None, &Inputs::new().with("n", 2000)).unwrap();
        let target = Device::Cpu.target().unwrap();
        let printed = |rows: usize| {
            let plan = kernel.plan_within(rows, &instance, facts.clone(), target)?;
            Some(loopglass_ir::print::schedule(&plan.unwrap().schedule))
        };
        assert!(printed(SOLVER_ROWS[0]).unwrap().contains("contract"));
        let plain = printed(20_000).unwrap();
        assert!(
            plain.contains(GIVEN_UP) && plain.contains("to cores"),
            "{plain}"
        );
        assert_eq!(printed(10), None);
    }
}
