//! The Riccati and Lyapunov equations, and discretization.

use lqr_core::{Cost, Plant, check};
use numpy::{Complex64, PyArray1, PyArray2};
use pyo3::prelude::*;

use crate::array::{Array, Object, export_matrix, extract_optional, extract_plant};
use crate::error::IntoPyResult;
use crate::task::detach_if_long;

type PyMatrix = Py<PyArray2<f64>>;

/// A rough count for an iteration of matrix products.
fn estimate_operation_count(size: usize) -> usize {
    size.saturating_pow(3).saturating_mul(16)
}

fn extract_cost(plant: &Plant, q: &Object, r: &Object, s: Option<&Object>) -> PyResult<Cost> {
    let q = Array::extract("q", q)?.into_weight(plant.states())?;
    let r = Array::extract("r", r)?.into_weight(plant.inputs())?;
    let cost = Cost::new(q, r).into_py_result()?;
    match extract_optional("s", s, |s| Ok(s.to_matrix_with_rows(plant.states())))? {
        Some(s) => cost.with_cross(s).into_py_result(),
        None => Ok(cost),
    }
}

/// Returns the gain, the Riccati solution and the closed-loop poles.
#[pyfunction]
pub fn dlqr(
    a: &Object,
    b: &Object,
    q: &Object,
    r: &Object,
    s: Option<&Object>,
    dt: Option<f64>,
) -> PyResult<(PyMatrix, PyMatrix, Py<PyArray1<Complex64>>)> {
    let (py, plant) = (a.py(), extract_plant(a, b, dt)?);
    let cost = extract_cost(&plant, q, r, s)?;
    let solve = || {
        let lqr = lqr_core::solve_dare(&plant, &cost)?;
        let poles = plant.closed_loop(lqr.gain()).eigenvalues();
        Ok::<_, lqr_core::RiccatiError>((lqr, poles))
    };
    let (lqr, poles) =
        detach_if_long(py, estimate_operation_count(plant.states()), solve).into_py_result()?;
    let poles: Vec<_> = poles.iter().map(|pole| Complex64::new(pole.re, pole.im)).collect();
    let poles = PyArray1::from_slice(py, &poles).unbind();
    Ok((export_matrix(py, lqr.gain()), export_matrix(py, lqr.cost_to_go()), poles))
}

/// Returns the Riccati solution.
#[pyfunction]
pub fn solve_dare(
    a: &Object,
    b: &Object,
    q: &Object,
    r: &Object,
    s: Option<&Object>,
    dt: Option<f64>,
) -> PyResult<PyMatrix> {
    let (py, plant) = (a.py(), extract_plant(a, b, dt)?);
    let cost = extract_cost(&plant, q, r, s)?;
    let solve = || lqr_core::solve_dare(&plant, &cost);
    let lqr = detach_if_long(py, estimate_operation_count(plant.states()), solve);
    Ok(export_matrix(py, lqr.into_py_result()?.cost_to_go()))
}

/// Solves `X = FXFᵀ + W`.
#[pyfunction]
pub fn solve_lyapunov(f: &Object, w: &Object) -> PyResult<PyMatrix> {
    let (py, f) = (f.py(), Array::extract("f", f)?.to_matrix());
    check::dimension("f", f.rows()).into_py_result()?;
    let w = Array::extract("w", w)?.into_weight(f.rows())?;
    let solve = || lqr_core::solve_lyapunov(&f, &w);
    let solution = detach_if_long(py, estimate_operation_count(f.rows()), solve);
    Ok(export_matrix(py, &solution.into_py_result()?))
}

/// Returns the mean stage cost under `u = −Kx`.
#[pyfunction]
pub fn compute_average_cost(
    model: (Object, Object, Option<f64>),
    weights: (Object, Object, Option<Object>),
    gain: &Object,
    noise: &Object,
) -> PyResult<f64> {
    let ((a, b, dt), (q, r, s)) = (model, weights);
    let plant = extract_plant(&a, &b, dt)?;
    let cost = extract_cost(&plant, &q, &r, s.as_ref())?;
    let gain = Array::extract("gain", gain)?.to_matrix_with_rows(plant.inputs());
    let noise = Array::extract("noise", noise)?.into_weight(plant.states())?;
    let compute = || lqr_core::average_cost(&plant, &cost, &gain, &noise);
    detach_if_long(a.py(), estimate_operation_count(plant.states()), compute).into_py_result()
}

/// Samples a continuous-time model with a zero-order hold.
#[pyfunction]
pub fn discretize(a: &Object, b: &Object, dt: f64) -> PyResult<(PyMatrix, PyMatrix)> {
    let (py, plant) = (a.py(), extract_plant(a, b, None)?);
    let sample = || lqr_core::zero_order_hold(&plant, dt);
    let plant =
        detach_if_long(py, estimate_operation_count(plant.states()), sample).into_py_result()?;
    Ok((export_matrix(py, plant.a()), export_matrix(py, plant.b())))
}
