use std::cell::RefCell;

use tch::Tensor;

/// Makes the patches that enter one image block leaves of autograd's graph. It stands in for a hook, which tch lacks.
pub(crate) struct Watch {
    pub block: usize,
    pub patches: i64,
    /// `[images, patches, width]`, one for each pass so far.
    pub leaves: RefCell<Vec<Tensor>>,
}

impl Watch {
    /// `x` with the same values. The patches are its last rows, after the class token and any slots.
    pub fn tap(&self, x: &Tensor) -> Tensor {
        let parts = x.split_with_sizes([x.size()[1] - self.patches, self.patches], 1);
        let leaf = parts[1].detach().set_requires_grad(true);
        let x = Tensor::cat(&[&parts[0], &leaf], 1);
        self.leaves.borrow_mut().push(leaf);
        x
    }
}
