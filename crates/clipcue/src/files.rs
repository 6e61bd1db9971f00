//! Users' paths, checked before any work is done.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clip_core::write_atomically;
use datasets::{Dataset, Error, Sample, check_images, list_images, remove_unreadable};
use prompt_learners::Model;

/// `paths`, with each folder replaced by the images in and below it.
pub fn image_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let found = if path.is_dir() { list_images(path)? } else { vec![path.clone()] };
        ensure!(!found.is_empty(), "{} holds no images", path.display());
        files.extend(found);
    }
    Ok(files)
}

/// Names every image that cannot be read, and then fails or, if `skip`, takes them out. Returns how many it took out.
pub fn require_readable(samples: &mut Vec<Sample>, skip: bool) -> Result<usize> {
    if !skip {
        return match check_images(&*samples) {
            Err(error @ Error::UnreadableImages { .. }) => bail!("{error}\nTo go on without them, add --skip-damaged"),
            other => Ok(other.map(|()| 0)?),
        };
    }
    let errors = remove_unreadable(samples);
    errors.iter().for_each(|error| eprintln!("Skipped: {error}"));
    Ok(errors.len())
}

/// Fails if a class has lost its every training image.
pub fn require_each_class(data: &Dataset) -> Result<()> {
    let mut has_images = vec![false; data.classes.len()];
    data.train.iter().for_each(|sample| has_images[sample.label] = true);
    match has_images.iter().position(|has_images| !has_images) {
        Some(label) => bail!("class {:?} has no image that can be read", data.classes[label]),
        None => Ok(()),
    }
}

/// `path` with `suffix` added to its name.
pub fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Fails now if a model could not be written to `path` later, or would replace something that is no model.
pub fn prepare_model_output(path: &Path) -> Result<()> {
    let name = path.display();
    let is_folder = path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
    ensure!(!is_folder, "{name} is a folder. Give -o the name of a file, such as model.safetensors");
    let replaceable =
        fs::metadata(path).map_or(true, |file| file.is_file() && file.len() == 0) || Model::is_model_file(path);
    ensure!(replaceable, "{name} exists and is not a clipcue model, so it is not replaced. Give -o another name");
    let trial = beside(path, &format!(".trial-{}", std::process::id()));
    write_atomically(&trial, &[]).with_context(|| format!("{name} cannot be written"))?;
    Ok(fs::remove_file(trial)?)
}

/// Fails if `path` holds something other than an earlier `kind` of ours, which has `mark` near its start.
pub fn require_replaceable(path: &Path, mark: &str, kind: &str) -> Result<()> {
    let (name, mut start) = (path.display(), Vec::new());
    ensure!(!path.is_dir(), "{name} is a folder");
    let _ = fs::File::open(path).and_then(|file| file.take(8192).read_to_end(&mut start));
    let replaceable =
        fs::metadata(path).map_or(true, |file| file.len() == 0) || String::from_utf8_lossy(&start).contains(mark);
    ensure!(replaceable, "{name} exists and is not a clipcue {kind}, so it is not replaced. Give another name");
    Ok(())
}
