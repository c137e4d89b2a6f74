//! The targets, limits and load at each step.

use std::ops::RangeInclusive;

use lqr_core::{Limits, Polytope};

use crate::Result;
use crate::error::invalid;
use crate::problem::{KeyContext, LimitsSection, MpcSection, NumericValue, Problem};

/// The targets, constraints and load from step `start` until the next change.
pub struct Phase {
    pub start: usize,
    pub x_ref: Vec<f64>,
    pub u_ref: Vec<f64>,
    pub y_ref: Option<Vec<f64>>,
    pub load: Vec<f64>,
    pub limits: Limits,
    pub moves: Vec<RangeInclusive<f64>>,
    pub outputs: Vec<RangeInclusive<f64>>,
}

/// The phases in order. The first is from step 0.
pub struct Schedule {
    pub phases: Vec<Phase>,
}

fn read_or_keep(value: &Option<NumericValue>, last: &[f64]) -> Result<Vec<f64>> {
    value.as_ref().map_or(Ok(last.to_vec()), |value| value.to_vector(last.len()))
}

impl Phase {
    pub fn from_limits(
        limits: &LimitsSection,
        x_ref: Vec<f64>,
        u_ref: Vec<f64>,
        outputs: usize,
    ) -> Result<Self> {
        let (n, m) = (x_ref.len(), u_ref.len());
        let moves = limits.read_move_bounds(m)?;
        if let Some(range) = moves.iter().find(|range| !range.contains(&0.0)) {
            let key = if *range.start() > 0.0 { "limits.du_min" } else { "limits.du_max" };
            return Err(invalid!("the move bounds must contain 0")).at_key(key);
        }
        Ok(Self {
            start: 0,
            y_ref: None,
            load: vec![0.0; n],
            limits: limits.read_relative_to(&vec![0.0; n], &vec![0.0; m])?,
            moves,
            outputs: limits.read_output_bounds(outputs)?,
            x_ref,
            u_ref,
        })
    }
}

impl Schedule {
    /// Omitted targets default to `operating_point`.
    pub fn read(
        problem: &Problem,
        section: &MpcSection,
        operating_point: (&[f64], &[f64]),
        outputs: usize,
    ) -> Result<Self> {
        let set_points = |value: &Option<NumericValue>| {
            value.as_ref().map(|value| value.to_vector(outputs)).transpose()
        };
        let state_targets =
            |value: &Option<NumericValue>, last: &[f64]| match (value, &section.y_ref) {
                (Some(_), Some(_)) => Err(invalid!("`mpc.y_ref` sets the targets of the states")),
                _ => read_or_keep(value, last),
            };
        let x_ref = state_targets(&problem.cost.x_ref, operating_point.0).at_key("cost.x_ref")?;
        let u_ref = read_or_keep(&problem.cost.u_ref, operating_point.1).at_key("cost.u_ref")?;
        let mut limits = problem.limits.clone();
        let first = Phase::from_limits(&limits, x_ref, u_ref, outputs)?;
        let mut phases =
            vec![Phase { y_ref: set_points(&section.y_ref).at_key("mpc.y_ref")?, ..first }];
        for (index, change) in section.changes.iter().enumerate() {
            let last = &phases[index];
            let mut read = || {
                if index > 0 && change.t <= last.start {
                    return Err(invalid!("the steps of the changes must be strictly increasing"))
                        .at_key("t");
                } else if change.y_ref.is_some() && last.y_ref.is_none() {
                    return Err(invalid!("only set points that `mpc.y_ref` gives can change"))
                        .at_key("y_ref");
                }
                limits.overlay(&change.limits);
                let x_ref = state_targets(&change.x_ref, &last.x_ref).at_key("x_ref")?;
                let u_ref = read_or_keep(&change.u_ref, &last.u_ref).at_key("u_ref")?;
                let phase = Phase::from_limits(&limits, x_ref, u_ref, outputs)?;
                let [new, old] = [&phase, last].map(|phase| phase.limits.inputs().rows());
                if !new.map(|face| face.0).eq(old.map(|face| face.0)) {
                    return Err(invalid!(
                        "`f_u` cannot change during the simulation; only `b_u` can"
                    ))
                    .at_key("limits.f_u");
                }
                Ok(Phase {
                    start: change.t,
                    y_ref: set_points(&change.y_ref).at_key("y_ref")?.or(last.y_ref.clone()),
                    load: read_or_keep(&change.load, &last.load).at_key("load")?,
                    ..phase
                })
            };
            let phase = read().at_key(&format!("mpc.changes[{index}]"))?;
            phases.push(phase);
        }
        Ok(Self { phases })
    }

    pub fn at(&self, step: usize) -> &Phase {
        &self.phases[self.phases.partition_point(|phase| phase.start <= step) - 1]
    }

    /// Limits that bound every state which any phase bounds, as the controller needs at the start.
    pub fn get_initial_limits(&self) -> Result<Limits> {
        let is_bounded =
            |set: &Polytope, i: usize| set.lower()[i].is_finite() || set.upper()[i].is_finite();
        let first = self.at(0);
        let ranges: Vec<_> = (0..first.x_ref.len())
            .map(|i| {
                let mut sets = self.phases.iter().map(|phase| phase.limits.states());
                let set = sets.find(|set| is_bounded(set, i)).unwrap_or(first.limits.states());
                set.lower()[i]..=set.upper()[i]
            })
            .collect();
        Ok(first.limits.clone().with_states(&ranges)?)
    }
}

pub fn is_bounded(range: &RangeInclusive<f64>) -> bool {
    range.start().is_finite() || range.end().is_finite()
}
