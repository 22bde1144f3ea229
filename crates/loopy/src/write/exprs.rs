//! Writes expressions, with the conversions that C makes silently.

use loopglass_ir::Scalar;

use super::{Context, Writer, functions};
use crate::Result;
use crate::domain::Range;
use crate::expr::{BINARY, Expr, Op, Reduction, UNARY};
use crate::types::{self, Type};

const ATOM: u8 = 13;
const NOT: u8 = 3;

#[derive(Clone)]
pub struct Text {
    pub text: String,
    /// The precedence of its outermost operator.
    level: u8,
    pub ty: Type,
}

impl Text {
    fn atom(text: String, ty: Type) -> Text {
        Text { text, level: ATOM, ty }
    }

    /// With brackets if it binds less tightly than `level`.
    fn at(&self, level: u8) -> String {
        if self.level < level { format!("({})", self.text) } else { self.text.clone() }
    }

    pub fn cast(self, name: &str, ty: Type) -> Text {
        Text::atom(format!("{name}({})", self.text), ty)
    }

    pub fn truth(self) -> Text {
        if self.ty.is_bool() {
            self
        } else if !self.ty.floats && !self.ty.parameters.is_empty() {
            // The parameter may turn out to be `bool`.
            self.cast("bool", Type::of(Scalar::Bool))
        } else {
            Text { text: format!("{} != 0", self.at(5)), level: 4, ty: Type::of(Scalar::Bool) }
        }
    }

    /// C computes with no integer narrower than 32 bits.
    fn promoted(self) -> Text {
        let is_narrow = self.ty.known.is_some_and(|ty| !ty.is_float() && ty.bits() < 32);
        if is_narrow { self.cast("i32", Type::of(Scalar::I32)) } else { self }
    }

    fn number(self) -> Text {
        if self.ty.is_bool() { self.cast("i32", Type::of(Scalar::I32)) } else { self }
    }
}

fn listed(parts: &[Text]) -> String {
    parts.iter().map(|part| part.text.as_str()).collect::<Vec<_>>().join(", ")
}

/// What is subtracted, if the term has a minus sign: pymbolic prints `a - b` as `a + (-1)*b`.
pub fn subtracted(term: &Expr) -> Option<Expr> {
    match term {
        Expr::Int(..0) => Some(term.clone().negated()),
        Expr::Float(value) if *value < 0.0 => Some(Expr::Float(-value)),
        Expr::Op(Op::Mul, factors) if factors[0] == Expr::Int(-1) => Some(Expr::chain(Op::Mul, factors[1..].to_vec())),
        Expr::Op(Op::Mul, factors) if factors[0].children().is_empty() => {
            Some(Expr::Op(Op::Mul, [&[subtracted(&factors[0])?], &factors[1..]].concat()))
        }
        _ => None,
    }
}

