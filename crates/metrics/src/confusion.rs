//! Which classes are taken for which.

use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Counts of each true class against each predicted one.
#[derive(Clone, Debug)]
pub struct Confusion(BTreeMap<(usize, usize), usize>);

impl Confusion {
    /// Counts matching entries of the two lists.
    pub fn of(predicted: &[usize], labels: &[usize]) -> Self {
        let mut counts = BTreeMap::new();
        labels.iter().zip(predicted).for_each(|(&label, &found)| *counts.entry((label, found)).or_default() += 1);
        Self(counts)
    }

    /// The number of images of a class, and the percentage of them that were right, unless it has none.
    pub fn class(&self, label: usize) -> Option<(usize, f64)> {
        let images: usize = self.0.range((label, 0)..=(label, usize::MAX)).map(|(_, count)| count).sum();
        let right = self.0.get(&(label, label)).copied().unwrap_or(0);
        (images > 0).then(|| (images, 100.0 * right as f64 / images as f64))
    }

    /// Each mistake as the true class, the predicted one and its count, commonest first.
    pub fn mistakes(&self) -> Vec<(usize, usize, usize)> {
        let wrong = self.0.iter().filter(|((label, found), _)| label != found);
        let mut mistakes = Vec::from_iter(wrong.map(|(&(label, found), &count)| (label, found, count)));
        mistakes.sort_by_key(|&(.., count)| Reverse(count));
        mistakes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_and_mistakes_are_counted() {
        let confusion = Confusion::of(&[0, 1, 0, 0, 0, 2], &[0, 0, 2, 2, 2, 2]);
        assert_eq!([0, 1, 2].map(|label| confusion.class(label)), [Some((2, 50.0)), None, Some((4, 25.0))]);
        assert_eq!(confusion.mistakes(), [(2, 0, 3), (0, 1, 1)]);
    }
}
