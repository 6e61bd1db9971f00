//! CPython's `random.sample`, bit for bit, because the field's shots are defined by it.

use std::collections::HashSet;

use rand_mt::Mt;

/// The generator that `random.seed(seed)` leaves.
pub(crate) struct PythonRandom(Mt);

impl PythonRandom {
    pub(crate) fn new(seed: u32) -> Self {
        // CPython seeds by array even for one word; `Mt::new` gives another stream.
        PythonRandom(Mt::new_with_key([seed]))
    }

    /// `random.sample(range(n), k)`, for k ≤ n < 2³².
    pub(crate) fn sample(&mut self, n: usize, k: usize) -> Vec<usize> {
        if n <= largest_pool(k) {
            let mut pool: Vec<usize> = (0..n).collect();
            (0..k).map(|_| pool.swap_remove(self.below(pool.len()))).collect()
        } else {
            let mut drawn = HashSet::new();
            std::iter::repeat_with(|| self.below(n)).filter(|&index| drawn.insert(index)).take(k).collect()
        }
    }

    fn below(&mut self, n: usize) -> usize {
        // The bit length of n itself, not of n - 1: a power of two rejects half its draws.
        let bits = n.ilog2() + 1;
        loop {
            let value = (self.0.next_u32() >> (u32::BITS - bits)) as usize;
            if value < n {
                return value;
            }
        }
    }
}

/// The size up to which CPython draws from a shrinking list, and above which it draws again on a repeat.
fn largest_pool(k: usize) -> usize {
    const SMALL_SET: usize = 21;
    if k <= 5 { SMALL_SET } else { SMALL_SET + 4_usize.pow((3 * k - 1).ilog(4) + 1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn raw_outputs_are_cpythons() {
        for (seed, expected) in [
            (1, [577090037, 2444712010, 3639700191]),
            (2, [4106135923, 3707026329, 4070888059]),
            (3, [1022050301, 2545373330, 2337446730]),
        ] {
            let mut random = PythonRandom::new(seed);
            assert_eq!([(); 3].map(|()| random.0.next_u32()), expected);
        }
    }

    #[test]
    fn consecutive_samples_are_cpythons() {
        let by_seed = [
            (
                [17, 72, 8, 32, 15, 63, 57, 60, 48, 26, 12, 62, 3, 49, 55, 0],
                [912, 545, 468, 1210, 209, 650, 62, 45, 52, 1330, 1108, 18, 780, 443, 864, 59],
                [16, 7, 14, 15],
            ),
            (
                [7, 11, 10, 46, 21, 39, 32, 27, 4, 20, 55, 50, 65, 47, 56, 64],
                [549, 73, 56, 745, 952, 652, 778, 867, 1076, 336, 1147, 363, 483, 472, 48, 361],
                [10, 5, 4, 16],
            ),
            (
                [30, 75, 69, 16, 47, 60, 8, 1, 74, 33, 29, 24, 71, 67, 50, 19],
                [474, 1300, 310, 1071, 798, 31, 131, 326, 1210, 87, 616, 63, 551, 968, 1218, 793],
                [13, 12, 14, 4],
            ),
        ];
        for (seed, (of_80, of_1350, of_20)) in (1..).zip(by_seed) {
            let mut random = PythonRandom::new(seed);
            assert_eq!(random.sample(80, 16), of_80);
            assert_eq!(random.sample(1350, 16), of_1350);
            assert_eq!(random.sample(20, 4), of_20);
        }
    }

    #[test]
    fn the_algorithm_changes_where_cpythons_does() {
        assert_eq!([1, 5, 6, 8, 16, 21, 22, 32].map(largest_pool), [21, 21, 85, 85, 85, 85, 277, 277]);
    }
}
