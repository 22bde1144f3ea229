//! Gives a type to everything that Loopy leaves to run time, by Loopy's rules.
//!
//! An untyped input becomes a type parameter. An untyped output or temporary has the widest type of all that is
//! assigned to it, which may be a `promote` of parameters.

use std::collections::{BTreeMap, BTreeSet};

use loopglass_ir::Scalar;

use crate::Result;
use crate::expr::{Expr, Op, Reduction};
use crate::kernel::{Kernel, Role, Variable};

/// What a value's type is made of. An integer literal adds nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Type {
    pub known: Option<Scalar>,
    /// Type parameters, and `floating(..)` of some.
    pub parameters: BTreeSet<String>,
    /// Whether it is a float even if the rest are integers.
    pub floats: bool,
}

impl Type {
    pub fn of(ty: Scalar) -> Type {
        Type { known: Some(ty), parameters: BTreeSet::new(), floats: ty.is_float() }
    }

    pub fn is_bool(&self) -> bool {
        self.known == Some(Scalar::Bool) && self.parameters.is_empty()
    }

    pub fn is_integer(&self) -> bool {
        !self.floats && self.parameters.is_empty()
    }

    pub fn join(&self, other: &Type) -> Type {
        let parameters: BTreeSet<String> = self.parameters.union(&other.parameters).cloned().collect();
        let known = self.known.into_iter().chain(other.known).reduce(promote);
        // A loop variable beside data does not change the data's type.
        let known = known.filter(|ty| parameters.is_empty() || ty.is_float() || ty.bits() > 32);
        let parameters = if known == Some(Scalar::F64) { BTreeSet::new() } else { parameters };
        Type { known, parameters, floats: self.floats || other.floats }
    }

    /// The types whose `promote` it is.
    fn parts(&self) -> Vec<String> {
        self.parameters.iter().cloned().chain(self.known.map(|ty| ty.to_string())).collect()
    }

    /// As a variable's type: Loopy takes the narrowest float or integer that serves.
    fn settled(&self) -> Type {
        match self.known {
            _ if self.floats => self.join(&Type::of(Scalar::F32)),
            None if self.parameters.is_empty() => Type::of(Scalar::I32),
            _ => self.clone(),
        }
    }

    /// Whether a value of the other type can be assigned to this one with no cast.
    pub fn holds(&self, other: &Type) -> bool {
        match self.known.filter(|_| self.parameters.is_empty()) {
            _ if self.is_bool() || other.is_bool() => self.is_bool() == other.is_bool(),
            Some(Scalar::F64) => true,
            Some(own) if own.is_float() => {
                other.parameters.is_empty() && other.known.is_none_or(|ty| !ty.is_float() || ty.bits() <= own.bits())
            }
            Some(_) => other.is_integer(),
            None => other.is_integer() || self.join(other) == *self,
        }
    }
}

/// NumPy's rule, except that Loopy keeps `float32` beside an `int32`.
fn promote(a: Scalar, b: Scalar) -> Scalar {
    let (low, high) = (a.min(b), a.max(b));
    match (low.is_signed(), high.is_float()) {
        (_, true) if !low.is_float() && low.bits() == 64 => Scalar::F64,
        (true, false) if high.is_unsigned() => {
            let fits = |ty: &Scalar| ty.is_signed() && ty.bits() >= low.bits() && ty.bits() > high.bits();
            Scalar::ALL.into_iter().find(fits).unwrap_or(Scalar::I64)
        }
        _ => high,
    }
}

/// The type of an operation on operands of these types.
pub fn result(op: Op, operands: &[Type]) -> Type {
    let joined = |operands: &[Type]| operands.iter().fold(Type::default(), |all, next| all.join(next));
    match op {
        Op::Not | Op::And | Op::Or => Type::of(Scalar::Bool),
        _ if op.is_comparison() => Type::of(Scalar::Bool),
        Op::Div if joined(operands).is_integer() => Type::of(Scalar::F64),
        Op::Div if joined(operands).floats => joined(operands),
        Op::Div => {
            let parameters = BTreeSet::from([format!("floating({})", joined(operands).parts().join(", "))]);
            Type { known: None, parameters, floats: true }
        }
        Op::If if operands[1..].iter().all(Type::is_bool) => Type::of(Scalar::Bool),
        Op::BitAnd | Op::BitOr | Op::BitXor if operands.iter().all(Type::is_bool) => Type::of(Scalar::Bool),
        _ => {
            let number = |ty: &Type| if ty.is_bool() { Type::of(Scalar::I32) } else { ty.clone() };
            joined(&operands[usize::from(op == Op::If)..].iter().map(number).collect::<Vec<_>>())
        }
    }
}

