//! The report's plots, and its HTML page.

use bench_report::{Axis, Plot, Section, Table};
use sysid::identification::{Excitation, Simulation};

use super::Report;
use super::tables::convert_interval;
use crate::Result;

/// A longer series is reduced to the extremes of this many buckets.
const MAX_BUCKETS: usize = 800;
/// Step and Bode plots are drawn for at most this many pairs of an input and an output.
const MAX_CHANNELS: usize = 36;

impl Report {
    /// Measured against simulated outputs, as SVG: the held-out rows, or else the whole log.
    ///
    /// # Errors
    /// If drawing fails.
    pub fn to_svg(&self) -> Result<String> {
        let subject =
            if self.identification.held_out.is_some() { "held-out rows" } else { "the whole log" };
        Ok(Plot::stack_to_svg(&self.plot_simulation(self.get_scored_simulation(), subject))?)
    }

    /// One self-contained page. `command` is shown as the way to reproduce it.
    ///
    /// # Errors
    /// If drawing fails.
    pub fn to_html(&self, command: &str) -> Result<String> {
        let result = &self.identification;
        let build_section = |title: &str, description: &str, tables, plots| Section {
            title: title.into(),
            description: description.into(),
            tables,
            plots,
            ..Section::default()
        };
        let mut verdicts = Table::new("", "Checks", ["result"]);
        self.list_verdicts().into_iter().for_each(|verdict| verdicts.push([verdict.into()]));
        let mut tables = vec![self.tabulate_channels(), verdicts, self.tabulate_poles()];
        tables.extend(
            result
                .arx
                .as_ref()
                .filter(|_| self.is_arx())
                .map(|fit| self.tabulate_coefficients(fit)),
        );

        let mut simulations = self.plot_simulation(&result.simulation, "the whole log");
        simulations.extend(
            result
                .held_out
                .iter()
                .flat_map(|simulation| self.plot_simulation(simulation, "held-out rows")),
        );
        simulations.extend(
            self.validation
                .iter()
                .flat_map(|simulation| self.plot_simulation(simulation, "the validation log")),
        );
        let is_identified =
            |&j: &usize| matches!(result.excitation[j], Excitation::Enough | Excitation::Weak);
        let inputs = || (0..result.excitation.len()).filter(is_identified);
        let channels: Vec<_> = (0..result.channels.len())
            .flat_map(|i| inputs().map(move |j| (i, j)))
            .take(MAX_CHANNELS)
            .collect();
        let (residual_table, residual_plots) = self.present_residuals();

        let mut sections = vec![
            build_section("Model", &self.summarize(), tables, Vec::new()),
            build_section(
                "Simulation",
                "The model runs on the logged inputs alone. A fit of 100% is exact, and 0% is no better than the mean. Held-out rows are simulated after a refit without them.",
                vec![self.tabulate_fit()],
                simulations,
            ),
            build_section(
                "Step responses",
                "The change of each output after a unit step of an input at time 0.",
                Vec::new(),
                channels.iter().map(|&channel| self.plot_step(channel)).collect(),
            ),
            build_section(
                "Frequency responses",
                "A wide band marks frequencies that the log did not excite.",
                Vec::new(),
                channels.iter().flat_map(|&channel| self.plot_bode(channel)).collect(),
            ),
            build_section(
                "Residuals",
                "The one-step errors of a complete model are uncorrelated. Correlation with an input means that dynamics are missing; autocorrelation alone, that the noise model is too simple.",
                vec![residual_table],
                residual_plots,
            ),
            build_section(
                "Candidates",
                "Of the stable candidates that simulate nearly as well as the best, the one with the lowest Bayesian information criterion (BIC) is selected.",
                self.tabulate_candidates(),
                Vec::new(),
            ),
        ];
        sections.retain(|section| !(section.tables.is_empty() && section.plots.is_empty()));
        let title = format!("Identification of {}", self.output_names().join(", "));
        let page = bench_report::Report {
            title,
            sections,
            settings: vec![("command", command.to_owned())],
            ..Default::default()
        };
        Ok(page.to_html()?)
    }

    fn build_time_axis(&self) -> Axis {
        Axis::linear(format!("time, {}", self.get_time_base().1))
    }

