//! Compares a call's outputs with those of the unscheduled loops.
//!
//! The reference fuses nothing. Where the schedule reorders a float accumulation, the reference carries it in `f64`:
//! a long `f32` sum in order is the less accurate one, and would otherwise be blamed on the schedule.

use std::fmt;
use std::sync::Arc;

use loopglass_ir::{ArrayId, Expr, Intent, Op, Scalar, Stmt, StmtKind, Value, number, walk};
use loopglass_runtime::{Arguments, Array, Sizes, Stream};
use rayon::prelude::*;

use crate::call::Engine;
use crate::inputs::host_copy;
use crate::kernel::{Choice, Instance};
use crate::{Device, Error, Inputs, Prepared, Result, Setting};

/// What computed the expected outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reference {
    Interpreter,
    /// For inputs on which the interpreter would take long, and to check the interpreter itself.
    PlainLoops,
    /// The loops under the automatic CPU schedule and `--strict`, for benchmarks on large inputs.
    AllCores,
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Reference::Interpreter => "the interpreter",
            Reference::PlainLoops => "the unscheduled loops, compiled for the CPU",
            Reference::AllCores => "the loops in strict arithmetic on all cores",
        })
    }
}

/// The interpreter does about this many operations in a second.
const INTERPRETED_STEPS: f64 = 5e7;

/// The outputs that a call should give.
pub struct Expected {
    reference: Reference,
    /// The accumulations that were carried in `f64`.
    reordered: Vec<ArrayId>,
    outputs: Vec<(ArrayId, Array<'static>)>,
}

/// How a call's outputs compare with the expected ones.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verification {
    pub reference: Reference,
    pub outputs: Vec<Agreement>,
}

/// How one output compares.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Agreement {
    pub name: String,
    /// The largest difference, over the largest finite magnitude that was expected. Infinite if an element is NaN or
    /// infinite on one side only.
    pub error: f64,
    /// The error that is allowed. Integers must be equal.
    pub tolerance: f64,
    /// The element that differs most: its indices, its value and the expected one.
    pub worst: Option<(Vec<i64>, Value, Value)>,
}

impl Agreement {
    pub fn passed(&self) -> bool {
        self.worst.is_none() || (self.tolerance > 0.0 && self.error <= self.tolerance)
    }
}

impl fmt::Display for Agreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Agreement { name, error, tolerance, worst } = self;
        match worst {
            None => write!(f, "`{name}` is equal"),
            Some(_) if self.passed() => write!(f, "`{name}` is within {error:.1e} (tolerance {tolerance:.0e})"),
            Some((indices, got, wanted)) => {
                let at = if indices.is_empty() { String::new() } else { format!("{indices:?}") };
                write!(f, "`{name}{at}` is {got}, not {wanted}")?;
                if got.ty().is_float() && error.is_finite() {
                    write!(f, ": off by {error:.1e} (tolerance {tolerance:.0e})")?;
                }
                Ok(())
            }
        }
    }
}

impl Verification {
    pub fn passed(&self) -> bool {
        self.outputs.iter().all(Agreement::passed)
    }

    /// The largest error of any output.
    pub fn error(&self) -> f64 {
        self.outputs.iter().map(|output| output.error).fold(0.0, f64::max)
    }

    /// `ok`, `off by 3.1e-2` or `not finite`.
    pub fn verdict(&self) -> String {
        match self.error() {
            _ if self.passed() => "ok".to_owned(),
            f64::INFINITY => "not finite".to_owned(),
            error => format!("off by {error:.1e}"),
        }
    }
}

