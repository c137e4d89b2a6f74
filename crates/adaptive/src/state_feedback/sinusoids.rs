//! Sinusoidal disturbances: detection of their frequencies, and a phase-locked loop.
//!
//! A line in the spectrum of the state, or of the model's error, becomes a pair of regressors, its
//! cosine and sine. They are dropped if their coefficients are not significant.

use std::f64::consts::{PI, TAU};

use lqr_core::{Matrix, vector};
use nonstat::{ChangeBelief, StateVisitor};

use super::periodogram::Periodogram;

/// The number of sinusoids that can be tracked at once.
const MAX_SINUSOIDS: usize = 2;
/// The constant, and a cosine and a sine for each sinusoid.
pub(super) const SIGNAL_COUNT: usize = 1 + 2 * MAX_SINUSOIDS;
/// The steps that each periodogram sums into a sample; large strides resolve long periods.
const STRIDES: [usize; 3] = [1, 4, 8];
/// A line this prominent in the state is not a resonance. It has biased the estimate of `A`, so the
/// covariance is inflated by `COVARIANCE_INFLATION`.
const DOMINANT_PROMINENCE: f64 = 70.0;
const COVARIANCE_INFLATION: f64 = 30.0;
/// A new line differs from each sinusoid by this fraction of its frequency, or of this many radians.
const MIN_SEPARATION_FRACTION: f64 = 0.15;
const MAX_SEPARATION_FREQUENCY: f64 = 0.3;
/// Each step in which a sinusoid is significant extends its timeout by a step, up to this many.
const MAX_TIMEOUT_STEPS: usize = 4096;
/// The estimator absorbs part of each phase error, so the loop forgets at the rate
/// `FORGETTING_RATE / age`, with the age capped at `MAX_AGE`.
const FORGETTING_RATE: f64 = 8.0;
const INITIAL_AGE: f64 = 32.0;
const MAX_AGE: f64 = 20000.0;
/// A sinusoid is not compensated during its first steps, in which one outlier makes it significant.
const MIN_TEST_STEPS: f64 = 32.0;

#[derive(Debug, Clone, Copy, Default)]
struct Sinusoid {
    phase: f64,
    frequency: f64,
    /// The variance of the phase, its covariance with the frequency, and the latter's variance.
    covariance: [f64; 3],
    /// The initial variance of the frequency, and the steps since.
    initial_variance: f64,
    age: f64,
    /// The steps for which it is kept while not significant.
    timeout_steps: usize,
}

#[derive(Debug, Clone)]
pub(super) struct SinusoidTracker {
    sinusoids: [Option<Sinusoid>; MAX_SINUSOIDS],
    /// The known signals `φ` now, and `Ω`, for which `φ' = Ωφ`.
    signals: [f64; SIGNAL_COUNT],
    rotation: Matrix,
    /// For the state, which shows a sinusoid that the model has absorbed, and for the prediction
    /// error, which shows one that feedback has cancelled.
    periodograms: [[Periodogram; STRIDES.len()]; 2],
    error: Vec<f64>,
    slope: Vec<f64>,
}

impl SinusoidTracker {
    pub fn new(states: usize) -> Self {
        let mut sinusoids = Self {
            sinusoids: [None; MAX_SINUSOIDS],
            signals: [0.0; SIGNAL_COUNT],
            rotation: Matrix::identity(SIGNAL_COUNT),
            periodograms: [(); 2].map(|()| STRIDES.map(|stride| Periodogram::new(states, stride))),
            error: vec![0.0; states],
            slope: vec![0.0; states],
        };
        sinusoids.reset();
        sinusoids
    }

    pub fn reset(&mut self) {
        (self.sinusoids, self.signals) = ([None; MAX_SINUSOIDS], [0.0; SIGNAL_COUNT]);
        self.signals[0] = 1.0;
        self.periodograms.as_flattened_mut().iter_mut().for_each(Periodogram::reset);
    }

