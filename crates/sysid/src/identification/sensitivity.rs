//! The Jacobian of the predictions, by forward sensitivities with a parameter in each SIMD lane.
//! The predictor must have `σ = 1`.

use lqr_core::simd::{Buffer, F64x8, Simd, WIDTH};
use lqr_core::{Matrix, with_simd};

use super::filter::{BLOCK_ROWS, Filter, dispatch_layout};
use super::predictor::{Layout, Predictor};
use super::signals::{Problem, Segment};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Parameter {
    InitialState(usize),
    Coefficient { state: usize, column: usize },
    Feedthrough { output: usize, input: usize },
    Delay(usize),
}

impl Predictor {
    pub fn get_parameter(&self, parameter: Parameter) -> f64 {
        match parameter {
            Parameter::InitialState(_) => 0.0,
            Parameter::Coefficient { state, column } => self.coefficients[(state, column)],
            Parameter::Feedthrough { output, input } => self.feedthrough[(output, input)],
            Parameter::Delay(input) => self.delays[input],
        }
    }

    /// Returns this predictor with `factor · steps` added to `parameters`.
    pub fn displace(&self, parameters: &[Parameter], steps: &[f64], factor: f64) -> Self {
        let mut displaced = self.clone();
        parameters
            .iter()
            .zip(steps)
            .for_each(|(&parameter, step)| displaced.add_to_parameter(parameter, factor * step));
        displaced
    }

    /// Adds `step` to `parameter`. A delay stays at least zero.
    pub fn add_to_parameter(&mut self, parameter: Parameter, step: f64) {
        match parameter {
            Parameter::InitialState(_) => {}
            Parameter::Coefficient { state, column } => self.coefficients[(state, column)] += step,
            Parameter::Feedthrough { output, input } => self.feedthrough[(output, input)] += step,
            Parameter::Delay(input) => self.delays[input] = (self.delays[input] + step).max(0.0),
        }
    }
}

/// Eight parameters. Each forces the sensitivities with one column of the trace.
struct LaneGroup {
    columns: [usize; WIDTH],
    /// The weight of that column in each state, then in each prediction.
    weights: Buffer,
    states: Buffer,
}

/// The derivatives of the weighted predictions for a block of rows. The last column is the
/// weighted prediction error.
pub(super) struct Jacobian {
    /// For each lane group, a vector for each row and output.
    pub values: Buffer,
    pub group_stride: usize,
    /// Rows times outputs.
    pub length: usize,
}

/// Passes the Jacobian of `segment` with respect to `parameters` to `visit`, block by block.
pub(super) fn visit_jacobian(
    predictor: &Predictor,
    problem: &Problem,
    (segment, initial_state): (&Segment, &[f64]),
    parameters: &[Parameter],
    output_weights: &[f64],
    mut visit: impl FnMut(&mut Jacobian),
) {
    let layout = predictor.layout;
    let (p, width) = (layout.output_count, layout.trace_width());
    let mut groups: Vec<_> =
        parameters.chunks(WIDTH).map(|lanes| LaneGroup::new(predictor, lanes)).collect();
    let (group_count, group_stride) = (parameters.len() / WIDTH + 1, BLOCK_ROWS * p * WIDTH);
    let mut jacobian =
        Jacobian { values: Buffer::zeros(group_count * group_stride), group_stride, length: 0 };
    let mut filter = Filter::new(predictor, problem);
    filter.set_state(initial_state);
    let feedback = collect_feedback(predictor);
    filter.run(segment, segment.rows.clone(), true, |_, trace| {
        let block = Block { layout, feedback: &feedback, trace, output_weights };
        for (group, values) in groups.iter_mut().zip(jacobian.values.chunks_exact_mut(group_stride))
        {
            block.propagate_group(group, values);
        }
        let errors =
            &mut jacobian.values[(group_count - 1) * group_stride + parameters.len() % WIDTH..];
        for (t, signals) in trace.chunks_exact(width).enumerate() {
            for l in 0..p {
                errors[(t * p + l) * WIDTH] =
                    output_weights[l] * signals[layout.innovation_column(l)];
            }
        }
        jacobian.length = trace.len() / width * p;
        visit(&mut jacobian);
    });
}

impl Jacobian {
    /// Adds `JᵀJ` to the lower triangle of `gram`, whose size is a multiple of `WIDTH`.
    pub fn add_gram(&self, gram: &mut Matrix) {
        let get_group = |index: usize| {
            self.values[index * self.group_stride..][..self.length * WIDTH].as_chunks::<WIDTH>().0
        };
        with_simd!(|simd| for a in 0..gram.rows() / WIDTH {
            for b in 0..=a {
                let (left, right) = (get_group(a), get_group(b));
                // Half of the columns at a time, for the sixteen registers of AVX2.
                for first in [0, WIDTH / 2] {
                    let mut sums = [F64x8::splat(simd, 0.0); WIDTH / 2];
                    for t in 0..left.len().min(right.len()) {
                        let vector = F64x8::load(simd, &left[t], 0);
                        for k in 0..WIDTH / 2 {
                            sums[k] = vector.scale_add(right[t][first + k], sums[k]);
                        }
                    }
                    for k in 0..WIDTH / 2 {
                        let column = gram.col_mut(b * WIDTH + first + k);
                        (F64x8::load(simd, column, a * WIDTH) + sums[k]).store(column, a * WIDTH);
                    }
                }
            }
        });
    }
}

