//! The active hypotheses, each a Kalman filter weighted by its likelihood.
//!
//! The first lanes test rates of drift, each starting as a copy of the most probable filter. The others hold jumps
//! that the search has found.

use lqr_core::Matrix;
use lqr_core::lanes::{LANES, Lanes, Pack};
use sysid::MatrixNormal;

use super::StateVisitor;
use super::filters::{Filters, Fit, map, splat, store, total};
use super::history::JumpSequence;
use super::scales::{Scales, Shape};

/// For each drift lane, the coefficients that drift and the range of the memory, in steps.
const TRIALS: [(Shape, f64, f64); 8] = [
    (Shape::NOTHING, f64::INFINITY, f64::INFINITY),
    (Shape::DRIFT, 4000.0, 16000.0),
    (Shape::DRIFT, 1200.0, 4000.0),
    (Shape::DRIFT, 350.0, 1200.0),
    (Shape::DRIFT, 40.0, 350.0),
    (Shape::INPUTS, 800.0, 10000.0),
    (Shape::INPUTS, 40.0, 800.0),
    (Shape::DISTURBANCES, 10.0, 3000.0),
];
/// The weight with which a trial starts, and the one at which it has failed.
const TRIAL_WEIGHT: f64 = 1e-2;
const FAILED_WEIGHT: f64 = 5e-4;
/// A trial whose weight is still small after this many times its memory is replaced.
const TRIAL_TIMEOUT_FACTOR: f64 = 6.0;
/// No weight falls below this, so none underflows.
const MIN_WEIGHT: f64 = 1e-100;
/// Each variance grows by this fraction a step, which outweighs rounding.
const JITTER: f64 = 1e-14;

/// A random walk of the parameters.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Drift {
    shape: Shape,
    /// The steps over which a filter for this walk averages.
    pub memory: f64,
}

impl Drift {
    pub const NONE: Self = Self { shape: Shape::NOTHING, memory: f64::INFINITY };
}

/// What a filter assumes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Member {
    pub jump_sequence: JumpSequence,
    pub drift: Drift,
}

impl Member {
    pub fn visit_state(&mut self, visitor: &mut dyn StateVisitor) {
        self.jump_sequence.visit_state(visitor);
        visitor.visit_numbers("member.drift_weights", &mut self.drift.shape.weights);
        visitor.visit_number("member.drift_memory", &mut self.drift.memory);
    }
}

#[derive(Debug, Clone)]
pub(super) struct Bank {
    pub filters: Filters,
    pub weights: Lanes,
    pub members: [Member; LANES],
    /// The step at which each trial began, and the number of trials so far.
    trial_starts: [u64; TRIALS.len()],
    trials: u64,
    /// What a step adds to each `Sⱼⱼ`.
    pub diffusion: Vec<Lanes>,
    deviations: Vec<Lanes>,
}

impl Bank {
    pub fn new(outputs: usize, regressors: usize) -> Self {
        Self {
            filters: Filters::new(outputs, regressors),
            weights: splat(1.0 / LANES as f64),
            members: [Member { jump_sequence: JumpSequence::default(), drift: Drift::NONE }; LANES],
            trial_starts: [0; TRIALS.len()],
            trials: 0,
            diffusion: vec![Lanes::default(); regressors],
            deviations: vec![Lanes::default(); outputs * regressors],
        }
    }

    pub fn visit_state(&mut self, visitor: &mut dyn StateVisitor) {
        self.filters.visit_state(visitor);
        visitor.visit_numbers("bank.weights", &mut self.weights.0);
        self.members.iter_mut().for_each(|member| member.visit_state(visitor));
        self.trial_starts
            .iter_mut()
            .for_each(|step| visitor.visit_integer("bank.trial_starts", step));
        visitor.visit_integer("bank.trial_count", &mut self.trials);
        self.diffusion
            .iter_mut()
            .for_each(|lanes| visitor.visit_numbers("bank.diffusion", &mut lanes.0));
    }

    /// Restarts from a single filter without drift.
    pub fn start(&mut self, belief: &MatrixNormal, jump_sequence: JumpSequence) {
        self.filters.fill(belief);
        self.weights = Lanes::from_fn(|lane| if lane == 0 { 1.0 } else { MIN_WEIGHT });
        self.members = [Member { jump_sequence, drift: Drift::NONE }; LANES];
        self.diffusion.fill(Lanes::default());
    }

    pub fn map_index(&self) -> usize {
        let weights = &self.weights.0;
        (1..LANES).fold(0, |best, lane| if weights[lane] > weights[best] { lane } else { best })
    }

    /// Conditions on the row last predicted, whose noise has the covariance `W / precision`. Returns
    /// the log-likelihood of the mixture without the term `−d² / 2`, and the mean squared distance `d²`.
    #[inline(always)]
    pub fn update_filters(&mut self, fit: Fit, active: usize, precision: f64) -> (f64, f64) {
        let fraction = map(fit.leverage * precision, |leverage| 1.0 / (1.0 + leverage));
        self.filters.correct(active, fraction * precision);
        for j in 0..active {
            let variance = self.filters.variance(j);
            store(variance, *variance + self.diffusion[j]);
        }
        let mahalanobis_squares = fit.mahalanobis_squared * fraction * precision;
        let mahalanobis_squared = total(self.weights * mahalanobis_squares);
        // Relative to the mixture's fraction, so that the power of a small one does not underflow.
        let typical = total(self.weights * fraction);
        let outputs = self.filters.error.len();
        let density = half_power(fraction * (1.0 / typical), outputs)
            * exponential((splat(mahalanobis_squared) - mahalanobis_squares) * 0.5);
        let weights = self.weights * density;
        let sum = total(weights);
        self.set_weights(weights, sum);
        (sum.ln() + 0.5 * outputs as f64 * typical.ln(), mahalanobis_squared)
    }