impl Prepared<'_> {
    /// Computes what running this call should give. It takes the arrays as they are now, so ask before running.
    pub fn expected(&self) -> Result<Expected> {
        self.expected_from(Reference::PlainLoops, &Inputs::new())
    }

    /// `large` is the reference for what is too much for the interpreter. An array in `pristine` stands for the
    /// call's own of that name, which earlier runs may have changed.
    pub(crate) fn expected_from(&self, large: Reference, pristine: &Inputs<'_>) -> Result<Expected> {
        let (typed, counts, reordered) = (self.typed(), self.counts(), self.reordered());
        let guess = || {
            let sizes = Sizes::given(typed, self.arguments.values.iter().copied());
            guessed_steps(&typed.body, &sizes).max(20.0 * counts.bytes())
        };
        let steps = counts.work.map_or_else(guess, |work| work.steps);
        let interpret = steps <= INTERPRETED_STEPS && !matches!(self.compiled.engine, Engine::Interpreter);
        let reference = if interpret { Reference::Interpreter } else { large };
        let wide = widened(typed, &reordered);

        let mut start = self.host_arrays()?;
        for (id, array) in &mut start {
            *array = pristine.get(&typed[*id].name).and_then(Setting::as_array).unwrap_or(array);
        }
        let mut outputs = Vec::new();
        for &(id, array) in start.iter().filter(|(id, _)| !typed[*id].is_read_only()) {
            let name = &typed[id].name;
            outputs.push((
                id,
                match typed[id].intent() {
                    Some(Intent::Out) => {
                        Array::zeros(wide[id].ty, array.shape()).map_err(|error| error.naming(name))?
                    }
                    _ if reordered.contains(&id) => converted(array, Scalar::F64)?,
                    _ => host_copy(name, array)?,
                },
            ));
        }
        let read_only = start.iter().filter(|(id, _)| typed[*id].is_read_only()).map(|(id, array)| (*id, array.view()));
        let arrays = read_only.chain(outputs.iter_mut().map(|(id, array)| (*id, array.view_mut()))).collect();
        let arguments = Arguments { values: self.arguments.values.clone(), arrays };

        let choice = if reference == Reference::AllCores { Choice::Automatic } else { Choice::Plain };
        let mut kernel = self.kernel.choosing(choice).strict(true);
        kernel.unchecked = false;
        let instance = Instance { typed: Arc::new(wide), tuned: Vec::new(), ..self.compiled.instance.clone() };
        let compiled =
            kernel.compile(instance, arguments.facts(), if interpret { Device::Interp } else { Device::Cpu })?;
        Prepared::new(&kernel, Arc::new(compiled), arguments, Stream::default()).run()?;

        for (id, array) in outputs.iter_mut().filter(|(id, _)| reordered.contains(id)) {
            *array = converted(array, typed[*id].ty)?;
        }
        Ok(Expected { reference, reordered, outputs })
    }

    /// Whether these expectations, made for the same inputs, also hold for this call's schedule.
    pub(crate) fn shares(&self, expected: &Expected) -> bool {
        self.reordered() == expected.reordered
    }

    /// The arrays and locals narrower than `f64` whose float accumulations the schedule may reorder.
    fn reordered(&self) -> Vec<ArrayId> {
        let (typed, mut targets) = (self.typed(), Vec::new());
        walk::each(self.compiled.plan.as_ref().map_or(&[], |plan| &plan.scheduled.body), &mut |stmt| {
            if let StmtKind::Accumulate { target, op: Op::Add | Op::Mul, value } = &stmt.kind
                && value.ty().is_float()
                && value.ty() != Scalar::F64
                && target.array.index() < typed.arrays.len()
            {
                targets.push(target.array);
            }
        });
        targets.sort();
        targets.dedup();
        targets
    }

    /// Compares the outputs of the run with what was expected. With no tolerance given, it follows from the narrowest
    /// float type that the kernel computes in, and is 0 for strict code without transcendental functions.
    pub fn compare(&self, expected: &Expected, tolerance: Option<f64>) -> Result<Verification> {
        let typed = self.typed();
        let tolerance = tolerance.unwrap_or_else(|| default_tolerance(typed, self.kernel.strict));
        let mut outputs = Vec::new();
        let written = self.host_arrays()?.into_iter().filter(|(id, _)| !typed[*id].is_read_only());
        for (position, (id, got)) in written.enumerate() {
            let wanted = expected.outputs.get(position).map(|(_, wanted)| wanted);
            let Some(wanted) = wanted.filter(|wanted| got.ty() == wanted.ty() && got.shape() == wanted.shape()) else {
                return Err(Error::refused(format!(
                    "the expected outputs are another call's: `{}` differs",
                    typed[id].name
                )));
            };
            let tolerance = if got.ty().is_float() { tolerance } else { 0.0 };
            outputs.push(agreement(&typed[id].name, got, wanted, tolerance)?);
        }
        Ok(Verification { reference: expected.reference, outputs })
    }
}

