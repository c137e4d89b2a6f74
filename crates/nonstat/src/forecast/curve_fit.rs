//! Estimates an output's [`GainCurve`] from recorded samples, by Gauss-Newton passes that are spread
//! over many control steps.

use super::equation::Equation;
use super::gain_curve::{GainCurve, KNOT_COUNT};
use super::history::{MAX_LAGS, NOISE_COEFFICIENTS, NOISE_ORDER};
use super::recording::Recording;
use super::structure::{Layout, MAX_ORDER};

/// The recorded samples that a control step processes.
const SAMPLES_PER_STEP: usize = 32;

/// The prior standard deviation of the log gain's increment between knots, and its largest estimate.
const INCREMENT_DEVIATION: f64 = 0.5;
const MAX_INCREMENT: f64 = 1.2;
/// The variance in a sample of the random walk of the overall log gain. It keeps a change in time
/// from being taken for a change with the level.
const DRIFT_VARIANCE: f64 = 3e-3;
/// The variance of the linear model's error, relative to the square of the predicted effect.
const MODEL_VARIANCE: f64 = 0.025;
/// A curve is adopted at this evidence in nats and this standard deviation of its log gain over the
/// data, and is abandoned at half of either.
const MIN_EVIDENCE: f64 = 6.0;
const MIN_SPREAD: f64 = 0.35;

/// The unknowns are the logarithm of the overall gain, which drifts in time, corrections of the
/// first pole and of the delay, the initial state of the noise filter, and the increments of the log gain from knot to knot.
const FIRST_INCREMENT: usize = 3 + NOISE_ORDER;
const SIZE: usize = FIRST_INCREMENT + KNOT_COUNT - 1;

/// The prediction error, last, and before it its derivatives with respect to the unknowns.
type Row = [f64; SIZE + 1];

#[derive(Debug, Clone)]
pub(super) struct CurveFit {
    /// The curve of a stored model, which holds where the recording has no information.
    pub prior: GainCurve,
    /// The curve and the linear model that this pass started with.
    curve: GainCurve,
    equation: Equation,
    /// The number of the next sample, or `usize::MAX` between passes.
    position: usize,
    /// The last moves of `z` with their derivatives, and the last rows; newest first.
    moves: [Row; MAX_ORDER],
    rows: [Row; NOISE_ORDER],
    /// The normal equations, and the information at each knot.
    sums: [Row; SIZE],
    knot_weights: [f64; KNOT_COUNT],
    /// The moving average of the squared errors, which are correlated where the model is wrong.
    error_variance: f64,
}

impl CurveFit {
    pub fn new(layout: &Layout) -> Self {
        Self {
            prior: GainCurve::LINEAR,
            curve: GainCurve::LINEAR,
            equation: Equation::new(layout),
            position: usize::MAX,
            moves: Default::default(),
            rows: Default::default(),
            sums: Default::default(),
            knot_weights: Default::default(),
            error_variance: 0.0,
        }
    }

    /// Continues the pass. At its end, replaces `curve` and returns the RMS change of the log gain.
    pub fn advance(
        &mut self,
        curve: &mut GainCurve,
        recording: &Recording,
        equation: &Equation,
        layout: &Layout,
        noise_variance: f64,
    ) -> f64 {
        let samples = recording.get_samples();
        if self.position == usize::MAX {
            self.start_pass(curve, recording, equation, layout.output);
            return 0.0;
        }
        let end = samples.end.min(self.position + SAMPLES_PER_STEP);
        (self.position..end)
            .for_each(|sample| self.add_sample(recording, sample, layout, noise_variance));
        self.position = if end < samples.end { end } else { usize::MAX };
        if end < samples.end { 0.0 } else { self.solve(curve) }
    }

