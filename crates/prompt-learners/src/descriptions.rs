//! Sentences about each class, in the format that MSGCoOp's authors released.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use clip_core::{Clip, Text, read_text, unit};
use datasets::{Benchmark, Dataset};
use tch::Tensor;

use crate::class_names::loose;
use crate::{Classes, Result};

/// A JSON object from class names to lists of sentences.
pub struct Descriptions {
    path: PathBuf,
    sentences: BTreeMap<String, Vec<String>>,
}

impl Descriptions {
    /// The text that CLIP reads for one sentence about a class.
    pub fn text(spoken_name: &str, sentence: &str) -> String {
        format!("a photo of {spoken_name}, {sentence}")
    }

    /// Reads `path`, or if it is a folder the file in it that is named after `data`, such as `EuroSAT.json`.
    pub fn read(path: &Path, data: &Dataset) -> Result<Self> {
        let name = Benchmark::find(&data.id).map_or(data.id.as_str(), |benchmark| benchmark.name);
        let path = if path.is_dir() { path.join(format!("{name}.json")) } else { path.to_owned() };
        if !path.exists() {
            let cause =
                "there are no descriptions here. Paths start at the working folder; `clipcue describe` makes the file";
            return Err(clip_core::Error::file(&path, cause).into());
        }
        let malformed = |cause| format!("expected a JSON object from class names to lists of sentences: {cause}");
        let sentences = serde_json::from_str(&read_text(&path)?);
        Ok(Self { sentences: sentences.map_err(|cause| clip_core::Error::file(&path, malformed(cause)))?, path })
    }

    /// For each class, the mean of its sentences' unit features: `[classes, joint width]`.
    pub fn features(&self, clip: &Clip, classes: &Classes) -> Result<Tensor> {
        let mut loose_keys: HashMap<String, Vec<&String>> = HashMap::new();
        self.sentences.keys().for_each(|key| loose_keys.entry(loose(key)).or_default().push(key));
        let (mut texts, mut counts) = (Vec::<Text>::new(), Vec::new());
        for name in classes.spoken_names() {
            let refuse = |cause: String| clip_core::Error::file(&self.path, format!("class {name:?}: {cause}"));
            let sentences = match (self.sentences.get(&name), loose_keys.get(&loose(&name)).map(Vec::as_slice)) {
                (Some(exact), _) => exact,
                (None, Some([key])) => &self.sentences[*key],
                (None, Some(keys)) => Err(refuse(format!("it could be any of {keys:?}")))?,
                (None, None) => Err(refuse("it has no entry".into()))?,
            };
            let sentences = Vec::from_iter(sentences.iter().filter(|sentence| !sentence.trim().is_empty()));
            if sentences.is_empty() {
                Err(refuse("it has no sentences".into()))?;
            }
            counts.push(sentences.len() as i64);
            for sentence in sentences {
                let text = clip.tokenize(&Self::text(&name, sentence));
                texts.push(text.map_err(|cause| refuse(format!("\"{sentence:.40}\": {cause}")))?);
            }
        }
        let by_class = unit(&clip.frozen_text_features(&texts)).split_with_sizes(counts, 0);
        Ok(Tensor::stack(&Vec::from_iter(by_class.iter().map(|features| features.mean_dim(0, false, None))), 0))
    }
}
