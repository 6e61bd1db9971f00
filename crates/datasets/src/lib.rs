//! Labelled images: benchmarks, folders, the demo set, shot sampling and decoding.
//!
//! ```
//! use datasets::{Dataset, Role, check_images};
//!
//! let dataset = Dataset::open("demo", None, Role::TrainAndTest)?.with_shots(4, 1);
//! let (base, novel) = dataset.base_and_novel()?;
//! check_images(base.train.iter().chain(&novel.test))?;
//! assert_eq!(base.train.len(), 5 * 4);
//! assert_eq!(novel.test[0].image.decode()?.dimensions(), (28, 28));
//! # Ok::<(), datasets::Error>(())
//! ```

mod benchmark;
mod check;
mod dataset;
mod decode;
mod demo;
mod error;
mod folder;
mod listing;
mod open;
mod prefetch;
mod python_random;
mod source;
mod text;

pub use benchmark::{BENCHMARKS, Benchmark, PartReport, Report};
pub use check::{check_images, check_present, remove_unreadable};
pub use dataset::{Dataset, MAX_CLASSES, PLAIN_TEMPLATE, Sample};
pub use decode::{Decoding, decode_bytes, from_pixels};
pub use error::{Error, Result};
pub use image::RgbImage;
pub use listing::list_images;
pub use open::Role;
pub use prefetch::prefetch;
pub use source::Source;
