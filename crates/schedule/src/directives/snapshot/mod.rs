//! `snapshot`: a nest reads from a copy what it is about to overwrite, so that its iterations need not wait for that.
//!
//! ```text
//! for i { a[i] = a[i + 1] }  =>  var old: [n]; for j { old[j] = a[j] }; for i { a[i] = old[i + 1] }
//! ```
//!
//! A load takes part if it never sees a store of the nest. So does one that reads a single row or column, which the nest's
//! one store to the array rewrites on its way. The copy then has each element both as it was and as it will be, and each iteration
//! picks the one that it would have seen:
//!
//! ```text
//! for i, j { d[i, j] = min(d[i, j], d[i, k] + d[k, j]) }  =>  .. min(d[i, j], column[j > k, i] + row[i > k, j])
//! ```

mod foresight;

use foresight::Foresight;
use loopglass_analysis::{AccessSite, Bounds, Prover, Relation, Scope};
use loopglass_ir::{
    Access, ArrayId, Diagnostic, Expr, Kernel, Loop, LoopRef, Named, Scalar, Stmt, walk,
};

use crate::editor::{Editor, Outcome};
use crate::nest::{
    added_loop, array_in, ensure_movable, ensure_no_promise_around, is_inside, runs_before,
    speculative_load,
};
use crate::prepare::is_plain;

/// Redirects the loads of the array that a later iteration of the nest overwrites.
pub fn snapshot(editor: &mut Editor, name: &Named, at: &LoopRef) -> Outcome {
    let loops = editor.find(at)?;
    editor.replace(&loops, &mut |kernel, mut nest, scope| {
        ensure_movable(kernel, &nest, "given a snapshot")?;
        ensure_no_promise_around(kernel, scope)?;
        let Some(for_loop) = nest.as_loop() else {
            return Ok(vec![nest]);
        };
        let array = array_in(kernel, for_loop, name)?;
        let foresight = Foresight::of(kernel, &nest, scope, array);
        let mut before = Vec::new();
        let mut redirected = Vec::new();
        for region in regions(kernel, &nest, scope, array, foresight.is_some()) {
            let foresight = if region.sees_stores {
                foresight.as_ref()
            } else {
                None
            };
            let maker = Maker {
                kernel,
                scope,
                foresight,
            };
            if let Some((statements, loads)) = maker.copy(&region) {
                before.extend(statements);
                redirected.extend(loads);
            }
        }
        if redirected.is_empty() {
            return Err(nothing_to_copy(name, at));
        }
        walk::rewrite_exprs(std::slice::from_mut(&mut nest), &mut |part| {
            let (_, new) = redirected
                .iter()
                .find(|(old, _)| Some(old) == part.as_load())?;
            Some(Expr::load(Access::clone(new), part.ty()))
        });
        before.push(nest);
        Ok(before)
    })
}

fn nothing_to_copy(array: &Named, at: &LoopRef) -> Diagnostic {
    let (array, at) = (&array.name, &at.name);
    Diagnostic::new(format!(
        "no load of `{array}` in `{at}` can read a snapshot"
    ))
    .note("a later iteration must overwrite its element, and no earlier one")
}

/// Loads that share a copy.
struct Region {
    /// For each axis, the index if it is the same throughout the nest.
    fixed: Vec<Option<Expr>>,
    /// Whether they may see a store of the nest.
    sees_stores: bool,
    loads: Vec<AccessSite>,
}

fn regions(
    kernel: &Kernel,
    nest: &Stmt,
    scope: &Scope,
    array: ArrayId,
    is_foreseeable: bool,
) -> Vec<Region> {
    let sites = AccessSite::all_of(array, std::slice::from_ref(nest), scope);
    let stores = || sites.iter().enumerate().filter(|(_, site)| site.writes);
    let meet = |first: &AccessSite, second: &AccessSite, relation: Relation| {
        Prover(kernel)
            .dependence(first, second, scope, &relation)
            .is_some()
    };
    let mut regions: Vec<Region> = Vec::new();
    for load in sites.iter().filter(|site| !site.writes) {
        // Loads that are written alike are redirected alike.
        let alike = || {
            sites
                .iter()
                .enumerate()
                .filter(|(_, site)| !site.writes && site.access == load.access)
        };
        let is_overwritten = alike().any(|(_, load)| {
            stores().any(|(_, store)| {
                meet(
                    load,
                    store,
                    runs_before(&load.scope, &store.scope, scope, false),
                )
            })
        });
        let sees_stores = alike().any(|(read, load)| {
            stores().any(|(written, store)| {
                meet(
                    store,
                    load,
                    runs_before(&store.scope, &load.scope, scope, written < read),
                )
            })
        });
        let bounds = Bounds::new(kernel, &load.scope, scope, &[]);
        let fixed = |index: &Expr| {
            Some(load.scope.expand(index, scope)).filter(|own| is_plain(own) && !bounds.varies(own))
        };
        let fixed: Vec<Option<Expr>> = load.access.indices.iter().map(fixed).collect();
        let can_foresee = is_foreseeable
            && fixed.iter().any(Option::is_some)
            && load.access.indices.iter().all(is_plain);
        if !is_overwritten || (sees_stores && !can_foresee) {
            continue;
        }
        match regions
            .iter_mut()
            .find(|own| own.fixed == fixed && own.sees_stores == sees_stores)
        {
            Some(region) => region.loads.push(load.clone()),
            None => regions.push(Region {
                fixed,
                sees_stores,
                loads: vec![load.clone()],
            }),
        }
    }
    regions
}