    fn start_pass(
        &mut self,
        curve: &GainCurve,
        recording: &Recording,
        equation: &Equation,
        output: usize,
    ) {
        let samples = recording.get_samples();
        let mut range = if self.prior.is_linear() {
            [f64::INFINITY, f64::NEG_INFINITY]
        } else {
            self.prior.range
        };
        for level in samples.clone().map(|sample| recording.get_level(output, sample)[0]) {
            range = [range[0].min(level), range[1].max(level)];
        }
        // The mean residence time is Σ k aₖ / (1 − Σ aₖ). Levels show a gain only if the output settles.
        let [sum, moment] = equation
            .iter_term(output)
            .fold([0.0; 2], |[sum, moment], (lag, a)| [sum + a, moment + a * (lag + 1) as f64]);
        let is_settling = moment.abs() < 25.0 * (1.0 - sum) && 1.0 - sum > 0.02;
        // The unknown initial state covers no higher order.
        let is_low_order = equation.lags[output].end <= NOISE_ORDER;
        if is_settling
            && is_low_order
            && samples.len() > 2 * MAX_LAGS
            && range[0] < range[1]
            && recording.is_active()
        {
            self.curve.range = range;
            self.curve.slopes =
                std::array::from_fn(|knot| curve.get_slope(self.curve.get_knot(knot)));
            self.equation.copy_from(equation);
            self.position = samples.start + MAX_LAGS + 1;
            (self.moves, self.rows, self.sums, self.knot_weights, self.error_variance) =
                Default::default();
            (0..NOISE_ORDER).for_each(|lag| self.rows[lag][3 + lag] = 1.0);
        }
    }

    /// The derivatives are those of the simulated response to the other signals. As instruments they
    /// carry no sensor noise and no load, which would bias the curve.
    fn add_sample(
        &mut self,
        recording: &Recording,
        sample: usize,
        layout: &Layout,
        noise_variance: f64,
    ) {
        let (equation, mut forcing) = (&self.equation, 0.0);
        for term in (0..layout.transient()).filter(|&term| term != layout.output) {
            let newest = sample - usize::from(term < layout.output_count);
            forcing += equation
                .iter_term(term)
                .map(|(lag, value)| value * recording.get_move(term, newest - lag))
                .sum::<f64>();
        }
        let simulated = forcing
            + equation
                .iter_term(layout.output)
                .map(|(lag, value)| value * self.moves[lag][0])
                .sum::<f64>();
        let [level, output_move] = recording.get_level(layout.output, sample);
        let parts = if level.is_nan() {
            self.curve.slopes.map(|_| 1.0 / KNOT_COUNT as f64)
        } else {
            self.curve.split_mean_slope(level - output_move, level)
        };
        let (slope, mut moves, mut fraction) = (parts.iter().sum::<f64>(), Row::default(), 0.0);
        // An increment raises the gain at all later knots.
        for knot in (1..KNOT_COUNT).rev() {
            fraction += parts[knot] / slope;
            moves[FIRST_INCREMENT + knot - 1] = fraction * simulated;
        }
        moves[0] = simulated;
        moves[SIZE] = if level.is_nan() {
            recording.get_move(layout.output, sample)
        } else {
            slope * output_move
        };
        let mut row = moves;
        (row[1], row[SIZE]) = (self.moves[0][SIZE], row[SIZE] - forcing);
        let noise = NOISE_COEFFICIENTS.iter().map(|c| c.0[equation.lane]).zip(&self.rows);
        for (value, past) in
            equation.iter_term(layout.output).map(|(lag, a)| (a, &self.moves[lag])).chain(noise)
        {
            row.iter_mut().zip(past).for_each(|(entry, past)| *entry -= value * past);
        }
        self.moves.rotate_right(1);
        self.rows.rotate_right(1);
        (self.moves[0], self.rows[0]) = (moves, row);
        row[2] = self.rows[1][0];
        if sample.is_multiple_of(8) {
            self.apply_gain_drift(8);
        }
        if !level.is_nan() {
            let (effect_square, error_square) = (row[0] * row[0], row[SIZE] * row[SIZE]);
            self.error_variance += 0.15 * (error_square - self.error_variance);
            let weight = ((0.15 * self.error_variance).max(noise_variance)
                + MODEL_VARIANCE * effect_square)
                .recip();
            for (sums, entry) in self.sums.iter_mut().zip(row) {
                sums.iter_mut().zip(row).for_each(|(sum, other)| *sum += weight * entry * other);
            }
            for (total, part) in self.knot_weights.iter_mut().zip(parts) {
                *total += weight * effect_square * part / slope;
            }
        }
    }

