//! The adaptive controller for a plant whose state is measured.

mod assessment;
mod baseline;
mod builder;
mod conditioning;
mod constrained_planner;
mod feedforward;
mod forecast;
mod initial_excitation;
mod lifetime;
mod long_run_prior;
mod lyapunov_series;
mod periodogram;
mod planning;
mod policy;
mod posterior;
mod probe_design;
mod risk_budget;
mod sensitivity;
mod sinusoids;
mod state_prior;
mod step;
mod stored;
mod supervisor;

use excitation::ValueProbe;
use lqr_core::{Controller, Cost, Matrix, Plant, ProblemError, Rng, check, derive_seed};
use meta::LearnedPrior;
use nonstat::{Change, ChangeBelief, Role};
use statrs::distribution::{ChiSquared, ContinuousCDF};

use assessment::{Assessment, Assessor};
use baseline::Baseline;
pub use builder::AdaptiveBuilder;
use constrained_planner::ConstrainedPlanner;
use forecast::ForecastFeedforward;
use initial_excitation::InitialExcitation;
use policy::Policy;
use posterior::ModelPosterior;
use probe_design::ProbeDesign;
use risk_budget::RiskBudget;
use sinusoids::{SIGNAL_COUNT, SinusoidTracker};
pub use step::{Status, Step};
use supervisor::Supervisor;

#[derive(Clone, Copy)]
enum RandomStream {
    InitialExcitation,
    Probe,
}

/// Controls a linear plant that is unknown and may change, from its state. It needs only the cost.
///
/// Call [`Adaptive::step`] once per sample, or use it as a [`Controller`]. A step allocates nothing.
/// With serde it can be stored and resumed between any two steps.
#[derive(Debug, Clone)]
pub struct Adaptive {
    options: AdaptiveBuilder,
    /// `(x_ref, u_ref)`.
    target: Vec<f64>,
    estimator: ChangeBelief,
    sinusoids: SinusoidTracker,
    posterior: ModelPosterior,
    policy: Policy,
    baseline: Baseline,
    assessor: Assessor,
    assessment: Assessment,
    /// `α`, and the residual map of the law `u = (1 − α) · baseline + α · plan`.
    plan_weight: f64,
    residual_map: Matrix,
    supervisor: Supervisor,
    constrained_planner: Option<ConstrainedPlanner>,
    initial_excitation: InitialExcitation,
    probe_design: ProbeDesign,
    probe: ValueProbe,
    budget: RiskBudget,
    forecast: Option<ForecastFeedforward>,
    /// The forecast for the next step, padded with zeros.
    next_forecast: Vec<f64>,
    /// `z = (x, u, φ)` of the last step, and whether [`Adaptive::step`] has yet to learn from it.
    regressor: Vec<f64>,
    is_transition_pending: bool,
    input: Vec<f64>,
    workspace: Vec<f64>,
    /// The change of the posterior since the last plan, and whether that plan exists.
    posterior_change: f64,
    has_plan: bool,
    /// The estimator's step count at the start of the episode.
    episode_start: u64,
}

impl Adaptive {
    /// A controller that is given only the cost.
    ///
    /// # Errors
    /// If there are more than 128 states and inputs.
    pub fn new(cost: &Cost) -> Result<Self, ProblemError> {
        Self::builder(cost).build()
    }

    /// The options of a controller for `cost`.
    pub fn builder(cost: &Cost) -> AdaptiveBuilder {
        AdaptiveBuilder::new(cost)
    }

