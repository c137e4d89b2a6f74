//! The initial guess of a solve: the previous active set, shifted by one time step or unshifted.

use lqr_core::PreallocatedVec;

use super::{ActiveConstraint, Problem};

/// Constraints that are active during a transient move one step earlier at each solve; those caused
/// by the end of the horizon or a persistent disturbance do not. The guess follows whichever rule has
/// recently predicted better.
#[derive(Debug, Clone)]
pub(super) struct WarmStart {
    /// The previous active set, and whether each row was saturated.
    previous: PreallocatedVec<(ActiveConstraint, bool)>,
    /// The sign of each row's multiplier in `previous`.
    signs: Vec<i8>,
    /// The number of rows by which shifting has recently predicted better.
    shift_advantage: f64,
}

impl WarmStart {
    pub fn new(problem: &Problem) -> Self {
        let row_count = problem.lower.len();
        Self {
            previous: PreallocatedVec::new(row_count),
            signs: vec![0; row_count + problem.rows_per_step],
            shift_advantage: 0.0,
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.previous.iter().for_each(|(active, _)| self.signs[active.row] = 0);
        self.previous.clear();
    }

    /// Writes the guess for `steps` time steps later.
    #[inline]
    pub fn write_guess(
        &self,
        problem: &Problem,
        steps: usize,
        has_shrunk: bool,
        guess: &mut PreallocatedVec<ActiveConstraint>,
    ) {
        let (first, count) = (problem.first_row(0), problem.row_count());
        let shifts = self.shift_advantage >= 0.0 || has_shrunk;
        let shift = if shifts { steps * problem.rows_per_step } else { 0 };
        guess.clear();
        for &(ActiveConstraint { row, multiplier }, is_saturated) in self.previous.iter() {
            // The new last time step repeats the old one.
            let is_last = row + shift >= count && !has_shrunk;
            let stays =
                row < first || is_last && self.signs.get(row + shift).is_none_or(|&sign| sign == 0);
            if row >= first + shift {
                push_if_bounded(problem, guess, (row - shift, multiplier, is_saturated));
            }
            if stays {
                push_if_bounded(problem, guess, (row, multiplier, is_saturated));
            }
        }
        // Of linearly dependent rows the first are activated, so those that were active go first.
        let mut kept = 0;
        for index in 0..guess.len() {
            if self.signs[guess[index].row] != 0 {
                guess.swap(kept, index);
                kept += 1;
            }
        }
    }

    /// Stores the active set of a solve.
    #[inline]
    pub fn record(&mut self, problem: &Problem, active_set: &[ActiveConstraint]) {
        let (first, r, count) = (problem.first_row(0), problem.rows_per_step, problem.row_count());
        let sign = |active: &ActiveConstraint| if active.multiplier > 0.0 { 1 } else { -1 };
        let mut advantage = 0;
        for active in
            active_set.iter().filter(|active| active.row >= first && active.row + r < count)
        {
            let matches = |row: usize| i32::from(self.signs[row] == sign(active));
            advantage += 2 * (matches(active.row + r) - matches(active.row));
        }
        for (active, _) in self.previous.iter() {
            advantage += i32::from((first..first + r).contains(&active.row));
            advantage -= i32::from((count - r..count).contains(&active.row));
        }
        self.shift_advantage = 0.5 * self.shift_advantage + f64::from(advantage);
        self.clear();
        for active in active_set {
            self.previous.push((*active, active.multiplier.abs() >= problem.penalty[active.row]));
            self.signs[active.row] = sign(active);
        }
    }
}

#[inline(always)]
fn push_if_bounded(
    problem: &Problem,
    guess: &mut Vec<ActiveConstraint>,
    (row, mut multiplier, is_saturated): (usize, f64, bool),
) {
    let bounds = if multiplier > 0.0 { &problem.upper } else { &problem.lower };
    if row < problem.row_count() && bounds[row].is_finite() {
        // A saturated row stays saturated when its penalty changes.
        if is_saturated && problem.penalty[row].is_finite() {
            multiplier = problem.penalty[row].copysign(multiplier);
        }
        guess.push(ActiveConstraint { row, multiplier });
    }
}
