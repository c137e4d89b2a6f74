//! Specializes the sweep kernels for the constant dimensions of small plants.

use lqr_core::simd::{Register, Simd, WIDTH};

/// The longest `z` of those dimensions.
pub(super) const MAX_FIXED_LEN: usize = 9;

/// Storage for a `z` of that length. Indexed only by constants it stays in registers, which shortens
/// the dependency chain from one stage to the next.
pub(super) type LocalVector = [f64; 2 * WIDTH];

/// Copies `len` entries, rounded up to whole registers.
#[inline(always)]
pub(super) fn copy_registers<S: Simd>(simd: S, target: &mut [f64], source: &[f64], len: usize) {
    for at in (0..len.div_ceil(Register::<S>::LANES)).map(|i| i * Register::<S>::LANES) {
        Register::load(simd, source, at).store(target, at);
    }
}

/// Evaluates the body with `simd` the best instruction set and `dims` the given sizes.
macro_rules! with_sizes {
    ($right_side:expr, |$simd:ident, $dims:ident| $body:expr) => {
        $crate::qp::size_specialization::with_sizes!(
            @each $right_side, $simd, $dims, $body,
            (1, 1) (2, 1) (3, 1) (4, 1) (5, 1) (6, 1) (2, 2) (3, 2) (4, 2) (5, 2) (6, 2) (6, 3)
        )
    };
    (@each $right_side:expr, $simd:ident, $dims:ident, $body:expr, $(($n:literal, $m:literal))+) => {{
        let right_side: $crate::qp::Dimensions = $right_side;
        let result = match (right_side.states, right_side.inputs) {
            $(($n, $m) => lqr_core::with_simd!(|$simd| {
                let $dims = $crate::qp::Dimensions { states: $n, inputs: $m };
                Some($body)
            }, else None),)+
            _ => None,
        };
        result.unwrap_or_else(|| lqr_core::with_simd!(|$simd| {
            let $dims = right_side;
            $body
        }))
    }};
}
pub(super) use with_sizes;
