//! The largest of many values and its index, in SIMD lanes.

use lqr_core::simd::{F64x8, Simd, WIDTH};

/// The running maximum in each SIMD lane, with its index.
#[derive(Clone, Copy)]
pub(super) struct ArgMax<S> {
    pub values: F64x8<S>,
    pub indices: F64x8<S>,
    next: F64x8<S>,
}

impl<S: Simd> ArgMax<S> {
    /// Only values above `minimum` count.
    #[inline(always)]
    pub fn above(simd: S, minimum: f64) -> Self {
        let next = F64x8::load(simd, &[0., 1., 2., 3., 4., 5., 6., 7.], 0);
        Self { values: F64x8::splat(simd, minimum), indices: F64x8::splat(simd, -1.0), next }
    }

    /// Includes the next vector of values. NaN is ignored.
    #[inline(always)]
    pub fn update(&mut self, values: F64x8<S>) {
        self.indices = values.select_greater(self.values, self.next, self.indices);
        self.values = values.select_greater(self.values, values, self.values);
        self.next = self.next + WIDTH as f64;
    }

    /// The index and value of the maximum over all lanes.
    #[inline(always)]
    pub fn get_max(&self, simd: S) -> Option<(usize, f64)> {
        let value = self.values.reduce_max();
        let none = F64x8::splat(simd, -1.0);
        let index =
            F64x8::splat(simd, value).select_greater(self.values, none, self.indices).reduce_max();
        (index >= 0.0).then_some((index as u32 as usize, value))
    }

    /// Removes and returns the maximum over all lanes.
    #[inline(always)]
    pub fn take(&mut self, simd: S) -> Option<(usize, f64)> {
        let (index, value) = self.get_max(simd)?;
        let (top, none) = (F64x8::splat(simd, value), F64x8::splat(simd, -1.0));
        self.indices = top.select_greater(self.values, self.indices, none);
        self.values = top.select_greater(self.values, self.values, none);
        Some((index, value))
    }
}
