//! Array arguments and results. Shapes follow the shorthand of problem files.

use lqr_core::{Matrix, Plant, check};
use numpy::{Element, PyArray1, PyArray2, PyArrayDyn, PyArrayMethods, PyUntypedArray};
use numpy::{PyArrayDescrMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList};
use pyo3::{intern, sync::PyOnceLock};

use crate::error::{IntoPyResult, create_argument_error};

/// Any Python object.
pub type Object<'py> = Bound<'py, PyAny>;

#[derive(Clone, Copy)]
enum Shape {
    Scalar,
    Vector,
    Matrix { rows: usize, cols: usize },
}

/// A copy of an argument with at most two dimensions, in row-major order.
pub struct Array {
    name: &'static str,
    shape: Shape,
    values: Vec<f64>,
}

/// Converts anything real to a C-contiguous array of `f64`, or raises an error that names `name`.
pub fn coerce_to_array<'py>(name: &str, value: &Object<'py>) -> PyResult<Object<'py>> {
    static COERCE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = value.py();
    match value.cast_exact::<PyUntypedArray>() {
        Ok(array) if b"biuf".contains(&array.dtype().kind()) => {
            value.call_method1(intern!(py, "astype"), (numpy::dtype::<f64>(py), intern!(py, "C")))
        }
        _ => COERCE.import(py, "trimtab._convert", "to_float_array")?.call1((name, value)),
    }
}

impl Array {
    /// Numbers, lists of them and aligned arrays of floats are read without a call to Python.
    pub fn extract(name: &'static str, value: &Object) -> PyResult<Self> {
        if let Ok(array) = value.cast_exact::<PyArrayDyn<f64>>() {
            if array.is_aligned() {
                return Self::from_numpy(name, array);
            }
        } else if let Ok(array) = value.cast_exact::<PyArrayDyn<f32>>() {
            if array.is_aligned() {
                return Self::from_numpy(name, array);
            }
        } else if let Ok(number) = value.cast::<PyFloat>() {
            return Ok(Self { name, shape: Shape::Scalar, values: vec![number.value()] });
        } else if let Ok(list) = value.cast_exact::<PyList>() {
            let numbers = list.iter().map(|item| extract_number(&item));
            if let Some(values) = numbers.collect() {
                return Ok(Self { name, shape: Shape::Vector, values });
            }
        } else if let Some(number) = extract_number(value) {
            return Ok(Self { name, shape: Shape::Scalar, values: vec![number] });
        }
        Self::from_numpy::<f64>(name, coerce_to_array(name, value)?.cast()?)
    }

    fn from_numpy<T: Element + Copy + Into<f64>>(
        name: &'static str,
        array: &Bound<PyArrayDyn<T>>,
    ) -> PyResult<Self> {
        let shape = match *array.shape() {
            [] => Shape::Scalar,
            [_] => Shape::Vector,
            [rows, cols] => Shape::Matrix { rows, cols },
            ref shape => {
                let message = format!("has {} dimensions, expected at most 2", shape.len());
                return Err(create_argument_error(name, &message));
            }
        };
        let values = if array.is_c_contiguous() {
            array.to_vec()?.into_iter().map(Into::into).collect()
        } else {
            array.try_readonly()?.as_array().iter().map(|&value| value.into()).collect()
        };
        Ok(Self { name, shape, values })
    }

    fn create_shape_error(&self, expected: &str) -> PyErr {
        let actual = match self.shape {
            Shape::Scalar => "()".to_owned(),
            Shape::Vector => format!("({},)", self.values.len()),
            Shape::Matrix { rows, cols } => format!("({rows}, {cols})"),
        };
        create_argument_error(self.name, &format!("has shape {actual}, expected {expected}"))
    }

    fn is_vector_of(&self, length: usize) -> bool {
        let is_flat = !matches!(self.shape, Shape::Matrix { rows: 2.., cols: 2.. });
        is_flat && self.values.len() == length
    }

    /// Exactly `length` entries: a flat array, a row or a column.
    pub fn into_vector(self, length: usize) -> PyResult<Vec<f64>> {
        if !self.is_vector_of(length) {
            return Err(self.create_shape_error(&format!("({length},)")));
        }
        Ok(self.values)
    }

    /// As [`Self::into_vector`], or one number for every entry.
    pub fn broadcast_to_vector(mut self, length: usize) -> PyResult<Vec<f64>> {
        if matches!(self.shape, Shape::Scalar) {
            self.values.resize(length, self.values[0]);
        }
        self.into_vector(length)
    }

