//! `bench [FILE]`: the code that the other commands use, timed on one thread.

mod episodes;
mod monte_carlo;
mod mpc;
mod plants;
mod riccati;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use bench_report::{Table, format_number};
use problem_io::Document;
use serde::Serialize;
use serde_json::json;

use crate::console::Format;

/// Each adds the timings of one group of features.
const GROUPS: &[(&str, Group)] = &[
    ("riccati", riccati::time_features),
    ("mpc", mpc::time_features),
    ("monte-carlo", monte_carlo::time_features),
    ("episodes", episodes::time_features),
    ("plants", plants::time_features),
];

type Group = fn(&mut Bench) -> Result<()>;

#[derive(clap::Args)]
pub struct Arguments {
    /// A problem file: times its MPC step, else its Monte Carlo step, else its Riccati solve
    file: Option<PathBuf>,
    /// Without a file: only this group of features
    #[arg(long, conflicts_with = "file", value_parser = clap::builder::PossibleValuesParser::new(GROUPS.iter().map(|group| group.0)))]
    only: Option<String>,
}

/// The timings of `bench` without a file.
#[derive(Default, Serialize)]
pub struct Bench {
    features: Vec<Timing>,
}

#[derive(Serialize)]
struct Timing {
    feature: String,
    size: String,
    mean_us: f64,
}

impl Bench {
    /// Times `work`, which does `operations` repetitions of `feature`.
    pub fn time<T>(
        &mut self,
        feature: &str,
        size: impl ToString,
        operations: u64,
        work: impl FnMut() -> Result<T>,
    ) -> Result<()> {
        let mean_us =
            1e6 * measure_min_seconds(Duration::from_millis(10), work)? / operations as f64;
        self.record(feature, size, mean_us);
        Ok(())
    }

    /// Adds a time that the caller has measured.
    pub fn record(&mut self, feature: &str, size: impl ToString, mean_us: f64) {
        self.features.push(Timing { feature: feature.to_owned(), size: size.to_string(), mean_us });
    }
}

/// The mean time of a call in the fastest of five batches, each at least `min_batch_duration` long. It stops
/// early once it has taken ten seconds.
pub fn measure_min_seconds<T>(
    min_batch_duration: Duration,
    mut work: impl FnMut() -> Result<T>,
) -> Result<f64> {
    let (first_start, mut min_seconds) = (Instant::now(), f64::INFINITY);
    for _ in (0..5).take_while(|_| first_start.elapsed().as_secs() < 10) {
        let (start, mut call_count) = (Instant::now(), 0u32);
        while call_count == 0 || start.elapsed() < min_batch_duration {
            // Reading the clock takes as long as the fastest operations.
            for _ in 0..=call_count / 4 {
                std::hint::black_box(work()?);
            }
            call_count += call_count / 4 + 1;
        }
        min_seconds = min_seconds.min(start.elapsed().as_secs_f64() / f64::from(call_count));
    }
    Ok(min_seconds)
}

pub fn main(arguments: &Arguments, format: Format) -> Result<()> {
    let Some(path) = &arguments.file else {
        return time_all_features(arguments.only.as_deref(), format);
    };
    let document = Document::read(path)?;
    let value = document.to_value()?;
    let timings = if value.get("mpc").is_some() {
        mpc::time_file(&document)?
    } else if value.get("run").is_some() {
        monte_carlo::time_file(&document)?
    } else {
        riccati::time_file(&document)?
    };
    let json: serde_json::Value = timings.iter().copied().collect();
    format.print(&json, || {
        timings.iter().map(|(name, value)| format!("{name}: {}\n", format_number(*value))).collect()
    })
}

/// What `bench FILE` prints, by JSON key.
pub type Timings = Vec<(&'static str, f64)>;

fn time_all_features(group_name: Option<&str>, format: Format) -> Result<()> {
    let mut bench = Bench::default();
    GROUPS
        .iter()
        .filter(|(name, _)| group_name.is_none_or(|group_name| group_name == *name))
        .try_for_each(|(_, time_group)| time_group(&mut bench))?;
    format.print(&json!(bench), || {
        let mut table = Table::new("", "Mean time on one thread", ["feature", "size", "µs"]);
        bench.features.iter().for_each(|line| {
            table.push([
                line.feature.as_str().into(),
                line.size.as_str().into(),
                line.mean_us.into(),
            ])
        });
        table.to_text()
    })
}
