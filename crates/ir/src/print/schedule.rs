//! Schedules as the blocks that users write.

use std::fmt;

use crate::{DeviceKind, Directive, Factor, LoopRef, Memory, Schedule, Tiling, Unroll};

/// Reasons line up in one column, unless a directive is longer than this.
const REASON_COLUMN: usize = 40;

/// A schedule block, with each step's reason as a comment. The steps hold the chosen values of `tune` parameters,
/// so those are comments too.
pub fn schedule(schedule: &Schedule) -> String {
    let device = if schedule.device == DeviceKind::Gpu {
        "gpu"
    } else {
        "cpu"
    };
    let mut text = format!(
        "schedule {} for {} on {device} {{\n",
        schedule.name,
        dotted(&schedule.kernel)
    );
    for tunable in &schedule.tunables {
        let others: Vec<String> = tunable
            .values
            .iter()
            .filter(|&&value| value != tunable.chosen)
            .map(i64::to_string)
            .collect();
        text += &format!("    # {} = {}", tunable.name, tunable.chosen);
        if !others.is_empty() {
            text += &format!(" (or {})", others.join(", "));
        }
        if !tunable.meaning.is_empty() {
            text += &format!(": {}", tunable.meaning);
        }
        text += "\n";
    }
    let lines: Vec<String> = schedule
        .steps
        .iter()
        .map(|step| step.directive.to_string())
        .collect();
    let width = lines
        .iter()
        .map(|line| line.chars().count())
        .filter(|&len| len <= REASON_COLUMN)
        .max()
        .unwrap_or(0);
    for (line, step) in lines.iter().zip(&schedule.steps) {
        text += &match &step.reason {
            Some(reason) => format!(
                "    {line:width$}  # {}\n",
                reason.replace(['\n', '\r'], " ")
            ),
            None => format!("    {line}\n"),
        };
    }
    for line in schedule.remarks.iter().flat_map(|remark| remark.lines()) {
        text += &format!("    # {line}\n");
    }
    text + "}\n"
}

/// A name that may have the prefix of an import or of a struct.
fn dotted(name: &str) -> String {
    let parts: Vec<String> = name.split('.').map(super::names::valid).collect();
    parts.join(".")
}

/// The end of a `stage` directive: `in shared pad 1`.
pub(super) fn place(memory: Memory, pad: i64, ahead: i64) -> String {
    let memory = match memory {
        Memory::Shared => "in shared",
        Memory::Registers => "in registers",
        Memory::Constant => "in constant",
    };
    let amounts = [("pad", pad), ("ahead", ahead)]
        .into_iter()
        .filter(|&(_, amount)| amount != 0);
    amounts.fold(memory.to_owned(), |text, (word, amount)| {
        format!("{text} {word} {amount}")
    })
}

/// The end of a `contract` directive: `by 128, 64, 16 warps 4 on tensor`.
pub(super) fn tiling(tiling: &Tiling) -> String {
    let mut text = format!("by {}, {}, {}", tiling.rows, tiling.columns, tiling.depth);
    let amounts = [
        ("warps", tiling.warps),
        ("ahead", tiling.ahead),
        ("parts", tiling.parts),
    ];
    for (word, amount) in amounts.into_iter().filter(|amount| amount.1 != 0) {
        text += &format!(" {word} {amount}");
    }
    if tiling.on_tensor_cores {
        text += " on tensor";
    }
    text
}

/// A sum of multiples and a constant: `2 * y - x + 1`.
fn sum(terms: impl Iterator<Item = (i64, String)>, constant: i64) -> String {
    let multiples = terms.map(|(factor, name)| match factor.unsigned_abs() {
        1 => (factor < 0, name),
        size => (factor < 0, format!("{size} * {name}")),
    });
    let constant = (constant != 0).then(|| (constant < 0, constant.unsigned_abs().to_string()));
    let mut text = String::new();
    for (is_negative, term) in multiples.chain(constant) {
        text += match (text.is_empty(), is_negative) {
            (true, false) => "",
            (true, true) => "-",
            (false, false) => " + ",
            (false, true) => " - ",
        };
        text += &term;
    }
    if text.is_empty() { "0".into() } else { text }
}

impl fmt::Display for LoopRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(label) = &self.label {
            write!(f, "{}.", super::names::valid(label))?;
        }
        f.write_str(&super::names::valid(&self.name))?;
        self.occurrence
            .map_or(Ok(()), |occurrence| write!(f, "@{occurrence}"))
    }
}

