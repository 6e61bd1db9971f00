//! The command line: arguments, progress and printing.
//!
//! It is a library so that the examples print as the command does, and so that a program with methods of its own
//! gets the whole command line by passing its registry to [`main`].

mod commands;
mod describe;
mod files;
mod options;
mod plot;
mod progress;
mod results;
mod slurm;
mod spreadsheet;
mod summary;

use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use clip_core::{Runtime, select_device};
use prompt_learners::Registry;

pub use summary::summary;

/// Adapt a frozen CLIP to new classes from a few images by learning prompts.
#[derive(Parser)]
#[command(name = "clipcue", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    /// Print JSON Lines instead of text
    #[arg(long, global = true)]
    json: bool,
}

/// Runs the command that the process's arguments give, with the methods of `registry`.
pub fn main(registry: &Registry) -> ExitCode {
    let cli = Cli::parse();
    match cli.command.execute(registry, options::Output::new(cli.json)) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has all that it wants.
        Err(error) if options::is_closed_pipe(&error) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Sets a program up to compute on `device` (`auto`, `cpu`, `cuda` or `cuda:N`) and to show progress on stderr.
pub fn runtime(device: &str) -> clip_core::Result<Runtime> {
    clip_core::retain_freed_memory();
    let progress = Arc::new(progress::Terminal::default());
    Ok(Runtime { device: select_device(device, progress.as_ref())?, progress, ..Runtime::default() })
}
