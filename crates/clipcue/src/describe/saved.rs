//! The answers that have been paid for, kept until the description file is written.

use std::collections::HashMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A file of JSON Lines that only grows. It prints as its path.
pub struct SavedAnswers {
    path: PathBuf,
    file: File,
    by_request: HashMap<Value, String>,
}

/// The request's body is the key, so that another model, temperature or question finds nothing.
#[derive(Serialize, Deserialize)]
struct Line {
    request: Value,
    answer: String,
}

impl SavedAnswers {
    /// Opens or makes `OUTPUT.progress`, which also shows before any request that the folder can be written to.
    pub fn beside(output: &Path) -> Result<Self> {
        let path = output.with_added_extension("progress");
        Self::open(&path).with_context(|| format!("cannot write {}", path.display()))
    }

    fn open(path: &Path) -> io::Result<Self> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = File::options().read(true).append(true).create(true).open(path)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        // A killed run can leave half a line, which must not swallow the next one.
        if bytes.last().is_some_and(|&last| last != b'\n') {
            file.write_all(b"\n")?;
        }
        let lines = bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Line>(line).ok());
        Ok(Self { path: path.to_owned(), file, by_request: lines.map(|line| (line.request, line.answer)).collect() })
    }

    pub fn is_empty(&self) -> bool {
        self.by_request.is_empty()
    }

    pub fn get(&self, request: &Value) -> Option<&str> {
        self.by_request.get(request).map(String::as_str)
    }

    pub fn add(&mut self, request: &Value, answer: &str) -> Result<()> {
        let line = Line { request: request.clone(), answer: answer.to_owned() };
        let text = serde_json::to_string(&line)? + "\n";
        self.file.write_all(text.as_bytes()).with_context(|| format!("cannot write {self}"))?;
        self.by_request.insert(line.request, line.answer);
        Ok(())
    }

    pub fn remove(self) -> Result<()> {
        fs::remove_file(&self.path).with_context(|| format!("cannot remove {self}"))
    }
}

impl fmt::Display for SavedAnswers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}
