//! Finds sentinel values and spikes.
//!
//! A value far outside the range of the others is an outlier unless a model shows that the plant
//! responded to it, for an input, or predicts it, for an output. A pulse test is thus kept. Spikes
//! within an output's range are found in a model's simulation error.

use super::dataset::Samples;
use super::delay::{ScanModel, scan_delays};
use super::predictor::Predictor;
use super::refine::Estimate;
use super::signals::{Problem, SignalStatistics, Signals, fill_gaps};
use super::simulation::predict_outputs;

/// A value is suspect beyond an empty interval this many times as wide as the others' range.
const RANGE_GAP_RATIO: f64 = 2.0;
/// A spike is this many robust standard deviations from the median of its neighbors, and this many
/// times their spread.
const SPIKE_THRESHOLD: f64 = 8.0;
const SPIKE_SPREAD_RATIO: f64 = 6.0;
const NEIGHBOR_COUNT: usize = 10;
/// A significant difference in `N ln σ²`.
const COST_THRESHOLD: f64 = 20.0;

/// A value that is not a measurement.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Outlier {
    /// The index of the row.
    pub row: usize,
    /// The index of the signal, among the inputs followed by the outputs.
    pub signal: usize,
    /// The value.
    pub value: f64,
}

/// A row, and the value that the other rows suggest for it.
type Suspect = (usize, f64);

/// Replaces the values of `samples` that are out of range by gaps, and returns them.
pub(super) fn remove_sentinels(samples: &mut Samples) -> Vec<Outlier> {
    let m = samples.input_count;
    let suspects: Vec<Vec<Suspect>> =
        samples.columns.iter().map(|column| find_out_of_range(column)).collect();
    let mut outliers = Vec::new();

    // A logger writes the same sentinel to every column.
    let list_values = |signal: usize| {
        let mut values: Vec<f64> =
            suspects[signal].iter().map(|s| samples.columns[signal][s.0]).collect();
        values.sort_by(f64::total_cmp);
        values
    };
    let values: Vec<_> = (0..suspects.len()).map(list_values).collect();
    for (signal, rows) in suspects.iter().enumerate() {
        let others = if signal < m { &values[m..] } else { &values[..m] };
        let is_shared = |value: f64| {
            others.iter().any(|other| other.binary_search_by(|x| x.total_cmp(&value)).is_ok())
        };
        let shared: Vec<_> =
            rows.iter().copied().filter(|s| is_shared(samples.columns[signal][s.0])).collect();
        outliers.extend(mask_rows(samples, signal, &shared));
    }

    for input in (0..m).filter(|&input| !suspects[input].is_empty()) {
        let mut cleaned = samples.clone();
        mask_rows(&mut cleaned, input, &suspects[input]);
        // Held, not masked, so that both versions are fitted to the same rows.
        fill_gaps(&mut cleaned.columns[input]);
        let mut versions = [samples.clone(), cleaned];
        fill_gaps(&mut versions[0].columns[input]);
        let explains_outputs =
            compute_cost(&versions[0]) + COST_THRESHOLD < compute_cost(&versions[1]);
        for version in &mut versions {
            (m..suspects.len())
                .for_each(|output| drop(mask_rows(version, output, &suspects[output])));
        }
        if !explains_outputs
            || compute_cost(&versions[0]) > compute_cost(&versions[1]) + COST_THRESHOLD
        {
            outliers.extend(mask_rows(samples, input, &suspects[input]));
        }
    }

    for signal in m..suspects.len() {
        outliers.extend(remove_unexplained(samples, signal, &suspects[signal]));
    }
    outliers
}

/// Replaces by gaps the spikes that are both in an output and in the simulation error of
/// `predictors`, which cover the outputs in order. Returns them.
pub(super) fn remove_spikes<'a>(
    samples: &mut Samples,
    statistics: &[SignalStatistics],
    predictors: impl Iterator<Item = &'a Predictor>,
) -> Vec<Outlier> {
    let (signals, mut outliers, mut first) = (Signals::new(samples, statistics), Vec::new(), 0);
    for predictor in predictors.filter(|_| !signals.segments.is_empty()) {
        let outputs = first..first + predictor.layout.output_count;
        let problem = signals.select_outputs(outputs.clone());
        let estimate = Estimate::fit_initial_states(predictor.clone(), &problem);
        let is_stable = predictor.compute_poles()[0].norm() <= 1.0 + 1e-6;
        first = outputs.end;
        for (i, simulated) in outputs.zip(predict_outputs(&estimate, &problem, 0, usize::MAX)) {
            let values = &signals.outputs[i];
            let errors: Vec<f64> = values
                .iter()
                .zip(simulated)
                .map(|(y, simulated)| y - if is_stable { simulated } else { 0.0 })
                .collect();
            let mut spikes = find_spikes(samples, &errors);
            spikes.retain(|&(t, median)| {
                let mut window = values[t.saturating_sub(3)..values.len().min(t + 4)].to_vec();
                window.retain(|y| !y.is_nan());
                window.sort_by(f64::total_cmp);
                (0.5..1.5)
                    .contains(&((values[t] - window[window.len() / 2]) / (errors[t] - median)))
            });
            outliers.extend(mask_rows(samples, signals.inputs.len() + i, &spikes));
        }
    }
    outliers
}

