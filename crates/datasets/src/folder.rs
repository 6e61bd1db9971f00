//! A user's own folder of class folders.

use std::{
    collections::HashMap,
    ffi::OsString,
    path::{Path, PathBuf},
};

use crate::{
    Dataset, Decoding, Error, Result, Role, Sample, Source,
    dataset::{MAX_CLASSES, PLAIN_TEMPLATE, by_class},
    listing::{composed, list_images, subfolders},
    python_random::PythonRandom,
};

/// Not the run's seed: every run is tested on the same images.
const SPLIT_SEED: u32 = 0;
const TEST_PERCENT: usize = 30;
const VAL_PERCENT: usize = 10;

const TRAIN_NAMES: &[&str] = &["train", "training"];
const VAL_NAMES: &[&str] = &["val", "valid", "validation"];
const TEST_NAMES: &[&str] = &["test", "testing"];

pub(crate) fn open(base: &Path, role: Role) -> Result<Dataset> {
    let layout = Layout::of(base)?;
    let main_part = match &layout {
        Layout::Whole(part) => part,
        Layout::Split { test, .. } if role == Role::Target => test,
        Layout::Split { train, .. } => train,
    };
    let classes = Classes::of(base, main_part)?;
    let images = classes.samples(main_part)?;
    classes.require_images_of_each(main_part, &images)?;

    let (train, val, test, split) = match (&layout, role) {
        (Layout::Whole(_), Role::Source) => (images, vec![], vec![], "every image, for training".into()),
        (Layout::Whole(_), Role::Target) => (vec![], vec![], images, "every image, for testing".into()),
        (Layout::Whole(_), Role::TrainAndTest) => {
            let [train, val, test] = seeded_split(&images);
            let train_percent = 100 - VAL_PERCENT - TEST_PERCENT;
            let fractions = format!("{train_percent}% train, {VAL_PERCENT}% val, {TEST_PERCENT}% test");
            (train, val, test, format!("each class split with seed {SPLIT_SEED}: {fractions}"))
        }
        (Layout::Split { test, .. }, Role::Target) => (vec![], vec![], images, format!("{}/ folder", test.display())),
        (Layout::Split { train, val, test }, _) => {
            let val_images = val.as_ref().map(|val| classes.samples(val)).transpose()?.unwrap_or_default();
            let val = val.as_ref().map(|val| format!(", {}/", val.display())).unwrap_or_default();
            let split = format!("{}/{val} and {}/ folders", train.display(), test.display());
            (images, val_images, classes.samples(test)?, split)
        }
    };
    if role == Role::TrainAndTest && test.is_empty() {
        let remedy = "Give a class at least 2 images, or put test images in test/<class>/ beside train/<class>/";
        return Err(Error::layout(base, "has no images to test on", remedy));
    }
    let (id, template) = (last_component(base)?, PLAIN_TEMPLATE.into());
    Ok(Dataset { id, template, decoding: Decoding::Photo, classes: classes.names, train, val, test, split })
}

/// Where the class folders are, as paths from the dataset's folder.
enum Layout {
    Whole(PathBuf),
    Split { train: PathBuf, val: Option<PathBuf>, test: PathBuf },
}

impl Layout {
    fn of(base: &Path) -> Result<Layout> {
        let folders = subfolders(base)?;
        let find = |names: &[&str]| {
            folders.iter().find(|folder| names.iter().any(|name| folder.eq_ignore_ascii_case(name))).map(PathBuf::from)
        };
        Ok(match (find(TRAIN_NAMES), find(VAL_NAMES), find(TEST_NAMES), folders.len()) {
            (Some(train), val, Some(test), _) => Layout::Split { train, val, test },
            (Some(train), Some(test), None, _) => Layout::Split { train, val: None, test },
            // Beside other folders, "train" is a class, like "bus".
            (Some(only), None, None, 1) | (None, None, Some(only), 1) => Layout::Whole(only),
            _ => Layout::Whole(PathBuf::new()),
        })
    }
}

/// The classes that one part's folders define, to which the other parts are matched by name.
struct Classes<'a> {
    base: &'a Path,
    names: Vec<String>,
    labels: HashMap<String, usize>,
}

impl<'a> Classes<'a> {
    fn of(base: &'a Path, part: &Path) -> Result<Self> {
        let path: PathBuf = base.join(part).components().collect();
        let mut folders = subfolders(&path)?;
        folders.dedup_by_key(|folder| composed(folder));
        if folders.is_empty() {
            let remedy = "Put each class's images in a folder named after it, such as photos/cat/1.jpg";
            return Err(Error::layout(&path, "has no class folders", remedy));
        }
        if folders.len() > MAX_CLASSES {
            return Err(Error::TooManyClasses { path, count: folders.len() });
        }
        let names = folders.iter().map(|folder| folder.to_string_lossy().into()).collect();
        let labels = folders.iter().map(|folder| composed(folder)).zip(0..).collect();
        Ok(Classes { base, names, labels })
    }

    fn samples(&self, part: &Path) -> Result<Vec<Sample>> {
        let mut samples = Vec::new();
        for class in subfolders(&self.base.join(part))? {
            let folder = self.base.join(part).join(&class);
            let Some(&label) = self.labels.get(&composed(&class)) else {
                let remedy = "Give it the name of a training class, add the class there, or remove it";
                return Err(Error::layout(&folder, "is not among the training classes", remedy));
            };
            for path in list_images(&folder)? {
                let relative = path.strip_prefix(self.base).unwrap_or(&path);
                samples.push(Sample { image: Source::under(self.base, relative, Decoding::Photo), label });
            }
        }
        Ok(samples)
    }

    fn require_images_of_each(&self, part: &Path, samples: &[Sample]) -> Result<()> {
        let mut has_images = vec![false; self.names.len()];
        samples.iter().for_each(|sample| has_images[sample.label] = true);
        match has_images.iter().position(|has_images| !has_images) {
            Some(label) => {
                let folder = self.base.join(part).join(&self.names[label]);
                Err(Error::layout(&folder, "holds no images", "Add some, or remove the folder"))
            }
            None => Ok(()),
        }
    }
}

/// Train, val and test. Every class keeps a training image, and gives a test image if it has two.
fn seeded_split(images: &[Sample]) -> [Vec<Sample>; 3] {
    let [mut train, mut val, mut test] = [vec![], vec![], vec![]];
    for class in by_class(images) {
        let n = class.len();
        // A generator for each class, so that adding a class moves no image of another.
        let mut shuffled = PythonRandom::new(SPLIT_SEED).sample(n, n).into_iter().map(|index| class[index].clone());
        test.extend(shuffled.by_ref().take((n * TEST_PERCENT / 100).max(1).min(n - 1)));
        val.extend(shuffled.by_ref().take(n * VAL_PERCENT / 100));
        train.extend(shuffled);
    }
    [train, val, test]
}

fn last_component(folder: &Path) -> Result<String> {
    let name: OsString = match folder.file_name() {
        Some(name) => name.into(),
        // `.` and `..` have no name of their own.
        None => folder.canonicalize().map_err(Error::io(folder))?.file_name().unwrap_or(folder.as_os_str()).into(),
    };
    Ok(name.to_string_lossy().into())
}
