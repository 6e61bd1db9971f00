use std::{
    fmt::Debug,
    fs,
    path::{Path, PathBuf},
};

use datasets::{Dataset, Result, Role, Sample};
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

pub const PNG: &[u8] = include_bytes!("../fixtures/images/upright.png");
pub const JPEG: &[u8] = include_bytes!("../fixtures/images/readable/plain.JPG");
pub const HEIC: &[u8] = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic";
pub const EUROSAT_SPLIT: &str = "eurosat/split_zhou_EuroSAT.json";

/// A temporary folder of files.
pub struct Tree(TempDir);

impl Tree {
    pub fn new() -> Tree {
        Tree(TempDir::new().unwrap())
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root().join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn images(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Tree {
        for path in paths {
            self.write(path, PNG);
        }
        self
    }

    pub fn benchmark(&self, id: &str, role: Role) -> Result<Dataset> {
        Dataset::open(id, Some(self.root()), role)
    }

    pub fn folder(&self, relative: &str, role: Role) -> Result<Dataset> {
        Dataset::open(self.root().join(relative).to_str().unwrap(), None, role)
    }
}

pub fn fixture(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(relative)
}

pub fn listed(samples: &[Sample]) -> Vec<(&str, usize)> {
    samples.iter().map(|sample| (sample.image.name(), sample.label)).collect()
}

pub fn names(samples: &[Sample]) -> Vec<&str> {
    samples.iter().map(|sample| sample.image.name()).collect()
}

#[track_caller]
pub fn assert_refused(result: Result<impl Debug>, phrases: &[&str]) {
    assert_mentions(&result.unwrap_err().to_string(), phrases);
}

#[track_caller]
pub fn assert_mentions(message: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(message.contains(phrase), "`{phrase}` is not in: {message}");
    }
}

pub fn seeded() -> Config {
    Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
