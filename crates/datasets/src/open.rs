//! From a name on the command line to a dataset.

use std::path::Path;

use crate::{Benchmark, Dataset, Error, Result, demo, folder};

/// What a dataset is opened for, which decides the lists that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Trained and tested on. A folder without a split of its own gets a seeded one.
    TrainAndTest,
    /// Trained on. A folder without a split of its own is all training images, and has no test images.
    Source,
    /// Only tested on, so `train` and `val` are empty. A folder without a split of its own is all test images.
    Target,
}

impl Dataset {
    /// Lists a dataset's images. `name` is a benchmark's id under `root` or its folder, `demo`, or a folder of class folders.
    ///
    /// Nothing is written, and the images of a split file need not exist until [`check_images`](crate::check_images).
    pub fn open(name: &str, root: Option<&Path>, role: Role) -> Result<Dataset> {
        // Another letter case names the benchmark too, unless a folder is so named.
        let loosely = || Benchmark::find(&name.to_lowercase()).filter(|_| !Path::new(name).is_dir());
        let mut dataset = if let Some(benchmark) = Benchmark::find(name).or_else(loosely) {
            let root = root.ok_or(Error::NoRoot { id: benchmark.id, folder: benchmark.folder })?;
            benchmark.open(root, role)?
        } else if name == demo::ID {
            demo::open()
        } else if let Some((benchmark, root)) = Benchmark::at(Path::new(name)) {
            benchmark.open(&root, role)?
        } else if Path::new(name).is_dir() {
            folder::open(Path::new(name), role)?
        } else {
            return Err(Error::UnknownDataset { name: name.into() });
        };
        if role == Role::Target {
            (dataset.train, dataset.val) = (Vec::new(), Vec::new());
        }
        Ok(dataset)
    }
}
