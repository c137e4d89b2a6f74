//! A linear or logarithmic axis, with round ticks.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use crate::number::format_significant;

/// Smaller values, such as an optimal controller's rounding errors, are drawn at the lower end.
const MAX_DECADES: f64 = 12.0;

/// The label and scale of an axis. Its range follows the data.
pub struct Axis {
    pub(crate) label: String,
    is_logarithmic: bool,
}

impl Axis {
    /// A linear axis.
    pub fn linear(label: impl Into<String>) -> Self {
        Self { label: label.into(), is_logarithmic: false }
    }

    /// A logarithmic axis. Points that are not positive are omitted.
    pub fn log(label: impl Into<String>) -> Self {
        Self { label: label.into(), is_logarithmic: true }
    }

    /// A logarithmic axis if `is_logarithmic`, and otherwise a linear one.
    pub fn log_if(is_logarithmic: bool, label: impl Into<String>) -> Self {
        Self { label: label.into(), is_logarithmic }
    }

    pub(crate) fn can_display(&self, value: f64) -> bool {
        value.abs() < 1e300 && (value > 0.0 || !self.is_logarithmic)
    }

    /// The range of `values`, extended at each end by the fraction `padding` of its length.
    pub(crate) fn compute_range(
        &self,
        values: impl Iterator<Item = f64>,
        padding: f64,
    ) -> AxisRange {
        let mut range = AxisRange { is_logarithmic: self.is_logarithmic, low: 0.0, high: 1.0 };
        let coordinates =
            values.filter(|&value| self.can_display(value)).map(|value| range.transform(value));
        let (low, high) = coordinates.fold((f64::MAX, f64::MIN), |(low, high), coordinate| {
            (low.min(coordinate), high.max(coordinate))
        });
        let low = if self.is_logarithmic { low.max(high - MAX_DECADES) } else { low };
        if low <= high {
            let is_degenerate = high - low <= 1e-9 * high.abs();
            let margin =
                if is_degenerate { 0.5 + 0.05 * high.abs() } else { padding * (high - low) };
            (range.low, range.high) = (low - margin, high + margin);
        }
        range
    }
}

/// The ends of an axis; for a logarithmic one, their logarithms.
#[derive(Clone, Copy)]
pub(crate) struct AxisRange {
    is_logarithmic: bool,
    low: f64,
    high: f64,
}

impl AxisRange {
    fn transform(&self, value: f64) -> f64 {
        if self.is_logarithmic { value.max(f64::MIN_POSITIVE).log10() } else { value }
    }
}

/// At most eight multiples of 1, 2 or 5 times a power of ten, `min_spacing` or more apart.
fn compute_round_ticks(low: f64, high: f64, min_spacing: f64) -> impl Iterator<Item = f64> {
    let unrounded_step = ((high - low) / 8.0).max(min_spacing);
    let power = 10f64.powf(unrounded_step.log10().floor());
    let step = [1.0, 2.0, 5.0]
        .into_iter()
        .map(|factor| factor * power)
        .find(|&step| step >= unrounded_step)
        .unwrap_or(10.0 * power);
    ((low / step).ceil() as i64..=(high / step).floor() as i64)
        .map(move |multiple| multiple as f64 * step)
}

impl Ranged for AxisRange {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        let fraction =
            ((self.transform(*value) - self.low) / (self.high - self.low)).clamp(0.0, 1.0);
        start + (fraction * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let Range { start, end } = self.range();
        let decades = self.high - self.low;
        if hint.weight().allow_light_points() {
            Vec::new()
        } else if !self.is_logarithmic || decades < 0.8 {
            compute_round_ticks(start, end, 0.0).collect()
        } else if decades > 2.5 {
            compute_round_ticks(self.low, self.high, 1.0).map(|power| 10f64.powf(power)).collect()
        } else {
            let ticks = (0..4).flat_map(|decade| {
                [1.0, 2.0, 5.0]
                    .map(|factor| factor * 10f64.powf(self.low.floor() + f64::from(decade)))
            });
            ticks.filter(|tick| (start..=end).contains(tick)).collect()
        }
    }

    fn range(&self) -> Range<f64> {
        if self.is_logarithmic {
            10f64.powf(self.low)..10f64.powf(self.high)
        } else {
            self.low..self.high
        }
    }
}

impl ValueFormatter<f64> for AxisRange {
    fn format(value: &f64) -> String {
        format_significant(*value, 8)
    }
}
