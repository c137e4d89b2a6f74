//! The Kalman filter, with optional slow disturbances for offset-free control.

use lqr_core::{Cholesky, Cost, Matrix, Plant, ProblemError, RiccatiError, check, solve_dare};

/// Disturbances `d` that follow a random walk: `x' = Ax + Bu + on_state · d` and
/// `y = Cx + on_output · d`. With one for each output, a controller that plans with the estimate
/// leaves no steady offset.
#[derive(Debug, Clone, PartialEq)]
pub struct Disturbances {
    /// States by disturbances.
    pub on_state: Matrix,
    /// Outputs by disturbances.
    pub on_output: Matrix,
    /// The covariance of a step of `d`. A larger one follows changes faster.
    pub noise: Matrix,
}

/// The configuration of a [`KalmanFilter`].
#[derive(Debug, Clone)]
#[must_use]
pub struct KalmanBuilder {
    plant: Plant,
    outputs: Matrix,
    process_noise: Matrix,
    sensor_noise: Matrix,
    disturbances: Option<Disturbances>,
    first_state: Vec<f64>,
}

/// Estimates the state of `x' = Ax + Bu + c + w` from `y = Cx + v`. A loop calls
/// [`correct`](Self::correct), reads the estimate, and calls [`predict`](Self::predict). The
/// covariance starts at its steady value. Only building allocates.
///
/// ```
/// use lqr_core::Plant;
/// use sysid::KalmanFilter;
///
/// let cart = Plant::new([[1.0, 0.1], [0.0, 1.0]], [[0.0], [0.1]])?;
/// let mut filter = KalmanFilter::builder(&cart, [[1.0, 0.0]]).sensor_noise([[0.01]]).build()?;
/// for step in 0..200 {
///     filter.predict(&[0.0], &[0.0, 0.0])?;
///     filter.correct(&[0.3 * f64::from(step)])?;
/// }
/// assert!((filter.state()[1] - 3.0).abs() < 1e-6);
/// # Ok::<(), lqr_core::ProblemError>(())
/// ```
#[derive(Debug, Clone)]
pub struct KalmanFilter {
    states: usize,
    /// The model of the state followed by the disturbances.
    a: Matrix,
    b: Matrix,
    c: Matrix,
    process_noise: Matrix,
    sensor_noise: Matrix,
    mean: Vec<f64>,
    covariance: Matrix,
    /// While the model is unchanged and no output is missing, `covariance` stays the steady-state
    /// prior and `gain` its Kalman gain, and only the mean is updated.
    steady_state: SteadyState,
    next: Vec<f64>,
    innovation: Vec<f64>,
    /// The innovation's covariance, and its factor.
    innovation_covariance: Matrix,
    factor: Cholesky,
    gain: Matrix,
    gain_product: Matrix,
    complement: Matrix,
    product: Matrix,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum SteadyState {
    No,
    /// The next call is expected to be `correct`.
    Prior,
    /// `correct` has run, and left the covariance update pending.
    Posterior,
}

impl KalmanBuilder {
    /// The covariance of `w`.
    pub fn process_noise(self, covariance: impl Into<Matrix>) -> Self {
        Self { process_noise: covariance.into(), ..self }
    }

    /// The covariance of `v`.
    pub fn sensor_noise(self, covariance: impl Into<Matrix>) -> Self {
        Self { sensor_noise: covariance.into(), ..self }
    }

    /// Augments the state with these disturbances.
    pub fn disturbances(self, disturbances: Disturbances) -> Self {
        Self { disturbances: Some(disturbances), ..self }
    }

    /// The estimate before the first measurement.
    pub fn first_state(self, state: &[f64]) -> Self {
        Self { first_state: state.to_vec(), ..self }
    }

