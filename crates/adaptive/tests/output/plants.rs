//! Nonlinear processes of many kinds, speeds, units and noise levels, each with a fault.

use crate::rig::Rig;

pub const DEFAULT_RIG: Rig = Rig {
    name: "",
    derivative: &|_, _, _| [0.0; 4],
    initial_state: [0.0; 4],
    period: 1.0,
    substep_count: 1,
    dead_times: [0, 0],
    input_limits: [0.0, 1.0],
    target_ranges: &[],
    target_interval: 60,
    noise: 0.0,
    resolution: 0.0,
    move_weight: 0.0,
    is_reverse_acting: false,
};

pub fn select_parameter(is_faulty: bool, nominal: f64, faulty: f64) -> f64 {
    if is_faulty { faulty } else { nominal }
}

fn compute_clamped_sqrt(level: f64) -> f64 {
    level.max(0.0).sqrt()
}

pub const PLANTS: [Rig; 16] = [
    Rig {
        name: "fan motor (fast)",
        // Speed in rad/s and current; the load doubles.
        derivative: &|x, u, is_faulty| {
            let load = select_parameter(is_faulty, 1e-6, 2e-6) * x[0] * x[0].abs()
                + 0.004 * (x[0] / 5.0).tanh();
            [(0.05 * x[1] - load) / 4e-5, (u[0] - 1.2 * x[1] - 0.05 * x[0]) / 4e-3, 0.0, 0.0]
        },
        period: 0.01,
        substep_count: 3,
        input_limits: [-24.0, 24.0],
        target_ranges: &[[-250.0, 250.0]],
        target_interval: 40,
        noise: 1.0,
        move_weight: 5.0,
        ..DEFAULT_RIG
    },
    Rig {
        name: "flow valve (fast)",
        // An equal-percentage valve, in m³/s, that settles within a step; the supply drops.
        derivative: &|x, u, is_faulty| {
            let flow = select_parameter(is_faulty, 4e-3, 2.8e-3) * 12_f64.powf(u[0] / 100.0 - 1.0);
            [(flow - x[0]) / 0.6, 0.0, 0.0, 0.0]
        },
        substep_count: 2,
        input_limits: [0.0, 100.0],
        target_ranges: &[[6e-4, 2.2e-3]],
        target_interval: 30,
        noise: 1e-5,
        move_weight: 5e-10,
        ..DEFAULT_RIG
    },
    Rig {
        name: "pendulum (oscillatory)",
        // Almost no friction and no noise; its mass rises.
        derivative: &|x, u, is_faulty| {
            let torque = select_parameter(is_faulty, 3.0, 2.2) * u[0];
            [x[1], torque - 15.0 * x[0].sin() - 0.05 * x[1], 0.0, 0.0]
        },
        period: 0.05,
        input_limits: [-4.0, 4.0],
        target_ranges: &[[-0.5, 0.5]],
        move_weight: 0.01,
        ..DEFAULT_RIG
    },
    Rig {
        name: "elastic drive (oscillatory)",
        // Load speed, twist of a stiffening shaft and motor speed; the load's inertia grows.
        derivative: &|x, u, is_faulty| {
            let shaft = 40.0 * x[1] + 400.0 * x[1].powi(3) + 0.03 * (x[2] - x[0]);
            let load = (shaft - 0.1 * x[0]) / select_parameter(is_faulty, 0.1, 0.16);
            [load, x[2] - x[0], (u[0] - shaft - 0.05 * x[2]) / 0.1, 0.0]
        },
        period: 0.025,
        substep_count: 2,
        input_limits: [-10.0, 10.0],
        target_ranges: &[[-8.0, 8.0]],
        noise: 0.03,
        move_weight: 0.1,
        ..DEFAULT_RIG
    },
    Rig {
        name: "surge tank (integrating)",
        // A widening tank, in mm, with a slow pump and a constant outflow that rises.
        derivative: &|x, u, is_faulty| {
            let net = x[1] - select_parameter(is_faulty, 30.0, 45.0) * (x[0] / 20.0).tanh();
            [net / (2.0 + x[0] / 400.0), (u[0] - x[1]) / 3.0, 0.0, 0.0]
        },
        initial_state: [700.0, 0.0, 0.0, 0.0],
        dead_times: [1, 1],
        input_limits: [0.0, 100.0],
        target_ranges: &[[600.0, 900.0]],
        target_interval: 80,
        noise: 3.0,
        move_weight: 2.0,
        ..DEFAULT_RIG
    },
    Rig {
        name: "ball on a beam (double integrator)",
        // Position in m, speed and the servo's angle; the beam gets a tilt offset.
        derivative: &|x, u, is_faulty| {
            let tilt = x[2] + select_parameter(is_faulty, 0.0, 0.03);
            [x[1], 7.0 * tilt.sin() - 0.05 * x[1], (u[0] - x[2]) / 0.08, 0.0]
        },
        period: 0.05,
        input_limits: [-0.25, 0.25],
        target_ranges: &[[-0.3, 0.3]],
        target_interval: 80,
        noise: 1e-3,
        move_weight: 1.0,
        ..DEFAULT_RIG
    },
    Rig {
        name: "heat exchanger (delayed)",
        // Fouling lowers the gain and lengthens the dead time.
        derivative: &|x, u, is_faulty| {
            let outlet_temperature =
                15.0 + select_parameter(is_faulty, 80.0, 64.0) * (1.0 - (-1.5 * u[0]).exp());
            [(x[1] - x[0]) / 3.0, (outlet_temperature - x[1]) / 8.0, 0.0, 0.0]
        },
        initial_state: [15.0, 15.0, 0.0, 0.0],
        dead_times: [6, 8],
        target_ranges: &[[35.0, 55.0]],
        target_interval: 80,
        noise: 0.15,
        move_weight: 300.0,
        ..DEFAULT_RIG
    },
    Rig {
        name: "belt dryer (long delay)",
        // Moisture falls with the burner's power in W; the feed's moisture rises.
        derivative: &|x, u, is_faulty| {
            [
                (select_parameter(is_faulty, 0.3, 0.35) * (-u[0] / 4e4).exp() - x[0]) / 6.0,
                0.0,
                0.0,
                0.0,
            ]
        },
        initial_state: [0.14, 0.0, 0.0, 0.0],
        dead_times: [17, 17],
        input_limits: [1e4, 5e4],
        target_ranges: &[[0.12, 0.18]],
        target_interval: 120,
        noise: 5e-4,
        move_weight: 1e-11,
        is_reverse_acting: true,
        ..DEFAULT_RIG
    },
    Rig {
        name: "boost converter (non-minimum phase)",
        // Voltage and current under a duty cycle; the load resistance falls.
        derivative: &|x, u, is_faulty| {
            let (off, load) = (1.0 - u[0], select_parameter(is_faulty, 10.0, 7.0));
            [(off * x[1] - x[0] / load) / 4e-4, (12.0 - off * x[0] - 0.05 * x[1]) / 1e-3, 0.0, 0.0]
        },
        initial_state: [20.0, 3.3, 0.0, 0.0],
        period: 4e-4,
        input_limits: [0.1, 0.7],
        target_ranges: &[[17.0, 26.0]],
        noise: 0.05,
        move_weight: 100.0,
        ..DEFAULT_RIG
    },
    Rig {
        name: "drum level (non-minimum phase)",
        // Cold feed water first shrinks the level, which then integrates; more steam is drawn.
        derivative: &|x, u, is_faulty| {
            let net =
                0.02 * (u[0] * (1.0 + 0.004 * u[0]) - select_parameter(is_faulty, 50.0, 58.0));
            let shrink = (net - x[1]) / 5.0;
            [net - 9.0 * shrink, shrink, 0.0, 0.0]
        },
        input_limits: [10.0, 80.0],
        target_ranges: &[[-4.0, 4.0]],
        target_interval: 100,
        noise: 0.05,
        move_weight: 0.01,
        ..DEFAULT_RIG
    },
    Rig {
        name: "four tanks (non-minimum phase)",
        derivative: &|x, u, is_faulty| compute_tank_derivative(x, u, [0.43, 0.34], is_faulty),
        initial_state: [12.6, 13.0, 4.8, 4.9],
        period: 10.0,
        input_limits: [1.0, 5.0],
        target_ranges: &[[11.0, 13.0], [11.5, 13.5]],
        target_interval: 150,
        noise: 0.02,
        move_weight: 0.1,
        ..DEFAULT_RIG
    },
    Rig {
        name: "four tanks (coupled)",
        derivative: &|x, u, is_faulty| compute_tank_derivative(x, u, [0.7, 0.6], is_faulty),
        initial_state: [12.4, 12.7, 1.8, 1.4],
        period: 5.0,
        input_limits: [0.0, 8.0],
        target_ranges: &[[10.0, 14.0], [10.0, 14.0]],
        noise: 0.05,
        move_weight: 0.1,
        ..DEFAULT_RIG
    },
    Rig {
        name: "two-zone oven (coupled, coarse sensors)",
        // Two probes and two radiating elements, one of which loses gain.
        derivative: &|x, u, is_faulty| {
            let loss = |t: f64| (t - 20.0) / 40.0 + 4e-11 * ((t + 273.0).powi(4) - 293_f64.powi(4));
            let exchange = (x[2] - x[3]) / 90.0;
            let first = select_parameter(is_faulty, 0.1, 0.075) * u[0] - loss(x[2]) - exchange;
            [
                (x[2] - x[0]) / 150.0,
                (x[3] - x[1]) / 200.0,
                first,
                0.07 * u[1] - loss(x[3]) + exchange,
            ]
        },
        initial_state: [20.0; 4],
        period: 10.0,
        input_limits: [0.0, 100.0],
        target_ranges: &[[110.0, 135.0], [100.0, 120.0]],
        noise: 0.2,
        resolution: 1.0,
        move_weight: 0.1,
        ..DEFAULT_RIG
    },
    Rig {
        name: "stirred reactor (exothermic)",
        // Concentration and temperature under a jacket in K; the feed warms.
        derivative: &|x, u, is_faulty| {
            let rate = 7.2e10 * (-8750.0 / x[1]).exp() * x[0];
            let heat = select_parameter(is_faulty, 350.0, 352.0) - x[1]
                + 209.0 * rate
                + 2.09 * (u[0] - x[1]);
            [1.0 - x[0] - rate, heat, 0.0, 0.0]
        },
        initial_state: [0.9, 321.0, 0.0, 0.0],
        period: 0.2,
        substep_count: 4,
        input_limits: [292.0, 302.0],
        target_ranges: &[[0.86, 0.92]],
        target_interval: 40,
        noise: 5e-4,
        move_weight: 1e-5,
        is_reverse_acting: true,
        ..DEFAULT_RIG
    },
    Rig {
        name: "furnace (slow, noisy)",
        // A time constant of 200 steps; the heat loss rises.
        derivative: &|x, u, is_faulty| {
            let loss =
                select_parameter(is_faulty, 1.0, 1.25) * (x[0] - 300.0) * (1.0 + x[0] / 2000.0);
            [(x[1] - loss) / 280.0, (12.0 * u[0] - x[1]) / 15.0, 0.0, 0.0]
        },
        initial_state: [680.0, 500.0, 0.0, 0.0],
        input_limits: [0.0, 100.0],
        target_ranges: &[[660.0, 720.0]],
        target_interval: 150,
        noise: 1.0,
        move_weight: 0.5,
        ..DEFAULT_RIG
    },
    Rig {
        name: "neutralizer (gain varies sixfold)",
        // pH against the excess of base; the acid's flow rises.
        derivative: &|x, u, is_faulty| {
            let acidity = 7.0 + 1.2 * (x[1] / 0.04).asinh();
            [
                (acidity - x[0]) / 2.0,
                (u[0] - select_parameter(is_faulty, 0.45, 0.55) - x[1]) / 10.0,
                0.0,
                0.0,
            ]
        },
        initial_state: [4.0, -0.25, 0.0, 0.0],
        dead_times: [1, 1],
        target_ranges: &[[6.0, 10.0]],
        noise: 0.02,
        move_weight: 10.0,
        ..DEFAULT_RIG
    },
];

/// Johansson, "The quadruple-tank process" (2000), in cm. `split` of each pump's flow goes to its
/// own lower tank; the first pump's gain falls.
fn compute_tank_derivative(x: &[f64; 4], u: &[f64], split: [f64; 2], is_faulty: bool) -> [f64; 4] {
    let flows = [select_parameter(is_faulty, 3.2, 2.8) * u[0], 3.3 * u[1]];
    let outflows =
        [0, 1, 2, 3].map(|i| [0.071, 0.057][i % 2] * compute_clamped_sqrt(1962.0 * x[i]));
    [
        (split[0] * flows[0] + outflows[2] - outflows[0]) / 28.0,
        (split[1] * flows[1] + outflows[3] - outflows[1]) / 32.0,
        ((1.0 - split[1]) * flows[1] - outflows[2]) / 28.0,
        ((1.0 - split[0]) * flows[0] - outflows[3]) / 32.0,
    ]
}
