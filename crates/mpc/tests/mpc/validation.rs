//! Invalid arguments get an error that names them, and change nothing.

use lqr_core::{Cost, Limits, Matrix, Plant};
use mpc::{Constraint, Mpc, MpcError, Term, Terminal};

use crate::random_case::Case;

#[track_caller]
fn assert_names<T>(result: Result<T, MpcError>, name: &str) {
    let message = result.err().expect(name).to_string();
    assert!(message.contains(name), "expected {name} in: {message}");
}

#[test]
fn invalid_configurations_are_rejected() {
    let cart = || Case::cart(10).builder();
    let unstabilizable = Plant::new([[2.0]], [[0.0]]).unwrap();
    let wide = Plant::new(&Matrix::identity(100) * 0.5, Matrix::zeros(100, 1)).unwrap();
    for (builder, name) in [
        (cart().horizon(0), "horizon"),
        (cart().horizon(usize::MAX), "horizon"),
        (cart().budget(0), "budget"),
        (cart().episode(0), "episode"),
        (cart().move_blocks(&[]), "move_blocks"),
        (cart().move_blocks(&[2, 0]), "move_blocks"),
        (cart().move_blocks(&[6, 5]), "move_blocks"),
        (cart().move_blocks(&[usize::MAX; 2]), "move_blocks"),
        (cart().control_horizon(0), "control_horizon"),
        (cart().control_horizon(11), "control_horizon"),
        (cart().control_horizon(2).move_blocks(&[2]), "control_horizon"),
        (cart().limits(&Limits::free(3, 1)), "limits"),
        (cart().soft_states(Some(-1.0)), "penalty"),
        (cart().terminal(Terminal::Weight(Matrix::diagonal(&[1.0, -1.0]))), "terminal"),
        (cart().targets(&[f64::NAN, 0.0], &[0.0]), "x_ref"),
        (cart().operating_point(&[0.0; 2], &[]), "operating_point"),
        (cart().affine(&[1e200, 0.0]), "affine"),
        (cart().move_weight([[-1.0]]), "move_weight"),
        (cart().move_limits(&[0.1..=0.2]), "move_limits"),
        (cart().move_limits(&[f64::NAN..=0.2]), "move_limits"),
        (cart().move_limits(&[]), "move_limits"),
        (cart().dead_times(&[usize::MAX]), "dead_time"),
        (cart().dead_times(&[10]), "longest dead time"),
        (cart().dead_times(&[]), "dead_time"),
        (cart().constraint(Constraint::output(&[1.0], 0.0..=1.0)), "on_state"),
        (cart().constraint(Constraint::terminal(&[1.0, 0.0], 2.0..=1.0)), "range"),
        (cart().term(Term::absolute(&[0.0; 2], &[1.0], 0.0)), "weight"),
        (Mpc::builder(&unstabilizable, &Cost::identity(1, 1)), "stabilizable"),
        (Mpc::builder(&unstabilizable, &Cost::identity(2, 1)), "shape"),
        (Mpc::builder(&wide, &Cost::identity(100, 1)).horizon(100_000), "memory"),
    ] {
        assert_names(builder.build(), name);
    }
}

#[test]
fn a_rejected_change_leaves_the_controller_unchanged() {
    let mut mpc = Case { terminal: Terminal::Riccati, ..Case::cart(10) }.build();
    let mut reference = mpc.clone();
    let unstabilizable = Plant::new(Matrix::diagonal(&[2.0, 0.5]), [[0.0], [1.0]]).unwrap();
    assert_names(mpc.set_model(&unstabilizable), "terminal");
    assert_names(mpc.set_model(&Plant::zeros(3, 1)), "shape");
    assert_names(mpc.set_cost(&Cost::new(Matrix::zeros(2, 2), [[0.0]]).unwrap()), "terminal");
    assert_names(mpc.set_move_weight(&Matrix::identity(1)), "move_weight");
    assert_names(mpc.set_terminal_weight(&Matrix::diagonal(&[-1.0, 1.0])), "terminal");
    assert_names(mpc.set_targets(&[1.0, 0.0], &[f64::INFINITY]), "u_ref");
    assert_names(mpc.set_move_limits(&[-1.0..=1.0]), "move_limits");
    assert_names(mpc.set_constraint(0, 0.0..=1.0), "index");
    assert_names(mpc.set_horizon(11), "horizon");
    assert_names(mpc.set_stage_affine(10, &[0.0; 2]), "stage");
    assert_names(mpc.step(&[f64::NAN, 0.0]), "state");
    assert_eq!(
        mpc.step(&[0.1, 0.0]).unwrap().input(),
        reference.step(&[0.1, 0.0]).unwrap().input()
    );
}

#[test]
fn setters_keep_the_horizon_above_the_dead_times() {
    let case = Case::cart(10);
    let (plant, cost) = (&case.stages[0].plant, &case.stages[0].cost);
    let builder = Mpc::builder(plant, cost).horizon(10).dead_times(&[3]);
    let speed_bound = Constraint::output(&[0.0, 1.0], -1.0..=1.0);
    let mut constrained = builder.clone().constraint(speed_bound).build().unwrap();
    assert_names(constrained.set_horizon(3), "longest dead time");
    constrained.set_horizon(4).unwrap();
    // The Riccati terminal weight covers the dead time, and a given one does not.
    let mut unconstrained = builder.build().unwrap();
    unconstrained.set_horizon(3).unwrap();
    assert_names(unconstrained.set_terminal_weight(&Matrix::identity(2)), "longest dead time");
    unconstrained.set_horizon(4).unwrap();
    unconstrained.set_terminal_weight(&Matrix::identity(2)).unwrap();
    assert_names(unconstrained.set_horizon(3), "longest dead time");
}
