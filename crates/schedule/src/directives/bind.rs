//! `bind`: lets the turns of a loop run at the same time, and the proof that they may.

use loopglass_analysis::{Clash, Prover, Scope, reads_on_entry, sites};
use loopglass_ir::{ArrayId, Binding, DeviceKind, Diagnostic, Kernel, Label, Loop, LoopRef, Method, Span, Stmt, walk};

use super::decouple::{self, append};
use super::reduce;
use crate::editor::{Editor, Outcome};

pub fn bind(editor: &mut Editor, target: &LoopRef, binding: Binding, span: Span) -> Outcome {
    let misplaced = match (editor.device, binding) {
        (DeviceKind::Cpu, Binding::Block(_) | Binding::Thread(_)) => Some(("CPU", "`cores` and `lanes`")),
        (DeviceKind::Gpu, Binding::Cores) => Some(("GPU", "blocks, threads and `lanes`")),
        _ => None,
    };
    if let Some((device, allowed)) = misplaced {
        return Err(Diagnostic::new(format!("a {device} schedule binds to {allowed}, not to {}", binding.name())));
    }
    let loops = editor.find(target)?;
    editor.replace(&loops, &mut |kernel, mut stmt, _| {
        if let Some(turns) = stmt.as_loop_mut() {
            crate::refusal::ensure_unmarked(kernel, turns, "bound")?;
            turns.binding = Some((binding, span));
        }
        Ok(vec![stmt])
    })
}

/// Proves that no bound loop carries a dependence, other than the accumulations that it reduces.
pub fn prove(kernel: &Kernel) -> Outcome {
    prove_within(kernel, &kernel.body, &Scope::default())
}

pub fn prove_within(kernel: &Kernel, body: &[Stmt], scope: &Scope) -> Outcome {
    let mut outcome = Ok(());
    scope.walk(body, &mut |stmt, scope| {
        if let Some(turns) = stmt.as_loop().filter(|_| outcome.is_ok())
            && let Some((binding, span)) = turns.binding
        {
            outcome = prove_loop(kernel, stmt, turns, binding, scope).map_err(|mut refusal| {
                refusal.labels.insert(0, Label { span, text: "this directive is refused".to_owned() });
                refusal
            });
        }
    });
    outcome
}

fn prove_loop(kernel: &Kernel, stmt: &Stmt, turns: &Loop, binding: Binding, scope: &Scope) -> Outcome {
    if walk::breaks(&turns.body) {
        return Err(crate::refusal::left_by_break(kernel, stmt));
    }
    let name = &kernel[turns.var].name;
    if let Some(clash) = carried(kernel, turns, scope) {
        let refusal = crate::refusal::clash(kernel, &format!("`{name}` cannot be bound to {}", binding.name()), &clash);
        return Err(Diagnostic { help: remedy(kernel, turns, scope, &clash), ..refusal });
    }
    if turns.reduce.is_some() {
        reduce::check(kernel, turns, scope)?;
    }
    check_nesting(kernel, turns, binding, scope)
}

/// A dependence that the loop carries and that its `reduce`, if it has one, does not free.
pub fn carried(kernel: &Kernel, turns: &Loop, scope: &Scope) -> Option<Clash> {
    let scanned: Vec<_> = match turns.reduce {
        Some(Method::Scan) => {
            reduce::carried_accumulations(kernel, turns, scope).iter().map(|s| s[0].access.array).collect()
        }
        _ => Vec::new(),
    };
    let matters = |a: &_, b: &_| turns.reduce.is_none() || loopglass_analysis::Site::conflicts_with(a, b);
    let all = sites(kernel, &turns.body, &scope.in_loop(turns)).into_iter();
    let is_appended = |array: &ArrayId| {
        kernel.appended.contains(array)
            && append::counter(kernel, turns, scope, *array).is_ok_and(|count| scanned.contains(&count))
    };
    all.filter(|(array, _)| !scanned.contains(array) && !is_appended(array))
        .find_map(|(_, sites)| Prover(kernel).across(turns, scope, &sites, matters))
}

