//! Decides which kernel of the new build is which of the old.
//!
//! Each pass pairs those that the passes before left over, by a looser likeness. Namesakes pair with one that has the
//! same figures, so that the order of linking does not matter, and else in their order.

use std::collections::{BTreeSet, VecDeque};
use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::names::{base_name, without_parameters};
use crate::report::Kernel;

/// How alike two names must be for one to count as the other renamed, from 0 to 1.
const RENAMED: f64 = 0.65;
/// Renames are looked for among at most this many pairs of leftovers.
const MOST_COMPARED: usize = 250_000;
/// Comparing two names takes the product of their lengths in steps, and all of them together may take this many.
const MOST_STEPS: usize = 500_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Likeness {
    /// The same function on the same architecture, though its parameters may have changed.
    Same,
    /// Also across architectures, and renamed.
    Similar,
}

/// For each new kernel, the position of its old self.
pub(crate) fn pair(old: &[Kernel], new: &[Kernel], likeness: Likeness) -> Vec<Option<usize>> {
    let archs = |kernels: &[Kernel]| kernels.iter().map(|kernel| kernel.arch.clone()).collect::<BTreeSet<_>>();
    let (old_archs, new_archs) = (archs(old), archs(new));
    let unnamed = [&old_archs, &new_archs].iter().any(|archs| archs.contains(&None));
    let across = old_archs.len() == 1 && new_archs.len() == 1 && (unnamed || likeness == Likeness::Similar);
    let mut pairing = Pairing { old, new, across, partner: vec![None; new.len()], taken: vec![false; old.len()] };

    let file = |kernel: &Kernel| kernel.origin.rsplit(['/', '!']).next().unwrap_or("").to_owned();
    let figures = |kernel: &Kernel| {
        [
            kernel.registers,
            kernel.stack_bytes,
            kernel.spill_store_bytes,
            kernel.shared_bytes,
            kernel.code_bytes,
            kernel.max_threads,
        ]
    };
    pairing.by(false, |kernel| (&kernel.name, file(kernel), figures(kernel)));
    pairing.by(false, |kernel| (&kernel.name, file(kernel)));
    pairing.by(false, |kernel| (&kernel.name, figures(kernel)));
    // Demangling has already dropped the hashes of anonymous namespaces and Julia's numbering.
    pairing.by(false, |kernel| &kernel.name);
    pairing.by(true, |kernel| without_parameters(&kernel.name));
    if likeness == Likeness::Similar {
        pairing.by(true, |kernel| without_parameters(&kernel.name).replace(|c: char| c.is_ascii_digit(), ""));
        pairing.by(true, |kernel| base_name(&kernel.name));
        pairing.renames();
        if let ([_], [_], true) = (old, new, across) {
            pairing.partner[0] = Some(0);
        }
    }
    pairing.partner
}

struct Pairing<'a> {
    old: &'a [Kernel],
    new: &'a [Kernel],
    /// Whether architectures may differ.
    across: bool,
    partner: Vec<Option<usize>>,
    taken: Vec<bool>,
}

impl<'a> Pairing<'a> {
    fn group(&self, kernel: &'a Kernel) -> (crate::Kind, Option<&'a str>) {
        (kernel.kind, kernel.arch.as_deref().filter(|_| !self.across))
    }

    fn left_over(&self) -> (Vec<usize>, Vec<usize>) {
        let old = (0..self.old.len()).filter(|&at| !self.taken[at]).collect();
        (old, (0..self.new.len()).filter(|&at| self.partner[at].is_none()).collect())
    }

    /// Pairs the kernels with equal keys; if `alone`, only where there is one on each side.
    fn by<K: Hash + Eq>(&mut self, alone: bool, key: impl Fn(&'a Kernel) -> K) {
        let (old, new) = self.left_over();
        if old.is_empty() || new.is_empty() {
            return;
        }
        let mut groups: FxHashMap<_, (VecDeque<usize>, Vec<usize>)> = FxHashMap::default();
        for at in old {
            groups.entry((self.group(&self.old[at]), key(&self.old[at]))).or_default().0.push_back(at);
        }
        for at in new {
            groups.entry((self.group(&self.new[at]), key(&self.new[at]))).or_default().1.push(at);
        }
        for (old, new) in groups.into_values().filter(|(old, new)| !alone || old.len() == 1 && new.len() == 1) {
            for (old, new) in old.into_iter().zip(new) {
                (self.partner[new], self.taken[old]) = (Some(old), true);
            }
        }
    }

    /// Pairs kernels whose names differ a little and whose template arguments are the same, most alike first.
    fn renames(&mut self) {
        let (old, new) = self.left_over();
        if !(1..=MOST_COMPARED).contains(&(old.len() * new.len())) {
            return;
        }
        let parts = |kernel: &Kernel| {
            let name = without_parameters(&kernel.name);
            (base_name(&kernel.name), name.split_once('<').map(|(_, arguments)| arguments.to_owned()))
        };
        let old: Vec<_> = old.into_iter().map(|at| (at, parts(&self.old[at]))).collect();
        let new: Vec<_> = new.into_iter().map(|at| (at, parts(&self.new[at]))).collect();
        let rivals = new.iter().flat_map(|new| old.iter().map(move |old| (old, new)));
        let rivals: Vec<_> = rivals
            .filter(|(old, new)| old.1.1 == new.1.1 && self.group(&self.old[old.0]) == self.group(&self.new[new.0]))
            .collect();
        if rivals.iter().map(|(old, new)| old.1.0.len() * new.1.0.len()).sum::<usize>() > MOST_STEPS {
            return;
        }
        let mut candidates = vec![];
        for ((old, (before, _)), (new, (name, _))) in rivals {
            let extends = before.len().min(name.len()) >= 4 && (name.starts_with(before) || before.starts_with(name));
            let likeness = 1.0 - strsim::osa_distance(before, name) as f64 / before.len().max(name.len()).max(1) as f64;
            if extends || likeness >= RENAMED {
                candidates.push((likeness, *old, *new));
            }
        }
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, old, new) in candidates {
            if !self.taken[old] && self.partner[new].is_none() {
                (self.partner[new], self.taken[old]) = (Some(old), true);
            }
        }
    }
}
