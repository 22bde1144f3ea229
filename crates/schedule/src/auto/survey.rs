//! What both devices want to know of a band: which loop runs along memory, and what its body offers.

use std::collections::BTreeMap;

use loopglass_analysis::Scope;
use loopglass_ir::{ArrayId, Expr, Kernel, Method, Stmt, StmtKind, VarId, walk};

use super::band::{self, Axis, Band, Kind, SHORT};
use super::planner::Planner;
use super::sizes::MOST_OWN_BYTES;
use super::traffic::{self, Stride, Touch};

/// The bytes that memory delivers in the time of one operation.
const BYTES_AN_OPERATION: f64 = 0.1;
/// A local above this size will not stay in one thread's registers.
const LARGE_LOCAL: i64 = 1024;
/// Each step on a team looks at the whole nest, so the time for all grows with the square of their number.
pub const MOST_TEAMS: usize = 128;

pub struct Survey {
    /// The band, in the order that suits memory: the last runs along it.
    pub axes: Vec<Axis>,
    /// The band's last loop as it stands in the kernel.
    pub innermost: VarId,
    pub touches: Vec<Touch>,
    /// The operations in one turn of the band.
    pub work: f64,
    /// The global scratch that the locals of one turn take, if one thread runs it.
    pub scratch_bytes: i64,
    /// Whether a turn holds a loop that will not be unrolled.
    pub has_long_loop: bool,
    /// The bands inside a turn, and the loops that stay sequential around them, with the reason.
    pub teams: Vec<Team>,
    pub serial: Vec<(VarId, String)>,
}

/// A band inside the body, whose turns threads or lanes could share.
pub struct Team {
    pub axes: Vec<Axis>,
    pub turns: i64,
    /// Its share of [`Survey::work`].
    pub work: f64,
}

/// Arrays that run along another loop of the band than its last.
pub struct Crosswise {
    pub across: Axis,
    pub arrays: Vec<ArrayId>,
    /// The band without those two loops.
    pub outer: Vec<VarId>,
}

impl Team {
    pub fn along(&self) -> VarId {
        self.axes[self.axes.len() - 1].var
    }
}

/// Drops the short loops at a band's end that neither run along memory nor are needed for their turns, and puts the
/// rest in order.
fn arrange(kernel: &Kernel, mut axes: Vec<Axis>, touches: &[&Touch], enough: i64) -> (Vec<Axis>, VarId) {
    let cost = |axis: &Axis| touches.iter().map(|touch| touch.cost(kernel, axis.var)).sum::<f64>();
    while let [before @ .., last] = axes.as_slice()
        && last.is_short()
        && band::volume(before).is_none_or(|turns| turns >= enough)
        && before.iter().any(|axis| cost(axis) <= cost(last) || last.kind != Kind::Parallel)
    {
        axes.pop();
    }
    let innermost = axes[axes.len() - 1].var;
    if axes.iter().all(|axis| axis.method() != Some(Method::Scan)) {
        let best = (0..axes.len()).rev().min_by(|&a, &b| cost(&axes[a]).total_cmp(&cost(&axes[b])));
        // A first loop that runs along memory means Fortran's order, which the other loops follow too.
        match best {
            Some(0) if axes.len() > 1 => axes.reverse(),
            Some(best) => axes[best..].rotate_left(1),
            None => {}
        }
    }
    (axes, innermost)
}

