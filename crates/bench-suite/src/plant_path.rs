//! A plant as a function of time.

use std::sync::Arc;

use lqr_core::{Matrix, Plant, ProblemError, Rng, check, vector, zero_order_hold};
use serde::{Deserialize, Serialize};

/// The maximum number of entries in the keyframes of a sampled path, padding included.
const MAX_SAMPLED_ENTRIES: u64 = 20_000_000;

/// The interpolation between two keyframes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Interpolation {
    /// Piecewise constant, at the earlier keyframe.
    Hold,
    /// Piecewise linear.
    Linear,
}

/// The models `Θ₀, Θ₁, …` of one run, as keyframes. The last applies to all later steps.
/// Clones share them.
#[derive(Debug, Clone, PartialEq)]
pub struct PlantPath {
    frames: Arc<[(u64, Plant)]>,
    between: Interpolation,
}

impl PlantPath {
    /// Keyframes with the steps at which they are reached.
    ///
    /// # Errors
    /// Unless the steps increase from 0 and the plants have one size.
    pub fn new(frames: Vec<(u64, Plant)>, between: Interpolation) -> Result<Self, ProblemError> {
        if frames.first().is_none_or(|first| first.0 != 0) || !frames.is_sorted_by(|a, b| a.0 < b.0)
        {
            return Err(ProblemError::Invalid {
                name: "frames",
                cause: "must have strictly increasing steps, starting at 0",
            });
        }
        let (states, inputs) = (frames[0].1.states(), frames[0].1.inputs());
        frames.iter().try_for_each(|(_, plant)| plant.check_size(states, inputs))?;
        Ok(Self { frames: frames.into(), between })
    }

    /// The keyframes.
    pub fn frames(&self) -> &[(u64, Plant)] {
        &self.frames
    }

    /// The model at step 0.
    pub fn first(&self) -> &Plant {
        &self.frames[0].1
    }

    /// Writes the model at `step`, and returns the interval on which it is constant.
    pub fn write_model_at(&self, step: u64, plant: &mut Plant) -> std::ops::Range<u64> {
        let next = self.frames.partition_point(|&(from, _)| from <= step);
        let (from, earlier) = &self.frames[next - 1];
        plant.copy_from(earlier);
        match self.frames.get(next) {
            None => *from..u64::MAX,
            Some((until, _)) if self.between == Interpolation::Hold => *from..*until,
            Some((until, later)) => {
                let fraction = (step - from) as f64 / (until - from) as f64;
                plant.add_scaled(-fraction, earlier);
                plant.add_scaled(fraction, later);
                step..step + 1
            }
        }
    }

    /// Whether the model changes between keyframes.
    pub fn is_drifting(&self) -> bool {
        self.between == Interpolation::Linear && self.frames.len() > 1
    }

    /// The steps from the last keyframe at or before `step` to the next keyframe.
    pub(crate) fn find_segment(&self, step: u64) -> std::ops::Range<u64> {
        let next = self.frames.partition_point(|&(from, _)| from <= step);
        self.frames[next - 1].0..self.frames.get(next).map_or(u64::MAX, |frame| frame.0)
    }

    /// Writes the change of `A` and `B` per step, and returns true, if they drift at `step`.
    pub(crate) fn write_slope(&self, step: u64, [a, b]: &mut [Matrix; 2]) -> bool {
        let next = self.frames.partition_point(|&(from, _)| from <= step);
        let (Interpolation::Linear, [(from, earlier), (until, later), ..]) =
            (self.between, &self.frames[next - 1..])
        else {
            return false;
        };
        let length = (until - from) as f64;
        a.set_from_fn(|i, j| (later.a()[(i, j)] - earlier.a()[(i, j)]) / length);
        b.set_from_fn(|i, j| (later.b()[(i, j)] - earlier.b()[(i, j)]) / length);
        true
    }

