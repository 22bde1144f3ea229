//! The tiles on a wavefront of tiles: a block for each, with a thread for each of its rows.

use loopglass_ir::{Binding, VarId};

use crate::band;
use crate::features::NestFeatures;
use crate::planner::Planner;
use crate::search::Plan;

/// Maps a band that runs over such tiles, and says whether it did.
pub fn map(planner: &mut Planner, features: &NestFeatures) -> bool {
    let ([tiles], [rows]) = (&features.axes[..], &features.inner_bands[..]) else {
        return false;
    };
    if !lies_between_wavefronts(planner, tiles.var) {
        return false;
    }
    let plan = Plan {
        description: "a block for each tile of wavefronts",
        is_basic: true,
        is_searched: true,
        map: &|planner| {
            band::free_accumulations(planner, &features.axes)?;
            band::free_accumulations(planner, &rows.axes)?;
            planner.bind(tiles.var, Binding::Block(0), "")?;
            let reason = "a step costs a barrier, and not a launch";
            planner.bind(rows.axes[0].var, Binding::Thread(0), reason)?;
            Some(tiles.var)
        },
    };
    let is_mapped = planner.map_nest(tiles.var, &[plan], false);
    if is_mapped {
        features.remark_on_serial_loops(planner);
    }
    is_mapped
}

/// Whether restructuring made both the loop around this one and the loop inside it to run in order.
fn lies_between_wavefronts(planner: &Planner, var: VarId) -> bool {
    let outer = planner
        .locate(var)
        .and_then(|(_, scope)| Some(scope.loops().last()?.var));
    outer.is_some_and(|outer| planner.is_settled(outer))
        && matches!(planner.inner_loops(var)[..], [inner] if planner.is_settled(inner))
}
