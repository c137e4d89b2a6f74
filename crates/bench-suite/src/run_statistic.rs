//! Confidence intervals for functions of several means over the same runs.

use std::ops::{Add, Div, Mul, Sub};

use crate::Estimate;
use crate::statistics::compute_critical_value;

/// A smooth function of means over runs, with each run's first-order influence on it.
///
/// Runs with equal indices share their noise, so their results are correlated. The delta method
/// accounts for that in a ratio, a difference or a fitted exponent.
///
/// ```
/// use bench_suite::RunStatistic;
///
/// let (first, second) = (RunStatistic::mean([2.0, 4.0, 12.0]), RunStatistic::mean([1.0, 2.0, 6.0]));
/// let ratio = (&first / &second).estimate();
/// assert!(ratio.mean == 2.0 && ratio.margin < 1e-12);
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct RunStatistic {
    value: f64,
    influences: Vec<f64>,
    /// The number of runs in the smallest of the means.
    min_run_count: usize,
}

impl RunStatistic {
    /// The mean of one sample for each run, in the order of the runs.
    pub fn mean(samples: impl IntoIterator<Item = f64>) -> Self {
        let mut influences: Vec<f64> = samples.into_iter().collect();
        let count = influences.len() as f64;
        let value = influences.iter().sum::<f64>() / count;
        let scale = (count * (count - 1.0)).sqrt().max(1.0);
        influences.iter_mut().for_each(|sample| *sample = (*sample - value) / scale);
        Self { value, min_run_count: influences.len(), influences }
    }

    /// A number with no sampling error.
    pub fn exact(value: f64) -> Self {
        Self { value, influences: Vec::new(), min_run_count: usize::MAX }
    }

    /// The `p` in `y ≈ c·xᵖ`, by least squares on logarithms; NaN unless all are positive. Its
    /// interval carries the sampling error, and not the points' distance from a straight line.
    pub fn fit_exponent(points: impl IntoIterator<Item = (f64, Self)>) -> Self {
        let points: Vec<_> = points.into_iter().map(|(x, y)| (x.ln(), y.ln())).collect();
        let center = points.iter().map(|(x, _)| x).sum::<f64>() / points.len() as f64;
        let sum_of_squares: f64 = points.iter().map(|(x, _)| (x - center).powi(2)).sum();
        let terms = points.iter().map(|(x, y)| y * ((x - center) / sum_of_squares));
        terms.reduce(|sum, term| &sum + &term).unwrap_or(Self::exact(f64::NAN))
    }

    /// The point estimate.
    pub fn value(&self) -> f64 {
        self.value
    }

    /// The natural logarithm.
    #[must_use]
    pub fn ln(&self) -> Self {
        Self { value: self.value.ln(), ..self * (1.0 / self.value) }
    }

    /// The value with Student's 95% interval.
    pub fn estimate(&self) -> Estimate {
        let stderr = lqr_core::vector::norm(&self.influences);
        if stderr == 0.0 {
            return Estimate::exact(self.value);
        }
        let margin = compute_critical_value(self.min_run_count.max(2) as f64 - 1.0) * stderr;
        Estimate { mean: self.value, stderr, margin }
    }

    /// The function of `self` and `other` that has this `value` and these partial `derivatives`.
    fn combine(&self, other: &Self, value: f64, derivatives: [f64; 2]) -> Self {
        let mut influences = vec![0.0; self.influences.len().max(other.influences.len())];
        for (operand, derivative) in [self, other].into_iter().zip(derivatives) {
            let terms = influences.iter_mut().zip(&operand.influences);
            terms.for_each(|(sum, influence)| *sum += derivative * influence);
        }
        Self { value, influences, min_run_count: self.min_run_count.min(other.min_run_count) }
    }
}

impl Add for &RunStatistic {
    type Output = RunStatistic;

    fn add(self, other: Self) -> RunStatistic {
        self.combine(other, self.value + other.value, [1.0, 1.0])
    }
}

impl Sub for &RunStatistic {
    type Output = RunStatistic;

    fn sub(self, other: Self) -> RunStatistic {
        self.combine(other, self.value - other.value, [1.0, -1.0])
    }
}

impl Div for &RunStatistic {
    type Output = RunStatistic;

    fn div(self, other: Self) -> RunStatistic {
        let ratio = self.value / other.value;
        self.combine(other, ratio, [1.0 / other.value, -ratio / other.value])
    }
}

impl Mul<f64> for &RunStatistic {
    type Output = RunStatistic;

    fn mul(self, factor: f64) -> RunStatistic {
        self.combine(&RunStatistic::exact(factor), self.value * factor, [factor, 0.0])
    }
}
