//! `loopglass bench`: variants side by side, against the device's ceilings.

use loopglass_inspect::render::grid::{Content, Grid};
use loopglass_inspect::{Report, html};
use serde::Serialize;

use super::select::{self, Selectors};
use super::{io, units};
use crate::{Bench, BenchOptions, Ceilings, Device, Error, Kernel, LaunchRecord, Result, Spread, Status, Variant};

/// Time variants side by side. Commas in --schedule, --case and values make a grid
#[derive(clap::Args)]
#[command(mut_arg("schedule", |arg| arg.help("Schedules, auto among them [default: the file's for the device, and auto]")))]
pub struct Args {
    #[command(flatten)]
    select: Selectors,
    #[arg(long, short, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// The largest error that a result may have, as a share of the largest expected value
    #[arg(long, value_parser = select::tolerance)]
    tolerance: Option<f64>,
    /// Do not compare results with the reference
    #[arg(long, conflicts_with = "tolerance")]
    no_verify: bool,
    /// Do not measure the device's ceilings
    #[arg(long)]
    no_ceilings: bool,
    /// Leave small arrays in the caches between calls
    #[arg(long)]
    warm: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
    Markdown,
    Html,
}

pub fn run(args: Args) -> Result<Status> {
    let (kernel, device) = (args.select.unscheduled()?, args.select.device());
    let options = BenchOptions { verify: !args.no_verify, tolerance: args.tolerance, warm: args.warm };
    let mut bench = Bench::new(device, options)?;
    let assignments = args.select.assignments()?;
    let schedules = args.schedules(&kernel, device, &assignments)?;
    let cases: Vec<Option<&str>> =
        args.select.case.as_ref().map_or(vec![None], |names| names.split(',').map(Some).collect());
    cases.iter().flatten().try_for_each(|case| kernel.find_case(case).map(drop))?;

    let points = grid(&assignments);
    let is_alone = cases.len() * points.len() * schedules.len() == 1;
    let mut status = Status::Done;
    let mut complain = |what: String, error: Error| {
        if !is_alone {
            io::note(format!("{what} was not measured:"));
        }
        io::note(error.render(io::colour_notes()));
        status = if status == Status::Done { error.status() } else { status };
    };
    let kernels: Vec<Kernel> = schedules.iter().map(|name| kernel.with_schedule(name)).collect::<Result<_>>()?;
    for (case, values) in cases.iter().flat_map(|case| points.iter().map(move |values| (*case, values))) {
        let label = |case: Option<&str>| {
            let values = values.iter().map(|(name, value)| format!("{name}={value}"));
            case.map(str::to_owned).into_iter().chain(values).collect::<Vec<_>>().join(" ")
        };
        let completed = args.select.given(&kernel, values).and_then(|given| kernel.complete(case, given));
        let measured = completed.and_then(|completed| {
            let label = label(completed.case.as_deref());
            Ok((bench.measure(&kernels, &completed.inputs, &label)?, label))
        });
        match measured {
            Ok((errors, label)) => {
                errors
                    .into_iter()
                    .for_each(|(at, error)| complain(format!("{} {label}", schedules[at]).trim().to_owned(), error));
            }
            Err(error) => complain(format!("{} {}", kernel.name(), label(case)).trim().to_owned(), error),
        }
    }
    if bench.variants.is_empty() {
        return Ok(status);
    }
    if let Some(Err(error)) = (!args.no_ceilings).then(|| bench.measure_ceilings()) {
        io::note(format!("note: the device's ceilings could not be measured: {error}"));
    }
    io::output(render(&bench, args.format))?;
    for variant in &bench.variants {
        for wrong in variant.verification.iter().flat_map(|own| &own.outputs).filter(|output| !output.passed()) {
            io::note(format!("error: {} is wrong: {wrong}", variant.name()));
            status = Status::Failed;
        }
    }
    Ok(status)
}

impl Args {
    /// By default, every schedule for the device that has each `tune` parameter that is set.
    fn schedules(&self, kernel: &Kernel, device: Device, assignments: &[(&str, &str)]) -> Result<Vec<String>> {
        if let Some(names) = &self.select.schedule {
            return Ok(names.split(',').map(str::to_owned).collect());
        }
        let written = || kernel.schedules().filter(|block| block.device == device.kind());
        if let Some(other) = kernel.schedules().next().filter(|_| device == Device::Cpu && written().next().is_none()) {
            io::note(format!("note: `{0}` is for a GPU; --schedule {0},auto times it on the CPU too", other.name));
        }
        let has = |block: &loopglass_syntax::ScheduleBlock, name: &str| block.tunables.iter().any(|own| &**own == name);
        let set: Vec<&str> =
            assignments.iter().map(|(name, _)| *name).filter(|name| written().any(|block| has(block, name))).collect();
        let mut names: Vec<String> = written()
            .filter(|block| set.iter().all(|name| has(block, name)))
            .map(|block| block.name.to_string())
            .collect();
        if set.is_empty() && !names.iter().any(|name| name == "auto") {
            names.push("auto".to_owned());
        }
        if names.is_empty() {
            return Err(Error::refused(format!("no one schedule has all of the `tune` parameters {}", set.join(", "))));
        }
        Ok(names)
    }
}

