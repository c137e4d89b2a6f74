//! A controller with its signal names and targets, which answers one line at a time.

use adaptive::{OutputController, OutputSample, OutputSnapshot, OutputStep};
use serde::{Deserialize, Serialize};

use super::line::{Reply, Request};
use super::{MAX_SIGNAL, Names, Setup};
use crate::Result;
use crate::error::ensure;
use crate::problem::{LimitsSection, parse_value};

/// A controller with its signal names and targets.
#[derive(Clone)]
pub struct Session {
    controller: OutputController,
    names: Names,
    targets: Option<Vec<f64>>,
    file_targets: Option<Vec<f64>>,
    /// The problem file's constraints, with the changes that lines have made.
    limits: LimitsSection,
    sample: Sample,
}

/// What the last line showed, for the log. A missing value is NaN.
#[derive(Clone, Default)]
pub(super) struct Sample {
    /// The input that was applied from the previous line until this one.
    pub previous_input: Vec<f64>,
    pub outputs: Vec<f64>,
    pub disturbances: Vec<f64>,
}

/// What a state file stores of a [`Session`].
#[derive(Clone, Serialize, Deserialize)]
pub struct SessionState {
    pub(super) names: Names,
    /// The targets in force.
    pub(super) targets: Option<Vec<f64>>,
    /// The problem file's targets when the state was saved, by which an edit is detected.
    pub(super) file_targets: FileTargets,
    pub(super) controller: OutputSnapshot,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum FileTargets {
    /// Version 1 did not store them.
    Unknown,
    #[serde(untagged)]
    Known(Option<Vec<f64>>),
}

impl Session {
    /// Starts a run, with the model of `prior` if there is one.
    pub fn new(setup: Setup, prior: Option<&SessionState>) -> Result<Self> {
        let Setup { mut builder, names, targets, limits } = setup;
        if let Some(prior) = prior {
            builder = builder.prior_snapshot(&prior.controller);
        }
        let (controller, sample) = (builder.build()?, Sample::default());
        Ok(Self { controller, names, file_targets: targets.clone(), targets, limits, sample })
    }

    /// Continues from `state`. Its targets stay in force, unless `cost.x_ref` has been edited since.
    pub fn resume(mut setup: Setup, state: &SessionState) -> Result<Self> {
        let Names { inputs, outputs, disturbances } = &state.names;
        let is_same = (inputs, outputs) == (&setup.names.inputs, &setup.names.outputs);
        ensure!(is_same, "it is for other signals: {inputs:?} and {outputs:?}");
        // Disturbances can be added to a plant that had none.
        let is_same = disturbances.is_empty() || *disturbances == setup.names.disturbances;
        ensure!(is_same, "it is for other signals: the disturbances {disturbances:?}");
        let has_valid_targets = state.targets.iter().all(|targets| targets.len() == outputs.len());
        ensure!(has_valid_targets, "it is damaged: the number of targets is wrong");
        setup.builder = setup.builder.resume(&state.controller);
        let mut session = Self::new(setup, None)?;
        let is_edited = matches!(&state.file_targets, FileTargets::Known(saved) if *saved != session.file_targets);
        if !is_edited || session.targets.is_none() {
            session.targets = state.targets.clone().or(session.targets);
        }
        Ok(session)
    }

    /// A copy of what a state file stores. It is encoded and written on another thread.
    pub fn to_state(&self) -> SessionState {
        SessionState {
            names: self.names.clone(),
            targets: self.targets.clone(),
            file_targets: FileTargets::Known(self.file_targets.clone()),
            controller: self.controller.to_snapshot(),
        }
    }

    /// The names of the signals.
    pub fn names(&self) -> &Names {
        &self.names
    }

    /// The input in force.
    pub fn input(&self) -> &[f64] {
        self.controller.input()
    }

    /// The targets in force.
    pub fn targets(&self) -> Option<&[f64]> {
        self.targets.as_deref()
    }

    pub(super) fn sample(&self) -> &Sample {
        &self.sample
    }

