//! The disturbance `wₜ`: a random part, and a deterministic part.

use std::f64::consts::TAU;
use std::sync::Arc;

use lqr_core::lanes::{Pack, PackMatrix};
use lqr_core::{
    BatchNormalGenerator, Cholesky, Matrix, ProblemError, Rng, check, derive_seed, vector,
};
use rand_distr::ChiSquared;
use serde::{Deserialize, Serialize};

/// The disturbance `amplitude · sin(2πt / period + phase)`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sinusoid {
    /// One entry for each state.
    pub amplitude: Vec<f64>,
    /// In steps.
    pub period: f64,
    /// In radians.
    #[serde(default)]
    pub phase: f64,
}

/// The distribution of `wₜ`. Each `with_…` refuses values that are not finite, or of the wrong size.
#[derive(Debug, Clone)]
pub struct Noise {
    covariance: Matrix,
    student_t: Option<(f64, ChiSquared<f64>)>,
    /// The probability of an outlier, and its factor.
    outliers: Option<(f64, f64)>,
    levels: Vec<(u64, f64)>,
    constant: Vec<f64>,
    sinusoids: Vec<Sinusoid>,
    recording: Arc<[Vec<f64>]>,
}

impl Noise {
    /// Independent `N(0, covariance)`; the covariance may be singular, or zero.
    ///
    /// # Errors
    /// Unless it is symmetric and positive semidefinite.
    pub fn gaussian(covariance: impl Into<Matrix>) -> Result<Self, ProblemError> {
        let covariance = covariance.into();
        check::dimension("noise", covariance.rows())?;
        check::semidefinite("noise", &covariance, covariance.rows())?;
        let (constant, recording) = (vec![0.0; covariance.rows()], [].into());
        Ok(Self {
            covariance,
            student_t: None,
            outliers: None,
            levels: Vec::new(),
            constant,
            sinusoids: Vec::new(),
            recording,
        })
    }

    /// Makes the random part Student's t with `degrees > 2` of freedom, and the same covariance.
    pub fn with_student_t(mut self, degrees: f64) -> Result<Self, ProblemError> {
        check::range("student_t", degrees, degrees > 2.0, "above 2")?;
        self.student_t = ChiSquared::new(degrees).ok().map(|distribution| (degrees, distribution));
        Ok(self)
    }

    /// Multiplies the random part by `size` with `probability` at each step.
    pub fn with_outliers(mut self, probability: f64, size: f64) -> Result<Self, ProblemError> {
        check::range(
            "probability",
            probability,
            (0.0..=1.0).contains(&probability),
            "from 0 to 1",
        )?;
        check::non_negative("size", size)?;
        self.outliers = Some((probability, size));
        Ok(self)
    }

    /// From `step` on, the random part is `factor` times its initial amplitude.
    pub fn with_level(mut self, step: u64, factor: f64) -> Result<Self, ProblemError> {
        check::non_negative("factor", factor)?;
        self.levels.insert(self.levels.partition_point(|level| level.0 <= step), (step, factor));
        Ok(self)
    }

    /// Adds a constant.
    pub fn with_constant(mut self, constant: &[f64]) -> Result<Self, ProblemError> {
        check::vector("constant", constant, self.states())?;
        vector::add_scaled(&mut self.constant, 1.0, constant);
        Ok(self)
    }

    /// Adds a sinusoid.
    pub fn with_sinusoid(mut self, sinusoid: Sinusoid) -> Result<Self, ProblemError> {
        check::vector("amplitude", &sinusoid.amplitude, self.states())?;
        check::range("period", sinusoid.period, sinusoid.period >= 2.0, "at least 2 steps")?;
        check::finite("phase", &[sinusoid.phase])?;
        self.sinusoids.push(sinusoid);
        Ok(self)
    }

    /// Adds row `t` at step `t`, and nothing after the last row.
    pub fn with_recording(mut self, rows: Vec<Vec<f64>>) -> Result<Self, ProblemError> {
        rows.iter().try_for_each(|row| check::vector("disturbances", row, self.states()))?;
        self.recording = rows.into();
        Ok(self)
    }

    pub(crate) fn states(&self) -> usize {
        self.constant.len()
    }

    /// The covariance at the initial level, without outliers.
    pub fn covariance(&self) -> &Matrix {
        &self.covariance
    }

    /// The factor on that covariance at `step`, and the interval on which it is constant.
    pub(crate) fn variance_factor_at(&self, step: u64) -> (f64, std::ops::Range<u64>) {
        let next = self.levels.partition_point(|level| level.0 <= step);
        let (from, level) = next.checked_sub(1).map_or((0, 1.0), |index| self.levels[index]);
        let outliers = self
            .outliers
            .map_or(1.0, |(probability, size)| 1.0 + probability * (size * size - 1.0));
        (level * level * outliers, from..self.levels.get(next).map_or(u64::MAX, |level| level.0))
    }

