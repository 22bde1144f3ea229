//! Finds the plan and the values of its knobs that the cost model likes best, for one nest.
//!
//! Each plan that applies is lowered and costed with its default values. The promising ones are then improved one knob at
//! a time, until the time is near its floor or the budget is spent. The best few are compiled, for their true registers
//! and spills, and costed again. The budget counts statements and not seconds, so the outcome is the same on every run.

use std::collections::BTreeMap;

use loopglass_analysis::solver::{allowance_left, within_allowance};
use loopglass_ir::{Program, Step, VarId, walk};
use serde::{Deserialize, Serialize};

use crate::cost::{self, Compiled};
use crate::knobs::Knob;
use crate::planner::{Nest, Offer, Planner};

/// One way to map a band.
pub struct Plan<'a> {
    /// A phrase for the printed schedule.
    pub description: &'static str,
    /// Whether a launch that is not searched may take it.
    pub is_basic: bool,
    /// Whether the search tries it. One that it does not is a last resort.
    pub is_searched: bool,
    /// Takes its steps, and gives the outermost loop that it bound. `None` if it does not apply.
    pub map: &'a dyn Fn(&mut Planner) -> Option<VarId>,
}

/// A plan with a value for each of its knobs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    /// The settings that select it, `PLAN` first, by their printed names.
    pub settings: Vec<(String, i64)>,
    /// The predicted time of the nest.
    pub seconds: f64,
}

/// The candidates of each nest that was searched, the best first. Nests are numbered from 1.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ranking {
    /// By the number of the nest.
    pub nests: BTreeMap<u32, Vec<Candidate>>,
}

/// The lowered statements that the searches for one kernel may look at, which is about half a second's worth.
pub const BUDGET: usize = 50_000;
/// What a candidate costs the budget besides its statements.
const CANDIDATE_COST: usize = 300;
/// A longer statement counts as several.
const OPERATIONS_IN_A_STATEMENT: usize = 8;
/// The rows that the solver may derive for one candidate.
const SOLVER_ROWS: usize = 2_000_000;
/// So many of them take as long as a statement.
const ROWS_IN_A_STATEMENT: usize = 64;
/// What a candidate must gain for each knob that it moves from its default, since the model is not exact.
const KNOB_MARGIN: f64 = 1.02;
/// The same for each plan that it passes over. Plans are listed from the most particular to the most general.
const PLAN_MARGIN: f64 = 1.02;
/// A plan whose defaults are this many times slower than the best so far is not improved.
const HOPELESS: f64 = 4.0;
/// The search ends this close to the floor.
const NEAR_FLOOR: f64 = 1.1;
/// The candidates that are compiled, and how much slower than the best they may be predicted to be.
const FINALISTS: usize = 4;
const FINALIST_MARGIN: f64 = 1.3;
/// Up to this many registers, the estimate cannot be so wrong as to matter.
const FEW_REGISTERS: u64 = 48;
/// NVRTC takes seconds for more statements than this. No knob is moved so as to pass it, and no such finalist is compiled.
const MAX_STATEMENTS: usize = 2_000;
/// The candidates that a ranking keeps, besides the best of each plan.
const MAX_RANKED: usize = 24;

/// A candidate that has been tried.
struct Trial {
    plan: usize,
    offers: Vec<Offer>,
    steps: Vec<Step>,
    /// `None` if the device cannot hold it.
    program: Option<Program>,
    seconds: f64,
    floor: f64,
    registers: u64,
    /// Those of its launches.
    statements: usize,
    margin: f64,
}

impl Trial {
    fn score(&self) -> f64 {
        self.seconds * self.margin
    }

    /// The values that differ from the defaults. Other knobs' defaults may depend on them.
    fn changes(&self) -> Vec<(String, i64)> {
        let changed = self
            .offers
            .iter()
            .filter(|offer| offer.chosen != offer.values[0]);
        changed
            .map(|offer| (offer.name.clone(), offer.chosen))
            .collect()
    }
}

struct Search<'a, 'p> {
    planner: &'a mut Planner<'p>,
    nest: &'a Nest,
    plans: &'a [Plan<'a>],
    trials: Vec<Trial>,
    /// The plans that apply, so far.
    applying: Vec<usize>,
    /// The statements that it may spend, and those that it has.
    budget: usize,
    spent: usize,
}

