//! The data of the occupancy curves and of the roofline.

use super::model::{Bar, Block, Curve, Page, Point};
use crate::arch::{Arch, Limits};
use crate::occupancy::{Usage, blocks_per_sm};
use crate::profiles::Unit;
use crate::report::{Kernel, Kind};

/// The block size that curves are drawn for when nothing gives one.
const ASSUMED_BLOCK: u64 = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Axis {
    Threads,
    Registers,
    Shared,
}

/// All that a curve depends on. The figure along its axis is 0.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct CurveKey {
    axis: Axis,
    arch: Arch,
    usage: [u64; 4],
    /// The launch bound along the axis of threads; along the others, whether the block size is known.
    bound: u64,
}

/// The three occupancy curves of a kernel, with its place on each. Empty if its figures do not allow them.
pub(super) fn curves(page: &mut Page, kernel: &Kernel) -> Vec<(usize, u64)> {
    let arch = kernel.target();
    let (Kind::Kernel, Some(arch), Some(registers), Some(shared)) =
        (kernel.kind, arch, kernel.registers, kernel.shared_bytes)
    else {
        return vec![];
    };
    let Some(limits) = arch.limits() else { return vec![] };
    let known = kernel.block_threads.or(kernel.occupancy.as_ref().map(|occupancy| occupancy.block_threads));
    let threads = known.unwrap_or(ASSUMED_BLOCK.min(kernel.max_threads.unwrap_or(ASSUMED_BLOCK)));
    let own = [
        threads,
        registers,
        shared.saturating_add(kernel.dynamic_shared_bytes.unwrap_or(0)),
        kernel.barriers.unwrap_or(1),
    ];
    let along = |axis: Axis| {
        let mut usage = own;
        usage[axis as usize] = 0;
        let bound = if axis == Axis::Threads { kernel.launch_bound.unwrap_or(1024) } else { known.is_some().into() };
        (page.curves.position(CurveKey { axis, arch, usage, bound }, |key| curve(key, &limits)), own[axis as usize])
    };
    [Axis::Threads, Axis::Registers, Axis::Shared].map(along).to_vec()
}

fn curve(&CurveKey { axis, usage, bound, .. }: &CurveKey, limits: &Limits) -> Curve {
    let given = format!("{}{} threads a block", if bound == 0 { "assuming " } else { "" }, usage[0]);
    let limit = if bound < 1024 { format!(", launch bound {bound}") } else { String::new() };
    // A resource is allocated in steps, so occupancy changes only just past a multiple of the step.
    let (title, unit, step, end, given) = match axis {
        Axis::Threads => ("Occupancy by block size", "threads", 32, 1024, format!("{} registers{limit}", usage[1])),
        Axis::Registers => ("Occupancy by registers", "registers", 8, 255, given),
        Axis::Shared => ("Occupancy by shared memory", "bytes", limits.shared_unit, limits.shared_per_block, given),
    };
    let at = |position: u64| {
        let mut usage = usage;
        usage[axis as usize] = position;
        let [threads, registers, shared_bytes, barriers] = usage;
        let blocks = blocks_per_sm(limits, Usage { threads, registers, shared_bytes, barriers });
        let warps = if axis == Axis::Threads && threads > bound.next_multiple_of(32) {
            0
        } else {
            blocks * threads.div_ceil(32)
        };
        (position, (1000.0 * warps as f64 / limits.warps as f64).round() / 10.0)
    };
    let first = (axis == Axis::Shared).then_some(0);
    let mut points: Vec<(u64, f64)> = first.into_iter().chain((1..=end).step_by(step as usize)).map(at).collect();
    points.dedup_by_key(|point| point.1);
    Curve { title, given, unit, points, end }
}

/// One kernel's rates, for a roofline.
pub(super) struct Rates {
    pub label: String,
    pub bytes: f64,
    pub flops: f64,
}

/// Each kernel's bandwidth against the device's, and the roofline of those that do arithmetic.
pub(super) fn against_peaks(
    rates: &[Rates],
    bandwidth: Option<f64>,
    flops: [Option<f64>; 2],
    title: &str,
) -> Vec<Block> {
    let peak = |rate| Bar::new("peak", rate, Unit::BytesPerSecond);
    let bars: Vec<Bar> = rates.iter().map(|own| Bar::new(&own.label, own.bytes, Unit::BytesPerSecond)).collect();
    let mut blocks = Vec::from_iter((!bars.is_empty()).then(|| Block::Bars {
        title: title.into(),
        bars,
        limit: bandwidth.map(peak),
    }));
    let point = |own: &Rates| Point {
        label: own.label.clone(),
        intensity: own.flops / own.bytes,
        rate: own.flops,
        text: Unit::Flops.show(own.flops),
    };
    let points: Vec<Point> = rates.iter().filter(|own| own.flops > 0.0 && own.bytes > 0.0).map(point).collect();
    let ceilings = ["f32", "f64"]
        .into_iter()
        .zip(flops)
        .filter_map(|(ty, rate)| Some(Bar::new(ty, rate.filter(|&r| r > 0.0)?, Unit::Flops)));
    let ceilings: Vec<Bar> = ceilings.collect();
    if let Some(bandwidth) = bandwidth.filter(|&rate| rate > 0.0 && !points.is_empty() && !ceilings.is_empty()) {
        blocks.push(Block::Roofline { bandwidth: peak(bandwidth), ceilings, points });
    }
    blocks
}
