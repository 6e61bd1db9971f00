//! Shared beginnings, frozen lower blocks, the trimmed last block, the folded QuickGELU, both kernels and the
//! allocator's settings must change no output and no gradient.

use std::collections::{BTreeMap, BTreeSet};

use clip_core::{Clip, Crop, Kernel, Precision, Prompts, RandomClip, Rng, Runtime, Text, Token, unit};
use datasets::{Dataset, Role, Sample};
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tch::Tensor;

use crate::plain::{Plain, PlainPrompts};

const SLOTS: usize = 3;

#[derive(Clone, Debug)]
struct Case {
    seed: usize,
    quick_gelu: bool,
    kernel: Kernel,
    blocks: BTreeSet<usize>,
    as_input: bool,
    has_variants: bool,
}

fn case(depth: usize) -> impl Strategy<Value = Case> {
    let kernel = prop_oneof![Just(Kernel::Blas), Just(Kernel::OneDnn)];
    (0..1000usize, any::<[bool; 3]>(), kernel, btree_set(0..depth, 1..4)).prop_map(
        |(seed, flags, kernel, mut blocks)| {
            let [quick_gelu, as_input, has_variants] = flags;
            blocks.extend(as_input.then_some(0));
            Case { seed, quick_gelu, kernel, blocks, as_input, has_variants }
        },
    )
}

/// Few distinct tokens, so that texts share beginnings of every length, and some are equal.
fn texts() -> impl Strategy<Value = Vec<Text>> {
    let token = prop_oneof![
        6 => (2..5u32).prop_map(Token::Word),
        1 => (2..4u32, 0..SLOTS).prop_map(|(word, slot)| Token::Overwritten { word, slot }),
        1 => (0..SLOTS).prop_map(|slot| Token::Inserted { slot }),
    ];
    (vec(token.clone(), 0..6), vec(vec(token, 0..7), 1..40)).prop_map(|(shared, own)| {
        let text =
            |own: &Vec<Token>| Text { tokens: [&[Token::Word(0)], &shared[..], own, &[Token::Word(1)]].concat() };
        own.iter().map(text).collect()
    })
}

impl Case {
    fn models(&self, grid: i64) -> (Clip, Plain) {
        clip_core::retain_freed_memory();
        let plan =
            RandomClip { seed: self.seed, quick_gelu: self.quick_gelu, grid, ..RandomClip::tiny(["cat", "dog"]) };
        (plan.build(Runtime { kernel: self.kernel, ..Runtime::default() }).unwrap(), Plain::new(&plan))
    }

    fn tokens(&self, variants: i64, width: i64, rng: &mut Rng) -> BTreeMap<usize, Tensor> {
        let shape = &[variants, SLOTS as i64, width][usize::from(!self.has_variants)..];
        self.blocks.iter().map(|&block| (block, rng.normal(shape, 0.5).set_requires_grad(true))).collect()
    }

    fn prompts(&self, tokens: &BTreeMap<usize, Tensor>) -> Prompts {
        tokens.iter().fold(Prompts::default(), |prompts, (&block, tokens)| match block {
            0 if self.as_input => Prompts::at_input(tokens.shallow_clone()),
            _ => prompts.and_from_block(block, [tokens.shallow_clone()]),
        })
    }

    fn plain_prompts(&self, tokens: &BTreeMap<usize, Tensor>, variant: i64) -> PlainPrompts {
        let own = |tokens: &Tensor| if self.has_variants { tokens.get(variant) } else { tokens.shallow_clone() };
        PlainPrompts { tokens: tokens.iter().map(|(&block, t)| (block, own(t))).collect(), as_input: self.as_input }
    }
}

fn no_prompts() -> PlainPrompts {
    PlainPrompts { tokens: BTreeMap::new(), as_input: false }
}

fn stack(rows: impl Iterator<Item = Tensor>) -> Tensor {
    Tensor::stack(&Vec::from_iter(rows), 0)
}

#[track_caller]
fn assert_close(fast: &Tensor, plain: &Tensor) {
    assert_eq!(fast.size(), plain.size());
    let [error, scale] = [fast - plain, plain.copy()].map(|x| x.abs().max().double_value(&[]));
    assert!(error <= 1e-4 * scale + 1e-6, "off by {error}, at a scale of {scale}");
}

