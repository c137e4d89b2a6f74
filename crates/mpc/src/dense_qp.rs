//! Dense convex quadratic programs, solved by the same methods as the horizon problem.

use std::ops::RangeInclusive;

use lqr_core::check::{self, Semidefinite};
use lqr_core::{Matrix, ProblemError};

use crate::Outcome;
use crate::constraint::check_range;

use crate::qp::{Change, Dimensions, Problem, Solver};

/// The solver needs a state. It has one entry, which is zero, and the variables follow it.
const STATE: [f64; 1] = [0.0];
const FIRST_VARIABLE: usize = STATE.len();
const MAX_ROW_COUNT: u64 = 20_000;

/// A convex quadratic program with two-sided bounds on its variables and on the rows of `A`:
///
/// ```text
/// minimize    ½ xᵀHx + gᵀx + Σ penaltyᵢ · violationᵢ    (the sum is over the soft rows)
/// subject to  x and the hard rows of Ax within their bounds
/// ```
///
/// Only [`new`](Self::new) allocates. Each solve starts from the active set of the previous one, and
/// reuses its factorization unless `H` or `A` has been set since.
///
/// ```
/// use mpc::lqr_core::Matrix;
/// use mpc::{DenseQp, Outcome};
///
/// // The point nearest to (1, 2) with x₀ ≥ 0.25 and x₀ + x₁ ≤ 1.
/// let mut qp = DenseQp::new(2, 1)?;
/// qp.set_hessian(&Matrix::identity(2))?;
/// qp.set_gradient(&[-1.0, -2.0])?;
/// qp.set_variable_bounds(0, 0.25..=f64::INFINITY)?;
/// qp.set_row(0, &[1.0, 1.0])?;
/// qp.set_row_bounds(0, f64::NEG_INFINITY..=1.0)?;
/// assert_eq!(qp.solve(), Outcome::Optimal);
/// assert!((qp.solution().unwrap()[1] - 0.75).abs() < 1e-12);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct DenseQp {
    solver: Solver,
    hessian_check: Semidefinite,
    max_iterations: usize,
    solution: Vec<f64>,
    is_solved: bool,
}

/// Each setter fails, and changes nothing, if an index is out of range or an argument has the wrong
/// shape or is not finite. Bounds may be infinite.
impl DenseQp {
    /// A program with `H`, `g` and `A` zero, no bounds, and every row hard.
    ///
    /// # Errors
    /// Unless `variable_count` is from 1 to 1,000 and `row_count` is at most 20,000.
    pub fn new(variable_count: usize, row_count: usize) -> Result<Self, ProblemError> {
        check::dimension("variable_count", variable_count)?;
        check::count("row_count", row_count.max(1) as u64, MAX_ROW_COUNT)?;
        let dims = Dimensions { states: STATE.len(), inputs: variable_count };
        let mut problem = Problem::new(dims, variable_count + row_count, 0, 1);
        for index in 0..variable_count {
            problem.models.shared_mut().rows.set(index, FIRST_VARIABLE + index, 1.0);
        }
        Ok(Self {
            solver: Solver::new(problem, None),
            hessian_check: Semidefinite::new(variable_count),
            max_iterations: usize::MAX,
            solution: vec![0.0; variable_count],
            is_solved: false,
        })
    }

    /// Sets `H`, which must be symmetric and positive semidefinite. A singular `H` is regularized
    /// by 10⁻⁹ of its largest entry along its null space. One whose condition number, after diagonal
    /// scaling, exceeds 10⁹ is solved in extended precision, which is up to a few hundred times slower.
    pub fn set_hessian(&mut self, hessian: &Matrix) -> Result<(), ProblemError> {
        self.hessian_check.check("hessian", hessian)?;
        let weight = self.solver.problem.weights.shared_mut();
        for j in 0..hessian.cols() {
            let column = &mut weight.col_mut(FIRST_VARIABLE + j)[FIRST_VARIABLE..];
            column[..hessian.rows()].copy_from_slice(hessian.col(j));
        }
        self.solver.problem.mark_changed(Change::Matrices);
        Ok(())
    }

