//! A benchmark's text files, whose errors all say where to get a good copy.

use std::{io::ErrorKind, path::PathBuf};

use super::Installed;
use crate::{Error, Result, dataset::MAX_CLASSES, text};

pub(super) struct ListFile {
    pub(super) name: String,
    pub(super) text: String,
    path: PathBuf,
    address: String,
}

impl ListFile {
    /// The split file or list of names that defines the classes.
    pub(super) fn of_classes(installed: &Installed) -> Result<Self> {
        let (name, address) = installed.benchmark.class_file();
        ListFile::read(installed, name, address)
    }

    pub(super) fn read(installed: &Installed, name: String, address: String) -> Result<Self> {
        let path = installed.folder.join(&name);
        match text::read(&path) {
            Ok(text) => Ok(ListFile { name, text, path, address }),
            Err(cause) => Err(match cause.kind() {
                ErrorKind::NotFound => Error::NotDownloaded { path, address },
                ErrorKind::InvalidData => Error::Malformed { path, problem: "it is not UTF-8 text".into(), address },
                _ => Error::Io { path, cause },
            }),
        }
    }

    /// Each line's number, its first word (an id), and the rest (a name, which may hold spaces).
    pub(super) fn ids_and_names(&self) -> Result<Vec<(usize, &str, &str)>> {
        let rows = text::lines(&self.text).map(|(number, line)| match line.split_once(char::is_whitespace) {
            Some((id, name)) => Ok((number, id, name.trim_start())),
            None => Err(self.malformed(format!("line {number} is `{line}`, not an id followed by a name"))),
        });
        let rows: Vec<_> = rows.collect::<Result<_>>()?;
        if rows.is_empty() { Err(self.malformed("it is empty")) } else { Ok(rows) }
    }

    pub(super) fn require_within_class_limit(&self, count: usize) -> Result<()> {
        if count > MAX_CLASSES {
            return Err(self.malformed(format!("it has {count} classes, and the limit is {MAX_CLASSES}")));
        }
        Ok(())
    }

    pub(super) fn malformed(&self, problem: impl Into<String>) -> Error {
        Error::Malformed { path: self.path.clone(), problem: problem.into(), address: self.address.clone() }
    }
}
