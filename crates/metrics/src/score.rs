//! The scores that the protocols report.

/// Top-1 accuracy over images, in percent. A label without a prediction counts as wrong, and no labels give 0.
pub fn accuracy(predicted: &[usize], labels: &[usize]) -> f64 {
    let correct = predicted.iter().zip(labels).filter(|(predicted, label)| predicted == label).count();
    100.0 * correct as f64 / labels.len().max(1) as f64
}

/// The harmonic mean 2ab / (a + b) of two accuracies, which is 0 when both are.
pub fn harmonic_mean(a: f64, b: f64) -> f64 {
    if a + b == 0.0 { 0.0 } else { 2.0 * a * b / (a + b) }
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;

    use super::*;

    #[test]
    fn accuracy_counts_images_not_classes() {
        assert_eq!(accuracy(&[0, 0, 0, 0], &[0, 0, 0, 1]), 75.0);
    }

    #[test]
    fn missing_predictions_are_wrong() {
        assert_eq!(accuracy(&[3], &[3, 4]), 50.0);
        assert_eq!(accuracy(&[], &[]), 0.0);
    }

    #[test]
    fn harmonic_mean_gives_coops_published_average() {
        assert_abs_diff_eq!(harmonic_mean(82.69, 63.22), 71.66, epsilon = 0.005);
        assert_eq!(harmonic_mean(0.0, 0.0), 0.0);
    }
}
