//! Applies and proves Loopglass schedules.
//!
//! A directive that moves work, such as `reorder`, `distribute` or `skew`, is proved as it is applied. Bindings are proved once
//! all directives have been, since a later one can change what a loop carries. `stage` and `unroll` only mark their
//! loop: they cannot change a result, and lowering carries them out.

mod assignment;
pub mod compose;
pub mod directives;
pub mod editor;
mod inequalities;
pub mod nest;
pub mod parts;
mod prepare;
mod refusal;
pub mod sink;

pub use directives::decouple::{Form, forms};
pub use directives::reduce::{carried_accumulations, one_element, reads_data};
pub use editor::replace_in;
use loopglass_ir::{Diagnostic, Kernel, Options, Schedule, Step};
use parts::Parts;
pub use prepare::is_plain;

/// How deeply `for` loops may nest. Scheduling a nest takes time that grows with a high power of its depth.
pub const MAX_NEST_DEPTH: usize = 40;

/// The kernel under the schedule, or why the schedule is refused. The kernel must have been specialised.
pub fn apply(
    kernel: &Kernel,
    schedule: &Schedule,
    options: &Options,
) -> Result<Kernel, Diagnostic> {
    let mut editor = editor::Editor::new(kernel, schedule.device, options.strict);
    let mut parts = Parts::take(&mut editor.kernel, &|_| true);
    for step in &schedule.steps {
        if parts
            .open_for(&mut editor.kernel, &step.directive)
            .is_some()
        {
            editor.apply(&Step {
                directive: parts.within(&step.directive),
                span: step.span,
                reason: None,
            })?;
        } else {
            parts.restore(&mut editor.kernel);
            editor.apply(step)?;
            parts = Parts::take(&mut editor.kernel, &|_| true);
        }
    }
    parts.restore(&mut editor.kernel);
    directives::bind::prove(&editor.kernel)?;
    Ok(editor.kernel)
}
