//! Writes loops in the forms that `private` and `decouple` rewrite, near misses of them, and loops
//! that only `independent` lets run in parallel.

use loopglass_ir::Scalar;

use super::kernel::{Array, Extent, Role, Writer};

impl Writer<'_> {
    pub fn idiom(&mut self) {
        let extent = self.extent();
        match self.random.below(8) {
            0 | 1 => self.temporary(extent),
            2 => self.pick(extent),
            3 => self.read_back(extent),
            4 => self.promise(extent),
            5 => self.lag(extent),
            6 => self.search(extent),
            _ => self.append(extent),
        }
    }

    /// Writes `body` as it is, under a condition, or in one more loop.
    fn somewhere(&mut self, body: impl FnOnce(&mut Self)) {
        match self.random.below(10) {
            0 | 1 => self.branch(body),
            2 | 3 if self.may_loop() => {
                let extent = self.extent();
                self.for_(extent, body);
            }
            _ => body(self),
        }
    }

    /// Now and then adds other statements, which mostly leave these arrays alone.
    fn bystanders(&mut self, arrays: &[&Array]) {
        let known = self.hidden.len();
        let is_hidden = self.random.chance(80);
        if is_hidden {
            self.hidden
                .extend(arrays.iter().map(|array| array.name.clone()));
        }
        if self.random.chance(30) {
            self.block();
        }
        self.hidden.truncate(known);
    }

    /// A value that is made of none of these arrays.
    fn term(&mut self, ty: Scalar, arrays: &[&Array]) -> String {
        let known = self.hidden.len();
        self.hidden
            .extend(arrays.iter().map(|array| array.name.clone()));
        let value = self.value(ty, 1);
        self.hidden.truncate(known);
        value
    }

    /// A local that is declared outside the loops in which each iteration fills and uses it.
    fn temporary(&mut self, extent: Extent) {
        let axis = Extent::Fixed(2 + self.random.below(4) as i64);
        let axes = Vec::from_iter(self.random.chance(60).then_some(axis));
        let local = self.declare(axes);
        for _ in 0..1 + self.random.below(2) {
            self.for_(extent, |this| {
                match this.random.below(10) {
                    0 => this.somewhere(|this| this.fill(&local)),
                    1 | 2 => {
                        let condition = this.condition(1);
                        this.line(format!("if {condition} {{"));
                        this.indented("} else {", |this| this.fill(&local));
                        this.indented("}", |this| this.fill(&local));
                    }
                    _ => this.fill(&local),
                }
                this.bystanders(&[]);
                this.somewhere(|this| this.use_of(&local));
            });
        }
        if self.random.chance(15) {
            self.use_of(&local);
        }
    }

    /// Stores all of a local or nearly all, directly or by a recurrence.
    fn fill(&mut self, local: &Array) {
        let name = &local.name;
        let value = self.term(local.ty, &[local]);
        let [length] = local.axes[..] else {
            return self.line(format!("{name} = {value}"));
        };
        let k = self.fresh("r");
        let order = self
            .random
            .pick(&["", "", "", "", " reverse", " reverse", " step 2"]);
        let (first, start, end, before) =
            self.random
                .pick(&[(0, 1, 0, "- 1"), (0, 1, 0, "- 1"), (1, 0, 1, "+ 1")]);
        let edge = if first == 0 {
            "0".to_owned()
        } else {
            format!("{length} - 1")
        };
        let next = format!("{name}[{k}] = {name}[{k} {before}] + 1");
        let range = format!("for {k} in {start}..{length} - {end}{order}");
        let line = match self.random.below(6) {
            0 => {
                format!("for {k} in 0..{length}{order} {{ {name}[{length} - 1 - {k}] = {value} }}")
            }
            1 => format!("{range} {{ {name}[{k}] = {value} }}"),
            2 => format!(
                "for {k} in 0..{length}{order} {{ if {k} == {edge} {{ {name}[{edge}] = {value} }} else {{ {next} }} }}"
            ),
            _ => format!("{name}[{edge}] = {value}; {range} {{ {next} }}"),
        };
        self.line(line);
    }

    /// A largest or smallest value that an `if` picks, alone or with another.
    fn pick(&mut self, extent: Extent) {
        let [top, place] = [(); 2].map(|()| self.declare(Vec::new()));
        self.for_(extent, |this| {
            this.somewhere(|this| {
                let value = this.term(top.ty, &[&top, &place]);
                let kept = this.term(place.ty, &[&top, &place]);
                let guard = if this.random.chance(20) {
                    this.condition(0) + " and "
                } else {
                    String::new()
                };
                let also = if this.random.chance(60) {
                    format!("; {} = {kept}", place.name)
                } else {
                    String::new()
                };
                let name = this.fresh("v");
                let compare = this.random.pick(&["<", "<=", ">", ">="]);
                let sides = if this.random.chance(70) {
                    [&name, &top.name]
                } else {
                    [&top.name, &name]
                };
                this.line(format!("let {name} = {value}"));
                this.line(format!(
                    "if {guard}{} {compare} {} {{ {} = {name}{also} }}",
                    sides[0], sides[1], top.name
                ));
            });
            this.bystanders(&[&top, &place]);
        });
        self.use_of(&top);
        self.use_of(&place);
    }

    /// An argument with room for two elements for each iteration of a loop, and one more.
    fn roomy(&mut self, extent: Extent) -> Array {
        let axis = match extent {
            Extent::Size(size) => Extent::Twice(size),
            Extent::Fixed(length) => Extent::Fixed(2 * length + 1),
            other => other,
        };
        self.argument(Role::InOut, self.types[0], vec![axis])
    }

    /// A total that an iteration reads from a neighbouring element.
    fn read_back(&mut self, extent: Extent) {
        let array = self.roomy(extent);
        self.for_(extent, |this| {
            let name = &array.name;
            let value = this.term(array.ty, &[&array]);
            let counter = this
                .counters
                .last()
                .map_or(String::new(), |counter| counter.name.clone());
            let [new, old] = this.random.pick(&[[1, 0], [1, 0], [1, 0], [0, 1], [2, 0]]);
            let new = format!("{name}[{counter} + {new}]");
            let old = format!("{name}[{counter} + {old}]");
            let line = match this.random.below(5) {
                0 => format!("{new} += {old}"),
                1 => format!("{new} = max({value}, {old})"),
                _ => format!(
                    "{new} = {old} {} {value}",
                    this.random.pick(&["+", "+", "-", "^"])
                ),
            };
            this.line(line);
            this.bystanders(&[&array]);
        });
    }

    /// A flag, or what the first or the last iteration that meets a condition stores.
    fn search(&mut self, extent: Extent) {
        let [flag, found] = [(); 2].map(|()| self.declare(Vec::new()));
        let mut lines = vec![format!("{} = 1", flag.name)];
        self.for_(extent, |this| {
            let hit = |this: &mut Self, lines: &[String]| {
                let condition = this.condition(1);
                this.line(format!("if {condition} {{ {} }}", lines.join("; ")));
            };
            if this.random.chance(60) {
                let value = this.term(found.ty, &[&flag, &found]);
                lines.push(format!("{} = {value}", found.name));
            }
            if this.random.chance(35) {
                lines.push("break".to_owned());
                hit(this, &lines);
            } else {
                this.somewhere(|this| hit(this, &lines));
            }
            this.bystanders(&[&flag, &found]);
        });
        self.use_of(&flag);
        self.use_of(&found);
    }

    /// Two scalars that hold what the last iterations left in them.
    fn lag(&mut self, extent: Extent) {
        let [last, older] = [(); 2].map(|()| self.declare(Vec::new()));
        self.for_(extent, |this| {
            this.somewhere(|this| this.use_of(&last));
            if last.ty == older.ty {
                this.use_of(&older);
                this.line(format!("{} = {}", older.name, last.name));
            }
            let line = format!("{} = {}", last.name, this.term(last.ty, &[&last, &older]));
            match this.random.chance(15) {
                true => this.somewhere(|this| this.line(line)),
                false => this.line(line),
            }
            this.bystanders(&[]);
        });
        self.use_of(&last);
        self.use_of(&older);
    }

    /// Stores to elements that differ for a reason that the prover cannot see. The result is the
    /// same whichever iteration gets which slot from `fetch_add`.
    fn promise(&mut self, extent: Extent) {
        let array = self.roomy(extent);
        let value = self.term(array.ty, &[&array]);
        let counter = self.fresh("r");
        let helper = self.fresh("v");
        let index = if self.random.chance(50) {
            self.line(format!("var {helper}: i32[1]"));
            format!("fetch_add({helper}[0], 1)")
        } else {
            let shift = self.whole(0);
            self.line(format!("let {helper} = i64(u8({shift}))"));
            format!("({counter} + {helper}) % ({})", array.axes[0])
        };
        self.labelled(format!(
            "for {counter} in 0..{extent} independent {{ {}[{index}] = {value} }}",
            array.name
        ));
    }

    /// Stores at a running count.
    fn append(&mut self, extent: Extent) {
        let array = self.roomy(extent);
        let name = self.fresh("w");
        let ty = self.random.pick(&[Scalar::I64, Scalar::I32]);
        self.line(format!("var {name}: {ty}"));
        let count = Array {
            name,
            ty,
            axes: Vec::new(),
            role: Role::Local(self.counters.len()),
        };
        self.arrays.push(count.clone());
        self.for_(extent, |this| {
            let body = |this: &mut Self| {
                let value = this.term(array.ty, &[&array, &count]);
                let slot = this.fresh("v");
                let index = this.random.pick(&[&count.name, &count.name, &slot]);
                let store = format!("{}[{index}] = {value}", array.name);
                let step = format!(
                    "{} += {}",
                    count.name,
                    this.random.pick(&[1, 1, 1, 1, 2, 0])
                );
                let mut lines = vec![store.clone(), step];
                lines.extend(this.random.chance(20).then_some(store));
                this.random.shuffle(&mut lines);
                this.line(format!("let {slot} = {}", count.name));
                lines.into_iter().for_each(|line| this.line(line));
            };
            if this.random.chance(60) {
                this.branch(body)
            } else {
                body(this)
            }
            this.bystanders(&[&array, &count]);
        });
        self.use_of(&count);
    }
}
