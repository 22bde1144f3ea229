//! Random variants of the algorithms that the scheduler must restructure: products, factorisations, recurrences in
//! several dimensions, pipelines of stencils, column models, shortest paths and banded solves.
//!
//! One seed decides what is computed, and another how [`Speller`] writes it.

use super::kernel::Generated;
use super::random::Random;
use super::speller::{Range, Speller, Sum, all};

/// A kernel called `k`.
pub struct Algorithm {
    pub family: &'static str,
    pub text: String,
    /// Its arrays, as the heading declares them.
    arrays: Vec<String>,
    /// Its sizes, each with a value at which a GPU has much to do.
    pub sizes: Vec<(&'static str, i64)>,
}

type Family = fn(&mut Writer);

const FAMILIES: [(&str, Family); 10] = [
    ("product", Writer::product),
    ("product", Writer::product),
    ("factorisation", Writer::factorisation),
    ("solve", Writer::solve),
    ("recurrence", Writer::recurrence),
    ("pipeline", Writer::pipeline),
    ("columns", Writer::columns),
    ("paths", Writer::paths),
    ("band", Writer::band),
    ("two products", Writer::two_products),
];

/// The algorithm of a seed, in one of its spellings. It has floats of 64 bits, or else integers that wrap.
pub fn spell(seed: u64, spelling: u64, has_floats: bool) -> Algorithm {
    let mut writer = Writer {
        random: Random::new(seed),
        out: Speller::new(spelling),
        divide: if has_floats { "/" } else { "^" },
        arrays: Vec::new(),
        sizes: Vec::new(),
    };
    let (family, write) = writer.random.pick(&FAMILIES);
    write(&mut writer);
    let ty = if has_floats { "f64" } else { "i64" };
    let heading = writer.arrays.join(",\n    ");
    let body = writer.out.finish();
    let text = format!("kernel k(\n    {heading},\n) {{\n{body}\n}}\n").replace('T', ty);
    Algorithm {
        family,
        text,
        arrays: writer.arrays,
        sizes: writer.sizes,
    }
}

/// One of them for the fuzzer, at awkward sizes and in any layout.
pub(super) fn write(random: &mut Random, small: bool) -> Generated {
    let has_floats = random.chance(60);
    let algorithm = spell(
        random.below(1 << 40) as u64,
        random.below(1 << 40) as u64,
        has_floats,
    );
    // Integers give the same result in any order. Rounding errors stay small only in a product.
    let may_reorder = !has_floats || algorithm.family.contains("product");
    let mut words =
        Vec::from_iter((!may_reorder || random.chance(20)).then(|| "--strict".to_owned()));
    let sizes: &[i64] = match algorithm.sizes.len() {
        _ if small => &[1, 2, 3, 5, 9],
        1 => &[0, 1, 2, 7, 31, 33, 40, 66],
        _ => &[1, 2, 3, 5, 8, 17, 19, 33, 35],
    };
    words.extend(
        algorithm
            .sizes
            .iter()
            .map(|(name, _)| format!("{name}={}", random.pick(sizes))),
    );
    for declaration in &algorithm.arrays {
        let name = declaration
            .split(':')
            .next()
            .and_then(|start| start.rsplit(' ').next());
        if let Some(name) = name
            && random.chance(15)
        {
            words.push(format!("{name}:{}", random.pick(&crate::layout::WORDS)));
        }
    }
    Generated {
        text: algorithm.text,
        words,
    }
}

struct Writer {
    /// It decides what is computed.
    random: Random,
    out: Speller,
    /// The operator that stands for a division.
    divide: &'static str,
    arrays: Vec<String>,
    sizes: Vec<(&'static str, i64)>,
}

impl Writer {
    fn takes(&mut self, arrays: &[&str], sizes: &[(&'static str, i64)]) {
        self.arrays
            .extend(arrays.iter().map(|&array| array.to_owned()));
        self.sizes.extend(sizes);
    }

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
    fn product(&mut self) {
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
    fn two_products(&mut self) {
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
    fn factorisation(&mut self) {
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
    fn solve(&mut self) {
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

    /// An update in place from neighbours, in two dimensions or three, and maybe repeated.
    fn recurrence(&mut self) {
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
    fn pipeline(&mut self) {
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
    fn columns(&mut self) {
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

    /// Floyd and Warshall's loops, with lengths of either sign.
    fn paths(&mut self) {
        self.takes(&["inout d: T[n, n]"], &[("n", 2000)]);
        let line = self.random.pick(&[
            "d[i, j] = min(d[i, j], d[i, v] + d[v, j])",
            "d[i, j] = min(d[i, j], d[i, v] - d[v, j])",
            "d[i, j] = max(d[i, j], min(d[i, v], d[v, j]))",
        ]);
        let ranges = [all("v", "n"), all("i", "n"), all("j", "n")].map(Range::up);
        self.out.nest(&ranges, |out| out.line(line));
    }

    /// Substitution with a banded matrix, for many right-hand sides.
    fn band(&mut self) {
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
