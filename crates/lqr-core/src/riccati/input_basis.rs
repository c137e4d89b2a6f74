//! A change of inputs for problems in which `R + BᵀPB` is ill-conditioned.
//!
//! If several inputs act on a state whose weight is many orders of magnitude above the rest, rounding
//! erases the smaller weights from that sum, and with them the split between those inputs. For
//! `u = Tv`, with `T` from Gaussian elimination, one input acts on that state and the sum is graded.

use super::Lqr;
use super::newton::Conditioning;
use super::solver::DareSolver;
use crate::{Cholesky, Cost, Matrix, Plant};

/// Solves in the new basis, for states that weigh about the diagonal of `weights`. Requires `R ≻ 0`.
pub(super) fn solve_in_graded_basis(
    plant: &Plant,
    cost: &Cost,
    weights: &Matrix,
) -> Option<(Lqr, Conditioning)> {
    let (n, m) = (plant.states(), plant.inputs());
    let mut cholesky = Cholesky::new(m);
    cholesky.factor(cost.r()).ok()?;
    // Column operations on [B; Lᵀ; I], for R = LLᵀ, give [BT; LᵀT; T].
    let mut stack = Matrix::zeros(n + 2 * m, m);
    stack.set_block(0, 0, plant.b());
    stack.set_block(n, 0, &cholesky.lower().transpose());
    stack.set_block(n + m, 0, &Matrix::identity(m));
    let row_weights: Vec<f64> =
        (0..n).map(|i| weights[(i, i)].abs().sqrt()).chain(vec![1.0; m]).collect();
    let weigh = |stack: &Matrix, (i, j): (usize, usize)| row_weights[i] * stack[(i, j)].abs();
    // Complete pivoting, with each input in units of its own weight.
    let units: Vec<f64> = (0..m).map(|j| (0..n + m).map(|i| weigh(&stack, (i, j))).sum()).collect();
    let mut remaining: Vec<usize> = (0..m).collect();
    while let Some((row, pivot)) = (remaining.iter().flat_map(|&j| (0..n + m).map(move |i| (i, j))))
        .max_by(|&a, &b| {
            (weigh(&stack, a) / units[a.1]).total_cmp(&(weigh(&stack, b) / units[b.1]))
        })
    {
        remaining.retain(|&j| j != pivot);
        let column = stack.col(pivot).to_vec();
        for &j in &remaining {
            let factor = -stack[(row, j)] / column[row];
            crate::vector::add_scaled(stack.col_mut(j), factor, &column);
            stack[(row, j)] = 0.0;
        }
    }
    let [b, root, basis] = [(0, n), (n, m), (n + m, m)]
        .map(|(start, rows)| Matrix::from_fn(rows, m, |i, j| stack[(start + i, j)]));
    let graded_plant = Plant::new(plant.a(), b).ok()?;
    let graded_cost =
        Cost::new(cost.q(), &root.transpose() * &root).ok()?.with_cross(cost.s() * &basis).ok()?;
    let mut solution = Lqr::zeros(n, m);
    let conditioning =
        DareSolver::default().solve_cold(&graded_plant, &graded_cost, &mut solution).ok()?;
    solution.gain = &basis * &solution.gain;
    solution.input_hessian =
        cost.r() + &(&plant.b().transpose() * &(&solution.cost_to_go * plant.b()));
    solution.input_hessian.symmetrize();
    Some((solution, conditioning))
}
