//! A fixed number of `f64` values in vector registers.

use std::ops::{Add, Div, Mul, Sub};

use bytemuck::{cast, cast_slice, cast_slice_mut};
use pulp::Simd;

/// `W` entries in the registers of instruction set `S`. Arithmetic is entry-wise.
#[derive(Debug, Clone, Copy)]
pub struct SimdVector<S, const W: usize>(S, [f64; W]);

/// Eight entries, for any instruction set.
pub type F64x8<S> = SimdVector<S, 8>;

/// Four entries, for [`Simd256`](super::Simd256) and the portable path.
pub(crate) type F64x4<S> = SimdVector<S, 4>;

/// Windows of this array are the bit masks of the first or the last entries of a vector.
const MASKS: [[f64; 8]; 3] = [[ALL_BITS; 8], [0.0; 8], [ALL_BITS; 8]];
const ALL_BITS: f64 = f64::from_bits(u64::MAX);

/// Applies an operation on registers to each part of the operands.
macro_rules! each_register {
    ($first:expr, |$simd:ident, $($part:ident = $operand:ident),+| $operation:expr) => {{
        let SimdVector($simd, mut result) = $first;
        let registers: &mut [S::f64s] = cast_slice_mut(&mut result);
        for i in 0..registers.len() {
            $(let $part = cast_slice::<f64, S::f64s>(&$operand.1)[i];)+
            registers[i] = $operation;
        }
        SimdVector($simd, result)
    }};
}

/// Folds the registers into one, and that into a scalar.
macro_rules! reduce {
    ($vector:expr, $combine:ident, $finish:ident) => {{
        let registers: &[S::f64s] = cast_slice(&$vector.1);
        let mut total = registers[0];
        for i in 1..registers.len() {
            total = $vector.0.$combine(total, registers[i]);
        }
        $vector.0.$finish(total)
    }};
}

impl<S: Simd, const W: usize> SimdVector<S, W> {
    /// `value` in every entry.
    #[inline(always)]
    pub fn splat(simd: S, value: f64) -> Self {
        let mut entries = [0.0; W];
        cast_slice_mut(&mut entries).fill(simd.splat_f64s(value));
        Self(simd, entries)
    }

    /// The entries of `values` from `offset`.
    #[inline(always)]
    pub fn load(simd: S, values: &[f64], offset: usize) -> Self {
        // `copy_from_slice` would keep the vector in memory in builds with debug assertions.
        Self(simd, values[offset..offset + W].as_chunks::<W>().0[0])
    }

    /// Overwrites the entries of `values` from `offset`.
    #[inline(always)]
    pub fn store(self, values: &mut [f64], offset: usize) {
        values[offset..offset + W].as_chunks_mut::<W>().0[0] = self.1;
    }

    /// The entries.
    #[inline(always)]
    pub fn to_array(self) -> [f64; W] {
        self.1
    }

    #[inline(always)]
    pub(crate) fn get(&self, index: usize) -> f64 {
        self.1[index]
    }

    /// `self · factor + addend`.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        each_register!(self, |simd, a = self, b = factor, c = addend| simd.mul_add_e_f64s(a, b, c))
    }

    /// `minuend − self · factor`, for one factor.
    #[inline(always)]
    pub(crate) fn scale_sub(self, factor: f64, minuend: Self) -> Self {
        let factor = Self::splat(self.0, factor);
        each_register!(self, |simd, a = self, b = factor, c = minuend| simd.negate_mul_add_e_f64s(a, b, c))
    }

    /// The first `count` entries, and zeros after them.
    #[inline(always)]
    pub(crate) fn truncate(self, count: usize) -> Self {
        let mask = Self::load(self.0, MASKS.as_flattened(), 8 - count.min(W));
        each_register!(self, |simd, a = self, b = mask| simd.and_f64s(a, b))
    }

    /// `self` with its first `count` entries taken from `other`.
    #[inline(always)]
    pub(crate) fn replace_first(self, count: usize, other: Self) -> Self {
        let mask = Self::load(self.0, MASKS.as_flattened(), 16 - count.min(W));
        let first = other.truncate(count);
        each_register!(self, |simd, a = self, b = mask, c = first| simd.or_f64s(simd.and_f64s(a, b), c))
    }

    /// `self · factor + addend`, for one factor.
    #[inline(always)]
    pub fn scale_add(self, factor: f64, addend: Self) -> Self {
        self.mul_add(Self::splat(self.0, factor), addend)
    }

    /// `then` where `self > other`; elsewhere, and for NaN, `otherwise`.
    #[inline(always)]
    pub fn select_greater(self, other: Self, then: Self, otherwise: Self) -> Self {
        each_register!(self, |simd, a = self, b = other, c = then, d = otherwise| simd
            .select_f64s(simd.greater_than_f64s(a, b), c, d))
    }

    /// The entry-wise maximum. With vector instructions it is `other` where either is NaN.
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        if cfg!(target_arch = "aarch64") {
            return self.select_greater(other, self, other);
        }
        each_register!(self, |simd, a = self, b = other| simd.max_f64s(a, b))
    }

    /// The absolute values.
    #[inline(always)]
    pub fn abs(self) -> Self {
        self.max(Self::splat(self.0, 0.0) - self)
    }

    /// The sum of the entries.
    #[inline(always)]
    pub fn sum(self) -> f64 {
        reduce!(self, add_f64s, reduce_sum_f64s)
    }

    /// The largest entry.
    #[inline(always)]
    pub fn reduce_max(self) -> f64 {
        reduce!(self, max_f64s, reduce_max_f64s)
    }
}

