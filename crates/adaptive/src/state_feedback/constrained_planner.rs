//! Enforces the constraints by MPC.
//!
//! An input sequence costs `Σ vᵀHv` more than the control law, where `v = u + Kx + Fφ`. The MPC
//! minimizes that sum, so it needs no terminal cost and equals the law where no constraint is active.

use lqr_core::{Cost, Limits, Matrix, Plant, ProblemError, Projector, vector};
use mpc::{Mpc, MpcError, Outcome, Terminal};

use super::Status;
use super::forecast::ForecastFeedforward;
use super::policy::Policy;
use super::posterior::ModelPosterior;
use super::sinusoids::{SIGNAL_COUNT, SinusoidTracker};
use super::supervisor::Supervisor;

/// A probe may push an input against its bound by this fraction of the width of its bounds.
const SATURATED_PROBE_FRACTION: f64 = 0.1;
/// A correction for the state constraints is applied only if the square of its predicted effect
/// exceeds this multiple of the square that estimation error alone would give.
const CORRECTION_MARGIN: f64 = 3.0;

/// The parts of the controller that a constrained step reads.
pub(super) struct PlanContext<'a> {
    pub residual_map: &'a Matrix,
    pub posterior: &'a ModelPosterior,
    pub policy: &'a Policy,
    pub sinusoids: &'a SinusoidTracker,
    pub forecast: Option<&'a ForecastFeedforward>,
    pub inverse_noise: &'a Matrix,
    pub target: &'a [f64],
}

#[derive(Debug, Clone)]
pub(super) struct ConstrainedPlanner {
    limits: Limits,
    projector: Projector,
    mpc: Mpc,
    horizon: usize,
    /// Whether the MPC has the current model and cost, and the current affine terms.
    has_model: bool,
    has_affine_terms: bool,
    zero_cost: Cost,
    cost: Cost,
    /// `[K I F]ᵀ`, that times `H`, and that times `[K I F]`.
    transposed_map: Matrix,
    weighted_map: Matrix,
    weight: Matrix,
    /// Workspaces for a `z = (x, u, φ)`, a state and an input.
    regressor: Vec<f64>,
    state: Vec<f64>,
    input: Vec<f64>,
}

impl ConstrainedPlanner {
    pub fn new(cost: &Cost, limits: &Limits, horizon: usize) -> Result<Self, ProblemError> {
        let (n, m) = (cost.states(), cost.inputs());
        let d = n + m + SIGNAL_COUNT;
        let mpc = Mpc::builder(&Plant::zeros(n, m), &Cost::new(cost.q(), Matrix::identity(m))?)
            .horizon(horizon)
            .limits(limits)
            .soft_states(Some(compute_slack_penalty(cost, limits)))
            .terminal(Terminal::Zero)
            .build();
        let mpc = mpc.map_err(|error| match error {
            MpcError::Problem(error) => error,
            _ => {
                ProblemError::Invalid { name: "limits", cause: "do not define a valid MPC problem" }
            }
        })?;
        Ok(Self {
            limits: limits.clone(),
            projector: Projector::new(m),
            mpc,
            horizon,
            has_model: false,
            has_affine_terms: false,
            zero_cost: Cost::new(Matrix::zeros(n, n), Matrix::zeros(m, m))?,
            cost: cost.clone(),
            transposed_map: Matrix::zeros(d, m),
            weighted_map: Matrix::zeros(d, m),
            weight: Matrix::zeros(d, d),
            regressor: vec![0.0; d],
            state: vec![0.0; n],
            input: vec![0.0; m],
        })
    }

    pub fn has_state_constraints(&self) -> bool {
        !self.limits.states().is_unconstrained()
    }

