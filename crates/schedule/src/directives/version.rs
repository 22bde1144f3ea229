//! `version`: tests at run time that a nest writes other planes of an array than it reads, as with rotating time levels.
//!
//! ```text
//! for i { u[new, i] = u[old, i - 1] }  =>  if new != old { for i { .. } } else { for i { .. } }
//! ```
//!
//! The proofs for the first copy can use that test.

use loopglass_analysis::{AccessSite, Bounds, Prover, Scope};
use loopglass_ir::{
    ArrayId, Diagnostic, Expr, Kernel, LoopRef, Named, Op, Stmt, StmtKind, VarKind, walk,
};

use crate::editor::{Editor, Outcome};
use crate::nest::{Changing, array_in, duplicate, ensure_movable, speculative_load};
use crate::prepare::is_plain;

/// The most pairs of indices that are compared.
const MAX_TESTS: usize = 16;

/// Makes a copy of the nest for when its fixed indices of the array differ, and another for when they do not.
pub fn version(editor: &mut Editor, name: &Named, at: &LoopRef) -> Outcome {
    let loops = editor.find(at)?;
    editor.replace(&loops, &mut |kernel, mut nest, scope| {
        ensure_movable(kernel, &nest, "copied")?;
        let Some(for_loop) = nest.as_loop() else {
            return Ok(vec![nest]);
        };
        let array = array_in(kernel, for_loop, name)?;
        let mut out = load_fixed_integers(kernel, &mut nest);
        let scope = out.iter().fold(scope.clone(), |scope, stmt| scope.after(stmt));
        let tests = tests(kernel, &nest, &scope, array);
        let condition = Expr::all(tests.iter().cloned());
        if !(1..=MAX_TESTS).contains(&tests.len()) || Prover(kernel).always(&condition.negated(), &scope) {
            let why = format!("no test could part the accesses to `{}` in `{}`", name.name, at.name);
            return Err(Diagnostic::new(why).note(format!(
                "from 1 to {MAX_TESTS} pairs of its indices must stay fixed in the loop, and may or may not be equal"
            )));
        }
        let span = nest.span;
        let kind = StmtKind::If {
            condition,
            otherwise: vec![duplicate(kernel, &nest)],
            then: vec![nest],
            tail: false,
        };
        out.push(Stmt::new(kind, span));
        Ok(out)
    })
}

/// Has the nest read its unchanging integer scalars from `let`s, which it gives. To the prover each load is another value.
fn load_fixed_integers(kernel: &mut Kernel, nest: &mut Stmt) -> Vec<Stmt> {
    let nest = std::slice::from_mut(nest);
    let changing = Changing::of(nest);
    let mut lets: Vec<Stmt> = Vec::new();
    let mut loaded = Vec::new();
    walk::rewrite_exprs(nest, &mut |part| {
        let load = part.as_load()?;
        (load.indices.is_empty() && part.ty().is_integer() && changing.is_repeatable(part))
            .then_some(())?;
        if let Some(&(_, var)) = loaded
            .iter()
            .find(|own: &&(ArrayId, _)| own.0 == load.array)
        {
            return Some(kernel.read(var));
        }
        let name = format!("{}_value", kernel[load.array].name);
        let var = kernel.add_var(name, part.ty(), VarKind::Local, load.span);
        lets.push(Stmt::let_(
            var,
            speculative_load(kernel, load.clone()),
            load.span,
        ));
        loaded.push((load.array, var));
        Some(kernel.read(var))
    });
    lets
}

/// For each store and each other access that a fixed index might keep apart, that it does.
fn tests(kernel: &Kernel, nest: &Stmt, scope: &Scope, array: ArrayId) -> Vec<Expr> {
    let fixed_indices = |site: &AccessSite| -> Vec<Option<Expr>> {
        let bounds = Bounds::new(kernel, &site.scope, scope, &[]);
        let fixed = |index: &Expr| {
            let index = match index.as_op() {
                Some((Op::Checked(_), [inner, _])) => inner,
                _ => index,
            };
            Some(site.scope.expand(index, scope)).filter(|own| is_plain(own) && !bounds.varies(own))
        };
        site.access.indices.iter().map(fixed).collect()
    };
    let mut patterns = Vec::new();
    for site in AccessSite::all_of(array, std::slice::from_ref(nest), scope) {
        let pattern = (site.writes, fixed_indices(&site));
        if !patterns.contains(&pattern) {
            patterns.push(pattern);
        }
    }
    let mut tests = Vec::new();
    for (_, stored) in patterns.iter().filter(|pattern| pattern.0) {
        for (_, other) in &patterns {
            let differs = |(a, b): (&Option<Expr>, &Option<Expr>)| {
                let (a, b) = (a.as_ref()?, b.as_ref()?);
                let is_open = |test: &Expr| {
                    !Prover(kernel).always(test, scope)
                        && !Prover(kernel).always(&test.negated(), scope)
                };
                Some(Expr::binary(Op::Ne, a.clone(), b.clone())).filter(is_open)
            };
            let test = stored.iter().zip(other).find_map(differs);
            tests.extend(test.filter(|test| !tests.contains(test)));
        }
    }
    tests
}
