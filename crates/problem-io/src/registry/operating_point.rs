//! Converts between deviations from an operating point and absolute values.

use lqr_core::{Controller, Plant, vector};

/// Gives its controller absolute states and inputs, in which the plant is linear. The simulator
/// works in deviations from the operating point.
pub struct OperatingPointShift<C> {
    controller: C,
    operating_point: (Vec<f64>, Vec<f64>),
    /// State, input and next state.
    buffers: [Vec<f64>; 3],
}

impl<C> OperatingPointShift<C> {
    pub fn new(controller: C, operating_point: (Vec<f64>, Vec<f64>)) -> Self {
        Self {
            controller,
            buffers: [
                operating_point.0.clone(),
                operating_point.1.clone(),
                operating_point.0.clone(),
            ],
            operating_point,
        }
    }
}

fn add_operating_point<'a>(
    buffer: &'a mut [f64],
    deviation: &[f64],
    operating_point: &[f64],
) -> &'a [f64] {
    buffer.copy_from_slice(deviation);
    vector::add_scaled(buffer, 1.0, operating_point);
    buffer
}

impl<C: Controller> Controller for OperatingPointShift<C> {
    fn act(&mut self, state: &[f64], input: &mut [f64]) {
        self.controller
            .act(add_operating_point(&mut self.buffers[0], state, &self.operating_point.0), input);
        vector::add_scaled(input, -1.0, &self.operating_point.1);
    }

    fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]) {
        let ([x, u, y], (x_ref, u_ref)) = (&mut self.buffers, &self.operating_point);
        let (state, next) =
            (add_operating_point(x, state, x_ref), add_operating_point(y, next, x_ref));
        self.controller.observe(state, add_operating_point(u, input, u_ref), next);
    }

    fn observe_forecast(&mut self, forecast: &[f64]) {
        self.controller.observe_forecast(forecast);
    }

    fn end_episode(&mut self) {
        self.controller.end_episode();
    }

    fn model(&self) -> Option<&Plant> {
        self.controller.model()
    }

    fn gain(&self) -> Option<&lqr_core::Matrix> {
        self.controller.gain()
    }
}
