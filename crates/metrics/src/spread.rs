//! How a score varies over seeds.

use std::fmt;

/// The mean and deviation of one score over several runs. It prints as `95.60 ± 0.31`, or as `95.60` for one run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    /// The arithmetic mean.
    pub mean: f64,
    /// The population standard deviation (divided by n), as the field reports it.
    pub deviation: f64,
    /// The number of runs.
    pub n: usize,
}

impl Spread {
    /// The spread of `values`, or `None` if there are none.
    pub fn of(values: &[f64]) -> Option<Spread> {
        let n = values.len();
        (n > 0).then(|| {
            let mean = values.iter().sum::<f64>() / n as f64;
            let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / n as f64;
            Spread { mean, deviation: variance.sqrt(), n }
        })
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:.2}", self.mean)?;
        if self.n > 1 {
            write!(f, " ± {:.2}", self.deviation)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn deviation_is_the_populations() {
        let spread = Spread::of(&[2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0]).unwrap();
        assert_eq!(spread, Spread { mean: 5.0, deviation: 2.0, n: 8 });
        assert_eq!(spread.to_string(), "5.00 ± 2.00");
    }

    #[test]
    fn one_run_shows_no_deviation_and_none_has_no_spread() {
        assert_eq!(Spread::of(&[95.6]).unwrap().to_string(), "95.60");
        assert_eq!(Spread::of(&[]), None);
    }

    fn seeded() -> ProptestConfig {
        ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_shift_moves_the_mean_and_keeps_the_deviation(values in vec(0.0..100_f64, 1..10), shift in 0.0..100_f64) {
            let shifted: Vec<f64> = values.iter().map(|value| value + shift).collect();
            let (before, after) = (Spread::of(&values).unwrap(), Spread::of(&shifted).unwrap());
            prop_assert!((after.mean - before.mean - shift).abs() < 1e-9);
            prop_assert!((after.deviation - before.deviation).abs() < 1e-9);
        }
    }
}
