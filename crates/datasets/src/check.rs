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
    check_present(samples.iter().copied())?;
    let errors: Vec<Error> = decoding_errors(samples).flatten().collect();
    if errors.is_empty() { Ok(()) } else { Err(Error::UnreadableImages { errors, total }) }
}

/// Checks only that every image exists.
pub fn check_present<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> Result<()> {
    let mut total = 0;
    let missing = missing_files(samples.into_iter().inspect(|_| total += 1));
    if missing.is_empty() { Ok(()) } else { Err(Error::MissingImages { missing, total }) }
}

/// Takes the samples that cannot be read out of the list, and returns their errors.
pub fn remove_unreadable(samples: &mut Vec<Sample>) -> Vec<Error> {
    let outcomes: Vec<Option<Error>> = decoding_errors(&*samples).collect();
    let mut readable = outcomes.iter().map(Option::is_none);
    samples.retain(|_| readable.next() == Some(true));
    outcomes.into_iter().flatten().collect()
}

fn decoding_errors<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> impl Iterator<Item = Option<Error>> {
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    let images = samples.into_iter().map(|sample| sample.image.clone());
    prefetch(images, threads, threads * JOBS_PER_THREAD, |image: Source| image.decode().err())
}

pub(crate) fn missing_files<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> Vec<PathBuf> {
    samples.into_iter().filter_map(|sample| sample.image.missing_path()).map(PathBuf::from).collect()
}
