use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::Sandbox;

const KEY: &str = "sk-made/up-for-this-test";
const SENTENCE: &str = "It is a green field.";

#[derive(Clone)]
struct Request {
    /// The request line and the headers.
    head: String,
    body: Value,
}

impl Request {
    fn read(stream: &TcpStream) -> Self {
        let mut reader = BufReader::new(stream);
        let lines = reader.by_ref().lines().map(Result::unwrap);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        Self { body: serde_json::from_reader(reader.take(length.parse().unwrap())).unwrap(), head }
    }

    fn question(&self) -> &str {
        self.body["messages"][1]["content"].as_str().unwrap()
    }
}

/// A chat server on 127.0.0.1 that records what it is asked.
struct Server {
    url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// `script` gives the response to each request by its number, or None to leave the client waiting.
    fn start(script: impl Fn(usize) -> Option<String> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}/v1", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = Arc::clone(&server.requests);
        std::thread::spawn(move || {
            let mut waiting = Vec::new();
            for (number, mut stream) in listener.incoming().flatten().enumerate() {
                let request = Request::read(&stream);
                requests.lock().unwrap().push(request);
                match script(number) {
                    Some(response) => drop(stream.write_all(response.as_bytes())),
                    None => waiting.push(stream),
                }
            }
        });
        server
    }

    fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// The arguments that describe `dataset` into `out/d.json`.
    fn describe(&self, dataset: &str) -> String {
        format!("describe {dataset} -o out/d.json --backbone tiny --model small --endpoint {}", self.url)
    }
}

/// `status` may be followed by more headers.
fn respond(status: &str, body: &str) -> Option<String> {
    Some(format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len()))
}

fn say(text: &str) -> Option<String> {
    respond("200 OK", &json!({"choices": [{"message": {"content": text}}]}).to_string())
}

/// Its folder `photos` has the one class `meadow`.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_photos("photos", &["meadow"]);
    sandbox
}

fn written(sandbox: &Sandbox) -> Value {
    serde_json::from_slice(&fs::read(sandbox.path("out/d.json")).unwrap()).unwrap()
}

fn files_written(sandbox: &Sandbox) -> Vec<String> {
    let files = fs::read_dir(sandbox.path("out")).unwrap();
    files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect()
}

