//! The Omega test: an exact decision for a conjunction of linear constraints over the integers.
//!
//! Equalities are removed by substitution. An unknown is then removed from the inequalities by pairing its lower with
//! its upper bounds. That is exact when one side has only unit coefficients. Otherwise a tighter system (the dark
//! shadow) is tried, and if only the loose one has solutions, the few planes close to a lower bound are searched.

use super::{Answer, Sum, TooHard};

/// A coefficient for each unknown, then the constant.
type Row = Vec<i128>;

/// Linear equalities and inequalities over integer unknowns.
#[derive(Clone)]
pub struct System {
    unknowns: usize,
    zero: Vec<Row>,
    at_least_zero: Vec<Row>,
}

impl System {
    /// A system with no constraints.
    pub fn new(unknowns: usize) -> System {
        System {
            unknowns,
            zero: Vec::new(),
            at_least_zero: Vec::new(),
        }
    }

    /// Adds `sum == 0`, or without `equality`, `sum >= 0`.
    pub fn require(&mut self, sum: &Sum, equality: bool) {
        let mut row = vec![0; self.unknowns + 1];
        sum.terms
            .iter()
            .for_each(|&(unknown, coefficient)| row[unknown] = coefficient);
        row[self.unknowns] = sum.constant;
        if equality {
            self.zero.push(row)
        } else {
            self.at_least_zero.push(row)
        }
    }

    fn charge(&self, rows: usize, budget: &mut usize) -> Result<(), TooHard> {
        *budget = budget.saturating_sub(rows * (1 + self.unknowns / 48));
        if *budget == 0 { Err(TooHard) } else { Ok(()) }
    }

    /// An integer solution, if there is one. The work is taken from `budget`.
    pub fn solve(mut self, budget: &mut usize) -> Answer {
        self.charge(1 + self.zero.len() + self.at_least_zero.len(), budget)?;
        if !self.normalise() || (self.zero.is_empty() && !self.merge_parallel()) {
            return Ok(None);
        }
        if !self.zero.is_empty() {
            return self.remove_equality(budget);
        }
        match self.cheapest_unknown() {
            Some((unknown, exact)) => self.remove_unknown(unknown, exact, budget),
            None => Ok(Some(vec![0; self.unknowns])),
        }
    }

    /// Divides each row by its common factor and drops those with no unknown. False on a contradiction.
    fn normalise(&mut self) -> bool {
        let last = self.unknowns;
        let mut possible = true;
        for (rows, equality) in [(&mut self.zero, true), (&mut self.at_least_zero, false)] {
            rows.retain_mut(|row| {
                let factor = common_factor(&row[..last]);
                possible &= match factor {
                    0 => row[last] == 0 || (!equality && row[last] > 0),
                    _ => !equality || row[last] % factor == 0,
                };
                if factor > 1 {
                    row.iter_mut()
                        .for_each(|entry| *entry = entry.div_euclid(factor));
                }
                factor != 0
            });
        }
        possible
    }

    /// Keeps the tightest of parallel inequalities, and turns a pair that leaves one plane into an equality.
    fn merge_parallel(&mut self) -> bool {
        let last = self.unknowns;
        let rows = &mut self.at_least_zero;
        rows.sort_unstable();
        rows.dedup_by(|later, earlier| later[..last] == earlier[..last]);
        for row in rows.iter() {
            let opposite = |other: &Row| {
                other[..last]
                    .iter()
                    .copied()
                    .cmp(row[..last].iter().map(|c| -c))
            };
            if let Ok(at) = rows.binary_search_by(opposite) {
                match row[last].saturating_add(rows[at][last]) {
                    ..0 => return false,
                    0 if self.zero.is_empty() => self.zero.push(row.clone()),
                    _ => {}
                }
            }
        }
        true
    }

    /// Takes the smallest coefficient of any equality. If it is 1 that solves for its unknown; otherwise a change of
    /// variable leaves the equality with remainders of it, as in Euclid's algorithm.
    fn remove_equality(mut self, budget: &mut usize) -> Answer {
        let entries = self
            .zero
            .iter()
            .flat_map(|row| (0..self.unknowns).rev().map(move |unknown| (row, unknown)));
        let smallest = entries
            .filter(|(row, at)| row[*at] != 0)
            .min_by_key(|(row, at)| row[*at].unsigned_abs());
        let (row, unknown) = smallest.ok_or(TooHard)?;
        let pivot = row[unknown];
        // The unknown is replaced by itself plus `change`.
        let mut change: Row = row
            .iter()
            .map(|entry| -(entry * pivot.signum()).div_euclid(pivot.abs()))
            .collect();
        change[unknown] = if pivot.abs() == 1 { -1 } else { 0 };
        for row in self
            .zero
            .iter_mut()
            .chain(&mut self.at_least_zero)
            .filter(|row| row[unknown] != 0)
        {
            *row = combine(1, row, row[unknown], &change)?;
        }
        let Some(mut solution) = self.solve(budget)? else {
            return Ok(None);
        };
        solution[unknown] = solution[unknown]
            .checked_add(evaluate(&change, &solution)?)
            .ok_or(TooHard)?;
        Ok(Some(solution))
    }