impl fmt::Display for Directive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |loops: &[LoopRef]| {
            loops
                .iter()
                .map(LoopRef::to_string)
                .collect::<Vec<_>>()
                .join(", ")
        };
        match self {
            Directive::Split {
                target,
                factor,
                outer,
                inner,
                exact,
            } => {
                let (word, amount) = match factor {
                    Factor::By(amount) => ("by", amount),
                    Factor::Count(amount) => ("count", amount),
                };
                let exact = if *exact { " exact" } else { "" };
                write!(
                    f,
                    "split {target} {word} {amount} into {}, {}{exact}",
                    outer.name, inner.name
                )
            }
            Directive::Reorder(loops) => write!(f, "reorder {}", list(loops)),
            Directive::Collapse { loops, into } => {
                write!(f, "collapse {} into {}", list(loops), into.name)
            }
            Directive::Fission { target, after } => {
                write!(f, "fission {target} after {}", after.name)
            }
            Directive::Merge([first, second]) => write!(f, "merge {first}, {second}"),
            Directive::Assume { size, max } => write!(f, "assume {} <= {max}", size.name),
            Directive::Bind { target, binding } => write!(f, "bind {target} to {}", binding.name()),
            Directive::Unroll {
                target,
                amount: Unroll::Fully,
            } => write!(f, "unroll {target}"),
            Directive::Unroll {
                target,
                amount: Unroll::By(count),
            } => write!(f, "unroll {target} by {count}"),
            Directive::Stage {
                array,
                at,
                memory,
                pad,
                ahead,
            } => {
                write!(
                    f,
                    "stage {} at {at} {}",
                    dotted(&array.name),
                    place(*memory, *pad, *ahead)
                )
            }
            Directive::Reduce { target, method } => {
                write!(f, "reduce {target} by {}", method.name())
            }
            Directive::Private(local) => write!(f, "private {}", super::names::valid(&local.name)),
            Directive::Decouple { array, at } => {
                write!(f, "decouple {} at {at}", dotted(&array.name))
            }
            Directive::Tighten(target) => write!(f, "tighten {target}"),
            Directive::Normalise(target) => write!(f, "normalise {target}"),
            Directive::Distribute { target, around } => {
                write!(f, "distribute {target}")?;
                around
                    .iter()
                    .try_for_each(|inner| write!(f, " around {inner}"))
            }
            Directive::Shift { target, by } => write!(f, "shift {target} by {by}"),
            Directive::Cut { target, at } => {
                let terms = at
                    .terms
                    .iter()
                    .map(|(factor, var)| (*factor, dotted(&var.name)));
                write!(f, "cut {target} at {}", sum(terms, at.constant))
            }
            Directive::Skew { terms, into, at } => {
                let terms = terms
                    .iter()
                    .map(|(factor, term)| (*factor, term.to_string()));
                write!(f, "skew {} into {}", sum(terms, 0), into.name)?;
                at.iter().try_for_each(|at| write!(f, " at {at}"))
            }
            Directive::Interchange { outer, inner, into } => {
                write!(
                    f,
                    "interchange {outer} with {} into {}",
                    list(inner),
                    into.name
                )
            }
            Directive::Expand { local, at } => write!(f, "expand {} at {at}", dotted(&local.name)),
            Directive::Shrink { local, at } => write!(f, "shrink {} at {at}", dotted(&local.name)),
            Directive::Version { array, at } => {
                write!(f, "version {} at {at}", dotted(&array.name))
            }
            Directive::Snapshot { array, at } => {
                write!(f, "snapshot {} at {at}", dotted(&array.name))
            }
            Directive::Inline(local) => write!(f, "inline {}", dotted(&local.name)),
            Directive::Window { array, at, ahead } => {
                write!(f, "window {} at {at}", dotted(&array.name))?;
                if *ahead == 0 {
                    Ok(())
                } else {
                    write!(f, " ahead {ahead}")
                }
            }
            Directive::Contract {
                loops,
                tiling: sizes,
            } => {
                write!(f, "contract {} {}", list(loops), tiling(sizes))
            }
            Directive::Limit { limit, amount, at } => {
                write!(f, "limit {} {amount}", limit.name())?;
                at.iter().try_for_each(|at| write!(f, " at {at}"))
            }
        }
    }
}
