//! What the automatic scheduler needs from outside: the CUDA compiler, and a place on disk for the outcome of a search.

use std::cell::Cell;

use loopglass_autoschedule::cost::Compiled;
use loopglass_autoschedule::{Automatic, Ranking, Request, size_class};
use loopglass_ir::{DeviceKind, Program, print};
use loopglass_toolchain::{Cache, Key};
use rayon::prelude::*;

use crate::Kernel;
use crate::trace::span;

impl Kernel {
    /// The automatic schedule of a specialised kernel, and the candidates that were ranked for it. A search runs once for
    /// each class of sizes: its ranking is kept in the cache.
    pub(crate) fn choose_schedule(
        &self,
        specialised: &loopglass_ir::Kernel,
        request: Request,
    ) -> (Automatic, Ranking) {
        if request.options.target.kind() == DeviceKind::Cpu {
            let mut ranking = Ranking::default();
            return (
                loopglass_autoschedule::automatic(specialised, request, &mut ranking),
                ranking,
            );
        }
        // A ranking that had to do without NVRTC is not kept.
        let all_compiled = Cell::new(true);
        let compiler = |programs: &[&Program]| {
            let compiled = span("compile", "compile the finalists", || {
                self.compile_all(programs)
            });
            all_compiled.set(all_compiled.get() && compiled.iter().all(Option::is_some));
            compiled
        };
        let request = Request {
            compiler: Some(&compiler),
            ..request
        };
        let cache = Cache::open();
        let key = key(specialised, &request);
        let stored = key
            .as_ref()
            .and_then(|key| serde_json::from_slice::<Ranking>(&cache.get(key)?).ok());
        let is_stored = stored.is_some();
        let mut ranking = stored.unwrap_or_default();
        // The user's settings can change which nests there are, so the search runs without them first.
        if !is_stored && !request.settings.is_empty() {
            loopglass_autoschedule::automatic(
                specialised,
                Request {
                    settings: &[],
                    ..request
                },
                &mut ranking,
            );
        }
        let unset = (!request.settings.is_empty()).then(|| ranking.clone());
        let automatic = loopglass_autoschedule::automatic(specialised, request, &mut ranking);
        let to_store = unset.as_ref().unwrap_or(&ranking);
        if let Some(key) = &key
            && !is_stored
            && all_compiled.get()
            && !to_store.nests.is_empty()
            && let Ok(bytes) = serde_json::to_vec(to_store)
        {
            cache.put(key, &bytes);
        }
        (automatic, ranking)
    }

    fn compile_all(&self, programs: &[&Program]) -> Vec<Option<Vec<Compiled>>> {
        let compile = |program: &&Program| self.compiled_launches(program).ok();
        if loopglass_runtime::may_use_rayon() {
            programs.par_iter().map(compile).collect()
        } else {
            programs.iter().map(compile).collect()
        }
    }

    /// What NVRTC makes of each launch of a GPU program.
    pub(crate) fn compiled_launches(&self, program: &Program) -> crate::Result<Vec<Compiled>> {
        let report =
            crate::show::report(&self.emit(program), program.options.target, self.source())?;
        let compiled = report.kernels.iter().map(|launch| Compiled {
            registers: launch.registers.unwrap_or(0),
            spill_store_bytes: launch.spill_store_bytes.unwrap_or(0),
            spill_load_bytes: launch.spill_load_bytes.unwrap_or(0),
        });
        Ok(compiled.collect())
    }
}

/// All that a search depends on. `None` if this build of Loopglass cannot be told from another.
fn key(specialised: &loopglass_ir::Kernel, request: &Request) -> Option<Key> {
    let call = (
        size_class(request.facts),
        request.options,
        request.always_search,
        request.restructure,
        request.constant_memory,
    );
    Some(
        Key::of_this_build("ranking")?
            .with(print::kernel(specialised))
            .with(format!("{call:?}")),
    )
}
