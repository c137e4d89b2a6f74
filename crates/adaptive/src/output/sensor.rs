//! Validates one output's readings, and predicts the output while they are invalid.

use nonstat::{OutputMove, ResponsePrediction};

use super::planner::HORIZON;
use super::settings::Bounds;
use super::{OutputController, OutputStatus};

/// A sensor may miss this many readings in a row without counting as faulty.
pub(super) const MAX_GAP: u32 = nonstat::Forecaster::MAX_GAP as u32;
/// A reading is an outlier if its error exceeds these multiples of the peak recent error and move.
const OUTLIER_ERROR_RATIO: f64 = 6.0;
const OUTLIER_MOVE_RATIO: f64 = 3.0;
/// Both thresholds grow by this multiple of the model's relative error.
const MODEL_ERROR_FACTOR: f64 = 10.0;
/// The factors by which the two peaks decay in a sample.
const ERROR_PEAK_DECAY: f64 = 0.99;
const MOVE_PEAK_DECAY: f64 = 0.999;
/// A repeated reading is frozen if the prediction is this many resolutions and noise deviations away
/// for `FROZEN_SAMPLES` samples.
const FROZEN_DISTANCE: f64 = 10.0;
const FROZEN_SAMPLES: u32 = 6;
/// Noise well above the resolution reverses about half of all moves by more than one step. Above this
/// fraction, a healthy sensor cannot repeat itself `MAX_NOISY_REPEATS` times.
const NOISY_REVERSAL_RATE: f64 = 0.25;
const MAX_NOISY_REPEATS: u32 = 20;

#[derive(Debug, Clone)]
pub(super) struct Sensor {
    /// The output, measured or predicted; `None` until the first valid reading.
    pub level: Option<f64>,
    pub status: OutputStatus,
    /// From the detection of a freeze until the reading changes, through any missing readings.
    pub is_frozen: bool,
    /// The last accepted reading less its prediction, in noise deviations.
    pub error: f64,
    last_reading: f64,
    last_accepted: f64,
    last_change: f64,
    /// The smallest change between readings, which also covers a sensor that reports on change.
    resolution: Option<f64>,
    reversal_rate: f64,
    change_count: f64,
    peak_error: f64,
    peak_move: f64,
    /// Consecutive samples that were equal, that were not used, that were rejected, and that were
    /// equal although the prediction moved.
    repeat_count: u32,
    pub unused_count: u32,
    rejection_count: u32,
    contradiction_count: u32,
    /// The longest run of equal readings, up to `HORIZON`, that was not a fault.
    longest_repeat: u32,
    /// The shortest such run, which is above 0 for a sensor that holds its value between updates.
    shortest_repeat: u32,
    /// Whether the reading has changed since the start or the last interruption.
    is_verified: bool,
    /// The future outputs under a constant input, predicted from the last reading that was new.
    pub open_loop: [f64; HORIZON],
}

impl Sensor {
    pub fn new() -> Self {
        Self {
            level: None,
            status: OutputStatus::Ok,
            is_frozen: false,
            error: 0.0,
            last_reading: f64::NAN,
            last_accepted: f64::NAN,
            last_change: 0.0,
            resolution: None,
            reversal_rate: 0.0,
            change_count: 0.0,
            peak_error: 0.0,
            peak_move: 0.0,
            repeat_count: 0,
            unused_count: 0,
            rejection_count: 0,
            contradiction_count: 0,
            longest_repeat: 0,
            shortest_repeat: u32::MAX,
            is_verified: false,
            open_loop: [0.0; HORIZON],
        }
    }

    pub fn is_faulty(&self) -> bool {
        self.is_frozen || self.unused_count > MAX_GAP
    }

    /// Whether the readings give no sign that the sensor works.
    pub fn is_silent(&self) -> bool {
        !self.is_verified
            || self.contradiction_count > 0
            || self.repeat_count > MAX_NOISY_REPEATS + 2 * self.longest_repeat
    }

