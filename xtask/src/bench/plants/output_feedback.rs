//! Times the median and the worst step of the output-feedback controller.

use adaptive::OutputController;
use anyhow::Result;
use lqr_core::{Matrix, Polytope, Rng};

use super::{Bench, Loops};

pub fn time_output_controller(bench: &mut Bench, size: usize) -> Result<()> {
    const STEP_COUNT: usize = 300;
    const REPEAT_COUNT: usize = 5;
    let (ranges, weight) = (vec![-1.0..=1.0; size], Matrix::identity(size));
    for (suffix, bound) in [("", f64::INFINITY), (", output constraints", 0.45)] {
        let builder = OutputController::builder(&weight, &Polytope::boxed(&ranges)?);
        let builder = builder.move_weight(&weight * 0.1).output_limits(&vec![-bound..=bound; size]);
        // The runs are identical, so each step's best time excludes interruptions by the system.
        let mut times = [f64::INFINITY; STEP_COUNT];
        for _ in 0..REPEAT_COUNT {
            let (mut controller, mut loops) = (builder.clone().build()?, Loops::new(size));
            let (mut targets, mut rng) = (vec![0.0; size], Rng::new(2));
            for (step, time) in times.iter_mut().enumerate() {
                if step % 50 == 0 {
                    targets.fill_with(|| rng.between(-0.5, 0.5));
                }
                let start = std::time::Instant::now();
                let input = controller.step(&loops.outputs, &targets).input;
                *time = time.min(1e6 * start.elapsed().as_secs_f64());
                loops.apply_inputs(input);
            }
        }
        times.sort_by(f64::total_cmp);
        let signals = format!("{size}×{size}{suffix}");
        bench.record("output-feedback step, median", &signals, times[STEP_COUNT / 2]);
        bench.record("output-feedback step, worst", &signals, times[STEP_COUNT - 1]);
    }
    Ok(())
}
