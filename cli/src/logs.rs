//! The form of each line on stderr: text for people, or JSON for a log collector.

use std::fmt::{self, Write as _};
use std::sync::OnceLock;

use serde_json::{Map, Value, json};
use tailrace_model::time;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::console;

/// Libraries are quiet: what matters in their logs reaches the user as a job's reason.
const DEFAULT_FILTER: &str = "off,tailrace=info";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

static FORMAT: OnceLock<Format> = OnceLock::new();

pub fn install(format: Format) {
    FORMAT.get_or_init(|| format);
    let filter = match std::env::var("TAILRACE_LOG") {
        Ok(more) => format!("{DEFAULT_FILTER},{more}"),
        Err(_) => DEFAULT_FILTER.to_owned(),
    };
    tracing_subscriber::registry().with(EnvFilter::new(filter)).with(Lines).init();
}

pub fn is_json() -> bool {
    FORMAT.get() == Some(&Format::Json)
}

/// A line that no filter may hide.
pub fn plain(text: &str) -> String {
    let (level, message) = match text.strip_prefix("error: ") {
        Some(message) => ("error", message),
        None => ("info", text),
    };
    Entry { level, target: "tailrace", message: message.to_owned(), fields: Vec::new() }.line()
}

struct Entry<'a> {
    level: &'static str,
    target: &'a str,
    message: String,
    fields: Vec<(&'static str, String)>,
}

impl Entry<'_> {
    fn line(self) -> String {
        if is_json() { self.json() } else { self.text() }
    }

    fn text(self) -> String {
        let mut text = match self.level {
            "info" => self.message,
            level => format!("{level}: {}", self.message),
        };
        for (name, value) in self.fields {
            let _ = write!(text, " {name}={value}");
        }
        console::printable(&text)
    }

    fn json(self) -> String {
        let Self { level, target, message, fields } = self;
        let time = time::display(time::now());
        let mut entry = json!({"time": time, "level": level, "target": target, "message": message});
        if !fields.is_empty() {
            let field = |(name, value): (&str, String)| (name.to_owned(), Value::from(value));
            entry["fields"] = fields.into_iter().map(field).collect::<Map<_, _>>().into();
        }
        entry.to_string()
    }
}

struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let level = match *event.metadata().level() {
            Level::ERROR => "error",
            Level::WARN => "warning",
            Level::INFO => "info",
            _ => "debug",
        };
        let target = event.metadata().target();
        let mut entry = Entry { level, target, message: String::new(), fields: Vec::new() };
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "message" => entry.message = format!("{value:?}"),
            name if name.starts_with("log.") => {}
            name => entry.fields.push((name, format!("{value:?}"))),
        });
        console::write(&entry.line());
    }
}
