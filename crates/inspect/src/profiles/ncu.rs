//! Nsight Compute's details and raw pages, as text and as CSV, for each launch or summarised by kernel.

use super::number::{Amount, Habit, Notation, capability, count, extents, is_number, whole};
use super::sheet::{Row, Sheet};
use super::{Found, Line, UNNAMED, words};
use crate::printed::{is_absent, is_figure_like};
use crate::report::Measurement;

const DEVICE_NAME: &str = "device__attribute_display_name";

pub(super) fn read(lines: &[Line], sheets: &mut [Sheet], found: &mut Found) {
    for sheet in sheets.iter_mut().filter(|sheet| sheet.has(&["Kernel Name"])) {
        if sheet.has(&["Metric Name"]) { details(sheet, found) } else { raw(sheet, found) }
    }
    text(lines, found);
}

/// The columns that say which launch a row is of.
struct Identity {
    columns: [Option<usize>; 8],
}

impl Identity {
    fn of(sheet: &Sheet) -> Identity {
        let titles = ["Kernel Name", "ID", "Invocations", "Grid Size", "Block Size", "CC", "Device", DEVICE_NAME];
        let column = |title: &str| sheet.column(&[&title.replace('_', " ")]);
        Identity { columns: titles.map(column) }
    }

    /// `None` for a row that names no kernel.
    fn launch(&self, sheet: &Sheet, row: &Row, found: &Found) -> Option<Measurement> {
        let [kernel, id, calls, grid, block, arch, gpu, model] = self.columns;
        if row.at(kernel).is_empty() {
            if sheet.is_full(row) && row.cells.iter().any(|cell| is_number(cell)) {
                found.doubts.raise(row.line, "names no kernel, and is left out");
            }
            return None;
        }
        // In the window's own export, `Device` is the model and not a number.
        let device = [row.at(model), row.at(gpu)].into_iter().find(|name| name.starts_with(char::is_alphabetic));
        let is_single = row.at(calls).is_empty();
        Some(Measurement {
            kernel: row.at(kernel).to_owned(),
            device: device.map(str::to_owned),
            arch: row.read(arch, capability, found),
            calls: if is_single { Some(1) } else { row.read(calls, whole, found) },
            grid: row.read(grid, extents, found),
            block: row.read(block, extents, found),
            table: Some(sheet.line),
            launch: is_single.then(|| row.read(id, whole, found).map_or(row.line, |id| id as usize)),
            ..Measurement::default()
        })
    }
}

/// A value without the instances that may follow it in brackets.
fn aggregate(cell: &str) -> &str {
    cell.split_once(" (").map_or(cell, |(total, _)| total)
}

/// A row for each metric.
fn details(sheet: &Sheet, found: &mut Found) {
    let identity = Identity::of(sheet);
    let [metric, unit, section, rule] =
        ["Metric Name", "Metric Unit", "Section Name", "Rule Description"].map(|title| sheet.column(&[title]));
    let values = [sheet.column(&["Metric Value", "Average"]), sheet.column(&["Minimum"]), sheet.column(&["Maximum"])];
    if values[0].is_none() {
        return found.doubts.raise(sheet.line, "is a header of Nsight Compute's without a column of values");
    }
    let notation = Notation::of(sheet.cells(&values).map(aggregate), Habit::Groups);
    let first = found.report.measurements.len();
    for row in &sheet.rows {
        let Some(of) = identity.launch(sheet, row, found) else { continue };
        if values[0] >= Some(row.cells.len()) {
            found.doubts.cut(row.line);
        } else if row.cells.len() > sheet.header.len() && row.cells.last().is_some_and(|cell| !cell.is_empty()) {
            found
                .doubts
                .raise(row.line, "has more cells than its header, as if it had lost its quotes, and is left out");
        } else if row.at(metric).is_empty() {
            advice(row.at(rule), row.line, &of, found);
        } else if row.at(metric) == DEVICE_NAME {
            name_device(&mut found.report.measurements[first..], &of, row.at(values[0]));
        } else if is_figure(row.at(metric)) && !is_setting(row.at(values[0]), row.at(unit)) {
            let [value, min, max] =
                values.map(|at| notation.amount(aggregate(row.at(at)), row.at(unit), row.line, found));
            let Some(value) = value else { continue };
            row.vouch_for(values[0], found);
            let section = Some(row.at(section).to_owned()).filter(|section| !section.is_empty());
            let (min, max) = (min.map(|min| min.value), max.map(|max| max.value));
            found.add(&Measurement { section, min, max, ..of }, row.at(metric), value);
        }
    }
    spread_device(&mut found.report.measurements[first..]);
}

