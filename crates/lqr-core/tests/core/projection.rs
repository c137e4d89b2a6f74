use lqr_core::vector::{add_scaled, distance, dot};
use lqr_core::{Polytope, Projector, Rng};

/// Dykstra's alternating projections, one face at a time.
fn project_by_dykstra(set: &Polytope, point: &[f64]) -> Vec<f64> {
    let (mut x, mut box_part) = (point.to_vec(), vec![0.0; point.len()]);
    let mut multipliers = vec![0.0; set.rows().len()];
    for _ in 0..20_000 {
        for ((normal, offset), multiplier) in set.rows().zip(&mut multipliers) {
            let step = ((dot(normal, &x) - offset) / dot(normal, normal)).max(-*multiplier);
            *multiplier += step;
            add_scaled(&mut x, -step, normal);
        }
        add_scaled(&mut x, 1.0, &box_part);
        box_part.copy_from_slice(&x);
        set.clamp(&mut x);
        add_scaled(&mut box_part, -1.0, &x);
    }
    x
}

#[test]
fn matches_alternating_projections_with_repeated_rows() {
    let mut rng = Rng::new(3);
    for trial in 0..120 {
        let (n, rows) = (1 + trial % 5, 1 + trial % 9);
        let f = rng.normal_matrix(rows, n);
        let b: Vec<f64> = (0..rows).map(|_| rng.between(0.05, 1.0)).collect();
        let set = Polytope::boxed(&vec![-1.0..=0.7; n]).unwrap();
        let set = set.with_rows(&f, &b).unwrap().with_rows(&f, &b).unwrap();
        let start: Vec<f64> = (0..n).map(|_| 3.0 * rng.normal()).collect();
        let mut point = start.clone();
        Projector::new(n).project(&set, &mut point).unwrap();
        assert!(set.violation(&point) < 1e-13);
        assert!(distance(&point, &project_by_dykstra(&set, &start)) < 1e-6, "trial {trial}");
    }
}

#[test]
fn distant_and_non_finite_points_become_feasible() {
    let set =
        Polytope::free(2).with_rows([[1.0, 1.0], [-1.0, 0.3], [0.2, -1.0]], &[1.0; 3]).unwrap();
    for mut point in [[1e15, 3e14], [-1e90, 1e80], [f64::NAN, f64::INFINITY]] {
        Projector::new(2).project(&set, &mut point).unwrap();
        assert!(set.violation(&point) < 1e-12, "{point:?}");
    }
}

#[test]
fn empty_sets_are_rejected_and_degenerate_ones_accepted() {
    let square = Polytope::boxed(&[-1.0..=1.0, -1.0..=1.0]).unwrap();
    let error = square.clone().with_rows([[1.0, 1.0]], &[-2.1]).unwrap_err();
    assert!(error.to_string().contains("infeasible"));
    assert!(square.clone().with_rows([[0.0, 0.0]], &[-1.0]).is_err());
    assert!(square.tightened(1.1).is_err());
    let line = square.with_rows([[0.1, 0.3], [-0.1, -0.3]], &[0.2, -0.2]).unwrap();
    let mut point = [0.0, 0.0];
    Projector::new(2).project(&line, &mut point).unwrap();
    assert!(distance(&point, &[0.2, 0.6]) < 1e-14);
}
