//! A multiple-model estimator for a linear regression whose coefficients jump, drift and recur.

mod bank;
mod checkpoints;
mod filters;
mod history;
mod initial_batch;
mod noise;
mod scales;
mod search;
mod state_visitor;
mod step;

use lqr_core::{Matrix, ProblemError, check};
use statrs::distribution::{ChiSquared, ContinuousCDF};
use sysid::MatrixNormal;

use bank::Bank;
use checkpoints::Checkpoints;
pub use history::{Change, ChangeKind};
use history::{History, JumpSequence};
use initial_batch::InitialBatch;
use noise::Noise;
pub use scales::Role;
use scales::Scales;
use search::Search;
pub use state_visitor::StateVisitor;
pub use step::Innovation;

/// The largest number of outputs, and of regressors.
const MAX_SIZE: u64 = 256;

/// Learns `Θ` in `y = Θz + w` while it changes, with nothing to tune. Only `new` allocates.
///
/// It is a Bayesian mixture of Kalman filters: some assume rates of drift, and others
/// jumps, of one input's effect, of all inputs', of everything, or back to an earlier regime. It
/// learns the noise and its level, bounds the influence of an outlier, and gives the same answers in
/// any units. Regressors at the end of the list cost almost nothing until they differ from zero.
///
/// ```
/// use nonstat::{ChangeBelief, Role};
///
/// let mut belief = ChangeBelief::new(1, &[Role::Input(0), Role::Disturbance])?;
/// let mut rng = lqr_core::Rng::new(1);
/// for step in 0..1000 {
///     let (u, gain) = (rng.sign(), if step < 600 { 2.0 } else { 0.5 });
///     belief.update(&[u, 1.0], &[gain * u + 3.0 + 0.1 * rng.normal()]);
/// }
/// assert_eq!(belief.changes()[0].step, 600);
/// assert!((belief.belief().mean[(0, 0)] - 0.5).abs() < 0.03);
/// # Ok::<(), lqr_core::ProblemError>(())
/// ```
#[derive(Debug, Clone)]
pub struct ChangeBelief {
    steps: u64,
    initial_batch: InitialBatch,
    bank: Bank,
    noise: Noise,
    scales: Scales,
    checkpoints: Checkpoints,
    search: Search,
    history: History,
    /// The mixture as one Gaussian, and whether it is up to date.
    summary: MatrixNormal,
    is_summary_current: bool,
    /// The regressors that have only been zero, and the number up to the last that has not.
    is_unexcited: Vec<bool>,
    active: usize,
    /// The step of the last outlier alarm, and that of the next update of the noise covariance.
    alarm_step: u64,
    reshape_step: u64,
    /// The row `(z, y)`, and the mixture's error on it.
    row: Vec<f64>,
    error: Vec<f64>,
}

impl ChangeBelief {
    /// An estimator without data, for `outputs` outputs and one regressor for each of `roles`.
    ///
    /// # Errors
    /// Unless there are 1 to 256 of each.
    pub fn new(outputs: usize, roles: &[Role]) -> Result<Self, ProblemError> {
        let (n, d) = (outputs, roles.len());
        check::count("outputs", n as u64, MAX_SIZE)?;
        check::count("regressors", d as u64, MAX_SIZE)?;
        Ok(Self {
            steps: 0,
            initial_batch: InitialBatch::new(n, d),
            bank: Bank::new(n, d),
            noise: Noise::new(n),
            scales: Scales::new(n, roles),
            checkpoints: Checkpoints::new(n, d),
            search: Search::new(n, roles),
            history: History::new(n, d),
            summary: MatrixNormal::zeros(n, d),
            is_summary_current: true,
            is_unexcited: vec![true; d],
            active: 0,
            alarm_step: 0,
            reshape_step: 0,
            row: vec![0.0; d + n],
            error: vec![0.0; n],
        })
    }

    /// Declares that the leading regressors are the previous outputs. The first rows are then fitted
    /// under a prior that their coefficient matrix has a spectral radius near 1.
    pub fn enable_state_prior(&mut self) {
        self.initial_batch.has_state_prior = true;
    }

    /// Whether the estimate is still that of the first rows under [`ChangeBelief::enable_state_prior`].
    #[doc(hidden)]
    pub fn is_state_prior_active(&self) -> bool {
        self.initial_batch.has_state_prior && !self.initial_batch.is_complete
    }

