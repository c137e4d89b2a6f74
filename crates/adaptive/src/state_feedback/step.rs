//! One control step: estimate, apply the plan or the given gain, probe, and constrain.

use lqr_core::{Exciter, check, vector};

use super::baseline::apply_law;
use super::constrained_planner::PlanContext;
use super::{Adaptive, RandomStream, copy_or_invalidate};

/// The initial excitation lasts this many samples, plus one for each state and input. A given gain is
/// applied for that long. Without one waiting is unsafe, so the estimator has a prior, half of those
/// suffice, and planning starts after `MIN_SAMPLES`.
const EXTRA_SAMPLES: usize = 3;
const MIN_SAMPLES: u64 = 3;

/// How an input was computed. For every status it is finite and satisfies the input constraints.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// There are too few samples for a model. The input is the given gain's, or `u_ref`, plus a probe.
    Starting,
    /// The input is the plan's, weighed against the given gain's by [`Adaptive::plan_weight`], plus
    /// any probe.
    Planned,
    /// As `Planned`, but the model predicts a violation of the state constraints: they are
    /// infeasible, or satisfying them would make the state diverge.
    StateConstraintsSoftened,
    /// There is no plan, or the state diverged under it. The input is the given gain's or `u_ref`;
    /// if only the constrained problem failed, it is the projection of the unconstrained input.
    Fallback,
    /// The state has the wrong length, is not finite or exceeds 1e50. The input is `u_ref`, and
    /// nothing is learned.
    BadState,
}

impl Status {
    /// The name of the variant in kebab case, such as `bad-state`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Planned => "planned",
            Self::StateConstraintsSoftened => "state-constraints-softened",
            Self::Fallback => "fallback",
            Self::BadState => "bad-state",
        }
    }
}

/// An input, and how it was computed.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Step<'a> {
    /// The input to apply.
    pub input: &'a [f64],
    /// How it was computed.
    pub status: Status,
}

impl Adaptive {
    pub(super) fn learn_transition(&mut self, next_state: &[f64]) {
        let output = &mut self.workspace[..self.options.cost.states()];
        copy_or_invalidate(output, next_state);
        if let Some(forecast) = &mut self.forecast {
            forecast.observe_transition(
                &self.regressor,
                output,
                &self.posterior,
                &self.policy,
                self.has_plan,
            );
        }
        let innovation = self.estimator.update(&self.regressor, output);
        self.posterior_change += innovation.map_or(0.0, |innovation| innovation.posterior_change);
        let sample = innovation.map(|_| (&self.regressor[..], &*output));
        self.sinusoids.advance(sample, &self.posterior.parameters.mean, &mut self.estimator);
    }

    pub(super) fn choose_input(&mut self, state: &[f64]) -> Status {
        let (n, width) = (self.options.cost.states(), self.target.len());
        copy_or_invalidate(&mut self.regressor[..n], state);
        self.regressor[width..].copy_from_slice(self.sinusoids.signals());
        if let Some(forecast) = &mut self.forecast {
            forecast.push_forecast(&self.next_forecast);
            self.next_forecast.fill(0.0);
        }
        let is_valid = self.regressor[..n].iter().all(|value| value * value <= check::MAX_ENTRY);
        let mut status = if is_valid { self.compute_input(state) } else { Status::BadState };
        if !(is_valid && vector::is_finite(&self.input)) {
            self.input.copy_from_slice(&self.target[n..]);
            status = if is_valid { Status::Fallback } else { status };
        }
        if let Some(planner) = &mut self.constrained_planner {
            planner.project_input(&mut self.input);
        }
        self.regressor[n..width].copy_from_slice(&self.input);
        status
    }

