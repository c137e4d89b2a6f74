//! The search over orders, noise models and integrators.

use super::candidate::Candidate;
use super::predictor::Predictor;
use super::score::select_candidate;
use super::sensitivity::Parameter;
use super::signals::Problem;
use super::structure::{Coupling, NoiseModel, Structure};
use super::subspace::Subspace;

/// The most plant states for one output.
pub const MAX_ORDER: usize = 10;
const MAX_NOISE_ORDER: usize = 2;
pub(super) const PILOT_ORDER: usize = 2;
/// The search stops after this many orders that lower the simulation error by less than
/// `MIN_IMPROVEMENT`.
const MAX_UNSUCCESSFUL_ORDERS: usize = 2;
const MIN_IMPROVEMENT: f64 = 0.03;
const MAX_PARAMETERS: usize = 80;
const SAMPLES_PER_PARAMETER: usize = 5;
/// A parameter within this many standard errors of zero is tried at zero.
pub(super) const SIGNIFICANCE_THRESHOLD: f64 = 3.0;

/// What a low-order fit found about the inputs.
#[derive(Debug, Clone)]
pub(super) struct Initialization {
    pub delays: Vec<f64>,
    pub couplings: Vec<Coupling>,
    pub time_constant: f64,
}

/// The best model of one order for each kind of noise.
#[derive(Default)]
struct Level {
    colored: Option<Candidate>,
    process: Option<Candidate>,
}

pub(super) struct Search<'a> {
    problem: &'a Problem<'a>,
    initialization: &'a Initialization,
    subspace: Option<Subspace>,
    level: Level,
    pub candidates: Vec<Candidate>,
}

impl<'a> Search<'a> {
    pub fn new(problem: &'a Problem, initialization: &'a Initialization) -> Self {
        let subspace = Subspace::new(problem, &initialization.delays);
        Self { problem, initialization, subspace, level: Level::default(), candidates: Vec::new() }
    }

    /// Fits `order`, from the subspace model and from the models of `order − 1`.
    pub fn add_order(&mut self, order: usize) {
        let (problem, Initialization { delays, couplings, time_constant }) =
            (self.problem, self.initialization);
        let output_count = problem.outputs.len();
        let fit = |noise, starts: &[Option<Predictor>]| {
            let structure = Structure {
                noise,
                is_integrating: vec![false; output_count],
                couplings: couplings.clone(),
            };
            Candidate::fit(problem, structure, starts.iter().flatten().cloned())
        };
        let get_predictor =
            |candidate: &Option<Candidate>| candidate.as_ref().map(|c| c.predictor().clone());
        let grow = |candidate: &Option<Candidate>| match order {
            1 => Some(Predictor::new_first_order(output_count, *time_constant, 0.1, delays)),
            _ => get_predictor(candidate).map(|predictor| predictor.add_plant_state(4.0)),
        };
        let subspace = self.subspace.as_ref().and_then(|subspace| subspace.build_predictor(order));
        let process = fit(NoiseModel::Process, &[subspace, grow(&self.level.process)]);

        let add_noise = |plant: Predictor| match &self.level.colored {
            Some(previous) => plant.with_noise_of(previous.predictor()),
            None => plant.with_first_order_noise(0.1, 0.3),
        };
        let starts =
            [grow(&self.level.colored).map(add_noise), get_predictor(&process).map(add_noise)];
        let mut colored = fit(NoiseModel::Colored, &starts);
        if let Some(first) = colored
            .as_ref()
            .filter(|c| order == PILOT_ORDER && c.predictor().layout.noise_order < MAX_NOISE_ORDER)
        {
            let second = fit(NoiseModel::Colored, &[Some(first.predictor().add_noise_state(0.5))]);
            colored = second.filter(|second| second.score.bic < first.score.bic).or(colored);
        }

        [&colored, &process]
            .into_iter()
            .flatten()
            .for_each(|candidate| self.add_candidate(candidate.clone()));
        self.level = Level { colored, process };
    }

    /// An unstable plant shows at a low order. A pole that turns unstable later fits the noise.
    fn add_candidate(&mut self, candidate: Candidate) {
        let is_low_order = |c: &Candidate| {
            c.predictor().layout.plant_state_count() <= PILOT_ORDER.max(self.problem.outputs.len())
        };
        let is_plant_unstable =
            self.candidates.iter().rfind(|c| is_low_order(c)).is_some_and(|c| c.score.is_unstable);
        if !candidate.score.is_unstable || is_low_order(&candidate) || is_plant_unstable {
            self.candidates.push(candidate);
        }
    }

    fn select(&self) -> Option<usize> {
        select_among(&self.candidates, self.problem)
    }