impl Survey {
    pub fn new(planner: &Planner, band: &Band) -> Option<Survey> {
        let kernel = planner.kernel();
        let body_of = |var: VarId| {
            let (stmt, scope) = planner.locate(var)?;
            stmt.as_loop().map(|turns| (&turns.body, scope.in_loop(turns)))
        };
        let (body, scope) = body_of(band.axes.last()?.var)?;
        let all = traffic::touches(planner, body, &scope);
        let global: Vec<&Touch> = all.iter().filter(|touch| !touch.local).collect();
        let (axes, innermost) = arrange(kernel, band.axes.clone(), &global, 1 << 15);

        let (body, scope) = body_of(innermost)?;
        let touches = if axes.len() == band.axes.len() { all } else { traffic::touches(planner, body, &scope) };
        let has_long_loop = walk::any(body, &mut |stmt| match &stmt.kind {
            StmtKind::For(turns) => turns.trips().as_int().is_none_or(|trips| trips > 2 * SHORT),
            other => matches!(other, StmtKind::While { .. }),
        });
        let work = planner.sizes.work(kernel, body, &scope);
        let scratch_bytes = planner.sizes.scratch_bytes(kernel, planner.locate(innermost)?.0, MOST_OWN_BYTES);
        let mut survey = Survey {
            axes,
            innermost,
            touches,
            work,
            scratch_bytes,
            has_long_loop,
            teams: Vec::new(),
            serial: Vec::new(),
        };
        survey.find_teams(planner, body, &scope, 1.0);
        Some(survey)
    }

    /// The teams in a loop that is itself serial.
    pub fn inside(planner: &Planner, var: VarId) -> Option<Survey> {
        let first = Kind::Parallel;
        Survey::new(
            planner,
            &Band { axes: vec![Axis { var, kind: first.clone(), constant: None, turns: None }], first },
        )
    }

    fn find_teams(&mut self, planner: &Planner, body: &[Stmt], scope: &Scope, count: f64) {
        let (kernel, mut scope) = (planner.kernel(), scope.clone());
        for stmt in body {
            if self.few_teams().is_none() {
                return;
            }
            if !self.add_team(planner, stmt, &scope, count) {
                let count = count * planner.sizes.repeats(kernel, stmt, &scope);
                for (number, block) in stmt.blocks().enumerate() {
                    self.find_teams(planner, block, &scope.inside(stmt, number), count);
                }
            }
            scope = scope.after(stmt);
        }
    }

    fn add_team(&mut self, planner: &Planner, stmt: &Stmt, scope: &Scope, count: f64) -> bool {
        let (kernel, Some(turns)) = (planner.kernel(), stmt.as_loop()) else { return false };
        let likely = |axes: &[Axis]| -> i64 {
            let own = band::chain(turns, scope)
                .into_iter()
                .filter(|(turns, _)| axes.iter().any(|axis| axis.var == turns.var));
            own.fold(1, |all, (turns, scope)| all.saturating_mul(planner.sizes.likely_turns(kernel, turns, &scope)))
        };
        let constants = band::chain(turns, scope).into_iter().map(|(turns, _)| turns.trips().as_int());
        if constants.into_iter().try_fold(1i64, |all, turns| all.checked_mul(turns?)).is_some_and(|all| all < SHORT) {
            return false;
        }
        let band = Band::of(band::axes(planner, turns, scope));
        if let Kind::Serial(why) = band.first {
            self.serial.push((turns.var, why));
            return false;
        }
        if band.axes.iter().all(|axis| axis.constant.is_some()) && likely(&band.axes) < SHORT {
            return false;
        }
        let inside: Vec<&Touch> =
            self.touches.iter().filter(|touch| !touch.local && touch.lies_in(turns.var)).collect();
        let axes = arrange(kernel, band.axes, &inside, 96).0;
        let work = count * planner.sizes.work(kernel, std::slice::from_ref(stmt), scope);
        self.teams.push(Team { turns: likely(&axes), axes, work });
        true
    }

    /// The teams, unless they are too many to be given threads or lanes.
    pub fn few_teams(&self) -> Option<&[Team]> {
        (self.teams.len() <= MOST_TEAMS).then_some(&self.teams)
    }

    /// The loop that runs along memory.
    pub fn along(&self) -> &Axis {
        &self.axes[self.axes.len() - 1]
    }

    pub fn global(&self) -> impl Iterator<Item = &Touch> {
        self.touches.iter().filter(|touch| !touch.local)
    }