    /// Resets the estimate, for a new plant whose noise has about the covariance `noise`.
    /// The count of steps and the log of changes continue.
    pub fn restart(&mut self, noise: Option<&Matrix>) {
        self.initial_batch.gram.set_zero();
        (self.initial_batch.rows, self.initial_batch.is_complete) = (0.0, false);
        match noise {
            Some(noise) => self.initial_batch.prior_noise.copy_from(noise),
            None => self.initial_batch.prior_noise.set_zero(),
        }
        self.history.regimes.iter_mut().for_each(|regime| regime.steps = 0);
        self.fit_initial_batch();
    }

    /// Declares that regressor `j` is a new signal from now on, so that its coefficients are unknown.
    pub fn renew_regressor(&mut self, j: usize) {
        self.is_unexcited[j] = true;
    }

    /// Multiplies the covariance by `factor`, so that the rows so far have less weight.
    /// A factor that is not above 1, or not finite, changes nothing.
    pub fn inflate_covariance(&mut self, factor: f64) {
        if self.initial_batch.is_complete && factor > 1.0 && factor.is_finite() {
            self.belief();
            self.summary.column_covariance.scale(factor);
            self.start_bank(self.bank.members[self.bank.map_index()].jump_sequence);
        }
    }

    /// The current posterior. Its column covariance is in units of [`ChangeBelief::noise`], and is zero
    /// for a regressor that has only been zero.
    pub fn belief(&mut self) -> &MatrixNormal {
        if !std::mem::replace(&mut self.is_summary_current, true) {
            lqr_core::lanes::dispatch_simd(
                #[inline(always)]
                || self.bank.collapse(self.active, &self.noise.whitener, &mut self.summary),
            );
        }
        &self.summary
    }

    /// The covariance `W` of the noise, at the level that it had in the first rows.
    pub fn noise(&self) -> &Matrix {
        &self.noise.covariance
    }

    /// `W⁻¹`.
    pub fn inverse_noise(&self) -> &Matrix {
        &self.noise.inverse
    }

    /// The noise now has this times the covariance [`ChangeBelief::noise`].
    pub fn noise_level(&self) -> f64 {
        self.noise.level
    }

    /// The recent mean square of regressor `j`; the outputs follow the regressors.
    pub fn mean_square(&self, j: usize) -> f64 {
        self.scales.energy(j) * self.noise.level
    }

    /// The latest jumps, up to 256, oldest first.
    pub fn changes(&self) -> &[Change] {
        &self.history.changes
    }

    /// The rows so far, with those that were skipped.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The estimated probability of a jump in a step.
    pub fn hazard(&self) -> f64 {
        self.history.hazard(self.steps)
    }

    /// Whether the most probable hypothesis has the coefficients drift.
    pub fn is_drifting(&self) -> bool {
        self.bank.members[self.bank.map_index()].drift.memory.is_finite()
    }

    /// What drift adds to the variance of each regressor in a step, by the most probable hypothesis.
    pub fn diffusion(&self) -> impl Iterator<Item = f64> {
        let map_index = self.bank.map_index();
        self.bank.diffusion.iter().map(move |lanes| lanes.0[map_index])
    }

    fn fit_initial_batch(&mut self) {
        let degrees = self.initial_batch.fit(&mut self.summary);
        self.noise.start(&self.initial_batch.noise, degrees.max(1.0));
        self.scales.start(&self.initial_batch.gram, self.initial_batch.rows.max(1.0));
        self.scales.set_units(&self.summary.mean, &self.noise.covariance);
        let earlier = self.bank.members[self.bank.map_index()].jump_sequence;
        self.start_bank(JumpSequence { regime: self.steps, ..earlier });
    }

    /// Starts the bank and the checkpoints from the summary.
    fn start_bank(&mut self, jump_sequence: JumpSequence) {
        for (j, is_unexcited) in self.is_unexcited.iter_mut().enumerate() {
            *is_unexcited = self.summary.column_covariance[(j, j)] == 0.0;
        }
        self.active = self
            .is_unexcited
            .iter()
            .rposition(|is_unexcited| !is_unexcited)
            .map_or(0, |last| last + 1);
        self.is_summary_current = true;
        self.bank.start(&self.summary, jump_sequence);
        self.checkpoints.clear();
        self.checkpoints.push(self.steps, self.steps + 1, &self.summary, self.bank.members[0]);
        self.reshape_step = 0;
    }
}

fn compute_chi_squared_quantile(degrees: usize, probability: f64) -> f64 {
    ChiSquared::new(degrees as f64)
        .map_or(0.0, |distribution| distribution.inverse_cdf(probability))
}
