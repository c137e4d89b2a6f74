//! The optimal policy for a known sequence of plants, evaluated forwards in bounded memory.

use lqr_core::{Cholesky, Matrix, Plant, RiccatiSweep};

use crate::extrapolation::Extrapolator;
use crate::{PlantPath, Scenario, Scoring, SimulationError};

/// Once the relative change of `P` is below this, the gain is constant back to the previous change
/// of the plant.
pub(crate) const CONVERGENCE_TOLERANCE: f64 = 1e-13;
/// The number of coefficients that are buffered, unless `√T` steps need more.
const MAX_BUFFER_LENGTH: usize = 1 << 17;

/// `u = −Kₜx − kₜ`, for the cost-to-go `xᵀPₜx + 2pₜᵀx`.
///
/// The recursion runs backwards and its results are needed forwards. So one pass keeps a checkpoint
/// for each block of steps, and each block is swept again when it is reached: memory `O(√T)`.
pub(crate) struct OptimalPolicy<'a> {
    /// `K` at the first step of the current interval, then its first and second forward differences.
    pub gain: [Matrix; 3],
    /// The same for `H = R + BᵀPB`.
    pub input_hessian: [Matrix; 3],
    /// How many of those three terms are in use; the others are to be read as zero. It is 1 under
    /// [`Scoring::Difference`].
    pub term_count: usize,
    pub feedforward: Vec<f64>,
    /// The end of the current interval.
    pub valid_until: u64,
    scenario: &'a Scenario,
    path: PlantPath,
    /// The end and term count of each interval in the current block, latest first.
    intervals: Vec<(u64, usize)>,
    /// For each interval, `(K, H)` for each term and then `k`.
    coefficients: Vec<f64>,
    max_interval_count: usize,
    /// `(t, Pₜ, pₜ)` at the end of each later block, latest first.
    checkpoints: Vec<(u64, Matrix, Vec<f64>)>,
    sweep: RiccatiSweep,
    extrapolator: Option<Extrapolator>,
    linear_term: Vec<f64>,
    plant: Plant,
    factor: Cholesky,
    scratch: Vec<f64>,
}

impl<'a> OptimalPolicy<'a> {
    pub fn new(scenario: &'a Scenario, path: &PlantPath) -> Result<Self, SimulationError> {
        let (n, m) = (scenario.cost.states(), scenario.cost.inputs());
        let can_extrapolate = path.is_drifting() && scenario.scoring() == Scoring::Identity;
        let mut policy = Self {
            gain: std::array::from_fn(|_| Matrix::zeros(m, n)),
            input_hessian: std::array::from_fn(|_| Matrix::zeros(m, m)),
            term_count: 1,
            feedforward: vec![0.0; m],
            valid_until: 0,
            scenario,
            path: path.clone(),
            intervals: Vec::new(),
            coefficients: Vec::new(),
            max_interval_count: (MAX_BUFFER_LENGTH / (m * (n + m + 1)))
                .max(scenario.steps.isqrt() as usize),
            checkpoints: Vec::new(),
            sweep: RiccatiSweep::new(n, m),
            extrapolator: can_extrapolate.then(|| Extrapolator::new(n, m)),
            linear_term: vec![0.0; n],
            plant: path.first().clone(),
            factor: Cholesky::new(m),
            scratch: vec![0.0; n],
        };
        policy.sweep.restart(&scenario.compute_terminal_weight(path));
        let mut end = scenario.steps;
        while end > 0 {
            let cost_to_go = policy.sweep.lqr().cost_to_go().clone();
            policy.checkpoints.push((end, cost_to_go, policy.linear_term.clone()));
            end = policy.sweep_block(end)?;
        }
        policy.checkpoints.pop();
        policy.advance();
        Ok(policy)
    }