/// The candidates for a nest that fit the device, the best first, and the statements spent on them. It passes `budget`
/// only by the candidate that it has begun, and by the defaults of the basic plans.
pub fn rank(
    planner: &mut Planner,
    nest: &Nest,
    plans: &[Plan],
    budget: usize,
) -> (Vec<Candidate>, usize) {
    let mut search = Search {
        planner,
        nest,
        plans,
        trials: Vec::new(),
        applying: Vec::new(),
        budget,
        spent: 0,
    };
    let mut starts = Vec::new();
    for (number, plan) in plans.iter().enumerate() {
        if plan.is_searched && (plan.is_basic || search.left() > 0) {
            starts.extend(search.attempt(number, Vec::new()));
        }
    }
    // A plan whose defaults do not fit the device comes first, since nothing is known of it.
    let order = |trial: &Trial| {
        if trial.program.is_some() {
            trial.score()
        } else {
            0.0
        }
    };
    starts.sort_by(|&a, &b| order(&search.trials[a]).total_cmp(&order(&search.trials[b])));
    for (position, &start) in starts.iter().enumerate() {
        if order(&search.trials[start])
            <= HOPELESS * search.best().map_or(f64::INFINITY, Trial::score)
        {
            // Each plan leaves a third of the budget to those after it.
            let reserve = if position + 1 < starts.len() {
                search.left() / 3
            } else {
                0
            };
            search.improve(start, reserve);
        }
    }
    let spent = search.spent;
    (search.finish(), spent)
}

impl Search<'_, '_> {
    fn left(&self) -> usize {
        self.budget.saturating_sub(self.spent)
    }

    fn best(&self) -> Option<&Trial> {
        self.trials
            .iter()
            .min_by(|a, b| a.score().total_cmp(&b.score()))
    }

    fn is_near_floor(&self) -> bool {
        let floor = self
            .trials
            .iter()
            .map(|trial| trial.floor)
            .fold(f64::INFINITY, f64::min);
        !self.planner.request.always_search
            && self
                .best()
                .is_some_and(|best| best.seconds < NEAR_FLOOR * floor)
    }

    /// Tries the other values of each knob in turn and keeps the best, until a whole round gains nothing.
    fn improve(&mut self, mut current: usize, reserve: usize) {
        let plan = self.trials[current].plan;
        let mut unchanged = 0;
        let mut position = 0;
        while unchanged < self.trials[current].offers.len() {
            let offers = &self.trials[current].offers;
            let offer = offers[position % offers.len()].clone();
            let mut others = self.trials[current].changes();
            others.retain(|(name, _)| *name != offer.name);
            unchanged += 1;
            position += 1;
            if offer.is_unmodelled && !self.planner.request.always_search {
                continue;
            }
            for &value in offer.values.iter().filter(|&&value| value != offer.chosen) {
                if self.left() <= reserve || self.is_near_floor() {
                    return;
                }
                let values = others
                    .iter()
                    .cloned()
                    .chain([(offer.name.clone(), value)])
                    .collect();
                if let Some(tried) = self.attempt(plan, values)
                    && self.trials[tried].score() < self.trials[current].score()
                {
                    current = tried;
                    unchanged = 1;
                }
            }
        }
    }

    /// Costs a plan under some values, and gives its place among the trials. The planner is left as it was.
    fn attempt(&mut self, plan: usize, values: Vec<(String, i64)>) -> Option<usize> {
        let Search {
            planner,
            nest,
            plans,
            trials,
            ..
        } = self;
        let mut outcome = None;
        let mut known = None;
        let mut rows = 0;
        planner.with_values(values, |planner| {
            planner.attempt(|planner| {
                let before = planner.steps().len();
                let mut try_plan = || {
                    let top = (plans[plan].map)(planner)?;
                    let steps = planner.steps()[before..].to_vec();
                    known = trials.iter().position(|trial| trial.steps == steps);
                    if known.is_none() {
                        planner.proves(top)?;
                        outcome = Some((planner.offers().to_vec(), steps, planner.lower(nest)));
                    }
                    Some(())
                };
                within_allowance(SOLVER_ROWS, || {
                    try_plan();
                    rows = SOLVER_ROWS - allowance_left();
                });
                None::<()>
            })
        });
        self.spent += rows / ROWS_IN_A_STATEMENT;
        let Some((offers, steps, program)) = outcome else {
            self.spent += CANDIDATE_COST / 4;
            return known;
        };
        if !self.applying.contains(&plan) {
            self.applying.push(plan);
        }
        let passed_over = self.applying.iter().filter(|&&other| other < plan).count();
        let mut statements = 0;
        let mut operations = 0;
        for launch in program.iter().flat_map(|program| &program.launches) {
            walk::each(&launch.body, &mut |_| statements += 1);
            walk::each_expr(&launch.body, &mut |_| operations += 1);
        }
        let size = statements.max(operations / OPERATIONS_IN_A_STATEMENT);
        self.spent += CANDIDATE_COST + size;
        let plain = self.trials.iter().find(|trial| trial.plan == plan);
        if plain.is_some_and(|plain| statements > MAX_STATEMENTS.max(plain.statements * 5 / 4)) {
            return None;
        }
        let mut trial = Trial {
            plan,
            offers,
            steps,
            program,
            seconds: f64::INFINITY,
            floor: f64::INFINITY,
            registers: 0,
            statements,
            margin: 1.0,
        };
        trial.margin =
            KNOB_MARGIN.powi(trial.changes().len() as i32) * PLAN_MARGIN.powi(passed_over as i32);
        self.predict(&mut trial, &[]);
        self.trials.push(trial);
        Some(self.trials.len() - 1)
    }

