//! The jumps seen so far, the prior that they imply for the next one, and the regimes that they ended.

use sysid::MatrixNormal;

use lqr_core::PreallocatedVec;

use super::StateVisitor;
use super::bank::Bank;

const MAX_LOGGED_CHANGES: usize = 256;
pub(super) const MAX_REGIMES: usize = 8;
/// Before any jump, one is expected in about this many steps.
const PRIOR_JUMP_INTERVAL: f64 = 8000.0;

/// What changed in a jump.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChangeKind {
    /// The coefficients of states and inputs alike.
    Everything,
    /// The effect of the inputs.
    Inputs,
    /// The effect of this one input.
    Input(usize),
    /// The coefficients of the states.
    States,
    /// The disturbances.
    Disturbances,
    /// The plant went back to a regime that it had been in before.
    Return,
}

/// A jump of the plant. Later data may move, reclassify or withdraw the latest one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Change {
    /// The number of rows before the first one of the new regime.
    pub step: u64,
    /// Its most probable kind.
    pub kind: ChangeKind,
}

/// The jumps that a hypothesis assumes.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct JumpSequence {
    pub jumps: u64,
    /// The last jump, and its index in the search's list of hypotheses.
    pub last: Option<Change>,
    pub hypothesis: usize,
    /// Names the regime, by the step at which it was first entered.
    pub regime: u64,
}

impl Change {
    const PLACEHOLDER: Self = Self { step: 0, kind: ChangeKind::Everything };

    /// A kind is stored as its index in `KINDS`, and `Input(j)` as `KINDS.len() + j`.
    fn visit_state(&mut self, visitor: &mut dyn StateVisitor, names: [&'static str; 2]) {
        use ChangeKind::{Disturbances, Everything, Input, Inputs, Return, States};
        const KINDS: [ChangeKind; 5] = [Everything, Inputs, States, Disturbances, Return];
        let mut code = match self.kind {
            Input(input) => KINDS.len() + input,
            kind => KINDS.iter().take_while(|&&other| other != kind).count(),
        };
        visitor.visit_integer(names[0], &mut self.step);
        visitor.visit_index(names[1], &mut code, usize::MAX);
        self.kind = KINDS.get(code).copied().unwrap_or_else(|| Input(code - KINDS.len()));
    }
}

impl JumpSequence {
    pub fn visit_state(&mut self, visitor: &mut dyn StateVisitor) {
        let (mut has_change, mut change) =
            (self.last.is_some(), self.last.unwrap_or(Change::PLACEHOLDER));
        visitor.visit_flag("member.has_change", &mut has_change);
        change.visit_state(visitor, ["member.change_step", "member.change_kind"]);
        self.last = has_change.then_some(change);
        visitor.visit_integer("member.jump_count", &mut self.jumps);
        visitor.visit_index("member.hypothesis", &mut self.hypothesis, usize::MAX);
        visitor.visit_integer("member.regime", &mut self.regime);
    }

    pub fn onset(&self) -> u64 {
        self.last.map_or(0, |change| change.step)
    }

    /// Whether both end in the same kind of jump at about the same time.
    pub fn is_equivalent(&self, other: &Self, now: u64) -> bool {
        let returns = self.last.is_some_and(|change| change.kind == ChangeKind::Return);
        self.last.is_some() == other.last.is_some()
            && self.hypothesis == other.hypothesis
            && (!returns || self.regime == other.regime)
            && 2 * self.onset().abs_diff(other.onset()) <= now - self.onset().min(other.onset())
    }
}

/// The posterior with which a regime ended.
#[derive(Debug, Clone)]
pub(super) struct Regime {
    pub name: u64,
    /// The steps spent in it, which is 0 for an unused slot, and the last of them.
    pub steps: u64,
    pub ended: u64,
    pub belief: MatrixNormal,
}

#[derive(Debug, Clone)]
pub(super) struct History {
    pub changes: PreallocatedVec<Change>,
    /// The hypothesis behind each of `changes`.
    pub hypotheses: PreallocatedVec<usize>,
    pub jumps: u64,
    pub regimes: Vec<Regime>,
}

impl History {
    pub fn new(outputs: usize, regressors: usize) -> Self {
        let belief = MatrixNormal::zeros(outputs, regressors);
        Self {
            changes: PreallocatedVec::new(MAX_LOGGED_CHANGES),
            hypotheses: PreallocatedVec::new(MAX_LOGGED_CHANGES),
            jumps: 0,
            regimes: vec![Regime { name: 0, steps: 0, ended: 0, belief }; MAX_REGIMES],
        }
    }

