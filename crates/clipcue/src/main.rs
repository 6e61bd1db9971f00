//! The `clipcue` command.

fn main() -> std::process::ExitCode {
    clipcue::main(&prompt_learners::Registry::default())
}
