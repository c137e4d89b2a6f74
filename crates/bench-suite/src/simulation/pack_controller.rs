//! One interface to the controller of a single run and to that of sixteen.

use lqr_core::lanes::{LaneController, Lanes};
use lqr_core::{Controller, Matrix, Plant, check};

pub(super) trait PackController<T> {
    fn act(&mut self, state: &[T], input: &mut [T]);
    fn observe(&mut self, state: &[T], input: &[T], next: &[T]);
    fn observe_forecast(&mut self, forecast: &[T]);
    fn model(&self, lane: usize) -> Option<&Plant>;
    fn gain(&self, lane: usize) -> Option<&Matrix>;
}

impl PackController<Lanes> for dyn LaneController + '_ {
    #[inline(always)]
    fn act(&mut self, state: &[Lanes], input: &mut [Lanes]) {
        LaneController::act(self, state, input);
    }

    #[inline(always)]
    fn observe(&mut self, state: &[Lanes], input: &[Lanes], next: &[Lanes]) {
        LaneController::observe(self, state, input, next);
    }

    fn observe_forecast(&mut self, forecast: &[Lanes]) {
        LaneController::observe_forecast(self, forecast);
    }

    fn model(&self, lane: usize) -> Option<&Plant> {
        LaneController::model(self, lane)
    }

    fn gain(&self, lane: usize) -> Option<&Matrix> {
        LaneController::gain(self, lane)
    }
}

#[inline(always)]
fn is_bounded(values: &[f64]) -> bool {
    values.iter().all(|value| value.abs() <= check::MAX_ENTRY)
}

/// As in a batch, the controller of a run that has diverged is not called.
impl PackController<f64> for dyn Controller + '_ {
    #[inline(always)]
    fn act(&mut self, state: &[f64], input: &mut [f64]) {
        if is_bounded(state) {
            Controller::act(self, state, input);
        }
    }

    #[inline(always)]
    fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]) {
        if is_bounded(state) && is_bounded(input) && is_bounded(next) {
            Controller::observe(self, state, input, next);
        }
    }

    fn observe_forecast(&mut self, forecast: &[f64]) {
        Controller::observe_forecast(self, forecast);
    }

    fn model(&self, _: usize) -> Option<&Plant> {
        Controller::model(self)
    }

    fn gain(&self, _: usize) -> Option<&Matrix> {
        Controller::gain(self)
    }
}
