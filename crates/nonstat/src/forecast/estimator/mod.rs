//! Recursive estimation of one output's structure, coefficients and noise.

mod adaptation;
mod checkpoint;

use checkpoint::Checkpoint;
use lqr_core::lanes::{Lanes, dispatch_simd};

use super::curve_fit::CurveFit;
use super::equation::{Equation, Signals};
use super::gain_curve::GainCurve;
use super::history::{FilteredMoves, NOISE_ORDER, PRIOR_DENOMINATOR};
use super::monitor::GainMonitor;
use super::normal_equations::{MAX_BATCH, NormalEquations};
use super::posterior::PriorScale;
use super::recording::Recording;
use super::search::{Data, StructureSearch};
use super::structure::Layout;
use super::uncertainty::ResponseUncertainty;

/// A sample's weight limits its squared error to this multiple of the noise variance, as a
/// heavy-tailed likelihood would.
const MAX_ERROR_RATIO: f64 = 25.0;
/// The approximate number of vector operations that the structure search may use in a sample.
const SEARCH_OPERATIONS: f64 = 9000.0;
/// It halves, and finally falls to a quarter, when the structure has not changed for this many samples.
const STABLE_SAMPLES: f64 = 20.0;

#[derive(Debug, Clone)]
pub(super) struct OutputEstimator {
    pub layout: Layout,
    pub equations: NormalEquations,
    pub search: StructureSearch,
    scale: PriorScale,
    pub equation: Equation,
    /// The equation to plan with, whose gains are raised to any that have recently been observed.
    pub cautious_equation: Equation,
    /// An impulse at the last restart. Its coefficients are the unknown state of `1 / C`.
    pub transient: FilteredMoves,
    is_state_unknown: bool,
    /// Validate the current equation, and that of the older checkpoint.
    pub monitor: GainMonitor,
    pub checkpoint_monitor: GainMonitor,
    /// The older checkpoint is first.
    checkpoints: [Checkpoint; 2],
    checkpoint_age: u32,
    reversal_count: u32,
    /// The smallest nonzero move, and whether any has been zero.
    resolution: f64,
    is_quantized: bool,
    pub row: Vec<Lanes>,
    /// The samples until the next update of the posterior. The outputs are updated round-robin.
    update_countdown: usize,
    /// From 0 to 1, how far the inputs' latest effect exceeds the noise.
    pub visibility: f64,
    /// The output's latest level, and its static nonlinearity.
    pub level: f64,
    pub curve: GainCurve,
    pub curve_fit: CurveFit,
    /// The RMS change of the log gain that the data in the normal equations do not reflect.
    curve_change: f64,
    /// Whether an observed gain has ever contradicted the model. Until then the output is taken to be linear.
    pub has_gain_varied: bool,
    /// The latest squared prediction error over the noise variance.
    error_ratio: f64,
    pub uncertainties: Vec<ResponseUncertainty>,
}

impl OutputEstimator {
    pub fn new(layout: Layout, input_count: usize) -> Self {
        let checkpoint = Checkpoint::new(&layout);
        Self {
            equations: NormalEquations::new(&layout),
            search: StructureSearch::new(&layout),
            scale: PriorScale::default(),
            equation: Equation::new(&layout),
            cautious_equation: Equation::new(&layout),
            transient: FilteredMoves::default(),
            is_state_unknown: true,
            monitor: GainMonitor::new(input_count),
            checkpoint_monitor: GainMonitor::new(input_count),
            checkpoints: [checkpoint.clone(), checkpoint],
            // Staggered, so that no sample copies the equations of every output.
            checkpoint_age: layout.output as u32,
            row: vec![Lanes::default(); layout.response() + 1],
            update_countdown: layout.output % MAX_BATCH,
            resolution: f64::INFINITY,
            is_quantized: false,
            reversal_count: 0,
            visibility: 1.0,
            level: 0.0,
            curve: GainCurve::LINEAR,
            curve_fit: CurveFit::new(&layout),
            curve_change: 0.0,
            has_gain_varied: false,
            error_ratio: 1.0,
            uncertainties: vec![ResponseUncertainty::NO_EFFECT; input_count],
            layout,
        }
    }

    pub fn get_signals<'a>(&'a self, shared: &'a [FilteredMoves]) -> Signals<'a> {
        Signals { shared, transient: &self.transient }
    }

    pub fn noise_variance(&self) -> f64 {
        self.scale.noise_variance.0[self.search.best.lane]
    }

    /// Makes the next learned sample the start of a transient.
    pub fn request_transient(&mut self) {
        self.is_state_unknown = true;
    }

    /// Ends a sample, whether or not it was learned from.
    pub fn advance(&mut self) {
        self.transient.push(0.0);
        self.equation.lane = self.monitor.select_lane(self.search.best.lane);
        self.update_cautious_equation();
    }

