//! What a failed request means.

use object_store::Error;
use tailrace_model::fault::Fault;

use super::Bucket;
use crate::http;

pub fn fault(bucket: &Bucket, verb: &str, key: &str, error: &Error) -> Fault {
    if let Some(fault) = http::causes(error).find_map(|cause| cause.downcast_ref::<Fault>()) {
        return fault.clone();
    }
    // A failed listing has its status only in its text. The rest of the server's answer is left
    // out, since it may repeat a key or a token.
    let cause = http::root_cause(error);
    let (status, body) = cause.split_once('<').unwrap_or((&cause, ""));
    let code = body.split_once("Code>").and_then(|(_, rest)| rest.split('<').next());
    let said = code.unwrap_or(status.trim_end_matches([':', ' ']));
    let message = format!("cannot {verb} {} at {}: {said:.200}", bucket.path(key), bucket.endpoint);
    let is_denied = matches!(error, Error::PermissionDenied { .. } | Error::Unauthenticated { .. })
        || status.contains("403 Forbidden");
    match (error, said) {
        (_, "NoSuchBucket") => {
            Fault::retry("bucket_missing", format!("{message}; the job goes on once it is made"))
        }
        (_, "RequestTimeTooSkewed") => {
            Fault::retry("s3_unavailable", format!("{message}; correct this machine's clock"))
        }
        _ if is_denied => Fault::needs_person(
            "s3_denied",
            format!("{message}; check the resource's keys, and what they are allowed"),
        ),
        _ if said == "AuthorizationHeaderMalformed" || status.contains("redirect") => {
            Fault::needs_person("s3_settings", format!("{message}; check the resource's `region`"))
        }
        (Error::InvalidPath { .. }, _) => Fault::needs_person(
            "file_unreadable",
            format!("{message}; keys with `//`, `/../` or control characters cannot be used"),
        ),
        _ => Fault::retry("s3_unavailable", message),
    }
}
