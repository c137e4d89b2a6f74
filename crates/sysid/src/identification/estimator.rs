//! The steps from samples to the selected model of each group of outputs.

use std::ops::Range;

use serde::Serialize;

use super::Options;
use super::block::Block;
use super::candidate::Candidate;
use super::covariance::build_perturbations;
use super::dataset::Samples;
use super::feedback::FeedthroughRule;
use super::initialization::find_initialization;
use super::outliers::{Outlier, remove_spikes};
use super::refine::Estimate;
use super::score::{Score, select_candidate};
use super::search::{Initialization, is_order_identifiable, search_models, select_among};
use super::signals::{Problem, SignalStatistics, Signals};
use super::structure::{Coupling, NoiseModel};
use crate::lagged::IdentifyError;

/// The search over structures uses at most this many values, and the minimum of rows.
const SEARCH_VALUES: usize = 40_000;
const MIN_SEARCH_ROWS: usize = 4000;
/// It uses more if a step response takes longer than this fraction of them to settle.
const MAX_SETTLING_FRACTION: f64 = 0.25;
const MAX_SCREENINGS: usize = 2;
/// Shared states are tried up to this many for each output.
const MAX_SHARED_ORDER: usize = 2;
/// The iterations and the tolerance of the selected model's last refinement.
const FINAL_LIMITS: (usize, f64) = (25, 0.05);
/// The choice of a structure adds to a gain's variance this multiple of the candidates' weighted
/// spread, with weights that decay at this rate in the BIC. Both are calibrated by simulation:
/// posterior weights would ignore the bias of omitted, barely significant terms.
const ALTERNATIVE_SCALE: f64 = 2.0;
const ALTERNATIVE_DECAY: f64 = 0.05;

/// A model that was fitted and compared.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct CandidateSummary {
    /// The indices of the outputs that share its states.
    pub outputs: Vec<usize>,
    /// The number of plant states, without delay lines.
    pub order: usize,
    /// The kind of noise model.
    pub noise: NoiseModel,
    /// The number of states of the noise model for each output.
    pub noise_order: usize,
    /// Whether an output integrates.
    pub is_integrating: bool,
    /// Whether it has feedthrough.
    pub has_feedthrough: bool,
    /// Whether a pole is outside the unit circle.
    pub is_unstable: bool,
    /// Whether it was rejected for a slow mode that the inputs do not drive.
    pub has_spurious_mode: bool,
    /// The delay of each input, in samples.
    pub delays: Vec<f64>,
    /// The number of estimated parameters.
    pub parameter_count: usize,
    /// The Bayesian information criterion, for standardized outputs. Lower is better.
    pub bic: f64,
    /// The simulation error over the outputs' standard deviation; their geometric mean.
    pub simulation_error: f64,
    /// Whether it is part of the returned model.
    pub is_selected: bool,
}

/// The candidates for one group of outputs.
struct Group {
    outputs: Range<usize>,
    candidates: Vec<Candidate>,
    selected: usize,
}

pub(super) struct Selection {
    pub blocks: Vec<Block>,
    pub candidates: Vec<CandidateSummary>,
    /// With the segments that the blocks' initial states belong to.
    pub signals: Signals,
}

impl Selection {
    /// The mean logarithm of the gains' standard errors, over the inputs that are in the model.
    fn measure_uncertainty(&self) -> f64 {
        let inputs = 0..self.signals.inputs.len();
        let channels = self
            .blocks
            .iter()
            .flat_map(|block| inputs.clone().flat_map(|j| block.summarize_channels(j, 2)));
        let errors =
            channels.map(|channel| channel.gain.standard_error).filter(|&error| error != 0.0);
        SignalStatistics::new(&errors.map(|error| error.min(f64::MAX).ln()).collect::<Vec<_>>())
            .mean
    }
}

