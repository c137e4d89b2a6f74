//! The update of the plan: posterior, policy, its weight against the given gain, and the probes.

use excitation::ProbeDesignInputs;
use meta::LearnedPrior;

use super::Adaptive;
use super::lifetime::estimate_lifetime;
use super::policy::Caution;
use super::risk_budget::Departure;

/// The plan is updated when the posterior has changed by this much per state and input, and at
/// least every `REPLAN_INTERVAL` steps.
const REPLAN_THRESHOLD: f64 = 0.06;
const REPLAN_INTERVAL: u64 = 32;
/// Within this many steps of the end of an episode of known length, the plan ends there.
const FINAL_HORIZON: u64 = 16;
/// With neither a gain nor a prior model there is no safe input to stay near, and only acting
/// reveals `B`, so model error has this lower weight.
const CAUTION_WITHOUT_GAIN: f64 = 0.15;

impl Adaptive {
    /// The steps to the end of the episode, this one included, if the plan must end there.
    pub(super) fn compute_remaining_steps(&self) -> Option<u64> {
        let episode_length = self.prior().and_then(LearnedPrior::fixed_steps)?;
        Some(episode_length.saturating_sub(self.episode_step()))
            .filter(|steps| (1..=FINAL_HORIZON).contains(steps))
    }

    /// Updates the plan if that is due. Returns whether there is a plan.
    pub(super) fn update_plan(&mut self) -> bool {
        let remaining_steps = self.compute_remaining_steps();
        if remaining_steps.is_none()
            && self.posterior_change <= REPLAN_THRESHOLD * self.target.len() as f64
            && !self.estimator.steps().is_multiple_of(REPLAN_INTERVAL)
        {
            return self.has_plan;
        }
        self.posterior_change = if remaining_steps.is_some() { f64::INFINITY } else { 0.0 };
        self.posterior.usable_signals = self.sinusoids.list_usable_signals();
        self.posterior.update(&mut self.estimator, self.policy.state_weight());
        let (caution, noise) = (self.compute_caution(), self.estimator.noise());
        self.has_plan = self.policy.update(
            &self.posterior,
            noise,
            self.sinusoids.rotation(),
            caution,
            remaining_steps,
        );
        self.supervisor.set_weight(self.policy.state_weight());
        if self.has_plan {
            let departure = self.update_control_law();
            self.update_probe(departure);
            self.update_constrained_planner();
        }
        self.has_plan
    }

    /// A new gain means that the plant has changed by enough to move the optimal gain about as far.
    /// The posterior is widened until that change is within its uncertainty.
    pub(super) fn switch_baseline(&mut self) {
        self.baseline.load(self.episode_step(), &self.target);
        self.posterior_change = f64::INFINITY;
        if self.has_plan {
            self.assessor.load_states(&self.supervisor, &self.target, &self.policy);
            let shift = self.baseline.compute_shift(&self.target[..self.options.cost.states()]);
            let shift = self.assessor.compute_deviation_cost(shift, &self.policy);
            if shift <= self.assessment.loss {
                return;
            }
            self.estimator.inflate_covariance(1.0 + shift / self.assessment.loss);
        }
        self.baseline.reset_shift();
    }

    pub(super) fn update_constrained_planner(&mut self) {
        let remaining_steps = self.compute_remaining_steps();
        if let Some(planner) = &mut self.constrained_planner {
            planner.set_law(
                &self.residual_map,
                &self.policy.input_hessian,
                &self.posterior.model,
                remaining_steps,
            );
        }
    }

    fn compute_caution(&self) -> Caution {
        let level = self.estimator.noise_level();
        let has_safe_input = self.baseline.is_stabilizing() || self.posterior.has_prior_model();
        let factor = if has_safe_input { 1.0 } else { CAUTION_WITHOUT_GAIN };
        Caution {
            factor,
            max_noise_cost: self.supervisor.compute_mean_size(self.options.cost.q()) / level,
        }
    }

    fn update_control_law(&mut self) -> Departure {
        let (policy, posterior, baseline) =
            (&self.policy, &self.posterior, &self.baseline.residual_map);
        self.assessor.load_states(&self.supervisor, &self.target, policy);
        let mut assessment =
            self.assessor.assess_plan(policy, posterior, &self.estimator, baseline, &self.target);
        self.budget.convert_unit(self.assessment.optimal_cost, assessment.optimal_cost);
        let departure = if !self.baseline.is_stabilizing() {
            Departure { plan_weight: 1.0, supported_saving: 0.0 }
        } else if self.supervisor.is_fallback_active {
            Departure { plan_weight: 0.0, supported_saving: 0.0 }
        } else {
            if !self.budget.is_sufficient() {
                let estimator = &self.estimator;
                self.assessor.refine_assessment(
                    &mut assessment,
                    policy,
                    posterior,
                    estimator,
                    baseline,
                );
            }
            self.budget.choose_departure(&assessment, self.episode_step())
        };
        (self.assessment, self.plan_weight) = (assessment, departure.plan_weight);
        self.residual_map.copy_from(baseline);
        self.residual_map.scale(1.0 - self.plan_weight);
        self.residual_map.add_scaled(self.plan_weight, &policy.residual_map);
        departure
    }

    fn update_probe(&mut self, departure: Departure) {
        let (assessment, analysis) = (&self.assessment, &self.assessor.analysis);
        let covariance = &self.posterior.parameters.column_covariance;
        self.probe_design.condition_on_closed_loop(analysis, covariance);
        let (lifetime, hazard) = estimate_lifetime(
            &self.estimator,
            self.prior(),
            self.episode_step(),
            &self.probe_design.input_covariance,
            &self.policy.input_hessian,
        );
        let sensitivity = match self.plan_weight < 1.0 {
            true => self.probe_design.prepare_baseline_probe(&self.policy, covariance, assessment),
            false => assessment.sensitivity,
        };
        self.probe_design.update_hessian(
            &self.policy,
            &self.posterior,
            analysis,
            self.estimator.inverse_noise(),
            self.plan_weight,
        );
        let probe_cost = self.probe.update_design(&ProbeDesignInputs {
            column_covariance: &self.probe_design.input_covariance,
            input_hessian: &self.probe_design.hessian,
            sensitivity,
            noise_cost: self.policy.noise_cost,
            tracking_cost: if self.estimator.is_drifting() {
                assessment.prediction_loss
            } else {
                0.0
            },
            noise_level: self.estimator.noise_level(),
            lifetime,
            hazard,
            max_cost: match self.baseline.is_stabilizing() {
                true => self.budget.compute_probe_allowance(departure, assessment.optimal_cost),
                false => f64::INFINITY,
            },
        });
        self.budget.update_rate(departure, probe_cost, assessment.optimal_cost);
    }
}
