//! What an error from PostgreSQL means: an outage, a row's fault, or a matter for a person.

use std::fmt::Display;

use tailrace_model::fault::Fault;
use tailrace_model::plan::TableName;
use tailrace_store::explain_postgres;
use tokio_postgres::Error;

/// An error's detail can quote a whole row.
const MAX_CHARS: usize = 400;
const CHECK_OPTION_VIOLATION: &str = "44000";
const INVALID_PASSWORD: &str = "28P01";

#[derive(Debug)]
pub struct Failure {
    /// The SQLSTATE, or nothing if the server gave no answer.
    state: String,
    pub text: String,
    place: String,
}

impl Failure {
    pub fn new(place: &str, error: &Error) -> Self {
        let mut failure = Self::outage(place, explain_postgres(error));
        if let Some(refusal) = error.as_db_error() {
            // A row that a security policy forbids has the same code as a user without rights.
            let is_policy = refusal.routine() == Some("ExecWithCheckOptions");
            let state = if is_policy { CHECK_OPTION_VIOLATION } else { refusal.code().code() };
            state.clone_into(&mut failure.state);
            let detail = refusal.detail().map(|detail| format!(" ({detail})")).unwrap_or_default();
            failure.text = printable(&format!("{}{detail}", refusal.message()));
        } else if failure.text.ends_with("password missing") {
            failure.state = INVALID_PASSWORD.to_owned();
        }
        failure
    }

    pub fn outage(place: &str, why: impl Display) -> Self {
        Self { state: String::new(), text: why.to_string(), place: place.to_owned() }
    }

    /// Two changes to what only the server can tell is one key. They must go one after the other.
    pub fn same_key(place: &str) -> Self {
        Self { state: "21000".to_owned(), ..Self::outage(place, "two rows have the same key") }
    }

    pub fn is_missing_database(&self) -> bool {
        self.state == "3D000"
    }

    pub fn is_denied(&self) -> bool {
        self.state == "42501"
    }

    fn class(&self) -> &str {
        self.state.get(..2).unwrap_or_default()
    }

    fn is_outage(&self) -> bool {
        matches!(self.class(), "" | "08" | "25" | "40" | "53" | "55" | "57" | "58" | "72" | "XX")
    }

    /// Whether a statement that wrote rows failed for what was in them. A trigger may raise any
    /// code, so this lists those that are no row's doing. `parses` says that the server read values
    /// of types unknown here, whose input functions also report syntax and internal errors.
    pub fn blames_rows(&self, parses: bool) -> bool {
        let is_sequence_spent = self.state == "2200H";
        (parses && matches!(&*self.state, "42601" | "XX000"))
            || !(self.is_outage()
                || is_sequence_spent
                || matches!(self.class(), "0A" | "28" | "3D" | "3F" | "42"))
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        let message = |remedy: &str| format!("{}: {}{remedy}", failure.place, failure.text);
        match &*failure.state {
            "55P03" => Self::retry(
                "table_locked",
                message("; another transaction holds a lock that the sink needs"),
            ),
            // It was dropped a moment ago, as the next writer will find.
            "42P01" => Self::retry("postgres_unavailable", message("")),
            _ if failure.is_outage() => Self::retry("postgres_unavailable", message("")),
            _ if failure.is_missing_database() => Self::needs_person(
                "database_not_found",
                message("; create it, or correct the `url`"),
            ),
            _ if failure.class() == "28" => Self::needs_person(
                "postgres_denied",
                message("; check the user in the `url`, and the `password`"),
            ),
            _ if failure.is_denied() => Self::needs_person("postgres_denied", message("")),
            _ => Self::needs_person("postgres_error", message("")),
        }
    }
}

pub fn mismatch(why: String) -> Fault {
    Fault::needs_person("table_mismatch", why)
}

pub fn not_found(table: &TableName, place: &str) -> Fault {
    let remedy = "create it, or give the sink `create_table: true`";
    let message = format!("there is no table `{table}` in {place}; {remedy}");
    Fault::needs_person("table_not_found", message)
}

pub fn table_dropped(table: &TableName, place: &str) -> Fault {
    let remedy = "Progress is kept: create the table again, then resume";
    Fault::target_gone(
        "table_dropped",
        format!("the table `{table}` has gone from {place}. {remedy}"),
    )
}

pub fn database_dropped(place: &str) -> Fault {
    let remedy = "Progress is kept: restore it, then resume";
    Fault::target_gone("database_dropped", format!("{place} has gone. {remedy}"))
}

/// Short, on one line, and with nothing that a terminal would obey.
pub fn printable(text: &str) -> String {
    let shown = text.chars().take(MAX_CHARS).map(|c| if c.is_control() { ' ' } else { c });
    shown.chain(text.chars().nth(MAX_CHARS).map(|_| '…')).collect()
}
