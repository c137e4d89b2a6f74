//! The posterior that the planner uses: the estimate from the data, combined with a nominal model,
//! a parameterization and the prior learned from earlier episodes.

use lqr_core::{Cost, Matrix, Plant, ProblemError, solve_dare};
use meta::{EpisodePosterior, LearnedPrior};
use nonstat::{ChangeBelief, StateVisitor};
use sysid::{GaussianBelief, GaussianUpdater, MatrixNormal, Parameterization};

use super::compute_reduced_chi_squared_quantile;
use super::long_run_prior::LongRunPrior;
use super::sinusoids::SIGNAL_COUNT;
use super::state_prior::StatePrior;

/// The relative error of each column of a nominal model, unless the data show a larger one.
const NOMINAL_MODEL_ERROR: f64 = 0.15;
/// The expected norm of a row of `[A B]` under the weak prior, in the units of the cost-to-go.
const WEAK_PRIOR_ROW_NORM: f64 = 0.4;
/// A prior is ignored while its squared Mahalanobis distance per coefficient exceeds this.
const PRIOR_REJECTION_RATIO: f64 = 4.0;
/// The smallest noise variance when a prior is applied, relative to the mean square of the output.
const NOISE_FLOOR: f64 = 1e-6;
/// The confidence level at which a disturbance must differ from zero to be compensated.
const DISTURBANCE_CONFIDENCE: f64 = 0.999;

#[derive(Debug, Clone)]
pub(super) struct ModelPosterior {
    /// Over `(x, u, φ)`, where `φ` are the disturbances' signals.
    pub parameters: MatrixNormal,
    pub model: Plant,
    pub learned_prior: Option<LearnedPrior>,
    nominal_model: Option<Matrix>,
    state_prior: StatePrior,
    long_run_prior: LongRunPrior,
    /// The parameters that are unknown, if not all are.
    structure: Option<GaussianBelief>,
    updater: Option<GaussianUpdater>,
    /// Whether `parameters` is the updater's posterior.
    is_conditioned: bool,
    column_covariance: Matrix,
    noise: Matrix,
    zeros: Vec<f64>,
    /// Whether each disturbance has enough samples to be tested.
    pub usable_signals: [bool; SIGNAL_COUNT],
    disturbance_threshold: f64,
}

impl ModelPosterior {
    pub fn new(
        n: usize,
        m: usize,
        nominal_model: Option<&Plant>,
        parameterization: Option<&Parameterization>,
        learned_prior: Option<LearnedPrior>,
    ) -> Self {
        let width = n + m;
        let structure = parameterization.map(GaussianBelief::within);
        let prior = learned_prior.as_ref().map(LearnedPrior::belief).or(structure.as_ref());
        Self {
            parameters: MatrixNormal::zeros(n, width + SIGNAL_COUNT),
            model: Plant::zeros(n, m),
            updater: prior.map(GaussianUpdater::new),
            is_conditioned: false,
            learned_prior,
            nominal_model: nominal_model.map(Plant::theta),
            long_run_prior: LongRunPrior::new((n, width + SIGNAL_COUNT), width),
            state_prior: StatePrior::new(n, width + SIGNAL_COUNT),
            structure,
            column_covariance: Matrix::zeros(width, width),
            noise: Matrix::zeros(n, n),
            usable_signals: [true; SIGNAL_COUNT],
            zeros: vec![0.0; n],
            disturbance_threshold: compute_reduced_chi_squared_quantile(n, DISTURBANCE_CONFIDENCE),
        }
    }

    pub fn visit_state(&mut self, visitor: &mut dyn StateVisitor) {
        visitor.visit_distribution("posterior", &mut self.parameters);
        self.long_run_prior.visit_state(visitor);
        visitor.visit_number("state_prior.variance", &mut self.state_prior.variance);
        if let Some(structure) = &mut self.structure {
            visitor.visit_matrix("posterior.structure", structure.factor_mut());
        }
        self.model.set_theta(&self.parameters.mean).ok();
    }

    /// Whether there is a model before there are data.
    pub fn has_prior_model(&self) -> bool {
        self.learned_prior.is_some() || self.nominal_model.is_some()
    }

