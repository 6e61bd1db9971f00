mod bench;
mod concepts;
mod data;
mod describe;
mod doctor;
mod eval;
mod explain;
mod import;
mod predict;
mod run;
mod sweep;
mod table;
mod train;

use anyhow::Result;
use clap::CommandFactory;
use prompt_learners::Registry;

use crate::options::Output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Learn a classifier from a folder of class folders
    Train(train::Arguments),
    /// Label images with a trained model
    Predict(predict::Arguments),
    /// Measure a trained model on labelled images
    Eval(eval::Arguments),
    /// Train and test a method under one of the field's protocols
    Run(run::Arguments),
    /// Do every run of a plan that is not finished yet, here or on a Slurm cluster
    Sweep(sweep::Arguments),
    /// One element of the job array that `sweep --slurm` submits
    #[command(hide = true)]
    SweepTask(sweep::TaskArguments),
    /// Tabulate or plot the finished runs in a folder
    Table(table::Arguments),
    /// Show what a model has learned, and why it labels images as it does
    Explain(explain::Arguments),
    /// Time one training step or one batch of predictions
    Bench(bench::Arguments),
    /// Ask a chat model for the class descriptions that msgcoop trains with
    Describe(describe::Arguments),
    /// Train, import, name and measure the concept sources that ipl draws on
    #[command(subcommand)]
    Concepts(concepts::Command),
    /// Look after datasets
    #[command(subcommand)]
    Data(data::Command),
    /// Turn a checkpoint of a method's released trainer into a model file
    Import(import::Arguments),
    /// Check the installation, and say how to mend what is wrong
    Doctor(doctor::Arguments),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  clipcue completions bash > ~/.local/share/bash-completion/completions/clipcue")]
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub fn execute(self, registry: &Registry, output: Output) -> Result<()> {
        match self {
            Self::Train(arguments) => arguments.execute(registry, output.beside_files()),
            Self::Predict(arguments) => arguments.execute(registry, output),
            Self::Eval(arguments) => arguments.execute(registry, output),
            Self::Import(arguments) => arguments.execute(registry, output),
            Self::Doctor(arguments) => arguments.execute(output),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Cli::command(), "clipcue", &mut script);
                Output::new(false).text(&String::from_utf8(script)?)
            }
            Self::Run(arguments) => arguments.execute(registry, output.beside_files()),
            Self::Sweep(arguments) => arguments.execute(registry, output.beside_files()),
            Self::SweepTask(arguments) => arguments.execute(registry, output),
            Self::Table(arguments) => arguments.execute(output),
            Self::Explain(arguments) => arguments.execute(registry, output),
            Self::Bench(arguments) => arguments.execute(registry, output),
            Self::Describe(arguments) => arguments.execute(output),
            Self::Concepts(command) => command.execute(output),
            Self::Data(command) => command.execute(output),
        }
    }
}