/// As many entries as one register of `S` holds, for columns whose padding need not be computed.
#[derive(Debug, Clone, Copy)]
pub struct Register<S: Simd>(S, S::f64s);

impl<S: Simd> Register<S> {
    /// The number of entries, which divides [`WIDTH`](super::WIDTH).
    pub const LANES: usize = size_of::<S::f64s>() / size_of::<f64>();

    /// `len`, rounded up to whole registers.
    #[inline(always)]
    pub const fn round_up(len: usize) -> usize {
        len.div_ceil(Self::LANES) * Self::LANES
    }

    /// `value` in every entry.
    #[inline(always)]
    pub fn splat(simd: S, value: f64) -> Self {
        Self(simd, simd.splat_f64s(value))
    }

    /// The entries of `values` from `offset`.
    #[inline(always)]
    pub fn load(simd: S, values: &[f64], offset: usize) -> Self {
        Self(simd, cast_slice(&values[offset..offset + Self::LANES])[0])
    }

    /// Overwrites the entries of `values` from `offset`.
    #[inline(always)]
    pub fn store(self, values: &mut [f64], offset: usize) {
        cast_slice_mut(&mut values[offset..offset + Self::LANES])[0] = self.1;
    }

    /// `self · factor + addend`.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(self.0, self.0.mul_add_e_f64s(self.1, factor.1, addend.1))
    }

    /// `self · factor + addend`, for one factor.
    #[inline(always)]
    pub fn scale_add(self, factor: f64, addend: Self) -> Self {
        self.mul_add(Self::splat(self.0, factor), addend)
    }

    /// The sum of the entries.
    #[inline(always)]
    pub fn sum(self) -> f64 {
        self.0.reduce_sum_f64s(self.1)
    }
}

impl<S: Simd> F64x4<S> {
    /// The rows of the 4×4 matrix with the given `columns`.
    #[inline(always)]
    pub(crate) fn transpose(columns: [Self; 4]) -> [Self; 4] {
        let simd = columns[0].0;
        let [a, b, c, d] = [columns[0].1, columns[1].1, columns[2].1, columns[3].1];
        let rows: [[f64; 4]; 4] = if size_of::<S::f64s>() == size_of::<[f64; 4]>() {
            cast(simd.deinterleave_shfl_f64s(cast::<_, [S::f64s; 4]>([a, b, c, d])))
        } else {
            std::array::from_fn(|i| [a[i], b[i], c[i], d[i]])
        };
        [Self(simd, rows[0]), Self(simd, rows[1]), Self(simd, rows[2]), Self(simd, rows[3])]
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $operation:ident),+) => {$(
        impl<S: Simd, const W: usize> $name for SimdVector<S, W> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                each_register!(self, |simd, a = self, b = other| simd.$operation(a, b))
            }
        }

        impl<S: Simd> $name for Register<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$operation(self.1, other.1))
            }
        }

        impl<S: Simd, const W: usize> $name<f64> for SimdVector<S, W> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(Self::splat(self.0, other))
            }
        }
    )+};
}
operators!(Add add add_f64s, Sub sub sub_f64s, Mul mul mul_f64s, Div div div_f64s);
