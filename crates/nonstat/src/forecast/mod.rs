//! Forecasts the outputs of a changing plant whose order, dead times and noise are unknown.

mod curve_fit;
mod equation;
mod estimator;
mod gain_curve;
mod history;
mod model;
mod monitor;
mod normal_equations;
mod posterior;
mod recording;
mod responses;
mod scan;
mod search;
mod structure;
mod uncertainty;

use lqr_core::{ProblemError, check};

use estimator::OutputEstimator;
pub use gain_curve::GainCurve;
use history::FilteredMoves;
pub use model::{CarimaEquation, CarimaModel};
pub use monitor::GainRatio;
use recording::Recording;
pub use responses::ResponsePrediction;
use structure::Layout;
pub use uncertainty::ResponseUncertainty;

/// An output's move, and how it may be used.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum OutputMove {
    /// Measured, and learned from.
    Measured(f64),
    /// Measured, and only compared with the checkpoint.
    Monitored(f64),
    /// A prediction that replaces a measurement.
    Imputed(f64),
}

impl OutputMove {
    fn get_value(self) -> f64 {
        let (Self::Measured(value) | Self::Monitored(value) | Self::Imputed(value)) = self;
        value
    }
}

/// What is known of an input's effect, over all outputs.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct InputEffect {
    /// The relative standard error of its step response; infinite if no effect is detected.
    pub relative_error: f64,
    /// The dead time, in samples, of the response that is known best.
    pub dead_time: usize,
    /// The discounted number of samples behind that response.
    pub sample_count: f64,
    /// Its recent effect, relative to the current model's one-step predictions.
    pub gain_ratio: GainRatio,
    /// The same relative to the checkpoint, a model that is 50 to 100 samples old.
    pub checkpoint_gain_ratio: GainRatio,
}

impl InputEffect {
    /// Whether the effect is more likely real than spurious.
    pub fn is_detected(&self) -> bool {
        self.relative_error.powi(2) < 0.5
    }
}

/// A Bayesian estimator of a [`CarimaModel`]. No method allocates unless it says so.
///
/// Each output's move is regressed on the past moves of all signals, so operating points and
/// constant loads drop out. The regression keeps discounted normal equations for 16 noise
/// polynomials. In each sample, a search over orders and dead times (below 36 samples) selects
/// the structure and polynomial with the highest marginal likelihood. Data are forgotten only as
/// the inputs supply new information, and faster when they contradict the model. An output whose
/// gain varies with its level is first linearized by a [`GainCurve`].
///
/// ```
/// use nonstat::{Forecaster, OutputMove};
///
/// let mut forecaster = Forecaster::new(1, 1, 0)?;
/// let (mut rng, mut u, mut y) = (lqr_core::Rng::new(1), 0.0, 5.0);
/// for _ in 0..60 {
///     let next_u = rng.sign();
///     let next_y = 0.8 * y + 0.4 * next_u + 1.0;
///     forecaster.push_inputs(&[next_u - u]);
///     forecaster.push_outputs(&[OutputMove::Measured(next_y - y)], &[next_y]);
///     (u, y) = (next_u, next_y);
/// }
/// let (gains, standard_errors) = forecaster.compute_gains();
/// assert!((gains[(0, 0)] - 2.0).abs() < 0.02 && standard_errors[(0, 0)] < 0.02);
/// # Ok::<(), lqr_core::ProblemError>(())
/// ```
#[derive(Debug, Clone)]
pub struct Forecaster {
    input_count: usize,
    disturbance_count: usize,
    /// The outputs, the inputs and the disturbances.
    history: Vec<FilteredMoves>,
    estimators: Vec<OutputEstimator>,
    effects: Vec<InputEffect>,
    recording: Recording,
    /// For each output, the imputed samples since the last measured one.
    gap_lengths: Vec<usize>,
}

