//! `stage`: marks a loop for lowering to copy part of an array in each of its turns.

use loopglass_ir::{Diagnostic, LoopRef, Memory, Named, Span, Stage, walk};

use crate::editor::{Editor, Outcome};

const MOST_PAD: i64 = 1024;
const MOST_AHEAD: i64 = 8;

pub fn stage(
    editor: &mut Editor,
    array: &Named,
    at: &LoopRef,
    memory: Memory,
    [pad, ahead]: [i64; 2],
    span: Span,
) -> Outcome {
    for (word, amount, most) in [("pad", pad, MOST_PAD), ("ahead", ahead, MOST_AHEAD)] {
        if !(0..=most).contains(&amount) {
            return Err(Diagnostic::new(format!("`{word}` must be from 0 to {most}, not {amount}")));
        }
    }
    let loops = editor.find(at)?;
    let (mut staged, mut own, mut names) = (false, false, Vec::new());
    editor.replace(&loops, &mut |kernel, mut stmt, _| {
        let Some(turns) = stmt.as_loop_mut() else { return Ok(vec![stmt]) };
        let mut used = Vec::new();
        walk::each_access(&turns.body, &mut |access, _| used.push(access.array));
        used.sort();
        used.dedup();
        names.extend(used.iter().map(|&used| kernel[used].name.clone()));
        for id in used.into_iter().filter(|&used| kernel[used].name == array.name) {
            if walk::any(&turns.body, &mut |stmt| stmt.declares() == Some(id)) {
                own = true;
            } else if turns.stages.iter().any(|stage| stage.array == id && stage.memory == memory) {
                return Err(Diagnostic::new(format!("`{}` is already staged there at `{}`", array.name, at.name)));
            } else {
                turns.stages.push(Stage { array: id, memory, pad, ahead, span });
                staged = true;
            }
        }
        Ok(vec![stmt])
    })?;
    let refusal = |message: String| Diagnostic::new(message).label(array.span, "this array");
    match (staged, own) {
        (true, _) => Ok(()),
        (_, true) => Err(refusal(format!(
            "`{}` is declared inside `{}`, so there is nothing to copy",
            array.name, at.name
        ))
        .note("a local lives in registers if each thread keeps to its own elements, and otherwise in shared memory")),
        _ => Err(refusal(format!("`{}` does not use an array called `{}`", at.name, array.name))
            .help(crate::refusal::suggest(&array.name, "arrays", names))),
    }
}
