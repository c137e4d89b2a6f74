//! A finite-horizon control problem, independent of the plant, and its planner.

use std::sync::Arc;

use lqr_core::{Cost, Limits, Matrix, Planner, Plant, ProblemError, check};

use crate::constraint::huber;
use crate::{Mpc, MpcError, Outcome, SmoothCost, Term, Terminal};

/// The problem of an episode: minimize `Σ cₜ(xₜ, uₜ)` over `steps` steps, under constraints and
/// with no terminal cost. A learner, its comparator and the regret computation share one.
///
/// `cₜ` is a quadratic and any nonsmooth terms, measured from the targets of step `t`, plus any
/// smooth cost. Each `with_…` rejects values of the wrong size or that are not finite.
#[derive(Debug, Clone)]
pub struct Task {
    cost: Cost,
    limits: Limits,
    steps: u64,
    horizon: usize,
    targets: Vec<Targets>,
    terms: Vec<Term>,
    smooth_cost: Option<Arc<dyn SmoothCost>>,
}

#[derive(Debug, Clone)]
struct Targets {
    from: u64,
    state: Vec<f64>,
    input: Vec<f64>,
}

impl Task {
    /// `steps` steps of `cost`, with zero targets, no limits, and plans that reach to the end.
    ///
    /// # Errors
    /// If there are no steps.
    pub fn new(cost: Cost, steps: u64) -> Result<Self, ProblemError> {
        check::count("steps", steps, usize::MAX as u64)?;
        let (n, m) = (cost.states(), cost.inputs());
        check::dimension("q", n)?;
        check::dimension("r", m)?;
        Ok(Self {
            cost,
            limits: Limits::free(n, m),
            steps,
            horizon: steps as usize,
            targets: vec![Targets { from: 0, state: vec![0.0; n], input: vec![0.0; m] }],
            terms: Vec::new(),
            smooth_cost: None,
        })
    }

    /// Keeps inputs and states within `limits`.
    pub fn with_limits(self, limits: Limits) -> Result<Self, ProblemError> {
        limits.check_size(self.cost.states(), self.cost.inputs())?;
        Ok(Self { limits, ..self })
    }

    /// Plans at most `horizon` steps ahead, so that a step's time does not grow with the episode.
    pub fn with_horizon(self, horizon: usize) -> Result<Self, ProblemError> {
        check::count("horizon", horizon as u64, u64::MAX)?;
        Ok(Self { horizon: horizon.min(self.steps as usize), ..self })
    }

    /// From step `from` until the next change, measures the cost from `state` and `input`. Plans
    /// preview the change.
    pub fn with_targets(
        mut self,
        from: u64,
        state: &[f64],
        input: &[f64],
    ) -> Result<Self, ProblemError> {
        check::vector("x_ref", state, self.cost.states())?;
        check::vector("u_ref", input, self.cost.inputs())?;
        let targets = Targets { from, state: state.to_vec(), input: input.to_vec() };
        self.targets.insert(self.find_targets(from) + 1, targets);
        Ok(self)
    }

    /// Adds an absolute-value or Huber term.
    pub fn with_term(mut self, term: Term) -> Result<Self, ProblemError> {
        term.check(self.cost.states(), self.cost.inputs())?;
        self.terms.push(term);
        Ok(self)
    }

    /// Adds a smooth convex cost, which may vary with the step.
    #[must_use]
    pub fn with_smooth_cost(self, cost: impl SmoothCost + 'static) -> Self {
        Self { smooth_cost: Some(Arc::new(cost)), ..self }
    }

    /// The quadratic part of the cost.
    pub fn cost(&self) -> &Cost {
        &self.cost
    }

    /// The limits.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The most steps that a plan looks ahead.
    pub fn horizon(&self) -> usize {
        self.horizon
    }

