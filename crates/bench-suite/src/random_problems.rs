//! Random control problems of several classes, for evaluating a controller without tuning.

use std::f64::consts::TAU;

use lqr_core::{Cost, Matrix, Plant, RiccatiError, Rng, solve_dare};

use crate::{Interpolation, PlantPath, random_plant};

/// Upper bound on the closed-loop spectral radius of each keyframe under the baseline gain.
const MAX_SPECTRAL_RADIUS: f64 = 0.99;

/// The class of a [`RandomProblem`]'s nominal plant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PlantClass {
    /// Dense, with a spectral radius from 0.5 to 0.95. The baseline gain is zero.
    Stable,
    /// Tridiagonal, with a spectral radius from 0.88 to 0.97 and a small `B`. The baseline gain is
    /// zero.
    Slow,
    /// Dense, with a spectral radius from 1 to 1.15. The baseline gain has minimum effort.
    Unstable,
    /// `A` is near the identity, as for an unstable system with a short sample time. The baseline
    /// gain has minimum effort.
    Sampled,
}

/// The time variation of a [`RandomProblem`]'s plant. Patterns with jumps have 4 to 12 of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VariationPattern {
    /// Time-invariant.
    Constant,
    /// Every entry of `A` and `B` jumps.
    Jumps,
    /// One column of `B` jumps to 20 to 120% of its nominal value.
    ActuatorFaults,
    /// Only `A` jumps.
    StateMatrixJumps,
    /// The plant cycles through three models.
    Cycle,
    /// `A` and `B` jump, and `A − BK` for the nominal optimal gain `K` is unchanged.
    ClosedLoopInvariantJumps,
    /// Every entry varies sinusoidally, with its own period.
    Drift,
    /// The sum of a drift and jumps.
    DriftAndJumps,
}

impl PlantClass {
    /// Every variant.
    pub const ALL: [Self; 4] = [Self::Stable, Self::Slow, Self::Unstable, Self::Sampled];

    fn draw(self, n: usize, m: usize, rng: &mut Rng) -> Result<Plant, RiccatiError> {
        let radius = match self {
            Self::Stable => rng.between(0.5, 0.95),
            Self::Slow => rng.between(0.88, 0.97),
            Self::Unstable => rng.between(1.0, 1.15),
            Self::Sampled => rng.between(1.0, 1.03),
        };
        let dense = random_plant(n, m, radius, rng)?;
        let (mut a, input_scale) = match self {
            Self::Stable | Self::Unstable => return Ok(dense),
            Self::Slow => {
                let coupling =
                    |i: usize, j| if i.abs_diff(j) <= 1 { rng.between(0.0, 0.2) } else { 0.0 };
                (Matrix::from_fn(n, n, coupling), 0.5)
            }
            Self::Sampled => (dense.a() * 0.15, 0.8),
        };
        a.add_diagonal(0.9);
        Ok(Plant::new(&a * (radius / a.spectral_radius()), dense.b() * input_scale)?)
    }
}

impl VariationPattern {
    /// Every variant.
    pub const ALL: [Self; 8] = {
        use VariationPattern::{
            ActuatorFaults, ClosedLoopInvariantJumps, Constant, Cycle, Drift, DriftAndJumps, Jumps,
            StateMatrixJumps,
        };
        [
            Constant,
            Jumps,
            ActuatorFaults,
            StateMatrixJumps,
            Cycle,
            ClosedLoopInvariantJumps,
            Drift,
            DriftAndJumps,
        ]
    };
}

/// A random problem, in units where the noise and `R` are the identity.
#[derive(Debug, Clone)]
pub struct RandomProblem {
    /// The models.
    pub path: PlantPath,
    /// `Q` is 0.3 to 10 times the identity.
    pub cost: Cost,
    /// A gain that stabilizes each keyframe.
    pub gain: Matrix,
}

impl RandomProblem {
    /// Draws a problem of `steps` steps with `states` states and `inputs` inputs.
    ///
    /// # Errors
    /// If a size is zero or too large.
    pub fn draw(
        class: PlantClass,
        pattern: VariationPattern,
        (states, inputs): (usize, usize),
        steps: u64,
        rng: &mut Rng,
    ) -> Result<Self, RiccatiError> {
        let (center, gain) = loop {
            let center = class.draw(states, inputs, rng)?;
            let gain = match class {
                PlantClass::Stable | PlantClass::Slow => Matrix::zeros(inputs, states),
                PlantClass::Unstable | PlantClass::Sampled => compute_minimum_effort_gain(&center)?,
            };
            if gain.max_abs() < 5.0 {
                break (center, gain);
            }
        };
        let weight = 0.3 * (10.0_f64 / 0.3).powf(rng.uniform());
        let cost = Cost::new(&Matrix::identity(states) * weight, Matrix::identity(inputs))?;
        let optimal_gain = solve_dare(&center, &cost)?.gain().clone();
        let generator = PathGenerator {
            center,
            gain,
            optimal_gain,
            a_change_norm: rng.between(0.03, 0.12),
            b_relative_change_norm: rng.between(0.2, 0.6),
        };
        Ok(Self {
            path: generator.draw_path(pattern, steps.max(64), rng)?,
            cost,
            gain: generator.gain,
        })
    }
}