    /// The standard deviation of each entry of `[A B]`.
    pub fn compute_standard_deviations(&self, estimator: &ChangeBelief) -> Matrix {
        if let Some(updater) = self.updater.as_ref().filter(|_| self.is_conditioned) {
            return updater.posterior().deviations();
        }
        let (noise, column_covariance) = (estimator.noise(), &self.parameters.column_covariance);
        let compute_deviation = |i, j| match column_covariance[(j, j)] {
            0.0 => f64::INFINITY,
            variance => (noise[(i, i)] * variance.max(0.0)).sqrt(),
        };
        Matrix::from_fn(noise.rows(), self.column_covariance.rows(), compute_deviation)
    }

    /// `weight` is the cost of a prediction error in each state.
    pub fn update(&mut self, estimator: &mut ChangeBelief, weight: &Matrix) {
        self.load_estimate(estimator);
        if self.learned_prior.is_none() {
            self.apply_nominal_model(estimator.inverse_noise());
        }
        self.is_conditioned = self.apply_prior(estimator);
        if self.is_conditioned {
            self.adopt_posterior(weight, estimator.noise());
        }
        self.model.set_theta(&self.parameters.mean).ok();
    }

    /// Copies the estimator's posterior. Without a prior from the user or from earlier episodes, the
    /// hierarchical priors apply. Each disturbance is set to zero unless it is significant.
    fn load_estimate(&mut self, estimator: &mut ChangeBelief) {
        self.parameters.copy_from(estimator.belief());
        let has_prior = self.updater.is_some() || self.nominal_model.is_some();
        if !has_prior && !estimator.is_state_prior_active() {
            self.long_run_prior.update_and_apply(&mut self.parameters, estimator);
            self.state_prior.update_and_apply(&mut self.parameters, estimator.inverse_noise());
        }
        let (n, width) = (self.zeros.len() as f64, self.column_covariance.rows());
        for j in (width..width + SIGNAL_COUNT).rev() {
            let (column, variance) =
                (self.parameters.mean.col(j), self.parameters.column_covariance[(j, j)]);
            if variance > 0.0
                && (!self.usable_signals[j - width]
                    || estimator.inverse_noise().bilinear(column, column)
                        < self.disturbance_threshold * n * variance)
            {
                self.parameters.condition_on_column(j, &self.zeros, 0.0);
                self.parameters.mean.col_mut(j).fill(0.0);
            }
        }
    }

    /// Treats each column of the nominal model as a measurement, whose variance grows with its
    /// distance from the estimate.
    fn apply_nominal_model(&mut self, inverse_noise: &Matrix) {
        let Some(nominal_model) = &self.nominal_model else { return };
        let n = self.zeros.len() as f64;
        for j in 0..nominal_model.cols() {
            let (nominal, estimate) = (nominal_model.col(j), self.parameters.mean.col(j));
            let size = inverse_noise.bilinear(nominal, nominal) / n;
            let squared_error = size
                + (inverse_noise.bilinear(estimate, estimate)
                    - 2.0 * inverse_noise.bilinear(estimate, nominal))
                    / n;
            let error_variance = self.parameters.column_covariance[(j, j)];
            if error_variance == 0.0 {
                self.parameters.mean.col_mut(j).copy_from_slice(nominal);
            } else {
                let variance = NOMINAL_MODEL_ERROR.powi(2) * size
                    + (squared_error - 2.0 * error_variance).max(0.0);
                self.parameters.condition_on_column(j, nominal, variance + 1e-12 * error_variance);
            }
        }
    }

    /// Applies the learned prior or the structure, and returns whether it is consistent with the data.
    fn apply_prior(&mut self, estimator: &ChangeBelief) -> bool {
        let Some(updater) = &mut self.updater else { return false };
        let (n, d) = self.parameters.mean.shape();
        let prior = match (&self.learned_prior, &mut self.structure) {
            (Some(learned_prior), _) => learned_prior.belief(),
            (None, Some(structure))
                if estimator.mean_square(d) > 0.0 || self.nominal_model.is_none() =>
            {
                structure.rescale(|i, j| 10.0 * compute_entry_scale(estimator, d, i, j));
                structure
            }
            _ => return false,
        };
        self.noise.copy_from(estimator.noise());
        (0..n).for_each(|i| self.noise[(i, i)] += NOISE_FLOOR * estimator.mean_square(d + i));
        let limit = PRIOR_REJECTION_RATIO * (1 + n * self.column_covariance.rows()) as f64;
        updater
            .condition(prior, &self.parameters, &self.noise)
            .is_some_and(|distance| distance < limit)
    }

