//! The SIMD layer: the dispatcher, vector types, and kernels on padded slices.
//!
//! A kernel is generic over [`Simd`], is marked `#[inline(always)]` down to its loops, and is
//! entered through [`with_simd!`](crate::with_simd), which selects the instruction set at run time.

mod dispatch;
mod kernels;
mod register;

use std::ops::{Deref, DerefMut};

use bytemuck::{cast_slice, cast_slice_mut};
pub use dispatch::{
    Simd256, detect_simd256, dispatch_simd, instruction_set, run_portable, run_vectorized,
};
pub use kernels::{Accumulator, add_scaled, combine, dot, multiply};
#[doc(hidden)]
pub use pulp;
pub use pulp::Simd;
pub(crate) use register::F64x4;
pub use register::{F64x8, Register, SimdVector};

pub use crate::matrix::transpose_columns;

/// The number of entries of an [`F64x8`].
pub const WIDTH: usize = 8;

/// `len`, rounded up to a multiple of [`WIDTH`].
#[inline(always)]
pub const fn padded(len: usize) -> usize {
    len.div_ceil(WIDTH) * WIDTH
}

#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f64; WIDTH]);

/// Makes the compiler align the caller's stack frame to a cache line. Otherwise it spills registers
/// to unaligned addresses, which stalls the loads that follow.
#[inline(always)]
pub fn align_stack() {
    std::hint::black_box(&mut std::mem::MaybeUninit::<CacheLine>::uninit());
}

/// A slice aligned to a cache line, whose length is a multiple of [`WIDTH`].
#[derive(Debug, Clone, Default)]
pub struct Buffer(Vec<CacheLine>);

impl Buffer {
    /// At least `len` zeros.
    pub fn zeros(len: usize) -> Self {
        Self::filled(len, 0.0)
    }

    /// At least `len` copies of `value`.
    pub fn filled(len: usize, value: f64) -> Self {
        Self(vec![CacheLine([value; WIDTH]); len.div_ceil(WIDTH)])
    }
}

impl Deref for Buffer {
    type Target = [f64];

    #[inline(always)]
    fn deref(&self) -> &[f64] {
        cast_slice(&self.0)
    }
}

impl DerefMut for Buffer {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f64] {
        cast_slice_mut(&mut self.0)
    }
}
