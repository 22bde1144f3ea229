//! The listing: one page on what a scheduled kernel takes, runs, keeps and waits for.

use loopglass_analysis::{Prover, Relation, Scope, Site};
use loopglass_ir::{
    ArrayId, Intent, Kernel, Launch, Loop, Order, Param, Program, Purpose, Space, Stmt, StmtKind, Unroll, VarKind,
    print, walk,
};

use crate::pipeline::Plan;

/// The most dependences that are listed for one statement.
const MOST_DEPENDENCES: usize = 8;

type Rows = Vec<Vec<String>>;

pub(super) fn listing(plan: &Plan, program: &Program) -> String {
    let kernel = &plan.scheduled;
    let fixed: Vec<String> = kernel.fixed.iter().map(|(name, value)| format!("{name} = {value}")).collect();
    let fixed = if fixed.is_empty() { String::new() } else { format!("<{}>", fixed.join(", ")) };
    let functions = kernel.functions.iter().map(|function| vec![function.signature.clone(), line(function.span.line)]);
    let sections = [
        ("Arguments", arguments(plan)),
        ("Conditions", kernel.conditions.iter().map(|condition| vec![condition.text.clone()]).collect()),
        ("Loops", loops(kernel)),
        ("Temporaries", temporaries(program)),
        ("Functions", functions.collect()),
        ("Statements", statements(kernel)),
        ("Launches and barriers", launches(program)),
    ];
    let mut text = format!("kernel {}{fixed}, schedule {}\n", kernel.name, plan.schedule.name);
    for (title, rows) in sections.into_iter().filter(|(_, rows)| !rows.is_empty()) {
        text += &format!("\n{title}\n{}", aligned(&rows));
    }
    text
}

