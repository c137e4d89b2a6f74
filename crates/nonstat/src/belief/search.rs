//! The search for change points.
//!
//! The Cholesky factor of the sums since a checkpoint is a short list of rows with the same
//! information as the actual ones. Filters that start from the checkpoint's posterior, each widened by one kind
//! of jump, run over that list. Those with a higher likelihood than the bank's join the bank.

use lqr_core::lanes::{LANES, Lanes, dispatch_simd};
use lqr_core::{Cholesky, Matrix, PreallocatedVec};

use super::bank::{Bank, Member};
use super::checkpoints::{Checkpoint, Checkpoints, Sums};
use super::compute_chi_squared_quantile;
use super::filters::{Filters, map, splat};
use super::history::{Change, ChangeKind, History, JumpSequence, MAX_REGIMES};
use super::noise::Noise;
use super::scales::{Role, Scales, Shape};

/// The degrees of freedom of the prior on the noise level.
const LEVEL_DEGREES: f64 = 16.0;
/// Hypotheses are scored if the likelihood-ratio statistic exceeds this quantile of its `χ²`
/// distribution by `SCREEN_MARGIN`.
const SCREEN_QUANTILE: f64 = 0.93;
const SCREEN_MARGIN: f64 = 5.0;
/// A checkpoint represents the steps around it: this fraction of its age.
const CHECKPOINT_WIDTH_FRACTION: f64 = 0.15;
/// A jump that shows within so few rows may be destabilizing the loop, so it gets at least this
/// hazard. A single outlier does not.
const ABRUPT_JUMP_STEPS: u64 = 12;
const ABRUPT_JUMP_HAZARD: f64 = 2e-3;
/// The smallest odds, against the bank or the best other hypothesis, with which a jump joins the bank.
const MIN_ODDS: f64 = 2e-3;
/// The probability that a jump is a return, before any jump has been seen.
const RETURN_PROBABILITY: f64 = 0.2;

/// A kind of jump. Its size is what explains the rows best, times `variance_factor`; large factors represent
/// changes that feedback hides in part.
#[derive(Debug, Clone, Copy)]
struct Jump {
    kind: ChangeKind,
    shape: Shape,
    variance_factor: f64,
    probability: f64,
}

const JUMPS: [Jump; 8] = {
    use ChangeKind::{Disturbances, Everything, Inputs, States};
    const fn jump(kind: ChangeKind, shape: Shape, variance_factor: f64, probability: f64) -> Jump {
        Jump { kind, shape, variance_factor, probability }
    }
    [
        jump(Everything, Shape::of(1.0, 1.0, 0.0), 1.0, 0.12),
        jump(Everything, Shape::of(0.05, 1.0, 0.0), 1.0, 0.15),
        jump(Everything, Shape::of(0.3, 1.0, 0.0), 10.0, 0.05),
        jump(Everything, Shape::of(1.0, 1.0, 1.0), 30.0, 0.02),
        jump(Inputs, Shape::INPUTS, 1.0, 0.15),
        jump(Inputs, Shape::INPUTS, 8.0, 0.04),
        jump(States, Shape::STATES, 1.0, 0.1),
        jump(Disturbances, Shape::DISTURBANCES, 1.0, 0.05),
    ]
};

#[derive(Debug, Clone, Copy)]
enum Hypothesis {
    /// Nothing changed. This undoes a false alarm.
    Steady,
    Jump(usize),
    Return(usize),
}

/// The parts of the estimator that a search reads and changes.
pub(super) struct Context<'a> {
    pub now: u64,
    pub active: usize,
    pub noise: &'a Noise,
    pub scales: &'a Scales,
    pub bank: &'a mut Bank,
    pub history: &'a mut History,
}

#[derive(Debug, Clone)]
pub(super) struct Search {
    jumps: Vec<Jump>,
    hypotheses: PreallocatedVec<Hypothesis>,
    /// The threshold of the screen for each rank of the regressors.
    thresholds: Vec<f64>,
    sums: Sums,
    factor: Cholesky,
    residual: Matrix,
    filters: Filters,
}