    pub fn visit_state(&mut self, visitor: &mut dyn StateVisitor) {
        let mut count = self.changes.len();
        visitor.visit_index("history.change_count", &mut count, MAX_LOGGED_CHANGES + 1);
        self.changes.resize(count, Change::PLACEHOLDER);
        self.hypotheses.resize(count, 0);
        for (change, hypothesis) in self.changes.iter_mut().zip(self.hypotheses.iter_mut()) {
            change.visit_state(visitor, ["history.change_steps", "history.change_kinds"]);
            visitor.visit_index("history.hypotheses", hypothesis, usize::MAX);
        }
        visitor.visit_integer("history.jump_count", &mut self.jumps);
        for regime in &mut self.regimes {
            visitor.visit_integer("regime.name", &mut regime.name);
            visitor.visit_integer("regime.steps", &mut regime.steps);
            visitor.visit_integer("regime.end_step", &mut regime.ended);
            visitor.visit_distribution("regime.posterior", &mut regime.belief);
        }
    }

    /// The probability of a jump in a step.
    pub fn hazard(&self, now: u64) -> f64 {
        (self.jumps as f64 + 1.0) / (now as f64 + PRIOR_JUMP_INTERVAL)
    }

    /// The probability that a jump is of this hypothesis, which was `prior` before any.
    pub fn probability(&self, hypothesis: usize, prior: f64) -> f64 {
        let recent = &self.hypotheses[self.hypotheses.len().saturating_sub(32)..];
        let seen = recent.iter().filter(|&&seen| seen == hypothesis).count();
        (seen as f64 + 2.0 * prior) / (recent.len() as f64 + 2.0)
    }

    /// Makes the log agree with the bank's most probable member, if most of the bank agrees with it.
    pub fn update(&mut self, bank: &Bank) {
        let jump_sequence = bank.members[bank.map_index()].jump_sequence;
        let members = bank.members.iter().zip(bank.weights.0);
        let dissenting_members =
            members.filter(|(member, _)| member.jump_sequence.jumps < jump_sequence.jumps);
        if dissenting_members.map(|(_, weight)| weight).sum::<f64>() > 0.05 {
            return;
        }
        let withdrawn = (self.jumps + 1).saturating_sub(jump_sequence.jumps) as usize;
        let mut kept = self.changes.len().saturating_sub(withdrawn);
        while kept > 0 && self.changes[kept - 1].step >= jump_sequence.onset() {
            kept -= 1;
        }
        self.changes.truncate(kept);
        self.hypotheses.truncate(kept);
        self.jumps = jump_sequence.jumps;
        if let Some(change) = jump_sequence.last {
            if kept == MAX_LOGGED_CHANGES {
                self.changes.remove(0);
                self.hypotheses.remove(0);
            }
            self.changes.push(change);
            self.hypotheses.push(jump_sequence.hypothesis);
        }
    }

    /// Stores the posterior with which a regime ended at step `ended`, in place of an older one of
    /// that regime, or else of the regime that was shortest for how long ago it ended.
    pub fn store_regime(&mut self, jump_sequence: JumpSequence, ended: u64, belief: &MatrixNormal) {
        let priority =
            |regime: &Regime| match regime.name == jump_sequence.regime && regime.steps > 0 {
                true => -1.0,
                false => regime.steps as f64 / (ended.abs_diff(regime.ended) as f64 + 1.0).sqrt(),
            };
        if let Some(slot) =
            self.regimes.iter_mut().min_by(|a, b| priority(a).total_cmp(&priority(b)))
        {
            let earlier = if slot.name == jump_sequence.regime { slot.steps } else { 0 };
            slot.steps = earlier.max(ended - jump_sequence.onset());
            (slot.name, slot.ended) = (jump_sequence.regime, ended);
            slot.belief.copy_from(belief);
        }
    }
}
