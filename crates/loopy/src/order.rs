//! Mends the printed order where Loopy would, and refuses kernels whose result hangs on an order that is not given.

use std::collections::{BTreeMap, BTreeSet};

use crate::Result;
use crate::conflicts::{Access, footprints};
use crate::expr::Op;
use crate::kernel::{Instruction, Kernel, Level, Space};
use crate::nest::{self, Node};

/// Loopy enters a loop only after the temporaries in its bounds are set, and draws no arrow for that.
pub fn put_bounds_first(kernel: &mut Kernel) {
    let (prints, count) = (footprints(kernel), kernel.instructions.len());
    let mut order: Vec<usize> = Vec::new();
    for (position, instruction) in kernel.instructions.iter().enumerate() {
        let domain = kernel.domains.combined(instruction.within.iter().chain(instruction.value.reduced()));
        let is_unset = |name: &&str| !order.iter().any(|&own| kernel.instructions[own].written() == *name);
        let unset: Vec<&str> = domain.parameters().into_iter().filter(is_unset).collect();
        // The writers come first, with what they in turn wait for.
        let mut needed: Vec<usize> = Vec::new();
        for later in (position + 1..count).rev().filter(|_| !unset.is_empty()) {
            let is_writer = unset.contains(&kernel.instructions[later].written());
            if is_writer || needed.iter().any(|&own| prints[own].reads(kernel.instructions[later].written())) {
                needed.push(later);
            }
        }
        for next in needed.into_iter().rev().chain([position]) {
            if !order.contains(&next) {
                order.push(next);
            }
        }
    }
    kernel.instructions = order.into_iter().map(|position| kernel.instructions[position].clone()).collect();
}

/// Refuses two instructions that surely conflict and have no path of dependences between them, as Loopy does.
pub fn check_instructions(kernel: &Kernel) -> Result<()> {
    let Some(dependences) = &kernel.dependences else { return Ok(()) };
    let prints = footprints(kernel);
    let bounds: BTreeSet<&str> = kernel.domains.0.iter().flat_map(|domain| domain.parameters()).collect();
    for (position, later) in kernel.instructions.iter().enumerate() {
        let (mut before, mut waiting) = (BTreeSet::new(), vec![&later.id]);
        while let Some(id) = waiting.pop() {
            waiting.extend(dependences.get(id).into_iter().flatten().filter(|&earlier| before.insert(earlier)));
        }
        for (earlier, print) in kernel.instructions[..position].iter().zip(&prints) {
            if before.contains(&earlier.id) || earlier.is_vouched_for || later.is_vouched_for {
                continue;
            }
            let matters =
                |access: &Access| !bounds.contains(access.name.as_str()) && !commute(earlier, later, &access.name);
            if let Some(conflict) = print.conflicts(&prints[position], &[], matters).find(|own| own.is_certain) {
                return Err(format!(
                    "the order of {} and {} is ambiguous: one writes an element of `{}` that the other uses, and \
                     neither depends on the other; add `dep=` to one of them",
                    earlier.describe(),
                    later.describe(),
                    conflict.name
                ));
            }
        }
    }
    Ok(())
}

/// Whether both accumulate into the variable with the same operation.
pub fn commute(a: &Instruction, b: &Instruction, name: &str) -> bool {
    let operation = |own: &Instruction| own.accumulation().filter(|_| own.written() == name).map(|found| found.0);
    operation(a).is_some() && operation(a) == operation(b)
}

/// A value in registers or shared memory does not outlive a launch, so Loopy computes it in the launch that uses it,
/// even if it is printed before a global barrier.
pub fn move_across_barriers(kernel: &mut Kernel) {
    let prints = footprints(kernel);
    for position in (0..prints.len()).rev() {
        let (own, later) = kernel.instructions[position..].split_first().expect("it is in range");
        let is_global = kernel.variable(own.written()).is_none_or(|variable| variable.space() == Space::Global);
        if is_global || later.iter().all(|other| other.phase == own.phase) {
            continue;
        }
        let waiting = later.iter().zip(&prints[position + 1..]).filter(|(_, print)| prints[position].meets(print));
        // It must still come before the barrier that guards what it reads.
        let overwrites =
            |other: &Instruction| prints[position].reads(other.written()) && other.written() != own.written();
        let phases = waiting.map(|(other, _)| other.phase - usize::from(overwrites(other) && other.phase > own.phase));
        kernel.instructions[position].phase = phases.min().unwrap_or(own.phase).max(own.phase);
    }
    kernel.instructions.sort_by_key(|instruction| instruction.phase);
}

/// Refuses sequential loops that could nest either way, if that surely changes the result. Where it only might, the
/// choice is noted.
pub fn check_loops(kernel: &Kernel, tree: &[Node]) -> Result<Vec<String>> {
    let (prints, mut doubts) = (footprints(kernel), BTreeMap::new());
    let mut nests = Vec::new();
    nest::each_loop(tree, &mut Vec::new(), &mut |open, body| nests.push((open.to_vec(), body)));
    for (open, body) in nests {
        let (inner, around) = open.split_last().expect("a loop is open");
        let (members, private) = (nest::instructions(body), nest::declared(body));
        for (depth, outer) in around.iter().enumerate() {
            let is_free = [outer, inner].iter().all(|iname| kernel.level(iname) == Level::Sequential)
                && kernel.instructions.iter().all(|own| own.within.contains(outer) == own.within.contains(inner))
                && !nest::must_enclose(kernel, outer, inner)
                && !nest::is_preferred(kernel, outer, inner);
            let same = around[..depth].iter().map(|iname| (iname.as_str(), Op::Eq));
            let crossed: Vec<_> = same.chain([(outer.as_str(), Op::Lt), (inner.as_str(), Op::Gt)]).collect();
            for (a, b) in members.iter().filter(|_| is_free).flat_map(|&a| members.iter().map(move |&b| (a, b))) {
                let (first, second) = (&kernel.instructions[a], &kernel.instructions[b]);
                let matters =
                    |own: &Access| !private.contains(&own.name.as_str()) && !commute(first, second, &own.name);
                for conflict in prints[a].conflicts(&prints[b], &crossed, matters) {
                    let name = conflict.name;
                    // A temporary array is mostly filled anew in each turn, even where we cannot tell.
                    let is_scratch =
                        kernel.variable(name).is_some_and(|own| !own.is_argument() && !own.extents().is_empty());
                    if conflict.is_certain && !is_scratch {
                        return Err(format!(
                            "the dump does not say whether `{outer}` or `{inner}` is the outer loop, and `{name}` \
                             depends on that, at {}; choose with --order {outer},{inner} or --order {inner},{outer}, \
                             or with Loopy's `prioritize_loops` and `loopglass.from_loopy`",
                            first.describe()
                        ));
                    }
                    doubts.insert((outer.clone(), inner.clone()), name);
                }
            }
        }
    }
    let note = |((outer, inner), name)| {
        format!(
            "`{outer}` is put outside `{inner}`, which the dump leaves open; if two turns can touch one element of \
             `{name}`, settle it with --order"
        )
    };
    Ok(doubts.into_iter().map(note).collect())
}
