//! The parameterization, and the learner against Clarabel and closed forms.

mod learner;
mod oracle;
mod parameterization;

use lqr_core::{Plant, Polytope, Rng};
use sysid::ParameterSet;

struct Transition {
    state: Vec<f64>,
    input: Vec<f64>,
    next: Vec<f64>,
}

enum Set {
    Polytope(Polytope),
    Ball(Vec<f64>, f64),
}

impl Set {
    fn build(&self) -> ParameterSet {
        match self {
            Self::Polytope(polytope) => polytope.clone().into(),
            Self::Ball(center, radius) => ParameterSet::ball(center, *radius).unwrap(),
        }
    }
}

fn sample_normals(rng: &mut Rng, count: usize, deviation: f64) -> Vec<f64> {
    (0..count).map(|_| deviation * rng.normal()).collect()
}

fn sample_plant(rng: &mut Rng, n: usize, m: usize) -> Plant {
    Plant::new(&rng.normal_matrix(n, n) * (0.3 / n as f64), rng.normal_matrix(n, m)).unwrap()
}

fn simulate_trajectory(plant: &Plant, steps: usize, noise: f64, rng: &mut Rng) -> Vec<Transition> {
    let mut state = sample_normals(rng, plant.states(), 1.0);
    let step = |_| {
        let input = sample_normals(rng, plant.inputs(), 1.0);
        let mut next = vec![0.0; state.len()];
        plant.step(&state, &input, &mut next);
        next.iter_mut().for_each(|value| *value += noise * rng.normal());
        Transition { state: std::mem::replace(&mut state, next.clone()), input, next }
    };
    (0..steps).map(step).collect()
}