/// Blocks hold threads and threads hold lanes, and no axis lies inside itself.
fn check_nesting(kernel: &Kernel, turns: &Loop, binding: Binding, scope: &Scope) -> Outcome {
    let level = |binding: Binding| match binding {
        Binding::Block(_) | Binding::Cores => 0,
        Binding::Thread(_) => 1,
        Binding::Lanes => 2,
    };
    let around: Vec<(&Loop, Binding)> = scope.loops().into_iter().filter_map(|l| Some((l, l.bound_to()?))).collect();
    let name = &kernel[turns.var].name;
    if binding == Binding::Cores && around.iter().filter(|outer| outer.1 == binding).count() >= 3 {
        return Err(Diagnostic::new("at most three nested loops can be bound to cores").help("`collapse` some of them"));
    }
    let wrong = |outer: Binding| level(outer) > level(binding) || (outer == binding && binding != Binding::Cores);
    let Some((outer, theirs)) = around.into_iter().find(|outer| wrong(outer.1)) else { return Ok(()) };
    let outer = &kernel[outer.var].name;
    let message = format!("`{name}`, on {}, lies inside `{outer}`, on {}", binding.name(), theirs.name());
    Err(Diagnostic::new(message).help(match theirs == binding {
        true => "bind one of them to another axis, or `collapse` them".to_owned(),
        false => format!("blocks hold threads, and threads hold lanes: write `reorder {name}, {outer}`"),
    }))
}

/// The directive or condition that would make the binding legal, if there is one.
fn remedy(kernel: &Kernel, turns: &Loop, scope: &Scope, clash: &Clash) -> Option<String> {
    let array = clash.first.site.access.array;
    let mut trial = turns.clone();
    if turns.reduce.is_none() && reduce::free(kernel, &mut trial, scope).contains(&array) {
        // A `reduce` on the source's loop is inherited by all that are split from it.
        let differing = clash.first.counters.iter().find(|counter| !clash.second.counters.contains(counter));
        let name = &kernel[differing.map_or(turns.var, |counter| counter.0)].name;
        return [Method::Tree, Method::Atomic, Method::Scan].into_iter().find_map(|method| {
            trial.reduce = Some(method);
            let advice = format!(
                "write `reduce {name} by {}` first, which lets the accumulation run in parallel",
                method.name()
            );
            reduce::check(kernel, &trial, scope).is_ok().then_some(advice)
        });
    }
    let name = &kernel[array].name;
    if kernel[array].intent().is_none() && reads_on_entry(kernel, &turns.body, &scope.in_loop(turns), array).is_none() {
        return Some(format!("if nothing reads `{name}` after the loop, `private {name}` gives each turn a copy"));
    }
    if !kernel.appended.contains(&array) && decouple::forms(turns, scope).iter().any(|form| form.0 == array) {
        return Some(format!(
            "`decouple {name} at ..` may leave the loop with an accumulation, which `reduce` can free"
        ));
    }
    let store = [&clash.first.site, &clash.second.site].into_iter().find(|site| site.writes)?;
    let indices = store.access.indices.iter().map(|index| store.scope.expand(index, scope));
    let mut sources = Vec::new();
    indices.for_each(|index| index.each(&mut |part| sources.extend(part.as_load().map(|load| load.array))));
    sources.into_iter().filter(|&source| kernel[source].is_read_only()).find_map(|source| {
        let mut trial = kernel.clone();
        let kind = loopglass_ir::ConditionKind::Distinct(source);
        trial.conditions.push(loopglass_ir::Condition { kind, text: String::new(), span: Span::NONE });
        let name = &kernel[source].name;
        let advice =
            format!("if no two elements of `{name}` are equal, say so with `where distinct({name})` on the kernel");
        Prover(&trial).carried(turns, scope, turns.reduce.is_some()).is_none().then_some(advice)
    })
}