    fn predict(&self, trial: &mut Trial, compiled: &[Compiled]) {
        let (Some(program), Some(machine)) = (&trial.program, self.planner.target.machine()) else {
            return;
        };
        let prediction = cost::predict(program, self.planner.workload(), &machine, compiled);
        trial.seconds = prediction.seconds;
        trial.floor = prediction
            .launches
            .iter()
            .map(|launch| launch.floor_seconds)
            .sum();
        trial.registers = prediction
            .launches
            .iter()
            .map(|launch| launch.registers)
            .max()
            .unwrap_or(0);
    }

    fn finish(mut self) -> Vec<Candidate> {
        let mut trials = std::mem::take(&mut self.trials);
        trials.retain(|trial| trial.program.is_some());
        trials.sort_by(|a, b| a.score().total_cmp(&b.score()));
        let close = trials
            .iter()
            .take_while(|trial| trial.score() <= FINALIST_MARGIN * trials[0].score());
        let quick = close.take_while(|trial| trial.statements <= MAX_STATEMENTS);
        let finalists = quick.take(FINALISTS).count();
        let estimate = trials.first().map_or(0.0, Trial::score);
        self.compile(&mut trials[..finalists]);
        // The finalists may all be variants of one unrolled body that spills. Shorter code then gets its turn.
        if finalists > 0 && trials[0].score() > FINALIST_MARGIN * estimate {
            let (best, limit) = (trials[0].score(), trials[0].statements * 2 / 3);
            let is_rival = |trial: &Trial| trial.statements <= limit && trial.score() < best;
            if let Some(rival) = trials[finalists..].iter().position(is_rival) {
                trials[1..=finalists + rival].rotate_right(1);
                self.compile(&mut trials[..2]);
            }
        }

        let mut plans_seen = Vec::new();
        let mut ranked = Vec::new();
        for trial in trials {
            if ranked.len() >= MAX_RANKED && plans_seen.contains(&trial.plan) {
                continue;
            }
            plans_seen.push(trial.plan);
            let plan = (self.planner.printed_name(Knob::PLAN), trial.plan as i64 + 1);
            let knobs = trial
                .offers
                .into_iter()
                .map(|offer| (offer.name, offer.chosen));
            ranked.push(Candidate {
                settings: [plan].into_iter().chain(knobs).collect(),
                seconds: trial.seconds,
            });
        }
        ranked
    }

    /// Costs the finalists again with their true registers, and puts them in order.
    fn compile(&mut self, finalists: &mut [Trial]) {
        if finalists.len() < 2
            || finalists
                .iter()
                .all(|trial| trial.registers <= FEW_REGISTERS)
        {
            return;
        }
        let Some(compiler) = self.planner.take_compiler() else {
            return;
        };
        let programs: Vec<&Program> = finalists.iter().flat_map(|trial| &trial.program).collect();
        let Some(compiled) = compiler(&programs).into_iter().collect::<Option<Vec<_>>>() else {
            return;
        };
        for (trial, compiled) in finalists.iter_mut().zip(compiled) {
            self.predict(trial, &compiled);
        }
        finalists.sort_by(|a, b| a.score().total_cmp(&b.score()));
    }
}
