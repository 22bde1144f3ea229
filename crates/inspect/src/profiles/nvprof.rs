//! nvprof's summary, GPU trace, metrics and events, as text and as CSV.
//!
//! A text table is first cut into the columns that its CSV has. Rows are known by their shape and not by their
//! position, since pastes lose headers and alignment.

use super::number::{self, Habit, Notation, is_number, unit_of, whole};
use super::sheet::{Row, Sheet};
use super::{Found, Line, UNNAMED, is_api_call, words};
use crate::printed::{is_absent, is_figure_like};
use crate::report::Measurement;

pub(super) fn read(lines: &[Line], csv: &mut [Sheet], found: &mut Found) {
    let mut printed = text_sheets(lines, found);
    let mut all: Vec<&mut Sheet> = csv.iter_mut().chain(&mut printed).collect();
    all.sort_by_key(|sheet| sheet.line);
    let context = Context::of(lines);
    for sheet in all {
        let heading = context[..context.partition_point(|heading| heading.line <= sheet.line)]
            .last()
            .cloned()
            .unwrap_or_default();
        if sheet.has(&["Calls", "Name"]) && sheet.column(&["Time", "Avg"]).is_some() {
            summary(sheet, &heading, found);
        } else if sheet.has(&["Start", "Duration", "Grid X"]) {
            trace(sheet, found);
        } else if sheet.has(&["Kernel", "Invocations", "Avg"]) {
            metrics(sheet, found);
        } else if sheet.has(&["Device", "Stream", "Kernel"]) {
            metric_trace(sheet, found);
        }
    }
}

/// What the lines that start with `==PID==` say about the summary below them.
#[derive(Clone, Default)]
struct Context {
    line: usize,
    device: Option<String>,
    range: Option<String>,
    is_api: bool,
}

impl Context {
    fn of(lines: &[Line]) -> Vec<Context> {
        let mut all: Vec<Context> = vec![];
        for line in lines.iter().filter(|line| line.text.contains("== ")) {
            let said = line.text.rsplit_once("== ").map_or("", |(_, said)| said.trim());
            let next = Context { line: line.number, ..Context::default() };
            all.extend(match (quoted(said, "Device"), quoted(said, "Range")) {
                (Some(name), _) => Some(Context { device: device(name), ..next }),
                (_, Some(name)) => Some(Context { range: Some(name.to_owned()), ..next }),
                _ if said.starts_with("API calls") => Some(Context { is_api: true, ..next }),
                _ => said.starts_with("Profiling").then_some(next),
            });
        }
        all
    }
}

/// The name in `Device "name"`.
fn quoted<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    Some(text.strip_prefix(label)?.trim_start().strip_prefix(['"', '“'])?.trim_end_matches(['"', '”']))
}

/// The model, without the number that follows it, unless that tells one GPU from the first.
fn device(name: &str) -> Option<String> {
    Some(name.strip_suffix(" (0)").unwrap_or(name).to_owned()).filter(|name| !name.is_empty())
}

const NO_UNIT: &str = "has a figure without a unit, and the row of units is missing, so that figure is left out";

fn summary(sheet: &mut Sheet, heading: &Context, found: &mut Found) {
    let [kind, name, calls, share] = ["Type", "Name", "Calls", "Time(%)"].map(|title| sheet.column(&[title]));
    let times = ["Time", "Avg", "Min", "Max"].map(|title| sheet.column(&[title]));
    let units = sheet.take_units(name);
    let notation = Notation::of(sheet.cells(&times).chain(sheet.cells(&[share])), Habit::Decimals);
    for row in &sheet.rows {
        let (name, kind) = (row.at(name), row.at(kind));
        let on_gpu = if kind.is_empty() { !heading.is_api && !is_api_call(name) } else { kind.starts_with("GPU") };
        if !on_gpu || !is_figure_like(row.at(calls)) && !is_figure_like(row.at(times[0])) {
            continue;
        } else if name.is_empty() {
            found.doubts.cut(row.line);
            continue;
        } else if name.starts_with('[') {
            found.copies += 1;
            continue;
        }
        let of = Measurement {
            kernel: name.to_owned(),
            device: heading.device.clone(),
            calls: notation.whole(row.at(calls), row.line, found),
            within: heading.range.iter().cloned().collect(),
            ..Measurement::default()
        };
        let [total, mean, min, max] = times.map(|column| sized(notation, row, column, &units, "s", found));
        let share = notation.amount(row.at(share), "%", row.line, found);
        found.add(&of, "time_total", total);
        found.add_range(&of, "time_avg", [mean, min, max]);
        found.add(&of, "time_share", share);
    }
}

