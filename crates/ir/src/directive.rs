//! Schedules as they are written, with every `tune` parameter replaced by its value.

use crate::{DeviceKind, LoopId, Name, Span, Unroll};

/// The directives for one kernel on one kind of device.
#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    pub name: Name,
    pub kernel: Name,
    pub device: DeviceKind,
    pub tunables: Vec<Tunable>,
    pub steps: Vec<Step>,
    /// Comments that stand after the last step when the schedule is printed.
    pub remarks: Vec<String>,
    pub span: Span,
}

/// A `tune` parameter, or one of the automatic scheduler's own choices.
#[derive(Clone, Debug, PartialEq)]
pub struct Tunable {
    pub name: Name,
    /// The first is the default.
    pub values: Vec<i64>,
    /// The value that the steps were made with.
    pub chosen: i64,
    /// What it stands for, if the scheduler made it.
    pub meaning: String,
}

/// One directive of a schedule.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub directive: Directive,
    pub span: Span,
    /// Why the automatic scheduler took this step; printed as a comment.
    pub reason: Option<String>,
}

/// A name, and where it was written.
#[derive(Clone, Debug, PartialEq)]
pub struct Named {
    pub name: Name,
    pub span: Span,
}

/// `i`, `label.i` or `i@2`.
#[derive(Clone, Debug, PartialEq)]
pub struct LoopRef {
    pub label: Option<Name>,
    pub name: Name,
    /// Counted from 1, in the order of the text of the kernel as scheduled so far.
    pub occurrence: Option<usize>,
    /// The loops, if the writer of the directive knows them. The name is then only printed.
    pub resolved: Vec<LoopId>,
    pub span: Span,
}

/// One transformation of the loops.
#[derive(Clone, Debug, PartialEq)]
pub enum Directive {
    Split {
        target: LoopRef,
        factor: Factor,
        outer: Named,
        inner: Named,
        exact: bool,
    },
    Reorder(Vec<LoopRef>),
    Collapse {
        loops: Vec<LoopRef>,
        into: Named,
    },
    Fission {
        target: LoopRef,
        after: Named,
    },
    Merge([LoopRef; 2]),
    Bind {
        target: LoopRef,
        binding: Binding,
    },
    Unroll {
        target: LoopRef,
        amount: Unroll,
    },
    Stage {
        array: Named,
        at: LoopRef,
        memory: Memory,
        pad: i64,
        ahead: i64,
    },
    Reduce {
        target: LoopRef,
        method: Method,
    },
    Private(Named),
    Decouple {
        array: Named,
        at: LoopRef,
    },
    /// With no loop, for every launch.
    Limit {
        limit: Limit,
        amount: i64,
        at: Option<LoopRef>,
    },
    Assume {
        size: Named,
        max: i64,
    },
    Tighten(LoopRef),
    Normalise(LoopRef),
    /// With `around`, only the statement that holds that loop is set apart.
    Distribute {
        target: LoopRef,
        around: Option<LoopRef>,
    },
    Shift {
        target: LoopRef,
        by: i64,
    },
    Cut {
        target: LoopRef,
        at: Position,
    },
    /// The new loop goes around `at`, or else around the first of the terms.
    Skew {
        terms: Vec<(i64, LoopRef)>,
        into: Named,
        at: Option<LoopRef>,
    },
    Interchange {
        outer: LoopRef,
        inner: Vec<LoopRef>,
        into: Named,
    },
    Expand {
        local: Named,
        at: LoopRef,
    },
    Shrink {
        local: Named,
        at: LoopRef,
    },
    Snapshot {
        array: Named,
        at: LoopRef,
    },
    Version {
        array: Named,
        at: LoopRef,
    },
    Inline(Named),
    Window {
        array: Named,
        at: LoopRef,
        ahead: i64,
    },
    /// The loops over the rows, the columns and the depth.
    Contract {
        loops: [LoopRef; 3],
        tiling: Tiling,
    },
}

/// A sum of multiples of integer variables, by their names, and a constant.
#[derive(Clone, Debug, PartialEq)]
pub struct Position {
    pub terms: Vec<(i64, Named)>,
    pub constant: i64,
}

/// How `contract` cuts a contraction into tiles. An amount that a schedule leaves out is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tiling {
    /// The results of one block or core.
    pub rows: i64,
    pub columns: i64,
    /// The terms that are staged at a time, which make a *slab*.
    pub depth: i64,
    /// GPU: the warps of a block.
    pub warps: i64,
    /// GPU: how many slabs early the operands are fetched.
    pub ahead: i64,
    /// The parts into which the sum is cut, each with blocks of its own.
    pub parts: i64,
    /// GPU: whether tensor cores multiply.
    pub on_tensor_cores: bool,
}

/// How `split` sizes its tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Factor {
    /// The length of the inner loop.
    By(i64),
    /// The length of the outer loop.
    Count(i64),
}

/// Axes 0, 1 and 2 are x, y and z.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binding {
    Block(u8),
    Thread(u8),
    Cores,
    Lanes,
}

/// Where `stage` puts its copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Shared,
    Registers,
    /// A GPU's constant memory, which takes all of a small read-only argument.
    Constant,
}

/// How `reduce` combines values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Tree,
    Atomic,
    Scan,
}

/// What `limit` constrains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Registers,
    Blocks,
}

impl Directive {
    /// The loops that it names.
    pub fn loops_mut(&mut self) -> Vec<&mut LoopRef> {
        use Directive::*;
        match self {
            Split { target, .. }
            | Fission { target, .. }
            | Bind { target, .. }
            | Unroll { target, .. }
            | Reduce { target, .. }
            | Stage { at: target, .. }
            | Decouple { at: target, .. }
            | Tighten(target)
            | Normalise(target)
            | Shift { target, .. }
            | Cut { target, .. }
            | Expand { at: target, .. }
            | Shrink { at: target, .. }
            | Snapshot { at: target, .. }
            | Version { at: target, .. }
            | Window { at: target, .. } => vec![target],
            Limit { at, .. } => at.iter_mut().collect(),
            Reorder(loops) | Collapse { loops, .. } => loops.iter_mut().collect(),
            Merge(pair) => pair.iter_mut().collect(),
            Contract { loops, .. } => loops.iter_mut().collect(),
            Distribute { target, around } => [target].into_iter().chain(around).collect(),
            Skew { terms, at, .. } => terms.iter_mut().map(|term| &mut term.1).chain(at).collect(),
            Interchange { outer, inner, .. } => [outer].into_iter().chain(inner).collect(),
            Private(_) | Inline(_) | Assume { .. } => Vec::new(),
        }
    }
}

impl Limit {
    /// Its spelling after `limit`.
    pub fn name(self) -> &'static str {
        match self {
            Limit::Registers => "registers",
            Limit::Blocks => "blocks",
        }
    }
}

impl Binding {
    /// Its spelling after `bind .. to`.
    pub fn name(self) -> &'static str {
        match self {
            Binding::Block(axis) => ["block.x", "block.y", "block.z"][usize::from(axis)],
            Binding::Thread(axis) => ["thread.x", "thread.y", "thread.z"][usize::from(axis)],
            Binding::Cores => "cores",
            Binding::Lanes => "lanes",
        }
    }
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Method::Tree => "tree",
            Method::Atomic => "atomic",
            Method::Scan => "scan",
        }
    }
}
