//! Probing by the value of information.

use lqr_core::{Cholesky, Exciter, Matrix, Rng, vector};

/// Upper bound on the probe's cost per step, as a multiple of the loss due to the error in `B`.
const MAX_PROBE_TO_LOSS_RATIO: f64 = 4.0;
/// Upper bound on the probe's cost per step, as a fraction of `tr(PW)`. A larger probe dominates the
/// state covariance, which increases the sensitivity `c` from which its own amplitude is computed.
const MAX_PROBE_TO_NOISE_COST_RATIO: f64 = 0.6;
/// The target information is acquired in no fewer steps than this.
const MIN_PROBE_STEPS: f64 = 8.0;
/// The cost of probing for jumps that leave `A − BK` unchanged, relative to that of identifying `B`.
const DETECTION_PROBE_RATIO: f64 = 0.035;
/// A gain that tracks a drifting plant keeps `A − BK` constant, which biases the estimate of `B`
/// towards zero. Probes that cost this fraction of the tracking loss outweigh that.
const DRIFT_PROBE_RATIO: f64 = 0.3;

/// The quantities that determine the value of information about `B`.
///
/// An error `Δ` in `B` moves the optimal input by `H⁻¹Δᵀp`, where `p` is half the gradient of the
/// cost-to-go at the next state. The loss per step is thus `c · tr(H⁻¹S)`, with `c = E pᵀWp`.
#[derive(Debug, Clone, Copy)]
pub struct ProbeDesignInputs<'a> {
    /// `S`: `B` has the covariance `W ⊗ S`, given all that feedback alone will reveal.
    pub column_covariance: &'a Matrix,
    /// `H`: a deviation `v` from the optimal input costs `vᵀHv`.
    pub input_hessian: &'a Matrix,
    /// `c`.
    pub sensitivity: f64,
    /// `tr(PW)`: the cost per step of noise with covariance `W`.
    pub noise_cost: f64,
    /// The loss per step due to drift of the closed loop.
    pub tracking_cost: f64,
    /// The current noise covariance is `noise_level · W`.
    pub noise_level: f64,
    /// The number of steps for which information gained now is useful.
    pub lifetime: f64,
    /// The probability of a jump per step.
    pub hazard: f64,
    /// The upper bound on the probe's cost per step; it may be infinite.
    pub max_cost: f64,
}

/// Adds random signs along the input directions whose effect is too uncertain.
///
/// In units where `H = I`, information `J` costs `J` and leaves a loss of `cL / J` over a lifetime
/// `L`, so the optimum is `J = √(cL)`. The probe acquires the missing information. After that only a
/// small probe remains, to detect changes that feedback hides. Only `new` allocates.
#[derive(Debug, Clone)]
pub struct ValueProbe {
    /// A probe is the sum of these columns with random signs.
    pub directions: Matrix,
    /// The number of probes so far, which with the seed determines the next signs.
    pub sample_count: u64,
    seed: u64,
    whitened: Matrix,
    workspace: Matrix,
    hessian_factor: Cholesky,
    covariance_factor: Cholesky,
}

impl ValueProbe {
    /// A probe that is zero until [`ValueProbe::update_design`] is called.
    pub fn new(inputs: usize, seed: u64) -> Self {
        Self {
            directions: Matrix::zeros(inputs, 2 * inputs),
            sample_count: 0,
            seed: Rng::new(seed).next_u64(),
            whitened: Matrix::zeros(inputs, inputs),
            workspace: Matrix::zeros(inputs, inputs),
            hessian_factor: Cholesky::new(inputs),
            covariance_factor: Cholesky::new(inputs),
        }
    }

    /// Computes the directions, and returns the expected cost of a probe. A `design` that is not
    /// finite gives no probe.
    ///
    /// # Panics
    /// If a matrix of `design` is not inputs by inputs.
    pub fn update_design(&mut self, design: &ProbeDesignInputs) -> f64 {
        let &ProbeDesignInputs { sensitivity, noise_cost, noise_level, lifetime, hazard, .. } =
            design;
        let m = self.whitened.rows();
        self.hessian_factor.factor_semidefinite(design.input_hessian);
        self.workspace.copy_from(design.column_covariance);
        self.hessian_factor.right_solve_lower_transpose(&mut self.workspace);
        self.whitened.set_transpose(&self.workspace);
        self.hessian_factor.right_solve_lower_transpose(&mut self.whitened);
        self.covariance_factor.factor_semidefinite(&self.whitened);

        let target_information = (sensitivity * lifetime / noise_level).sqrt();
        let max_power = noise_level * MAX_PROBE_TO_NOISE_COST_RATIO * noise_cost / m as f64;
        let detection_power =
            DETECTION_PROBE_RATIO * (sensitivity * noise_level * hazard).sqrt().min(max_power);
        let drift_power = DRIFT_PROBE_RATIO * (design.tracking_cost / m as f64).min(max_power);
        self.directions.set_zero();
        for k in 0..m {
            let column = self.covariance_factor.lower().col(k);
            let variance = vector::dot(column, column);
            let deficit = 1.0 - 1.0 / (variance * target_information).powi(2);
            if deficit > 0.0 {
                let limit =
                    (noise_level * target_information / MIN_PROBE_STEPS).min(max_power) / variance;
                let amplitude = (MAX_PROBE_TO_LOSS_RATIO * deficit * sensitivity).min(limit).sqrt();
                vector::add_scaled(self.directions.col_mut(k), amplitude, column);
            }
            self.directions[(k, m + k)] = (detection_power + drift_power).sqrt();
        }
        let cost = self.directions.inner(&self.directions);
        self.directions.scale((design.max_cost / cost).sqrt().min(1.0));
        (0..2 * m).for_each(|k| self.hessian_factor.solve_upper(self.directions.col_mut(k)));
        if !self.directions.is_finite() {
            self.directions.set_zero();
            return 0.0;
        }
        cost.min(design.max_cost)
    }
}

impl Exciter for ValueProbe {
    fn excite(&mut self, input: &mut [f64]) {
        let (mut rng, mut bits) = (Rng::new(self.seed ^ self.sample_count), 0);
        self.sample_count = self.sample_count.wrapping_add(1);
        for k in 0..self.directions.cols() {
            bits = if k % 64 == 0 { rng.next_u64() } else { bits >> 1 };
            vector::add_scaled(input, 2.0 * (bits & 1) as f64 - 1.0, self.directions.col(k));
        }
    }
}
