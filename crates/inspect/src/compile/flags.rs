//! Picks out of a compiler's command line the flags that decide the device code.
//!
//! nvcc starts programs that its flags name, and hands its arguments to a shell. So of a command that was found in a
//! file, only the flags known here are kept, and only with values that a shell leaves alone.

use std::path::Path;

use super::targets::Targets;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Flags {
    pub nvcc: Vec<String>,
    pub targets: Targets,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy)]
pub(super) enum Trust<'a> {
    /// The user typed them.
    Typed,
    /// They come from a file, and their paths are relative to this folder.
    Found(&'a Path),
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Keep,
    KeepPath,
    Arch,
    Ptxas,
    OptionsFile,
    Machine,
    /// It chooses what is made or where it goes, which is ours to choose.
    Ours,
    /// It is for the host's compiler or linker.
    Host,
}

const WITH_VALUE: &[(&[&str], Role)] = &[
    (&["-D", "--define-macro", "-U", "--undefine-macro", "-O", "--optimize", "-std", "--std"], Role::Keep),
    (&["-maxrregcount", "--maxrregcount", "-rdc", "--relocatable-device-code", "-dopt", "--dopt"], Role::Keep),
    (&["-ftz", "--ftz", "-prec-div", "--prec-div", "-prec-sqrt", "--prec-sqrt", "-fmad", "--fmad"], Role::Keep),
    (&["-default-stream", "--default-stream", "-diag-suppress", "--diag-suppress"], Role::Keep),
    (&["-I", "--include-path", "-isystem", "--system-include", "-include", "--pre-include"], Role::KeepPath),
    (&["-arch", "--gpu-architecture", "-code", "--gpu-code", "-gencode", "--generate-code"], Role::Arch),
    (&["--cuda-gpu-arch", "--offload-arch"], Role::Arch),
    (&["-Xptxas", "--ptxas-options"], Role::Ptxas),
    (&["-optf", "--options-file"], Role::OptionsFile),
    (&["-m", "--machine"], Role::Machine),
    (&["-o", "--output-file", "-odir", "--output-directory", "-x", "--x", "-MF", "-MT", "-t", "--threads"], Role::Ours),
    (&["-keep-dir", "--keep-dir", "-run-args", "--run-args"], Role::Ours),
    (&["-Xcompiler", "--compiler-options", "-Xlinker", "--linker-options", "-Xfatbin", "-Xnvlink"], Role::Host),
    (&["-Xcudafe", "-Werror", "--Werror", "-L", "-l", "-cudart", "--cudart"], Role::Host),
];

const KEPT: &[&str] = &[
    "G",
    "device-debug",
    "use_fast_math",
    "extended-lambda",
    "expt-extended-lambda",
    "expt-relaxed-constexpr",
    "restrict",
    "extra-device-vectorization",
    "allow-unsupported-compiler",
    "w",
];

const OURS: &[&str] = &[
    "c",
    "compile",
    "cubin",
    "ptx",
    "fatbin",
    "run",
    "link",
    "lib",
    "shared",
    "dlink",
    "E",
    "M",
    "MM",
    "MD",
    "MMD",
    "MP",
    "keep",
    "save-temps",
    "lineinfo",
    "generate-line-info",
    "res-usage",
    "resource-usage",
    "v",
    "verbose",
    "g",
    "fPIC",
    "pthread",
    "dryrun",
    "src-in-ptx",
    "forward-unknown-to-host-compiler",
    "forward-unknown-to-host-linker",
];

const PTXAS_KEPT: &[&str] = &[
    "O",
    "opt-level",
    "maxrregcount",
    "maxntid",
    "minnctapersm",
    "dlcm",
    "dscm",
    "def-load-cache",
    "def-store-cache",
    "flcm",
    "fscm",
    "fmad",
    "allow-expensive-optimizations",
    "regUsageLevel",
    "register-usage-level",
];

/// How deep one options file may name another.
const MAX_OPTIONS_FILES: usize = 4;

impl Flags {
    pub fn read(&mut self, words: &[String], trust: Trust) {
        self.read_at(words, trust, 0);
    }

