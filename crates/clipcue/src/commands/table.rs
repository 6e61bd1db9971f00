use std::path::PathBuf;

use anyhow::{Result, ensure};
use clip_core::write_atomically;
use protocols::Results;

use crate::files::require_replaceable;
use crate::options::Output;
use crate::plot;
use crate::results::{self, Format};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  clipcue table runs --published
  clipcue table runs/base-to-novel --format latex > table.tex
  clipcue table runs/few-shot --plot shots.svg
  clipcue table runs --plot alpha.svg --against alpha")]
pub struct Arguments {
    /// A folder with runs in or below it
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// How to write the tables
    #[arg(long, value_enum, default_value = "text", ignore_case = true, conflicts_with = "json")]
    format: Format,
    /// Add the papers' figures, in columns of their own
    #[arg(long)]
    published: bool,
    /// Also draw the accuracy, or the harmonic mean, of each method on each dataset
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// The plot's other axis: shots, or a setting's key
    #[arg(long, default_value = "shots", value_name = "KEY", requires = "plot")]
    against: String,
}

impl Arguments {
    pub fn execute(self, output: Output) -> Result<()> {
        let results = Results::read(&self.folder)?;
        if let Some(path) = &self.plot {
            let is_svg = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
            ensure!(is_svg, "{}: a plot's name must end in .svg", path.display());
            require_replaceable(path, plot::MARK, "plot")?;
            write_atomically(path, plot::svg(&results, &self.against)?.as_bytes())?;
            eprintln!("Wrote {}", path.display());
        }
        if results.unfinished > 0 {
            eprintln!("Unfinished runs, which are left out: {}", results.unfinished);
        }
        if self.published
            && results.sections.iter().flat_map(|section| &section.rows).all(|row| row.published.is_empty())
        {
            eprintln!(
                "No published figure fits: they are for unchanged methods on vit-b16 and the benchmarks, with 16 shots \
                 outside few-shot"
            );
        }
        results::print(&results, self.format, self.published, output)
    }
}
