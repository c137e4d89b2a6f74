//! How far the controller departs from a given gain, and how much it may excite the plant.

use nonstat::StateVisitor;

use super::assessment::Assessment;

/// The initial budget, in optimal costs of a step. Each step adds `INITIAL_REFILL`, and `REFILL` once
/// `AMORTIZATION_STEPS` steps have amortized the initial budget.
const INITIAL_BUDGET: f64 = 60.0;
const INITIAL_REFILL: f64 = 0.01;
const REFILL: f64 = 0.03;
const AMORTIZATION_STEPS: u64 = 4000;
/// The budget is consumed over no fewer steps than this, and at no more than `MAX_CONSUMPTION` per step.
const MIN_CONSUMPTION_STEPS: f64 = 100.0;
const MAX_CONSUMPTION: f64 = 0.35;
/// A step adds at most this, since a predicted saving that exceeds `J` may mean that `J` is too low.
const MAX_RATE: f64 = 1.0;
/// This surplus covers the transient of an unstable plan, so the risk of one is then ignored.
const SUFFICIENT_SURPLUS: f64 = 1000.0;
/// The multiples of `N` and of `e` that are subtracted from the predicted saving.
const LOSS_MARGIN: f64 = 1.2;
const EFFECT_MARGIN: f64 = 0.5;
/// The saving must exceed `z = √ln(N / (FALSE_DEPARTURE_COST · J))` standard deviations, so the
/// evidence required grows with the cost `N` of a false departure.
const FALSE_DEPARTURE_COST: f64 = 0.01;
/// The stationary saving counts up to this multiple of the saving at the recent states.
const MAX_STATIONARY_RATIO: f64 = 10.0;

/// The cost that may still be incurred above the gain's, in optimal costs of a step. Supported savings
/// add to it; probes and unsupported departures subtract from it.
#[derive(Debug, Clone)]
pub(super) struct RiskBudget {
    remaining: f64,
    /// The change of `remaining` per step under the current plan, without the refill.
    rate: f64,
}

/// A departure from the gain. Costs are per step.
#[derive(Debug, Clone, Copy)]
pub(super) struct Departure {
    /// `α`: the fraction of the way from the gain's input to the plan's.
    pub plan_weight: f64,
    /// A lower estimate of what it saves, which can be negative.
    pub supported_saving: f64,
}

fn get_refill(episode_step: u64) -> f64 {
    if episode_step < AMORTIZATION_STEPS { INITIAL_REFILL } else { REFILL }
}

impl RiskBudget {
    pub fn new() -> Self {
        Self { remaining: INITIAL_BUDGET, rate: 0.0 }
    }

    fn compute_surplus(&self) -> f64 {
        (self.remaining - INITIAL_BUDGET).max(0.0)
    }

    /// Whether past savings cover any loss that the plan is likely to cause.
    pub fn is_sufficient(&self) -> bool {
        self.compute_surplus() >= SUFFICIENT_SURPLUS
    }

    /// The largest `α ≤ 1` whose loss the refill and the surplus cover.
    ///
    /// It has two bounds on the loss: `−α(2s − α)D` from the data, and `α²N` whatever they show. The
    /// `validity` `1 − κ²` divides the first-order terms, since the cost has a pole at instability.
    pub fn choose_departure(&self, assessment: &Assessment, episode_step: u64) -> Departure {
        let &Assessment { saving, saving_bias, loss, optimal_cost, .. } = assessment;
        let surplus = self.compute_surplus();
        let uncovered_fraction = (1.0 - surplus / SUFFICIENT_SURPLUS).max(0.0);
        let validity = 1.0 - (uncovered_fraction.powi(2) * assessment.instability_risk).min(1.0);
        let loss_ratio = loss / (validity * FALSE_DEPARTURE_COST * optimal_cost);
        let error = LOSS_MARGIN * loss
            + 0.5 * (saving_bias + loss_ratio.ln().max(0.0).sqrt() * assessment.saving_deviation);
        let support =
            (1.0 - error / (validity * saving) - EFFECT_MARGIN * assessment.effect_error).max(0.0);
        let max_loss = loss / validity + 0.5 * saving_bias;

        let consumption =
            (surplus / MIN_CONSUMPTION_STEPS).min(MAX_CONSUMPTION) + get_refill(episode_step);
        let allowance = consumption * optimal_cost;
        let supported_weight = support + (support * support + validity * allowance / saving).sqrt();
        let weight = supported_weight.max((allowance / max_loss).sqrt());
        let weight = if validity > 0.0 && weight > 0.0 { weight.min(1.0) } else { 0.0 };
        let ratio = (assessment.stationary_saving / saving).min(MAX_STATIONARY_RATIO);
        let current_saving =
            (weight * (2.0 * support - weight) * saving).max(-weight * weight * max_loss);
        let supported_saving = match ratio < 1.0 {
            true => current_saving.min(ratio * current_saving),
            false => current_saving + (ratio - 1.0) * weight * weight * support * saving,
        };
        Departure { plan_weight: weight, supported_saving }
    }

    /// The largest cost of a probe per step.
    pub fn compute_probe_allowance(&self, departure: Departure, optimal_cost: f64) -> f64 {
        let consumption = (self.remaining / MIN_CONSUMPTION_STEPS).clamp(0.0, MAX_CONSUMPTION);
        consumption * optimal_cost + departure.supported_saving.max(0.0)
    }

    pub fn update_rate(&mut self, departure: Departure, probe_cost: f64, optimal_cost: f64) {
        let rate = (departure.supported_saving - probe_cost) / optimal_cost;
        self.rate = if rate.is_finite() { rate.min(MAX_RATE) } else { 0.0 };
    }

    /// Converts past savings and costs to a new optimal cost, so that they keep their absolute
    /// value. Otherwise a period without noise, whose optimal cost vanishes, winds up the budget.
    /// A deficit is limited, since one that an early model has overstated would end all learning.
    pub fn convert_unit(&mut self, previous_optimal_cost: f64, optimal_cost: f64) {
        let ratio = previous_optimal_cost / optimal_cost;
        let remaining = INITIAL_BUDGET + (self.remaining - INITIAL_BUDGET) * ratio;
        if ratio > 0.0 && remaining.is_finite() {
            self.remaining = remaining.max(-INITIAL_BUDGET);
        }
    }

    pub fn record_step(&mut self, episode_step: u64) {
        self.remaining += self.rate + get_refill(episode_step);
    }

    pub fn visit_state(&mut self, visitor: &mut dyn StateVisitor) {
        visitor.visit_number("budget.remaining", &mut self.remaining);
        visitor.visit_number("budget.rate", &mut self.rate);
    }
}
