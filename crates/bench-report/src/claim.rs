//! A prediction, tested against a confidence interval and a negative control.

use bench_suite::{Estimate, RunStatistic};
use serde::Serialize;
use serde_json::{Value, json};

use crate::number::format_significant;
use crate::{Cell, Table};

/// A measured value with its 95% confidence interval.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Interval {
    /// The point estimate.
    pub value: f64,
    /// The lower end.
    pub lower: f64,
    /// The upper end.
    pub upper: f64,
}

impl Interval {
    /// The interval of the largest of several quantities; NaN if one is, or if there are none.
    pub fn max(intervals: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::reduce(intervals, f64::max)
    }

    /// The interval of the least of several quantities; NaN if one is, or if there are none.
    pub fn min(intervals: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::reduce(intervals, f64::min)
    }

    fn reduce(
        intervals: impl IntoIterator<Item = impl Into<Self>>,
        select: fn(f64, f64) -> f64,
    ) -> Self {
        let select =
            |a: f64, b: f64| if a.is_nan() || b.is_nan() { f64::NAN } else { select(a, b) };
        let combine = |a: Self, b: Self| Self {
            value: select(a.value, b.value),
            lower: select(a.lower, b.lower),
            upper: select(a.upper, b.upper),
        };
        intervals.into_iter().map(Into::into).reduce(combine).unwrap_or(f64::NAN.into())
    }

    /// The geometric mean of the population from which `samples` are drawn.
    pub fn geometric_mean(samples: impl IntoIterator<Item = f64>) -> Self {
        let Self { value, lower, upper } =
            Estimate::from_samples(samples.into_iter().map(f64::ln)).into();
        Self { value: value.exp(), lower: lower.exp(), upper: upper.exp() }
    }
}

impl From<Estimate> for Interval {
    fn from(Estimate { mean, margin, .. }: Estimate) -> Self {
        Self { value: mean, lower: mean - margin, upper: mean + margin }
    }
}

impl From<RunStatistic> for Interval {
    fn from(statistic: RunStatistic) -> Self {
        statistic.estimate().into()
    }
}

impl From<f64> for Interval {
    fn from(value: f64) -> Self {
        Estimate::exact(value).into()
    }
}

impl std::fmt::Display for Interval {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [value, lower, upper] =
            [self.value, self.lower, self.upper].map(|number| format_significant(number, 3));
        if lower == upper { f.write_str(&value) } else { write!(f, "{value} [{lower}, {upper}]") }
    }
}

/// A predicted value, and the range of measurements that agree with it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Prediction(Interval);

impl Prediction {
    /// `value ± tolerance`.
    pub fn near(value: f64, tolerance: f64) -> Self {
        Self(value.into()).with_tolerance(tolerance)
    }

    /// An upper bound.
    pub fn at_most(value: f64) -> Self {
        Self(Interval { value, lower: f64::NEG_INFINITY, upper: value })
    }

    /// A lower bound.
    pub fn at_least(value: f64) -> Self {
        Self(Interval { value, lower: value, upper: f64::INFINITY })
    }

    /// Widens the range at each end.
    #[must_use]
    pub fn with_tolerance(self, tolerance: f64) -> Self {
        Self(Interval {
            lower: self.0.lower - tolerance,
            upper: self.0.upper + tolerance,
            ..self.0
        })
    }

    fn test(self, measured: Interval) -> Verdict {
        if self.0.lower <= measured.lower && measured.upper <= self.0.upper {
            Verdict::Holds
        } else if measured.upper < self.0.lower || self.0.upper < measured.lower {
            Verdict::Fails
        } else {
            Verdict::Inconclusive
        }
    }
}

impl std::fmt::Display for Prediction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [lower, upper] = [self.0.lower, self.0.upper].map(|end| format_significant(end, 3));
        match (self.0.lower.is_finite(), self.0.upper.is_finite()) {
            (true, true) => write!(f, "{lower} to {upper}"),
            (true, false) => write!(f, "at least {lower}"),
            (false, _) => write!(f, "at most {upper}"),
        }
    }
}