/// A load, and the one that takes its place.
type Replacement = (Access, Access);

struct Maker<'a> {
    kernel: &'a mut Kernel,
    scope: &'a Scope,
    /// The nest, if the copy must hold its new values too.
    foresight: Option<&'a Foresight>,
}

impl Maker<'_> {
    /// The statements that make a region's copy, and the loads that read it.
    fn copy(mut self, region: &Region) -> Option<(Vec<Stmt>, Vec<Replacement>)> {
        let first = &region.loads[0].access;
        let (array, span) = (self.kernel[first.array].clone(), first.span);
        let moving: Vec<usize> = (0..region.fixed.len())
            .filter(|&axis| region.fixed[axis].is_none())
            .collect();
        let loops: Vec<Loop> = moving
            .iter()
            .map(|&axis| self.loop_over(region, axis))
            .collect();
        let places: Vec<Expr> = loops.iter().map(Loop::counter).collect();
        let mut next = places.iter();
        let indices = region
            .fixed
            .iter()
            .map(|fixed| fixed.as_ref().or_else(|| next.next()).cloned());
        let element = first.at(indices.collect::<Option<_>>()?);
        let is_there = is_inside(self.kernel, &element);
        let inside = loops
            .iter()
            .fold(self.scope.clone(), |scope, own| scope.in_loop(own))
            .guarded(&is_there);
        let new_value = match self.foresight {
            Some(nest) => Some(nest.new_value(self.kernel, &element.indices, &inside)?),
            None => None,
        };

        let versions = self.foresight.map(|_| Expr::int(2));
        let extents = versions
            .into_iter()
            .chain(moving.iter().map(|&axis| array.extents[axis].clone()));
        let copy = self.kernel.local(
            format!("{}_copy", array.name),
            array.ty,
            extents.collect(),
            span,
        );
        let version = |number: Option<Expr>, places: &[Expr]| {
            Access::new(
                copy,
                number.into_iter().chain(places.iter().cloned()).collect(),
                span,
            )
        };
        let old = version(self.foresight.map(|_| Expr::int(0)), &places);
        let mut body = vec![Stmt::store(old, speculative_load(self.kernel, element))];
        if let Some((is_written, value)) = new_value {
            body.push(Stmt::if_(
                is_written,
                vec![Stmt::store(version(Some(Expr::int(1)), &places), value)],
                span,
            ));
        }
        let body = vec![Stmt::if_(is_there, body, span)];
        let nest = loops
            .iter()
            .rev()
            .fold(body, |body, own| vec![Stmt::for_(own.around(body), span)]);
        let mut statements = vec![Stmt::declare(copy, span)];
        statements.extend(super::tighten::tightened(self.kernel, nest, self.scope));

        let redirect = |load: &AccessSite| {
            let indices = &load.access.indices;
            let is_new = self.foresight.map(|nest| {
                nest.sees_new(self.kernel, load, self.scope)
                    .cast(Scalar::I64)
            });
            let places: Vec<Expr> = moving.iter().map(|&axis| indices[axis].clone()).collect();
            (
                load.access.clone(),
                Access {
                    span: load.access.span,
                    ..version(is_new, &places)
                },
            )
        };
        Some((statements, region.loads.iter().map(redirect).collect()))
    }

    /// A loop over the indices that the region's loads may have on an axis.
    fn loop_over(&mut self, region: &Region, axis: usize) -> Loop {
        let first = &region.loads[0].access;
        let mut start: Option<Expr> = None;
        let mut end: Option<Expr> = None;
        let extent = self.kernel[first.array].extents[axis].clone();
        for load in &region.loads {
            let bounds = Bounds::new(self.kernel, &load.scope, self.scope, &[]);
            let index = &load.access.indices[axis];
            let low = bounds.lowest(index).unwrap_or(Expr::int(0));
            let high = bounds
                .highest(index)
                .map_or(extent.clone(), |high| high.offset(1));
            start = Some(start.map_or(low.clone(), |so_far| so_far.min(&low)));
            end = Some(end.map_or(high.clone(), |so_far| so_far.max(&high)));
        }
        let name = format!("{}_at", self.kernel[first.array].name);
        let var = added_loop(self.kernel, name, first.span);
        Loop::new(
            var,
            start.unwrap_or(Expr::int(0)),
            end.unwrap_or(extent),
            Vec::new(),
        )
    }
}