impl Search {
    pub fn new(outputs: usize, roles: &[Role]) -> Self {
        let mut jumps = JUMPS.to_vec();
        let inputs = (0..roles.len()).filter(|&input| roles.contains(&Role::Input(input)));
        let count = inputs.clone().count();
        jumps.extend(inputs.filter(|_| count > 1).map(|input| Jump {
            kind: ChangeKind::Input(input),
            shape: Shape { input: Some(input), ..Shape::INPUTS },
            variance_factor: 1.0,
            probability: 0.12 / count as f64,
        }));
        Self {
            hypotheses: PreallocatedVec::new(1 + jumps.len() + MAX_REGIMES),
            jumps,
            thresholds: (0..=roles.len())
                .map(|rank| {
                    SCREEN_MARGIN + compute_chi_squared_quantile(outputs * rank, SCREEN_QUANTILE)
                })
                .collect(),
            sums: Sums::new(outputs, roles.len()),
            factor: Cholesky::new(roles.len() + outputs),
            residual: Matrix::zeros(outputs, outputs),
            filters: Filters::new(outputs, roles.len()),
        }
    }

    /// Examines the checkpoints that are due. Returns whether the bank gained a member.
    pub fn search_due_checkpoints(
        &mut self,
        checkpoints: &mut Checkpoints,
        context: &mut Context,
    ) -> bool {
        let (all, now) = (checkpoints.all(), context.now);
        let Some(oldest) = all.iter().position(|checkpoint| checkpoint.due <= now) else {
            return false;
        };
        self.sums.clear();
        let mut log_gain = 0.0;
        for checkpoint in all[oldest..].iter_mut().rev() {
            dispatch_simd(
                #[inline(always)]
                || self.sums.add(&checkpoint.sums),
            );
            if checkpoint.due > now || self.sums.rows == 0.0 {
                continue;
            }
            let (age, is_candidate) = (now - checkpoint.step, self.screen_checkpoint(context));
            checkpoint.due = now + if is_candidate { age.div_ceil(3) } else { age };
            if is_candidate {
                let gain = self.score_hypotheses(checkpoint, context);
                self.sums.penalty -= gain;
                log_gain += gain;
            }
        }
        // The bank's log-likelihood now includes what its new members predicted.
        checkpoints.newest().sums.penalty -= log_gain;
        log_gain != 0.0
    }

    /// Adds to the bank a return to each stored regime from `checkpoint`, which is new and
    /// stands for `steps` steps. A return has no coefficient to fit, so it shows long before the
    /// screen would detect it.
    pub fn add_return_hypotheses(
        &self,
        checkpoint: &Checkpoint,
        steps: u64,
        context: &mut Context,
    ) {
        for index in 0..MAX_REGIMES {
            let (regime, hypothesis) = (&context.history.regimes[index], Hypothesis::Return(index));
            if regime.steps == 0 || regime.name == checkpoint.map_member.jump_sequence.regime {
                continue;
            }
            let weight = steps as f64 * self.log_prior(hypothesis, checkpoint, context).exp();
            let member = self.member(hypothesis, checkpoint, context.history);
            if let Some(lane) = context.bank.insert_member(member, weight, context.now) {
                context.bank.filters.set_lane(lane, &regime.belief);
            }
        }
        context.bank.normalize();
    }

    /// Factors the sums, and returns whether least squares fits significantly better than the bank.
    fn screen_checkpoint(&mut self, context: &Context) -> bool {
        self.factor.factor_semidefinite(&self.sums.gram);
        let (lower, n, d) = (self.factor.lower(), self.residual.rows(), context.scales.roles.len());
        self.residual.set_zero();
        for j in d..d + n {
            self.residual.add_outer(1.0, &lower.col(j)[d..], &lower.col(j)[d..]);
        }
        let rank = (0..context.active).filter(|&j| lower[(j, j)] > 0.0).count();
        let inverse = &context.noise.inverse;
        let fitted = inverse.inner(&self.sums.innovations) - inverse.inner(&self.residual);
        fitted + 2.0 * self.sums.penalty > self.thresholds[rank]
    }