    /// The time update of an information filter, for a random walk of the overall gain.
    fn apply_gain_drift(&mut self, sample_count: usize) {
        let (first, variance) = (self.sums[0], DRIFT_VARIANCE * sample_count as f64);
        for (sums, entry) in self.sums.iter_mut().zip(first) {
            let factor = entry * variance / (1.0 + first[0] * variance);
            sums.iter_mut().zip(first).for_each(|(sum, other)| *sum -= factor * other);
        }
    }

    /// Takes a damped step toward the posterior mean, or toward the prior if that is not refuted.
    fn solve(&mut self, curve: &mut GainCurve) -> f64 {
        let prior_precision = INCREMENT_DEVIATION.powi(-2);
        let prior: [f64; KNOT_COUNT] =
            std::array::from_fn(|knot| -self.prior.get_slope(self.curve.get_knot(knot)).ln());
        let current = self.curve.slopes.map(|slope| -slope.ln());
        // The equations are restated for the distance from the prior.
        for (index, sums) in self.sums.iter_mut().enumerate() {
            for knot in 1..KNOT_COUNT {
                let distance = current[knot] - current[knot - 1] - (prior[knot] - prior[knot - 1]);
                sums[SIZE] += sums[FIRST_INCREMENT + knot - 1] * distance;
            }
            // Unit priors for the gain, the pole and the delay, and a flat one for the initial state.
            sums[index] += match index {
                0..3 => 1.0,
                3..FIRST_INCREMENT => 1e-9 * sums[index] + 1e-200,
                _ => prior_precision,
            };
        }
        let mut evidence = 0.0;
        for index in 0..SIZE {
            let (row, pivot) = (self.sums[index], self.sums[index][index]);
            if index >= FIRST_INCREMENT {
                evidence += 0.5 * (row[SIZE] * row[SIZE] / pivot - (pivot / prior_precision).ln());
            }
            for (_, sums) in self.sums.iter_mut().enumerate().filter(|(other, _)| *other != index) {
                let factor = sums[index] / pivot;
                sums.iter_mut().zip(row).for_each(|(sum, entry)| *sum -= factor * entry);
            }
        }
        let total_weight: f64 = self.knot_weights.iter().sum();
        if !(total_weight > 0.0 && evidence.is_finite()) {
            return 0.0;
        }
        let get_solution = |index: usize| self.sums[index][SIZE] / self.sums[index][index];
        let mut distances = [0.0; KNOT_COUNT];
        (1..KNOT_COUNT).for_each(|knot| {
            distances[knot] = distances[knot - 1]
                + get_solution(FIRST_INCREMENT + knot - 1).clamp(-MAX_INCREMENT, MAX_INCREMENT)
        });
        let average = |values: [f64; KNOT_COUNT]| {
            lqr_core::vector::dot(&values, &self.knot_weights) / total_weight
        };
        let spread =
            average(distances.map(|distance| (distance - average(distances)).powi(2))).sqrt();
        let threshold = if *curve == self.prior { 1.0 } else { 0.5 };
        let mut changes: [f64; KNOT_COUNT] =
            std::array::from_fn(|knot| prior[knot] - current[knot]);
        if evidence >= threshold * MIN_EVIDENCE && spread >= threshold * MIN_SPREAD {
            changes.iter_mut().zip(distances).for_each(|(change, distance)| *change += distance);
            // The curve takes half the error of the overall gain, and the linear model the rest.
            let offset = 0.5 * (changes[0] - get_solution(0) + average(changes));
            changes = changes.map(|change| (0.6 * (change - offset)).clamp(-0.5, 0.5));
        } else if changes.iter().all(|change| change.abs() < 0.07) {
            *curve = self.prior;
            return 0.0;
        } else {
            changes = changes.map(|change| 0.2 * change);
        }
        let slopes =
            std::array::from_fn(|knot| (-(current[knot] + changes[knot]).clamp(-3.0, 3.0)).exp());
        *curve = GainCurve { slopes, ..self.curve };
        average(changes.map(|change| change * change)).sqrt()
    }
}
