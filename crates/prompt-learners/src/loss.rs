use clip_core::unit;
use tch::{Device, Kind, Tensor};

/// A weighted sum of named terms. The step log shows each term before its weight.
#[derive(Default)]
pub struct Loss {
    total: Option<Tensor>,
    figures: Vec<(&'static str, Tensor)>,
}

impl Loss {
    /// Adds `weight` times the scalar `term`. With a weight of zero it is only logged.
    pub fn plus(mut self, name: &'static str, weight: f64, term: Tensor) -> Self {
        if weight != 0.0 {
            let weighted = &term * weight;
            self.total = Some(self.total.map_or(weighted.shallow_clone(), |total| total + weighted));
        }
        self.logging(name, term)
    }

    /// Logs a scalar that is no part of the sum.
    pub fn logging(mut self, name: &'static str, figure: Tensor) -> Self {
        self.figures.push((name, figure.detach().to_kind(Kind::Float)));
        self
    }

    /// The sum, if any term has a weight.
    pub fn total(&self) -> Option<&Tensor> {
        self.total.as_ref()
    }

    /// The sum, named `loss`, and then every figure. It waits for the device.
    pub fn read(&self) -> Vec<(&'static str, f64)> {
        let figures = self.figures.iter().map(|(name, figure)| (*name, figure));
        let (names, values): (Vec<_>, Vec<_>) = self.total.iter().map(|total| ("loss", total)).chain(figures).unzip();
        if values.is_empty() {
            return Vec::new();
        }
        let values = Tensor::stack(&values, 0).detach().to_device(Device::Cpu);
        names.into_iter().zip(0..).map(|(name, index)| (name, values.double_value(&[index]))).collect()
    }

    /// The same figures without their graph, to be read later.
    pub(crate) fn detached(self) -> Self {
        Self { total: self.total.map(|total| total.detach()), ..self }
    }
}

/// One minus the mean cosine between matching rows.
pub fn cosine_distance(a: &Tensor, b: &Tensor) -> Tensor {
    1.0 - (unit(a) * unit(b)).sum_dim_intlist(-1, false, None).mean(None)
}

/// KL(teacher ‖ student) between the softmaxes of logits `[images, classes]`, averaged over the images. The teacher
/// gets no gradient.
pub fn divergence(teacher: &Tensor, student: &Tensor) -> Tensor {
    let (teacher, student) = (teacher.detach().log_softmax(-1, None), student.log_softmax(-1, None));
    (teacher.exp() * (teacher - student)).sum_dim_intlist(-1, false, None).mean(None)
}
