//! Output feedback against plants that differ from the model.

use lqr_core::{Cost, Limits, Matrix, Plant, Polytope};
use mpc::sysid::{Disturbances, KalmanFilter};
use mpc::{Constraint, Mpc, MpcError, OffsetFreeMpc};

/// `x' = 0.9x + 0.1u` around `(20, 50)`, with a dead time of 2, `y ≤ 23` and an output disturbance.
fn build_controller() -> OffsetFreeMpc {
    let plant = Plant::new([[0.9]], [[0.1]]).unwrap();
    let limits = Limits::free(1, 1).with_inputs(Polytope::boxed(&[0.0..=100.0]).unwrap()).unwrap();
    let mpc = Mpc::builder(&plant, &Cost::identity(1, 1))
        .limits(&limits)
        .operating_point(&[20.0], &[50.0])
        .dead_times(&[2])
        .constraint(Constraint::output(&[1.0], f64::NEG_INFINITY..=23.0).soft(None));
    let [on_state, on_output, noise] = [0.0, 1.0, 1.0].map(|entry| Matrix::from([[entry]]));
    let filter = KalmanFilter::builder(&plant, [[1.0]]).first_state(&[20.0]);
    let filter = filter.disturbances(Disturbances { on_state, on_output, noise }).build().unwrap();
    let controller = OffsetFreeMpc::new(mpc.build().unwrap(), filter).unwrap();
    controller.with_output_constraint(0, 0).unwrap()
}

#[test]
fn the_output_settles_on_its_set_point_or_its_bound_without_allocating() {
    for (set_point, expected) in [(22.0, 22.0), (25.0, 23.0)] {
        let mut controller = build_controller().with_output_targets(&[20.0], &[50.0]).unwrap();
        let (mut state, mut inputs) = (20.0, [50.0; 3]);
        let allocations = allocation_counter::measure(|| {
            controller.set_output_targets(&[set_point], &[50.0]).unwrap();
            for time in 0..800 {
                let output = if time == 30 { f64::NAN } else { state + 1.5 };
                inputs = [controller.step(&[output]).unwrap().input()[0], inputs[0], inputs[1]];
                state = 20.0 + 0.9 * (state - 20.0) + 0.12 * (inputs[2] - 50.0) - 0.2;
            }
        });
        assert!((state + 1.5 - expected).abs() < 1e-6, "{state}");
        assert_eq!(allocations.count_total, 0);
    }
}

#[test]
fn the_filter_predicts_with_the_applied_input_after_its_dead_time() {
    let (mut controller, mut state, mut inputs) = (build_controller(), 20.0, [50.0; 3]);
    for time in 0..20 {
        controller.step(&[state]).unwrap();
        assert!((controller.filter().state()[0] - state).abs() < 1e-10);
        inputs = [40.0 + f64::from(time), inputs[0], inputs[1]];
        controller.mpc_mut().set_previous_input(&inputs[..1]).unwrap();
        state = 20.0 + 0.9 * (state - 20.0) + 0.1 * (inputs[2] - 50.0);
    }
}

#[test]
fn invalid_arguments_are_errors() {
    fn assert_send(_: &impl Send) {}
    let mut controller = build_controller();
    assert_send(&controller);
    assert!(controller.step(&[1.0, 2.0]).is_err());
    let name = "with_output_targets";
    assert_eq!(
        controller.set_output_targets(&[1.0], &[0.0]),
        Err(MpcError::NotConfigured { name })
    );
    let error = controller.with_output_constraint(0, 1).unwrap_err();
    assert_eq!(error, MpcError::IndexOutOfRange { name: "output", index: 1, count: 1 });
}
