//! The linear plant.

use serde::{Deserialize, Serialize};

use crate::{Matrix, ProblemError, check};

/// The discrete-time plant `x' = Ax + Bu`, also written `Θ = [A B]`. Its entries are finite.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "UnvalidatedPlant")]
pub struct Plant {
    a: Matrix,
    b: Matrix,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UnvalidatedPlant {
    a: Matrix,
    b: Matrix,
}

impl TryFrom<UnvalidatedPlant> for Plant {
    type Error = ProblemError;

    fn try_from(UnvalidatedPlant { a, b }: UnvalidatedPlant) -> Result<Self, ProblemError> {
        Self::new(a, b)
    }
}

impl Plant {
    /// # Errors
    /// Unless `a` is square, `b` has as many rows, and both are finite and not empty.
    pub fn new(a: impl Into<Matrix>, b: impl Into<Matrix>) -> Result<Self, ProblemError> {
        let (a, b) = (a.into(), b.into());
        check::dimension("a", a.rows())?;
        check::dimension("b", b.cols())?;
        check::matrix("a", &a, a.rows(), a.rows())?;
        check::matrix("b", &b, a.rows(), b.cols())?;
        Ok(Self { a, b })
    }

    /// The plant with `A = 0` and `B = 0`, as storage for an estimate.
    pub fn zeros(states: usize, inputs: usize) -> Self {
        Self { a: Matrix::zeros(states, states), b: Matrix::zeros(states, inputs) }
    }

    /// `A`.
    #[inline]
    pub fn a(&self) -> &Matrix {
        &self.a
    }

    /// `B`.
    #[inline]
    pub fn b(&self) -> &Matrix {
        &self.b
    }

    /// The number of states, `n`.
    #[inline]
    pub fn states(&self) -> usize {
        self.b.rows()
    }

    /// The number of inputs, `m`.
    #[inline]
    pub fn inputs(&self) -> usize {
        self.b.cols()
    }

    /// `Θ = [A B]`.
    pub fn theta(&self) -> Matrix {
        let mut theta = Matrix::zeros(self.states(), self.states() + self.inputs());
        theta.set_block(0, 0, &self.a);
        theta.set_block(0, self.states(), &self.b);
        theta
    }

    /// Takes `A` and `B` from the first columns of `theta`, without allocating.
    ///
    /// # Errors
    /// If `theta` is not finite. The plant is then unchanged.
    pub fn set_theta(&mut self, theta: &Matrix) -> Result<(), ProblemError> {
        if !theta.is_finite() {
            check::matrix("theta", theta, theta.rows(), theta.cols())?;
        }
        self.a.copy_from_block(theta, 0, 0);
        self.b.copy_from_block(theta, 0, self.a.cols());
        Ok(())
    }

    /// Copies a plant of the same size, without allocating.
    pub fn copy_from(&mut self, other: &Plant) {
        self.a.copy_from(&other.a);
        self.b.copy_from(&other.b);
    }

    /// `Θ += factor · Θ_other`, without allocating. The caller keeps the sum finite.
    pub fn add_scaled(&mut self, factor: f64, other: &Plant) {
        self.a.add_scaled(factor, &other.a);
        self.b.add_scaled(factor, &other.b);
    }

    /// `‖Θ − Θ_other‖_F`.
    pub fn distance(&self, other: &Plant) -> f64 {
        self.a.distance(&other.a).hypot(self.b.distance(&other.b))
    }

    /// `next = A · state + B · input`.
    #[inline]
    pub fn step(&self, state: &[f64], input: &[f64], next: &mut [f64]) {
        self.a.mul_vec(state, next);
        self.b.add_mul_vec(1.0, input, next);
    }

    /// The same plant with the state `(x, previous u)`, for [`Cost::with_move_weight`](crate::Cost::with_move_weight).
    ///
    /// # Errors
    /// If that makes too many states.
    pub fn with_input_memory(&self) -> Result<Self, ProblemError> {
        let (n, m) = (self.states(), self.inputs());
        let mut augmented = Self::zeros(n + m, m);
        augmented.a.set_block(0, 0, &self.a);
        augmented.b.set_block(0, 0, &self.b);
        augmented.b.set_block(n, 0, &Matrix::identity(m));
        Self::new(augmented.a, augmented.b)
    }

    /// `A − BK`.
    pub fn closed_loop(&self, gain: &Matrix) -> Matrix {
        &self.a - &(&self.b * gain)
    }

    /// # Errors
    /// Unless the plant has the given numbers of states and inputs, and neither is zero.
    pub fn check_size(&self, states: usize, inputs: usize) -> Result<(), ProblemError> {
        check::dimension("a", states)?;
        check::dimension("b", inputs)?;
        check::shape("a", &self.a, states, states)?;
        check::shape("b", &self.b, states, inputs)
    }
}
