//! Writes random schedules, one directive at a time, each for the loops that those before it have
//! left.
//!
//! A directive that is refused is mostly dropped again, so that schedules grow long and end with
//! loops bound.

mod restructure;

use loopglass_ir::{Binding, DeviceKind, Kernel, Loop, Name, Stmt, StmtKind, walk};

use super::random::Random;

/// What became of a schedule's newest directive.
pub enum Verdict {
    /// The kernel under the schedule so far.
    Accepted(Box<Kernel>),
    Refused,
    /// It showed a fault, so the schedule must end with it.
    Suspect,
}

/// Judges the lines of a schedule; the flag says whether it must be lowered too.
pub type Judge<'a> = dyn FnMut(&[String], bool) -> Verdict + 'a;

struct Writer<'a> {
    random: &'a mut Random,
    judge: &'a mut Judge<'a>,
    device: DeviceKind,
    small: bool,
    kernel: Kernel,
    lines: Vec<String>,
    names: usize,
    /// The loops that have a `reduce` and wait to be bound.
    reduced: Vec<Name>,
    ended: bool,
}

/// A loop of the kernel as scheduled so far.
#[derive(Clone)]
struct Place {
    name: Name,
    /// Which loop of this name it is, from 1.
    occurrence: usize,
    stmt: Stmt,
    /// The loops around it, as positions in the list of places, the outermost first.
    around: Vec<usize>,
}

impl Place {
    fn for_loop(&self) -> &Loop {
        self.stmt.as_loop().expect("a place is a loop")
    }

    fn is_free(&self) -> bool {
        self.for_loop().binding.is_none() && self.for_loop().unroll.is_none()
    }

    fn is_constant(&self) -> bool {
        self.for_loop().trip_count().as_int().is_some()
    }

    fn accumulates(&self) -> bool {
        walk::any(&self.for_loop().body, &mut |stmt| {
            let mut reads = false;
            stmt.accesses(|access, writes| {
                reads |= !writes && stmt.target().is_some_and(|t| t.array == access.array)
            });
            reads
        })
    }
}

/// Writes the directives of a random schedule.
pub fn write<'a>(
    random: &'a mut Random,
    kernel: &Kernel,
    device: DeviceKind,
    small: bool,
    judge: &'a mut Judge<'a>,
) -> Vec<String> {
    let mut writer = Writer {
        random,
        judge,
        device,
        small,
        kernel: kernel.clone(),
        lines: Vec::new(),
        names: 0,
        reduced: Vec::new(),
        ended: false,
    };
    for size in kernel.sizes() {
        if writer.random.chance(8) {
            let most = writer.random.pick(&[16, 40, 40, 300]);
            writer.attempt(format!("assume {} <= {most}", kernel[size].name));
        }
    }
    writer.privatise();
    for _ in 0..writer.random.below(4) {
        writer.reduce();
    }
    for _ in 0..writer.random.below(4) {
        writer.restructure();
    }
    for _ in 0..writer.random.below(5) {
        writer.reshape();
    }
    writer.contract();
    for _ in 0..1 + writer.random.below(5) {
        if writer.random.chance(50) {
            writer.tile();
        } else {
            writer.bind_any();
        }
    }
    if writer.random.chance(20) {
        writer.reshape();
    }
    let is_bound = writer.lines.iter().any(|line| line.starts_with("bind"));
    for _ in 0..writer.random.below(if !small {
        5
    } else if is_bound {
        3
    } else {
        2
    }) {
        writer.mark();
    }
    writer.lines
}

