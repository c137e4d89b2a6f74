//! The Newton step constrained to the parameter set.

use lqr_core::{Cholesky, Matrix, Polytope, Projector, vector};

use crate::ParameterSet;
use crate::parameter_set::Shape;

const MAX_SECULAR_STEPS: usize = 50;
/// Relative tolerance on the ball's radius.
const RADIUS_TOLERANCE: f64 = 1e-14;

/// Minimizes `gᵀd + ½dᵀHd` over the `d` that keep `θ + d` in the set.
#[derive(Debug, Clone)]
pub struct ConstrainedStepSolver {
    factor: Cholesky,
    target: Vec<f64>,
    /// The polytope in the coordinates `e = Lᵀd`, where `H = LLᵀ`.
    whitened: Polytope,
    projector: Projector,
}

impl ConstrainedStepSolver {
    pub fn new(set: &ParameterSet) -> Self {
        let count = set.dimension();
        let whitened = match &set.0 {
            Shape::Polytope(polytope) => polytope.0.bounds_as_rows(),
            Shape::Ball { .. } => Polytope::free(count),
        };
        let (factor, projector) = (Cholesky::new(count), Projector::new(count));
        Self { factor, target: vec![0.0; count], whitened, projector }
    }

    /// Writes `d` to `step`, and overwrites `hessian`. Returns whether `d` is finite.
    pub fn solve(
        &mut self,
        hessian: &mut Matrix,
        gradient: &[f64],
        set: &ParameterSet,
        point: &[f64],
        step: &mut [f64],
    ) -> bool {
        if self.factor.factor(hessian).is_err() {
            return false;
        }
        step.iter_mut().zip(gradient).for_each(|(step, gradient)| *step = -gradient);
        self.factor.solve(step);
        self.target.copy_from_slice(point);
        vector::add_scaled(&mut self.target, 1.0, step);
        let is_solved = match &set.0 {
            _ if set.contains(&self.target) => true,
            Shape::Polytope(polytope) => self.solve_in_polytope(&polytope.0, gradient, point, step),
            Shape::Ball { center, radius } => {
                self.solve_in_ball(center, *radius, hessian, gradient, point, step)
            }
        };
        is_solved && vector::is_finite(step)
    }

    /// With `e = Lᵀd` the problem is the projection of `−L⁻¹g`.
    fn solve_in_polytope(
        &mut self,
        set: &Polytope,
        gradient: &[f64],
        point: &[f64],
        step: &mut [f64],
    ) -> bool {
        self.whitened.set_whitened(set, point, &self.factor);
        step.iter_mut().zip(gradient).for_each(|(step, gradient)| *step = -gradient);
        self.factor.solve_lower(step);
        let is_solved = self.projector.project(&self.whitened, step).is_ok();
        self.factor.solve_upper(step);
        is_solved
    }

    /// Raises `λ` in `(H + λI)d = −g − λ(θ − c)` until `p = θ + d − c` has the ball's radius, by
    /// Newton's method on `1/‖p‖` (Moré and Sorensen, 1983).
    fn solve_in_ball(
        &mut self,
        center: &[f64],
        radius: f64,
        hessian: &mut Matrix,
        gradient: &[f64],
        point: &[f64],
        step: &mut [f64],
    ) -> bool {
        let mut multiplier = 0.0;
        for _ in 0..MAX_SECULAR_STEPS {
            (0..step.len()).for_each(|i| self.target[i] = point[i] - center[i] + step[i]);
            let length = vector::norm(&self.target);
            if length <= radius * (1.0 + RADIUS_TOLERANCE) {
                break;
            }
            self.factor.solve_lower(&mut self.target);
            let increase = (length / vector::norm(&self.target)).powi(2) * (length / radius - 1.0);
            multiplier += increase;
            hessian.add_diagonal(increase);
            if self.factor.factor(hessian).is_err() {
                return false;
            }
            (0..step.len())
                .for_each(|i| step[i] = multiplier * (center[i] - point[i]) - gradient[i]);
            self.factor.solve(step);
        }
        true
    }
}
