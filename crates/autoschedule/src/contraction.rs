//! Finds contractions by what their loads depend on, in whatever order their loops stand.
//!
//! A statement that updates an element is one if the loads of its terms fall into two sets, and some loops move only the
//! first set and others only the second. Those are the rows and the columns. A loop that moves both is a batch.

use loopglass_analysis::Scope;
use loopglass_ir::{Access, ArrayId, Expr, Method, Op, Stmt, StmtKind, VarId, walk};
use loopglass_schedule::directives::contract::Product;
use loopglass_schedule::nest::Definitions;

use crate::planner::Planner;

/// Shorter loops leave too little to re-use.
const MIN_SIDE: i64 = 16;
const MIN_RESULTS: i64 = 1024;
const MIN_DEPTH: i64 = 16;
/// What a loop of unknown length counts as.
const LONG: i64 = 1024;

/// A statement that reads the element that it stores.
#[derive(Clone)]
pub struct Update {
    pub target: Access,
    /// The loops around it inside the nest, outermost first, with their lengths where those may be known.
    pub loops: Vec<(VarId, Option<i64>)>,
    /// Those of them that run while the element stays the same.
    pub depth: Vec<VarId>,
    /// The other loads of its value, with `let`s written out.
    pub loads: Vec<Access>,
    /// The integers that its value converts to floats, as for the angles of a Fourier transform.
    converted: Vec<Expr>,
}

impl Update {
    /// All those in the nest at a loop that have some depth.
    pub fn all_in(planner: &Planner, top: VarId) -> Vec<Update> {
        let Some((nest, outer)) = planner.locate(top) else {
            return Vec::new();
        };
        let mut lets = Definitions::default();
        let mut locals: Vec<(ArrayId, Scope)> = Vec::new();
        let mut updates = Vec::new();
        outer.walk(
            std::slice::from_ref(nest),
            &mut |stmt, scope| match &stmt.kind {
                StmtKind::Let { var, value } => _ = lets.add(*var, &lets.open(value)),
                StmtKind::Declare { array, .. } => locals.push((*array, scope.clone())),
                StmtKind::Store { target, value } | StmtKind::Accumulate { target, value, .. } => {
                    let target = target.at(target
                        .indices
                        .iter()
                        .map(|index| lets.open(index))
                        .collect());
                    let (mut loads, mut converted) = (Vec::new(), Vec::new());
                    lets.open(value).each(&mut |part| match part.as_op() {
                        Some((Op::Cast, [from]))
                            if part.ty().is_float() && !from.ty().is_float() =>
                        {
                            converted.push(from.clone())
                        }
                        _ => loads.extend(part.as_load().cloned()),
                    });
                    let count = loads.len();
                    loads.retain(|load| !loopglass_ir::accumulation::same_element(load, &target));
                    if loads.len() == count && matches!(stmt.kind, StmtKind::Store { .. }) {
                        return;
                    }
                    let declared = locals
                        .iter()
                        .find(|local| local.0 == target.array)
                        .map_or(&outer, |local| &local.1);
                    let mut depth: Vec<VarId> = scope
                        .loops_within(declared)
                        .iter()
                        .map(|own| own.var)
                        .collect();
                    depth.retain(|&var| !target.indices.iter().any(|index| index.uses(var)));
                    let length = |own: &&loopglass_ir::Loop| {
                        (
                            own.var,
                            planner.sizes.trip_count(planner.kernel(), own, scope),
                        )
                    };
                    let loops = scope.loops_within(&outer).iter().map(length).collect();
                    updates.extend((!depth.is_empty()).then_some(Update {
                        target,
                        loops,
                        depth,
                        loads,
                        converted,
                    }));
                }
                _ => {}
            },
        );
        updates
    }

    /// The iterations of some of its loops together, if those may be known.
    pub fn volume(&self, vars: &[VarId]) -> Option<i64> {
        let mut chosen = self.loops.iter().filter(|own| vars.contains(&own.0));
        chosen.try_fold(1i64, |all, own| Some(all.saturating_mul(own.1?)))
    }

    /// Roughly how often it runs.
    pub fn executions(&self) -> f64 {
        self.loops
            .iter()
            .map(|own| own.1.unwrap_or(LONG) as f64)
            .product()
    }

    pub fn innermost(&self) -> VarId {
        self.loops[self.loops.len() - 1].0
    }
}