/// A cell that must be a time or a size.
fn sized(
    notation: Notation,
    row: &Row,
    column: Option<usize>,
    units: &[String],
    base: &str,
    found: &Found,
) -> Option<number::Amount> {
    let amount = notation.amount(row.at(column), &units[column?], row.line, found)?;
    if amount.unit != base && !(amount.unit.is_empty() && amount.value == 0.0) {
        found.doubts.raise(row.line, NO_UNIT);
        return None;
    }
    Some(number::Amount::new(amount.value, base))
}

fn trace(sheet: &mut Sheet, found: &mut Found) {
    let [name, gpu, registers] = ["Name", "Device", "Registers Per Thread"].map(|title| sheet.column(&[title]));
    let sizes = ["Duration", "Static SMem", "Dynamic SMem"].map(|title| sheet.column(&[title]));
    let [grid, block] =
        ["Grid", "Block"].map(|what| ["X", "Y", "Z"].map(|axis| sheet.column(&[&format!("{what} {axis}")])));
    let units = sheet.take_units(name);
    let notation = Notation::of(sheet.cells(&sizes).chain(sheet.cells(&[sheet.column(&["Start"])])), Habit::Decimals);
    for row in sheet.rows.iter().filter(|row| is_number(row.at(sizes[0])) || sheet.is_full(row)) {
        let extents = |[x, y, z]: [Option<usize>; 3]| {
            Some([row.read(x, whole, found)?, row.read(y, whole, found)?, row.read(z, whole, found)?])
        };
        match row.at(name) {
            "" => found.doubts.cut(row.line),
            name if name.starts_with('[') => found.copies += 1,
            _ if is_absent(row.at(grid[0])) => {}
            name => {
                let of = Measurement {
                    kernel: without_id(name).to_owned(),
                    device: device(row.at(gpu)),
                    grid: extents(grid),
                    block: extents(block),
                    ..launch(sheet, row)
                };
                let time = sized(notation, row, sizes[0], &units, "s", found);
                found.add(&of, "duration", time);
                found.add(&of, "registers", row.read(registers, number::count, found));
                for (metric, column) in [("static_shared", sizes[1]), ("dynamic_shared", sizes[2])] {
                    let size = sized(notation, row, column, &units, "B", found);
                    found.add(&of, metric, size);
                }
            }
        }
    }
}

fn launch(sheet: &Sheet, row: &Row) -> Measurement {
    Measurement { calls: Some(1), table: Some(sheet.line), launch: Some(row.line), ..Measurement::default() }
}

/// `step [114]` is a launch of `step`.
fn without_id(name: &str) -> &str {
    let id = name.rsplit_once(" [").filter(|(_, id)| id.trim_end_matches(']').bytes().all(|b| b.is_ascii_digit()));
    id.map_or(name, |(name, _)| name)
}

/// `Low (2)` is 2.
fn level(cell: &str) -> &str {
    cell.split_once('(').and_then(|(_, rest)| rest.strip_suffix(')')).unwrap_or(cell)
}

