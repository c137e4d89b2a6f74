//! Means with confidence intervals, quantiles and fitted exponents.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

/// A measured number with its sampling error.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The measured value.
    pub mean: f64,
    /// Its standard error; zero for a single sample.
    pub stderr: f64,
    /// Half the width of its 95% confidence interval.
    pub margin: f64,
}

impl Estimate {
    /// The mean of independent samples, with Student's interval. NaN if there are none.
    pub fn from_samples(samples: impl IntoIterator<Item = f64>) -> Self {
        let samples: Vec<f64> = samples.into_iter().collect();
        let count = samples.len() as f64;
        let mean = samples.iter().sum::<f64>() / count;
        if samples.len() < 2 {
            return Self::exact(mean);
        }
        let squares: f64 = samples.iter().map(|sample| (sample - mean).powi(2)).sum();
        let stderr = (squares / (count - 1.0) / count).sqrt();
        Self { mean, stderr, margin: compute_critical_value(count - 1.0) * stderr }
    }

    /// A number with no sampling error.
    pub fn exact(value: f64) -> Self {
        Self { mean: value, stderr: 0.0, margin: 0.0 }
    }

    /// The estimate of `factor` times the quantity.
    #[must_use]
    pub fn scaled(self, factor: f64) -> Self {
        Self {
            mean: self.mean * factor,
            stderr: self.stderr * factor.abs(),
            margin: self.margin * factor.abs(),
        }
    }
}

/// The two-sided 95% critical value of Student's t distribution.
pub(crate) fn compute_critical_value(degrees_of_freedom: f64) -> f64 {
    StudentsT::new(0.0, 1.0, degrees_of_freedom).map_or(f64::NAN, |t| t.inverse_cdf(0.975))
}

/// The sample quantile at `probability`, linearly interpolated. NaN if there are none.
pub fn quantile(samples: impl IntoIterator<Item = f64>, probability: f64) -> f64 {
    let mut sorted: Vec<f64> = samples.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    let Some(last) = sorted.len().checked_sub(1) else { return f64::NAN };
    let position = probability.clamp(0.0, 1.0) * last as f64;
    let (below, above) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    if below == above { below } else { below + position.fract() * (above - below) }
}

/// The `p` in `y ≈ c·xᵖ`, by least squares on logarithms; NaN unless all are positive.
///
/// Its interval carries the points' sampling errors, taken as independent, and not their distance
/// from a straight line.
pub fn fit_exponent(points: impl IntoIterator<Item = (f64, Estimate)>) -> Estimate {
    let points: Vec<_> = points.into_iter().map(|(x, y)| (x.ln(), y)).collect();
    let center = points.iter().map(|(x, _)| x).sum::<f64>() / points.len() as f64;
    let sum_of_squares: f64 = points.iter().map(|(x, _)| (x - center).powi(2)).sum();
    let weighted = || points.iter().map(|(x, y)| ((x - center) / sum_of_squares, y));
    let error = |size: fn(&Estimate) -> f64| {
        weighted().map(|(weight, y)| (weight * size(y) / y.mean).powi(2)).sum::<f64>().sqrt()
    };
    Estimate {
        mean: weighted().map(|(weight, y)| weight * y.mean.ln()).sum(),
        stderr: error(|y| y.stderr),
        margin: error(|y| y.margin),
    }
}

/// The index of the first estimate with the least mean, if there is any.
pub(crate) fn find_least_mean<'a>(
    estimates: impl IntoIterator<Item = &'a Estimate>,
) -> Option<usize> {
    let least = estimates.into_iter().enumerate().min_by(|a, b| a.1.mean.total_cmp(&b.1.mean));
    least.map(|(index, _)| index)
}
