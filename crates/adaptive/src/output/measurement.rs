//! The first stages of a step: from a sample's signals to the model and its predictions.

use nonstat::OutputMove;

use super::planner::HORIZON;
use super::sensor::Prediction;
use super::{MAX_SIGNALS, OutputController, OutputSample, OutputStatus, is_valid, is_valid_vector};

impl OutputController {
    /// Passes the last sample's moves to the estimator, and updates the fault detectors.
    pub(super) fn read_outputs(&mut self, outputs: &[f64]) -> OutputStatus {
        let (m, p) = self.settings.size();
        let mut moves = [0.0; 2 * MAX_SIGNALS];
        for (j, actuator) in self.actuators.iter_mut().enumerate() {
            let span = self.built_limits.upper()[j] - self.built_limits.lower()[j];
            let low = self.settings.input_limits[j][0];
            moves[j] = actuator.record(self.input[j], low, span, self.settings.input_steps[j]);
        }
        moves[m..].iter_mut().zip(&self.disturbances).for_each(|(entry, d)| *entry = d.moves[0]);
        self.forecaster.push_inputs(&moves[..m + self.disturbances.len()]);
        let is_learning = self.is_learning && !self.actuators.iter().any(|a| a.is_unconfirmed);
        let (mut output_moves, mut status) =
            ([OutputMove::Imputed(0.0); MAX_SIGNALS], OutputStatus::Ok);
        let relative_error = (0..m)
            .map(|j| self.forecaster.get_effect(j).relative_error.min(1.0))
            .fold(0.0, f64::max);
        for (i, sensor) in self.sensors.iter_mut().enumerate() {
            let prediction = Prediction {
                output_move: self.forecaster.predict_move(i),
                open_loop: sensor.advance_prediction(&self.responses, i, &moves[..m]),
                noise_deviation: self.forecaster.get_noise_deviation(i),
                relative_error,
                target: self.targets[i].value.unwrap_or(f64::NAN),
            };
            let (reading, was_faulty) =
                (if outputs.len() == p { outputs[i] } else { f64::NAN }, sensor.is_faulty());
            let (output_move, is_jump) =
                sensor.read(reading, self.settings.sensor_ranges[i], prediction);
            output_moves[i] = match output_move {
                OutputMove::Measured(value) if !is_learning => OutputMove::Monitored(value),
                other => other,
            };
            if sensor.status == OutputStatus::FrozenSensor && !was_faulty && is_learning {
                self.forecaster.roll_back(i);
            }
            if is_jump {
                self.forecaster.reset_state(i);
            }
            status = status.max(sensor.status);
        }
        let levels: [f64; MAX_SIGNALS] = std::array::from_fn(|i| {
            self.sensors.get(i).and_then(|sensor| sensor.level).unwrap_or(0.0)
        });
        self.forecaster.push_outputs(&output_moves[..p], &levels[..p]);
        for (j, actuator) in self.actuators.iter_mut().enumerate() {
            let was_unconfirmed = actuator.is_unconfirmed;
            if actuator.detect_fault(&self.forecaster.get_effect(j)) && is_learning {
                (0..p).for_each(|i| self.forecaster.roll_back(i));
            }
            if was_unconfirmed && !actuator.is_unconfirmed {
                (0..p).for_each(|i| self.forecaster.reset_state(i));
            }
        }
        if !self.actuators.iter().any(|actuator| actuator.is_suspect) {
            self.forecaster.commit();
        }
        status
    }

    pub(super) fn read_external_signals(&mut self, sample: &OutputSample) -> OutputStatus {
        fn get_column(rows: &[f64], index: usize, width: usize) -> impl Iterator<Item = f64> {
            let rows = if rows.len().is_multiple_of(width) { rows } else { &[] };
            rows.chunks_exact(width).map(move |row| row[index]).take_while(|&value| is_valid(value))
        }
        let (p, count) = (self.targets.len(), self.disturbances.len());
        let has_targets = is_valid_vector(sample.targets, p);
        for (i, target) in self.targets.iter_mut().enumerate() {
            target.update(
                has_targets.then(|| sample.targets[i]),
                get_column(sample.target_preview, i, p),
            );
        }
        for (j, disturbance) in self.disturbances.iter_mut().enumerate() {
            let value = sample
                .disturbances
                .get(j)
                .filter(|&&d| sample.disturbances.len() == count && is_valid(d));
            disturbance.update(value.copied(), get_column(sample.disturbance_forecast, j, count));
            let (moves, mut previous) = (self.disturbance_moves.col_mut(j), 0.0);
            moves[0] = disturbance.moves[0];
            for (entry, &change) in moves[1..].iter_mut().zip(&disturbance.changes) {
                *entry = change - std::mem::replace(&mut previous, change);
            }
        }
        match (is_valid_vector(sample.disturbances, count), has_targets) {
            (false, _) => OutputStatus::MissingMeasurement,
            (true, false) => OutputStatus::BadTarget,
            (true, true) => OutputStatus::Ok,
        }
    }

    /// A faulty sensor's free response is the one from its last new reading.
    pub(super) fn predict_responses(&mut self) {
        for (i, slope) in self.slopes.iter_mut().enumerate() {
            let level = self.sensors[i].level.unwrap_or(0.0);
            let [low, high] = self.settings.output_limits[i];
            let target = self.targets[i].value.map_or(level, |target| target.clamp(low, high));
            *slope = self.forecaster.get_gain_curve(i).compute_mean_slope(level, target);
        }
        self.responses.update(&self.forecaster, &self.disturbance_moves, &self.slopes);
        for (i, sensor) in self.sensors.iter_mut().enumerate() {
            let free_response = &mut self.responses.changes.col_mut(0)[i * HORIZON..][..HORIZON];
            if let Some(level) = sensor.level.filter(|_| sensor.is_faulty()) {
                free_response
                    .iter_mut()
                    .zip(&sensor.open_loop)
                    .for_each(|(change, y)| *change = y - level);
            } else if !sensor.is_stale() {
                sensor.store_prediction(free_response);
            }
        }
    }
}