    pub fn signals(&self) -> &[f64; SIGNAL_COUNT] {
        &self.signals
    }

    /// Whether each signal has enough samples for a test of its coefficients.
    pub fn list_usable_signals(&self) -> [bool; SIGNAL_COUNT] {
        let is_usable = |sinusoid: Sinusoid| sinusoid.age >= INITIAL_AGE + MIN_TEST_STEPS;
        std::array::from_fn(|k| k == 0 || self.sinusoids[(k - 1) / 2].is_none_or(is_usable))
    }

    pub fn rotation(&self) -> &Matrix {
        &self.rotation
    }

    pub fn visit_state(&mut self, visitor: &mut dyn StateVisitor) {
        for slot in &mut self.sinusoids {
            let (mut is_tracked, mut sinusoid) = (slot.is_some(), slot.unwrap_or_default());
            visitor.visit_flag("sinusoid.is_tracked", &mut is_tracked);
            visitor.visit_number("sinusoid.phase", &mut sinusoid.phase);
            visitor.visit_number("sinusoid.frequency", &mut sinusoid.frequency);
            visitor.visit_numbers("sinusoid.covariance", &mut sinusoid.covariance);
            visitor.visit_number("sinusoid.initial_variance", &mut sinusoid.initial_variance);
            visitor.visit_number("sinusoid.age", &mut sinusoid.age);
            visitor.visit_index(
                "sinusoid.timeout_steps",
                &mut sinusoid.timeout_steps,
                MAX_TIMEOUT_STEPS + 1,
            );
            *slot = is_tracked.then_some(sinusoid);
        }
        visitor.visit_numbers("sinusoid.signals", &mut self.signals);
        visitor.visit_matrix("sinusoid.rotation", &mut self.rotation);
        self.periodograms
            .as_flattened_mut()
            .iter_mut()
            .for_each(|periodogram| periodogram.visit_state(visitor));
    }

    pub fn periods(&self) -> impl Iterator<Item = f64> {
        self.sinusoids.iter().flatten().map(|sinusoid| TAU / sinusoid.frequency)
    }

    /// Advances one step, with its row `(z, x')` if that was usable. `model` is the mean in use, in
    /// which the coefficients of an insignificant sinusoid are zero.
    pub fn advance(
        &mut self,
        row: Option<(&[f64], &[f64])>,
        model: &Matrix,
        estimator: &mut ChangeBelief,
    ) {
        let first = model.cols() - SIGNAL_COUNT;
        if let Some((regressor, next)) = row {
            self.error.copy_from_slice(next);
            model.add_mul_vec(-1.0, regressor, &mut self.error);
        }
        for slot in 0..MAX_SINUSOIDS {
            let Some(mut sinusoid) = self.sinusoids[slot] else { continue };
            let (index, column) = (1 + 2 * slot, first + 1 + 2 * slot);
            let (score, information) = row.map_or((0.0, 0.0), |_| {
                // The derivative of the disturbance by the phase.
                self.slope.fill(0.0);
                vector::add_scaled(&mut self.slope, -self.signals[index + 1], model.col(column));
                vector::add_scaled(&mut self.slope, self.signals[index], model.col(column + 1));
                let weighted_product = |a| {
                    estimator.inverse_noise().bilinear(a, &self.slope) / estimator.noise_level()
                };
                (weighted_product(&self.error), weighted_product(&self.slope))
            });
            sinusoid.update_phase(score, information);
            let (sine, cosine) = sinusoid.phase.sin_cos();
            let is_kept = sinusoid.timeout_steps > 0 && (0.0..PI).contains(&sinusoid.frequency);
            self.sinusoids[slot] = is_kept.then_some(sinusoid);
            (self.signals[index], self.signals[index + 1]) =
                if is_kept { (cosine, sine) } else { (0.0, 0.0) };
            let (sine, cosine) = sinusoid.frequency.sin_cos();
            (self.rotation[(index, index)], self.rotation[(index, index + 1)]) = (cosine, -sine);
            (self.rotation[(index + 1, index)], self.rotation[(index + 1, index + 1)]) =
                (sine, cosine);
        }
        match row {
            Some((_, next)) => self.push_sample(next, model, estimator),
            None => self.periodograms.as_flattened_mut().iter_mut().for_each(Periodogram::reset),
        }
    }