    /// The global arrays, in order, of which `some` holds for a touch and `all` for every one.
    pub fn arrays_where(&self, some: impl Fn(&Touch) -> bool, all: impl Fn(&Touch) -> bool) -> Vec<ArrayId> {
        let mut arrays: Vec<ArrayId> = self.global().filter(|touch| some(touch)).map(Touch::array).collect();
        arrays.sort();
        arrays.dedup();
        arrays.retain(|&array| self.global().filter(|touch| touch.array() == array).all(&all));
        arrays
    }

    pub fn method(&self) -> Option<Method> {
        let methods = || self.axes.iter().filter_map(Axis::method);
        methods().find(|&method| method == Method::Atomic).or(methods().next())
    }

    /// What one turn costs, in bytes, if neighbouring threads or lanes take neighbouring turns of the band.
    pub fn flat_cost(&self, kernel: &Kernel) -> f64 {
        let spills = |touch: &Touch| {
            kernel[touch.array()].len().is_none_or(|len| len.saturating_mul(touch.element_bytes as i64) > LARGE_LOCAL)
        };
        let cost = |touch: &Touch| match touch.local {
            true => touch.bytes() * f64::from(spills(touch)),
            false => touch.cost(kernel, self.along().var),
        };
        self.touches.iter().map(cost).sum::<f64>() + self.work * BYTES_AN_OPERATION
    }

    /// The same if `width` of them share each inner band instead.
    pub fn team_cost(&self, kernel: &Kernel, width: i64) -> f64 {
        let cost = |touch: &Touch| match self.teams.iter().find(|team| touch.lies_in(team.axes[0].var)) {
            Some(team) if touch.lies_in(team.along()) => touch.cost(kernel, team.along()),
            _ => touch.lone_cost(),
        };
        self.global().map(cost).sum::<f64>() + self.team_work(width) * BYTES_AN_OPERATION
    }

    /// The operations of one turn, with those counted that the idle members of a team sit out.
    pub fn team_work(&self, width: i64) -> f64 {
        let shared: f64 = self.teams.iter().map(|team| team.work).sum();
        let padded = self.teams.iter().map(|team| team.work * (width as f64 / team.turns.max(1) as f64).max(1.0));
        padded.sum::<f64>() + (self.work - shared).max(0.0) * width as f64
    }

    /// Another loop of the band, if some arrays run along that one instead and a tile could turn them.
    pub fn crosswise(&self, kernel: &Kernel) -> Option<Crosswise> {
        let (along, others) = self.axes.split_last().filter(|_| self.method().is_none() && !self.has_long_loop)?;
        let candidates = others.iter().filter(|axis| axis.is_at_least(16) && along.is_at_least(16));
        candidates.rev().find_map(|across| {
            let clashes =
                |touch: &Touch| touch.stride(kernel, along.var).is_far() && touch.stride(kernel, across.var).is_near();
            let arrays = self.arrays_where(clashes, clashes);
            let outer = band::vars(others).into_iter().filter(|&var| var != across.var).collect();
            (!arrays.is_empty()).then(|| Crosswise { across: across.clone(), arrays, outer })
        })
    }

    /// Whether neighbouring turns of a loop read some of the same elements, as those of a stencil do.
    pub fn overlaps_along(&self, kernel: &Kernel, var: VarId) -> bool {
        let moving: Vec<&Touch> = self
            .global()
            .filter(|touch| !touch.site.writes && touch.stride(kernel, var) != Stride::Same)
            .take(256)
            .collect();
        let slides = |touch: &Touch| {
            let inner = touch.site.scope.loops().into_iter().skip_while(|turns| turns.var != self.innermost).skip(1);
            inner.into_iter().any(|turns| touch.indices.iter().any(|index| index.uses(var) && index.uses(turns.var)))
        };
        let shifted = |a: &Touch, b: &Touch| {
            a.array() == b.array()
                && a.indices.iter().zip(&b.indices).any(|(a, b)| a != b && a.uses(var) && b.uses(var))
        };
        moving.iter().any(|a| slides(a) || moving.iter().any(|b| shifted(a, b)))
    }

