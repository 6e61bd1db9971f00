//! FGVC-Aircraft, which comes with its own lists.

use std::collections::HashMap;

use super::{Installed, Lists, list_file::ListFile};
use crate::{Result, Sample, text};

pub(super) fn read(installed: &Installed) -> Result<Lists> {
    let variants = ListFile::of_classes(installed)?;
    let mut classes = Vec::new();
    let mut labels = HashMap::new();
    for (number, name) in text::lines(&variants.text) {
        if labels.insert(name, classes.len()).is_some() {
            return Err(variants.malformed(format!("line {number} repeats `{name}`")));
        }
        classes.push(name.into());
    }
    variants.require_within_class_limit(classes.len())?;

    let samples = |part: &str| -> Result<Vec<Sample>> {
        let list = ListFile::read(installed, format!("images_variant_{part}.txt"), installed.benchmark.address.into())?;
        let sample = |(number, id, name)| match labels.get(name) {
            Some(&label) => Ok(installed.sample(format!("{id}.jpg"), label)),
            None => Err(list.malformed(format!("line {number} names `{name}`, which {} lacks", variants.name))),
        };
        list.ids_and_names()?.into_iter().map(sample).collect()
    };
    let split = "images_variant_train.txt, _val.txt and _test.txt".into();
    Ok(Lists { classes, train: samples("train")?, val: samples("val")?, test: samples("test")?, split })
}