/// Lists of numbers, such as that of the enabled TPCs, are no figures.
fn is_figure(metric: &str) -> bool {
    !["Enabled TPC IDs", "launch__tpc_enabled", "launch__kernel_name", DEVICE_NAME].contains(&metric)
        && !["breakdown:", "group:", "regex:"].iter().any(|prefix| metric.starts_with(prefix))
}

/// Whether a value is a word such as `CachePreferNone`, and was never meant as a number.
fn is_setting(value: &str, unit: &str) -> bool {
    unit.is_empty() && value.starts_with(|c: char| c.is_ascii_alphabetic()) && value.parse::<f64>().is_err()
}

fn same_launch(a: &Measurement, b: &Measurement) -> bool {
    (a.table, a.launch, &a.kernel) == (b.table, b.launch, &b.kernel)
}

/// The model stands among a launch's metrics. This names the last of those before it, and `spread_device` the rest.
fn name_device(measurements: &mut [Measurement], of: &Measurement, model: &str) {
    if let Some(last) = measurements.last_mut().filter(|last| same_launch(last, of) && !model.is_empty()) {
        last.device = Some(model.to_owned());
    }
}

fn spread_device(measurements: &mut [Measurement]) {
    for launch in measurements.chunk_by_mut(same_launch) {
        if let Some(model) = launch.iter().find_map(|m| m.device.clone()) {
            launch.iter_mut().for_each(|m| m.device = Some(model.clone()));
        }
    }
}

/// A row for each launch, and a column for each metric.
fn raw(sheet: &mut Sheet, found: &mut Found) {
    let identity = Identity::of(sheet);
    let is_metric = |title: &str| title.contains('_') && !title.contains(' ') && is_figure(title);
    let columns: Vec<Option<usize>> =
        (0..sheet.header.len()).filter(|&at| is_metric(&sheet.header[at])).map(Some).collect();
    let units = sheet.take_units(identity.columns[0]);
    if !columns.is_empty() && units.iter().all(String::is_empty) && !sheet.rows.is_empty() {
        found.doubts.raise(sheet.line, "has no row of units under it, so its times and sizes cannot be converted");
    }
    let notation = Notation::of(sheet.cells(&columns).map(aggregate), Habit::Groups);
    for row in &sheet.rows {
        let Some(of) = identity.launch(sheet, row, found) else { continue };
        if row.cells.len() < sheet.header.len() {
            found.doubts.raise(row.line, "is cut short, so its last figures are missing");
        } else if row.cells[sheet.header.len()..].iter().any(|cell| !cell.is_empty()) {
            found
                .doubts
                .raise(row.line, "has more cells than its header, as if it had lost its quotes, and is left out");
            continue;
        }
        let known = row.cells.len() - usize::from(row.open && row.cells.len() < sheet.header.len());
        for at in columns.iter().flatten().copied().filter(|&at| at < known && !is_setting(&row.cells[at], &units[at]))
        {
            if let Some(amount) = notation.amount(aggregate(&row.cells[at]), &units[at], row.line, found) {
                row.vouch_for(Some(at), found);
                found.add(&of, &sheet.header[at], amount);
            }
        }
    }
}

/// Takes the counts of wasted accesses from a rule's advice, which is all that the details page says of them.
fn advice(text: &str, line: usize, of: &Measurement, found: &mut Found) {
    let words: Vec<&str> = text.split_whitespace().collect();
    let kinds = [
        ("sectors", "derived__memory_l2_theoretical_sectors_global_excessive", "memory_l2_theoretical_sectors_global"),
        ("wavefronts", "derived__memory_l1_wavefronts_shared_excessive", "memory_l1_wavefronts_shared"),
    ];
    for phrase in words.windows(8) {
        let [excess, "excessive", what, _, "of", "the", "total", all] = phrase else { continue };
        let Some((_, wasted, total)) = kinds.iter().find(|kind| kind.0 == *what) else { continue };
        for (metric, word) in [(wasted, excess), (total, all)] {
            found.add(of, metric, found.doubts.read(line, word, count));
        }
    }
}

/// `name (16, 1, 1)x(256, 1, 1), Context 1, Stream 7, Device 0, CC 9.0`. Older releases give a date and no sizes.
fn heading(line: &Line, found: &Found) -> Option<Measurement> {
    let (text, doubts) = (line.text.trim(), &found.doubts);
    let start = [", Context ", ", Device ", ", Block Size "].iter().filter_map(|mark| text.rfind(mark)).min()?;
    let (mut name, fields) = text.split_at(start);
    let field = |label: &str| fields.split(", ").find_map(|field| field.strip_prefix(label));
    field("Stream ").or(field("Invocations ")).filter(|word| is_figure_like(word))?;
    let (mut grid, mut block) = (None, None);
    if let Some((head, threads)) = name.rsplit_once(")x(")
        && let Some((head, blocks)) = head.rsplit_once(" (")
    {
        (name, grid, block) = (
            head,
            doubts.read(line.number, blocks, extents),
            doubts.read(line.number, threads.trim_end_matches(')'), extents),
        );
    } else if let Some((head, _)) = name.rsplit_once(", ").filter(|(_, date)| is_number(date) && date.contains(':')) {
        name = head;
    }
    Some(Measurement {
        kernel: name.trim().to_owned(),
        arch: field("CC ").and_then(|word| doubts.read(line.number, word, capability)),
        calls: field("Invocations ").map_or(Some(1), |word| doubts.read(line.number, word, whole)),
        grid,
        block,
        ..Measurement::default()
    })
}

