use lqr_core::*;

fn random_problem(n: usize, m: usize, rng: &mut Rng) -> (Plant, Cost) {
    let a = rng.normal_matrix(n, n);
    let plant =
        Plant::new(&a * (rng.between(0.3, 1.3) / a.spectral_radius()), rng.normal_matrix(n, m))
            .unwrap();
    let root = rng.normal_matrix(n + m, n + m + 1);
    let joint = &root * &root.transpose();
    let block =
        |row, col, rows, cols| Matrix::from_fn(rows, cols, |i, j| joint[(row + i, col + j)]);
    (
        plant,
        Cost::new(block(0, 0, n, n), block(n, n, m, m))
            .unwrap()
            .with_cross(block(0, n, n, m))
            .unwrap(),
    )
}

fn inverse(matrix: &Matrix) -> Matrix {
    let mut inverse = matrix.clone();
    Inverse::new(matrix.rows()).invert(&mut inverse).unwrap();
    inverse
}

fn assert_solves(plant: &Plant, cost: &Cost, lqr: &Lqr, tolerance: f64) {
    let (a, b, p) = (plant.a(), plant.b(), lqr.cost_to_go());
    let coupling = &(&a.transpose() * &(p * b)) + cost.s();
    let gain = &inverse(&(cost.r() + &(&b.transpose() * &(p * b)))) * &coupling.transpose();
    let right = &(cost.q() + &(&a.transpose() * &(p * a))) - &(&coupling * &gain);
    assert!(
        right.distance(p) <= tolerance * p.norm(),
        "residual {:e}",
        right.distance(p) / p.norm()
    );
    assert!(gain.distance(lqr.gain()) <= 1e-8 * (1.0 + gain.norm()));
    assert!(plant.closed_loop(lqr.gain()).spectral_radius() < 1.0);
}

fn solve(
    a: impl Into<Matrix>,
    b: impl Into<Matrix>,
    q: impl Into<Matrix>,
    r: impl Into<Matrix>,
) -> Result<Lqr, RiccatiError> {
    solve_dare(&Plant::new(a, b)?, &Cost::new(q, r)?)
}

#[test]
fn scalar_closed_forms() {
    let value =
        |a: f64, q: f64, r: f64| solve([[a]], [[1.0]], [[q]], [[r]]).unwrap().cost_to_go()[(0, 0)];
    assert!((value(1.0, 1.0, 1.0) - (1.0 + 5f64.sqrt()) / 2.0).abs() < 1e-13);
    // Inputs without cost: dead-beat control.
    assert!((value(3.0, 2.0, 0.0) - 2.0).abs() < 1e-13);
    // An unstable mode without cost is mirrored with the least energy.
    assert!((value(2.0, 0.0, 1.0) - 3.0).abs() < 1e-12);
    assert_eq!(value(0.5, 0.0, 1.0), 0.0);
}

#[test]
fn random_problems_are_solved_and_stabilized() {
    let mut rng = Rng::new(5);
    for n in (0..400).map(|trial| 1 + trial % 13).chain([30, 64]) {
        let (plant, cost) = random_problem(n, 1 + n / 3, &mut rng);
        assert_solves(&plant, &cost, &solve_dare(&plant, &cost).unwrap(), 1e-11);
    }
}

#[test]
fn singular_dynamics_and_weights() {
    let mut rng = Rng::new(6);
    for n in 3..12 {
        let a = &rng.normal_matrix(n, 2) * &rng.normal_matrix(2, n);
        let plant = Plant::new(&a * 0.3, rng.normal_matrix(n, 2)).unwrap();
        let c = rng.normal_matrix(n, n - 1);
        let cost = Cost::new(&c * &c.transpose(), Matrix::diagonal(&[1.0, 0.0])).unwrap();
        assert_solves(&plant, &cost, &solve_dare(&plant, &cost).unwrap(), 1e-11);
    }
}

#[test]
fn warm_starts_agree_with_cold_ones_and_allocate_nothing() {
    let mut rng = Rng::new(8);
    for n in [1, 4, 6, 12, 60] {
        let (mut plant, cost) = random_problem(n, 2 + n / 20 * 10, &mut rng);
        let mut riccati = Riccati::new(&cost);
        for size in [0.0, 1e-6, 1e-3, 0.1, 0.3] {
            plant.add_scaled(
                size,
                &Plant::new(rng.normal_matrix(n, n), rng.normal_matrix(n, plant.inputs())).unwrap(),
            );
            assert_eq!(
                allocation_counter::measure(|| assert!(riccati.update(&plant).is_some()))
                    .count_total,
                0
            );
            assert_solves(&plant, &cost, riccati.solution().unwrap(), 1e-9);
        }
        let (unstabilizable, before) = (
            Plant::new(Matrix::identity(n), Matrix::zeros(n, plant.inputs())).unwrap(),
            riccati.solution().cloned(),
        );
        assert_eq!(
            allocation_counter::measure(|| assert!(riccati.update(&unstabilizable).is_none()))
                .count_total,
            0
        );
        assert_eq!(riccati.solution(), before.as_ref());
    }
}

#[test]
fn redundant_inputs_without_cost_are_an_error() {
    assert_eq!(
        solve([[0.5]], [[1.0, 1.0]], [[1.0]], Matrix::zeros(2, 2)),
        Err(RiccatiError::SingularInput)
    );
}

