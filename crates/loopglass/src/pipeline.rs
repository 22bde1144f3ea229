//! The compiler from top to bottom.
//!
//! | Stage | Made by | From |
//! |---|---|---|
//! | typed | [`loopglass_syntax::File::kernel`] | the text and the compile-time parameters |
//! | settled | [`loopglass_analysis::settle`] | the typed kernel and the launch's [`Facts`] |
//! | schedule | the file, or [`loopglass_schedule::automatic`] | |
//! | scheduled | [`loopglass_schedule::apply`], which proves it | the settled kernel and the schedule |
//! | lowered | [`loopglass_codegen::lower`] | the scheduled kernel |
//! | C or CUDA | [`loopglass_emit`] | the lowered program |
//!
//! Every step is a pure function, so [`crate::call`] remembers the outcome for each kind of call. Machine code is
//! cached on disk by its text, which launches of different sizes mostly share.

use loopglass_ir::{DeviceKind, Diagnostic, Facts, Options, Program, Schedule, Span, Target, Value};
use loopglass_runtime::{Sizes, check_conditions};

use crate::kernel::{Choice, Instance};
use crate::{Error, Kernel, Result, Status};

/// The GPU that code is made for when there is none to ask.
pub(crate) const DEFAULT_GPU: Target = Target::Gpu { arch: 90 };

/// A kernel under a proved schedule.
#[derive(Debug)]
pub(crate) struct Plan {
    pub facts: Facts,
    pub options: Options,
    pub schedule: Schedule,
    pub scheduled: loopglass_ir::Kernel,
}

impl Kernel {
    pub(crate) fn plan(&self, instance: &Instance, facts: Facts, target: Target) -> Result<Plan> {
        let (source, typed) = (self.source(), &*instance.typed);
        let options = Options { target, strict: self.strict, unchecked: self.unchecked };

        let settled = loopglass_analysis::settle(typed, &facts);
        let settled = settled.map_err(|fault| source.error(Status::Fault, &[fault.describe(typed)]))?;

        let schedule = self.schedule(instance, &settled, &facts, &options)?;
        let scheduled = loopglass_schedule::apply(&settled, &schedule, &options);
        let scheduled = scheduled.map_err(|refusal| source.refusal(&[refusal]))?;

        // A schedule may add conditions of its own, as `split .. exact` does.
        let values = facts.values.iter().map(|(&var, &value)| (var, Value::int(typed[var].ty, value.into())));
        check_conditions(&Sizes::given(&scheduled, values), &scheduled.conditions[typed.conditions.len()..])?;
        Ok(Plan { facts, options, schedule, scheduled })
    }

    pub(crate) fn lower(&self, plan: &Plan) -> Result<Program> {
        let lower_for = |target| {
            let program = loopglass_codegen::lower(&plan.scheduled, &plan.facts, &Options { target, ..plan.options });
            let program = program.map_err(|refusal| self.source().refusal(&[refusal]))?;
            Ok::<_, Error>(program)
        };
        // A GPU schedule that a GPU would refuse is refused on every device.
        if plan.schedule.device != plan.options.target.kind() {
            lower_for(DEFAULT_GPU)?;
        }
        lower_for(plan.options.target)
    }

    pub(crate) fn emit(&self, program: &Program) -> loopglass_emit::Source {
        let file = self.source().path().to_string_lossy();
        match program.options.target {
            Target::Cpu { .. } => loopglass_emit::c(program, &file),
            Target::Gpu { .. } => loopglass_emit::cuda(program, &file),
        }
    }

    fn schedule(
        &self,
        instance: &Instance,
        settled: &loopglass_ir::Kernel,
        facts: &Facts,
        options: &Options,
    ) -> Result<Schedule> {
        let (source, device) = (self.source(), options.target.kind());
        let schedule = match self.written(device) {
            Some(block) if (block.device, device) == (DeviceKind::Cpu, DeviceKind::Gpu) => {
                let refusal = Diagnostic::new(format!("the schedule `{}` is for a CPU, not a GPU", block.name));
                let heading = Span { end: block.span.start + "schedule".len() as u32, ..block.span };
                let refusal = refusal.label(heading, "written `on cpu`").help("use --on cpu, or --schedule auto");
                return Err(source.refusal(&[refusal]));
            }
            Some(block) => {
                self.check_tuned(instance, &block.tunables)?;
                let schedule = source.items().schedule(self.name(), &block.name, &instance.parameters, &instance.tuned);
                schedule.map_err(|errors| source.refusal(&errors))?
            }
            None if self.choice == Choice::Plain => {
                let (name, kernel) = ("plain".into(), settled.name.clone());
                Schedule { name, kernel, device, tunables: vec![], steps: vec![], remarks: vec![], span: Span::NONE }
            }
            None => {
                let choices: Vec<(String, i64)> =
                    instance.tuned.iter().map(|(name, to)| (name.to_string(), *to)).collect();
                loopglass_schedule::automatic(settled, facts, options, &choices)
            }
        };
        let names: Vec<_> = schedule.tunables.iter().map(|tunable| tunable.name.clone()).collect();
        self.check_tuned(instance, &names)?;
        Ok(schedule)
    }

    /// Refuses a value for a `tune` parameter that the schedule does not have.
    pub(crate) fn check_tuned(&self, instance: &Instance, tunables: &[loopglass_ir::Name]) -> Result<()> {
        let Some((name, _)) = instance.tuned.iter().find(|(name, _)| !tunables.contains(name)) else { return Ok(()) };
        Err(match self.schedules().find(|block| block.tunables.contains(name)) {
            Some(block) => {
                Error::refused(format!("`{name}` belongs to the schedule `{}`, which is not in use", block.name))
            }
            None => self.unknown_name(name, tunables),
        })
    }
}