impl Writer<'_> {
    pub(super) fn expr(&mut self, expr: &Expr) -> Result<Text> {
        let is_apart = match expr {
            Expr::Call(name, _) => !self.kernel.rules.contains_key(name),
            Expr::Op(op, _) => op.is_comparison() || *op == Op::Pow,
            _ => matches!(expr, Expr::Reduce(..)),
        };
        if is_apart && self.context == Context::Integer {
            return self.within(Context::Other, |own| own.expr(expr));
        }
        let literal = |text: String, floats| Text {
            level: if text.starts_with('-') { UNARY } else { ATOM },
            text,
            ty: Type { floats, ..Type::default() },
        };
        Ok(match expr {
            Expr::Int(value) => literal(value.to_string(), false),
            Expr::Float(value) => literal(format!("{value:?}").to_lowercase(), true),
            Expr::Extreme(is_highest) => literal(if *is_highest { "inf" } else { "-inf" }.into(), true),
            Expr::Bool(value) => Text::atom(value.to_string(), Type::of(Scalar::Bool)),
            Expr::Variable(name, indices) => self.variable(name, indices)?,
            Expr::Call(name, arguments) => self.call(name, arguments)?,
            Expr::Cast(Scalar::Bool, inner) => self.expr(inner)?.truth(),
            Expr::Cast(ty, inner) => self.expr(inner)?.cast(ty.name(), Type::of(*ty)),
            Expr::Op(op, operands) => self.operation(*op, operands)?,
            Expr::Reduce(operation, inames, term) => self.reduction(*operation, inames, term)?,
        })
    }

    fn exprs(&mut self, exprs: &[Expr]) -> Result<Vec<Text>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    /// Indices or extents, with commas between them.
    pub(super) fn indices(&mut self, exprs: &[Expr]) -> Result<String> {
        let parts = self.within(Context::Integer, |own| own.exprs(exprs))?;
        Ok(listed(&parts.into_iter().map(Text::number).collect::<Vec<_>>()))
    }

    pub(super) fn within<T>(&mut self, context: Context, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.context, context);
        let written = write(self);
        self.context = outer;
        written
    }

    fn variable(&mut self, name: &str, indices: &[Expr]) -> Result<Text> {
        if let Some((_, ty)) = self.parameters.iter().find(|own| own.0 == name) {
            return Ok(Text::atom(self.parameter_name(name), ty.clone()));
        }
        let mut all = Vec::new();
        for axis in self.copies.get(name).into_iter().flatten() {
            let index = axis.indices.iter().find(|(iname, _)| self.open.contains(iname)).ok_or_else(|| {
                format!(
                    "`{name}` has a value for each turn of `{}`, but is also used outside that loop",
                    axis.indices[0].0
                )
            })?;
            all.push(index.1.clone());
        }
        all.extend_from_slice(indices);
        let (spelt, ty) = (self.kernel.spelling(name), self.types.variable(name));
        Ok(Text::atom(if all.is_empty() { spelt } else { format!("{spelt}[{}]", self.indices(&all)?) }, ty))
    }

    fn parameter_name(&self, name: &str) -> String {
        let is_taken = self.kernel.variable(name).is_some() || self.kernel.rules.contains_key(name);
        if is_taken { self.kernel.fresh(name) } else { self.kernel.spelling(name) }
    }

    fn call(&mut self, name: &str, arguments: &[Expr]) -> Result<Text> {
        let arguments = self.exprs(arguments)?;
        let Some(rule) = self.kernel.rules.get(name) else {
            let arguments: Vec<Text> = arguments.into_iter().map(Text::number).collect();
            let own = functions::provide(name, &mut self.helpers).ok_or_else(|| {
                format!("the function `{name}` is not known; define it with --rule '{name}(x) := ...'")
            })?;
            let types: Vec<Type> = arguments.iter().map(|own| own.ty.clone()).collect();
            return Ok(Text::atom(format!("{own}({})", listed(&arguments)), types::function_result(name, &types)));
        };
        // A rule is written once for each set of conversions that its calls need.
        let given = rule.parameters.iter().cloned().zip(arguments.iter().map(|own| own.ty.clone())).collect();
        let outer = std::mem::replace(&mut self.parameters, given);
        let body = self.expr(&rule.body)?;
        self.parameters = outer;
        let parameters: Vec<String> = rule.parameters.iter().map(|own| self.parameter_name(own)).collect();
        let definition = format!("({}) = {}", parameters.join(", "), body.text);
        let same = || self.functions.iter().filter(|own| own.rule == name);
        let spelt = match (same().find(|own| own.definition == definition), same().count()) {
            (Some(earlier), _) => earlier.name.clone(),
            (None, count) => {
                let spelt = if count == 0 {
                    self.kernel.spelling(name)
                } else {
                    self.kernel.fresh(&format!("{name}_{}", count + 1))
                };
                self.functions.push(super::Function { rule: name.to_owned(), name: spelt.clone(), definition });
                spelt
            }
        };
        Ok(Text::atom(format!("{spelt}({})", listed(&arguments)), body.ty))
    }

    fn operation(&mut self, op: Op, operands: &[Expr]) -> Result<Text> {
        if op == Op::Mul && operands[0] == Expr::Int(-1) {
            let first = self.expr(&operands[1])?.promoted();
            let negated = Text { text: format!("-{}", first.at(UNARY + 1)), level: UNARY, ty: first.ty };
            let rest = self.exprs(&operands[2..])?;
            return Ok(self.chain(op, [vec![negated], rest].concat(), &[]));
        }
        let negative = |(at, term)| subtracted(term).filter(|_| op == Op::Add && at > 0);
        let negatives: Vec<Option<Expr>> = operands.iter().enumerate().map(negative).collect();
        let parts =
            operands.iter().zip(&negatives).map(|(term, negative)| self.expr(negative.as_ref().unwrap_or(term)));
        let mut parts: Vec<Text> = parts.collect::<Result<_>>()?;
        let ty = types::result(op, &parts.iter().map(|own| own.ty.clone()).collect::<Vec<_>>());
        Ok(match op {
            Op::Not => Text { text: format!("not {}", parts.remove(0).truth().at(ATOM)), level: NOT, ty },
            Op::Invert => Text { text: format!("~{}", parts.remove(0).promoted().at(UNARY)), level: UNARY, ty },
            Op::If => {
                let condition = parts.remove(0).truth().text;
                let mut branch = || if ty.is_bool() { parts.remove(0) } else { parts.remove(0).number() };
                let (then, otherwise) = (branch().text, branch());
                let otherwise = if otherwise.level == 0 { otherwise.text } else { format!("{{ {} }}", otherwise.text) };
                Text { text: format!("if {condition} {{ {then} }} else {otherwise}"), level: 0, ty }
            }
            _ => self.chain(op, parts, &negatives.iter().map(Option::is_some).collect::<Vec<_>>()),
        })
    }

    fn chain(&mut self, op: Op, mut parts: Vec<Text>, subtracts: &[bool]) -> Text {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        let &(symbol, _, level) = BINARY.iter().find(|own| own.1 == op).expect("the operator is binary");
        let takes_bools = matches!(op, Op::Eq | Op::Ne | Op::BitAnd | Op::BitOr | Op::BitXor)
            && parts.iter().all(|own| own.ty.is_bool());
        let convert = |part: Text| match op {
            Op::And | Op::Or => part.truth(),
            _ if takes_bools => part,
            _ if op.is_comparison() => part.number(),
            _ => part.promoted(),
        };
        parts = parts.into_iter().map(convert).collect();
        let types = |parts: &[Text]| parts.iter().map(|own| own.ty.clone()).collect::<Vec<_>>();
        let wide = Type::of(Scalar::F64);
        if op == Op::Div && parts.iter().all(|own| own.ty.is_integer()) {
            if self.context == Context::Integer {
                functions::provide(functions::QUOTIENT, &mut self.helpers);
                let ty = types::result(Op::Mul, &types(&parts));
                return Text::atom(format!("{}({})", functions::QUOTIENT, listed(&parts)), ty);
            }
            parts[0] = parts[0].clone().cast("f64", wide);
        } else if op == Op::Div && !parts.iter().any(|own| own.ty.floats) {
            // The type parameters may turn out to be integers.
            parts[0] = Text { text: format!("1.0 * {}", parts[0].at(level + 1)), level, ty: parts[0].ty.clone() };
        } else if self.context == Context::F64 {
            // Loopy gives a literal the precision of the instruction's target, and we that of the other operand.
            let joined = types::result(op, &types(&parts));
            let widens = |ty: &Type| match (ty.known, ty.parameters.is_empty(), joined.known) {
                (None, true, Some(Scalar::F32)) => ty.floats || op != Op::Pow,
                (None, true, None) => ty.floats && !joined.parameters.is_empty(),
                _ => false,
            };
            for part in parts.iter_mut().filter(|own| widens(&own.ty)) {
                *part = part.clone().cast("f64", wide.clone());
            }
        }
        let mut text = parts[0].at(level + u8::from(op == Op::Pow || op.is_comparison()));
        for (at, part) in parts.iter().enumerate().skip(1) {
            text += &format!(" {} {}", if subtracts.get(at) == Some(&true) { "-" } else { symbol }, part.at(level + 1));
        }
        Text { text, level, ty: types::result(op, &types(&parts)) }
    }

    pub(super) fn condition(&mut self, conditions: &[Expr]) -> Result<String> {
        Ok(self.expr(&Expr::chain(Op::And, conditions.to_vec()))?.truth().text)
    }

    pub(super) fn range(&mut self, Range { iname, start, end, step }: &Range) -> Result<String> {
        let (start, end) = (self.indices(std::slice::from_ref(start))?, self.indices(std::slice::from_ref(end))?);
        let step = if *step == 1 { String::new() } else { format!(" step {step}") };
        Ok(format!("{} in {start}..{end}{step}", self.kernel.spelling(iname)))
    }

    fn reduction(&mut self, operation: Reduction, inames: &[String], term: &Expr) -> Result<Text> {
        let (kernel, open, known) = (self.kernel, self.open.len(), self.known.len());
        let mut inames = inames.to_vec();
        inames.sort_by_key(|iname| kernel.domains.home(iname));
        let mut ranges = Vec::new();
        for iname in &inames {
            self.open.push(iname.clone());
            let range = kernel.range(&self.open, &mut self.known)?;
            ranges.push(self.range(&range)?);
        }
        let guards = kernel.domains.guards(&inames, &self.open, &self.known)?;
        let filter = if guards.is_empty() { String::new() } else { format!(" if {}", self.condition(&guards)?) };
        let term = self.expr(term)?;
        self.open.truncate(open);
        self.known.truncate(known);
        let ty = types::reduction_result(operation, term.ty.clone());
        let term = if ty.is_bool() { term.truth() } else { term.number() };
        Ok(if ranges.is_empty() {
            term
        } else {
            Text::atom(format!("{}({} for {}{filter})", operation.name(), term.text, ranges.join(", ")), ty)
        })
    }
}