    fn push_sample(&mut self, state: &[f64], model: &Matrix, estimator: &mut ChangeBelief) {
        let (d, first) = (model.cols(), model.cols() - SIGNAL_COUNT);
        // The constant would follow a slow sinusoid, and so hide it.
        vector::add_scaled(&mut self.error, 1.0, model.col(first));
        for (periodograms, is_state_spectrum) in self.periodograms.iter_mut().zip([true, false]) {
            for periodogram in periodograms {
                let is_complete = match is_state_spectrum {
                    true => periodogram.push_sample(state, |i| estimator.mean_square(d + i)),
                    false => periodogram.push_sample(&self.error, |i| estimator.noise()[(i, i)]),
                };
                if !is_complete {
                    continue;
                }
                let Some(slot) = self.sinusoids.iter().position(Option::is_none) else { continue };
                let is_new = |line: f64| {
                    let min_separation = (1.5 * periodogram.bin())
                        .max(MIN_SEPARATION_FRACTION * line.min(MAX_SEPARATION_FREQUENCY));
                    let is_separated =
                        |sinusoid: &Sinusoid| (sinusoid.frequency - line).abs() > min_separation;
                    self.sinusoids.iter().flatten().all(is_separated)
                };
                if let Some(line) = periodogram.find_line(is_new) {
                    if is_state_spectrum && line.prominence > DOMINANT_PROMINENCE {
                        estimator.inflate_covariance(COVARIANCE_INFLATION);
                    }
                    self.sinusoids[slot] = Some(Sinusoid::new(line.frequency, periodogram));
                    (self.signals[1 + 2 * slot], self.signals[2 + 2 * slot]) = (1.0, 0.0);
                    (1..=2).for_each(|k| estimator.renew_regressor(first + 2 * slot + k));
                }
            }
        }
    }
}

impl Sinusoid {
    fn new(frequency: f64, periodogram: &Periodogram) -> Self {
        let (initial_variance, timeout_steps) =
            ((0.1 * periodogram.bin()).powi(2), periodogram.steps());
        let covariance = [0.0, 0.0, initial_variance];
        Self {
            phase: 0.0,
            frequency,
            covariance,
            initial_variance,
            age: INITIAL_AGE,
            timeout_steps,
        }
    }

    /// A Kalman step for phase and frequency, from the score and the information of the phase.
    fn update_phase(&mut self, score: f64, information: f64) {
        let [phase, cross, frequency] = self.covariance;
        let fraction = 1.0 / (1.0 + information * phase);
        let limit = 4.0 * (information / fraction).sqrt();
        let step = score.max(-limit).min(limit) * fraction;
        self.frequency += cross * step;
        self.phase = (self.phase + phase * step + self.frequency) % TAU;
        let frequency = frequency - cross * cross * information * fraction;
        let (phase, cross) = (phase * fraction, cross * fraction);
        self.age = (self.age + 1.0).min(MAX_AGE);
        let inflation =
            if frequency < self.initial_variance { 1.0 + FORGETTING_RATE / self.age } else { 1.0 };
        self.covariance =
            [phase + 2.0 * cross + frequency, cross + frequency, frequency].map(|x| x * inflation);
        let extended_timeout = (self.timeout_steps + 1).min(MAX_TIMEOUT_STEPS);
        self.timeout_steps =
            if information > 0.0 { extended_timeout } else { self.timeout_steps - 1 };
    }
}