/// A metric's line, cut into its parts.
struct Entry<'a> {
    line: usize,
    metric: &'a str,
    unit: &'a str,
    /// The value; or the minimum, the maximum and the average.
    values: Vec<&'a str>,
}

/// Reads from the right, since a name may hold anything and a paste may have lost its alignment.
fn entry<'a>(line: &Line<'a>, columns: usize) -> Option<Entry<'a>> {
    let follows_value = |&(at, _): &(usize, &str)| line.text[..at].rsplit(' ').next().is_some_and(is_number);
    let text = line.text.match_indices(" (").find(follows_value).map_or(line.text, |(at, _)| &line.text[..at]);
    let mut words = words(text);
    let end_of = |word: &(usize, &str)| word.0 + word.1.len();
    let mut values = vec![];
    while values.len() < columns && words.len() > 1 {
        let Some(mut first) = words.pop_if(|word| is_value(word.1)) else { break };
        let end = end_of(&first);
        // Some locales group digits with a space.
        let is_group =
            |word: &str| word.len() >= 3 && word.find(|c: char| !c.is_ascii_digit()).unwrap_or(word.len()) == 3;
        let is_head = |word: &str| word.len() <= 3 && word.bytes().all(|b| b.is_ascii_digit());
        while let Some(&before) = words.last().filter(|w| is_group(first.1) && is_head(w.1) && end_of(w) + 1 == first.0)
            && (columns == 1 || text.contains("  "))
        {
            first = before;
            words.pop();
        }
        values.insert(0, &text[first.0..end]);
    }
    let unit = match words[..] {
        _ if values.is_empty() => return None,
        [.., before, last] if last.0 > end_of(&before) + 1 || is_unit(last.1, before.1) => words.pop()?.1,
        _ => "",
    };
    Some(Entry { line: line.number, metric: text[..end_of(words.last()?)].trim(), unit, values })
}

/// Whether a word stands for a figure, whether or not it can be read. Names and settings start with a letter.
fn is_value(word: &str) -> bool {
    is_number(word)
        || word.parse::<f64>().is_ok()
        || is_absent(word)
        || is_figure_like(word) && !word.starts_with(|c: char| c.is_ascii_alphabetic())
}

/// For a unit that no gap sets off from its metric's name, whose words mostly start with a capital.
fn is_unit(word: &str, before: &str) -> bool {
    let counted = "% cycle warp block thread inst sector sectors request cluster branches pass sample register";
    counted.split(' ').any(|unit| unit == word)
        || before.contains("__")
        || (before, word) == ("SMs", "SM")
        || Amount::of(1.0, word).unit != word
        || word.split_once('/').is_some_and(|(_, per)| per.chars().all(char::is_lowercase))
}

/// What the reader of the text pages has in hand.
#[derive(Default)]
struct Page<'a> {
    /// The line that started this run of ncu.
    table: usize,
    launch: Option<Measurement>,
    section: Option<&'a str>,
    /// How many values a row has, within a table.
    columns: Option<usize>,
    /// The width of the table's rule, and whether its rows have all been that wide.
    width: usize,
    aligned: bool,
    rows: usize,
    /// The first line and the text of the rule's advice that is being read.
    prose: Option<(usize, String)>,
    entries: Vec<(Measurement, Entry<'a>)>,
}