    /// Scores every hypothesis, inserts the likely ones, and returns the log of the factor by
    /// which that raised the bank's likelihood.
    fn score_hypotheses(&mut self, checkpoint: &Checkpoint, context: &mut Context) -> f64 {
        let before = checkpoint.map_member.jump_sequence;
        self.hypotheses.clear();
        if context.bank.members[context.bank.map_index()].jump_sequence.jumps > before.jumps {
            self.hypotheses.push(Hypothesis::Steady);
        }
        self.hypotheses.extend((0..self.jumps.len()).map(Hypothesis::Jump));
        let regimes = context.history.regimes.iter().enumerate();
        let others = regimes.filter(|(_, regime)| {
            regime.steps > 0 && regime.name != before.regime && regime.ended <= checkpoint.step
        });
        self.hypotheses.extend(others.map(|(index, _)| Hypothesis::Return(index)));

        let (mut log_gain, mut jumped) = (0.0, false);
        for first in (0..self.hypotheses.len()).step_by(LANES) {
            let count = LANES.min(self.hypotheses.len() - first);
            let odds = dispatch_simd(
                #[inline(always)]
                || {
                    self.load_hypotheses(first, count, checkpoint, context);
                    self.log_bayes_factors(context)
                },
            );
            let mut odds = odds - splat(log_gain);
            let prior = |lane| self.log_prior(self.hypotheses[first + lane], checkpoint, context);
            (0..count).for_each(|lane| odds.0[lane] += prior(lane));
            let best = odds.0[..count].iter().fold(f64::NEG_INFINITY, |a, &b| a.max(b));
            if !(MIN_ODDS.ln()..f64::INFINITY).contains(&best) {
                continue;
            }
            // Very large odds are capped, which changes nothing but keeps them finite.
            let offset = (best - 50.0).max(0.0);
            for lane in (0..count).filter(|&lane| odds.0[lane] > best.max(0.0) + MIN_ODDS.ln()) {
                let member =
                    self.member(self.hypotheses[first + lane], checkpoint, context.history);
                jumped |= odds.0[lane] > 0.0 && member.jump_sequence != before;
                let weight = (odds.0[lane] - offset).exp();
                if let Some(index) = context.bank.insert_member(member, weight, context.now) {
                    context.bank.filters.copy_lane_from(index, &self.filters, lane);
                }
            }
            log_gain += offset + context.bank.normalize().ln();
        }
        if jumped {
            checkpoint.store_regime(context.active, context.history);
        }
        log_gain
    }

    /// Loads the distributions just after the checkpoint, for `count` hypotheses from `first`.
    #[inline(always)]
    fn load_hypotheses(
        &mut self,
        first: usize,
        count: usize,
        checkpoint: &Checkpoint,
        context: &Context,
    ) {
        let (scales, active, n) = (context.scales, context.active, self.residual.rows() as f64);
        self.filters.fill(&checkpoint.belief);
        // The squared error of the old posterior, beyond its expected value, sets the size of a jump.
        let mut excess = 0.0;
        for (z, y) in rows(&self.factor, active, scales.roles.len()) {
            let fit = self.filters.predict(z, y, &context.noise.whitener);
            excess += fit.mahalanobis_squared.0[0] / n - 1.0 - fit.leverage.0[0];
        }
        let excess = excess.max(4.0 / n);
        for lane in 0..count {
            match self.hypotheses[first + lane] {
                Hypothesis::Steady => {}
                Hypothesis::Jump(index) => {
                    let Jump { shape, variance_factor, .. } = self.jumps[index];
                    let effect = |j| scales.variance(shape, j) * self.sums.gram[(j, j)];
                    let size = excess / ((0..active).map(effect).sum::<f64>() + f64::MIN_POSITIVE);
                    for j in 0..active {
                        self.filters.variance(j).0[lane] +=
                            (variance_factor * size).min(1e4) * scales.variance(shape, j);
                    }
                }
                Hypothesis::Return(index) => {
                    self.filters.set_lane(lane, &context.history.regimes[index].belief);
                }
            }
        }
    }

