use clip_core::{Cache, Crop, Images, Rng, Runtime};
use datasets::{Decoding, Sample, Source};

use crate::{Log, assert_refused, demo, tiny_clip, tiny_plan, untrained};

#[test]
fn a_bank_repeats_its_crops_and_fresh_crops_do_not() {
    let clip = tiny_clip();
    let losses = |bank| {
        let log = Log::of(&clip, "coop", &["epochs=4", "learning_rate=0", "warmup_rate=0", bank]);
        [0, 1, 2, 3].map(|step| (log.figure(step, "loss") * 1e4).round())
    };
    let (bank, fresh) = (losses("crop_bank=2"), losses("crop_bank=0"));
    assert!(bank[..2] == bank[2..] && bank[0] != bank[1] && fresh[..2] != fresh[2..], "{bank:?} {fresh:?}");
    assert_refused(
        untrained(&clip, "maple", &["crop_bank=2"]).unwrap().train(&demo().0, &mut ()),
        &["crop_bank", "maple"],
    );
}

#[test]
fn cached_features_follow_the_content_the_crop_and_the_backbone() {
    let folder = tempfile::tempdir().unwrap();
    let runtime = Runtime { cache: Cache::at(folder.path()), ..Runtime::default() };
    let [clip, other] =
        [0, 1].map(|seed| clip_core::RandomClip { seed, ..tiny_plan() }.build(runtime.clone()).unwrap());
    let entries = || std::fs::read_dir(runtime.cache.folder().unwrap()).unwrap().count();
    let write = |name: &str, index: usize| {
        let path = folder.path().join(name);
        demo().0.train[index].image.decode().unwrap().save(&path).unwrap();
        vec![Sample { image: Source::file(path, Decoding::Photo), label: 0 }]
    };
    let check = |clip: &clip_core::Clip, samples: &[Sample], expected_entries| {
        let plain = clip.per_image(samples, "", Images::frozen_features).unwrap();
        assert!(clip.encode_images(samples).unwrap().equal(&plain));
        assert_eq!(entries(), expected_entries);
    };
    check(&clip, &write("a.png", 0), 1);
    check(&clip, &write("renamed.png", 0), 1);
    check(&clip, &write("a.png", 1), 2);
    check(&other, &write("a.png", 1), 3);
    let cropped = |stream| {
        let crop = Crop::Random { min_area: 0.1, rng: Rng::new("crop", &[stream]) };
        clip.encode_crops(&[(write("a.png", 1).remove(0), crop)], "").unwrap()
    };
    assert!(cropped(0).equal(&cropped(0)) && !cropped(0).equal(&cropped(1)));
}
