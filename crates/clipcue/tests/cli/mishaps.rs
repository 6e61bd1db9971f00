//! Kills, full disks and shared caches must lose nothing.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::Sandbox;

const TRAIN: &str = "train photos --backbone tiny";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_photos("photos", &["cat", "dog"]);
    sandbox
}

fn same_files(sandbox: &Sandbox, a: &str, b: &str) -> bool {
    fs::read(sandbox.path(a)).unwrap() == fs::read(sandbox.path(b)).unwrap()
}

#[test]
fn killed_and_rerun_training_gives_the_same_file() {
    let sandbox = sandbox();
    let train = format!("{TRAIN} --method maple --set epochs=500 --set depth=2 -o");
    sandbox.stdout(&format!("{train} unbroken"));
    sandbox.stdout(&format!("{TRAIN} --method zero-shot -o model"));
    fs::copy(sandbox.path("model"), sandbox.path("earlier")).unwrap();

    let mut child = sandbox.command(&format!("{train} model")).stderr(Stdio::null()).spawn().unwrap();
    while !sandbox.path("model.checkpoint").exists() {
        assert!(child.try_wait().unwrap().is_none(), "it finished before its first checkpoint");
        std::thread::sleep(Duration::from_millis(37));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(same_files(&sandbox, "model", "earlier"));

    let rerun = sandbox.command(&format!("{train} model")).output().unwrap();
    assert!(String::from_utf8_lossy(&rerun.stderr).contains("Resuming after step"));
    assert!(same_files(&sandbox, "model", "unbroken") && !sandbox.path("model.checkpoint").exists());
}

#[test]
fn a_write_that_runs_out_of_room_leaves_the_old_model() {
    let sandbox = sandbox();
    sandbox.stdout(&format!("{TRAIN} --method zero-shot -o model"));
    fs::copy(sandbox.path("model"), sandbox.path("earlier")).unwrap();
    // A limit on file sizes fails a write part of the way through, as a full disk does.
    let limited = format!("trap '' XFSZ; ulimit -f 8; exec \"$0\" {TRAIN} --set epochs=1 -o model");
    let mut command = Command::new("sh");
    command
        .args(["-c", &limited, env!("CARGO_BIN_EXE_clipcue")])
        .current_dir(sandbox.path(""))
        .env("CLIPCUE_CACHE", "cache");
    sandbox.assert_command_refused(&mut command, &["model: cannot write"]);
    assert!(same_files(&sandbox, "model", "earlier"));
    assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 5, "tiny, photos, cache and the two models");
}

#[test]
fn an_unwritable_or_shared_cache_changes_no_result() {
    let sandbox = sandbox();
    fs::write(sandbox.path("no-folder"), "").unwrap();
    let start = |(model, cache): (&str, &str)| {
        let mut command = sandbox.command(&format!("{TRAIN} --method coop --set epochs=20 -o {model}"));
        command
            .env("CLIPCUE_CACHE", cache)
            .env("OMP_NUM_THREADS", "1")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    for together in [vec![("a", "shared"), ("b", "shared"), ("c", "no-folder")], vec![("d", "shared")]] {
        let children = Vec::from_iter(together.into_iter().map(start));
        children.into_iter().for_each(|mut child| assert!(child.wait().unwrap().success()));
    }
    assert!(["b", "c", "d"].iter().all(|other| same_files(&sandbox, "a", other)));
    assert!(fs::read_dir(sandbox.path("shared/tensors")).unwrap().count() > 1, "the crop bank is cached");
}

#[test]
fn a_wrong_output_and_a_lone_class_are_refused_before_training() {
    let sandbox = sandbox();
    sandbox.assert_refused(&format!("{TRAIN} -o photos/cat/0.png"), &["0.png", "not a clipcue model"]);
    sandbox.assert_refused(&format!("{TRAIN} -o tiny/open_clip_model.safetensors"), &["not a clipcue model"]);
    sandbox.assert_refused(&format!("{TRAIN} -o photos"), &["is a folder"]);
    sandbox.assert_refused(&format!("{TRAIN} -o photos/cat/0.png/model"), &["cannot be written"]);
    sandbox.write_photos("lone", &["cat"]);
    sandbox.assert_refused("train lone -o model", &["\"cat\"", "needs two"]);
}

#[test]
fn the_doctor_names_what_is_wrong_and_checks_the_rest() {
    let sandbox = Sandbox::new();
    assert!(sandbox.json("doctor --backbone tiny").iter().all(|line| line["ok"] == true));
    let output = sandbox.command("doctor --backbone tiny --device cuda:99").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(!output.status.success() && text.contains("FAILED device") && text.contains("ok     backbone"), "{text}");
    assert!(sandbox.stdout("completions bash").contains("--unknown-below"));
}