    /// One or more rows of `width` entries, concatenated. With `width == 1`, a flat array has a row
    /// for each entry.
    pub fn into_rows(self, width: usize) -> PyResult<Vec<f64>> {
        match self.shape {
            Shape::Scalar => self.broadcast_to_vector(width),
            Shape::Vector if width == 1 && !self.values.is_empty() => Ok(self.values),
            Shape::Matrix { rows: 1.., cols } if cols == width => Ok(self.values),
            _ if self.is_vector_of(width) => Ok(self.values),
            _ => Err(self.create_shape_error(&format!("({width},) or (rows, {width})"))),
        }
    }

    /// Exactly `rows × cols` entries. A flat array is accepted for a single row or column.
    pub fn into_shape(self, (rows, cols): (usize, usize)) -> PyResult<Vec<f64>> {
        match self.shape {
            Shape::Matrix { rows: actual, .. } if actual != rows => {}
            Shape::Scalar | Shape::Vector if rows > 1 && cols > 1 => {}
            _ if self.values.len() == rows * cols => return Ok(self.values),
            _ => {}
        }
        Err(self.create_shape_error(&format!("({rows}, {cols})")))
    }

    /// A matrix. A number is 1×1, and a flat array is a column.
    pub fn to_matrix(&self) -> Matrix {
        self.to_matrix_with_rows(0)
    }

    /// As [`Self::to_matrix`], but a flat array is a row if `expected_rows` is 1.
    pub fn to_matrix_with_rows(&self, expected_rows: usize) -> Matrix {
        let (rows, cols) = match self.shape {
            Shape::Matrix { rows, cols } => (rows, cols),
            _ if expected_rows == 1 => (1, self.values.len()),
            _ => (self.values.len(), 1),
        };
        Matrix::from_fn(rows, cols, |i, j| self.values[i * cols + j])
    }

    /// A `size × size` weight or covariance: a matrix, its diagonal, or a multiple of the identity.
    pub fn into_weight(self, size: usize) -> PyResult<Matrix> {
        let Shape::Matrix { .. } = self.shape else {
            return Ok(Matrix::diagonal(&self.broadcast_to_vector(size)?));
        };
        let weight = self.to_matrix();
        check::shape(self.name, &weight, size, size).into_py_result()?;
        Ok(weight)
    }
}

fn extract_number(value: &Object) -> Option<f64> {
    match value.cast::<PyFloat>() {
        Ok(number) => Some(number.value()),
        Err(_) => value.cast::<PyInt>().ok()?.extract().ok(),
    }
}

/// Extracts an optional argument, and converts it with `convert`.
pub fn extract_optional<T>(
    name: &'static str,
    value: Option<&Object>,
    convert: impl FnOnce(Array) -> PyResult<T>,
) -> PyResult<Option<T>> {
    value.map(|value| convert(Array::extract(name, value)?)).transpose()
}

/// The arguments `a` and `b`, sampled with a zero-order hold if there is a period `dt`.
pub fn extract_plant(a: &Object, b: &Object, dt: Option<f64>) -> PyResult<Plant> {
    let a = Array::extract("a", a)?.to_matrix();
    let b = Array::extract("b", b)?.to_matrix_with_rows(a.rows());
    let plant = Plant::new(a, b).into_py_result()?;
    let Some(dt) = dt else { return Ok(plant) };
    lqr_core::zero_order_hold(&plant, dt).into_py_result()
}

/// A new one-dimensional array.
pub fn export_vector(py: Python, values: &[f64]) -> Py<PyArray1<f64>> {
    PyArray1::from_slice(py, values).unbind()
}

/// A new C-contiguous array whose entry `(i, j)` is `get_entry(i, j)`.
pub fn export_entries(
    py: Python,
    (rows, cols): (usize, usize),
    get_entry: impl Fn(usize, usize) -> f64,
) -> Py<PyArray2<f64>> {
    let entries = numpy::ndarray::Array2::from_shape_fn((rows, cols), |(i, j)| get_entry(i, j));
    PyArray2::from_array(py, &entries).unbind()
}

/// A new C-contiguous array.
pub fn export_matrix(py: Python, matrix: &Matrix) -> Py<PyArray2<f64>> {
    export_entries(py, matrix.shape(), |i, j| matrix[(i, j)])
}