fn mask_rows(samples: &mut Samples, signal: usize, suspects: &[Suspect]) -> Vec<Outlier> {
    let mask = |&(row, _): &Suspect| {
        let value = std::mem::replace(&mut samples.columns[signal][row], f64::NAN);
        (!value.is_nan()).then(|| Outlier { row: samples.find_source_row(row), signal, value })
    };
    suspects.iter().filter_map(mask).collect()
}

fn standardize(samples: &Samples) -> (Signals, Vec<SignalStatistics>) {
    let statistics: Vec<_> =
        samples.columns.iter().map(|column| SignalStatistics::new(column)).collect();
    (Signals::new(samples, &statistics), statistics)
}

/// The cost of both scan models, summed over the outputs.
fn compute_cost(samples: &Samples) -> f64 {
    let signals = standardize(samples).0;
    let problems = (0..signals.outputs.len()).map(|i| signals.select_outputs(i..i + 1));
    let scan = |problem: Problem| {
        [ScanModel::FirstOrder, ScanModel::Autoregressive]
            .map(|model| scan_delays(&problem, model).cost)
    };
    problems.filter(|problem| !problem.segments.is_empty()).flat_map(scan).sum()
}

/// Masks the runs of `suspects` of an output of which a first-order model explains less than half.
fn remove_unexplained(samples: &mut Samples, signal: usize, suspects: &[Suspect]) -> Vec<Outlier> {
    if suspects.is_empty() {
        return Vec::new();
    }
    let ((signals, statistics), output) = (standardize(samples), signal - samples.input_count);
    if signals.segments.is_empty() {
        return Vec::new();
    }
    let fitted =
        scan_delays(&signals.select_outputs(output..output + 1), ScanModel::FirstOrder).fitted;
    let is_unexplained = |run: &&[Suspect]| {
        let (values, SignalStatistics { mean, .. }) =
            (&samples.columns[signal], statistics[signal]);
        let squared_error =
            |&(t, _): &Suspect| (values[t] - mean - statistics[signal].scale() * fitted[t]).powi(2);
        let error: f64 = run.iter().map(squared_error).sum();
        error.is_nan()
            || error
                > 0.25
                    * run.iter().map(|&(t, expected)| (values[t] - expected).powi(2)).sum::<f64>()
    };
    let runs = suspects.chunk_by(|a, b| a.0 + 1 == b.0);
    let unexplained: Vec<_> = runs.filter(is_unexplained).flatten().copied().collect();
    mask_rows(samples, signal, &unexplained)
}

/// Grows the range from the quartiles outward, to the nearest value, until the gap is too wide.
fn find_out_of_range(values: &[f64]) -> Vec<Suspect> {
    let mut sorted: Vec<f64> = values.iter().copied().filter(|value| !value.is_nan()).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let Some(last) = sorted.len().checked_sub(1) else { return Vec::new() };
    let (mut low, mut high) = (last / 4, last - last / 4);
    while low > 0 || high < last {
        let below = if low > 0 { sorted[low] - sorted[low - 1] } else { f64::INFINITY };
        let above = if high < last { sorted[high + 1] - sorted[high] } else { f64::INFINITY };
        let range = sorted[high] - sorted[low];
        if range > 0.0 && below.min(above) > RANGE_GAP_RATIO * range {
            break;
        }
        (low, high) = if below < above { (low - 1, high) } else { (low, high + 1) };
    }
    let clamped = values.iter().map(|value| value.clamp(sorted[low], sorted[high])).enumerate();
    clamped.filter(|&(t, limit)| !limit.is_nan() && limit != values[t]).collect()
}

/// A Hampel filter, for up to three spikes in a row. A step is no spike, as it widens the spread.
fn find_spikes(samples: &Samples, values: &[f64]) -> Vec<Suspect> {
    let mut moves: Vec<f64> =
        values.windows(2).map(|pair| (pair[1] - pair[0]).abs()).filter(|x| !x.is_nan()).collect();
    let resolution = moves.iter().copied().filter(|&x| x > 0.0).fold(f64::INFINITY, f64::min);
    if moves.len() <= NEIGHBOR_COUNT {
        return Vec::new();
    }
    // For white noise, the 0.9 quantile of the moves is 2.33 standard deviations.
    let index = moves.len() * 9 / 10;
    let scale =
        (*moves.select_nth_unstable_by(index, f64::total_cmp).1 / 2.33).max(0.5 * resolution);
    let threshold =
        SPIKE_THRESHOLD * scale.max(1e-6 * SignalStatistics::new(values).standard_deviation);
    let mut spikes = Vec::new();
    for recording in samples.list_recordings() {
        let rows: Vec<usize> = recording.filter(|&t| !values[t].is_nan()).collect();
        let Some(last_start) = rows.len().checked_sub(NEIGHBOR_COUNT + 1) else { continue };
        for (k, &t) in rows.iter().enumerate() {
            let start = k.saturating_sub(NEIGHBOR_COUNT / 2).min(last_start);
            let mut window: [f64; NEIGHBOR_COUNT + 1] =
                std::array::from_fn(|i| values[rows[start + i]]);
            if window.iter().all(|neighbor| (neighbor - values[t]).abs() <= threshold) {
                continue;
            }
            window.sort_unstable_by(f64::total_cmp);
            let (median, spread) =
                (window[NEIGHBOR_COUNT / 2], window[NEIGHBOR_COUNT - 3] - window[3]);
            if (values[t] - median).abs() > threshold.max(SPIKE_SPREAD_RATIO * spread) {
                spikes.push((t, median));
            }
        }
    }
    spikes
}
