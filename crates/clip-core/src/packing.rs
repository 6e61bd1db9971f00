//! Texts without padding, and with every common beginning computed once.
//!
//! Text attention is causal, so a token's state depends only on the tokens before it. The texts are merged into a
//! tree with one row for each distinct beginning, and a row attends to itself and its ancestors.

use std::collections::HashMap;

use tch::{Device, Kind, Tensor};

use crate::block::{Pattern, attention};
use crate::{Text, Token};

/// Rows attend in groups of about this many. One mask over all rows would cost their square.
const ROWS_PER_GROUP: usize = 48;
/// Each end token brings its own text's keys into the group, so fewer of them share one.
const ENDS_PER_GROUP: usize = 12;

pub(crate) struct Row {
    pub token: Token,
    /// The index of its position embedding.
    pub position: usize,
    parent: Option<usize>,
}

pub(crate) struct Tree {
    pub rows: Vec<Row>,
    /// The last row of each text.
    ends: Vec<usize>,
}

impl Tree {
    pub fn new(texts: &[Text]) -> Self {
        let mut tree = Self { rows: Vec::new(), ends: Vec::new() };
        let mut known = HashMap::new();
        for text in texts {
            let (mut parent, mut position) = (None, 0);
            for &token in &text.tokens {
                parent = Some(*known.entry((parent, token)).or_insert_with(|| {
                    tree.rows.push(Row { token, position, parent });
                    tree.rows.len() - 1
                }));
                position += usize::from(token.word().is_some());
            }
            tree.ends.push(parent.expect("a text has a start and an end token"));
        }
        tree
    }

    /// The rows that `row` attends to. Below the first prompted block the inserted ones are not there yet.
    fn visible(&self, row: usize, prompted: bool) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(row), |&row| self.rows[row].parent)
            .filter(move |&other| prompted || other == row || self.rows[other].token.word().is_some())
    }
}

/// A tree's attention, as a batch of small masked ones.
pub(crate) struct Groups {
    /// The rows that are wanted, unless all are.
    ends: Option<Tensor>,
    /// Indices among the wanted rows, padded to fill the last group.
    queries: Tensor,
    /// Indices among all rows, padded to the same number in each group.
    keys: Tensor,
    /// `[groups, 1, queries, keys]`
    mask: Tensor,
}

impl Groups {
    /// For a block whose every output is used.
    pub fn all_rows(tree: &Tree, prompted: bool, kind: Kind, device: Device) -> Self {
        Self::new(tree, &Vec::from_iter(0..tree.rows.len()), ROWS_PER_GROUP, prompted, kind, device)
    }

    /// For the last block, of which only each text's last row is read.
    pub fn ends(tree: &Tree, prompted: bool, kind: Kind, device: Device) -> Self {
        let ends = Some(indices(tree.ends.iter().copied(), device));
        Self { ends, ..Self::new(tree, &tree.ends, ENDS_PER_GROUP, prompted, kind, device) }
    }

    fn new(tree: &Tree, wanted: &[usize], most: usize, prompted: bool, kind: Kind, device: Device) -> Self {
        let groups = wanted.len().div_ceil(most);
        let per_group = wanted.len().div_ceil(groups);
        let queries: Vec<usize> = (0..groups * per_group).map(|query| query.min(wanted.len() - 1)).collect();
        let keys_of = |group: &[usize]| {
            let mut keys: Vec<usize> = group.iter().flat_map(|&query| tree.visible(wanted[query], prompted)).collect();
            keys.sort_unstable();
            keys.dedup();
            keys
        };
        let keys: Vec<Vec<usize>> = queries.chunks(per_group).map(keys_of).collect();
        let most_keys = keys.iter().map(Vec::len).max().unwrap_or(0);
        let mut mask = vec![f32::NEG_INFINITY; queries.len() * most_keys];
        for (place, (&query, mask)) in queries.iter().zip(mask.chunks_mut(most_keys)).enumerate() {
            for row in tree.visible(wanted[query], prompted) {
                mask[keys[place / per_group].partition_point(|&key| key < row)] = 0.0;
            }
        }
        let padded_keys = keys.iter().flat_map(|keys| (0..most_keys).map(|key| keys.get(key).copied().unwrap_or(0)));
        let shape = [groups, 1, per_group, most_keys].map(|size| size as i64);
        Self {
            ends: None,
            queries: indices(queries, device),
            keys: indices(padded_keys, device),
            mask: Tensor::from_slice(&mask).view(shape).to_kind(kind).to_device(device),
        }
    }
}

impl Pattern for Groups {
    fn wanted(&self, x: &Tensor) -> Option<Tensor> {
        self.ends.as_ref().map(|ends| x.index_select(1, ends))
    }

    fn attend(&self, queries: &Tensor, keys: &Tensor, values: &Tensor, heads: i64) -> Tensor {
        let (variants, wanted, width) = queries.size3().expect("tokens have three axes");
        let groups = self.mask.size()[0];
        let gather = |x: &Tensor, rows: &Tensor| x.index_select(1, rows).view([variants * groups, -1, width]);
        let [keys, values] = [keys, values].map(|x| gather(x, &self.keys));
        let mask = self.mask.repeat([variants, 1, 1, 1]);
        let mixed = attention(&gather(queries, &self.queries), &keys, &values, heads, Some(&mask));
        mixed.reshape([variants, -1, width]).narrow(1, 0, wanted)
    }
}

pub(crate) fn indices(values: impl IntoIterator<Item = usize>, device: Device) -> Tensor {
    Tensor::from_slice(&values.into_iter().map(|value| value as i64).collect::<Vec<_>>()).to_device(device)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_beginning_takes_its_rows_once() {
        let text = |name: u32| Text { tokens: [0, 1, 2, name, 9].map(Token::Word).to_vec() }.inserting(0..5);
        let tree = Tree::new(&[text(3), text(4), text(5), text(4)]);
        assert_eq!(tree.rows.len(), 3 + 5 + 3 * 2);
        assert_eq!(tree.ends[1], tree.ends[3]);
        assert_eq!(tree.rows[tree.ends[2]].position, 4);
    }
}
