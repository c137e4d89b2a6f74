//! Version 1 of the stored controller, which release `aa68a23` wrote. Serialized names, types and order
//! are the format, and must not change.

#![expect(dead_code, reason = "a format that is not self-describing needs every field")]

use lqr_core::{Matrix, ProblemError};
use serde::Deserialize;

use super::{Equation, Model, OutputSnapshot, State};

/// The roots of the noise polynomials that [`Structure::filter`] indexes.
const NOISE_ROOTS: [[f64; 3]; 7] = [
    [0.0, 0.0, 0.0],
    [0.6, 0.0, 0.0],
    [0.9, 0.0, 0.0],
    [0.9, 0.5, 0.0],
    [0.95, 0.8, 0.0],
    [0.9, 0.6, 0.6],
    [0.97, 0.85, 0.85],
];
/// Version 1 has no record of its excitation, which is taken to be this fraction of each range.
const EXCITATION: f64 = 1.0;
/// Version 1 added this fraction of [`ModelSet::large_moves`] to each noise variance.
const NOISE_FLOOR: f64 = 1e-4;
const MAX_DEAD_TIME: usize = 32;

#[derive(Deserialize)]
pub(super) struct Settings {
    output_weight: Matrix,
    input_weight: Matrix,
    move_weight: Matrix,
    inputs: Vec<[f64; 2]>,
    #[serde(rename = "faces")]
    input_constraints: Vec<(Vec<f64>, f64)>,
    moves: Vec<[f64; 2]>,
    outputs: Vec<[f64; 2]>,
}

#[derive(Deserialize)]
pub(super) struct ControllerState {
    forecaster: Forecaster,
    probe: Excitation,
    #[serde(rename = "stall")]
    stall_detector: StallDetector,
    #[serde(rename = "reach")]
    trust_regions: Vec<TrustRegion>,
    input: Vec<f64>,
    earlier_input: Vec<f64>,
    probing: Vec<f64>,
    outputs: Vec<f64>,
    targets: Vec<f64>,
    has_outputs: bool,
    has_targets: bool,
    #[serde(rename = "missed")]
    missing_counts: Vec<u64>,
    #[serde(rename = "was_wild")]
    was_outlier: bool,
    tolerance: f64,
    steps: u64,
}

#[derive(Deserialize)]
struct Forecaster {
    history: History,
    #[serde(rename = "panels")]
    model_sets: Vec<ModelSet>,
    #[serde(rename = "opening")]
    initial_batch: InitialBatch,
    #[serde(rename = "is_opening")]
    is_in_initial_batch: bool,
}

#[derive(Deserialize)]
struct History {
    inputs: usize,
    outputs: usize,
    lags: Vec<[f64; 32]>,
}

/// The candidate models of one output. `best_index` indexes the most probable.
#[derive(Deserialize)]
struct ModelSet {
    candidates: Vec<Candidate>,
    #[serde(rename = "leader")]
    best_index: usize,
    large_moves: f64,
    activity: f64,
    alarm: f64,
    travel: f64,
    quiet_steps: u32,
    signal: f64,
}

/// `coefficients` has the lags of each output, then those of each input, then three of a load.
#[derive(Deserialize)]
struct Candidate {
    structure: Structure,
    coefficients: Vec<f64>,
    covariance: Vec<Vec<f64>>,
    prior: Vec<f64>,
    is_loaded: bool,
    noise: f64,
    noise_steps: f64,
    #[serde(rename = "surprises")]
    innovation_ratio: f64,
    score: f64,
}

#[derive(Deserialize)]
struct Structure {
    filter: usize,
    inputs: usize,
    outputs: usize,
    output_lags: usize,
    input_lags: usize,
    dead_time: usize,
    #[serde(rename = "is_agile")]
    has_fast_forgetting: bool,
}

#[derive(Deserialize)]
struct InitialBatch {
    rows: Vec<f64>,
    steps: usize,
    squares: Vec<f64>,
}

#[derive(Deserialize)]
struct Excitation {
    steps: u64,
    ended_at: u64,
    hold: f64,
    #[serde(rename = "is_unanswered")]
    is_timed_out: bool,
    channels: Vec<Channel>,
}

#[derive(Deserialize)]
struct Channel {
    #[serde(rename = "centre")]
    center: f64,
    amplitude: f64,
    sign: f64,
    pulses: u64,
    length: u64,
    #[serde(rename = "left")]
    remaining_samples: u64,
}

#[derive(Deserialize)]
struct StallDetector {
    bias: Vec<f64>,
    reference: f64,
    #[serde(rename = "waited")]
    stall_count: f64,
    #[serde(rename = "patience")]
    timeout_steps: f64,
    signal: f64,
    #[serde(rename = "nudge")]
    test_step: Option<TestStep>,
}

#[derive(Deserialize)]
struct TestStep {
    input: usize,
    size: f64,
}

#[derive(Deserialize)]
struct TrustRegion {
    #[serde(rename = "centre")]
    center: f64,
    radius: f64,
    growth: f64,
    mean: f64,
    extreme: f64,
    direction: f64,
    age: u64,
    swings: u64,
}

/// Keeps the settings, the input and each output's most probable model.
pub(super) fn migrate(
    old: Settings,
    state: ControllerState,
) -> Result<OutputSnapshot, ProblemError> {
    let settings = super::Settings {
        input_weight: old.input_weight,
        move_weight: old.move_weight,
        input_constraints: old.input_constraints,
        move_limits: old.moves,
        output_limits: old.outputs,
        ..super::Settings::new(old.output_weight, old.inputs)
    };
    settings.validate()?;
    let ((m, p), mut model) = (settings.size(), None);
    if !state.forecaster.is_in_initial_batch {
        let equations =
            state.forecaster.model_sets.iter().map(|models| convert_model_set(models, m, p));
        let cause = "has a model that does not fit its settings";
        let equations = equations.collect::<Option<Vec<_>>>().filter(|list| list.len() == p);
        model = Some(Model {
            equations: equations.ok_or(ProblemError::Invalid { name: "memory", cause })?,
            excitation: (0..m).map(|j| EXCITATION * settings.get_span(j)).collect(),
        });
    }
    OutputSnapshot::new(
        settings,
        State { input: state.input, mean_input: None, input_limits: None, model },
    )
}

fn convert_model_set(
    models: &ModelSet,
    input_count: usize,
    output_count: usize,
) -> Option<Equation> {
    let Candidate { structure, coefficients, noise, .. } =
        models.candidates.get(models.best_index)?;
    let [a, b, c] = *NOISE_ROOTS.get(structure.filter)?;
    let (mut remaining, mut lists) = (coefficients.as_slice(), Vec::new());
    for signal in 0..output_count + input_count {
        let (dead_time, count) = if signal < output_count {
            (0, structure.output_lags)
        } else {
            (structure.dead_time.min(MAX_DEAD_TIME), structure.input_lags)
        };
        lists.push([&vec![0.0; dead_time], remaining.split_off(..count)?].concat());
    }
    Some(Equation {
        coefficients: lists,
        gain_curve: None,
        noise_coefficients: vec![-(a + b + c), a * b + b * c + c * a, -a * b * c],
        noise_deviation: (noise + NOISE_FLOOR * models.large_moves).sqrt(),
    })
}