#[track_caller]
fn assert_close_with_gradients(fast: &Tensor, plain: &Tensor, tokens: &BTreeMap<usize, Tensor>, rng: &mut Rng) {
    assert_close(fast, plain);
    let (probe, leaves) = (rng.normal(&plain.size(), 1.0), Vec::from_iter(tokens.values()));
    // Texts may have no slots, and every leaf must be in the graph.
    let untouched = || stack(leaves.iter().map(|leaf| leaf.sum(None))).sum(None) * 0.0;
    let gradients = |x: &Tensor| Tensor::run_backward(&[(x * &probe).sum(None) + untouched()], &leaves, false, false);
    gradients(fast).iter().zip(gradients(plain)).for_each(|(fast, plain)| assert_close(fast, &plain));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 50, ..ProptestConfig::default()
    })]

    #[test]
    fn prompted_texts_match_the_plain_pass(cases in [case(7), case(7)], texts in texts()) {
        let (clip, plain) = cases[0].models(4);
        let prepared = clip.texts(&texts);
        let mut rng = Rng::new("texts", &[cases[0].seed]);
        // The second pass meets whatever the first one cached.
        for case in &cases {
            let tokens = case.tokens(2, clip.sizes().text.width, &mut rng);
            let variant = |index| stack(texts.iter().map(|text| plain.text(text, &case.plain_prompts(&tokens, index))));
            let expected = if case.has_variants { stack((0..2).map(variant)) } else { variant(0) };
            assert_close_with_gradients(&prepared.encode(&case.prompts(&tokens)), &expected, &tokens, &mut rng);
        }
        assert_close(&prepared.frozen_features(), &stack(texts.iter().map(|text| plain.text(text, &no_prompts()))));
    }

    /// The large grid makes a CPU take the batch in parts.
    #[test]
    fn prompted_images_match_the_plain_pass(
        cases in [case(8), case(8)],
        (grid, count) in prop_oneof![9 => (1..6i64, 1..5i64), 1 => (Just(14), 18..21i64)],
    ) {
        let (clip, plain) = cases[0].models(grid);
        let mut rng = Rng::new("images", &[cases[0].seed]);
        let pixels = rng.normal(&[count, 3, grid * 8, grid * 8], 1.0);
        let images = clip.normalised_images(&pixels);
        let joined = |feature: &Tensor, slots: &Tensor| Tensor::cat(&[feature, &slots.flatten(-2, -1)], -1);
        for case in &cases {
            let tokens = case.tokens(count, clip.sizes().image.width, &mut rng);
            let expected = (0..count).map(|index| plain.image(&pixels.get(index), &case.plain_prompts(&tokens, index)));
            let expected = stack(expected.map(|(feature, slots)| joined(&feature, &slots)));
            let found = images.encode(&case.prompts(&tokens));
            assert_close_with_gradients(&joined(&found.features, &found.slots), &expected, &tokens, &mut rng);
        }
        let teacher = stack((0..count).map(|index| plain.image(&pixels.get(index), &no_prompts()).0));
        assert_close(&images.frozen_features(), &teacher);
    }

    /// The text's prompts come from the image's features, so one pass's gradient has to reach another.
    #[test]
    fn a_tape_of_any_size_gives_the_plain_gradients(case in case(7), texts in texts(), kilobytes in 0..600usize) {
        let (clip, plain) = case.models(3);
        let mut rng = Rng::new("tape", &[case.seed]);
        let (pixels, sizes) = (rng.normal(&[2, 3, 24, 24], 1.0), clip.sizes());
        let (image, text) = (case.tokens(2, sizes.image.width, &mut rng), case.tokens(2, sizes.text.width, &mut rng));
        let probe = rng.normal(&[texts.len() as i64, sizes.joint_width], 1.0);
        let leaves = Vec::from_iter(image.values().chain(text.values()));
        let shifted = |by: &Tensor| BTreeMap::from_iter(text.iter().map(|(&block, tokens)| (block, tokens + by.mean(None))));
        let loss = |images: &Tensor, classes: &Tensor| {
            leaves.iter().fold(images.square().mean(None) + (classes * &probe).sum(None), |loss, leaf| loss + leaf.sum(None) * 0.0)
        };

        let images = stack((0..2).map(|index| plain.image(&pixels.get(index), &case.plain_prompts(&image, index)).0));
        let variant = |index| stack(texts.iter().map(|text| plain.text(text, &case.plain_prompts(&shifted(&images), index))));
        let classes = stack((0..1 + i64::from(case.has_variants)).map(variant));
        let expected = Tensor::run_backward(&[loss(&images, &classes)], &leaves, false, false);

        let tape = clip.tape(1000 * kilobytes);
        let images = clip.normalised_images(&pixels).encode(&case.prompts(&image)).features;
        tape.backward(&loss(&images, &clip.texts(&texts).encode(&case.prompts(&shifted(&images)))));
        leaves.iter().zip(expected).for_each(|(leaf, expected)| assert_close(&leaf.grad(), &expected));
    }

    #[test]
    fn decoding_ahead_gives_the_batches_of_decoding_in_turn(seed in 0..1000usize, count in 1..40usize, size in 1..9usize) {
        let clip = RandomClip::tiny(["cat"]).build(Runtime::default()).unwrap();
        let samples = &Dataset::open("demo", None, Role::Source).unwrap().train[..count];
        let rng = |position| Rng::new("crop", &[seed, position]);
        let jobs = samples.iter().zip(0..).map(|(sample, at)| (sample.clone(), Crop::Random { min_area: 0.3, rng: rng(at) }));
        let ahead = Vec::from_iter(clip.batches(jobs, size).map(Result::unwrap));
        prop_assert_eq!(ahead.len(), count.div_ceil(size));
        for ((images, labels), (batch, start)) in ahead.iter().zip(samples.chunks(size).zip((0..).step_by(size))) {
            let crop = |(sample, at): (&Sample, usize)| clip.preprocessing().random_crop(&sample.image.decode().unwrap(), 0.3, &mut rng(at));
            let in_turn = clip.images(&Vec::from_iter(batch.iter().zip(start..).map(crop)));
            prop_assert!(images.frozen_state(0).equal(&in_turn.frozen_state(0)));
            prop_assert!(labels.iter().eq(batch.iter().map(|sample| &sample.label)));
        }
    }
}

