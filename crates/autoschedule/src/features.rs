//! What both devices want to know of a band: which loop has unit stride, and what its body offers.

use std::collections::BTreeMap;

use loopglass_analysis::Scope;
use loopglass_ir::{ArrayId, Expr, Kernel, Method, Stmt, StmtKind, VarId, walk};

use crate::Obstacle;
use crate::band::{self, Axis, Band, Kind, SHORT};
use crate::planner::Planner;
use crate::sizes::MAX_OWN_BYTES;
use crate::traffic::{self, AccessPattern, Stride};

/// The bytes that memory delivers in the time of one operation.
const BYTES_AN_OPERATION: f64 = 0.1;
/// A local above this size will not stay in one thread's registers.
const LARGE_LOCAL: i64 = 1024;
/// Each step on a team looks at the whole nest, so the time for all grows with the square of their number.
pub const MAX_INNER_BANDS: usize = 128;

pub struct NestFeatures {
    /// The band, in the order that suits memory: the last runs along it.
    pub axes: Vec<Axis>,
    /// The band's last loop as it stands in the kernel.
    pub innermost: VarId,
    pub touches: Vec<AccessPattern>,
    /// The operations in one iteration of the band.
    pub work: f64,
    /// The global scratch that the locals of one iteration take, if one thread runs it.
    pub scratch_bytes: i64,
    /// Whether an iteration holds a loop that will not be unrolled.
    pub has_long_loop: bool,
    /// The bands inside an iteration, and the loops that stay sequential around them, with the reason.
    pub inner_bands: Vec<InnerBand>,
    pub serial: Vec<(VarId, Obstacle)>,
}

/// A band inside the body, whose iterations threads or lanes could share.
pub struct InnerBand {
    pub axes: Vec<Axis>,
    pub trip_count: i64,
    /// Its share of [`NestFeatures::work`].
    pub work: f64,
}

/// Arrays that run along another loop of the band than its last.
pub struct Crosswise {
    pub across: Axis,
    pub arrays: Vec<ArrayId>,
    /// The band without those two loops.
    pub outer: Vec<VarId>,
}

impl InnerBand {
    pub fn along(&self) -> VarId {
        self.axes[self.axes.len() - 1].var
    }
}

/// Drops the short loops at a band's end that neither have unit stride nor are needed for their iterations, and puts the
/// rest in order.
fn arrange(
    kernel: &Kernel,
    mut axes: Vec<Axis>,
    touches: &[&AccessPattern],
    enough: i64,
) -> (Vec<Axis>, VarId) {
    let cost = |axis: &Axis| {
        touches
            .iter()
            .map(|pattern| pattern.cost(kernel, axis.var))
            .sum::<f64>()
    };
    while let [before @ .., last] = axes.as_slice()
        && last.is_short()
        && band::volume(before).is_none_or(|iterations| iterations >= enough)
        && before
            .iter()
            .any(|axis| cost(axis) <= cost(last) || last.kind != Kind::Parallel)
    {
        axes.pop();
    }
    let innermost = axes[axes.len() - 1].var;
    if axes.iter().all(|axis| axis.method() != Some(Method::Scan)) {
        let best = (0..axes.len())
            .rev()
            .min_by(|&a, &b| cost(&axes[a]).total_cmp(&cost(&axes[b])));
        // A first loop that has unit stride means Fortran's order, which the other loops follow too.
        match best {
            Some(0) if axes.len() > 1 => axes.reverse(),
            Some(best) => axes[best..].rotate_left(1),
            None => {}
        }
    }
    (axes, innermost)
}

impl NestFeatures {
    pub fn new(planner: &Planner, band: &Band) -> Option<NestFeatures> {
        let kernel = planner.kernel();
        let body_of = |var: VarId| {
            let (stmt, scope) = planner.locate(var)?;
            stmt.as_loop()
                .map(|for_loop| (&for_loop.body, scope.in_loop(for_loop)))
        };
        let (body, scope) = body_of(band.axes.last()?.var)?;
        let all = traffic::touches(planner, body, &scope);
        let global: Vec<&AccessPattern> = all.iter().filter(|pattern| !pattern.local).collect();
        let (axes, innermost) = arrange(kernel, band.axes.clone(), &global, 1 << 15);

        let (body, scope) = body_of(innermost)?;
        let touches = if axes.len() == band.axes.len() {
            all
        } else {
            traffic::touches(planner, body, &scope)
        };
        let has_long_loop = walk::any(body, &mut |stmt| match &stmt.kind {
            StmtKind::For(for_loop) => for_loop
                .trip_count()
                .as_int()
                .is_none_or(|trip_count| trip_count > 2 * SHORT),
            other => matches!(other, StmtKind::While { .. }),
        });
        let work = planner.sizes.work(kernel, body, &scope);
        let scratch_bytes =
            planner
                .sizes
                .scratch_bytes(kernel, planner.locate(innermost)?.0, MAX_OWN_BYTES);
        let mut features = NestFeatures {
            axes,
            innermost,
            touches,
            work,
            scratch_bytes,
            has_long_loop,
            inner_bands: Vec::new(),
            serial: Vec::new(),
        };
        features.find_inner_bands(planner, body, &scope, 1.0);
        Some(features)
    }

