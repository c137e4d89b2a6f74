//! Dense QPs against their optimality conditions.

use lqr_core::vector::{add_scaled, dot};
use lqr_core::{Matrix, Rng};
use mpc::{DenseQp, Outcome};

use crate::random_case::{sample_bernoulli, sample_normals, weight};

#[test]
fn solutions_satisfy_the_kkt_conditions_without_allocating() {
    for seed in 0..200 {
        let rng = &mut Rng::new(seed);
        let (size, row_count) = (1 + seed as usize % 45, seed as usize % 70);
        let mut qp = DenseQp::new(size, row_count).unwrap();
        let (mut hessian, mut rows) = (Matrix::zeros(size, size), Matrix::zeros(size, row_count));
        let penalties: Vec<_> = (0..row_count)
            .map(|_| if sample_bernoulli(rng, 0.3) { 2.0 } else { f64::INFINITY })
            .collect();
        // Zero satisfies every hard row.
        let bounds = |i: usize| if penalties[i].is_finite() { 0.5..=1.0 } else { -1.0..=0.5 };
        for solve in 0..4 {
            if solve % 2 == 0 {
                (hessian, rows) = (weight(rng, size, 0.01), rng.normal_matrix(size, row_count));
            }
            let mut gradient = sample_normals(rng, size, 3.0);
            let allocations = allocation_counter::measure(|| {
                if solve % 2 == 0 {
                    qp.set_hessian(&hessian).unwrap();
                    for i in 0..row_count {
                        qp.set_row(i, rows.col(i)).unwrap();
                        qp.set_row_bounds(i, bounds(i)).unwrap();
                        qp.set_row_penalty(i, penalties[i]).unwrap();
                    }
                    (0..size).for_each(|j| qp.set_variable_bounds(j, -1.0..=1.0).unwrap());
                }
                qp.set_gradient(&gradient).unwrap();
                assert!(qp.solve().is_solved(), "seed {seed}");
            });
            assert_eq!(allocations.count_total, 0);
            let x = qp.solution().unwrap();
            hessian.add_mul_vec(1.0, x, &mut gradient);
            for i in 0..row_count {
                let (value, multiplier) = (dot(rows.col(i), x), qp.row_multiplier(i).unwrap());
                add_scaled(&mut gradient, multiplier, rows.col(i));
                // y − Π(y + λ) is zero for a row in its bounds, and has λ's sign at the penalty.
                let residual =
                    value - (value + multiplier).clamp(*bounds(i).start(), *bounds(i).end());
                let is_saturated = multiplier == penalties[i].copysign(residual);
                assert!(residual.abs() < 1e-7 || is_saturated, "seed {seed}, row {i}");
            }
            for (x, gradient) in x.iter().zip(gradient) {
                assert!((x - (x - gradient).clamp(-1.0, 1.0)).abs() < 1e-6, "seed {seed}");
            }
        }
    }
}

#[test]
fn conflicting_rows_are_infeasible_if_hard_and_softened_if_soft() {
    let mut qp = DenseQp::new(2, 2).unwrap();
    qp.set_hessian(&Matrix::identity(2)).unwrap();
    for (index, bounds) in [3.0..=4.0, 0.0..=1.0].into_iter().enumerate() {
        qp.set_row(index, &[1.0, 1.0]).unwrap();
        qp.set_row_bounds(index, bounds).unwrap();
    }
    assert_eq!((qp.solve(), qp.solution()), (Outcome::Infeasible, None));
    qp.set_row_penalty(0, 100.0).unwrap();
    assert!(
        matches!(qp.solve(), Outcome::Softened { violation } if (violation - 2.0).abs() < 1e-9)
    );
}

#[test]
fn invalid_arguments_are_named() {
    let mut qp = DenseQp::new(2, 1).unwrap();
    for (result, name) in [
        (DenseQp::new(0, 1).map(drop), "variable_count"),
        (DenseQp::new(1, usize::MAX).map(drop), "row_count"),
        (qp.set_hessian(&Matrix::diagonal(&[1.0, -1.0])), "hessian"),
        (qp.set_gradient(&[1.0]), "gradient"),
        (qp.set_variable_bounds(2, 0.0..=1.0), "index"),
        (qp.set_row(0, &[f64::NAN, 0.0]), "coefficients"),
        (qp.set_row_bounds(0, 1.0..=0.0), "bounds"),
        (qp.set_row_penalty(0, 0.0), "penalty"),
        (qp.set_max_iterations(0), "max_iterations"),
    ] {
        assert_eq!(result.unwrap_err().name(), Some(name));
    }
}
