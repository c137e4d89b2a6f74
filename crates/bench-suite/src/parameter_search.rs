//! Tuning by a search that has no fixed grid, so that it does not stop at a grid's edge.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use lqr_core::{ProblemError, check};
use serde::{Deserialize, Serialize};

/// A move is accepted if it lowers the objective by this fraction of its magnitude.
const MIN_IMPROVEMENT: f64 = 0.003;

/// A positive parameter of a controller.
#[derive(Debug, Clone, PartialEq)]
pub struct SearchParameter {
    /// Where the search starts; it is clamped to `range`.
    pub initial: f64,
    /// The values that are meaningful, such as the windows that fit in a run.
    pub range: RangeInclusive<f64>,
}

/// How far [`search_parameters`] refines its result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SearchSteps {
    /// The number of step sizes, from 1 to 8: factors of 4, 2, √2 and so on.
    pub size_count: u32,
    /// Whether the last size also changes two parameters at once, to follow a diagonal valley.
    pub has_diagonals: bool,
}

/// The result of [`search_parameters`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SearchResult {
    /// One for each parameter.
    pub values: Vec<f64>,
    /// False if a value is at an end of its range.
    pub is_interior: bool,
}

/// Minimizes `objective` by pattern search on a logarithmic scale.
///
/// At the result, no step of the last size lowers the objective by 0.3%: it is a local minimum, or
/// lies on a plateau where a parameter no longer matters.
///
/// ```
/// use bench_suite::{SearchParameter, SearchSteps, lqr_core::ProblemError, search_parameters};
///
/// let window = SearchParameter { initial: 8.0, range: 1.0..=1e9 };
/// let regret = |values: &[f64]| Ok::<_, ProblemError>(values[0] / 4096.0 + 4096.0 / values[0]);
/// let steps = SearchSteps { size_count: 2, has_diagonals: false };
/// assert_eq!(search_parameters(&[window], steps, regret)?.values, [4096.0]);
/// # Ok::<(), ProblemError>(())
/// ```
///
/// # Errors
/// If `objective` fails, a range is not positive and finite, or `size_count` is not from 1 to 8.
pub fn search_parameters<E: From<ProblemError>>(
    parameters: &[SearchParameter],
    SearchSteps { size_count, has_diagonals }: SearchSteps,
    mut objective: impl FnMut(&[f64]) -> Result<f64, E>,
) -> Result<SearchResult, E> {
    check::count("size_count", size_count.into(), 8)?;
    for SearchParameter { initial, range } in parameters {
        check::positive("initial", *initial)?;
        check::positive("range", *range.start())?;
        check::positive("range", *range.end())?;
        check::range("range", *range.end(), !range.is_empty(), "at least its start")?;
    }
    let clamp = |value: f64, index: usize| {
        value.clamp(*parameters[index].range.start(), *parameters[index].range.end())
    };
    // A direction gives the exponent of the step's factor for one or two parameters.
    let axes: Vec<_> = (0..parameters.len()).flat_map(|i| [[(i, 1.0)], [(i, -1.0)]]).collect();
    let mut directions: Vec<_> = axes.iter().map(|axis| axis.to_vec()).collect();
    let mut cache = HashMap::new();
    let mut evaluate = |values: &[f64]| -> Result<f64, E> {
        // Single precision identifies points that differ only by rounding.
        let key: Vec<_> = values.iter().map(|&value| (value as f32).to_bits()).collect();
        if !cache.contains_key(&key) {
            cache.insert(key.clone(), objective(values)?.min(f64::MAX));
        }
        Ok(cache[&key])
    };
    let mut values: Vec<_> =
        (0..parameters.len()).map(|index| clamp(parameters[index].initial, index)).collect();
    let mut minimum = evaluate(&values)?;
    for level in 0..size_count + u32::from(has_diagonals) {
        if level == size_count {
            let pairs =
                axes.iter().flat_map(|&[first]| axes.iter().map(move |&[last]| [first, last]));
            directions.extend(pairs.filter(|[first, last]| first.0 < last.0).map(Vec::from));
        }
        let factor = 4f64.powf(0.5f64.powi(level.min(size_count - 1) as i32));
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            for direction in &directions {
                loop {
                    let mut candidate = values.clone();
                    for &(index, exponent) in direction {
                        candidate[index] = clamp(values[index] * factor.powf(exponent), index);
                    }
                    let value = evaluate(&candidate)?;
                    if value >= minimum - MIN_IMPROVEMENT * minimum.abs() {
                        break;
                    }
                    (values, minimum, has_moved) = (candidate, value, true);
                }
            }
        }
    }
    let is_interior = (parameters.iter().zip(&values))
        .all(|(parameter, value)| parameter.range.start() < value && value < parameter.range.end());
    Ok(SearchResult { values, is_interior })
}
