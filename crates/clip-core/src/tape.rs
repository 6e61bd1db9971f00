//! Bounds the memory of a training step, however many classes and images it has.
//!
//! Passes keep their activations until a budget is spent. Later ones run without gradients, and run again one at a time
//! once the loss has said what gradient their output needs. By the chain rule the result is the same.

use tch::Tensor;

use crate::{Clip, Prompts, TowerSizes};

/// What autograd keeps of one row in one block, in multiples of the tower's width.
const KEPT_WIDTHS: usize = 17;

/// The passes of one training step, from [`Clip::tape`]. While it lives, only [`Tape::backward`] gives whole gradients.
pub struct Tape(Clip);

pub(crate) struct Ledger {
    /// Bytes of activations that may still be kept.
    room: usize,
    deferred: Vec<Deferred>,
}

struct Deferred {
    /// A leaf that stands in for the pass.
    output: Tensor,
    prompts: Prompts,
    compute: Box<dyn Fn(&Prompts) -> Tensor>,
}

/// The bytes that a pass of `rows` keeps for its gradient, from block `first` up.
pub(crate) fn kept_bytes(rows: usize, first: usize, tower: TowerSizes) -> usize {
    rows * (tower.depth - first) * tower.width as usize * KEPT_WIDTHS * size_of::<f32>()
}

impl Clip {
    /// Begins a training step whose passes keep about `bytes` of activations between them.
    pub fn tape(&self, bytes: usize) -> Tape {
        let earlier = self.ledger().replace(Some(Ledger { room: bytes, deferred: Vec::new() }));
        assert!(earlier.is_none(), "a backbone has one tape at a time");
        Tape(self.clone())
    }

    /// `compute(&prompts)`, which keeps `bytes` for its gradient and needs one for nothing but the prompts.
    pub(crate) fn pass(
        &self,
        bytes: usize,
        prompts: Prompts,
        compute: impl Fn(&Prompts) -> Tensor + 'static,
    ) -> Tensor {
        let mut ledger = self.ledger().borrow_mut();
        // A product tells whether gradients are on, which tch cannot be asked.
        let differentiable = || prompts.tensors().any(|tokens| (tokens * 1.0).requires_grad());
        let Some(ledger) = ledger.as_mut().filter(|_| differentiable()) else { return compute(&prompts) };
        if let Some(room) = ledger.room.checked_sub(bytes) {
            ledger.room = room;
            return compute(&prompts);
        }
        let output = compute(&prompts.map(Tensor::detach)).set_requires_grad(true);
        ledger.deferred.push(Deferred { output: output.shallow_clone(), prompts, compute: Box::new(compute) });
        output
    }
}

impl Tape {
    /// Adds the gradient of the scalar `loss` to every tensor that it depends on.
    pub fn backward(self, loss: &Tensor) {
        let deferred = self.0.ledger().take().expect("a tape has its ledger").deferred;
        let mut root = loss.shallow_clone();
        // Last first, since a pass's prompts may come from an earlier one's output.
        for Deferred { output, prompts, compute } in deferred.into_iter().rev() {
            let wanted = gradients(&root, &[&output], true).remove(0);
            let leaves = prompts.map(|tokens| tokens.detach().set_requires_grad(true));
            let found = gradients(&(compute(&leaves) * wanted).sum(None), &Vec::from_iter(leaves.tensors()), false);
            root = prompts.tensors().zip(found).fold(root, |root, (tokens, found)| root + (tokens * found).sum(None));
        }
        root.backward();
    }
}

impl Drop for Tape {
    fn drop(&mut self) {
        self.0.ledger().take();
    }
}

/// Zero for a leaf that `scalar` does not depend on, which libtorch would refuse.
fn gradients(scalar: &Tensor, leaves: &[&Tensor], keep_graph: bool) -> Vec<Tensor> {
    let root = leaves.iter().fold(scalar.shallow_clone(), |root, leaf| root + leaf.sum(None) * 0.0);
    Tensor::run_backward(&[root], leaves, keep_graph, false)
}
