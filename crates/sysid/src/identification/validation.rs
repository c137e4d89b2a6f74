//! Simulations of the identified model: on its own log, on held-out rows and on other logs.

use lqr_core::check;

use super::block::Block;
use super::dataset::{Dataset, Samples};
use super::outliers::{remove_sentinels, remove_spikes};
use super::predictor::Predictor;
use super::refine::Estimate;
use super::signals::{MIN_SEGMENT_ROWS, Problem, Segment, SignalStatistics, Signals};
use super::simulation::{Simulation, compute_fit_percent, predict_outputs};
use super::{Identification, IdentifyError, MAX_FITTED_VALUES};
use crate::lagged::ArxEstimator;

/// A quarter of a log is held out for validation, up to this many rows.
const MAX_HELD_OUT_ROWS: usize = 5000;
/// Both parts must have this fraction of the variance of the simulated outputs.
const MIN_VARIANCE_FRACTION: f64 = 0.1;

impl Identification {
    pub(super) fn simulate_held_out(&self, samples: &Samples) -> Option<Simulation> {
        let row_count = samples.row_count();
        let split = row_count - (row_count / 4).min(MAX_HELD_OUT_ROWS);
        let is_excited = |simulated: &Vec<f64>| {
            let [all, training, held_out] =
                [&simulated[..], &simulated[..split], &simulated[split..]]
                    .map(|part| SignalStatistics::new(part).standard_deviation);
            training.min(held_out).powi(2) > MIN_VARIANCE_FRACTION * all.powi(2)
        };
        let moves_early = |input: &Vec<f64>| {
            input[..split].iter().any(|&u| u != input[0]) || input.iter().all(|&u| u == input[0])
        };
        if !(self.simulation.simulated.iter().all(is_excited)
            && self.signals.inputs.iter().all(moves_early))
        {
            return None;
        }
        let truncate = |segment: &Segment| Segment {
            rows: segment.rows.start..segment.rows.end.min(split),
            ..*segment
        };
        let mut training: Vec<_> = self.signals.segments.iter().map(truncate).collect();
        training.retain(|segment| segment.rows.len() >= MIN_SEGMENT_ROWS);
        let refit = |block: &Block| {
            let problem = self.signals.select_outputs(block.outputs());
            if let Some(fit) = self.get_returned_arx() {
                let mut estimator =
                    ArxEstimator::new(fit.model.inputs(), fit.model.outputs(), fit.model.lags())
                        .ok()?;
                samples.push_first_rows(split, &mut estimator);
                let predictor = Predictor::from_arx(
                    estimator.fit().ok()?.model.coefficients(),
                    &fit.model,
                    &self.statistics,
                );
                return Some(Estimate::fit_initial_states(predictor, &problem));
            }
            let training = Problem::new(&self.signals, block.outputs(), training.clone());
            (training.min_sample_count() >= self.signals.count_required_samples()).then_some(())?;
            let mut estimate = Estimate::fit_initial_states(block.predictor().clone(), &training);
            block.structure.refine(&mut estimate, &training, (20, 0.02));
            Some(Estimate::fit_initial_states(estimate.predictor, &problem))
        };
        let estimates: Vec<_> = self.blocks.iter().map(refit).collect::<Option<_>>()?;
        Some(simulate_log(&estimates, (samples, &self.signals, &self.statistics), split))
    }

    /// Simulates another log of the same signals and sample time, without its outliers. Only the
    /// initial state is estimated, which includes a drifting load.
    ///
    /// # Errors
    /// If the numbers of signals differ, if there are too few samples, or if reading fails.
    pub fn validate(&self, dataset: &dyn Dataset) -> Result<Simulation, IdentifyError> {
        check::length("inputs", dataset.count_signals().0, self.excitation.len())?;
        check::length("outputs", dataset.count_signals().1, self.channels.len())?;
        let mut samples = Samples::collect(dataset, MAX_FITTED_VALUES / self.statistics.len())?;
        remove_sentinels(&mut samples);
        remove_spikes(&mut samples, &self.statistics, self.blocks.iter().map(Block::predictor));
        let mut signals = Signals::new(&samples, &self.statistics);
        let delays = self.blocks.iter().flat_map(|block| &block.predictor().delays);
        signals.segments = signals.trim_segments(delays);
        if signals.count_min_samples() < MIN_SEGMENT_ROWS {
            return Err(IdentifyError::TooShort {
                actual: signals.count_min_samples(),
                required: MIN_SEGMENT_ROWS,
            });
        }
        let fit_states = |block: &Block| {
            let problem = signals.select_outputs(block.outputs());
            Estimate::fit_initial_states(block.predictor().clone(), &problem)
        };
        let estimates: Vec<_> = self.blocks.iter().map(fit_states).collect();
        Ok(simulate_log(&estimates, (&samples, &signals, &self.statistics), 0))
    }
}

/// Simulates from `first_row` on. `estimates` cover the outputs in order.
pub(super) fn simulate_log(
    estimates: &[Estimate],
    (samples, signals, statistics): (&Samples, &Signals, &[SignalStatistics]),
    first_row: usize,
) -> Simulation {
    let (m, rows) = (signals.inputs.len(), first_row..samples.row_count());
    // An unstable model runs until its errors have grown tenfold.
    let growth_rate = estimates
        .iter()
        .map(|estimate| estimate.predictor.compute_poles()[0].norm().ln())
        .fold(0.0, f64::max);
    let restart_interval = Some((std::f64::consts::LN_10 / growth_rate.abs()).max(2.0) as usize)
        .filter(|&count| count < rows.len());
    let mut simulated: Vec<Vec<f64>> = Vec::new();
    for estimate in estimates {
        let outputs = simulated.len()..simulated.len() + estimate.predictor.layout.output_count;
        let problem = signals.select_outputs(outputs.clone());
        for (i, values) in outputs.zip(predict_outputs(
            estimate,
            &problem,
            first_row,
            restart_interval.unwrap_or(usize::MAX),
        )) {
            simulated.push(
                values[first_row..]
                    .iter()
                    .map(|y| statistics[m + i].mean + statistics[m + i].scale() * y)
                    .collect(),
            );
        }
    }
    let measured: Vec<_> =
        samples.columns[m..].iter().map(|column| column[first_row..].to_vec()).collect();
    let fit_percent = measured
        .iter()
        .zip(&simulated)
        .map(|(y, simulated)| compute_fit_percent(y, simulated))
        .collect();
    Simulation {
        rows: rows.map(|row| samples.find_source_row(row)).collect(),
        measured,
        simulated,
        fit_percent,
        restart_interval,
    }
}
