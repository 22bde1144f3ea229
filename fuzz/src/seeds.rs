//! The samples that a target starts from: the project's own files, and what nvcc makes of `seed.cu`.

use std::io::{Error, Result};
use std::path::{Path, PathBuf};

use loopglass::{Array, Scalar, npy};
use loopglass_toolchain::{Temporary, Tool};

use crate::targets::Target;

const HERE: &str = env!("CARGO_MANIFEST_DIR");

/// Of a longer text only this much is kept, so that many can be tried.
const LONGEST_TEXT: usize = 12_000;

pub fn compiled(flags: &[&str]) -> Result<Vec<u8>> {
    let folder = Temporary::folder()?;
    let (nvcc, out) = (Tool::Nvcc.find().map_err(Error::other)?, folder.path().join("seed.out"));
    let mut command = nvcc.command();
    command.args(["-arch=sm_90", "-lineinfo"]).args(flags).arg(Path::new(HERE).join("seed.cu")).arg("-o").arg(&out);
    nvcc.finish(&mut command).map_err(Error::other)?;
    std::fs::read(out)
}

fn read_all(path: &Path, wanted: &dyn Fn(&Path) -> bool, samples: &mut Vec<Vec<u8>>) -> Result<()> {
    if path.is_dir() {
        let mut inner = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        inner.sort();
        inner.iter().try_for_each(|inner| read_all(inner, wanted, samples))?;
    } else if path.is_file() && wanted(path) {
        samples.push(std::fs::read(path)?);
    }
    Ok(())
}

pub fn gather(target: Target, more: &[PathBuf]) -> Result<Vec<Vec<u8>>> {
    let (folders, extensions, flags): (&[&str], &[&str], &[&[&str]]) = match target {
        Target::Language => (&["examples", "filetests", "benchmarks/compile"], &["lg"], &[]),
        Target::Rules => (&["fuzz/seed.toml"], &["toml"], &[]),
        Target::Logs => (&["crates/inspect/tests/data/logs"], &["log", "txt"], &[]),
        Target::Profiles => (&["crates/loopglass/tests/it/data/profiles"], &["txt", "csv", "json"], &[]),
        Target::Loopy => (&["crates/loopglass/tests/loopy"], &["txt"], &[]),
        Target::Arrays => (&["crates/runtime/tests"], &["npz"], &[]),
        Target::Ptx => (&[], &[], &[&["-ptx"]]),
        Target::Cubins => (&[], &[], &[&["-cubin"], &["-cubin", "-rdc=true"]]),
        Target::Fatbins => (
            &[],
            &[],
            &[&["-fatbin", "--compress-mode=none"], &["-fatbin", "--compress-mode=speed"], &["-c"], &["-lib"]],
        ),
    };
    let mut samples = flags.iter().map(|flags| compiled(flags)).collect::<Result<Vec<_>>>()?;
    let wanted = |path: &Path| path.extension().is_some_and(|own| extensions.iter().any(|wanted| own == *wanted));
    folders.iter().try_for_each(|folder| read_all(&Path::new(HERE).with_file_name(folder), &wanted, &mut samples))?;
    more.iter().try_for_each(|path| read_all(path, &|_| true, &mut samples))?;
    if target == Target::Arrays {
        let mut bytes = Vec::new();
        npy::write(&Array::zeros(Scalar::F32, &[2, 3]).map_err(Error::other)?, &mut bytes)?;
        samples.push(bytes);
    }
    samples.iter_mut().filter(|_| target.is_text()).for_each(|sample| sample.truncate(LONGEST_TEXT));
    if samples.is_empty() { Err(Error::other("there are no samples; name some")) } else { Ok(samples) }
}
