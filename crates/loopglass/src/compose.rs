//! Completes a kernel's schedule with those of its callees, and with the automatic one for the
//! nests that are left.

use loopglass_autoschedule::Request;
use loopglass_ir::{Facts, Options, Schedule};
use loopglass_schedule::compose::Composer;

use crate::kernel::Instance;
use crate::pipeline::{DEFAULT_GPU, Plan, empty_schedule};
use crate::trace::span;
use crate::{Kernel, Result};

/// What became of the schedules of a kernel's callees, where it has none of its own.
pub(crate) enum Callees {
    /// At least one is part of this plan.
    Kept(Box<Plan>),
    /// None is, for these reasons. Most kernels have no such callees, and so no reasons.
    Dropped(Vec<String>),
}

impl Kernel {
    /// Adds to the plan of a written schedule. If the additions fail, it stays, with a remark.
    pub(crate) fn complete_written(
        &self,
        specialised: &loopglass_ir::Kernel,
        mut plan: Plan,
    ) -> Plan {
        if plan.schedule.steps.is_empty() {
            return plan;
        }
        let schedule = plan.schedule.clone();
        let mut composer =
            Composer::new(specialised, schedule, plan.scheduled.clone(), self.strict);
        composer.keep_callees();
        plan.schedule.remarks = composer.schedule().remarks.clone();
        let completed = self.add_automatic(&mut composer, &plan.facts, plan.options, &[]);
        let completed = completed.and_then(|_| {
            let schedule = composer.schedule().clone();
            if schedule.steps.len() == plan.schedule.steps.len() {
                plan.schedule = schedule;
                return Ok(None);
            }
            self.carry_out(specialised, schedule, plan.facts.clone(), plan.options)
                .map(Some)
        });
        match completed {
            Ok(Some(completed)) => completed,
            Ok(None) => plan,
            Err(why) => {
                let why = why.headline();
                let remark =
                    format!("the loops that this schedule does not name run in order: {why}");
                plan.schedule.remarks.push(remark);
                plan
            }
        }
    }

    /// Plans a kernel that has no schedule of its own around those of its callees.
    pub(crate) fn keep_callees(
        &self,
        instance: &Instance,
        specialised: &loopglass_ir::Kernel,
        facts: &Facts,
        options: Options,
    ) -> Result<Callees> {
        if specialised.calls.is_empty() {
            return Ok(Callees::Dropped(Vec::new()));
        }
        let empty = Schedule {
            name: "auto".into(),
            ..empty_schedule(specialised, options.target.kind())
        };
        let unscheduled = loopglass_schedule::apply(specialised, &empty, &options)
            .map_err(|why| self.source().refusal(&[why]))?;
        let mut composer = Composer::new(specialised, empty, unscheduled, self.strict);
        composer.keep_callees();
        let mut remarks = composer.schedule().remarks.clone();
        if composer.schedule().steps.is_empty() && !composer.has_frozen_loops() {
            return Ok(Callees::Dropped(remarks));
        }
        let settings = instance.settings();
        let plan = self
            .add_automatic(&mut composer, facts, options, &settings)
            .and_then(|rest| {
                let names: Vec<_> = rest.tunables.iter().map(|own| own.name.clone()).collect();
                self.check_tuned(instance, &names)?;
                let schedule = Schedule {
                    tunables: rest.tunables,
                    ..composer.schedule().clone()
                };
                let plan = self.carry_out(specialised, schedule, facts.clone(), options)?;
                Ok(Plan {
                    sequential: rest.sequential,
                    ranking: rest.ranking,
                    ..plan
                })
            });
        match plan {
            Ok(plan) => Ok(Callees::Kept(Box::new(plan))),
            // Values that the user chose are never given up.
            Err(why) if !settings.is_empty() => Err(why),
            Err(why) => {
                let why = why.headline();
                remarks.push(format!(
                    "the called kernels do not keep their own schedules: {why}"
                ));
                Ok(Callees::Dropped(remarks))
            }
        }
    }

    /// Gives the automatic schedule to the nests that have none.
    fn add_automatic(
        &self,
        composer: &mut Composer,
        facts: &Facts,
        mut options: Options,
        settings: &[(String, i64)],
    ) -> Result<Choices> {
        let Some(rest) = composer.rest() else {
            return Ok(Choices::default());
        };
        // A GPU schedule stays one when it runs on a CPU.
        if composer.schedule().device != options.target.kind() {
            options.target = DEFAULT_GPU;
        }
        let request = Request {
            settings,
            always_search: self.always_search,
            restructure: self.restructure,
            check_each_nest: true,
            ..Request::new(facts, options)
        };
        let (automatic, ranking) = span("compile", "choose a schedule", || {
            self.choose_schedule(&rest.kernel, request)
        });
        let choices = Choices {
            tunables: automatic.schedule.tunables.clone(),
            sequential: automatic.sequential,
            ranking,
        };
        let added = composer.add_rest(rest, automatic.schedule);
        added.map_err(|why| self.source().refusal(&[why]))?;
        Ok(choices)
    }
}

/// What the automatic scheduler chose for its nests, besides the steps.
#[derive(Default)]
struct Choices {
    tunables: Vec<loopglass_ir::Tunable>,
    sequential: Vec<loopglass_autoschedule::Sequential>,
    ranking: loopglass_autoschedule::Ranking,
}
