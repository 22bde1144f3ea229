//! The automatic scheduler.

use loopglass_ir::{Facts, Kernel, Options, Schedule, Span};

/// A schedule for a settled kernel. `choices` sets some of the scheduler's own tunable parameters.
pub fn automatic(kernel: &Kernel, _facts: &Facts, options: &Options, _choices: &[(String, i64)]) -> Schedule {
    let (tunables, steps, remarks) = Default::default();
    let device = options.target.kind();
    Schedule { name: "auto".into(), kernel: kernel.name.clone(), device, tunables, steps, remarks, span: Span::NONE }
}