/// An update, and the role of each of its other loops.
#[derive(Clone)]
pub struct Contraction {
    pub update: Update,
    batch: Vec<VarId>,
    /// The loops of the rows, and those of the columns.
    sides: [Vec<VarId>; 2],
}

/// A contraction whose loops stand as `contract` wants them.
pub struct Arranged {
    pub batch: Vec<VarId>,
    /// The rows, the columns and the depth.
    pub loops: [VarId; 3],
    pub product: Product,
    /// The iterations of the rows and the columns, of the depth and of the batch, if those may be known.
    pub lengths: [Option<i64>; 2],
    pub depth: Option<i64>,
    batches: Option<i64>,
    /// Those of a total.
    pub element_bytes: i64,
}

impl Contraction {
    /// The contraction that does the most work in the nest at a loop.
    pub fn heaviest(planner: &Planner, top: VarId) -> Option<Contraction> {
        let all = Contraction::all_in(planner, top).into_iter();
        all.rev()
            .max_by(|a, b| a.update.executions().total_cmp(&b.update.executions()))
    }

    pub fn all_in(planner: &Planner, top: VarId) -> Vec<Contraction> {
        let updates = Update::all_in(planner, top).into_iter();
        updates
            .filter_map(|update| Contraction::of(planner, update))
            .collect()
    }

    fn of(planner: &Planner, update: Update) -> Option<Contraction> {
        let uses = |indices: &[Expr], var: VarId| indices.iter().any(|index| index.uses(var));
        let moves = |indices: &&[Expr]| update.depth.iter().any(|&var| uses(indices, var));
        let loads = update.loads.iter().map(|load| &load.indices[..]);
        let mut operands: Vec<&[Expr]> = loads.filter(moves).collect();
        // The other side may be a formula in the indices.
        if operands.iter().all(|indices| *indices == operands[0]) {
            operands.extend(
                update
                    .converted
                    .iter()
                    .map(std::slice::from_ref)
                    .filter(moves),
            );
        }
        let moved =
            |var: VarId| -> Vec<bool> { operands.iter().map(|own| uses(own, var)).collect() };
        let free: Vec<VarId> = update
            .loops
            .iter()
            .map(|own| own.0)
            .filter(|var| !update.depth.contains(var))
            .collect();
        let alike = |var: VarId| -> Vec<VarId> {
            free.iter()
                .copied()
                .filter(|&other| moved(other) == moved(var))
                .collect()
        };
        let length = |vars: &[VarId]| update.volume(vars).unwrap_or(LONG);
        let are_apart = |&(a, b): &(VarId, VarId)| {
            let (first, second) = (moved(a), moved(b));
            first.contains(&true)
                && second.contains(&true)
                && !first.iter().zip(&second).any(|(x, y)| *x && *y)
        };
        let pairs = free
            .iter()
            .enumerate()
            .flat_map(|(position, &b)| free[..position].iter().map(move |&a| (a, b)));
        let mut sides = pairs
            .filter(are_apart)
            .map(|(a, b)| [alike(a), alike(b)])
            .max_by_key(|sides| length(&sides[0]).min(length(&sides[1])))?;
        let suits = sides.iter().all(|side| length(side) >= MIN_SIDE)
            && length(&sides.concat()) >= MIN_RESULTS
            && length(&update.depth) >= MIN_DEPTH
            && update.depth.iter().all(|&var| moved(var).contains(&true));
        // Neighbouring threads or lanes take neighbouring columns.
        if let Some(along) = stored_along(planner, &update) {
            let runs_along = |var: &VarId| along.uses(*var);
            sides
                .iter_mut()
                .for_each(|side| side.sort_by_key(runs_along));
            sides.sort_by_key(|side| side.iter().any(runs_along));
        }
        let batch = free
            .iter()
            .copied()
            .filter(|var| !sides.concat().contains(var))
            .collect();
        suits.then_some(Contraction {
            update,
            batch,
            sides,
        })
    }

    /// The iterations of the shorter side, and of the depth.
    pub fn narrowest(&self) -> [i64; 2] {
        let length = |vars: &[VarId]| self.update.volume(vars).unwrap_or(LONG);
        [
            length(&self.sides[0]).min(length(&self.sides[1])),
            length(&self.update.depth),
        ]
    }

