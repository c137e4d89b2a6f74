//! What an operator can change and inspect between steps.

use std::ops::RangeInclusive;

use lqr_core::{Matrix, ProblemError, check};

use super::settings::{to_bounds, validate_bounds, validate_input_limits, validate_move_limits};
use super::{HORIZON, OutputController, is_valid};

/// Steady-state gains, with a row for each output and a column for each input and then disturbance.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct GainEstimate {
    /// Zero where no effect is detected. An integrating output has a large gain of either sign.
    pub values: Matrix,
    /// Given the selected model structure; infinite where no effect is detected.
    pub standard_errors: Matrix,
}

impl OutputController {
    /// Reports the input that was really applied since the last step, as in manual mode or by a
    /// relay. Learning continues, and automatic control resumes from that input without a bump.
    ///
    /// A value that is further outside its range than that range is wide is ignored, and the next
    /// step reports [`BadAppliedInput`](super::OutputStatus::BadAppliedInput).
    ///
    /// # Errors
    /// If `applied` has the wrong length or is not finite. Nothing changes then.
    pub fn set_applied(&mut self, applied: &[f64]) -> Result<(), ProblemError> {
        check::vector("u", applied, self.input.len())?;
        for (j, &value) in applied.iter().enumerate() {
            let (low, high) = (self.built_limits.lower()[j], self.built_limits.upper()[j]);
            if value < low - (high - low) || value > high + (high - low) {
                self.is_applied_input_invalid = true;
                continue;
            }
            let command = std::mem::replace(&mut self.input[j], value);
            if self.step_count == 0 {
                self.actuators[j].reset(value, command, high - low);
            }
            if self.step_count == 0 || self.actuators[j].report(value, command, [low, high]) {
                self.begin_transfer(j, value);
            }
        }
        Ok(())
    }

    /// Holds input `index` at a value, within its constraints, while the others stay automatic.
    /// `None` returns it to automatic control without a bump.
    ///
    /// # Errors
    /// If there is no such input, or the value is not finite or is beyond 1e50.
    pub fn set_manual(&mut self, index: usize, value: Option<f64>) -> Result<(), ProblemError> {
        check::range(
            "index",
            index as f64,
            index < self.input.len(),
            "below the number of inputs",
        )?;
        value
            .map(|value| check::range("u_manual", value, is_valid(value), "within ±1e50"))
            .transpose()?;
        self.actuators[index].manual_value = value;
        Ok(())
    }

    /// Freezes the model, which also stops the excitation, or resumes learning.
    pub fn set_learning(&mut self, is_learning: bool) {
        self.is_learning = is_learning;
    }

    /// Replaces the inputs' bounds, which must lie within those that the controller was built with.
    ///
    /// # Errors
    /// If they do not, or exclude every input that satisfies `Fu ≤ b`. Nothing changes then.
    pub fn set_input_limits(&mut self, ranges: &[RangeInclusive<f64>]) -> Result<(), ProblemError> {
        validate_input_limits(ranges.iter().map(to_bounds), self.input.len())?;
        let built = self.built_limits.lower().iter().zip(self.built_limits.upper());
        if ranges
            .iter()
            .zip(built)
            .any(|(range, (low, high))| range.start() < low || range.end() > high)
        {
            let cause =
                "and `u_max` must lie within the hard limits that the controller started with";
            return Err(ProblemError::Invalid { name: "u_min", cause });
        }
        self.reachable.set_intersection(&self.built_limits, |j| ranges[j].clone());
        let mut point = [0.0; super::MAX_SIGNALS];
        let projection = self.projector.project(&self.reachable, &mut point[..ranges.len()]);
        projection.map_err(|_| ProblemError::EmptySet { name: "u_min" })?;
        std::mem::swap(&mut self.limits, &mut self.reachable);
        self.settings
            .input_limits
            .iter_mut()
            .zip(ranges)
            .for_each(|(old, new)| *old = to_bounds(new));
        Ok(())
    }

    /// Replaces the bounds on the inputs' moves.
    ///
    /// # Errors
    /// Unless there is a range for each input, with zero strictly inside it, and room for any step.
    pub fn set_move_limits(&mut self, ranges: &[RangeInclusive<f64>]) -> Result<(), ProblemError> {
        validate_move_limits(ranges.iter().map(to_bounds), self.input.len())?;
        for (range, &step) in ranges.iter().zip(&self.settings.input_steps) {
            let is_valid = range.contains(&step) && range.contains(&-step);
            check::range("u_step", step, is_valid, "at most the input's move limits")?;
        }
        self.settings
            .move_limits
            .iter_mut()
            .zip(ranges)
            .for_each(|(old, new)| *old = to_bounds(new));
        Ok(())
    }

    /// Replaces the outputs' bounds.
    ///
    /// # Errors
    /// Unless there is a range for each output, and none is empty or NaN.
    pub fn set_output_limits(
        &mut self,
        ranges: &[RangeInclusive<f64>],
    ) -> Result<(), ProblemError> {
        validate_bounds("y_min", ranges.iter().map(to_bounds), self.sensors.len())?;
        self.settings
            .output_limits
            .iter_mut()
            .zip(ranges)
            .for_each(|(old, new)| *old = to_bounds(new));
        Ok(())
    }

    /// Declares that samples were lost since the last step, as after a restart. The model is kept.
    pub fn interrupt(&mut self) {
        self.forecaster.interrupt();
        self.sensors.iter_mut().for_each(|sensor| sensor.level = None);
        self.disturbances.iter_mut().chain(&mut self.targets).for_each(|signal| signal.interrupt());
        for j in 0..self.input.len() {
            let input = self.input[j];
            self.actuators[j].reset(input, input, 0.0);
            self.begin_transfer(j, input);
        }
        self.step_count = 0;
    }

    /// The outputs under the last step's plan, with a row for each of the next
    /// [`HORIZON`](Self::HORIZON) samples; NaN before the first measurement. Allocates.
    pub fn predicted_outputs(&self) -> Matrix {
        Matrix::from_fn(HORIZON, self.sensors.len(), |step, output| {
            let level = self.sensors[output].level.unwrap_or(f64::NAN);
            let change =
                self.slopes[output] * self.planner.predict_change(&self.responses, output, step);
            level + self.forecaster.get_gain_curve(output).invert_change(level, change)
        })
    }

    /// The model's steady-state gains and their uncertainty. Allocates.
    pub fn gains(&self) -> GainEstimate {
        let (values, standard_errors) = self.forecaster.compute_gains();
        GainEstimate { values, standard_errors }
    }
}
