//! Runs a range of seeds on several threads, and counts what became of them.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use loopglass::Device;

use super::plans::{self, Taken};
use super::{Outcome, Pair, examine, generate};
use crate::{Failure, STACK_BYTES};

/// A seed that takes longer than this counts as hanging.
const PATIENCE: Duration = Duration::from_secs(180);

/// The words by which the directives of a schedule are counted.
const WORDS: &str = "split count exact reorder collapse fission merge block thread cores lanes unroll shared registers \
                     assume ahead tree atomic scan private decouple tighten normalise distribute cut shift skew interchange \
                     expand shrink snapshot version inline window contract tensor";
/// How long after the deadline the seeds that are in flight may take.
const GRACE: Duration = Duration::from_secs(5);

/// The settings of one run of the fuzzer.
#[derive(Clone)]
pub struct Campaign {
    pub device: Device,
    pub seeds: Range<u64>,
    pub threads: usize,
    /// Keeps to small kernels and schedules, which cost a fraction of the others.
    pub small: bool,
    /// The automatic schedule is tried on the seeds that are multiples of this.
    pub automatic_every: u64,
    /// The same for random plans.
    pub plans_every: u64,
    /// No seed is started after this.
    pub deadline: Option<Instant>,
}

/// How many seeds came to each outcome.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub pairs: u64,
    pub accepted: u64,
    pub bound: u64,
    pub faulted: u64,
    pub automatic: u64,
    pub automatic_bound: u64,
    /// Kernels that were written and not used, because no valid inputs exist at their sizes.
    pub discarded: u64,
    pub directives: u64,
    pub directives_refused: u64,
    pub dependences_confirmed: u64,
    pub dependences_undecided: u64,
}

/// How often one of the automatic scheduler's plans was named, and gave the interpreter's result.
#[derive(Default)]
pub struct PlanCounts {
    /// The nests that had it.
    pub nests: usize,
    /// For each of its knobs, those among them in which it was moved from its default.
    pub knobs: BTreeMap<String, usize>,
}

/// A seed that failed.
pub struct Finding {
    pub seed: u64,
    pub failure: Failure,
    /// A file test that shows it.
    pub text: String,
}

/// The result of a [`Campaign`].
#[derive(Default)]
pub struct Report {
    pub counts: Counts,
    /// For each kind of directive, the pairs that had one and ran a bound loop.
    pub directives: BTreeMap<&'static str, usize>,
    /// By each plan's number and description.
    pub plans: BTreeMap<(i64, String), PlanCounts>,
    /// The seed that took longest, and how long.
    pub slowest: (Duration, u64),
    /// The seeds that were still in flight at the deadline.
    pub unfinished: Vec<u64>,
    pub findings: Vec<Finding>,
}

/// What the threads share.
struct Board {
    seeds: Range<u64>,
    report: Report,
    /// For each thread, its seed and when it took it.
    busy: Vec<Option<(u64, Instant)>>,
}

impl Campaign {
    /// Runs the seeds. A thread that hangs cannot be stopped, so it is left behind.
    pub fn run(&self) -> Report {
        let seeds = self.seeds.clone();
        let busy = vec![None; self.threads];
        let board = Arc::new(Mutex::new(Board {
            seeds,
            report: Report::default(),
            busy,
        }));
        let start = |thread: usize| {
            let campaign = self.clone();
            let board = board.clone();
            let worker = std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn(move || campaign.work(thread, &board));
            Some(worker.expect("a thread can be started"))
        };
        let mut workers: Vec<_> = (0..self.threads).map(start).collect();
        while workers.iter().any(Option::is_some) {
            std::thread::sleep(Duration::from_millis(20));
            for (thread, worker) in workers.iter_mut().enumerate() {
                let joined = worker
                    .take_if(|worker| worker.is_finished())
                    .map(|worker| worker.join());
                assert!(
                    joined.is_none_or(|joined| joined.is_ok()),
                    "the generator itself has panicked"
                );
                let Board { report, busy, .. } = &mut *lock(&board);
                if let Some((seed, _)) =
                    busy[thread].filter(|(_, since)| since.elapsed() > PATIENCE)
                    && worker.take().is_some()
                {
                    let failure =
                        Failure::new("no end", format!("it ran for more than {PATIENCE:?}"));
                    report.findings.push(Finding {
                        seed,
                        failure,
                        text: String::new(),
                    });
                } else if self
                    .deadline
                    .is_some_and(|deadline| deadline.elapsed() > GRACE)
                    && worker.take().is_some()
                {
                    report.unfinished.extend(busy[thread].map(|(seed, _)| seed));
                }
            }
        }
        let mut report = std::mem::take(&mut lock(&board).report);
        report.findings.sort_by_key(|finding| finding.seed);
        report
    }

    /// Runs a seed's kernel under random plans, and gives those if it ran to the right result.
    fn try_plans(&self, seed: u64) -> Result<Vec<Taken>, (Failure, String)> {
        let Some(planned) = plans::generate(seed, self.device, self.small)? else {
            return Ok(Vec::new());
        };
        match examine(&planned.text, self.device) {
            Ok(Outcome::Agreed { .. }) => Ok(planned.plans),
            Ok(_) => Ok(Vec::new()),
            Err(failure) => Err((failure, planned.text)),
        }
    }

