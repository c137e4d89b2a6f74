//! Dead times and feedthrough terms, from low-order pilot fits.

use super::candidate::Candidate;
use super::delay::{ScanModel, compute_delay_penalty, scan_delays};
use super::feedback::FeedthroughRule;
use super::search::{Initialization, PILOT_ORDER, SIGNIFICANCE_THRESHOLD, Search, select_among};
use super::sensitivity::Parameter;
use super::signals::{Problem, Signals};
use super::structure::Coupling;

/// The decrease of the BIC, and its part per sample, that a dead time must bring.
const DELAY_PENALTY: (f64, f64) = (10.0, 0.01);

/// Fits low orders from each proposal for the dead times, and keeps the best. Returns that model
/// too.
pub(super) fn find_initialization(
    signals: &Signals,
    output: usize,
    rules: &[FeedthroughRule],
) -> Option<(Initialization, Candidate)> {
    let untrimmed = signals.select_outputs(output..output + 1);
    let scans = [ScanModel::FirstOrder, ScanModel::Autoregressive]
        .map(|model| scan_delays(&untrimmed, model));
    let mut proposals: Vec<Vec<usize>> = vec![vec![0; rules.len()]];
    for scan in &scans {
        // The minimization moves a dead time by a few samples on its own.
        let is_near = |other: &Vec<usize>| {
            other.iter().zip(&scan.delays).all(|(&a, &b)| a.abs_diff(b) <= 1 + a.min(b) / 20)
        };
        if !proposals.iter().any(is_near) {
            proposals.push(scan.delays.clone());
        }
    }
    let max_delay = proposals.iter().flatten().copied().max().unwrap_or(0) as f64;
    let problem = Problem::new(signals, output..output + 1, signals.trim_segments([&max_delay]));
    let couplings: Vec<_> = (signals.inputs.iter())
        .map(|input| {
            if input.iter().all(|&u| u == input[0]) {
                Coupling::Excluded
            } else {
                Coupling::Delayed
            }
        })
        .collect();
    let mut initialization =
        Initialization { delays: Vec::new(), couplings, time_constant: scans[0].time_constant };
    let mut candidates = Vec::new();
    for proposal in proposals {
        // Between two samples, the gradient sees both.
        initialization.delays =
            proposal.iter().map(|&delay| (delay as f64 - 0.5).max(0.0)).collect();
        let mut search = Search::new(&problem, &initialization);
        (1..=PILOT_ORDER).for_each(|order| search.add_order(order));
        candidates.append(&mut search.candidates);
    }
    let mut selected = candidates.swap_remove(select_among(&candidates, &problem)?);
    let penalty = DELAY_PENALTY.0 + DELAY_PENALTY.1 * problem.min_sample_count() as f64;
    for j in (0..rules.len()).filter(|&j| initialization.couplings[j] == Coupling::Delayed) {
        let mut structure = selected.structure.clone();
        structure.couplings[j] = Coupling::Immediate;
        let delay = selected.predictor().delays[j];
        if delay == 0.0 {
            selected.structure = structure;
        } else if let Some(undelayed) =
            Candidate::fit(&problem, structure, [selected.predictor().clone()])
            && undelayed.score.bic
                < selected.score.bic + penalty + 2.0 * compute_delay_penalty(delay)
        {
            selected = undelayed;
        }
    }
    initialization.delays.clone_from(&selected.predictor().delays);
    let selected = add_feedthrough(&selected, &problem, rules).unwrap_or(selected);
    initialization.couplings.clone_from(&selected.structure.couplings);
    Some((initialization, selected))
}

/// Returns `causal` with the feedthrough terms that are significant and that `rules` admit.
fn add_feedthrough(
    causal: &Candidate,
    problem: &Problem,
    rules: &[FeedthroughRule],
) -> Option<Candidate> {
    let mut structure = causal.structure.clone();
    for (j, coupling) in structure.couplings.iter_mut().enumerate() {
        if *coupling != Coupling::Excluded
            && causal.predictor().delays[j] < 1.0
            && rules[j] != FeedthroughRule::Never
        {
            *coupling = Coupling::Feedthrough;
        }
    }
    if structure == causal.structure {
        return None;
    }
    let direct = Candidate::fit(problem, structure.clone(), [causal.predictor().clone()])?;
    for (parameter, error) in direct.compute_standard_errors(problem) {
        let Parameter::Feedthrough { input, .. } = parameter else { continue };
        let value = direct.predictor().get_parameter(parameter);
        let response =
            causal.predictor().simulate_step(input, problem.max_segment_length() / 4 + 2);
        let peak =
            response[0].iter().copied().max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap_or(0.0);
        let is_admitted = rules[input] == FeedthroughRule::Always || value * peak > 0.0;
        if !(is_admitted && value.abs() > SIGNIFICANCE_THRESHOLD * error) {
            structure.couplings[input] = causal.structure.couplings[input];
        }
    }
    if structure == direct.structure {
        return Some(direct);
    }
    (structure != causal.structure)
        .then(|| Candidate::fit(problem, structure, [causal.predictor().clone()]))?
}
