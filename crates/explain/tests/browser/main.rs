//! The report in a real browser. `make test-browser` runs this, and it needs `chromium` on the PATH.

#[path = "../explain/support.rs"]
mod support;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use support::{MARKED_CLASS, MARKED_FILE, marked_report};

const OFFLINE: [&str; 8] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
];

/// What `inspect.html` finds in the `report.html` of `folder`.
fn inspect(folder: &Path) -> serde_json::Value {
    let page = folder.join("inspect.html");
    fs::write(&page, include_str!("inspect.html")).unwrap();
    let mut chromium = Command::new("chromium");
    chromium.args(OFFLINE).arg(format!("--user-data-dir={}", folder.join("profile").display()));
    // Chromium refuses to start its sandbox as root. A new file belongs to whoever runs the test.
    chromium.args((page.metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    chromium.args(["--allow-file-access-from-files", "--dump-dom"]).arg(format!("file://{}", page.display()));
    let output = chromium.output().expect("this test needs chromium on the PATH");
    let dom = String::from_utf8_lossy(&output.stdout);
    let findings = dom.split_once("<output>").and_then(|(_, rest)| rest.split_once("</output>"));
    let (findings, _) = findings.unwrap_or_else(|| panic!("{dom}{}", String::from_utf8_lossy(&output.stderr)));
    serde_json::from_str(findings).unwrap()
}

#[test]
fn the_report_renders_offline_and_shows_markup_as_text() {
    let (inputs, folder) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::write(folder.path().join("report.html"), marked_report(inputs.path())).unwrap();
    let found = inspect(folder.path());
    assert_eq!(found["image_widths"], serde_json::json!([32, 32, 32]));
    for count in ["requests", "external_references", "injected_elements"] {
        assert_eq!(found[count], 0, "{count}");
    }
    assert!(found["widest_bar"].as_f64().unwrap() > 50.0, "{found}");
    let text = |key: &str| found[key].as_str().unwrap();
    assert!(text("label").contains(MARKED_CLASS) && text("class").contains(MARKED_CLASS), "{found}");
    assert!(text("path").ends_with(MARKED_FILE), "{found}");
}
