//! What the user sees: results on stdout, and on stderr whole lines above a progress line.

use std::io::{self, ErrorKind, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use indicatif::ProgressBar;

use crate::exit::Failure;
use crate::logs;

struct Console {
    bar: Option<ProgressBar>,
    closed: bool,
}

static CONSOLE: Mutex<Console> = Mutex::new(Console { bar: None, closed: false });

fn console() -> MutexGuard<'static, Console> {
    CONSOLE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Console {
    fn line(&self, text: &str) {
        // A closed stderr is no reason to stop a pipeline.
        let write = || drop(io::stderr().write_all(format!("{text}\n").as_bytes()));
        match &self.bar {
            _ if self.closed => {}
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }
}

pub fn line(text: &str) {
    write(&logs::plain(text));
}

/// Writes a line that is already in the log's format.
pub fn write(entry: &str) {
    console().line(entry);
}

/// After this, stderr shows nothing more, whatever other threads log.
pub fn last(text: &str) {
    let mut console = console();
    if let Some(bar) = console.bar.take() {
        bar.finish_and_clear();
    }
    console.line(&logs::plain(text));
    console.closed = true;
}

/// Keeps `bar` below the lines that follow.
pub fn keep_below(bar: ProgressBar) {
    console().bar = Some(bar);
}

/// Writes a command's result to stdout.
pub fn print(text: &str) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    let end = if text.ends_with('\n') { "" } else { "\n" };
    match write!(stdout, "{text}{end}").and_then(|()| stdout.flush()) {
        Err(e) if e.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::Failed(format!("cannot write to stdout: {e}")))
        }
        _ => Ok(()),
    }
}

/// Messages quote users' data, which must not be able to steer the terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && !matches!(character, '\n' | '\t') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    #[test]
    fn data_cannot_steer_the_terminal() {
        assert_eq!(super::printable("é\x1b[2J\r\nb"), "é\\u{1b}[2J\\r\nb");
    }
}
