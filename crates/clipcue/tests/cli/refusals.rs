use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::Sandbox;

const RUN: &str = "run base-to-novel --backbone tiny --datasets eurosat --root data";
const NAMES: [&str; 4] = ["forest", "river", "lake", "road"];

#[test]
fn missing_data_is_named() {
    let sandbox = Sandbox::new();
    sandbox.assert_refused(RUN, &["data", "root"]);
    sandbox.assert_refused("run base-to-novel --datasets eurosat", &["eurosat", "root"]);
    sandbox.assert_refused("run base-to-novel --datasets eurosta", &["eurosta", "eurosat"]);
    sandbox.assert_refused("run base-to-novel", &["--datasets"]);

    sandbox.write_benchmark(NAMES);
    fs::write(sandbox.path("data/eurosat/2750/D/3.png"), "<html>").unwrap();
    sandbox.assert_refused(RUN, &["D/3.png"]);
    fs::remove_file(sandbox.path("data/eurosat/2750/D/3.png")).unwrap();
    sandbox.assert_refused(RUN, &["1 of 8", "missing", "D/3.png"]);
    fs::remove_file(sandbox.path("data/eurosat/split_zhou_EuroSAT.json")).unwrap();
    sandbox.assert_refused(RUN, &["split_zhou_EuroSAT.json", "https://"]);
}

#[test]
fn one_class_is_never_scored() {
    let sandbox = Sandbox::new();
    sandbox.write_photos("lone", &["cat"]);
    sandbox.assert_refused("run few-shot --datasets lone", &["lone", "needs two"]);
    sandbox.assert_refused("run cross-dataset --source demo --targets lone", &["lone", "needs two"]);
    assert!(!sandbox.command("data check --datasets lone").output().unwrap().status.success());
}

#[test]
fn a_benchmarks_folder_is_the_benchmark_and_not_class_folders() {
    let sandbox = Sandbox::new();
    sandbox.write_benchmark(NAMES);
    let run = |data: &str| sandbox.json(&format!("run few-shot --method zero-shot --backbone tiny --datasets {data}"));
    assert_eq!(run("data/eurosat/")[0]["recipe"], run("eurosat --root data")[0]["recipe"]);
}

#[test]
fn unknown_names_are_refused_with_the_known_ones() {
    let sandbox = Sandbox::new();
    sandbox.write_benchmark(NAMES);
    sandbox.assert_refused(&format!("{RUN} --method lpi"), &["lpi", "ipl", "mmrl"]);
    sandbox.assert_refused(&format!("{RUN} --set lamda=1"), &["lamda", "lambda"]);
    sandbox.assert_refused(&format!("{RUN} --config none.toml"), &["none.toml"]);
    sandbox.assert_refused(&format!("{RUN} --device cuda:99"), &["cuda:99"]);
    sandbox.assert_refused(&format!("{RUN} --seeds 1,1"), &["seed 1", "twice"]);
    sandbox.assert_refused("run base-to-new --datasets demo", &["base-to-novel"]);
}

#[test]
fn an_overlong_name_is_refused_even_among_the_novel_classes() {
    let sandbox = Sandbox::new();
    sandbox.write_benchmark(["forest", "river", "lake", &"long road ".repeat(40)]);
    sandbox.assert_refused(RUN, &["class \"long road", "88 tokens", "77"]);
}

#[test]
fn cut_off_weights_are_named() {
    let sandbox = Sandbox::new();
    sandbox.write_benchmark(NAMES);
    let weights = fs::File::options().write(true).open(sandbox.path("tiny/open_clip_model.safetensors"));
    weights.unwrap().set_len(100_000).unwrap();
    sandbox.assert_refused(RUN, &["open_clip_model.safetensors", "cut off"]);
}

#[test]
fn a_broken_download_says_what_to_do_and_leaves_nothing() {
    let hub = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", hub.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in hub.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let body = if request[0].starts_with("GET") { "the first few bytes" } else { "" };
            let headers = format!("ETag: \"abc\"\r\nX-Repo-Commit: {}\r\nConnection: close", "a".repeat(40));
            write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n{headers}\r\n\r\n{body}").unwrap();
        }
    });
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("run base-to-novel --datasets demo --backbone some/model");
    command.env("HF_ENDPOINT", address).env_remove("HF_HUB_OFFLINE");
    sandbox.assert_command_refused(&mut command, &["cannot download", "some/model", "run again"]);
    assert_eq!(fs::read_dir(sandbox.path("hub/hub/models--some--model/blobs")).unwrap().count(), 0);
}

#[test]
fn a_damaged_download_names_the_folder_to_delete() {
    let sandbox = Sandbox::new();
    let (repository, commit) = (sandbox.path("hub/hub/models--some--model"), "a".repeat(40));
    clip_core::write_atomically(&repository.join("refs/main"), commit.as_bytes()).unwrap();
    let config = repository.join("snapshots").join(&commit).join("open_clip_config.json");
    clip_core::write_atomically(&config, b"<html>Bad gateway").unwrap();
    let remedy = format!("delete {}\n", repository.display());
    sandbox
        .assert_refused("run base-to-novel --datasets demo --backbone some/model", &["open_clip_config.json", &remedy]);
}

#[test]
fn scores_that_would_mean_nothing_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write_photos("photos", &["cat", "dog", "bird"]);
    sandbox.assert_refused("run base-to-novel --datasets photos", &["3 classes", "takes 4"]);
    std::os::unix::fs::symlink("photos", sandbox.path("link")).unwrap();
    sandbox.assert_refused("run cross-dataset --source photos --targets link", &["link holds training images"]);
}
