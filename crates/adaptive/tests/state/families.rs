//! Random stationary problems with a stabilizing gain, on which the guarantee is tested.

use adaptive::{Adaptive, Cost, GainSchedule, Limits, Matrix, Plant, Polytope, Rng};
use bench_suite::{Contender, Estimate, Noise, Scenario, random_plant, simulate};
use lqr_core::{
    FixedGain, InputProjection, ProblemError, average_cost, solve_dare, solve_lyapunov,
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dynamics {
    Dense,
    NonNormal,
    LightlyDamped,
    Slow,
    WeaklyActuated,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Constraint {
    None,
    Inputs,
    States,
}

pub struct Problem {
    pub description: String,
    pub plant: Plant,
    pub cost: Cost,
    pub noise: Matrix,
    pub gain: Matrix,
    pub limits: Limits,
    pub heavy_tails: bool,
}

fn sample_log_uniform(rng: &mut Rng, low: f64, high: f64) -> f64 {
    rng.between(low.ln(), high.ln()).exp()
}

fn sample_diagonal(rng: &mut Rng, size: usize, low: f64, high: f64) -> Matrix {
    Matrix::diagonal(&(0..size).map(|_| sample_log_uniform(rng, low, high)).collect::<Vec<_>>())
}

fn sample_plant(dynamics: Dynamics, n: usize, m: usize, rng: &mut Rng) -> Plant {
    let dense = random_plant(n, m, rng.between(0.5, 1.3), rng).unwrap();
    let mut a = Matrix::zeros(n, n);
    let input_scale = match dynamics {
        Dynamics::Dense => return dense,
        Dynamics::NonNormal => {
            let coupling = rng.between(1.0, 6.0) / n as f64;
            a.set_from_fn(|i, j| match i.cmp(&j) {
                std::cmp::Ordering::Less => coupling * rng.normal(),
                std::cmp::Ordering::Equal => rng.between(0.3, 1.1),
                std::cmp::Ordering::Greater => 0.0,
            });
            1.0
        }
        Dynamics::LightlyDamped => {
            a[(n - 1, n - 1)] = 0.9;
            for i in (0..n - 1).step_by(2) {
                let angle = sample_log_uniform(rng, 0.05, 1.5);
                let radius = 1.0 - sample_log_uniform(rng, 1e-3, 0.03);
                let (sine, cosine) = (radius * angle.sin(), radius * angle.cos());
                a.set_block(i, i, &[[cosine, sine], [-sine, cosine]].into());
            }
            0.3
        }
        Dynamics::Slow => {
            let period = sample_log_uniform(rng, 0.01, 0.1);
            a = dense.a() * period;
            a.add_diagonal(1.0 - 0.7 * period);
            3.0 * period
        }
        Dynamics::WeaklyActuated => {
            a = dense.a() * (rng.between(0.7, 0.99) / dense.a().spectral_radius());
            sample_log_uniform(rng, 0.003, 0.1)
        }
    };
    Plant::new(a, dense.b() * input_scale).unwrap()
}

impl Problem {
    /// Problem number `seed`. Its gain is optimal for `R` times 0.01, 1, 3, 30 or 1000, and its
    /// closed loop has a spectral radius below 0.995.
    pub fn generate(seed: u64) -> Self {
        let mut rng = Rng::new(seed);
        loop {
            if let Some(problem) = Self::try_sample(seed, &mut rng) {
                return problem;
            }
        }
    }

    fn try_sample(seed: u64, rng: &mut Rng) -> Option<Self> {
        use Dynamics::{Dense, LightlyDamped, NonNormal, Slow, WeaklyActuated};
        let dynamics = [Dense, NonNormal, LightlyDamped, Slow, WeaklyActuated][seed as usize % 5];
        let detuning = [1.0, 30.0, 3.0, 1000.0, 0.01][seed as usize / 5 % 5];
        let constraint = match seed / 25 % 8 {
            3 => Constraint::Inputs,
            7 => Constraint::States,
            _ => Constraint::None,
        };
        let n = sample_log_uniform(rng, 2.0, 13.0) as usize;
        let m = 1 + rng.uniform_index(n.min(4));
        let plant = sample_plant(dynamics, n, m, rng);
        let r = &sample_diagonal(rng, m, 0.5, 2.0) * sample_log_uniform(rng, 0.01, 10.0);
        let cost = Cost::new(sample_diagonal(rng, n, 0.1, 10.0), r).ok()?;
        // Half of the problems have noise that enters mostly through the inputs.
        let mut noise = sample_diagonal(rng, n, 0.1, 1.0);
        if rng.uniform() < 0.5 {
            let factor = rng.between(0.0, 30.0) * n as f64 / plant.b().norm().powi(2);
            noise.add_product(factor, plant.b(), plant.b().t());
        }
        let detuned = Cost::new(cost.q(), cost.r() * detuning).ok()?;
        let gain = solve_dare(&plant, &detuned).ok()?.gain().clone();
        let closed_loop = plant.closed_loop(&gain);
        (closed_loop.spectral_radius() < 0.995).then_some(())?;

        // Bounds are 1.5 to 3 standard deviations of the signal under the gain, and inputs are
        // bounded only where saturation cannot destabilize.
        let states = solve_lyapunov(&closed_loop, &noise).ok()?;
        let inputs = &(&gain * &states) * &gain.transpose();
        let (free, width) = (Limits::free(n, m), rng.between(1.5, 3.0));
        let limits = match constraint {
            Constraint::None => free,
            Constraint::Inputs => {
                (plant.a().spectral_radius() < 1.0).then_some(())?;
                let bounds = (0..m).map(|j| width * inputs[(j, j)].sqrt());
                let ranges: Vec<_> = bounds.map(|bound| -bound..=bound).collect();
                free.with_inputs(Polytope::boxed(&ranges).ok()?).ok()?
            }
            Constraint::States => {
                let mut ranges = vec![f64::NEG_INFINITY..=f64::INFINITY; n];
                let i = rng.uniform_index(n);
                ranges[i] = f64::NEG_INFINITY..=width * states[(i, i)].sqrt();
                free.with_states(&ranges).ok()?
            }
        };
        let description = format!("{seed}: {dynamics:?} {n}×{m}, {detuning} R, {constraint:?}");
        let heavy_tails = rng.uniform() < 0.25;
        Some(Self { description, plant, cost, noise, gain, limits, heavy_tails })
    }

    pub fn build_scenario(&self, steps: u64) -> Scenario {
        let mut noise = Noise::gaussian(self.noise.clone()).unwrap();
        if self.heavy_tails {
            noise = noise.with_student_t(5.0).unwrap();
        }
        let scenario = Scenario::new(self.plant.clone(), self.cost.clone(), steps).unwrap();
        scenario.with_noise(noise).unwrap().with_limits(self.limits.clone(), 20).unwrap()
    }

    /// For each of `runs`, the cost above the saturated gain's on the same noise, as a fraction of the
    /// optimal cost. Under constraints the optimum is MPC with the true model. A gain can be cheap by
    /// violating a state constraint, so the reference is then the costlier of the gain and that MPC.
    pub fn measure_excess(&self, steps: u64, runs: usize) -> Estimate {
        let scenario = self.build_scenario(steps);
        let (gains, set) =
            (GainSchedule::constant(&self.gain).unwrap(), self.limits.inputs().clone());
        let saturated = Contender::new("gain", move |_| {
            let controller = FixedGain::<f64>::new(gains.clone());
            Ok::<_, ProblemError>(InputProjection::new(controller, set.clone()))
        });
        let builder = Adaptive::builder(&self.cost).stabilizing_gain(&self.gain);
        let builder = builder.limits(&self.limits);
        let adaptive = Contender::new("adaptive", move |seed| builder.clone().seed(seed).build());
        let [reference, outcomes] =
            [saturated, adaptive].map(|factory| simulate(&scenario, &factory, runs, 1).unwrap());

        let optimal_gain = solve_dare(&self.plant, &self.cost).unwrap().gain().clone();
        let step_cost = average_cost(&self.plant, &self.cost, &optimal_gain, &self.noise).unwrap();
        let comparator_costs = outcomes.iter().filter_map(|run| Some(run.cost? - run.regret));
        let optimal_cost =
            (steps as f64 * step_cost).max(comparator_costs.sum::<f64>() / runs as f64);
        let is_gain_reference = self.limits.states().is_unconstrained()
            || reference.iter().map(|run| run.regret).sum::<f64>() > 0.0;
        Estimate::from_samples(outcomes.iter().zip(&reference).map(|(own, gain)| {
            (own.regret - if is_gain_reference { gain.regret } else { 0.0 }) / optimal_cost
        }))
    }
}
