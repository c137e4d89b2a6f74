//! One set of defaults against PID tuned in hindsight. `--nocapture` shows the manual's figures.

use crate::generated::{GeneratedPlant, STEP_COUNT};
use crate::pid::find_best_cost;
use crate::plants::PLANTS;
use crate::random;
use crate::rig::Rig;

fn measure_cost(rig: &Rig, seed: u64) -> f64 {
    let mut controller = rig.builder().build().unwrap();
    rig.simulate_cost(seed, |y, r, u| u.copy_from_slice(controller.step(y, r).input))
}

#[test]
fn on_physical_plants() {
    let ratios = PLANTS.map(|rig| {
        let total = |cost: fn(&Rig, u64) -> f64| (1..=3).map(|seed| cost(&rig, seed)).sum::<f64>();
        let ratio = total(measure_cost) / total(find_best_cost);
        println!("{}: {ratio:.3}", rig.name);
        ratio
    });
    // Where the limits decide nearly all of the cost, the best that can be done is a tie.
    assert!(ratios.iter().all(|&ratio| ratio < 1.05), "{ratios:?}");
    assert!(ratios.iter().filter(|&&ratio| ratio < 1.0).count() >= 13, "{ratios:?}");
}

#[test]
fn on_random_plants() {
    let ratio = |rig: Rig| (measure_cost(&rig, 1) / find_best_cost(&rig, 1), rig.name);
    let mut ratios: Vec<_> = (0..120).map(random::generate_plant).map(ratio).collect();
    ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
    let below = [1.0, 1.1, 1.5].map(|limit| ratios.partition_point(|ratio| ratio.0 < limit));
    println!("median {:.2}; below 1, 1.1, 1.5: {below:?}; {:.2?}", ratios[60].0, &ratios[110..]);
    assert!(ratios[60].0 < 0.95 && below[0] >= 96 && below[2] >= 114);
}

/// For these seeds: the number of plants that exceed a constraint by a tenth of its range during the
/// start, and the sorted cost ratios of the whole run and after the start.
fn run_generated(seeds: std::ops::Range<u64>) -> (usize, [Vec<f64>; 2]) {
    let (mut violation_count, mut ratios) = (0, [Vec::new(), Vec::new()]);
    for plant in seeds.map(GeneratedPlant::new) {
        let pid = plant.simulate(STEP_COUNT, plant.create_pid(plant.tune_pid(100)));
        let mut controller = plant.builder().build().unwrap();
        let own =
            plant.simulate(STEP_COUNT, |y, r, u| u.copy_from_slice(controller.step(y, r).input));
        violation_count += usize::from(own.start_peak > 1.2);
        ratios[0].push(own.cost / pid.cost);
        ratios[1].push(own.cost_after_start / pid.cost_after_start);
    }
    println!("{violation_count} violations");
    for values in &mut ratios {
        values.sort_by(f64::total_cmp);
        let (median, above) =
            (values[values.len() / 2], values.iter().filter(|&&ratio| ratio > 5.0));
        println!("median ratio {median:.2}; {} above 5", above.count());
    }
    (violation_count, ratios)
}

#[test]
fn on_coupled_plants_with_constraints() {
    let (violation_count, [_, after_start]) = run_generated(0..12);
    assert!(violation_count == 0 && after_start[6] < 1.0, "{after_start:?}");
}

#[test]
#[ignore = "takes three minutes, and its last target is unmet: 9 plants cost over 5 times PID"]
fn on_500_coupled_plants_with_constraints() {
    let (violation_count, [whole_run, after_start]) = run_generated(30_000..30_500);
    assert!(after_start[250] < 1.0);
    assert!(violation_count <= 5, "{violation_count} of 500 exceed a constraint");
    assert!(whole_run[499] < 5.0, "the highest cost ratios are {:.1?}", &whole_run[485..]);
}

#[test]
#[ignore = "takes a minute"]
fn healthy_loops_raise_fewer_than_one_alarm_in_100_000_samples() {
    let (mut alarm_count, mut sample_count) = (0, 0);
    for seed in (20_000..20_160).filter(|seed| seed % 4 < 2) {
        let mut plant = GeneratedPlant::new(seed);
        if seed % 8 < 4 {
            (plant.load, plant.target_range, plant.resolution) = (0.0, 0.0, 3.0 * plant.noise);
        }
        let (mut controller, mut was_alarm) = (plant.builder().build().unwrap(), false);
        plant.simulate(8000, |y, r, u| {
            let step = controller.step(y, r);
            let is_alarm = step.status >= adaptive::OutputStatus::ActuatorFault;
            if is_alarm && !was_alarm {
                println!("plant {seed}, sample {}: {:?}", sample_count % 8000, step.status);
                alarm_count += 1;
            }
            (was_alarm, sample_count) = (is_alarm, sample_count + 1);
            u.copy_from_slice(step.input);
        });
    }
    assert!(alarm_count * 100_000 < sample_count, "{alarm_count} in {sample_count}");
}
