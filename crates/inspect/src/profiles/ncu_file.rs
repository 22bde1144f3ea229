//! `.ncu-rep` files. Their format is Nsight Compute's own, so `ncu --import` prints them and the CSV is read.

use std::path::Path;

use loopglass_toolchain::Tool;

use crate::error::refuse;
use crate::report::Report;
use crate::{Error, Result};

pub(crate) fn is_ncu_report(head: &[u8]) -> bool {
    head.starts_with(b"NVR\0")
}

/// Every metric of a `.ncu-rep` file, and its hotspots if it has source counters.
pub fn read_ncu_report(path: &Path, origin: &str) -> Result<Report> {
    let ncu =
        Tool::Ncu.find().map_err(|error| Error::Missing(format!("{origin} needs ncu to be read, and {error}")))?;
    // ncu would take a name that starts with `-` for a flag.
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let page = |flags: &[&str]| {
        let mut command = ncu.command();
        command.env("LC_ALL", "C").arg("--import").arg(&path).args(["--csv", "--page"]).args(flags);
        ncu.finish(&mut command).map(|said| super::read(&said.stdout))
    };
    let mut report = match page(&["raw", "--print-units", "base"]) {
        Ok(report) => report,
        Err(error) => refuse!("{origin} cannot be read: {error}"),
    };
    if report.measurements.iter().any(|m| m.metric.starts_with("smsp__pcsamp_") || m.metric == "inst_executed") {
        // The view with lines leaves out the kernels that were built without them.
        for view in ["cuda,sass", "sass"] {
            match page(&["source", "--print-source", view]) {
                Ok(source) => {
                    let known: rustc_hash::FxHashSet<String> =
                        report.hotspots.iter().map(|s| s.kernel.clone()).collect();
                    report.hotspots.extend(source.hotspots.into_iter().filter(|spot| !known.contains(&spot.kernel)));
                }
                Err(error) if view == "sass" => report.notes.push(format!("{origin} gives no stalls by line: {error}")),
                Err(_) => {}
            }
        }
    }
    if report.is_empty() {
        report.notes.push(format!("{origin} has no profiled kernel"));
    }
    super::settle(&mut report, origin);
    Ok(report)
}
