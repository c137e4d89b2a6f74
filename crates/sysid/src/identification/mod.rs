//! Automatic identification of a low-order state-space model with a separate noise model.
//!
//! [`identify`] removes outliers, finds each input's dead time, starts from subspace models,
//! refines them by minimizing the prediction error, and selects among them by how well they
//! simulate. It is consistent under measurement noise, drifting loads and excited feedback.
//!
//! ```
//! use sysid::identification::{Options, Samples, identify};
//! use sysid::lqr_core::{Matrix, Rng};
//!
//! // A lag with a gain of 3 and a dead time of 12 samples, measured with noise.
//! let valve = Matrix::from_fn(600, 1, |t, _| (t * t / 2000 % 2) as f64);
//! let (mut rng, mut state) = (Rng::new(1), 0.0);
//! let level = Matrix::from_fn(600, 1, |t, _| {
//!     let measured = state + 0.1 * rng.normal();
//!     state = 0.9 * state + 0.3 * valve[(t.saturating_sub(12), 0)];
//!     measured
//! });
//! let result = identify(&Samples::new(&valve, &level)?, &Options::default())?;
//! let channel = result.channels[0][0];
//! assert!((channel.gain.value - 3.0).abs() < 0.05);
//! assert!((channel.dead_time.value - 12.0).abs() < 0.5);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod analysis;
mod arx;
mod block;
mod candidate;
mod covariance;
mod dataset;
mod delay;
mod estimator;
mod feedback;
mod filter;
mod initialization;
mod outliers;
mod predictor;
mod realization;
mod refine;
mod response;
mod result;
mod score;
mod search;
mod sensitivity;
mod signals;
mod simulation;
mod streaming;
mod structure;
mod subspace;
mod validation;

pub use analysis::FrequencyPoint;
pub use block::{Channel, Uncertain};
pub use dataset::{Dataset, Row, Samples};
pub use delay::MAX_DELAY;
pub use estimator::CandidateSummary;
pub use feedback::Excitation;
pub use outliers::Outlier;
pub use realization::StateSpaceModel;
pub use result::Identification;
pub use search::MAX_ORDER;
pub use signals::SignalStatistics;
pub use simulation::{CorrelationTest, Simulation};
pub use structure::NoiseModel;

pub use crate::lagged::IdentifyError;

use lqr_core::check;

use crate::lagged::{Shape, select_lags};
use feedback::FeedthroughRule;
use signals::Signals;

/// At most this many values of a log are held in memory and fitted by the state-space model.
const MAX_FITTED_VALUES: usize = 500_000;
/// The lags of the ARX fit are selected on at most this many rows.
const MAX_LAG_SELECTION_ROWS: usize = 20_000;

/// Overrides of the automatic choices.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Options {
    /// Returns the least-squares ARX model with this many lags. Outliers are reported but fitted.
    pub lags: Option<usize>,
    /// The number of plant states for each output, up to [`MAX_ORDER`].
    pub order: Option<usize>,
    /// Whether inputs may act on the outputs of the same sample. By default they may where the
    /// data rule out feedback as the cause.
    pub feedthrough: Option<bool>,
}

/// Fits a model to `dataset`. Memory is bounded: of a long log, the state-space model uses the
/// windows in which the inputs move most, 500,000 values in all.
///
/// # Errors
/// If a size or an option is out of range, if there are too few samples, or if reading fails.
pub fn identify(dataset: &dyn Dataset, options: &Options) -> Result<Identification, IdentifyError> {
    let (m, p) = dataset.count_signals();
    let shape = Shape::new(m, p, options.lags.unwrap_or(1))?;
    check::count("order", options.order.unwrap_or(1) as u64, MAX_ORDER as u64)?;
    let original = Samples::collect(dataset, MAX_FITTED_VALUES / (m + p))?;
    let mut samples = original.clone();
    let mut outliers = outliers::remove_sentinels(&mut samples);
    let statistics: Vec<_> =
        samples.columns.iter().map(|column| SignalStatistics::new(column)).collect();

    let (mut excitation, mut rules): (Vec<_>, Vec<_>) =
        feedback::classify_inputs(&Signals::new(&samples, &statistics)).into_iter().unzip();
    if let Some(is_allowed) = options.feedthrough {
        rules.fill(if is_allowed { FeedthroughRule::Always } else { FeedthroughRule::Never });
        excitation
            .iter_mut()
            .filter(|x| is_allowed && **x == Excitation::Feedback)
            .for_each(|x| *x = Excitation::Enough);
    }

    let (selection, pass) = if let Some(lags) = options.lags {
        let mut pass = streaming::run_pass(dataset, lags, &vec![0; m], None)?;
        let model = pass.estimator.fit()?.model;
        let selection = arx::wrap_arx(
            &model,
            &mut pass.estimator,
            Signals::new(&original, &statistics),
            &statistics,
        );
        outliers.extend(outliers::remove_spikes(
            &mut samples,
            &statistics,
            selection.blocks.iter().map(|block| block.predictor()),
        ));
        samples = original;
        (selection, pass)
    } else {
        drop(original);
        let selection =
            estimator::select_model(&mut samples, &statistics, (options, &rules), &mut outliers)?;
        let subset = Samples::collect(&samples, MAX_LAG_SELECTION_ROWS)?;
        let lags = select_lags(shape, samples.source_row_count, |estimator| {
            subset.push_first_rows(usize::MAX, estimator)
        });
        let find_delay = |j: usize| {
            selection.blocks.iter().map(|block| block.predictor().delays[j] as usize).min()
        };
        // The change detector's model covers a short dead time with its own lags.
        let delays: Vec<_> =
            (0..m).map(|j| find_delay(j).filter(|&delay| delay >= lags).unwrap_or(0)).collect();
        let pass = streaming::run_pass(dataset, lags, &delays, Some((&statistics, &mut outliers)))?;
        (selection, pass)
    };
    outliers.sort_by_key(|outlier| (outlier.row, outlier.signal));
    Ok(Identification::new(selection, pass, (&samples, statistics), excitation, outliers))
}
