//! Runs a range of seeds on several threads, and counts what became of them.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use loopglass::Device;

use super::{Outcome, examine, generate, shrink};
use crate::{Failure, STACK_BYTES};

/// A seed that takes longer than this counts as hanging.
const PATIENCE: Duration = Duration::from_secs(180);

/// The words by which the directives of a schedule are counted.
const WORDS: &str = "split count exact reorder collapse fission merge block thread cores lanes unroll shared registers \
                     ahead tree atomic scan";
/// How long after the deadline the seeds that are under way may take.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Campaign {
    pub device: Device,
    pub seeds: Range<u64>,
    pub threads: usize,
    /// Of each kind of failure, this many are shrunk and kept.
    pub kept: usize,
    /// No seed is started after this, and shrinking stops.
    pub deadline: Option<Instant>,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub pairs: u64,
    pub accepted: u64,
    pub bound: u64,
    pub faulted: u64,
    pub automatic_bound: u64,
    /// Kernels that were written and not used, because no valid inputs exist at their sizes.
    pub discarded: u64,
    pub directives: u64,
    pub directives_refused: u64,
    pub clashes_confirmed: u64,
    pub clashes_undecided: u64,
}

pub struct Finding {
    pub seed: u64,
    pub failure: Failure,
    /// A file test that shows it.
    pub text: String,
}

#[derive(Default)]
pub struct Report {
    pub counts: Counts,
    /// For each kind of directive, the pairs that had one and ran a bound loop.
    pub directives: BTreeMap<&'static str, usize>,
    /// The seed that took longest, and how long.
    pub slowest: (Duration, u64),
    /// The seeds that were still under way at the deadline.
    pub unfinished: Vec<u64>,
    /// How often each kind of failure was met.
    pub failures: BTreeMap<String, usize>,
}

/// What the threads share.
struct Board {
    seeds: Range<u64>,
    report: Report,
    findings: Vec<Finding>,
    /// For each thread, its seed and when it took it. Shrinking has no time limit.
    busy: Vec<Option<(u64, Instant)>>,
}

impl Campaign {
    /// Runs the seeds, and tells `found` of each failure that is kept.
    pub fn run(&self, mut found: impl FnMut(Finding)) -> Report {
        let (seeds, busy) = (self.seeds.clone(), vec![None; self.threads]);
        let board = Arc::new(Mutex::new(Board { seeds, report: Report::default(), findings: Vec::new(), busy }));
        let start = |thread: usize| {
            let (campaign, board) = (self.clone(), board.clone());
            let worker =
                std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || campaign.work(thread, &board));
            Some(worker.expect("a thread can be started"))
        };
        let mut workers: Vec<_> = (0..self.threads).map(start).collect();
        loop {
            std::thread::sleep(Duration::from_millis(20));
            for worker in &mut workers {
                let joined = worker.take_if(|worker| worker.is_finished()).map(|worker| worker.join());
                assert!(joined.is_none_or(|joined| joined.is_ok()), "the generator itself has panicked");
            }
            let mut board = lock(&board);
            for (thread, worker) in workers.iter_mut().enumerate() {
                // A thread that hangs cannot be stopped, so it is left behind.
                if let Some((seed, _)) = board.busy[thread].take_if(|(_, since)| since.elapsed() > PATIENCE) {
                    let failure = Failure::new("no end", format!("seed {seed} ran for more than {PATIENCE:?}"));
                    *board.report.failures.entry(failure.kind.clone()).or_default() += 1;
                    board.findings.push(Finding { seed, failure, text: String::new() });
                    *worker = None;
                } else if self.deadline.is_some_and(|deadline| deadline.elapsed() > GRACE) && worker.take().is_some() {
                    let unfinished = board.busy[thread].map(|(seed, _)| seed);
                    board.report.unfinished.extend(unfinished);
                }
            }
            board.findings.drain(..).for_each(&mut found);
            if workers.iter().all(Option::is_none) {
                return std::mem::take(&mut board.report);
            }
        }
    }

    fn work(&self, thread: usize, board: &Mutex<Board>) {
        let next = || {
            let mut board = lock(board);
            let seed = board.seeds.next().filter(|_| self.deadline.is_none_or(|deadline| Instant::now() < deadline));
            board.busy[thread] = seed.map(|seed| (seed, Instant::now()));
            seed
        };
        while let Some(seed) = next() {
            let mut counts = Counts { pairs: 1, ..Counts::default() };
            let pair = generate(seed, self.device, &mut counts);
            let outcomes = [&pair.scheduled, &pair.automatic].map(|text| examine(text, self.device));
            counts.accepted = matches!(outcomes[0], Ok(Outcome::Agreed { .. } | Outcome::Faulted)).into();
            counts.faulted = matches!(outcomes[0], Ok(Outcome::Faulted)).into();
            [counts.bound, counts.automatic_bound] =
                outcomes.each_ref().map(|outcome| matches!(outcome, Ok(Outcome::Agreed { bound: true })).into());
            let mut shared = lock(board);
            let taken = shared.busy[thread].take().map(|(_, since)| since.elapsed()).unwrap_or_default();
            shared.report.slowest = shared.report.slowest.max((taken, seed));
            drop(shared);
            lock(board).report.counts.add(counts);
            let schedule = pair.scheduled.rsplit("schedule plan").next().unwrap_or_default();
            for word in WORDS.split(' ').filter(|word| counts.bound > 0 && schedule.contains(word)) {
                *lock(board).report.directives.entry(word).or_default() += 1;
            }
            for (text, outcome) in [pair.scheduled, pair.automatic].iter().zip(outcomes) {
                let Err(failure) = outcome else { continue };
                let met =
                    *lock(board).report.failures.entry(failure.kind.clone()).and_modify(|met| *met += 1).or_insert(1);
                if met <= self.kept {
                    let (text, failure) = shrink(text, &failure, self.device, self.deadline);
                    lock(board).findings.push(Finding { seed, failure, text });
                }
            }
        }
    }
}