    /// The unknown whose removal makes the fewest rows, exact removals first.
    fn cheapest_unknown(&self) -> Option<(usize, bool)> {
        let costs = (0..self.unknowns).rev().filter_map(|unknown| {
            let mut count = [0usize; 2];
            let mut unit = [true; 2];
            for coefficient in self
                .at_least_zero
                .iter()
                .map(|row| row[unknown])
                .filter(|&c| c != 0)
            {
                count[usize::from(coefficient > 0)] += 1;
                unit[usize::from(coefficient > 0)] &= coefficient.abs() == 1;
            }
            (count != [0, 0]).then_some((unknown, unit[0] || unit[1], count[0] * count[1]))
        });
        costs
            .min_by_key(|&(_, exact, rows)| (!exact, rows))
            .map(|(unknown, exact, _)| (unknown, exact))
    }

    fn remove_unknown(mut self, unknown: usize, exact: bool, budget: &mut usize) -> Answer {
        // An exact removal makes only one system, which can have the other rows themselves instead of copies.
        let mut others: Vec<Row> = self
            .at_least_zero
            .extract_if(.., |row| exact && row[unknown] == 0)
            .collect();
        let side = |sign: i128| {
            self.at_least_zero
                .iter()
                .filter(move |row| row[unknown].signum() == sign)
        };
        let uppers: Vec<&Row> = side(-1).collect();
        let mut shadow = |dark: bool, budget: &mut usize| -> Answer {
            self.charge(side(1).count() * uppers.len(), budget)?;
            let mut system = System::new(self.unknowns);
            system.at_least_zero = std::mem::take(&mut others);
            system.at_least_zero.extend(side(0).cloned());
            for (lower, upper) in
                side(1).flat_map(|lower| uppers.iter().map(move |upper| (lower, upper)))
            {
                let a = lower[unknown];
                let b = -upper[unknown];
                let mut row = combine(b, lower, a, upper)?;
                let margin = if dark {
                    (a - 1).checked_mul(b - 1).ok_or(TooHard)?
                } else {
                    0
                };
                row[self.unknowns] = row[self.unknowns].checked_sub(margin).ok_or(TooHard)?;
                system.at_least_zero.push(row);
            }
            system.solve(budget)
        };
        if let Some(mut solution) = shadow(true, budget)? {
            let mut low = i128::MIN;
            let mut high = i128::MAX;
            for row in side(1) {
                low = low.max(-evaluate(row, &solution)?.div_euclid(row[unknown]));
            }
            for row in side(-1) {
                high = high.min(evaluate(row, &solution)?.div_euclid(-row[unknown]));
            }
            solution[unknown] = low.max(high.min(0));
            return Ok(Some(solution));
        }
        if exact || shadow(false, budget)?.is_none() {
            return Ok(None);
        }
        let widest = side(-1).map(|row| -row[unknown]).max().unwrap_or(1);
        for lower in side(1) {
            let a = lower[unknown];
            for distance in
                0..=(widest.checked_mul(a).ok_or(TooHard)? - widest - a).div_euclid(widest)
            {
                let mut system = self.clone();
                let mut plane = lower.clone();
                plane[self.unknowns] -= distance;
                system.zero.push(plane);
                if let Some(solution) = system.solve(budget)? {
                    return Ok(Some(solution));
                }
            }
        }
        Ok(None)
    }
}

fn common_factor(coefficients: &[i128]) -> i128 {
    let mut factor = 0;
    for mut other in coefficients.iter().map(|c| c.abs()) {
        while other != 0 {
            (factor, other) = (
                other,
                if factor < other {
                    factor
                } else {
                    factor % other
                },
            );
        }
        if factor == 1 {
            break;
        }
    }
    factor
}

/// `a * first + b * second`, with room left for the sign changes and small sums elsewhere.
fn combine(a: i128, first: &Row, b: i128, second: &Row) -> Result<Row, TooHard> {
    let entry = |x: i128, y: i128| match (x, y) {
        (0, 0) => Some(0),
        // A checked product of 128 bits is many times slower than a plain one.
        _ if [x, y, a, b]
            .iter()
            .all(|factor| factor.unsigned_abs() < 1 << 59) =>
        {
            Some(x * a + y * b)
        }
        _ => x
            .checked_mul(a)?
            .checked_add(y.checked_mul(b)?)
            .filter(|sum| sum.unsigned_abs() < 1 << 120),
    };
    let mut row = Row::with_capacity(first.len());
    for (&x, &y) in first.iter().zip(second) {
        row.push(entry(x, y).ok_or(TooHard)?);
    }
    Ok(row)
}

fn evaluate(row: &Row, solution: &[i128]) -> Result<i128, TooHard> {
    let add = |sum: i128, (c, value): (&i128, &i128)| sum.checked_add(c.checked_mul(*value)?);
    row.iter()
        .zip(solution)
        .filter(|term| *term.0 != 0)
        .try_fold(row[solution.len()], add)
        .ok_or(TooHard)
}
