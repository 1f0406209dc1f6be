//! Everything that a command prints goes through here.
//!
//! Results go to stdout; errors, warnings, questions and progress to stderr. Text that came from a
//! server or a file passes through [`visible`] or [`one_line`] before it is styled or printed.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use console::{Term, measure_text_width, style};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::problem::{Context, Problem, Result};
pub use crate::text::{count, visible};

/// Work that ends sooner shows no spinner.
const PATIENCE: Duration = Duration::from_millis(200);

static STDOUT_ERROR: OnceLock<io::Error> = OnceLock::new();

/// The `--json` flag, to be flattened into a command's arguments.
#[derive(clap::Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// Writes to stdout. A failed write does not interrupt the command; [`finish`] reports it.
pub fn bytes(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    if let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        STDOUT_ERROR.get_or_init(|| error);
    }
}

pub fn line(text: impl Display) {
    bytes(format!("{text}\n").as_bytes());
}

/// Indented JSON in which invisible characters are escaped, so that it is safe in a terminal.
pub fn json(value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value).cannot("write JSON")?;
    line(crate::text::visible_json(&text));
    Ok(())
}

pub fn is_closed() -> bool {
    STDOUT_ERROR.get().is_some()
}

/// Fails if output was lost. A reader that left early, such as `head`, has lost nothing.
pub fn finish() -> Result<()> {
    let error = STDOUT_ERROR.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
    error.map_or(Ok(()), Err).cannot("write the output")
}

/// A line on stderr, as it is.
pub fn aside(text: impl Display) {
    // With stderr gone there is nowhere left to complain.
    let _ = writeln!(io::stderr(), "{text}");
}

pub fn done(message: impl Display) {
    line(format_args!("{} {}", style("✓").green(), visible(&message.to_string())));
}

/// Set in below the line that it explains.
pub fn detail(message: impl Display) {
    line(format_args!("  {}", visible(&message.to_string()).replace('\n', "\n  ")));
}

/// One line of foreign text, broken between words to fit a terminal.
pub fn paragraph(indent: &str, text: &str) {
    let Some(room) = width() else { return line(format_args!("{indent}{}", visible(text))) };
    let mut current = indent.to_owned();
    for word in visible(text).split_inclusive(' ') {
        let is_full = measure_text_width(&current) + measure_text_width(word) > room;
        if is_full && current != indent {
            line(std::mem::replace(&mut current, indent.into()).trim_end());
        }
        current.push_str(word);
    }
    line(current.trim_end());
}

/// A remark on stderr that a script has no use for.
pub fn note(message: impl Display) {
    aside(style(visible(&message.to_string())).for_stderr().dim());
}

pub fn warn(message: impl Display) {
    let label = style("warning:").for_stderr().yellow().bold();
    aside(format_args!("{label} {}", visible(&message.to_string())));
}

pub fn error(problem: &Problem) {
    let label = style("error:").for_stderr().red().bold();
    aside(format_args!("{label} {}", visible(&problem.message)));
    if let Some(hint) = problem.hint.as_ref().filter(|hint| !hint.is_empty()) {
        aside(format_args!("{} {}", style(" hint:").for_stderr().cyan(), visible(hint)));
    }
}

/// Foreign text on a single line.
pub fn one_line(text: &str) -> String {
    visible(&text.split_whitespace().collect::<Vec<_>>().join(" ")).into_owned()
}

/// "12.3 MiB".
pub fn size(bytes: u64) -> String {
    match bytes {
        ..0x400 => format!("{bytes} B"),
        0x400..0x10_0000 => format!("{} KiB", bytes >> 10),
        _ => format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
    }
}

/// The width of stdout, if it is a terminal.
pub fn width() -> Option<usize> {
    Term::stdout().size_checked().map(|(_, columns)| columns.into())
}

/// Lets slow work say how far it has come.
#[derive(Clone)]
pub struct Spinner(Arc<Mutex<String>>);

impl Spinner {
    pub fn say(&self, message: &str) {
        if let Ok(mut current) = self.0.lock() {
            *current = one_line(message);
        }
    }

    fn turn_until(&self, ended: &mpsc::Receiver<()>) {
        let (mut wait, mut shown) = (PATIENCE, None);
        while ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
            let bar = shown.get_or_insert_with(|| {
                let look = ProgressStyle::with_template("{spinner:.cyan} {wide_msg}");
                let look = look.unwrap_or_else(|_| ProgressStyle::default_spinner());
                ProgressBar::new_spinner().with_style(look.tick_chars("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ "))
            });
            let message = self.0.lock().map(|it| it.clone()).unwrap_or_default();
            bar.set_message(format!("{message} ({}s)", bar.elapsed().as_secs()));
            bar.tick();
            wait = Duration::from_millis(80);
        }
        shown.inspect(ProgressBar::finish_and_clear);
    }
}

/// Runs `work`, with a spinner if it is slow and stderr is a terminal.
pub fn spin<T>(message: &str, work: impl FnOnce(&Spinner) -> T) -> T {
    let spinner = Spinner(Arc::new(Mutex::new(one_line(message))));
    if !Term::stderr().is_term() {
        return work(&spinner);
    }
    std::thread::scope(|scope| {
        let (_running, ended) = mpsc::channel();
        let turning = spinner.clone();
        scope.spawn(move || turning.turn_until(&ended));
        work(&spinner)
    })
}
