//! The model structure, and its one-step predictor.
//!
//! Each output has a chain of plant states `x` and a chain of noise states `w`, in observer
//! canonical form for the operator `δ = q − σ`:
//!
//! ```text
//! δ xₖ = xₖ₊₁ + Aₖ x₁ + Kₖ e + Bₖ u[t − delay]   (plus a constant in the last state)
//! δ wₖ = wₖ₊₁ + Fₖ w₁ + Gₖ e
//!    y = x₁ + w₁ + D u + e
//! ```
//!
//! With `σ = 1` the coefficients stay well conditioned however fast the plant is sampled, and an
//! integrator is a last `A` of zero. A fractional delay interpolates the input linearly.

use lqr_core::{Eigenvalue, Matrix};

/// The sizes of a [`Predictor`], and the indices of its states and signals.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Layout {
    pub input_count: usize,
    pub output_count: usize,
    /// Plant states for each output.
    pub order: usize,
    /// Noise states for each output.
    pub noise_order: usize,
}

#[rustfmt::skip]
impl Layout {
    #[inline] pub fn plant_state(self, output: usize, k: usize) -> usize { output * self.order + k }
    #[inline] pub fn noise_state(self, output: usize, k: usize) -> usize { self.plant_state_count() + output * self.noise_order + k }
    #[inline] pub fn plant_state_count(self) -> usize { self.output_count * self.order }
    #[inline] pub fn state_count(self) -> usize { self.output_count * (self.order + self.noise_order) }

    // The signals that drive the states: `x₁`, `w₁`, `e`, the delayed `u`, and 1.
    #[inline] pub fn plant_column(self, output: usize) -> usize { output }
    #[inline] pub fn noise_column(self, output: usize) -> usize { self.output_count + output }
    #[inline] pub fn innovation_column(self, output: usize) -> usize { 2 * self.output_count + output }
    #[inline] pub fn input_column(self, input: usize) -> usize { 3 * self.output_count + input }
    #[inline] pub fn constant_column(self) -> usize { self.input_column(self.input_count) }
    #[inline] pub fn column_count(self) -> usize { self.constant_column() + 1 }

    // A trace also has `∂u/∂delay`, 1 for an output that is measured, and the prediction.
    #[inline] pub fn slope_column(self, input: usize) -> usize { self.column_count() + input }
    #[inline] pub fn measured_column(self, output: usize) -> usize { self.slope_column(self.input_count) + output }
    #[inline] pub fn prediction_column(self, output: usize) -> usize { self.measured_column(self.output_count) + output }
    #[inline] pub fn trace_width(self) -> usize { self.prediction_column(self.output_count) }
}

impl Layout {
    /// Whether `state` is driven by the next state, as all but the last of a chain are.
    #[inline(always)]
    pub fn has_successor(self, state: usize) -> bool {
        // 32-bit division is faster.
        match state.checked_sub(self.plant_state_count()) {
            None => !(state as u32 + 1).is_multiple_of(self.order as u32),
            Some(index) => !(index as u32 + 1).is_multiple_of(self.noise_order as u32),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Predictor {
    pub layout: Layout,
    /// `σ`.
    pub shift: f64,
    /// A row for each state and a column for each driving signal.
    pub coefficients: Matrix,
    /// `D`.
    pub feedthrough: Matrix,
    /// In samples, for each input.
    pub delays: Vec<f64>,
}

impl Predictor {
    pub fn zeros(layout: Layout) -> Self {
        Self {
            layout,
            shift: 1.0,
            coefficients: Matrix::zeros(layout.state_count(), layout.column_count()),
            feedthrough: Matrix::zeros(layout.output_count, layout.input_count),
            delays: vec![0.0; layout.input_count],
        }
    }

    /// Returns the matrix of `δ` on the first `size` states, with `e = −x₁ − w₁` if `is_predictor`
    /// and else `e = 0`.
    pub fn build_dynamics(&self, size: usize, is_predictor: bool) -> Matrix {
        let layout = self.layout;
        let mut matrix =
            Matrix::from_fn(size, size, |i, j| f64::from(j == i + 1 && layout.has_successor(i)));
        for l in 0..layout.output_count {
            let heads = [
                (layout.plant_state(l, 0), layout.plant_column(l)),
                (layout.noise_state(l, 0), layout.noise_column(l)),
            ];
            for (head, column) in heads.into_iter().filter(|&(head, _)| head < size) {
                for i in 0..size {
                    let gain = if is_predictor {
                        self.coefficients[(i, layout.innovation_column(l))]
                    } else {
                        0.0
                    };
                    matrix[(i, head)] += self.coefficients[(i, column)] - gain;
                }
            }
        }
        matrix
    }

    /// The plant's poles, largest first.
    pub fn compute_poles(&self) -> Vec<Eigenvalue> {
        let mut poles = self.build_dynamics(self.layout.plant_state_count(), false).eigenvalues();
        poles.iter_mut().for_each(|pole| pole.re += self.shift);
        poles.sort_by(|a, b| b.norm().total_cmp(&a.norm()));
        poles
    }

    /// Whether no mode of the predictor, or with `is_predictor` false of the model, grows.
    pub fn is_stable(&self, is_predictor: bool) -> bool {
        // The trace of the k-th power is Σ λᵏ, which no scaling of the states affects.
        const SQUARING_COUNT: usize = 24;
        const MAX_TRACE: f64 = 100.0;
        let mut power = self.build_dynamics(self.layout.state_count(), is_predictor);
        power.add_diagonal(self.shift);
        let mut square = power.clone();
        for _ in 0..SQUARING_COUNT {
            square.set_product(&power, &power);
            std::mem::swap(&mut power, &mut square);
            if power.trace().abs() > MAX_TRACE + power.rows() as f64 {
                return false;
            }
            if power.max_abs() < 1e-30 {
                break;
            }
        }
        power.is_finite()
    }
}