    /// The teams in a loop that is itself serial.
    pub fn inside(planner: &Planner, var: VarId) -> Option<NestFeatures> {
        let first = Kind::Parallel;
        NestFeatures::new(
            planner,
            &Band {
                axes: vec![Axis {
                    var,
                    kind: first.clone(),
                    constant: None,
                    trip_count: None,
                }],
                first,
            },
        )
    }

    fn find_inner_bands(&mut self, planner: &Planner, body: &[Stmt], scope: &Scope, count: f64) {
        let (kernel, mut scope) = (planner.kernel(), scope.clone());
        for stmt in body {
            if self.few_inner_bands().is_none() {
                return;
            }
            if !self.add_inner_band(planner, stmt, &scope, count) {
                let count = count * planner.sizes.repeats(kernel, stmt, &scope);
                for (number, block) in stmt.blocks().enumerate() {
                    self.find_inner_bands(planner, block, &scope.inside(stmt, number), count);
                }
            }
            scope = scope.after(stmt);
        }
    }

    fn add_inner_band(
        &mut self,
        planner: &Planner,
        stmt: &Stmt,
        scope: &Scope,
        count: f64,
    ) -> bool {
        let (kernel, Some(for_loop)) = (planner.kernel(), stmt.as_loop()) else {
            return false;
        };
        let likely = |axes: &[Axis]| -> i64 {
            let own = band::chain(for_loop, scope)
                .into_iter()
                .filter(|(for_loop, _)| axes.iter().any(|axis| axis.var == for_loop.var));
            own.fold(1, |all, (for_loop, scope)| {
                all.saturating_mul(planner.sizes.likely_trip_count(kernel, for_loop, &scope))
            })
        };
        let constants = band::chain(for_loop, scope)
            .into_iter()
            .map(|(for_loop, _)| for_loop.trip_count().as_int());
        if constants
            .into_iter()
            .try_fold(1i64, |all, for_loop| all.checked_mul(for_loop?))
            .is_some_and(|all| all < SHORT)
        {
            return false;
        }
        let band = Band::of(band::axes(planner, for_loop, scope));
        if let Kind::Serial(why) = band.first {
            self.serial.push((for_loop.var, why));
            return false;
        }
        if band.axes.iter().all(|axis| axis.constant.is_some()) && likely(&band.axes) < SHORT {
            return false;
        }
        let is_off_chip = |pattern: &AccessPattern| {
            !pattern.local
                || planner.sizes.bytes(&kernel[pattern.array()]) > crate::sizes::MAX_PRIVATE_BYTES
        };
        let inside: Vec<&AccessPattern> = self
            .touches
            .iter()
            .filter(|pattern| is_off_chip(pattern) && pattern.lies_in(for_loop.var))
            .collect();
        let axes = arrange(kernel, band.axes, &inside, 96).0;
        let work = count
            * planner
                .sizes
                .work(kernel, std::slice::from_ref(stmt), scope);
        self.inner_bands.push(InnerBand {
            trip_count: likely(&axes),
            axes,
            work,
        });
        true
    }

    /// The teams, unless they are too many to be given threads or lanes.
    pub fn few_inner_bands(&self) -> Option<&[InnerBand]> {
        (self.inner_bands.len() <= MAX_INNER_BANDS).then_some(&self.inner_bands)
    }

    /// The loop that has unit stride.
    pub fn along(&self) -> &Axis {
        &self.axes[self.axes.len() - 1]
    }

    pub fn global(&self) -> impl Iterator<Item = &AccessPattern> {
        self.touches.iter().filter(|pattern| !pattern.local)
    }

