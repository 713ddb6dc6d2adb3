//! The report's pictures, as inline SVG.

use maud::{Html, html};

use super::timeline::Curve;
use crate::observe::job::Job;
use crate::observe::text;

const COLOURS: [&str; 4] = ["#1f77b4", "#e8710a", "#2a9d55", "#9457c9"];
const WIDTH: f64 = 480.0;
const HEIGHT: f64 = 190.0;
const LEFT: f64 = 70.0;
const RIGHT: f64 = WIDTH - 24.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = HEIGHT - 24.0;

/// What a vertical axis measures.
#[derive(Clone, Copy)]
pub enum Axis {
    Bytes,
    Count,
    Share,
}

impl Axis {
    /// A round value that is at least `value`, and whose half is round too.
    fn top(self, value: f64) -> f64 {
        match self {
            Axis::Bytes => value.max(2.0).log2().ceil().exp2(),
            Axis::Count => 2.0 * round_up(value.max(2.0) / 2.0),
            Axis::Share => 1.0,
        }
    }

    fn label(self, value: f64) -> String {
        let label = match self {
            Axis::Bytes => text::bytes(value as u64),
            Axis::Count => text::count(value),
            Axis::Share => text::percent(value),
        };
        label.replace(".0 ", " ")
    }
}

/// The next of 1, 2, 5, 10, 20 and so on.
fn round_up(value: f64) -> f64 {
    let power = 10_f64.powf(value.log10().floor());
    [1.0, 2.0, 5.0].map(|step| step * power).into_iter().find(|&round| round >= value).unwrap_or(10.0 * power)
}

pub fn over_time(title: &str, axis: Axis, seconds: f64, curves: &[Curve]) -> Html {
    let top = axis.top(curves.iter().flat_map(|(_, points)| points).map(|point| point.1).fold(0.0, f64::max));
    let seconds = seconds.max(1e-3);
    let x = |time: f64| format!("{:.1}", LEFT + (RIGHT - LEFT) * time / seconds);
    let y = |value: f64| format!("{:.1}", BOTTOM - (BOTTOM - TOP) * (value / top).min(1.0));
    let tick = round_up(seconds / 6.0);
    let ticks = (0..=(seconds / tick) as u32).map(|index| (f64::from(index) * tick * 1e6).round() / 1e6);
    let curves = curves.iter().zip(COLOURS.iter().cycle());
    html! {
        figure {
            figcaption {
                (title)
                @for ((name, _), colour) in curves.clone() { span style={ "color:" (colour) } { (name) } }
                @if curves.clone().next().is_none() { span { "none seen" } }
            }
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label=(title) {
                @for value in [0.0, top / 2.0, top] {
                    line x1=(LEFT) x2=(RIGHT) y1=(y(value)) y2=(y(value)) {}
                    text x=(LEFT - 6.0) y=(y(value)) dy="4" text-anchor="end" { (axis.label(value)) }
                }
                @for time in ticks { text x=(x(time)) y=(HEIGHT - 6.0) text-anchor="middle" { (time) " s" } }
                @for ((_, points), colour) in curves {
                    polyline stroke=(colour) points={ @for &(time, value) in points { (x(time)) "," (y(value)) " " } } {}
                }
            }
        }
    }
}

/// Bytes from each rank to each. In a large job, a cell stands for several neighbouring ranks.
pub fn matrix(job: &Job) -> Html {
    const MOST_CELLS: usize = 64;
    const SIDE: f64 = 320.0;
    const MARGIN: f64 = 36.0;
    let size = job.process().size as usize;
    let bin = size.div_ceil(MOST_CELLS);
    let cells = size.div_ceil(bin);
    let mut traffic = vec![0_u64; cells * cells];
    for rank in job.ranks.values().filter(|rank| rank.now.process.size as usize == size) {
        for (to, bytes) in rank.now.traffic().into_iter().enumerate() {
            let cell = &mut traffic[rank.number() as usize / bin * cells + to / bin];
            *cell = cell.saturating_add(bytes);
        }
    }
    let most = traffic.iter().copied().max().unwrap_or(0);
    let side = SIDE / cells as f64;
    let at = |cell: usize| MARGIN + cell as f64 * side;
    let ranks =
        |cell: usize| text::ranks(&Vec::from_iter((cell * bin) as u32..((cell + 1) * bin).min(size) as u32));
    html! {
        figure.matrix {
            figcaption { "From row to column" span { "darkest: " (text::bytes(most)) } }
            svg viewBox={ "0 0 " (MARGIN + SIDE + 24.0) " " (MARGIN + SIDE + 1.0) } role="img" aria-label="Traffic matrix" {
                rect.frame x=(MARGIN) y=(MARGIN) width=(SIDE) height=(SIDE) {}
                @for cell in (0..cells).step_by(cells.div_ceil(12)) {
                    text x=(at(cell) + side / 2.0) y=(MARGIN - 8.0) text-anchor="middle" { (cell * bin) }
                    text x=(MARGIN - 8.0) y=(at(cell) + side / 2.0) dy="4" text-anchor="end" { (cell * bin) }
                }
                @for (index, &bytes) in traffic.iter().enumerate().filter(|(_, bytes)| **bytes > 0) {
                    @let (from, to) = (index / cells, index % cells);
                    @let shade = format!("{:.2}", 0.08 + 0.92 * (bytes as f64 / most as f64).sqrt());
                    rect x=(at(to)) y=(at(from)) width=(side) height=(side) fill=(COLOURS[0]) opacity=(shade) {
                        title { (ranks(from)) " to " (ranks(to)) ": " (text::bytes(bytes)) }
                    }
                }
            }
        }
    }
}
