//! Everything about an experiment but its controllers.

use std::sync::Arc;

use lqr_core::{
    Cost, Limits, Matrix, Plant, ProblemError, Riccati, RiccatiSweep, Rng, check, derive_seed,
    solve_dare,
};

use crate::{Forecast, Instance, Noise, PlantPath, SimulationError};

/// How regret is measured.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scoring {
    /// `Σ (u + Kₜx)ᵀ(R + BₜᵀPₜ₊₁Bₜ)(u + Kₜx)`, with the optimal gains for the true sequence of
    /// models. Its mean is that of the difference of costs, and its variance far smaller. It needs
    /// noise of mean zero and no limits.
    Identity,
    /// The cost minus the comparator's on the same noise. Without limits the comparator is the
    /// optimum that knows every model and the predictable part of the noise; with them, MPC that
    /// knows the model in force and that part.
    Difference,
}

/// The plant, noise, cost, limits and length of a run. Each `with_…` refuses a wrong size.
#[derive(Clone)]
pub struct Scenario {
    pub(crate) instance: Arc<dyn Instance>,
    pub(crate) cost: Cost,
    pub(crate) noise: Noise,
    pub(crate) limits: Limits,
    pub(crate) initial_state: Vec<f64>,
    pub(crate) operating_point: Option<(Vec<f64>, Vec<f64>)>,
    pub(crate) steps: u64,
    pub(crate) horizon: usize,
    /// The task, and the number of episodes in a run.
    pub(crate) episodes: Option<(mpc::Task, usize)>,
    pub(crate) priming: Option<Priming>,
    pub(crate) forecast: Option<Forecast>,
    /// Gaussian noise with the covariance of `noise`, from which forecast errors are drawn.
    pub(crate) forecast_noise: Noise,
    pub(crate) records_trajectories: bool,
    pub(crate) records_suboptimality: bool,
    terminal: Option<Matrix>,
    use_difference_scoring: bool,
}

/// Unscored steps before a run, with the input `u = −Kx + ση` for `η ~ N(0, I)`.
#[derive(Debug, Clone, PartialEq)]
pub struct Priming {
    /// The number of steps.
    pub steps: u64,
    /// `K`, which should stabilize the plant of step 0.
    pub gain: Matrix,
    /// `σ`.
    pub sigma: f64,
}

/// The random streams of a run.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Plant,
    Noise,
    Controller,
    Priming,
}

impl Stream {
    pub fn seed(self, seed: u64, run: usize) -> u64 {
        derive_seed(derive_seed(seed, run as u64), self as u64)
    }
}

/// The expected cost of a run with every model known, without limits or predictable noise.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Benchmarks {
    /// The comparator's expected cost, the terminal cost included.
    pub optimal_cost: f64,
    /// `Σ J*(Θₜ)`, the comparator in the proof of Luo, Gupta and Kolar; infinite if a model
    /// has no stabilizing Riccati solution.
    pub steady_cost: f64,
}

impl Scenario {
    /// The maximum number of steps of a run.
    pub const MAX_STEPS: u64 = 1_000_000_000_000;
    /// The longest horizon of the comparator's MPC.
    pub const MAX_HORIZON: u64 = 10_000;
    /// The maximum number of states and inputs together.
    pub const MAX_SIZE: u64 = 256;

    /// `steps` steps from the origin, with standard normal noise and no limits.
    ///
    /// # Errors
    /// If sizes disagree, or there are more than 10¹² steps or 256 states and inputs.
    pub fn new(
        instance: impl Instance + 'static,
        cost: Cost,
        steps: u64,
    ) -> Result<Self, ProblemError> {
        let (n, m) = (cost.states(), cost.inputs());
        check::count("steps", steps, Self::MAX_STEPS)?;
        check::count("states and inputs", (n + m) as u64, Self::MAX_SIZE)?;
        let scenario = Self {
            instance: Arc::new(instance),
            cost,
            noise: Noise::gaussian(Matrix::identity(n))?,
            limits: Limits::free(n, m),
            initial_state: vec![0.0; n],
            operating_point: None,
            steps,
            horizon: 20,
            episodes: None,
            priming: None,
            forecast: None,
            forecast_noise: Noise::gaussian(Matrix::identity(n))?,
            records_trajectories: false,
            records_suboptimality: false,
            terminal: None,
            use_difference_scoring: false,
        };
        scenario.draw_path(0, 0)?;
        Ok(scenario)
    }