/// For a kernel whose data decide how long its loops are. It may have few bytes and much work, as a random walk has.
fn guessed_steps(body: &[Stmt], sizes: &Sizes<'_>) -> f64 {
    const STATEMENT: f64 = 10.0;
    const OPEN_TURNS: f64 = 30.0;
    let turns = |stmt: &Stmt| match &stmt.kind {
        StmtKind::For(turns) => match (sizes.eval(&turns.start), sizes.eval(&turns.end)) {
            (Some(start), Some(end)) => (end.as_float() - start.as_float()).max(0.0) / turns.step as f64,
            _ => OPEN_TURNS,
        },
        StmtKind::While { .. } => OPEN_TURNS,
        _ => 1.0,
    };
    let inside = |stmt: &Stmt| stmt.blocks().map(|block| guessed_steps(block, sizes)).sum::<f64>();
    body.iter().map(|stmt| STATEMENT + turns(stmt) * inside(stmt)).sum()
}

fn default_tolerance(kernel: &loopglass_ir::Kernel, strict: bool) -> f64 {
    let (mut tolerance, mut transcendental) = (0f64, false);
    walk::each_expr(&kernel.body, &mut |expr| {
        let Some((op, _)) = expr.as_op().filter(|_| expr.ty().is_float()) else { return };
        transcendental |=
            matches!(op, Op::Pow | Op::Exp | Op::Log | Op::Sin | Op::Cos | Op::Tan | Op::Tanh | Op::Atan2 | Op::Erf);
        tolerance = tolerance.max(match expr.ty() {
            Scalar::Bf16 => 5e-2,
            Scalar::F16 => 1e-2,
            Scalar::F32 => 1e-4,
            _ => 1e-11,
        });
    });
    if strict && !transcendental { 0.0 } else { tolerance }
}

/// The kernel with these arrays kept in `f64`, and without its `print`s.
fn widened(typed: &loopglass_ir::Kernel, arrays: &[ArrayId]) -> loopglass_ir::Kernel {
    /// The value in `f64`, with no rounding on the way from the target's old value to its new one.
    fn carried(value: &Expr, target: ArrayId) -> Expr {
        let is_target = |expr: &Expr| expr.as_load().is_some_and(|load| load.array == target);
        match value.as_op() {
            Some((Op::Cast, [old])) if is_target(old) => old.clone(),
            Some((op @ (Op::Add | Op::Sub | Op::Mul), [a, b])) if value.any(&mut |part| is_target(part)) => {
                Expr::binary(op, carried(a, target), carried(b, target))
            }
            _ => value.cast(Scalar::F64),
        }
    }
    let mut kernel = typed.clone();
    arrays.iter().for_each(|&array| kernel[array].ty = Scalar::F64);
    walk::rewrite_exprs(&mut kernel.body, &mut |expr| {
        let access = expr.as_load().filter(|access| arrays.contains(&access.array))?;
        Some(Expr::load(access.clone(), Scalar::F64).cast(expr.ty()))
    });
    walk::expand(&mut kernel.body, &mut |mut stmt, body| {
        match &mut stmt.kind {
            StmtKind::Store { target, value } if arrays.contains(&target.array) => {
                *value = carried(value, target.array)
            }
            StmtKind::Print(_) => return,
            _ => {}
        }
        body.push(stmt);
    });
    kernel
}

