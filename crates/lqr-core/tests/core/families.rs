//! Seeded families of plants and weights, and changes of their units.

use lqr_core::{Cost, Matrix, Plant, Rng};

pub const PLANT_FAMILY_COUNT: usize = 4;
pub const COST_FAMILY_COUNT: usize = 5;

/// `count` numbers, log-uniform from `10^−decades` to `10^decades`.
pub fn sample_scales(count: usize, decades: f64, rng: &mut Rng) -> Vec<f64> {
    (0..count).map(|_| 10f64.powf(rng.between(-decades, decades))).collect()
}

/// `diag(left) · matrix · diag(right)`.
pub fn scale(left: &[f64], matrix: &Matrix, right: &[f64]) -> Matrix {
    Matrix::from_fn(left.len(), right.len(), |i, j| matrix[(i, j)] * (left[i] * right[j]))
}

pub fn invert_scales(scales: &[f64]) -> Vec<f64> {
    scales.iter().map(|scale| 1.0 / scale).collect()
}

/// The same problem for the state `x / x_units` and the input `u / u_units`.
pub fn change_units(plant: &Plant, cost: &Cost, x_units: &[f64], u_units: &[f64]) -> (Plant, Cost) {
    let inverse = invert_scales(x_units);
    let plant =
        Plant::new(scale(&inverse, plant.a(), x_units), scale(&inverse, plant.b(), u_units));
    let weights = Cost::new(scale(x_units, cost.q(), x_units), scale(u_units, cost.r(), u_units));
    (plant.unwrap(), weights.unwrap().with_cross(scale(x_units, cost.s(), u_units)).unwrap())
}

/// Dense, triangular, a sampled oscillator, or chains of integrators.
pub fn sample_plant(family: usize, n: usize, m: usize, rng: &mut Rng) -> Plant {
    let (dense, b, period) =
        (rng.normal_matrix(n, n), rng.normal_matrix(n, m), 10f64.powf(rng.between(-2.0, 0.0)));
    let continuous =
        |a: Matrix, b: Matrix| lqr_core::zero_order_hold(&Plant::new(a, b).unwrap(), period);
    match family {
        0 => Plant::new(&dense * (rng.between(0.3, 1.3) / dense.spectral_radius()), b),
        1 => Plant::new(Matrix::from_fn(n, n, |i, j| f64::from(i <= j) * 0.45 * dense[(i, j)]), b),
        2 => continuous(&(&dense - &dense.transpose()) - &(&Matrix::identity(n) * 0.01), b),
        _ => continuous(
            Matrix::from_fn(n, n, |i, j| f64::from(i == j + m)),
            Matrix::from_fn(n, m, |i, j| f64::from(i == j)),
        ),
    }
    .unwrap()
}

/// Dense with a cross weight; diagonal over 20 orders of magnitude; cheap or expensive inputs; a
/// cost on one output; or inputs without cost.
pub fn sample_cost(family: usize, n: usize, m: usize, rng: &mut Rng) -> Cost {
    let root = rng.normal_matrix(n + m, n + m + 1);
    let joint = &root * &root.transpose();
    let block =
        |row, col, rows, cols| Matrix::from_fn(rows, cols, |i, j| joint[(row + i, col + j)]);
    let (q, r, output) = (block(0, 0, n, n), block(n, n, m, m), rng.normal_matrix(n, 1));
    match family {
        0 => Cost::new(q, r).unwrap().with_cross(block(0, n, n, m)),
        1 => Cost::new(
            Matrix::diagonal(&sample_scales(n, 10.0, rng)),
            Matrix::diagonal(&sample_scales(m, 10.0, rng)),
        ),
        2 => Cost::new(q, &r * sample_scales(1, 20.0, rng)[0]),
        3 => Cost::new(&output * &output.transpose(), &r * sample_scales(1, 6.0, rng)[0]),
        _ => Cost::new(q, Matrix::zeros(m, m)),
    }
    .unwrap()
}
