//! Simulated forecasts of the disturbance.

use lqr_core::lanes::Pack;
use lqr_core::{ProblemError, check, derive_seed};
use serde::{Deserialize, Serialize};

use crate::Noise;
use crate::noise::NoiseSource;

/// At each step, controllers receive `scale · w[t+k] + error · e[t+k]` for `k` below `horizon`, where
/// `e` is independent Gaussian noise with the covariance of `w`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Forecast {
    /// The number of steps, from 1 to 200.
    pub horizon: usize,
    /// 1 for an unbiased forecast, and 0 for a useless one.
    #[serde(default = "default_scale")]
    pub scale: f64,
    /// The standard deviation of the error, relative to that of `w`.
    #[serde(default)]
    pub error: f64,
}

fn default_scale() -> f64 {
    1.0
}

impl Forecast {
    pub(crate) fn validate(&self) -> Result<(), ProblemError> {
        check::count("horizon", self.horizon as u64, 200)?;
        check::finite("scale", &[self.scale])?;
        check::non_negative("error", self.error)
    }
}

/// Draws the disturbances of a run a second time, `horizon − 1` steps ahead of the plant.
pub(crate) struct ForecastSource<'a, T> {
    forecast: Forecast,
    disturbances: NoiseSource<'a, T>,
    errors: NoiseSource<'a, T>,
    error: Vec<T>,
    window: Vec<T>,
    next_step: u64,
}

impl<'a, T: Pack> ForecastSource<'a, T> {
    /// `seeds` are those of the plant's `noise`.
    pub fn new(
        forecast: Forecast,
        noise: &'a Noise,
        error_noise: &'a Noise,
        seeds: &[u64],
    ) -> Self {
        let error_seeds: Vec<_> = seeds.iter().map(|&seed| derive_seed(seed, 2)).collect();
        Self {
            forecast,
            disturbances: NoiseSource::new(noise, seeds),
            errors: NoiseSource::new(error_noise, &error_seeds),
            error: vec![T::default(); noise.states()],
            window: vec![T::default(); noise.states() * forecast.horizon],
            next_step: 0,
        }
    }

    /// The forecast at `step`, which must not decrease between calls.
    #[inline(never)]
    pub fn advance_to(&mut self, step: u64) -> &[T] {
        let (n, Forecast { horizon, scale, error }) = (self.error.len(), self.forecast);
        while self.next_step < step + horizon as u64 {
            self.window.copy_within(n.., 0);
            let last = &mut self.window[n * (horizon - 1)..];
            self.disturbances.draw(self.next_step, last);
            self.errors.draw(self.next_step, &mut self.error);
            last.iter_mut().zip(&self.error).for_each(|(w, &e)| *w = *w * scale + e * error);
            self.next_step += 1;
        }
        &self.window
    }
}