    /// Replaces the noise.
    pub fn with_noise(self, noise: Noise) -> Result<Self, ProblemError> {
        check::shape("noise", noise.covariance(), self.cost.states(), self.cost.states())?;
        Ok(Self { forecast_noise: Noise::gaussian(noise.covariance())?, noise, ..self })
    }

    /// Gives controllers a forecast of the disturbance before each step, except in episodes. The
    /// comparator does not receive it, so regret can be negative.
    pub fn with_forecast(self, forecast: Forecast) -> Result<Self, ProblemError> {
        forecast.validate()?;
        Ok(Self { forecast: Some(forecast), use_difference_scoring: true, ..self })
    }

    /// Starts from `state`.
    pub fn with_initial_state(self, state: &[f64]) -> Result<Self, ProblemError> {
        check::vector("x0", state, self.cost.states())?;
        Ok(Self { initial_state: state.to_vec(), ..self })
    }

    /// Sets the limits, and the horizon of the MPC that then is the comparator. The simulator
    /// measures how far inputs leave the limits; it does not clip them.
    pub fn with_limits(self, limits: Limits, horizon: usize) -> Result<Self, ProblemError> {
        limits.check_size(self.cost.states(), self.cost.inputs())?;
        check::count("horizon", horizon as u64, Self::MAX_HORIZON)?;
        Ok(Self { limits, horizon, ..self })
    }

    /// Makes `(state, input)` the origin: controllers, cost, limits and the initial state are all
    /// deviations from it. Unless it is an equilibrium it acts as a predictable disturbance.
    pub fn with_operating_point(self, state: &[f64], input: &[f64]) -> Result<Self, ProblemError> {
        check::vector("x_ref", state, self.cost.states())?;
        check::vector("u_ref", input, self.cost.inputs())?;
        let is_nonzero = state.iter().chain(input).any(|&value| value != 0.0);
        Ok(Self { operating_point: is_nonzero.then(|| (state.to_vec(), input.to_vec())), ..self })
    }

    /// Weights the final state by `terminal`, not by the last model's Riccati solution.
    pub fn with_terminal(self, terminal: Matrix) -> Result<Self, ProblemError> {
        check::semidefinite("terminal", &terminal, self.cost.states())?;
        Ok(Self { terminal: Some(terminal), ..self })
    }

    /// Precedes each run by `priming`, as Dean et al. do. The controller is called as usual, but its
    /// input is replaced; then the state is reset. Priming ignores the limits, and episodes have none.
    pub fn with_priming(self, priming: Priming) -> Result<Self, ProblemError> {
        check::count("steps", priming.steps, Self::MAX_STEPS)?;
        check::matrix("gain", &priming.gain, self.cost.inputs(), self.cost.states())?;
        check::non_negative("sigma", priming.sigma)?;
        Ok(Self { priming: Some(priming), ..self })
    }

    /// Records each run's states and inputs in [`Outcome::trajectory`](crate::Outcome::trajectory),
    /// with the operating point added.
    #[must_use]
    pub fn with_trajectories(self) -> Self {
        Self { records_trajectories: true, ..self }
    }

    /// Records `J(K)/J* − 1` on the true plant at each checkpoint. `K` is the gain that the
    /// controller reports, or else the optimal gain of its model. The value is infinite if `K` is
    /// not stabilizing, and NaN if the controller has neither. Episodes have no checkpoints.
    #[must_use]
    pub fn with_suboptimality(self) -> Self {
        Self { records_suboptimality: true, ..self }
    }

    /// The unscored steps before each run, if there are any.
    pub fn priming(&self) -> Option<&Priming> {
        self.priming.as_ref()
    }

    /// Scores by [`Scoring::Difference`] even where the identity holds.
    #[must_use]
    pub fn with_difference_scoring(self) -> Self {
        Self { use_difference_scoring: true, ..self }
    }

