//! What a failed request means.

use object_store::Error;
use tailrace_model::fault::Fault;
use tailrace_store::S3Failure;

use super::Bucket;
use crate::http;

pub fn fault(bucket: &Bucket, verb: &str, key: &str, error: &Error) -> Fault {
    if let Some(fault) = http::causes(error).find_map(|cause| cause.downcast_ref::<Fault>()) {
        return fault.clone();
    }
    let failure = S3Failure::of(error);
    let said = failure.said.as_str();
    let message = format!("cannot {verb} {} at {}: {said:.200}", bucket.path(key), bucket.endpoint);
    let is_denied = matches!(error, Error::PermissionDenied { .. } | Error::Unauthenticated { .. })
        || failure.is_forbidden();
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
        _ if failure.is_wrong_region() => {
            Fault::needs_person("s3_settings", format!("{message}; check the resource's `region`"))
        }
        (Error::InvalidPath { .. }, _) => Fault::needs_person(
            "file_unreadable",
            format!("{message}; keys with `//`, `/../` or control characters cannot be used"),
        ),
        _ => Fault::retry("s3_unavailable", message),
    }
}
