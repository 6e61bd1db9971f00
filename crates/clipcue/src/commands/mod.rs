mod bench;
mod concepts;
mod data;
mod describe;
mod explain;
mod run;

use anyhow::Result;
use prompt_learners::Registry;

use crate::options::Output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Train and test a method under one of the field's protocols
    Run(run::Arguments),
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
}

impl Command {
    pub fn execute(self, registry: &Registry, output: Output) -> Result<()> {
        match self {
            Self::Run(arguments) => arguments.execute(registry, output),
            Self::Explain(arguments) => arguments.execute(registry, output),
            Self::Bench(arguments) => arguments.execute(registry, output),
            Self::Describe(arguments) => arguments.execute(output),
            Self::Concepts(command) => command.execute(output),
            Self::Data(command) => command.execute(output),
        }
    }
}
