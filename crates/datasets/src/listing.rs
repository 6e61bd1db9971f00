//! Folder listings, in one order on every file system.

use std::{
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
};

use unicode_normalization::UnicodeNormalization;
use walkdir::WalkDir;

use crate::{Error, Result, decode::Content};

/// Folders that archivers and file servers add, full of files named like the images beside them.
const SYSTEM_FOLDERS: [&str; 2] = ["__MACOSX", "@eaDir"];

/// The pictures in `folder` and below it, sorted by path. Hidden files and files of other kinds are left out.
///
/// Damaged files and formats that cannot be read are listed too, so that decoding names them.
pub fn list_images(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut images = Vec::new();
    let walk = WalkDir::new(folder).follow_links(true).min_depth(1);
    for entry in walk.into_iter().filter_entry(|entry| is_visible(entry.file_name())) {
        let entry = entry.map_err(|error| walk_error(error, folder))?;
        if entry.file_type().is_file() && Content::is_picture(entry.path())? {
            images.push(entry.into_path());
        }
    }
    images.sort_by_cached_key(|path| sort_key(path.as_os_str()));
    Ok(images)
}

fn walk_error(error: walkdir::Error, folder: &Path) -> Error {
    let path = error.path().unwrap_or(folder).to_owned();
    match error.into_io_error() {
        Some(cause) => Error::Io { path, cause },
        None => Error::layout(&path, "links back to a folder that holds it", "Remove the link"),
    }
}

/// The names of everything in `folder` that is not hidden, sorted.
pub(crate) fn entries(folder: &Path) -> Result<Vec<OsString>> {
    let listing = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    let mut names: Vec<OsString> = listing.map_err(Error::io(folder))?;
    names.retain(|name| is_visible(name));
    names.sort_by_cached_key(|name| sort_key(name));
    Ok(names)
}

/// The [`entries`] that are folders, or links to folders.
pub(crate) fn subfolders(folder: &Path) -> Result<Vec<OsString>> {
    let mut names = entries(folder)?;
    names.retain(|name| folder.join(name).is_dir());
    Ok(names)
}

/// One spelling for names that differ only in how their accents are stored, as between macOS and Linux.
pub(crate) fn composed(name: &OsStr) -> String {
    name.to_string_lossy().nfc().collect()
}

fn sort_key(name: &OsStr) -> (String, OsString) {
    (composed(name), name.into())
}

fn is_visible(name: &OsStr) -> bool {
    !name.as_encoded_bytes().starts_with(b".") && !SYSTEM_FOLDERS.iter().any(|folder| name == *folder)
}
