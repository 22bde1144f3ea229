//! Sweeps over grids and tables: recurrences, stencils, column models, alignments, searches and shortest paths.

use super::Writer;
use crate::fuzz::speller::{Range, all};

impl Writer {
    /// An update in place from neighbours, in two dimensions or three, and maybe repeated.
    pub(super) fn recurrence(&mut self) {
        let mut ranges = vec![
            all("y", "n").part("1", "n - 1"),
            all("x", "m").part("1", "m - 1"),
        ];
        if self.random.chance(35) {
            ranges.insert(0, all("z", "l").part("1", "l - 1"));
            self.takes(
                &["inout u: T[l, n, m]"],
                &[("l", 200), ("n", 250), ("m", 300)],
            );
        } else {
            self.takes(&["inout u: T[n, m]"], &[("n", 3000), ("m", 2500)]);
        }
        let element = |offsets: &[&str]| {
            let indices = ranges
                .iter()
                .zip(offsets)
                .map(|(range, offset)| format!("{}{offset}", range.var));
            format!("u[{}]", indices.collect::<Vec<_>>().join(", "))
        };
        let mut value = element(&[""; 3]);
        for _ in 0..2 + self.random.below(3) {
            let offsets = [(); 3].map(|()| self.random.pick(&[" - 1", " - 1", "", "", " + 1"]));
            value = match self.random.chance(30) {
                true => format!("max({value}, {})", element(&offsets)),
                false => format!("({} - {value})", element(&offsets)),
            };
        }
        let line = format!("{} = {value}", element(&[""; 3]));
        for range in &mut ranges {
            *range = if self.random.chance(20) {
                range.down()
            } else {
                range.up()
            };
        }
        if self.random.chance(30) {
            ranges.insert(0, all("t", "3").up());
        }
        self.out.nest(&ranges, |out| out.line(&line));
    }

    /// Stencils, each of which reads the temporaries of those before it.
    pub(super) fn pipeline(&mut self) {
        const INSETS: [[&str; 3]; 3] = [
            ["1", "n - 1", "m - 1"],
            ["2", "n - 2", "m - 2"],
            ["3", "n - 3", "m - 3"],
        ];
        self.takes(
            &["s0: T[n, m]", "out s3: T[n, m]"],
            &[("n", 6000), ("m", 5000)],
        );
        self.out.line("var s1: T[n, m]");
        self.out.line("var s2: T[n, m]");
        for stage in 1..=3 {
            // A smaller inset reads elements that nothing has written.
            let [start, bottom, right] = INSETS[if self.random.chance(15) { 0 } else { stage - 1 }];
            let mut value = format!("s{}[y, x]", stage - 1);
            for _ in 0..1 + self.random.below(3) {
                let [down, across] = [(); 2].map(|()| self.random.pick(&[" - 1", "", " + 1"]));
                let op = self.random.pick(&["+", "-", "*"]);
                value = format!(
                    "({value} {op} s{}[y{down}, x{across}])",
                    self.random.below(stage)
                );
            }
            let ranges = [
                all("y", "n").part(start, bottom),
                all("x", "m").part(start, right),
            ];
            self.out
                .assign(&ranges, &format!("s{stage}[y, x] = {value}"));
        }
    }

    /// Something falls through the levels of each column.
    pub(super) fn columns(&mut self) {
        self.takes(
            &["inout q: T[n, m]", "rate: T[n, m]", "out ground: T[m]"],
            &[("n", 130), ("m", 200_000)],
        );
        let (levels, columns) = (all("z", "n"), all("c", "m"));
        let levels = if self.random.chance(30) {
            levels.down()
        } else {
            levels.up()
        };
        let loss = self
            .random
            .pick(&["q[z, c] * rate[z, c]", "min(q[z, c], rate[z, c])"]);
        let steps = |lost: &str| {
            [
                format!("{lost} = {loss}"),
                format!("q[z, c] += ground[c] - {lost}"),
                format!("ground[c] = {lost}"),
            ]
        };
        if self.out.random.chance(50) {
            let ranges = self.out.interchanged(&[levels, columns]);
            return self.out.nest(&ranges, |out| {
                let lost = out.temporary("");
                steps(&lost).iter().for_each(|step| out.line(step));
            });
        }
        self.out.nest(&[levels], |out| {
            let lost = out.temporary("[m]") + "[c]";
            steps(&lost)
                .iter()
                .for_each(|step| out.assign(&[columns], step));
        });
    }

    /// Steps between time levels whose numbers rotate, and may come to be equal.
    pub(super) fn levels(&mut self) {
        self.takes(&["inout u: T[3, n, m]"], &[("n", 4000), ("m", 3000)]);
        let rotation = self.random.pick(&[
            "let was = old; old = new; new = was",
            "old = new; new = (new + 1) % 3",
            "old = (old + 1) % 3",
        ]);
        self.out.line("var old = 0");
        self.out.line("var new = 1");
        let ranges = [all("y", "n").part("1", "n"), all("x", "m").part("1", "m")].map(Range::up);
        self.out.nest(&[all("t", "3").up()], |out| {
            out.nest(&ranges, |out| {
                out.line("u[new, y, x] += u[old, y - 1, x] - u[old, y, x - 1]")
            });
            out.line(rotation);
        });
    }

