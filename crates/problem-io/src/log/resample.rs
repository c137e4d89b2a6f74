//! Converts timed rows to evenly spaced samples.
//!
//! An input is its mean over the sample's interval, under a zero-order hold. An output is
//! interpolated if it has a value within half an interval; otherwise it is held if it is reported
//! on change, and a gap if not. Positions are in samples from the start of the recording.

use std::io;

use super::parse::{ABSENT, ParsedLog};
use super::timing::{Spacing, Timing};

/// An interval of more samples than this starts another recording: for a log with a row for each
/// sample, and for one with a row for each change.
const MAX_GAP_SAMPLES: [f64; 2] = [1e3, 1e5];
const ROUNDING: f64 = 1e-6;

/// The values of all signals at one time of the grid.
pub(super) struct Sample<'a> {
    pub values: &'a [f64],
    /// For each signal, the row of the spool that its value is mainly from.
    pub rows: &'a [usize],
    pub starts_recording: bool,
}

#[derive(Clone, Copy)]
struct Reading {
    position: f64,
    value: f64,
    row: usize,
}

const NO_READING: Reading = Reading { position: f64::NAN, value: f64::NAN, row: 0 };

#[derive(Clone, Copy)]
struct Track {
    latest: Reading,
    /// The readings on either side of the pending sample.
    before: Reading,
    after: Reading,
    /// An input's mean over the pending interval, minus its latest value.
    correction: f64,
}

const EMPTY_TRACK: Track =
    Track { latest: NO_READING, before: NO_READING, after: NO_READING, correction: 0.0 };

struct Resampler<'a> {
    timing: &'a Timing,
    input_count: usize,
    tracks: Vec<Track>,
    /// The position of the pending sample.
    pending: f64,
    values: Vec<f64>,
    rows: Vec<usize>,
}

/// Passes the samples of `log`, `sample_time` apart, to `visit`.
pub(super) fn visit_samples(
    log: &ParsedLog,
    timing: &Timing,
    input_count: usize,
    sample_time: f64,
    visit: &mut dyn FnMut(Sample),
) -> io::Result<()> {
    let count = log.names.len();
    let mut resampler = Resampler {
        timing,
        input_count,
        tracks: vec![EMPTY_TRACK; count],
        pending: 0.0,
        values: vec![0.0; count],
        rows: vec![0; count],
    };
    let period = timing.period.unwrap_or(sample_time);
    let step = period / sample_time;
    let is_even = matches!(timing.spacing, Spacing::Even | Spacing::Unsorted);
    let max_gap =
        MAX_GAP_SAMPLES[usize::from(timing.is_held[input_count..].contains(&true))] * step.max(1.0);
    let (mut position, mut previous, mut is_first) = (0.0, f64::NAN, true);
    log.spool.visit_rows(timing.is_reversed, |index, row| {
        let (time, values) = log.split_row(row);
        if is_even && step == 1.0 {
            resampler.rows.fill(index);
            return visit(Sample {
                values,
                rows: &resampler.rows,
                starts_recording: std::mem::take(&mut is_first),
            });
        }
        if time.is_nan() && !is_even {
            return;
        }
        let periods =
            if is_even { 1.0 } else { (time - std::mem::replace(&mut previous, time)) / period };
        let periods = if timing.spacing == Spacing::Regular && periods > 0.0 {
            (periods + 0.5).floor().max(1.0)
        } else {
            periods
        };
        let periods = if std::mem::take(&mut is_first) { 0.0 } else { periods };
        if (0.0..=max_gap).contains(&(periods * step)) {
            position += periods * step;
        } else {
            resampler.finish_recording(std::mem::take(&mut position), visit);
        }
        resampler.push(position, index, values, visit);
    })?;
    if !(is_first || is_even && step == 1.0) {
        resampler.finish_recording(position, visit);
    }
    Ok(())
}

impl Resampler<'_> {
    fn push(&mut self, position: f64, row: usize, values: &[f64], visit: &mut dyn FnMut(Sample)) {
        let timing = self.timing;
        let read = |signal: usize| match values[signal] {
            ABSENT => {
                (!timing.is_sparse[signal]).then_some(Reading { position, value: f64::NAN, row })
            }
            value => Some(Reading { position, value, row }),
        };
        while self.pending + 1.0 <= position + ROUNDING {
            for (signal, track) in self.tracks.iter_mut().enumerate().skip(self.input_count) {
                if track.after.position.is_nan() {
                    track.after = read(signal).unwrap_or(NO_READING);
                }
            }
            self.emit_sample(visit);
        }
        let elapsed = position - self.pending;
        for (signal, track) in self.tracks.iter_mut().enumerate() {
            let Some(reading) = read(signal) else { continue };
            if elapsed <= ROUNDING {
                track.before = reading;
            } else {
                track.correction += (track.latest.value - reading.value) * elapsed;
                track.after = if track.after.position.is_nan() { reading } else { track.after };
            }
            track.latest = reading;
        }
    }

    fn finish_recording(&mut self, position: f64, visit: &mut dyn FnMut(Sample)) {
        while self.pending <= position + ROUNDING {
            self.emit_sample(visit);
        }
        self.tracks.fill(EMPTY_TRACK);
        self.pending = 0.0;
    }

    fn emit_sample(&mut self, visit: &mut dyn FnMut(Sample)) {
        for (signal, track) in self.tracks.iter_mut().enumerate() {
            let (is_held, Track { latest, before, after, correction }) =
                (self.timing.is_held[signal], *track);
            let (behind, ahead) = (self.pending - before.position, after.position - self.pending);
            let nearest = if ahead < behind || behind.is_nan() { after } else { before };
            (self.values[signal], self.rows[signal]) = if signal < self.input_count {
                let is_known = is_held || latest.position >= self.pending - 0.5;
                (if is_known { latest.value + correction } else { f64::NAN }, latest.row)
            } else if behind <= ROUNDING || is_held {
                (before.value, before.row)
            } else if behind.min(ahead) <= 0.5 + ROUNDING {
                let interpolated =
                    before.value + (after.value - before.value) * behind / (behind + ahead);
                (if interpolated.is_nan() { nearest.value } else { interpolated }, nearest.row)
            } else {
                (f64::NAN, before.row)
            };
            *track = Track { latest, before: latest, ..EMPTY_TRACK };
        }
        visit(Sample {
            values: &self.values,
            rows: &self.rows,
            starts_recording: self.pending == 0.0,
        });
        self.pending += 1.0;
    }
}
