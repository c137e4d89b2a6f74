//! Random plants of any size, and plants that jump or drift.

use lqr_core::{Cholesky, Matrix, Plant, ProblemError, RiccatiError, Rng, check, solve_lyapunov};

use crate::hard_instances::MAX_CHANGES;
use crate::{Instance, Interpolation, PlantPath};

/// The maximum number of entries in the keyframes of one run, padding included: 16 MB.
const MAX_ENTRIES: u64 = 2_000_000;

/// A plant with normal entries, whose `A` is scaled to the spectral `radius` and whose `B` has
/// columns of length about 1.
///
/// # Errors
/// If a size is zero or too large, or the radius is negative.
pub fn random_plant(
    states: usize,
    inputs: usize,
    radius: f64,
    rng: &mut Rng,
) -> Result<Plant, ProblemError> {
    check::dimension("states", states)?;
    check::dimension("inputs", inputs)?;
    check::non_negative("radius", radius)?;
    let (a, b) = (rng.normal_matrix(states, states), rng.normal_matrix(states, inputs));
    Plant::new(&a * (radius / a.spectral_radius()), &b * (1.0 / (states as f64).sqrt()))
}

/// A plant that jumps or drifts among random models near a center, new ones in each run.
///
/// All the models share a Lyapunov function under the given gain, so that gain stabilizes any
/// sequence of them: a model that violates this is scaled towards the center.
#[derive(Debug, Clone)]
pub struct Wandering {
    center: Plant,
    gain: Matrix,
    lyapunov: Matrix,
    changes: u64,
    size: f64,
    between: Interpolation,
}

impl Wandering {
    /// With [`Interpolation::Hold`], `changes` jumps at uniformly random steps; with [`Interpolation::Linear`],
    /// as many linear segments of equal length. Models lie within `size` of `center`, in the
    /// Frobenius norm.
    ///
    /// # Errors
    /// If `gain` does not stabilize `center`, or a number is out of range.
    pub fn new(
        center: Plant,
        gain: Matrix,
        changes: u64,
        size: f64,
        between: Interpolation,
    ) -> Result<Self, RiccatiError> {
        check::matrix("gain", &gain, center.inputs(), center.states())?;
        let entries = (center.states() + 3) * (center.states() + center.inputs());
        check::count("changes", changes, MAX_CHANGES.min(MAX_ENTRIES / entries as u64))?;
        check::non_negative("size", size)?;
        let lyapunov =
            solve_lyapunov(&center.closed_loop(&gain), &Matrix::identity(center.states()))?;
        Ok(Self { center, gain, lyapunov, changes, size, between })
    }

    fn draw_model(&self, rng: &mut Rng) -> Result<Plant, ProblemError> {
        let (n, m) = (self.center.states(), self.center.inputs());
        let direction = Plant::new(rng.normal_matrix(n, n), rng.normal_matrix(n, m))?;
        let mut factor = self.size / direction.theta().norm();
        for _ in 0..100 {
            let mut model = self.center.clone();
            model.add_scaled(factor, &direction);
            // X − FXFᵀ is I at the center; require at least 0.1 I.
            let closed = model.closed_loop(&self.gain);
            let mut decrease = self.lyapunov.clone();
            decrease.add_product(-1.0, &(&closed * &self.lyapunov), closed.t());
            decrease.add_diagonal(-0.1);
            if Cholesky::new(n).factor(&decrease).is_ok() {
                return Ok(model);
            }
            factor *= 0.8;
        }
        Ok(self.center.clone())
    }
}

impl Instance for Wandering {
    fn draw(&self, steps: u64, rng: &mut Rng) -> Result<PlantPath, ProblemError> {
        let step = |change: u64| match self.between {
            Interpolation::Hold => (rng.uniform() * steps as f64) as u64,
            Interpolation::Linear => (change as f64 / self.changes as f64 * steps as f64) as u64,
        };
        let mut times: Vec<u64> = (1..=self.changes).map(step).chain([0]).collect();
        times.sort_unstable();
        times.dedup();
        let frames = times.into_iter().map(|time| Ok((time, self.draw_model(rng)?)));
        PlantPath::new(frames.collect::<Result<_, ProblemError>>()?, self.between)
    }
}
