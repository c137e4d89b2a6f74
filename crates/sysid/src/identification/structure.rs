//! Which coefficients of a predictor are estimated, and initial values derived from other models.

use serde::Serialize;

use super::predictor::{Layout, Predictor};
use super::sensitivity::Parameter;

/// How a model explains what its inputs do not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum NoiseModel {
    /// White measurement noise: an output-error model.
    White,
    /// Stationary noise with poles of its own: a Box-Jenkins model.
    Colored,
    /// The same with an integrator, for a drifting load.
    Drift,
    /// Noise that passes through the plant's poles: the innovations form, or ARMAX.
    Process,
}

/// How an input enters, earliest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Coupling {
    /// Within the same sample.
    Feedthrough,
    /// From the next sample on.
    Immediate,
    /// After an estimated dead time.
    Delayed,
    /// Not at all, because it is constant.
    Excluded,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Structure {
    pub noise: NoiseModel,
    /// For each output.
    pub is_integrating: Vec<bool>,
    /// For each input.
    pub couplings: Vec<Coupling>,
}

impl Structure {
    pub fn with_noise(&self, noise: NoiseModel) -> Self {
        Self { noise, ..self.clone() }
    }

    /// The parameters in which the prediction is linear: `B`, `D` and the constant.
    pub fn list_linear_parameters(&self, layout: Layout) -> Vec<Parameter> {
        let mut parameters = Vec::new();
        for output in 0..layout.output_count {
            for (input, &coupling) in
                self.couplings.iter().enumerate().filter(|pair| *pair.1 != Coupling::Excluded)
            {
                let column = layout.input_column(input);
                parameters.extend((0..layout.order).map(|k| Parameter::Coefficient {
                    state: layout.plant_state(output, k),
                    column,
                }));
                parameters.extend(
                    (coupling == Coupling::Feedthrough)
                        .then_some(Parameter::Feedthrough { output, input }),
                );
            }
            // The initial state of a drift is an offset already.
            if self.noise != NoiseModel::Drift || self.is_integrating[output] {
                let state = layout.plant_state(output, layout.order - 1);
                parameters.push(Parameter::Coefficient { state, column: layout.constant_column() });
            }
        }
        parameters
    }

    pub fn list_parameters(&self, layout: Layout) -> Vec<Parameter> {
        let mut parameters = self.list_linear_parameters(layout);
        let mut add = |state, column| parameters.push(Parameter::Coefficient { state, column });
        for i in 0..layout.output_count {
            for (k, l) in
                (0..layout.order).flat_map(|k| (0..layout.output_count).map(move |l| (k, l)))
            {
                if k + 1 < layout.order || !self.is_integrating[l] {
                    add(layout.plant_state(i, k), layout.plant_column(l));
                }
                if self.noise == NoiseModel::Process {
                    add(layout.plant_state(i, k), layout.innovation_column(l));
                }
            }
            for k in 0..layout.noise_order {
                add(layout.noise_state(i, k), layout.innovation_column(i));
                if k + 1 < layout.noise_order || self.noise != NoiseModel::Drift {
                    add(layout.noise_state(i, k), layout.noise_column(i));
                }
            }
        }
        parameters.extend(
            (0..layout.input_count)
                .filter(|&j| self.couplings[j] == Coupling::Delayed)
                .map(Parameter::Delay),
        );
        parameters
    }

    /// Returns `predictor` with zeros for all but this structure's parameters.
    pub fn restrict(&self, predictor: &Predictor) -> Predictor {
        let keeps_noise = matches!(self.noise, NoiseModel::Colored | NoiseModel::Drift);
        let layout = Layout {
            noise_order: if keeps_noise { predictor.layout.noise_order } else { 0 },
            ..predictor.layout
        };
        let mut restricted = Predictor::zeros(layout);
        for parameter in self.list_parameters(layout) {
            restricted.add_to_parameter(parameter, predictor.get_parameter(parameter));
        }
        restricted
    }
}