fn metrics(sheet: &Sheet, found: &mut Found) {
    let [gpu, kernel, calls] = ["Device", "Kernel", "Invocations"].map(|title| sheet.column(&[title]));
    let metric = sheet.column(&["Metric Name", "Event Name"]);
    let values = ["Avg", "Min", "Max"].map(|title| sheet.column(&[title]));
    let notation = Notation::of(sheet.cells(&values), Habit::Decimals);
    for row in sheet.rows.iter().filter(|row| is_number(row.at(calls)) || sheet.is_full(row)) {
        let [mean, min, max] = values.map(|column| notation.amount(level(row.at(column)), "", row.line, found));
        // The three figures of a row are printed alike, so a last one that is cut short stands out.
        let (last, before) = (row.at(values[0]), row.at(values[2]));
        let decimals = |cell: &str| cell.rsplit_once(['.', ',']).map(|(_, tail)| tail.len());
        let is_cut = match (&mean, &min) {
            (Some(mean), Some(min)) if mean.unit != min.unit => true,
            (Some(mean), Some(min)) => {
                let lost_digits = row.open && mean.unit.is_empty() && decimals(last) < decimals(before);
                lost_digits || last.len() < before.len() && mean.value < 0.99 * min.value
            }
            _ => last.is_empty(),
        };
        let Some(mean) = mean.filter(|_| !is_cut) else {
            if is_cut {
                found.doubts.cut(row.line);
            }
            continue;
        };
        if row.at(kernel).is_empty() {
            found.doubts.unnamed(row.line);
        }
        let of = Measurement {
            kernel: Some(row.at(kernel)).filter(|name| !name.is_empty()).unwrap_or(UNNAMED).to_owned(),
            device: device(row.at(gpu)),
            calls: notation.whole(row.at(calls), row.line, found),
            min: min.map(|min| min.value),
            max: max.map(|max| max.value),
            ..Measurement::default()
        };
        found.add(&of, row.at(metric), mean);
    }
}