    /// Advances to the interval that starts at `valid_until`.
    pub fn advance(&mut self) {
        if self.intervals.is_empty()
            && let Some((end, cost_to_go, linear_term)) = self.checkpoints.pop()
        {
            self.sweep.restart(&cost_to_go);
            self.linear_term = linear_term;
            self.sweep_block(end).expect("the same block was swept before");
        }
        let Some(interval) = self.intervals.pop() else { return self.valid_until = u64::MAX };
        (self.valid_until, self.term_count) = interval;
        let (m, n) = self.gain[0].shape();
        let start = self.coefficients.len() - self.term_count * m * (n + m) - m;
        let (terms, feedforward) =
            self.coefficients[start..].split_at(self.term_count * m * (n + m));
        for (order, term) in terms.chunks_exact(m * (n + m)).enumerate() {
            self.gain[order].set_from_fn(|i, j| term[j * m + i]);
            self.input_hessian[order].set_from_fn(|i, j| term[(n + j) * m + i]);
        }
        self.feedforward.copy_from_slice(feedforward);
        self.coefficients.truncate(start);
    }

    /// Sweeps back from step `end` until the block is full, and returns the step that it reached.
    fn sweep_block(&mut self, mut end: u64) -> Result<u64, SimulationError> {
        self.intervals.clear();
        self.coefficients.clear();
        let is_predictable = self.scenario.is_predictable();
        let (mut constant_interval, mut segment) = (0..0, 0..0);
        while end > 0 && self.intervals.len() < self.max_interval_count {
            let step = end - 1;
            if !constant_interval.contains(&step) {
                constant_interval = self.path.write_model_at(step, &mut self.plant);
            }
            if is_predictable {
                // g = Pₜ₊₁dₜ + pₜ₊₁
                self.scenario.write_predictable_part(step, &self.plant, &mut self.scratch);
                let cost_to_go = self.sweep.lqr().cost_to_go();
                cost_to_go.add_mul_vec(1.0, &self.scratch, &mut self.linear_term);
            }
            let change = (self.sweep.step(&self.plant, &self.scenario.cost))
                .ok_or(SimulationError::NoOptimum { step })?;
            let mut skipped_steps = 0;
            if let Some(extrapolator) = &mut self.extrapolator {
                if !segment.contains(&step) {
                    segment = self.path.find_segment(step);
                    extrapolator.clear();
                }
                skipped_steps = extrapolator.push(self.sweep.lqr(), step - segment.start);
                if skipped_steps > 0 {
                    self.sweep
                        .restart(extrapolator.extrapolate(skipped_steps, &mut self.coefficients));
                }
            }
            if skipped_steps == 0 {
                for matrix in [self.sweep.lqr().gain(), self.sweep.lqr().input_hessian()] {
                    (0..matrix.cols()).for_each(|j| self.coefficients.extend(matrix.col(j)));
                }
            }
            self.push_feedforward(is_predictable);
            self.intervals.push((end, if skipped_steps > 0 { 3 } else { 1 }));
            let has_converged = change <= CONVERGENCE_TOLERANCE && !is_predictable;
            end = if has_converged && skipped_steps == 0 {
                constant_interval.start
            } else {
                step - skipped_steps
            };
        }
        Ok(end)
    }

    /// Appends `kₜ = H⁻¹Bᵀg`, and replaces `g` by `pₜ = (A − BK)ᵀg`.
    fn push_feedforward(&mut self, is_predictable: bool) {
        let (lqr, start) = (self.sweep.lqr(), self.coefficients.len());
        self.coefficients.resize(start + self.plant.inputs(), 0.0);
        if is_predictable && self.factor.factor(lqr.input_hessian()).is_ok() {
            let feedforward = &mut self.coefficients[start..];
            self.plant.b().add_transpose_mul_vec(1.0, &self.linear_term, feedforward);
            self.scratch.fill(0.0);
            self.plant.a().add_transpose_mul_vec(1.0, &self.linear_term, &mut self.scratch);
            lqr.gain().add_transpose_mul_vec(-1.0, feedforward, &mut self.scratch);
            std::mem::swap(&mut self.linear_term, &mut self.scratch);
            self.factor.solve(feedforward);
        }
    }
}
