//! A kernel of a source file, with the choices that decide how it is compiled.

use std::sync::Arc;

use loopglass_ir::{DeviceKind, Intent, Name};
use loopglass_runtime::{Errors, Input};
use loopglass_typecheck::{Argument, Constant, Given, ScheduleBlock, Shape, Signature};

use crate::code_cache::CodeCache;
use crate::source::unknown;
use crate::{Device, Error, Inputs, Result, Setting, Source, complex};

/// A kernel that is ready to be called. It compiles itself for each kind of call on first use.
///
/// Clones share what has been compiled, and may be used from many threads.
#[derive(Clone)]
pub struct Kernel {
    source: Source,
    position: usize,
    pub(crate) choice: Choice,
    pub(crate) strict: bool,
    pub(crate) unchecked: bool,
    pub(crate) errors: Errors,
    /// Whether the automatic scheduler ranks candidates even for a small launch.
    pub(crate) always_search: bool,
    /// Whether it may restructure nests.
    pub(crate) restructure: bool,
    /// Whether the code is for another project, whose streams would all share one copy in constant memory.
    pub(crate) is_exported: bool,
    pub(crate) compiled: Arc<CodeCache>,
}

/// Which schedule a kernel runs under.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Choice {
    /// The file's first for the kind of device, else the automatic one.
    Default,
    Automatic,
    Written(Name),
    /// The loops as they are written, one after another.
    Plain,
}

/// A kernel with its compile-time and `tune` parameters fixed.
#[derive(Clone, Debug)]
pub(crate) struct Instance {
    pub typed: Arc<loopglass_ir::Kernel>,
    pub parameters: Vec<(Name, Constant)>,
    pub tuned: Vec<(Name, i64)>,
    /// The complex scalars that are only read. Each goes to the launch as an array.
    pub complex_scalars: Vec<Name>,
    /// The values of the scalar arguments that are left out.
    pub defaults: Arc<Vec<(Name, Given)>>,
}

impl Kernel {
    pub(crate) fn new(source: Source, position: usize) -> Kernel {
        Kernel {
            source,
            position,
            choice: Choice::Default,
            strict: false,
            unchecked: false,
            errors: Errors::Immediate,
            always_search: false,
            restructure: true,
            is_exported: false,
            compiled: Arc::default(),
        }
    }

    /// Its name in the source.
    pub fn name(&self) -> &str {
        &self.signature().name
    }

    /// The file that defines it.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The arrays and scalars that it takes, in the order of its heading.
    pub fn arguments(&self) -> &[Argument] {
        &self.signature().arguments
    }

    /// The comment lines just above the kernel, without their `#`.
    pub fn comment(&self) -> String {
        let before = self.split_source().0.lines().rev();
        let comments = before.map_while(|line| line.trim().strip_prefix('#'));
        let mut lines: Vec<_> = comments
            .map(|line| line.strip_prefix(' ').unwrap_or(line))
            .collect();
        lines.reverse();
        lines.join("\n")
    }

    /// The kernel's source up to its body.
    pub fn heading(&self) -> &str {
        let text = self.split_source().1;
        let mut depth = 0;
        let mut is_comment = false;
        let end = text.find(|c| {
            is_comment = c == '#' || (is_comment && c != '\n');
            match c {
                _ if is_comment => {}
                '(' | '[' => depth += 1,
                ')' | ']' => depth -= 1,
                '{' => return depth == 0,
                _ => {}
            }
            false
        });
        text[..end.unwrap_or(text.len())].trim()
    }

    /// The text of the kernel's file before its word `kernel`, and from there on.
    fn split_source(&self) -> (&str, &str) {
        let span = self.signature().span;
        let text = self.source.text_of(span.file);
        let start = text[..span.start as usize].rfind("kernel").unwrap_or(0);
        (text[..start].trim_end_matches([' ', '\t']), &text[start..])
    }

    /// The kernel's parameters, arguments and sizes.
    #[doc(hidden)]
    pub fn signature(&self) -> &Signature {
        &self.source.items().kernels[self.position]
    }

    /// The schedules that the file has for this kernel.
    #[doc(hidden)]
    pub fn schedules(&self) -> impl Iterator<Item = &ScheduleBlock> {
        self.source
            .items()
            .schedules
            .iter()
            .filter(|block| &*block.kernel == self.name())
    }

    /// The names of the file's schedules for this kernel.
    pub fn schedule_names(&self) -> impl Iterator<Item = &str> {
        self.schedules().map(|block| &*block.name)
    }

    /// The names of those that are written for this kind of device.
    pub fn schedule_names_for(&self, device: Device) -> impl Iterator<Item = &str> {
        self.schedules()
            .filter(move |block| block.device == device.kind())
            .map(|block| &*block.name)
    }

