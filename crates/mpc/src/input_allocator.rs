//! Control allocation: the steady input within constraints that gives the same outputs as another.

use lqr_core::{Matrix, Polytope, ProblemError, check, vector};

use crate::DenseQp;

/// Minimizes `‖v − u‖²` over `v` in the input set, subject to the soft constraint `(I − N)(v − u) = 0`,
/// where `N` projects onto the input changes that leave the steady outputs unchanged.
#[derive(Debug, Clone)]
pub(crate) struct InputAllocator {
    qp: DenseQp,
    set: Polytope,
    scratch: Vec<f64>,
}

/// The penalty on the output error, relative to the distance of `u` from the input set.
const PENALTY_RATIO: f64 = 1e6;

impl InputAllocator {
    pub fn new(set: &Polytope) -> Result<Self, ProblemError> {
        let m = set.dimension();
        let mut qp = DenseQp::new(m, m + set.rows().len())?;
        qp.set_hessian(&Matrix::identity(m))?;
        Ok(Self { qp, set: set.clone(), scratch: vec![0.0; m] })
    }

    pub fn set_limits(&mut self, set: &Polytope) -> Result<(), ProblemError> {
        check::length("input limits", set.dimension(), self.set.dimension())?;
        check::length("b_u", set.rows().len(), self.set.rows().len())?;
        self.set.set_intersection(set, |_| f64::NEG_INFINITY..=f64::INFINITY);
        Ok(())
    }

    /// The allocated input, if `input` is outside the set. `null_projection(i, j)` is `Nᵢⱼ`.
    pub fn allocate(
        &mut self,
        null_projection: impl Fn(usize, usize) -> f64,
        input: &[f64],
    ) -> Result<Option<&[f64]>, ProblemError> {
        let (m, violation) = (input.len(), self.set.violation(input));
        if violation <= 0.0 {
            return Ok(None);
        }
        self.scratch.iter_mut().zip(input).for_each(|(gradient, value)| *gradient = -value);
        self.qp.set_gradient(&self.scratch)?;
        for i in 0..m {
            (0..m).for_each(|j| self.scratch[j] = f64::from(i == j) - null_projection(i, j));
            let value = vector::dot(&self.scratch, input);
            self.qp.set_row(i, &self.scratch)?;
            self.qp.set_row_bounds(i, value..=value)?;
            self.qp.set_row_penalty(i, PENALTY_RATIO * violation)?;
            self.qp.set_variable_bounds(i, self.set.lower()[i]..=self.set.upper()[i])?;
        }
        for (index, (normal, offset)) in (m..).zip(self.set.rows()) {
            self.qp.set_row(index, normal)?;
            self.qp.set_row_bounds(index, f64::NEG_INFINITY..=offset)?;
        }
        self.qp.solve();
        Ok(self.qp.solution())
    }
}