fn text(lines: &[Line], found: &mut Found) {
    let (mut page, first) = (Page::default(), found.report.measurements.len());
    let mut advised = vec![];
    for line in lines {
        let text = line.text.trim();
        let launch = heading(line, found);
        let is_rule = text.starts_with("---") && text.split(' ').filter(|part| part.starts_with('-')).count() >= 3;
        let is_advice = ["OPT ", "INF ", "WRN ", "ERR "].iter().any(|mark| text.starts_with(mark));
        if launch.is_some() || is_rule || is_advice || text.starts_with("Section:") {
            advised.extend(page.prose.take().zip(page.launch.clone()).map(|advice| (page.entries.len(), advice)));
        }
        if let Some(launch) = launch {
            let id = (launch.calls == Some(1)).then_some(line.number);
            let launch = Some(Measurement { table: Some(page.table), launch: id, ..launch });
            page = Page { table: page.table, launch, entries: page.entries, ..Page::default() };
        } else if text.starts_with('[') && text.contains("] ") && text.contains('@')
            || text.starts_with("==PROF== Conn")
        {
            (page.table, page.columns) = (line.number, None);
        } else if let Some(section) = text.strip_prefix("Section:") {
            (page.section, page.columns, page.rows) = (Some(section.trim()), Some(1), 0);
        } else if text.starts_with("Metric Name") && text.contains("Metric Unit") && !text.contains(['\t', ',', ';']) {
            (page.columns, page.rows) = (Some(if text.contains("Average") { 3 } else { 1 }), 0);
        } else if is_rule && (page.launch.is_some() || page.columns.is_some()) {
            page.columns = if page.rows > 0 { None } else { page.columns.or(Some(1)) };
            (page.width, page.aligned, page.rows) = (line.text.chars().count(), true, 0);
        } else if is_advice {
            (page.prose, page.columns, page.rows) = (Some((line.number, text.to_owned())), None, 0);
        } else if let Some((_, prose)) = &mut page.prose {
            prose.extend([" ", text]);
        } else if page.columns.is_some() && !text.is_empty() && !text.starts_with(['=', '-']) {
            page.row(line, found);
        }
    }
    advised.extend(page.prose.zip(page.launch).map(|advice| (page.entries.len(), advice)));

    let notation = Notation::of(page.entries.iter().flat_map(|(_, entry)| entry.values.iter().copied()), Habit::Groups);
    let mut advised = advised.into_iter().peekable();
    for (at, (of, Entry { line, metric, unit, values })) in page.entries.into_iter().enumerate() {
        while let Some((_, ((line, prose), of))) = advised.next_if(|advice| advice.0 <= at) {
            advice(&prose, line, &of, found);
        }
        let mut amounts = values.iter().map(|value| notation.amount(value, unit, line, found)).collect::<Vec<_>>();
        let Some(value) = amounts.pop().flatten() else { continue };
        let [min, max] = [0, 1].map(|at| Some(amounts.get(at)?.as_ref()?.value));
        found.add(&Measurement { min, max, ..of }, metric, value);
    }
    advised.for_each(|(_, ((line, prose), of))| advice(&prose, line, &of, found));
    spread_device(&mut found.report.measurements[first..]);
}

impl<'a> Page<'a> {
    fn row(&mut self, line: &Line<'a>, found: &mut Found) {
        // A value's instances, in brackets, may run over many lines.
        if line.text.split_whitespace().next().is_some_and(|word| word.ends_with([';', ')']) && is_number(word)) {
            self.aligned = false;
            return;
        }
        let fills = line.text.chars().count() == self.width;
        let (was_aligned, is_first) = (self.aligned, self.rows == 0);
        self.rows += 1;
        if let Some(model) = line.text.trim().strip_prefix(DEVICE_NAME) {
            return self.launch.iter_mut().for_each(|launch| launch.device = Some(model.trim().to_owned()));
        }
        let Some(entry) = entry(line, self.columns.unwrap_or(1)).filter(|entry| is_figure(entry.metric)) else {
            match words(line.text)[..] {
                _ if !line.ended && !fills => found.doubts.cut(line.number),
                [.., before, last]
                    if self.width > 0 && is_unit(last.1, "") && last.0 > before.0 + before.1.len() + 1 =>
                {
                    found.doubts.cut(line.number)
                }
                [_, .., unit, last] if self.width > 0 && is_unit(unit.1, "") => {
                    found.doubts.unreadable(line.number, last.1)
                }
                _ => {}
            }
            return;
        };
        if Some(entry.values.len()) < self.columns {
            return found.doubts.raise(line.number, "lacks its minimum, its maximum or its average, and is left out");
        }
        self.aligned &= fills;
        // Values are set flush right, so one that ends early has lost digits.
        if line.text.chars().count() < self.width && was_aligned && (!is_first || !line.ended) {
            self.aligned = true;
            return found.doubts.cut(line.number);
        } else if !line.ended && !fills {
            found.doubts.raise(line.number, "ends the input without a line break, so its figure may be cut short");
        }
        // A heading that is no profiler's may also start with `Section:`.
        if self.launch.is_none() && self.width == 0 && entry.unit.is_empty() {
            return;
        }
        let launch = self.launch.get_or_insert_with(|| {
            found.doubts.unnamed(line.number);
            Measurement { kernel: UNNAMED.to_owned(), calls: Some(1), ..Measurement::default() }
        });
        self.entries.push((Measurement { section: self.section.map(str::to_owned), ..launch.clone() }, entry));
    }
}