/// The type of a built-in function's value.
pub fn function_result(name: &str, arguments: &[Type]) -> Type {
    match name {
        "isnan" | "isinf" | "isfinite" => Type::of(Scalar::Bool),
        "abs" | "min" | "max" | "pow" | "clamp" | "sign" | "popcount" | "clz" | "real" | "conj" | "imag" => {
            result(Op::Add, arguments)
        }
        _ => Type { floats: true, ..result(Op::Add, arguments) },
    }
}

pub fn reduction_result(operation: Reduction, term: Type) -> Type {
    if matches!(operation, Reduction::Any | Reduction::All) { Type::of(Scalar::Bool) } else { result(Op::Add, &[term]) }
}

#[derive(Debug, Default)]
pub struct Types {
    /// Each variable's type, and how it is written.
    variables: BTreeMap<String, (Type, String)>,
    /// The type parameters, with their defaults.
    pub parameters: Vec<(String, String)>,
    /// The scalar arguments that stand in an argument's extents.
    pub sizes: BTreeSet<String>,
}

impl Types {
    pub fn infer(kernel: &Kernel) -> Result<Types> {
        let mut types = Types::default();
        for variable in &kernel.variables {
            for name in variable.extents().iter().flat_map(Expr::variables) {
                if kernel.variable(name).is_none_or(|own| own.role != Role::Value) {
                    return Err(format!("the shape of `{}` uses `{name}`, which is no scalar argument", variable.name));
                }
                types.sizes.extend(variable.is_argument().then(|| name.to_owned()));
            }
        }
        let indices = indices(kernel);
        let is_input = |own: &&Variable| own.role == Role::Array { is_input: Some(true) };
        let open: Vec<&Variable> = kernel.variables.iter().filter(|own| own.ty.is_none()).filter(is_input).collect();
        let typed_float = kernel.variables.iter().filter(is_input).find_map(|own| own.ty.filter(|ty| ty.is_float()));
        let mut float = typed_float.unwrap_or(Scalar::F64).to_string();
        let mut first_data = None;
        for variable in &open {
            let is_index = indices.contains(&variable.name);
            let name = kernel.fresh(&if open.len() == 1 { "T".to_owned() } else { format!("T_{}", variable.name) });
            types.add_parameter(variable, &name, if is_index { "i32" } else { &float });
            first_data = first_data.or((!is_index).then_some(name));
        }
        float = first_data.unwrap_or(float);
        let mut inferred: Vec<&Variable> = Vec::new();
        for variable in kernel.variables.iter().filter(|own| !open.iter().any(|open| open.name == own.name)) {
            let known = |ty: Scalar| (Type::of(ty), ty.to_string());
            match (variable.ty, &variable.role) {
                (Some(ty), _) => drop(types.variables.insert(variable.name.clone(), known(ty))),
                (None, Role::Value) if indices.contains(&variable.name) => {
                    drop(types.variables.insert(variable.name.clone(), known(Scalar::I32)))
                }
                (None, Role::Value) => {
                    types.add_parameter(variable, &kernel.fresh(&format!("T_{}", variable.name)), &float)
                }
                (None, _) => inferred.push(variable),
            }
        }
        types.propagate(kernel, &inferred);
        Ok(types)
    }

    fn add_parameter(&mut self, variable: &Variable, name: &str, default: &str) {
        let ty = Type { parameters: BTreeSet::from([name.to_owned()]), ..Type::default() };
        self.parameters.push((name.to_owned(), default.to_owned()));
        self.variables.insert(variable.name.clone(), (ty, name.to_owned()));
    }

