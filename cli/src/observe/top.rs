//! `limpid top`: a live view of jobs and ranks.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::style::{Print, PrintStyledContent, StyledContent, Stylize};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::findings;
use super::job::Job;
use super::source::{Look, Source};
use super::table::{self, Table};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// Print one view as plain text
    #[arg(long)]
    once: bool,
    /// The time between views, over which rates are taken
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = limpid::parameters::time)]
    interval: Duration,
}

type Line = StyledContent<String>;

const GUTTER: &str = "  ";

pub fn main(Arguments { source, once, interval }: Arguments) -> anyhow::Result<ExitCode> {
    if once || !io::stdout().is_terminal() {
        for line in view(&source, &source.watch(interval)?, &[], usize::MAX) {
            writeln!(io::stdout(), "{}", line.content())?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    let (mut before, mut now) = (Look::default(), source.look()?);
    let mut screen = Screen::open()?;
    loop {
        let jobs = Source::current(&before.snapshots, &now.snapshots);
        if !screen.show(&|width| view(&source, &jobs, &now.warnings, width), interval)? {
            return Ok(ExitCode::SUCCESS);
        }
        let next = source
            .look()
            .unwrap_or_else(|error| Look { warnings: vec![error.to_string()], ..Look::default() });
        before = std::mem::replace(&mut now, next);
    }
}

fn view(source: &Source, jobs: &[Job], warnings: &[String], width: usize) -> Vec<Line> {
    let prose = |line: Line| -> Vec<Line> {
        let parts = textwrap::wrap(line.content(), width).into_iter();
        parts.map(|part| StyledContent::new(*line.style(), part.into_owned())).collect()
    };
    let mut lines = Vec::from_iter(warnings.iter().flat_map(|warning| prose(warning.clone().red())));
    if jobs.is_empty() {
        lines.extend(prose(source.absence().stylize()));
    }
    for job in jobs {
        lines.extend(prose(job.title().bold()));
        for finding in findings::find(job) {
            lines.extend(prose(finding.line().yellow()));
        }
        for table in [table::rails(job), table::lists(job), table::ranks(job)] {
            if !table.rows.is_empty() {
                lines.push(String::new().stylize());
                lines.extend(align(&table, width));
            }
        }
        lines.push(String::new().stylize());
    }
    lines
}

/// Leaves out the columns that do not fit, since part of a figure would mislead.
fn align(table: &Table, room: usize) -> Vec<Line> {
    let heads: Vec<_> =
        table.columns.iter().map(|column| column.head.to_uppercase().replace("/S", "/s")).collect();
    let rows: Vec<_> = std::iter::once(&heads).chain(&table.rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let mut widths = Vec::from_fn(heads.len(), width);
    while widths.iter().sum::<usize>() + GUTTER.len() * widths.len().saturating_sub(1) > room {
        widths.pop();
    }
    let lines = rows.iter().enumerate().map(|(index, row)| {
        let cells = row.iter().zip(&widths).zip(table.columns).map(|((cell, width), column)| {
            if column.is_figure { format!("{cell:>width$}") } else { format!("{cell:width$}") }
        });
        let line = cells.collect::<Vec<_>>().join(GUTTER).trim_end().to_owned();
        if index == 0 { line.cyan() } else { line.stylize() }
    });
    lines.collect()
}

/// The terminal, which is put back as it was when this is dropped, or a signal ends the process.
struct Screen {
    first_line: usize,
}

impl Screen {
    fn open() -> io::Result<Screen> {
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
        std::thread::Builder::new().spawn(move || {
            let signal = signals.forever().next()?;
            let _no_more_drawing = io::stdout().lock();
            restore_terminal();
            emulate_default_handler(signal).ok()
        })?;
        terminal::enable_raw_mode()?;
        let screen = Screen { first_line: 0 };
        execute!(io::stdout(), terminal::EnterAlternateScreen, cursor::Hide)?;
        Ok(screen)
    }

    /// Shows what `view` gives for the screen's width, for a time. Returns false if the user quits.
    fn show(&mut self, view: &dyn Fn(usize) -> Vec<Line>, time: Duration) -> io::Result<bool> {
        let end = Instant::now() + time.clamp(Duration::from_millis(50), Duration::from_secs(86_400));
        loop {
            let height = self.draw(view)?;
            if !event::poll(end.saturating_duration_since(Instant::now()))? {
                return Ok(true);
            }
            let Event::Key(key) = event::read()? else { continue };
            self.first_line = match key.code {
                KeyCode::Char('q') | KeyCode::Esc => return Ok(false),
                KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return Ok(false),
                KeyCode::Up | KeyCode::Char('k') => self.first_line.saturating_sub(1),
                KeyCode::Down | KeyCode::Char('j') => self.first_line + 1,
                KeyCode::PageUp => self.first_line.saturating_sub(height),
                KeyCode::PageDown | KeyCode::Char(' ') => self.first_line + height,
                _ => self.first_line,
            };
        }
    }

    /// Returns how many lines fit.
    fn draw(&mut self, view: &dyn Fn(usize) -> Vec<Line>) -> io::Result<usize> {
        let (width, height) = terminal::size()?;
        let (lines, height) = (view(width.max(1).into()), height.saturating_sub(1));
        self.first_line = self.first_line.min(lines.len().saturating_sub(height.into()));

        let mut out = Vec::new();
        for row in 0..height {
            queue!(out, cursor::MoveTo(0, row), Clear(ClearType::CurrentLine))?;
            if let Some(line) = lines.get(self.first_line + usize::from(row)) {
                queue!(out, PrintStyledContent(line.clone()))?;
            }
        }
        let keys = "q quits; arrows and page keys scroll".dim();
        queue!(out, cursor::MoveTo(0, height), Clear(ClearType::CurrentLine), Print(keys))?;
        io::stdout().write_all(&out)?;
        io::stdout().flush()?;
        Ok(height.into())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore_terminal();
    }
}

fn restore_terminal() {
    let _ = execute!(io::stdout(), cursor::Show, terminal::LeaveAlternateScreen);
    let _ = terminal::disable_raw_mode();
}
