//! The pass over all rows of a log: the ARX fit and the change detection.

use std::collections::{HashSet, VecDeque};

use super::dataset::Dataset;
use super::outliers::Outlier;
use super::signals::SignalStatistics;
use crate::lagged::{ArxEstimator, Change, ChangeDetector, IdentifyError, is_valid};

/// In rows that were not screened, a value this many ranges outside the range is an outlier.
const RANGE_MULTIPLE: f64 = 20.0;
/// No more outliers than this are recorded.
const MAX_OUTLIERS: usize = 500_000;

pub(super) struct StreamingResult {
    pub estimator: ArxEstimator,
    pub changes: Vec<Change>,
    pub row_count: usize,
    pub gap_count: usize,
}

/// The change detector sees each input after its entry of `delays`. With `screening`, the given
/// outliers are left out, as are values far outside the signals' ranges, which are added to them.
pub(super) fn run_pass(
    dataset: &dyn Dataset,
    lags: usize,
    delays: &[usize],
    mut screening: Option<(&[SignalStatistics], &mut Vec<Outlier>)>,
) -> Result<StreamingResult, IdentifyError> {
    let (m, p) = dataset.count_signals();
    let mut pass = StreamingResult {
        estimator: ArxEstimator::new(m, p, lags)?,
        changes: Vec::new(),
        row_count: 0,
        gap_count: 0,
    };
    let mut detector = ChangeDetector::new(m, p, lags)?;
    let known: HashSet<_> =
        screening.iter().flat_map(|pair| pair.1.iter()).map(|x| (x.row, x.signal)).collect();
    let (mut values, mut delayed, mut lines) =
        (vec![0.0; m + p], vec![0.0; m], vec![VecDeque::new(); m]);
    dataset.visit_rows(&mut |row| {
        if row.starts_recording {
            pass.estimator.start_recording();
            detector.start_recording();
            lines.iter_mut().for_each(VecDeque::clear);
        }
        values
            .iter_mut()
            .zip(row.inputs.iter().chain(row.outputs))
            .for_each(|(to, from)| *to = *from);
        pass.gap_count += usize::from(!values.iter().all(|&value| is_valid(value)));
        if let Some((statistics, outliers)) = &mut screening {
            for (signal, (value, range)) in values.iter_mut().zip(*statistics).enumerate() {
                let is_far = (*value - range.mean).abs() > RANGE_MULTIPLE * (range.max - range.min)
                    && !range.is_constant();
                let is_known = !known.is_empty() && known.contains(&(pass.row_count, signal));
                if is_far && !is_known && is_valid(*value) && outliers.len() < MAX_OUTLIERS {
                    outliers.push(Outlier { row: pass.row_count, signal, value: *value });
                }
                *value = if is_far || is_known { f64::NAN } else { *value };
            }
        }
        let (inputs, outputs) = values.split_at(m);
        for (j, line) in lines.iter_mut().enumerate() {
            line.push_back(inputs[j]);
            delayed[j] =
                if line.len() > delays[j] { line.pop_front() } else { None }.unwrap_or(f64::NAN);
        }
        pass.estimator.push(inputs, outputs);
        pass.changes.extend(detector.push(&delayed, outputs));
        pass.row_count += 1;
    })?;
    Ok(pass)
}
