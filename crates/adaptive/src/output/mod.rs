//! Adaptive output feedback: validate the measurements, estimate, plan, excite, actuate.

mod actuator;
mod autoregression;
mod builder;
mod excitation;
mod measurement;
mod operator;
mod pairing;
mod planner;
mod preview;
mod problem;
mod pulses;
mod sensor;
mod settings;
mod snapshot;
mod status;
mod step;
mod supervisor;
mod trust_region;

use lqr_core::{Matrix, Polytope, ProblemError, Projector};
use nonstat::{CarimaModel, Forecaster, ResponsePrediction};

use actuator::Actuator;
pub use builder::OutputControllerBuilder;
use excitation::Excitation;
pub use operator::GainEstimate;
use pairing::Pairing;
use planner::{HORIZON, Planner, Problem};
use preview::ExternalSignal;
use sensor::Sensor;
use settings::Settings;
pub use snapshot::OutputSnapshot;
pub use status::{OutputSample, OutputStatus, OutputStep};
use supervisor::Supervisor;
use trust_region::TrustRegion;

const MAX_SIGNALS: usize = Forecaster::MAX_SIGNALS;

/// Makes a plant's outputs track targets, given only the weights and the input constraints.
///
/// It estimates the plant's order, dead times, noise and gains, and their uncertainty sets how
/// strongly it excites the plant, how far it moves the inputs and how closely it approaches a
/// constraint. Call [`OutputController::step`] once a sample; that allocates nothing. Serde stores it
/// as an [`OutputSnapshot`].
///
/// ```
/// use adaptive::{OutputController, Polytope};
///
/// let heater = Polytope::boxed(&[0.0..=100.0])?;
/// let mut controller = OutputController::builder([[1.0]], &heater).move_weight([[0.01]]).build()?;
/// let (mut element, mut room) = (0.0, 15.0);
/// for _ in 0..200 {
///     let power = controller.step(&[room], &[21.0]).input[0];
///     element += 0.3 * (power - element);
///     room += 0.05 * (15.0 - room) + 0.01 * element;
/// }
/// assert!((room - 21.0_f64).abs() < 0.01);
/// # Ok::<(), adaptive::ProblemError>(())
/// ```
#[derive(Debug, Clone)]
pub struct OutputController {
    settings: Settings,
    forecaster: Forecaster,
    responses: ResponsePrediction,
    /// The slope of each output's gain curve from its level to its target, which `responses` use.
    slopes: Vec<f64>,
    sensors: Vec<Sensor>,
    targets: Vec<ExternalSignal>,
    disturbances: Vec<ExternalSignal>,
    disturbance_moves: Matrix,
    actuators: Vec<Actuator>,
    excitations: Vec<Excitation>,
    trust_regions: Vec<TrustRegion>,
    pairing: Pairing,
    supervisor: Supervisor,
    problem: Problem,
    planner: Planner,
    /// The input in force.
    input: Vec<f64>,
    /// The input constraints as built, as they are now, and as far as one move can reach.
    built_limits: Polytope,
    limits: Polytope,
    reachable: Polytope,
    projector: Projector,
    is_learning: bool,
    /// The steps that have made a plan since the start or the last interruption.
    step_count: u32,
    /// The moving average of the tracking cost.
    mean_cost: f64,
    is_applied_input_invalid: bool,
}

impl OutputController {
    /// The largest magnitude of an input, output, target or disturbance.
    pub const MAX_MAGNITUDE: f64 = 1e50;

    /// The number of samples that a plan, a preview and a prediction cover.
    pub const HORIZON: usize = HORIZON;

    /// Starts from the weight `Q` on the outputs' errors, and constraints that bound every input.
    pub fn builder(output_weight: impl Into<Matrix>, limits: &Polytope) -> OutputControllerBuilder {
        OutputControllerBuilder::new(output_weight.into(), limits)
    }

    fn new(
        settings: Settings,
        mut input: Vec<f64>,
        model: Option<&CarimaModel>,
    ) -> Result<Self, ProblemError> {
        let (limits, (m, p)) = (settings.validate()?, settings.size());
        let mut projector = Projector::new(m);
        projector.project_or_origin(&limits, &mut input);
        let mut forecaster = Forecaster::new(m, p, settings.disturbance_count)?;
        model.map(|model| forecaster.import_model(model)).transpose()?;
        let mut controller = Self {
            responses: ResponsePrediction::new(&forecaster, HORIZON),
            forecaster,
            slopes: vec![1.0; p],
            sensors: vec![Sensor::new(); p],
            targets: vec![ExternalSignal::new(true); p],
            disturbances: vec![ExternalSignal::new(false); settings.disturbance_count],
            disturbance_moves: Matrix::zeros(HORIZON, settings.disturbance_count),
            actuators: input.iter().map(|&value| Actuator::new(value)).collect(),
            excitations: (0..m).map(|j| Excitation::new(j, m)).collect(),
            trust_regions: input.iter().map(|&value| TrustRegion::new(value)).collect(),
            pairing: Pairing::new(m, p),
            supervisor: Supervisor::default(),
            problem: Problem {
                errors: Matrix::zeros(HORIZON, p),
                output_changes: vec![[0.0; 2]; p],
                inputs: vec![Default::default(); m],
            },
            planner: Planner::new(&settings)?,
            input,
            built_limits: limits.clone(),
            reachable: limits.clone(),
            limits,
            projector,
            is_learning: true,
            step_count: 0,
            mean_cost: 0.0,
            is_applied_input_invalid: false,
            settings,
        };
        controller.interrupt();
        let radius = if model.is_some() { trust_region::MODEL_RADIUS } else { 0.0 };
        controller.trust_regions.iter_mut().for_each(|region| region.radius = radius);
        Ok(controller)
    }

    /// Takes this sample's outputs and their targets, and returns the input to apply until the next.
    pub fn step(&mut self, outputs: &[f64], targets: &[f64]) -> OutputStep<'_> {
        self.step_with(&OutputSample { outputs, targets, ..Default::default() })
    }

    /// Makes automatic control of an input resume from `value` without a bump.
    fn begin_transfer(&mut self, input: usize, value: f64) {
        self.excitations[input].restart();
        self.trust_regions[input] = TrustRegion::new(value);
    }

    fn set_mean_input(&mut self, mean_input: &[f64]) {
        self.actuators
            .iter_mut()
            .zip(mean_input)
            .for_each(|(actuator, &mean)| actuator.mean = mean);
    }

    /// The input in force.
    pub fn input(&self) -> &[f64] {
        &self.input
    }
}

fn is_valid(value: f64) -> bool {
    value.abs() <= OutputController::MAX_MAGNITUDE
}

fn is_valid_vector(values: &[f64], count: usize) -> bool {
    values.len() == count && values.iter().copied().all(is_valid)
}
