//! Feeds one parser mutations of sample inputs, and saves those on which it panics or takes too long.
//!
//! An input that ends in a way not seen before, such as a new message, joins the samples, so the search goes deeper.

mod mutate;
mod seeds;
mod targets;

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use clap::Parser;
use targets::Target;

#[derive(Parser)]
struct Args {
    target: Target,
    /// More files or folders to start from
    samples: Vec<PathBuf>,
    #[arg(long, default_value_t = 300)]
    seconds: u64,
    /// For the random choices [default: a new one]
    #[arg(long)]
    seed: Option<u64>,
    /// The folder for the findings
    #[arg(long, default_value = "target/findings")]
    out: PathBuf,
}

/// An input of a few kilobytes that takes this much processor time or memory is a finding.
const LONGEST: Duration = Duration::from_secs(10);
const MOST_KILOBYTES: i64 = 2 << 20;

/// Where the last panic was, and what it said.
static PANIC: Mutex<(String, String)> = Mutex::new((String::new(), String::new()));
/// The processor time at which the present input was begun.
static BEGUN: Mutex<Duration> = Mutex::new(Duration::ZERO);

/// The processor time and the most kilobytes of memory that this process has used.
fn usage() -> (Duration, i64) {
    let mut usage = std::mem::MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: it writes one `rusage`, and zeros are a valid one too.
    let usage = unsafe {
        libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr());
        usage.assume_init()
    };
    let time = |own: libc::timeval| Duration::new(own.tv_sec as u64, 1000 * own.tv_usec as u32);
    (time(usage.ru_utime) + time(usage.ru_stime), usage.ru_maxrss)
}

/// The outcome of a target without its names and numbers, or else the place of its panic.
fn attempt(target: Target, input: &[u8]) -> Result<String, String> {
    *BEGUN.lock().unwrap() = usage().0;
    let outcome = std::panic::catch_unwind(|| target.read(input)).map_err(|_| PANIC.lock().unwrap().0.clone())?;
    let first = outcome.lines().next().unwrap_or_default();
    Ok(first.split(['`', '"']).step_by(2).flat_map(str::chars).filter(char::is_ascii_alphabetic).take(80).collect())
}

/// Cuts out ever smaller pieces, as long as the panic stays the same.
fn shrink(target: Target, mut input: Vec<u8>, place: &str) -> Vec<u8> {
    let mut tries = 0..1500;
    for length in (0..14).rev().map(|bits| 1 << bits) {
        let mut at = 0;
        while at + length <= input.len() && tries.next().is_some() {
            let shorter = [&input[..at], &input[at + length..]].concat();
            if attempt(target, &shorter).is_err_and(|own| own == place) { input = shorter } else { at += length }
        }
    }
    input
}

fn fuzz(args: &Args) -> std::io::Result<ExitCode> {
    let (target, seed) = (args.target, args.seed.unwrap_or_else(|| fastrand::u64(..)));
    let (mut samples, mut rng) = (seeds::gather(target, &args.samples)?, fastrand::Rng::with_seed(seed));
    let (given, name) = (samples.len(), format!("{target:?}").to_lowercase());
    std::fs::create_dir_all(&args.out)?;
    // An overflow of the stack cannot be caught, so each input is on disk before it is read.
    let present = args.out.join(format!("{name}-last"));
    let last = present.clone();
    std::thread::spawn(move || {
        while usage().0.saturating_sub(*BEGUN.lock().unwrap()) < LONGEST && usage().1 < MOST_KILOBYTES {
            std::thread::sleep(Duration::from_millis(100));
        }
        println!("{} takes too much time or memory", last.display());
        std::process::exit(1);
    });

    let (mut outcomes, mut panics, mut runs, began) = (HashSet::new(), HashSet::new(), 0, Instant::now());
    while began.elapsed().as_secs() < args.seconds {
        // Half of the inputs come straight from a given sample, since those that joined later are mostly refused.
        let among = if rng.bool() { given } else { samples.len() };
        let (own, other) = (&samples[rng.usize(..among)], &samples[rng.usize(..given)]);
        let input = mutate::mutated(&mut rng, own, other, target.is_text());
        std::fs::write(&present, &input)?;
        runs += 1;
        match attempt(target, &input) {
            Ok(outcome) => samples.extend(outcomes.insert(outcome).then_some(input)),
            Err(place) if panics.insert(place.clone()) => {
                let (said, path) = (PANIC.lock().unwrap().1.clone(), args.out.join(format!("{name}-{seed}-{runs}")));
                std::fs::write(&path, if target.is_text() { shrink(target, input, &place) } else { input })?;
                println!("{}: {place}: {}", path.display(), said.lines().next().unwrap_or_default());
            }
            Err(_) => {}
        }
    }
    std::fs::remove_file(present)?;
    let (outcomes, panics, busy) = (outcomes.len(), panics.len(), usage().0.as_secs());
    println!("{name}, seed {seed}: {runs} inputs in {busy} s of processor time, {outcomes} outcomes, {panics} panics");
    Ok(ExitCode::from(u8::from(panics > 0)))
}

fn main() -> std::io::Result<ExitCode> {
    let args = Args::parse();
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        *PANIC.lock().unwrap() = (place, panic.payload_as_str().unwrap_or_default().to_owned());
    }));
    // As deep a stack as the command line has.
    std::thread::Builder::new().stack_size(512 << 20).spawn(move || fuzz(&args))?.join().expect("the fuzzer failed")
}