#[test]
fn the_optimal_gain_minimizes_the_average_cost() {
    let mut rng = Rng::new(10);
    let (plant, cost) = random_problem(4, 2, &mut rng);
    let (lqr, noise) = (solve_dare(&plant, &cost).unwrap(), Matrix::identity(4));
    assert!(policy_value(&plant, &cost, lqr.gain()).unwrap().distance(lqr.cost_to_go()) < 1e-9);
    // J(K) − J* = tr(ΔᵀHΔ Σ), with the state covariance Σ under K.
    let change = &rng.normal_matrix(2, 4) * 0.01;
    let gain = lqr.gain() + &change;
    let covariance = solve_lyapunov(&plant.closed_loop(&gain), &noise).unwrap();
    let excess = (&change.transpose() * &(lqr.input_hessian() * &change)).inner(&covariance);
    assert!(
        (average_cost(&plant, &cost, &gain, &noise).unwrap() - lqr.cost_to_go().trace() - excess)
            .abs()
            < 1e-9
    );
    assert!(matches!(
        policy_value(&plant, &cost, &(&change * 1e4)),
        Err(RiccatiError::Unstable { .. })
    ));
}

#[test]
fn the_finite_horizon_optimum_is_attained_and_minimal() {
    let mut rng = Rng::new(11);
    let cost = random_problem(3, 2, &mut rng).1;
    let plants: Vec<Plant> = (0..6).map(|_| random_problem(3, 2, &mut rng).0).collect();
    let stages = finite_horizon(&plants, &cost, cost.q()).unwrap();
    let start = [1.0, -2.0, 0.5];
    let mut total = |size: f64| {
        let (mut x, mut next, mut sum) = (start, [0.0; 3], 0.0);
        for (plant, stage) in plants.iter().zip(&stages) {
            let mut u = [size * rng.normal(), size * rng.normal()];
            stage.gain().add_mul_vec(-1.0, &x, &mut u);
            plant.step(&x, &u, &mut next);
            (sum, x) = (sum + cost.stage(&x, &u), next);
        }
        sum + cost.q().bilinear(&x, &x)
    };
    let best = stages[0].cost_to_go().bilinear(&start, &start);
    assert!((total(0.0) - best).abs() < 1e-10);
    assert!((0..100).all(|_| total(1e-3) > best));
}

#[test]
fn warm_starts_follow_a_drift_through_jumps() {
    let mut rng = Rng::new(12);
    for n in [2, 5, 8, 9] {
        let (mut plant, cost) = random_problem(n, 2, &mut rng);
        let (mut riccati, drift) = (Riccati::new(&cost), random_problem(n, 2, &mut rng).0);
        for step in 0..200 {
            plant.add_scaled(if step % 70 == 69 { -0.1 } else { 1e-3 }, &drift);
            let (warm, cold) =
                (riccati.update(&plant).unwrap(), solve_dare(&plant, &cost).unwrap());
            assert!(
                warm.cost_to_go().distance(cold.cost_to_go()) < 2e-9 * cold.cost_to_go().norm()
            );
        }
    }
}

#[test]
fn empty_problems_are_errors() {
    let (plant, cost) = (Plant::zeros(0, 0), Cost::identity(0, 0));
    let expected = Err(RiccatiError::Problem(ProblemError::Empty { name: "a" }));
    assert_eq!(solve_dare(&plant, &cost), expected);
    assert_eq!(Riccati::new(&cost).solve(&plant).cloned(), expected);
}

/// `|A − BK|` is far above `|A|` here, so the residual must be computed from `A`.
#[test]
fn fast_sampled_plants_with_many_unstable_modes_are_accurate() {
    let mut rng = Rng::new(13);
    for trial in 0..12 {
        let a = &Matrix::identity(16) + &(&rng.normal_matrix(16, 16) * 1e-7);
        let (plant, cost) =
            (Plant::new(a, rng.normal_matrix(16, 3)).unwrap(), Cost::identity(16, 3));
        let lqr = solve_dare(&plant, &cost).unwrap();
        let error = lqr.gain().distance(&crate::oracle::refine(&plant, &cost, lqr.gain()).1)
            / lqr.gain().norm();
        assert!(error < 1e-6, "trial {trial}: K is off by {error:e}");
    }
}

/// The eigenvalues of `P` span up to 16 orders of magnitude here, in no direction of the axes.
#[test]
fn nearly_uncontrollable_plants_are_rarely_rejected() {
    let (mut rng, mut rejected_count) = (Rng::new(14), 0);
    for trial in 0..150 {
        let n = 12 + trial % 7;
        let a = &Matrix::identity(n) + &(&rng.normal_matrix(n, n) * 0.01);
        let (plant, cost) = (Plant::new(a, rng.normal_matrix(n, 1)).unwrap(), Cost::identity(n, 1));
        let Ok(lqr) = solve_dare(&plant, &cost) else {
            rejected_count += 1;
            continue;
        };
        let (p, k) = crate::oracle::refine(&plant, &cost, lqr.gain());
        let error =
            (lqr.gain().distance(&k) / k.norm()).max(lqr.cost_to_go().distance(&p) / p.norm());
        assert!(error < 1e-3, "trial {trial}: the solution is off by {error:e}");
    }
    assert!(rejected_count <= 2, "{rejected_count}");
}
