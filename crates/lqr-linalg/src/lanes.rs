//! Sixteen independent runs in the lanes of the vector registers.
//!
//! Code written for a [`Pack`] serves one run (`f64`) and sixteen ([`Lanes`]). It uses no fused
//! multiply-add, so a run gives the same bits in any lane and with any instruction set.

use std::ops::{Add, Mul, Sub};

use crate::Matrix;
pub use crate::simd::{dispatch_simd, instruction_set};

/// The number of runs in [`Lanes`].
pub const LANES: usize = 16;

/// One `f64` for each of [`LANES`] runs.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[repr(C, align(64))]
pub struct Lanes(pub [f64; LANES]);

/// A batch scalar: one `f64` for each of [`Pack::WIDTH`] runs. The default is zero.
pub trait Pack:
    Copy
    + Default
    + std::fmt::Debug
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Mul<f64, Output = Self>
{
    /// The number of runs.
    const WIDTH: usize;

    /// The pack whose lane `l` is `value(l)`.
    fn from_fn(value: impl FnMut(usize) -> f64) -> Self;

    /// The value of each run.
    fn lanes(&self) -> &[f64];

    /// The value of each run, mutably.
    fn lanes_mut(&mut self) -> &mut [f64];

    /// Replaces NaN and infinite values by zero.
    #[inline(always)]
    fn finite_or_zero(self) -> Self {
        Self::from_fn(
            #[inline(always)]
            |l| if self.lanes()[l].abs() < f64::INFINITY { self.lanes()[l] } else { 0.0 },
        )
    }
}

impl Pack for f64 {
    const WIDTH: usize = 1;

    #[inline(always)]
    fn from_fn(mut value: impl FnMut(usize) -> f64) -> Self {
        value(0)
    }

    #[inline(always)]
    fn lanes(&self) -> &[f64] {
        std::slice::from_ref(self)
    }

    #[inline(always)]
    fn lanes_mut(&mut self) -> &mut [f64] {
        std::slice::from_mut(self)
    }
}

impl Pack for Lanes {
    const WIDTH: usize = LANES;

    #[inline(always)]
    fn from_fn(mut value: impl FnMut(usize) -> f64) -> Self {
        let mut lanes = [0.0; LANES];
        for l in 0..LANES {
            lanes[l] = value(l);
        }
        Self(lanes)
    }

    #[inline(always)]
    fn lanes(&self) -> &[f64] {
        &self.0
    }

    #[inline(always)]
    fn lanes_mut(&mut self) -> &mut [f64] {
        &mut self.0
    }
}

macro_rules! lane_wise {
    ($($operator:ident $method:ident),*) => {$(
        impl $operator for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::from_fn(#[inline(always)] |l| self.0[l].$method(other.0[l]))
            }
        }
    )*};
}
lane_wise!(Add add, Sub sub, Mul mul);

impl Mul<f64> for Lanes {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: f64) -> Self {
        self * Self([factor; LANES])
    }
}

/// `Σ aᵢbᵢ` in each lane, for slices that are not empty.
#[inline(always)]
pub fn dot<T: Pack + Mul<E, Output = T>, E: Copy>(a: &[T], b: &[E]) -> T {
    let b = &b[..a.len()];
    let mut sum = a[0] * b[0];
    for i in 1..a.len() {
        sum = sum + a[i] * b[i];
    }
    sum
}

/// A matrix for each run, stored once while all runs have the same.
#[derive(Debug, Clone)]
pub struct PackMatrix<T> {
    cols: usize,
    /// Both are row-major.
    shared: Vec<f64>,
    per_lane: Vec<T>,
}

impl<T: Pack> PackMatrix<T> {
    /// One matrix for all runs; change it with [`PackMatrix::set_shared`].
    pub fn shared(matrix: &Matrix) -> Self {
        Self { cols: matrix.cols(), shared: matrix.to_row_major(), per_lane: Vec::new() }
    }

    /// A matrix of zeros for each run; change them with [`PackMatrix::set_lane`].
    pub fn separate(rows: usize, cols: usize) -> Self {
        Self { cols, shared: Vec::new(), per_lane: vec![T::default(); rows * cols] }
    }

    /// Replaces the matrix of a [`PackMatrix::shared`].
    pub fn set_shared(&mut self, matrix: &Matrix) {
        for (i, row) in self.shared.chunks_exact_mut(self.cols).enumerate() {
            row.iter_mut().enumerate().for_each(|(j, entry)| *entry = matrix[(i, j)]);
        }
    }

    /// Replaces the matrix of one run; that is the matrix of all, if it is shared.
    pub fn set_lane(&mut self, lane: usize, matrix: &Matrix) {
        self.set_shared(matrix);
        for (i, row) in self.per_lane.chunks_exact_mut(self.cols).enumerate() {
            row.iter_mut()
                .enumerate()
                .for_each(|(j, entry)| entry.lanes_mut()[lane] = matrix[(i, j)]);
        }
    }

    /// Calls `apply(&mut out[i], (M · x)[i])` for each row `i`.
    #[inline(always)]
    pub fn for_each_row<O>(&self, x: &[T], out: &mut [O], mut apply: impl FnMut(&mut O, T)) {
        assert_eq!(x.len(), self.cols);
        for (i, out) in out.iter_mut().enumerate() {
            let start = i * self.cols;
            let sum = if self.per_lane.is_empty() {
                dot::<T, f64>(x, &self.shared[start..])
            } else {
                dot::<T, T>(x, &self.per_lane[start..])
            };
            apply(out, sum);
        }
    }

    /// `y = M · x`.
    #[inline(always)]
    pub fn mul(&self, x: &[T], y: &mut [T]) {
        self.for_each_row(
            x,
            y,
            #[inline(always)]
            |y, sum| *y = sum,
        );
    }
}
