//! A source's files on S3. An object appears whole and never grows, so its tag is its fingerprint.

use std::io::ErrorKind;

use glob::{MatchOptions, Pattern};
use tailrace_model::fault::Fault;
use tailrace_model::plan::{Format, split_s3_path};

use super::failure::{changed, unreadable};
use super::fingerprint::Fingerprint;
use super::listing::invalid_glob;
use super::span::{Opened, Span};
use crate::s3::{Bucket, Entry, Object};

/// The objects that `path` names now, in name order. Empty ones are marks, of a folder or of some
/// job's success, and are left out.
pub fn list(bucket: &Bucket, path: &str) -> Result<Vec<(String, Fingerprint)>, Fault> {
    let key = key(path);
    let is_folder = key.is_empty() || key.ends_with('/');
    let literal = if is_folder || key.contains('*') { None } else { bucket.head(key)? };
    let mut entries = match literal.filter(|entry| entry.size > 0) {
        Some(entry) => vec![entry],
        None => matching(bucket, path)?,
    };
    entries.sort_by(|a, b| a.key.cmp(&b.key));
    Ok(entries.iter().map(|entry| (bucket.path(&entry.key), fingerprint(entry))).collect())
}

/// A folder is first taken as it stands, which keeps a name like `exports [old]` usable.
fn matching(bucket: &Bucket, path: &str) -> Result<Vec<Entry>, Fault> {
    let key = key(path).trim_end_matches('/');
    let split = |wildcards: &[char]| match key.find(wildcards) {
        Some(first) => key.split_at(key[..first].rfind('/').map_or(0, |slash| slash + 1)),
        None => (key, "*"),
    };
    let (literal, glob) = (split(&['*', '?']), split(&['*', '?', '[']));
    match in_folder(bucket, path, literal)? {
        found if found.is_empty() && literal != glob => in_folder(bucket, path, glob),
        found => Ok(found),
    }
}

fn in_folder(
    bucket: &Bucket,
    path: &str,
    (folder, rest): (&str, &str),
) -> Result<Vec<Entry>, Fault> {
    let pattern = Pattern::new(rest).map_err(|error| invalid_glob(path, &error))?;
    let options = MatchOptions {
        require_literal_separator: true,
        require_literal_leading_dot: true,
        ..MatchOptions::new()
    };
    let start = folder.len();
    bucket.list(folder, rest.contains('/') || rest == "**", move |entry| {
        let name = entry.key.get(start..).unwrap_or_default().trim_start_matches('/');
        entry.size > 0 && pattern.matches_with(name, options)
    })
}

/// Fails unless the object is still the one that was found.
pub fn open(
    bucket: &Bucket,
    path: &str,
    found: Fingerprint,
    format: &Format,
) -> Result<Span, Fault> {
    let Some(entry) = bucket.head(key(path))? else {
        // A server that has lost the whole bucket, or is starting, says so only to a listing.
        let folder = key(path).rsplit_once('/').map_or("", |(folder, _)| folder);
        let name = key(path).to_owned();
        return Err(match bucket.list(folder, false, move |entry| entry.key == name)?[..] {
            [] => unreadable(path, &ErrorKind::NotFound.into()),
            _ => Fault::retry("s3_unavailable", format!("{path} is listed, but cannot be read")),
        });
    };
    if fingerprint(&entry) != found {
        return Err(changed(path, "it has been replaced"));
    }
    let reader = if *format == Format::Parquet { Object::scattered } else { Object::sequential };
    Ok(Span::new(Opened::S3(Box::new(reader(bucket.clone(), entry))), found.size))
}

fn fingerprint(entry: &Entry) -> Fingerprint {
    // Servers differ in whether a listing quotes it.
    Fingerprint::of_tag(entry.size, entry.tag.as_deref().unwrap_or_default().trim_matches('"'))
}

fn key(path: &str) -> &str {
    split_s3_path(path).map_or(path, |(_, key)| key)
}
