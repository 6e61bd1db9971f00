//! Which of a class's descriptions agree best with the rest.

use clip_core::tch::{Kind, Tensor};
use clip_core::unit;

/// The rows of `features` `[descriptions, width]`, by falling mean cosine to the other rows.
pub fn most_typical_first(features: &Tensor) -> Vec<usize> {
    let features = unit(features);
    // Each sum includes the row's cosine of 1 with itself, which leaves the order as it is.
    let sums = features.matmul(&features.tr()).sum_dim_intlist(1, false, Kind::Float);
    let sums = Vec::from_iter((0..sums.size()[0]).map(|row| sums.double_value(&[row])));
    let mut order = Vec::from_iter(0..sums.len());
    order.sort_by(|&a, &b| sums[b].total_cmp(&sums[a]));
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn direction_decides_and_length_does_not() {
        let features = Tensor::from_slice2(&[[0f32, 100.0], [1.0, 0.0], [1.0, 0.5], [1.0, 0.1]]);
        assert_eq!(most_typical_first(&features), [2, 3, 1, 0]);
    }
}