    /// Puts the loops in order, and makes one loop of each role.
    pub fn arrange(&self, planner: &mut Planner) -> Option<Arranged> {
        let update = &self.update;
        let mut batch = self.batch.clone();
        let mut sides = self.sides.clone();
        for side in &mut sides {
            let last = side.len() - 1;
            // Joined loops cost a division for each index, so they are joined only to fill tiles.
            if update
                .volume(&side[last..])
                .is_none_or(|length| length >= LONG || length % 64 == 0)
            {
                batch.extend(side.drain(..last));
            }
        }
        let roles = [&sides[0], &sides[1], &update.depth];
        let order: Vec<VarId> = batch
            .iter()
            .chain(roles.into_iter().flatten())
            .copied()
            .collect();
        planner.reorder(&order, "rows, columns and then the terms")?;
        planner.tell_loops_apart();
        let (nest, _) = planner.locate(order[0])?;
        if nest.any(&mut |stmt| matches!(stmt.kind, StmtKind::If { .. })) {
            planner.tighten(order[0], "")?;
        }
        let [rows, columns, depth] =
            roles.map(|vars| planner.collapse(vars, "together they fill tiles"));
        let loops = [rows?, columns?, depth?];
        let (nest, scope) = planner.locate(loops[0])?;
        let product = Product::of(planner.kernel(), nest, &scope).ok()?;
        let bytes = product
            .totals
            .iter()
            .map(|total| planner.kernel()[total.element.array].ty.bytes());
        Some(Arranged {
            element_bytes: bytes.max()? as i64,
            lengths: sides.each_ref().map(|side| update.volume(side)),
            depth: update.volume(&update.depth),
            batches: update.volume(&batch),
            batch,
            loops,
            product,
        })
    }
}

/// The index along memory of the array that the results end up in.
fn stored_along(planner: &Planner, update: &Update) -> Option<Expr> {
    let (nest, outer) = planner.locate(update.loops[0].0)?;
    let mut stored = Some(update.target.clone()).filter(|target| !target.indices.is_empty());
    outer.walk(std::slice::from_ref(nest), &mut |stmt: &Stmt, scope| {
        if let Some(target) = stmt
            .target()
            .filter(|target| stored.is_none() && !target.indices.is_empty())
        {
            stored = Some(
                target.at(target
                    .indices
                    .iter()
                    .map(|index| scope.expand(index, &outer))
                    .collect()),
            );
        }
    });
    let stored = stored?;
    let axis = planner
        .facts
        .layout(stored.array)
        .unit_axis(stored.indices.len())?;
    Some(stored.indices[axis].clone())
}

impl Arranged {
    /// The tiles of this size that hold results, if that may be known.
    pub fn tiles(&self, sides: [i64; 2]) -> Option<i64> {
        let [down, across] =
            [0, 1].map(|axis| Some((self.lengths[axis]? + sides[axis] - 1) / sides[axis]));
        let all = down?.saturating_mul(across?).saturating_mul(self.batches?);
        let columns = &self.product.columns;
        let is_triangle = columns.trip_count().uses(self.product.rows.var);
        Some(if is_triangle {
            (all + down?.max(across?)) / 2
        } else {
            all
        })
    }

    /// Whether the terms may be taken in another order.
    pub fn may_reorder(&self, planner: &mut Planner) -> bool {
        let multiplies = |stmt: &Stmt| {
            loopglass_ir::accumulation::recognise(stmt)
                .is_some_and(|(_, op, term)| op == loopglass_ir::Op::Mul && term.ty().is_float())
        };
        let is_freed = |planner: &mut Planner| {
            self.free_sum(planner)?;
            let (nest, scope) = planner.locate(self.loops[0])?;
            Product::of(planner.kernel(), nest, &scope)
                .ok()?
                .accumulation()
        };
        !walk::any(&self.product.terms, &mut |stmt| multiplies(stmt))
            && planner.trial(is_freed).is_some()
    }

    /// Whether the sum may be cut into parts.
    pub fn may_cut_sum(&self, planner: &mut Planner) -> bool {
        self.batch.is_empty() && !self.product.is_ragged() && self.may_reorder(planner)
    }

    pub fn free_sum(&self, planner: &mut Planner) -> Option<()> {
        planner.reduce(
            self.loops[2],
            Method::Tree,
            "its terms may be taken in any order",
        )
    }
}
