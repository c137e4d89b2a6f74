//! The keys of the `plant` table that make up `w[t]`.

use bench_suite::{Noise, Sinusoid};
use lqr_core::Matrix;
use serde::Deserialize;

use super::{KeyContext, NumericValue, PlantSection};
use crate::Result;
use crate::error::invalid;

/// The noise keys of the `plant` table: each name, default and description.
pub const NOISE_KEYS: [[&str; 3]; 7] = [
    [
        "noise",
        "0, or the instance's",
        "covariance of the random part, Gaussian unless changed below",
    ],
    ["student_t", "none", "degrees of freedom, above 2, of heavy tails with the same covariance"],
    [
        "outliers",
        "none",
        "{probability, size}: the random part is `size` times as large at that fraction of steps",
    ],
    [
        "noise_levels",
        "none",
        "[{t, factor}, ..]: from step t the random part is `factor` times its initial size",
    ],
    ["affine", "0", "a constant added to every next state"],
    ["sinusoids", "none", "[{amplitude, period, phase = 0}, ..], with the period in steps"],
    ["disturbances", "none", "a recording: row t is added at step t"],
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Outliers {
    probability: f64,
    size: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoiseLevel {
    t: u64,
    factor: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SinusoidKeys {
    amplitude: NumericValue,
    period: f64,
    #[serde(default)]
    phase: f64,
}

impl PlantSection {
    /// The process `w[t]`, with `covariance` unless the file gives one.
    pub fn read_noise(&self, covariance: Matrix) -> Result<Noise> {
        let states = covariance.rows();
        let covariance =
            self.noise.as_ref().map_or(Ok(covariance), |noise| noise.to_weight_matrix(states));
        let mut noise = covariance
            .and_then(|covariance| Ok(Noise::gaussian(covariance)?))
            .at_key("plant.noise")?;
        let modifies_noise =
            self.student_t.is_some() || self.outliers.is_some() || !self.noise_levels.is_empty();
        if modifies_noise && self.noise.is_none() && self.instance.is_none() {
            return Err(invalid!(
                "`student_t`, `outliers` and `noise_levels` require this covariance"
            ))
            .at_key("plant.noise");
        }
        if let Some(degrees) = self.student_t {
            noise = noise.with_student_t(degrees).at_key("plant.student_t")?;
        }
        if let Some(Outliers { probability, size }) = self.outliers {
            noise = noise.with_outliers(probability, size).in_table("plant.outliers")?;
        }
        for (index, level) in self.noise_levels.iter().enumerate() {
            noise = noise
                .with_level(level.t, level.factor)
                .in_table(&format!("plant.noise_levels[{index}]"))?;
        }
        for (index, SinusoidKeys { amplitude, period, phase }) in self.sinusoids.iter().enumerate()
        {
            let key = format!("plant.sinusoids[{index}]");
            let amplitude = amplitude.to_vector(states).at_key("amplitude").at_key(&key)?;
            noise = noise
                .with_sinusoid(Sinusoid { amplitude, period: *period, phase: *phase })
                .in_table(&key)?;
        }
        if let Some(rows) = &self.disturbances {
            noise = rows
                .to_rows()
                .and_then(|rows| Ok(noise.with_recording(rows)?))
                .at_key("plant.disturbances")?;
        }
        Ok(noise.with_constant(
            &NumericValue::to_vector_or_zero(&self.affine, states).at_key("plant.affine")?,
        )?)
    }
}
