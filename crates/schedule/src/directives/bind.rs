//! `bind`: lets the iterations of a loop run at the same time, and the proof that they may.
//!
//! ```text
//! bind i to block.x:  for i { y[i] = x[i] }  =>  for i on block.x { y[i] = x[i] }
//! ```

use loopglass_analysis::{Dependence, Prover, Scope, reads_on_entry, sites};
use loopglass_ir::{
    ArrayId, Binding, DeviceKind, Diagnostic, Kernel, Label, Loop, LoopRef, Method, Span, Stmt,
    walk,
};

use super::decouple::{self, append};
use super::reduce;
use crate::editor::{Editor, Outcome};

/// Marks the loop. The proof waits until all directives are applied.
pub fn bind(editor: &mut Editor, target: &LoopRef, binding: Binding, span: Span) -> Outcome {
    let misplaced = match (editor.device, binding) {
        (DeviceKind::Cpu, Binding::Block(_) | Binding::Thread(_)) => {
            Some(("CPU", "`cores` and `lanes`"))
        }
        (DeviceKind::Gpu, Binding::Cores) => Some(("GPU", "blocks, threads and `lanes`")),
        _ => None,
    };
    if let Some((device, allowed)) = misplaced {
        return Err(Diagnostic::new(format!(
            "a {device} schedule binds to {allowed}, not to {}",
            binding.name()
        )));
    }
    let loops = editor.find(target)?;
    editor.replace(&loops, &mut |kernel, mut stmt, _| {
        if let Some(for_loop) = stmt.as_loop_mut() {
            crate::refusal::ensure_unmarked(kernel, for_loop, "bound")?;
            for_loop.binding = Some((binding, span));
        }
        Ok(vec![stmt])
    })
}

/// Proves that no bound loop carries a dependence, other than the accumulations that it reduces.
pub fn prove(kernel: &Kernel) -> Outcome {
    prove_within(kernel, &kernel.body, &Scope::default())
}

/// Proves every bound loop in `body`, and gives the first refusal.
pub fn prove_within(kernel: &Kernel, body: &[Stmt], scope: &Scope) -> Outcome {
    let mut outcome = Ok(());
    scope.walk(body, &mut |stmt, scope| {
        if outcome.is_ok()
            && let Some(for_loop) = stmt.as_loop()
            && let Some((binding, span)) = for_loop.binding
        {
            outcome = prove_loop(kernel, stmt, for_loop, binding, scope).map_err(|mut refusal| {
                refusal.labels.insert(
                    0,
                    Label {
                        span,
                        text: "this directive is refused".to_owned(),
                    },
                );
                refusal
            });
        }
    });
    outcome
}

fn prove_loop(
    kernel: &Kernel,
    stmt: &Stmt,
    for_loop: &Loop,
    binding: Binding,
    scope: &Scope,
) -> Outcome {
    if walk::breaks(&for_loop.body) {
        return Err(crate::refusal::left_by_break(kernel, stmt));
    }
    let name = &kernel[for_loop.var].name;
    if let Some(dependence) = carried(kernel, for_loop, scope) {
        let refusal = crate::refusal::dependence(
            kernel,
            &format!("`{name}` cannot be bound to {}", binding.name()),
            &dependence,
        );
        return Err(Diagnostic {
            help: remedy(kernel, for_loop, scope, &dependence),
            ..refusal
        });
    }
    if for_loop.reduce.is_some() {
        reduce::check(kernel, for_loop, scope)?;
    }
    check_nesting(kernel, for_loop, binding, scope)
}

/// A dependence that the loop carries and that its `reduce`, if it has one, does not free.
pub fn carried(kernel: &Kernel, for_loop: &Loop, scope: &Scope) -> Option<Dependence> {
    let scanned: Vec<_> = match for_loop.reduce {
        Some(Method::Scan) => reduce::carried_accumulations(kernel, for_loop, scope)
            .iter()
            .map(|s| s[0].access.array)
            .collect(),
        _ => Vec::new(),
    };
    let matters = |a: &_, b: &_| {
        for_loop.reduce.is_none() || loopglass_analysis::AccessSite::conflicts_with(a, b)
    };
    let all = sites(kernel, &for_loop.body, &scope.in_loop(for_loop)).into_iter();
    let is_appended = |array: &ArrayId| {
        kernel.appended.contains(array)
            && append::counter(kernel, for_loop, scope, *array)
                .is_ok_and(|count| scanned.contains(&count))
    };
    all.filter(|(array, _)| !scanned.contains(array) && !is_appended(array))
        .find_map(|(_, sites)| Prover(kernel).across(for_loop, scope, &sites, matters))
}