impl Forecaster {
    /// The most inputs, the most outputs, and the most disturbances.
    pub const MAX_SIGNALS: usize = 12;

    /// The longest run of imputed samples that is interpolated when the next measurement arrives.
    pub const MAX_GAP: usize = 9;

    /// A forecaster with no data. Allocates.
    ///
    /// # Errors
    /// If there is no input or no output, or a count is above [`Forecaster::MAX_SIGNALS`].
    pub fn new(
        input_count: usize,
        output_count: usize,
        disturbance_count: usize,
    ) -> Result<Self, ProblemError> {
        check::count("inputs", input_count as u64, Self::MAX_SIGNALS as u64)?;
        check::count("outputs", output_count as u64, Self::MAX_SIGNALS as u64)?;
        check::count("disturbances", disturbance_count.max(1) as u64, Self::MAX_SIGNALS as u64)?;
        let exogenous_count = input_count + disturbance_count;
        let layouts = (0..output_count).map(|i| Layout::new(i, output_count, exogenous_count));
        let mut forecaster = Self {
            input_count,
            disturbance_count,
            history: vec![FilteredMoves::default(); output_count + exogenous_count],
            estimators: layouts.map(|layout| OutputEstimator::new(layout, input_count)).collect(),
            recording: Recording::new(output_count + exogenous_count, output_count),
            gap_lengths: vec![0; output_count],
            effects: vec![Default::default(); input_count],
        };
        forecaster.update_effects();
        Ok(forecaster)
    }

    /// Starts a sample with the finite moves of the inputs, and then the disturbances, that precede it.
    pub fn push_inputs(&mut self, moves: &[f64]) {
        let histories = self.history[self.estimators.len()..].iter_mut();
        histories.zip(moves).for_each(|(history, &value)| history.push(value));
    }

    /// The expected move of an output in the sample that has been started.
    pub fn predict_move(&self, output: usize) -> f64 {
        let estimator = &self.estimators[output];
        let (equation, signals) = (&estimator.equation, estimator.get_signals(&self.history));
        let terms = 0..equation.lags.len();
        let change = equation.predict_noise(signals, &estimator.layout, 1)[0]
            + terms.map(|term| equation.compute_effect(signals, term).0[0]).sum::<f64>();
        estimator.curve.invert_change(estimator.level, change)
    }

    /// Ends the sample with the outputs' finite moves, and the levels at which those ended.
    pub fn push_outputs(&mut self, moves: &[OutputMove], levels: &[f64]) {
        let (p, mut linear_moves) = (self.estimators.len(), [0.0; Self::MAX_SIGNALS]);
        let mut gaps = [(0, 0.0); Self::MAX_SIGNALS];
        for i in 0..p {
            let value = moves[i].get_value();
            let (length, change) = self.measure_gap_error(i, moves[i]);
            let estimator = &mut self.estimators[i];
            linear_moves[i] =
                value * estimator.curve.compute_mean_slope(levels[i] - value, levels[i]);
            estimator.level = levels[i];
            if !matches!(moves[i], OutputMove::Imputed(_)) {
                estimator.validate(&self.history, linear_moves[i]);
            }
            if matches!(moves[i], OutputMove::Measured(_)) {
                estimator.learn(&self.history, linear_moves[i]);
                estimator.fit_curve(&self.recording);
            }
            estimator.advance();
            gaps[i] = (length, change * estimator.curve.get_slope(levels[i]));
        }
        // The error of the first measurement after a gap has accumulated in that gap. It is spread
        // there only after learning, since the regressors must not contain it.
        for (i, &(length, change)) in gaps[..p].iter().enumerate() {
            if length > 0 {
                self.history[i].revise(length, change);
            }
            self.history[i].push(linear_moves[i] - length as f64 * change);
        }
        let is_learned = |i: usize| matches!(moves[i], OutputMove::Measured(_));
        self.recording.push_sample(
            self.history.iter().map(|past| past.get_move(0)),
            (0..p)
                .map(|i| [if is_learned(i) { levels[i] } else { f64::NAN }, moves[i].get_value()]),
            (0..p).any(|i| is_learned(i) && self.estimators[i].visibility > 0.5),
        );
        self.update_effects();
    }

