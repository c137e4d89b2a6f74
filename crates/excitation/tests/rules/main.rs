//! The perturbation rules against their definitions and guarantees.

use excitation::{Perturbation, Rule, excitation_level};
use lqr_core::{Exciter, Matrix, Polytope, Rng, vector};

const RULES: [Rule; 3] = [Rule::Printed, Rule::Alternating, Rule::Tightened];

fn apply_rule(
    rule: Rule,
    states: usize,
    set: &Polytope,
    amplitude: f64,
    planned: &Matrix,
) -> Matrix {
    let mut perturbation = Perturbation::new(rule, states, set, amplitude).unwrap();
    let mut inputs = planned.clone();
    (0..inputs.cols()).for_each(|t| perturbation.excite(inputs.col_mut(t)));
    inputs
}

#[test]
fn the_printed_rule_agrees_with_a_normal_recomputed_at_each_step() {
    let mut rng = Rng::new(1);
    for (n, m) in [(1, 1), (2, 1), (2, 2), (4, 3)] {
        let (q, planned) = ((n + 1) * m, rng.normal_matrix(m, 300));
        let inputs = apply_rule(Rule::Printed, n, &Polytope::free(m), 0.1, &planned);
        for t in q + n..300 {
            let earlier = Matrix::from_fn(q, q - 1, |i, k| inputs[(i % m, t - n - 1 - k + i / m)]);
            let vectors = (&earlier * &earlier.transpose()).symmetric_eigen().1;
            let (past, direction) = vectors.col(0).split_at(q - m);
            let side = vector::dot(direction, planned.col(t))
                + (0..q - m).map(|i| past[i] * inputs[(i % m, t - n + i / m)]).sum::<f64>();
            let mut expected = planned.col(t).to_vec();
            vector::add_scaled(
                &mut expected,
                0.1 * side.signum() / vector::norm(direction),
                direction,
            );
            assert!(vector::distance(inputs.col(t), &expected) < 1e-8, "{n} states, step {t}");
        }
    }
}

#[test]
fn the_printed_rule_can_fall_far_below_the_level_that_the_paper_claims() {
    let planned = Matrix::from([[0.0, -1.1, -1.0, -0.09, 0.0, 1.0]]);
    let inputs = apply_rule(Rule::Printed, 1, &Polytope::free(1), 0.1, &planned);
    assert!(inputs.distance(&Matrix::from([[0.0, -1.0, -1.0, 0.01, 0.1, 1.1]])) < 1e-12);
    let level = excitation_level(&Matrix::from([[0.01, 0.1, 1.1]]), 2, 2).unwrap();
    assert!((level / 8.13e-7 - 1.0).abs() < 0.01, "{level:e}");
}

#[test]
fn alternating_impulses_reach_twice_the_level_around_any_constant_input() {
    for (n, m) in [(1, 1), (2, 2), (5, 3)] {
        let planned = Matrix::from_fn(m, 200, |i, _| 0.7 - i as f64);
        let inputs = apply_rule(Rule::Alternating, n, &Polytope::free(m), 0.1, &planned);
        let level = excitation_level(&inputs, n + 1, 2 * (n + 1) * m).unwrap();
        assert!((level - 0.02).abs() < 1e-9, "{level}");
    }
}

#[test]
fn the_default_rule_stays_in_random_polytopes_and_still_excites() {
    let mut rng = Rng::new(2);
    for m in (1..=4).cycle().take(40) {
        let boxed = Polytope::boxed(&vec![-0.3..=0.7; m]).unwrap();
        let set = boxed.with_rows(rng.normal_matrix(5, m), &[0.2; 5]).unwrap();
        let amplitude = rng.between(0.1, 1.0) * Perturbation::find_max_amplitude(&set, 1.0);
        let mut planned = &rng.normal_matrix(m, 100) * 3.0;
        (planned[(0, 7)], planned[(0, 8)], planned[(0, 9)]) = (f64::NAN, f64::INFINITY, 1e300);
        let inputs = apply_rule(Rule::default(), 2, &set, amplitude, &planned);
        (0..100)
            .for_each(|t| assert!(set.violation(inputs.col(t)) < 1e-12, "{m} inputs, step {t}"));

        let saturated = Matrix::from_fn(m, 100, |_, _| 5.0);
        let inputs = apply_rule(Rule::default(), 2, &set, amplitude, &saturated);
        assert!(excitation_level(&inputs, 3, 6 * m).unwrap() > 1.999 * amplitude * amplitude);
    }
}

#[test]
fn an_amplitude_that_does_not_fit_is_refused() {
    let set = Polytope::boxed(&[0.0..=0.5, -9.0..=9.0]).unwrap();
    assert!((Perturbation::find_max_amplitude(&set, 1.0) - 0.25).abs() < 1e-12);
    for amplitude in [0.26, -1.0, f64::NAN] {
        let error = Perturbation::new(Rule::Tightened, 2, &set, amplitude).unwrap_err();
        assert_eq!(error.name(), Some("amplitude"));
    }
}

#[test]
fn the_level_is_that_of_the_worst_window() {
    let signal = Rng::new(3).normal_matrix(2, 200);
    let least = |t: usize| {
        let columns = Matrix::from_fn(4, 9, |i, k| signal[(i % 2, t + k + i / 2)]);
        (&columns * &columns.transpose()).symmetric_eigen().0[0]
    };
    let expected = (0..=190).map(least).fold(f64::INFINITY, f64::min);
    assert!((excitation_level(&signal, 2, 9).unwrap() - expected).abs() < 1e-10);
    assert_eq!(excitation_level(&signal, 2, 3), Ok(0.0));
    assert_eq!(excitation_level(&signal, 2, 200).unwrap_err().name(), Some("window"));
}

#[test]
fn steps_allocate_nothing_and_a_restart_repeats_them() {
    let set = Polytope::free(2).with_rows([[1.0, 1.0]], &[0.5]).unwrap();
    for rule in RULES {
        let mut perturbation = Perturbation::new(rule, 3, &set, 0.1).unwrap();
        let mut runs = [[[0.3, 0.4]; 37]; 2];
        let counted = allocation_counter::measure(|| {
            for run in &mut runs {
                run.iter_mut().for_each(|input| perturbation.excite(input));
                perturbation.restart();
            }
        });
        assert_eq!((counted.count_total, runs[0]), (0, runs[1]));
    }
}
