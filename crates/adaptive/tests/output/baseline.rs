//! Handover from an existing controller, and fallback to it.

use adaptive::{ArxModel, OutputController, OutputSample, OutputStatus, Polytope, Rng};

/// `y' = 1.05 y + 0.1 · gain · u + w`, which is unstable, and a detuned PI controller for it.
struct Loop {
    output: f64,
    gain: f64,
    integral: f64,
    rng: Rng,
}

impl Loop {
    fn new() -> Self {
        Self { output: 0.0, gain: 1.0, integral: 0.0, rng: Rng::new(1) }
    }

    /// Applies the controller's input, or the baseline's if there is no controller.
    fn step(&mut self, controller: Option<&mut OutputController>, target: f64) -> OutputStatus {
        let reading = self.output + 0.005 * self.rng.normal();
        self.integral += 0.02 * (target - reading);
        let baseline = [self.gain.signum() * (self.integral - 1.5 * reading)];
        let sample = OutputSample {
            outputs: &[reading],
            targets: &[target],
            baseline: &baseline,
            ..Default::default()
        };
        let step = controller.map(|controller| controller.step_with(&sample));
        let (input, status) =
            step.map_or((baseline[0], OutputStatus::Baseline), |s| (s.input[0], s.status));
        self.output = 1.05 * self.output + 0.1 * self.gain * input + 0.002 * self.rng.normal();
        status
    }

    fn measure_cost(&mut self, mut controller: Option<&mut OutputController>) -> f64 {
        let costs = (0..400).map(|step| {
            let target = [0.5, -0.5][step / 100 % 2];
            self.step(controller.as_deref_mut(), target);
            (self.output - target).powi(2)
        });
        costs.sum()
    }
}

fn create_builder() -> adaptive::OutputControllerBuilder {
    OutputController::builder([[1.0]], &Polytope::boxed(&[-5.0..=5.0]).unwrap())
        .move_weight([[0.05]])
}

#[test]
fn an_unstable_plant_needs_no_model() {
    let (mut plant, mut controller) = (Loop::new(), create_builder().build().unwrap());
    let statuses = [(); 200].map(|()| {
        assert!(plant.output.abs() < 0.3, "{}", plant.output);
        plant.step(Some(&mut controller), 0.0)
    });
    assert_eq!(statuses[..20], [OutputStatus::Baseline; 20]);
    assert_eq!(statuses[199], OutputStatus::Ok);
    assert!(plant.measure_cost(Some(&mut controller)) < 0.3 * Loop::new().measure_cost(None));
}

#[test]
fn a_model_with_the_wrong_sign_is_corrected_before_handover() {
    let model = ArxModel::new(1, [[1.05, -0.1, 0.0]], vec![0.01]).unwrap();
    let (mut plant, mut controller) =
        (Loop::new(), create_builder().model(&model).build().unwrap());
    let statuses = [(); 600].map(|()| {
        assert!(plant.output.abs() < 0.5, "{}", plant.output);
        plant.step(Some(&mut controller), 0.0)
    });
    assert_eq!([statuses[25], statuses[599]], [OutputStatus::Baseline, OutputStatus::Ok]);
}

#[test]
fn falls_back_when_the_model_is_refuted() {
    let (mut plant, mut controller) = (Loop::new(), create_builder().build().unwrap());
    for _ in 0..200 {
        plant.step(Some(&mut controller), 0.0);
    }
    plant.gain = -1.0;
    let statuses = [(); 800].map(|()| {
        assert!(plant.output.abs() < 3.0, "{}", plant.output);
        plant.step(Some(&mut controller), 0.0)
    });
    assert!(statuses[..30].contains(&OutputStatus::Baseline));
    assert!(plant.output.abs() < 0.1, "{}", plant.output);
}

#[test]
fn a_sample_without_the_baseline_does_not_hand_over() {
    let (mut plant, mut controller) = (Loop::new(), create_builder().build().unwrap());
    for _ in 0..10 {
        plant.step(Some(&mut controller), 0.0);
    }
    assert_eq!(controller.step(&[plant.output], &[1.0]).status, OutputStatus::Baseline);
}

#[test]
fn the_excitation_stays_small_if_nothing_responds() {
    let mut controller = create_builder().build().unwrap();
    let sample =
        OutputSample { outputs: &[1.0], targets: &[1.0], baseline: &[2.0], ..Default::default() };
    assert!((0..500).all(|_| (controller.step_with(&sample).input[0] - 2.0).abs() <= 0.5 + 1e-12));
}
