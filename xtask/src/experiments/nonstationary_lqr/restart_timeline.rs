//! A plot of adaptive restart's epochs, phases and tests in one run.

use anyhow::Result;
use bench_report::{Axis, Plot};
use lqr_core::{Controller, Cost, GainSchedule, Rng, derive_seed};
use nonstat::{AdaptiveRestart, Explorer};
use serde::{Deserialize, Serialize};

const STEPS: u64 = 1 << 16;
const FLIP_STEPS: [u64; 3] = [14_000, 22_000, 50_000];

/// Points of the form (step, phase or scale).
#[derive(Default, Serialize, Deserialize)]
pub struct Timeline {
    phases: Vec<(f64, f64)>,
    test_starts: Vec<(f64, f64)>,
    restarts: Vec<(f64, f64)>,
}

impl Timeline {
    /// Simulates `x' = x/3 + bu + w`, where `b = ±1` flips at [`FLIP_STEPS`].
    pub fn record(seed: u64) -> Result<Self> {
        let (cost, baseline) = (Cost::identity(1, 1), GainSchedule::constant([[0.0]])?);
        let mut controller = Explorer::new(AdaptiveRestart::default(), &cost, baseline, seed)?;
        let (mut noise, mut b, mut state, mut input) =
            (Rng::new(derive_seed(seed, 1)), 1.0, [0.0], [0.0]);
        let mut timeline = Self { phases: vec![(0.0, 0.0)], ..Self::default() };
        for step in 0..STEPS {
            if FLIP_STEPS.contains(&step) {
                b = -b;
            }
            let before = controller.schedule().position();
            controller.act(&state, &mut input);
            let next = [state[0] / 3.0 + b * input[0] + noise.normal()];
            controller.observe(&state, &input, &next);
            state = next;
            let (after, time) = (controller.schedule().position(), step as f64);
            if after.phase != before.phase || step + 1 == STEPS {
                timeline.phases.extend([(time, before.phase.into()), (time, after.phase.into())]);
            }
            let new_test =
                after.test.filter(|&scale| before.test.is_none_or(|active| scale < active));
            timeline.test_starts.extend(new_test.map(|scale| (time, f64::from(scale))));
            timeline
                .restarts
                .extend((after.epoch != before.epoch).then_some((time, f64::from(before.phase))));
        }
        Ok(timeline)
    }

    pub fn plot(&self) -> Plot {
        let (title, y) =
            ("Epochs, phases and tests in one run", Axis::linear("phase j, or scale m"));
        let mut plot = Plot::new("adaptive-restart-timeline", title, Axis::linear("step"), y);
        let max_phase = self.phases.iter().map(|point| point.1).fold(0.0, f64::max);
        plot.add_line("phase", self.phases.iter().copied());
        plot.add_dots("a change is detected: new epoch", self.restarts.iter().copied());
        plot.add_dots("a test of scale m raises the dither", self.test_starts.iter().copied());
        for (index, step) in FLIP_STEPS.into_iter().enumerate() {
            plot.add_guide(
                if index == 0 { "b flips" } else { "" },
                [(step as f64, 0.0), (step as f64, max_phase)],
            );
        }
        plot
    }
}