    /// The reading of a sensor that has been frozen since the start, and so may be far from the output.
    pub fn get_unverified_reading(&self) -> Option<f64> {
        (self.is_frozen && !self.is_verified).then_some(self.last_reading)
    }

    /// Whether the last sample brought no new value.
    pub fn is_stale(&self) -> bool {
        self.repeat_count > 0 || self.unused_count > 0
    }

    /// Restarts `open_loop` from the level and the free response.
    pub fn store_prediction(&mut self, free_response: &[f64]) {
        let level = self.level.unwrap_or(0.0);
        self.open_loop.iter_mut().zip(free_response).for_each(|(y, change)| *y = level + change);
    }

    /// Advances `open_loop` by a sample with these input moves, and returns its value for that sample.
    pub fn advance_prediction(
        &mut self,
        responses: &ResponsePrediction,
        output: usize,
        moves: &[f64],
    ) -> f64 {
        for (input, &input_move) in moves.iter().enumerate() {
            let response = responses.get_response(output, 1 + input);
            lqr_core::vector::add_scaled(&mut self.open_loop, input_move, response);
        }
        let current = self.open_loop[0];
        self.open_loop.copy_within(1.., 0);
        current
    }

    /// Takes a reading. Returns the output's move, and whether the level jumped instead of moving.
    pub fn read(
        &mut self,
        reading: f64,
        range: Bounds,
        prediction: Prediction,
    ) -> (OutputMove, bool) {
        let is_finite = |value: f64| value.abs() <= OutputController::MAX_MAGNITUDE;
        let was_faulty = self.is_faulty();
        self.status = match reading {
            _ if !is_finite(reading) => OutputStatus::MissingMeasurement,
            _ if reading < range[0] || reading > range[1] => OutputStatus::OutOfRange,
            _ => OutputStatus::Ok,
        };
        let Some(level) = self.level else {
            if self.status == OutputStatus::Ok {
                (self.level, self.last_reading, self.last_accepted) =
                    (Some(reading), reading, reading);
                (self.repeat_count, self.unused_count, self.rejection_count) = (0, 0, 0);
                (self.is_verified, self.is_frozen) = (false, false);
            } else {
                self.unused_count = self.unused_count.saturating_add(1);
            }
            return (OutputMove::Imputed(0.0), true);
        };
        let mut expected =
            if was_faulty { prediction.open_loop } else { level + prediction.output_move };
        let mut is_accepted = false;
        let mut is_jump = was_faulty;
        if self.status == OutputStatus::Ok {
            let change = reading - std::mem::replace(&mut self.last_reading, reading);
            if change != 0.0 && self.unused_count == 0 {
                self.longest_repeat =
                    self.longest_repeat.max(self.repeat_count.min(HORIZON as u32));
                self.shortest_repeat = self.shortest_repeat.min(self.repeat_count);
            }
            self.is_verified |= change != 0.0;
            self.repeat_count = if change == 0.0 { self.repeat_count.saturating_add(1) } else { 0 };
            self.is_frozen =
                self.detect_freeze(reading, prediction) || self.is_frozen && change == 0.0;
            if self.is_frozen {
                (self.status, expected) = (OutputStatus::FrozenSensor, prediction.open_loop);
            } else {
                is_accepted = self.validate_error(reading - expected, prediction, &mut is_jump);
            }
            if is_accepted && !is_jump {
                self.record_change(reading - self.last_accepted, reading - expected);
                self.error = (reading - expected) / prediction.noise_deviation;
            }
        }
        if !is_finite(expected) {
            expected = level;
        }
        if is_accepted {
            self.last_accepted = reading;
        }
        self.level = Some(if is_accepted { reading } else { expected });
        self.unused_count = if is_accepted { 0 } else { self.unused_count.saturating_add(1) };
        match (is_accepted, is_jump) {
            // A repeat that the model contradicts would teach it that the inputs have no effect.
            (true, false) if self.contradiction_count > 0 => (OutputMove::Imputed(0.0), false),
            (true, false) => (OutputMove::Measured(reading - level), false),
            _ => (OutputMove::Imputed(expected - level), is_accepted),
        }
    }

