//! The update of a [`ChangeBelief`] for each row, and for each block of rows.

use lqr_core::check::MAX_ENTRY;
use lqr_core::lanes::dispatch_simd;

use super::ChangeBelief;
use super::checkpoints::Checkpoints;
use super::filters::{Fit, map, total};
use super::search::{Context, Search};

/// The rows between checkpoints.
const BLOCK: u64 = 16;

/// How a row compared with its prediction.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Innovation {
    /// The squared error over its predicted variance, per output: about 1 if the model is right.
    pub normalized_innovation_squared: f64,
    /// The variance of the prediction over that of the noise.
    pub leverage: f64,
    /// About how far the row moved the posterior, as a squared change of the predictions over the
    /// variance of the noise. It is infinite after a jump.
    pub posterior_change: f64,
}

impl ChangeBelief {
    /// Conditions on one row. A row that is not finite, or beyond 1e50, is skipped and gives `None`.
    ///
    /// # Panics
    /// If a slice has another length than the estimator was built for.
    pub fn update(&mut self, regressor: &[f64], target: &[f64]) -> Option<Innovation> {
        let d = self.is_unexcited.len();
        self.row[..d].copy_from_slice(regressor);
        self.row[d..].copy_from_slice(target);
        if !self.row.iter().all(|value| value * value <= MAX_ENTRY) {
            self.steps += 1;
            return None;
        }
        if !self.initial_batch.is_complete {
            return Some(self.update_initial_batch());
        }
        for j in 0..d {
            if self.is_unexcited[j] && regressor[j] * regressor[j] > 1.0 / MAX_ENTRY {
                self.activate_regressor(j);
            }
        }
        let mut innovation = dispatch_simd(
            #[inline(always)]
            || self.filter(),
        );
        self.steps += 1;
        let is_block_end = self.steps.is_multiple_of(BLOCK);
        if (is_block_end || self.steps <= self.alarm_step + BLOCK) && self.search_change_points() {
            innovation.posterior_change = f64::INFINITY;
        }
        if is_block_end {
            self.end_block();
        }
        Some(innovation)
    }

    fn update_initial_batch(&mut self) -> Innovation {
        self.steps += 1;
        let leverage = match self.initial_batch.rows > self.active as f64 {
            true => self.summary.leverage(&self.row[..self.is_unexcited.len()]),
            false => f64::INFINITY,
        };
        // Leading rows whose outputs are zero carry no information on scale.
        if self.initial_batch.rows > 0.0
            || self.row[self.is_unexcited.len()..].iter().any(|&y| y != 0.0)
        {
            self.initial_batch.gram.add_outer(1.0, &self.row, &self.row);
            self.initial_batch.rows += 1.0;
            self.fit_initial_batch();
            self.initial_batch.is_complete =
                self.initial_batch.rows >= (self.active + self.active / 2 + 10) as f64;
        }
        Innovation { normalized_innovation_squared: 1.0, leverage, posterior_change: f64::INFINITY }
    }

    /// Makes the coefficients of a regressor that differs from zero for the first time unknown.
    #[cold]
    fn activate_regressor(&mut self, j: usize) {
        let variance = 100.0 * self.scales.signal_to_noise * self.noise.level / self.row[j].powi(2);
        (self.is_unexcited[j], self.active) = (false, self.active.max(j + 1));
        self.bank.filters.variance(j).0.iter_mut().for_each(|entry| *entry += variance);
        let checkpoints = self.checkpoints.all().iter_mut().map(|point| &mut point.belief);
        let regimes = self.history.regimes.iter_mut().map(|regime| &mut regime.belief);
        checkpoints.chain(regimes).for_each(|belief| belief.column_covariance[(j, j)] += variance);
        self.is_summary_current = false;
    }

