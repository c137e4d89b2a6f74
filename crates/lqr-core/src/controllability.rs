//! Uncontrollable and unobservable modes.

use crate::state_scales::StateGraph;
use crate::vector::{add_scaled, dot, norm};
use crate::{Cost, Matrix, Plant};

/// A new direction below this fraction of the terms that form it is rounding error.
const RANK_TOLERANCE: f64 = 1e-11;
/// A matrix this near to one with an eigenvalue on the unit circle is taken to have it.
const UNIT_CIRCLE_TOLERANCE: f64 = 1e-10;

/// Whether some gain stabilizes the plant: every mode on or outside the unit circle is controllable.
pub fn is_stabilizable(plant: &Plant) -> bool {
    find_unstabilizable_mode(plant).is_none()
}

/// Whether every mode on or outside the unit circle has a cost. False if the sizes differ.
pub fn is_detectable(plant: &Plant, cost: &Cost) -> bool {
    cost.check_plant_size(plant).is_ok()
        && find_unstable_mode(&extract_unobservable_part(plant, cost)).is_none()
}

/// The modulus of an uncontrollable eigenvalue on or outside the unit circle.
pub(crate) fn find_unstabilizable_mode(plant: &Plant) -> Option<f64> {
    let inputs = (0..plant.inputs()).map(|j| plant.b().col(j).to_vec());
    find_unstable_mode(&extract_uncontrollable_part(plant.a(), inputs.collect()))
}

/// Whether a mode on the unit circle has no cost, so that no stabilizing gain is optimal.
pub(crate) fn has_unobservable_marginal_mode(plant: &Plant, cost: &Cost) -> bool {
    extract_unobservable_part(plant, cost)
        .extract_irreducible_blocks()
        .iter()
        .any(has_marginal_eigenvalue)
}

fn find_unstable_mode(a: &Matrix) -> Option<f64> {
    let radius = a.spectral_radius();
    (radius >= 1.0 || a.extract_irreducible_blocks().iter().any(has_marginal_eigenvalue))
        .then_some(radius)
}

/// A repeated eigenvalue is computed with a large error, so ask instead whether `A − zI` is
/// singular at the nearest point `z` of the circle.
fn has_marginal_eigenvalue(a: &Matrix) -> bool {
    let (n, modes) = (a.rows(), a.eigenvalues());
    let candidates = modes.iter().filter(|mode| mode.im >= 0.0 && (mode.norm() - 1.0).abs() < 1e-3);
    let mut candidates: Vec<_> = candidates.collect();
    candidates.sort_by(|a, b| (a.norm() - 1.0).abs().total_cmp(&(b.norm() - 1.0).abs()));
    candidates.into_iter().take(8).map(|mode| mode / mode.norm()).any(|z| {
        let mut real_form = Matrix::zeros(2 * n, 2 * n);
        real_form.set_block(0, 0, a);
        real_form.set_block(n, n, a);
        real_form.add_diagonal(-z.re);
        (0..n).for_each(|i| (real_form[(i, n + i)], real_form[(n + i, i)]) = (z.im, -z.im));
        real_form.singular_values()[2 * n - 1] < UNIT_CIRCLE_TOLERANCE
    })
}

/// The dynamics, transposed, on the states that cost nothing under the cheapest input.
fn extract_unobservable_part(plant: &Plant, cost: &Cost) -> Matrix {
    let (n, m) = (plant.states(), plant.inputs());
    let (joint, mut a) = (cost.joint(), plant.a().clone());
    let mut remainder = joint.clone();
    let mut observed = Vec::new();
    // Cholesky's elimination with pivoting, inputs first, which leaves Q − SR⁺Sᵀ for the states.
    let mut b = plant.b().clone();
    for candidates in [n..n + m, 0..n] {
        let fraction = |remainder: &Matrix, i: usize| {
            remainder[(i, i)] / joint[(i, i)].abs().max(f64::MIN_POSITIVE)
        };
        while let Some(pivot) = candidates
            .clone()
            .filter(|&i| fraction(&remainder, i) > 1e-13)
            .max_by(|&i, &j| fraction(&remainder, i).total_cmp(&fraction(&remainder, j)))
        {
            let column = remainder.col(pivot).to_vec();
            remainder.add_outer(-1.0 / column[pivot], &column, &column);
            if pivot < n {
                observed.push(column[..n].to_vec());
            } else {
                let effect = b.col(pivot - n).to_vec();
                a.add_outer(-1.0 / column[pivot], &effect, &column[..n]);
                b.add_outer(-1.0 / column[pivot], &effect, &column[n..]);
            }
        }
    }
    if observed.len() == n {
        Matrix::zeros(0, 0)
    } else {
        extract_uncontrollable_part(&a.transpose(), observed)
    }
}