    fn compute_input(&mut self, state: &[f64]) -> Status {
        if self.baseline.is_switch_due(self.episode_step()) {
            self.switch_baseline();
        }
        let (signals, weight) = (self.sinusoids.signals(), self.policy.state_weight());
        let noise_size = self.estimator.noise_level() * self.policy.noise_cost;
        if self.supervisor.observe(state, &self.target, signals, weight, noise_size) {
            self.posterior_change = f64::INFINITY;
        }
        let (width, has_gain) = (self.target.len(), self.baseline.is_stabilizing());
        let has_prior_model = self.posterior.has_prior_model();
        let sample_count = self.initial_excitation.informative_step_count();
        let duration = EXTRA_SAMPLES + if has_gain || has_prior_model { width } else { width / 2 };
        let is_starting = self.prior().is_none() && sample_count < duration as u64;
        let is_waiting =
            is_starting && (has_gain || (!has_prior_model && sample_count < MIN_SAMPLES));
        if is_waiting || !self.update_plan() {
            self.plan_weight = 0.0;
            apply_law(&self.baseline.residual_map, &mut self.regressor, &mut self.input);
            self.add_initial_excitation(true);
            return if is_waiting { Status::Starting } else { Status::Fallback };
        }
        self.apply_plan(state, is_starting)
    }

    fn apply_plan(&mut self, state: &[f64], is_starting: bool) -> Status {
        let (n, width) = (state.len(), self.target.len());
        apply_law(&self.residual_map, &mut self.regressor, &mut self.input);
        let is_fallback = self.supervisor.is_fallback_active && self.baseline.is_stabilizing();
        let mut status = if is_fallback { Status::Fallback } else { Status::Planned };
        if let Some(forecast) = &mut self.forecast {
            // The feedforward assumes the plan's feedback, so it needs that or an equally good gain.
            let agreement = 1.0 - self.assessment.saving / self.assessment.optimal_cost;
            let weight = if is_fallback { 0.0 } else { self.plan_weight.max(agreement) };
            forecast.add_input(weight, &self.policy, &self.posterior, &mut self.input);
        }
        if let Some(planner) = &mut self.constrained_planner {
            planner.project_input(&mut self.input);
            if !is_fallback && (self.plan_weight > 0.0 || planner.has_state_constraints()) {
                let context = PlanContext {
                    residual_map: &self.residual_map,
                    posterior: &self.posterior,
                    policy: &self.policy,
                    sinusoids: &self.sinusoids,
                    forecast: self.forecast.as_ref(),
                    inverse_noise: self.estimator.inverse_noise(),
                    target: &self.target,
                };
                status = planner.plan_input(state, &context, &mut self.supervisor, &mut self.input);
            }
        }
        self.regressor[n..width].copy_from_slice(&self.input);
        self.probe.excite(&mut self.input);
        self.budget.record_step(self.episode_step());
        let is_unexcited = |j| self.estimator.mean_square(j) == 0.0;
        if is_starting || (self.prior().is_none() && (n..width).any(is_unexcited)) {
            self.add_initial_excitation(is_starting);
        }
        if let Some(planner) = &mut self.constrained_planner {
            planner.constrain_probe(
                &self.regressor,
                &self.posterior.parameters.mean,
                &mut self.input,
            );
        }
        status
    }

    /// Probes all inputs, or only those that have always been zero.
    fn add_initial_excitation(&mut self, all_inputs: bool) {
        let n = self.options.cost.states();
        let point = self.regressor[..n].iter().chain(&self.input).zip(&self.target);
        for (deviation, (value, target)) in self.workspace.iter_mut().zip(point) {
            *deviation = value - target;
        }
        let (state, input) = self.workspace.split_at(n);
        let input_cost = self.options.cost.r().bilinear(input, input);
        self.initial_excitation.update_power(self.options.cost.stage(state, input), input_cost);
        let mut rng = self.create_rng(RandomStream::InitialExcitation);
        for j in 0..self.input.len() {
            if all_inputs || self.estimator.mean_square(n + j) == 0.0 {
                self.input[j] += self.initial_excitation.sample_probe(j, &mut rng);
            }
        }
    }
}
