//! `inline`: computes the elements of a local array where they are read, so that they never pass through memory.
//!
//! ```text
//! var t: [n]
//! for i { t[i] = a[i] * a[i] }
//! for i { b[i] = t[i + 1] - t[i] }  =>  for i { b[i] = a[i + 1] * a[i + 1] - a[i] * a[i] }
//! ```

use loopglass_analysis::{AccessSite, Prover, Scope};
use loopglass_ir::{ArrayId, Diagnostic, Expr, Kernel, Named, Stmt, Value, walk};

use crate::assignment::Assignment;
use crate::editor::{Editor, Outcome};
use crate::nest::{MAX_NODES, ensure_movable, is_checked, is_within, no_such};

/// Inlines every local array of this name.
pub fn inline(editor: &mut Editor, name: &Named) -> Outcome {
    let mut locals = Vec::new();
    walk::each(&editor.kernel.body, &mut |stmt| {
        locals.extend(stmt.declares())
    });
    let known = locals
        .iter()
        .map(|&local| editor.kernel[local].name.clone())
        .collect();
    locals.retain(|&local| editor.kernel[local].name == name.name);
    if locals.is_empty() {
        return Err(no_such("the kernel has no `var`", name, known));
    }
    let mut body = std::mem::take(&mut editor.kernel.body);
    let outcome = locals.iter().try_for_each(|&local| {
        inline_in(&editor.kernel, &mut body, &Scope::default(), local).map_err(|why| Diagnostic {
            message: format!("`{}` cannot be inlined: {}", name.name, why.message),
            ..why
        })
    });
    walk::expand(&mut body, &mut |stmt, out| {
        if stmt.declares().is_none_or(|local| !locals.contains(&local)) {
            out.push(stmt);
        }
    });
    editor.kernel.body = body;
    outcome
}

/// `body` holds all the accesses to the local.
fn inline_in(kernel: &Kernel, body: &mut Vec<Stmt>, scope: &Scope, local: ArrayId) -> Outcome {
    let users: Vec<usize> = (0..body.len())
        .filter(|&at| walk::touches(&body[at..=at], local))
        .collect();
    let (Some(&first), Some(&last)) = (users.first(), users.last()) else {
        return Ok(());
    };
    let scope = body[..first]
        .iter()
        .fold(scope.clone(), |scope, stmt| scope.after(stmt));
    let not_simple = || {
        Diagnostic::new(
            "one nest must first give each element its value, by one store and nothing else",
        )
    };
    if first == last {
        let stmt = &mut body[first];
        let inner = [0, 1].map(|block| scope.inside(stmt, block));
        let mut is_own = false;
        stmt.accesses(|access, _| is_own |= access.array == local);
        let mut blocks = stmt
            .blocks_mut()
            .zip(&inner)
            .filter(|(block, _)| walk::touches(block, local));
        return match (blocks.next(), blocks.next()) {
            (Some((block, inner)), None) if !is_own => inline_in(kernel, block, inner, local),
            _ => Err(not_simple()),
        };
    }
    ensure_movable(kernel, &body[first], "inlined")?;
    let (before, readers) = body[..=last].split_at_mut(first + 1);
    let producer = Assignment::of(&before[first], local)
        .filter(|own| own.is_bare() && !walk::writes(readers, local));
    let producer =
        producer.ok_or_else(|| not_simple().label(before[first].span, "its first use"))?;
    let mut changed = None;
    producer.value.each(&mut |part| {
        changed = changed.or(part
            .as_load()
            .filter(|load| load.array == local || walk::writes(readers, load.array)));
    });
    if let Some(load) = changed {
        let why = format!("`{}` changes before its last use", kernel[load.array].name);
        return Err(Diagnostic::new(why).label(load.span, "its value reads this"));
    }

    // An element that the nest does not write is never written, and so is 0.
    let mut uncovered = Vec::new();
    for site in AccessSite::all_of(local, readers, &scope) {
        if site
            .access
            .indices
            .iter()
            .any(|index| is_checked(index) || index.has_load())
        {
            return Err(Diagnostic::new("an index is only known at run time")
                .label(site.access.span, "here"));
        }
        if !Prover(kernel).always(&producer.writes(&site.access.indices), &site.scope) {
            uncovered.push(site.access);
        }
    }
    // In a loop, an earlier run of the nest may have written other elements.
    let is_declared_here = before.iter().any(|stmt| stmt.declares() == Some(local));
    if let Some(load) = uncovered.first()
        && !is_declared_here
    {
        return Err(
            Diagnostic::new("an element may be older than the nest that computes it")
                .label(load.span, "read here"),
        );
    }
    let zero = Expr::constant(Value::zero(kernel[local].ty));
    walk::rewrite_exprs(readers, &mut |part| {
        let load = part.as_load().filter(|load| load.array == local)?;
        let value = producer.at(&producer.value, &load.indices);
        Some(if uncovered.contains(load) {
            producer.writes(&load.indices).select(&value, &zero)
        } else {
            value
        })
    });
    let mut is_short = true;
    walk::each(readers, &mut |stmt| {
        stmt.exprs(|expr| is_short &= is_within(expr, MAX_NODES))
    });
    if !is_short {
        return Err(Diagnostic::new(format!(
            "an expression would have more than {MAX_NODES} parts"
        )));
    }
    body.remove(first);
    Ok(())
}
