//! Schedule blocks.

use loopglass_ir::{
    Binding, DeviceKind, Diagnostic, Directive, Factor, Limit, LoopRef, Memory, Method, Named,
    Position, Tiling, Unroll,
};

use super::{Parsed, Parser};
use crate::ast::{Amounts, Schedule, Step};
use crate::lexer::Kind;

const DIRECTIVES: [&str; 28] = [
    "split",
    "reorder",
    "collapse",
    "fission",
    "merge",
    "bind",
    "unroll",
    "stage",
    "reduce",
    "private",
    "decouple",
    "limit",
    "assume",
    "tighten",
    "normalise",
    "distribute",
    "shift",
    "cut",
    "skew",
    "interchange",
    "expand",
    "shrink",
    "snapshot",
    "version",
    "inline",
    "window",
    "contract",
    "tune",
];

impl Parser<'_> {
    /// `schedule tiled for transpose on gpu { .. }`
    pub(super) fn schedule(&mut self) -> Parsed<Schedule> {
        let start = self.next().span;
        let name = self.name()?;
        self.expect("for")?;
        let kernel = self.path()?;
        self.expect("on")?;
        let device = self.choice(&[("gpu", DeviceKind::Gpu), ("cpu", DeviceKind::Cpu)])?;
        let (mut tunables, mut steps) = (Vec::new(), Vec::new());
        self.lines(|parser| {
            let start = parser.peek().span;
            if parser.eat("tune") {
                let name = parser.name()?;
                parser.expect("in")?;
                parser.expect("[")?;
                tunables.push((name, parser.list("]", Self::expr)?));
            } else {
                let mut amounts = Amounts::default();
                let directive = parser.directive(&mut amounts)?;
                steps.push(Step {
                    directive,
                    amounts,
                    span: parser.since(start),
                });
            }
            Ok(())
        })?;
        Ok(Schedule {
            name,
            kernel,
            device,
            tunables,
            steps,
            span: self.since(start),
        })
    }

    fn directive(&mut self, amounts: &mut Amounts) -> Parsed<Directive> {
        if let Some(help) = foreign_directive(self.peek().text) {
            return Err(self.fail(self.unexpected("a directive").help(help)));
        }
        if !DIRECTIVES.contains(&self.peek().text) {
            return Err(self.none_of(&DIRECTIVES));
        }
        Ok(match self.next().text {
            "split" => {
                let target = self.loop_ref()?;
                let factor = self.choice(&[("by", Factor::By(0)), ("count", Factor::Count(0))])?;
                amounts[0] = Some(self.expr()?);
                self.expect("into")?;
                let outer = self.name()?;
                self.expect(",")?;
                Directive::Split {
                    target,
                    factor,
                    outer,
                    inner: self.name()?,
                    exact: self.eat("exact"),
                }
            }
            "reorder" => Directive::Reorder(self.several_loops()?),
            "collapse" => {
                let loops = self.several_loops()?;
                self.expect("into")?;
                Directive::Collapse {
                    loops,
                    into: self.name()?,
                }
            }
            "fission" => {
                let target = self.loop_ref()?;
                self.expect("after")?;
                Directive::Fission {
                    target,
                    after: self.name()?,
                }
            }
            "merge" => {
                let first = self.loop_ref()?;
                self.expect(",")?;
                Directive::Merge([first, self.loop_ref()?])
            }
            "assume" => {
                let size = self.name()?;
                self.expect("<=")?;
                amounts[0] = Some(self.expr()?);
                Directive::Assume { size, max: 0 }
            }
            "bind" => {
                let target = self.loop_ref()?;
                self.expect("to")?;
                Directive::Bind {
                    target,
                    binding: self.binding()?,
                }
            }
            "unroll" => {
                let target = self.loop_ref()?;
                amounts[0] = self.eat("by").then(|| self.expr()).transpose()?;
                Directive::Unroll {
                    target,
                    amount: if amounts[0].is_some() {
                        Unroll::By(0)
                    } else {
                        Unroll::Fully
                    },
                }
            }
            "stage" => self.stage(amounts)?,
            "private" => Directive::Private(self.name()?),
            "decouple" => {
                let (array, at) = self.array_at()?;
                Directive::Decouple { array, at }
            }
            "expand" => {
                let (local, at) = self.array_at()?;
                Directive::Expand { local, at }
            }
            "shrink" => {
                let (local, at) = self.array_at()?;
                Directive::Shrink { local, at }
            }
            "snapshot" => {
                let (array, at) = self.array_at()?;
                Directive::Snapshot { array, at }
            }
            "version" => {
                let (array, at) = self.array_at()?;
                Directive::Version { array, at }
            }
            "window" => {
                let (array, at) = self.array_at()?;
                amounts[0] = self.eat("ahead").then(|| self.expr()).transpose()?;
                Directive::Window {
                    array,
                    at,
                    ahead: 0,
                }
            }
            "inline" => Directive::Inline(self.path()?),
            "tighten" => Directive::Tighten(self.loop_ref()?),
            "normalise" => Directive::Normalise(self.loop_ref()?),
            "distribute" => Directive::Distribute {
                target: self.loop_ref()?,
                around: self.loop_after("around")?,
            },
            "shift" => {
                let target = self.loop_ref()?;
                self.expect("by")?;
                amounts[0] = Some(self.expr()?);
                Directive::Shift { target, by: 0 }
            }
            "cut" => {
                let target = self.loop_ref()?;
                self.expect("at")?;
                let (terms, constant) = self.sum_of(Self::path)?;
                let at = Position { terms, constant };
                Directive::Cut { target, at }
            }
            "skew" => {
                // A constant would only renumber the wavefronts.
                let (terms, _) = self.sum_of(Self::loop_ref)?;
                self.expect("into")?;
                Directive::Skew {
                    terms,
                    into: self.name()?,
                    at: self.loop_after("at")?,
                }
            }
            "interchange" => {
                let outer = self.loop_ref()?;
                self.expect("with")?;
                let inner = self.commas(Self::loop_ref)?;
                self.expect("into")?;
                Directive::Interchange {
                    outer,
                    inner,
                    into: self.name()?,
                }
            }
            "contract" => self.contract(amounts)?,
            "reduce" => {
                let target = self.loop_ref()?;
                self.expect("by")?;
                let methods = [Method::Tree, Method::Atomic, Method::Scan]
                    .map(|method| (method.name(), method));
                Directive::Reduce {
                    target,
                    method: self.choice(&methods)?,
                }
            }
            _ => {
                let limit =
                    self.choice(&[("registers", Limit::Registers), ("blocks", Limit::Blocks)])?;
                amounts[0] = Some(self.expr()?);
                let at = self.loop_after("at")?;
                Directive::Limit {
                    limit,
                    amount: 0,
                    at,
                }
            }
        })
    }

    /// `a at i in shared pad 1 ahead 2`
    fn stage(&mut self, amounts: &mut Amounts) -> Parsed<Directive> {
        let (array, at) = self.array_at()?;
        self.expect("in")?;
        let memory = self.choice(&[
            ("shared", Memory::Shared),
            ("registers", Memory::Registers),
            ("constant", Memory::Constant),
        ])?;
        while !self.sees_line_end() {
            self.named_amount(&[("pad", 0), ("ahead", 1)], amounts)?;
        }
        Ok(Directive::Stage {
            array,
            at,
            memory,
            pad: 0,
            ahead: 0,
        })
    }

    /// `i, j, k by 128, 64, 16 warps 4 ahead 2 on tensor`
    fn contract(&mut self, amounts: &mut Amounts) -> Parsed<Directive> {
        let rows = self.loop_ref()?;
        self.expect(",")?;
        let columns = self.loop_ref()?;
        self.expect(",")?;
        let loops = [rows, columns, self.loop_ref()?];
        for (word, amount) in ["by", ",", ","].into_iter().zip(amounts.iter_mut()) {
            self.expect(word)?;
            *amount = Some(self.expr()?);
        }
        let mut tiling = Tiling::default();
        while !self.sees_line_end() {
            if self.eat("on") {
                self.expect("tensor")?;
                tiling.on_tensor_cores = true;
            } else {
                self.named_amount(&[("warps", 3), ("ahead", 4), ("parts", 5)], amounts)?;
            }
        }
        Ok(Directive::Contract { loops, tiling })
    }

    /// `ahead 2`. Each of `words` comes with its place among the amounts.
    fn named_amount(&mut self, words: &[(&str, usize)], amounts: &mut Amounts) -> Parsed<()> {
        let word = self.peek();
        let slot = self.choice(words)?;
        if amounts[slot].replace(self.expr()?).is_none() {
            return Ok(());
        }
        let twice = Diagnostic::new(format!("`{}` is given twice", word.text));
        Err(self.fail(twice.label(word.span, "")))
    }

    /// `a at i`
    fn array_at(&mut self) -> Parsed<(Named, LoopRef)> {
        let array = self.path()?;
        self.expect("at")?;
        Ok((array, self.loop_ref()?))
    }

    /// The loop that follows `word`, if that word is next.
    fn loop_after(&mut self, word: &str) -> Parsed<Option<LoopRef>> {
        self.eat(word).then(|| self.loop_ref()).transpose()
    }

    /// `2 * y - x + 1`, as the multiples and the constant.
    fn sum_of<T>(&mut self, name: fn(&mut Self) -> Parsed<T>) -> Parsed<(Vec<(i64, T)>, i64)> {
        let mut terms = Vec::new();
        let mut constant = 0;
        let mut sign = if self.eat("-") { -1 } else { 1 };
        loop {
            if self.peek().kind == Kind::Number {
                let Ok(number) = self.peek().text.parse::<i32>() else {
                    return Err(self.expected("a whole number below 2^31"));
                };
                self.next();
                if self.eat("*") {
                    terms.push((sign * i64::from(number), name(self)?));
                } else {
                    constant += sign * i64::from(number);
                }
            } else {
                terms.push((sign, name(self)?));
            }
            sign = match () {
                _ if self.eat("+") => 1,
                _ if self.eat("-") => -1,
                _ => return Ok((terms, constant)),
            };
        }
    }

    fn binding(&mut self) -> Parsed<Binding> {
        if let Some(binding) = [Binding::Cores, Binding::Lanes]
            .into_iter()
            .find(|binding| self.eat(binding.name()))
        {
            return Ok(binding);
        }
        let along = match self.peek().text {
            "block" => Binding::Block,
            "thread" => Binding::Thread,
            _ => return Err(self.none_of(&["block", "thread", "cores", "lanes"])),
        };
        self.next();
        self.expect(".")?;
        self.choice(&[("x", 0), ("y", 1), ("z", 2)]).map(along)
    }

    fn several_loops(&mut self) -> Parsed<Vec<LoopRef>> {
        let loops = self.commas(Self::loop_ref)?;
        if loops.len() < 2 {
            Err(self.expected("`,` and a second loop"))
        } else {
            Ok(loops)
        }
    }

    /// `i`, `label.i`, `i@2` or `label.i@2`.
    fn loop_ref(&mut self) -> Parsed<LoopRef> {
        let first = self.name()?;
        let (label, name) = if self.eat(".") {
            (Some(first.name), self.name()?.name)
        } else {
            (None, first.name)
        };
        let mut occurrence = None;
        if self.eat("@") {
            occurrence = self
                .peek()
                .text
                .parse()
                .ok()
                .filter(|&count| count > 0 && self.peek().kind == Kind::Number);
            if occurrence.is_none() {
                return Err(self.expected("the loop's number, counted from 1"));
            }
            self.next();
        }
        Ok(LoopRef {
            label,
            name,
            occurrence,
            resolved: Vec::new(),
            span: self.since(first.span),
        })
    }
}

/// Advice for a directive that other schedulers have.
fn foreign_directive(name: &str) -> Option<&'static str> {
    Some(match name {
        "tile" => "`split` each loop, and `reorder` the parts",
        "parallel" | "parallelize" => {
            "write `bind i to block.x` or `thread.x` on a GPU, and `bind i to cores` on a CPU"
        }
        "vectorize" | "vectorise" | "simd" => "write `bind i to lanes`",
        "fuse" => "`collapse` makes one loop of a nest, and `merge` joins two neighbours",
        "permute" => "write `reorder a, b`",
        "wavefront" => "write `skew i + j into front`",
        "tensorize" | "tensorise" => "write `contract i, j, k by 128, 64, 16 on tensor`",
        "prefetch" | "cache" | "cache_read" => "write `stage a at i in shared`",
        _ => return None,
    })
}