/// The gain of least effort that brings every pole within 0.92.
fn compute_minimum_effort_gain(plant: &Plant) -> Result<Matrix, RiccatiError> {
    let (n, m) = (plant.states(), plant.inputs());
    let scaled = Plant::new(plant.a() * (1.0 / 0.92), plant.b() * (1.0 / 0.92))?;
    let cost = Cost::new(&Matrix::identity(n) * 0.01, Matrix::identity(m))?;
    Ok(solve_dare(&scaled, &cost)
        .map_or(Matrix::from_fn(m, n, |_, _| f64::MAX), |lqr| lqr.gain().clone()))
}

/// Draws models near a nominal plant.
struct PathGenerator {
    center: Plant,
    gain: Matrix,
    optimal_gain: Matrix,
    /// The norm of a change in a column of `A`, and in one of `B` relative to that column's norm.
    a_change_norm: f64,
    b_relative_change_norm: f64,
}

impl PathGenerator {
    fn draw_path(
        &self,
        pattern: VariationPattern,
        steps: u64,
        rng: &mut Rng,
    ) -> Result<PlantPath, RiccatiError> {
        let count = if matches!(pattern, VariationPattern::Constant | VariationPattern::Drift) {
            0
        } else {
            4 + rng.uniform_index(9)
        };
        let mut jumps: Vec<u64> =
            (0..count).map(|_| 2 + rng.uniform_index(steps as usize - 2) as u64).collect();
        jumps.push(0);
        jumps.sort_unstable();
        jumps.dedup();
        let mut offsets: Vec<Matrix> = Vec::new();
        for k in 0..jumps.len() {
            let offset = match pattern {
                VariationPattern::Cycle if k >= 3 => offsets[k - 3].clone(),
                _ => self.draw_offset(pattern, offsets.last(), rng),
            };
            offsets.push(offset);
        }
        if !matches!(pattern, VariationPattern::Drift | VariationPattern::DriftAndJumps) {
            let frames =
                jumps.iter().zip(&offsets).map(|(&step, offset)| (step, self.apply_offset(offset)));
            return Ok(PlantPath::new(frames.collect(), Interpolation::Hold)?);
        }
        let amplitudes = self.draw_offset(VariationPattern::Jumps, None, rng);
        let (n, d) = amplitudes.shape();
        let cycle_count = rng.between(1.0, 4.0);
        let frequencies =
            Matrix::from_fn(n, d, |_, _| TAU * cycle_count * rng.between(0.5, 1.5) / steps as f64);
        let phases = Matrix::from_fn(n, d, |_, _| TAU * rng.uniform());
        let edges = jumps.iter().flat_map(|&step| [step.saturating_sub(1), step]);
        let mut times: Vec<u64> = (0..=64).map(|k| steps * k / 64).chain(edges).collect();
        times.sort_unstable();
        times.dedup();
        let frame = |step: u64| {
            let offset = &offsets[jumps.partition_point(|&jump| jump <= step) - 1];
            let sinusoid =
                |at| 1.4 * amplitudes[at] * (frequencies[at] * step as f64 + phases[at]).sin();
            (
                step,
                self.apply_offset(&Matrix::from_fn(n, d, |i, j| {
                    0.7 * offset[(i, j)] + sinusoid((i, j))
                })),
            )
        };
        Ok(PlantPath::new(times.into_iter().map(frame).collect(), Interpolation::Linear)?)
    }

    /// Draws a difference from the nominal `[A B]`.
    fn draw_offset(
        &self,
        pattern: VariationPattern,
        previous: Option<&Matrix>,
        rng: &mut Rng,
    ) -> Matrix {
        let (n, m) = (self.center.states(), self.center.inputs());
        let a = &rng.normal_matrix(n, n) * (self.a_change_norm / (n as f64).sqrt());
        let entry = self.center.b().norm() / ((n * m) as f64).sqrt();
        let b = &rng.normal_matrix(n, m) * (self.b_relative_change_norm * entry);
        let mut offset = Matrix::zeros(n, n + m);
        match pattern {
            VariationPattern::Constant | VariationPattern::Drift => {}
            VariationPattern::Jumps | VariationPattern::Cycle | VariationPattern::DriftAndJumps => {
                offset.set_block(0, 0, &a);
                offset.set_block(0, n, &b);
            }
            VariationPattern::StateMatrixJumps => offset.set_block(0, 0, &(&a * 2.0)),
            VariationPattern::ClosedLoopInvariantJumps => {
                offset.set_block(0, 0, &(&b * &self.optimal_gain));
                offset.set_block(0, n, &b);
            }
            VariationPattern::ActuatorFaults => {
                offset.copy_from(previous.unwrap_or(&Matrix::zeros(n, n + m)));
                let (j, loss) = (rng.uniform_index(m), rng.between(-0.8, 0.2));
                (0..n).for_each(|i| offset[(i, n + j)] = loss * self.center.b()[(i, j)]);
            }
        }
        offset
    }

    /// The nominal plant plus `offset`, scaled down until the baseline gain stabilizes it.
    fn apply_offset(&self, offset: &Matrix) -> Plant {
        let (mut model, mut fraction) = (self.center.clone(), 1.0);
        loop {
            model.set_theta(&(&self.center.theta() + &(offset * fraction))).ok();
            if model.closed_loop(&self.gain).spectral_radius() < MAX_SPECTRAL_RADIUS {
                return model;
            }
            fraction *= 0.95;
        }
    }
}