impl Predictor {
    /// A first-order lag for each output, with an observer gain of `gain`.
    pub fn new_first_order(
        output_count: usize,
        time_constant: f64,
        gain: f64,
        delays: &[f64],
    ) -> Self {
        let layout = Layout { input_count: delays.len(), output_count, order: 1, noise_order: 0 };
        let mut predictor = Self { delays: delays.to_vec(), ..Self::zeros(layout) };
        for i in 0..output_count {
            predictor.coefficients[(i, layout.plant_column(i))] = (-time_constant.recip()).exp_m1();
            predictor.coefficients[(i, layout.innovation_column(i))] = gain;
        }
        predictor
    }

    /// The geometric mean of the poles' distances from 1, ignoring an integrator.
    pub fn estimate_bandwidth(&self) -> f64 {
        let layout = self.layout;
        let root = |k: usize| {
            self.coefficients[(k, layout.plant_column(0))].abs().powf(1.0 / (k + 1) as f64)
        };
        (0..layout.order).rev().map(root).find(|&root| root > 0.0).unwrap_or(0.1)
    }

    /// The same transfer functions with one more plant state: a pole and a zero that cancel, at
    /// `ratio` times the bandwidth.
    pub fn add_plant_state(&self, ratio: f64) -> Self {
        let (old, rate) = (self.layout, (ratio * self.estimate_bandwidth()).min(0.7));
        let mut grown = self.resize(Layout { order: old.order + 1, ..old });
        for i in 0..old.output_count {
            let chain = grown.layout.plant_state(i, 0)..grown.layout.plant_state(i + 1, 0);
            grown.multiply_chain(chain, old.plant_column(i), rate);
        }
        grown
    }

    /// The same with one more noise state, whose pole is at `1 − rate`.
    pub fn add_noise_state(&self, rate: f64) -> Self {
        let old = self.layout;
        let mut grown = self.resize(Layout { noise_order: old.noise_order + 1, ..old });
        for i in 0..old.output_count {
            let chain = grown.layout.noise_state(i, 0)..grown.layout.noise_state(i + 1, 0);
            grown.multiply_chain(chain, old.noise_column(i), rate);
        }
        grown
    }

    /// This plant with first-order noise `(δ + rate + gain)/(δ + rate)`.
    pub fn with_first_order_noise(&self, rate: f64, gain: f64) -> Self {
        let mut result =
            self.resize(Layout { noise_order: 0, ..self.layout }).add_noise_state(rate);
        let layout = result.layout;
        (0..layout.output_count).for_each(|i| {
            result.coefficients[(layout.noise_state(i, 0), layout.innovation_column(i))] = gain
        });
        result
    }

    /// This plant with the noise states of `other`.
    pub fn with_noise_of(&self, other: &Self) -> Self {
        let mut result =
            self.resize(Layout { noise_order: other.layout.noise_order, ..self.layout });
        let (first, source) = (result.layout.plant_state_count(), other.layout.plant_state_count());
        for j in 0..self.layout.column_count() {
            result.coefficients.col_mut(j)[first..]
                .copy_from_slice(&other.coefficients.col(j)[source..]);
        }
        result
    }

    /// Truncates each chain, or pads it with zeros.
    fn resize(&self, layout: Layout) -> Self {
        let old = self.layout;
        let mut resized =
            Self { layout, coefficients: Self::zeros(layout).coefficients, ..self.clone() };
        for (i, j) in
            (0..old.output_count).flat_map(|i| (0..old.column_count()).map(move |j| (i, j)))
        {
            for k in 0..old.order.min(layout.order) {
                resized.coefficients[(layout.plant_state(i, k), j)] =
                    self.coefficients[(old.plant_state(i, k), j)];
            }
            for k in 0..old.noise_order.min(layout.noise_order) {
                resized.coefficients[(layout.noise_state(i, k), j)] =
                    self.coefficients[(old.noise_state(i, k), j)];
            }
        }
        resized
    }

    /// Multiplies the polynomials of a padded `chain` by `δ + rate`. That of `head_column` is the
    /// denominator, whose leading −1 is implicit.
    fn multiply_chain(&mut self, chain: std::ops::Range<usize>, head_column: usize, rate: f64) {
        for j in 0..self.layout.column_count() {
            let mut previous = -f64::from(j == head_column);
            let is_constant = j == self.layout.constant_column();
            for coefficient in &mut self.coefficients.col_mut(j)[chain.clone()] {
                let current = *coefficient;
                *coefficient = rate * previous + if is_constant { 0.0 } else { current };
                previous = current;
            }
        }
    }
}