    /// The bytes that one turn must fetch and no neighbour does.
    pub fn bytes_loaded(&self, kernel: &Kernel) -> f64 {
        let mut streams: Vec<(ArrayId, Vec<Option<i64>>, f64)> = Vec::new();
        for touch in
            self.global().filter(|touch| !touch.site.writes && touch.stride(kernel, self.along().var) != Stride::Same)
        {
            let constants: Vec<Option<i64>> = touch.indices.iter().map(Expr::as_int).collect();
            if streams.len() < 64 && !streams.iter().any(|known| known.0 == touch.array() && known.1 == constants) {
                streams.push((touch.array(), constants, touch.bytes()));
            }
        }
        streams.iter().map(|stream| stream.2).sum()
    }

    /// The arrays, up to `most` bytes in all, that are small enough for each block or core to accumulate into a copy.
    pub fn small_targets(&self, planner: &Planner, most: i64) -> Vec<ArrayId> {
        let Kind::Reduces(Method::Atomic, arrays) = &self.axes[0].kind else { return Vec::new() };
        let (kernel, mut left) = (planner.kernel(), most);
        let length = |extent: &Expr| match extent.as_int() {
            Some(length) => Some(length),
            None => extent
                .as_var()
                .and(planner.sizes.value(extent))
                .map(|length| (length as u64).next_power_of_two() as i64),
        };
        let fits = |array: &ArrayId| {
            let element = kernel[*array].ty.bytes() as i64;
            let bytes =
                kernel[*array].extents.iter().try_fold(element, |bytes, extent| bytes.checked_mul(length(extent)?));
            bytes.filter(|bytes| (element + 1..=left).contains(bytes)).inspect(|bytes| left -= bytes).is_some()
        };
        arrays.iter().copied().filter(fits).collect()
    }

    /// The reduction that is a turn's only loop, if it is long, the band has fewer than `few` turns, and the band runs
    /// along memory: the sums down the columns of a tall matrix.
    pub fn deep_reduction(&self, planner: &Planner, few: i64) -> Option<&Team> {
        let ([team], kernel) = (self.teams.as_slice(), planner.kernel()) else { return None };
        let suits = band::volume(&self.axes).is_some_and(|turns| (SHORT..few).contains(&turns))
            && self.method().is_none()
            && team.turns >= 4096
            && team.axes.iter().all(|axis| axis.method() == Some(Method::Tree))
            && planner.inner_loops(self.innermost) == [team.axes[0].var]
            && self.flat_cost(kernel) < self.team_cost(kernel, 32);
        suits.then_some(team)
    }

    /// For each of these loops inside a turn, the arrays that it runs along, while neighbouring turns of the band lie
    /// far apart in them.
    pub fn rows_walked_by(&self, kernel: &Kernel, vars: &[VarId]) -> Vec<(VarId, Vec<ArrayId>)> {
        let mut walked: BTreeMap<VarId, BTreeMap<ArrayId, bool>> =
            vars.iter().map(|&var| (var, BTreeMap::new())).collect();
        for touch in self.global() {
            for var in touch.site.scope.loops().iter().map(|turns| turns.var) {
                let Some(arrays) = walked.get_mut(&var) else { continue };
                *arrays.entry(touch.array()).or_insert(true) &= touch.count >= 64.0
                    && touch.repeats < 16.0
                    && touch.stride(kernel, var).is_near()
                    && touch.stride(kernel, self.along().var).is_far();
            }
        }
        let arrays = |var| walked[var].iter().filter(|own| *own.1).map(|own| *own.0).collect();
        vars.iter().map(|var| (*var, arrays(var))).collect()
    }

    pub fn remark_on_serial_loops(&self, planner: &mut Planner) {
        self.serial.iter().for_each(|(var, why)| planner.remark(*var, why));
        if self.few_teams().is_none() {
            planner.remark(self.teams[0].along(), &format!("it is one of more than {MOST_TEAMS} loops in one turn"));
        }
    }
}
