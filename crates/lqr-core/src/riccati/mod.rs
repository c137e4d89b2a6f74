//! The discrete algebraic Riccati equation.

mod definite_start;
mod doubling;
mod extrapolation;
mod input_basis;
mod newton;
mod recursion_step;
mod solution;
mod solver;
mod state_basis;
mod sweep;
mod workspace;

use extrapolation::Predictor;
use newton::{Conditioning, Start};
pub use solution::Lqr;
use solver::DareSolver;
pub use sweep::{RiccatiSweep, finite_horizon};

use crate::{Cholesky, Cost, Planner, Plant, RiccatiError, controllability};

/// Above this [`Conditioning::margin_uncertainty`], the structure of the problem is tested.
const MAX_MARGIN_UNCERTAINTY: f64 = 1e-4;

/// Finds the stabilizing `P` in `P = Q + AᵀPA − (AᵀPB + S)(R + BᵀPB)⁻¹(BᵀPA + Sᵀ)`, and the gain
/// for `u = −Kx`. `A` and `R` may be singular, and the result does not depend on units.
///
/// Requires `(A, B)` stabilizable, no unobservable mode on the unit circle, and `R + BᵀPB ≻ 0`.
/// Uses structured doubling, `O(n³)` per iteration. It verifies the residual, corrects it by
/// Newton's method if needed, and verifies that the powers of `A − BK` vanish.
///
/// # Errors
/// The [`RiccatiError`] that names the condition which fails.
pub fn solve_dare(plant: &Plant, cost: &Cost) -> Result<Lqr, RiccatiError> {
    cost.check_plant_size(plant)?;
    let mut solution = Lqr::zeros(plant.states(), plant.inputs());
    let result = DareSolver::default().solve_cold(plant, cost, &mut solution);
    review_result(plant, cost, result, &mut solution).map(|_| solution)
}

/// Accepts a well-conditioned solution at once.
#[inline(always)]
fn review_result(
    plant: &Plant,
    cost: &Cost,
    result: Result<Conditioning, RiccatiError>,
    solution: &mut Lqr,
) -> Result<Conditioning, RiccatiError> {
    match result {
        Ok(solved)
            if !solved.is_hessian_ill_conditioned
                && solved.margin_uncertainty <= MAX_MARGIN_UNCERTAINTY =>
        {
            Ok(solved)
        }
        _ => diagnose_result(plant, cost, result, solution),
    }
}

/// The slow path, which allocates: solves again in a better basis, finds the cause of a failure, and
/// rejects a closed loop that only rounding error made stable.
#[cold]
fn diagnose_result(
    plant: &Plant,
    cost: &Cost,
    mut result: Result<Conditioning, RiccatiError>,
    solution: &mut Lqr,
) -> Result<Conditioning, RiccatiError> {
    if result.as_ref().map_or(plant.inputs() > 1, |solved| solved.is_hessian_ill_conditioned) {
        let weights = if result.is_ok() { &solution.cost_to_go } else { cost.q() };
        if let Some((graded, conditioning)) =
            input_basis::solve_in_graded_basis(plant, cost, weights)
        {
            (*solution, result) = (graded, Ok(conditioning));
        }
    }
    if result.as_ref().is_ok_and(|solved| solved.margin_uncertainty <= MAX_MARGIN_UNCERTAINTY) {
        result
    } else if let Some(radius) = controllability::find_unstabilizable_mode(plant) {
        Err(RiccatiError::NotStabilizable { radius })
    } else if controllability::has_unobservable_marginal_mode(plant, cost) {
        Err(RiccatiError::NotDetectable)
    } else if result.is_err() && Cholesky::new(plant.inputs()).factor(cost.r()).is_err() {
        Err(RiccatiError::SingularInput)
    } else {
        result.or_else(|error| {
            let conditioning;
            (*solution, conditioning) =
                state_basis::solve_in_staircase_basis(plant, cost).ok_or(error)?;
            Ok(conditioning)
        })
    }
}

/// A reusable Riccati solver for one cost, which starts each solve from the last solutions.
/// Such a warm solve stops at an estimated relative error of 10⁻⁹, and a cold one at 10⁻¹².
/// As a [`Planner`] it applies the last solution's gain, which is zero until there is one.
#[derive(Debug, Clone)]
pub struct Riccati {
    cost: Cost,
    solution: Lqr,
    /// That of `solution`; `None` until there is one.
    conditioning: Option<Conditioning>,
    candidate: Lqr,
    predictor: Predictor,
    solver: DareSolver,
}

impl Riccati {
    /// A solver with no solution yet.
    pub fn new(cost: &Cost) -> Self {
        let (n, m) = (cost.states(), cost.inputs());
        Self {
            cost: cost.clone(),
            solution: Lqr::zeros(n, m),
            conditioning: None,
            candidate: Lqr::zeros(n, m),
            predictor: Predictor::new(n),
            solver: DareSolver::preallocate(n, m),
        }
    }

    /// The cost of later solves, to be changed in place. It must keep its size.
    pub fn cost_mut(&mut self) -> &mut Cost {
        &mut self.cost
    }

    /// The last solution that was found.
    pub fn solution(&self) -> Option<&Lqr> {
        self.conditioning.map(|_| &self.solution)
    }

    /// As [`solve_dare`]. Diagnosing a failure, or an ill-conditioned solution, allocates.
    ///
    /// # Errors
    /// As [`solve_dare`]; the last solution is then kept.
    pub fn solve(&mut self, plant: &Plant) -> Result<&Lqr, RiccatiError> {
        self.cost.check_plant_size(plant)?;
        let result = self.compute_candidate(plant);
        let conditioning = review_result(plant, &self.cost, result, &mut self.candidate)?;
        self.accept_candidate(conditioning);
        Ok(&self.solution)
    }

    /// The solve for a control step, which allocates nothing. A returned gain stabilizes `plant`.
    /// On failure the last solution is kept; [`Planner::set_model`] also returns the error.
    pub fn update(&mut self, plant: &Plant) -> Option<&Lqr> {
        self.set_model(plant).ok().map(|()| &self.solution)
    }

    fn compute_candidate(&mut self, plant: &Plant) -> Result<Conditioning, RiccatiError> {
        let Self { cost, solver, candidate, predictor, .. } = self;
        let warm_result = self.conditioning.and_then(|Conditioning { horizon, .. }| {
            solver
                .solve_from(plant, cost, predictor.prediction(), Start::Warm { horizon }, candidate)
                .ok()
        });
        warm_result.map_or_else(|| solver.solve_cold(plant, cost, candidate), Ok)
    }

    fn accept_candidate(&mut self, conditioning: Conditioning) {
        std::mem::swap(&mut self.solution, &mut self.candidate);
        self.conditioning = Some(conditioning);
        self.predictor.record(&self.solution.cost_to_go);
    }
}

impl Planner for Riccati {
    type Error = RiccatiError;

    /// Allocates nothing, so it reports [`RiccatiError::NotConverged`] without diagnosing the cause.
    fn set_model(&mut self, model: &Plant) -> Result<(), RiccatiError> {
        self.cost.check_plant_size(model)?;
        let conditioning = self.compute_candidate(model)?;
        self.accept_candidate(conditioning);
        Ok(())
    }

    fn plan(&mut self, state: &[f64], input: &mut [f64]) {
        input.fill(0.0);
        self.solution.gain.add_mul_vec(-1.0, state, input);
        if !crate::vector::is_finite(input) {
            input.fill(0.0);
        }
    }
}