impl Writer<'_> {
    /// Tries a directive, and says whether it was accepted.
    fn attempt(&mut self, line: String) -> bool {
        if self.ended {
            return false;
        }
        let lowers = line.starts_with("stage");
        self.lines.push(line);
        match (self.judge)(&self.lines, lowers) {
            Verdict::Accepted(kernel) => {
                self.kernel = *kernel;
                return true;
            }
            Verdict::Refused if !self.random.chance(3) => drop(self.lines.pop()),
            Verdict::Refused | Verdict::Suspect => self.ended = true,
        }
        false
    }

    fn places(&self) -> Vec<Place> {
        fn visit(kernel: &Kernel, body: &[Stmt], around: &mut Vec<usize>, places: &mut Vec<Place>) {
            for stmt in body {
                let depth = around.len();
                if let Some(for_loop) = stmt.as_loop() {
                    let name = kernel[for_loop.var].name.clone();
                    let occurrence = 1 + places.iter().filter(|place| place.name == name).count();
                    places.push(Place {
                        name,
                        occurrence,
                        stmt: stmt.clone(),
                        around: around.clone(),
                    });
                    around.push(places.len() - 1);
                }
                stmt.blocks()
                    .for_each(|block| visit(kernel, block, around, places));
                around.truncate(depth);
            }
        }
        let mut places = Vec::new();
        visit(
            &self.kernel,
            &self.kernel.body,
            &mut Vec::new(),
            &mut places,
        );
        places
    }

    fn pick(&mut self, test: impl Fn(&Place) -> bool) -> Option<Place> {
        let places = self.places();
        self.random.any(places.into_iter().filter(test))
    }

    /// A way to name the loop, which may name others with it.
    fn reference(&mut self, place: &Place) -> String {
        let Place {
            name,
            occurrence,
            stmt,
            ..
        } = place;
        match (self.random.below(10), stmt.labels.first()) {
            (0 | 1, _) => format!("{name}@{occurrence}"),
            (2, Some(label)) => format!("{label}.{name}"),
            _ => name.to_string(),
        }
    }

    fn fresh(&mut self) -> String {
        self.names += 1;
        format!("t{}", self.names)
    }

    /// Tries `private` on most locals, and `decouple` on most of what the loops store.
    fn privatise(&mut self) {
        let mut locals = Vec::new();
        walk::each(&self.kernel.body, &mut |stmt| {
            locals.extend(stmt.declares().map(|id| self.kernel[id].name.clone()))
        });
        let mut lines: Vec<String> = locals
            .iter()
            .map(|local| format!("private {local}"))
            .collect();
        for place in self.places() {
            let target = self.reference(&place);
            let forms =
                loopglass_schedule::forms(&self.kernel, place.for_loop(), &Default::default());
            lines.extend(
                forms
                    .iter()
                    .map(|form| format!("decouple {} at {target}", self.kernel[form.0].name)),
            );
        }
        for line in lines {
            if self.random.chance(70) {
                self.attempt(line);
            }
        }
    }

    fn reduce(&mut self) {
        if let Some(place) =
            self.pick(|place| place.accumulates() && place.for_loop().reduce.is_none())
        {
            let target = self.reference(&place);
            let mut methods = ["tree", "atomic", "scan"];
            self.random.shuffle(&mut methods);
            if methods
                .iter()
                .any(|method| self.attempt(format!("reduce {target} by {method}")))
            {
                self.reduced.push(place.name);
            }
        }
    }

    /// Splits a loop, and gives the names of the new ones.
    fn split(&mut self, target: &str, factors: &[i64]) -> Option<[String; 2]> {
        // Proofs about loops that are split again and again, and idle threads, are what makes a
        // pair slow.
        if self.small
            && self
                .lines
                .iter()
                .filter(|line| line.starts_with("split"))
                .count()
                >= 3
        {
            return None;
        }
        let factor = self
            .random
            .any(
                factors
                    .iter()
                    .filter(|&&factor| !self.small || factor <= 32),
            )
            .copied()?;
        let names = [self.fresh(), self.fresh()];
        let word = if self.random.chance(15) {
            "count"
        } else {
            "by"
        };
        let exact = if factor <= 4 && self.random.chance(6) {
            " exact"
        } else {
            ""
        };
        self.attempt(format!(
            "split {target} {word} {factor} into {}, {}{exact}",
            names[0], names[1]
        ))
        .then_some(names)
    }

    fn reshape(&mut self) {
        let places = self.places();
        let Some(place) = self.random.any(&places) else {
            return;
        };
        let target = self.reference(place);
        let line = match (self.random.below(10), place.around.last()) {
            (0..=2, Some(_)) => {
                let outer = place.around.iter().rev().take(1 + self.random.below(3));
                let mut nest: Vec<String> = outer.map(|&at| self.reference(&places[at])).collect();
                nest.insert(0, target);
                if nest.len() > 2 {
                    self.random.shuffle(&mut nest);
                }
                format!("reorder {}", nest.join(", "))
            }
            (3 | 4, Some(&outer)) => {
                format!(
                    "collapse {}, {target} into {}",
                    self.reference(&places[outer]),
                    self.fresh()
                )
            }
            (0 | 5 | 6, _) if let Some(label) = self.random.any(cuts(&place.for_loop().body)) => {
                format!("fission {target} after {label}")
            }
            (1 | 3 | 7, _)
                if let Some([first, second]) = self.random.any(neighbours(&self.kernel.body)) =>
            {
                format!("merge {first}, {second}")
            }
            (2 | 8, _)
                if let Some(next) = places.iter().find(|next| {
                    next.around == place.around && next.stmt.span > place.stmt.span
                }) =>
            {
                format!(
                    "merge {}@{}, {}@{}",
                    place.name, place.occurrence, next.name, next.occurrence
                )
            }
            _ => return drop(self.split(&target, &[1, 2, 2, 3, 4, 4, 5, 7, 8, 16, 32])),
        };
        self.attempt(line);
    }

    /// Binds the loop at this level: 0 for blocks or cores, 1 for threads, 2 for lanes.
    fn bind(&mut self, target: &str, level: usize, taken: &[Binding]) -> bool {
        let mut axes = [0, 1, 2];
        if self.random.chance(20) {
            self.random.shuffle(&mut axes);
        }
        let choices = match (self.device, level) {
            (DeviceKind::Gpu, 0) => axes.map(Binding::Block),
            (DeviceKind::Gpu, 1) => axes.map(Binding::Thread),
            (DeviceKind::Cpu, 0) => [Binding::Cores; 3],
            _ => [Binding::Lanes; 3],
        };
        let binding = choices
            .into_iter()
            .find(|binding| !taken.contains(binding))
            .unwrap_or(choices[0]);
        self.attempt(format!("bind {target} to {}", binding.name()))
    }

    /// A loop that is not bound, the bindings around and inside it, and the lowest and highest
    /// level that they leave it.
    fn bindable(&mut self) -> Option<(Place, Vec<Binding>, [usize; 2])> {
        let level = |binding: &Binding| match binding {
            Binding::Block(_) | Binding::Cores => 0,
            Binding::Thread(_) => 1,
            Binding::Lanes => 2,
        };
        let place = match self.reduced.pop() {
            Some(name) if self.random.chance(80) => {
                self.pick(|place| place.name == name && place.is_free())
            }
            _ => None,
        };
        let places = self.places();
        let place = place.or_else(|| self.pick(Place::is_free))?;
        let outer: Vec<Binding> = place
            .around
            .iter()
            .filter_map(|&at| places[at].for_loop().bound_to())
            .collect();
        let mut inner = Vec::new();
        walk::each(&place.for_loop().body, &mut |stmt| {
            inner.extend(stmt.as_loop().and_then(Loop::bound_to))
        });
        let levels = [
            outer.iter().map(level).max().unwrap_or(0),
            inner.iter().map(level).min().unwrap_or(2),
        ];
        Some((place, [outer, inner].concat(), levels))
    }

    fn bind_any(&mut self) {
        let Some((place, taken, [lowest, highest])) = self.bindable() else {
            return;
        };
        let wanted = match place.around.len() {
            0 => self.random.weighted(&[(8, 0), (2, 1)]),
            _ => self
                .random
                .weighted(&[(2, 0), (7, 1), (usize::from(place.is_constant()) * 2, 2)]),
        };
        let target = self.reference(&place);
        let level = wanted.max(lowest).min(highest);
        // A thread loop is of most interest inside a block loop.
        if self.bind(&target, level, &taken)
            && level > 0
            && taken.is_empty()
            && !place.around.is_empty()
        {
            let outer = self.places().swap_remove(place.around[0]);
            self.bind(&outer.name, 0, &[]);
        }
    }

    /// Splits a loop over two or three levels, as most real schedules do.
    fn tile(&mut self) {
        let Some((place, taken, [lowest, highest])) = self.bindable() else {
            return;
        };
        let target = self.reference(&place);
        let Some([outer, mut inner]) =
            self.split(&target, &[2, 3, 4, 4, 8, 8, 16, 32, 32, 48, 64, 128])
        else {
            return;
        };
        let mut innermost = None;
        if self.random.chance(30)
            && let Some(mut pair) = self.split(&inner, &[2, 2, 3, 4, 4, 8])
        {
            if self.random.chance(30) {
                pair.swap(0, 1);
            }
            let [threads, rest] = pair;
            inner = threads;
            innermost = Some(rest);
        }
        if lowest == 0 && self.random.chance(85) {
            self.bind(&outer, 0, &taken);
        }
        self.bind(&inner, lowest.max(1).min(highest), &taken);
        if let Some(rest) = innermost {
            match self.random.below(3) {
                0 => self.bind(&rest, 2, &[]),
                1 => self.attempt(format!("unroll {rest}")),
                _ => false,
            };
        }
    }

    /// `stage`, `unroll` or `limit`.
    fn mark(&mut self) {
        let choice = self.random.below(20);
        let Some(place) = self.pick(|place| choice >= 5 || place.is_free()) else {
            return;
        };
        let target = self.reference(&place);
        let line = match choice {
            0..=2
                if place
                    .for_loop()
                    .trip_count()
                    .as_int()
                    .is_some_and(|trip_count| trip_count <= 8) =>
            {
                format!("unroll {target}")
            }
            0..=4 => format!("unroll {target} by {}", 2 + self.random.below(3)),
            5 if self.device == DeviceKind::Gpu => self
                .random
                .pick(&["limit registers 32", "limit blocks 2"])
                .to_owned(),
            _ => {
                let mut used = Vec::new();
                walk::each_access(&place.for_loop().body, &mut |access, _| {
                    used.push(self.kernel[access.array].name.clone())
                });
                let mut reduced = Vec::new();
                walk::each(&place.for_loop().body, &mut |stmt| {
                    if let StmtKind::Accumulate { target, .. } = &stmt.kind {
                        reduced.push(self.kernel[target.array].name.clone());
                    }
                });
                let reduced = match self.random.any(reduced) {
                    Some(array) if self.random.chance(60) => Some(array),
                    _ => None,
                };
                let Some(array) = reduced.or(self.random.any(used)) else {
                    return;
                };
                let memory = self.random.pick(&["shared", "shared", "registers"]);
                let pad = if self.random.chance(20) { " pad 1" } else { "" };
                let early = place.for_loop().binding.is_none() && self.random.chance(35);
                let ahead = if early {
                    format!(" ahead {}", 1 + self.random.below(2))
                } else {
                    String::new()
                };
                format!("stage {array} at {target} in {memory}{pad}{ahead}")
            }
        };
        self.attempt(line);
    }
}

/// The labels after which a loop with this body could be cut.
fn cuts(body: &[Stmt]) -> Vec<Name> {
    let mut labels: Vec<Name> = body
        .iter()
        .rev()
        .skip(1)
        .flat_map(|stmt| stmt.labels.clone())
        .collect();
    let guards = body.iter().filter(|stmt| stmt.as_loop().is_none());
    labels.extend(guards.flat_map(Stmt::blocks).flat_map(|block| cuts(block)));
    labels
}

/// The labels of each two loops that follow one another.
fn neighbours(body: &[Stmt]) -> Vec<[Name; 2]> {
    let loops: Vec<&Name> = body
        .iter()
        .filter(|stmt| stmt.as_loop().is_some())
        .filter_map(|s| s.labels.first())
        .collect();
    let mut pairs: Vec<[Name; 2]> = loops
        .windows(2)
        .map(|pair| [pair[0].clone(), pair[1].clone()])
        .collect();
    pairs.extend(
        body.iter()
            .flat_map(Stmt::blocks)
            .flat_map(|block| neighbours(block)),
    );
    pairs
}
