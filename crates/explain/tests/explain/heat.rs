use std::collections::BTreeMap;

use clip_core::{Prompts, Rng, Runtime, unit};
use explain::{Detail, HeatMap};
use prompt_learners::{Learner, Method, Registry, Result, Scorer, Scores, Setup};
use tch::{Kind, Tensor};

use crate::plain::{Plain, PlainPrompts};
use crate::support::{demo, tiny_plan, untrained};
use crate::{answers, label};

/// Three quarters of the way up the tiny tower.
const BLOCK: usize = 6;
const PROMPTED_BLOCK: usize = 2;

fn tokens() -> Tensor {
    Rng::new("tokens", &[]).normal(&[3, 48], 1.0)
}

/// Zero-shot CLIP's classes against images with fixed prompts.
struct Prompted(Tensor);

impl Method for Prompted {
    const NAME: &'static str = "prompted";
    type Settings = prompt_learners::ContextSettings;

    fn new(_: Self::Settings, setup: &mut Setup) -> Result<Self> {
        Ok(Self(unit(&setup.clip.frozen_text_features(&setup.templated_texts()?))))
    }
}

impl Learner for Prompted {
    fn scorer(&self) -> Scorer<'_> {
        let prompts = Prompts::from_block(PROMPTED_BLOCK, [tokens()]);
        Box::new(move |images| Scores::new(&unit(&images.encode(&prompts).features), &self.0))
    }
}

#[test]
fn both_heat_maps_are_those_of_a_plain_pass() {
    let (data, plain) = (demo(), Plain::new(&tiny_plan()));
    let mut model = untrained(&Registry::default().with::<Prompted>(), "prompted", &[], &data);
    model.train(&data, &mut ()).unwrap();
    let clip = model.clip();
    let classes = unit(&clip.frozen_text_features(&model.classes().texts(clip, &data.template).unwrap()));
    let [mean, deviation] = [clip.preprocessing().mean, clip.preprocessing().deviation].map(|x| Tensor::from_slice(&x));

    for answer in answers(&model, &data, Detail::WithHeatMaps) {
        let view = answer.view.unwrap();
        let pixels =
            (Tensor::from_slice(&view.crop).view([32, 32, 3]).to_kind(Kind::Float) / 255.0 - &mean) / &deviation;
        let pixels = pixels.permute([2, 0, 1]).set_requires_grad(true);
        let check = |map: &HeatMap, tokens: BTreeMap<usize, Tensor>| {
            let (feature, _, inputs) = plain.image_pass(&pixels, &PlainPrompts { tokens, as_input: false });
            let logit = unit(&feature).dot(&classes.get(label(&data, &answer.label)));
            let gradient = &Tensor::run_backward(&[logit], &[&inputs[BLOCK]], false, false)[0];
            let heat = (gradient * &inputs[BLOCK]).relu().sum_dim_intlist(1, false, None).narrow(0, 1, 16);
            assert!(Tensor::from_slice(&map.heat).to_kind(Kind::Float).allclose(
                &(&heat / heat.max()),
                0.0,
                1e-3,
                false
            ));
        };
        check(&view.heat, BTreeMap::from([(PROMPTED_BLOCK, tokens())]));
        check(&view.zero_shot_heat, BTreeMap::new());
        assert_ne!(view.heat.heat, view.zero_shot_heat.heat);
    }
}

#[test]
fn watching_any_block_of_a_large_batch_changes_no_feature_and_gives_one_leaf() {
    let clip = tiny_plan().build(Runtime::default()).unwrap();
    let images = clip.normalised_images(&Rng::new("pixels", &[]).normal(&[210, 3, 32, 32], 1.0));
    let prompts = Prompts::from_block(PROMPTED_BLOCK, [tokens()]);
    let expected = images.encode(&prompts).features;
    for block in [0, PROMPTED_BLOCK, 7] {
        let watching = images.watching(block);
        let features = watching.encode(&prompts).features;
        assert!(features.allclose(&expected, 0.0, 1e-4, false));
        features.sum(None).backward();
        assert_eq!(Vec::from_iter(watching.into_watched().iter().map(|leaf| leaf.grad().size())), [[210, 16, 48]]);
    }
}
