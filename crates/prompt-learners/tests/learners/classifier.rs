use std::path::PathBuf;

use clip_core::Clip;
use prompt_learners::{Classifier, ClassifierOptions, Picture, Prediction, predictions};
use tempfile::TempDir;

use crate::{assert_refused, demo, runtime, tiny_plan, trained};

/// A folder with a backbone, a model and the base classes' first test images, and the model's own answers to them.
fn shipped(method: &str) -> (TempDir, Vec<PathBuf>, Vec<String>) {
    let (folder, data) = (tempfile::tempdir().unwrap(), demo().0.with_test_per_class(4));
    tiny_plan().write(folder.path()).unwrap();
    let model = trained(&Clip::load(folder.path().to_str().unwrap(), runtime()).unwrap(), method, &[]);
    model.save(&folder.path().join("model")).unwrap();
    let files = Vec::from_iter((0..data.test.len()).map(|index| folder.path().join(format!("{index}.png"))));
    data.test.iter().zip(&files).for_each(|(sample, file)| sample.image.decode().unwrap().save(file).unwrap());
    let labels = predictions(model.clip(), &[&*model.learner(model.classes()).unwrap()], &data.test, "").unwrap();
    (folder, files, labels[0].iter().map(|&label| data.classes[label].clone()).collect())
}

fn load(folder: &TempDir, options: ClassifierOptions) -> prompt_learners::Result<Classifier> {
    Classifier::load_with(folder.path().join("model"), options)
}

#[test]
fn eight_threads_get_the_answers_that_one_gets() {
    let (folder, files, labels) = shipped("ipl");
    let classifier = &load(&folder, ClassifierOptions { top: 3, ..ClassifierOptions::default() }).unwrap();
    let answers = || -> Vec<Prediction> {
        let pictures = || files.iter().cloned().map(Picture::Path);
        classifier
            .classify_all(pictures())
            .chain(pictures().map(|one| classifier.classify(one)))
            .map(Result::unwrap)
            .collect()
    };
    let alone = answers();
    assert!(alone.iter().zip(labels.iter().cycle()).all(|(answer, label)| answer.label() == Some(label)));
    std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(answers)).into_iter().for_each(|thread| assert_eq!(thread.join().unwrap(), alone));
    });
}

#[test]
fn paths_bytes_and_pixels_agree_and_a_bad_one_fails_alone() {
    let (folder, files, _) = shipped("cocoop");
    let classifier = load(&folder, ClassifierOptions::default()).unwrap();
    let rgb = demo().0.test[0].image.decode().unwrap().into_raw();
    let good = [
        Picture::Path(files[0].clone()),
        Picture::Bytes(std::fs::read(&files[0]).unwrap()),
        Picture::Pixels { width: 28, height: 28, rgb },
    ];
    let [path, bytes, pixels] = good.clone().map(|picture| classifier.classify(picture).unwrap());
    assert!(path == bytes && path == pixels);

    let bad = [
        Picture::Bytes(b"<html>".into()),
        Picture::Pixels { width: 2, height: 2, rgb: vec![0; 13] },
        Picture::Path("gone.jpg".into()),
    ];
    let mixed = classifier.classify_all(bad.into_iter().zip(good).flat_map(<[Picture; 2]>::from));
    for (answer, cause) in mixed.zip([Some("not a JPEG"), None, Some("12 bytes, not 13"), None, Some("gone.jpg"), None])
    {
        match cause {
            Some(cause) => assert_refused(answer, &[cause]),
            None => assert_eq!(answer.unwrap().label(), path.label()),
        }
    }
}

#[test]
fn a_choice_of_trained_names_keeps_their_cosines_and_new_names_need_a_method_that_can() {
    for method in ["mmrl", "linear-probe"] {
        let (folder, files, _) = shipped(method);
        let top = |classes: Option<&[&str]>| {
            let classes = classes.map(|names| names.iter().map(|&name| name.into()).collect());
            let classifier = load(&folder, ClassifierOptions { classes, top: 9, ..ClassifierOptions::default() })?;
            classifier.classify(Picture::Path(files[0].clone())).map(|prediction| prediction.top)
        };
        let (all, chosen) = (top(None).unwrap(), top(Some(&["Coat", "T-SHIRT", "coat"])).unwrap());
        assert_eq!((all.len(), chosen.len()), (5, 2));
        approx::assert_abs_diff_eq!(chosen[0].probability + chosen[1].probability, 1.0, epsilon = 1e-5);
        for candidate in chosen {
            let trained = all.iter().find(|other| other.label.eq_ignore_ascii_case(&candidate.label)).unwrap();
            approx::assert_abs_diff_eq!(candidate.cosine, trained.cosine, epsilon = 1e-6);
        }
        assert_eq!(top(Some(&["coat", "giraffe"])).is_ok(), method == "mmrl");
    }
}
