//! The static nonlinearity of an output.

use lqr_core::{ProblemError, check};

/// The number of levels at which a [`GainCurve`] has a value.
pub(super) const KNOT_COUNT: usize = 5;
const SEGMENT_COUNT: usize = KNOT_COUNT - 1;

/// How an output's gain varies with its level. The dynamics are linear in `z = ∫ slope(y) dy`
/// (a Wiener model), so the gain at `y` is proportional to `1 / slope(y)`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GainCurve {
    /// The levels of the first and the last slope.
    pub range: [f64; 2],
    /// Positive values at equally spaced levels, interpolated linearly and constant outside `range`.
    pub slopes: [f64; KNOT_COUNT],
}

impl Default for GainCurve {
    fn default() -> Self {
        Self::LINEAR
    }
}

impl GainCurve {
    /// `z = y`.
    pub const LINEAR: Self = Self { range: [0.0, 1.0], slopes: [1.0; KNOT_COUNT] };

    /// Whether the gain is the same at every level.
    pub fn is_linear(&self) -> bool {
        self.slopes == Self::LINEAR.slopes
    }

    pub(super) fn validate(&self) -> Result<(), ProblemError> {
        check::positive("gain_curve", self.range[1] - self.range[0])?;
        self.slopes.iter().try_for_each(|&slope| check::positive("gain_curve", slope))
    }

    pub(super) fn get_knot(&self, index: usize) -> f64 {
        self.range[0] + self.get_spacing() * index as f64
    }

    fn get_spacing(&self) -> f64 {
        (self.range[1] - self.range[0]) / SEGMENT_COUNT as f64
    }

    /// The segment that is nearest to `level`, and the position in it from 0 to 1.
    fn locate_level(&self, level: f64) -> (usize, f64) {
        let position =
            ((level - self.range[0]) / self.get_spacing()).clamp(0.0, SEGMENT_COUNT as f64);
        let segment = (position as usize).min(SEGMENT_COUNT - 1);
        (segment, position - segment as f64)
    }

    /// `dz / dy` at `level`.
    pub fn get_slope(&self, level: f64) -> f64 {
        let (segment, fraction) = self.locate_level(level);
        self.slopes[segment] + fraction * (self.slopes[segment + 1] - self.slopes[segment])
    }

    /// Each knot's part in the mean slope between two levels.
    pub(super) fn split_mean_slope(&self, from: f64, to: f64) -> [f64; KNOT_COUNT] {
        let (mut parts, mut low, high) = ([0.0; KNOT_COUNT], from.min(to), from.max(to));
        let length = high - low;
        for knot in 0..=KNOT_COUNT {
            let end = if knot < KNOT_COUNT { self.get_knot(knot).min(high) } else { high };
            if end > low || length == 0.0 && knot == 0 {
                let weight = if length > 0.0 { (end - low) / length } else { 1.0 };
                let (segment, fraction) = self.locate_level(0.5 * (low + end.max(low)));
                parts[segment] += weight * (1.0 - fraction) * self.slopes[segment];
                parts[segment + 1] += weight * fraction * self.slopes[segment + 1];
                low = end.max(low);
            }
        }
        parts
    }

    /// `Δz / Δy` between two levels.
    pub fn compute_mean_slope(&self, from: f64, to: f64) -> f64 {
        if self.is_linear() { 1.0 } else { self.split_mean_slope(from, to).iter().sum() }
    }

    /// The change of `y` from `level` that changes `z` by `change`, found by bisection.
    pub fn invert_change(&self, level: f64, change: f64) -> f64 {
        if self.is_linear() {
            return change;
        }
        let [mut low, mut high] =
            [f64::min, f64::max].map(|select| self.slopes.into_iter().fold(self.slopes[0], select));
        for _ in 0..16 {
            let slope = 0.5 * (low + high);
            if self.compute_mean_slope(level, level + change / slope) > slope {
                low = slope;
            } else {
                high = slope;
            }
        }
        change / (0.5 * (low + high))
    }
}