    pub(crate) fn is_predictable(&self) -> bool {
        self.constant.iter().any(|&value| value != 0.0)
            || !self.sinusoids.is_empty()
            || !self.recording.is_empty()
    }

    /// `w₀, w₁, …` of one run.
    pub fn sample_disturbances(&self, seed: u64) -> impl Iterator<Item = Vec<f64>> {
        let (mut source, mut w) = (NoiseSource::new(self, &[seed]), vec![0.0; self.states()]);
        (0..).map(move |step| {
            source.draw(step, &mut w);
            w.clone()
        })
    }

    /// Writes the part of `wₜ` that is not random.
    pub fn write_predictable_part(&self, step: u64, w: &mut [f64]) {
        w.copy_from_slice(&self.constant);
        for Sinusoid { amplitude, period, phase } in &self.sinusoids {
            vector::add_scaled(w, (TAU * (step as f64 / period).fract() + phase).sin(), amplitude);
        }
        if let Some(row) = usize::try_from(step).ok().and_then(|step| self.recording.get(step)) {
            vector::add_scaled(w, 1.0, row);
        }
    }
}

/// Draws `wₜ` for each run of a pack.
pub(crate) struct NoiseSource<'a, T> {
    noise: &'a Noise,
    normals: BatchNormalGenerator,
    root: CovarianceRoot<T>,
    /// Unless the noise is stationary and Gaussian: a stream for each run, and the predictable part.
    general_state: Option<(Vec<Rng>, Vec<f64>)>,
}

enum CovarianceRoot<T> {
    Diagonal(Vec<f64>),
    /// With a buffer for the standard normals.
    Full(PackMatrix<T>, Vec<T>),
}

impl<'a, T: Pack> NoiseSource<'a, T> {
    pub fn new(noise: &'a Noise, seeds: &[u64]) -> Self {
        let root = Cholesky::square_root(&noise.covariance);
        let diagonal: Vec<f64> = (0..root.rows()).map(|i| root[(i, i)]).collect();
        let is_diagonal = root == Matrix::diagonal(&diagonal);
        let root = if is_diagonal {
            CovarianceRoot::Diagonal(diagonal)
        } else {
            CovarianceRoot::Full(PackMatrix::shared(&root), vec![T::default(); root.rows()])
        };
        let is_stationary_gaussian =
            noise.student_t.is_none() && noise.outliers.is_none() && noise.levels.is_empty();
        let streams = seeds.iter().map(|&seed| Rng::new(derive_seed(seed, 0))).collect();
        let general_state = (!is_stationary_gaussian || noise.is_predictable())
            .then(|| (streams, noise.constant.clone()));
        Self {
            noise,
            normals: BatchNormalGenerator::new(seeds, noise.states()),
            root,
            general_state,
        }
    }

    #[inline(always)]
    pub fn draw(&mut self, step: u64, w: &mut [T]) {
        let normals = self.normals.draw();
        match &mut self.root {
            CovarianceRoot::Full(root, buffer) => {
                for (pack, normal) in buffer.iter_mut().zip(normals) {
                    *pack = T::from_fn(
                        #[inline(always)]
                        |lane| normal.0[lane],
                    );
                }
                root.mul(buffer, w);
            }
            CovarianceRoot::Diagonal(deviations) => {
                for ((w, normal), &mut deviation) in w.iter_mut().zip(normals).zip(deviations) {
                    *w = T::from_fn(
                        #[inline(always)]
                        |lane| normal.0[lane] * deviation,
                    );
                }
            }
        }
        if self.general_state.is_some() {
            self.add_general_noise(step, w);
        }
    }

    #[inline(never)]
    fn add_general_noise(&mut self, step: u64, w: &mut [T]) {
        let (Some((streams, predictable)), noise) = (&mut self.general_state, self.noise) else {
            return;
        };
        let level = noise.levels[..noise.levels.partition_point(|level| level.0 <= step)].last();
        noise.write_predictable_part(step, predictable);
        for (lane, rng) in streams.iter_mut().enumerate() {
            let mut factor = level.map_or(1.0, |level| level.1);
            if let Some((degrees, distribution)) = noise.student_t {
                factor *= ((degrees - 2.0) / rng.sample(distribution)).sqrt();
            }
            if let Some((probability, size)) = noise.outliers
                && rng.uniform() < probability
            {
                factor *= size;
            }
            w.iter_mut().zip(&*predictable).for_each(|(w, predictable_part)| {
                w.lanes_mut()[lane] = factor * w.lanes()[lane] + predictable_part
            });
        }
    }
}