    /// This kernel under the schedule of that name, or under the automatic one for `auto`.
    pub fn with_schedule(&self, name: &str) -> Result<Kernel> {
        match self.schedules().find(|block| &*block.name == name) {
            Some(block) => Ok(self.choosing(Choice::Written(block.name.clone()))),
            None if name == "auto" => Ok(self.choosing(Choice::Automatic)),
            None => {
                let names = self.schedules().map(|block| &*block.name).chain(["auto"]);
                Err(unknown(
                    &format!("`{}`", self.name()),
                    "schedule",
                    name,
                    names,
                ))
            }
        }
    }

    /// With `true`, nothing is fused and no float accumulation is reordered: every device gives the interpreter's bits.
    pub fn strict(&self, strict: bool) -> Kernel {
        Kernel {
            strict,
            compiled: Arc::default(),
            ..self.clone()
        }
    }

    /// With `true`, the indices that the sizes at launch do not settle are not tested.
    ///
    /// # Safety
    /// Every call must keep those indices in range, and those divisors from 0.
    pub unsafe fn unchecked(&self, unchecked: bool) -> Kernel {
        Kernel {
            unchecked,
            compiled: Arc::default(),
            ..self.clone()
        }
    }

    /// Chooses when a call on a GPU's arrays raises its run-time error. [`Device::wait`] raises a deferred one.
    pub fn with_errors(&self, errors: Errors) -> Kernel {
        Kernel {
            errors,
            ..self.clone()
        }
    }

    pub(crate) fn choosing(&self, choice: Choice) -> Kernel {
        Kernel {
            choice,
            compiled: Arc::default(),
            ..self.clone()
        }
    }

    /// The written schedule that a device of this kind runs, if it runs one.
    pub(crate) fn written(&self, kind: DeviceKind) -> Option<&ScheduleBlock> {
        match &self.choice {
            Choice::Default => self.schedules().find(|block| block.device == kind),
            Choice::Written(name) => {
                let named = || self.schedules().filter(|block| block.name == *name);
                named()
                    .find(|block| block.device == kind)
                    .or_else(|| named().next())
            }
            Choice::Automatic | Choice::Plain => None,
        }
    }

    /// Whether the name is that of an array parameter.
    pub(crate) fn takes_array(&self, name: &str) -> bool {
        self.signature()
            .arguments
            .iter()
            .any(|argument| &*argument.name == name && argument.rank.is_some())
    }

    pub(crate) fn takes_scalar(&self, name: &str) -> bool {
        self.signature()
            .arguments
            .iter()
            .any(|argument| &*argument.name == name && argument.rank.is_none())
    }

    pub(crate) fn has_name(&self, name: &str) -> bool {
        self.signature().names().any(|own| &**own == name)
    }