impl LaneGroup {
    fn new(predictor: &Predictor, parameters: &[Parameter]) -> Self {
        let layout = predictor.layout;
        let state_count = layout.state_count();
        let mut weights = Buffer::zeros((state_count + layout.output_count) * WIDTH);
        let (mut columns, mut states) = ([0; WIDTH], Buffer::zeros(state_count * WIDTH));
        for (lane, &parameter) in parameters.iter().enumerate() {
            match parameter {
                Parameter::InitialState(state) => states[state * WIDTH + lane] = 1.0,
                Parameter::Coefficient { state, column } => {
                    (columns[lane], weights[state * WIDTH + lane]) = (column, 1.0);
                }
                Parameter::Feedthrough { output, input } => {
                    columns[lane] = layout.input_column(input);
                    weights[(state_count + output) * WIDTH + lane] = 1.0;
                }
                Parameter::Delay(input) => {
                    columns[lane] = layout.slope_column(input);
                    for (state, &b) in
                        predictor.coefficients.col(layout.input_column(input)).iter().enumerate()
                    {
                        weights[state * WIDTH + lane] = b;
                    }
                }
            }
        }
        Self { columns, weights, states }
    }
}

/// Returns, for each state and output, the coefficients of that output's first state of the same
/// kind, and of its prediction, which is `−e`.
fn collect_feedback(predictor: &Predictor) -> Vec<[f64; 2]> {
    let (layout, p) = (predictor.layout, predictor.layout.output_count);
    let mut feedback = vec![[0.0; 2]; p * layout.state_count()];
    for state in 0..layout.state_count() {
        for l in 0..p {
            let head = if state < layout.plant_state_count() {
                layout.plant_column(l)
            } else {
                layout.noise_column(l)
            };
            let row = |column| predictor.coefficients[(state, column)];
            feedback[state * p + l] = [row(head), -row(layout.innovation_column(l))];
        }
    }
    feedback
}

struct Block<'a> {
    layout: Layout,
    feedback: &'a [[f64; 2]],
    trace: &'a [f64],
    output_weights: &'a [f64],
}

impl Block<'_> {
    fn propagate_group(&self, group: &mut LaneGroup, values: &mut [f64]) {
        dispatch_layout!(
            self.layout,
            self.propagate_in_registers(group, values),
            with_simd!(|simd| {
                let zero = F64x8::splat(simd, 0.0);
                let (mut states, mut heads) = (
                    vec![zero; self.layout.state_count()],
                    vec![[zero; 3]; self.layout.output_count],
                );
                self.propagate(simd, self.layout, (&mut states, &mut heads), group, values);
            })
        );
    }

    fn propagate_in_registers<const ORDER: usize, const STATES: usize>(
        &self,
        group: &mut LaneGroup,
        values: &mut [f64],
    ) {
        with_simd!(|simd| {
            let layout = Layout {
                output_count: 1,
                order: ORDER,
                noise_order: STATES - ORDER,
                ..self.layout
            };
            let zero = F64x8::splat(simd, 0.0);
            self.propagate(simd, layout, (&mut [zero; STATES], &mut [[zero; 3]]), group, values);
        });
    }

    #[inline(always)]
    fn propagate<S: Simd>(
        &self,
        simd: S,
        layout: Layout,
        (states, heads): (&mut [F64x8<S>], &mut [[F64x8<S>; 3]]),
        group: &mut LaneGroup,
        values: &mut [f64],
    ) {
        let (p, zero) = (layout.output_count, F64x8::splat(simd, 0.0));
        let state_count = states.len();
        let (weights, feedback) =
            (&group.weights[..(state_count + p) * WIDTH], &self.feedback[..state_count * p]);
        for i in 0..states.len() {
            states[i] = F64x8::load(simd, &group.states, i * WIDTH);
        }
        for (t, signals) in self.trace.chunks_exact(layout.trace_width()).enumerate() {
            let mut forcing = [0.0; WIDTH];
            for lane in 0..WIDTH {
                forcing[lane] = signals[group.columns[lane]];
            }
            let forcing = F64x8::load(simd, &forcing, 0);
            for l in 0..p {
                let plant = states[layout.plant_state(l, 0)];
                let noise =
                    if layout.noise_order > 0 { states[layout.noise_state(l, 0)] } else { zero };
                let direct = F64x8::load(simd, weights, (state_count + l) * WIDTH);
                let is_measured = signals[layout.measured_column(l)] != 0.0;
                let prediction =
                    if is_measured { direct.mul_add(forcing, plant) + noise } else { zero };
                heads[l] = [plant, noise, prediction];
                (prediction * self.output_weights[l]).store(values, (t * p + l) * WIDTH);
            }
            for i in 0..state_count {
                let mut sum =
                    if layout.has_successor(i) { states[i] + states[i + 1] } else { states[i] };
                sum = F64x8::load(simd, weights, i * WIDTH).mul_add(forcing, sum);
                let kind = usize::from(i >= layout.plant_state_count());
                for l in 0..p {
                    let [head_gain, prediction_gain] = feedback[i * p + l];
                    sum = heads[l][2]
                        .scale_add(prediction_gain, heads[l][kind].scale_add(head_gain, sum));
                }
                states[i] = sum;
            }
        }
        // Decaying sensitivities would become subnormal numbers, which are slow.
        let threshold = F64x8::splat(simd, 1e-100);
        for i in 0..states.len() {
            states[i]
                .abs()
                .select_greater(threshold, states[i], zero)
                .store(&mut group.states, i * WIDTH);
        }
    }
}
