//! How many blocks of a kernel fit on a multiprocessor, what stops more, and where the next steps lie.
//!
//! The answers are those of `cudaOccupancyMaxActiveBlocksPerMultiprocessor` with the default cache configuration,
//! for a host that opts in to large dynamic shared memory, unless the kernel states its own limit.
//! Clusters are not modelled.

use crate::arch::{Arch, Limits};
use crate::report::{Kernel, Kind, Occupancy, Step};

const WARP: u64 = 32;
const MAX_BLOCK: u64 = 1024;
const MAX_REGISTERS: u64 = 255;
const REGISTER_FILE: u64 = 64 * 1024;
/// A warp's registers are allocated in multiples of this.
const REGISTER_UNIT: u64 = 256;

/// What one block takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub threads: u64,
    pub registers: u64,
    /// Static and dynamic together, without the reserved bytes.
    pub shared_bytes: u64,
    pub barriers: u64,
}

/// The largest block that can launch with this many registers a thread.
fn max_threads(limits: &Limits, registers: u64) -> u64 {
    if registers > MAX_REGISTERS {
        return 0;
    }
    // A launch is admitted as if its warps were spread over four schedulers, even on sm_60, which has two.
    let warps = limits.registers_per_block / registers_per_warp(registers) / 4 * 4;
    (warps * WARP).min(MAX_BLOCK)
}

fn registers_per_warp(registers: u64) -> u64 {
    (registers.clamp(1, MAX_REGISTERS) * WARP).next_multiple_of(REGISTER_UNIT)
}

/// The blocks that the registers alone would allow.
fn by_registers(limits: &Limits, threads: u64, registers: u64) -> u64 {
    if threads.min(MAX_BLOCK) > max_threads(limits, registers) {
        return 0;
    }
    let warps = REGISTER_FILE / limits.schedulers / registers_per_warp(registers) * limits.schedulers;
    warps / threads.div_ceil(WARP).max(1)
}

/// The most shared memory that a block may have for `blocks` of them to fit.
fn most_shared(limits: &Limits, blocks: u64) -> Option<u64> {
    let allocated = limits.shared_bytes.checked_div(blocks)? / limits.shared_unit * limits.shared_unit;
    Some(allocated.checked_sub(limits.shared_reserved)?.min(limits.shared_per_block))
}

/// The blocks that each resource alone would allow.
fn allowances(limits: &Limits, usage: Usage) -> [(&'static str, u64); 5] {
    let warps = usage.threads.div_ceil(WARP).max(1);
    let by_shared = if usage.shared_bytes > limits.shared_per_block {
        0
    } else {
        let allocated = (usage.shared_bytes + limits.shared_reserved).next_multiple_of(limits.shared_unit);
        limits.shared_bytes.checked_div(allocated).unwrap_or(u64::MAX)
    };
    [
        ("registers", by_registers(limits, usage.threads, usage.registers)),
        ("shared", by_shared),
        if usage.threads > MAX_BLOCK { ("block_size", 0) } else { ("warps", limits.warps / warps) },
        ("blocks", limits.blocks),
        ("barriers", limits.barriers.and_then(|all| all.checked_div(usage.barriers)).unwrap_or(u64::MAX)),
    ]
}

/// The number of blocks that are resident at once.
pub fn blocks_per_sm(limits: &Limits, usage: Usage) -> u64 {
    allowances(limits, usage).iter().fold(u64::MAX, |least, &(_, blocks)| least.min(blocks))
}

/// Occupancy, with its limits and the steps on either side.
pub fn occupancy(limits: &Limits, usage: Usage) -> Occupancy {
    let blocks = blocks_per_sm(limits, usage);
    let warps = usage.threads.div_ceil(WARP);
    let fraction = |usage| (blocks_per_sm(limits, usage) * warps) as f64 / limits.warps as f64;
    let limited_by: Vec<String> =
        allowances(limits, usage).iter().filter(|a| a.1 == blocks).map(|a| a.0.to_owned()).collect();

    let too_many_registers = |wanted| first(MAX_REGISTERS, |count| by_registers(limits, usage.threads, count) < wanted);
    let with = |registers: Option<u64>, shared: Option<u64>| Usage {
        registers: registers.unwrap_or(usage.registers),
        shared_bytes: shared.unwrap_or(usage.shared_bytes),
        ..usage
    };

    let registers = too_many_registers(blocks + 1).and_then(|r| r.checked_sub(1)).filter(|&r| r < usage.registers);
    let shared = most_shared(limits, blocks + 1).filter(|&s| s < usage.shared_bytes);
    let step_up = (blocks_per_sm(limits, with(registers, shared)) > blocks).then(|| Step {
        registers,
        shared_bytes: shared,
        fraction: fraction(with(registers, shared)),
    });

    let (registers, shared) = (too_many_registers(blocks), most_shared(limits, blocks).map(|bytes| bytes + 1));
    let step_down = (registers.is_some() || shared.is_some()).then(|| Step {
        registers,
        shared_bytes: shared,
        fraction: fraction(if registers.is_some() { with(registers, None) } else { with(None, shared) }),
    });

    Occupancy {
        block_threads: usage.threads,
        blocks_per_sm: blocks,
        warps_per_sm: blocks * warps,
        fraction: fraction(usage),
        limited_by,
        step_up,
        step_down,
    }
}

/// The least value up to `most` for which `holds`, which once true stays true.
fn first(most: u64, holds: impl Fn(u64) -> bool) -> Option<u64> {
    let (mut low, mut high) = (0, most + 1);
    while low < high {
        let middle = (low + high) / 2;
        if holds(middle) { high = middle } else { low = middle + 1 }
    }
    (low <= most).then_some(low)
}

/// What the user says about the launch. It overrides what the input says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    pub block_threads: Option<u64>,
    pub dynamic_shared_bytes: Option<u64>,
}

/// Fills in a kernel's `max_threads` and `occupancy`, as far as its figures allow.
///
/// The block size is that of `launch`, else the kernel's own, else its launch bound.
pub fn derive(kernel: &mut Kernel, launch: Launch) {
    let limits = kernel.target().and_then(Arch::limits);
    let (Kind::Kernel, Some(limits), Some(registers)) = (kernel.kind, limits, kernel.registers) else { return };
    let most = max_threads(&limits, registers).min(kernel.launch_bound.unwrap_or(MAX_BLOCK));
    kernel.max_threads.get_or_insert(most);
    kernel.dynamic_shared_bytes = launch.dynamic_shared_bytes.or(kernel.dynamic_shared_bytes);

    let saved = kernel.occupancy.as_ref().map(|o| o.block_threads);
    let threads = launch.block_threads.or(saved).or(kernel.block_threads).or(kernel.launch_bound);
    let (Some(threads @ 1..), Some(shared)) = (threads, kernel.shared_bytes) else { return };
    let shared_bytes = shared.saturating_add(kernel.dynamic_shared_bytes.unwrap_or(0));
    kernel.occupancy = Some(if threads > kernel.launch_bound.unwrap_or(MAX_BLOCK) {
        Occupancy { block_threads: threads, limited_by: vec!["block_size".into()], ..Occupancy::default() }
    } else if kernel.max_dynamic_shared_bytes.is_some_and(|most| kernel.dynamic_shared_bytes > Some(most)) {
        Occupancy { block_threads: threads, limited_by: vec!["shared".into()], ..Occupancy::default() }
    } else {
        occupancy(&limits, Usage { threads, registers, shared_bytes, barriers: kernel.barriers.unwrap_or(1) })
    });
}
