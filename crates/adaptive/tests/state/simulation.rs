//! A plant with noise, to close the loop around.

use adaptive::{Adaptive, Cost, Matrix, Plant, Rng};
use lqr_core::{solve_dare, vector};

/// Three states, one of them unstable, and two inputs.
pub fn plant() -> Plant {
    let a = [[1.03, 0.2, 0.0], [0.0, 0.7, 0.3], [0.1, 0.0, 0.6]];
    Plant::new(a, [[1.0, 0.0], [0.3, 0.4], [0.0, 1.0]]).unwrap()
}

/// That plant, with the effect of input `j` multiplied by `factor`.
pub fn create_faulty_plant(j: usize, factor: f64) -> Plant {
    let mut b = plant().b().clone();
    b.col_mut(j).iter_mut().for_each(|entry| *entry *= factor);
    Plant::new(plant().a(), b).unwrap()
}

pub fn cost() -> Cost {
    Cost::identity(3, 2)
}

pub fn gain() -> Matrix {
    [[0.3, 0.1, 0.0], [0.0, 0.0, 0.0]].into()
}

pub fn controller() -> Adaptive {
    Adaptive::builder(&cost()).stabilizing_gain(gain()).build().unwrap()
}

pub struct Simulation {
    pub plant: Plant,
    pub state: Vec<f64>,
    pub input: Vec<f64>,
    /// The deviation of each state's noise.
    pub noise: Vec<f64>,
    next: Vec<f64>,
    rng: Rng,
}

impl Simulation {
    /// At rest, with unit noise.
    pub fn new(plant: Plant, seed: u64) -> Self {
        let (state, input) = (vec![0.0; plant.states()], vec![0.0; plant.inputs()]);
        let noise = vec![1.0; state.len()];
        Self { plant, next: state.clone(), state, input, noise, rng: Rng::new(seed) }
    }

    pub fn step(&mut self, controller: &mut Adaptive) {
        self.input.copy_from_slice(controller.step(&self.state).input);
        self.advance();
    }

    /// Applies `input`.
    pub fn advance(&mut self) {
        self.plant.step(&self.state, &self.input, &mut self.next);
        for i in 0..self.next.len() {
            self.state[i] = self.next[i] + self.noise[i] * self.rng.normal();
        }
    }

    /// Continues the run, and returns the regret as a fraction of the optimal cost.
    pub fn measure_regret(&mut self, controller: &mut Adaptive, cost: &Cost, steps: usize) -> f64 {
        let (best, mut regret) = (solve_dare(&self.plant, cost).unwrap(), 0.0);
        for _ in 0..steps {
            self.input.copy_from_slice(controller.step(&self.state).input);
            let mut deviation = self.input.clone();
            best.gain().add_mul_vec(1.0, &self.state, &mut deviation);
            regret += best.input_hessian().bilinear(&deviation, &deviation);
            self.advance();
        }
        let noise_cost = |i: usize| best.cost_to_go()[(i, i)] * self.noise[i].powi(2);
        regret / (steps as f64 * (0..self.state.len()).map(noise_cost).sum::<f64>())
    }

    /// Continues the run, and returns the largest norm of the state.
    pub fn measure_peak(&mut self, controller: &mut Adaptive, steps: usize) -> f64 {
        (0..steps).fold(0.0, |peak, _| {
            self.step(controller);
            assert!(vector::is_finite(&self.input));
            vector::norm(&self.state).max(peak)
        })
    }
}
