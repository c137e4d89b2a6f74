//! The scale of a large change of each coefficient, in the units of the data.

use lqr_core::Matrix;

/// The steps over which energies are averaged.
const MEMORY: f64 = 256.0;

/// What a regressor represents. Coefficients of one role tend to change together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A state, or a past output.
    State,
    /// The input with this index, at any lag.
    Input(usize),
    /// A known signal, such as the constant 1, whose coefficients are a disturbance.
    Disturbance,
}

/// The relative variances of a change in the coefficients of states, inputs and disturbances.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Shape {
    pub weights: [f64; 3],
    /// The one input that changes, if not all do.
    pub input: Option<usize>,
}

impl Shape {
    pub const NOTHING: Self = Self::of(0.0, 0.0, 0.0);
    pub const STATES: Self = Self::of(1.0, 0.0, 0.0);
    pub const INPUTS: Self = Self::of(0.0, 1.0, 0.0);
    pub const DISTURBANCES: Self = Self::of(0.0, 0.0, 1.0);
    pub const DRIFT: Self = Self::of(0.2, 1.0, 0.0);

    pub const fn of(states: f64, inputs: f64, disturbances: f64) -> Self {
        Self { weights: [states, inputs, disturbances], input: None }
    }
}

#[derive(Debug, Clone)]
pub(super) struct Scales {
    pub roles: Vec<Role>,
    /// The recent mean square of each regressor and then each output, in weighted rows.
    pub energies: Vec<f64>,
    /// The maximum of each so far.
    pub peaks: Vec<f64>,
    /// The variance `Sⱼⱼ` at which a column is effectively unknown.
    pub units: Vec<f64>,
    /// The outputs' mean square over that of the noise.
    pub signal_to_noise: f64,
}

impl Scales {
    pub fn new(outputs: usize, roles: &[Role]) -> Self {
        let zeros = vec![0.0; roles.len() + outputs];
        Self {
            roles: roles.to_vec(),
            energies: zeros.clone(),
            peaks: zeros,
            units: vec![0.0; roles.len()],
            signal_to_noise: 1.0,
        }
    }

    /// The entry of [`Shape::weights`] for regressor `j`.
    #[inline]
    pub fn class(&self, j: usize) -> usize {
        match self.roles[j] {
            Role::State => 0,
            Role::Input(_) => 1,
            Role::Disturbance => 2,
        }
    }

    #[inline]
    pub fn unit(&self, j: usize) -> f64 {
        self.units[j]
    }

    #[inline]
    pub fn energy(&self, j: usize) -> f64 {
        self.energies[j] + 1e-6 * self.peaks[j]
    }

    /// What a change of this shape, as large as the coefficients themselves, adds to `Sⱼⱼ`.
    pub fn variance(&self, shape: Shape, j: usize) -> f64 {
        match shape.input {
            Some(input) if self.roles[j] != Role::Input(input) => 0.0,
            _ => shape.weights[self.class(j)] * self.units[j],
        }
    }

    /// Takes the energies from the Gram matrix of the first `rows` rows.
    pub fn start(&mut self, gram: &Matrix, rows: f64) {
        self.energies.iter_mut().enumerate().for_each(|(j, energy)| *energy = gram[(j, j)] / rows);
        self.peaks.copy_from_slice(&self.energies);
    }

    /// Adds the Gram matrix of the latest `rows` rows. A single burst is clipped.
    pub fn update(&mut self, gram: &Matrix, rows: f64) {
        let rate = rows / (rows + MEMORY);
        for (j, (energy, peak)) in self.energies.iter_mut().zip(&mut self.peaks).enumerate() {
            let latest = gram[(j, j)] / rows;
            *energy = match *peak {
                0.0 => latest,
                _ => *energy + rate * (latest.min(30.0 * (*energy + 1e-6 * *peak)) - *energy),
            };
            *peak = peak.max(*energy);
        }
    }

    /// A column's unit is its own size, with each output measured against its energy. A floor
    /// lets a column near zero change too.
    pub fn set_units(&mut self, mean: &Matrix, noise: &Matrix) {
        let (n, d) = mean.shape();
        let (mut nonzero_count, mut noise_fraction) = (0.0, 0.0);
        self.units.fill(0.0);
        for i in 0..n {
            if self.peaks[d + i] > 0.0 {
                let inverse = 1.0 / self.energy(d + i);
                (nonzero_count, noise_fraction) =
                    (nonzero_count + 1.0, noise_fraction + noise[(i, i)] * inverse);
                (0..d).for_each(|j| self.units[j] += mean[(i, j)].powi(2) * inverse);
            }
        }
        self.signal_to_noise =
            if nonzero_count > 0.0 { nonzero_count / noise_fraction } else { 1.0 };
        for j in (0..d).filter(|&j| self.peaks[j] > 0.0) {
            let floor = if self.roles[j] == Role::Disturbance { 1.0 } else { 0.01 };
            self.units[j] =
                self.signal_to_noise * (self.units[j] + floor / self.peaks[j]) / n as f64;
        }
    }
}
