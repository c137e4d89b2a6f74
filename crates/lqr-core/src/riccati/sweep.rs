//! The backward Riccati recursion, one step at a time.

use lqr_linalg::dense::Dense;

use super::Lqr;
use super::workspace::{Workspace, with_workspace};
use crate::{Cost, Matrix, Plant, RiccatiError, check};

/// The recursion `P ← Q + AᵀPA − (AᵀPB + S) H⁻¹ (BᵀPA + Sᵀ)`. Only `new` allocates.
///
/// Stepping through a sequence of plants from the last gives the time-varying optimum; stepping
/// with a slowly moving model tracks its steady-state solution.
#[derive(Debug, Clone)]
pub struct RiccatiSweep {
    lqr: Lqr,
    workspace: Box<Workspace<Matrix>>,
}

impl RiccatiSweep {
    /// Starts from `P = 0`.
    pub fn new(states: usize, inputs: usize) -> Self {
        Self { lqr: Lqr::zeros(states, inputs), workspace: Workspace::allocate(states, inputs) }
    }

    /// Restarts from `P = cost_to_go`.
    pub fn restart(&mut self, cost_to_go: &Matrix) {
        self.lqr.cost_to_go.copy_from(cost_to_go);
    }

    /// The cost-to-go and gain after the last step.
    pub fn lqr(&self) -> &Lqr {
        &self.lqr
    }

    /// Steps back once. Returns the largest change of a diagonal entry of `P` relative to that
    /// entry; or `None`, with nothing changed, if `H` is singular or `P` overflows.
    pub fn step(&mut self, plant: &Plant, cost: &Cost) -> Option<f64> {
        let (Self { lqr, workspace: heap }, sizes) = (self, (plant.states(), plant.inputs()));
        assert!(
            (sizes.1, sizes.0) == lqr.gain.shape() && sizes == cost.s().shape(),
            "sizes differ"
        );
        with_workspace!(sizes, heap, |workspace| {
            workspace.load(plant, cost, &lqr.cost_to_go);
            workspace.compute_gain()?;
            workspace.compute_open_loop_step();
            let change = workspace.accept_step()?;
            workspace.store(lqr);
            Some(change)
        })
    }
}

impl<M: Dense> Workspace<M> {
    /// Replaces `p` by `next`, and returns the relative change. `None` if `next` has overflowed.
    #[inline(always)]
    fn accept_step(&mut self) -> Option<f64> {
        let [previous, current, zeros, sums, _] = &mut self.vectors;
        sums.as_mut().fill(0.0);
        self.next.add_weighted_squares(zeros, sums);
        self.p.read_diagonal(previous);
        self.next.read_diagonal(current);
        std::mem::swap(&mut self.p, &mut self.next);
        let (mut change, mut is_finite) = (0.0_f64, true);
        for (i, &entry) in current.as_ref().iter().enumerate() {
            change = change
                .max((entry - previous.as_ref()[i]).abs() / (entry.abs() + f64::MIN_POSITIVE));
            is_finite &= sums.as_ref()[i] == 0.0;
        }
        is_finite.then_some(change)
    }
}

/// The optimum over one step with each of `plants` and then the cost `xᵀ · terminal · x`:
/// entry `t` is the cost-to-go and gain at step `t`.
///
/// # Errors
/// If shapes disagree, or the optimal input is not unique at some step.
pub fn finite_horizon(
    plants: &[Plant],
    cost: &Cost,
    terminal: &Matrix,
) -> Result<Vec<Lqr>, RiccatiError> {
    check::semidefinite("terminal", terminal, cost.states())?;
    let mut sweep = RiccatiSweep::new(cost.states(), cost.inputs());
    sweep.restart(terminal);
    let mut stages = Vec::with_capacity(plants.len());
    for plant in plants.iter().rev() {
        cost.check_plant_size(plant)?;
        sweep.step(plant, cost).ok_or(RiccatiError::SingularInput)?;
        stages.push(sweep.lqr.clone());
    }
    stages.reverse();
    Ok(stages)
}
