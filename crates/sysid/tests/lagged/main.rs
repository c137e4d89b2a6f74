//! ARX fits and change detection on simulated logs.

mod changes;
mod fit;

/// Rows of inputs and outputs.
type Log = Vec<(Vec<f64>, Vec<f64>)>;
