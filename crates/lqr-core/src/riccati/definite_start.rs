//! The starting point for problems on which the recursion from `P = Q` fails.

use crate::state_scales::StateGraph;
use crate::{Cost, Matrix, Plant};

/// A terminal weight that is positive definite on the controllable states, and changes with units.
#[derive(Debug, Clone)]
pub(super) struct DefiniteStart {
    p: Matrix,
    /// How strongly each state affects the square root of the cost.
    output_gains: Vec<f64>,
    /// How far an input of unit cost moves each state.
    input_gains: Vec<f64>,
}

impl DefiniteStart {
    pub fn new(n: usize) -> Box<Self> {
        Box::new(Self {
            p: Matrix::zeros(n, n),
            output_gains: vec![0.0; n],
            input_gains: vec![0.0; n],
        })
    }

    pub fn compute_gains(&mut self, plant: &Plant, cost: &Cost) {
        let Self { output_gains, input_gains, .. } = self;
        let graph = StateGraph::new(plant.a(), output_gains);
        output_gains
            .iter_mut()
            .enumerate()
            .for_each(|(i, gain)| *gain = cost.q()[(i, i)].abs().sqrt());
        graph.transpose().propagate(output_gains);
        input_gains.fill(0.0);
        for j in 0..plant.inputs() {
            let effects =
                plant.b().col(j).iter().zip(&*output_gains).map(|(b, gain)| (b * gain).powi(2));
            let weight = cost.r()[(j, j)] + effects.sum::<f64>();
            if weight > 0.0 {
                for (gain, b) in input_gains.iter_mut().zip(plant.b().col(j)) {
                    *gain = gain.max(b.abs() / weight.sqrt());
                }
            }
        }
        graph.propagate(input_gains);
    }

    /// `Q` plus `weight` times the cost of moving each state by one unit.
    pub fn build(&mut self, cost: &Cost, weight: f64) -> &Matrix {
        self.p.copy_from(cost.q());
        for (i, gain) in
            self.input_gains.iter().enumerate().filter(|(_, gain)| gain.powi(2).is_normal())
        {
            self.p[(i, i)] += weight / (gain * gain);
        }
        &self.p
    }
}
