//! The learner's problem as a cone program, for Clarabel.

use clarabel::algebra::CscMatrix;
use clarabel::solver::{
    DefaultSettingsBuilder, DefaultSolver, IPSolver, NonnegativeConeT, SecondOrderConeT,
    SolverStatus,
};
use lqr_core::{Matrix, Plant, Polytope};

use crate::{Set, Transition};

/// Minimizes `η Σ ‖r‖ + ½ weight ‖θ − φ‖²`, from the dense basis matrices alone.
pub fn minimize(
    (offset, basis): (&Plant, &[Plant]),
    set: &Set,
    data: &[Transition],
    (step_size, weight): (f64, f64),
    prior: &[f64],
) -> Vec<f64> {
    let (k, n) = (basis.len(), offset.states());
    let width = k + data.len();
    let (mut rows, mut b, mut cones) = (Vec::<Vec<f64>>::new(), Vec::new(), Vec::new());
    let mut push = |entry: &dyn Fn(usize) -> f64, value: f64| {
        rows.push((0..width).map(entry).collect());
        b.push(value);
    };
    for (s, Transition { state, input, next }) in data.iter().enumerate() {
        let predict = |plant: &Plant| {
            let mut prediction = vec![0.0; n];
            plant.step(state, input, &mut prediction);
            prediction
        };
        let (known, columns) = (predict(offset), basis.iter().map(predict).collect::<Vec<_>>());
        push(&|j| -f64::from(j == k + s), 0.0);
        (0..n).for_each(|i| push(&|j| if j < k { columns[j][i] } else { 0.0 }, next[i] - known[i]));
        cones.push(SecondOrderConeT(n + 1));
    }
    match set {
        Set::Ball(center, radius) => {
            push(&|_| 0.0, *radius);
            (0..k).for_each(|i| push(&|j| f64::from(j == i), center[i]));
            cones.push(SecondOrderConeT(k + 1));
        }
        Set::Polytope(polytope) => {
            for (normal, offset) in list_halfspaces(polytope) {
                push(&|j| normal.get(j).copied().unwrap_or(0.0), offset);
                cones.push(NonnegativeConeT(1));
            }
        }
    }
    let p = Matrix::from_fn(width, width, |i, j| weight * f64::from(i == j && i < k)).to_rows();
    let q: Vec<f64> =
        (0..width).map(|j| if j < k { -weight * prior[j] } else { step_size }).collect();
    let mut settings = DefaultSettingsBuilder::default();
    settings.verbose(false).tol_gap_abs(1e-12).tol_gap_rel(1e-12).tol_feas(1e-12);
    let (p, a) = (CscMatrix::from(&p), CscMatrix::from(&rows));
    let mut solver = DefaultSolver::new(&p, &q, &a, &b, &cones, settings.build().unwrap()).unwrap();
    solver.solve();
    assert!(matches!(solver.solution.status, SolverStatus::Solved | SolverStatus::AlmostSolved));
    solver.solution.x[..k].to_vec()
}

fn list_halfspaces(set: &Polytope) -> Vec<(Vec<f64>, f64)> {
    let k = set.dimension();
    let axis = |i: usize, sign: f64| (0..k).map(|j| sign * f64::from(i == j)).collect();
    let upper = (0..k).map(|i| (axis(i, 1.0), set.upper()[i]));
    let lower = (0..k).map(|i| (axis(i, -1.0), -set.lower()[i]));
    let rows = set.rows().map(|(normal, offset)| (normal.to_vec(), offset));
    upper.chain(lower).chain(rows).filter(|face| face.1.is_finite()).collect()
}
