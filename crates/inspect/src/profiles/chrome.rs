//! Chrome traces with kernel events, as PyTorch's profiler and `loopglass run --trace` write them.
//!
//! Events are parsed one at a time, so a trace that is cut short, or has a name with a bare quote, gives the rest.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Deserializer, Value};

use super::Found;
use super::number::Amount;
use crate::report::Measurement;

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(default, borrow)]
    cat: Cow<'a, str>,
}

/// Whether the text is a Chrome trace.
pub(super) fn read(text: &str, found: &mut Found) -> bool {
    let bare = text
        .trim_start()
        .strip_prefix('[')
        .filter(|rest| rest.trim_start().starts_with('{') && rest.contains("\"ph\""));
    let listed = || array(text, "\"traceEvents\"").filter(|list| list.trim_start().starts_with(['{', ']']));
    let Some(mut rest) = bare.or_else(listed) else { return false };
    let devices = array(text, "\"deviceProperties\"").and_then(|list| {
        Deserializer::from_str(&text[text.len() - list.len() - 1..]).into_iter::<Vec<Value>>().next()?.ok()
    });
    let (devices, mut events) = (devices.unwrap_or_default(), 0);
    let line_at = |rest: &str| 1 + text[..text.len() - rest.len()].matches('\n').count();
    let mut damaged: Option<(usize, usize)> = None;
    loop {
        rest = rest.trim_start_matches([',', ' ', '\t', '\r', '\n']);
        if rest.starts_with(']') || rest.is_empty() && bare.is_some() {
            break;
        }
        let mut stream = Deserializer::from_str(rest).into_iter::<Event>();
        match stream.next() {
            Some(Ok(event)) => {
                let (own, after) = rest.split_at(stream.byte_offset());
                if event.cat.trim().eq_ignore_ascii_case("kernel") {
                    let read = serde_json::from_str(own).ok().and_then(|event| kernel(&event, &devices, events, found));
                    if read.is_none() {
                        damaged.get_or_insert_with(|| (line_at(rest), 0)).1 += 1;
                    }
                }
                (rest, events) = (after, events + 1);
            }
            Some(Err(error)) if !error.is_eof() => {
                damaged.get_or_insert_with(|| (line_at(rest), 0)).1 += 1;
                let starts_event =
                    |&(at, _): &(usize, &str)| at > 0 && rest[at + 1..].trim_start().starts_with("\"ph\"");
                let Some((next, _)) = rest.match_indices('{').find(starts_event) else { break };
                rest = &rest[next..];
            }
            _ => {
                found.doubt(line_at(rest), "is where the trace is cut short; the events before it are read");
                break;
            }
        }
    }
    if let Some((line, times)) = damaged {
        (0..times).for_each(|_| {
            found.doubt(line, "starts an event that is not valid JSON or lacks its time, which is left out")
        });
    }
    if found.report.measurements.is_empty() {
        let advice = "for PyTorch, profile with `activities=[ProfilerActivity.CUDA]`";
        found
            .report
            .notes
            .push(format!("the trace has {}, but no kernel; {advice}", crate::text::count(events, "event")));
    }
    true
}

/// What follows the `[` of the array under a key.
fn array<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.split_once(key)?.1.trim_start().strip_prefix(':')?.trim_start().strip_prefix('[')
}

fn kernel(event: &Value, devices: &[Value], launch: usize, found: &mut Found) -> Option<()> {
    let number = |value: &Value| value.as_f64().or_else(|| value.as_str()?.parse().ok()).filter(|n| n.is_finite());
    let whole = |value: &Value| number(value).map(|number| number as u64);
    let (name, duration) = (event["name"].as_str()?, number(&event["dur"])?);
    let args = &event["args"];
    let extents = |list: &Value| Some([whole(&list[0])?, whole(&list[1])?, whole(&list[2])?]);
    let device = devices.iter().find(|device| device["id"] == args["device"]).unwrap_or(&Value::Null);
    let model = device["name"].as_str().map(|model| match args["device"].as_u64() {
        Some(id @ 1..) if devices.len() > 1 => format!("{model} ({id})"),
        _ => model.to_owned(),
    });
    let capability = whole(&device["computeMajor"]).zip(whole(&device["computeMinor"]));
    let of = Measurement {
        kernel: name.to_owned(),
        device: model,
        arch: capability.map(|(major, minor)| format!("sm_{major}{minor}")),
        calls: Some(1),
        grid: extents(&args["grid"]),
        block: extents(&args["block"]),
        launch: Some(launch),
        ..Measurement::default()
    };
    found.add(&of, "duration", Amount::of(duration, "us"));
    // A trace gives only the sum of static and dynamic shared memory.
    for (key, metric, unit) in [
        ("registers per thread", "registers", ""),
        ("shared memory", "shared", "B"),
        ("est. achieved occupancy %", "estimated_occupancy", "%"),
    ] {
        found.add(&of, metric, number(&args[key]).map(|value| Amount::new(value, unit)));
    }
    Some(())
}
