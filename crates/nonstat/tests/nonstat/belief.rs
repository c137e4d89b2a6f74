//! The belief that follows changes, and the estimators that forget.

use lqr_core::{Cholesky, Controller, Cost, Estimator, GainSchedule, Plant, Riccati, Rng};
use nonstat::{CertaintyEquivalent, ChangeBelief, ChangeKind, Role};
use sysid::{Forgetting, SlidingWindow};

const ROLES: [Role; 2] = [Role::Input(0), Role::Input(1)];

/// Feeds `steps` rows of `y = θ(t)ᵀz + w`.
fn feed_rows(
    belief: &mut ChangeBelief,
    steps: u64,
    rng: &mut Rng,
    theta: impl Fn(f64) -> [f64; 2],
) {
    for _ in 0..steps {
        let (z, [a, b]) = ([rng.normal(), rng.normal()], theta(belief.steps() as f64));
        belief.update(&z, &[a * z[0] + b * z[1] + 0.3 * rng.normal()]);
    }
}

#[test]
fn without_change_it_is_nearly_least_squares() {
    let (mut rng, mut square) = (Rng::new(1), 0.0);
    for _ in 0..40 {
        let mut belief = ChangeBelief::new(1, &ROLES).unwrap();
        feed_rows(&mut belief, 5000, &mut rng, |_| [1.0, -2.0]);
        let mean = &belief.belief().mean;
        square += ((mean[(0, 0)] - 1.0).powi(2) + (mean[(0, 1)] + 2.0).powi(2)) / 80.0;
    }
    assert!(square < 2.0 * 0.09 / 5000.0, "{square}");
}

#[test]
fn it_names_a_jump_and_follows_a_drift() {
    let (mut belief, mut rng) = (ChangeBelief::new(1, &ROLES).unwrap(), Rng::new(1));
    feed_rows(&mut belief, 2000, &mut rng, |t| [1.0, if t < 1500.0 { -2.0 } else { 1.0 }]);
    let [change] = belief.changes() else { panic!("{:?}", belief.changes()) };
    assert!(change.step.abs_diff(1500) <= 2 && change.kind == ChangeKind::Input(1), "{change:?}");
    let swing = |t: f64| [((t - 2000.0) / 1000.0).cos(), 1.0 + ((t - 2000.0) / 700.0).sin()];
    feed_rows(&mut belief, 10_000, &mut rng, swing);
    assert!((belief.belief().mean[(0, 1)] - swing(12_000.0)[1]).abs() < 0.15);
}

/// Intervals of exciting, collinear and zero rows, with occasional jumps.
fn stays_positive_definite(steps: u64) {
    let (mut belief, mut rng) = (ChangeBelief::new(1, &ROLES).unwrap(), Rng::new(1));
    let (mut factor, stretch) = (Cholesky::new(2), steps / 10);
    for step in 0..steps {
        let (first, gain) = (rng.sign(), if step / stretch < 5 { 1.0 } else { 2.0 });
        let z =
            [[first, rng.sign()], [first, 3.0 * first], [0.0; 2]][(step / stretch % 3) as usize];
        belief.update(&z, &[gain * z[0] - z[1] + rng.between(-0.1, 0.1)]);
        if step % 1000 == 999 {
            assert!(factor.factor(&belief.belief().column_covariance).is_ok(), "step {step}");
            assert!(belief.noise()[(0, 0)] > 0.0);
        }
    }
    assert!((belief.belief().mean[(0, 0)] - 2.0).abs() < 0.01);
}

#[test]
fn the_covariance_stays_positive_definite() {
    stays_positive_definite(2_000_000);
}

#[test]
#[ignore = "takes half a minute"]
fn the_covariance_stays_positive_definite_over_a_hundred_million_rows() {
    stays_positive_definite(100_000_000);
}

#[test]
fn exponential_forgetting_equals_weighted_least_squares() {
    let mut rng = Rng::new(1);
    let rows: Vec<[f64; 3]> = (0..1000).map(|_| [0; 3].map(|_| rng.normal())).collect();
    let check = |estimator: &mut dyn Estimator, weight: &dyn Fn(i32) -> f64| {
        rows.iter().for_each(|row| estimator.observe(&row[..1], &row[1..2], &row[2..]));
        let sum = |i: usize, j: usize| -> f64 {
            rows.iter().rev().zip(0..).map(|(row, age)| weight(age) * row[i] * row[j]).sum()
        };
        let determinant = sum(0, 0) * sum(1, 1) - sum(0, 1).powi(2);
        let b = (sum(0, 0) * sum(1, 2) - sum(0, 1) * sum(0, 2)) / determinant;
        assert!((estimator.estimate().b()[(0, 0)] - b).abs() < 1e-6);
    };
    check(&mut Forgetting::new(1, 1, 20.0).unwrap(), &|age| 0.95_f64.powi(age));
    check(&mut SlidingWindow::new(1, 1, 70).unwrap(), &|age| f64::from(age < 70));
    assert!(Forgetting::new(1, 1, f64::NAN).is_err() && SlidingWindow::new(1, 1, 0).is_err());
}

#[test]
fn forgetting_follows_a_reversed_input_without_allocating() {
    let (estimator, planner) = (Forgetting::new(1, 1, 200.0), Riccati::new(&Cost::identity(1, 1)));
    let known = GainSchedule::constant([[0.0]]).unwrap();
    let mut controller =
        CertaintyEquivalent::new(estimator.unwrap(), planner, 0.5, known, 1).unwrap();
    let plants = [1.0, -1.0].map(|b| Plant::new([[0.8]], [[b]]).unwrap());
    let (mut state, mut input, mut next, mut rng) = ([0.0], [0.0], [0.0], Rng::new(2));
    let counted = allocation_counter::measure(|| {
        for step in 0..4000 {
            controller.act(&state, &mut input);
            plants[step / 2000].step(&state, &input, &mut next);
            next[0] += rng.normal();
            controller.observe(&state, &input, &next);
            state = next;
        }
    });
    assert_eq!(counted.count_total, 0);
    assert!(controller.model().unwrap().distance(&plants[1]) < 0.3);
}