/// Indented columns. The last cell of a row takes no part in the widths.
fn aligned(rows: &Rows) -> String {
    let width = |column: usize| {
        rows.iter().filter(|row| column + 1 < row.len()).map(|row| row[column].chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: String = row.iter().zip(&widths).map(|(cell, &width)| format!("  {cell:width$}")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

fn line(number: u32) -> String {
    if number == 0 { String::new() } else { format!("line {number}") }
}

fn arguments(plan: &Plan) -> Rows {
    let (kernel, facts) = (&plan.scheduled, &plan.facts);
    let scalar = |var, role: &str| {
        let value = facts.values.get(&var).map_or(String::new(), |value| format!("= {value}"));
        vec![kernel[var].name.to_string(), role.to_owned(), kernel[var].ty.to_string(), value]
    };
    let array = |id: ArrayId| {
        let role = match kernel[id].intent() {
            Some(Intent::Out) => "out",
            Some(Intent::InOut) => "inout",
            _ => "in",
        };
        let layout = match facts.layout(id).order {
            _ if kernel[id].extents.is_empty() => String::new(),
            Order::RowMajor => "row-major".to_owned(),
            Order::ColumnMajor => "column-major".to_owned(),
            Order::Strided(strides) => format!("strides {strides:?}"),
        };
        vec![kernel[id].name.to_string(), role.to_owned(), print::array_type(kernel, id), layout]
    };
    let params = kernel.params.iter().map(|param| match *param {
        Param::Scalar(var) => scalar(var, "scalar"),
        Param::Array(id) => array(id),
    });
    params.chain(kernel.sizes().map(|var| scalar(var, "size"))).collect()
}

fn loops(kernel: &Kernel) -> Rows {
    fn add(kernel: &Kernel, body: &[Stmt], depth: usize, rows: &mut Rows) {
        for stmt in body {
            let indent = "  ".repeat(depth);
            let row = match &stmt.kind {
                StmtKind::For(turns) => {
                    let (start, end) = (print::expr(kernel, &turns.start), print::expr(kernel, &turns.end));
                    let step = if turns.step == 1 { String::new() } else { format!(" step {}", turns.step) };
                    let reverse = if turns.reverse { " reverse" } else { "" };
                    Some([
                        format!("{indent}{} in {start}..{end}{step}{reverse}", kernel[turns.var].name),
                        marks(kernel, turns),
                    ])
                }
                StmtKind::While { condition, .. } => {
                    Some([format!("{indent}while {}", print::expr(kernel, condition)), "in order".to_owned()])
                }
                _ => None,
            };
            let inner = depth + usize::from(row.is_some());
            rows.extend(row.map(|[domain, marks]| vec![domain, line(stmt.span.line), marks]));
            stmt.blocks().for_each(|block| add(kernel, block, inner, rows));
        }
    }
    let mut rows = Vec::new();
    add(kernel, &kernel.body, 0, &mut rows);
    rows
}

/// What the schedule has said of a loop.
fn marks(kernel: &Kernel, turns: &Loop) -> String {
    let mut marks = vec![turns.bound_to().map_or("in order", |binding| binding.name()).to_owned()];
    marks.extend(turns.unroll.map(|amount| match amount {
        Unroll::Fully => "unrolled".to_owned(),
        Unroll::By(count) => format!("unrolled by {count}"),
    }));
    marks.extend(turns.reduce.map(|method| format!("reduced by {}", method.name())));
    marks.extend(turns.stages.iter().map(|stage| format!("stages {}", kernel[stage.array].name)));
    marks.join(", ")
}

/// The arrays that the lowered program declares, and its tables. Private scalars are too many to be of interest.
fn temporaries(program: &Program) -> Rows {
    let (kernel, mut used) = (&program.kernel, Vec::new());
    for body in program.launches.iter().map(|launch| &launch.body).chain([&kernel.body]) {
        walk::each(body, &mut |stmt| used.extend(stmt.declares()));
        walk::each_access(body, &mut |access, _| used.push(access.array));
    }
    used.sort();
    used.dedup();
    let row = |id: ArrayId| {
        let array = &kernel[id];
        let home = match array.space {
            Space::Constant(_) => "constant table",
            Space::Shared => "shared memory",
            Space::Scratch => "global scratch",
            Space::Private | Space::Local if !array.extents.is_empty() => "private to a thread",
            _ => return None,
        };
        let bytes =
            array.len().map_or(String::new(), |len| format!("{} bytes", len as u128 * array.ty.bytes() as u128));
        Some(vec![array.name.to_string(), print::array_type(kernel, id), home.to_owned(), bytes])
    };
    let mut rows: Rows = used.iter().copied().filter_map(row).collect();
    let dissolved = (0..kernel.arrays.len() as u32).map(ArrayId).filter(|id| {
        let array = &kernel[*id];
        !used.contains(id) && array.space == Space::Local && !array.extents.is_empty()
    });
    for id in dissolved {
        if !rows.iter().any(|row| *row[0] == *kernel[id].name) {
            rows.push(vec![
                kernel[id].name.to_string(),
                print::array_type(kernel, id),
                "registers".to_owned(),
                String::new(),
            ]);
        }
    }
    rows
}

/// A statement that computes or stores.
struct Entry<'a> {
    stmt: &'a Stmt,
    scope: Scope,
    sites: Vec<Site>,
}

fn statements(kernel: &Kernel) -> Rows {
    let mut entries: Vec<Entry<'_>> = Vec::new();
    // For each local, how many loops are around its declaration: it carries nothing from one turn of those to the next.
    let mut fresh_within = vec![0; kernel.arrays.len()];
    Scope::default().walk(&kernel.body, &mut |stmt, scope| {
        if let Some(array) = stmt.declares() {
            fresh_within[array.index()] = scope.loops().len();
        }
        let defines = stmt.defines().is_some_and(|var| kernel[var].kind != VarKind::Loop);
        if defines || stmt.target().is_some() || matches!(stmt.kind, StmtKind::Print(_)) {
            let mut sites = Vec::new();
            Site::collect(kernel, stmt, scope, &mut sites);
            entries.push(Entry { stmt, scope: scope.clone(), sites });
        }
    });
    let mut rows = Vec::new();
    for (number, entry) in entries.iter().enumerate() {
        let text = print::stmts(kernel, std::slice::from_ref(entry.stmt));
        rows.push(vec![format!("S{}", number + 1), line(entry.stmt.span.line), text.trim().to_owned()]);
        let loops: Vec<&str> = entry.scope.loops().iter().map(|turns| &*kernel[turns.var].name).collect();
        let nearest_first = (0..number).rev().chain(number..entries.len());
        let reason = |other: usize| {
            let why = dependence(kernel, &entries[other], entry, other < number, &fresh_within)?;
            Some(format!("S{} ({why})", other + 1))
        };
        let mut after: Vec<String> = nearest_first.filter_map(reason).take(MOST_DEPENDENCES + 1).collect();
        if let Some(extra) = after.get_mut(MOST_DEPENDENCES) {
            *extra = "and more".to_owned();
        }
        for (word, list) in [("in", loops.join(", ")), ("after", after.join(", "))] {
            rows.extend((!list.is_empty()).then(|| vec![String::new(), String::new(), format!("  {word} {list}")]));
        }
    }
    rows
}

/// Why some execution of `first` must precede one of `second`: a value that it defines, or an element that they share.
fn dependence(
    kernel: &Kernel,
    first: &Entry<'_>,
    second: &Entry<'_>,
    is_above: bool,
    fresh_within: &[usize],
) -> Option<String> {
    if let Some(var) = first.stmt.defines().filter(|_| is_above) {
        let mut used = false;
        second.stmt.exprs(|expr| used |= expr.uses(var));
        if used {
            return Some(kernel[var].name.to_string());
        }
    }
    let mut pairs = first.sites.iter().flat_map(|a| second.sites.iter().map(move |b| (a, b)));
    pairs.find_map(|(a, b)| {
        if !a.conflicts_with(b) {
            return None;
        }
        let common = first.scope.common(&second.scope);
        let (nest, name) = (common.loops(), &kernel[a.access.array].name);
        let meet =
            |relation: Vec<Relation>| Prover(kernel).clash(a, b, &Scope::default(), &Relation::All(relation)).is_some();
        let same = |depth: usize| nest[..depth].iter().map(|turns| Relation::same_turn(turns)).collect::<Vec<_>>();
        if is_above && meet(same(nest.len())) {
            return Some(name.to_string());
        }
        let carries = |&depth: &usize| meet([same(depth), vec![Relation::earlier_turn(nest[depth])]].concat());
        let depth = (fresh_within[a.access.array.index()]..nest.len()).find(carries)?;
        Some(format!("{name}, from an earlier {}", kernel[nest[depth].var].name))
    })
}

fn launches(program: &Program) -> Rows {
    let mut rows = Vec::new();
    walk::each(&program.kernel.body, &mut |stmt| match stmt.kind {
        StmtKind::Clear(array) => rows.push(vec!["clear".to_owned(), program.kernel[array].name.to_string()]),
        StmtKind::Launch(id) => {
            let launch = &program[id];
            let grid: Vec<String> = launch.grid.iter().map(|axis| print::expr(&program.kernel, &axis.extent)).collect();
            let block: Vec<String> = launch.block.iter().map(|axis| axis.size.to_string()).collect();
            let parts = [
                line(launch.span.line),
                if launch.purpose == Purpose::Fill { "zeroing".to_owned() } else { String::new() },
                if grid.is_empty() { "runs once".to_owned() } else { format!("grid [{}]", grid.join(", ")) },
                if block.is_empty() { String::new() } else { format!("block [{}]", block.join(", ")) },
            ];
            let parts: Vec<String> = parts.into_iter().filter(|part| !part.is_empty()).collect();
            rows.push(vec![format!("launch {}", id.0), parts.join(", ")]);
            rows.extend(barriers(program, launch).into_iter().map(|barrier| vec![String::new(), barrier]));
        }
        _ => {}
    });
    rows
}

/// Each barrier by the accesses to memory that threads share on either side of it. Unrolled copies count as one.
fn barriers(program: &Program, launch: &Launch) -> Vec<String> {
    let mut events: Vec<Option<String>> = Vec::new();
    walk::each(&launch.body, &mut |stmt| {
        if stmt.kind == StmtKind::Barrier {
            events.push(None);
        }
        stmt.accesses(|access, writes| {
            let array = &program.kernel[access.array];
            if array.space != Space::Private && !array.is_read_only() {
                let place =
                    if access.span.is_none() { String::new() } else { format!(" on line {}", access.span.line) };
                events.push(Some(format!("{} {}{place}", if writes { "writing" } else { "reading" }, array.name)));
            }
        });
    });
    let mut barriers = Vec::new();
    for at in (0..events.len()).filter(|&at| events[at].is_none()) {
        let before = events[..at].iter().rev().flatten().next().map(|event| format!(", after {event}"));
        let after = events[at..].iter().flatten().next().map(|event| format!(", before {event}"));
        let barrier = format!("barrier{}{}", before.unwrap_or_default(), after.unwrap_or_default());
        if !barriers.contains(&barrier) {
            barriers.push(barrier);
        }
    }
    barriers
}
