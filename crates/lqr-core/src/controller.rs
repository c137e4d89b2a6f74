//! A controller, and the three parts of a learning one:
//! measurement → [`Estimator`] → model → [`Planner`] → [`Exciter`] → input.
//!
//! Slices have the lengths that the part was built for; any other length panics.

use crate::{Matrix, Plant};

/// Chooses inputs from states. A loop calls `act`, applies an input, and calls `observe`.
pub trait Controller {
    /// Writes the input for `state`.
    fn act(&mut self, state: &[f64], input: &mut [f64]);

    /// Learns that `input`, the one actually applied, took `state` to `next`.
    fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]) {
        let _ = (state, input, next);
    }

    /// Receives, before `act`, a forecast of the next disturbances `w[t], w[t+1], ..`, concatenated.
    fn observe_forecast(&mut self, forecast: &[f64]) {
        let _ = forecast;
    }

    /// Ends an episode: the next state comes from a new, related plant.
    fn end_episode(&mut self) {}

    /// The controller's current model of the plant, if it has one.
    fn model(&self) -> Option<&Plant> {
        None
    }

    /// The gain `K` of `u = −Kx` that is in use, if the policy is linear.
    fn gain(&self) -> Option<&Matrix> {
        None
    }
}

impl<C: Controller + ?Sized> Controller for Box<C> {
    fn act(&mut self, state: &[f64], input: &mut [f64]) {
        (**self).act(state, input);
    }

    fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]) {
        (**self).observe(state, input, next);
    }

    fn observe_forecast(&mut self, forecast: &[f64]) {
        (**self).observe_forecast(forecast);
    }

    fn end_episode(&mut self) {
        (**self).end_episode();
    }

    fn model(&self) -> Option<&Plant> {
        (**self).model()
    }

    fn gain(&self) -> Option<&Matrix> {
        (**self).gain()
    }
}

/// Turns data into a model.
pub trait Estimator {
    /// Adds one transition.
    fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]);

    /// The best model so far. It may be computed here, on demand.
    fn estimate(&mut self) -> &Plant;
}

/// Turns a model into an input.
pub trait Planner {
    /// Why a model is rejected.
    type Error: std::error::Error;

    /// Plans with `model` from now on.
    ///
    /// # Errors
    /// If there is no plan for `model`. The previous model then stays in use.
    fn set_model(&mut self, model: &Plant) -> Result<(), Self::Error>;

    /// Writes the optimal input for `state` under the model.
    fn plan(&mut self, state: &[f64], input: &mut [f64]);
}

/// Changes an input so that the data are informative.
pub trait Exciter {
    /// Turns the planned input into the one to apply.
    fn excite(&mut self, input: &mut [f64]);
}
