//! Families of related plants.

use lqr_core::{Plant, ProblemError, Rng, check};

use crate::{Instance, PlantPath};

/// Plants around a center: each draw adds `sₖ Dₖ` for every direction `Dₖ`, with `sₖ` uniform on
/// `[−1, 1]`, and then independent uniform noise to every entry.
#[derive(Debug, Clone, PartialEq)]
pub struct PlantFamily {
    center: Plant,
    directions: Vec<Plant>,
    spread: f64,
}

impl PlantFamily {
    /// Each entry's independent noise is uniform on `[−spread, spread]`.
    ///
    /// # Errors
    /// If a direction's size is not that of `center`, or `spread` is negative.
    pub fn new(center: Plant, directions: Vec<Plant>, spread: f64) -> Result<Self, ProblemError> {
        center.check_size(center.states(), center.inputs())?;
        for direction in &directions {
            check::shape("directions", &direction.theta(), center.states(), center.theta().cols())?;
        }
        check::non_negative("spread", spread)?;
        Ok(Self { center, directions, spread })
    }
}

impl Instance for PlantFamily {
    fn draw(&self, _: u64, rng: &mut Rng) -> Result<PlantPath, ProblemError> {
        let mut plant = self.center.clone();
        self.directions
            .iter()
            .for_each(|direction| plant.add_scaled(rng.between(-1.0, 1.0), direction));
        let mut theta = plant.theta();
        for j in 0..theta.cols() {
            theta
                .col_mut(j)
                .iter_mut()
                .for_each(|entry| *entry += self.spread * rng.between(-1.0, 1.0));
        }
        plant.set_theta(&theta).ok();
        Ok(plant.into())
    }
}
