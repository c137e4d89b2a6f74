//! The middle stage of a step: from the model's uncertainty to the planning problem and the excitation.

use super::excitation::InputState;
use super::planner::{HORIZON, InputProblem, find_peak};
use super::settings::UNBOUNDED;
use super::trust_region::TRUSTED_ERROR;
use super::{MAX_SIGNALS, OutputController, OutputStatus};

/// The samples for which an output with no detected response keeps the excitation going.
const START_SAMPLES: u32 = 400;
/// Output constraints are tightened by this many standard deviations of the noise and of the model.
const MARGIN_SIGMAS: f64 = 2.0;
/// The relative error of a model that predicts beyond the amplitudes it was fitted to.
const EXTRAPOLATION_ERROR: f64 = 0.05;
/// The samples after the dead time over which a pulse's effect is compared with a constraint.
const RESPONSE_SAMPLES: usize = 8;
/// An output is on target within this many noise deviations.
const ON_TARGET_SIGMAS: f64 = 6.0;

/// What the excitation and the trust region of every input depend on in a sample.
#[derive(Debug, Clone, Copy)]
pub(super) struct LoopState {
    /// The largest relative standard error with which an output can be controlled.
    pub output_error: f64,
    /// `(y − r)ᵀQ(y − r)`, the value below which noise explains it, and whether it is falling.
    pub tracking_cost: f64,
    pub noise_cost: f64,
    pub is_improving: bool,
    /// Whether a handover is waiting for data.
    pub is_validating: bool,
}

impl LoopState {
    pub fn is_on_target(&self) -> bool {
        self.tracking_cost <= self.noise_cost
    }
}

impl OutputController {
    /// Writes the predicted errors and the tightened constraints.
    pub(super) fn load_output_problem(&mut self) -> LoopState {
        let ((m, p), mut errors, mut noise_cost) = (self.settings.size(), [0.0; MAX_SIGNALS], 0.0);
        for (i, sensor) in self.sensors.iter().enumerate() {
            let (level, noise) =
                (sensor.level.unwrap_or(0.0), self.forecaster.get_noise_deviation(i));
            let [low, high] = self.settings.output_limits[i];
            let margin = (MARGIN_SIGMAS * noise).min(0.25 * (high - low));
            let (mut low, mut high) = (low + margin, high - margin);
            // The change to a level, on the scale of the linearized responses.
            let curve = self.forecaster.get_gain_curve(i);
            let get_change =
                |to: f64| (to - level) * curve.compute_mean_slope(level, to) / self.slopes[i];
            // A change that is predicted with relative error `ε` may use `1 / (1 + zε)` of the distance.
            let variances =
                (0..m).map(|j| self.forecaster.get_uncertainty(i, j).mean_relative_variance);
            let relative_error = variances.fold(1.0, f64::min).sqrt().hypot(EXTRAPOLATION_ERROR);
            let fraction = 1.0 / (1.0 + MARGIN_SIGMAS * relative_error);
            self.problem.output_changes[i] = [low, high].map(|bound| fraction * get_change(bound));
            if let Some(reading) = sensor.get_unverified_reading() {
                // The true level is unknown, so the plan undoes what the inputs have added to it.
                (low, high, self.problem.output_changes[i]) = (reading, reading, UNBOUNDED);
            }
            let value = self.targets[i].value.unwrap_or(level);
            errors[i] = level - value.clamp(low, high);
            noise_cost += self.settings.output_weight[(i, i)] * (ON_TARGET_SIGMAS * noise).powi(2);
            let (mut target, mut target_change) = (f64::NAN, 0.0);
            let changes = self.responses.get_response(i, 0).iter().zip(&self.targets[i].changes);
            for (error, (free, change)) in self.problem.errors.col_mut(i).iter_mut().zip(changes) {
                let next = (value + change).clamp(low, high);
                if next != target {
                    (target, target_change) = (next, get_change(next));
                }
                *error = free - target_change;
            }
        }
        let tracking_cost = self.settings.output_weight.bilinear(&errors[..p], &errors[..p]);
        let is_improving = tracking_cost < 0.9 * self.mean_cost;
        self.mean_cost += 0.25 * (tracking_cost - self.mean_cost);
        LoopState {
            output_error: self.compute_output_error(),
            tracking_cost,
            is_improving,
            noise_cost,
            is_validating: self.supervisor.is_validating(),
        }
    }

    /// The relative standard error of the best known effect on an output, for the worst output that
    /// has a weight or a constraint. An output that no input affects counts only at the start.
    fn compute_output_error(&self) -> f64 {
        let (m, p) = self.settings.size();
        let relevant = (0..p).filter(|&i| {
            self.settings.output_weight[(i, i)] > 0.0 || self.settings.output_limits[i] != UNBOUNDED
        });
        let errors = relevant.map(|i| {
            let variances = (0..m).map(|j| self.forecaster.get_uncertainty(i, j).relative_variance);
            let variance = variances.fold(f64::INFINITY, f64::min);
            let is_affected =
                (0..m).any(|j| self.responses.get_response(i, 1 + j)[HORIZON - 1] != 0.0);
            let is_ignored = variance.is_infinite() && is_affected
                || variance > 0.5 && self.step_count > START_SAMPLES;
            if is_ignored { 0.0 } else { variance.sqrt() }
        });
        errors.fold(0.0, f64::max)
    }

