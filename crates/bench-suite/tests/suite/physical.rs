//! The physical plants against their balance equations.

use bench_suite::{Instance, Machine, Physical};
use lqr_core::{Cost, Matrix, Plant, Rng, average_cost, solve_dare};

const MACHINES: [Machine; 6] = [
    Machine::CartPole,
    Machine::DcMotor,
    Machine::Tanks,
    Machine::Quadrotor,
    Machine::Building,
    Machine::Car,
];

/// The state after `steps` steps from rest, under a constant input.
fn simulate_step_response(machine: Machine, input: &[f64], steps: usize) -> Vec<f64> {
    let plant = machine.plant(0.0, 0.0).unwrap();
    (0..steps).fold(vec![0.0; plant.states()], |state, _| {
        let mut next = state.clone();
        plant.step(&state, input, &mut next);
        next
    })
}

#[test]
fn steady_states_are_those_of_the_balance_equations() {
    let assert_close = |actual: f64, expected: f64| {
        assert!((actual / expected - 1.0).abs() < 1e-6, "{actual}, {expected}")
    };
    // ω = kv / (k² + Rb)
    assert_close(
        0.1 * simulate_step_response(Machine::DcMotor, &[1.0], 500)[1],
        0.08 * 0.2 / (0.0064 + 1.2e-4),
    );
    // What is pumped in drains out: dq/dh = s√(g/2h).
    assert_close(
        1e-3 * simulate_step_response(Machine::Tanks, &[1.0, 0.0], 5000)[2],
        2e-6 / (4e-5 * (9.81f64 / 0.6).sqrt()),
    );
    // Thrust balances drag.
    assert_close(
        1e-2 * simulate_step_response(Machine::Quadrotor, &[1.0, 1.0], 2000)[4],
        0.2 / 0.3,
    );
    // The vent, in parallel with the wall's two resistances in series.
    assert_close(
        0.1 * simulate_step_response(Machine::Building, &[1.0, 1.0], 20_000)[0],
        100.0 / (20.0 + 250.0 * 30.0 / 280.0),
    );
    // r = Vδ / (L + KV²), with the understeer gradient K.
    let understeer = 1400.0 / 2.65 * (1.5 / 9e4 - 1.15 / 1.1e5);
    assert_close(
        5e-3 * simulate_step_response(Machine::Car, &[1.0], 500)[3],
        18.0 * 2e-3 / (2.65 + understeer * 324.0),
    );
    // Without friction the pole falls at the rate √((M + m)g / Ml); friction slows it a little.
    let rate = Machine::CartPole.plant(0.0, 0.0).unwrap().a().spectral_radius().ln() / 0.04;
    assert!((0.98..1.0).contains(&(rate / (1.2f64 * 9.81 / 0.6).sqrt())));
}

#[test]
fn baseline_gain_is_stabilizing_and_suboptimal_under_every_fault_and_drift() {
    for machine in MACHINES {
        let gain = machine.gain().unwrap();
        for k in 0..25 {
            let plant = machine.plant(f64::from(k / 5) / 4.0, f64::from(k % 5) / 4.0).unwrap();
            assert!(plant.closed_loop(&gain).spectral_radius() < 1.0, "{machine:?}, {k}");
        }
        let degraded = machine.plant(1.0, 1.0).unwrap();
        let (cost, noise) = (
            Cost::identity(degraded.states(), degraded.inputs()),
            Matrix::identity(degraded.states()),
        );
        let best = solve_dare(&degraded, &cost).unwrap().cost_to_go().trace();
        let ratio = average_cost(&degraded, &cost, &gain, &noise).unwrap() / best;
        assert!(ratio > 1.05, "{machine:?}: {ratio}");
    }
}

#[test]
fn fault_occurs_at_its_step_during_a_drift() {
    for (drift, steps) in [(0.0, 1000), (1.0, 1000), (1.0, 4)] {
        let physical = Physical { machine: Machine::Car, fault: 1.0, fault_at: 0.5, drift };
        let (path, mut plant) =
            (physical.draw(steps, &mut Rng::new(0)).unwrap(), Plant::zeros(4, 1));
        for step in 0..steps {
            path.write_model_at(step, &mut plant);
            let expected = Machine::Car
                .plant(f64::from(2 * step >= steps), drift * step as f64 / steps as f64);
            assert!(plant.distance(&expected.unwrap()) < 1e-3, "step {step} of {steps}");
        }
    }
    assert_eq!(Machine::Car.plant(1.5, 0.0).unwrap_err().name(), Some("fault"));
}
