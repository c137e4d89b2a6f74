//! The controller that a problem file describes.

use adaptive::{OutputController, OutputControllerBuilder};
use lqr_core::{Matrix, ProblemError};
use serde::{Deserialize, Serialize};

use crate::error::invalid;
use crate::problem::{KeyContext, LimitsSection, NumericValue, Problem, commands, require_key};
use crate::{Document, Result};

/// The names in `signals`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Names {
    /// `signals.inputs`.
    pub inputs: Vec<String>,
    /// `signals.outputs`.
    pub outputs: Vec<String>,
    /// `signals.disturbances`.
    #[serde(default)]
    pub disturbances: Vec<String>,
}

/// What `control` reads from a problem file.
pub struct Setup {
    /// The controller's options, which have been validated.
    pub builder: OutputControllerBuilder,
    /// The names of the signals.
    pub names: Names,
    pub(super) limits: LimitsSection,
    /// The targets until a line gives others.
    pub targets: Option<Vec<f64>>,
}

impl Setup {
    /// # Errors
    /// If a key is missing, invalid or not supported by `control`. The error names it.
    pub fn read(document: &Document) -> Result<Self> {
        document.read_problem(&commands::CONTROL, Self::from_problem)
    }

    fn from_problem(problem: &Problem) -> Result<Self> {
        let signals = require_key(&problem.signals, "signals")?;
        let (inputs, outputs) = signals.read_names()?;
        let (m, p, limits) = (inputs.len(), outputs.len(), &problem.limits);
        // In a file from `identify`, `q` and `x_ref` are for a state that starts with the outputs.
        let states = problem.plant.read_model().map_or(p, |plant| plant.states().max(p));
        let cost =
            problem.cost.read_weights(states, m).or_else(|_| problem.cost.read_weights(p, m))?;
        let mut q = Matrix::zeros(p, p);
        q.copy_from_block(cost.q(), 0, 0);
        let mut on_outputs = Matrix::zeros(cost.q().rows(), cost.q().cols());
        on_outputs.set_block(0, 0, &q);
        if on_outputs != *cost.q() {
            let cause =
                invalid!("`control` weighs only the outputs, which are the first {p} states");
            return Err(cause).at_key("cost.q");
        }
        let targets =
            problem.cost.x_ref.as_ref().map(|x| x.to_vector(states).or_else(|_| x.to_vector(p)));
        let targets = targets.transpose().at_key("cost.x_ref")?.map(|state| state[..p].to_vec());
        let mut builder = OutputController::builder(q, &limits.read_bounded_input_set(m)?)
            .disturbance_count(signals.disturbances.len())
            .input_weight(cost.r())
            .move_limits(&limits.read_move_bounds(m)?)
            .output_limits(&limits.read_output_bounds(p)?);
        if let Some(weight) = problem.cost.read_move_weight(m)? {
            builder = builder.move_weight(weight);
        }
        if let Some(input) = &problem.cost.u_ref {
            builder = builder.first_input(&input.to_vector(m).at_key("cost.u_ref")?);
        }
        if let Some(model) = &signals.model {
            builder = builder.model(model);
        }
        builder = read_hardware(builder, limits, m, p)?;
        // Built here once, so that an error has its line in the file.
        builder.clone().build().or_else(|error| Err(error.clone()).in_table(find_table(&error)))?;
        Ok(Self {
            builder,
            names: Names {
                inputs: inputs.to_vec(),
                outputs: outputs.to_vec(),
                disturbances: signals.disturbances.clone(),
            },
            limits: limits.clone(),
            targets,
        })
    }
}

/// Adds the keys that describe the actuators and sensors.
fn read_hardware(
    builder: OutputControllerBuilder,
    limits: &LimitsSection,
    input_count: usize,
    output_count: usize,
) -> Result<OutputControllerBuilder> {
    let read = |key: &str, value: &Option<NumericValue>, default: f64| {
        let given = value.as_ref().map(|value| value.to_bounds(input_count, default));
        given.unwrap_or(Ok(vec![default; input_count])).at_key(key).at_key("limits")
    };
    let read_counts = |key: &str, value| -> Result<Vec<u32>> {
        let counts = read(key, value, 0.0)?;
        match counts.iter().find(|&&count| f64::from(count as u32) != count) {
            Some(count) => Err(invalid!("expected a whole number of samples, not {count}"))
                .at_key(key)
                .at_key("limits"),
            None => Ok(counts.into_iter().map(|count| count as u32).collect()),
        }
    };
    let builder = builder
        .excitation_limits(&read("excitation_max", &limits.excitation_max, f64::INFINITY)?)
        .input_steps(&read("u_step", &limits.u_step, 0.0)?)
        .minimum_dwell_times(
            &read_counts("min_on_samples", &limits.min_on_samples)?,
            &read_counts("min_off_samples", &limits.min_off_samples)?,
        )
        .sensor_ranges(&limits.read_sensor_ranges(output_count)?);
    Ok(match &limits.u_fail_safe {
        Some(input) => {
            builder.fail_safe_input(&input.to_vector(input_count).at_key("limits.u_fail_safe")?)
        }
        None => builder,
    })
}

fn find_table(error: &ProblemError) -> &'static str {
    match error.name() {
        Some("inputs" | "outputs" | "disturbances" | "model") => "signals",
        Some("q" | "r" | "r_rate" | "u_ref") => "cost",
        _ => "limits",
    }
}
