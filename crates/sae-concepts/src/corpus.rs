//! What an autoencoder is trained on.

use std::path::Path;

use clip_core::{Clip, Crop, Error, Result, Rng, read_text};
use datasets::Sample;
use tch::Tensor;

use crate::sae_source::IMAGES_AT_ONCE;
use crate::spill::Spill;
use crate::{Training, Vocabulary};

/// The words take turns with these. They are among those that CLIP's authors wrote for ImageNet.
const TEMPLATES: [&str; 6] = [
    "a photo of a {}.",
    "a photo of the {}.",
    "a close-up photo of a {}.",
    "a drawing of a {}.",
    "a bad photo of the {}.",
    "art of the {}.",
];
const TEXTS_AT_ONCE: usize = 512;

/// Images, and for VL-SAE texts. The two need not be paired.
#[derive(Clone, Debug, Default)]
pub struct Corpus {
    /// Their labels are ignored.
    pub images: Vec<Sample>,
    /// Each must fit the text tower.
    pub texts: Vec<String>,
}

/// Names that the texts must not give away, such as a dataset's novel classes.
#[derive(Clone, Debug, Default)]
pub struct LeftOut(Vec<Vec<String>>);

impl LeftOut {
    /// Case, punctuation and English plural endings do not count.
    pub fn new(names: &[String]) -> Self {
        Self(names.iter().map(|name| stems(name)).filter(|name| !name.is_empty()).collect())
    }

    /// Whether `text` holds a name, is a part of one ("lake" of "Sea or Lake"), or is one run together.
    pub fn covers(&self, text: &str) -> bool {
        let holds = |whole: &[String], part: &[String]| whole.windows(part.len().max(1)).any(|run| run == part);
        let text = stems(text);
        self.0.iter().any(|name| holds(&text, name) || holds(name, &text) || name.concat() == text.concat())
    }
}

fn stems(text: &str) -> Vec<String> {
    let stem = |word: &str| match word.strip_suffix("ies") {
        Some(start) => format!("{start}y"),
        None => word.trim_end_matches(['s', 'e']).to_owned(),
    };
    text.to_lowercase().split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(stem).collect()
}

/// The lines of a UTF-8 file that are not blank. There must be some.
pub fn read_lines(path: &Path) -> Result<Vec<String>> {
    let lines = Vec::from_iter(read_text(path)?.lines().map(str::trim).filter(|line| !line.is_empty()).map(Into::into));
    if lines.is_empty() { Err(Error::file(path, "it has no text; expected one entry a line")) } else { Ok(lines) }
}

impl Corpus {
    /// Adds the texts of a file with one a line. Each must fit the text tower of `clip`.
    pub fn add_texts(&mut self, path: &Path, left_out: &LeftOut, clip: &Clip) -> Result<()> {
        for text in read_lines(path)?.into_iter().filter(|text| !left_out.covers(text)) {
            clip.tokenize(&text).map_err(|cause| Error::file(path, format!("line \"{text:.60}\": {cause}")))?;
            self.texts.push(text);
        }
        Ok(())
    }

    /// Adds one templated sentence for each entry of `vocabulary`.
    pub fn add_words(&mut self, vocabulary: &Vocabulary, left_out: &LeftOut) {
        let words = vocabulary.entries().iter().filter(|word| !left_out.covers(word));
        self.texts.extend(words.zip(TEMPLATES.iter().cycle()).map(|(word, template)| template.replace("{}", word)));
    }

    /// The autoencoder's inputs from random crops of the images.
    pub(crate) fn image_rows(&self, clip: &Clip, training: &Training, width: i64) -> Result<Spill> {
        let Training { architecture, crops, min_crop_area: min_area, tokens_per_crop, seed, .. } = *training;
        let jobs = (0..crops).flat_map(|_| &self.images).enumerate().map(|(position, sample)| {
            (sample.clone(), Crop::Random { min_area, rng: Rng::new("concept crop", &[seed, position]) })
        });
        let (mut spill, mut rng) = (Spill::new(width)?, Rng::new("concept tokens", &[seed]));
        let mut task = clip.runtime().task("Encoding crops", crops * self.images.len());
        for batch in clip.batches(jobs, IMAGES_AT_ONCE) {
            for tokens in architecture.inputs(&batch?.0).unbind(0) {
                let mut kept = Vec::from_iter(0..tokens.size()[0]);
                rng.shuffle(&mut kept);
                kept.truncate(tokens_per_crop.unwrap_or(usize::MAX));
                spill.append(&tokens.index_select(0, &Tensor::from_slice(&kept).to_device(clip.device())))?;
                task.advance(1, "");
            }
        }
        Ok(spill)
    }

    pub(crate) fn text_rows(&self, clip: &Clip) -> Result<Spill> {
        // The tower computes what a batch's texts begin with only once.
        let mut texts = Vec::from_iter(&self.texts);
        texts.sort();
        let mut spill = Spill::new(clip.sizes().joint_width)?;
        let mut task = clip.runtime().task("Encoding texts", texts.len());
        for part in texts.chunks(TEXTS_AT_ONCE) {
            spill.append(&clip.encode_texts(part)?)?;
            task.advance(part.len(), "");
        }
        Ok(spill)
    }
}
