//! Values that release `aa68a23` serialized with `serde_json` open, and their contents are in use.
//!
//! The controllers ran on `y' = 0.9 y + 3 − 0.025 u`, and the prior on `x' = 0.8 x + b u + w` with
//! `b` near −1.

use adaptive::{Adaptive, Cost, LearnedPrior, OutputController, OutputStatus, Polytope};

/// The squared tracking error of 30 samples, after the target steps from 20 to 18.
fn measure_step_cost(controller: &mut OutputController) -> f64 {
    let mut output = 20.0009;
    let mut cost = 0.0;
    for _ in 0..30 {
        output = 0.9 * output + 3.0 - 0.025 * controller.step(&[output], &[18.0]).input[0];
        cost += (output - 18.0_f64).powi(2);
    }
    cost
}

#[test]
fn output_controller_keeps_its_learned_model() {
    let text = include_str!("aa68a23/output-controller-learned.json");
    let mut restored: OutputController = serde_json::from_str(text).unwrap();
    assert_eq!(restored.input(), [39.992219258864594]);

    let limits = Polytope::boxed(&[0.0..=100.0]).unwrap();
    let builder = OutputController::builder([[1.0]], &limits).move_weight([[0.002]]);
    let mut untrained = builder.first_input(restored.input()).build().unwrap();
    let release_cost = 2.268;
    assert!(measure_step_cost(&mut restored) < 1.5 * release_cost);
    assert!(measure_step_cost(&mut untrained) > 3.0 * release_cost);
}

#[test]
fn output_controller_resumes_probing_within_its_constraints() {
    let text = include_str!("aa68a23/output-controller-probing.json");
    let mut restored: OutputController = serde_json::from_str(text).unwrap();
    assert_eq!(restored.input(), [20.0]);

    let mut output = 28.645;
    assert_eq!(restored.step(&[output], &[22.0]).status, OutputStatus::Probing);
    for _ in 0..300 {
        output = 0.9 * output + 3.0 - 0.025 * restored.input()[0];
        assert!((0.0..=100.0).contains(&restored.step(&[output], &[22.0]).input[0]));
    }
    assert!((output - 22.0).abs() < 0.1, "{output}");
}

#[test]
fn learned_prior_initializes_the_model() {
    let prior: LearnedPrior =
        serde_json::from_str(include_str!("aa68a23/learned-prior.json")).unwrap();
    assert_eq!((prior.episodes(), prior.fixed_steps()), (8, Some(400)));
    assert_eq!(prior.noise()[(0, 0)], 0.00938922577078422);
    assert_eq!(prior.belief().mean()[(0, 1)], -0.5762940606360053);

    // With `b < 0`, feedback on a positive state is a positive input, from the first step.
    let cost = Cost::new([[1.0]], [[0.1]]).unwrap();
    let mut controller = Adaptive::builder(&cost).prior(&prior).build().unwrap();
    let input = controller.step(&[1.0]).input[0];
    assert!((0.4..1.2).contains(&input), "{input}");
}