/// `--print-gpu-trace` with `--metrics`: a row for each launch and a column for each metric.
fn metric_trace(sheet: &mut Sheet, found: &mut Found) {
    let [gpu, kernel] = ["Device", "Kernel"].map(|title| sheet.column(&[title]));
    let first = kernel.max(sheet.column(&["Correlation ID"])).map_or(0, |at| at + 1);
    let values: Vec<Option<usize>> = (first..sheet.header.len()).map(Some).collect();
    let units = sheet.take_units(kernel);
    let notation = Notation::of(sheet.cells(&values), Habit::Decimals);
    for row in &sheet.rows {
        let name = without_id(row.at(kernel)).to_owned();
        let of = Measurement { kernel: name, device: device(row.at(gpu)), ..launch(sheet, row) };
        for (at, unit) in units.iter().enumerate().skip(first) {
            if let Some(amount) = notation.amount(level(row.at(Some(at))), unit, row.line, found) {
                row.vouch_for(Some(at), found);
                found.add(&of, &sheet.header[at], amount);
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Summary,
    Trace,
    Metrics,
    Events,
    MetricTrace,
}

impl Form {
    fn of_header(words: &[&str]) -> Option<Form> {
        let has = |titles: &[&str]| titles.iter().all(|title| words.contains(title));
        Some(match () {
            _ if has(&["Time(%)", "Calls", "Avg"]) => Form::Summary,
            _ if has(&["Start", "Duration", "Grid", "Block"]) => Form::Trace,
            _ if has(&["Invocations", "Metric", "Avg"]) => Form::Metrics,
            _ if has(&["Invocations", "Event", "Avg"]) => Form::Events,
            _ if words.starts_with(&["Device", "Context", "Stream", "Kernel"]) => Form::MetricTrace,
            _ => return None,
        })
    }

    fn titles(self) -> &'static str {
        match self {
            Form::Summary => "Type,Time(%),Time,Calls,Avg,Min,Max,Name",
            Form::Trace => {
                "Start,Duration,Grid X,Grid Y,Grid Z,Block X,Block Y,Block Z,Registers Per Thread,Static SMem,\
                 Dynamic SMem,Device,Name"
            }
            Form::Metrics | Form::Events => "Device,Kernel,Invocations,Metric Name,Min,Max,Avg",
            Form::MetricTrace => "Device,Stream,Kernel",
        }
    }

    /// The columns that a row of units speaks of, in order.
    fn measured(self) -> &'static [usize] {
        match self {
            Form::Summary => &[1, 2, 4, 5, 6],
            Form::Trace => &[0, 1, 9, 10],
            _ => &[],
        }
    }
}

/// The text tables, each with the columns of its CSV form.
fn text_sheets(lines: &[Line], found: &mut Found) -> Vec<Sheet> {
    let mut sheets: Vec<Sheet> = vec![];
    let mut form: Option<Form> = None;
    let (mut kind, mut gpu, mut kernel) = (String::new(), "", "");
    for line in lines {
        let text = line.text.trim();
        // A build log has many lines, and few that could be part of a table.
        if form.is_none()
            && !["Avg", "Duration", "Kernel", "Device", "%", ")  ", ") ("].iter().any(|mark| text.contains(mark))
        {
            continue;
        }
        let placed = words(text);
        let plain: Vec<&str> = placed.iter().map(|word| word.1).collect();
        let mut start = |new: Form, form: &mut Option<Form>| {
            let mut header: Vec<String> = new.titles().split(',').map(str::to_owned).collect();
            header.extend(plain.iter().skip(4).filter(|_| new == Form::MetricTrace).map(|title| title.to_string()));
            sheets.push(Sheet { line: line.number, header, rows: vec![] });
            *form = Some(new);
        };
        let in_metrics = matches!(form, Some(Form::Metrics | Form::Events));
        let cells = if let Some(new) = Form::of_header(&plain) {
            (kind, gpu, kernel) = (String::new(), "", "");
            start(new, &mut form);
            continue;
        } else if let Some(name) = quoted(text, "Device") {
            gpu = name;
            continue;
        } else if let Some(name) = text.strip_prefix("Kernel:") {
            kernel = name.trim();
            if !in_metrics {
                start(Form::Metrics, &mut form);
            }
            continue;
        } else if let Some(cells) = summary_row(text, &placed, form == Some(Form::Summary), &mut kind) {
            if form != Some(Form::Summary) {
                start(Form::Summary, &mut form);
            }
            cells
        } else if let Some(cells) = trace_row(line, text, &placed, form == Some(Form::Trace), found) {
            if form != Some(Form::Trace) {
                start(Form::Trace, &mut form);
            }
            cells
        } else if let Some(cells) = metric_row(&plain, form == Some(Form::Events)).filter(|_| in_metrics) {
            [gpu, kernel].into_iter().map(str::to_owned).chain(cells).collect()
        } else if let (Some(Form::MetricTrace), Some(sheet)) = (form, sheets.last()) {
            let Some(cells) = metric_trace_row(text, &placed, sheet.header.len() - 3) else {
                form = None;
                continue;
            };
            cells
        } else if let Some(own) = form.filter(|_| !plain.is_empty() && plain.iter().all(|word| is_unit(word))) {
            let mut cells = vec![String::new(); own.titles().split(',').count()];
            own.measured().iter().zip(plain).for_each(|(&at, unit)| unit.clone_into(&mut cells[at]));
            cells
        } else {
            continue;
        };
        if let Some(sheet) = sheets.last_mut() {
            sheet.rows.push(Row { line: line.number, cells, open: !line.ended });
        }
    }
    sheets
}

fn is_unit(word: &str) -> bool {
    matches!(number::Amount::of(1.0, word).unit.as_str(), "%" | "s" | "B" | "B/s")
}

fn is_time(word: &str) -> bool {
    unit_of(word).is_some_and(|unit| !unit.is_empty() && number::Amount::of(1.0, unit).unit == "s")
}

/// `[GPU activities:] 93.00% 1.86s 1200 1.55ms 1.49ms 1.72ms name`. Only the first row of a kind names it.
fn summary_row(text: &str, words: &[(usize, &str)], in_table: bool, kind: &mut String) -> Option<Vec<String>> {
    let first = words.iter().take(4).position(|word| word.1.ends_with(':')).map_or(0, |at| at + 1);
    let figures: Vec<&str> = words[first..].iter().take(6).map(|word| word.1).collect();
    let is_row = match in_table {
        true if figures.len() == 6 && figures.iter().filter(|word| is_time(word)).count() >= 2 => true,
        true => {
            figures.iter().take(5).all(|word| is_figure_like(word)) && (figures.len() == 6 || is_time(figures.get(1)?))
        }
        false => figures.len() == 6 && figures[0].ends_with('%') && [1, 3, 4, 5].iter().all(|&at| is_time(figures[at])),
    };
    if !is_row {
        return None;
    } else if first > 0 {
        text[..words[first].0].trim().clone_into(kind);
    }
    let name = words.get(first + 6).map(|word| &text[word.0..]);
    Some([kind.as_str()].into_iter().chain(figures).chain(name).map(str::to_owned).collect())
}

/// `402.60ms 47.936us (2048 1 1) (256 1 1) 29 2.25KB 0B - - Tesla P100 1 7 name [114]`.
fn trace_row(
    line: &Line,
    text: &str,
    words: &[(usize, &str)],
    in_table: bool,
    found: &mut Found,
) -> Option<Vec<String>> {
    let word = |at: usize| words.get(at).map_or("", |word| word.1);
    let has_launch = in_table && word(2).starts_with('(') && word(5).starts_with('(');
    if !has_launch && (!is_number(word(0)) || !is_number(word(1)) || !in_table && !is_time(word(1))) {
        return None;
    } else if in_table && word(2) == "-" {
        found.copies += 1;
        return None;
    } else if !word(2).starts_with('(') || !in_table && !word(5).starts_with('(') {
        return None;
    }
    let mut cells: Vec<String> = words.iter().take(11).map(|word| word.1.trim_matches(['(', ')']).to_owned()).collect();
    let after = words.get(11..).unwrap_or(&[]);
    if let Some((gpu, name)) = device_and_name(text, &after[after.iter().take_while(|word| word.1 == "-").count()..]) {
        // Every name is followed by its launch's number, so one without is not known to be whole.
        let is_whole = line.ended || name != without_id(name);
        cells.extend([gpu, name].into_iter().filter(|_| is_whole).map(str::to_owned));
    }
    Some(cells)
}

/// Cuts `Tesla P100 1 7 name` at the context and the stream. The device's name may end in a number too.
fn device_and_name<'a>(text: &'a str, words: &[(usize, &str)]) -> Option<(&'a str, &'a str)> {
    let is_id = |at: usize| words[at].1.bytes().all(|b| b.is_ascii_digit());
    let at = (2..words.len()).find(|&at| is_id(at - 2) && is_id(at - 1) && !is_id(at))?;
    let name = words[at..].iter().find(|word| word.1 != "-")?;
    Some((text[words[0].0..words[at - 2].0].trim(), &text[name.0..]))
}

