use clip_core::{Clip, Result, unit};
use datasets::Sample;
use tch::Tensor;

use crate::{ConceptSource, Dictionary, Signal, Vocabulary, lasso};

const WORDS_PER_REPORT: usize = 500;

/// A vocabulary's centred embeddings under one CLIP.
pub struct Splice {
    vocabulary: Vocabulary,
    /// Unit rows, `[entries, joint width]`.
    directions: Tensor,
    /// The mean unit embedding of the entries, which also centres other texts.
    text_mean: Tensor,
}

impl Splice {
    /// Embeds each bare entry, or reads the embeddings from the runtime's cache.
    pub fn new(clip: &Clip, vocabulary: Vocabulary) -> Result<Self> {
        let (runtime, texts) = (clip.runtime(), vocabulary.tokenize(clip)?);
        let ids = Vec::from_iter(texts.iter().flat_map(|text| &text.tokens).filter_map(|token| token.word()));
        let key = format!("words {} {ids:?}", clip.arithmetic());
        let embed = || {
            let mut task = runtime.task("Embedding the word list (once)", texts.len());
            let parts = texts.chunks(WORDS_PER_REPORT).map(|part| {
                let features = clip.frozen_text_features(part);
                task.advance(part.len(), "");
                features
            });
            Tensor::cat(&Vec::from_iter(parts), 0)
        };
        let shape = [texts.len() as i64, clip.sizes().joint_width];
        let embeddings = unit(&runtime.cache.tensor(&key, &shape, embed).to_device(clip.device()));
        let text_mean = embeddings.mean_dim(0, false, None);
        Ok(Self { vocabulary, directions: unit(&(embeddings - &text_mean)), text_mean })
    }

    /// The entries' names.
    pub fn words(&self) -> &[String] {
        self.vocabulary.entries()
    }

    /// Their centred unit directions, `[entries, joint width]`.
    pub fn directions(&self) -> &Tensor {
        &self.directions
    }

    /// The `size` concepts with the highest mean lasso weight, or all if there are fewer.
    ///
    /// `images` and `texts` are CLIP features, one a row; the images are centred on their own mean. `sparsity` is
    /// the lasso's λ. Both modalities use the same directions, so the unified signal adds their means.
    pub fn dictionary(
        &self,
        images: &Tensor,
        texts: &Tensor,
        signal: Signal,
        size: usize,
        sparsity: f64,
    ) -> Dictionary {
        let mut activations = vec![0.0; self.vocabulary.entries().len()];
        let mut add = |features: &Tensor, mean: &Tensor| {
            let solutions = lasso::solve(&self.directions, &unit(&(unit(features) - mean)), sparsity);
            for &(concept, weight) in solutions.iter().flatten() {
                activations[concept] += weight / solutions.len() as f64;
            }
        };
        if signal != Signal::Text {
            add(images, &unit(images).mean_dim(0, false, None));
        }
        if signal != Signal::Vision {
            add(texts, &self.text_mean);
        }
        Dictionary::top(size, &activations, self.vocabulary.entries(), &self.directions)
    }
}

/// SpLiCE as a [`ConceptSource`].
pub struct SpliceSource {
    clip: Clip,
    splice: Splice,
    sparsity: f64,
}

impl SpliceSource {
    /// `sparsity` is the lasso's λ.
    pub fn new(clip: &Clip, vocabulary: Vocabulary, sparsity: f64) -> Result<Self> {
        Ok(Self { clip: clip.clone(), splice: Splice::new(clip, vocabulary)?, sparsity })
    }
}

impl ConceptSource for SpliceSource {
    fn dictionary(&self, images: &[Sample], prompts: &[String], signal: Signal, size: usize) -> Result<Dictionary> {
        let (images, texts) = (self.clip.encode_images(images)?, self.clip.encode_texts(prompts)?);
        Ok(self.splice.dictionary(&images, &texts, signal, size, self.sparsity))
    }
}