    /// A plot for each output, since their units differ.
    fn plot_simulation(&self, simulation: &Simulation, subject: &str) -> Vec<Plot> {
        let (sample_time, bucket_length) =
            (self.get_time_base().0, simulation.rows.len().div_ceil(MAX_BUCKETS).max(1));
        let plot_output = |(i, name): (usize, &String)| {
            let title = format!(
                "Simulation of {subject}: fit {:.0}%",
                simulation.fit_percent[i].max(-999.0)
            );
            let mut plot = Plot::new("", title, self.build_time_axis(), Axis::linear(name));
            for (name, values) in
                [("measured", &simulation.measured[i]), ("simulated", &simulation.simulated[i])]
            {
                let points: Vec<_> = simulation
                    .rows
                    .iter()
                    .zip(values)
                    .map(|(&row, &y)| (row as f64 * sample_time, y))
                    .filter(|point| !point.1.is_nan())
                    .collect();
                plot.add_line(name, points.chunks(bucket_length).flat_map(find_extremes));
            }
            plot
        };
        self.output_names().iter().enumerate().map(plot_output).collect()
    }

    fn name_channel(&self, (output, input): (usize, usize)) -> String {
        format!("{} → {}", self.input_names()[input], self.output_names()[output])
    }

    fn plot_step(&self, channel @ (output, input): (usize, usize)) -> Plot {
        let mut plot = Plot::new(
            "",
            self.name_channel(channel),
            self.build_time_axis(),
            Axis::linear(&self.output_names()[output]),
        );
        let response = self.identification.compute_step_response(output, input);
        plot.add_band(
            "",
            response
                .into_iter()
                .map(|(t, y)| (t as f64 * self.get_time_base().0, convert_interval(y))),
        );
        plot
    }

    fn plot_bode(&self, channel @ (output, input): (usize, usize)) -> [Plot; 2] {
        /// Beyond this lag and these margins, a plot shows nothing but its own scale.
        const MIN_PHASE: f64 = -720.0;
        const MAX_MARGINS: [f64; 2] = [20.0, 180.0];
        let ((sample_time, unit), response) =
            (self.get_time_base(), self.identification.compute_frequency_response(output, input));
        [("magnitude, dB", 0), ("phase, degrees", 1)].map(|(label, k)| {
            let mut plot = Plot::new(
                "",
                self.name_channel(channel),
                Axis::log(format!("frequency, rad / {unit}")),
                Axis::linear(label),
            );
            let points = response
                .iter()
                .filter(|point| k == 0 || point.phase.value > MIN_PHASE)
                .map(|point| {
                    let mut interval = convert_interval([point.magnitude, point.phase][k]);
                    interval.margin = interval.margin.min(MAX_MARGINS[k]);
                    (point.frequency / sample_time, interval)
                });
            plot.add_band("", points);
            plot
        })
    }

    fn present_residuals(&self) -> (Table, Vec<Plot>) {
        let mut table = Table::new(
            "",
            "Portmanteau tests",
            ["errors of", "against", "p-value", "verdict at 1%"],
        );
        let mut plots = Vec::new();
        for (i, output) in self.output_names().iter().enumerate() {
            let tests = self.identification.test_residuals(i);
            let others = ["their own past".to_owned()]
                .into_iter()
                .chain(self.input_names().iter().map(|name| format!("past moves of {name}")));
            let mut plot = Plot::new(
                "",
                format!("One-step errors of {output}"),
                Axis::linear("lag, samples"),
                Axis::linear("correlation"),
            );
            for (other, test) in others.zip(&tests) {
                plot.add_dots(&other, (1..).map(f64::from).zip(test.correlations.iter().copied()));
                let verdict = if test.p_value < 0.01 { "correlated" } else { "uncorrelated" };
                table.push([
                    output.as_str().into(),
                    other.into(),
                    test.p_value.into(),
                    verdict.into(),
                ]);
            }
            let (margin, last_lag) = (tests[0].margin, tests[0].correlations.len() as f64);
            plot.add_guide("95% limits", [(1.0, margin), (last_lag, margin)]);
            plot.add_guide("", [(1.0, -margin), (last_lag, -margin)]);
            plots.push(plot);
        }
        (table, plots)
    }
}

/// The lowest and the highest of `points`, in their order; one point if they are the same.
fn find_extremes(points: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let compare = |a: &&(f64, f64), b: &&(f64, f64)| a.1.total_cmp(&b.1);
    let mut extremes: Vec<_> = points
        .iter()
        .min_by(compare)
        .into_iter()
        .chain(points.iter().max_by(compare))
        .copied()
        .collect();
    extremes.sort_by(|a, b| a.0.total_cmp(&b.0));
    extremes.dedup();
    extremes
}
