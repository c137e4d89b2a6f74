//! The configuration of a controller, validated once.

use std::ops::RangeInclusive;
use std::sync::Arc;

use lqr_core::check::{self, ValidationResult};
use lqr_core::{Cost, Limits, Matrix, Plant, ProblemError};

use crate::constraint::ConstraintKind;
use crate::problem_layout::ProblemLayout;
use crate::{Constraint, Mpc, MpcError, SmoothCost, Term, Terminal};

const DEFAULT_HORIZON: usize = 20;
const MAX_HORIZON: u64 = 100_000;
const MAX_MEGABYTES: u64 = 1500;

/// The configuration of an [`Mpc`]. With horizon N, inputs 0 to N − 1 and states 1 to N are
/// constrained, and the terminal cost is on state N.
#[derive(Debug, Clone)]
#[must_use]
pub struct MpcBuilder {
    pub(crate) plant: Plant,
    pub(crate) cost: Cost,
    pub(crate) horizon: usize,
    pub(crate) episode: Option<usize>,
    is_shrinking: bool,
    pub(crate) limits: Limits,
    pub(crate) state_constraint_kind: ConstraintKind,
    pub(crate) terminal: Terminal,
    pub(crate) targets: Option<(Vec<f64>, Vec<f64>)>,
    pub(crate) operating_point: Option<(Vec<f64>, Vec<f64>)>,
    pub(crate) affine: Option<Vec<f64>>,
    pub(crate) move_weight: Option<Matrix>,
    pub(crate) move_limits: Option<Vec<RangeInclusive<f64>>>,
    pub(crate) dead_times: Vec<usize>,
    pub(crate) constraints: Vec<Constraint>,
    pub(crate) terms: Vec<Term>,
    pub(crate) smooth_cost: Option<Arc<dyn SmoothCost>>,
    pub(crate) max_iterations: usize,
    pub(crate) move_blocks: Option<Vec<usize>>,
    control_horizon: Option<usize>,
}

impl Mpc {
    /// The defaults are a horizon of 20, no constraints, zero targets and the Riccati terminal
    /// weight.
    pub fn builder(plant: &Plant, cost: &Cost) -> MpcBuilder {
        MpcBuilder {
            plant: plant.clone(),
            cost: cost.clone(),
            horizon: DEFAULT_HORIZON,
            episode: None,
            is_shrinking: false,
            limits: Limits::free(plant.states(), plant.inputs()),
            state_constraint_kind: ConstraintKind::Hard,
            terminal: Terminal::Riccati,
            targets: None,
            operating_point: None,
            affine: None,
            move_weight: None,
            move_limits: None,
            dead_times: vec![0; plant.inputs()],
            constraints: Vec::new(),
            terms: Vec::new(),
            smooth_cost: None,
            max_iterations: usize::MAX,
            move_blocks: None,
            control_horizon: None,
        }
    }
}

impl MpcBuilder {
    /// Plans this many steps ahead, from 1 to 100,000.
    pub fn horizon(self, horizon: usize) -> Self {
        Self { horizon, ..self }
    }

    /// Holds the inputs constant over consecutive blocks of these `lengths`. Any remainder of the
    /// horizon is one more block. A shorter horizon truncates the blocks.
    pub fn move_blocks(self, lengths: &[usize]) -> Self {
        Self { move_blocks: Some(lengths.to_vec()), ..self }
    }

    /// Optimizes the first `steps` inputs, and holds the last of them to the end of the horizon.
    pub fn control_horizon(self, steps: usize) -> Self {
        Self { control_horizon: Some(steps), ..self }
    }

    /// Makes the horizon `N − t` at step `t`, and 1 after that.
    pub fn shrinking(self) -> Self {
        Self { is_shrinking: true, ..self }
    }

    /// Plans no further than the end of an episode: the horizon is `min(N, steps − t)` at step `t`,
    /// and 1 after that. [`Mpc::reset`] starts the next episode.
    pub fn episode(self, steps: usize) -> Self {
        Self { episode: Some(steps), ..self }
    }

    /// Constrains inputs and states. A state that is to be bounded later needs a finite bound here.
    pub fn limits(self, limits: &Limits) -> Self {
        Self { limits: limits.clone(), ..self }
    }

    /// Makes the state bounds soft, at a cost of `penalty` per unit of violation at each stage.
    /// With `None` they are satisfied whenever that is feasible, in any units; otherwise their
    /// violation is minimized ahead of the cost.
    pub fn soft_states(self, penalty: Option<f64>) -> Self {
        Self { state_constraint_kind: ConstraintKind::Soft(penalty), ..self }
    }

    /// Chooses the weight on the last state.
    pub fn terminal(self, terminal: Terminal) -> Self {
        Self { terminal, ..self }
    }

    /// Measures the cost from `x_ref` and `u_ref`. They default to the operating point.
    pub fn targets(self, x_ref: &[f64], u_ref: &[f64]) -> Self {
        Self { targets: Some((x_ref.to_vec(), u_ref.to_vec())), ..self }
    }

    /// Reads every model as `x' − x̄ = A(x − x̄) + B(u − ū)`. States, inputs, targets and limits
    /// stay absolute.
    pub fn operating_point(self, state: &[f64], input: &[f64]) -> Self {
        Self { operating_point: Some((state.to_vec(), input.to_vec())), ..self }
    }

    /// Adds a known term to the model: `x' = Ax + Bu + affine`.
    pub fn affine(self, affine: &[f64]) -> Self {
        Self { affine: Some(affine.to_vec()), ..self }
    }

