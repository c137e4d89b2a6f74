//! Named access to the state of a [`ChangeBelief`], for storing and restoring it.

use lqr_core::Matrix;
use sysid::MatrixNormal;

use super::ChangeBelief;
use super::history::JumpSequence;

/// Reads or overwrites the values of a state, one integer at a time and always in the same order.
/// The names are part of stored formats.
#[doc(hidden)]
pub trait StateVisitor {
    /// Visits the next value under `name`, which must not exceed `max`.
    fn visit_bounded_integer(&mut self, name: &'static str, value: &mut u64, max: u64);

    /// Visits any integer.
    fn visit_integer(&mut self, name: &'static str, value: &mut u64) {
        self.visit_bounded_integer(name, value, u64::MAX);
    }

    /// Visits an index below `length`.
    fn visit_index(&mut self, name: &'static str, index: &mut usize, length: usize) {
        let mut value = *index as u64;
        self.visit_bounded_integer(name, &mut value, length as u64 - 1);
        *index = value as usize;
    }

    /// Visits a flag as 0 or 1.
    fn visit_flag(&mut self, name: &'static str, flag: &mut bool) {
        let mut value = u64::from(*flag);
        self.visit_bounded_integer(name, &mut value, 1);
        *flag = value == 1;
    }

    /// Visits the bit pattern of a number.
    fn visit_number(&mut self, name: &'static str, number: &mut f64) {
        let mut bits = number.to_bits();
        self.visit_integer(name, &mut bits);
        *number = f64::from_bits(bits);
    }

    /// Visits each number.
    fn visit_numbers(&mut self, name: &'static str, numbers: &mut [f64]) {
        numbers.iter_mut().for_each(|number| self.visit_number(name, number));
    }

    /// Visits a matrix in column-major order.
    fn visit_matrix(&mut self, name: &'static str, matrix: &mut Matrix) {
        (0..matrix.cols()).for_each(|j| self.visit_numbers(name, matrix.col_mut(j)));
    }

    /// Visits the mean, then the column covariance.
    fn visit_distribution(&mut self, name: &'static str, distribution: &mut MatrixNormal) {
        self.visit_matrix(name, &mut distribution.mean);
        self.visit_matrix(name, &mut distribution.column_covariance);
    }
}

impl ChangeBelief {
    /// Visits all that this estimator has learned. One of the same size that is given those values
    /// continues identically.
    #[doc(hidden)]
    pub fn visit_state(&mut self, visitor: &mut dyn StateVisitor) {
        self.belief();
        let (d, initial) = (self.is_unexcited.len(), &mut self.initial_batch);
        visitor.visit_integer("estimator.steps", &mut self.steps);
        visitor.visit_integer("estimator.alarm_step", &mut self.alarm_step);
        visitor.visit_integer("estimator.reshape_step", &mut self.reshape_step);
        visitor.visit_index("estimator.active_count", &mut self.active, d + 1);
        self.is_unexcited
            .iter_mut()
            .for_each(|flag| visitor.visit_flag("estimator.is_unexcited", flag));
        visitor.visit_distribution("estimator.posterior", &mut self.summary);
        visitor.visit_matrix("initial.gram", &mut initial.gram);
        visitor.visit_number("initial.rows", &mut initial.rows);
        visitor.visit_flag("initial.is_complete", &mut initial.is_complete);
        visitor.visit_matrix("initial.prior_noise", &mut initial.prior_noise);
        visitor.visit_matrix("initial.noise", &mut initial.noise);
        visitor.visit_number("initial.prior_precision", &mut initial.prior_precision);
        visitor.visit_numbers("scales.energies", &mut self.scales.energies);
        visitor.visit_numbers("scales.peaks", &mut self.scales.peaks);
        visitor.visit_numbers("scales.units", &mut self.scales.units);
        visitor.visit_number("scales.signal_to_noise", &mut self.scales.signal_to_noise);
        self.noise.visit_state(visitor);
        self.bank.visit_state(visitor);
        self.checkpoints.visit_state(visitor);
        self.history.visit_state(visitor);
    }

    /// Restarts the filters and the checkpoints from the posterior, the noise and the history, after
    /// only those have been restored.
    #[doc(hidden)]
    pub fn rebuild_filters(&mut self) {
        if !self.initial_batch.is_complete {
            return self.fit_initial_batch();
        }
        self.scales.set_units(&self.summary.mean, &self.noise.covariance);
        let (jumps, last) = (self.history.jumps, self.history.changes.last().copied());
        let regime = last.map_or(0, |change| change.step);
        self.start_bank(JumpSequence { jumps, last, hypothesis: 0, regime });
    }
}