    fn read_at(&mut self, words: &[String], trust: Trust, depth: usize) {
        let typed = matches!(trust, Trust::Typed);
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let bare = word.trim_start_matches('-');
            if word.starts_with('-') && KEPT.contains(&bare) {
                self.nvcc.push(word.clone());
            } else if word == "-dc" || word == "--device-c" {
                self.nvcc.push("-rdc=true".into());
            } else if word.starts_with('-') && OURS.contains(&bare) {
            } else if let Some((name, role, attached)) = with_value(word) {
                match attached.or_else(|| words.next().map(String::as_str)) {
                    Some(value) => self.take(name, role, value, trust, depth),
                    None => self.notes.push(format!("ignoring `{word}`, which has no value")),
                }
            } else if typed {
                self.nvcc.push(word.clone());
            } else if word.starts_with('-') && !word.starts_with("-W") {
                self.notes.push(format!("ignoring `{word}`; give it after `--` if the device code needs it"));
            }
        }
    }

    fn take(&mut self, name: &str, role: Role, value: &str, trust: Trust, depth: usize) {
        let path = match trust {
            Trust::Typed => value.into(),
            Trust::Found(folder) => folder.join(value),
        };
        match (role, trust) {
            (Role::Keep, _) => self.keep(name, value, trust),
            (Role::KeepPath, _) => self.keep(name, &path.to_string_lossy(), trust),
            (Role::Arch, _) => self.targets.add(name, value),
            (Role::Ptxas, _) => self.ptxas(value, trust),
            (Role::OptionsFile, _) => {
                let text = path.is_file().then(|| std::fs::read_to_string(&path).ok()).flatten();
                match text.and_then(|text| shlex::split(&text)).filter(|_| depth < MAX_OPTIONS_FILES) {
                    Some(words) => self.read_at(&words, trust, depth + 1),
                    None => {
                        self.notes.push(format!("ignoring the options file {}, which cannot be read", path.display()))
                    }
                }
            }
            (Role::Machine, _) if value == "32" => {
                self.notes.push("ignoring `-m32`: the toolkit has dropped 32-bit device code".into());
            }
            (Role::Host, Trust::Typed) => self.keep(name, value, trust),
            (Role::Machine | Role::Ours | Role::Host, _) => {}
        }
    }

    fn keep(&mut self, name: &str, value: &str, trust: Trust) {
        let macro_value = value.split_once('=').map_or("", |(_, text)| text);
        let is_plain_string = macro_value.len() >= 2 && macro_value.starts_with('"') && macro_value.ends_with('"');
        let tested = if is_plain_string { value.replacen('"', "", 2) } else { value.to_owned() };
        let plain = |c: char| c.is_alphanumeric() || "_-+=.,/:@%".contains(c);
        // nvcc puts paths and macros in double quotes, but nothing else.
        let quoted =
            matches!(name, "-D" | "--define-macro" | "-I" | "--include-path" | "-isystem" | "--system-include");
        if matches!(trust, Trust::Typed)
            || tested.chars().all(|c| plain(c) || quoted && !is_plain_string && " ()".contains(c))
        {
            self.nvcc.push(if name.len() == 2 { format!("{name}{value}") } else { format!("{name}={value}") });
        } else {
            self.notes.push(format!(
                "ignoring `{name} {value}`, which nvcc would pass to a shell; give it after `--` if it is safe"
            ));
        }
    }

    fn ptxas(&mut self, list: &str, trust: Trust) {
        let mut options = list.split([',', ' ']).filter(|option| !option.is_empty()).peekable();
        while let Some(option) = options.next() {
            let option = options
                .next_if(|next| !next.starts_with('-'))
                .map_or(option.to_owned(), |value| format!("{option}={value}"));
            let name = option
                .trim_start_matches('-')
                .split('=')
                .next()
                .unwrap_or("")
                .trim_end_matches(|c: char| c.is_ascii_digit());
            match name {
                "v" | "verbose" => {}
                "abi" | "abi-compile" => {
                    self.notes.push(format!("ignoring `-Xptxas {option}`: the toolkit has dropped it"))
                }
                _ if matches!(trust, Trust::Typed) || PTXAS_KEPT.contains(&name) => {
                    self.keep("-Xptxas", &option, trust)
                }
                _ if name.starts_with("warn") => {}
                _ => self
                    .notes
                    .push(format!("ignoring `-Xptxas {option}`; give it after `--` if the device code needs it")),
            }
        }
    }

    /// The same flags, for a run of ptxas alone.
    pub fn for_ptxas(&self) -> Vec<String> {
        self.nvcc.iter().map(|flag| flag.strip_prefix("-Xptxas=").unwrap_or(flag).to_owned()).collect()
    }
}

/// The flag that `word` starts, and its value if that is attached.
fn with_value(word: &str) -> Option<(&'static str, Role, Option<&str>)> {
    let all = || WITH_VALUE.iter().flat_map(|&(names, role)| names.iter().map(move |&name| (name, role)));
    let spelled_out = all().find_map(|(name, role)| match word.strip_prefix(name)? {
        "" => Some((name, role, None)),
        rest => Some((name, role, Some(rest.strip_prefix('=')?))),
    });
    let joined = |&(name, _): &(&str, Role)| {
        matches!(name, "-D" | "-U" | "-I" | "-O" | "-L" | "-l") || matches!((name, word), ("-m", "-m32" | "-m64"))
    };
    spelled_out
        .or_else(|| all().filter(joined).find_map(|(name, role)| Some((name, role, Some(word.strip_prefix(name)?)))))
}
