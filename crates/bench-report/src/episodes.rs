//! Running means over episodes, as tables and plots.

use bench_suite::runner::TrialResult;
use bench_suite::{Episode, Estimate};

use super::{Axis, Cell, Plot, Table};

/// A quantity that is measured in each episode, and averaged over episodes.
#[derive(Clone, Copy)]
pub struct EpisodeMetric {
    /// The name in captions.
    pub name: &'static str,
    /// Extracts the quantity.
    pub extract: fn(&Episode) -> f64,
}

impl EpisodeMetric {
    /// The cost less the comparator's.
    pub const REGRET: Self = Self { name: "regret", extract: |episode| episode.regret };
    /// The summed violation of the input constraints.
    pub const VIOLATION: Self = Self { name: "violation", extract: |episode| episode.violation };
    /// The summed error of the estimated model.
    pub const ERROR: Self =
        Self { name: "estimation error", extract: |episode| episode.estimation_error };

    /// The mean over the first `count` episodes.
    pub fn mean(self, result: &TrialResult, count: usize) -> Estimate {
        Episode::mean(&result.outcomes, 0..count, self.extract)
    }

    /// A row for each controller, and a column for each of a few numbers of episodes.
    pub fn tabulate(self, stem_prefix: &str, caption_suffix: &str, rows: &[TrialResult]) -> Table {
        let counts = list_episode_counts(rows, 4);
        let columns = counts.iter().map(|count| format!("N = {count}"));
        let caption = format!("Mean {} over the first N episodes{caption_suffix}", self.name);
        let mut table = Table::new(
            self.format_file_stem(stem_prefix),
            caption,
            ["controller".into()].into_iter().chain(columns),
        );
        for result in rows {
            let cell =
                |&count: &usize| Cell::Estimate(self.mean(result, count), result.diverged_count());
            table.push([result.name.as_str().into()].into_iter().chain(counts.iter().map(cell)));
        }
        table
    }

    /// A line for each controller: the mean over the first N episodes, against N.
    pub fn plot(self, stem_prefix: &str, rows: &[TrialResult]) -> Plot {
        let counts = list_episode_counts(rows, 2);
        let curve = |result: &TrialResult| -> Vec<_> {
            let shown = counts.iter().filter(|_| result.diverged_count() == 0);
            shown.map(|&count| (count as f64, self.mean(result, count))).collect()
        };
        let curves: Vec<_> = rows.iter().map(curve).collect();
        let is_positive = curves.iter().flatten().all(|point| point.1.mean > 0.0);
        let y = Axis::log_if(is_positive, self.name);
        let title = format!("Mean {} over the first N episodes", self.name);
        let mut plot = Plot::new(self.format_file_stem(stem_prefix), title, Axis::log("N"), y);
        rows.iter().zip(curves).for_each(|(result, curve)| plot.add_band(&result.name, curve));
        plot
    }

    fn format_file_stem(self, stem_prefix: &str) -> String {
        format!("{stem_prefix}mean-{}", self.name.replace(' ', "-"))
    }
}

/// The powers of `factor` below the number of episodes, then that number.
fn list_episode_counts(rows: &[TrialResult], factor: usize) -> Vec<usize> {
    let total = rows[0].outcomes[0].episodes.len();
    let powers = std::iter::successors(Some(1), |count| Some(count * factor));
    powers.take_while(|&count| count < total).chain([total]).collect()
}
