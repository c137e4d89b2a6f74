//! Times reading and fitting logs, and the test signal.

use std::fmt::Write;

use anyhow::Result;
use excitation::TestSignal;
use lqr_core::Polytope;
use problem_io::log::{Log, LogOptions, SampledLogs};
use sysid::identification::{Options, identify};

use super::{Bench, Loops};

const ROW_COUNT: usize = 50_000;

pub fn time_logs(bench: &mut Bench, size: usize, lags: usize) -> Result<()> {
    let mut signal = TestSignal::new(Polytope::boxed(&vec![-1.0..=1.0; size])?, 10.0, 1)?;
    let (mut loops, mut text) = (Loops::new(size), String::new());
    for _ in 0..ROW_COUNT {
        let inputs = signal.step();
        inputs.iter().chain(&loops.outputs).try_for_each(|value| write!(text, "{value:.6},"))?;
        text.push('\n');
        loops.apply_inputs(inputs);
    }
    let columns: Vec<String> = (1..=2 * size).map(|column| column.to_string()).collect();
    let (open, signals) = (|| Log::new(text.as_bytes(), &columns, None), format!("{size}×{size}"));
    bench.time("log row, read", &signals, ROW_COUNT as u64, || {
        let (mut log, mut row) = (open()?, vec![0.0; 2 * size]);
        while log.read(&mut row)? {}
        Ok(row)
    })?;
    let (inputs, outputs) = (columns[..size].to_vec(), columns[size..].to_vec());
    let log_options = LogOptions { inputs, outputs, ..LogOptions::default() };
    let fit = |text: &str, lags| {
        let logs = SampledLogs::read([Ok((String::new(), text.as_bytes()))], &log_options)?;
        Ok(identify(&logs, &Options { lags, ..Options::default() })?)
    };
    let with_lags = format!("{signals}, {lags} lags");
    bench.time(
        "log row, read, fitted and tested for change",
        with_lags,
        ROW_COUNT as u64,
        || fit(&text, Some(lags)),
    )?;
    let head: String = text.split_inclusive('\n').take(1000).collect();
    bench.time("state-space identification of 1,000 rows", &signals, 1, || fit(&head, None))?;
    bench.time("test signal row", &signals, 1, || Ok(signal.step()[0]))
}
