//! Checks that a dependence which a refusal reports is real: the interpreter must make both
//! accesses, at the sizes, in the iterations and to the element that the message names.

use loopglass_interp::{Traced, interpret_traced};
use loopglass_ir::{Diagnostic, Label, Span, VarId};

use crate::{Failure, Stages};

/// A dependence that needs larger sizes than this is not replayed.
const MAX_SIZE: i64 = 300;
/// The directives after which a kernel makes other accesses than its source, or counts them differently.
const MOVE_VALUES: [&str; 10] = [
    "scan",
    "cut",
    "normalise",
    "shift",
    "decouple",
    "expand",
    "shrink",
    "inline",
    "snapshot",
    "window",
];

/// What the interpreter showed about the dependence in a refusal.
#[derive(Clone, Copy, PartialEq)]
pub enum Replay {
    /// The refusal claims no certain dependence.
    NoClaim,
    Confirmed,
    /// Its sizes are too large, an error comes first, or a directive may have made its array or its accesses.
    Undecided,
}

/// One of the two accesses.
struct Iteration {
    span: Span,
    writes: bool,
    counters: Vec<(String, i64)>,
}

/// Reads `i = 1, j = 2`.
fn values(text: &str) -> Vec<(String, i64)> {
    let pairs = text.split(", ").filter_map(|pair| pair.split_once(" = "));
    pairs
        .map(|(name, value)| (name.to_owned(), value.parse().unwrap_or(i64::MAX)))
        .collect()
}

/// Reads `first written here when i = 1`.
fn iteration(label: &Label, order: &str) -> Option<Iteration> {
    let text = label.text.strip_prefix(order)?;
    let counters = values(text.split_once(" when ").unwrap_or_default().1);
    Some(Iteration {
        span: label.span,
        writes: text.starts_with(" written"),
        counters,
    })
}

/// Looks for the refusal's two accesses in a trace, and fails if they do not happen. `text` holds the schedule.
pub fn replay(stages: &Stages, text: &str, refusal: &Diagnostic) -> Result<Replay, Failure> {
    let Some(claim) = refusal
        .notes
        .iter()
        .find_map(|note| note.strip_prefix("both touch `"))
    else {
        return Ok(Replay::NoClaim);
    };
    let unreal = |why: &str| {
        let source = stages.job.kernel.source();
        Failure::new(
            "a dependence that is not real",
            format!(
                "{why}\n{}",
                source.error(loopglass::Status::Refused, std::slice::from_ref(refusal))
            ),
        )
    };
    let [Some(first), Some(second)] =
        ["first", "then"].map(|order| refusal.labels.iter().find_map(|l| iteration(l, order)))
    else {
        return Err(unreal("it does not name two accesses"));
    };
    if !first.writes && !second.writes {
        return Err(unreal("neither access writes"));
    }
    let (element, inputs) = claim.split_once('`').unwrap_or_default();
    let (array, indices) = element
        .trim_end_matches(']')
        .split_once('[')
        .unwrap_or((element, ""));
    let indices: Vec<i64> = indices
        .split(", ")
        .filter_map(|index| index.parse().ok())
        .collect();
    let inputs = values(inputs.trim_start_matches(", with "));

    let mut run = stages.job.run.clone();
    for (name, value) in &mut run.values {
        *value = inputs
            .iter()
            .find(|(own, _)| own == name)
            .map_or(value.clone(), |(_, value)| value.to_string());
    }
    let is_small = inputs.iter().all(|(_, value)| value.abs() <= MAX_SIZE);
    let is_written = stages.typed.arrays.iter().any(|own| *own.name == *array);
    let is_as_written = !text
        .split_whitespace()
        .any(|word| MOVE_VALUES.contains(&word));
    let resized = (is_small && is_written && is_as_written)
        .then(|| Stages::new(stages.job.kernel.source(), &run, stages.target()));
    let Some(Ok(resized)) = resized else {
        return Ok(Replay::Undecided);
    };

    let typed = &resized.typed;
    // A local that was widened has more axes in front, and a merged loop goes by its partner's
    // name.
    let is = |iteration: &Iteration, access: &Traced<'_>| {
        let agrees = |&(var, value): &(VarId, i64)| {
            let mut named = iteration
                .counters
                .iter()
                .filter(|(name, _)| **name == *typed[var].name)
                .peekable();
            named.peek().is_none() || named.any(|(_, own)| *own == value)
        };
        (access.span, access.writes) == (iteration.span, iteration.writes)
            && *typed[access.array].name == *array
            && indices.ends_with(access.indices)
            && access.loops.iter().all(agrees)
    };
    let mut seen = [false; 2];
    let mut either = 0;
    let finished = resized.with_arguments(|arguments| {
        Ok(interpret_traced(typed, arguments, &mut |access| {
            let hits = [is(&first, &access), is(&second, &access)];
            seen = [seen[0] || hits[0], seen[1] || hits[1]];
            either += usize::from(hits[0] || hits[1]);
        })?)
    });
    match finished {
        _ if seen == [true; 2] && either >= 2 => Ok(Replay::Confirmed),
        Ok(()) => Err(unreal("the interpreter does not make both accesses")),
        Err(_) => Ok(Replay::Undecided),
    }
}
