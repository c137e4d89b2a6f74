//! A named factory that builds a controller for each run.

use std::error::Error;
use std::ops::Range;
use std::sync::Arc;

use lqr_core::lanes::{LANES, LaneController, Lanes};
use lqr_core::{Controller, Cost, FixedGain, GainSchedule, Plant, ProblemError, check};

use crate::{Outcome, RunBatch, Scenario, SimulationError};

type BoxedError = Box<dyn Error + Send + Sync>;
type LaneFactory = dyn Fn(&[u64]) -> Result<Box<dyn LaneController>, BoxedError> + Send + Sync;
type ScalarFactory = dyn Fn(u64) -> Result<Box<dyn Controller>, BoxedError> + Send + Sync;
type BatchExecutor = dyn Fn(RunBatch) -> Result<Vec<Outcome>, SimulationError> + Send + Sync;

/// A controller factory: a name, and a function that builds a controller from a seed.
/// The controller must be for the scenario's numbers of states and inputs.
#[derive(Clone)]
pub struct Contender {
    name: String,
    /// At least one of the two factories is set, or else `batch_executor`.
    lane_factory: Option<Arc<LaneFactory>>,
    scalar_factory: Option<Arc<ScalarFactory>>,
    /// With the largest number of runs that it takes at once.
    batch_executor: Option<(Arc<BatchExecutor>, usize)>,
    /// Gains that the controller applies, whose size must be the scenario's.
    gains: Option<GainSchedule>,
}

impl Contender {
    fn from_name(name: String) -> Self {
        Self { name, lane_factory: None, scalar_factory: None, batch_executor: None, gains: None }
    }

    /// Any [`Controller`]. The plant, its noise and the regret still run in vector lanes.
    pub fn new<C: Controller + 'static, E: Into<BoxedError>>(
        name: impl Into<String>,
        build: impl Fn(u64) -> Result<C, E> + Send + Sync + 'static,
    ) -> Self {
        Self::from_name(name.into()).with_scalar_version(build)
    }

    /// A [`LaneController`], built from the seeds of up to sixteen runs.
    pub fn vectorized<C: LaneController + 'static, E: Into<BoxedError>>(
        name: impl Into<String>,
        build: impl Fn(&[u64]) -> Result<C, E> + Send + Sync + 'static,
    ) -> Self {
        let factory: Arc<LaneFactory> =
            Arc::new(move |seeds| Ok(Box::new(build(seeds).map_err(Into::into)?)));
        Self { lane_factory: Some(factory), ..Self::from_name(name.into()) }
    }

    /// A [`BatchController`](crate::BatchController), which steps up to `max_batch_size` runs in one
    /// call. `execute` calls [`RunBatch::simulate`], on any thread, and returns its result.
    pub fn batched(
        name: impl Into<String>,
        max_batch_size: usize,
        execute: impl Fn(RunBatch) -> Result<Vec<Outcome>, SimulationError> + Send + Sync + 'static,
    ) -> Self {
        let executor: Arc<BatchExecutor> = Arc::new(execute);
        let batch_executor = Some((executor, max_batch_size.max(1)));
        Self { batch_executor, ..Self::from_name(name.into()) }
    }

    /// Gives a vectorized contender a faster way to make a single run. From the same seed, both
    /// controllers must apply the same inputs.
    #[must_use]
    pub fn with_scalar_version<C: Controller + 'static, E: Into<BoxedError>>(
        self,
        build: impl Fn(u64) -> Result<C, E> + Send + Sync + 'static,
    ) -> Self {
        let factory: Arc<ScalarFactory> =
            Arc::new(move |seed| Ok(Box::new(build(seed).map_err(Into::into)?)));
        Self { scalar_factory: Some(factory), ..self }
    }

    /// The controller that applies the baseline gains, named `fixed-gain`.
    pub fn fixed_gain(gains: GainSchedule) -> Self {
        let (lanes, scalar) = (gains.clone(), gains.clone());
        let contender = Self::vectorized("fixed-gain", move |_| {
            Ok::<_, ProblemError>(FixedGain::<Lanes>::new(lanes.clone()))
        });
        Self { gains: Some(gains), ..contender }.with_scalar_version(move |_| {
            Ok::<_, ProblemError>(FixedGain::<f64>::new(scalar.clone()))
        })
    }

    /// The same controller under another name.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The name in tables.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the controller itself runs in vector lanes.
    pub fn is_vectorized(&self) -> bool {
        self.lane_factory.is_some()
    }

    /// Builds one controller and discards it.
    ///
    /// # Errors
    /// If the controller cannot be built for `scenario`.
    pub fn validate(&self, scenario: &Scenario) -> Result<(), SimulationError> {
        self.build(&[0], &scenario.cost).map(drop)
    }

    /// Splits `runs` runs into the batches that [`simulate_batch`](crate::simulate_batch) takes.
    ///
    /// # Errors
    /// Unless there are from 1 to a million runs.
    pub fn split_into_batches(&self, runs: usize) -> Result<Vec<Range<usize>>, ProblemError> {
        check::count("runs", runs as u64, 1_000_000)?;
        // Lanes do not speed up a controller that takes one run at a time, so leave work for threads.
        let is_scalar = !self.is_vectorized() && self.batch_executor.is_none();
        let size = if is_scalar { runs.div_ceil(4).min(LANES) } else { self.max_batch_size() };
        Ok((0..runs).step_by(size).map(|start| start..runs.min(start + size)).collect())
    }

    pub(crate) fn max_batch_size(&self) -> usize {
        self.batch_executor.as_ref().map_or(LANES, |&(_, size)| size)
    }

    pub(crate) fn batch_executor(&self) -> Option<&BatchExecutor> {
        self.batch_executor.as_ref().map(|(executor, _)| &**executor)
    }

    pub(crate) fn build(
        &self,
        seeds: &[u64],
        cost: &Cost,
    ) -> Result<Box<dyn LaneController>, SimulationError> {
        if let Some(factory) = &self.lane_factory {
            return self.call_factory(cost, || factory(seeds));
        }
        let controllers = seeds.iter().filter_map(|&seed| self.build_scalar(seed, cost));
        Ok(Box::new(PerLaneControllers::new(controllers.collect::<Result<_, _>>()?, cost)))
    }

    /// `None` if there is only a vectorized version.
    pub(crate) fn build_scalar(
        &self,
        seed: u64,
        cost: &Cost,
    ) -> Option<Result<Box<dyn Controller>, SimulationError>> {
        self.scalar_factory.as_ref().map(|factory| self.call_factory(cost, || factory(seed)))
    }

    fn call_factory<C>(
        &self,
        cost: &Cost,
        factory: impl FnOnce() -> Result<C, BoxedError>,
    ) -> Result<C, SimulationError> {
        let size_check =
            self.gains.iter().try_for_each(|gains| gains.check_size(cost.states(), cost.inputs()));
        (size_check.map_err(BoxedError::from).and_then(|()| factory()))
            .map_err(|cause| SimulationError::Controller { name: self.name.clone(), cause })
    }
}

