//! The adaptive controller of a problem file, for a caller that runs the loop itself.

use ::adaptive::AdaptiveBuilder;
use lqr_core::{Cost, check};

use crate::problem::{NumericValue, Problem, commands};
use crate::registry::{ControllerConfig, learners};
use crate::{Document, Result};

/// The settings of an adaptive controller.
pub struct AdaptiveSetup {
    /// Configured from `cost`, `limits` and `known`. It never sees `plant`.
    pub builder: AdaptiveBuilder,
    /// The stage cost, which has the numbers of states and inputs.
    pub cost: Cost,
    /// `x_ref` and `u_ref`.
    pub targets: (Vec<f64>, Vec<f64>),
}

impl AdaptiveSetup {
    /// The numbers of states and inputs are those of the first key that is not a single number.
    ///
    /// # Errors
    /// If a key is missing or invalid, or cannot be honoured.
    pub fn read(document: &Document) -> Result<Self> {
        document.read_problem(&commands::ADAPTIVE, |problem| {
            let (n, m) = infer_sizes(problem);
            check::dimension("states", n).and(check::dimension("inputs", m))?;
            let cost = problem.cost.read_weights(n, m)?;
            let (model, unknowns) = problem.read_nominal_model(n, m)?;
            let config = ControllerConfig {
                limits: problem.limits.read_relative_to(&vec![0.0; n], &vec![0.0; m])?,
                gains: problem.known.read_gains(n, m)?,
                model,
                unknowns,
                ..ControllerConfig::new(cost.clone())
            };
            let targets = problem.cost.read_targets(n, m)?;
            let builder = learners::Adaptive::default().options(&config);
            Ok(Self { builder: builder.targets(&targets.0, &targets.1), cost, targets })
        })
    }
}

fn infer_sizes(problem: &Problem) -> (usize, usize) {
    let Problem { cost, limits, known, plant, .. } = problem;
    let count_items = |values: &[&Option<NumericValue>]| {
        values.iter().find_map(|value| value.as_ref()?.item_count())
    };
    let read_shape = |value: &Option<NumericValue>, rows| {
        Some(value.as_ref()?.to_matrix_with_rows(rows).ok()?.shape())
    };
    let input_count = count_items(&[&cost.r, &cost.u_ref, &limits.u_min, &limits.u_max]);
    let gain_shape = read_shape(&known.gain, input_count.unwrap_or(1));
    let state_count =
        count_items(&[&cost.q, &cost.x_ref, &limits.x_min, &limits.x_max, &known.a, &plant.a])
            .or(gain_shape.map(|shape| shape.1))
            .unwrap_or(1);
    let b_shape = read_shape(&known.b, state_count).or_else(|| read_shape(&plant.b, state_count));
    let input_count =
        input_count.or(b_shape.map(|shape| shape.1)).or(gain_shape.map(|shape| shape.0));
    (state_count, input_count.unwrap_or(1))
}
