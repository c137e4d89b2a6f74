//! Random processes of six kinds, each with a nonlinear gain and a fault of gain and load.

use lqr_core::Rng;

use crate::plants::{DEFAULT_RIG, select_parameter};
use crate::rig::{Rig, State};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Lag,
    Oscillator,
    Integrator,
    DoubleIntegrator,
    InverseResponse,
    ThreeLags,
}
use Kind::*;

/// Each kind, with the range of its time constant in steps.
const KINDS: [(Kind, &str, f64, f64); 6] = [
    (Lag, "one lag", 0.7, 80.0),
    (Oscillator, "oscillatory", 1.0, 12.0),
    (Integrator, "integrating", 3.0, 60.0),
    (DoubleIntegrator, "double integrator", 4.0, 20.0),
    (InverseResponse, "non-minimum phase", 2.0, 20.0),
    (ThreeLags, "three lags", 1.0, 10.0),
];

/// The kind cycles with `index`. Half have dead time, and half an input that cannot be negative.
pub fn generate_plant(index: usize) -> Rig {
    let (mut rng, (kind, name, min_time_constant, max_time_constant)) =
        (Rng::new(index as u64), KINDS[index % 6]);
    let (is_delayed, is_one_sided) =
        (rng.uniform_index(2) == 0, rng.uniform_index(2) == 0 && kind != DoubleIntegrator);
    let (is_noisy, has_inertia) =
        (rng.uniform_index(4) > 0, matches!(kind, Oscillator | DoubleIntegrator));
    let mut sample_log_uniform = |low: f64, high: f64| rng.between(low.ln(), high.ln()).exp();
    let time = sample_log_uniform(min_time_constant, max_time_constant);
    let actuator_time_constant =
        (time * sample_log_uniform(0.05, 0.8) * if has_inertia { 0.4 } else { 1.0 }).max(0.3);
    let delay = if has_inertia {
        time * sample_log_uniform(0.05, 0.4)
    } else {
        sample_log_uniform(1.0, 14.0)
    };
    let (damping, zero, curvature) = (
        sample_log_uniform(0.01, 0.5),
        sample_log_uniform(0.2, 2.0),
        0.45 * sample_log_uniform(0.5, 2.0).ln(),
    );
    let (gain, load) = (sample_log_uniform(0.6, 1.5), sample_log_uniform(0.9, 1.1).ln());
    let (min_input, nominal_input, amplitude) =
        if is_one_sided { (0.0, 0.4, 0.5) } else { (-1.0, 0.0, 1.0) };
    let (center, span) = (
        if kind == Integrator { 0.0 } else { nominal_input },
        amplitude * sample_log_uniform(0.04, 0.3),
    );
    let derivative = move |&[y, a, b, actuator_state]: &State, u: &[f64], is_faulty: bool| {
        let rates = match kind {
            Lag => [actuator_state - y, 0.0, 0.0],
            Oscillator => [a, actuator_state - y - 0.5 * y.powi(3) - 2.0 * damping * a, 0.0],
            Integrator => [actuator_state - nominal_input, 0.0, 0.0],
            DoubleIntegrator => [a, actuator_state - damping * a, 0.0],
            InverseResponse => [a - zero * (actuator_state - a) - y, actuator_state - a, 0.0],
            ThreeLags => [a - y, b - a, actuator_state - b],
        };
        let drive = u[0] * (1.0 + curvature * u[0]);
        let command = select_parameter(is_faulty, drive, gain * drive + load);
        [
            rates[0] / time,
            rates[1] / time,
            rates[2] / time,
            (command - actuator_state) / actuator_time_constant,
        ]
    };
    Rig {
        name,
        derivative: Box::leak(Box::new(derivative)),
        substep_count: if actuator_time_constant < 0.6 { 2 } else { 1 },
        dead_times: [if is_delayed { delay as usize } else { 0 }; 2],
        input_limits: [min_input, 1.0],
        target_ranges: vec![[center - span, center + span]].leak(),
        target_interval: (sample_log_uniform(40.0, 120.0) + time) as usize,
        noise: f64::from(is_noisy) * span * sample_log_uniform(0.002, 0.1),
        move_weight: sample_log_uniform(0.002, 1.0),
        ..DEFAULT_RIG
    }
}
