//! A heated room, for tests of single features.

use adaptive::{OutputController, OutputControllerBuilder, OutputStatus, Polytope, Rng};

pub fn builder() -> OutputControllerBuilder {
    let heater = Polytope::boxed(&[0.0..=100.0]).unwrap();
    OutputController::builder([[1.0]], &heater).move_weight([[0.002]])
}

/// Full power holds it 20 degrees above the outside.
#[derive(Clone)]
pub struct Room {
    pub outside: f64,
    pub gain: f64,
    pub temperature: f64,
    element: f64,
    rng: Rng,
}

impl Room {
    pub fn new() -> Self {
        Self { outside: 15.0, gain: 0.2, temperature: 15.0, element: 0.0, rng: Rng::new(1) }
    }

    pub fn measure(&mut self) -> f64 {
        self.temperature + 0.01 * self.rng.normal()
    }

    pub fn heat(&mut self, power: f64) {
        self.element += 0.3 * (power - self.element);
        self.temperature += 0.05 * (self.outside + self.gain * self.element - self.temperature);
    }

    /// One step of the loop on this reading. Returns the power and the status.
    pub fn step_on(
        &mut self,
        controller: &mut OutputController,
        reading: f64,
        target: f64,
    ) -> (f64, OutputStatus) {
        let step = controller.step(&[reading], &[target]);
        assert!((0.0..=100.0).contains(&step.input[0]), "{step:?}");
        self.heat(step.input[0]);
        (step.input[0], step.status)
    }

    pub fn step(&mut self, controller: &mut OutputController, target: f64) -> (f64, OutputStatus) {
        let reading = self.measure();
        self.step_on(controller, reading, target)
    }

    /// The sum of the squared errors over `steps`.
    pub fn run(&mut self, controller: &mut OutputController, target: f64, steps: usize) -> f64 {
        let step = |_| {
            self.step(controller, target);
            (self.temperature - target).powi(2)
        };
        (0..steps).map(step).sum()
    }

    /// A room at 22 degrees, and the controller that brought it there.
    pub fn settled() -> (Self, OutputController) {
        Self::settle(builder())
    }

    pub fn settle(builder: OutputControllerBuilder) -> (Self, OutputController) {
        let (mut room, mut controller) = (Self::new(), builder.build().unwrap());
        room.run(&mut controller, 25.0, 150);
        room.run(&mut controller, 22.0, 150);
        (room, controller)
    }

    #[track_caller]
    pub fn assert_near(&self, target: f64) {
        assert!((self.temperature - target).abs() < 0.05, "{} for {target}", self.temperature);
    }
}