    pub fn set_law(
        &mut self,
        residual_map: &Matrix,
        input_hessian: &Matrix,
        model: &Plant,
        remaining_steps: Option<u64>,
    ) {
        self.transposed_map.set_transpose(residual_map);
        self.weighted_map.set_product(&self.transposed_map, input_hessian);
        self.weight.set_product(&self.weighted_map, residual_map);
        self.cost.set_sum(&self.zero_cost, 1.0, &self.weight);
        let horizon =
            remaining_steps.map_or(self.horizon, |steps| self.horizon.min(steps as usize));
        self.has_model =
            self.mpc.set_model(model).and_then(|()| self.mpc.set_cost(&self.cost)).is_ok();
        self.has_model &= self.mpc.set_horizon(horizon).is_ok();
        self.has_affine_terms = false;
    }

    /// Replaces `input`, the law's within the input constraints, by the constrained optimum.
    pub fn plan_input(
        &mut self,
        state: &[f64],
        context: &PlanContext,
        supervisor: &mut Supervisor,
        input: &mut [f64],
    ) -> Status {
        if supervisor.are_state_constraints_suspended {
            return Status::StateConstraintsSoftened;
        }
        let is_ready =
            self.has_model && (self.has_affine_terms || self.set_affine_terms(context).is_ok());
        let step = self.mpc.step(state).ok().filter(|step| is_ready && step.outcome().is_solved());
        let Some(step) = step else { return Status::Fallback };
        let (n, bounds) = (state.len(), self.limits.states());
        let status = match step.outcome() {
            Outcome::Optimal => Status::Planned,
            _ => Status::StateConstraintsSoftened,
        };
        self.input.copy_from_slice(step.input());
        let is_at_bound = |x: &[f64]| {
            (0..n).any(|i| {
                (bounds.upper()[i] - x[i]).min(x[i] - bounds.lower()[i]) <= 1e-9 * x[i].abs()
            })
        };
        let prediction = if bounds.is_unconstrained() { None } else { step.prediction() };
        let Some(prediction) =
            prediction.filter(|plan| (1..=plan.horizon()).any(|k| is_at_bound(plan.state(k))))
        else {
            input.copy_from_slice(&self.input);
            return status;
        };

        self.state.copy_from_slice(prediction.state(prediction.horizon()));
        vector::add_scaled(&mut self.state, -1.0, &context.target[..n]);
        supervisor.check_constrained_plan(
            context.policy.state_weight().bilinear(&self.state, &self.state),
        );
        if supervisor.are_state_constraints_suspended {
            return Status::StateConstraintsSoftened;
        }
        // The slack penalty outweighs the cost of model error in `H`, so the correction is limited
        // separately: to the part that the posterior supports, and to a leverage of 1.
        vector::add_scaled(&mut self.input, -1.0, input);
        self.regressor.fill(0.0);
        self.regressor[n..n + input.len()].copy_from_slice(&self.input);
        let parameters = &context.posterior.parameters;
        parameters.mean.mul_vec(&self.regressor, &mut self.state);
        let correction_leverage = parameters.leverage(&self.regressor);
        // A correction that has been applied before has a known result, even if `B` is uncertain.
        self.regressor[..n].copy_from_slice(state);
        vector::add_scaled(&mut self.regressor[n..n + input.len()], 1.0, input);
        self.regressor[n + input.len()..].copy_from_slice(context.sinusoids.signals());
        let leverage =
            correction_leverage.min(parameters.leverage(&self.regressor)) + f64::MIN_POSITIVE;
        let effect = context.inverse_noise.bilinear(&self.state, &self.state);
        let support = (1.0 - CORRECTION_MARGIN * (n + 2) as f64 * leverage / effect).max(0.0);
        vector::add_scaled(input, support / leverage.sqrt().max(1.0), &self.input);
        status
    }

