//! Turns a printed Loopy kernel into Loopglass source.
//!
//! Loopy has a set of instructions, each in a set of loops, some of them parallel. We need one tree of loops that means
//! the same when it runs in order. [`import`] lists the steps. The schedule that comes out is only a proposal, which the
//! caller has to prove.

mod affine;
mod conflicts;
mod domain;
mod expr;
mod inline;
mod kernel;
mod locals;
mod nest;
mod order;
mod prepare;
mod read;
mod schedule;
mod types;
mod unsplit;
mod write;

use loopglass_ir::Scalar;
pub use schedule::Directive;

/// Why a dump is refused.
type Result<T> = std::result::Result<T, String>;

/// What a dump leaves out.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Substitution rules such as `f(j) := u[j] + 1`, which replace or add to the dump's.
    pub rules: Vec<String>,
    /// Lists of loops, outermost first, as given to Loopy's `prioritize_loops`.
    pub orders: Vec<Vec<String>>,
    /// Types for arguments and temporaries.
    pub types: Vec<(String, Scalar)>,
}

/// One kernel of a dump.
#[derive(Clone, Debug)]
pub struct Imported {
    /// As it is written in `text`.
    pub name: String,
    /// The kernel with its tables, and no schedule.
    pub text: String,
    /// What its tags and atomics ask for.
    pub directives: Vec<Directive>,
    pub notes: Vec<String>,
}

/// The kernels of a dump that no other calls. The dump must be free of terminal colours.
pub fn import(dump: &str, options: &Options) -> Result<Vec<Imported>> {
    let translate = |mut kernel: kernel::Kernel| {
        prepare::inline_rules(&mut kernel)?;
        prepare::settle_variables(&mut kernel)?;
        order::put_bounds_first(&mut kernel);
        order::check_instructions(&kernel)?;
        prepare::open_reductions(&mut kernel)?;
        order::move_across_barriers(&mut kernel);
        unsplit::unsplit(&mut kernel);
        let mut tree = nest::nest(&kernel)?;
        locals::declare(&kernel, &mut tree)?;
        let doubts = order::check_loops(&kernel, &tree)?;
        let types = types::Types::infer(&kernel)?;
        let text = write::kernel(&kernel, &tree, &types)?;
        let directives = schedule::directives(&kernel, &tree);
        Ok(Imported { name: kernel.spelling(&kernel.name), text, directives, notes: [kernel.notes, doubts].concat() })
    };
    inline::inline_calls(read::kernels(dump, options)?)?.into_iter().map(translate).collect()
}