    /// Adds `ΔuᵀWΔu` to the stage cost, for the move `Δu = uₖ − uₖ₋₁`. `R` may then be zero.
    pub fn move_weight(self, weight: impl Into<Matrix>) -> Self {
        Self { move_weight: Some(weight.into()), ..self }
    }

    /// Bounds each input's move. Every range must contain zero.
    pub fn move_limits(self, ranges: &[RangeInclusive<f64>]) -> Self {
        Self { move_limits: Some(ranges.to_vec()), ..self }
    }

    /// Makes input `i` reach the plant `steps[i]` steps after it is chosen.
    pub fn dead_times(self, steps: &[usize]) -> Self {
        Self { dead_times: steps.to_vec(), ..self }
    }

    /// Adds a constraint. They are numbered from 0 in the order given.
    pub fn constraint(mut self, constraint: Constraint) -> Self {
        self.constraints.push(constraint);
        self
    }

    /// Adds a nonsmooth term to the cost of stages 0 to N − 1.
    pub fn term(mut self, term: Term) -> Self {
        self.terms.push(term);
        self
    }

    /// Adds a smooth convex function to the cost of stages 0 to N − 1.
    pub fn smooth_cost(self, cost: impl SmoothCost + 'static) -> Self {
        Self { smooth_cost: Some(Arc::new(cost)), ..self }
    }

    /// Limits a step to `max_iterations`, each one Riccati factorization or up to eight additions to
    /// the active set. A step that reaches the limit passes its active set on to the next.
    pub fn budget(self, max_iterations: usize) -> Self {
        Self { max_iterations, ..self }
    }

    /// Validates the configuration, allocates all workspace, and precomputes what does not depend
    /// on the state.
    ///
    /// # Errors
    /// If a part is malformed or too large, or the Riccati terminal weight does not exist.
    pub fn build(mut self) -> Result<Mpc, MpcError> {
        self.check_model()?;
        self.check_limits()?;
        self.move_blocks = self.resolve_move_blocks()?;
        if self.is_shrinking {
            self.episode = Some(self.episode.map_or(self.horizon, |steps| steps.min(self.horizon)));
        }
        let layout = ProblemLayout::new(&self);
        layout.check_horizon(self.horizon, self.terminal == Terminal::Riccati)?;
        check::dimension("states with dead times", layout.dims.states)?;
        // A stage has two stage factors and a model, a few dozen vectors, and as many entries per
        // row.
        let (z, rows) = (layout.dims.stride() as u64, layout.rows_per_step() as u64);
        let entry_count = (self.horizon as u64 + 1) * (z * (5 * z + 20) + rows * (3 * z + 85));
        let megabytes = 8 * (entry_count + 2 * z * layout.terminal_row_count as u64) / 1_000_000;
        if megabytes > MAX_MEGABYTES {
            let name = "horizon's memory in MB";
            return Err(
                ProblemError::TooLarge { name, actual: megabytes, limit: MAX_MEGABYTES }.into()
            );
        }
        Mpc::new(&self, layout)
    }

    /// The lengths of all blocks of the horizon; `None` if each is one step.
    fn resolve_move_blocks(&self) -> Result<Option<Vec<usize>>, ProblemError> {
        let mut lengths = match (&self.move_blocks, self.control_horizon) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => {
                let cause = "cannot be combined with `move_blocks`";
                return Err(ProblemError::Invalid { name: "control_horizon", cause });
            }
            (None, Some(steps)) => {
                check::count("control_horizon", steps as u64, self.horizon as u64)?;
                vec![1; steps - 1]
            }
            (Some(lengths), None) if lengths.is_empty() => {
                return Err(ProblemError::Empty { name: "move_blocks" });
            }
            (Some(lengths), None) => lengths.clone(),
        };
        lengths.iter().try_for_each(|&length| {
            check::count("move_blocks", length as u64, self.horizon as u64)
        })?;
        let total: usize = lengths.iter().sum();
        let expected = "block lengths whose sum is at most `horizon`";
        check::range("move_blocks", total as f64, total <= self.horizon, expected)?;
        lengths.extend(Some(self.horizon - total).filter(|&remainder| remainder > 0));
        Ok(Some(lengths).filter(|lengths| lengths.len() < self.horizon))
    }

    fn check_model(&self) -> ValidationResult {
        let (n, m) = (self.plant.states(), self.plant.inputs());
        self.cost.check_plant_size(&self.plant)?;
        check::count("horizon", self.horizon as u64, MAX_HORIZON)?;
        check::count("budget", self.max_iterations as u64, u64::MAX)?;
        check::count("episode", self.episode.unwrap_or(1) as u64, u64::MAX)?;
        check::length("dead_times", self.dead_times.len(), m)?;
        self.dead_times
            .iter()
            .try_for_each(|&steps| check::dimension("dead_times", steps.max(1)))?;
        if let Some((state, input)) = &self.operating_point {
            check::vector("operating_point.state", state, n)?;
            check::vector("operating_point.input", input, m)?;
        }
        if let Terminal::Weight(weight) = &self.terminal {
            check::semidefinite("terminal", weight, n)?;
        }
        self.move_weight
            .iter()
            .try_for_each(|weight| check::semidefinite("move_weight", weight, m))?;
        self.terms.iter().try_for_each(|term| term.check(n, m))
    }

    fn check_limits(&self) -> ValidationResult {
        let (n, m) = (self.plant.states(), self.plant.inputs());
        self.limits.check_size(n, m)?;
        self.state_constraint_kind.check()?;
        self.constraints.iter().try_for_each(|constraint| constraint.check(n, m))
    }
}