/// The words with each `Low (2)` as one.
fn with_levels<'a>(words: &[&'a str]) -> Vec<&'a str> {
    let is_label = |at: usize| {
        ["Idle", "Low", "Mid", "High", "Max"].contains(&words[at])
            && words.get(at + 1).is_none_or(|w| w.starts_with('('))
    };
    (0..words.len()).filter(|&at| !is_label(at)).map(|at| words[at]).collect()
}

/// `12 name Any description 0.24 0.25 0.24`. An event has no description, and may end with a total.
fn metric_row(words: &[&str], is_event: bool) -> Option<Vec<String>> {
    let words = with_levels(words);
    let [calls, metric, rest @ ..] = &words[..] else { return None };
    let is_name = metric.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    let is_described =
        rest.first().is_none_or(|word| word.starts_with(|c: char| c.is_ascii_uppercase() || c.is_ascii_digit()));
    if !is_figure_like(calls)
        || calls.starts_with(char::is_alphabetic)
        || calls.ends_with([':', '=', ']', '.'])
        || !is_name
        || is_number(metric)
        || !is_described
    {
        return None;
    }
    let is_figure =
        |word: &&&str| is_number(level(word)) || word.starts_with(['<', '(']) && !word.contains(char::is_lowercase);
    let count = rest.iter().rev().take_while(is_figure).count();
    let figures =
        if is_event || count == rest.len() { &rest[..count.min(3)] } else { &rest[rest.len() - count.min(3)..] };
    Some([calls, metric].into_iter().chain(figures).map(|word| word.to_string()).collect())
}

fn metric_trace_row(text: &str, placed: &[(usize, &str)], metrics: usize) -> Option<Vec<String>> {
    let kept = with_levels(&placed.iter().map(|word| word.1).collect::<Vec<_>>());
    let figures = &kept[kept.len().checked_sub(metrics)?..];
    let first = placed.iter().position(|word| figures.first().is_some_and(|own| std::ptr::eq(*own, word.1)))?;
    let first = first - usize::from(placed[first].1.starts_with('(') && first > 0);
    let (gpu, name) = device_and_name(text[..placed[first].0].trim_end(), &placed[..first])?;
    Some([gpu, "", name].iter().chain(figures).map(|cell| cell.to_string()).collect())
}
