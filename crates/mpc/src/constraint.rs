//! Constraints and nonsmooth cost terms on linear functions of the state and input.

use std::ops::RangeInclusive;

use lqr_core::check::{self, ValidationResult};
use lqr_core::vector::dot;

/// Where along the horizon a constraint applies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StageRange {
    /// States 1 to N.
    Output,
    /// States and inputs 0 to N − 1.
    Mixed,
    /// State N.
    Terminal,
}

/// Whether a constraint may be violated.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum ConstraintKind {
    Hard,
    /// At this penalty per unit of violation; with `None`, only if it is infeasible.
    Soft(Option<f64>),
}

impl ConstraintKind {
    pub fn check(self) -> ValidationResult {
        match self {
            Self::Soft(Some(penalty)) => check::positive("penalty", penalty),
            _ => Ok(()),
        }
    }

    pub fn is_soft(self) -> bool {
        self != Self::Hard
    }
}

/// A two-sided bound on a linear function. An infinite end leaves that side unbounded, and equal
/// ends make an equality.
#[derive(Debug, Clone, PartialEq)]
pub struct Constraint {
    pub(crate) stage_range: StageRange,
    pub(crate) on_state: Vec<f64>,
    pub(crate) on_input: Vec<f64>,
    pub(crate) range: RangeInclusive<f64>,
    pub(crate) kind: ConstraintKind,
}

impl Constraint {
    /// `on_stateᵀx` is in `range` at states 1 to N.
    pub fn output(on_state: &[f64], range: RangeInclusive<f64>) -> Self {
        Self { stage_range: StageRange::Output, ..Self::mixed(on_state, &[], range) }
    }

    /// `on_stateᵀx + on_inputᵀu` is in `range` at stages 0 to N − 1.
    pub fn mixed(on_state: &[f64], on_input: &[f64], range: RangeInclusive<f64>) -> Self {
        let (on_state, on_input) = (on_state.to_vec(), on_input.to_vec());
        Self {
            stage_range: StageRange::Mixed,
            on_state,
            on_input,
            range,
            kind: ConstraintKind::Hard,
        }
    }

    /// `on_stateᵀx` is in `range` at state N.
    pub fn terminal(on_state: &[f64], range: RangeInclusive<f64>) -> Self {
        Self { stage_range: StageRange::Terminal, ..Self::mixed(on_state, &[], range) }
    }

    /// Makes the constraint soft, with `penalty` as in
    /// [`MpcBuilder::soft_states`](crate::MpcBuilder::soft_states).
    pub fn soft(self, penalty: Option<f64>) -> Self {
        Self { kind: ConstraintKind::Soft(penalty), ..self }
    }

    pub(crate) fn check(&self, states: usize, inputs: usize) -> ValidationResult {
        check::vector("on_state", &self.on_state, states)?;
        let inputs = if self.stage_range == StageRange::Mixed { inputs } else { 0 };
        check::vector("on_input", &self.on_input, inputs)?;
        check_range("range", &self.range)?;
        self.kind.check()
    }
}

pub(crate) fn check_range(name: &'static str, range: &RangeInclusive<f64>) -> ValidationResult {
    check::bounds(name, &[*range.start()], &[*range.end()])
}

/// A nonsmooth term of the stage cost, on `e = on_stateᵀ(x − x_ref) + on_inputᵀ(u − u_ref)`.
#[derive(Debug, Clone, PartialEq)]
pub struct Term {
    pub(crate) on_state: Vec<f64>,
    pub(crate) on_input: Vec<f64>,
    pub(crate) weight: f64,
    pub(crate) width: f64,
}

impl Term {
    /// `weight · |e|`.
    pub fn absolute(on_state: &[f64], on_input: &[f64], weight: f64) -> Self {
        Self::huber(on_state, on_input, weight, 0.0)
    }

    /// `weight · e² / (2 width)` for `|e| ≤ width`, and `weight · (|e| − width / 2)` beyond.
    pub fn huber(on_state: &[f64], on_input: &[f64], weight: f64, width: f64) -> Self {
        Self { on_state: on_state.to_vec(), on_input: on_input.to_vec(), weight, width }
    }

    /// The cost of a state and an input, both measured from their targets.
    pub fn value(&self, state: &[f64], input: &[f64]) -> f64 {
        let error = (dot(&self.on_state, state) + dot(&self.on_input, input)).abs();
        self.weight * huber(error, self.width)
    }

    pub(crate) fn check(&self, states: usize, inputs: usize) -> ValidationResult {
        check::vector("on_state", &self.on_state, states)?;
        check::vector("on_input", &self.on_input, inputs)?;
        check::positive("weight", self.weight)?;
        check::non_negative("width", self.width)
    }
}

/// Huber's function with unit slope, of a distance.
pub(crate) fn huber(distance: f64, width: f64) -> f64 {
    if distance < width { distance * distance / (2.0 * width) } else { distance - width / 2.0 }
}
