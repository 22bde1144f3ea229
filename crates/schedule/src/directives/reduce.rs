//! `reduce`: frees the accumulations that a loop carries from their order.

use loopglass_analysis::{Prover, Relation, Scope, Site, sites};
use loopglass_ir::{ArrayId, Diagnostic, Kernel, Loop, LoopRef, Method, StmtKind, walk};

use crate::accumulation::{recognise, same_element};
use crate::editor::{Editor, Outcome};

pub fn reduce(editor: &mut Editor, target: &LoopRef, method: Method) -> Outcome {
    let (loops, strict, mut found) = (editor.find(target)?, editor.strict, false);
    editor.replace(&loops, &mut |kernel, mut stmt, scope| {
        let Some(turns) = stmt.as_loop_mut() else { return Ok(vec![stmt]) };
        let freed = free(kernel, turns, scope);
        if freed.is_empty() {
            return Ok(vec![stmt]);
        }
        if walk::breaks(&turns.body) {
            return Err(crate::refusal::left_by_break(kernel, &stmt));
        }
        if turns.binding.is_some() || turns.reduce.is_some() {
            let message = format!("`{}` already has a `bind` or a `reduce`", target.name);
            return Err(Diagnostic::new(message).help("write one `reduce` for a loop, before its `bind`"));
        }
        if let Some(&array) = freed.iter().find(|&&array| strict && kernel[array].ty.is_float()) {
            let message = format!("--strict allows no `reduce` of floats, such as `{}`", kernel[array].name);
            return Err(Diagnostic::new(message).note("another order of the terms rounds differently"));
        }
        turns.reduce = Some(method);
        check(kernel, turns, scope)?;
        found = true;
        Ok(vec![stmt])
    })?;
    if found {
        return Ok(());
    }
    Err(Diagnostic::new(format!("`{}` carries no accumulation to reduce", target.name))
        .label(target.span, "no two turns of this loop update one element with one operator")
        .note("an accumulation has the form `x += e`, `x *= e`, `x = max(x, e)` or the like"))
}

/// Turns the stores to each array whose accumulations the loop carries into accumulations, and names those arrays.
pub fn free(kernel: &Kernel, turns: &mut Loop, scope: &Scope) -> Vec<ArrayId> {
    let convert = |turns: &mut Loop, wanted: &dyn Fn(ArrayId) -> bool| {
        walk::each_mut(&mut turns.body, &mut |stmt| {
            if let Some((target, op, value)) = recognise(stmt).filter(|(target, ..)| wanted(target.array)) {
                stmt.kind = StmtKind::Accumulate { target: target.clone(), op, value };
            }
        });
    };
    let mut trial = turns.clone();
    convert(&mut trial, &|_| true);
    let arrays: Vec<ArrayId> =
        carried_accumulations(kernel, &trial, scope).iter().map(|sites| sites[0].access.array).collect();
    convert(turns, &|array| arrays.contains(&array));
    arrays
}

/// For each array of which two turns may accumulate into one element, all of the loop's accesses to it.
pub fn carried_accumulations(kernel: &Kernel, turns: &Loop, scope: &Scope) -> Vec<Vec<Site>> {
    let both = |a: &Site, b: &Site| a.accumulates.is_some() && a.accumulates == b.accumulates;
    let all = sites(kernel, &turns.body, &scope.in_loop(turns)).into_values();
    all.filter(|sites| sites.iter().any(|site| site.accumulates.is_some()))
        .filter(|sites| Prover(kernel).across(turns, scope, sites, both).is_some())
        .collect()
}

/// Whether an index hangs on something that the loop reads from memory.
pub fn reads_data(site: &Site, outer: &Scope) -> bool {
    site.access.indices.iter().any(|index| site.scope.expand(index, outer).has_load())
}

/// Whether the sites all touch one element, the same in every turn of the loops inside `outer`.
pub fn one_element(kernel: &Kernel, sites: &[Site], outer: &Scope) -> bool {
    let opened =
        |site: &Site| site.access.at(site.access.indices.iter().map(|index| site.scope.expand(index, outer)).collect());
    let first = opened(&sites[0]);
    let moves = |part: &loopglass_ir::Expr| {
        part.as_load().is_some() || part.as_var().is_some_and(|var| sites[0].scope.defines_within(kernel, var, outer))
    };
    !first.indices.iter().any(|index| index.any(&mut |part| moves(part)))
        && sites.iter().all(|site| same_element(&opened(site), &first))
}

/// Checks that the loop's accumulations suit its method. Later directives can spoil that, so binding checks again.
pub fn check(kernel: &Kernel, turns: &Loop, scope: &Scope) -> Outcome {
    let name = &kernel[turns.var].name;
    for sites in carried_accumulations(kernel, turns, scope) {
        let array = &kernel[sites[0].access.array].name;
        let updates = || sites.iter().filter(|site| site.accumulates.is_some());
        if turns.reduce == Some(Method::Scan) {
            let op = updates().next().and_then(|site| site.accumulates);
            let stray = sites.iter().find(|site| site.writes && site.accumulates != op);
            if stray.is_some() || !one_element(kernel, &sites, scope) {
                return Err(Diagnostic::new(format!("`{name}` cannot scan `{array}`"))
                    .label(stray.unwrap_or(&sites[0]).access.span, "accessed here")
                    .note("a scan needs one running value, the same element in every turn, updated by one operator"));
            }
            continue;
        }
        if let Some(site) = updates().find(|site| turns.reduce == Some(Method::Tree) && reads_data(site, scope)) {
            return Err(Diagnostic::new(format!("a tree cannot reduce `{array}`, whose index is read from data"))
                .label(site.access.span, "this can hit any element")
                .help(format!("write `reduce {name} by atomic`")));
        }
        let mut other_access =
            |a: &Site, b: &Site| (a.accumulates.is_some() && a.conflicts_with(b)).then(|| Relation::All(Vec::new()));
        if let Some(clash) = Prover(kernel).among(&sites, scope, &mut other_access) {
            let (other, verb) = (&clash.second.site, if clash.second.site.writes { "written" } else { "read" });
            let refusal =
                Diagnostic::new(format!("`{name}` cannot reduce `{array}`, which it also uses in another way"))
                    .label(clash.first.site.access.span, "accumulated here")
                    .label(other.access.span, format!("{verb} here"));
            let scans = !other.writes && one_element(kernel, &sites, scope);
            return Err(if scans {
                refusal.help(format!("a running total needs `reduce {name} by scan`"))
            } else {
                refusal
            });
        }
    }
    Ok(())
}