    /// The error for a name that is neither the kernel's nor among these of its schedule.
    pub(crate) fn unknown_name<'a>(
        &'a self,
        name: &str,
        tunables: impl IntoIterator<Item = &'a Name>,
    ) -> Error {
        let names = self.signature().names().chain(tunables).map(|name| &**name);
        unknown(
            &format!("`{}`", self.name()),
            "argument, size or parameter",
            name,
            names,
        )
    }

    /// Fixes the compile-time parameters, from their own values or from the arrays, and types the kernel.
    pub(crate) fn instance(&self, inputs: &Inputs<'_>) -> Result<Instance> {
        let signature = self.signature();
        let mut given = Vec::new();
        let mut shapes = Vec::new();
        let mut tuned = Vec::new();
        let complex_scalars: Vec<Name> = signature
            .arguments
            .iter()
            .filter(|argument| complex::is_scalar(argument) && argument.intent == Intent::In)
            .map(|argument| argument.name.clone())
            .collect();
        for (name, setting) in &inputs.0 {
            // A number takes the type of its argument, and so says nothing of the parameters.
            if complex_scalars.contains(name) && matches!(setting.copied(), Some(Setting::Input(_)))
            {
                continue;
            }
            if let Some(array) = setting.as_array() {
                self.check_complex(name, array)?;
            }
            let constant = constant(setting);
            if let Some(parameter) = signature
                .parameters
                .iter()
                .find(|parameter| parameter.name == *name)
            {
                let kind = parameter.default.kind();
                let wrong = || {
                    Error::refused(match (&parameter.default, setting) {
                        (Constant::Type(_), Setting::Function(text))
                            if matches!(&**text, "c64" | "c128") =>
                        {
                            format!(
                                "the compile-time parameter `{name}` must be a real type; declare \
                                 complex arguments as `complex({name})`, and give `f32` or `f64`"
                            )
                        }
                        _ => format!("the compile-time parameter `{name}` must be {kind}"),
                    })
                };
                given.push((
                    name.clone(),
                    constant
                        .and_then(|constant| parameter.accept(&constant))
                        .ok_or_else(wrong)?,
                ));
            } else if let Setting::Function(text) = setting
                && self.has_name(name)
            {
                return Err(crate::inputs::not_a_value(name, text));
            } else if !self.has_name(name) {
                tuned.push((name.clone(), self.tuned_value(name, constant)?));
            } else if let Setting::Type(ty) = setting {
                return Err(Error::refused(format!(
                    "`{name}` is not a type parameter, and cannot be {ty}"
                )));
            } else if let Some(array) = setting.as_array()
                && self.takes_array(name)
            {
                shapes.push(Shape {
                    argument: name.clone(),
                    ty: array.ty(),
                    extents: array.shape().to_vec(),
                });
            } else if let Some(value @ Constant::Int(_)) = constant
                && !self.takes_array(name)
            {
                given.push((name.clone(), value));
            }
        }
        let parameters = self.source.items().infer(&signature.name, &given, &shapes);
        let parameters = parameters.map_err(|errors| self.source.refusal(&errors))?;
        let defaults = self.source.items().defaults(&signature.name, &parameters);
        Ok(Instance {
            typed: self.source.typed(&signature.name, &parameters)?,
            defaults: Arc::new(defaults.map_err(|errors| self.source.refusal(&errors))?),
            parameters,
            tuned,
            complex_scalars,
        })
    }

    /// The value of a name that the kernel lacks, taken as a `tune` parameter.
    ///
    /// The automatic schedule's parameters are not known yet, so an unknown name with an integer
    /// value is refused here only if it looks like a misspelling of one of the kernel's.
    fn tuned_value(&self, name: &Name, value: Option<Constant>) -> Result<i64> {
        let written = || self.schedules().flat_map(|block| &block.tunables);
        let is_written = written().any(|tunable| tunable == name);
        let stem = name.trim_end_matches(|c: char| c == '_' || c.is_ascii_digit());
        let is_knob = loopglass_autoschedule::Knob::NAMES.contains(&stem);
        let near = loopglass_text::nearest(name, self.signature().names().map(|name| &**name));
        match value {
            Some(Constant::Int(value)) if is_written || is_knob || near.is_none() => Ok(value),
            _ if is_written => Err(Error::refused(format!(
                "the `tune` parameter `{name}` must be an integer"
            ))),
            _ => Err(self.unknown_name(name, written())),
        }
    }
}

impl std::fmt::Debug for Kernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Kernel({} in {})", self.name(), self.source.name())
    }
}

fn constant(setting: &Setting<'_>) -> Option<Constant> {
    match setting.copied()? {
        Setting::Type(ty) => Some(Constant::Type(ty)),
        Setting::Input(Input::Int(value)) => value.try_into().ok().map(Constant::Int),
        Setting::Input(Input::Bool(value)) => Some(Constant::Bool(value)),
        Setting::Input(Input::Float(value)) => Some(Constant::Float(loopglass_ir::Value::float(
            loopglass_ir::Scalar::F64,
            value,
        ))),
        Setting::Function(name) => Some(Constant::Function(name)),
        Setting::Input(_) => None,
    }
}

impl Instance {
    /// The values that the user gave to the automatic schedule's knobs.
    pub fn settings(&self) -> Vec<(String, i64)> {
        self.tuned
            .iter()
            .map(|(name, value)| (name.to_string(), *value))
            .collect()
    }

    /// The inputs that are left for the launch: arrays, scalars and sizes.
    pub fn launch_inputs<'a>(&self, inputs: Inputs<'a>) -> Vec<(Name, Input<'a>)> {
        let fixed = |name: &Name| {
            self.parameters.iter().any(|(own, _)| own == name)
                || self.tuned.iter().any(|(own, _)| own == name)
        };
        let at_launch = |(name, setting)| match setting {
            Setting::Input(input) if self.complex_scalars.contains(&name) => {
                let mut arrays = self.typed.array_params().map(|(id, _)| &self.typed[id]);
                let part = arrays.find(|array| array.name == name)?.ty;
                Some((
                    name,
                    complex::boxed(&input, part).map_or(input, Input::Array),
                ))
            }
            Setting::Input(input) if !fixed(&name) => Some((name, input)),
            _ => None,
        };
        let mut given: Vec<(Name, Input<'a>)> =
            inputs.0.into_iter().filter_map(at_launch).collect();
        for (name, default) in self.defaults.iter() {
            if given.iter().all(|(own, _)| own != name) {
                let input = match *default {
                    Given::Int(value) => Input::Int(value),
                    Given::Float(value) => Input::Float(value),
                    Given::Bool(value) => Input::Bool(value),
                    _ => unreachable!("the default of a scalar is a number or a bool"),
                };
                given.push((name.clone(), input));
            }
        }
        given
    }
}
