//! The directives that reshape a nest, as the scheduler takes them.

use loopglass_analysis::Linear;
use loopglass_ir::{ArrayId, Directive, Name, Position, Tiling, VarId};

use super::Planner;
use super::steps::named;
use crate::band::SHORT;

/// The tries at restructuring in one kernel. Each may take many proofs.
const MAX_RESTRUCTURINGS: usize = 192;
/// The statements of a nest that is restructured.
const MAX_STATEMENTS: usize = 256;

impl Planner<'_> {
    /// Whether the nest at a loop is worth a try at restructuring, which this counts.
    pub fn may_restructure(&mut self, var: VarId) -> bool {
        let answer = self.can_restructure(var);
        self.restructurings += 1;
        answer
    }

    /// The same answer, for a look that takes no proofs.
    pub fn can_restructure(&self, var: VarId) -> bool {
        let is_tiny = !self.sizes.are_known() && !self.facts.values.is_empty();
        let is_allowed = self.request.restructure && self.restructurings < MAX_RESTRUCTURINGS;
        if is_tiny || !is_allowed || self.is_settled(var) {
            return false;
        }
        let Some((nest, scope)) = self.locate(var) else {
            return false;
        };
        let mut statements = 0;
        let mut is_long = false;
        scope.walk(std::slice::from_ref(nest), &mut |stmt, _| {
            statements += 1;
            is_long |= stmt
                .as_loop()
                .is_some_and(|own| own.trip_count().as_int().is_none_or(|count| count > SHORT));
        });
        is_long && statements <= MAX_STATEMENTS
    }

    /// Notes that a loop which a step made is meant to stay sequential.
    pub fn settle(&mut self, var: VarId) {
        self.settled.insert(self.name(var));
    }

    pub fn is_settled(&self, var: VarId) -> bool {
        self.settled.contains(&self.name(var))
    }

    /// Notes that a sequential loop has been tried, and says whether that is news.
    pub fn is_first_try(&mut self, var: VarId) -> bool {
        self.tried.insert(var)
    }

    /// Forgets that, for a loop that has lost some of its statements.
    pub fn try_again(&mut self, var: VarId) {
        self.tried.remove(&var);
    }

    /// Has later steps name the loops of this name one by one.
    pub fn number(&mut self, var: VarId) {
        self.numbered.insert(self.name(var));
    }

    /// The same for all loops of a nest that is about to be copied.
    fn number_nest(&mut self, top: VarId) -> Option<()> {
        let mut loops = Vec::new();
        let (nest, _) = self.locate(top)?;
        nest.each(&mut |stmt| loops.extend(stmt.as_loop().map(|own| own.var)));
        loops.into_iter().for_each(|var| self.number(var));
        Some(())
    }

    pub fn tighten(&mut self, var: VarId, reason: &str) -> Option<()> {
        self.step_on(var, reason, Directive::Tighten)
    }

    pub fn normalise(&mut self, var: VarId, reason: &str) -> Option<()> {
        self.step_on(var, reason, Directive::Normalise)
    }

    pub fn shift(&mut self, var: VarId, by: i64, reason: &str) -> Option<()> {
        self.step_on(var, reason, |target| Directive::Shift { target, by })
    }

    pub fn distribute(&mut self, var: VarId, around: Option<VarId>, reason: &str) -> Option<()> {
        self.number(var);
        let mut loops = self
            .only_references(&[&[var], around.as_slice()].concat())?
            .into_iter();
        let (target, around) = (loops.next()?, loops.next());
        self.step(Directive::Distribute { target, around }, reason)
    }

    /// Takes no step unless the position is a sum of variables that can be named there.
    pub fn cut(&mut self, var: VarId, position: &Linear, reason: &str) -> Option<()> {
        let (_, scope) = self.locate(var)?;
        let kernel = self.kernel();
        let term = |(atom, factor): &(loopglass_ir::Expr, i64)| {
            let name = &kernel[atom.as_var()?].name;
            let meant = scope
                .visible(kernel)
                .find(|&other| kernel[other].name == *name);
            (meant == atom.as_var() && factor.abs() < 1 << 31).then(|| (*factor, named(name)))
        };
        let terms = position.terms.iter().map(term).collect::<Option<_>>()?;
        let at = Position {
            terms,
            constant: Some(position.constant).filter(|constant| constant.abs() < 1 << 31)?,
        };
        self.number_nest(var)?;
        let target = self.only_references(&[var])?.pop()?;
        self.step(Directive::Cut { target, at }, reason)
    }

    /// Gives the loop over wavefronts.
    pub fn skew(&mut self, terms: &[(i64, VarId)], at: VarId, reason: &str) -> Option<VarId> {
        let vars: Vec<VarId> = terms.iter().map(|term| term.1).collect();
        let factors = terms.iter().map(|term| term.0);
        let terms = factors.zip(self.only_references(&vars)?).collect();
        let at = if at == vars[0] {
            None
        } else {
            self.only_references(&[at])?.pop()
        };
        let into = self.fresh("front");
        self.step(
            Directive::Skew {
                terms,
                into: named(&into),
                at,
            },
            reason,
        )?;
        self.made(&into)
    }

    /// Gives the new outer loop.
    pub fn interchange(&mut self, outer: VarId, inner: &[VarId], reason: &str) -> Option<VarId> {
        let into = self.fresh(&format!("{}_all", self.name(*inner.first()?)));
        let directive = Directive::Interchange {
            outer: self.only_references(&[outer])?.pop()?,
            inner: self.only_references(inner)?,
            into: named(&into),
        };
        self.step(directive, reason)?;
        self.numbered.insert(into.clone());
        self.made(&into)
    }

    pub fn expand(&mut self, local: &Name, at: VarId, reason: &str) -> Option<()> {
        self.step_on(at, reason, |at| Directive::Expand {
            local: named(local),
            at,
        })
    }

    pub fn shrink(&mut self, local: ArrayId, at: VarId, reason: &str) -> Option<()> {
        let local = named(&self.kernel()[local].name);
        self.step_on(at, reason, |at| Directive::Shrink {
            local: local.clone(),
            at,
        })
    }

    pub fn snapshot(&mut self, array: ArrayId, at: VarId, reason: &str) -> Option<()> {
        let array = named(&self.kernel()[array].name);
        self.step_on(at, reason, |at| Directive::Snapshot {
            array: array.clone(),
            at,
        })
    }

    pub fn version(&mut self, array: ArrayId, at: VarId, reason: &str) -> Option<()> {
        self.number_nest(at)?;
        let array = named(&self.kernel()[array].name);
        self.step_on(at, reason, |at| Directive::Version {
            array: array.clone(),
            at,
        })
    }

    pub fn inline(&mut self, local: ArrayId, reason: &str) -> Option<()> {
        self.step(Directive::Inline(named(&self.kernel()[local].name)), reason)
    }

    pub fn window(&mut self, array: ArrayId, at: VarId, ahead: i64, reason: &str) -> Option<()> {
        let array = named(&self.kernel()[array].name);
        self.step_on(at, reason, |at| Directive::Window {
            array: array.clone(),
            at,
            ahead,
        })
    }

    pub fn contract(&mut self, loops: [VarId; 3], tiling: Tiling, reason: &str) -> Option<()> {
        let loops = self.only_references(&loops)?.try_into().ok()?;
        self.step(Directive::Contract { loops, tiling }, reason)
    }
}