    #[inline(always)]
    fn filter(&mut self) -> Innovation {
        let (d, n, level) = (self.is_unexcited.len(), self.error.len() as f64, self.noise.level);
        let (z, y) = (&self.row[..self.active], &self.row[d..]);
        let fit = self.bank.filters.predict(z, y, &self.noise.whitener);
        let Fit { leverage, mahalanobis_squared } = fit;
        let normalized_squares =
            mahalanobis_squared * map(leverage, |leverage| 1.0 / (level + leverage));
        let weights = self.bank.weights;
        let normalized_innovation_squared = total(weights * normalized_squares);
        for (mean, &errors) in self.error.iter_mut().zip(&self.bank.filters.error) {
            *mean = total(weights * errors);
        }

        // A row of weight `λ < 1` has `1/λ` times the predicted variance, whatever its leverage.
        let row_weight = self.noise.compute_row_weight(normalized_innovation_squared);
        let extra_variance = total(weights * leverage) * (1.0 / row_weight - 1.0).max(0.0);
        let precision = 1.0 / (level / row_weight + extra_variance);
        // An outlier may be the first row after a jump, so it gets a checkpoint.
        if normalized_innovation_squared > self.noise.outlier_threshold {
            self.raise_alarm();
        }
        let (evidence, scaled_square) = self.bank.update_filters(fit, self.active, precision);
        self.is_summary_current = false;

        let fraction = 1.0 / (1.0 + precision * total(weights * leverage));
        let mixture_square =
            self.noise.inverse.bilinear(&self.error, &self.error) * precision * fraction;
        let sums = &mut self.checkpoints.newest().sums;
        sums.gram.add_outer(precision, &self.row, &self.row);
        sums.innovations.add_outer(precision * fraction, &self.error, &self.error);
        sums.penalty += 0.5 * (scaled_square - mixture_square) - evidence;
        sums.rows += 1.0;

        let size = |(i, y): (usize, &f64)| y * y * self.noise.inverse[(i, i)];
        let size = self.row[d..].iter().enumerate().map(size).sum();
        self.noise.update_level(row_weight * normalized_innovation_squared, size);
        let shift = self.bank.weights - weights;
        let disagreement = total(shift * shift);
        Innovation {
            normalized_innovation_squared: normalized_innovation_squared / n,
            leverage: 1.0 / fraction - 1.0,
            posterior_change: (1.0 / fraction - 1.0) * mixture_square / n + disagreement,
        }
    }

    #[cold]
    fn raise_alarm(&mut self) {
        if self.steps >= self.alarm_step + 4 {
            self.alarm_step = self.steps;
            if self.checkpoints.newest().step < self.steps {
                self.add_checkpoint();
            }
            self.checkpoints.newest().due = self.steps + 1;
        }
    }

    fn borrow_for_search(&mut self) -> (&mut Search, &mut Checkpoints, Context<'_>) {
        let context = Context {
            now: self.steps,
            active: self.active,
            noise: &self.noise,
            scales: &self.scales,
            bank: &mut self.bank,
            history: &mut self.history,
        };
        (&mut self.search, &mut self.checkpoints, context)
    }

    fn search_change_points(&mut self) -> bool {
        let (search, checkpoints, mut context) = self.borrow_for_search();
        search.search_due_checkpoints(checkpoints, &mut context)
    }

    fn add_checkpoint(&mut self) {
        let sums = &self.checkpoints.newest().sums;
        if sums.rows > 0.0 {
            self.noise.add(&sums.innovations, sums.rows);
            self.scales.update(&sums.gram, sums.rows);
        }
        self.belief();
        let map_member = self.bank.members[self.bank.map_index()];
        self.checkpoints.push(self.steps, self.steps + BLOCK, &self.summary, map_member);
    }

    fn end_block(&mut self) {
        let jumps = self.history.jumps;
        self.history.update(&self.bank);
        // The filters that a recent jump has outweighed stay until that jump is confirmed.
        let onset = self.bank.members[self.bank.map_index()].jump_sequence.onset();
        if self.history.jumps > jumps {
            let ended = self.checkpoints.all().iter().filter(|point| point.step == onset);
            ended.for_each(|point| point.store_regime(self.active, &mut self.history));
        }
        if onset == 0 || self.steps - onset > 2 * self.active as u64 + BLOCK {
            self.bank.renew_trials(self.steps);
        }
        dispatch_simd(
            #[inline(always)]
            || self.bank.set_diffusion(self.active, &self.scales),
        );
        self.add_checkpoint();
        let (search, checkpoints, mut context) = self.borrow_for_search();
        search.add_return_hypotheses(checkpoints.newest(), BLOCK, &mut context);
        if self.steps >= self.reshape_step {
            self.reshape_step = self.steps + (self.noise.rows / 16.0) as u64;
            self.noise.reshape(&self.scales);
            self.scales.set_units(&self.summary.mean, &self.noise.covariance);
        }
        if !(self.summary.mean.is_finite() && self.summary.column_covariance.is_finite()) {
            self.restart(None);
        }
    }
}