/// The result of testing a claim. The maximum of several is the verdict on all of them together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The measured interval is inside the predicted range, and the negative control's is outside.
    Holds,
    /// Neither of the others.
    Inconclusive,
    /// The measured interval is outside the predicted range.
    Fails,
}

impl From<Verdict> for Cell {
    fn from(verdict: Verdict) -> Self {
        format!("{verdict:?}").to_lowercase().into()
    }
}

/// A prediction with its measurement, and the same measurement of a case that should violate it.
///
/// ```
/// use bench_report::{Claim, Interval, Prediction, Verdict};
///
/// let exponent = Interval { value: 0.49, lower: 0.47, upper: 0.51 };
/// let claim = Claim::new("exponent", Prediction::near(0.5, 0.05), exponent, ("no learning", 1.0));
/// assert_eq!(claim.verdict(), Verdict::Holds);
/// ```
#[derive(Debug, Clone)]
pub struct Claim {
    /// The measured quantity.
    pub name: String,
    /// Who makes the claim; empty until it is set.
    pub source: &'static str,
    prediction: Prediction,
    measured: Interval,
    control_name: String,
    control: Interval,
}

impl Claim {
    /// `control` is the description and the measurement of the negative control.
    pub fn new(
        name: impl Into<String>,
        prediction: Prediction,
        measured: impl Into<Interval>,
        control: (&str, impl Into<Interval>),
    ) -> Self {
        Self {
            name: name.into(),
            source: "",
            prediction,
            measured: measured.into(),
            control_name: control.0.into(),
            control: control.1.into(),
        }
    }

    /// A claim holds only if its negative control fails: otherwise the test has shown no power.
    pub fn verdict(&self) -> Verdict {
        match (self.prediction.test(self.measured), self.prediction.test(self.control)) {
            (Verdict::Holds, Verdict::Holds | Verdict::Inconclusive) => Verdict::Inconclusive,
            (verdict, _) => verdict,
        }
    }

    /// The claim for programs.
    pub fn to_json(&self) -> Value {
        let Self { name, source, prediction, measured, control_name, control } = self;
        json!({
            "name": name,
            "source": source,
            "predicted": prediction.0.value,
            "tolerance": prediction.to_string(),
            "measured": measured.value,
            "interval": [measured.lower, measured.upper],
            "holds": self.verdict() == Verdict::Holds,
            "verdict": self.verdict(),
            "control": {
                "name": control_name,
                "measured": control.value,
                "interval": [control.lower, control.upper],
                "verdict": prediction.test(*control),
            },
        })
    }

    /// A row for each claim; `None` if there are none.
    pub(crate) fn tabulate<'a>(claims: impl IntoIterator<Item = &'a Self>) -> Option<Table> {
        let columns = [
            "claim",
            "predicted",
            "accepted",
            "measured",
            "negative control",
            "its value",
            "verdict",
        ];
        let (mut table, mut is_empty) = (Table::new("claims", "Claims", columns), true);
        for claim in claims {
            is_empty = false;
            table.push([
                claim.name.as_str().into(),
                claim.prediction.0.value.into(),
                claim.prediction.to_string().into(),
                Cell::Interval(claim.measured),
                claim.control_name.as_str().into(),
                Cell::Interval(claim.control),
                claim.verdict().into(),
            ]);
        }
        (!is_empty).then_some(table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verdict_needs_the_whole_interval_and_a_failing_control() {
        let interval =
            |lower: f64, upper: f64| Interval { value: lower.midpoint(upper), lower, upper };
        let verdict = |measured, control| {
            Claim::new("", Prediction::at_most(1.0), measured, ("", control)).verdict()
        };
        let (inside, across, outside) =
            (interval(0.5, 1.0), interval(0.5, 1.1), interval(1.1, 2.0));
        assert_eq!(verdict(inside, outside), Verdict::Holds);
        assert_eq!(verdict(outside, inside), Verdict::Fails);
        let undefined = Interval::max([0.0, f64::NAN]);
        for (measured, control) in [
            (across, outside),
            (inside, across),
            (inside, inside),
            (undefined, outside),
            (inside, undefined),
        ] {
            assert_eq!(verdict(measured, control), Verdict::Inconclusive);
        }
    }
}
