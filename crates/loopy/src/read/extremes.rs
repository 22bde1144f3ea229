//! `value, index = reduce(argmax, [i], (a[i], i))`, as the plain instructions that Loopy makes of it.

use super::exprs;
use super::tokens::Tokens;
use crate::Result;
use crate::expr::{Expr, Op};
use crate::kernel::{Instruction, Kernel, Role, Space, Variable};

/// Adds the instructions. They take their id, loops and conditions from `like`, whose target is the value's.
pub fn add(kernel: &mut Kernel, like: &Instruction, index_target: Expr, text: &str) -> Result<()> {
    let mut tokens = Tokens::new(text, true);
    let is_max = tokens.ahead(2) == "argmax";
    if !tokens.next().ends_with("reduce") || !(is_max || tokens.ahead(1) == "argmin") {
        exprs::parse(text)?;
        return Err("an instruction that assigns several values cannot be imported, but for argmin and argmax".into());
    }
    tokens.expect("(")?;
    tokens.next();
    tokens.expect(",").and_then(|()| tokens.expect("["))?;
    let inames = tokens.list("]", Tokens::name)?;
    tokens.expect(",").and_then(|()| tokens.expect("(")).map_err(|_| "nested argmin or argmax cannot be imported")?;
    let Ok([value, index]) = <[Expr; 2]>::try_from(tokens.list(")", exprs::expr)?) else {
        return Err("argmin and argmax take a value and an index".into());
    };
    tokens.expect(")").and_then(|()| tokens.finish(()))?;

    let mut temporary = |suffix: &str, role: Role| {
        let name = kernel.fresh(&format!("{}_{suffix}", like.written()));
        kernel.variables.push(Variable { name: name.clone(), ty: None, shape: Some(Vec::new()), role });
        Expr::name(&name)
    };
    let (best, at) =
        (temporary("best", Role::Accumulator(inames.clone())), temporary("at", Role::Accumulator(inames.clone())));
    let next = temporary("next", Role::Temporary(Some(Space::Private)));
    // Of equal values, Loopy takes the last.
    let wins = Expr::Op(if is_max { Op::Ge } else { Op::Le }, vec![next.clone(), best.clone()]);

    let outside =
        |target: &Expr, value| Instruction { target: target.clone(), value, is_vouched_for: true, ..like.clone() };
    let inside = |target: &Expr, value, is_update: bool| {
        let mut instruction = outside(target, value);
        instruction.within.extend(inames.iter().cloned());
        instruction.conditions.extend(is_update.then(|| wins.clone()));
        instruction
    };
    kernel.instructions.extend([
        outside(&best, Expr::Extreme(!is_max)),
        outside(&at, Expr::Int(-1)),
        inside(&next, value, false),
        inside(&at, index, true),
        inside(&best, next.clone(), true),
        outside(&like.target, best.clone()),
        outside(&index_target, at.clone()),
    ]);
    Ok(())
}
