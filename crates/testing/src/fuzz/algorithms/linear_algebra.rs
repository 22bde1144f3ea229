//! Products, factorisations and solves.

use super::Writer;
use crate::fuzz::speller::{Range, Sum, all};

impl Writer {
    /// An element of a new matrix, which may be transposed.
    fn matrix(&mut self, name: &str, mut axes: [Range; 2]) -> String {
        if self.random.chance(35) {
            axes.reverse();
        }
        let [first, second] = axes;
        self.arrays
            .push(format!("{name}: T[{}, {}]", first.whole, second.whole));
        format!("{name}[{}, {}]", first.var, second.var)
    }

    /// A product that may be triangular, scaled, or followed by more work.
    pub(super) fn product(&mut self) {
        let (rows, mut columns, mut depth) = (all("i", "n"), all("j", "m"), all("d", "l"));
        self.takes(
            &["inout c: T[n, m]"],
            &[("n", 2000), ("m", 1900), ("l", 1500)],
        );
        let mut term = format!(
            "{} * {}",
            self.matrix("a", [rows, depth]),
            self.matrix("b", [depth, columns])
        );
        match self.random.below(8) {
            0 => columns = columns.part("0", "min(m, i + 1)"),
            1 => columns = columns.part("i", "m"),
            2 => depth = depth.part("0", "min(l, i + 1)"),
            3 => depth = depth.part("j", "l"),
            4 => term = format!("3 * {term}"),
            5 => {
                term = format!(
                    "{} * T(d * j % 7)",
                    term.split(" * ").next().unwrap_or(&term)
                )
            }
            _ => {}
        }
        let first = self.random.pick(&["0", "0", "c[i, j]", "2 * c[i, j]"]);
        let sign = self.random.pick(&['+', '+', '-']);
        self.out.sums(
            &[rows, columns],
            Sum {
                target: "c[i, j]",
                first,
                sign,
                term: &term,
                over: depth,
            },
        );
        if self.random.chance(25) {
            self.out
                .assign(&[rows, columns], "c[i, j] = max(c[i, j], 1)");
        }
    }

    /// The products of a matrix and of its transpose with a vector.
    pub(super) fn two_products(&mut self) {
        let (rows, columns) = (all("i", "n"), all("j", "m"));
        self.takes(
            &["x: T[m]", "y: T[n]", "out ax: T[n]", "out ay: T[m]"],
            &[("n", 8000), ("m", 7000)],
        );
        let element = self.matrix("a", [rows, columns]);
        let ranges = self.out.interchanged(&[rows.up(), columns.up()]);
        self.out.nest(&ranges, |out| {
            out.line(&format!("ax[i] += {element} * x[j]"));
            out.line(&format!("ay[j] += {element} * y[i]"));
        });
    }

    /// LU factors or the triangle of Cholesky's, row by row or pivot by pivot.
    pub(super) fn factorisation(&mut self) {
        self.takes(&["inout a: T[n, n]"], &[("n", 2000)]);
        let is_symmetric = self.random.chance(50);
        let term = if is_symmetric {
            "a[r, d] * a[c, d]"
        } else {
            "a[r, d] * a[d, c]"
        };
        let divide = self.divide;
        let (rows, columns, depth) = (all("r", "n"), all("c", "n"), all("d", "n"));
        let last = if is_symmetric { "r + 1" } else { "n" };
        if self.out.random.chance(30) {
            return self.out.nest(&[depth.up()], |out| {
                let below = rows.part("d + 1", "n");
                out.assign(&[below], &format!("a[r, d] = a[r, d] {divide} a[d, d]"));
                out.assign(
                    &[below, columns.part("d + 1", last)],
                    &format!("a[r, c] -= {term}"),
                );
            });
        }
        let sum = |end| Sum {
            target: "a[r, c]",
            first: "a[r, c]",
            sign: '-',
            term,
            over: depth.part("0", end),
        };
        self.out.nest(&[rows.up()], |out| {
            out.nest(&[columns.part("0", "r").up()], |out| {
                out.sum(sum("c"));
                out.line(&format!("a[r, c] = a[r, c] {divide} a[c, c]"));
            });
            out.nest(&[columns.part("r", last)], |out| out.sum(sum("r")));
        });
    }

