//! Physical plants with faults and drifts.

use lqr_core::{
    Cost, Matrix, Plant, ProblemError, RiccatiError, Rng, check, solve_dare, zero_order_hold,
};

use crate::physical_models::{self as models, Equations};
use crate::{Instance, Interpolation, PlantPath};

/// The number of linear segments that approximate a drift, which is not linear in the matrices.
const DRIFT_SEGMENT_COUNT: u64 = 32;

/// A machine, sampled with a zero-order hold.
///
/// States and inputs are in the units given here, which are those of a step's typical disturbance
/// and correction. So standard normal noise and the cost `|x|² + |u|²` suit all of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Machine {
    /// Position (mm), speed (cm/s), angle (mrad) and its rate (0.01 rad/s), by a force (0.2 N),
    /// every 40 ms. Fault: a load adds half to the cart's mass. Drift: the rail's friction grows sixfold.
    CartPole,
    /// Angle (mrad), speed (0.1 rad/s) and current (50 mA), by a voltage (0.2 V), every 5 ms.
    /// Fault: the load's inertia quadruples. Drift: the motor warms by 80 K.
    DcMotor,
    /// Three levels (mm), by two flows (2 ml/s), every 10 s. Fault: debris takes 60% of the first
    /// pump's flow and the middle tank leaks. Drift: deposits close 60% of the connecting pipes.
    Tanks,
    /// Two positions (2 mm), roll (2 mrad) and their rates (cm/s, 0.05 rad/s), by two thrusts
    /// (0.1 N), every 50 ms. Fault: one side loses 40% of its thrust. Drift: the battery loses both 25%.
    Quadrotor,
    /// Two rooms' air (0.1 K) and walls (0.05 K), by two heaters (100 W), every 5 minutes.
    /// Fault: a window opens. Drift: scale halves the heaters' output.
    Building,
    /// Offset (5 mm), heading (0.5 mrad), side speed (cm/s) and yaw rate (5 mrad/s), by steering
    /// (2 mrad), every 50 ms. Fault: the tyres lose 40% of their stiffness. Drift: from 18 to 30 m/s.
    Car,
}

impl Machine {
    /// The plant with the magnitudes `fault` and `drift`, from 0 to 1.
    ///
    /// # Errors
    /// If a magnitude is out of that range.
    pub fn plant(self, fault: f64, drift: f64) -> Result<Plant, ProblemError> {
        for (name, fraction) in [("fault", fault), ("drift", drift)] {
            check::range(name, fraction, (0.0..=1.0).contains(&fraction), "from 0 to 1")?;
        }
        let equations = match self {
            Self::CartPole => models::cart_pole,
            Self::DcMotor => models::dc_motor,
            Self::Tanks => models::tanks,
            Self::Quadrotor => models::quadrotor,
            Self::Building => models::building,
            Self::Car => models::car,
        };
        let Equations { a, b, period, state_units, input_units } = equations(fault, drift);
        let in_units = |matrix: Matrix, units: &[f64]| {
            let entry = |i: usize, j: usize| matrix[(i, j)] * units[j] / state_units[i];
            Matrix::from_fn(matrix.rows(), matrix.cols(), entry)
        };
        zero_order_hold(&Plant::new(in_units(a, state_units), in_units(b, input_units))?, period)
    }

    /// A baseline gain for the nominal plant: the optimum if inputs cost ten times as much.
    /// It stabilizes the plant for any magnitude of the fault and the drift.
    ///
    /// # Errors
    /// None for these machines; the type is the Riccati solver's.
    pub fn gain(self) -> Result<Matrix, RiccatiError> {
        let plant = self.plant(0.0, 0.0)?;
        let (q, r) = (Matrix::identity(plant.states()), &Matrix::identity(plant.inputs()) * 10.0);
        Ok(solve_dare(&plant, &Cost::new(q, r)?)?.gain().clone())
    }
}

/// A [`Machine`] that drifts through the whole run and has its fault at one step.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Physical {
    /// The physical model.
    pub machine: Machine,
    /// The magnitude of the fault, from 0 to 1.
    pub fault: f64,
    /// The fraction of the run after which the fault occurs.
    pub fault_at: f64,
    /// The magnitude of the drift at the end of the run, from 0 to 1.
    pub drift: f64,
}

impl Instance for Physical {
    fn draw(&self, steps: u64, _: &mut Rng) -> Result<PlantPath, ProblemError> {
        let Self { machine, fault, fault_at, drift } = *self;
        check::range("fault_at", fault_at, (0.0..=1.0).contains(&fault_at), "from 0 to 1")?;
        machine.plant(fault, drift)?;
        let fault_step = (fault_at * steps as f64) as u64;
        let (mut times, mut between) = (vec![0, fault_step], Interpolation::Hold);
        if drift > 0.0 {
            times.extend((1..=DRIFT_SEGMENT_COUNT).map(|k| steps * k / DRIFT_SEGMENT_COUNT));
            times.push(fault_step.saturating_sub(1));
            between = Interpolation::Linear;
        }
        times.sort_unstable();
        times.dedup();
        let frame = |step: u64| {
            let fault = if step < fault_step { 0.0 } else { fault };
            Ok((step, machine.plant(fault, drift * (step as f64 / steps.max(1) as f64))?))
        };
        PlantPath::new(times.into_iter().map(frame).collect::<Result<_, ProblemError>>()?, between)
    }

    fn is_random(&self) -> bool {
        false
    }
}