/// A row-major copy with each element cast to `ty`.
fn converted(array: &Array<'_>, ty: Scalar) -> Result<Array<'static>> {
    let mut copy = Array::zeros(ty, array.shape())?;
    copy.assign(array.values().map(|value| number::cast(value, ty)));
    Ok(copy)
}

/// The largest finite magnitude that was expected, and the largest difference with its position.
#[derive(Clone, Copy, Default)]
struct Gap {
    scale: f64,
    worst: Option<(f64, usize)>,
}

impl Gap {
    fn join(self, later: Gap) -> Gap {
        let worse = later.worst.filter(|later| self.worst.is_none_or(|own| later.0 > own.0));
        Gap { scale: self.scale.max(later.scale), worst: worse.or(self.worst) }
    }
}

fn agreement(name: &str, got: &Array<'_>, wanted: &Array<'_>, tolerance: f64) -> Result<Agreement> {
    const CHUNK: usize = 1 << 16;
    let (ty, size) = (got.ty(), got.ty().bytes());
    let packed = |array: &Array<'_>| (!array.is_row_major()).then(|| converted(array, ty)).transpose();
    let copies = (packed(got)?, packed(wanted)?);
    let [got_bytes, wanted_bytes] = [copies.0.as_ref().unwrap_or(got), copies.1.as_ref().unwrap_or(wanted)]
        .map(|array| array.as_bytes().expect("it is a row-major host array"));
    let element = |bytes: &[u8], at: usize| {
        let bytes = &bytes[at * size..];
        let bits = match size {
            8 => bytes.first_chunk().map(|&word| u64::from_ne_bytes(word)),
            4 => bytes.first_chunk().map(|&word| u32::from_ne_bytes(word).into()),
            2 => bytes.first_chunk().map(|&word| u16::from_ne_bytes(word).into()),
            _ => bytes.first().map(|&byte| byte.into()),
        };
        Value::from_bits(ty, bits.unwrap_or_default())
    };
    let gap_at = |at: usize| {
        let (got, wanted) = (element(got_bytes, at), element(wanted_bytes, at));
        let (a, b) = (got.as_float(), wanted.as_float());
        let difference = match () {
            _ if got == wanted || (a.is_nan() && b.is_nan()) => None,
            _ if !ty.is_float() => Some((got.as_int() - wanted.as_int()).abs() as f64),
            _ if a.is_finite() && b.is_finite() => Some((a - b).abs().min(f64::MAX)),
            _ => Some(f64::INFINITY),
        };
        Gap { scale: if b.is_finite() { b.abs() } else { 0.0 }, worst: difference.map(|difference| (difference, at)) }
    };
    let len = got.len();
    let chunk =
        |number: usize| (number * CHUNK..len.min((number + 1) * CHUNK)).map(gap_at).fold(Gap::default(), Gap::join);
    let gap = match got_bytes == wanted_bytes {
        true => Gap::default(),
        false if !loopglass_runtime::may_use_rayon() => {
            (0..len.div_ceil(CHUNK)).map(chunk).fold(Gap::default(), Gap::join)
        }
        false => (0..len.div_ceil(CHUNK)).into_par_iter().map(chunk).reduce(Gap::default, Gap::join),
    };
    let error = gap.worst.map_or(0.0, |(difference, _)| difference / if gap.scale > 0.0 { gap.scale } else { 1.0 });
    let worst = gap.worst.map(|(_, at)| {
        let index = |axis: usize| at as i64 / got.shape()[axis + 1..].iter().product::<i64>() % got.shape()[axis];
        ((0..got.shape().len()).map(index).collect(), element(got_bytes, at), element(wanted_bytes, at))
    });
    Ok(Agreement { name: name.to_owned(), error, tolerance, worst })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(got: &[f32], wanted: &[f32], tolerance: f64) -> Verification {
        let [got, wanted] = [got, wanted].map(|data| Array::from_slice(data, &[2, 2]).unwrap());
        let outputs = vec![agreement("y", &got, &wanted, tolerance).unwrap()];
        Verification { reference: Reference::Interpreter, outputs }
    }

    #[test]
    fn a_difference_is_measured_against_the_largest_expected_value() {
        let (got, wanted) = ([1.0, f32::NAN, 3.5, 100.0], [1.0, f32::NAN, 3.0, 100.0]);
        assert_eq!(compare(&got, &wanted, 1e-2).verdict(), "ok");
        let failed = compare(&got, &wanted, 1e-4);
        assert_eq!(failed.verdict(), "off by 5.0e-3");
        assert_eq!(failed.outputs[0].to_string(), "`y[1, 0]` is 3.5, not 3.0: off by 5.0e-3 (tolerance 1e-4)");
    }

    #[test]
    fn no_tolerance_hides_a_nan_and_none_at_all_means_equal_bits() {
        assert_eq!(compare(&[0.0, 1.0, f32::NAN, 1.0], &[0.0, 1.0, 1.0, 1.0], 1e30).verdict(), "not finite");
        assert!(!compare(&[-0.0, 1.0, 1.0, 1.0], &[0.0, 1.0, 1.0, 1.0], 0.0).passed());
    }
}
