//! What it means when a source's file, or a record in it, cannot be read.

use std::io::{self, ErrorKind};

use tailrace_model::fault::Fault;

pub fn unreadable(path: &str, error: &io::Error) -> Fault {
    if let Some(fault) = error.get_ref().and_then(|inner| inner.downcast_ref::<Fault>()) {
        return fault.clone();
    }
    let message = format!("cannot read {path}: {error}");
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Fault::needs_person(
            "file_vanished",
            format!(
                "{path} has vanished since the pipeline found it; put it back, or start over \
                 with `--fresh`"
            ),
        ),
        ErrorKind::PermissionDenied | ErrorKind::IsADirectory => {
            Fault::needs_person("file_unreadable", message)
        }
        // These come from the gzip decoder, never from the disk.
        ErrorKind::UnexpectedEof | ErrorKind::InvalidInput | ErrorKind::InvalidData => {
            Fault::needs_person(
                "file_damaged",
                format!(
                    "{path} is a gzip file that is cut off or damaged ({error}); replace it, and \
                     start over with `--fresh`"
                ),
            )
        }
        _ => Fault::retry("file_unreadable", message),
    }
}

/// Worth a retry, since the next `Fingerprint::verify` then says what happened.
pub fn shrank() -> io::Error {
    io::Error::other("it became shorter while it was being read")
}

pub fn changed(path: &str, how: &str) -> Fault {
    Fault::needs_person(
        "file_changed",
        format!(
            "{path} has changed since the pipeline found it ({how}); put the original back, or \
             start over with `--fresh`"
        ),
    )
}

/// The error of a bad record that has `size` bytes.
pub fn too_large(size: u64, limit: usize) -> String {
    format!(
        "the record has {size} bytes, more than `max_message_size` ({limit}); raise that to read it"
    )
}