    /// Adds the simpler variants of the selected candidate, as long as one of them is selected.
    fn add_restrictions(&mut self) {
        // A higher order may have won only by imitating a drift.
        let order = self.select().map_or(0, |k| self.candidates[k].predictor().layout.order);
        let is_lower = |c: &&Candidate| {
            c.structure.noise == NoiseModel::Colored && c.predictor().layout.order + 1 == order
        };
        if let Some(lower) = self.candidates.iter().find(is_lower) {
            let structure = lower.structure.with_noise(NoiseModel::Drift);
            self.candidates.extend(Candidate::fit(
                self.problem,
                structure,
                [lower.predictor().clone()],
            ));
        }
        let mut visited = Vec::new();
        while let Some(index) = self.select().filter(|index| !visited.contains(index)) {
            visited.push(index);
            for (structure, start) in list_restrictions(&self.candidates[index], self.problem) {
                let layout = structure.restrict(&start).layout;
                let is_same =
                    |c: &Candidate| c.structure == structure && c.predictor().layout == layout;
                if !self.candidates.iter().any(is_same) {
                    Candidate::fit(self.problem, structure, [start])
                        .into_iter()
                        .for_each(|c| self.add_candidate(c));
                }
            }
        }
    }
}

pub(super) fn select_among(candidates: &[Candidate], problem: &Problem) -> Option<usize> {
    select_candidate(
        &candidates.iter().map(|candidate| candidate.score).collect::<Vec<_>>(),
        problem,
    )
}

/// Whether the samples determine a model of `order`, at an acceptable cost.
pub(super) fn is_order_identifiable(problem: &Problem, order: usize) -> bool {
    let (m, p) = (problem.inputs.len(), problem.outputs.len());
    let per_output = order * (m + 2 * p) + 1;
    p * per_output <= MAX_PARAMETERS
        && SAMPLES_PER_PARAMETER * per_output <= problem.min_sample_count()
}

/// Returns the candidates of all orders that were tried, or only those of `fixed_order`.
pub(super) fn search_models(
    problem: &Problem,
    initialization: &Initialization,
    (fixed_order, max_order): (Option<usize>, usize),
) -> Vec<Candidate> {
    let mut search = Search::new(problem, initialization);
    let (mut lowest_error, mut best_order) = (f64::INFINITY, 0);
    for order in 1..=fixed_order.unwrap_or(MAX_ORDER.min(max_order)) {
        let is_stalled = order > best_order + MAX_UNSUCCESSFUL_ORDERS;
        if fixed_order.is_none()
            && order > 1
            && (is_stalled || !is_order_identifiable(problem, order))
        {
            break;
        }
        search.add_order(order);
        let Some(selected) = search.select().map(|k| &search.candidates[k]) else { continue };
        let error = selected.score.log_simulation_error / problem.outputs.len() as f64;
        if error < lowest_error - MIN_IMPROVEMENT || selected.score.is_unstable {
            (lowest_error, best_order) = (error, selected.predictor().layout.order);
        }
    }
    search
        .candidates
        .retain(|c| fixed_order.is_none_or(|order| c.predictor().layout.order == order));
    search.add_restrictions();
    search.candidates
}

/// Returns the variants of `candidate` that have one insignificant parameter at zero, or another
/// separate noise model.
fn list_restrictions(candidate: &Candidate, problem: &Problem) -> Vec<(Structure, Predictor)> {
    let (structure, predictor) = (&candidate.structure, candidate.predictor());
    let layout = predictor.layout;
    let insignificant: Vec<Parameter> = (candidate.compute_standard_errors(problem).into_iter())
        .filter(|&(parameter, error)| {
            predictor.get_parameter(parameter).abs() < SIGNIFICANCE_THRESHOLD * error
        })
        .map(|pair| pair.0)
        .collect();
    let is_insignificant =
        |state, column| insignificant.contains(&Parameter::Coefficient { state, column });
    let mut variants = Vec::new();

    let mut undelayed = structure.clone();
    for input in 0..layout.input_count {
        let lacks_feedthrough =
            |output| insignificant.contains(&Parameter::Feedthrough { output, input });
        if insignificant.contains(&Parameter::Delay(input))
            || (0..layout.output_count).all(lacks_feedthrough)
        {
            undelayed.couplings[input] = Coupling::Immediate;
        }
    }
    variants.push((undelayed, predictor.clone()));

    for l in 0..layout.output_count {
        if (0..layout.output_count).all(|i| {
            is_insignificant(layout.plant_state(i, layout.order - 1), layout.plant_column(l))
        }) {
            let mut integrating = structure.clone();
            integrating.is_integrating[l] = true;
            if structure.noise == NoiseModel::Process {
                let separate = integrating.with_noise(NoiseModel::Colored);
                variants.push((separate, predictor.with_first_order_noise(0.05, 0.05)));
            }
            variants.push((integrating, predictor.clone()));
        }
    }
    variants.retain(|variant| variant.0 != *structure);

    if structure.noise == NoiseModel::Colored {
        variants.push((structure.with_noise(NoiseModel::Drift), predictor.clone()));
    }
    if layout.noise_order != 1 {
        variants.push((
            structure.with_noise(NoiseModel::Colored),
            predictor.with_first_order_noise(0.05, 0.05),
        ));
    }
    if structure.noise != NoiseModel::White {
        variants.push((structure.with_noise(NoiseModel::White), predictor.clone()));
    }
    variants
}
