//! Converts between Python objects and the values of problem files and reports.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple};
use serde_json::Value;

use crate::array::{Object, coerce_to_array};
use crate::error::create_argument_error;

/// Deeper than any problem file. It also stops a list that contains itself.
const MAX_DEPTH: usize = 32;

/// Converts nested mappings, sequences and arrays. A key whose value is `None` is left out.
pub fn extract_value(object: &Object) -> PyResult<Value> {
    extract_at(object, "", 0)
}

fn extract_at(object: &Object, key: &str, depth: usize) -> PyResult<Value> {
    if depth > MAX_DEPTH {
        return Err(create_argument_error(key, &format!("is nested deeper than {MAX_DEPTH}")));
    }
    Ok(if let Ok(number) = object.cast::<PyFloat>() {
        convert_float(number.value())
    } else if object.is_none() {
        Value::Null
    } else if object.is_instance_of::<PyString>() {
        object.extract::<String>()?.into()
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        let items = object.try_iter()?.map(|item| extract_at(&item?, key, depth + 1));
        items.collect::<PyResult<_>>()?
    } else if let Ok(flag) = object.cast::<PyBool>() {
        flag.is_true().into()
    } else if let Some(integer) = extract_integer(object) {
        integer
    } else if let Ok(mapping) = object.cast::<PyMapping>() {
        let mut table = serde_json::Map::new();
        for item in mapping.items()? {
            let (name, value): (Object, Object) = item.extract()?;
            let name = name.str()?.to_string();
            let path = if key.is_empty() { name.clone() } else { format!("{key}.{name}") };
            if !value.is_none() {
                table.insert(name, extract_at(&value, &path, depth + 1)?);
            }
        }
        table.into()
    } else if let Ok(flag) = object.extract::<bool>() {
        flag.into()
    } else {
        extract_at(&coerce_to_array(key, object)?.call_method0("tolist")?, key, depth + 1)?
    })
}

/// Accepts NumPy's integers too, through `__index__`.
fn extract_integer(object: &Object) -> Option<Value> {
    if let Ok(integer) = object.extract::<u64>() {
        return Some(integer.into());
    }
    object.cast::<PyInt>().ok()?.extract::<i64>().ok().map(Value::from)
}

/// JSON has no infinity or NaN, so problem files hold them as strings.
fn convert_float(number: f64) -> Value {
    if number.is_finite() { number.into() } else { number.to_string().into() }
}

/// Converts to dictionaries and lists. A list of numbers, or a rectangular nest of such lists,
/// becomes an array: of integers if all are, and otherwise of floats with NaN for `null`.
pub fn export_value<'py>(py: Python<'py>, value: &Value) -> PyResult<Object<'py>> {
    match value {
        Value::Null => Ok(py.None().into_bound(py)),
        Value::Bool(flag) => flag.into_bound_py_any(py),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => integer.into_bound_py_any(py),
            None => number.as_f64().into_bound_py_any(py),
        },
        Value::String(text) => text.into_bound_py_any(py),
        Value::Array(items) => match export_numbers(py, value)? {
            Some(array) => Ok(array),
            None => {
                let items = items.iter().map(|item| export_value(py, item));
                items.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
            }
        },
        Value::Object(table) => {
            let dictionary = PyDict::new(py);
            for (name, value) in table {
                dictionary.set_item(name, export_value(py, value)?)?;
            }
            Ok(dictionary.into_any())
        }
    }
}

fn export_numbers<'py>(py: Python<'py>, value: &Value) -> PyResult<Option<Object<'py>>> {
    let lists = std::iter::successors(value.as_array(), |items| items.first()?.as_array());
    let (shape, mut entries): (Vec<_>, _) = (lists.map(Vec::len).collect(), Vec::new());
    if shape == [0] || flatten_numbers(value, &shape, &mut entries).is_none() {
        return Ok(None);
    }
    let integers: Option<Vec<_>> = entries.iter().map(|entry| entry.as_i64()).collect();
    Ok(Some(match integers.filter(|integers| !integers.is_empty()) {
        Some(integers) => PyArray1::from_vec(py, integers).reshape(shape)?.into_any(),
        None => {
            let floats = entries.iter().map(|entry| entry.as_f64().unwrap_or(f64::NAN));
            PyArray1::from_iter(py, floats).reshape(shape)?.into_any()
        }
    }))
}

/// Appends the entries of `value`; `None` unless they are numbers or `null`, nested as `shape`.
fn flatten_numbers<'a>(value: &'a Value, shape: &[usize], out: &mut Vec<&'a Value>) -> Option<()> {
    let Some((&length, inner_shape)) = shape.split_first() else {
        return (value.is_number() || value.is_null()).then(|| out.push(value));
    };
    let items = value.as_array().filter(|items| items.len() == length)?;
    items.iter().try_for_each(|item| flatten_numbers(item, inner_shape, out))
}
