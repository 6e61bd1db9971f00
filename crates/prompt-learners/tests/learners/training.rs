use prompt_learners::{Model, Registry};

use crate::{Log, assert_refused, demo, same_tensors, tiny_clip, trained, untrained};

#[test]
fn the_log_shows_each_step_with_the_rate_that_it_applied() {
    let log = Log::of(&tiny_clip(), "mmrl", &["epochs=3"]);
    let steps = Vec::from_iter(log.0.iter().map(|record| (record.step, record.epoch, (record.rate * 1e5).round())));
    // Ten images in batches of four make two steps: the last two images are dropped.
    assert_eq!(steps, [(1, 1, 1.0), (2, 1, 1.0), (3, 2, 100.0), (4, 2, 100.0), (5, 3, 75.0), (6, 3, 75.0)]);
}

#[test]
fn fewer_images_than_a_batch_make_one_step_an_epoch() {
    assert_eq!(Log::of(&tiny_clip(), "mmrl", &["batch=32"]).0.len(), 2);
}

#[test]
fn training_lowers_the_loss_of_every_trainable_method() {
    let clip = tiny_clip();
    let settings = ["epochs=60", "batch=10", "min_crop_area=1", "optimizer=adamw", "learning_rate=0.01"];
    for method in Registry::default().names() {
        let trainable = untrained(&clip, method, &[]).unwrap().tensors().values().any(|tensor| tensor.requires_grad());
        let log = Log::of(&clip, method, &settings);
        assert_eq!(log.0.len(), if trainable { 60 } else { 0 }, "{method}");
        assert!(
            !trainable || log.figure(59, "loss") < 0.8 * log.figure(0, "loss"),
            "{method}: {:?} {:?}",
            log.0[0],
            log.0[59]
        );
    }
}

#[test]
fn a_seed_decides_the_weights() {
    let clip = tiny_clip();
    for method in Registry::default().names() {
        assert!(same_tensors(&trained(&clip, method, &[]), &trained(&clip, method, &[])), "{method}");
    }
    let first = trained(&clip, "mmrl", &[]);
    let mut second = Model::new(&clip, first.recipe().clone(), &demo().0, 2).unwrap();
    second.train(&demo().0, &mut ()).unwrap();
    assert!(!same_tensors(&first, &second));
}

#[test]
fn a_kept_epoch_is_the_model_as_it_was_then() {
    let clip = tiny_clip();
    let mut model = untrained(&clip, "mmrl", &["keep_epoch=1"]).unwrap();
    let kept = model.train(&demo().0, &mut ()).unwrap().unwrap();
    assert!(same_tensors(&kept, &trained(&clip, "mmrl", &["epochs=1"])));
    assert!(!same_tensors(&kept, &model));
}

#[test]
fn a_loss_that_is_not_finite_stops_the_run_and_names_the_step() {
    let settings = ["optimizer=sgd", "learning_rate=1e6", "weight_decay=1e6", "warmup_epochs=0", "epochs=9"];
    assert_refused(untrained(&tiny_clip(), "mmrl", &settings).unwrap().train(&demo().0, &mut ()), &["NaN at step"]);
}

#[test]
fn a_model_trains_only_on_its_own_classes() {
    assert_refused(untrained(&tiny_clip(), "mmrl", &[]).unwrap().train(&demo().1, &mut ()), &["model's classes"]);
}