    fn work(&self, thread: usize, board: &Mutex<Board>) {
        let next = || {
            let mut board = lock(board);
            let has_time = self
                .deadline
                .is_none_or(|deadline| Instant::now() < deadline);
            let seed = if has_time { board.seeds.next() } else { None };
            board.busy[thread] = seed.map(|seed| (seed, Instant::now()));
            seed
        };
        while let Some(seed) = next() {
            let start = Instant::now();
            let mut counts = Counts {
                pairs: 1,
                ..Counts::default()
            };
            let Pair {
                scheduled,
                automatic,
            } = generate(seed, self.device, self.small, &mut counts);
            let written = examine(&scheduled, self.device);
            let made = seed
                .is_multiple_of(self.automatic_every)
                .then(|| examine(&automatic, self.device));
            let planned = seed
                .is_multiple_of(self.plans_every)
                .then(|| self.try_plans(seed));
            let is_bound =
                |outcome: &Result<_, _>| matches!(outcome, Ok(Outcome::Agreed { bound: true }));
            counts.accepted =
                matches!(written, Ok(Outcome::Agreed { .. } | Outcome::Faulted)).into();
            counts.faulted = matches!(written, Ok(Outcome::Faulted)).into();
            counts.bound = is_bound(&written).into();
            counts.automatic = made.is_some().into();
            counts.automatic_bound = made.iter().any(is_bound).into();

            let report = &mut lock(board).report;
            report.counts.add(counts);
            report.slowest = report.slowest.max((start.elapsed(), seed));
            let schedule = scheduled.rsplit("schedule plan").next().unwrap_or_default();
            for word in WORDS
                .split(' ')
                .filter(|word| counts.bound > 0 && schedule.contains(word))
            {
                *report.directives.entry(word).or_default() += 1;
            }
            match planned {
                Some(Ok(plans)) => plans.into_iter().for_each(|plan| report.count(plan)),
                Some(Err((failure, text))) => report.findings.push(Finding {
                    seed,
                    failure,
                    text,
                }),
                None => {}
            }
            for (text, outcome) in [(scheduled, Some(written)), (automatic, made)] {
                report
                    .findings
                    .extend(outcome.and_then(Result::err).map(|failure| Finding {
                        seed,
                        failure,
                        text,
                    }));
            }
        }
    }
}

impl Report {
    fn count(&mut self, plan: Taken) {
        let counts = self
            .plans
            .entry((plan.number, plan.description))
            .or_default();
        counts.nests += 1;
        for (knob, is_moved) in plan.knobs {
            *counts.knobs.entry(knob).or_default() += usize::from(is_moved);
        }
    }

    /// The findings by their kind of failure.
    pub fn kinds(&self) -> BTreeMap<&str, Vec<&Finding>> {
        let mut kinds: BTreeMap<&str, Vec<&Finding>> = BTreeMap::new();
        self.findings.iter().for_each(|finding| {
            kinds
                .entry(&finding.failure.kind)
                .or_default()
                .push(finding)
        });
        kinds
    }
}

fn lock(board: &Mutex<Board>) -> std::sync::MutexGuard<'_, Board> {
    board
        .lock()
        .expect("nothing panics while it holds the lock")
}

impl Counts {
    fn add(&mut self, other: Counts) {
        self.pairs += other.pairs;
        self.accepted += other.accepted;
        self.bound += other.bound;
        self.faulted += other.faulted;
        self.automatic += other.automatic;
        self.automatic_bound += other.automatic_bound;
        self.discarded += other.discarded;
        self.directives += other.directives;
        self.directives_refused += other.directives_refused;
        self.dependences_confirmed += other.dependences_confirmed;
        self.dependences_undecided += other.dependences_undecided;
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = &self.counts;
        let share = |part: u64, whole: u64| {
            format!("{part} ({:.1}%)", 100.0 * part as f64 / whole.max(1) as f64)
        };
        let of_pairs = |part| share(part, counts.pairs);
        writeln!(
            f,
            "pairs       {}; {} more kernels had no valid inputs",
            counts.pairs, counts.discarded
        )?;
        writeln!(
            f,
            "accepted    {}, of which {} gave the interpreter's error",
            of_pairs(counts.accepted),
            counts.faulted
        )?;
        writeln!(
            f,
            "bound       {} ran a bound loop for two iterations or more",
            of_pairs(counts.bound)
        )?;
        let kinds: Vec<String> = self
            .directives
            .iter()
            .map(|(word, pairs)| format!("{word} {pairs}"))
            .collect();
        writeln!(f, "            with {}", kinds.join(", "))?;
        writeln!(
            f,
            "automatic   {} more runs, of which {} did so",
            counts.automatic,
            share(counts.automatic_bound, counts.automatic)
        )?;
        for ((number, description), plan) in &self.plans {
            let knobs = plan
                .knobs
                .iter()
                .map(|(knob, moved)| format!(", {knob} {moved}"));
            let knobs = knobs.collect::<String>().replacen(", ", "; moved ", 1);
            writeln!(f, "PLAN={number:<6} {} as {description}{knobs}", plan.nests)?;
        }
        let refused = share(counts.directives_refused, counts.directives);
        writeln!(
            f,
            "directives  {} were tried, and {refused} refused",
            counts.directives
        )?;
        writeln!(
            f,
            "dependences {} confirmed, {} not replayed",
            counts.dependences_confirmed, counts.dependences_undecided
        )?;
        writeln!(
            f,
            "slowest     seed {}, {:.1} s",
            self.slowest.1,
            self.slowest.0.as_secs_f64()
        )?;
        if !self.unfinished.is_empty() {
            writeln!(f, "unfinished  seeds {:?}", self.unfinished)?;
        }
        write!(f, "failures    {}", self.findings.len())?;
        self.kinds().iter().try_for_each(|(kind, all)| {
            write!(
                f,
                "\n{:>10}  {kind}, first in seed {}",
                all.len(),
                all[0].seed
            )
        })
    }
}
