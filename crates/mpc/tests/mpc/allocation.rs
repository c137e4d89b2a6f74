//! No step allocates, and memory is linear in the horizon.

use allocation_counter::measure;
use lqr_core::Rng;

use crate::random_case::Case;

#[test]
fn steps_and_changes_allocate_nothing() {
    for seed in 0..120 {
        let rng = &mut Rng::new(seed);
        let (states, horizon) = [(6, 15), (6, 300), (40, 12)][seed as usize % 3];
        let mut case = Case::random(rng, states, horizon);
        let mut mpc = case.build().clone();
        let mut input = vec![0.0; case.sizes().1];
        for time in 0..8 {
            case.drift(rng);
            case.resample_targets(rng);
            let allocations = measure(|| {
                match time {
                    2 | 3 => case.load_models(&mut mpc),
                    4 => case.load_references(&mut mpc),
                    5 => mpc.set_limits(&case.stages[0].limits).unwrap(),
                    6 => mpc.set_cost(&case.stages[0].cost).unwrap(),
                    7 => mpc.set_horizon(case.clamp_horizon(horizon / 2)).unwrap(),
                    _ => {}
                }
                let step = mpc.step(&case.state).unwrap();
                input.copy_from_slice(step.input());
                step.prediction();
            });
            assert_eq!(allocations.count_total, 0, "seed {seed}, step {time}");
            case.apply(&input, rng, 0.1);
        }
    }
}

#[test]
fn memory_grows_linearly_with_the_horizon() {
    let bytes = |horizon| {
        let builder = Case::cart(horizon).builder();
        measure(|| drop(builder.build().unwrap())).bytes_max as f64
    };
    // The columns that the dual method keeps have a cap, which the shortest of these reaches.
    let [interrupted, middle, long] = [1000, 2000, 4000].map(bytes);
    assert!(long - middle < 2.1 * (middle - interrupted) && long < 4.0 * interrupted);
}
