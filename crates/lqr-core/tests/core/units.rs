//! Results do not depend on units from 10⁻⁹ to 10⁹, or on weights 20 orders of magnitude apart.

use lqr_core::*;

use crate::families::*;
use crate::oracle;

/// The largest error of an entry, relative to the diagonal of `expected`.
fn compute_scaled_error(actual: &Matrix, expected: &Matrix) -> f64 {
    let scales: Vec<f64> = (0..expected.rows()).map(|i| expected[(i, i)].powf(-0.5)).collect();
    let error = scale(&scales, &(actual - expected), &scales);
    assert!(error.is_finite());
    error.max_abs()
}

#[test]
fn riccati_solutions_match_extended_precision() {
    let rng = &mut Rng::new(1);
    for trial in 0..2000 {
        let plant_family = trial % PLANT_FAMILY_COUNT;
        let cost_family = trial / PLANT_FAMILY_COUNT % COST_FAMILY_COUNT;
        let n = 1 + rng.uniform_index(10);
        let m = (n.div_ceil(4) + rng.uniform_index(2)).min(n);
        let (plant, cost) =
            (sample_plant(plant_family, n, m, rng), sample_cost(cost_family, n, m, rng));
        let (x_units, u_units) = (sample_scales(n, 9.0, rng), sample_scales(m, 9.0, rng));
        let (plant, cost) = change_units(&plant, &cost, &x_units, &u_units);
        let result = solve_dare(&plant, &cost);
        // One output cannot observe two parallel chains of integrators.
        if (plant_family, cost_family) == (3, 3) && m > 1 {
            assert_eq!(result, Err(RiccatiError::NotDetectable), "trial {trial}");
            continue;
        }
        let lqr = result.unwrap_or_else(|error| panic!("trial {trial}: {error}"));
        let (p, k) = oracle::refine(&plant, &cost, lqr.gain());
        // The slowest pole limits the accuracy of any solver in double precision.
        let tolerance = 1e-8_f64.max(1e-14 / (1.0 - plant.closed_loop(&k).spectral_radius()));
        let error = compute_scaled_error(lqr.cost_to_go(), &p);
        assert!(error < tolerance, "trial {trial}: P is off by {error:e}");
        // The gain's error, by the extra cost of a step relative to P.
        let gain_error = lqr.gain() - &k;
        let extra_cost = &gain_error.transpose() * &(lqr.input_hessian() * &gain_error);
        assert!(compute_scaled_error(&(&p + &extra_cost), &p) < 1e-12, "trial {trial}");
    }
}

#[test]
fn inputs_that_share_one_heavily_weighted_state_get_the_optimal_split() {
    let rng = &mut Rng::new(5);
    for trial in 0..200 {
        let (n, m, decades) = (1 + trial % 8, 2 + trial % 3, [8, 14, 20][trial / 24 % 3]);
        let plant = sample_plant(0, n, m, rng);
        let q =
            Matrix::from_fn(
                n,
                n,
                |i, j| if i + j == 0 { 10f64.powi(decades) } else { f64::from(i == j) },
            );
        let (x_units, u_units) = (sample_scales(n, 9.0, rng), sample_scales(m, 9.0, rng));
        let cost = Cost::new(q, Matrix::identity(m)).unwrap();
        let (scaled_plant, scaled_cost) = change_units(&plant, &cost, &x_units, &u_units);
        let lqr = solve_dare(&scaled_plant, &scaled_cost)
            .unwrap_or_else(|error| panic!("trial {trial}: {error}"));
        let gain = scale(&u_units, lqr.gain(), &invert_scales(&x_units));
        let error = gain.distance(&oracle::refine(&plant, &cost, &gain).1) / gain.norm();
        assert!(error < 1e-8, "trial {trial}: K is off by {error:e}");
    }
}

#[test]
fn unobservable_unstable_modes_are_mirrored() {
    let rng = &mut Rng::new(2);
    for n in (0..120).map(|trial| 1 + trial % 8) {
        let plant = sample_plant(0, n, n.div_ceil(3), rng);
        let (m, open_loop) = (plant.inputs(), plant.a().eigenvalues());
        let cost = Cost::new(Matrix::zeros(n, n), Matrix::identity(m)).unwrap();
        let (x_units, u_units) = (sample_scales(n, 9.0, rng), sample_scales(m, 9.0, rng));
        let (plant, cost) = change_units(&plant, &cost, &x_units, &u_units);
        let poles = plant.closed_loop(solve_dare(&plant, &cost).unwrap().gain()).eigenvalues();
        let mut expected: Vec<f64> =
            open_loop.iter().map(|pole| pole.norm().min(1.0 / pole.norm())).collect();
        expected.sort_by(|a, b| b.total_cmp(a));
        for (pole, expected) in poles.iter().zip(expected) {
            assert!((pole.norm() - expected).abs() < 1e-7, "{pole} for {expected}");
        }
    }
}