    /// Compares a move with the predictions of the current equation and of the older checkpoint.
    pub fn validate(&mut self, shared: &[FilteredMoves], output_move: f64) {
        let response = shared[self.layout.output].filter(output_move);
        let signals = Signals { shared, transient: &self.transient };
        let (layout, checkpoint) = (&self.layout, &self.checkpoints[0].equation);
        self.checkpoint_monitor.update(checkpoint, signals, layout, response);
        let (error, effect) = self.monitor.update(&self.equation, signals, layout, response);
        let noise = self.noise_variance();
        self.visibility =
            if effect > 0.0 { effect * effect / (effect * effect + 4.0 * noise) } else { 1.0 };
        if noise > 0.0 {
            self.error_ratio = error.0[self.search.best.lane].powi(2) / noise;
        }
    }

    /// Fills `row` with the regressors and the response.
    pub fn load_row(&mut self, shared: &[FilteredMoves], output_move: f64) {
        let (signals, layout) = (Signals { shared, transient: &self.transient }, &self.layout);
        dispatch_simd(
            #[inline(always)]
            || {
                for (term, columns) in layout.columns.iter().enumerate() {
                    for column in columns.clone() {
                        let moves = &signals.get(term).0[layout.lags[column].clone()];
                        self.row[column] =
                            moves[1..].iter().fold(moves[0], |sum, &next| sum + next);
                    }
                }
                let moves = &shared[layout.output];
                let terms = PRIOR_DENOMINATOR.iter().zip(&moves.0);
                self.row[layout.response()] =
                    terms.fold(moves.filter(output_move), |sum, (&a, &y)| sum + a * y);
            },
        );
    }

    /// Learns from a measured move.
    pub fn learn(&mut self, shared: &[FilteredMoves], output_move: f64) {
        if self.detect_reversal() {
            self.clear();
        }
        self.load_row(shared, output_move);
        if std::mem::take(&mut self.is_state_unknown) {
            self.start_transient();
        }
        let (weight, rate) =
            ((MAX_ERROR_RATIO / self.error_ratio).min(1.0), self.update_forgetting_rate());
        self.equations.push_row(&self.row, weight, 1.0 - rate);
        if output_move == 0.0 {
            self.is_quantized = true;
        } else {
            self.resolution = self.resolution.min(output_move.abs());
        }
        if self.is_quantized && self.resolution.is_finite() {
            let variance = self.resolution * self.resolution / 12.0;
            self.equations.quantization_variance = variance;
            (self.monitor.quantization_variance, self.checkpoint_monitor.quantization_variance) =
                (variance, variance);
        }
        self.checkpoint_age += u32::from(output_move != 0.0);
        if self.update_countdown == 0 {
            self.update_countdown = self.layout.output_count.min(MAX_BATCH);
            let sample_count = self.update_countdown as f64;
            self.search_structure(
                sample_count * SEARCH_OPERATIONS
                    / (1.0 + (sample_count * self.search.stable_count / STABLE_SAMPLES).min(3.0)),
            );
        }
        self.update_countdown -= 1;
    }

    pub fn fit_curve(&mut self, recording: &Recording) {
        let noise_variance = self.noise_variance();
        if self.has_gain_varied && noise_variance > 0.0 {
            let change = self.curve_fit.advance(
                &mut self.curve,
                recording,
                &self.equation,
                &self.layout,
                noise_variance,
            );
            self.curve_change = self.curve_change.hypot(change);
        }
    }

    /// Replaces the transient by an impulse in this sample, with a prior as wide as the residual.
    fn start_transient(&mut self) {
        let (posterior, layout) = (&self.search.best, &self.layout);
        let mut residual = self.row[layout.response()];
        for index in 0..posterior.structure.size() - NOISE_ORDER {
            residual =
                residual - posterior.coefficients[index] * self.row[posterior.columns[index]];
        }
        self.equations.marginalize_transient(layout, self.scale.noise_variance);
        self.equations.transient_square = residual * residual;
        self.transient = FilteredMoves::default();
        self.transient.push(1.0);
        let columns = layout.columns[layout.transient()].clone();
        self.row[columns].copy_from_slice(&self.transient.0[..NOISE_ORDER]);
    }

    /// Re-solves the current structure, then replaces it by any proposal with higher evidence.
    pub fn search_structure(&mut self, operations: f64) {
        self.equations.flush();
        let (layout, equations) = (&self.layout, &self.equations);
        let forcing = equations.get_square(layout.response());
        if forcing.0[0] <= 0.0 {
            return;
        }
        let first_scale =
            PriorScale { noise_variance: forcing * equations.sample_count.recip(), forcing };
        let noise = if self.noise_variance() > 0.0 { self.scale } else { first_scale };
        self.search.improve(Data { layout, equations, scale: noise }, operations);
        self.scale = self.search.best.estimate_scale(layout, equations);
        self.search.best.project_to_stability(layout);
        self.equation.load(&self.search.best, layout);
        for input in 0..self.uncertainties.len() {
            self.uncertainties[input] = self.compute_uncertainty(self.layout.output_count + input);
        }
    }
}
