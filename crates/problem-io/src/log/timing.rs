//! Infers from a log's times how it was sampled.

use super::parse::{ABSENT, ParsedLog};
use crate::Result;

/// The statistics use at most about this many intervals, spread over the log.
const MAX_INTERVALS: usize = 100_000;
/// An interval is on the grid if it is within this fraction of a period of a multiple of it.
const JITTER_TOLERANCE: f64 = 0.25;
/// A log is regular if this fraction of its intervals is on the grid.
const MIN_REGULAR_FRACTION: f64 = 0.9;
/// A column is not a time if it decreases in this fraction of the rows, in either direction.
const MAX_BACKWARD_FRACTION: f64 = 0.1;
/// A grid has at most this many samples for each row, on average.
const MAX_SAMPLES_PER_ROW: f64 = 100.0;

/// How the rows of a log map to times.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Spacing {
    /// Evenly spaced, whatever the time column says: it is absent, or coarser than the rows.
    Even,
    /// The time column is not sorted, so the rows are taken as evenly spaced.
    Unsorted,
    /// The intervals are multiples of the period, up to jitter.
    Regular,
    /// The times are used as they are.
    Irregular,
}

#[derive(Debug, Clone)]
pub(super) struct Timing {
    pub spacing: Spacing,
    /// In the units of the time column.
    pub period: Option<f64>,
    pub is_reversed: bool,
    /// The number of times that the time decreases.
    pub restart_count: usize,
    /// The sum of the positive intervals.
    pub duration: f64,
    /// For each signal, whether an empty cell means that there is no new value, and not a gap.
    pub is_sparse: Vec<bool>,
    /// For each signal, whether a value stands until the next one.
    pub is_held: Vec<bool>,
}

/// An interval between two values of a signal, and the magnitude of their difference.
type Step = (f64, f64);

impl Timing {
    pub fn infer(log: &ParsedLog, input_count: usize) -> Result<Self> {
        let (signal_count, row_count) = (log.names.len(), log.spool.row_count());
        let mut timing = Self {
            spacing: Spacing::Even,
            period: None,
            is_reversed: false,
            restart_count: 0,
            duration: 0.0,
            is_sparse: vec![false; signal_count],
            is_held: vec![false; signal_count],
        };
        if log.time_column.is_none() {
            return Ok(timing);
        }
        // The counts and the sums of the negative, zero and positive intervals.
        let (mut counts, mut sums, mut previous) = ([0usize; 3], [0.0; 3], f64::NAN);
        let (mut intervals, mut steps) = (Vec::new(), vec![Vec::<Step>::new(); signal_count]);
        let (mut latest, mut value_counts) =
            (vec![(f64::NAN, f64::NAN); signal_count], vec![0; signal_count]);
        let stride = row_count.div_ceil(MAX_INTERVALS).max(1);
        log.spool.visit_rows(false, |index, row| {
            let ((time, values), is_sampled) =
                (log.split_row(row), (index / 1024).is_multiple_of(stride));
            if time.is_nan() {
                return;
            }
            let interval = time - std::mem::replace(&mut previous, time);
            if let Some(ordering) = interval.partial_cmp(&0.0) {
                let sign = (ordering as i8 + 1) as usize;
                (counts[sign], sums[sign]) = (counts[sign] + 1, sums[sign] + interval.abs());
                intervals.extend((is_sampled && sign != 1).then_some(interval.abs()));
            }
            for (signal, &value) in values.iter().enumerate().filter(|pair| *pair.1 != ABSENT) {
                let (last_time, last_value) = std::mem::replace(&mut latest[signal], (time, value));
                let step = ((time - last_time).abs(), (value - last_value).abs());
                steps[signal].extend((is_sampled && step.0 > 0.0).then_some(step));
                value_counts[signal] += 1;
            }
        })?;
        timing.is_reversed = counts[0] > counts[2];
        let (forward, backward) = if timing.is_reversed { (0, 2) } else { (2, 0) };
        (timing.restart_count, timing.duration) = (counts[backward], sums[forward]);
        let interval_count = counts.iter().sum::<usize>();
        if intervals.is_empty()
            || 2 * interval_count < row_count
            || counts[backward] as f64 > MAX_BACKWARD_FRACTION * interval_count as f64
        {
            return Ok(Self {
                spacing: Spacing::Unsorted,
                is_reversed: false,
                restart_count: 0,
                ..timing
            });
        }
        let is_long = log.source_rows.is_some();
        timing.is_sparse = value_counts
            .iter()
            .map(|&count| is_long || (1..2 * interval_count / 3).contains(&count))
            .collect();
        let is_dense = !timing.is_sparse.contains(&true);
        if is_dense && 4 * counts[1] > interval_count {
            let period = timing.duration / interval_count as f64;
            return Ok(Self { period: Some(period), restart_count: 0, ..timing });
        }
        // With a row for each signal, the rows' intervals say little; those of the outputs count.
        let fastest = steps[input_count..].iter().max_by_key(|steps| steps.len());
        if let Some(fastest) = fastest.filter(|steps| !is_dense && !steps.is_empty()) {
            intervals = fastest.iter().map(|step| step.0).collect();
        }
        let (period, is_regular) = estimate_period(&mut intervals);
        timing.period = Some(period);
        timing.spacing = if is_regular && is_dense { Spacing::Regular } else { Spacing::Irregular };
        for output in input_count..signal_count {
            timing.is_held[output] = is_reported_on_change(&steps[output], period);
        }
        // In a log with a row for each sample, the inputs during missing rows are unknown.
        let single_count = intervals.partition_point(|&interval| interval < 1.5 * period);
        let has_row_per_sample = timing.spacing == Spacing::Regular
            && 4 * single_count > 3 * intervals.len()
            && !timing.is_held.contains(&true);
        timing.is_held[..input_count].fill(!has_row_per_sample);
        Ok(timing)
    }
}