    /// Gives each stage its disturbance `Dφ + ŵ` and its input target `−Fφ + a`, for the trusted
    /// forecast `ŵ` and its feedforward input `a`.
    fn set_affine_terms(&mut self, context: &PlanContext) -> Result<(), MpcError> {
        let (n, width) = (self.state.len(), self.regressor.len() - SIGNAL_COUNT);
        let mut signals = *context.sinusoids.signals();
        let is_constant =
            context.sinusoids.periods().next().is_none() && context.forecast.is_none();
        self.regressor.fill(0.0);
        for stage in 0..self.horizon {
            self.regressor[width..].copy_from_slice(&signals);
            context.posterior.parameters.mean.mul_vec(&self.regressor, &mut self.state);
            self.input.fill(0.0);
            context.residual_map.add_mul_vec(-1.0, &self.regressor, &mut self.input);
            if is_constant {
                self.mpc.set_affine(&self.state)?;
                self.mpc.set_targets(&self.regressor[..n], &self.input)?;
                break;
            }
            if let Some(forecast) = context.forecast.filter(|forecast| stage < forecast.horizon()) {
                vector::add_scaled(&mut self.state, 1.0, forecast.disturbances.col(stage));
                vector::add_scaled(&mut self.input, 1.0, forecast.inputs.col(stage));
            }
            self.mpc.set_stage_affine(stage, &self.state)?;
            self.mpc.set_stage_targets(stage, &self.regressor[..n], &self.input)?;
            context.sinusoids.rotation().mul_vec(&self.regressor[width..], &mut signals);
        }
        self.has_affine_terms = is_constant;
        Ok(())
    }

    /// Limits the probe by which `input` differs from the input in `planned = z`.
    ///
    /// A probe that saturates would cancel the feedback, so it is clipped symmetrically. One that with
    /// either sign increases the predicted violation of the state constraints is dropped: a one-sided
    /// probe has a mean, whose cost at an active constraint is of first order.
    pub fn constrain_probe(&mut self, planned: &[f64], mean: &Matrix, input: &mut [f64]) {
        let (inputs, bounds) =
            (self.state.len()..self.state.len() + input.len(), self.limits.inputs());
        for (j, &center) in planned[inputs.clone()].iter().enumerate() {
            let (lower, upper) = (bounds.lower()[j], bounds.upper()[j]);
            let margin = (center - lower)
                .min(upper - center)
                .max(SATURATED_PROBE_FRACTION * (upper - lower));
            self.input[j] = (input[j] - center).min(margin).max(-margin);
            input[j] = center + self.input[j];
        }
        if !self.has_state_constraints() {
            return;
        }
        self.regressor.copy_from_slice(planned);
        let planned_violation = self.predict_violation(mean);
        let mut is_admissible = true;
        for sign in [-1.0, 1.0] {
            input.copy_from_slice(&planned[inputs.clone()]);
            vector::add_scaled(input, sign, &self.input);
            self.project_input(input);
            self.regressor[inputs.clone()].copy_from_slice(input);
            is_admissible &= self.predict_violation(mean) <= planned_violation;
        }
        if !is_admissible {
            input.copy_from_slice(&planned[inputs]);
        }
    }

    fn predict_violation(&mut self, mean: &Matrix) -> f64 {
        mean.mul_vec(&self.regressor, &mut self.state);
        self.limits.states().violation(&self.state)
    }

    pub fn project_input(&mut self, input: &mut [f64]) {
        self.projector.project_or_origin(self.limits.inputs(), input);
    }
}

/// The penalty per unit of violation of a state bound: far above the cost's gradient at any bound.
fn compute_slack_penalty(cost: &Cost, limits: &Limits) -> f64 {
    let (set, weight) = (limits.states(), cost.q().max_abs().max(cost.r().max_abs()));
    let bounds = set.lower().iter().chain(set.upper()).filter(|bound| bound.is_finite());
    let max_bound = bounds.fold(0.0, |max: f64, bound| max.max(bound.abs()));
    (1e4 * weight * if max_bound > 0.0 { max_bound } else { 1.0 }).clamp(1e-90, 1e90)
}