    /// The length of an episode.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// `cₜ(x, u)`.
    pub fn stage_cost(&self, step: u64, state: &[f64], input: &[f64]) -> f64 {
        let targets = &self.targets[self.find_targets(step)];
        let (x, u) = ((state, &targets.state[..]), (input, &targets.input[..]));
        let nonsmooth = self.terms.iter().map(|term| {
            let error = weighted_error(&term.on_state, x) + weighted_error(&term.on_input, u);
            term.weight * huber(error.abs(), term.width)
        });
        quadratic_form(self.cost.q(), x, x)
            + quadratic_form(self.cost.r(), u, u)
            + 2.0 * quadratic_form(self.cost.s(), x, u)
            + nonsmooth.sum::<f64>()
            + self.smooth_cost.as_ref().map_or(0.0, |cost| cost.value(step as usize, state, input))
    }

    /// The MPC for this task under the model `plant`, at step 0.
    ///
    /// # Errors
    /// If the plant has another size, or the horizon is too long.
    pub fn planner(&self, plant: &Plant) -> Result<TaskPlanner, MpcError> {
        let mut builder = Mpc::builder(plant, &self.cost)
            .horizon(self.horizon)
            .episode(self.steps as usize)
            .limits(&self.limits)
            .terminal(Terminal::Zero);
        (builder.terms, builder.smooth_cost) = (self.terms.clone(), self.smooth_cost.clone());
        let mpc = builder.build()?;
        Ok(TaskPlanner { task: self.clone(), mpc, step: 0, uniform_targets: None, outcome: None })
    }

    /// The index of the targets of `step`.
    fn find_targets(&self, step: u64) -> usize {
        self.targets.partition_point(|targets| targets.from <= step) - 1
    }
}

/// A vector with its target.
type WithTarget<'a> = (&'a [f64], &'a [f64]);

fn weighted_error(weights: &[f64], (value, target): WithTarget) -> f64 {
    weights.iter().zip(value.iter().zip(target)).map(|(weight, (v, t))| weight * (v - t)).sum()
}

fn quadratic_form(weight: &Matrix, left: WithTarget, (right, target): WithTarget) -> f64 {
    (0..right.len()).map(|j| weighted_error(weight.col(j), left) * (right[j] - target[j])).sum()
}

/// An [`Mpc`] that follows a [`Task`] through an episode: its horizon shrinks towards the end, and
/// it previews the targets. Its steps allocate nothing.
#[derive(Debug, Clone)]
pub struct TaskPlanner {
    task: Task,
    mpc: Mpc,
    step: u64,
    /// The index of the targets, if all stages have the same.
    uniform_targets: Option<usize>,
    outcome: Option<Outcome>,
}

impl TaskPlanner {
    /// Goes back to step 0, with the same model.
    pub fn restart(&mut self) {
        self.mpc.reset();
        (self.step, self.outcome) = (0, None);
    }

    /// How the last step ended; `None` before the first, or if the state was not finite.
    pub fn outcome(&self) -> Option<Outcome> {
        self.outcome
    }

    fn preview_targets(&mut self) -> Result<(), MpcError> {
        let (task, horizon) = (&self.task, self.mpc.horizon());
        let (first, last) =
            (task.find_targets(self.step), task.find_targets(self.step + horizon as u64 - 1));
        if first != last {
            self.uniform_targets = None;
            for stage in 0..horizon {
                let Targets { state, input, .. } =
                    &task.targets[task.find_targets(self.step + stage as u64)];
                self.mpc.set_stage_targets(stage, state, input)?;
            }
        } else if self.uniform_targets.replace(first) != Some(first) {
            self.mpc.set_targets(&task.targets[first].state, &task.targets[first].input)?;
        }
        Ok(())
    }
}

impl Planner for TaskPlanner {
    type Error = MpcError;

    fn set_model(&mut self, model: &Plant) -> Result<(), MpcError> {
        self.mpc.set_model(model)
    }

    fn plan(&mut self, state: &[f64], input: &mut [f64]) {
        self.preview_targets().expect("the task has checked its targets");
        self.step += 1;
        let solved = self.mpc.step(state).map(|step| {
            input.iter_mut().zip(step.input()).for_each(|(out, value)| *out = *value);
            step.outcome()
        });
        self.outcome = solved.ok();
        if self.outcome.is_none() {
            self.mpc.plan(state, input);
        }
    }
}
