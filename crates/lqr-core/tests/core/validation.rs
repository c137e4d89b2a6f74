use lqr_core::*;

fn assert_message<T: std::fmt::Debug>(result: Result<T, ProblemError>, expected: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn errors_name_the_parameter() {
    assert_message(Plant::new([[1.0, 2.0]], [[1.0]]), "`a` has shape 1×2");
    assert_message(Plant::new([[1.0]], [[1.0], [2.0]]), "`b` has shape 2×1");
    assert_message(Plant::new(Matrix::zeros(0, 0), [[1.0]]), "`a` is empty");
    assert_message(Plant::new([[f64::NAN]], [[1.0]]), "`a` contains NaN");
    assert_message(Plant::new([[1.0]], [[1e200]]), "`b` contains 1e200");
    assert_message(Cost::new([[1.0, 0.5], [0.0, 1.0]], [[1.0]]), "`q` is not symmetric");
    assert_message(
        Cost::new([[1e12, 0.0], [0.0, -1.0]], [[1.0]]),
        "`q` is not positive semidefinite",
    );
    assert_message(Cost::new([[1.0]], [[-1e-30]]), "`r` is not positive semidefinite");
    assert_message(Cost::identity(1, 1).with_cross([[1.1]]), "`s` is too large");
    assert_message(Polytope::boxed(&[0.0..=1.0, 2.0..=1.0]), "entry 2");
    assert_message(Polytope::boxed(&[f64::NAN..=1.0]), "NaN");
    assert_message(GainSchedule::new(vec![(1, [[1.0]].into())]), "increase from 0");
}

#[test]
fn rounding_in_a_weight_is_accepted() {
    assert!(Cost::new([[0.1111111, 0.2222222], [0.2222223, 0.4444444]], [[1.0]]).is_ok());
    assert!(Cost::new([[1.0, 0.0], [0.0, -1e-18]], [[0.0]]).is_ok());
}

#[test]
fn projected_inputs_are_feasible_for_any_state() {
    let set = Polytope::boxed(&[0.5..=1.0]).unwrap();
    let gains = GainSchedule::new(vec![(0, [[-0.1]].into()), (1, [[2.0]].into())]).unwrap();
    let mut controller = InputProjection::new(FixedGain::new(gains), set);
    for (state, expected) in [(7.0, 0.7), (-0.4, 0.8), (-9.0, 1.0), (f64::NAN, 0.5)] {
        let mut input = [0.0];
        controller.act(&[state], &mut input);
        assert!((input[0] - expected).abs() < 1e-15);
    }
}

#[test]
fn a_lyapunov_equation_needs_a_symmetric_right_side() {
    let f = Matrix::diagonal(&[0.5, 0.5]);
    let error = solve_lyapunov(&f, &[[1.0, 0.5], [0.0, 1.0]].into()).unwrap_err();
    assert!(error.to_string().contains("`w` is not symmetric"), "{error}");
    assert!(solve_lyapunov(&f, &[[-1.0, 0.5], [0.5 + 1e-12, 0.0]].into()).is_ok());
}
