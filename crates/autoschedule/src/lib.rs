//! The automatic scheduler. It writes the same directives as a user, and they are proved like a user's, so it can make a
//! kernel slow but not wrong.
//!
//! 1. Temporaries become private ([`privatise`]). Nests are reshaped where that lays bare parallel loops or a contraction,
//!    or keeps a temporary out of memory ([`restructure`]).
//! 2. Each loop is classified ([`band`]): parallel, a reduction, a scatter, a scan, or sequential. Parallel loops rise out
//!    of sequential ones where they can. A loop that stays sequential runs around launches.
//! 3. Each band of parallel loops is mapped onto the device by a *plan*, which has some [`Knob`]s. For a GPU, [`search`]
//!    lowers the candidates that the plans of [`gpu`] generate, and keeps the one that [`cost`] predicts to be fastest.
//!    A CPU takes the first plan of [`cpu`] that applies.

mod band;
mod contraction;
pub mod cost;
mod cpu;
mod features;
mod gpu;
mod knobs;
mod planner;
mod privatise;
mod restructure;
mod search;
mod sizes;
mod traffic;

use band::{Band, Kind};
use cost::Compiled;
pub use knobs::Knob;
use loopglass_ir::{DeviceKind, Facts, Kernel, Name, Options, Program, Schedule, Span, VarId};
use planner::Planner;
pub use search::{Candidate, Ranking};
pub use sizes::{size_class, typical_facts};

/// Compiles programs for their true registers and spills. It gives `None` for one that it cannot compile.
pub type Compiler<'a> = &'a dyn Fn(&[&Program]) -> Vec<Option<Vec<Compiled>>>;

/// What to write a schedule for.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The sizes and layouts of the call.
    pub facts: &'a Facts,
    /// The target, and what may be reordered.
    pub options: Options,
    /// The values that the user gave to knobs, by their printed names. They replace the scheduler's own after it has
    /// chosen, so giving a knob its printed value changes nothing.
    pub settings: &'a [(String, i64)],
    /// With no compiler, the search goes by estimated registers.
    pub compiler: Option<Compiler<'a>>,
    /// Whether to search even for a launch that is too small to gain from it.
    pub always_search: bool,
    /// Whether arguments may be staged in constant memory.
    pub constant_memory: bool,
    /// Whether to lower every nest that is not searched, to be sure that it fits the device. That doubles the time, so
    /// callers ask for it only after a schedule has failed to lower.
    pub check_each_nest: bool,
    /// Whether nests may be restructured, which makes the proofs harder.
    pub restructure: bool,
}

impl<'a> Request<'a> {
    /// The request for a call with nothing set.
    pub fn new(facts: &'a Facts, options: Options) -> Request<'a> {
        Request {
            facts,
            options,
            settings: &[],
            compiler: None,
            always_search: false,
            constant_memory: true,
            check_each_nest: false,
            restructure: true,
        }
    }
}

/// A schedule, and what the scheduler could not do for it.
#[derive(Clone, Debug)]
pub struct Automatic {
    /// Its remarks say in words what `sequential` holds.
    pub schedule: Schedule,
    /// The loops that stay sequential.
    pub sequential: Vec<Sequential>,
}

/// A loop that stays sequential.
#[derive(Clone, Debug, PartialEq)]
pub struct Sequential {
    /// The name of its variable.
    pub name: Name,
    /// Where that variable is declared.
    pub span: Span,
    /// Why, and what would help.
    pub obstacle: Obstacle,
}

/// Why a loop does not run in parallel.
#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    /// A clause, such as "it is left by `break`".
    pub reason: String,
    /// What the user can do about it. `None` if the scheduler had the choice, and this was the better one.
    pub remedy: Option<String>,
}

impl Obstacle {
    fn new(reason: impl Into<String>, remedy: impl Into<String>) -> Obstacle {
        Obstacle {
            reason: reason.into(),
            remedy: Some(remedy.into()),
        }
    }

    fn by_choice(reason: impl Into<String>) -> Obstacle {
        Obstacle {
            reason: reason.into(),
            remedy: None,
        }
    }
}

/// A schedule for a specialised kernel.
///
/// `ranking` holds the outcome of earlier searches for the same kernel, [`size_class`] and options, or starts empty. A nest
/// that it has is not searched again, and the others are added to it.
pub fn automatic(kernel: &Kernel, request: Request, ranking: &mut Ranking) -> Automatic {
    let mut planner = Planner::new(kernel, request, ranking);
    privatise::privatise(&mut planner);
    restructure::across_nests(&mut planner);
    planner.each_nest(|planner, var| schedule_nest(planner, var, 0));
    planner.finish()
}

/// Schedules the nest that starts at a loop. `taken` axes of the grid belong to loops around it.
fn schedule_nest(planner: &mut Planner, var: VarId, taken: u8) {
    if taken == 0
        && let Some(nests) = restructure::as_written(planner, var)
    {
        return schedule_nests(planner, nests, taken);
    }
    let Some(band) = Band::gather(planner, var) else {
        return;
    };
    let nests = match band.first {
        _ if taken > 0 => None,
        Kind::Serial(_) => {
            privatise::decouple(planner, var).or_else(|| restructure::sequential(planner, var))
        }
        _ => restructure::parallel(planner, &band),
    };
    if let Some(nests) = nests {
        return schedule_nests(planner, nests, taken);
    }
    if let Kind::Serial(obstacle) = &band.first {
        planner.remark(var, obstacle.clone());
        if taken == 0 {
            restructure::inside_sequential(planner, var);
        }
        // Launches inside a short-lived loop would cost more than one block that runs all of it.
        if planner.device() == DeviceKind::Gpu && taken == 0 && gpu::in_one_block(planner, var) {
            return;
        }
        let inner = restructure::fuse(planner, planner.inner_loops(var));
        if taken > 0 || !planner.postpone(var, &inner) {
            schedule_nests(planner, inner, taken);
        }
        return;
    }
    let innermost = band.axes[band.axes.len() - 1].var;
    privatise::decouple_inside(planner, &band);
    restructure::inside_iteration(planner, innermost);
    match planner.device() {
        DeviceKind::Gpu => gpu::map(planner, band, taken),
        DeviceKind::Cpu => cpu::map(planner, band, taken),
    }
}

fn schedule_nests(planner: &mut Planner, nests: Vec<VarId>, taken: u8) {
    for nest in nests {
        schedule_nest(planner, nest, taken);
    }
}
