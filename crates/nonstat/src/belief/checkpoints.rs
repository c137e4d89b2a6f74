//! Candidate change points, whose spacing grows with age.

use lqr_core::Matrix;
use sysid::MatrixNormal;

use super::StateVisitor;
use super::bank::{Drift, Member};
use super::history::{History, JumpSequence};

const MAX_CHECKPOINTS: usize = 24;

/// The sufficient statistics of a range of weighted rows, and how well the bank predicted it.
#[derive(Debug, Clone)]
pub(super) struct Sums {
    /// `Σ vvᵀ` for `v = (z, y)`.
    pub gram: Matrix,
    /// The bank's log-likelihood is `−tr(W⁻¹ · innovations) / 2 − penalty`.
    pub innovations: Matrix,
    pub penalty: f64,
    pub rows: f64,
}

impl Sums {
    pub fn new(outputs: usize, regressors: usize) -> Self {
        Self {
            gram: Matrix::zeros(regressors + outputs, regressors + outputs),
            innovations: Matrix::zeros(outputs, outputs),
            penalty: 0.0,
            rows: 0.0,
        }
    }

    pub fn clear(&mut self) {
        self.gram.set_zero();
        self.innovations.set_zero();
        (self.penalty, self.rows) = (0.0, 0.0);
    }

    #[inline(always)]
    pub fn add(&mut self, other: &Self) {
        self.gram.add_scaled(1.0, &other.gram);
        self.innovations.add_scaled(1.0, &other.innovations);
        self.penalty += other.penalty;
        self.rows += other.rows;
    }
}

#[derive(Debug, Clone)]
pub(super) struct Checkpoint {
    pub step: u64,
    /// The step of its next search.
    pub due: u64,
    /// The posterior and the bank's most probable member at `step`.
    pub belief: MatrixNormal,
    pub map_member: Member,
    /// The rows from `step` to the next checkpoint.
    pub sums: Sums,
}

impl Checkpoint {
    /// Stores the regime that ended here, if it lasted long enough to learn `active` regressors.
    pub fn store_regime(&self, active: usize, history: &mut History) {
        if self.step - self.map_member.jump_sequence.onset() > 8 * active as u64 + 32 {
            history.store_regime(self.map_member.jump_sequence, self.step, &self.belief);
        }
    }
}

/// The checkpoints, oldest first, and then the unused slots.
#[derive(Debug, Clone)]
pub(super) struct Checkpoints {
    slots: Vec<Checkpoint>,
    used: usize,
}

impl Checkpoints {
    pub fn new(outputs: usize, regressors: usize) -> Self {
        let empty = Checkpoint {
            step: 0,
            due: 0,
            belief: MatrixNormal::zeros(outputs, regressors),
            map_member: Member { jump_sequence: JumpSequence::default(), drift: Drift::NONE },
            sums: Sums::new(outputs, regressors),
        };
        Self { slots: vec![empty; MAX_CHECKPOINTS], used: 0 }
    }

    pub fn visit_state(&mut self, visitor: &mut dyn StateVisitor) {
        visitor.visit_index("checkpoint.count", &mut self.used, MAX_CHECKPOINTS + 1);
        for checkpoint in self.all() {
            visitor.visit_integer("checkpoint.step", &mut checkpoint.step);
            visitor.visit_integer("checkpoint.due", &mut checkpoint.due);
            visitor.visit_distribution("checkpoint.posterior", &mut checkpoint.belief);
            checkpoint.map_member.visit_state(visitor);
            visitor.visit_matrix("checkpoint.gram", &mut checkpoint.sums.gram);
            visitor.visit_matrix("checkpoint.innovations", &mut checkpoint.sums.innovations);
            visitor.visit_number("checkpoint.penalty", &mut checkpoint.sums.penalty);
            visitor.visit_number("checkpoint.rows", &mut checkpoint.sums.rows);
        }
    }

    pub fn clear(&mut self) {
        self.used = 0;
    }

    #[inline]
    pub fn all(&mut self) -> &mut [Checkpoint] {
        &mut self.slots[..self.used]
    }

    /// The checkpoint to which rows are added.
    #[inline]
    pub fn newest(&mut self) -> &mut Checkpoint {
        &mut self.slots[self.used - 1]
    }

    pub fn push(&mut self, step: u64, due: u64, belief: &MatrixNormal, map_member: Member) {
        if self.used == MAX_CHECKPOINTS {
            self.drop_checkpoint(step, map_member.jump_sequence.onset());
        }
        self.used += 1;
        let newest = self.newest();
        (newest.step, newest.due, newest.map_member) = (step, due, map_member);
        newest.belief.copy_from(belief);
        newest.sums.clear();
    }

    /// Drops the checkpoint that leaves the smallest gap for its age, except the latest jump's.
    fn drop_checkpoint(&mut self, now: u64, onset: u64) {
        let (mut dropped, mut min_gap) = (1, f64::INFINITY);
        for (index, window) in (1..).zip(self.slots.windows(3)) {
            let gap = (window[2].step - window[0].step) as f64 / (now - window[1].step + 1) as f64;
            if gap < min_gap && window[1].step != onset {
                (dropped, min_gap) = (index, gap);
            }
        }
        let (older, rest) = self.slots.split_at_mut(dropped);
        older[dropped - 1].sums.add(&rest[0].sums);
        rest.rotate_left(1);
        self.used -= 1;
    }
}