/// `A` on the complement of the smallest invariant subspace that contains `directions`.
fn extract_uncontrollable_part(a: &Matrix, directions: Vec<Vec<f64>>) -> Matrix {
    let Staircase { scaled_a, basis, rank, .. } = compute_staircase(a, directions);
    let complement = Matrix::from_fn(a.rows(), basis.len() - rank, |i, j| basis[rank + j][i]);
    &complement.transpose() * &(&scaled_a * &complement)
}

/// The basis in which `A` is block Hessenberg: the controllability staircase form.
pub(crate) struct Staircase {
    /// The natural unit of each state, and `A` in those units.
    pub scales: Vec<f64>,
    pub scaled_a: Matrix,
    /// Orthonormal in those units. The first `rank` vectors span the controllable subspace.
    pub basis: Vec<Vec<f64>>,
    pub rank: usize,
}

/// Arnoldi's process from the input `directions`.
pub(crate) fn compute_staircase(a: &Matrix, directions: Vec<Vec<f64>>) -> Staircase {
    let (n, scales) = (a.rows(), compute_state_scales(a, &directions));
    let a = Matrix::from_fn(n, n, |i, j| a[(i, j)] * (scales[j] / scales[i]));
    let mut basis = Vec::new();
    for mut direction in directions {
        direction.iter_mut().zip(&scales).for_each(|(entry, scale)| *entry /= scale);
        let length = norm(&direction);
        extend_basis(&mut basis, direction, RANK_TOLERANCE * length);
    }
    let magnitudes = Matrix::from_fn(n, n, |i, j| a[(i, j)].abs());
    let mut next = 0;
    while next < basis.len() && basis.len() < n {
        let (mut image, mut terms) = (vec![0.0; n], vec![0.0; n]);
        a.mul_vec(&basis[next], &mut image);
        magnitudes
            .mul_vec(&basis[next].iter().map(|value| value.abs()).collect::<Vec<_>>(), &mut terms);
        extend_basis(&mut basis, image, RANK_TOLERANCE * norm(&terms));
        next += 1;
    }
    let rank = basis.len();
    for axis in 0..n {
        // Some axis always keeps at least 1/√n of its length.
        extend_basis(
            &mut basis,
            (0..n).map(|i| f64::from(i == axis)).collect(),
            0.5 / (n as f64).sqrt(),
        );
    }
    Staircase { scales, scaled_a: a, basis, rank }
}

/// Units in which the strongest path from `directions` to each state has gain 1, so that rank
/// decisions do not depend on the user's units. States that no path reaches start their own.
fn compute_state_scales(a: &Matrix, directions: &[Vec<f64>]) -> Vec<f64> {
    let (n, mut gains) = (a.rows(), vec![0.0; a.rows()]);
    let (graph, mut scales) = (StateGraph::new(a, &mut gains), vec![0.0_f64; n]);
    for source in 0..directions.len() + n {
        match source.checked_sub(directions.len()) {
            None => gains
                .iter_mut()
                .zip(&directions[source])
                .for_each(|(gain, entry)| *gain = entry.abs()),
            Some(state) if scales[state] == 0.0 => {
                (0..n).for_each(|i| gains[i] = f64::from(i == state))
            }
            Some(_) => continue,
        }
        graph.propagate(&mut gains);
        // A source's own unit is arbitrary: choose the one that raises no scale already set.
        let ratios = gains.iter().zip(&scales).filter(|(_, scale)| **scale > 0.0);
        let ratio = ratios.map(|(gain, scale)| gain / scale).fold(0.0, f64::max);
        let unit = if ratio.is_normal() { ratio } else { 1.0 };
        scales.iter_mut().zip(&gains).for_each(|(scale, gain)| *scale = scale.max(gain / unit));
    }
    scales
}

/// Adds the part of `direction` that is orthogonal to `basis`, if it is longer than `min_length`.
fn extend_basis(basis: &mut Vec<Vec<f64>>, mut direction: Vec<f64>, min_length: f64) {
    if basis.len() == direction.len() {
        return;
    }
    for vector in basis.iter().chain(basis.iter()) {
        let weight = dot(vector, &direction);
        add_scaled(&mut direction, -weight, vector);
    }
    let length = norm(&direction);
    if length > min_length {
        basis.push(direction.iter().map(|value| value / length).collect());
    }
}
