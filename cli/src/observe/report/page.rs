//! The report's HTML. It has no script and fetches nothing.

use maud::{DOCTYPE, Html, html};

use super::plot::{self, Axis};
use super::timeline::Timeline;
use crate::observe::findings::{self, Finding};
use crate::observe::job::*;
use crate::observe::table::{self, Table};
use crate::observe::text;

pub fn render(job: Option<&Job>, timeline: &Timeline) -> Html {
    let title = job.map_or("No rank called MPI_Init, or none could make its page".into(), Job::title);
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                title { "Limpid: " (title) }
                style { (Html::from_already_escaped_const(include_str!("style.css"))) }
            }
            body {
                h1 { (title) }
                @if let Some(job) = job {
                    h2 { "Findings" }
                    (findings(job, timeline))
                    h2 { "Over time" }
                    div.grid { (plots(job, timeline)) }
                    h2 { "Traffic" }
                    div.grid { (plot::matrix(job)) div.scrolls { (table(&table::rails(job))) (table(&table::lists(job))) } }
                    h2 { "Ranks" }
                    div.scrolls.ranks { (table(&table::ranks(job))) }
                }
            }
        }
    }
}

fn findings(job: &Job, timeline: &Timeline) -> Html {
    let last = findings::find(job);
    let earlier = timeline.findings.iter().filter(|(kind, _)| last.iter().all(|it| it.kind != **kind));
    let earlier = earlier.flat_map(|(_, (time, findings))| findings.iter().map(move |it| (it, Some(*time))));
    let mut all: Vec<(&Finding, _)> = last.iter().map(|finding| (finding, None)).chain(earlier).collect();
    all.sort_by_key(|(finding, _)| finding.kind);
    html! {
        @if all.is_empty() { p.finding.well { "Found nothing wrong." } }
        @for (finding, time) in all {
            p.finding {
                strong { (finding.kind.title()) @if let Some(time) = time { ", at " (text::time(time)) } ": " }
                (finding.text)
            }
        }
    }
}

fn plots(job: &Job, timeline: &Timeline) -> Html {
    let mut waiting = timeline.rates(WAITED);
    for (_, share) in waiting.iter_mut().flat_map(|(_, points)| points) {
        *share /= 1e9 * job.ranks.len() as f64;
    }
    let plots = [
        ("Bytes sent a second", Axis::Bytes, timeline.rates(SENT_BYTES)),
        ("Messages sent a second", Axis::Count, timeline.rates(SENT_MESSAGES)),
        ("Time that ranks spent waiting", Axis::Share, waiting),
        ("Fallbacks a second", Axis::Count, timeline.rates(FALLBACKS)),
        ("Operations parked", Axis::Count, timeline.levels(BACKLOG)),
        ("Memory held for unexpected messages", Axis::Bytes, timeline.levels(UNEXPECTED_BYTES)),
    ];
    html! { @for (title, axis, curves) in &plots { (plot::over_time(title, *axis, timeline.seconds(), curves)) } }
}

fn table(table: &Table) -> Html {
    html! {
        @if !table.rows.is_empty() {
            table {
                tr { @for column in table.columns { th.figure[column.is_figure] { (column.head) } } }
                @for row in &table.rows {
                    tr { @for (cell, column) in row.iter().zip(table.columns) { td.figure[column.is_figure] { (cell) } } }
                }
            }
        }
    }
}
