//! A change of states for nearly uncontrollable plants.
//!
//! If one input must stabilize many modes, the eigenvalues of `P` span 16 orders of magnitude and
//! more, and rounding erases the small ones. In the controllability staircase form that spread is
//! mostly a diagonal scaling, to which the solver is insensitive.

use super::Lqr;
use super::newton::Conditioning;
use super::solver::DareSolver;
use crate::controllability::{Staircase, compute_staircase};
use crate::{Cost, Matrix, Plant};

/// Solves for `x = Tz`. `None` also if the gain, rounded in the given states, does not stabilize.
pub(super) fn solve_in_staircase_basis(plant: &Plant, cost: &Cost) -> Option<(Lqr, Conditioning)> {
    let (n, m) = (plant.states(), plant.inputs());
    let inputs = (0..m).map(|j| plant.b().col(j).to_vec()).collect();
    let Staircase { scales, basis, .. } = compute_staircase(plant.a(), inputs);
    let transform = Matrix::from_fn(n, basis.len(), |i, j| scales[i] * basis[j][i]);
    let inverse = Matrix::from_fn(basis.len(), n, |i, j| basis[i][j] / scales[j]);
    let new_plant = Plant::new(&inverse * &(plant.a() * &transform), &inverse * plant.b()).ok()?;
    let mut q = &transform.transpose() * &(cost.q() * &transform);
    q.symmetrize();
    let new_cost =
        Cost::new(q, cost.r()).ok()?.with_cross(&transform.transpose() * cost.s()).ok()?;
    let mut solution = Lqr::zeros(basis.len(), m);
    let conditioning =
        DareSolver::default().solve_cold(&new_plant, &new_cost, &mut solution).ok()?;
    solution.gain = &solution.gain * &inverse;
    solution.cost_to_go = &inverse.transpose() * &(&solution.cost_to_go * &inverse);
    solution.cost_to_go.symmetrize();
    (plant.closed_loop(&solution.gain).spectral_radius() < 1.0).then_some((solution, conditioning))
}
