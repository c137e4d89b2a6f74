//! Natural scales of the states, which change with their units.

use crate::Matrix;

/// Path gains stay below this, so that their squares are finite.
const MAX_GAIN: f64 = 1e140;

/// The graph with an edge of gain `|A[i, k]|` from state `k` to state `i`, or the reverse for `Aᵀ`.
/// All gains are divided by one number that leaves no cycle with a gain above 1.
#[derive(Clone, Copy)]
pub(crate) struct StateGraph<'a> {
    a: &'a Matrix,
    is_transposed: bool,
    attenuation: f64,
}

impl<'a> StateGraph<'a> {
    /// `scratch` has an entry for each state. Allocates nothing.
    pub fn new(a: &'a Matrix, scratch: &mut [f64]) -> Self {
        let mut graph = Self { a, is_transposed: false, attenuation: 1.0 };
        loop {
            scratch.fill(1.0);
            if graph.propagate(scratch).is_some() {
                return graph;
            }
            graph.attenuation = (graph.attenuation / 1.5).powf(1.25);
        }
    }

    pub fn transpose(self) -> Self {
        Self { is_transposed: !self.is_transposed, ..self }
    }

    /// Raises each state's entry of `gains` to the gain of the strongest path to it (Bellman and
    /// Ford). `None` if they keep growing.
    pub fn propagate(&self, gains: &mut [f64]) -> Option<()> {
        for _ in 0..=gains.len() {
            let mut has_changed = false;
            for col in 0..gains.len() {
                for (row, entry) in self.a.col(col).iter().enumerate() {
                    let (from, to) = if self.is_transposed { (row, col) } else { (col, row) };
                    let gain = entry.abs() * self.attenuation * gains[from];
                    if row != col && gain > 1.01 * gains[to] {
                        (gains[to], has_changed) = (gain.min(MAX_GAIN), true);
                    }
                }
            }
            if !has_changed {
                return Some(());
            }
        }
        None
    }
}
