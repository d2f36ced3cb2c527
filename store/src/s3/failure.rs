//! What a failed request to S3 says. The file connectors read theirs in the same way.

use std::error::Error as _;

use object_store::Error;

/// Leaves out the rest of the server's answer, since that may repeat a key or a token.
pub struct Failure {
    /// The text before the answer's body. A failed listing has its status only there.
    status: String,
    /// The server's code for the error, or else the status.
    pub said: String,
}

impl Failure {
    pub fn of(error: &Error) -> Self {
        let cause = root_cause(error);
        let (status, body) = cause.split_once('<').unwrap_or((&cause, ""));
        let code = body.split_once("Code>").and_then(|(_, rest)| rest.split('<').next());
        let said = code.unwrap_or(status.trim_end_matches([':', ' ']));
        Self { status: status.to_owned(), said: said.to_owned() }
    }

    pub fn is_forbidden(&self) -> bool {
        self.status.contains("403 Forbidden")
    }

    pub fn is_wrong_region(&self) -> bool {
        self.said == "AuthorizationHeaderMalformed" || self.status.contains("redirect")
    }
}

/// The object, that is, and not its bucket.
pub fn is_missing(error: &Error) -> bool {
    matches!(error, Error::NotFound { .. }) && !root_cause(error).contains("NoSuchBucket")
}

pub fn root_cause(error: &Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.last().map_or_else(|| error.to_string(), ToString::to_string)
}
