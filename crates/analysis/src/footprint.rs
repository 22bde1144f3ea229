//! The box of an array that some accesses touch while their loops run.

use loopglass_ir::{Expr, Kernel, VarId};

use crate::{AccessSite, Bounds, Linear, Prover, Ranges, Relation, Scope};

/// The search for a constant length stops here; no copy of a longer axis would fit on chip.
const MAX_LENGTH: i64 = 1 << 17;
/// An axis that a condition bounds by this much counts as bounded.
const MAX_BOUND: i128 = 1 << 20;
/// The most separate boxes of one array.
const MAX_PARTS: usize = 4;

/// The indices `base + stride * k`, for `k` in `0..length`, or runs of those with gaps between. They may reach past the
/// array.
#[derive(Clone, Debug, PartialEq)]
pub struct Extent {
    pub base: Expr,
    pub stride: i64,
    pub length: Expr,
    pub runs: Option<Runs>,
}

/// A run of `length` indices starts every `period`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Runs {
    length: i64,
    period: i64,
}

impl Extent {
    /// The array's index at a place in `0..length`.
    pub fn index(&self, place: &Expr) -> Expr {
        let Some(Runs { length, period }) = self.runs else {
            return self.base.plus(&place.scaled(self.stride));
        };
        let length = Expr::int(length);
        self.base
            .plus(&place.floor_div(&length).scaled(period))
            .plus(&place.modulo(&length).scaled(self.stride))
    }

    /// The inverse of [`Extent::index`].
    pub fn place(&self, index: &Expr) -> Expr {
        let distance = index.minus(&self.base);
        let stride = Expr::int(self.stride);
        let Some(Runs { length, period }) = self.runs else {
            return distance.floor_div(&stride);
        };
        let period = Expr::int(period);
        distance
            .floor_div(&period)
            .scaled(length)
            .plus(&distance.modulo(&period).floor_div(&stride))
    }
}

/// One extent for each axis of the array of `sites`, in terms of `outer` and the loop variables in `fixed`.
/// An axis on which they have no constant bound is taken whole.
pub fn footprint(
    kernel: &Kernel,
    sites: &[AccessSite],
    outer: &Scope,
    fixed: &[VarId],
) -> Vec<Extent> {
    let Some(first) = sites.first() else {
        return Vec::new();
    };
    let bounds: Vec<Bounds> = sites
        .iter()
        .map(|site| Bounds::new(kernel, &site.scope, outer, fixed))
        .collect();
    let extents = kernel[first.access.array].extents.iter().enumerate();
    extents
        .map(|(axis, whole)| {
            let shorter = |part: &Extent| {
                whole
                    .as_int()
                    .is_none_or(|whole| part.length.as_int() < Some(whole))
            };
            let part = bounded(kernel, sites, &bounds, axis).filter(shorter);
            part.unwrap_or_else(|| Extent {
                base: Expr::int(0),
                stride: 1,
                length: whole.max(&Expr::int(0)),
                runs: None,
            })
        })
        .collect()
}

/// An array's sites in groups that each have a box of bounded size, if there are such. Places that lie at no fixed
/// distance, as the two rows of `a[i, k] * a[j, k]` do, are in different groups. At most one group writes, and no other
/// meets its stores.
pub fn separate_parts(
    kernel: &Kernel,
    sites: &[AccessSite],
    outer: &Scope,
) -> Option<Vec<Vec<AccessSite>>> {
    let ranges = Ranges::new(kernel);
    let is_bounded = |sites: &[AccessSite]| {
        let extents = footprint(kernel, sites, outer, &[]);
        extents
            .iter()
            .all(|extent| ranges.of(&extent.length).high <= MAX_BOUND)
    };
    if is_bounded(sites) {
        return Some(vec![sites.to_vec()]);
    }
    let mut parts: Vec<Vec<AccessSite>> = Vec::new();
    for (position, site) in sites.iter().enumerate() {
        if sites[..position]
            .iter()
            .any(|earlier| earlier.access == site.access)
        {
            continue;
        }
        let alike: Vec<AccessSite> = sites
            .iter()
            .filter(|other| other.access == site.access)
            .cloned()
            .collect();
        (parts.len() <= MAX_PARTS && !site.access.indices.iter().any(Expr::has_load))
            .then_some(())?;
        match parts
            .iter_mut()
            .find(|part| is_bounded(&[&part[..], &alike].concat()))
        {
            Some(part) => part.extend(alike),
            None if is_bounded(&alike) => parts.push(alike),
            None => return None,
        }
    }
    let (written, read): (Vec<_>, Vec<_>) = parts
        .iter()
        .partition(|part| part.iter().any(|site| site.writes));
    let meets_a_store = |load: &AccessSite| {
        let mut stores = sites.iter().filter(|site| site.writes);
        stores.any(|store| {
            Prover(kernel)
                .dependence(store, load, outer, &Relation::All(Vec::new()))
                .is_some()
        })
    };
    let are_apart = written.len() <= 1 && !read.into_iter().flatten().any(meets_a_store);
    (are_apart && parts.len() <= MAX_PARTS).then_some(parts)
}

