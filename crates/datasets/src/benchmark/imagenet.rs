//! ImageNet and its four variants: class folders, named by `classnames.txt`.

use std::{collections::HashMap, ffi::OsString, path::Path};

use super::{Installed, Lists, list_file::ListFile};
use crate::{
    Error, Result, Role, Sample,
    listing::{entries, subfolders},
};

const UNPACK_AGAIN: &str = "Unpack the whole dataset, with each class's images in a folder of its own";
const VARIANT_SPLIT: &str = "every image, for testing, in sorted order";

/// The `val` folder is the test set. It is not offered as `val` too, so that nothing can be tuned on it.
pub(super) fn read(installed: &Installed, role: Role) -> Result<Lists> {
    let names = ListFile::of_classes(installed)?;
    let ids = wordnet_folders(installed, "val")?;
    let classes = class_names(&names, &ids)?;
    let mut train = Vec::new();
    if role != Role::Target {
        // A label is a folder's rank, so one folder more or less would shift the labels after it.
        let train_ids = wordnet_folders(installed, "train")?;
        for (part, present, expected) in [("train", &train_ids, &ids), ("val", &ids, &train_ids)] {
            if let Some(id) = expected.iter().find(|id| !present.contains(id)) {
                return Err(Error::layout(&installed.image_base.join(part).join(id), "is missing", UNPACK_AGAIN));
            }
        }
        train = samples(installed, "train", &ids)?;
    }
    let split = "train/ and val/ folders in sorted order, with val/ as the test set".into();
    Ok(Lists { classes, train, val: Vec::new(), test: samples(installed, "val", &ids)?, split })
}

/// Sketch, A and R. The last two have 200 folders, and so 200 classes.
pub(super) fn read_wordnet_variant(installed: &Installed) -> Result<Lists> {
    let names = ListFile::of_classes(installed)?;
    let ids = wordnet_folders(installed, "")?;
    test_only(installed, class_names(&names, &ids)?, &ids)
}

/// V2, whose folder `n` holds the class on line `n` of the names, counted from 0.
pub(super) fn read_numbered_variant(installed: &Installed) -> Result<Lists> {
    let names = ListFile::of_classes(installed)?;
    let classes: Vec<String> = names.ids_and_names()?.into_iter().map(|(_, _, name)| name.into()).collect();
    names.require_within_class_limit(classes.len())?;
    let folders: Vec<OsString> = (0..classes.len()).map(|label| label.to_string().into()).collect();
    let present = subfolders(&installed.benchmark.downloaded(installed.image_base.clone())?)?;
    if let Some(extra) = present.iter().find(|folder| !folders.contains(folder)) {
        return Err(names.malformed(format!(
            "its {} names leave none for the folder {}",
            classes.len(),
            extra.display()
        )));
    }
    test_only(installed, classes, &folders)
}

fn test_only(installed: &Installed, classes: Vec<String>, folders: &[OsString]) -> Result<Lists> {
    let test = samples(installed, "", folders)?;
    Ok(Lists { classes, train: Vec::new(), val: Vec::new(), test, split: VARIANT_SPLIT.into() })
}

fn wordnet_folders(installed: &Installed, part: &str) -> Result<Vec<OsString>> {
    let folder = installed.benchmark.downloaded(installed.image_base.join(part))?;
    let ids = subfolders(&folder)?;
    if ids.is_empty() {
        let remedy = "Move each image into a folder named by its WordNet id, such as n01440764";
        return Err(Error::layout(&folder, "has no class folders", remedy));
    }
    Ok(ids)
}

fn class_names(file: &ListFile, ids: &[OsString]) -> Result<Vec<String>> {
    file.require_within_class_limit(ids.len())?;
    let names: HashMap<&str, &str> = file.ids_and_names()?.into_iter().map(|(_, id, name)| (id, name)).collect();
    let name_of = |id: &OsString| match names.get(&*id.to_string_lossy()) {
        Some(&name) => Ok(name.into()),
        None => Err(file.malformed(format!("it has no name for the folder {}", id.display()))),
    };
    ids.iter().map(name_of).collect()
}

/// Every file that is not hidden counts, whatever its extension, as it does in CoOp's loader.
fn samples(installed: &Installed, part: &str, class_folders: &[OsString]) -> Result<Vec<Sample>> {
    let mut samples = Vec::new();
    for (label, class) in class_folders.iter().enumerate() {
        let relative = Path::new(part).join(class);
        let folder = installed.benchmark.downloaded(installed.image_base.join(&relative))?;
        let files = entries(&folder)?;
        if files.is_empty() {
            return Err(Error::layout(&folder, "holds no images", UNPACK_AGAIN));
        }
        samples.extend(files.iter().map(|file| installed.sample(relative.join(file), label)));
    }
    Ok(samples)
}
