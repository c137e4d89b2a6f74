use lqr_core::lanes::{LaneController, Lanes};
use lqr_core::*;
use nonstat::*;
use sysid::LeastSquares;

fn create_scalar_plant(a: f64, b: f64) -> Plant {
    Plant::new([[a]], [[b]]).unwrap()
}

fn create_explorer<S: Schedule>(schedule: S, baseline: f64) -> Explorer<S> {
    Explorer::new(schedule, &Cost::identity(1, 1), GainSchedule::constant([[baseline]]).unwrap(), 1)
        .unwrap()
}

/// A scalar closed loop with unit noise.
struct ScalarLoop {
    state: f64,
    noise: Rng,
}

impl ScalarLoop {
    fn new() -> Self {
        Self { state: 0.0, noise: Rng::new(2) }
    }

    fn step(&mut self, controller: &mut impl Controller, plant: &Plant) -> [f64; 3] {
        let (state, mut input, mut next) = ([self.state], [0.0], [0.0]);
        controller.act(&state, &mut input);
        plant.step(&state, &input, &mut next);
        self.state = next[0] + self.noise.normal();
        controller.observe(&state, &input, &[self.state]);
        [state[0], input[0], self.state]
    }
}

#[test]
fn restart_lqr_applies_the_optimal_gain_of_the_previous_window() {
    let (mut controller, mut run) =
        (create_explorer(RestartLqr::new(100, 0.5).unwrap(), 0.0), ScalarLoop::new());
    for b in [1.0, -0.5, 0.7] {
        let mut fit = LeastSquares::new(1, 1).unwrap();
        for _ in 0..100 {
            let [x, u, next] = run.step(&mut controller, &create_scalar_plant(0.3, b));
            fit.observe(&[x], &[u], &[next]);
        }
        assert!(controller.model().unwrap().distance(fit.estimate()) < 1e-12);
        // Two copies draw the same exploration noise, so their inputs differ by the gain.
        let [at_zero, at_one] = [0.0, 1.0].map(|state| {
            let mut input = [0.0];
            controller.clone().act(&[state], &mut input);
            input[0]
        });
        let optimal = solve_dare(fit.estimate(), &Cost::identity(1, 1)).unwrap();
        assert!((at_zero - at_one - optimal.gain()[(0, 0)]).abs() < 1e-10);
    }
}

#[test]
fn phase_length_doubles_and_dither_decays() {
    let (mut phases, mut fit) =
        (DoublingPhases::new(16, 2.0).unwrap(), LeastSquares::new(1, 1).unwrap());
    assert_eq!(
        phases.begin(1, 1, 0),
        PhaseCommand { transition: PhaseTransition::Restart, sigma: 0.5f64.sqrt(), steps: 16 }
    );
    phases.advance(&mut fit, None);
    assert_eq!(
        phases.advance(&mut fit, None),
        PhaseCommand { transition: PhaseTransition::Estimate, sigma: 0.5, steps: 64 }
    );
}

#[test]
fn a_jump_ends_the_epoch_well_before_the_phase_would() {
    let (mut controller, mut run) =
        (create_explorer(AdaptiveRestart::default(), 0.0), ScalarLoop::new());
    let (before, after) = (create_scalar_plant(0.3, 1.0), create_scalar_plant(0.3, -1.0));
    (0..140_000).for_each(|_| _ = run.step(&mut controller, &before));
    let Position { epoch, phase, .. } = controller.schedule().position();
    assert_eq!((epoch, phase), (0, 12));
    let delay = (0..20_000).find(|_| {
        run.step(&mut controller, &after);
        controller.schedule().position().epoch == 1
    });
    assert!(delay.is_some(), "the phase has 122,000 steps left");
    assert!(controller.model().is_none());
}

/// Data from which least squares gives exactly `(0.3, b)`.
fn create_exact_data(b: f64) -> LeastSquares {
    let mut data = LeastSquares::new(1, 1).unwrap();
    data.observe(&[1.0], &[0.0], &[0.3]);
    data.observe(&[0.0], &[1.0], &[b]);
    data
}

#[test]
fn the_end_of_a_phase_restarts_just_above_its_threshold() {
    // With L = 1 a test of scale 0 fails above C/c = 1/4, a distance of 1/2.
    let schedule = AdaptiveRestart::new(DoublingPhases::new(1, 4.0).unwrap(), 1.0).unwrap();
    for (b, transition) in [(1.49, PhaseTransition::Estimate), (1.51, PhaseTransition::Restart)] {
        let mut untested = 0;
        for seed in 0..20 {
            let mut schedule = schedule.clone();
            schedule.begin(1, 1, seed);
            // Only a phase that is one command long has no test of the other kind.
            if schedule.advance(&mut create_exact_data(1.0), None).steps == 2 {
                untested += 1;
                let command = schedule
                    .advance(&mut create_exact_data(b), Some(&create_scalar_plant(0.3, 1.0)));
                assert_eq!(command.transition, transition);
            }
        }
        assert!(untested > 0);
    }
}

