//! Draws a recorded run: each output with its target, and each input, with their constraints.

use std::ops::RangeInclusive;
use std::path::Path;

use bench_report::{Axis, Plot};

use super::recording::list_columns;
use super::{Names, Setup};
use crate::log::Log;
use crate::problem::commands;
use crate::{Document, Result};

/// Between one and two buckets for each pixel of a plot's width.
const MAX_BUCKET_COUNT: usize = 1300;

/// A sample's index and value.
type Point = (f64, f64);

/// Returns the SVG plot of the log at `log_path`, which `control` wrote for `document`.
///
/// # Errors
/// If the problem is invalid, or the log cannot be read or lacks one of the problem's signals.
pub fn plot_log(document: &Document, log_path: &Path) -> Result<String> {
    let mut plot = RunPlot::new(document, &Setup::read(document)?.names)?;
    let mut read_rows = || -> Result<()> {
        let mut log = Log::open(log_path, &plot.columns, None)?;
        let mut row = vec![0.0; plot.columns.len()];
        while log.read(&mut row)? {
            plot.push_row(&row);
        }
        Ok(())
    };
    read_rows().map_err(|error| error.in_file(log_path))?;
    plot.to_svg()
}

/// The rows of a run, decimated in bounded memory so that no extreme value is lost.
pub(super) struct RunPlot {
    columns: Vec<String>,
    input_bounds: Vec<RangeInclusive<f64>>,
    output_bounds: Vec<RangeInclusive<f64>>,
    /// For each column, the minimum and maximum of each bucket of consecutive rows.
    extremes: Vec<Vec<Option<[Point; 2]>>>,
    rows_per_bucket: usize,
    row_count: usize,
}

fn merge_extremes(first: Option<[Point; 2]>, second: Option<[Point; 2]>) -> Option<[Point; 2]> {
    let (Some([min, max]), Some([other_min, other_max])) = (first, second) else {
        return first.or(second);
    };
    Some([
        if other_min.1 < min.1 { other_min } else { min },
        if other_max.1 >= max.1 { other_max } else { max },
    ])
}

impl RunPlot {
    pub fn new(document: &Document, names: &Names) -> Result<Self> {
        document.read_problem(&commands::CONTROL, |problem| {
            let inputs = problem.limits.read_bounded_input_set(names.inputs.len())?;
            let input_bounds = inputs.lower().iter().zip(inputs.upper());
            let columns = list_columns(names);
            Ok(Self {
                input_bounds: input_bounds.map(|(&lower, &upper)| lower..=upper).collect(),
                output_bounds: problem.limits.read_output_bounds(names.outputs.len())?,
                extremes: vec![Vec::new(); columns.len()],
                columns,
                rows_per_bucket: 1,
                row_count: 0,
            })
        })
    }

    pub fn push_row(&mut self, row: &[f64]) {
        if self.row_count == self.rows_per_bucket * MAX_BUCKET_COUNT {
            self.rows_per_bucket *= 2;
            for buckets in &mut self.extremes {
                *buckets = buckets.chunks(2).map(|pair| merge_extremes(pair[0], pair[1])).collect();
            }
        }
        let bucket_index = self.row_count / self.rows_per_bucket;
        self.row_count += 1;
        for (buckets, &value) in self.extremes.iter_mut().zip(row) {
            let point = value.is_finite().then_some([(self.row_count as f64, value); 2]);
            buckets.resize(bucket_index + 1, None);
            buckets[bucket_index] = merge_extremes(buckets[bucket_index], point);
        }
    }

    fn collect_points(&self, column: usize) -> Vec<Point> {
        let mut points: Vec<_> =
            self.extremes[column].iter().flatten().flatten().copied().collect();
        points.sort_by(|first, second| first.0.total_cmp(&second.0));
        points.dedup();
        points
    }

    fn draw_panel(&self, column: usize, bounds: Option<&RangeInclusive<f64>>) -> Plot {
        let name = &self.columns[column];
        let mut plot = Plot::new("", name, Axis::linear("sample"), Axis::linear(name));
        let ends = bounds.into_iter().flat_map(|bounds| [*bounds.start(), *bounds.end()]);
        for (label, bound) in ["lower bound", "upper bound"].into_iter().zip(ends) {
            if bound.is_finite() {
                plot.add_guide(label, [(1.0, bound), (self.row_count.max(1) as f64, bound)]);
            }
        }
        plot.add_line(name, self.collect_points(column));
        plot
    }

    pub fn to_svg(&self) -> Result<String> {
        let (input_count, output_count) = (self.input_bounds.len(), self.output_bounds.len());
        let mut panels = Vec::new();
        for (column, bounds) in (input_count..).zip(&self.output_bounds) {
            let mut panel = self.draw_panel(column, Some(bounds));
            panel.add_dashed_line("target", self.collect_points(column + output_count));
            panels.push(panel);
        }
        let other_columns =
            (0..input_count).chain(input_count + 2 * output_count..self.columns.len());
        panels.extend(
            other_columns.map(|column| self.draw_panel(column, self.input_bounds.get(column))),
        );
        Ok(Plot::stack_to_svg(&panels)?)
    }
}
