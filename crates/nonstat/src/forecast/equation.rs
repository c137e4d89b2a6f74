//! The point estimate of one output's dynamics.

use std::ops::Range;

use lqr_core::lanes::Lanes;

use super::history::{FilteredMoves, MAX_LAGS, NOISE_COEFFICIENTS, NOISE_ORDER, PRIOR_DENOMINATOR};
use super::posterior::Posterior;
use super::structure::Layout;

/// The signals of one output's regression.
#[derive(Clone, Copy)]
pub(super) struct Signals<'a> {
    /// The outputs, inputs and disturbances.
    pub shared: &'a [FilteredMoves],
    pub transient: &'a FilteredMoves,
}

impl<'a> Signals<'a> {
    #[inline(always)]
    pub fn get(&self, term: usize) -> &'a FilteredMoves {
        self.shared.get(term).unwrap_or(self.transient)
    }
}

/// `Δy[t+1] = Σ θₛₖ Δs[t−k] + C(q) e[t+1]`, summed over the terms `s` and their lags `k`.
#[derive(Debug, Clone)]
pub(super) struct Equation {
    pub coefficients: Vec<[f64; MAX_LAGS]>,
    /// The lags with nonzero coefficients.
    pub lags: Vec<Range<usize>>,
    /// The lane of `C`.
    pub lane: usize,
}

impl Equation {
    pub fn new(layout: &Layout) -> Self {
        let count = layout.columns.len();
        Self { coefficients: vec![[0.0; MAX_LAGS]; count], lags: vec![0..0; count], lane: 0 }
    }

    pub fn clear(&mut self) {
        self.coefficients.fill([0.0; MAX_LAGS]);
        self.lags.fill(0..0);
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.coefficients.copy_from_slice(&other.coefficients);
        self.lags.clone_from_slice(&other.lags);
        self.lane = other.lane;
    }

    /// Takes the posterior mean in the best lane.
    pub fn load(&mut self, posterior: &Posterior, layout: &Layout) {
        let mut values = posterior.coefficients.iter();
        self.lane = posterior.lane;
        for term in 0..self.lags.len() {
            self.coefficients[term][self.lags[term].clone()].fill(0.0);
            let columns = &layout.lags[posterior.structure.get_columns(layout, term)];
            self.lags[term] =
                columns.first().zip(columns.last()).map_or(0..0, |(a, b)| a.start..b.end);
            for (lags, value) in columns.iter().zip(&mut values) {
                self.coefficients[term][lags.clone()].fill(value.0[self.lane]);
            }
        }
        for (lag, prior) in
            PRIOR_DENOMINATOR.iter().enumerate().filter(|(_, a)| a.0[self.lane] != 0.0)
        {
            self.coefficients[layout.output][lag] -= prior.0[self.lane];
            self.lags[layout.output].end = self.lags[layout.output].end.max(lag + 1);
        }
    }

    /// The nonzero coefficients of a term, with their lags.
    #[inline(always)]
    pub fn iter_term(&self, term: usize) -> impl Iterator<Item = (usize, f64)> {
        self.lags[term].clone().map(move |lag| (lag, self.coefficients[term][lag]))
    }

    /// A term's part in the prediction of the next filtered move, for every `C`.
    #[inline(always)]
    pub fn compute_effect(&self, signals: Signals, term: usize) -> Lanes {
        let moves = &signals.get(term).0;
        self.iter_term(term).fold(Lanes::default(), |sum, (lag, value)| sum + moves[lag] * value)
    }

    /// What past innovations add to each of the next moves of `output`. `pending_count` is 1 if the
    /// inputs have been pushed for a sample whose outputs have not, and otherwise 0.
    pub fn predict_noise(
        &self,
        signals: Signals,
        layout: &Layout,
        pending_count: usize,
    ) -> [f64; NOISE_ORDER] {
        let mut moves = [0.0; NOISE_ORDER];
        for age in 0..NOISE_ORDER {
            let mut innovation = signals.get(layout.output).0[age].0[self.lane];
            for term in 0..self.lags.len() {
                let shift = if layout.exogenous().contains(&term) { pending_count } else { 1 };
                let past = &signals.get(term).0[age + shift..];
                for (lag, value) in self.iter_term(term) {
                    innovation -= value * past[lag].0[self.lane];
                }
            }
            for step in 0..NOISE_ORDER - age {
                moves[step] += NOISE_COEFFICIENTS[step + age].0[self.lane] * innovation;
            }
        }
        moves
    }
}