/// Fits the best model to `samples`. Spikes that the residuals reveal are removed from `samples` and
/// appended to `outliers`.
///
/// Frequent gaps in the inputs can be interpolated, which adds noise, or each start a recording,
/// which loses the state. The latter fit is kept if it has the more precise gains, and uses at least
/// half as many samples.
pub(super) fn select_model(
    samples: &mut Samples,
    statistics: &[SignalStatistics],
    settings: (&Options, &[FeedthroughRule]),
    outliers: &mut Vec<Outlier>,
) -> Result<Selection, IdentifyError> {
    let (mut split, mut split_outliers) = (samples.split_at_input_gaps(), outliers.clone());
    let bridged = fit_best_structure(samples, statistics, settings, outliers)?;
    if bridged.signals.has_bridged_gap(samples)
        && let Ok(selection) =
            fit_best_structure(&mut split, statistics, settings, &mut split_outliers)
        && 2 * selection.signals.count_min_samples() >= bridged.signals.count_min_samples()
        && selection.measure_uncertainty() < bridged.measure_uncertainty()
    {
        (*samples, *outliers) = (split, split_outliers);
        return Ok(selection);
    }
    Ok(bridged)
}

/// Selects the structure on a part of `samples`, and fits it to all.
fn fit_best_structure(
    samples: &mut Samples,
    statistics: &[SignalStatistics],
    (options, rules): (&Options, &[FeedthroughRule]),
    outliers: &mut Vec<Outlier>,
) -> Result<Selection, IdentifyError> {
    let mut max_rows = (SEARCH_VALUES / statistics.len()).max(MIN_SEARCH_ROWS);
    let (mut screening_count, mut max_order) = (0, usize::MAX);
    loop {
        let subset = Signals::new(&Samples::collect(samples, max_rows)?, statistics);
        let too_short = |signals: &Signals| IdentifyError::TooShort {
            actual: signals.count_min_samples(),
            required: signals.count_required_samples(),
        };
        if subset.count_min_samples() < subset.count_required_samples() {
            return Err(too_short(&subset));
        }
        let pilots =
            (0..subset.outputs.len()).map(|output| find_initialization(&subset, output, rules));
        let (initializations, pilots): (Vec<_>, Vec<_>) =
            pilots.collect::<Option<_>>().ok_or_else(|| too_short(&subset))?;
        // Large spikes distort the first pilot models, and hide smaller ones.
        if screening_count < MAX_SCREENINGS {
            screening_count += 1;
            let spikes =
                remove_spikes(samples, statistics, pilots.iter().map(Candidate::predictor));
            outliers.extend(&spikes);
            if !spikes.is_empty() {
                continue;
            }
        }
        let groups = search_groups(&subset, &initializations, (options.order, max_order))
            .ok_or_else(|| too_short(&subset))?;
        let selection = finish_selection(groups, Signals::new(samples, statistics));
        let settling_time =
            selection.blocks.iter().map(Block::estimate_settling_time).max().unwrap_or(0);
        if max_rows >= samples.row_count()
            || (settling_time as f64) < MAX_SETTLING_FRACTION * max_rows as f64
        {
            return Ok(selection);
        }
        (max_rows, max_order) = (samples.row_count(), 2);
    }
}

/// Searches a model for each output, and one with states that all share. Returns the groups, and
/// the range of those that are selected.
fn search_groups(
    signals: &Signals,
    initializations: &[Initialization],
    orders: (Option<usize>, usize),
) -> Option<(Vec<Group>, Range<usize>)> {
    let p = signals.outputs.len();
    let segments = signals.trim_segments(initializations.iter().flat_map(|start| &start.delays));
    let search = |outputs: Range<usize>, initialization: &Initialization, orders| {
        let problem = Problem::new(signals, outputs.clone(), segments.clone());
        let candidates = search_models(&problem, initialization, orders);
        Some(Group { outputs, selected: select_among(&candidates, &problem)?, candidates })
    };
    let mut groups: Vec<Group> =
        (0..p).map(|i| search(i..i + 1, &initializations[i], orders)).collect::<Option<_>>()?;
    let problem = Problem::new(signals, 0..p, segments.clone());
    if p == 1 || orders.0.is_some() || !is_order_identifiable(&problem, 1) {
        return Some((groups, 0..p));
    }
    let mut initialization = initializations[0].clone();
    for j in 0..signals.inputs.len() {
        let separate = || groups.iter().map(|group| &group.candidates[group.selected]);
        initialization.delays[j] =
            separate().map(|c| c.predictor().delays[j]).fold(f64::INFINITY, f64::min);
        initialization.couplings[j] =
            separate().map(|c| c.structure.couplings[j]).min().unwrap_or(Coupling::Excluded);
    }
    let get_score = |group: &Group| group.candidates[group.selected].score;
    let separate_score =
        groups.iter().map(get_score).fold(Score::default(), |sum, score| sum + score);
    groups.extend(search(0..p, &initialization, (None, MAX_SHARED_ORDER)));
    let scores: Vec<Score> =
        [separate_score].into_iter().chain(groups.get(p).map(get_score)).collect();
    Some((groups, if select_candidate(&scores, &problem) == Some(1) { p..p + 1 } else { 0..p }))
}

