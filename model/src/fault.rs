//! Why a job cannot go on, and what to do about it.

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: FaultKind,
    /// The stable `reason_code` that scripts match on, in snake case.
    pub code: &'static str,
    /// Names the place and the remedy. Never holds a secret.
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    /// An outage: say why, wait, and try again.
    Retry,
    /// A newer lease exists: stop, and write nothing more.
    Fenced,
    /// Trying again cannot help: pause, keeping progress.
    NeedsPerson,
    /// A sink's table or database is gone: cancel the job, keeping progress, until a `resume`.
    TargetGone,
}

impl Fault {
    pub fn retry(code: &'static str, message: impl Into<String>) -> Self {
        Self { kind: FaultKind::Retry, code, message: message.into() }
    }

    pub fn fenced(message: impl Into<String>) -> Self {
        Self { kind: FaultKind::Fenced, code: "fenced", message: message.into() }
    }

    pub fn needs_person(code: &'static str, message: impl Into<String>) -> Self {
        Self { kind: FaultKind::NeedsPerson, code, message: message.into() }
    }

    pub fn target_gone(code: &'static str, message: impl Into<String>) -> Self {
        Self { kind: FaultKind::TargetGone, code, message: message.into() }
    }
}
