//! The quadratic stage cost.

use serde::{Deserialize, Serialize};

use crate::{Matrix, Plant, ProblemError, check};

/// The stage cost `xᵀQx + uᵀRu + 2xᵀSu`, which is never negative.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "UnvalidatedCost")]
pub struct Cost {
    q: Matrix,
    r: Matrix,
    s: Matrix,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UnvalidatedCost {
    q: Matrix,
    r: Matrix,
    s: Matrix,
}

impl TryFrom<UnvalidatedCost> for Cost {
    type Error = ProblemError;

    fn try_from(UnvalidatedCost { q, r, s }: UnvalidatedCost) -> Result<Self, ProblemError> {
        Self::new(q, r)?.with_cross(s)
    }
}

impl Cost {
    /// The cost with weight `q` on states and `r` on inputs. Either may be singular.
    ///
    /// # Errors
    /// Unless both are symmetric and positive semidefinite, up to rounding.
    pub fn new(q: impl Into<Matrix>, r: impl Into<Matrix>) -> Result<Self, ProblemError> {
        let (mut q, mut r) = (q.into(), r.into());
        for (name, weight) in [("q", &mut q), ("r", &mut r)] {
            check::dimension(name, weight.rows())?;
            check::semidefinite(name, weight, weight.rows())?;
            weight.symmetrize();
        }
        let s = Matrix::zeros(q.rows(), r.rows());
        Ok(Self { q, r, s })
    }

    /// The cost `|x|² + |u|²`. Solvers and controllers reject a size of zero.
    pub fn identity(states: usize, inputs: usize) -> Self {
        Self {
            q: Matrix::identity(states),
            r: Matrix::identity(inputs),
            s: Matrix::zeros(states, inputs),
        }
    }

    /// Adds the cross weight `S`, states by inputs.
    ///
    /// # Errors
    /// If it has another shape, or makes the cost negative somewhere.
    pub fn with_cross(mut self, s: impl Into<Matrix>) -> Result<Self, ProblemError> {
        self.s = s.into();
        check::matrix("s", &self.s, self.q.rows(), self.r.rows())?;
        let joint = self.joint();
        let cause = "is too large: [Q S; Sᵀ R] is not positive semidefinite";
        check::semidefinite("s", &joint, joint.rows())
            .map_err(|_| ProblemError::Invalid { name: "s", cause })?;
        Ok(self)
    }

    /// The cost plus `ΔuᵀWΔu`, for the state of [`Plant::with_input_memory`].
    ///
    /// # Errors
    /// Unless `weight` is a valid weight on the inputs.
    pub fn with_move_weight(&self, weight: &Matrix) -> Result<Self, ProblemError> {
        let (n, m) = (self.states(), self.inputs());
        check::semidefinite("r_rate", weight, m)?;
        let (mut q, mut s) = (Matrix::zeros(n + m, n + m), Matrix::zeros(n + m, m));
        q.set_block(0, 0, &self.q);
        q.set_block(n, n, weight);
        s.set_block(0, 0, &self.s);
        s.set_block(n, 0, &(weight * -1.0));
        Self::new(q, &self.r + weight)?.with_cross(s)
    }

    /// `Q`.
    #[inline]
    pub fn q(&self) -> &Matrix {
        &self.q
    }

    /// `R`.
    #[inline]
    pub fn r(&self) -> &Matrix {
        &self.r
    }

    /// `S`.
    #[inline]
    pub fn s(&self) -> &Matrix {
        &self.s
    }

    /// The number of states.
    #[inline]
    pub fn states(&self) -> usize {
        self.q.rows()
    }

    /// The number of inputs.
    #[inline]
    pub fn inputs(&self) -> usize {
        self.r.rows()
    }

    /// The weight `[Q S; Sᵀ R]` on `(x, u)`.
    pub fn joint(&self) -> Matrix {
        let (n, m) = (self.states(), self.inputs());
        let mut joint = Matrix::zeros(n + m, n + m);
        joint.set_block(0, 0, &self.q);
        joint.set_block(0, n, &self.s);
        joint.set_block(n, 0, &self.s.transpose());
        joint.set_block(n, n, &self.r);
        joint
    }

    /// Sets `self` to `base` plus `factor · zᵀMz` for `z = (x, u)`, without allocating. `M` is the leading
    /// block of `extra`, which the caller keeps positive semidefinite.
    pub fn set_sum(&mut self, base: &Cost, factor: f64, extra: &Matrix) {
        let n = base.states();
        let blocks = [(&mut self.q, &base.q, 0, 0), (&mut self.s, &base.s, 0, n)];
        for (sum, base, row, col) in blocks.into_iter().chain([(&mut self.r, &base.r, n, n)]) {
            sum.copy_from_block(extra, row, col);
            sum.scale(factor);
            sum.add_scaled(1.0, base);
        }
    }

    /// Copies a cost of the same size, without allocating.
    pub fn copy_from(&mut self, other: &Cost) {
        self.q.copy_from(&other.q);
        self.r.copy_from(&other.r);
        self.s.copy_from(&other.s);
    }

    /// The cost of one step.
    pub fn stage(&self, state: &[f64], input: &[f64]) -> f64 {
        self.q.bilinear(state, state)
            + self.r.bilinear(input, input)
            + 2.0 * self.s.bilinear(state, input)
    }

    /// Validates the sizes against `plant`.
    ///
    /// # Errors
    /// Unless the weights have the plant's size, which is not zero.
    pub fn check_plant_size(&self, plant: &Plant) -> Result<(), ProblemError> {
        plant.check_size(plant.states(), plant.inputs())?;
        check::shape("q", &self.q, plant.states(), plant.states())?;
        check::shape("r", &self.r, plant.inputs(), plant.inputs())
    }
}
