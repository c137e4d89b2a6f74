//! Hard constraints on inputs and states.

use std::ops::RangeInclusive;

use crate::{Controller, Matrix, Plant, Polytope, ProblemError, Projector, check};

/// A polytope for the inputs and a box for the states.
#[derive(Debug, Clone, PartialEq)]
pub struct Limits {
    inputs: Polytope,
    states: Polytope,
}

impl Limits {
    /// No constraints.
    pub fn free(states: usize, inputs: usize) -> Self {
        Self { inputs: Polytope::free(inputs), states: Polytope::free(states) }
    }

    /// Keeps the inputs in `set`.
    ///
    /// # Errors
    /// If it has another dimension.
    pub fn with_inputs(self, set: Polytope) -> Result<Self, ProblemError> {
        check::length("input limits", set.dimension(), self.inputs.dimension())?;
        Ok(Self { inputs: set, ..self })
    }

    /// Keeps each state in its range.
    ///
    /// # Errors
    /// Unless there is one range for each state, and none is empty.
    pub fn with_states(self, ranges: &[RangeInclusive<f64>]) -> Result<Self, ProblemError> {
        check::length("state limits", ranges.len(), self.states.dimension())?;
        Ok(Self { states: Polytope::boxed(ranges)?, ..self })
    }

    /// The set of inputs.
    pub fn inputs(&self) -> &Polytope {
        &self.inputs
    }

    /// The box of states.
    pub fn states(&self) -> &Polytope {
        &self.states
    }

    /// Whether there is no constraint.
    pub fn is_unconstrained(&self) -> bool {
        self.inputs.is_unconstrained() && self.states.is_unconstrained()
    }

    /// # Errors
    /// Unless the constraints are for the given numbers of states and inputs.
    pub fn check_size(&self, states: usize, inputs: usize) -> Result<(), ProblemError> {
        check::length("input limits", self.inputs.dimension(), inputs)?;
        check::length("state limits", self.states.dimension(), states)
    }
}

/// An unconstrained controller whose inputs are projected onto a set.
#[derive(Debug, Clone)]
pub struct InputProjection<C> {
    controller: C,
    set: Polytope,
    projector: Projector,
}

impl<C> InputProjection<C> {
    /// Keeps the inputs of `controller` in `set`.
    pub fn new(controller: C, set: Polytope) -> Self {
        Self { controller, projector: Projector::new(set.dimension()), set }
    }
}

impl<C: Controller> Controller for InputProjection<C> {
    fn act(&mut self, state: &[f64], input: &mut [f64]) {
        self.controller.act(state, input);
        self.projector.project_or_origin(&self.set, input);
    }

    fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]) {
        self.controller.observe(state, input, next);
    }

    fn end_episode(&mut self) {
        self.controller.end_episode();
    }

    fn model(&self) -> Option<&Plant> {
        self.controller.model()
    }

    fn gain(&self) -> Option<&Matrix> {
        self.controller.gain()
    }
}
