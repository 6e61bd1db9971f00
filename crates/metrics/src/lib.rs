//! Accuracy, harmonic mean, spread over seeds, and tables.
//!
//! ```
//! use metrics::{Spread, accuracy};
//!
//! let seeds = [accuracy(&[0, 1], &[0, 1]), accuracy(&[0, 0], &[0, 1])];
//! assert_eq!(Spread::of(&seeds).unwrap().to_string(), "75.00 ± 25.00");
//! ```

mod confusion;
mod escape;
mod score;
mod spread;
mod table;

pub use confusion::Confusion;
pub use escape::{markdown_text, terminal_text};
pub use score::{accuracy, harmonic_mean};
pub use spread::Spread;
pub use table::Table;