    /// Updates input `j`'s trust region and writes its part of the problem. Returns its excitation
    /// and its status.
    pub(super) fn load_input_problem(&mut self, j: usize, state: LoopState) -> (f64, OutputStatus) {
        let (settings, effect) = (&self.settings, self.forecaster.get_effect(j));
        let ([low, high], span) = (settings.input_limits[j], settings.get_span(j));
        let manual_value = self.actuators[j].manual_value.or((low == high).then_some(low));
        let (actuator, excitation, region) =
            (&mut self.actuators[j], &mut self.excitations[j], &mut self.trust_regions[j]);
        region.center = region.center.clamp(low, high);
        let output = self.pairing.get_output(j);
        let error = match output.filter(|_| self.step_count < START_SAMPLES) {
            Some(i) => self
                .forecaster
                .get_uncertainty(i, j)
                .relative_variance
                .sqrt()
                .min(1.0)
                .max(effect.relative_error),
            None => effect.relative_error,
        };
        let is_silent = match output {
            Some(i) => self.sensors[i].is_silent(),
            None => self.sensors.iter().all(|sensor| sensor.is_silent()),
        };
        if state.is_on_target() && !actuator.is_suspect {
            actuator.mean += 0.03 * (actuator.nominal - actuator.mean);
        }
        let mut pulse = 0.0;
        if manual_value.is_none() && !self.sensors.iter().all(|sensor| sensor.is_faulty()) {
            let input = InputState {
                error,
                move_cost: (settings.move_weight[(j, j)] + settings.input_weight[(j, j)])
                    * span
                    * span,
                max_amplitude: settings.excitation_limits[j] / span,
                is_at_limit: [low, high].contains(&region.center),
                is_silent,
                is_suspect: actuator.is_suspect,
            };
            if self.is_learning || actuator.is_suspect {
                pulse = span * excitation.update(&effect, input, state);
            } else {
                excitation.restart();
            }
            if !is_silent {
                region.update(&effect, error, state, excitation.amplitude, actuator.nominal, span);
            }
        }
        if excitation.is_retry_due() && !actuator.is_unconfirmed {
            self.forecaster.discard_unresponsive_outputs();
        }
        let fail_safe = settings.fail_safe_input.as_ref().map(|input| input[j]);
        let (fixed_value, status) = if manual_value.is_some() {
            (manual_value, OutputStatus::Ok)
        } else if actuator.is_faulty {
            (fail_safe.or(Some(actuator.mean)), OutputStatus::ActuatorFault)
        } else if excitation.is_timed_out() {
            (fail_safe.or(Some(region.center)), OutputStatus::NoResponse)
        } else if !effect.is_detected() {
            (Some(region.center), OutputStatus::Probing)
        } else {
            (None, OutputStatus::Ok)
        };
        let variances = (0..self.sensors.len()).map(|i| {
            let variance = self.forecaster.get_uncertainty(i, j).early_variance;
            settings.output_weight[(i, i)] * variance / self.slopes[i].powi(2)
        });
        self.problem.inputs[j] = InputProblem {
            current: self.input[j],
            nominal: actuator.nominal,
            fixed_value,
            center: region.center,
            radius: region.radius,
            growth: region.growth,
            variance_weight: variances.sum(),
        };
        (pulse, status)
    }

    /// Scales the pulses so that their predicted effect takes at most half the plan's distance from
    /// an output constraint. A distance that an unreliable model predicts must not stop the pulses
    /// that would correct that model.
    pub(super) fn limit_excitation(&self, pulses: &mut [f64]) {
        for i in (0..self.sensors.len()).filter(|&i| self.settings.output_limits[i] != UNBOUNDED) {
            let get_uncertainty = |j: usize| self.forecaster.get_uncertainty(i, j);
            let effects =
                pulses.iter().enumerate().filter(|(_, pulse)| **pulse != 0.0).map(|(j, pulse)| {
                    let count = get_uncertainty(j).dead_time + RESPONSE_SAMPLES;
                    (pulse * find_peak(&self.responses.get_response(i, 1 + j)[..count])).abs()
                });
            let effect: f64 = effects.sum();
            if effect > 0.0 {
                let margin =
                    self.planner.compute_margin(&self.responses, i, self.problem.output_changes[i]);
                for (j, pulse) in
                    pulses.iter_mut().enumerate().filter(|(j, _)| !self.excitations[*j].is_testing)
                {
                    let is_trusted =
                        get_uncertainty(j).mean_relative_variance.sqrt() < TRUSTED_ERROR;
                    *pulse *=
                        (0.5 * margin / effect).clamp(if is_trusted { 0.0 } else { 0.5 }, 1.0);
                }
            }
        }
    }
}