/// Every way to pick one of each name's values. A file whose name holds a comma is one value.
fn grid<'a>(assignments: &[(&'a str, &'a str)]) -> Vec<Vec<(&'a str, &'a str)>> {
    assignments.iter().fold(vec![Vec::new()], |points, &(name, values)| {
        let values: Vec<&str> =
            if std::path::Path::new(values).is_file() { vec![values] } else { values.split(',').collect() };
        points
            .iter()
            .flat_map(|point| values.iter().map(|value| [point.as_slice(), &[(name, *value)]].concat()))
            .collect()
    })
}

/// A benchmark with at least one variant, as text and as Markdown.
pub fn bench_tables(bench: &Bench) -> (String, String) {
    (render(bench, Format::Table), render(bench, Format::Markdown))
}

fn render(bench: &Bench, format: Format) -> String {
    let (variants, launches, notes) = (variants(bench, format == Format::Csv), launches(bench), notes(bench));
    let grids = || [&variants].into_iter().chain(&launches);
    let title = format!("{} on {}", bench.variants[0].kernel, bench.model);
    match format {
        Format::Json => json(bench),
        Format::Csv => variants.csv(),
        Format::Table => {
            format!(
                "{title}\n\n{}{}\n",
                grids().map(|grid| grid.terminal(None) + "\n").collect::<String>(),
                notes.join("\n")
            )
        }
        Format::Markdown => grids().map(|grid| grid.markdown() + "\n").collect::<String>() + &notes.join(" ") + "\n",
        Format::Html => page(bench, notes),
    }
}

fn page(bench: &Bench, notes: Vec<String>) -> String {
    let launch = |launch: &LaunchRecord| {
        let each = launch.seconds.map_or(String::new(), |seconds| format!(" of {}", units::time(seconds)));
        (
            format!("{} ({})", launch.name, launch.role()),
            format!("{} × grid {}{each}", launch.calls, units::shape(launch.grid)),
        )
    };
    let varies = bench.variants.iter().any(|variant| variant.inputs != bench.variants[0].inputs);
    let variants = bench.variants.iter().map(|variant| html::Variant {
        name: if varies { format!("{}, {}", variant.schedule, variant.inputs) } else { variant.schedule.clone() },
        seconds: [variant.seconds.median, variant.seconds.min, variant.seconds.max],
        bytes: variant.counts.bytes(),
        flops: variant.counts.flops(),
        result: variant.verification.as_ref().map(|own| (own.verdict(), own.passed())),
        launches: variant.launches.iter().map(launch).collect(),
        kernel: variant.main_function(),
        generated: variant.generated.as_deref(),
    });
    let (first, Ceilings { bytes, f32_flops, f64_flops }) = (&bench.variants[0], bench.ceilings);
    let device = if varies || first.inputs.is_empty() {
        bench.model.clone()
    } else {
        format!("{}, on {}", first.inputs, bench.model)
    };
    let ceilings = html::Ceilings { bytes, flops: [f32_flops, f64_flops] };
    html::bench(&first.kernel, &device, &variants.collect::<Vec<_>>(), &ceilings, notes)
}

/// The kernel report, with the ceilings and a record of each variant added.
fn json(bench: &Bench) -> String {
    #[derive(Serialize)]
    struct Page<'a> {
        #[serde(flatten)]
        report: Report,
        ceilings: Ceilings,
        variants: Vec<Record<'a>>,
    }
    #[derive(Serialize)]
    struct Record<'a> {
        name: String,
        schedule: &'a str,
        inputs: &'a str,
        seconds: Spread,
        cold: bool,
        result: Option<String>,
        throttled_by: Option<&'a [&'static str]>,
    }
    let variants = bench.variants.iter().map(|variant| Record {
        name: variant.name(),
        schedule: &variant.schedule,
        inputs: &variant.inputs,
        seconds: variant.seconds,
        cold: variant.cold,
        result: variant.verification.as_ref().map(|verification| verification.verdict()),
        throttled_by: variant.clocks.as_ref().map(|clocks| clocks.throttled_by.as_slice()),
    });
    let page = Page { report: bench.report(), ceilings: bench.ceilings, variants: variants.collect() };
    serde_json::to_string_pretty(&page).expect("a report has only string keys") + "\n"
}