    /// A slice through the columns at a time, with a work array that is declared for all slices.
    pub(super) fn slices(&mut self) {
        self.takes(
            &["inout q: T[l, n, m]"],
            &[("l", 360), ("n", 64), ("m", 720)],
        );
        self.out.line("var work: T[n, m]");
        let (levels, columns) = (all("z", "n"), all("c", "m"));
        // With the last of these, a slice reads what the one before it left.
        let first = self.random.pick(&["0", "0", "q[y, z, c]", "work[z, c]"]);
        self.out.nest(&[all("y", "l").up()], |out| {
            out.assign(&[levels, columns], &format!("work[z, c] = {first}"));
            out.assign(
                &[levels.part("1", "n").up(), columns],
                "work[z, c] += q[y, z, c] - work[z - 1, c]",
            );
            out.assign(
                &[levels.part("0", "n - 1").down(), columns],
                "q[y, z, c] = work[z, c] - q[y, z + 1, c]",
            );
        });
    }

    /// A table of scores for two sequences, of which only a row or two may be kept.
    pub(super) fn alignment(&mut self) {
        self.takes(
            &["a: T[n]", "b: T[m]", "inout row: T[m + 1]", "out best: T"],
            &[("n", 8000), ("m", 7000)],
        );
        let (rows, columns) = (all("i", "n").up(), all("j", "m").up());
        let score = |diagonal: &str, above: &str, left: &str| {
            format!("max({diagonal} + a[i] * b[j], max({above}, {left}) - 1)")
        };
        let total = self.random.pick(&["", "best = max(best, row[j + 1])"]);
        if self.random.chance(50) {
            return self.out.nest(&[rows], |out| {
                out.line("var diagonal = row[0]");
                out.line("row[0] = a[i]");
                out.nest(&[columns], |out| {
                    out.line("let above = row[j + 1]");
                    let score = score("diagonal", "above", "row[j]");
                    out.line(&format!("row[j + 1] = {score}"));
                    out.line("diagonal = above");
                    out.line(total);
                });
            });
        }
        self.out.line("var last: T[m + 1]");
        let copied = self.random.pick(&["m", "m + 1"]);
        self.out.nest(&[rows], |out| {
            out.nest(&[columns], |out| {
                let score = score("last[j]", "last[j + 1]", "row[j]");
                out.line(&format!("row[j + 1] = {score}"));
                out.line(total);
            });
            out.nest(&[all("c", copied).up()], |out| out.line("last[c] = row[c]"));
        });
    }

    /// Transport across a grid in several directions, with the fluxes through the faces in locals.
    pub(super) fn transport(&mut self) {
        self.takes(
            &["q: T[n, m]", "weight: T[l]", "out phi: T[n, m]"],
            &[("n", 1000), ("m", 900), ("l", 48)],
        );
        let [rows, columns] = [all("y", "n"), all("x", "m")].map(|range| {
            let descends = self.random.chance(30);
            if descends { range.down() } else { range.up() }
        });
        let leaving = self.random.pick(&["", "phi[y, 0] += left"]);
        self.out.nest(&[all("w", "l").up()], |out| {
            out.line("var below: T[m]");
            out.nest(&[rows], |out| {
                out.line("var left = weight[w]");
                out.nest(&[columns], |out| {
                    out.line("let psi = q[y, x] + min(left, below[x])");
                    out.line("left = psi - left");
                    out.line("below[x] = psi - below[x]");
                    out.line("phi[y, x] += psi");
                });
                out.line(leaving);
            });
        });
    }

    /// The best of a long row of candidates, and its place, for each of a few rows.
    pub(super) fn searches(&mut self) {
        self.takes(
            &["a: T[n]", "b: T[m]", "out best: T[n]", "out at: i64[n]"],
            &[("n", 1000), ("m", 500_000)],
        );
        let comparison = self.random.pick(&["<", "<=", ">", ">="]);
        let candidates = all("j", "m");
        let descends = self.random.chance(25);
        let candidates = if descends {
            candidates.down()
        } else {
            candidates.up()
        };
        self.out.nest(&[all("i", "n")], |out| {
            let so_far = out.temporary("");
            out.line(&format!("{so_far} = a[i]"));
            out.nest(&[candidates], |out| {
                out.line("let value = min(a[i], b[j]) * b[j]");
                out.line(&format!(
                    "if value {comparison} {so_far} {{ {so_far} = value; at[i] = j }}"
                ));
            });
            out.line(&format!("best[i] = {so_far}"));
        });
    }

    /// Floyd and Warshall's loops, with lengths of either sign. A row may load its length to the pivot only once.
    pub(super) fn paths(&mut self) {
        self.takes(&["inout d: T[n, n]", "inout next: T[n, n]"], &[("n", 2000)]);
        let line = self.random.pick(&[
            "d[i, j] = min(d[i, j], leg + d[v, j])",
            "d[i, j] = min(d[i, j], leg - d[v, j])",
            "d[i, j] = max(d[i, j], min(leg, d[v, j]))",
            "if leg + d[v, j] < d[i, j] { d[i, j] = leg + d[v, j] }",
            "if leg + d[v, j] < d[i, j] { d[i, j] = leg + d[v, j]; next[i, j] = next[i, v] }",
        ]);
        let [pivots, rows, columns] = [all("v", "n"), all("i", "n"), all("j", "n")].map(Range::up);
        let is_held = self.random.chance(40);
        self.out.nest(&[pivots, rows], |out| {
            if is_held {
                out.line("let leg = d[i, v]");
                out.nest(&[columns], |out| out.line(line));
            } else {
                out.nest(&[columns], |out| out.line(&line.replace("leg", "d[i, v]")));
            }
        });
    }
}