    /// The length of the gap that this sample ends, and the prediction error per sample of it.
    fn measure_gap_error(&mut self, output: usize, output_move: OutputMove) -> (usize, f64) {
        let (value, length) = (output_move.get_value(), self.gap_lengths[output]);
        let is_imputed = matches!(output_move, OutputMove::Imputed(_));
        self.gap_lengths[output] = if is_imputed { length.saturating_add(1) } else { 0 };
        if is_imputed || !(1..=Self::MAX_GAP).contains(&length) {
            return (0, 0.0);
        }
        (length, (value - self.predict_move(output)) / (length + 1) as f64)
    }

    fn update_effects(&mut self) {
        for (input, effect) in self.effects.iter_mut().enumerate() {
            *effect = InputEffect { relative_error: f64::INFINITY, ..Default::default() };
            for estimator in &self.estimators {
                let uncertainty = estimator.uncertainties[input];
                if uncertainty.relative_variance.sqrt() < effect.relative_error {
                    effect.relative_error = uncertainty.relative_variance.sqrt();
                    effect.dead_time = uncertainty.dead_time;
                    effect.sample_count = estimator.equations.sample_count;
                }
                effect.gain_ratio =
                    effect.gain_ratio.merge(estimator.monitor.estimate_ratio(input));
                let ratio = estimator.checkpoint_monitor.estimate_ratio(input);
                effect.checkpoint_gain_ratio = effect.checkpoint_gain_ratio.merge(ratio);
            }
        }
    }

    /// What is known of an input's effect.
    pub fn get_effect(&self, input: usize) -> InputEffect {
        self.effects[input]
    }

    /// The uncertainty of one step response.
    pub fn get_uncertainty(&self, output: usize, input: usize) -> ResponseUncertainty {
        self.estimators[output].uncertainties[input]
    }

    /// The standard deviation of an output's innovation.
    pub fn get_noise_deviation(&self, output: usize) -> f64 {
        let estimator = &self.estimators[output];
        estimator.noise_variance().sqrt() / estimator.curve.get_slope(estimator.level)
    }

    /// How an output's gain varies with its level.
    pub fn get_gain_curve(&self, output: usize) -> &GainCurve {
        &self.estimators[output].curve
    }

    /// Advances the checkpoints that are due. Call it after each sample in which no fault is suspected.
    pub fn commit(&mut self) {
        if let Some(estimator) = self.estimators.iter_mut().find(|e| e.is_checkpoint_due()) {
            estimator.save_checkpoint();
        }
    }

    /// Returns an output's model to its checkpoint, if it has one, which discards the data of an undetected fault.
    pub fn roll_back(&mut self, output: usize) {
        if self.estimators[output].has_checkpoint() {
            self.estimators[output].restore_checkpoint();
            self.recording.discard_samples(output, 100);
        }
    }

    /// Discards the data of each output on which no input has a precise effect.
    pub fn discard_unresponsive_outputs(&mut self) {
        for estimator in &mut self.estimators {
            if estimator.uncertainties.iter().all(|response| response.relative_variance > 0.1) {
                estimator.clear();
            }
        }
    }

    /// Declares that an output's state is unknown, as after a sensor fault.
    pub fn reset_state(&mut self, output: usize) {
        self.gap_lengths[output] = usize::MAX;
        self.estimators[output].request_transient();
    }

    /// Declares that the next sample does not follow the last. The model is kept.
    pub fn interrupt(&mut self) {
        self.history.fill(FilteredMoves::default());
        for estimator in &mut self.estimators {
            estimator.transient = FilteredMoves::default();
            estimator.request_transient();
        }
    }
}
