//! Several controllers evaluated against a variable such as `T`, with fitted exponents.

use anyhow::Result;
use bench_report::{Axis, Cell, Plot, Table, format_number};
use bench_suite::RunStatistic;
use bench_suite::runner::JobRunner;

use super::evaluation::{Entry, Evaluation, Metric, evaluate_entries};
use crate::experiments::Options;

/// A metric, with its name in captions.
#[derive(Clone, Copy)]
pub struct Quantity(pub &'static str, pub Metric);

pub const REGRET: Quantity = Quantity("regret", |run| run.regret);

/// A row for each controller, and a column for each value of the variable.
pub struct Sweep {
    name: String,
    variable: &'static str,
    pub values: Vec<f64>,
    rows: Vec<(&'static str, Vec<(f64, Evaluation)>)>,
}

impl Sweep {
    /// `build_entries(value)` returns one column. A row may be absent from some columns.
    pub fn measure(
        runner: &JobRunner,
        name: &str,
        (variable, values): (&'static str, &[f64]),
        options: Options,
        build_entries: impl Fn(f64) -> Result<Vec<Entry>>,
    ) -> Result<Self> {
        let (mut entries, mut entry_values) = (Vec::new(), Vec::new());
        for &value in values {
            entries.extend(build_entries(value)?);
            entry_values.resize(entries.len(), value);
        }
        let evaluations = evaluate_entries(runner, name, &entries, options)?;
        let mut rows: Vec<(&str, Vec<_>)> = Vec::new();
        for (entry, cell) in entries.iter().zip(entry_values.into_iter().zip(evaluations)) {
            match rows.iter_mut().find(|row| row.0 == entry.label) {
                Some(row) => row.1.push(cell),
                None => rows.push((entry.label, vec![cell])),
            }
        }
        Ok(Self { name: name.to_owned(), variable, values: values.to_vec(), rows })
    }

    pub fn labels(&self) -> impl Iterator<Item = &'static str> {
        self.rows.iter().map(|row| row.0)
    }

    /// The means of `quantity` in the row `label`, with the values of the variable.
    pub fn compute_means(&self, label: &str, quantity: Quantity) -> Vec<(f64, RunStatistic)> {
        let cells = self.rows.iter().filter(|row| row.0 == label).flat_map(|row| &row.1);
        cells.map(|(value, evaluation)| (*value, evaluation.mean(quantity.1))).collect()
    }

    pub fn fit_exponent(&self, label: &str, quantity: Quantity) -> RunStatistic {
        RunStatistic::fit_exponent(self.compute_means(label, quantity))
    }

    /// The paired ratios of two complete rows.
    pub fn compute_ratios(
        &self,
        [numerator, denominator]: [&str; 2],
        quantity: Quantity,
    ) -> Vec<(f64, RunStatistic)> {
        let pairs = self
            .compute_means(numerator, quantity)
            .into_iter()
            .zip(self.compute_means(denominator, quantity));
        pairs
            .map(|((value, numerator), (_, denominator))| (value, &numerator / &denominator))
            .collect()
    }

    /// `variable = value`, with large and small powers of two written as such.
    pub fn format_heading(&self, value: f64) -> String {
        let power = value.log2();
        if power.fract() == 0.0 && !(0.0..=9.0).contains(&power) {
            format!("{} = 2^{power}", self.variable)
        } else {
            format!("{} = {}", self.variable, format_number(value))
        }
    }

    fn format_file_stem(&self, quantity: Quantity) -> String {
        if quantity.0 == REGRET.0 {
            self.name.clone()
        } else {
            format!("{}-{}", self.name, quantity.0.replace(' ', "-"))
        }
    }

    pub fn tabulate(&self, caption: &str, quantity: Quantity) -> Table {
        let headings = self.values.iter().map(|&value| self.format_heading(value));
        let columns = ["controller".to_owned()]
            .into_iter()
            .chain(headings)
            .chain(["exponent".into(), "exponent of the last two".into()]);
        let mut table = Table::new(self.format_file_stem(quantity), caption, columns);
        for (label, row) in &self.rows {
            let cells = self.values.iter().map(|&value| {
                row.iter()
                    .find(|cell| cell.0 == value)
                    .map_or("".into(), |cell| cell.1.to_cell(quantity.1))
            });
            // The two exponents differ where the curve is not yet a power law.
            let means = self.compute_means(label, quantity);
            let exponents = [&means[..], &means[means.len().saturating_sub(2)..]]
                .map(|points| RunStatistic::fit_exponent(points.to_vec()))
                .into_iter()
                .take_while(|exponent| exponent.value().is_finite());
            table.push([(*label).into()].into_iter().chain(cells).chain(exponents.map(Cell::from)));
        }
        table
    }

    /// The parameters that tuning selected.
    pub fn tabulate_tuning(&self) -> Table {
        let columns = ["controller", self.variable, "parameters"];
        let mut table = Table::new(format!("{}-tuning", self.name), "Tuned parameters", columns);
        for (label, row) in &self.rows {
            for (value, evaluation) in row.iter().filter(|cell| !cell.1.tuning.is_empty()) {
                table.push([
                    (*label).into(),
                    self.format_heading(*value).into(),
                    evaluation.tuning.as_str().into(),
                ]);
            }
        }
        table
    }

    /// A line for each row.
    pub fn plot(&self, title: &str, quantity: Quantity) -> Plot {
        let mut plot = Plot::new(
            self.format_file_stem(quantity),
            title,
            Axis::log(self.variable),
            Axis::log(quantity.0),
        );
        self.labels()
            .for_each(|label| add_points(&mut plot, label, &self.compute_means(label, quantity)));
        plot
    }
}

/// Adds a line with its confidence band.
pub fn add_points(plot: &mut Plot, name: &str, points: &[(f64, RunStatistic)]) {
    plot.add_band(name, points.iter().map(|(x, y)| (*x, y.estimate())));
}

/// Adds a dashed power law that ends just under the last of `points`.
pub fn add_slope_guide(plot: &mut Plot, name: &str, exponent: f64, points: &[(f64, RunStatistic)]) {
    if let Some((last_x, last_y)) = points.last() {
        plot.add_guide(
            name,
            points.iter().map(|(x, _)| (*x, 0.85 * last_y.value() * (x / last_x).powf(exponent))),
        );
    }
}

/// `2^first`, and every `stride`-th power of two after it up to `2^last`.
pub fn list_powers_of_two(first: i32, last: i32, stride: usize) -> Vec<f64> {
    (first..=last).step_by(stride).map(|power| 2f64.powi(power)).collect()
}
