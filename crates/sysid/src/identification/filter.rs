//! Runs a predictor over a log.

use std::ops::Range;

use super::predictor::{Layout, Predictor};
use super::signals::{Problem, Segment};

/// The number of rows that a [`Filter`] processes at once.
pub(super) const BLOCK_ROWS: usize = 128;

/// Calls `$fixed::<ORDER, STATES>` for the common sizes of a single output, whose states then stay
/// in registers, and `$general` for the others.
macro_rules! dispatch_layout {
    ($layout:expr, $this:ident.$fixed:ident $arguments:tt, $general:expr) => {
        dispatch_layout!($layout, $this.$fixed $arguments, $general,
            1 1, 1 2, 1 3, 2 2, 2 3, 2 4, 3 3, 3 4, 3 5, 4 4, 4 5, 4 6, 5 5, 5 6, 5 7, 6 6, 6 7, 6 8)
    };
    ($layout:expr, $this:ident.$fixed:ident $arguments:tt, $general:expr, $($order:literal $states:literal),+) => {
        match ($layout.output_count, $layout.order, $layout.state_count()) {
            $((1, $order, $states) => $this.$fixed::<$order, $states> $arguments,)+
            _ => $general,
        }
    };
}
pub(super) use dispatch_layout;

pub(super) struct Filter<'a> {
    predictor: &'a Predictor,
    problem: &'a Problem<'a>,
    /// The columns of `coefficients`, without padding.
    columns: Vec<f64>,
    pub state: Vec<f64>,
    /// The signals of the last block, row-major.
    trace: Vec<f64>,
    /// For each output, the sum of `(y − prediction)²` over all rows so far.
    pub squared_errors: Vec<f64>,
}

impl<'a> Filter<'a> {
    pub fn new(predictor: &'a Predictor, problem: &'a Problem<'a>) -> Self {
        let layout = predictor.layout;
        let columns = (0..layout.column_count())
            .flat_map(|j| predictor.coefficients.col(j))
            .copied()
            .collect();
        let (state, squared_errors) =
            (vec![0.0; layout.state_count()], vec![0.0; layout.output_count]);
        Self { predictor, problem, columns, state, trace: Vec::new(), squared_errors }
    }

    pub fn set_state(&mut self, state: &[f64]) {
        self.state.copy_from_slice(state);
    }

    /// Advances over `rows`, and passes each block's first row and trace to `visit`. Unless
    /// `uses_outputs`, `e = 0` and the run is a simulation.
    pub fn run(
        &mut self,
        segment: &Segment,
        rows: Range<usize>,
        uses_outputs: bool,
        mut visit: impl FnMut(usize, &[f64]),
    ) {
        for start in rows.clone().step_by(BLOCK_ROWS) {
            self.run_block(segment, start..rows.end.min(start + BLOCK_ROWS), uses_outputs);
            visit(start, &self.trace);
        }
    }

    fn run_block(&mut self, segment: &Segment, rows: Range<usize>, uses_outputs: bool) {
        let layout = self.predictor.layout;
        let width = layout.trace_width();
        self.trace.resize(rows.len() * width, 1.0);
        for (j, (input, delay)) in
            self.problem.inputs.iter().zip(&self.predictor.delays).enumerate()
        {
            let (whole, fraction) = (*delay as usize, delay.fract());
            let get_input =
                |t: usize, lag: usize| input[t.saturating_sub(lag).max(segment.history_start)];
            let mut older = get_input(rows.start, whole + 1);
            for (t, signals) in rows.clone().zip(self.trace.chunks_exact_mut(width)) {
                let newer = get_input(t, whole);
                signals[layout.input_column(j)] = newer + fraction * (older - newer);
                signals[layout.slope_column(j)] = older - newer;
                older = newer;
            }
        }
        dispatch_layout!(layout, self.propagate_in_registers(rows, uses_outputs), {
            let (mut state, mut sums) = (self.state.clone(), self.squared_errors.clone());
            self.propagate(layout, (&mut state, &mut sums), rows, uses_outputs);
        });
        // Decaying states would become subnormal numbers, which are slow.
        self.state.iter_mut().filter(|x| x.abs() < 1e-100).for_each(|x| *x = 0.0);
    }

    fn propagate_in_registers<const ORDER: usize, const STATES: usize>(
        &mut self,
        rows: Range<usize>,
        uses_outputs: bool,
    ) {
        let layout = Layout {
            output_count: 1,
            order: ORDER,
            noise_order: STATES - ORDER,
            ..self.predictor.layout
        };
        let mut state: [f64; STATES] = std::array::from_fn(|i| self.state[i]);
        self.propagate(layout, (&mut state, &mut [self.squared_errors[0]]), rows, uses_outputs);
    }

    #[inline(always)]
    fn propagate(
        &mut self,
        layout: Layout,
        (state, sums): (&mut [f64], &mut [f64]),
        rows: Range<usize>,
        uses_outputs: bool,
    ) {
        let (p, count, plant_count) =
            (layout.output_count, state.len(), layout.plant_state_count());
        let (shift, feedthrough) =
            (self.predictor.shift, self.predictor.feedthrough.to_row_major());
        let (feedback, forcing) = self.columns.split_at(layout.input_column(0) * count);
        for (t, signals) in rows.zip(self.trace.chunks_exact_mut(layout.trace_width())) {
            for l in 0..p {
                let plant = state[layout.plant_state(l, 0)];
                let noise =
                    if layout.noise_order > 0 { state[layout.noise_state(l, 0)] } else { 0.0 };
                let inputs = &signals[layout.input_column(0)..layout.constant_column()];
                let prediction =
                    lqr_core::vector::dot(inputs, &feedthrough[l * inputs.len()..]) + noise + plant;
                let output = self.problem.outputs[l][t];
                let error = if output.is_nan() { 0.0 } else { output - prediction };
                signals[layout.measured_column(l)] = f64::from(!output.is_nan());
                signals[layout.prediction_column(l)] = prediction;
                signals[layout.plant_column(l)] = plant;
                signals[layout.noise_column(l)] = noise;
                signals[layout.innovation_column(l)] = if uses_outputs { error } else { 0.0 };
                sums[l] += error * error;
            }
            for i in 0..count {
                state[i] =
                    shift * state[i] + if layout.has_successor(i) { state[i + 1] } else { 0.0 };
            }
            for (column, signal) in
                forcing.chunks_exact(count).zip(&signals[layout.input_column(0)..])
            {
                (0..plant_count).for_each(|i| state[i] += column[i] * signal);
            }
            for l in 0..p {
                let (a, f, k) =
                    (layout.plant_column(l), layout.noise_column(l), layout.innovation_column(l));
                let (plant, noise, error) = (signals[a], signals[f], signals[k]);
                let (a, f, k) = (
                    &feedback[a * count..][..count],
                    &feedback[f * count..][..count],
                    &feedback[k * count..][..count],
                );
                for i in 0..plant_count {
                    state[i] = state[i] + a[i] * plant + k[i] * error;
                }
                for i in plant_count..count {
                    state[i] = state[i] + f[i] * noise + k[i] * error;
                }
            }
        }
        self.state.copy_from_slice(state);
        self.squared_errors.copy_from_slice(sums);
    }
}
