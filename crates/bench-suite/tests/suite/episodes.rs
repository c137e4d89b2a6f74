//! Episodes, scored against closed forms.

use bench_suite::{Contender, Episode, Instance, Noise, PlantFamily, Scenario, simulate};
use lqr_core::{Controller, Cost, GainSchedule, Limits, Plant, Polytope, ProblemError, Rng};
use mpc::Task;

/// Applies 2 in the first episode and 1 more in each later one. Its model is `x' = 0.5u`.
struct ConstantInput(f64, Plant);

impl Controller for ConstantInput {
    fn act(&mut self, _: &[f64], input: &mut [f64]) {
        input[0] = self.0;
    }

    fn end_episode(&mut self) {
        self.0 += 1.0;
    }

    fn model(&self) -> Option<&Plant> {
        Some(&self.1)
    }
}

fn build_scalar_plant(a: f64, b: f64) -> Plant {
    Plant::new([[a]], [[b]]).unwrap()
}

fn build_scenario(
    plants: impl Instance + 'static,
    variance: f64,
    task: Task,
    count: usize,
) -> Scenario {
    let scenario = Scenario::new(plants, task.cost().clone(), task.steps()).unwrap();
    let noise = Noise::gaussian([[variance]]).unwrap();
    scenario.with_noise(noise).unwrap().with_episodes(task, count).unwrap()
}

fn build_fixed_gain(gain: f64) -> Contender {
    Contender::fixed_gain(GainSchedule::constant([[gain]]).unwrap())
}

/// On `x' = u` with the target 4 and `|u| ≤ 1`, the best inputs are 1, but for a last 0.
#[test]
fn episode_metrics_match_closed_forms() {
    let limits = Limits::free(1, 1).with_inputs(Polytope::boxed(&[-1.0..=1.0]).unwrap()).unwrap();
    let task = Task::new(Cost::identity(1, 1), 10).unwrap().with_limits(limits).unwrap();
    let scenario = build_scenario(
        build_scalar_plant(0.0, 1.0),
        0.0,
        task.with_targets(0, &[4.0], &[0.0]).unwrap(),
        2,
    );
    let constant_input = Contender::new("", |_| {
        Ok::<_, ProblemError>(ConstantInput(2.0, build_scalar_plant(0.0, 0.5)))
    });
    let outcomes = simulate(&scenario, &constant_input, 3, 1).unwrap();
    for (episode, u) in outcomes[2].episodes.iter().zip([2.0f64, 3.0]) {
        let (best, own) = (16.0 + 9.0 * 10.0, 16.0 + 9.0 * (4.0 - u).powi(2) + 10.0 * u * u);
        let Episode {
            regret, comparator_cost, violation, estimation_error, prediction_regret, ..
        } = *episode;
        let actual = [regret, comparator_cost, violation, estimation_error, prediction_regret];
        let expected = [own - best, best, 10.0 * (u - 1.0), 5.0, 5.0 * u];
        assert!(lqr_core::vector::distance(&actual, &expected) < 1e-9, "{actual:?}");
    }
    assert_eq!(outcomes[0].violation, 15.0);
    assert_eq!(Episode::mean(&outcomes, 1..2, |episode| episode.violation).mean, 20.0);
}

#[test]
fn comparator_uses_the_same_noise() {
    let task = Task::new(Cost::identity(1, 1), 200).unwrap().with_horizon(5).unwrap();
    // With `A = 0` no input helps, so the gain 0 is the optimum, for any noise.
    let outcomes = simulate(
        &build_scenario(build_scalar_plant(0.0, 1.0), 1.0, task, 3),
        &build_fixed_gain(0.0),
        20,
        1,
    )
    .unwrap();
    assert!(outcomes.iter().all(|outcome| outcome.regret.abs() < 1e-9));
    let cost = Episode::mean(&outcomes, 0..3, |episode| episode.comparator_cost);
    assert!((cost.mean - 199.0).abs() < 4.0 * cost.stderr && cost.stderr > 0.0);
}

#[test]
fn each_episode_has_its_own_plant_and_divergence_is_counted() {
    let family =
        PlantFamily::new(build_scalar_plant(1.0, 1.0), vec![build_scalar_plant(0.5, 0.0)], 0.0)
            .unwrap();
    let task = Task::new(Cost::identity(1, 1), 300).unwrap().with_horizon(10).unwrap();
    let outcome = simulate(&build_scenario(family, 1.0, task, 40), &build_fixed_gain(0.0), 1, 1)
        .unwrap()
        .remove(0);
    let diverged = outcome.episodes.iter().filter(|episode| episode.diverged).count();
    assert!((8..28).contains(&diverged) && outcome.diverged && outcome.regret.is_finite());
}

#[test]
fn a_family_has_its_mean_and_its_variance() {
    let family =
        PlantFamily::new(build_scalar_plant(0.5, 1.0), vec![build_scalar_plant(0.0, 0.4)], 0.3)
            .unwrap();
    let mut rng = Rng::new(1);
    let draws: Vec<_> =
        (0..20_000).map(|_| family.draw(1, &mut rng).unwrap().first().theta()).collect();
    for (column, center, variance) in [(0, 0.5, 0.09 / 3.0), (1, 1.0, 0.25 / 3.0)] {
        let moment = |power| {
            draws.iter().map(|theta| (theta[(0, column)] - center).powi(power)).sum::<f64>() / 2e4
        };
        assert!(moment(1).abs() < 0.01 && (moment(2) / variance - 1.0).abs() < 0.04);
    }
    assert!(PlantFamily::new(build_scalar_plant(0.5, 1.0), vec![Plant::zeros(2, 1)], 0.0).is_err());
}
