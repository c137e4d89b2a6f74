//! The true plants of a batch of runs.

use lqr_core::lanes::Pack;
use lqr_core::{Matrix, Plant};

use super::polynomial_matrix::PolynomialMatrix;
use crate::{PlantPath, Scenario};

/// A drifting plant is reloaded after this many steps, which bounds the accumulated rounding error.
const MAX_DRIFT_STEPS: u64 = 1 << 16;

pub(super) struct Dynamics<'a, T> {
    scenario: &'a Scenario,
    /// One path for all runs, or one for each.
    paths: &'a [PlantPath],
    /// For each path, the step at which it is loaded again.
    reload_steps: Vec<u64>,
    a: PolynomialMatrix<T>,
    b: PolynomialMatrix<T>,
    /// The affine term of an operating point that is not an equilibrium.
    offset: Vec<T>,
    plant: Plant,
    slope: [Matrix; 2],
    scratch: Vec<f64>,
}

impl<'a, T: Pack> Dynamics<'a, T> {
    pub fn new(scenario: &'a Scenario, paths: &'a [PlantPath]) -> Self {
        let (n, m) = (scenario.cost.states(), scenario.cost.inputs());
        Self {
            scenario,
            paths,
            reload_steps: vec![0; paths.len()],
            a: PolynomialMatrix::new(paths, (n, n), 1),
            b: PolynomialMatrix::new(paths, (n, m), 1),
            offset: vec![T::default(); if scenario.operating_point.is_some() { n } else { 0 }],
            plant: Plant::zeros(n, m),
            slope: [Matrix::zeros(n, n), Matrix::zeros(n, m)],
            scratch: vec![0.0; n],
        }
    }

    /// Loads the models of `step`, and returns the step at which to call this again.
    pub fn prepare(&mut self, step: u64) -> u64 {
        for lane in 0..self.paths.len() {
            if self.reload_steps[lane] == step {
                self.reload_steps[lane] = self.load_lane(lane, step);
            }
        }
        self.reload_steps.iter().copied().fold(u64::MAX, u64::min)
    }

    fn load_lane(&mut self, lane: usize, step: u64) -> u64 {
        let path = &self.paths[lane];
        let (mut end, mut degree) = (path.write_model_at(step, &mut self.plant).end, 0);
        if let Some((state, input)) = &self.scenario.operating_point {
            self.plant.step(state, input, &mut self.scratch);
            for ((offset, next), current) in self.offset.iter_mut().zip(&self.scratch).zip(state) {
                let lanes = if self.paths.len() == 1 { 0..T::WIDTH } else { lane..lane + 1 };
                offset.lanes_mut()[lanes].fill(next - current);
            }
        } else if path.write_slope(step, &mut self.slope) {
            (end, degree) = (path.find_segment(step).end.min(step + MAX_DRIFT_STEPS), 1);
        }
        self.a.set_lane(lane, self.plant.a(), &self.slope[..degree]);
        self.b.set_lane(lane, self.plant.b(), &self.slope[1..][..degree]);
        end
    }

    /// Adds `Ax + Bu` and the affine term to `next`.
    #[inline(always)]
    pub fn add_response(&self, state: &[T], input: &[T], next: &mut [T]) {
        for (next, &offset) in next.iter_mut().zip(&self.offset) {
            *next = *next + offset;
        }
        self.a.for_each_row(
            state,
            next,
            #[inline(always)]
            |y, sum| *y = *y + sum,
        );
        self.b.for_each_row(
            input,
            next,
            #[inline(always)]
            |y, sum| *y = *y + sum,
        );
    }

    /// Advances a drifting plant by one step.
    #[inline(always)]
    pub fn advance(&mut self) {
        self.a.advance();
        self.b.advance();
    }
}