    fn detect_freeze(&mut self, reading: f64, prediction: Prediction) -> bool {
        let resolution = self.resolution.unwrap_or(0.0);
        let tolerance = FROZEN_DISTANCE
            * (resolution + prediction.noise_deviation)
            * (1.0 + MODEL_ERROR_FACTOR * prediction.relative_error);
        // On target, the input hardly moves, and the prediction's own drift would raise the alarm.
        let is_on_target = (reading - prediction.target).abs() <= 0.5 * resolution;
        let hold_count =
            if self.resolution.is_some() { self.shortest_repeat.saturating_mul(2) } else { 0 };
        let is_contradicted = !is_on_target
            && self.repeat_count > hold_count
            && (prediction.open_loop - reading).abs() > tolerance;
        self.contradiction_count =
            if is_contradicted { self.contradiction_count.saturating_add(1) } else { 0 };
        // An unknown resolution may be coarse, so the contradiction must last longer.
        self.contradiction_count
            >= if self.resolution.is_some() { FROZEN_SAMPLES } else { MAX_NOISY_REPEATS }
            || self.repeat_count >= MAX_NOISY_REPEATS.max(2 * self.longest_repeat)
                && self.reversal_rate > NOISY_REVERSAL_RATE
    }

    /// Returns whether to use a reading. The third outlier in a row is used, as a jump, unless it
    /// repeats the second.
    fn validate_error(&mut self, error: f64, prediction: Prediction, is_jump: &mut bool) -> bool {
        let threshold = self.resolution.map_or(f64::INFINITY, |resolution| {
            // A response may begin a few samples earlier than the model predicts.
            let upcoming = (self.open_loop[2] - prediction.open_loop).abs();
            let moves = self.peak_move + prediction.output_move.abs() + upcoming;
            let threshold =
                OUTLIER_ERROR_RATIO * self.peak_error.max(resolution) + OUTLIER_MOVE_RATIO * moves;
            // The peaks of the first few changes underestimate later ones.
            threshold
                * (1.0 + MODEL_ERROR_FACTOR * prediction.relative_error)
                * (1.0 + (8.0 / self.change_count).powi(3))
        });
        if error.abs() > threshold {
            if self.rejection_count < 2 || self.repeat_count > 0 {
                self.rejection_count = self.rejection_count.saturating_add(1);
                self.status = OutputStatus::Outlier;
                return false;
            }
            // If the plant has become more active, this ends the rejections.
            (*is_jump, self.peak_error) = (true, threshold);
        }
        self.rejection_count = 0;
        true
    }

    fn record_change(&mut self, change: f64, error: f64) {
        self.peak_error = (ERROR_PEAK_DECAY * self.peak_error).max(error.abs());
        self.peak_move = (MOVE_PEAK_DECAY * self.peak_move).max(change.abs());
        // Repeats count only once they end, so that a frozen sensor does not lower the rate.
        if change != 0.0 {
            let resolution = self.resolution.map_or(change.abs(), |old| old.min(change.abs()));
            self.resolution = Some(resolution);
            self.change_count += 1.0;
            let is_reversal = change * self.last_change < 0.0 && change.abs() > 1.5 * resolution;
            self.reversal_rate += (5.0 + self.change_count).min(50.0).recip()
                * (f64::from(is_reversal) - self.reversal_rate);
        }
        self.last_change = change;
    }
}

/// What the model expects of a sample.
#[derive(Debug, Clone, Copy)]
pub(super) struct Prediction {
    pub output_move: f64,
    /// The result of [`Sensor::advance_prediction`].
    pub open_loop: f64,
    pub noise_deviation: f64,
    /// NaN if there is none yet.
    pub target: f64,
    /// The largest relative standard error of an input's effect, at most 1.
    pub relative_error: f64,
}
