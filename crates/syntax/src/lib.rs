//! Reads the Loopglass kernel language into a typed loop tree.
#![allow(dead_code, unused_variables)]

mod items;
mod report;

use loopglass_ir::{Diagnostic, Kernel, Name, Schedule};

pub use items::{
    Argument, Case, Constant, Expectation, Given, Parameter, Rule, ScheduleBlock, Setting, Shape, Signature, Source,
};
pub use report::{nearest, render};

/// A source file whose syntax is sound, and whose schedules, cases and expectations name kernels that exist.
#[derive(Clone, Debug)]
pub struct File {
    pub kernels: Vec<Signature>,
    pub schedules: Vec<ScheduleBlock>,
    pub cases: Vec<Case>,
    pub expectations: Vec<Expectation>,
}

/// Reads a file, or gives its errors in the order of the text. A kernel's body is typed by [`File::kernel`].
pub fn parse(text: &str) -> Result<File, Vec<Diagnostic>> {
    Err(vec![Diagnostic::new("the parser is not written yet")])
}

impl File {
    pub fn signature(&self, kernel: &str) -> Option<&Signature> {
        self.kernels.iter().find(|signature| &*signature.name == kernel)
    }

    /// The value of every compile-time parameter of a kernel: as `given`, else as the arrays determine it, else its
    /// default. `given` may also hold sizes and integer scalars, as `Constant::Int`. An array that does not fit is
    /// passed over: binding it to the instantiated kernel names the fault.
    pub fn infer(
        &self,
        kernel: &str,
        given: &[(Name, Constant)],
        arrays: &[Shape],
    ) -> Result<Vec<(Name, Constant)>, Vec<Diagnostic>> {
        Err(Vec::new())
    }

    /// The typed kernel. Compile-time parameters that are left out take their defaults.
    pub fn kernel(&self, name: &str, parameters: &[(Name, Constant)]) -> Result<Kernel, Vec<Diagnostic>> {
        Err(Vec::new())
    }

    /// The schedule `name` of a kernel. `tune` parameters that are left out take their first value.
    pub fn schedule(
        &self,
        kernel: &str,
        name: &str,
        parameters: &[(Name, Constant)],
        tuned: &[(Name, i64)],
    ) -> Result<Schedule, Vec<Diagnostic>> {
        Err(Vec::new())
    }
}