/// Whether it succeeded, and all that it printed.
fn run(command: &mut Command) -> (bool, String) {
    let output = command.output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn each_name_gets_five_questions_and_loses_its_odd_answer() {
    let (sandbox, server) =
        (Sandbox::new(), Server::start(|n| say(if n % 5 == n / 5 { "Purple engine" } else { SENTENCE })));
    sandbox.write_benchmark(["Sea_Lake", "River", "Sea Lake", "road"]);
    let lines = sandbox.json(&server.describe("eurosat --root data"));

    let four = [SENTENCE; 4];
    assert_eq!(written(&sandbox).to_string(), json!({"Sea Lake": four, "River": four, "road": four}).to_string());
    assert_eq!((lines.len(), &lines[1]), (3, &json!({"class": "River", "descriptions": four})));
    assert_eq!(files_written(&sandbox).len(), 1);
    let requests = server.requests();
    assert_eq!(std::collections::HashSet::<_>::from_iter(requests.iter().map(Request::question)).len(), 15);
    let Request { head, body } = &requests[0];
    assert!(head.starts_with("POST /v1/chat/completions ") && !head.contains("authorization"), "{head}");
    assert_eq!((&body["model"], &body["temperature"]), (&json!("small"), &json!(0.3)));
    assert!(["Sea Lake", "satellite"].iter().all(|part| requests[0].question().contains(part)));
}

#[test]
fn rate_limits_time_outs_and_unusable_replies_are_tried_again() {
    let server = Server::start(|n| match n {
        0 => respond("429 Too Many Requests\r\nRetry-After: 0.05", ""),
        1 => respond("503 Service Unavailable\r\nRetry-After: 0", ""),
        2 => say(" \n"),
        3 => say(&"long ".repeat(72)),
        4 => None,
        _ => say(&format!("\n\"{SENTENCE} And {}\"", "more ".repeat(80))),
    });
    let sandbox = sandbox();
    let (succeeded, printed) = run(&mut sandbox.command(&server.describe("photos --timeout 1")));
    assert!(succeeded && ["429", "in 50ms", "503", "--timeout"].iter().all(|part| printed.contains(part)), "{printed}");
    assert_eq!(written(&sandbox), json!({"meadow": vec![SENTENCE; 4]}));
}

#[test]
fn trying_again_is_bounded_and_lasting_failures_end_at_once() {
    let sandbox = sandbox();
    let elsewhere = Server::start(|_| say(SENTENCE));
    for (response, requests, message) in [
        (respond("429 Too Many Requests\r\nRetry-After: 0", ""), 3, "--retries 2"),
        (say(""), 4, "empty"),
        (say(&"long ".repeat(80)), 4, "at most 77"),
        (respond("401 Unauthorized", ""), 1, "OPENAI_API_KEY"),
        (respond("404 Not Found", r#"{"error": {"message": "no such model"}}"#), 1, "(no such model)"),
        (respond("200 OK", "<html>"), 1, "no chat completion"),
        (respond(&format!("302 Found\r\nLocation: {}", elsewhere.url), ""), 1, "Redirects"),
    ] {
        let server = Server::start(move |_| response.clone());
        sandbox.assert_refused(&server.describe("photos --retries 2"), &["meadow", message]);
        assert_eq!((server.requests().len(), files_written(&sandbox).len()), (requests, 0), "{message}");
    }
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_failed_run_keeps_the_old_file_and_only_the_same_questions_resume() {
    let sandbox = sandbox();
    fs::create_dir(sandbox.path("out")).unwrap();
    fs::write(sandbox.path("out/d.json"), "[1]").unwrap();
    let failing = Server::start(|n| if n < 3 { say(SENTENCE) } else { respond("400 Bad Request", "") });
    sandbox.assert_refused(&failing.describe("photos"), &["400", "d.json.progress"]);
    assert_eq!(written(&sandbox), json!([1]));

    sandbox.assert_refused(&failing.describe("photos").replace("small", "large"), &["400"]);
    sandbox.assert_refused(&failing.describe("photos --instance wet-{} --category places"), &["400"]);
    let requests = failing.requests();
    assert_eq!(requests[4].question(), requests[0].question());
    assert!(requests[5].question().starts_with("Describe the appearance of wet-meadow, as one of many places."));

    let mut progress = fs::File::options().append(true).open(sandbox.path("out/d.json.progress")).unwrap();
    progress.write_all(b"{\"request\": {\"mo").unwrap();
    let working = Server::start(|_| say(SENTENCE));
    sandbox.stdout(&working.describe("photos"));
    assert_eq!((working.requests().len(), files_written(&sandbox).len()), (2, 1));
    assert_eq!(written(&sandbox), json!({"meadow": vec![SENTENCE; 4]}));
}

#[test]
fn credentials_are_sent_but_never_shown_or_stored() {
    const TOKEN: &str = "token-in-the-query";
    let server = Server::start(|n| match n {
        0 => say(&format!("Your key is {KEY}.")),
        1 => say(SENTENCE),
        2 => respond("500 Oops\r\nRetry-After: 0", &format!("{TOKEN} {}{KEY}", "x".repeat(275))),
        _ => respond("401 Unauthorized", &json!({"detail": KEY}).to_string().replace('/', "\\/")),
    });
    let sandbox = sandbox();
    let mut command = sandbox.command(&format!("{}?key={TOKEN}", server.describe("photos")));
    let (succeeded, printed) = run(command.env("OPENAI_API_KEY", KEY));
    assert!(!succeeded && printed.contains("401") && printed.contains("[hidden]"), "{printed}");
    let head = &server.requests()[0].head;
    assert!(head.contains(&format!("authorization: Bearer {KEY}")), "{head}");
    assert!(head.starts_with(&format!("POST /v1/chat/completions?key={TOKEN} ")), "{head}");

    let (succeeded, refusal) =
        run(&mut sandbox.command(&server.describe("photos").replace("//", &format!("//me:{KEY}@"))));
    assert!(!succeeded && refusal.contains("password"), "{refusal}");
    let files = files_written(&sandbox).concat();
    assert!(files.contains(SENTENCE));
    for text in [printed, refusal, files] {
        assert!(!text.contains(&KEY[..7]) && !text.contains(TOKEN), "{text}");
    }
}

#[test]
fn mistakes_are_found_before_the_first_request() {
    let (sandbox, server) = (sandbox(), Server::start(|_| say(SENTENCE)));
    let describe = server.describe("photos");
    sandbox.assert_refused("describe photos -o d.json", &["--endpoint", "--model"]);
    sandbox.assert_refused(&describe.replace("tiny", "tinny"), &["tinny"]);
    sandbox.assert_refused(&describe.replace("http://", ""), &["--endpoint", "http"]);
    sandbox.assert_refused(&describe.replace("out/d.json", "photos"), &["photos is a folder"]);
    sandbox.assert_refused(&describe.replace("out/", "photos/meadow/0.png/"), &["cannot write"]);
    sandbox.assert_refused(&format!("{describe} --instance leaf"), &["--instance", "{}"]);
    sandbox.assert_refused(&format!("{describe} --temperature nan"), &["--temperature"]);
    sandbox.write_photos("photos", &[&"z_".repeat(80)]);
    sandbox.assert_refused(&describe, &["z z z", "77"]);
    assert!(server.requests().is_empty());
}
