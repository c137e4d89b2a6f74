//! Conversions: rows, flat slices, text, serde, nalgebra and ndarray.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Matrix;
use crate::ShapeError;

impl Matrix {
    /// The matrix with the given rows.
    ///
    /// # Errors
    /// [`ShapeError::Ragged`] if their lengths differ.
    pub fn from_rows(rows: &[impl AsRef<[f64]>]) -> Result<Self, ShapeError> {
        let expected = rows.first().map_or(0, |row| row.as_ref().len());
        let mut lengths = (1..).zip(rows.iter().map(|row| row.as_ref().len()));
        match lengths.find(|&(_, actual)| actual != expected) {
            Some((row, actual)) => Err(ShapeError::Ragged { row, actual, expected }),
            None => Ok(Self::from_fn(rows.len(), expected, |i, j| rows[i].as_ref()[j])),
        }
    }

    /// The `rows × cols` matrix whose `entries` are listed row after row.
    ///
    /// # Errors
    /// [`ShapeError::Length`] unless there are `rows · cols` entries.
    pub fn from_row_major(rows: usize, cols: usize, entries: &[f64]) -> Result<Self, ShapeError> {
        check_length(rows, cols, entries.len())?;
        Ok(Self::from_fn(rows, cols, |i, j| entries[i * cols + j]))
    }

    /// The `rows × cols` matrix whose `entries` are listed column after column.
    ///
    /// # Errors
    /// [`ShapeError::Length`] unless there are `rows · cols` entries.
    pub fn from_column_major(
        rows: usize,
        cols: usize,
        entries: &[f64],
    ) -> Result<Self, ShapeError> {
        check_length(rows, cols, entries.len())?;
        Ok(Self::from_fn(rows, cols, |i, j| entries[j * rows + i]))
    }

    /// The entries, row after row.
    pub fn to_row_major(&self) -> Vec<f64> {
        let mut entries = Vec::with_capacity(self.rows * self.cols);
        (0..self.rows).for_each(|i| entries.extend((0..self.cols).map(|j| self[(i, j)])));
        entries
    }

    /// The rows.
    pub fn to_rows(&self) -> Vec<Vec<f64>> {
        (0..self.rows).map(|i| (0..self.cols).map(|j| self[(i, j)]).collect()).collect()
    }
}

fn check_length(rows: usize, cols: usize, actual: usize) -> Result<(), ShapeError> {
    let is_valid = rows.checked_mul(cols) == Some(actual);
    if is_valid { Ok(()) } else { Err(ShapeError::Length { actual, rows, cols }) }
}

impl<const ROWS: usize, const COLS: usize> From<[[f64; COLS]; ROWS]> for Matrix {
    fn from(rows: [[f64; COLS]; ROWS]) -> Self {
        Self::from_fn(ROWS, COLS, |i, j| rows[i][j])
    }
}

impl From<&Matrix> for Matrix {
    fn from(matrix: &Matrix) -> Self {
        matrix.clone()
    }
}

#[cfg(feature = "nalgebra")]
mod nalgebra_conversions {
    use nalgebra::{DMatrix, Dim, RawStorage};

    use super::Matrix;

    impl<R: Dim, C: Dim, S: RawStorage<f64, R, C>> From<&nalgebra::Matrix<f64, R, C, S>> for Matrix {
        fn from(source: &nalgebra::Matrix<f64, R, C, S>) -> Self {
            Self::from_fn(source.nrows(), source.ncols(), |i, j| source[(i, j)])
        }
    }

    impl<R: Dim, C: Dim, S: RawStorage<f64, R, C>> From<nalgebra::Matrix<f64, R, C, S>> for Matrix {
        fn from(source: nalgebra::Matrix<f64, R, C, S>) -> Self {
            Self::from(&source)
        }
    }

    impl From<&Matrix> for DMatrix<f64> {
        fn from(source: &Matrix) -> Self {
            Self::from_fn(source.rows, source.cols, |i, j| source[(i, j)])
        }
    }
}

#[cfg(feature = "ndarray")]
mod ndarray_conversions {
    use ndarray::{Array2, ArrayBase, Data, Ix2};

    use super::Matrix;

    impl<S: Data<Elem = f64>> From<&ArrayBase<S, Ix2>> for Matrix {
        fn from(source: &ArrayBase<S, Ix2>) -> Self {
            Self::from_fn(source.nrows(), source.ncols(), |i, j| source[(i, j)])
        }
    }

    impl<S: Data<Elem = f64>> From<ArrayBase<S, Ix2>> for Matrix {
        fn from(source: ArrayBase<S, Ix2>) -> Self {
            Self::from(&source)
        }
    }

    impl From<&Matrix> for Array2<f64> {
        fn from(source: &Matrix) -> Self {
            Self::from_shape_fn(source.shape(), |index| source[index])
        }
    }
}

impl std::fmt::Debug for Matrix {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.to_rows().fmt(formatter)
    }
}

/// One line for each row, with right-aligned columns. A precision, as in `{:.3}`, applies to each
/// entry.
impl std::fmt::Display for Matrix {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let precision = formatter.precision();
        let format_entry = |value: &f64| match precision {
            Some(digits) => format!("{value:.digits$}"),
            None => format!("{value:?}"),
        };
        let columns: Vec<Vec<String>> =
            (0..self.cols).map(|j| self.col(j).iter().map(format_entry).collect()).collect();
        let widths: Vec<usize> = columns
            .iter()
            .map(|column| column.iter().map(String::len).max().unwrap_or(0))
            .collect();
        for i in 0..self.rows {
            let cells = columns
                .iter()
                .zip(&widths)
                .map(|(column, &width)| format!("{:>width$}", column[i]));
            let newline = if i == 0 { "" } else { "\n" };
            write!(formatter, "{newline}[{}]", cells.collect::<Vec<_>>().join("  "))?;
        }
        Ok(())
    }
}

impl Serialize for Matrix {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_rows().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Matrix {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_rows(&Vec::<Vec<f64>>::deserialize(deserializer)?)
            .map_err(serde::de::Error::custom)
    }
}