fn lock(board: &Mutex<Board>) -> std::sync::MutexGuard<'_, Board> {
    board.lock().expect("nothing panics while it holds the lock")
}

impl Counts {
    fn add(&mut self, other: Counts) {
        self.pairs += other.pairs;
        self.accepted += other.accepted;
        self.bound += other.bound;
        self.faulted += other.faulted;
        self.automatic_bound += other.automatic_bound;
        self.discarded += other.discarded;
        self.directives += other.directives;
        self.directives_refused += other.directives_refused;
        self.clashes_confirmed += other.clashes_confirmed;
        self.clashes_undecided += other.clashes_undecided;
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = &self.counts;
        let share = |part: u64, whole: u64| format!("{part} ({:.1}%)", 100.0 * part as f64 / whole.max(1) as f64);
        let of_pairs = |part| share(part, counts.pairs);
        writeln!(f, "pairs       {}; {} more kernels had no valid inputs", counts.pairs, counts.discarded)?;
        writeln!(
            f,
            "accepted    {}, of which {} gave the interpreter's error",
            of_pairs(counts.accepted),
            counts.faulted
        )?;
        writeln!(f, "bound       {} ran a bound loop for two turns or more", of_pairs(counts.bound))?;
        let kinds: Vec<String> = self.directives.iter().map(|(word, pairs)| format!("{word} {pairs}")).collect();
        writeln!(f, "            with {}", kinds.join(", "))?;
        writeln!(f, "automatic   {} did so under the automatic schedule", of_pairs(counts.automatic_bound))?;
        let refused = share(counts.directives_refused, counts.directives);
        writeln!(f, "directives  {} were tried, and {refused} refused", counts.directives)?;
        writeln!(f, "clashes     {} confirmed, {} not replayed", counts.clashes_confirmed, counts.clashes_undecided)?;
        writeln!(f, "slowest     seed {}, {:.1} s", self.slowest.1, self.slowest.0.as_secs_f64())?;
        if !self.unfinished.is_empty() {
            writeln!(f, "unfinished  seeds {:?}", self.unfinished)?;
        }
        write!(f, "failures    {}", self.failures.values().sum::<usize>())?;
        self.failures.iter().try_for_each(|(kind, met)| write!(f, "\n{met:>10}  {kind}"))
    }
}