    /// Sets `g`.
    pub fn set_gradient(&mut self, gradient: &[f64]) -> Result<(), ProblemError> {
        check::vector("gradient", gradient, self.solution.len())?;
        let problem = &mut self.solver.problem;
        problem.gradients.col_mut(0)[FIRST_VARIABLE..][..gradient.len()].copy_from_slice(gradient);
        problem.mark_changed(Change::Vectors);
        Ok(())
    }

    /// Sets the hard bounds of variable `index`.
    pub fn set_variable_bounds(
        &mut self,
        index: usize,
        bounds: RangeInclusive<f64>,
    ) -> Result<(), ProblemError> {
        let is_valid = index < self.solution.len();
        check::range("index", index as f64, is_valid, "below `variable_count`")?;
        check_range("bounds", &bounds)?;
        self.solver.problem.set_bounds(index, &bounds);
        Ok(())
    }

    /// Sets row `index` of `A`.
    pub fn set_row(&mut self, index: usize, coefficients: &[f64]) -> Result<(), ProblemError> {
        let row = self.locate_row(index)?;
        check::vector("coefficients", coefficients, self.solution.len())?;
        let rows = &mut self.solver.problem.models.shared_mut().rows;
        (FIRST_VARIABLE..).zip(coefficients).for_each(|(j, &entry)| rows.set(row, j, entry));
        self.solver.problem.mark_changed(Change::Matrices);
        Ok(())
    }

    /// Sets the bounds of row `index`. Equal bounds make an equality.
    pub fn set_row_bounds(
        &mut self,
        index: usize,
        bounds: RangeInclusive<f64>,
    ) -> Result<(), ProblemError> {
        let row = self.locate_row(index)?;
        check_range("bounds", &bounds)?;
        self.solver.problem.set_bounds(row, &bounds);
        Ok(())
    }

    /// Makes row `index` soft, at a cost of `penalty` per unit of violation, or hard if `penalty`
    /// is infinite. The penalty must be above zero.
    pub fn set_row_penalty(&mut self, index: usize, penalty: f64) -> Result<(), ProblemError> {
        let row = self.locate_row(index)?;
        if penalty != f64::INFINITY {
            check::positive("penalty", penalty)?;
        }
        self.solver.problem.penalty[row] = penalty;
        self.solver.problem.has_soft_rows |= penalty.is_finite();
        Ok(())
    }

    /// Limits each solve to `max_iterations`, which must be at least 1. A solve that reaches the
    /// limit returns [`Outcome::OutOfBudget`], and the next one continues from its active set.
    pub fn set_max_iterations(&mut self, max_iterations: usize) -> Result<(), ProblemError> {
        check::count("max_iterations", max_iterations as u64, u64::MAX)?;
        self.max_iterations = max_iterations;
        Ok(())
    }

    fn locate_row(&self, index: usize) -> Result<usize, ProblemError> {
        let row_count = self.solver.problem.rows_per_step - self.solution.len();
        check::range("index", index as f64, index < row_count, "below `row_count`")?;
        Ok(self.solution.len() + index)
    }
}

impl DenseQp {
    /// Solves the program as it now is.
    pub fn solve(&mut self) -> Outcome {
        let result = self.solver.solve(&STATE, 0, self.max_iterations);
        self.is_solved = result.is_ok();
        let (problem, rows) = (&self.solver.problem, self.solver.rows());
        for (index, value) in self.solution.iter_mut().enumerate() {
            *value = rows[index].clamp(problem.lower[index], problem.upper[index]);
        }
        self.solver.get_outcome(result)
    }

    /// The minimizer, if the last solve found one. It is exactly within the variables' bounds.
    pub fn solution(&self) -> Option<&[f64]> {
        self.is_solved.then_some(&self.solution)
    }

    /// The multiplier of row `index` at the solution: positive at an upper bound, negative at a
    /// lower one, else zero. `None` without a solution or if there is no such row.
    pub fn row_multiplier(&self, index: usize) -> Option<f64> {
        let row = self.locate_row(index).ok().filter(|_| self.is_solved)?;
        let active = self.solver.active_set().iter().find(|active| active.row == row);
        Some(active.map_or(0.0, |active| active.multiplier))
    }

    /// The iterations of the last solve.
    pub fn iterations(&self) -> usize {
        self.solver.iterations()
    }

    /// Discards the warm start, so that the next solve does not depend on earlier ones.
    pub fn reset(&mut self) {
        self.solver.reset();
        self.is_solved = false;
    }
}
