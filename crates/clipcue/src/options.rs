//! The flags that several commands share.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clip_core::{Precision, Runtime};
use prompt_learners::{Model, Override, Registry};
use serde::Serialize;

#[derive(clap::Args)]
#[command(next_help_heading = "Backbone")]
pub struct BackboneOptions {
    /// vit-b16, vit-b32, vit-l14, a hub id or a folder
    #[arg(long, default_value = "vit-b16")]
    pub backbone: String,
    #[command(flatten)]
    pub device: DeviceOptions,
}

impl BackboneOptions {
    pub fn runtime(&self) -> Result<Runtime> {
        self.device.runtime()
    }
}

#[derive(clap::Args)]
pub struct DeviceOptions {
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    pub device: String,
    /// Of the frozen towers: auto, fp32, bf16 or fp16
    #[arg(long, default_value = "auto")]
    pub precision: Precision,
}

impl DeviceOptions {
    pub fn runtime(&self) -> Result<Runtime> {
        Ok(Runtime { precision: self.precision, ..crate::runtime(&self.device)? })
    }
}

/// For commands whose backbone is named by a model file.
#[derive(clap::Args)]
#[command(next_help_heading = "Backbone")]
pub struct LoadingOptions {
    /// Where the model's backbone is now, if it has moved
    #[arg(long)]
    pub backbone: Option<String>,
    #[command(flatten)]
    pub device: DeviceOptions,
}

impl LoadingOptions {
    pub fn load(&self, model: &Path, registry: &Registry) -> Result<Model> {
        Ok(Model::load_from(model, registry, self.backbone.as_deref(), self.device.runtime()?)?)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
pub struct SettingOptions {
    /// A TOML file of settings, as `key = value` lines
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Change one setting, such as epochs=5 (repeatable; wins over --config)
    #[arg(long = "set", value_name = "KEY=VALUE")]
    changes: Vec<Override>,
}

impl SettingOptions {
    pub fn overrides(&self) -> Result<Vec<Override>> {
        let from_file = self.config.as_deref().map(Override::read_all).transpose()?;
        Ok(from_file.into_iter().flatten().chain(self.changes.iter().cloned()).collect())
    }
}

/// Results go to stdout in one form or the other, never both.
#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
    needs_reader: bool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json, needs_reader: true }
    }

    /// For a command that also writes files, and so goes on when the reader of its pipe has gone.
    pub fn beside_files(self) -> Self {
        Self { needs_reader: false, ..self }
    }

    pub fn json(self, record: &impl Serialize) -> Result<()> {
        if self.json { self.line(&serde_json::to_string(record)?) } else { Ok(()) }
    }

    pub fn text(self, text: &str) -> Result<()> {
        if self.json { Ok(()) } else { self.line(text) }
    }

    /// `println!` panics when the reader of a pipe has gone.
    fn line(self, text: &str) -> Result<()> {
        match writeln!(io::stdout(), "{text}").context("cannot write the result") {
            Err(error) if !self.needs_reader && is_closed_pipe(&error) => Ok(()),
            written => written,
        }
    }
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
