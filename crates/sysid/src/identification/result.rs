//! What identification returns.

use lqr_core::{Eigenvalue, Matrix, ProblemError};

use super::arx::convert_to_arx;
use super::block::{Block, Channel, Uncertain};
use super::dataset::Samples;
use super::estimator::{CandidateSummary, Selection};
use super::feedback::Excitation;
use super::outliers::Outlier;
use super::realization::StateSpaceModel;
use super::signals::{SignalStatistics, Signals};
use super::simulation::Simulation;
use super::streaming::StreamingResult;
use super::structure::NoiseModel;
use super::validation::simulate_log;
use crate::lagged::{ArxFit, ArxModel, Change};

/// An input is weak unless a step response exceeds this many standard errors.
const WEAK_THRESHOLD: f64 = 4.5;

/// A model, its uncertainty, and what the log shows about itself.
#[derive(Debug, Clone)]
pub struct Identification {
    /// The model, in the log's units.
    pub model: StateSpaceModel,
    /// The poles of `model` without its delay lines, largest first.
    pub poles: Vec<Eigenvalue>,
    /// A row for each output, with an entry for each input.
    pub channels: Vec<Vec<Channel>>,
    /// For each output.
    pub noise_models: Vec<NoiseModel>,
    /// A simulation of the whole log by `model`.
    pub simulation: Simulation,
    /// A simulation of the last quarter, up to 5,000 rows, after a refit to the rest. `None` if
    /// either part has too little excitation to judge by, as in a single step test.
    pub held_out: Option<Simulation>,
    /// For each input.
    pub excitation: Vec<Excitation>,
    /// The models that were compared.
    pub candidates: Vec<CandidateSummary>,
    /// The ARX fit to all rows; `None` if gaps leave too few steps for it.
    pub arx: Option<ArxFit>,
    /// The changes of the dynamics.
    pub changes: Vec<Change>,
    /// In the order of the rows.
    pub outliers: Vec<Outlier>,
    /// For each input, then for each output.
    pub statistics: Vec<SignalStatistics>,
    /// The number of rows.
    pub row_count: usize,
    /// The number of rows that lack a value.
    pub gap_count: usize,
    pub(super) blocks: Vec<Block>,
    pub(super) signals: Signals,
}

impl Identification {
    pub(super) fn new(
        Selection { blocks, candidates, signals }: Selection,
        mut pass: StreamingResult,
        (samples, statistics): (&Samples, Vec<SignalStatistics>),
        mut excitation: Vec<Excitation>,
        outliers: Vec<Outlier>,
    ) -> Self {
        let (m, arx) = (signals.inputs.len(), pass.estimator.fit().ok());
        let mut channels = vec![Vec::new(); signals.outputs.len()];
        for (block, j) in blocks.iter().flat_map(|block| (0..m).map(move |j| (block, j))) {
            for (i, mut channel) in
                block.outputs().zip(block.summarize_channels(j, 4 * samples.row_count()))
            {
                channel.gain =
                    channel.gain.scale(statistics[m + i].scale() / statistics[j].scale());
                if let Some(fit) = arx.as_ref().filter(|_| candidates.is_empty()) {
                    channel.gain = Uncertain {
                        value: fit.gains[(i, j)],
                        standard_error: fit.gain_standard_errors[(i, j)],
                    };
                }
                if matches!(
                    excitation[j],
                    Excitation::Constant | Excitation::Feedback | Excitation::Collinear
                ) {
                    channel.gain.standard_error = f64::INFINITY;
                    (channel.time_constant, channel.dead_time) =
                        (Uncertain::UNKNOWN, Uncertain::UNKNOWN);
                }
                channels[i].push(channel);
            }
        }
        for j in 0..m {
            if excitation[j] == Excitation::Enough
                && channels.iter().all(|row| row[j].significance < WEAK_THRESHOLD)
            {
                excitation[j] = Excitation::Weak;
            }
        }
        let mut poles: Vec<_> =
            blocks.iter().flat_map(|block| block.predictor().compute_poles()).collect();
        poles.sort_by(|a, b| b.norm().total_cmp(&a.norm()));
        let estimates: Vec<_> = blocks.iter().map(|block| block.estimate.clone()).collect();
        let mut result = Self {
            model: StateSpaceModel::new(&blocks, &signals, &statistics),
            noise_models: blocks
                .iter()
                .flat_map(|block| block.outputs().map(|_| block.structure.noise))
                .collect(),
            simulation: simulate_log(&estimates, (samples, &signals, &statistics), 0),
            held_out: None,
            changes: pass.changes,
            row_count: pass.row_count,
            gap_count: pass.gap_count,
            poles,
            channels,
            excitation,
            candidates,
            arx,
            outliers,
            statistics,
            blocks,
            signals,
        };
        result.held_out = result.simulate_held_out(samples);
        result
    }

    /// The steady-state gains, with a row for each output; infinite for an integrating output.
    pub fn gains(&self) -> Matrix {
        Matrix::from_fn(self.channels.len(), self.excitation.len(), |i, j| {
            match self.channels[i][j] {
                Channel { gain, is_integrating: true, .. } => f64::INFINITY.copysign(gain.value),
                Channel { gain, .. } => gain.value,
            }
        })
    }

    /// Whether a mode of the model grows by more than a tenth over the log.
    pub fn is_unstable(&self) -> bool {
        self.poles[0].norm().ln() * self.simulation.rows.len() as f64 > 0.1
    }

    /// The ARX fit, if it is the returned model.
    pub fn get_returned_arx(&self) -> Option<&ArxFit> {
        self.arx.as_ref().filter(|_| self.candidates.is_empty())
    }

    /// The model as a difference equation, in which feedthrough acts one sample later. Its noise
    /// gives each output the variance that the simulation leaves unexplained.
    ///
    /// # Errors
    /// If the dead time needs more lags than an [`ArxModel`] can have.
    pub fn convert_to_arx(&self) -> Result<ArxModel, ProblemError> {
        if let Some(fit) = self.get_returned_arx() {
            return Ok(fit.model.clone());
        }
        let outputs =
            self.statistics[self.excitation.len()..].iter().zip(&self.simulation.fit_percent);
        let noise: Vec<f64> =
            outputs.map(|(output, fit)| output.standard_deviation * (1.0 - 0.01 * fit)).collect();
        convert_to_arx(&self.blocks, &self.model, &self.statistics, &noise)
    }
}
