//! A sink's folder on a disk, and what its errors mean.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind};
use std::path::{Path, PathBuf};

use tailrace_model::fault::Fault;

use super::folder::{Fill, Folder, NotedFile};
use crate::ResourceManager;

const WRITE_BUFFER: usize = 256 << 10;

pub struct DiskFolder {
    /// As the spec has it.
    given: String,
    path: PathBuf,
    resources: ResourceManager,
}

impl Folder for DiskFolder {
    fn absolute(&self) -> String {
        self.path.to_string_lossy().into_owned()
    }

    fn check(&mut self) -> Result<(), Fault> {
        let probe = self.nearest_existing().join(format!(".tailrace-check.{}", std::process::id()));
        File::create(&probe).and_then(|_| fs::remove_file(&probe)).map_err(|e| self.fault(e))
    }

    fn create(&mut self, subfolders: &[&str]) -> Result<(), Fault> {
        let policy = self.resources.policy();
        policy.check_path(&self.given)?;
        subfolders
            .iter()
            .try_for_each(|sub| policy.check_path(&format!("{}/{sub}", self.given)))?;
        if self.path.is_dir() {
            return Ok(());
        }
        let existing = self.nearest_existing();
        fs::create_dir_all(&self.path).map_err(|error| self.fault(error))?;
        // A new folder survives a power cut only once its parent has been synced.
        let mut parents = self.path.ancestors().skip(1).take_while(|p| p.starts_with(existing));
        parents.try_for_each(|parent| File::open(parent)?.sync_all()).map_err(|e| self.fault(e))
    }

    /// On failure, its space is given back.
    fn write(&mut self, unfinished: &str, fill: Fill) -> Result<(), Fault> {
        let path = self.path.join(unfinished);
        let written = File::create(&path).and_then(|file| {
            let mut file = BufWriter::with_capacity(WRITE_BUFFER, file);
            fill(&mut file)?;
            file.into_inner()?.sync_all()
        });
        written.map_err(|error| {
            // Should this fail too, the next writer removes the file as a leftover.
            let _ = fs::remove_file(&path);
            self.fault(error)
        })
    }

    fn sync(&mut self) -> Result<(), Fault> {
        File::open(&self.path).and_then(|folder| folder.sync_all()).map_err(|e| self.fault(e))
    }

    fn publish(&mut self, files: &[NotedFile]) -> Result<Vec<bool>, Fault> {
        let published = files.iter().map(|file| self.rename(file)).collect::<Result<_, _>>()?;
        // Those that an earlier writer renamed may not have been synced either.
        let folders: BTreeSet<&Path> =
            files.iter().flat_map(|file| Path::new(&file.name).ancestors().skip(1)).collect();
        for folder in folders.into_iter().rev() {
            match File::open(self.path.join(folder)).and_then(|folder| folder.sync_all()) {
                Err(error) if !is_absent(&error) => return Err(self.fault(error)),
                _ => {}
            }
        }
        Ok(published)
    }

    fn unfinished(&mut self) -> Result<Vec<String>, Fault> {
        let mut names = Vec::new();
        for entry in fs::read_dir(&self.path).map_err(|error| self.fault(error))? {
            let name = entry.map_err(|error| self.fault(error))?.file_name().into_string();
            names.extend(name.ok().filter(|name| name.starts_with('.')));
        }
        Ok(names)
    }

    fn remove(&mut self, unfinished: &str) -> Result<(), Fault> {
        match fs::remove_file(self.path.join(unfinished)) {
            Err(error) if !is_absent(&error) => Err(self.fault(error)),
            _ => Ok(()),
        }
    }
}

impl DiskFolder {
    pub fn new(given: &str, resources: &ResourceManager) -> Self {
        let path = std::path::absolute(given).unwrap_or_else(|_| given.into());
        Self { given: given.to_owned(), path, resources: resources.clone() }
    }

    fn nearest_existing(&self) -> &Path {
        self.path.ancestors().find(|path| path.exists()).unwrap_or(&self.path)
    }

    fn rename(&self, file: &NotedFile) -> Result<bool, Fault> {
        let (unfinished, name) = (self.path.join(&file.unfinished), self.path.join(&file.name));
        let is_gone = || fs::metadata(&unfinished).is_err_and(|error| is_absent(&error));
        let renamed = fs::rename(&unfinished, &name).or_else(|error| match name.parent() {
            Some(subfolder) if is_absent(&error) && !is_gone() => {
                fs::create_dir_all(subfolder)?;
                fs::rename(&unfinished, &name)
            }
            _ => Err(error),
        });
        match renamed {
            Ok(()) => Ok(true),
            // A read-only disk refuses a rename before it looks for the file.
            Err(_) if is_gone() => Ok(false),
            Err(error)
                if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotADirectory) =>
            {
                let message = format!("a file is in the way of {}; move it", name.display());
                Err(Fault::needs_person("not_a_folder", message))
            }
            Err(error) => Err(self.fault(error)),
        }
    }

    fn fault(&self, error: io::Error) -> Fault {
        let error = match error.downcast::<Fault>() {
            Ok(fault) => return fault,
            Err(error) => error,
        };
        let path = self.path.display();
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Fault::retry(
                "disk_full",
                format!("the disk that holds {path} is full; writing goes on once there is space"),
            ),
            ErrorKind::AlreadyExists | ErrorKind::NotADirectory => Fault::needs_person(
                "not_a_folder",
                format!(
                    "{path} cannot be a folder, since {} is in the way; a file sink's `path` names \
                     the folder that its files go into",
                    self.nearest_existing().display()
                ),
            ),
            ErrorKind::PermissionDenied
            | ErrorKind::ReadOnlyFilesystem
            | ErrorKind::InvalidFilename
            | ErrorKind::InvalidInput
            | ErrorKind::IsADirectory
            | ErrorKind::FileTooLarge => Fault::needs_person(
                "file_unwritable",
                format!("cannot write in {path}: {error}; correct that, or the sink's `path`"),
            ),
            _ => Fault::retry("file_unwritable", format!("cannot write in {path}: {error}")),
        }
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

#[cfg(test)]
mod tests {
    use tailrace_model::fault::FaultKind;

    use super::*;

    #[test]
    fn a_full_disk_is_retried_and_gets_its_space_back() {
        let root = tempfile::tempdir().unwrap();
        let resources = ResourceManager::new(crate::Policy::Everything);
        let mut folder = DiskFolder::new(root.path().to_str().unwrap(), &resources);
        let fault = folder.write(".part", &mut |file| {
            file.write_all(&vec![0; 2 * WRITE_BUFFER])?;
            Err(ErrorKind::StorageFull.into())
        });
        assert_eq!(fault.map_err(|f| (f.kind, f.code)), Err((FaultKind::Retry, "disk_full")));
        assert_eq!(folder.unfinished(), Ok(Vec::new()));
    }
}