    /// The identity wherever it holds.
    pub fn scoring(&self) -> Scoring {
        let identity = !self.use_difference_scoring
            && self.limits.is_unconstrained()
            && !self.is_predictable();
        if identity { Scoring::Identity } else { Scoring::Difference }
    }

    /// The stage cost.
    pub fn cost(&self) -> &Cost {
        &self.cost
    }

    /// The limits.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// How many steps the comparator plans ahead, where it is MPC.
    pub fn horizon(&self) -> usize {
        self.episodes.as_ref().map_or(self.horizon, |(task, _)| task.horizon())
    }

    /// The noise.
    pub fn noise(&self) -> &Noise {
        &self.noise
    }

    /// The length of a run.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The steps, evenly spaced and ending with the last, after which a run's regret is recorded.
    pub fn checkpoints(&self) -> Vec<u64> {
        let count = self.steps.min(100);
        (1..=count).map(|k| self.steps * k / count).collect()
    }

    /// Draws the plant of the run with index `run` under `seed`.
    ///
    /// # Errors
    /// If the instance cannot draw it, or its size is not the cost's.
    pub fn draw_path(&self, seed: u64, run: usize) -> Result<PlantPath, ProblemError> {
        let path = self.instance.draw(self.steps, &mut Rng::new(Stream::Plant.seed(seed, run)))?;
        self.cost.check_plant_size(path.first())?;
        Ok(path)
    }

    /// The expected cost of a run on `path` with every model known.
    ///
    /// # Errors
    /// If the comparator has no unique input.
    pub fn benchmarks(&self, path: &PlantPath) -> Result<Benchmarks, SimulationError> {
        let (mut plant, mut steady) = (path.first().clone(), Riccati::new(&self.cost));
        let mut sweep = RiccatiSweep::new(plant.states(), plant.inputs());
        sweep.restart(&self.compute_terminal_weight(path));
        let (mut end, mut optimal_cost, mut steady_cost) = (self.steps, 0.0, 0.0);
        while end > 0 {
            let (power, same_noise) = self.noise.variance_factor_at(end - 1);
            let start = path.write_model_at(end - 1, &mut plant).start.max(same_noise.start);
            let per_step = |value: &Matrix| power * value.inner(self.noise.covariance());
            steady_cost += (end - start) as f64
                * steady.update(&plant).map_or(f64::INFINITY, |lqr| per_step(lqr.cost_to_go()));
            while end > start {
                let cost = per_step(sweep.lqr().cost_to_go());
                let change = sweep
                    .step(&plant, &self.cost)
                    .ok_or(SimulationError::NoOptimum { step: end - 1 })?;
                let covered = if change <= crate::optimal_policy::CONVERGENCE_TOLERANCE {
                    end - start
                } else {
                    1
                };
                (optimal_cost, end) = (optimal_cost + covered as f64 * cost, end - covered);
            }
        }
        optimal_cost += sweep.lqr().cost_to_go().bilinear(&self.initial_state, &self.initial_state);
        Ok(Benchmarks { optimal_cost, steady_cost })
    }

    pub(crate) fn is_predictable(&self) -> bool {
        self.noise.is_predictable() || self.operating_point.is_some()
    }

    /// Writes the part of `x' − Ax − Bu` at `step` that is not random.
    pub(crate) fn write_predictable_part(&self, step: u64, plant: &Plant, w: &mut [f64]) {
        self.noise.write_predictable_part(step, w);
        if let Some((state, input)) = &self.operating_point {
            plant.a().add_mul_vec(1.0, state, w);
            plant.b().add_mul_vec(1.0, input, w);
            lqr_core::vector::add_scaled(w, -1.0, state);
        }
    }

    /// The weight on the last state; `Q` if the last model has no Riccati solution.
    pub(crate) fn compute_terminal_weight(&self, path: &PlantPath) -> Matrix {
        self.terminal.clone().unwrap_or_else(|| {
            let mut last = path.first().clone();
            path.write_model_at(self.steps - 1, &mut last);
            solve_dare(&last, &self.cost)
                .map_or(self.cost.q().clone(), |lqr| lqr.cost_to_go().clone())
        })
    }
}
