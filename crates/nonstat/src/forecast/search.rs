//! The search for the structure with the highest evidence.

use lqr_core::Rng;
use lqr_core::lanes::LANES;

use super::normal_equations::NormalEquations;
use super::posterior::{Posterior, PriorScale};
use super::scan::{Window, WindowScan};
use super::structure::{Layout, MAX_SIZE, Structure};

/// A dead time that is wrong by this many samples makes a response wholly wrong.
const DEAD_TIME_TOLERANCE: f64 = 8.0;

/// A round has one scan of each kind, and random changes for the rest.
const STEPS_PER_ROUND: usize = 6;

/// What a structure is scored on.
#[derive(Clone, Copy)]
pub(super) struct Data<'a> {
    pub layout: &'a Layout,
    pub equations: &'a NormalEquations,
    pub scale: PriorScale,
}

/// Three kinds of step take turns: a random change of the best structure, a scan of one of its dead
/// times, and a scan in a greedy construction from scratch, which escapes local optima.
#[derive(Debug, Clone)]
pub(super) struct StructureSearch {
    pub best: Posterior,
    /// For each input and disturbance, the relative variance of its response that is due to the
    /// probability of other dead times and of no effect.
    pub structure_variances: Vec<f64>,
    /// The calls of `improve` since the best structure changed.
    pub stable_count: f64,
    proposal: Posterior,
    scan: WindowScan,
    /// The structure under construction, its lane, and the signal that it started with.
    restart: (Structure, usize, usize),
    step_index: usize,
    operations: f64,
    rng: Rng,
}

impl StructureSearch {
    pub fn new(layout: &Layout) -> Self {
        Self {
            best: Posterior::new(layout),
            structure_variances: vec![1.0; layout.exogenous().len()],
            stable_count: 0.0,
            proposal: Posterior::new(layout),
            scan: WindowScan::new(),
            restart: (Structure::new(layout), 0, 0),
            step_index: 0,
            operations: 0.0,
            rng: Rng::new(layout.output as u64),
        }
    }

    /// Re-solves the best structure, then searches for about this many vector operations.
    pub fn improve(&mut self, data: Data, operations: f64) {
        self.best.evaluate(self.best.structure, data.layout, data.equations, data.scale);
        self.best.solve(data.layout);
        self.stable_count += 1.0;
        self.operations += operations;
        while self.operations > 0.0 {
            let round = self.step_index / STEPS_PER_ROUND;
            match self.step_index % STEPS_PER_ROUND {
                0 => self.rescan_best(data, round % self.structure_variances.len()),
                2 => self.extend_restart(data, round),
                _ => {
                    let structure = self.best.structure.propose(data.layout, &mut self.rng);
                    self.try_structure(data, structure);
                }
            }
            self.step_index = self.step_index.wrapping_add(1);
        }
    }

    fn evaluate(&mut self, data: Data, structure: Structure) {
        self.proposal.evaluate(structure, data.layout, data.equations, data.scale);
        self.operations -= 150.0 + (structure.size() as f64 + 4.0).powi(3) / 6.0;
    }

    fn try_structure(&mut self, data: Data, structure: Structure) {
        if structure != self.best.structure && structure.size() <= MAX_SIZE {
            self.evaluate(data, structure);
            self.accept_if_better(data.layout);
        }
    }

    fn accept_if_better(&mut self, layout: &Layout) {
        if self.proposal.score < self.best.score {
            self.proposal.solve(layout);
        }
        if self.proposal.score < self.best.score {
            self.stable_count = 0.0;
            for (term, variance) in layout.exogenous().zip(&mut self.structure_variances) {
                if self.best.structure.get_columns(layout, term).is_empty() {
                    *variance = 1.0;
                }
            }
            std::mem::swap(&mut self.best, &mut self.proposal);
        }
    }

    /// Evaluates `structure` without `term` as the proposal, and scores that term's windows.
    fn scan_term(
        &mut self,
        data: Data,
        structure: Structure,
        term: usize,
        lane: usize,
    ) -> &[Window] {
        self.evaluate(data, structure.with_window(data.layout, term, 0, 0));
        self.operations -= 1000.0;
        self.scan.score_windows(
            &self.proposal,
            (term, lane),
            data.layout,
            data.equations,
            data.scale,
        )
    }

    fn rescan_best(&mut self, data: Data, signal: usize) {
        let (layout, structure, best_score) =
            (data.layout, self.best.structure, self.best.scores.0[self.best.lane]);
        let term = layout.output_count + signal;
        let columns = structure.get_columns(layout, term);
        let windows = self.scan_term(data, structure, term, self.best.lane);
        // The evidence is tempered, since no structure is exactly right.
        let get_odds = |score: f64| ((best_score - score) / 2.0).min(50.0).exp();
        let (mut total, mut variance) = (1.0, 0.0);
        for window in windows {
            let lag = layout.lags[layout.columns[term].start + window.offset].start;
            let distance = lag.abs_diff(layout.lags[columns.start].start) as f64;
            let odds = get_odds(window.score);
            total += odds;
            variance += odds * (distance / DEAD_TIME_TOLERANCE).powi(2).min(1.0);
        }
        let window = select_window(windows);
        let odds = get_odds(self.proposal.score);
        self.structure_variances[signal] = (variance + odds) / (total + odds);
        self.accept_if_better(layout);
        self.try_structure(data, structure.with_window(layout, term, window.offset, window.width));
    }

    /// A construction has two passes. The first gives every signal a window, since the effect of one
    /// may show only together with the others. The second revises or removes it.
    fn extend_restart(&mut self, data: Data, round: usize) {
        let (layout, count) = (data.layout, self.structure_variances.len());
        let pass = round / count % 2;
        if round.is_multiple_of(2 * count) {
            let order = self.rng.uniform_index(4);
            let structure = Structure::new(layout).with_window(layout, layout.output, 0, order);
            self.restart =
                (structure, self.rng.uniform_index(LANES), self.rng.uniform_index(count));
        }
        let (structure, lane, first) = self.restart;
        let term = layout.output_count + (first + round) % count;
        let window = select_window(self.scan_term(data, structure, term, lane));
        let is_kept = pass == 0 || window.score < self.proposal.scores.0[lane];
        self.restart.0 =
            structure.with_window(layout, term, window.offset, usize::from(is_kept) * window.width);
        if pass == 1 || count == 1 {
            self.try_structure(data, self.restart.0);
        }
    }
}

fn select_window(windows: &[Window]) -> Window {
    *windows
        .iter()
        .fold(&windows[0], |best, next| if next.score < best.score { next } else { best })
}