#[test]
fn hidden_marginal_modes_are_rejected() {
    let rng = &mut Rng::new(3);
    for trial in 0..300 {
        // A Jordan block at 1, or a rotation, that the other states do not depend on.
        let (size, n) = (1 + trial % 5, 2 + trial % 5 + trial % 3);
        let mut a = Matrix::from_fn(n, n, |i, j| {
            if j < size { f64::from(i == j || i + 1 == j) } else { 0.3 * rng.normal() }
        });
        if size == 2 && trial % 2 == 0 {
            let (sin, cos) = 0.7_f64.sin_cos();
            a.set_block(0, 0, &[[cos, -sin], [sin, cos]].into());
        }
        let mixing = if trial % 7 == 0 { 0.0 } else { 0.2 };
        let basis = &(&rng.normal_matrix(n, n) * mixing) + &Matrix::identity(n);
        let mut inverse = basis.clone();
        Inverse::new(n).invert(&mut inverse).unwrap();
        let a = &basis * &(&a * &inverse);
        let c = &Matrix::from_fn(1, n, |_, j| f64::from(j >= size) * rng.normal()) * &inverse;
        let (x_units, u_units) = (sample_scales(n, 9.0, rng), sample_scales(2, 9.0, rng));

        let plant = Plant::new(&a, rng.normal_matrix(n, 2)).unwrap();
        let cost = Cost::new(&c.transpose() * &c, Matrix::identity(2)).unwrap();
        let (plant, cost) = change_units(&plant, &cost, &x_units, &u_units);
        assert_eq!(solve_dare(&plant, &cost), Err(RiccatiError::NotDetectable), "trial {trial}");
        assert!(is_stabilizable(&plant) && !is_detectable(&plant, &cost), "trial {trial}");

        let dual = Plant::new(a.transpose(), c.transpose()).unwrap();
        let (dual, cost) = change_units(&dual, &Cost::identity(n, 1), &x_units, &u_units[..1]);
        let result = solve_dare(&dual, &cost);
        assert!(
            matches!(result, Err(RiccatiError::NotStabilizable { .. })),
            "trial {trial}: {result:?}"
        );
        assert!(!is_stabilizable(&dual) && is_detectable(&dual, &cost), "trial {trial}");
    }
}

#[test]
fn a_slow_uncontrollable_chain_is_stabilizable() {
    let a = Matrix::from_fn(6, 6, |i, j| 0.9995 * f64::from(i == j) + 1e-3 * f64::from(i + 1 == j));
    let plant = Plant::new(a, Matrix::from_fn(6, 1, |i, _| f64::from(i == 0))).unwrap();
    assert!(is_stabilizable(&plant) && solve_dare(&plant, &Cost::identity(6, 1)).is_ok());
}

#[test]
fn lyapunov_solutions_poles_and_discretization_change_with_units() {
    let rng = &mut Rng::new(4);
    for trial in 0..400 {
        let n = 1 + trial / 4 % 20;
        let (plant, cost) = (sample_plant(trial % 2, n, 1, rng), Cost::identity(n, 1));
        let (x_units, u_units) = (sample_scales(n, 9.0, rng), sample_scales(1, 9.0, rng));
        let (scaled, inverse) =
            (change_units(&plant, &cost, &x_units, &u_units).0, invert_scales(&x_units));

        let poles = scaled.a().eigenvalues();
        for expected in plant.a().eigenvalues() {
            assert!(poles.iter().any(|pole| (pole - expected).norm() < 1e-10), "trial {trial}");
        }

        let damping = 0.9 / plant.a().spectral_radius().max(0.9);
        let noise = Matrix::diagonal(&sample_scales(n, 10.0, rng));
        let expected = solve_lyapunov(&(plant.a() * damping), &noise).unwrap();
        let actual =
            solve_lyapunov(&(scaled.a() * damping), &scale(&inverse, &noise, &inverse)).unwrap();
        let error = compute_scaled_error(&scale(&x_units, &actual, &x_units), &expected);
        assert!(error < 1e-10, "trial {trial}: {error:e}");

        let expected = zero_order_hold(&plant, 0.5).unwrap();
        let actual = zero_order_hold(&scaled, 0.5).unwrap();
        let actual = change_units(&actual, &cost, &inverse, &invert_scales(&u_units)).0;
        assert!(actual.distance(&expected) < 1e-12, "trial {trial}");
    }
}