/// The same as [`footprint`] without the gaps, on each axis where the accesses make short runs that lie far apart. A thread's share of a
/// tile does, if it takes a few vectors that are a block's width apart.
pub fn dense_footprint(
    kernel: &Kernel,
    sites: &[AccessSite],
    outer: &Scope,
    fixed: &[VarId],
) -> Vec<Extent> {
    let bounds: Vec<Bounds> = sites
        .iter()
        .map(|site| Bounds::new(kernel, &site.scope, outer, fixed))
        .collect();
    let whole = footprint(kernel, sites, outer, fixed)
        .into_iter()
        .enumerate();
    whole
        .map(|(axis, extent)| in_runs(&extent, sites, &bounds, axis).unwrap_or(extent))
        .collect()
}

fn in_runs(
    extent: &Extent,
    sites: &[AccessSite],
    bounds: &[Bounds],
    axis: usize,
) -> Option<Extent> {
    let length = extent
        .length
        .as_int()
        .filter(|&length| length <= MAX_LENGTH)?;
    let base = Linear::of(&extent.base);
    let distance = |(site, bounds): (&AccessSite, &Bounds)| {
        // A test at run time must stay in one piece, and `Extent::place` would use the index twice.
        let index =
            Some(&site.access.indices[axis]).filter(|&index| *index == index.unchecked())?;
        Some(bounds.open(index).minus(&base))
    };
    let distances: Vec<Linear> = sites
        .iter()
        .zip(bounds)
        .map(distance)
        .collect::<Option<_>>()?;
    let period = distances[0]
        .terms
        .iter()
        .map(|term| term.1.abs())
        .max()
        .filter(|period| period % extent.stride == 0)?;
    let mut last = 0;
    for (distance, bounds) in distances.iter().zip(bounds) {
        let within = distance.partition(|_, factor| factor % period == 0).1;
        let within = Linear {
            constant: within.constant.rem_euclid(period),
            ..within
        }
        .to_expr();
        bounds
            .lowest(&within)?
            .as_int()
            .filter(|&lowest| lowest >= 0)?;
        last = last.max(bounds.highest(&within)?.as_int()?);
    }
    let run = last / extent.stride + 1;
    let count = (length - 1).checked_mul(extent.stride)? / period + 1;
    let runs = Some(Runs {
        length: run,
        period,
    });
    (last < period / 2 && 2 * run * count <= length).then(|| Extent {
        length: Expr::int(run * count),
        runs,
        ..extent.clone()
    })
}

fn bounded(
    kernel: &Kernel,
    sites: &[AccessSite],
    bounds: &[Bounds],
    axis: usize,
) -> Option<Extent> {
    let indices = || {
        sites
            .iter()
            .map(|site| &site.access.indices[axis])
            .zip(bounds)
    };
    let mut lowest: Vec<Linear> = Vec::new();
    for (index, bounds) in indices() {
        let low = Linear::of(&bounds.lowest(index)?);
        match lowest.iter_mut().find(|known| known.terms == low.terms) {
            Some(known) => known.constant = known.constant.min(low.constant),
            None => lowest.push(low),
        }
    }
    let base = lowest
        .iter()
        .map(Linear::to_expr)
        .reduce(|a, b| a.min(&b))?;
    // The questions are hardest where the bound comes from the axis's own length. Most of an axis is as good as all of it.
    let whole = &kernel[sites[0].access.array].extents[axis];
    let most = match whole.as_int() {
        Some(_) => MAX_LENGTH,
        None => (Ranges::new(kernel).of(whole).high / 2).clamp(0, MAX_LENGTH.into()) as i64,
    };
    let mut stride = 0;
    let mut last = 0;
    for ((index, bounds), site) in indices().zip(sites) {
        let distance = bounds.open(index).minus(&Linear::of(&base));
        stride = Linear::gcd(Linear::gcd(stride, distance.stride()), distance.constant);
        let farthest = bounds
            .highest(&distance.to_expr())
            .and_then(|farthest| farthest.as_int());
        last =
            last.max(farthest.or_else(|| search(kernel, &index.minus(&base), most, &site.scope))?);
    }
    let stride = stride.max(1);
    Some(Extent {
        base,
        stride,
        length: Expr::int(last / stride + 1),
        runs: None,
    })
}

/// The least constant up to `most` that the solver can show `distance` never to pass.
fn search(kernel: &Kernel, distance: &Expr, most: i64, scope: &Scope) -> Option<i64> {
    let within = |limit: i64| Prover(kernel).decide(&distance.le(&Expr::int(limit)), scope);
    within(most).ok()?.then_some(())?;
    let (mut low, mut high) = (0, most);
    while low < high {
        let middle = (low + high) / 2;
        match within(middle) {
            Ok(true) => high = middle,
            Ok(false) => low = middle + 1,
            Err(_) => break,
        }
    }
    Some(high)
}
