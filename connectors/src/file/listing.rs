//! Which files a source's `path` names.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use tailrace_model::fault::Fault;
use tailrace_model::plan::S3_SCHEME;

use super::failure::unreadable;

/// The files that `path` names now, in name order.
pub fn list(path: &str) -> Result<Vec<String>, Fault> {
    // Trying the path as it stands first keeps a name like `bids[1].csv` usable.
    let found = match std::fs::metadata(path) {
        Ok(literal) if literal.is_file() => return Ok(vec![path.to_owned()]),
        Ok(literal) if literal.is_dir() => in_folder(Path::new(path))?,
        Ok(_) => {
            return Err(Fault::needs_person(
                "file_unreadable",
                format!(
                    "{path} is a pipe or a device, which cannot be read again after a crash; \
                     save its data to a file"
                ),
            ));
        }
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            return Err(unreadable(path, &error));
        }
        Err(_) => matching(path)?,
    };
    let mut names = Vec::new();
    for file in found.into_iter().filter(|file| file.is_file()) {
        names.push(file.into_os_string().into_string().map_err(|name| {
            let message = format!("the name of {} is not UTF-8; rename the file", name.display());
            Fault::needs_person("file_unreadable", message)
        })?);
    }
    names.sort();
    names.dedup();
    Ok(names)
}

fn in_folder(folder: &Path) -> Result<Vec<PathBuf>, Fault> {
    let failed = |error| unreadable(&folder.to_string_lossy(), &error);
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder).map_err(failed)? {
        let entry = entry.map_err(failed)?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            files.push(entry.path());
        }
    }
    Ok(files)
}

fn matching(path: &str) -> Result<Vec<PathBuf>, Fault> {
    // Likewise for the folders before the pattern, as in `exports [old]/*.csv`.
    let folder =
        path.rmatch_indices('/').map(|(at, _)| at).find(|&at| Path::new(&path[..at]).is_dir());
    let (folder, rest) = path.split_at(folder.unwrap_or(0));
    let pattern = Pattern::escape(folder) + rest;
    // The walk's own test for dot files panics on a name that is not UTF-8, so it comes after.
    let visible = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let wanted: Vec<Pattern> =
        rest.split('/').filter(|part| part.starts_with('.')).flat_map(Pattern::new).collect();
    let mut files = Vec::new();
    for file in glob::glob(&pattern).map_err(|error| invalid_glob(path, &error))? {
        let file = file.map_err(|e| unreadable(&e.path().to_string_lossy(), e.error()))?;
        let hidden = file.strip_prefix(folder).unwrap_or(&file).iter().any(|part| {
            let part = part.to_string_lossy();
            part.starts_with('.') && !wanted.iter().any(|dot| dot.matches_with(&part, visible))
        });
        if !hidden {
            files.push(file);
        }
    }
    Ok(files)
}

pub fn invalid_glob(path: &str, error: &glob::PatternError) -> Fault {
    let message = format!("{path} is neither a file nor a valid glob: {}", error.msg);
    Fault::needs_person("file_not_found", message)
}

pub fn no_match(path: &str) -> Fault {
    let base = match std::env::current_dir() {
        Ok(base) if Path::new(path).is_relative() && !path.starts_with(S3_SCHEME) => {
            format!(" in {}", base.display())
        }
        _ => String::new(),
    };
    Fault::needs_person(
        "file_not_found",
        format!(
            "no file matches {path}{base}; correct the source's `path`, or set `finite: false` \
             to wait for files"
        ),
    )
}