#[test]
fn smallest_active_test_sets_the_dither() {
    let mut schedule = AdaptiveRestart::new(DoublingPhases::new(16, 2.0).unwrap(), 1e9).unwrap();
    let (model, mut raised) = (create_scalar_plant(0.3, 1.0), 0);
    schedule.begin(1, 1, 1);
    for _ in 0..500 {
        let command = schedule.advance(
            &mut create_exact_data(1.0),
            Some(&model).filter(|_| schedule.position().phase > 0),
        );
        let Position { phase, test, .. } = schedule.position();
        let length = f64::from(16 << test.unwrap_or(phase));
        assert!((command.sigma.powi(2) - 2.0 / length.sqrt()).abs() < 1e-12);
        raised += u32::from(test.is_some());
    }
    assert!(raised > 100, "{raised}");
}

#[test]
fn test_times_depend_on_seed_and_episode() {
    let tests_by_episode = |seed| {
        let baseline = GainSchedule::constant([[0.0]]).unwrap();
        let mut controller =
            Explorer::new(AdaptiveRestart::default(), &Cost::identity(1, 1), baseline, seed)
                .unwrap();
        let mut run = ScalarLoop::new();
        [0; 3].map(|_| {
            let tests: Vec<_> = (0..2000)
                .map(|_| {
                    run.step(&mut controller, &create_scalar_plant(0.3, 1.0));
                    controller.schedule().position().test
                })
                .collect();
            controller.end_episode();
            tests
        })
    };
    let (one, other) = (tests_by_episode(1), tests_by_episode(2));
    assert!(one[1] != other[1] && one[1] != one[2]);
}

#[test]
fn scale_zero_tests_run_at_the_published_rate() {
    // In phase j, tests of scale 0 start at rate 2^(−j/2)/L and last L steps.
    let (mut controller, mut run) = (
        create_explorer(
            AdaptiveRestart::new(DoublingPhases::new(8, 0.5).unwrap(), 1e9).unwrap(),
            0.0,
        ),
        ScalarLoop::new(),
    );
    let (plant, mut testing) = (create_scalar_plant(0.3, 1.0), 0.0);
    for _ in 0..8 << 17 {
        run.step(&mut controller, &plant);
        let position = controller.schedule().position();
        testing += f64::from(position.phase == 16 && position.test == Some(0));
    }
    let expected = f64::from(8 << 16) / 256.0;
    assert!((testing / expected - 1.0).abs() < 0.2, "{testing} against {expected}");
}

#[test]
fn baseline_gain_replaces_a_destabilizing_learned_gain() {
    // The input's sign flips in the middle of a long window, and the known gain with it.
    let baseline = GainSchedule::new(vec![(0, [[1.0]].into()), (1500, [[-1.0]].into())]).unwrap();
    let mut controller =
        Explorer::new(RestartLqr::new(1000, 0.5).unwrap(), &Cost::identity(1, 1), baseline, 1)
            .unwrap();
    let mut run = ScalarLoop::new();
    for step in 0..4000 {
        run.step(&mut controller, &create_scalar_plant(1.2, if step < 1500 { 1.0 } else { -1.0 }));
        assert!(run.state.abs() < 40.0);
    }
    assert!(controller.model().unwrap().distance(&create_scalar_plant(1.2, -1.0)) < 0.3);
}

#[test]
fn lane_matches_single_run_bitwise_without_allocating() {
    let mut rng = Rng::new(3);
    let plant = Plant::new(&rng.normal_matrix(3, 3) * 0.3, rng.normal_matrix(3, 2)).unwrap();
    let (cost, baseline) =
        (Cost::identity(3, 2), GainSchedule::constant(Matrix::zeros(2, 3)).unwrap());
    let mut single = Explorer::new(AdaptiveRestart::default(), &cost, baseline.clone(), 7).unwrap();
    let mut lanes =
        Explorer::lanes(AdaptiveRestart::default(), &cost, baseline, &[5, 6, 7]).unwrap();
    let (mut state, mut input, mut next) = ([0.0; 3], [0.0; 2], [0.0; 3]);
    let broadcast = |value| Lanes([value; 16]);
    let allocations = allocation_counter::measure(|| {
        for _ in 0..5000 {
            let mut inputs = [Lanes::default(); 2];
            single.act(&state, &mut input);
            lanes.act(&state.map(broadcast), &mut inputs);
            assert_eq!(inputs.map(|lanes| lanes.0[2]), input);
            plant.step(&state, &input, &mut next);
            next.iter_mut().for_each(|value| *value += rng.normal());
            single.observe(&state, &input, &next);
            lanes.observe(&state.map(broadcast), &input.map(broadcast), &next.map(broadcast));
            state = next;
        }
    });
    assert_eq!(allocations.count_total, 0);
    assert!(single.model().is_some());
}
