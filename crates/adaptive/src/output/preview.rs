//! Predicts an external signal, using each forecast only as far as it has been accurate.

use super::autoregression::Autoregression;
use super::planner::HORIZON;

/// The time constant, in forecasts, over which accuracy is measured.
const ACCURACY_WINDOW: f64 = 500.0;
/// The lead, in samples, at which an extrapolated target ramp initially has half its weight.
const RAMP_LEAD: f64 = 20.0;
/// The number of forecasts that the initial weight is worth.
const PRIOR_COUNT: f64 = 5.0;

/// For each lead, the regression of a signal's actual change on its forecast change.
#[derive(Debug, Clone)]
struct Calibration {
    /// A ring buffer of the last `HORIZON` forecasts, stored by the sample that they are for.
    pending: Vec<[f64; HORIZON]>,
    /// `Σ actual · forecast`, `Σ forecast²` and the number of forecasts.
    sums: [[f64; 3]; HORIZON],
}

impl Calibration {
    fn new() -> Self {
        Self { pending: vec![[0.0; HORIZON]; HORIZON], sums: [[0.0; 3]; HORIZON] }
    }

    /// Scores the forecasts of the sample at `index`, whose value is `values[index]`.
    fn score(&mut self, values: &[f64; HORIZON], index: usize, value: f64) {
        for (lead, forecast) in
            self.pending[index].iter_mut().enumerate().filter(|(_, f)| **f != 0.0)
        {
            let actual = value - values[(index + HORIZON - 1 - lead) % HORIZON];
            let terms = [actual * *forecast, *forecast * *forecast, 1.0];
            for (sum, term) in self.sums[lead].iter_mut().zip(terms) {
                *sum += term - *sum / ACCURACY_WINDOW;
            }
            *forecast = 0.0;
        }
    }

    /// Records a forecast change `lead + 1` samples ahead, and returns its weight from 0 to 1.
    fn submit(&mut self, index: usize, lead: usize, change: f64, prior_weight: f64) -> f64 {
        self.pending[(index + 1 + lead) % HORIZON][lead] = change;
        let [product, square, count] = self.sums[lead];
        let slope = if square > 0.0 { (product / square).clamp(0.0, 1.0) } else { 0.0 };
        (count * slope + PRIOR_COUNT * prior_weight) / (count + PRIOR_COUNT)
    }
}

/// A target or a measured disturbance.
#[derive(Debug, Clone)]
pub(super) struct ExternalSignal {
    pub value: Option<f64>,
    /// The last two moves, newest first.
    pub moves: [f64; 2],
    /// The predicted change after `k + 1` samples.
    pub changes: [f64; HORIZON],
    /// A ring buffer of past values, and the index of the newest.
    values: [f64; HORIZON],
    index: usize,
    is_interrupted: bool,
    /// Of a target's extrapolated ramps, or of a disturbance's forecasts. A target's preview is exact.
    calibration: Calibration,
    /// `None` for a target.
    autoregression: Option<Autoregression>,
}

impl ExternalSignal {
    pub fn new(is_target: bool) -> Self {
        Self {
            value: None,
            moves: [0.0; 2],
            changes: [0.0; HORIZON],
            values: [0.0; HORIZON],
            index: 0,
            is_interrupted: false,
            calibration: Calibration::new(),
            autoregression: (!is_target).then(Autoregression::default),
        }
    }

    /// Declares that the next value does not follow the last.
    pub fn interrupt(&mut self) {
        (self.moves, self.is_interrupted) = ([0.0; 2], true);
    }

    fn extrapolate_ramp(&mut self) {
        // The smaller of two moves with the same sign, so that a step is not extrapolated.
        let slope = self.moves[0].clamp(self.moves[1].min(0.0), self.moves[1].max(0.0));
        self.changes.fill(0.0);
        for lead in (0..HORIZON).take_while(|_| slope != 0.0) {
            let (change, prior) =
                (slope * (lead + 1) as f64, 1.0 / (1.0 + lead as f64 / RAMP_LEAD));
            self.changes[lead] = change * self.calibration.submit(self.index, lead, change, prior);
        }
    }

    /// Takes this sample's value, or holds the last one, and a forecast of the following values.
    pub fn update(&mut self, value: Option<f64>, forecast: impl Iterator<Item = f64>) {
        let Some(value) = value.or(self.value) else { return };
        let previous = self.value.replace(value).filter(|_| !self.is_interrupted);
        (self.moves, self.is_interrupted) =
            ([value - previous.unwrap_or(value), self.moves[0]], false);
        self.index = (self.index + 1) % HORIZON;
        self.calibration.score(&self.values, self.index, value);
        self.values[self.index] = value;
        if let Some(autoregression) = &mut self.autoregression {
            autoregression.push_move(self.moves[0], 1.0 - ACCURACY_WINDOW.recip());
            autoregression.predict_changes(&mut self.changes);
        } else {
            self.extrapolate_ramp();
        }
        let mut count = 0;
        for (lead, future) in forecast.take(HORIZON).enumerate() {
            let change = future - value;
            let weight = match self.autoregression {
                Some(_) => self.calibration.submit(self.index, lead, change, 0.0),
                None => 1.0,
            };
            self.changes[lead] += weight * (change - self.changes[lead]);
            count = lead + 1;
        }
        if count > 0 {
            let last = self.changes[count - 1];
            self.changes[count..].fill(last);
        }
    }
}