    /// Replaces the distribution of `[A B]`, and conditions the disturbances on it.
    fn adopt_posterior(&mut self, weight: &Matrix, noise: &Matrix) {
        let Some(posterior) = self.updater.as_ref().map(GaussianUpdater::posterior) else {
            return;
        };
        let (width, d) = (self.column_covariance.rows(), self.parameters.mean.cols());
        if (width..d).any(|j| self.parameters.mean.col(j) != self.zeros) {
            (0..width)
                .for_each(|j| self.parameters.condition_on_column(j, posterior.mean().col(j), 0.0));
        }
        // The column covariance, in units of the noise, that costs as much as the posterior's errors do.
        posterior.write_column_covariance(weight, &mut self.column_covariance);
        let unit = weight.inner(noise);
        self.column_covariance.scale(if unit > 0.0 { 1.0 / unit } else { 0.0 });
        self.parameters.mean.set_block(0, 0, posterior.mean());
        self.parameters.column_covariance.set_zero();
        self.parameters.column_covariance.set_block(0, 0, &self.column_covariance);
    }

    /// Adds an episode of `steps` steps to the learned prior.
    pub fn update_learned_prior(
        &mut self,
        estimator: &mut ChangeBelief,
        cost: &Cost,
        steps: u64,
    ) -> Result<(), ProblemError> {
        let ((n, d), width) = (self.parameters.mean.shape(), self.column_covariance.rows());
        let mut weak_prior = match &self.structure {
            Some(structure) => structure.clone(),
            None => GaussianBelief::within(&Parameterization::unstructured(n, width - n)?),
        };
        // The cost-to-go gives each signal a scale, even one that hardly moved in this episode.
        let weights = solve_dare(&self.model, cost).ok().map(|lqr| {
            let states = (0..n).map(|i| lqr.cost_to_go()[(i, i)]);
            states.chain((0..width - n).map(|j| lqr.input_hessian()[(j, j)])).collect::<Vec<_>>()
        });
        let scale = |i: usize, j: usize| match &weights {
            Some(weights) if weights.iter().all(|&w| w > 0.0) => (weights[j] / weights[i]).sqrt(),
            _ => compute_entry_scale(estimator, d, i, j),
        };
        weak_prior.rescale(|i, j| WEAK_PRIOR_ROW_NORM * scale(i, j) / (width as f64).sqrt());
        let noise = estimator.noise() * estimator.noise_level();
        self.load_estimate(estimator);
        let is_plausible = self.learned_prior.is_some() && self.apply_prior(estimator);
        let updater = match &self.updater {
            Some(updater) if is_plausible => updater.clone(),
            _ => {
                let mut updater = GaussianUpdater::new(&weak_prior);
                self.noise.copy_from(estimator.noise());
                (0..n)
                    .for_each(|i| self.noise[(i, i)] += NOISE_FLOOR * estimator.mean_square(d + i));
                updater.condition(&weak_prior, &self.parameters, &self.noise);
                updater
            }
        };
        let episode = EpisodePosterior {
            posterior: updater.posterior(),
            weak_prior: &weak_prior,
            noise: &noise,
            steps,
        };
        let learned_prior = match &mut self.learned_prior {
            Some(learned_prior) => learned_prior.learn(&episode).map(|()| learned_prior)?,
            None => self.learned_prior.insert(LearnedPrior::new(&episode)?),
        };
        (self.updater, self.is_conditioned) =
            (Some(GaussianUpdater::new(learned_prior.belief())), false);
        Ok(())
    }
}

/// The size at which entry `(i, j)` alone would account for output `i`.
fn compute_entry_scale(estimator: &ChangeBelief, regressors: usize, i: usize, j: usize) -> f64 {
    (estimator.mean_square(regressors + i) / estimator.mean_square(j)).sqrt()
}