    /// Takes the models to be in continuous time, and samples them with a zero-order hold.
    ///
    /// Sampling is nonlinear, so linear segments are bisected to a relative error of 10⁻⁶.
    ///
    /// # Errors
    /// If the period is not positive, a model overflows, or the keyframes would not fit in 160 MB.
    pub fn discretize(&self, period: f64) -> Result<Self, ProblemError> {
        let mut continuous = self.first().clone();
        let max_frame_count = MAX_SAMPLED_ENTRIES
            / ((continuous.states() + 3) * (continuous.states() + continuous.inputs())) as u64;
        let mut sample = |step: u64| {
            self.write_model_at(step, &mut continuous);
            Ok::<_, ProblemError>((step, zero_order_hold(&continuous, period)?))
        };
        let mut frames = vec![sample(0)?];
        for pair in self.frames.windows(2) {
            // If `A · period` changes by more than 1, the midpoint test could pass by chance.
            let exponent_change = period * pair[0].1.a().distance(pair[1].1.a());
            let max_length = (pair[1].0 - pair[0].0) as f64 / exponent_change;
            let mut ends = vec![sample(pair[1].0)?];
            while let (Some((from, start)), Some((until, end))) = (frames.last(), ends.last()) {
                let length = until - from;
                if self.between == Interpolation::Linear && length > 1 {
                    let (middle, fraction) =
                        (sample(from + length / 2)?, (length / 2) as f64 / length as f64);
                    let line = &(&start.theta() * (1.0 - fraction)) + &(&end.theta() * fraction);
                    if length as f64 > max_length || !is_close(&line, &middle.1.theta()) {
                        ends.push(middle);
                        continue;
                    }
                }
                frames.extend(ends.pop());
                check::count("sampled keyframes", frames.len() as u64, max_frame_count)?;
            }
        }
        Self::new(frames, self.between)
    }

    /// `V_T = Σ ‖Θₜ₊₁ − Θₜ‖_F` over the models of `steps` steps.
    pub fn variation(&self, steps: u64) -> f64 {
        let last = steps.saturating_sub(1);
        let segment = |pair: &[(u64, Plant)]| {
            let fraction = last.saturating_sub(pair[0].0) as f64 / (pair[1].0 - pair[0].0) as f64;
            let fraction =
                if self.between == Interpolation::Hold { fraction.floor() } else { fraction };
            fraction.min(1.0) * pair[0].1.distance(&pair[1].1)
        };
        self.frames.windows(2).map(segment).fold(0.0, |sum, part| sum + part)
    }
}

/// Compares column by column, since `B` may be far smaller than `A`.
fn is_close(actual: &Matrix, expected: &Matrix) -> bool {
    (0..expected.cols()).all(|j| {
        vector::distance(actual.col(j), expected.col(j)) <= 1e-6 * vector::norm(expected.col(j))
    })
}

impl From<Plant> for PlantPath {
    fn from(plant: Plant) -> Self {
        Self { frames: [(0, plant)].into(), between: Interpolation::Hold }
    }
}

/// The distribution of the plants of a [`Scenario`](crate::Scenario)'s runs.
pub trait Instance: Send + Sync {
    /// The path of one run of `steps` steps.
    ///
    /// # Errors
    /// If the instance's parameters are out of range for that many steps.
    fn draw(&self, steps: u64, rng: &mut Rng) -> Result<PlantPath, ProblemError>;

    /// Whether runs differ. If they do not, sixteen share one comparator.
    fn is_random(&self) -> bool {
        true
    }
}

impl Instance for PlantPath {
    fn draw(&self, _: u64, _: &mut Rng) -> Result<PlantPath, ProblemError> {
        Ok(self.clone())
    }

    fn is_random(&self) -> bool {
        false
    }
}

impl Instance for Plant {
    fn draw(&self, _: u64, _: &mut Rng) -> Result<PlantPath, ProblemError> {
        Ok(self.clone().into())
    }

    fn is_random(&self) -> bool {
        false
    }
}

impl Instance for Arc<dyn Instance> {
    fn draw(&self, steps: u64, rng: &mut Rng) -> Result<PlantPath, ProblemError> {
        (**self).draw(steps, rng)
    }

    fn is_random(&self) -> bool {
        (**self).is_random()
    }
}