/// Adapts scalar controllers, one for each lane, to [`LaneController`].
pub(crate) struct PerLaneControllers<C> {
    controllers: Vec<C>,
    state: Vec<f64>,
    input: Vec<f64>,
    next: Vec<f64>,
    forecast: Vec<f64>,
}

impl<C> PerLaneControllers<C> {
    pub fn new(controllers: Vec<C>, cost: &Cost) -> Self {
        let state = vec![0.0; cost.states()];
        Self {
            controllers,
            next: state.clone(),
            state,
            input: vec![0.0; cost.inputs()],
            forecast: Vec::new(),
        }
    }
}

/// Copies out one lane. Returns false if the run has diverged; its controller is then not called.
#[inline]
fn copy_lane(lanes: &[Lanes], lane: usize, values: &mut [f64]) -> bool {
    let mut is_bounded = true;
    for (value, lanes) in values.iter_mut().zip(lanes) {
        *value = lanes.0[lane];
        is_bounded &= value.abs() <= check::MAX_ENTRY;
    }
    is_bounded
}

impl<C: Controller> LaneController for PerLaneControllers<C> {
    fn act(&mut self, state: &[Lanes], input: &mut [Lanes]) {
        for (lane, controller) in self.controllers.iter_mut().enumerate() {
            if copy_lane(state, lane, &mut self.state) {
                controller.act(&self.state, &mut self.input);
                input.iter_mut().zip(&self.input).for_each(|(lanes, &value)| lanes.0[lane] = value);
            }
        }
    }

    fn observe(&mut self, state: &[Lanes], input: &[Lanes], next: &[Lanes]) {
        for (lane, controller) in self.controllers.iter_mut().enumerate() {
            if copy_lane(state, lane, &mut self.state)
                && copy_lane(input, lane, &mut self.input)
                && copy_lane(next, lane, &mut self.next)
            {
                controller.observe(&self.state, &self.input, &self.next);
            }
        }
    }

    fn observe_forecast(&mut self, forecast: &[Lanes]) {
        self.forecast.resize(forecast.len(), 0.0);
        for (lane, controller) in self.controllers.iter_mut().enumerate() {
            copy_lane(forecast, lane, &mut self.forecast);
            controller.observe_forecast(&self.forecast);
        }
    }

    fn end_episode(&mut self) -> bool {
        self.controllers.iter_mut().for_each(Controller::end_episode);
        true
    }

    fn model(&self, lane: usize) -> Option<&Plant> {
        self.controllers.get(lane)?.model()
    }

    fn gain(&self, lane: usize) -> Option<&lqr_core::Matrix> {
        self.controllers.get(lane)?.gain()
    }
}
