//! The kernels with which one stage of the Riccati recursion assembles and eliminates its factor.

use lqr_core::simd::{Register, Simd, WIDTH, add_scaled, padded};

use super::size_specialization::copy_registers;
use super::stage_view::StageView;
use super::{Dimensions, Problem};

/// A pivot below this fraction of its diagonal entry is rounding error.
const PIVOT_TOLERANCE: f64 = 1e-15;
/// The factorization is accurate if no pivot is smaller than the terms that it comes from by more
/// than this ratio. That leaves seven digits.
const MAX_CANCELLATION: f64 = 2e9;

/// Replaces entry `pivot` of `target` by zero, and adds that entry times `column`. The length of
/// `target` is a whole number of registers.
#[inline(always)]
pub(super) fn eliminate<S: Simd>(simd: S, target: &mut [f64], pivot: usize, column: &[f64]) {
    let (entry, (at, mask)) = (target[pivot], mask_except(simd, pivot));
    (Register::load(simd, target, at) * mask).store(target, at);
    let (lanes, column) = (Register::<S>::LANES, &column[..target.len()]);
    for at in (0..target.len() / lanes).map(|i| i * lanes) {
        Register::load(simd, column, at)
            .scale_add(entry, Register::load(simd, target, at))
            .store(target, at);
    }
}

/// `target = factor · source`, in whole registers.
#[inline(always)]
pub(super) fn write_scaled<S: Simd>(simd: S, target: &mut [f64], factor: f64, source: &[f64]) {
    let lanes = Register::<S>::LANES;
    for at in (0..target.len() / lanes).map(|i| i * lanes) {
        (Register::load(simd, source, at) * Register::splat(simd, factor)).store(target, at);
    }
}

/// The offset of the register that holds entry `index`, and ones with a zero at that entry.
#[inline(always)]
fn mask_except<S: Simd>(simd: S, index: usize) -> (usize, Register<S>) {
    const MASK: [f64; 2 * WIDTH] = [1., 1., 1., 1., 1., 1., 1., 1., 0., 1., 1., 1., 1., 1., 1., 1.];
    let lane = index % Register::<S>::LANES;
    (index - lane, Register::load(simd, &MASK, WIDTH - lane))
}

/// `stage_factor = H + CᵀWC`, without the rows that are next states.
#[inline(always)]
pub(super) fn write_stage_weight<S: Simd>(
    simd: S,
    dims: Dimensions,
    view: &StageView,
    (row_weights, problem): (&[f64], &Problem),
    stage_factor: &mut [f64],
) {
    let (n, p, stride) = (dims.states, dims.variable_count(), dims.stride());
    for j in 0..p {
        copy_registers(simd, &mut stage_factor[j * stride..], &view.weight[j * stride..], p);
    }
    if row_weights.is_empty() {
        return;
    }
    for e in n..p {
        let (at, mask) = mask_except(simd, e);
        let (unit, at) = (Register::splat(simd, 1.0) - mask, e * stride + at);
        unit.scale_add(row_weights[e - n], Register::load(simd, stage_factor, at))
            .store(stage_factor, at);
    }
    for index in dims.inputs..if problem.has_only_bounds { 0 } else { row_weights.len() } {
        let (weight, row) =
            (row_weights[index], &view.transposed_row_map[index * stride..][..stride]);
        if weight != 0.0 && !matches!(problem.next_state_rows.get(index), Some(Some(_))) {
            for j in 0..p {
                if row[j] != 0.0 {
                    add_scaled(
                        simd,
                        &mut stage_factor[j * stride..][..stride],
                        weight * row[j],
                        row,
                    );
                }
            }
        }
    }
}

/// Updates `scales` for the assembled `stage_factor`.
#[inline(always)]
pub(super) fn update_error_scales(
    dims: Dimensions,
    f: &[f64],
    stage_factor: &[f64],
    scales: &mut [f64],
) {
    let (n, p, stride) = (dims.states, dims.variable_count(), dims.stride());
    for e in n..p {
        let inherited: f64 = (0..n).map(|i| f[e * padded(n) + i].powi(2) * scales[i]).sum();
        scales[e] = inherited + stage_factor[e * stride + e];
    }
    for i in 0..n {
        let diagonal = stage_factor[i * stride + i];
        scales[i] = if diagonal > scales[i] { diagonal } else { scales[i] };
    }
}

/// Returns whether every pivot is accurate, given the `error_scales` of the inputs.
#[inline(always)]
pub(super) fn eliminate_inputs<S: Simd>(
    simd: S,
    dims: Dimensions,
    min_pivot: f64,
    error_scales: &[f64],
    stage_factor: &mut [f64],
) -> bool {
    let mut is_accurate = true;
    let (n, p, stride) = (dims.states, dims.variable_count(), dims.stride());
    let (columns, pivots) = stage_factor.split_at_mut(p * stride);
    for e in n..p {
        pivots[e - n] = columns[e * stride + e];
    }
    for e in (n..p).rev() {
        let (earlier, column) = columns[..(e + 1) * stride].split_at_mut(e * stride);
        let (pivot, threshold) = (column[e], PIVOT_TOLERANCE * pivots[e - n]);
        let inverse = 1.0 / if pivot > threshold.abs() { pivot } else { min_pivot.max(threshold) };
        pivots[e - n] = inverse;
        is_accurate &= MAX_CANCELLATION * pivot >= error_scales[e - n];
        let (at, mask) = mask_except(simd, e);
        Register::load(simd, column, at)
            .mul_add(mask, Register::splat(simd, 1.0) - mask)
            .store(column, at);
        let (lanes, column) = (Register::<S>::LANES, &mut column[..Register::<S>::round_up(p)]);
        for at in (0..column.len() / lanes).map(|i| i * lanes) {
            (Register::load(simd, column, at) * Register::splat(simd, -inverse)).store(column, at);
        }
        for j in 0..e {
            eliminate(simd, &mut earlier[j * stride..][..column.len()], e, column);
        }
    }
    is_accurate
}