    /// Substitution, forward or backward, for one right-hand side or many.
    pub(super) fn solve(&mut self) {
        let has_many = self.random.chance(50);
        let (rows, terms) = (all("r", "n"), all("c", "n"));
        let (side, unknown, known) = if has_many {
            self.takes(
                &["b: T[n, m]", "out x: T[n, m]"],
                &[("n", 2000), ("m", 1500)],
            );
            ("b[r, s]", "x[r, s]", "x[c, s]")
        } else {
            self.takes(&["b: T[n]", "out x: T[n]"], &[("n", 8000)]);
            ("b[r]", "x[r]", "x[c]")
        };
        let term = format!("{} * {known}", self.matrix("a", [rows, terms]));
        let (rows, over) = match self.random.chance(50) {
            true => (rows.up(), terms.part("0", "r")),
            false => (rows.down(), terms.part("r + 1", "n")),
        };
        let ranges = [rows, all("s", "m")];
        let ranges = self.out.interchanged(&ranges[..1 + usize::from(has_many)]);
        let divide = self.divide;
        self.out.nest(&ranges, |out| {
            out.sum(Sum {
                target: unknown,
                first: side,
                sign: '-',
                term: &term,
                over,
            });
            out.line(&format!("{unknown} = {unknown} {divide} a[r, r]"));
        });
    }

    /// Elimination with a multiplier that is computed once for a row, or once for a column.
    pub(super) fn elimination(&mut self) {
        self.takes(&["inout a: T[n, n]", "inout b: T[n]"], &[("n", 2000)]);
        let (rows, columns, depth) = (all("r", "n"), all("c", "n"), all("d", "n"));
        let divide = self.divide;
        if self.random.chance(30) {
            return self.out.nest(&[columns.up()], |out| {
                out.nest(&[depth.part("0", "c").up()], |out| {
                    out.line("let above = a[d, c]");
                    out.assign(&[rows.part("d + 1", "n")], "a[r, c] -= a[r, d] * above");
                });
                let line = format!("a[r, c] = a[r, c] {divide} a[c, c]");
                out.assign(&[rows.part("c + 1", "n")], &line);
            });
        }
        let beside = self.random.pick(&["a[r, d] = f", "b[r] -= f * b[d]"]);
        // From `d`, the row's loop overwrites what its multiplier came from.
        let first = self.random.pick(&["d + 1", "d + 1", "d"]);
        self.out
            .nest(&[depth.up(), rows.part("d + 1", "n")], |out| {
                out.line(&format!("let f = a[r, d] {divide} a[d, d]"));
                out.line(beside);
                out.assign(&[columns.part(first, "n")], "a[r, c] -= f * a[d, c]");
            });
    }

    /// Each pair of elements adds to the place that their indices give, as in a product of polynomials.
    pub(super) fn convolution(&mut self) {
        self.takes(
            &["a: T[n]", "b: T[m]", "inout c: T[2 * n + m]"],
            &[("n", 50_000), ("m", 40_000)],
        );
        let place = self.random.pick(&["i + j", "i - j + m", "2 * i + j"]);
        let line = format!("c[{place}] += a[i] * b[j]");
        let ranges = [all("i", "n"), all("j", "m")].map(Range::up);
        self.out.nest(&ranges, |out| out.line(&line));
    }

    /// Substitution with a banded matrix, for many right-hand sides.
    pub(super) fn band(&mut self) {
        let width = self.random.pick(&[3, 4, 7, 12]);
        let heading = format!("band: T[n, {width}]");
        self.takes(
            &[&heading, "inout x: T[n, m]"],
            &[("n", 400), ("m", 100_000)],
        );
        let (rows, end, other) = match self.random.chance(50) {
            true => (
                all("r", "n").up(),
                format!("min({width}, n - 1 - r)"),
                "r + 1 + d",
            ),
            false => (
                all("r", "n").down(),
                format!("min({width}, r)"),
                "r - 1 - d",
            ),
        };
        let width = width.to_string();
        let line = format!("x[{other}, s] -= band[r, d] * x[r, s]");
        let ranges = self.out.interchanged(&[all("s", "m"), rows]);
        self.out.nest(&ranges, |out| {
            out.assign(&[all("d", &width).part("0", &end)], &line)
        });
    }
}