    /// # Errors
    /// If a part is malformed, or the estimation error would not converge.
    pub fn build(self) -> Result<KalmanFilter, ProblemError> {
        let (n, p) = (self.plant.states(), self.outputs.rows());
        check::dimension("outputs", p)?;
        check::matrix("outputs", &self.outputs, p, n)?;
        check::semidefinite("process_noise", &self.process_noise, n)?;
        check::semidefinite("sensor_noise", &self.sensor_noise, p)?;
        check::vector("first_state", &self.first_state, n)?;
        let size =
            n + self.disturbances.as_ref().map_or(0, |disturbances| disturbances.on_state.cols());
        let (mut a, mut b) = (Matrix::identity(size), Matrix::zeros(size, self.plant.inputs()));
        let (mut c, mut process_noise) = (Matrix::zeros(p, size), Matrix::zeros(size, size));
        a.set_block(0, 0, self.plant.a());
        b.set_block(0, 0, self.plant.b());
        c.set_block(0, 0, &self.outputs);
        process_noise.set_block(0, 0, &self.process_noise);
        if let Some(Disturbances { on_state, on_output, noise }) = &self.disturbances {
            check::matrix("on_state", on_state, n, size - n)?;
            check::matrix("on_output", on_output, p, size - n)?;
            check::semidefinite("noise", noise, size - n)?;
            a.set_block(0, n, on_state);
            c.set_block(0, n, on_output);
            process_noise.set_block(n, n, noise);
        }
        let dual = Plant::new(a.transpose(), c.transpose())?;
        let steady = solve_dare(&dual, &Cost::new(&process_noise, &self.sensor_noise)?);
        let mut mean = self.first_state;
        mean.resize(size, 0.0);
        let mut filter = KalmanFilter {
            steady_state: SteadyState::Prior,
            states: n,
            covariance: steady.map_err(to_filter_error)?.cost_to_go().clone(),
            next: mean.clone(),
            innovation: vec![0.0; p],
            innovation_covariance: Matrix::zeros(p, p),
            factor: Cholesky::new(p),
            gain: Matrix::zeros(size, p),
            gain_product: Matrix::zeros(size, p),
            complement: Matrix::zeros(size, size),
            product: Matrix::zeros(size, size),
            sensor_noise: self.sensor_noise,
            a,
            b,
            c,
            process_noise,
            mean,
        };
        filter.compute_gain(&vec![0.0; p]);
        Ok(filter)
    }
}

/// Translates a failure of the dual control problem.
fn to_filter_error(error: RiccatiError) -> ProblemError {
    let (name, cause) = match error {
        RiccatiError::NotDetectable => {
            ("process_noise", "must excite every mode on the unit circle")
        }
        RiccatiError::SingularInput => {
            ("sensor_noise", "is zero for an output that is a linear combination of the others")
        }
        _ => ("outputs", "leave an unstable mode or a disturbance not detectable"),
    };
    ProblemError::Invalid { name, cause }
}

impl KalmanFilter {
    /// Starts from the zero state, identity covariances and no disturbances, for the outputs `Cx`.
    pub fn builder(plant: &Plant, outputs: impl Into<Matrix>) -> KalmanBuilder {
        let outputs = outputs.into();
        KalmanBuilder {
            plant: plant.clone(),
            process_noise: Matrix::identity(plant.states()),
            sensor_noise: Matrix::identity(outputs.rows()),
            disturbances: None,
            first_state: vec![0.0; plant.states()],
            outputs,
        }
    }

    /// The estimate of the state.
    pub fn state(&self) -> &[f64] {
        &self.mean[..self.states]
    }

    /// The estimate of the disturbances.
    pub fn disturbances(&self) -> &[f64] {
        &self.mean[self.states..]
    }

    /// `C`.
    pub fn output_matrix(&self) -> Matrix {
        Matrix::from_fn(self.c.rows(), self.states, |i, j| self.c[(i, j)])
    }

    /// Writes the estimated `on_state · d` and `on_output · d`, as far as the slices reach.
    #[doc(hidden)]
    pub fn write_disturbance_effects(&self, on_state: &mut [f64], on_output: &mut [f64]) {
        for (effect, matrix) in [(on_state, &self.a), (on_output, &self.c)] {
            effect.fill(0.0);
            for j in self.states..self.mean.len() {
                lqr_core::vector::add_scaled(effect, self.mean[j], matrix.col(j));
            }
        }
    }

    /// Predicts with `plant` from now on.
    ///
    /// # Errors
    /// If it has another size.
    pub fn set_model(&mut self, plant: &Plant) -> Result<(), ProblemError> {
        plant.check_size(self.states, self.b.cols())?;
        if (0..self.states).any(|j| self.a.col(j)[..self.states] != *plant.a().col(j)) {
            self.leave_steady_state();
            self.a.set_block(0, 0, plant.a());
        }
        self.b.set_block(0, 0, plant.b());
        Ok(())
    }