/// Refines the selected candidates on all `signals`, and estimates their uncertainty.
fn finish_selection(
    (groups, selected): (Vec<Group>, Range<usize>),
    mut signals: Signals,
) -> Selection {
    let list_selected =
        || groups[selected.clone()].iter().map(|group| (group, &group.candidates[group.selected]));
    signals.segments =
        signals.trim_segments(list_selected().flat_map(|(_, best)| &best.predictor().delays));
    let build_block = |(group, best): (&Group, &Candidate)| {
        let problem = signals.select_outputs(group.outputs.clone());
        let initial = Estimate::fit_initial_states(best.predictor().clone(), &problem);
        let mut candidate = Candidate { estimate: initial.clone(), ..best.clone() };
        best.structure.refine(&mut candidate.estimate, &problem, FINAL_LIMITS);
        if best.score.is_admissible() && !Score::new(&candidate, &problem).is_admissible() {
            candidate.estimate = initial;
        }
        Block {
            first_output: group.outputs.start,
            perturbations: build_perturbations(&candidate, &problem),
            alternatives: weigh_alternatives(group),
            structure: candidate.structure,
            estimate: candidate.estimate,
        }
    };
    let blocks = list_selected().map(build_block).collect();
    let mut candidates = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        let summarize = |(k, candidate)| {
            summarize_candidate(candidate, group, selected.contains(&index) && k == group.selected)
        };
        candidates.extend(group.candidates.iter().enumerate().map(summarize));
    }
    Selection { blocks, candidates, signals }
}

/// Returns a weight and the difference of the gains for each comparable candidate of the group.
fn weigh_alternatives(group: &Group) -> Vec<(f64, lqr_core::Matrix)> {
    let best = &group.candidates[group.selected];
    let is_comparable = |c: &&Candidate| {
        c.structure.is_integrating == best.structure.is_integrating
            && c.score.is_admissible() == best.score.is_admissible()
    };
    let comparable = || group.candidates.iter().filter(is_comparable);
    let weigh = |c: &Candidate| (ALTERNATIVE_DECAY * (best.score.bic - c.score.bic).min(0.0)).exp();
    let total: f64 = comparable().map(weigh).sum();
    let compute_gains = |c: &Candidate| c.predictor().compute_gains(&c.structure.is_integrating);
    let compare = |c: &Candidate| {
        (ALTERNATIVE_SCALE * weigh(c) / total, &compute_gains(c) - &compute_gains(best))
    };
    comparable().map(compare).filter(|pair| pair.0 > 0.01).collect()
}

fn summarize_candidate(
    candidate: &Candidate,
    group: &Group,
    is_selected: bool,
) -> CandidateSummary {
    let (predictor, score) = (candidate.predictor(), candidate.score);
    CandidateSummary {
        outputs: group.outputs.clone().collect(),
        order: predictor.layout.plant_state_count(),
        noise: candidate.structure.noise,
        noise_order: predictor.layout.noise_order,
        is_integrating: candidate.structure.is_integrating.contains(&true),
        has_feedthrough: candidate.structure.couplings.contains(&Coupling::Feedthrough),
        is_unstable: score.is_unstable,
        has_spurious_mode: score.has_spurious_mode,
        delays: predictor.delays.clone(),
        parameter_count: score.parameter_count,
        bic: score.bic,
        simulation_error: (score.log_simulation_error / group.outputs.len() as f64).exp(),
        is_selected,
    }
}