/// Sorts `intervals`. Returns the period of the grid that they are on, or else their median.
fn estimate_period(intervals: &mut [f64]) -> (f64, bool) {
    intervals.sort_unstable_by(f64::total_cmp);
    let find_quantile = |fraction: f64| intervals[(fraction * intervals.len() as f64) as usize];
    let trimmed = &intervals[..intervals.len() - intervals.len() / 10];
    let min_period = trimmed.iter().sum::<f64>() / trimmed.len() as f64 / MAX_SAMPLES_PER_ROW;
    for short in [0.5, 0.1, 0.01].map(find_quantile) {
        let [start, end] = [short / 1.5, short * 1.5]
            .map(|limit| intervals.partition_point(|&interval| interval < limit));
        let period = intervals[start..end].iter().sum::<f64>() / (end - start) as f64;
        let is_on_grid = |ratio: f64| (ratio - ratio.round().max(1.0)).abs() <= JITTER_TOLERANCE;
        let count = intervals.iter().filter(|&&interval| is_on_grid(interval / period)).count();
        let has_shorter = find_quantile(0.02) < 0.6 * period;
        if count as f64 >= MIN_REGULAR_FRACTION * intervals.len() as f64
            && period >= min_period
            && !has_shorter
        {
            return (period, true);
        }
    }
    (find_quantile(0.5).max(min_period), false)
}

/// A signal that is reported on change moves by its resolution or less over the long intervals, or
/// often moves by its resolution and yet never repeats a value.
fn is_reported_on_change(steps: &[Step], period: f64) -> bool {
    let count = |predicate: &dyn Fn(f64, f64) -> bool| {
        steps.iter().filter(|step| predicate(step.0, step.1)).count()
    };
    let resolution = steps
        .iter()
        .map(|step| step.1)
        .filter(|&change| change > 0.0)
        .fold(f64::INFINITY, f64::min);
    let (is_long, is_small) =
        (|interval| interval > 1.5 * period, |change| change <= 1.5 * resolution);
    let (long_count, repeat_count) =
        (count(&|interval, _| is_long(interval)), count(&|_, change| change == 0.0));
    let is_constant_in_pauses =
        5 * count(&|interval, change| is_long(interval) && is_small(change)) >= 4 * long_count;
    let lacks_repeats = repeat_count == 0 && 4 * count(&|_, change| is_small(change)) > steps.len();
    20 * long_count > steps.len()
        && 4 * repeat_count < steps.len()
        && (is_constant_in_pauses || lacks_repeats)
}