    /// The global arrays, in order, of which `some` holds for a touch and `all` for every one.
    pub fn arrays_where(
        &self,
        some: impl Fn(&AccessPattern) -> bool,
        all: impl Fn(&AccessPattern) -> bool,
    ) -> Vec<ArrayId> {
        let mut arrays: Vec<ArrayId> = self
            .global()
            .filter(|pattern| some(pattern))
            .map(AccessPattern::array)
            .collect();
        arrays.sort();
        arrays.dedup();
        arrays.retain(|&array| {
            self.global()
                .filter(|pattern| pattern.array() == array)
                .all(&all)
        });
        arrays
    }

    pub fn method(&self) -> Option<Method> {
        let methods = || self.axes.iter().filter_map(Axis::method);
        methods()
            .find(|&method| method == Method::Atomic)
            .or(methods().next())
    }

    /// What one iteration costs, in bytes, if neighbouring threads or lanes take neighbouring iterations of the band.
    pub fn flat_cost(&self, kernel: &Kernel) -> f64 {
        let spills = |pattern: &AccessPattern| {
            kernel[pattern.array()]
                .len()
                .is_none_or(|len| len.saturating_mul(pattern.element_bytes as i64) > LARGE_LOCAL)
        };
        let cost = |pattern: &AccessPattern| match pattern.local {
            true => pattern.bytes() * f64::from(spills(pattern)),
            false => pattern.cost(kernel, self.along().var),
        };
        self.touches.iter().map(cost).sum::<f64>() + self.work * BYTES_AN_OPERATION
    }

    /// The same if `width` of them share each inner band instead.
    pub fn team_cost(&self, kernel: &Kernel, width: i64) -> f64 {
        let cost = |pattern: &AccessPattern| match self
            .inner_bands
            .iter()
            .find(|team| pattern.lies_in(team.axes[0].var))
        {
            Some(team) if pattern.lies_in(team.along()) => pattern.cost(kernel, team.along()),
            _ => pattern.lone_cost(),
        };
        self.global().map(cost).sum::<f64>() + self.team_work(width) * BYTES_AN_OPERATION
    }

    /// The operations of one iteration, with those counted that the idle members of a team sit out.
    pub fn team_work(&self, width: i64) -> f64 {
        let shared: f64 = self.inner_bands.iter().map(|team| team.work).sum();
        let padded = self
            .inner_bands
            .iter()
            .map(|team| team.work * (width as f64 / team.trip_count.max(1) as f64).max(1.0));
        padded.sum::<f64>() + (self.work - shared).max(0.0) * width as f64
    }

    /// Another loop of the band, if some arrays run along that one instead and a tile could turn them.
    pub fn crosswise(&self, kernel: &Kernel) -> Option<Crosswise> {
        if self.method().is_some() || self.has_long_loop {
            return None;
        }
        let (along, others) = self.axes.split_last()?;
        let candidates = others
            .iter()
            .filter(|axis| axis.is_at_least(16) && along.is_at_least(16));
        candidates.rev().find_map(|across| {
            let clashes = |pattern: &AccessPattern| {
                pattern.stride(kernel, along.var).is_far()
                    && pattern.stride(kernel, across.var).is_near()
            };
            let arrays = self.arrays_where(clashes, clashes);
            let outer = band::vars(others)
                .into_iter()
                .filter(|&var| var != across.var)
                .collect();
            (!arrays.is_empty()).then(|| Crosswise {
                across: across.clone(),
                arrays,
                outer,
            })
        })
    }

    /// Whether neighbouring iterations of a loop read some of the same elements, as those of a stencil do.
    pub fn overlaps_along(&self, kernel: &Kernel, var: VarId) -> bool {
        let moving: Vec<&AccessPattern> = self
            .global()
            .filter(|pattern| !pattern.site.writes && pattern.stride(kernel, var) != Stride::Same)
            .take(256)
            .collect();
        let slides = |pattern: &AccessPattern| {
            let inner = pattern
                .site
                .scope
                .loops()
                .into_iter()
                .skip_while(|for_loop| for_loop.var != self.innermost)
                .skip(1);
            inner.into_iter().any(|for_loop| {
                pattern
                    .indices
                    .iter()
                    .any(|index| index.uses(var) && index.uses(for_loop.var))
            })
        };
        let shifted = |a: &AccessPattern, b: &AccessPattern| {
            a.array() == b.array()
                && a.indices
                    .iter()
                    .zip(&b.indices)
                    .any(|(a, b)| a != b && a.uses(var) && b.uses(var))
        };
        moving
            .iter()
            .any(|a| slides(a) || moving.iter().any(|b| shifted(a, b)))
    }