/// Blocks hold threads and threads hold lanes, and no axis lies inside itself.
fn check_nesting(kernel: &Kernel, for_loop: &Loop, binding: Binding, scope: &Scope) -> Outcome {
    let level = |binding: Binding| match binding {
        Binding::Block(_) | Binding::Cores => 0,
        Binding::Thread(_) => 1,
        Binding::Lanes => 2,
    };
    let around: Vec<(&Loop, Binding)> = scope
        .loops()
        .into_iter()
        .filter_map(|l| Some((l, l.bound_to()?)))
        .collect();
    let name = &kernel[for_loop.var].name;
    if binding == Binding::Cores && around.iter().filter(|outer| outer.1 == binding).count() >= 3 {
        return Err(
            Diagnostic::new("at most three nested loops can be bound to cores")
                .help("`collapse` some of them"),
        );
    }
    let wrong = |outer: Binding| {
        level(outer) > level(binding) || (outer == binding && binding != Binding::Cores)
    };
    let Some((outer, theirs)) = around.into_iter().find(|outer| wrong(outer.1)) else {
        return Ok(());
    };
    let outer = &kernel[outer.var].name;
    let message = format!(
        "`{name}`, on {}, lies inside `{outer}`, on {}",
        binding.name(),
        theirs.name()
    );
    Err(Diagnostic::new(message).help(match theirs == binding {
        true => "bind one of them to another axis, or `collapse` them".to_owned(),
        false => {
            format!("blocks hold threads, and threads hold lanes: write `reorder {name}, {outer}`")
        }
    }))
}

/// The directive or condition that would make the binding legal, if there is one.
fn remedy(
    kernel: &Kernel,
    for_loop: &Loop,
    scope: &Scope,
    dependence: &Dependence,
) -> Option<String> {
    let array = dependence.first.site.access.array;
    let mut trial = for_loop.clone();
    if for_loop.reduce.is_none() && reduce::free(kernel, &mut trial, scope).contains(&array) {
        // A `reduce` on the source's loop is inherited by all that are split from it.
        let differing = dependence
            .first
            .counters
            .iter()
            .find(|counter| !dependence.second.counters.contains(counter));
        let name = &kernel[differing.map_or(for_loop.var, |counter| counter.0)].name;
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
    if kernel[array].intent().is_none()
        && reads_on_entry(kernel, &for_loop.body, &scope.in_loop(for_loop), array).is_none()
    {
        return Some(format!(
            "if nothing reads `{name}` after the loop, `private {name}` gives each iteration a copy"
        ));
    }
    if !kernel.appended.contains(&array)
        && decouple::forms(kernel, for_loop, scope)
            .iter()
            .any(|form| form.0 == array)
    {
        return Some(format!(
            "`decouple {name} at ..` may leave the loop with an accumulation, which `reduce` can free"
        ));
    }
    let store = [&dependence.first.site, &dependence.second.site]
        .into_iter()
        .find(|site| site.writes)?;
    let indices = store
        .access
        .indices
        .iter()
        .map(|index| store.scope.expand(index, scope));
    let mut sources = Vec::new();
    indices.for_each(|index| {
        index.each(&mut |part| sources.extend(part.as_load().map(|load| load.array)))
    });
    sources.into_iter().filter(|&source| kernel[source].is_read_only()).find_map(|source| {
        let mut trial = kernel.clone();
        let kind = loopglass_ir::ConditionKind::Distinct(source);
        trial.conditions.push(loopglass_ir::Condition { kind, text: String::new(), span: Span::NONE });
        let name = &kernel[source].name;
        let advice =
            format!("if no two elements of `{name}` are equal, say so with `where distinct({name})` on the kernel");
        Prover(&trial).carried(for_loop, scope, for_loop.reduce.is_some()).is_none().then_some(advice)
    })
}