/// One row for each variant. For programs, figures are in base units and in full.
fn variants(bench: &Bench, for_programs: bool) -> Grid {
    let titles = match for_programs {
        true => [
            "time_median",
            "time_min",
            "time_max",
            "bandwidth",
            "bandwidth_share",
            "flop_rate",
            "flop_share",
            "registers",
            "spill_bytes",
            "occupancy",
        ],
        false => ["median", "min", "max", "GB/s", "of peak", "GFLOP/s", "of peak", "registers", "spills", "occupancy"],
    };
    let numbers = titles.map(|title| (title, Content::Number));
    let mut grid = Grid::new(
        [("schedule", Content::Name), ("inputs", Content::Name)]
            .into_iter()
            .chain(numbers)
            .chain([("result", Content::Text)]),
    );
    let cell = |value: Option<f64>, shown: fn(f64) -> String| {
        value.map_or(String::new(), |value| if for_programs { value.to_string() } else { shown(value) })
    };
    let (giga, percent) = (|rate| units::rounded(rate / 1e9), |share| format!("{:.0}%", 100.0 * share));
    for variant in &bench.variants {
        let (Spread { median, min, max, .. }, function) = (variant.seconds, variant.main_function());
        let spills = function.and_then(|function| Some(function.spill_store_bytes? + function.spill_load_bytes?));
        grid.row(vec![
            variant.schedule.clone(),
            variant.inputs.clone(),
            cell(Some(median), units::time),
            cell(Some(min), units::time),
            cell(Some(max), units::time),
            cell(Some(variant.bytes_per_second()), giga),
            cell(variant.bandwidth_share(&bench.ceilings), percent),
            cell(variant.flops_per_second().filter(|&rate| for_programs || rate > 0.0), giga),
            cell(variant.flop_share(&bench.ceilings), percent),
            function.and_then(|function| function.registers).map_or(String::new(), |count| count.to_string()),
            spills.map_or(String::new(), |bytes| bytes.to_string()),
            cell(function.and_then(|function| Some(function.occupancy.as_ref()?.fraction)), percent),
            variant.verification.as_ref().map_or(String::new(), |verification| verification.verdict()),
        ]);
    }
    if for_programs { grid } else { grid.without_empty_columns() }
}

/// One row for each launch, if some variant has several.
fn launches(bench: &Bench) -> Option<Grid> {
    let several = |variant: &Variant| variant.launches.iter().map(|launch| launch.calls).sum::<u64>() > 1;
    let names = ["schedule", "inputs", "launch"].map(|title| (title, Content::Name));
    let mut grid = Grid::new(
        names.into_iter().chain(["calls", "each", "grid", "block", "registers"].map(|title| (title, Content::Number))),
    );
    for (variant, launch) in
        bench.variants.iter().flat_map(|variant| variant.launches.iter().map(move |launch| (variant, launch)))
    {
        let on_gpu = |text: String| if launch.resources.is_some() { text } else { String::new() };
        grid.row(vec![
            variant.schedule.clone(),
            variant.inputs.clone(),
            format!("{} ({})", launch.name, launch.role()),
            launch.calls.to_string(),
            launch.seconds.map_or(String::new(), units::time),
            units::shape(launch.grid),
            on_gpu(units::shape(launch.block)),
            launch.resources.map_or(String::new(), |resources| resources.registers.to_string()),
        ]);
    }
    bench.variants.iter().any(several).then(|| grid.without_empty_columns())
}

fn notes(bench: &Bench) -> Vec<String> {
    let Ceilings { bytes, f32_flops, f64_flops } = bench.ceilings;
    let peaks = [(bytes, "GB/s"), (f32_flops, "GFLOP/s in f32"), (f64_flops, "GFLOP/s in f64")];
    let peaks: Vec<String> =
        peaks.iter().filter_map(|(rate, unit)| Some(format!("{} {unit}", units::rounded((*rate)? / 1e9)))).collect();
    let mut notes = Vec::from_iter((!peaks.is_empty()).then(|| format!("Measured peaks: {}.", peaks.join(", "))));
    for variant in &bench.variants {
        let reference =
            variant.verification.as_ref().map(|own| format!("Results are compared with {}.", own.reference));
        let cold = variant.cold.then(|| "Small arrays are pushed out of the caches before each call.".to_owned());
        let clocks = variant.clocks.as_ref().map(|clocks| {
            let (core, memory) = (clocks.core_mhz, clocks.memory_mhz);
            match clocks.throttled_by.as_slice() {
                [] => format!("Clocks: {core} MHz, memory {memory} MHz, not throttled."),
                reasons => format!("{} ran at {core} MHz, throttled by {}.", variant.name(), reasons.join(" and ")),
            }
        });
        for note in [reference, cold, clocks].into_iter().flatten() {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
    }
    notes
}
