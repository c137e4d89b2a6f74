//! The complementary pairs of the interior-point method, eight at a time.

use lqr_core::simd::{F64x8, Simd, WIDTH};

pub(super) type Entries = [f64; WIDTH];

/// Two variables that stay positive while their product goes to zero, and their steps.
#[derive(Debug, Clone, Copy, Default)]
#[repr(align(64))]
pub(super) struct ComplementaryPair {
    /// One where the pair exists, else zero.
    pub present: Entries,
    pub primal: Entries,
    pub dual: Entries,
    pub primal_step: Entries,
    pub dual_step: Entries,
    /// The target of the product, divided by `dual`.
    pub target_ratio: Entries,
}

#[inline(always)]
pub(super) fn get<S: Simd>(simd: S, entries: &Entries) -> F64x8<S> {
    F64x8::load(simd, entries, 0)
}

/// Reductions over the pairs, which give the maximum step length and the mean product after a step.
pub(super) struct StepStatistics<S> {
    /// The largest relative decrease of a variable in a full step.
    pub max_decrease: F64x8<S>,
    pub terms: [F64x8<S>; 3],
}

impl ComplementaryPair {
    /// Sets the target: zero for the predictor, else the centering target minus `damping` times the
    /// predictor's second-order term.
    #[inline(always)]
    pub fn set_target<S: Simd>(&mut self, simd: S, target: Option<(f64, f64)>) -> F64x8<S> {
        let target_ratio = match target {
            None => F64x8::splat(simd, 0.0),
            Some((target, damping)) => {
                let second = get(simd, &self.primal_step) * get(simd, &self.dual_step) * damping;
                (get(simd, &self.present) * target - second) / get(simd, &self.dual)
            }
        };
        self.target_ratio = target_ratio.to_array();
        target_ratio
    }

    #[inline(always)]
    pub fn ratio<S: Simd>(&self, simd: S) -> F64x8<S> {
        get(simd, &self.present) * get(simd, &self.primal) / get(simd, &self.dual)
    }

    #[inline(always)]
    pub fn set_steps<S: Simd>(
        &mut self,
        simd: S,
        dual_step: F64x8<S>,
        statistics: &mut StepStatistics<S>,
    ) {
        let (present, primal, dual) =
            (get(simd, &self.present), get(simd, &self.primal), get(simd, &self.dual));
        let dual_step = dual_step * present;
        // One division serves both variables.
        let inverse_product = F64x8::splat(simd, 1.0) / (primal * dual);
        let fraction = dual_step * primal * inverse_product;
        let primal_step =
            (get(simd, &self.target_ratio) - primal.mul_add(fraction, primal)) * present;
        (self.primal_step, self.dual_step) = (primal_step.to_array(), dual_step.to_array());
        statistics.max_decrease = statistics
            .max_decrease
            .max(fraction * -1.0)
            .max(primal_step * dual * inverse_product * -1.0);
        statistics.terms[0] = (primal * present).mul_add(dual, statistics.terms[0]);
        statistics.terms[1] =
            primal.mul_add(dual_step, dual.mul_add(primal_step, statistics.terms[1]));
        statistics.terms[2] = primal_step.mul_add(dual_step, statistics.terms[2]);
    }

    #[inline(always)]
    pub fn advance<S: Simd>(&mut self, simd: S, length: f64) {
        self.primal =
            get(simd, &self.primal_step).scale_add(length, get(simd, &self.primal)).to_array();
        self.dual = get(simd, &self.dual_step).scale_add(length, get(simd, &self.dual)).to_array();
    }

    /// Whether `primal` decreased by a larger fraction than `dual` in the last step (Tapia's
    /// indicator).
    pub fn primal_vanishes(&self, lane: usize) -> bool {
        self.primal_step[lane] * self.dual[lane] < self.dual_step[lane] * self.primal[lane]
    }
}
