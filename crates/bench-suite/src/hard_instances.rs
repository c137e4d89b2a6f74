//! The scalar instances of the lower bounds of Luo, Gupta and Kolar.

use lqr_core::{Plant, ProblemError, Rng, check};

use crate::{Instance, Interpolation, PlantPath};

/// The maximum expected number of changes in one run.
pub(crate) const MAX_CHANGES: u64 = 100_000;

/// Plants `x' = x/3 + bₜu + w` whose `bₜ` is hard to learn, for unit noise and weights, `T` steps
/// and a budget `V` of variation. The gain 0 stabilizes them all.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs, reason = "the one field is V")]
pub enum HardInstance {
    /// `b = ±T^(−1/4)` throughout (Cassel, Cohen and Koren): regret `Ω(√T)`.
    Cassel,
    /// `b = ±ε`, `ε = (V/T)^(1/5)`, drawn anew every `ε⁻⁴` steps: regret `Ω(V^(2/5) T^(3/5))`.
    Phases { variation: f64 },
    /// At each step `b` becomes `±1` with probability `V/2T`, or `±(V/T)^(1/6)` with probability
    /// `(V/4T)^(5/6)`: any fixed window has regret `Ω(V^(1/3) T^(2/3))`.
    TwoScale { variation: f64 },
    /// At each step `b` becomes `±1` with probability `V/T`. A learner can have far less
    /// regret than the gain 0.
    Flips { variation: f64 },
}

impl Instance for HardInstance {
    fn draw(&self, steps: u64, rng: &mut Rng) -> Result<PlantPath, ProblemError> {
        let horizon = steps as f64;
        let rate = |variation: f64| {
            let is_valid = variation > 0.0 && variation <= horizon;
            check::range(
                "variation",
                variation,
                is_valid,
                "above 0 and at most the number of steps",
            )?;
            Ok::<_, ProblemError>(variation / horizon)
        };
        match *self {
            Self::Cassel => {
                draw_piecewise_constant_path(steps, 1.0, rng, |_| (horizon.powf(-0.25), u64::MAX))
            }
            Self::Phases { variation } => {
                let size = rate(variation)?.powf(0.2);
                let length = size.powi(-4).round();
                draw_piecewise_constant_path(steps, horizon / length, rng, |_| {
                    (size, length as u64)
                })
            }
            Self::TwoScale { variation } => {
                let rate = rate(variation)?;
                let (large, small) = (rate / 2.0, (rate / 4.0).powf(5.0 / 6.0));
                draw_piecewise_constant_path(steps, horizon * (large + small), rng, |rng| {
                    let size = if rng.uniform() * (large + small) < large {
                        1.0
                    } else {
                        rate.powf(1.0 / 6.0)
                    };
                    (size, rng.sample_geometric(large + small))
                })
            }
            Self::Flips { variation } => {
                let rate = rate(variation)?;
                draw_piecewise_constant_path(steps, variation, rng, |rng| {
                    (1.0, rng.sample_geometric(rate))
                })
            }
        }
    }
}

/// Segments whose `|b|` and length come from `draw_segment`, each with a random sign.
fn draw_piecewise_constant_path(
    steps: u64,
    expected_changes: f64,
    rng: &mut Rng,
    mut draw_segment: impl FnMut(&mut Rng) -> (f64, u64),
) -> Result<PlantPath, ProblemError> {
    check::count("changes", expected_changes.ceil() as u64, MAX_CHANGES)?;
    let (mut frames, mut step) = (Vec::new(), 0u64);
    while step < steps {
        let (size, length) = draw_segment(rng);
        frames.push((step, Plant::new([[1.0 / 3.0]], [[size * rng.sign()]])?));
        step = step.saturating_add(length);
    }
    PlantPath::new(frames, Interpolation::Hold)
}