    /// The measurement update. An output that is not finite counts as missing.
    ///
    /// # Errors
    /// If their number is wrong.
    pub fn correct(&mut self, outputs: &[f64]) -> Result<(), ProblemError> {
        check::length("outputs", outputs.len(), self.c.rows())?;
        self.innovation.copy_from_slice(outputs);
        self.c.add_mul_vec(-1.0, &self.mean, &mut self.innovation);
        if self.steady_state == SteadyState::Prior && check::finite("outputs", outputs).is_ok() {
            self.steady_state = SteadyState::Posterior;
        } else {
            self.leave_steady_state();
            self.compute_gain(outputs);
            self.update_covariance();
        }
        self.gain.add_mul_vec(1.0, &self.innovation, &mut self.mean);
        Ok(())
    }

    fn leave_steady_state(&mut self) {
        if std::mem::replace(&mut self.steady_state, SteadyState::No) == SteadyState::Posterior {
            self.update_covariance();
        }
    }

    /// `L = PCᵀ(CPCᵀ + V)⁻¹`, without the missing entries of `outputs`.
    fn compute_gain(&mut self, outputs: &[f64]) {
        self.gain.set_product(&self.covariance, self.c.t());
        let covariance = &mut self.innovation_covariance;
        covariance.copy_from(&self.sensor_noise);
        covariance.add_product(1.0, &self.c, &self.gain);
        for i in (0..outputs.len()).filter(|&i| check::finite("outputs", &outputs[i..=i]).is_err())
        {
            self.innovation[i] = 0.0;
            (0..outputs.len()).for_each(|j| (covariance[(i, j)], covariance[(j, i)]) = (0.0, 0.0));
        }
        self.factor.factor_semidefinite(covariance);
        self.factor.right_solve(&mut self.gain);
    }

    /// Joseph's form, which stays semidefinite: `P = (I − LC)P(I − LC)ᵀ + LVLᵀ`.
    fn update_covariance(&mut self) {
        self.complement.set_product(&self.gain, &self.c);
        self.complement.scale(-1.0);
        self.complement.add_diagonal(1.0);
        self.product.set_product(&self.complement, &self.covariance);
        self.covariance.set_product(&self.product, self.complement.t());
        self.gain_product.set_product(&self.gain, &self.sensor_noise);
        self.covariance.add_product(1.0, &self.gain_product, self.gain.t());
    }

    /// The time update, under the input that acts on the plant and the known term `c`.
    ///
    /// # Errors
    /// If either has the wrong length or is not finite.
    pub fn predict(&mut self, input: &[f64], affine: &[f64]) -> Result<(), ProblemError> {
        check::vector("input", input, self.b.cols())?;
        check::vector("affine", affine, self.states)?;
        self.a.mul_vec(&self.mean, &mut self.next);
        self.b.add_mul_vec(1.0, input, &mut self.next);
        lqr_core::vector::add_scaled(&mut self.next, 1.0, affine);
        std::mem::swap(&mut self.mean, &mut self.next);
        if self.steady_state == SteadyState::Posterior {
            self.steady_state = SteadyState::Prior;
            return Ok(());
        }
        self.steady_state = SteadyState::No;
        self.product.set_product(&self.a, &self.covariance);
        self.covariance.copy_from(&self.process_noise);
        self.covariance.add_product(1.0, &self.product, self.a.t());
        self.covariance.symmetrize();
        Ok(())
    }
}

/// These read the private covariance.
#[cfg(test)]
mod tests {
    use super::*;

    /// A cart with a nearly exact sensor that misses one reading in three.
    fn assert_stays_definite(updates: u64) {
        let cart = Plant::new([[1.0, 0.1], [0.0, 1.0]], [[0.0], [0.1]]).unwrap();
        let builder = KalmanFilter::builder(&cart, [[1.0, 0.0]]).sensor_noise([[1e-12]]);
        let mut filter = builder.process_noise([[0.0, 0.0], [0.0, 1.0]]).build().unwrap();
        let (mut rng, mut factor) = (lqr_core::Rng::new(1), Cholesky::new(2));
        for _ in 0..updates {
            filter.correct(&[if rng.uniform_index(3) == 0 { f64::NAN } else { 1.0 }]).unwrap();
            assert!(factor.factor(&filter.covariance).is_ok());
            filter.predict(&[0.0], &[0.0; 2]).unwrap();
        }
        assert!((filter.state()[0] - 1.0).abs() < 1e-9);
    }

    #[test]
    fn the_covariance_stays_definite() {
        assert_stays_definite(100_000);
    }

    #[test]
    #[ignore = "takes a minute"]
    fn the_covariance_stays_definite_for_a_hundred_million_updates() {
        assert_stays_definite(100_000_000);
    }
}
