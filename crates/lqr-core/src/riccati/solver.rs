//! One solve of the equation: from a given start, or from each cold start in turn.

use super::Lqr;
use super::definite_start::DefiniteStart;
use super::newton::{Conditioning, Start};
use super::workspace::{Workspace, with_workspace};
use crate::{Cost, Matrix, Plant, RiccatiError};

/// The multiples of each state's natural weight that later starts add to `Q`.
const START_WEIGHTS: [f64; 2] = [1e-6, 1.0];

/// The default allocates each part when it is first needed.
#[derive(Debug, Clone, Default)]
pub(super) struct DareSolver {
    workspace: Option<Box<Workspace<Matrix>>>,
    definite_start: Option<Box<DefiniteStart>>,
}

impl DareSolver {
    pub fn preallocate(n: usize, m: usize) -> Self {
        Self {
            workspace: Some(Workspace::allocate(n, m)),
            definite_start: Some(DefiniteStart::new(n)),
        }
    }

    /// Writes `solution` only on success.
    pub fn solve_from(
        &mut self,
        plant: &Plant,
        cost: &Cost,
        p: &Matrix,
        start: Start,
        solution: &mut Lqr,
    ) -> Result<Conditioning, RiccatiError> {
        let (n, m) = (plant.states(), plant.inputs());
        with_workspace!(
            (n, m),
            self.workspace.get_or_insert_with(|| Workspace::allocate(n, m)),
            |workspace| {
                workspace.load(plant, cost, p);
                let conditioning = workspace.solve(start)?;
                workspace.store(solution);
                Ok(conditioning)
            }
        )
    }

    /// Starts from `P = Q`. That fails if an unstable mode has (almost) no cost or `R + BᵀQB` is
    /// singular; the recursion from a positive definite `P` reaches the stabilizing solution even then.
    #[inline]
    pub fn solve_cold(
        &mut self,
        plant: &Plant,
        cost: &Cost,
        solution: &mut Lqr,
    ) -> Result<Conditioning, RiccatiError> {
        let mut result = self.solve_from(plant, cost, cost.q(), Start::Cold, solution);
        if result.is_err() {
            let mut start =
                self.definite_start.take().unwrap_or_else(|| DefiniteStart::new(plant.states()));
            start.compute_gains(plant, cost);
            for weight in START_WEIGHTS {
                result = result.or_else(|_| {
                    self.solve_from(plant, cost, start.build(cost, weight), Start::Cold, solution)
                });
            }
            self.definite_start = Some(start);
        }
        result
    }
}