    fn from_options(options: &AdaptiveBuilder) -> Result<Self, ProblemError> {
        let AdaptiveBuilder { cost, limits, nominal_model, parameterization, prior, seed, .. } =
            options;
        let (n, m) = (cost.states(), cost.inputs());
        let inputs = (0..m).map(Role::Input).collect();
        let roles = [vec![Role::State; n], inputs, vec![Role::Disturbance; SIGNAL_COUNT]].concat();
        let d = roles.len();
        let constrained_planner = (!limits.is_unconstrained())
            .then(|| ConstrainedPlanner::new(cost, limits, options.horizon));
        let has_gain = options.gains.is_some();
        let mut estimator = ChangeBelief::new(n, &roles)?;
        if !has_gain && nominal_model.is_none() {
            estimator.enable_state_prior();
        }
        let forecast_horizon = options.forecast_horizon;
        let mut controller = Self {
            options: AdaptiveBuilder { prior: None, ..options.clone() },
            target: vec![0.0; n + m],
            estimator,
            sinusoids: SinusoidTracker::new(n),
            posterior: ModelPosterior::new(
                n,
                m,
                nominal_model.as_ref(),
                parameterization.as_ref(),
                prior.clone(),
            ),
            policy: Policy::new(cost),
            baseline: Baseline::new(n, m, options.gains.clone().transpose()?),
            assessor: Assessor::new(n, m),
            assessment: Assessment::default(),
            plan_weight: 0.0,
            residual_map: Matrix::zeros(m, d),
            supervisor: Supervisor::new(n),
            constrained_planner: constrained_planner.transpose()?,
            initial_excitation: InitialExcitation::new(
                cost,
                limits.inputs(),
                has_gain || nominal_model.is_some(),
            ),
            probe_design: ProbeDesign::new(n, m),
            probe: ValueProbe::new(m, derive_seed(*seed, RandomStream::Probe as u64)),
            budget: RiskBudget::new(),
            forecast: (forecast_horizon > 0)
                .then(|| ForecastFeedforward::new(n, m, forecast_horizon)),
            next_forecast: vec![0.0; n * forecast_horizon],
            regressor: vec![0.0; d],
            is_transition_pending: false,
            input: vec![0.0; m],
            workspace: vec![0.0; n + m],
            posterior_change: f64::INFINITY,
            has_plan: false,
            episode_start: 0,
        };
        controller.set_targets(&options.targets.0, &options.targets.1)?;
        controller.begin_episode();
        Ok(controller)
    }

    /// Learns from the transition to `state`, and chooses the next input. A `state` that is not
    /// finite or has the wrong length gives [`Status::BadState`].
    pub fn step(&mut self, state: &[f64]) -> Step<'_> {
        if std::mem::replace(&mut self.is_transition_pending, true) {
            self.learn_transition(state);
        }
        let status = self.choose_input(state);
        Step { input: &self.input, status }
    }

    /// Reports that `input` was applied instead of the last step's.
    ///
    /// # Errors
    /// Unless `input` is finite and has the right length. That transition is then not learned from.
    pub fn set_applied(&mut self, input: &[f64]) -> Result<(), ProblemError> {
        let result = check::vector("input", input, self.input.len());
        copy_or_invalidate(
            &mut self.regressor[self.options.cost.states()..][..self.input.len()],
            input,
        );
        result
    }

    /// Sets the state and input at which the cost is zero.
    ///
    /// # Errors
    /// Unless they are finite and have the cost's size.
    pub fn set_targets(&mut self, state: &[f64], input: &[f64]) -> Result<(), ProblemError> {
        let n = self.options.cost.states();
        check::vector("x_ref", state, n)?;
        check::vector("u_ref", input, self.input.len())?;
        self.target[..n].copy_from_slice(state);
        self.target[n..].copy_from_slice(input);
        self.policy.set_target(&self.target);
        self.baseline.load(self.episode_step(), &self.target);
        self.posterior_change = f64::INFINITY;
        Ok(())
    }

    /// Gives the next step a forecast of the disturbances `w[t], w[t+1], ..` in `x' = Ax + Bu + w`,
    /// concatenated, where `w[t]` acts together with that step's input. Missing ones count as zero.
    ///
    /// # Errors
    /// Unless `forecast` is finite and holds from 1 to [`AdaptiveBuilder::forecast_horizon`]
    /// disturbances. The next step then has no forecast.
    pub fn set_forecast(&mut self, forecast: &[f64]) -> Result<(), ProblemError> {
        let n = self.options.cost.states();
        self.next_forecast.fill(0.0);
        if self.forecast.is_none() {
            return Err(ProblemError::Invalid {
                name: "forecast",
                cause: "requires a positive `forecast_horizon`",
            });
        }
        let step_count = forecast.len().div_ceil(n).clamp(1, self.options.forecast_horizon);
        check::vector("forecast", forecast, n * step_count)?;
        self.next_forecast[..forecast.len()].copy_from_slice(forecast);
        Ok(())
    }

    /// The factor by which each entry of a forecast is multiplied, states by lead times: 1 for an
    /// exact forecast and 0 for a useless one. `None` without a `forecast_horizon`.
    pub fn forecast_trust(&self) -> Option<&Matrix> {
        self.forecast.as_ref().map(|forecast| &forecast.trust)
    }

    /// The weight `α` of the plan in the last input, from 0 for the given gain's input to 1 for the
    /// plan's.
    pub fn plan_weight(&self) -> f64 {
        self.plan_weight
    }

    /// The standard deviation of each entry of the model's `[A B]`. It is infinite for the
    /// coefficients of a state or input that has always been zero.
    pub fn uncertainty(&self) -> Matrix {
        self.posterior.compute_standard_deviations(&self.estimator)
    }

    /// The current covariance of the noise.
    pub fn noise(&self) -> Matrix {
        self.estimator.noise() * self.estimator.noise_level()
    }

    /// The latest jumps of the plant, up to 256, oldest first.
    pub fn changes(&self) -> &[Change] {
        self.estimator.changes()
    }

    /// The periods, in steps, of the sinusoidal disturbances that are tracked or under test.
    pub fn periods(&self) -> impl Iterator<Item = f64> {
        self.sinusoids.periods()
    }

    /// The prior learned from past episodes, to save or to give to [`AdaptiveBuilder::prior`].
    pub fn prior(&self) -> Option<&LearnedPrior> {
        self.posterior.learned_prior.as_ref()
    }

    /// The number of transitions in this episode.
    fn episode_step(&self) -> u64 {
        self.estimator.steps() - self.episode_start
    }

    /// Random numbers that depend only on the seed, `stream` and the step, so none is stored.
    fn create_rng(&self, stream: RandomStream) -> Rng {
        Rng::new(derive_seed(self.options.seed, stream as u64) ^ self.estimator.steps())
    }

    fn begin_episode(&mut self) {
        self.estimator.restart(self.posterior.learned_prior.as_ref().map(LearnedPrior::noise));
        self.episode_start = self.estimator.steps();
        self.sinusoids.reset();
        self.policy.reset();
        self.baseline.load(0, &self.target);
        self.baseline.reset_shift();
        self.supervisor.reset();
        self.budget = RiskBudget::new();
        self.forecast.iter_mut().for_each(ForecastFeedforward::reset);
        self.initial_excitation.reset();
        (self.is_transition_pending, self.has_plan) = (false, false);
        (self.posterior_change, self.plan_weight) = (f64::INFINITY, 0.0);
    }
}

