//! The terminal cost, and the Riccati equation that gives its default weight.

use lqr_core::{Cost, Matrix, Planner, Plant, Riccati};

use crate::MpcError;
use crate::problem_layout::ProblemLayout;
use crate::qp::{Change, Problem};

/// The weight `P` of the cost `(x_N − x_ref)ᵀP(x_N − x_ref)` that ends the horizon.
#[derive(Debug, Clone, PartialEq, Default)]
pub enum Terminal {
    /// The Riccati solution of the current model and cost, moves and dead times included: the
    /// unconstrained infinite-horizon cost. It is recomputed when either changes.
    #[default]
    Riccati,
    /// The current stage weight `Q`.
    Stage,
    /// No cost.
    Zero,
    /// A given matrix.
    Weight(Matrix),
}

/// The Riccati equation of the plant augmented with the input histories.
#[derive(Debug, Clone)]
pub(crate) struct TerminalDare {
    riccati: Riccati,
    theta: Matrix,
    extended: Plant,
    weight: Matrix,
    zero_cost: Cost,
    /// The plant that the solution is for.
    solved: Plant,
}

impl TerminalDare {
    pub fn new(
        layout: &ProblemLayout,
        problem: &Problem,
        plant: &Plant,
        cost: &Cost,
        moves: Option<&Matrix>,
    ) -> Result<Self, MpcError> {
        let (n, m) = (layout.dims.states, layout.inputs);
        let zero_cost = Cost::new(Matrix::zeros(n, n), Matrix::zeros(m, m))?;
        let mut terminal_dare = Self {
            riccati: Riccati::new(&zero_cost),
            theta: Matrix::from_fn(n, n + m, |i, j| problem.models.at(0).next.plain[(i, j)]),
            extended: Plant::zeros(n, m),
            weight: Matrix::zeros(n + m, n + m),
            zero_cost,
            solved: plant.clone(),
        };
        terminal_dare.load_cost(layout, cost, moves);
        terminal_dare.load_plant(layout, plant);
        terminal_dare.riccati.solve(&terminal_dare.extended).map_err(MpcError::Terminal)?;
        Ok(terminal_dare)
    }

    pub fn load_cost(&mut self, layout: &ProblemLayout, cost: &Cost, moves: Option<&Matrix>) {
        layout.write_weight(cost, moves, |i, j, entry| self.weight[(i, j)] = entry);
        self.riccati.cost_mut().set_sum(&self.zero_cost, 1.0, &self.weight);
    }

    fn load_plant(&mut self, layout: &ProblemLayout, plant: &Plant) {
        layout.write_theta(plant, &mut self.theta);
        self.extended.set_theta(&self.theta).ok();
    }

    pub fn is_solved_for(&self, plant: &Plant) -> bool {
        self.solved == *plant
    }

    /// Solves for `plant` and the loaded cost, without allocating.
    pub fn solve(&mut self, layout: &ProblemLayout, plant: &Plant) -> Result<(), MpcError> {
        self.load_plant(layout, plant);
        self.riccati.set_model(&self.extended).map_err(MpcError::Terminal)?;
        self.solved.copy_from(plant);
        Ok(())
    }

    pub fn write(&self, problem: &mut Problem) {
        if let Some(solution) = self.riccati.solution() {
            write_weight(solution.cost_to_go(), problem);
            problem.is_terminal_stationary = true;
        }
    }
}

/// Writes `weight` to the leading block of the terminal weight.
pub(crate) fn write_weight(weight: &Matrix, problem: &mut Problem) {
    problem.terminal_weight.values.fill(0.0);
    for j in 0..weight.cols() {
        problem.terminal_weight.col_mut(j)[..weight.rows()].copy_from_slice(weight.col(j));
    }
    problem.is_terminal_stationary = false;
    problem.mark_changed(Change::Matrices);
}
