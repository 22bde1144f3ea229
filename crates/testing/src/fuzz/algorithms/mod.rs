//! Random variants of the algorithms that the scheduler must restructure.
//!
//! One seed decides what is computed, and another how [`Speller`] writes it.

mod linear_algebra;
mod sweeps;

use super::kernel::Generated;
use super::random::Random;
use super::speller::Speller;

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

const FAMILIES: [(&str, Family); 17] = [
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
    ("elimination", Writer::elimination),
    ("convolution", Writer::convolution),
    ("levels", Writer::levels),
    ("slices", Writer::slices),
    ("alignment", Writer::alignment),
    ("transport", Writer::transport),
    ("searches", Writer::searches),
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
}
