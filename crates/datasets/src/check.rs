//! Finds every unusable image before a run spends time on training.

use std::{num::NonZero, path::PathBuf, thread};

use crate::{Error, Result, Sample, Source, prefetch};

/// Deep enough that one slow image does not leave the other threads idle.
const JOBS_PER_THREAD: usize = 32;

/// Checks that every image exists, and then, by decoding them in parallel, that all can be read.
///
/// The error counts the missing files, or else names every unreadable one with its cause.
pub fn check_images<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> Result<()> {
    let samples: Vec<&Sample> = samples.into_iter().collect();
    let total = samples.len();
    let missing = missing_files(samples.iter().copied());
    if !missing.is_empty() {
        return Err(Error::MissingImages { missing, total });
    }
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    let images = samples.iter().map(|sample| sample.image.clone());
    let outcomes = prefetch(images, threads, threads * JOBS_PER_THREAD, |image: Source| image.decode().err());
    let errors: Vec<Error> = outcomes.flatten().collect();
    if errors.is_empty() { Ok(()) } else { Err(Error::UnreadableImages { errors, total }) }
}

pub(crate) fn missing_files<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> Vec<PathBuf> {
    samples.into_iter().filter_map(|sample| sample.image.missing_path()).map(PathBuf::from).collect()
}