/// The `probability` quantile of `χ²/degrees`.
fn compute_reduced_chi_squared_quantile(degrees: usize, probability: f64) -> f64 {
    let distribution = ChiSquared::new(degrees as f64).expect("there is at least one state");
    distribution.inverse_cdf(probability) / degrees as f64
}

/// Copies `source`, or writes NaN if its length is wrong, so that the estimator skips the sample.
fn copy_or_invalidate(destination: &mut [f64], source: &[f64]) {
    if destination.len() == source.len() {
        destination.copy_from_slice(source)
    } else {
        destination.fill(f64::NAN)
    }
}

impl Controller for Adaptive {
    fn act(&mut self, state: &[f64], input: &mut [f64]) {
        self.choose_input(state);
        input.copy_from_slice(&self.input);
    }

    fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]) {
        let (n, width) = (self.options.cost.states(), self.target.len());
        copy_or_invalidate(&mut self.regressor[..n], state);
        copy_or_invalidate(&mut self.regressor[n..width], input);
        self.regressor[width..].copy_from_slice(self.sinusoids.signals());
        self.is_transition_pending = false;
        self.learn_transition(next);
    }

    /// As [`Adaptive::set_forecast`], but ignores steps beyond the horizon and an invalid forecast.
    fn observe_forecast(&mut self, forecast: &[f64]) {
        self.set_forecast(&forecast[..forecast.len().min(self.next_forecast.len())]).ok();
    }

    /// Adds the episode to [`Adaptive::prior`], from which the next one starts. This allocates.
    /// An episode is left out if a state or input was always zero, or if `[A B]` has more than 1000
    /// entries.
    fn end_episode(&mut self) {
        let steps = self.episode_step() + u64::from(self.is_transition_pending);
        if (0..self.target.len()).all(|j| self.estimator.mean_square(j) > 0.0) {
            // An error leaves the prior unchanged.
            self.posterior
                .update_learned_prior(&mut self.estimator, &self.options.cost, steps)
                .ok();
        }
        self.begin_episode();
    }

    fn model(&self) -> Option<&Plant> {
        self.has_plan.then_some(&self.posterior.model)
    }
}
