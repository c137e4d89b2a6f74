//! A fitted model of one structure.

use lqr_core::Matrix;

use super::delay::MAX_DELAY;
use super::predictor::Predictor;
use super::refine::Estimate;
use super::score::Score;
use super::sensitivity::Parameter;
use super::signals::Problem;
use super::structure::{NoiseModel, Structure};

/// Iterations that each of several initial values gets, and that the best then gets.
const SCREENING_ITERATIONS: usize = 1;
const MAX_ITERATIONS: usize = 10;
/// The tolerance of the cost, and its part per sample.
const TOLERANCE: (f64, f64) = (1.0, 1e-3);

#[derive(Debug, Clone)]
pub(super) struct Candidate {
    pub structure: Structure,
    pub estimate: Estimate,
    pub score: Score,
}

impl Candidate {
    /// Fits `structure` from the best of `starts`. Returns `None` if none has a stable predictor.
    pub fn fit(
        problem: &Problem,
        structure: Structure,
        starts: impl IntoIterator<Item = Predictor>,
    ) -> Option<Self> {
        let starts = starts.into_iter().map(|start| structure.restrict(&start));
        let starts: Vec<_> = starts.filter(|start| structure.is_feasible(start)).collect();
        let iteration_count = if starts.len() > 1 { SCREENING_ITERATIONS } else { 0 };
        let screen = |start: Predictor| {
            let mut estimate = Estimate::with_zero_state(start, problem);
            estimate.solve_linear(
                problem,
                &structure.list_linear_parameters(estimate.predictor.layout),
            );
            structure.refine(&mut estimate, problem, (iteration_count, 0.0));
            estimate
        };
        let screened = starts.into_iter().map(screen).filter(|estimate| estimate.cost.is_finite());
        let mut estimate = screened.min_by(|a, b| a.cost.total_cmp(&b.cost))?;
        let tolerance = TOLERANCE.0 + TOLERANCE.1 * problem.min_sample_count() as f64;
        structure.refine(&mut estimate, problem, (MAX_ITERATIONS, tolerance));
        let candidate = Self { structure, estimate, score: Score::default() };
        Some(Self { score: Score::new(&candidate, problem), ..candidate })
    }

    pub fn predictor(&self) -> &Predictor {
        &self.estimate.predictor
    }

    pub fn list_parameters(&self) -> Vec<Parameter> {
        self.structure.list_parameters(self.predictor().layout)
    }

    /// The parameters' covariance if the prediction errors are white.
    pub fn compute_covariance(&self, problem: &Problem) -> Matrix {
        self.estimate.linearize(problem, &self.list_parameters()).compute_covariance()
    }

    /// Returns each parameter with its standard error from that covariance.
    pub fn compute_standard_errors(&self, problem: &Problem) -> Vec<(Parameter, f64)> {
        let covariance = self.compute_covariance(problem);
        self.list_parameters()
            .into_iter()
            .enumerate()
            .map(|(k, parameter)| (parameter, covariance[(k, k)].sqrt()))
            .collect()
    }
}

impl Structure {
    fn is_feasible(&self, predictor: &Predictor) -> bool {
        // The predictor of a separate noise model has the plant's poles, but not the noise's.
        let has_noise_poles = matches!(self.noise, NoiseModel::Colored | NoiseModel::Drift);
        predictor.delays.iter().all(|&delay| delay <= 1.1 * MAX_DELAY as f64)
            && predictor.is_stable(true)
            && (!has_noise_poles || predictor.is_stable(false))
    }

    pub fn refine(&self, estimate: &mut Estimate, problem: &Problem, limits: (usize, f64)) {
        let parameters = self.list_parameters(estimate.predictor.layout);
        estimate.refine(problem, &parameters, limits, |predictor| self.is_feasible(predictor));
    }
}