    fn propagate(&mut self, kernel: &Kernel, inferred: &[&Variable]) {
        let values =
            |variable: &Variable| kernel.writers(&variable.name).map(|own| kernel.expand(&own.value)).collect();
        let values: Vec<Vec<Expr>> = inferred.iter().map(|variable| values(variable)).collect();
        // Types only widen, so this ends. A quotient is `f64` only if its operands stay integers, so it waits for them.
        for divides in [false, true] {
            let mut has_changed = true;
            while std::mem::take(&mut has_changed) {
                for (variable, values) in inferred.iter().zip(&values) {
                    let before = self.variables.get(&variable.name).map(|own| own.0.clone());
                    let all = values.iter().map(|value| self.of(kernel, value, divides)).chain(before.clone());
                    let ty = all.fold(Type::default(), |all, next| all.join(&next));
                    let ty = if ty.floats { ty.settled() } else { ty };
                    has_changed |= before.as_ref() != Some(&ty);
                    self.variables.insert(variable.name.clone(), (ty, String::new()));
                }
            }
        }
        for variable in inferred {
            let ty = self.variables[&variable.name].0.settled();
            let parts = ty.parts();
            let default = format!("promote({})", parts.join(", "));
            let earlier = self.parameters.iter().find(|own| own.1 == default).map(|own| own.0.clone());
            let text = if let [only] = parts.as_slice() { Some(only.clone()) } else { earlier };
            let text = text.unwrap_or_else(|| {
                let name = kernel.fresh(&format!("T_{}", variable.name));
                self.parameters.push((name.clone(), default));
                name
            });
            self.variables.insert(variable.name.clone(), (ty, text));
        }
    }

    /// A name that is no variable is a loop's.
    pub fn variable(&self, name: &str) -> Type {
        self.variables.get(name).map_or(Type::of(Scalar::I32), |own| own.0.clone())
    }

    pub fn text(&self, name: &str) -> &str {
        &self.variables[name].1
    }

    /// Unless it `divides`, a quotient is typed like a product.
    fn of(&self, kernel: &Kernel, expr: &Expr, divides: bool) -> Type {
        let children = || expr.children().iter().map(|child| self.of(kernel, child, divides)).collect::<Vec<_>>();
        match expr {
            Expr::Int(value) if i32::try_from(*value).is_err() => Type::of(Scalar::I64),
            Expr::Int(_) => Type::of(Scalar::I32),
            Expr::Extreme(_) => Type::default(),
            Expr::Float(value) if value.is_finite() && f64::from(*value as f32) != *value => Type::of(Scalar::F64),
            Expr::Float(_) => Type { floats: true, ..Type::default() },
            Expr::Bool(_) => Type::of(Scalar::Bool),
            Expr::Variable(name, _) if !self.variables.contains_key(name) && !kernel.is_iname(name) => Type::default(),
            Expr::Variable(name, _) => self.variable(name),
            Expr::Call(name, _) => function_result(name, &children()),
            Expr::Cast(ty, _) => Type::of(*ty),
            Expr::Op(Op::Div, _) if !divides => result(Op::Mul, &children()),
            Expr::Op(op, _) => result(*op, &children()),
            Expr::Reduce(operation, _, term) => reduction_result(*operation, self.of(kernel, term, divides)),
        }
    }
}

/// The variables that must be integers, since an index, an extent, a bound or a bit pattern is computed from them.
fn indices(kernel: &Kernel) -> BTreeSet<String> {
    fn collect(expr: &Expr, is_index: bool, found: &mut BTreeSet<String>) {
        let inner = match expr {
            Expr::Variable(name, _) => {
                found.extend(is_index.then(|| name.clone()));
                true
            }
            Expr::Op(Op::Shl | Op::Shr | Op::BitAnd | Op::BitOr | Op::BitXor | Op::Invert, _) => true,
            Expr::Op(op, _) if op.is_comparison() => false,
            Expr::Cast(..) => false,
            _ => is_index,
        };
        expr.children().iter().for_each(|child| collect(child, inner, found));
    }
    let mut found: BTreeSet<String> =
        kernel.domains.0.iter().flat_map(|own| own.parameters()).map(str::to_owned).collect();
    kernel.variables.iter().flat_map(Variable::extents).for_each(|extent| collect(extent, true, &mut found));
    let written_out = |own: &crate::kernel::Instruction| own.exprs().map(|expr| kernel.expand(expr)).collect();
    let exprs: Vec<Vec<Expr>> = kernel.instructions.iter().map(written_out).collect();
    loop {
        let before = found.len();
        for (instruction, exprs) in kernel.instructions.iter().zip(&exprs) {
            let is_index = found.contains(instruction.written());
            exprs.iter().enumerate().for_each(|(at, expr)| collect(expr, is_index && at == 1, &mut found));
        }
        if found.len() == before {
            return found;
        }
    }
}