    #[inline(always)]
    fn set_weights(&mut self, weights: Lanes, sum: f64) {
        let floor = |weight| if weight > MIN_WEIGHT { weight } else { MIN_WEIGHT };
        self.weights = map(weights * (1.0 / sum), floor);
    }

    /// Normalizes the weights, and returns their previous sum.
    pub fn normalize(&mut self) -> f64 {
        let sum = total(self.weights);
        self.set_weights(self.weights, sum);
        sum
    }

    #[inline(always)]
    pub fn collapse(&mut self, active: usize, whitener: &Matrix, out: &mut MatrixNormal) {
        self.filters.collapse(self.weights, active, whitener, &mut self.deviations, out);
    }

    /// Inserts a jump in place of the same jump with a lower weight, or else of the least likely, and
    /// returns the lane whose filter the caller must load. The caller also normalizes.
    pub fn insert_member(&mut self, member: Member, weight: f64, now: u64) -> Option<usize> {
        let jumps = || TRIALS.len()..LANES;
        let duplicate = jumps().find(|&lane| {
            self.members[lane].jump_sequence.is_equivalent(&member.jump_sequence, now)
        });
        let least_likely = jumps().min_by(|&a, &b| self.weights.0[a].total_cmp(&self.weights.0[b]));
        let lane = duplicate.or(least_likely).filter(|&lane| self.weights.0[lane] < weight)?;
        (self.members[lane], self.weights.0[lane]) = (member, weight);
        Some(lane)
    }

    /// Replaces the trials of drift that have failed by new ones.
    pub fn renew_trials(&mut self, now: u64) {
        let map_index = self.map_index();
        for (lane, &(shape, shortest, longest)) in TRIALS.iter().enumerate() {
            let (weight, memory) = (self.weights.0[lane], self.members[lane].drift.memory);
            let is_timed_out = weight < 0.1
                && (now - self.trial_starts[lane]) as f64 > TRIAL_TIMEOUT_FACTOR * memory;
            if lane == map_index || !(weight < FAILED_WEIGHT || is_timed_out) {
                continue;
            }
            self.trials += 1;
            // Multiples of the golden ratio spread the trials evenly.
            let position = self.trials as f64 * 0.618_033_988_75 % 1.0;
            let memory =
                if lane == 0 { longest } else { shortest * (longest / shortest).powf(position) };
            self.filters.copy_lane(lane, map_index);
            self.members[lane] =
                Member { drift: Drift { shape, memory }, ..self.members[map_index] };
            (self.weights.0[lane], self.trial_starts[lane]) = (TRIAL_WEIGHT, now);
        }
        self.normalize();
    }

    /// Converts each member's drift to variances per step. A variance stops growing when the
    /// coefficient is effectively unknown, which prevents windup without excitation.
    #[inline(always)]
    pub fn set_diffusion(&mut self, active: usize, scales: &Scales) {
        let mut class_weights = [Lanes::default(); 3];
        let mut rate = Lanes::default();
        for (lane, member) in self.members.iter().enumerate() {
            (0..3)
                .for_each(|class| class_weights[class].0[lane] = member.drift.shape.weights[class]);
            rate.0[lane] = member.drift.memory;
        }
        let (mut energy, mut count) = (splat(f64::MIN_POSITIVE), Lanes::default());
        for j in 0..active {
            let class_weight = class_weights[scales.class(j)];
            energy = energy + class_weight * (scales.unit(j) * scales.energy(j));
            count = count + class_weight;
        }
        rate = count * map(rate * rate * energy, |product| 1.0 / product);
        for j in 0..active {
            let (unit, variance) = (scales.unit(j), *self.filters.variance(j));
            let growth = class_weights[scales.class(j)] * rate * unit;
            self.diffusion[j] = Lanes::from_fn(|l| {
                let headroom = (0.02 * (unit - variance.0[l])).max(0.0);
                growth.0[l].min(headroom) + JITTER * variance.0[l].abs()
            });
        }
    }
}

/// `x^(n/2)`.
#[inline(always)]
fn half_power(x: Lanes, n: usize) -> Lanes {
    let mut power = if n % 2 == 1 { map(x, f64::sqrt) } else { splat(1.0) };
    for _ in 0..n / 2 {
        power = power * x;
    }
    power
}

/// `exp(x)`, to five digits for `|x| < 5`, as the 256th power of a cubic; `x` is cut at ±100.
#[inline(always)]
fn exponential(x: Lanes) -> Lanes {
    let x = map(x, |x| if x > -100.0 { x } else { -100.0 });
    let x = map(x, |x| if x < 100.0 { x } else { 100.0 }) * (1.0 / 256.0);
    let mut power = splat(1.0) + x * (splat(1.0) + x * (splat(0.5) + x * (1.0 / 6.0)));
    for _ in 0..8 {
        power = power * power;
    }
    power
}
