use std::path::{Path, PathBuf};
use std::time::Duration;

use prompt_learners::{Error, Model, Observer, Registry, Result, StepRecord};

use crate::{demo, same_tensors, tiny_clip, untrained};

/// Two steps an epoch.
const SETTINGS: [&str; 3] = ["epochs=3", "batch=5", "keep_epoch=1"];

struct Run {
    checkpoint: PathBuf,
    /// Makes a checkpoint fall due in the middle of the second epoch, and fails at that epoch's end.
    breaks: bool,
    log: Vec<StepRecord>,
}

impl Observer for Run {
    fn checkpoint(&self) -> Option<PathBuf> {
        Some(self.checkpoint.clone())
    }

    fn step(&mut self, record: &StepRecord) {
        self.log.push(record.clone());
        if self.breaks && record.step == 2 {
            std::thread::sleep(Duration::from_millis(1050));
        }
    }

    fn epoch(&mut self) -> Result<()> {
        if self.breaks && self.log.len() == 4 { Err(Error::Unsuitable("broken off".into())) } else { Ok(()) }
    }
}

fn train(mut model: Model, checkpoint: &Path, breaks: bool) -> (Result<[Model; 2]>, Vec<StepRecord>) {
    let mut run = Run { checkpoint: checkpoint.into(), breaks, log: Vec::new() };
    (model.train(&demo().0, &mut run).map(|kept| [model, kept.unwrap()]), run.log)
}

#[test]
fn every_method_resumes_to_the_weights_of_an_unbroken_run() {
    let (clip, folder) = (tiny_clip(), tempfile::tempdir().unwrap());
    let trainable =
        |method: &&str| untrained(&clip, method, &[]).unwrap().tensors().values().any(|t| t.requires_grad());
    let swapping = ["doprompt-maple", "mask=false", "resample=false"];
    let methods = Registry::default().names().into_iter().filter(trainable).map(|method| vec![method]);
    for (index, case) in methods.chain([swapping.to_vec(), vec!["coop", "crop_bank=2"]]).enumerate() {
        let fresh = || untrained(&clip, case[0], &[&SETTINGS, &case[1..]].concat()).unwrap();
        let [checkpoint, unused] = ["broken", "unbroken"].map(|name| folder.path().join(format!("{name}-{index}")));
        let (broken, first_log) = train(fresh(), &checkpoint, true);
        assert!(broken.is_err());
        let (resumed, log) = train(fresh(), &checkpoint, false);
        assert_eq!((log.len(), log[0].seconds), (6, first_log[0].seconds), "{case:?} did not resume");
        let unbroken = train(fresh(), &unused, false).0.unwrap();
        assert!(resumed.unwrap().iter().zip(&unbroken).all(|(a, b)| same_tensors(a, b)), "{case:?}");
    }
}

#[test]
fn another_runs_checkpoint_and_a_damaged_one_are_passed_over() {
    let (clip, folder) = (tiny_clip(), tempfile::tempdir().unwrap());
    let checkpoint = folder.path().join("checkpoint");
    let fresh = |rate| untrained(&clip, "coop", &[&SETTINGS[..], &[rate]].concat()).unwrap();
    let last = |rate, checkpoint: &Path| train(fresh(rate), checkpoint, false).0.unwrap().into_iter().next().unwrap();
    assert!(train(fresh("learning_rate=0.1"), &checkpoint, true).0.is_err());
    let expected = last("learning_rate=0.2", &folder.path().join("none"));
    assert!(same_tensors(&last("learning_rate=0.2", &checkpoint), &expected));
    std::fs::write(&checkpoint, "cut off").unwrap();
    assert!(same_tensors(&last("learning_rate=0.2", &checkpoint), &expected));
}