    /// Runs the filters over the rows. The level of the noise is integrated out, so that a noisier
    /// interval is no evidence of a jump.
    #[inline(always)]
    fn log_bayes_factors(&mut self, context: &Context) -> Lanes {
        let (noise, n) = (context.noise, self.residual.rows() as f64);
        let mut mahalanobis_squared = splat(LEVEL_DEGREES + noise.inverse.inner(&self.residual));
        let mut determinant_ratio = splat(1.0);
        for (z, y) in rows(&self.factor, context.active, context.scales.roles.len()) {
            let fit = self.filters.predict(z, y, &noise.whitener);
            let fraction = map(fit.leverage, |leverage| 1.0 / (1.0 + leverage));
            self.filters.correct(context.active, fraction);
            (mahalanobis_squared, determinant_ratio) = (
                mahalanobis_squared + fit.mahalanobis_squared * fraction,
                determinant_ratio * fraction,
            );
        }
        let bank_squares = LEVEL_DEGREES + noise.inverse.inner(&self.sums.innovations);
        let fit = map(mahalanobis_squared, |mahalanobis_squared| {
            (bank_squares / mahalanobis_squared).ln()
        }) * (LEVEL_DEGREES + n * self.sums.rows);
        (fit + map(determinant_ratio, f64::ln) * n) * 0.5 + splat(self.sums.penalty)
    }

    fn log_prior(&self, hypothesis: Hypothesis, checkpoint: &Checkpoint, context: &Context) -> f64 {
        let history = &*context.history;
        let probability = match hypothesis {
            Hypothesis::Steady => return -1.0,
            Hypothesis::Jump(index) => history.probability(index, self.jumps[index].probability),
            Hypothesis::Return(_) => {
                let known = history.regimes.iter().filter(|regime| regime.steps > 0).count();
                history.probability(self.jumps.len(), RETURN_PROBABILITY) / known as f64
            }
        };
        let (age, hazard) = (context.now - checkpoint.step, history.hazard(context.now));
        let hazard = if (2..ABRUPT_JUMP_STEPS).contains(&age) {
            hazard.max(ABRUPT_JUMP_HAZARD)
        } else {
            hazard
        };
        (probability * ((1.0 + CHECKPOINT_WIDTH_FRACTION * age as f64) * hazard).min(0.5)).ln()
    }

    fn member(&self, hypothesis: Hypothesis, checkpoint: &Checkpoint, history: &History) -> Member {
        let (kind, hypothesis, regime) = match hypothesis {
            Hypothesis::Steady => return checkpoint.map_member,
            Hypothesis::Jump(index) => (self.jumps[index].kind, index, checkpoint.step),
            Hypothesis::Return(index) => {
                (ChangeKind::Return, self.jumps.len(), history.regimes[index].name)
            }
        };
        let last = Some(Change { step: checkpoint.step, kind });
        let jumps = checkpoint.map_member.jump_sequence.jumps + 1;
        Member {
            jump_sequence: JumpSequence { jumps, last, hypothesis, regime },
            ..checkpoint.map_member
        }
    }
}

/// The rows `(z, y)` that stand for all those in the factored sums.
#[inline(always)]
fn rows(
    factor: &Cholesky,
    active: usize,
    regressors: usize,
) -> impl Iterator<Item = (&[f64], &[f64])> {
    let columns = (0..active).map(|j| (j, factor.lower().col(j)));
    columns
        .filter(|(j, column)| column[*j] > 0.0)
        .map(move |(_, column)| (&column[..active], &column[regressors..]))
}
