use bench_suite::*;
use lqr_core::*;

fn build_scalar_plant(b: f64) -> Plant {
    Plant::new([[0.5]], [[b]]).unwrap()
}

#[test]
fn variation_is_the_sum_of_the_steps() {
    for between in [Interpolation::Hold, Interpolation::Linear] {
        let path = PlantPath::new(
            vec![
                (0, build_scalar_plant(1.0)),
                (4, build_scalar_plant(3.0)),
                (9, build_scalar_plant(-1.0)),
            ],
            between,
        )
        .unwrap();
        let at = |step| {
            let mut plant = build_scalar_plant(0.0);
            assert!(path.write_model_at(step, &mut plant).contains(&step));
            plant
        };
        for steps in 1..14 {
            let sum: f64 = (1..steps).map(|step| at(step).distance(&at(step - 1))).sum();
            assert!((path.variation(steps) - sum).abs() < 1e-12);
        }
    }
}

#[test]
fn hard_instances_attain_their_variation() {
    let (steps, variation, mut rng) = (1 << 20, 64.0, Rng::new(1));
    // The mean change is ε for each new phase, and 1 for each flip.
    for (instance, low, high) in [
        (HardInstance::Cassel, 0.0, 0.0),
        (HardInstance::Phases { variation }, 0.97, 1.03),
        (HardInstance::Flips { variation }, 0.95, 1.05),
        (HardInstance::TwoScale { variation }, 1.0, 1.4),
    ] {
        let measured = Estimate::from_samples(
            (0..200).map(|_| instance.draw(steps, &mut rng).unwrap().variation(steps)),
        );
        assert!((low..=high).contains(&(measured.mean / variation)), "{instance:?}: {measured:?}");
    }
    assert!(HardInstance::Flips { variation: f64::NAN }.draw(10, &mut rng).is_err());
}

#[test]
fn baseline_gain_stabilizes_every_keyframe() {
    let mut rng = Rng::new(2);
    for n in 1..9 {
        let center = random_plant(n, 2, 1.1, &mut rng).unwrap();
        let gain = solve_dare(&center, &Cost::identity(n, 2)).unwrap().gain().clone();
        let path = Wandering::new(center, gain.clone(), 20, 2.0, Interpolation::Hold)
            .unwrap()
            .draw(1 << 20, &mut rng)
            .unwrap();
        assert!(path.variation(1 << 20) > 0.1);
        assert!(
            path.frames().iter().all(|(_, plant)| plant.closed_loop(&gain).spectral_radius() < 1.0)
        );
    }
}

#[test]
fn a_drift_in_continuous_time_is_sampled_at_every_step() {
    // x' = ax + u has A = exp(a·dt) and B = (A − 1)/a.
    let frames =
        [(0, -0.1), (100_000, -8.1)].map(|(t, a)| (t, Plant::new([[a]], [[1.0]]).unwrap()));
    let path =
        PlantPath::new(frames.into(), Interpolation::Linear).unwrap().discretize(0.5).unwrap();
    let mut plant = path.first().clone();
    for step in (0..=100_000).step_by(137) {
        path.write_model_at(step, &mut plant);
        let rate = -0.1 - 8e-5 * step as f64;
        let pole = (0.5 * rate).exp();
        assert!(plant.distance(&Plant::new([[pole]], [[(pole - 1.0) / rate]]).unwrap()) < 2e-6);
    }
    assert!(path.frames().len() < 5000);
}