#[test]
fn many_variants_give_what_each_gives_alone() {
    let (clip, mut rng) = (RandomClip::tiny(["cat"]).build(Runtime::default()).unwrap(), Rng::new("variants", &[]));
    // A context for each of 40 texts makes 161 rows, so 25 variants go through in three parts.
    let text = clip.tokenize("a a cat").unwrap();
    let texts = clip.texts(&Vec::from_iter((0..40).map(|class| text.clone().overwriting(class..class + 1))));
    let tokens = BTreeMap::from([(0, rng.normal(&[25, 40, 32], 0.5)), (1, rng.normal(&[40, 32], 0.5))]);
    let tokens = BTreeMap::from_iter(tokens.into_iter().map(|(block, tokens)| (block, tokens.set_requires_grad(true))));
    let encode =
        |first: Tensor| texts.encode(&Prompts::at_input(first).and_from_block(1, [tokens[&1].shallow_clone()]));
    let alone = stack(tokens[&0].unbind(0).into_iter().map(encode));
    assert_close_with_gradients(&encode(tokens[&0].shallow_clone()), &alone, &tokens, &mut rng);
}

#[test]
fn many_texts_give_what_few_give() {
    let (clip, mut rng) = (RandomClip::tiny(["cat"]).build(Runtime::default()).unwrap(), Rng::new("parts", &[]));
    // A context for each of 1,100 texts makes 4,401 rows, which go through in three parts.
    let text = clip.tokenize("a a cat").unwrap();
    let texts = Vec::from_iter((0..1100).map(|class| text.clone().overwriting(class..class + 1)));
    let tokens = BTreeMap::from([(0, rng.normal(&[2, 1100, 32], 0.5).set_requires_grad(true))]);
    let encode = |texts: &[Text]| clip.texts(texts).encode(&Prompts::at_input(tokens[&0].shallow_clone()));
    let few_at_a_time = Tensor::cat(&Vec::from_iter(texts.chunks(100).map(encode)), 1);
    assert_close_with_gradients(&encode(&texts), &few_at_a_time, &tokens, &mut rng);
}

#[test]
fn a_large_photo_gives_the_same_crops_whether_or_not_it_was_decoded_before() {
    let (clip, folder) = (RandomClip::tiny(["cat"]).build(Runtime::default()).unwrap(), tempfile::tempdir().unwrap());
    let photos = [3, 7].map(|stripe| {
        let path = folder.path().join(format!("{stripe}.png"));
        image::RgbImage::from_fn(400, 300, |x, y| image::Rgb([x, y, x * stripe].map(|v| v as u8))).save(&path).unwrap();
        Sample { image: datasets::Source::file(path, datasets::Decoding::Photo), label: 0 }
    });
    let job = |at: usize| (photos[at % 2].clone(), Crop::Random { min_area: 0.5, rng: Rng::new("crop", &[at]) });
    let states = |from: usize| clip.batches((from..6).map(job), 2).last().unwrap().unwrap().0.frozen_state(0);
    assert!(states(0).equal(&states(4)));
}

#[test]
fn half_precision_keeps_features_close_and_gradients_in_fp32() {
    let pixels = Rng::new("pixels", &[]).normal(&[2, 3, 32, 32], 1.0);
    let outputs = |precision| {
        let clip = RandomClip::tiny(["cat"]).build(Runtime { precision, ..Runtime::default() }).unwrap();
        let tokens = |width| Rng::new("tokens", &[]).normal(&[2, width], 0.5).set_requires_grad(true);
        let (image, text) = (tokens(48), tokens(32));
        let features =
            clip.normalised_images(&pixels).encode(&Prompts::from_block(2, [image.shallow_clone()])).features;
        let texts = clip.texts(&[clip.tokenize("a cat").unwrap().inserting(0..2)]);
        let classes = texts.encode(&Prompts::from_block(2, [text.shallow_clone()]));
        features.matmul(&classes.tr()).sum(None).backward();
        [features, classes, image.grad(), text.grad()].map(|output| unit(&output.flatten(0, -1)))
    };
    for precision in [Precision::Bf16, Precision::Fp16] {
        for (half, exact) in outputs(precision).iter().zip(outputs(Precision::Fp32)) {
            assert!(half.dot(&exact).double_value(&[]) > 0.995, "{precision}");
        }
    }
}
