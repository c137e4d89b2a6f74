//! The prior learned from episodes, and its stored form.

use adaptive::{Adaptive, Controller, Cost, LearnedPrior, Rng};
use serde_json::{Value, json};

use crate::simulation::{Simulation, controller, cost, create_faulty_plant, plant};

fn train_prior(episodes: u64) -> LearnedPrior {
    let (mut controller, mut rng) = (controller(), Rng::new(1));
    for seed in 0..episodes {
        Simulation::new(create_faulty_plant(0, rng.between(0.6, 1.4)), seed)
            .measure_peak(&mut controller, 400);
        controller.end_episode();
    }
    controller.prior().unwrap().clone()
}

#[test]
fn a_saved_prior_lowers_the_regret_on_a_related_plant() {
    let prior = train_prior(20);
    let loaded = serde_json::from_str(&serde_json::to_string(&prior).unwrap()).unwrap();
    assert_eq!(prior, loaded);
    let regret = |controller: &Adaptive| {
        let run = |seed| {
            Simulation::new(create_faulty_plant(0, 0.8), seed).measure_regret(
                &mut controller.clone(),
                &cost(),
                300,
            )
        };
        (100..116).map(run).sum::<f64>()
    };
    let informed = Adaptive::builder(&cost()).prior(&loaded).build().unwrap();
    assert!(regret(&informed) < 0.3 * regret(&controller()));
    assert!(Adaptive::builder(&Cost::identity(2, 2)).prior(&prior).build().is_err());
}

#[test]
fn a_prior_from_unrelated_plants_is_rejected() {
    let mut controller = Adaptive::builder(&cost()).prior(&train_prior(20)).build().unwrap();
    let mut simulation = Simulation::new(create_faulty_plant(1, -1.0), 1);
    assert!(simulation.measure_peak(&mut controller, 1000) < 100.0);
    let late = simulation.measure_regret(&mut controller, &cost(), 2000);
    assert!(late < 0.05, "{late}");
}

/// Replaces one value, at any depth.
fn corrupt_value(value: &mut Value, rng: &mut Rng) {
    let child = match value {
        Value::Array(items) if !items.is_empty() => {
            let index = rng.uniform_index(items.len());
            items.get_mut(index)
        }
        Value::Object(fields) => {
            let index = rng.uniform_index(fields.len());
            fields.values_mut().nth(index)
        }
        _ => None,
    };
    if let Some(child) = child.filter(|_| rng.uniform_index(10) > 0) {
        return corrupt_value(child, rng);
    }
    let others =
        json!([0, 1, -1, 1e-320, 1e40, -1e99, 1e308, u32::MAX, u64::MAX, null, [], [[]], "x"]);
    *value = others[rng.uniform_index(13)].clone();
}

#[test]
fn a_damaged_prior_is_refused_or_harmless() {
    let (saved, mut rng) = (serde_json::to_value(train_prior(4)).unwrap(), Rng::new(1));
    let mut accepted = 0;
    for _ in 0..3000 {
        let mut damaged = saved.clone();
        (0..=rng.uniform_index(2)).for_each(|_| corrupt_value(&mut damaged, &mut rng));
        let Ok(prior) = serde_json::from_value(damaged) else { continue };
        let Ok(mut controller) = Adaptive::builder(&cost()).prior(&prior).build() else { continue };
        accepted += 1;
        for seed in 0..2 {
            Simulation::new(plant(), seed).measure_peak(&mut controller, 30);
            controller.end_episode();
        }
    }
    assert!((100..2500).contains(&accepted), "{accepted}");
}
