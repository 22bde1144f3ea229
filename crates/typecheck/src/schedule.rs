//! Evaluates the amounts of a schedule block.

use loopglass_ir::{Diagnostic, Directive, Factor, Name, Named, Schedule, Step, Tunable, Unroll};
use loopglass_syntax::ast;
use loopglass_syntax::report::suggest;

use crate::Constant;
use crate::checker::{Outcome, TypeChecker};

/// No device has use for a larger amount, and products of several stay far inside an `i64`.
const MAX_SIZE: i64 = i32::MAX as i64;

/// The schedule, given an checker that holds its kernel's compile-time parameters.
pub fn evaluate<'a>(
    checker: &mut TypeChecker<'a>,
    block: &'a ast::Schedule,
    tuned: &[(Name, i64)],
) -> Schedule {
    let known = || block.tunables.iter().map(|(name, _)| &*name.name);
    for (name, _) in tuned
        .iter()
        .filter(|(name, _)| !known().any(|known| known == &**name))
    {
        let error = Diagnostic::new(format!(
            "the schedule `{}` has no `tune` parameter `{name}`",
            block.name.name
        ));
        checker.report(suggest(error.label(block.name.span, ""), name, known()));
    }
    let mut tunables = Vec::new();
    for (name, values) in &block.tunables {
        let tunable = checker.attempt(|checker| tunable(checker, name, values, tuned));
        checker.set(
            name,
            Constant::Int(tunable.as_ref().map_or(1, |tunable| tunable.chosen)),
        );
        tunables.extend(tunable);
    }
    let steps = block
        .steps
        .iter()
        .filter_map(|written| checker.attempt(|checker| step(checker, written)));
    Schedule {
        name: block.name.name.clone(),
        kernel: block.kernel.name.clone(),
        device: block.device,
        tunables,
        steps: steps.collect(),
        remarks: Vec::new(),
        span: block.span,
    }
}

fn tunable<'a>(
    checker: &mut TypeChecker<'a>,
    Named { name, span }: &Named,
    values: &'a [ast::Expr],
    tuned: &[(Name, i64)],
) -> Outcome<Tunable> {
    let values = values
        .iter()
        .map(|value| checker.amount(value, "a value of `tune`"))
        .collect::<Outcome<Vec<_>>>()?;
    let first = *values
        .first()
        .ok_or_else(|| Diagnostic::new(format!("`{name}` has no values")).label(*span, ""))?;
    let chosen = tuned
        .iter()
        .rfind(|(given, _)| given == name)
        .map_or(first, |&(_, value)| value);
    Ok(Tunable {
        name: name.clone(),
        values,
        chosen,
        meaning: String::new(),
    })
}

fn step<'a>(checker: &mut TypeChecker<'a>, written: &'a ast::Step) -> Outcome<Step> {
    let mut directive = written.directive.clone();
    let (places, least) = match &mut directive {
        Directive::Split {
            factor: Factor::By(amount) | Factor::Count(amount),
            ..
        }
        | Directive::Unroll {
            amount: Unroll::By(amount),
            ..
        }
        | Directive::Limit { amount, .. } => (vec![amount], 1),
        Directive::Assume { max, .. } => (vec![max], 0),
        Directive::Stage { pad, ahead, .. } => (vec![pad, ahead], 0),
        Directive::Shift { by, .. } => (vec![by], 0),
        Directive::Window { ahead, .. } => (vec![ahead], 0),
        Directive::Contract { tiling, .. } => {
            let sizes = [&mut tiling.rows, &mut tiling.columns, &mut tiling.depth];
            let others = [&mut tiling.warps, &mut tiling.ahead, &mut tiling.parts];
            (sizes.into_iter().chain(others).collect(), 1)
        }
        _ => (Vec::new(), 0),
    };
    for (place, amount) in places.into_iter().zip(&written.amounts) {
        let Some(amount) = amount else { continue };
        *place = checker.amount(amount, "an amount in a schedule")?;
        if !(least..=MAX_SIZE).contains(place) {
            let message = format!("this amount is {place}, and must be from {least} to {MAX_SIZE}");
            return Err(Diagnostic::new(message).label(amount.span, "").into());
        }
    }
    Ok(Step {
        directive,
        span: written.span,
        reason: None,
    })
}
