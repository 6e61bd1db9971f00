//! The field's fifteen benchmarks, in the layout that CoOp's loaders read.

mod aircraft;
mod catalogue;
mod imagenet;
mod list_file;
mod report;
mod split_file;

use std::path::{Path, PathBuf};

use crate::{Dataset, Decoding, Error, Result, Role, Sample, Source};
pub use catalogue::BENCHMARKS;
pub use report::{PartReport, Report};

/// A published dataset with a fixed split.
#[derive(Debug)]
pub struct Benchmark {
    /// Its name on the command line, such as `dtd`.
    pub id: &'static str,
    /// Its name in CoOp's registry, such as `DescribableTextures`, which keys split and description files.
    pub name: &'static str,
    /// CoOp's hand-written prompt, with `{}` for the class name.
    pub template: &'static str,
    /// Its folder under the data root.
    pub folder: &'static str,
    /// The folder inside `folder` from which images are named.
    image_base: &'static str,
    layout: Layout,
    classes: usize,
    /// The published numbers of train, val and test images.
    images: [usize; 3],
    /// Where the images can be had.
    address: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    /// Zhou et al.'s JSON file, kept on Google Drive under this id.
    SplitFile { drive_id: &'static str },
    /// FGVC-Aircraft's own text lists.
    Aircraft,
    /// `train` and `val`, each with a folder for each WordNet id.
    ImageNet,
    /// Test images in a folder for each WordNet id.
    WordNetFolders,
    /// Test images in a folder for each label.
    NumberedFolders,
}

/// What a layout's reader finds.
struct Lists {
    classes: Vec<String>,
    train: Vec<Sample>,
    val: Vec<Sample>,
    test: Vec<Sample>,
    split: String,
}

impl Benchmark {
    /// The benchmark with this id.
    pub fn find(id: &str) -> Option<&'static Benchmark> {
        BENCHMARKS.iter().find(|benchmark| benchmark.id == id)
    }

    /// The benchmark whose own folder `path` is, and its data root. Read as class folders, it would score nonsense.
    pub(crate) fn at(path: &Path) -> Option<(&'static Benchmark, PathBuf)> {
        let path = std::path::absolute(path).ok()?;
        let is_there = |benchmark: &&Benchmark| {
            path.ends_with(benchmark.folder)
                && path.join(benchmark.class_file().0).is_file()
                && path.join(benchmark.image_base).is_dir()
        };
        Some((BENCHMARKS.iter().find(is_there)?, path.parent()?.into()))
    }

    /// False for ImageNet's four variants, which are only tested on.
    pub fn has_training_split(&self) -> bool {
        !matches!(self.layout, Layout::WordNetFolders | Layout::NumberedFolders)
    }

    pub(crate) fn open(&self, root: &Path, role: Role) -> Result<Dataset> {
        if role != Role::Target && !self.has_training_split() {
            return Err(Error::TestOnly { id: self.id });
        }
        if !root.is_dir() {
            return Err(Error::MissingRoot { root: root.into(), folder: self.folder });
        }
        let folder = self.downloaded(root.join(self.folder))?;
        let installed = Installed { benchmark: self, image_base: folder.join(self.image_base), folder };
        let Lists { classes, train, val, test, split } = match self.layout {
            Layout::SplitFile { .. } => split_file::read(&installed)?,
            Layout::Aircraft => aircraft::read(&installed)?,
            Layout::ImageNet => imagenet::read(&installed, role)?,
            Layout::WordNetFolders => imagenet::read_wordnet_variant(&installed)?,
            Layout::NumberedFolders => imagenet::read_numbered_variant(&installed)?,
        };
        let (id, template) = (self.id.into(), self.template.into());
        Ok(Dataset { id, template, decoding: Decoding::Benchmark, classes, train, val, test, split })
    }

    /// `folder` if it exists, and otherwise where to get it.
    fn downloaded(&self, folder: PathBuf) -> Result<PathBuf> {
        if folder.is_dir() {
            Ok(folder)
        } else {
            Err(Error::NotDownloaded { path: folder, address: self.address.into() })
        }
    }

    /// The file that defines the classes, and where it can be had.
    fn class_file(&self) -> (String, String) {
        let drive = |id| format!("https://drive.google.com/file/d/{id}/view");
        match self.layout {
            Layout::SplitFile { drive_id } => (format!("split_zhou_{}.json", self.name), drive(drive_id)),
            Layout::Aircraft => ("variants.txt".into(), self.address.into()),
            _ => ("classnames.txt".into(), drive(catalogue::IMAGENET_NAMES_DRIVE_ID)),
        }
    }
}

/// A benchmark's folder on this machine.
struct Installed<'a> {
    benchmark: &'a Benchmark,
    folder: PathBuf,
    image_base: PathBuf,
}

impl Installed<'_> {
    fn sample(&self, relative: impl AsRef<Path>, label: usize) -> Sample {
        Sample { image: Source::under(&self.image_base, relative, Decoding::Benchmark), label }
    }
}
