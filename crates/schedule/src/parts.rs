//! Lets a step work on one top-level statement alone, so that a kernel of many nests takes time in proportion to them.
//!
//! The statements are kept here, with an index of their loops' names. One at a time is opened: it becomes the kernel's
//! body, behind the integer `let`s that it depends on. A directive sees no more than that of other nests anyway.

use std::collections::BTreeMap;

use loopglass_ir::{Directive, Kernel, LoopRef, Name, Stmt, StmtKind, VarId, walk};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Parts {
    /// What has become of each statement.
    parts: Vec<Vec<Stmt>>,
    /// For each name, how many loops have it in each part that is closed.
    holders: FxHashMap<Name, BTreeMap<usize, usize>>,
    /// The parts that are an integer `let`.
    lets: FxHashMap<VarId, usize>,
    /// The part that is open, and how many `let`s were put before it.
    open: Option<(usize, usize)>,
}

fn loop_names<'a>(kernel: &'a Kernel, body: &[Stmt], mut visit: impl FnMut(&'a Name)) {
    walk::each(body, &mut |stmt| stmt.as_loop().into_iter().for_each(|turns| visit(&kernel[turns.var].name)));
}

/// The loops that a directive names.
fn references(directive: &mut Directive) -> &mut [LoopRef] {
    use Directive::*;
    match directive {
        Split { target, .. } | Fission { target, .. } | Bind { target, .. } | Unroll { target, .. } => {
            std::slice::from_mut(target)
        }
        Stage { at: target, .. } | Reduce { target, .. } => std::slice::from_mut(target),
        Reorder(loops) | Collapse { loops, .. } => loops,
        // A name without a number may be a label.
        Merge(pair) if pair.iter().all(|wanted| wanted.occurrence.is_some()) => pair,
        Merge(_) | Limit(..) | Assume { .. } => &mut [],
    }
}

impl Parts {
    /// Takes the kernel's body.
    pub fn take(kernel: &mut Kernel) -> Parts {
        let mut parts = Parts::default();
        for (at, stmt) in std::mem::take(&mut kernel.body).into_iter().enumerate() {
            if let StmtKind::Let { var, value } = &stmt.kind
                && !value.ty().is_float()
            {
                parts.lets.insert(*var, at);
            }
            parts.parts.push(vec![stmt]);
            parts.index(kernel, at);
        }
        parts
    }

    /// Gives the kernel its whole body again.
    pub fn restore(mut self, kernel: &mut Kernel) {
        self.close(kernel);
        kernel.body = self.parts.into_iter().flatten().collect();
    }

    pub fn count(&self) -> usize {
        self.parts.len()
    }

    fn index(&mut self, kernel: &Kernel, at: usize) {
        let holders = &mut self.holders;
        loop_names(kernel, &self.parts[at], |name| {
            *holders.entry(name.clone()).or_default().entry(at).or_default() += 1
        });
    }

    /// Makes one part the kernel's body.
    pub fn open(&mut self, kernel: &mut Kernel, at: usize) {
        self.close(kernel);
        let own = std::mem::take(&mut self.parts[at]);
        loop_names(kernel, &own, |name| _ = self.holders.get_mut(name).and_then(|holders| holders.remove(&at)));
        let (mut needed, mut unseen) = (BTreeMap::new(), vec![own.as_slice()]);
        while let Some(body) = unseen.pop().filter(|_| !self.lets.is_empty()) {
            walk::each_expr(body, &mut |expr| {
                if let Some(&part) = expr.as_var().and_then(|var| self.lets.get(&var))
                    && needed.insert(part, &self.parts[part]).is_none()
                {
                    unseen.push(&self.parts[part]);
                }
            });
        }
        kernel.body = needed.into_values().flatten().cloned().collect();
        self.open = Some((at, kernel.body.len()));
        kernel.body.extend(own);
    }

    fn close(&mut self, kernel: &mut Kernel) {
        if let Some((at, lets)) = self.open.take() {
            self.parts[at] = std::mem::take(&mut kernel.body).split_off(lets);
            self.index(kernel, at);
        }
    }

    /// Opens the part that holds every loop that a directive names, if one part does.
    pub fn open_for(&mut self, kernel: &mut Kernel, directive: &Directive) -> Option<()> {
        self.close(kernel);
        let holder = |wanted: &LoopRef| {
            let holders = self.holders.get(&wanted.name).filter(|_| wanted.label.is_none())?;
            let Some(occurrence) = wanted.occurrence else {
                return holders.keys().next().filter(|_| holders.len() == 1);
            };
            let mut seen = 0;
            let reaches = |(_, count): &(&usize, &usize)| {
                seen += **count;
                seen >= occurrence
            };
            holders.iter().find(reaches).filter(|_| occurrence > 0).map(|holder| holder.0)
        };
        let holders: Vec<usize> =
            references(&mut directive.clone()).iter().map(|wanted| holder(wanted).copied()).collect::<Option<_>>()?;
        let at = *holders.first().filter(|&first| holders.iter().all(|other| other == first))?;
        self.open(kernel, at);
        Some(())
    }

    /// How many loops of this name come before the open part.
    pub fn before(&self, name: &Name) -> usize {
        let at = self.open.map_or(0, |open| open.0);
        self.holders.get(name).map_or(0, |holders| holders.range(..at).map(|holder| holder.1).sum())
    }

    /// Whether a closed part has a loop of this name.
    pub fn holds(&self, name: &Name) -> bool {
        self.holders.get(name).is_some_and(|holders| !holders.is_empty())
    }

    /// Whether a closed part has any loop.
    pub fn holds_loops(&self) -> bool {
        self.holders.values().any(|holders| !holders.is_empty())
    }

    /// A directive for the whole kernel, with its loops numbered as they are in the open part.
    pub fn within(&self, directive: &Directive) -> Directive {
        let mut directive = directive.clone();
        for wanted in references(&mut directive) {
            wanted.occurrence = wanted.occurrence.map(|occurrence| occurrence - self.before(&wanted.name));
        }
        directive
    }
}
