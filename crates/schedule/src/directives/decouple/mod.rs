//! `decouple`: rewrites a loop that hands a value from iteration to iteration, so that all it carries is an accumulation.
//!
//! It knows these ways to write one: an [`extremum`] picked by `if`, a [`flag`], the first or last [`matching`] iteration, a
//! total read from the [`previous`] element, stores that [`append`] at a running count, and a value for the next iteration,
//! [`lagged`] or [`noted`].

pub mod append;
mod extremum;
mod flag;
mod lagged;
mod matching;
mod noted;
mod previous;

use loopglass_analysis::{Bounds, Scope};
use loopglass_ir::{
    Access, ArrayId, Diagnostic, Expr, Kernel, Loop, LoopRef, Named, Span, Stmt, walk,
};
use rustc_hash::FxHashSet;

use crate::editor::{Editor, Outcome};
use crate::prepare::is_plain;

/// What a loop does with an array.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Extremum,
    /// An extremum for which it matters which iteration had it, as when its place is kept too.
    Winner,
    Previous,
    Append,
    Lagged,
    Noted,
    Flag,
    Matching,
}

/// The arrays that look to be used in one of these ways. Only the directive's proof says whether they are.
pub fn forms(kernel: &Kernel, for_loop: &Loop, scope: &Scope) -> Vec<(ArrayId, Form)> {
    let is_left = walk::breaks(&for_loop.body);
    let mut forms = if is_left {
        Vec::new()
    } else {
        extremum::picked(&for_loop.body)
    };
    // What is stored beside the best value goes with that.
    let has_winner = forms.iter().any(|form| form.1 == Form::Winner);
    let mut add =
        |arrays: Vec<ArrayId>, form| forms.extend(arrays.into_iter().map(|array| (array, form)));
    if !has_winner {
        add(matching::matches(for_loop), Form::Matching);
    }
    if !is_left {
        add(previous::totals(for_loop, scope), Form::Previous);
        add(append::lists(for_loop, scope), Form::Append);
        add(lagged::scalars(for_loop), Form::Lagged);
        add(noted::scalars(for_loop), Form::Noted);
    }
    if !is_left && !has_winner {
        add(flag::flags(kernel, for_loop, scope), Form::Flag);
    }
    let mut own = FxHashSet::default();
    walk::each(&for_loop.body, &mut |stmt| own.extend(stmt.declares()));
    forms.retain(|form| own.insert(form.0));
    forms
}

/// Finds the form in which the loop carries `name`, and rewrites it.
pub fn decouple(editor: &mut Editor, name: &Named, at: &LoopRef) -> Outcome {
    let loops = editor.find(at)?;
    let mut found = false;
    let mut names = Vec::new();
    editor.replace(&loops, &mut |kernel, stmt, scope| {
        let Some(for_loop) = stmt.as_loop() else { return Ok(vec![stmt]) };
        let written: Vec<ArrayId> = loopglass_analysis::sites(kernel, &for_loop.body, scope).into_keys().collect();
        names.extend(written.iter().map(|&array| kernel[array].name.clone()));
        let Some(array) = written.into_iter().find(|&array| kernel[array].name == name.name) else {
            return Ok(vec![stmt]);
        };
        let form = forms(kernel, for_loop, scope).into_iter().find(|form| form.0 == array).map(|form| form.1);
        if form.is_none() && walk::breaks(&for_loop.body) {
            return Err(crate::refusal::left_by_break(kernel, &stmt));
        }
        crate::refusal::ensure_no_fetch(&for_loop.body, "`decouple`")?;
        let is_marked = |own: &Loop| own.binding.is_some() || own.reduce.is_some() || !own.stages.is_empty();
        if stmt.any(&mut |stmt| stmt.as_loop().is_some_and(is_marked)) {
            return Err(Diagnostic::new("`decouple` must come before the `reduce`, `bind` and `stage` of its nest"));
        }
        found = true;
        let refusal = Diagnostic::new(format!("`{}` cannot be decoupled at `{}`", name.name, at.name));
        let outcome = match form {
            Some(Form::Extremum | Form::Winner) => extremum::rewrite(kernel, stmt, scope, array),
            Some(Form::Previous) => Ok(previous::rewrite(kernel, stmt, scope, array)),
            Some(Form::Lagged) => Ok(lagged::rewrite(kernel, stmt, array)),
            Some(Form::Noted) => noted::rewrite(kernel, stmt, scope, array),
            Some(Form::Flag) => Ok(flag::rewrite(kernel, stmt, scope, array)),
            Some(Form::Matching) => Ok(matching::rewrite(kernel, stmt, array)),
            Some(Form::Append) => append::counter(kernel, for_loop, scope, array).map(|_| {
                kernel.appended.push(array);
                vec![stmt.clone()]
            }),
            None => {
                return Err(refusal.label(name.span, "the loop uses it in none of these ways").note(format!(
                    "`if e > {0} {{ {0} = e }}`, `{0}[i] = {0}[i - 1] + e`, `{0}[count] = e; count += 1`, `{0} = e`, or `if c {{ {0} = e }}`",
                    name.name
                )));
            }
        };
        outcome.map_err(|(span, why)| refusal.label(span, why))
    })?;
    if found {
        return Ok(());
    }
    Err(Diagnostic::new(format!(
        "`{}` writes nothing called `{}` that outlasts an iteration",
        at.name, name.name
    ))
    .label(name.span, "not found")
    .help(crate::refusal::suggest(&name.name, "arrays", names)))
}

/// The place that spoils a form, and how.
type Flaw = (Span, String);

/// Adds to `out` the declaration of a scalar that starts at `first`.
fn declare_scalar(
    kernel: &mut Kernel,
    name: String,
    first: Expr,
    span: Span,
    out: &mut Vec<Stmt>,
) -> Access {
    let scalar = Access::new(
        kernel.local(name, first.ty(), Vec::new(), span),
        Vec::new(),
        span,
    );
    out.extend([
        Stmt::declare(scalar.array, span),
        Stmt::store(scalar.clone(), first),
    ]);
    scalar
}

/// A bound on a loop's trip count that holds for the whole launch, as the extent of an array of notes must.
fn longest(kernel: &Kernel, count: &Expr, scope: &Scope, span: Span) -> Result<Expr, Flaw> {
    let bound = Bounds::new(kernel, scope, &Scope::default(), &[]).highest(count);
    bound.ok_or_else(|| {
        (
            span,
            "no bound on this loop's length is known at launch".to_owned(),
        )
    })
}

/// Whether an expression that stands in `inner` has one value in all iterations of the loop in `outer`, and cannot fail.
fn is_invariant(kernel: &Kernel, expr: &Expr, inner: &Scope, outer: &Scope) -> bool {
    is_plain(expr)
        && !expr.any(&mut |part| {
            part.as_var()
                .is_some_and(|var| inner.defines_within(kernel, var, outer))
        })
}
