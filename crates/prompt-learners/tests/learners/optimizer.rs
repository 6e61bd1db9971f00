use std::collections::BTreeMap;

use clip_core::{Rng, TensorFile};
use prompt_learners::{Algorithm, Optimizer, Training};
use tch::nn::{self, OptimizerConfig};
use tch::{Device, Tensor};

const DECAY: f64 = 0.05;

fn start() -> Tensor {
    Rng::new("weights", &[]).normal(&[4, 5], 1.0)
}

fn loss(weights: &Tensor, step: usize) -> Tensor {
    (weights.sin() * Rng::new("data", &[step]).normal(&[4, 5], 1.0)).sum(None)
}

fn rate(step: usize) -> f64 {
    0.1 / (1 + step) as f64
}

fn optimizer(algorithm: Algorithm, weights: &Tensor) -> Optimizer {
    Optimizer::new(algorithm, DECAY, &BTreeMap::from([("weights".to_owned(), weights.shallow_clone())]))
}

fn descend(optimizer: &mut Optimizer, weights: &Tensor, steps: std::ops::Range<usize>) {
    for step in steps {
        loss(weights, step).backward();
        optimizer.step(rate(step));
    }
}

#[test]
fn steps_equal_libtorchs() {
    for algorithm in [Algorithm::Sgd, Algorithm::AdamW] {
        let store = nn::VarStore::new(Device::Cpu);
        let theirs = store.root().var_copy("weights", &start());
        let mut reference = match algorithm {
            Algorithm::Sgd => nn::sgd(0.9, 0.0, DECAY, false).build(&store, 0.0).unwrap(),
            Algorithm::AdamW => nn::adamw(0.9, 0.999, DECAY).build(&store, 0.0).unwrap(),
        };
        for step in 0..20 {
            reference.set_lr(rate(step));
            reference.backward_step(&loss(&theirs, step));
        }
        let ours = start().set_requires_grad(true);
        descend(&mut optimizer(algorithm, &ours), &ours, 0..20);
        assert!(ours.allclose(&theirs, 1e-5, 1e-6, false), "{algorithm:?}");
    }
}

#[test]
fn a_restored_optimizer_goes_on_as_if_never_stopped() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.safetensors");
    for algorithm in [Algorithm::Sgd, Algorithm::AdamW] {
        let unbroken = start().set_requires_grad(true);
        let mut first = optimizer(algorithm, &unbroken);
        descend(&mut first, &unbroken, 0..3);
        TensorFile::write(&path, &first.state(), "").unwrap();
        let resumed = unbroken.detach().copy().set_requires_grad(true);
        descend(&mut first, &unbroken, 3..6);

        let mut second = optimizer(algorithm, &resumed);
        let mut saved = TensorFile::read(&path).unwrap();
        second.state().iter_mut().for_each(|(name, moment)| moment.copy_(&saved.take(name, &[4, 5]).unwrap()));
        second.resume_after(3);
        descend(&mut second, &resumed, 3..6);
        assert!(resumed.equal(&unbroken), "{algorithm:?}");
    }
}

/// The values are those of Dassl's scheduler.
#[test]
fn the_schedule_is_the_fields() {
    let ten_epochs = Training { epochs: 10, learning_rate: 0.0035, ..Training::default() };
    let expected = [
        1e-5,
        3.5e-3,
        3.4143489e-3,
        3.16577974e-3,
        2.77862419e-3,
        2.29077974e-3,
        1.75e-3,
        1.20922026e-3,
        7.21375808e-4,
        3.3422026e-4,
    ];
    for (epoch, rate) in expected.into_iter().enumerate() {
        approx::assert_relative_eq!(ten_epochs.rate(epoch), rate, max_relative = 1e-8);
    }
    approx::assert_relative_eq!(
        Training { epochs: 100, ..Training::default() }.rate(99),
        1.97327157e-6,
        max_relative = 1e-8
    );
    assert_eq!(Training { epochs: 1, warmup_epochs: 0, ..Training::default() }.rate(0), 0.002);
}
