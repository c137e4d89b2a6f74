//! A step, and its last stage: from the plan or the baseline to the input.

use mpc::Outcome;

use super::planner::HORIZON;
use super::problem::LoopState;
use super::supervisor::Evidence;
use super::trust_region::MODEL_RADIUS;
use super::{
    MAX_SIGNALS, OutputController, OutputSample, OutputStatus, OutputStep, is_valid_vector,
};

impl OutputController {
    /// As [`step`](Self::step), with measured disturbances, a baseline input or previews.
    pub fn step_with(&mut self, sample: &OutputSample) -> OutputStep<'_> {
        let mut status = self.read_outputs(sample.outputs).max(self.read_external_signals(sample));
        if std::mem::take(&mut self.is_applied_input_invalid) {
            status = status.max(OutputStatus::BadAppliedInput);
        }
        self.predict_responses();
        let m = self.input.len();
        let nominal: [f64; MAX_SIGNALS] =
            std::array::from_fn(|j| self.actuators.get(j).map_or(0.0, |a| a.nominal));
        let has_baseline = is_valid_vector(sample.baseline, m);
        let is_held = self.supervisor.update_baseline_gap(has_baseline);
        let baseline =
            if has_baseline { Some(sample.baseline) } else { is_held.then(|| &nominal[..m]) };
        let mut command = [0.0; MAX_SIGNALS];
        status = status.max(self.choose_input(baseline, &mut command[..m]));
        self.constrain_input(&mut command[..m]);
        self.input.copy_from_slice(&command[..m]);
        OutputStep { input: &self.input, status }
    }

    fn choose_input(&mut self, baseline: Option<&[f64]>, command: &mut [f64]) -> OutputStatus {
        if self.load_safe_input(baseline, command) {
            for (j, value) in command.iter_mut().enumerate() {
                let [low, high] = self.settings.input_limits[j];
                *value = self.actuators[j].manual_value.unwrap_or(*value).clamp(low, high);
                self.actuators[j].nominal = *value;
                self.begin_transfer(j, *value);
            }
            return OutputStatus::Ok;
        }
        let (mut state, mut status) = (self.load_output_problem(), OutputStatus::Ok);
        state.is_validating |=
            baseline.is_some() && self.step_count == 0 && !self.supervisor.is_in_control;
        self.pairing.update(&self.forecaster);
        for (j, pulse) in command.iter_mut().enumerate() {
            if let Some(value) = self.actuators[j].manual_value {
                self.begin_transfer(j, value);
            }
            let input_status;
            (*pulse, input_status) = self.load_input_problem(j, state);
            status = status.max(input_status);
        }
        self.step_count = self.step_count.saturating_add(1);
        // With a constant reading, pulses show nothing, and a baseline winds up.
        let is_silent = self.sensors.iter().all(|sensor| sensor.is_silent());
        let is_fail_safe = status == OutputStatus::NoResponse
            && is_silent
            && self.settings.fail_safe_input.is_some();
        if is_fail_safe {
            command.fill(0.0);
        }
        let outcome = self.planner.plan(&self.settings, &self.responses, &self.problem);
        let baseline = baseline.filter(|_| !is_fail_safe && self.prefers_baseline(state, outcome));
        self.limit_excitation(command);
        for (j, value) in command.iter_mut().enumerate() {
            *value += self.update_nominal_input(j, baseline, outcome.is_some(), value.abs());
        }
        status.max(match outcome {
            _ if baseline.is_some() => OutputStatus::Baseline,
            Some(Outcome::Softened { .. }) => OutputStatus::OutputLimitsYield,
            Some(_) => OutputStatus::Ok,
            None => OutputStatus::Fallback,
        })
    }

    /// If the measurements allow no plan, writes the input to apply instead and returns `true`.
    fn load_safe_input(&self, baseline: Option<&[f64]>, command: &mut [f64]) -> bool {
        let mut faults = self.sensors.iter().filter(|sensor| sensor.is_faulty()).peekable();
        let is_faulty = faults.peek().is_some();
        // The baseline may have a sensor of its own, but a frozen value usually reaches both controllers.
        let is_missing = faults.any(|sensor| !sensor.is_frozen);
        let is_ready = self.sensors.iter().all(|sensor| sensor.level.is_some())
            && self.targets[0].value.is_some();
        let fail_safe = self.settings.fail_safe_input.as_deref().filter(|_| is_faulty);
        if let Some(input) = fail_safe.or(baseline.filter(|_| is_missing || !is_ready)) {
            command.copy_from_slice(input);
            return true;
        }
        // Open-loop control needs a model that is in control and whose responses settle.
        let has_no_measurements =
            self.sensors.iter().all(|sensor| sensor.unused_count >= HORIZON as u32);
        // It also needs a level to start from, which a sensor that is frozen since the start lacks.
        let has_no_level =
            self.sensors.iter().any(|sensor| sensor.get_unverified_reading().is_some());
        let is_held = has_no_level && self.responses.is_settling()
            || is_faulty && baseline.is_some() && !self.supervisor.is_in_control
            || has_no_measurements && !self.responses.is_settling();
        for (value, actuator) in command.iter_mut().zip(&self.actuators) {
            *value = if is_ready || is_faulty { actuator.mean } else { actuator.nominal };
        }
        is_held || !is_ready
    }

    /// Takes input `j` from the baseline or the plan. Returns the value to which pulses of `amplitude` are added.
    fn update_nominal_input(
        &mut self,
        j: usize,
        baseline: Option<&[f64]>,
        has_plan: bool,
        amplitude: f64,
    ) -> f64 {
        let (actuator, region) = (&mut self.actuators[j], &mut self.trust_regions[j]);
        let [low, high] = self.settings.input_limits[j];
        if let Some(input) = baseline.filter(|_| actuator.manual_value.is_none()) {
            actuator.nominal = input[j].clamp(low, high);
            region.center = actuator.nominal;
            region.radius = MODEL_RADIUS;
        } else if let Some(value) = self.problem.inputs[j].fixed_value {
            actuator.nominal = value.clamp(low, high);
        } else if has_plan {
            actuator.nominal = self.input[j] + self.planner.get_move(j);
        }
        // Near a limit, pulses are shifted inward, unless that would oppose a plan that saturates the input.
        let is_planned =
            self.problem.inputs[j].fixed_value.is_none() && !self.excitations[j].is_testing;
        let amplitude = if is_planned { 0.0 } else { amplitude.min(0.5 * (high - low)) };
        actuator.nominal.min(high - amplitude).max(low + amplitude)
    }

    fn prefers_baseline(&mut self, state: LoopState, outcome: Option<Outcome>) -> bool {
        let m = self.input.len();
        let moves: [f64; MAX_SIGNALS] = std::array::from_fn(|j| match self.actuators.get(j) {
            Some(_) if self.supervisor.is_in_control => self.planner.get_move(j),
            actuator => actuator.map_or(0.0, |a| a.last_move),
        });
        let is_diverging =
            self.sensors.iter().zip(&self.settings.output_limits).any(|(sensor, &[low, high])| {
                sensor.level.is_some_and(|y| {
                    y > high && sensor.error > 3.0 || y < low && sensor.error < -3.0
                })
            });
        let evidence = Evidence {
            stage_cost: state.tracking_cost
                + self.settings.move_weight.bilinear(&moves[..m], &moves[..m]),
            predicted_cost: outcome.map(|_| self.planner.compute_cost()),
            is_violation_predicted: matches!(outcome, Some(Outcome::Softened { .. })),
            output_error: state.output_error,
            is_new_target: self.targets.iter().any(|target| target.moves[0] != 0.0),
            is_diverging,
        };
        let automatic = (0..m).filter(|&j| self.actuators[j].manual_value.is_none());
        self.supervisor.update(&evidence, automatic.map(|j| self.forecaster.get_effect(j)));
        !self.supervisor.is_in_control
    }

    /// Quantizes the command and projects it onto the constraints. The move limits are relaxed only
    /// if no permitted move reaches the others.
    fn constrain_input(&mut self, command: &mut [f64]) {
        let settings = &self.settings;
        for (j, (value, actuator)) in command.iter_mut().zip(&mut self.actuators).enumerate() {
            let [fall, rise] = settings.move_limits[j].map(|limit| self.input[j] + limit);
            let requested = if value.is_finite() { value.clamp(fall, rise) } else { self.input[j] };
            let dwell = [settings.min_on_samples[j], settings.min_off_samples[j]];
            *value = actuator.quantize(
                requested,
                settings.input_limits[j],
                [fall, rise],
                settings.input_steps[j],
                dwell,
            );
        }
        let get_range = |j: usize| {
            let [low, high] = settings.move_limits[j].map(|limit| self.input[j] + limit);
            low..=high
        };
        self.reachable.set_intersection(&self.limits, get_range);
        if self.projector.project(&self.reachable, command).is_err() {
            command.copy_from_slice(&self.input);
            self.projector.project_or_origin(&self.limits, command);
        }
    }
}
