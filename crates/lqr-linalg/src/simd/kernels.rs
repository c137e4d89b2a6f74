//! Linear combinations of columns, and other loops over slices padded to [`WIDTH`].

use super::{F64x8, Register, Simd, WIDTH};

/// The initial value of the sum in [`combine`].
#[derive(Debug, Clone, Copy)]
pub enum Accumulator<'a> {
    /// Zero.
    Zero,
    /// The current contents of the output.
    Itself,
    /// These values.
    Values(&'a [f64]),
}

/// `out = initial + M · weights`, where `columns` holds a whole `stride` for each column of `M`.
/// The length of `out` is a multiple of [`Register::LANES`].
#[inline(always)]
pub fn multiply<S: Simd>(
    simd: S,
    out: &mut [f64],
    initial: Accumulator,
    (mut columns, stride): (&[f64], usize),
    weights: &[f64],
) {
    // Splitting off one column at a time leaves one bounds check in the loop.
    sum_terms(
        simd,
        out,
        initial,
        weights.len(),
        #[inline(always)]
        move |j| {
            let column;
            (column, columns) = columns.split_at(stride);
            (column, weights[j])
        },
    );
}

/// `out = initial + Σⱼ weightⱼ · columns[startⱼ..]`, where `term(j)` is `(startⱼ, weightⱼ)`.
/// The length of `out` is a multiple of [`Register::LANES`].
#[inline(always)]
pub fn combine<S: Simd>(
    simd: S,
    out: &mut [f64],
    initial: Accumulator,
    columns: &[f64],
    count: usize,
    term: impl Fn(usize) -> (usize, f64) + Copy,
) {
    let len = out.len();
    sum_terms(
        simd,
        out,
        initial,
        count,
        #[inline(always)]
        move |j| {
            let (start, weight) = term(j);
            (&columns[start..start + len], weight)
        },
    );
}

/// `next_term` is called for `0..count` in order, and returns a column with its weight.
#[inline(always)]
fn sum_terms<'a, S: Simd>(
    simd: S,
    out: &mut [f64],
    initial: Accumulator,
    count: usize,
    next_term: impl FnMut(usize) -> (&'a [f64], f64) + Copy,
) {
    let (lanes, mut offset) = (Register::<S>::LANES, 0);
    macro_rules! sum_block_if {
        ($condition:expr, $height:literal) => {
            if $condition {
                sum_block::<S, $height>(simd, (&mut *out, offset), initial, count, next_term);
                offset += $height * lanes;
            }
        };
    }
    while out.len() - offset >= 8 * lanes {
        sum_block_if!(true, 8);
    }
    sum_block_if!(out.len() - offset >= 6 * lanes && out.len() - offset < 7 * lanes, 6);
    sum_block_if!(out.len() - offset >= 4 * lanes, 4);
    sum_block_if!(out.len() - offset >= 3 * lanes, 3);
    sum_block_if!(out.len() - offset >= 2 * lanes, 2);
    sum_block_if!(out.len() - offset >= lanes, 1);
    debug_assert_eq!(offset, out.len());
}

/// `HEIGHT` registers of the sum. If they are few, odd and even terms are summed separately, which
/// halves the dependency chain.
#[inline(always)]
fn sum_block<'a, S: Simd, const HEIGHT: usize>(
    simd: S,
    (out, offset): (&mut [f64], usize),
    initial: Accumulator,
    count: usize,
    mut next_term: impl FnMut(usize) -> (&'a [f64], f64),
) {
    let lanes = Register::<S>::LANES;
    let rows = offset..offset + HEIGHT * lanes;
    let (out, mut sums) = (&mut out[rows.clone()], [[Register::splat(simd, 0.0); HEIGHT]; 2]);
    let values = match initial {
        Accumulator::Zero => None,
        Accumulator::Itself => Some(&*out),
        Accumulator::Values(values) => Some(&values[rows.clone()]),
    };
    if let Some(values) = values {
        for i in 0..HEIGHT {
            sums[1][i] = Register::load(simd, values, i * lanes);
        }
    }
    macro_rules! add_term {
        ($sums:expr, $index:expr) => {
            let (column, weight) = next_term($index);
            let column = &column[rows.clone()];
            for i in 0..HEIGHT {
                $sums[i] = Register::load(simd, column, i * lanes).scale_add(weight, $sums[i]);
            }
        };
    }
    if HEIGHT <= 4 {
        for pair in 0..count / 2 {
            add_term!(sums[0], 2 * pair);
            add_term!(sums[1], 2 * pair + 1);
        }
        if count % 2 == 1 {
            add_term!(sums[0], count - 1);
        }
    } else {
        for j in 0..count {
            add_term!(sums[1], j);
        }
    }
    for i in 0..HEIGHT {
        (if HEIGHT <= 4 { sums[0][i] + sums[1][i] } else { sums[1][i] }).store(out, i * lanes);
    }
}

/// `y += factor · x`, for a length of `y` that is a multiple of [`WIDTH`].
#[inline(always)]
pub fn add_scaled<S: Simd>(simd: S, y: &mut [f64], factor: f64, x: &[f64]) {
    // Zipped chunks would leave a call in the largest kernels.
    let (y, x) = (y.as_chunks_mut::<WIDTH>().0, x.as_chunks::<WIDTH>().0);
    let x = &x[..y.len()];
    for i in 0..y.len() {
        F64x8::load(simd, &x[i], 0)
            .scale_add(factor, F64x8::load(simd, &y[i], 0))
            .store(&mut y[i], 0);
    }
}

/// `aᵀb`, for a length of `a` that is a multiple of [`WIDTH`].
#[inline(always)]
pub fn dot<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let mut sum = F64x8::splat(simd, 0.0);
    let (a, b) = (a.as_chunks::<WIDTH>().0, b.as_chunks::<WIDTH>().0);
    let b = &b[..a.len()];
    for i in 0..a.len() {
        sum = F64x8::load(simd, &a[i], 0).mul_add(F64x8::load(simd, &b[i], 0), sum);
    }
    sum.sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::run_portable;

    #[inline(always)]
    fn run_kernels<S: Simd>(simd: S, columns: &[f64], weights: &[f64]) -> Vec<f64> {
        let height = columns.len() / weights.len();
        let mut out = vec![1.0; height];
        multiply(simd, &mut out, Accumulator::Itself, (columns, height), weights);
        add_scaled(simd, &mut out, 0.5, columns);
        let (a, b) = (F64x8::load(simd, &out, 0), F64x8::load(simd, columns, 0));
        out.extend([
            dot(simd, &out, columns),
            a.select_greater(b, a.abs(), b / 3.0).max(a - b).reduce_max(),
        ]);
        out
    }

    #[test]
    fn portable_path_agrees_with_the_vector_path() {
        let mut rng = crate::Rng::new(1);
        for (vectors, count) in (1..12).zip([1, 2, 7, 4].into_iter().cycle()) {
            let [columns, weights] = [vectors * WIDTH * count, count]
                .map(|len| (0..len).map(|_| rng.normal()).collect::<Vec<_>>());
            let vector = crate::with_simd!(|simd| run_kernels(simd, &columns, &weights));
            let portable = run_portable(|simd| run_kernels(simd, &columns, &weights));
            assert!(crate::vector::distance(&vector, &portable) < 1e-12);
        }
    }
}