    /// The controller.
    pub fn controller(&self) -> &OutputController {
        &self.controller
    }

    /// The controller, for an operator's commands. Change its bounds with [`Session::set_limits`].
    pub fn controller_mut(&mut self) -> &mut OutputController {
        &mut self.controller
    }

    /// Takes one sample without the line protocol. Empty `targets` stand for those in force.
    pub fn step(&mut self, sample: &OutputSample) -> OutputStep<'_> {
        let mut targets = sample.targets;
        if targets.is_empty() {
            targets = self.targets.as_deref().unwrap_or_default();
        } else if targets.len() == self.names.outputs.len()
            && targets.iter().all(|r| r.abs() <= MAX_SIGNAL)
        {
            targets.clone_into(self.targets.get_or_insert_default());
        }
        self.controller.step_with(&OutputSample { targets, ..*sample })
    }

    /// Changes the bounds that `table` has, as a line's `limits` does.
    ///
    /// # Errors
    /// If one is invalid; nothing changes then.
    pub fn set_limits(&mut self, table: &serde_json::Value) -> Result<()> {
        let limits = Some(parse_value(table, "limits")?);
        self.apply_commands(&Request { limits, ..Request::default() })
    }

    /// Takes one sample from a line of the protocol.
    pub fn answer(&mut self, line: &[u8]) -> Reply {
        let request = Request::parse(line, &self.names)
            .and_then(|request| self.apply_commands(&request).map(|()| request));
        let previous_input = self.controller.input().to_vec();
        let (mut request, error) = match request {
            Ok(request) => (request, None),
            Err(error) => (Request::default(), Some(error)),
        };
        let sample = request.to_sample(self.targets.as_deref().unwrap_or_default());
        let status = self.controller.step_with(&sample).status;
        if !request.targets.is_empty() && request.targets.iter().all(|r| r.abs() <= MAX_SIGNAL) {
            self.targets = Some(request.targets);
        }
        request.outputs.resize(self.names.outputs.len(), f64::NAN);
        request.disturbances.resize(self.names.disturbances.len(), f64::NAN);
        let Request { outputs, disturbances, has_report, .. } = request;
        self.sample = Sample { previous_input, outputs, disturbances };
        Reply::new(&self.controller, status, error, has_report)
    }

    /// Applies all of a line's commands, or none.
    fn apply_commands(&mut self, request: &Request) -> Result<()> {
        lqr_core::check::finite("u", &request.applied)?;
        let is_valid = request.manual.iter().all(|u| u.is_nan() || u.abs() <= MAX_SIGNAL);
        ensure!(is_valid, "`u_manual` must be within ±{MAX_SIGNAL:e}");
        if let Some(changes) = &request.limits {
            let mut limits = self.limits.clone();
            limits.overlay(changes);
            if let Err(error) = apply_limits(&mut self.controller, &limits, &self.names) {
                apply_limits(&mut self.controller, &self.limits, &self.names)?;
                return Err(error);
            }
            self.limits = limits;
        }
        if !request.applied.is_empty() {
            self.controller.set_applied(&request.applied)?;
        }
        for (index, &value) in request.manual.iter().enumerate() {
            self.controller.set_manual(index, Some(value).filter(|value| !value.is_nan()))?;
        }
        request.is_learning.inspect(|&is_learning| self.controller.set_learning(is_learning));
        Ok(())
    }
}

fn apply_limits(
    controller: &mut OutputController,
    limits: &LimitsSection,
    names: &Names,
) -> Result<()> {
    let set = limits.read_bounded_input_set(names.inputs.len())?;
    let ranges: Vec<_> =
        set.lower().iter().zip(set.upper()).map(|(&low, &high)| low..=high).collect();
    controller.set_input_limits(&ranges)?;
    controller.set_move_limits(&limits.read_move_bounds(names.inputs.len())?)?;
    Ok(controller.set_output_limits(&limits.read_output_bounds(names.outputs.len())?)?)
}
