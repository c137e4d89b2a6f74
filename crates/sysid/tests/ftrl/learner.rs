use lqr_core::{Estimator, Plant, Polytope, Rng, vector};
use sysid::{Ftrl, FtrlOutcome, Parameterization};

use crate::{Set, Transition, oracle, sample_normals, sample_plant, simulate_trajectory};

/// A random problem. Its set is the whole space, or so small that the truth often lies outside.
struct Case {
    offset: Plant,
    basis: Vec<Plant>,
    set: Set,
    prior: Vec<f64>,
    step_size: f64,
    data: Vec<Transition>,
    learner: Ftrl,
}

impl Case {
    fn new(seed: u64, steps: usize) -> Self {
        let mut rng = Rng::new(seed);
        let (n, m) = (1 + rng.uniform_index(4), 1 + rng.uniform_index(2));
        let offset = sample_plant(&mut rng, n, m);
        let basis: Vec<Plant> = if seed.is_multiple_of(3) {
            (0..1 + rng.uniform_index(n + 1)).map(|_| sample_plant(&mut rng, n, m)).collect()
        } else {
            let all = Parameterization::unstructured(n, m).unwrap();
            let axis = |i| (0..all.parameters()).map(|j| f64::from(i == j)).collect::<Vec<_>>();
            (0..all.parameters()).map(|i| all.plant(&axis(i)).unwrap()).collect()
        };
        let (k, family) = (basis.len(), Parameterization::new(offset.clone(), &basis).unwrap());
        let boxed = |half: f64| Polytope::boxed(&vec![-half..=half; k]).unwrap();
        let set = match seed % 4 {
            0 => Set::Polytope(Polytope::free(k)),
            1 => Set::Polytope(boxed(0.1)),
            2 => Set::Ball(sample_normals(&mut rng, k, 0.02), 0.09 * (k as f64).sqrt()),
            _ => Set::Polytope(
                boxed(0.2).with_rows(rng.normal_matrix(2 * k, k), &vec![0.2; 2 * k]).unwrap(),
            ),
        };
        let (truth, prior) = (sample_normals(&mut rng, k, 0.1), sample_normals(&mut rng, k, 0.2));
        let step_size = 10f64.powf(rng.between(-3.0, 2.0));
        let noise = [0.0, 0.0, 1e-3, 0.1][rng.uniform_index(4)];
        let data = simulate_trajectory(&family.plant(&truth).unwrap(), steps, noise, &mut rng);
        let mut learner = Ftrl::new(family, step_size).unwrap().with_set(set.build()).unwrap();
        learner.restart(&prior).unwrap();
        Self { offset, basis, set, prior, step_size, data, learner }
    }

    fn observe(&mut self, step: usize) {
        let Transition { state, input, next } = &self.data[step];
        self.learner.observe(state, input, next);
    }

    fn solve_with_clarabel(&self, steps: usize, weights: (f64, f64)) -> Vec<f64> {
        let family = (&self.offset, &self.basis[..]);
        oracle::minimize(family, &self.set, &self.data[..steps], weights, &self.prior)
    }

    fn compute_loss(&self, steps: usize, parameters: &[f64]) -> f64 {
        let mut plant = self.offset.clone();
        self.basis.iter().zip(parameters).for_each(|(basis, &x)| plant.add_scaled(x, basis));
        let mut prediction = vec![0.0; plant.states()];
        let loss = |Transition { state, input, next }: &Transition| {
            plant.step(state, input, &mut prediction);
            vector::distance(&prediction, next)
        };
        self.data[..steps].iter().map(loss).sum()
    }
}

#[test]
fn every_update_matches_clarabel_inside_and_on_the_boundary() {
    let mut on_boundary = [0; 4];
    for seed in 0..240 {
        let mut case = Case::new(seed, 40);
        for step in 0..40 {
            case.observe(step);
            assert_ne!(case.learner.outcome(), FtrlOutcome::Stalled, "seed {seed}, step {step}");
            if [1, 6, 39].contains(&step) {
                let (actual, expected) = (
                    case.learner.parameters(),
                    case.solve_with_clarabel(step + 1, (case.step_size, 1.0)),
                );
                let error = vector::distance(actual, &expected);
                assert!(error < 2e-5, "seed {seed}, step {step}: {error:e}");
            }
        }
        let outward: Vec<f64> = case.learner.parameters().iter().map(|x| x * 1.000001).collect();
        on_boundary[seed as usize % 4] += u32::from(!case.set.build().contains(&outward));
    }
    assert!(on_boundary[1..].iter().all(|&count| count >= 20), "{on_boundary:?}");
}

#[test]
fn block_updates_match_per_step_updates_at_block_ends() {
    for seed in 0..100 {
        let (mut each, mut blocks) = (Case::new(seed, 42), Case::new(seed, 42));
        blocks.learner = blocks.learner.with_block(7).unwrap();
        let mut previous = each.learner.parameters().to_vec();
        for step in 0..42 {
            each.observe(step);
            blocks.observe(step);
            if step % 7 == 6 {
                previous = each.learner.parameters().to_vec();
            }
            let error = vector::distance(blocks.learner.parameters(), &previous);
            assert!(error < 1e-6, "seed {seed}, step {step}: {error:e}");
        }
    }
}

#[test]
fn the_fit_in_hindsight_has_the_least_loss() {
    for seed in 0..100 {
        let mut case = Case::new(seed, 30);
        (0..30).for_each(|step| case.observe(step));
        let mut best = case.prior.clone();
        assert_ne!(case.learner.best_in_hindsight(&mut best), FtrlOutcome::Stalled, "seed {seed}");
        let excess = case.compute_loss(30, &best)
            - case.compute_loss(30, &case.solve_with_clarabel(30, (1.0, 0.0)));
        assert!(excess.abs() < 1e-4, "seed {seed}: {excess:e}");
    }
}

/// With `x = 0` and `u = 1` the estimate of `b` walks towards the truth at `η` a step, and stops.
#[test]
fn a_scalar_is_recovered_exactly_in_finite_time_in_any_units() {
    for unit in [1e-9, 1.0, 1e9] {
        let family = Parameterization::unstructured(1, 1).unwrap();
        let mut learner = Ftrl::new(family, 0.03 / unit).unwrap();
        for step in 1..=100 {
            learner.observe(&[0.0], &[unit], &[unit]);
            let expected = (0.03 * f64::from(step)).min(1.0);
            assert!(vector::distance(learner.parameters(), &[0.0, expected]) < 1e-8);
            assert_eq!(learner.outcome() == FtrlOutcome::Unchanged, step > 34);
        }
    }
}

#[test]
fn zero_or_non_finite_data_do_not_change_the_estimate() {
    let mut learner = Ftrl::new(Parameterization::unstructured(1, 1).unwrap(), 1.0).unwrap();
    learner.restart(&[0.5, 2.0]).unwrap();
    learner.observe(&[f64::NAN], &[1.0], &[1.0]);
    learner.observe(&[1.0], &[1.0], &[f64::INFINITY]);
    learner.observe(&[0.0], &[0.0], &[1.0]);
    let mut best = [0.0; 2];
    learner.best_in_hindsight(&mut best);
    assert_eq!((learner.parameters(), best), (&[0.5, 2.0][..], [0.5, 2.0]));
}

#[test]
fn updates_allocate_nothing_after_reserve() {
    for seed in 0..8 {
        let mut case = Case::new(seed, 50);
        case.learner.reserve(50);
        let allocations =
            allocation_counter::measure(|| (0..50).for_each(|step| case.observe(step)));
        assert_eq!(allocations.count_total, 0);
    }
}
