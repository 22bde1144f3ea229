//! The directives that rebuild a nest or move its values, and `contract`.

use loopglass_ir::{DeviceKind, Name, walk};

use super::{Place, Writer};

impl Writer<'_> {
    pub(super) fn restructure(&mut self) {
        let places = self.places();
        let Some(place) = self.random.any(&places) else {
            return;
        };
        let target = self.reference(place);
        let outer = self
            .random
            .any(&place.around)
            .map(|&at| self.reference(&places[at]));
        let (mut arrays, mut locals) = (Vec::new(), Vec::new());
        walk::each_access(&place.for_loop().body, &mut |access, _| {
            let array = &self.kernel[access.array];
            let list = if array.intent().is_some() {
                &mut arrays
            } else {
                &mut locals
            };
            list.push(array.name.clone());
        });
        let array = self.random.any(arrays.iter().chain(&locals));
        let line = match (
            self.random.below(12),
            outer,
            self.random.any(&locals),
            array,
        ) {
            (0 | 1, Some(outer), ..) => {
                format!("interchange {outer} with {target} into {}", self.fresh())
            }
            (2, Some(outer), ..) => format!("distribute {outer} around {target}"),
            (0..=2, ..) => format!("distribute {target}"),
            (3 | 4, Some(_), ..) => self.skew(&places, place),
            (5, _, Some(local), _) => format!("expand {local} at {target}"),
            (6, _, Some(local), _) => format!("shrink {local} at {target}"),
            (3 | 7, _, Some(local), _) => format!("inline {local}"),
            (8, .., Some(array)) if self.random.chance(40) => {
                format!("version {array} at {target}")
            }
            (4 | 5 | 8, .., Some(array)) => format!("snapshot {array} at {target}"),
            (6 | 9, .., Some(array)) => format!(
                "window {array} at {target}{}",
                self.random.pick(&["", " ahead 2"])
            ),
            (7 | 10, ..) => format!("cut {target} at {}", self.position(&places, place)),
            _ if self.random.chance(30) => format!("shift {target} by {}", self.random.below(4)),
            _ => format!("{} {target}", self.random.pick(&["tighten", "normalise"])),
        };
        self.attempt(line);
    }

    /// A skew of a loop and of some of those around it.
    fn skew(&mut self, places: &[Place], place: &Place) -> String {
        let first = self.random.below(place.around.len());
        let loops = place.around[first..]
            .iter()
            .map(|&at| &places[at])
            .chain([place]);
        let mut sum = String::new();
        for own in loops {
            let sign = match own.for_loop().reverse != self.random.chance(10) {
                true => " - ",
                false if sum.is_empty() => " ",
                false => " + ",
            };
            let factor = self.random.pick(&["", "", "2 * ", "4 * "]);
            sum += &format!("{sign}{factor}{}", self.reference(own));
        }
        format!("skew{sum} into {}", self.fresh())
    }

    /// A constant, or an outer loop's variable or a size plus a constant.
    fn position(&mut self, places: &[Place], place: &Place) -> String {
        let mut names: Vec<Name> = place
            .around
            .iter()
            .map(|&at| places[at].name.clone())
            .collect();
        names.extend(
            self.kernel
                .sizes()
                .map(|size| self.kernel[size].name.clone()),
        );
        match self.random.any(names) {
            Some(name) if self.random.chance(70) => {
                format!("{name}{}", self.random.pick(&["", " + 1", " - 2"]))
            }
            _ => self.random.below(6).to_string(),
        }
    }

    /// Tries `contract` on most nests of three loops.
    pub(super) fn contract(&mut self) {
        let places = self.places();
        let deep = places
            .iter()
            .filter(|place| place.around.len() >= 2 && place.accumulates());
        let (Some(depth), true) = (self.random.any(deep), self.random.chance(70)) else {
            return;
        };
        let [.., rows, columns] = depth.around[..] else {
            return;
        };
        let loops = [&places[rows], &places[columns], depth].map(|place| self.reference(place));
        let sides = [(); 3].map(|()| self.random.pick(&["8", "16", "16", "24", "32"]));
        let mut line = format!("contract {} by {}", loops.join(", "), sides.join(", "));
        let is_gpu = self.device == DeviceKind::Gpu;
        let options = [
            ("warps 2", is_gpu),
            ("ahead 1", is_gpu),
            ("parts 3", depth.for_loop().reduce.is_some()),
            ("on tensor", is_gpu),
        ];
        for (option, applies) in options {
            if applies && self.random.chance(35) {
                line += &format!(" {option}");
            }
        }
        self.attempt(line);
    }
}