    /// The bytes that one iteration must fetch and no neighbour does.
    pub fn bytes_loaded(&self, kernel: &Kernel) -> f64 {
        let mut streams: Vec<(ArrayId, Vec<Option<i64>>, f64)> = Vec::new();
        for pattern in self.global().filter(|pattern| {
            !pattern.site.writes && pattern.stride(kernel, self.along().var) != Stride::Same
        }) {
            let constants: Vec<Option<i64>> = pattern.indices.iter().map(Expr::as_int).collect();
            if streams.len() < 64
                && !streams
                    .iter()
                    .any(|known| known.0 == pattern.array() && known.1 == constants)
            {
                streams.push((pattern.array(), constants, pattern.bytes()));
            }
        }
        streams.iter().map(|stream| stream.2).sum()
    }

    /// The arrays, up to `max` bytes in all, that are small enough for each block or core to accumulate into a copy.
    pub fn small_targets(&self, planner: &Planner, max: i64) -> Vec<ArrayId> {
        let Kind::Reduces(Method::Atomic, arrays) = &self.axes[0].kind else {
            return Vec::new();
        };
        let (kernel, mut left) = (planner.kernel(), max);
        let length = |extent: &Expr| match extent.as_int() {
            Some(length) => Some(length),
            None => extent
                .as_var()
                .and(planner.sizes.value(extent))
                .map(|length| (length as u64).next_power_of_two() as i64),
        };
        let fits = |array: &ArrayId| {
            let element = kernel[*array].ty.bytes() as i64;
            let bytes = kernel[*array]
                .extents
                .iter()
                .try_fold(element, |bytes, extent| bytes.checked_mul(length(extent)?));
            bytes
                .filter(|bytes| (element + 1..=left).contains(bytes))
                .inspect(|bytes| left -= bytes)
                .is_some()
        };
        arrays.iter().copied().filter(fits).collect()
    }

    /// The reduction that is an iteration's only loop, if it is long, the band has fewer than `few` iterations, and the band runs
    /// along memory: the sums down the columns of a tall matrix.
    pub fn deep_reduction(&self, planner: &Planner, few: i64) -> Option<&InnerBand> {
        let ([team], kernel) = (self.inner_bands.as_slice(), planner.kernel()) else {
            return None;
        };
        let suits = band::volume(&self.axes)
            .is_some_and(|iterations| (SHORT..few).contains(&iterations))
            && self.method().is_none()
            && team.trip_count >= 4096
            && team
                .axes
                .iter()
                .all(|axis| axis.method() == Some(Method::Tree))
            && planner.inner_loops(self.innermost) == [team.axes[0].var]
            && self.flat_cost(kernel) < self.team_cost(kernel, 32);
        suits.then_some(team)
    }

    /// For each of these loops inside an iteration, the arrays that it runs along, while neighbouring iterations of the band lie
    /// far apart in them.
    pub fn rows_walked_by(&self, kernel: &Kernel, vars: &[VarId]) -> Vec<(VarId, Vec<ArrayId>)> {
        let mut walked: BTreeMap<VarId, BTreeMap<ArrayId, bool>> =
            vars.iter().map(|&var| (var, BTreeMap::new())).collect();
        for pattern in self.global() {
            for var in pattern
                .site
                .scope
                .loops()
                .iter()
                .map(|for_loop| for_loop.var)
            {
                let Some(arrays) = walked.get_mut(&var) else {
                    continue;
                };
                *arrays.entry(pattern.array()).or_insert(true) &= pattern.count >= 64.0
                    && pattern.repeats < 16.0
                    && pattern.stride(kernel, var).is_near()
                    && pattern.stride(kernel, self.along().var).is_far();
            }
        }
        let arrays = |var| {
            walked[var]
                .iter()
                .filter(|own| *own.1)
                .map(|own| *own.0)
                .collect()
        };
        vars.iter().map(|var| (*var, arrays(var))).collect()
    }

    pub fn remark_on_serial_loops(&self, planner: &mut Planner) {
        self.serial
            .iter()
            .for_each(|(var, why)| planner.remark(*var, why.clone()));
        if self.few_inner_bands().is_none() {
            planner.remark(
                self.inner_bands[0].along(),
                Obstacle::new(
                    format!("it is one of more than {MAX_INNER_BANDS} loops in one iteration"),
                    "join those loops, or write a schedule",
                ),
            );
        }
    }
}
