//! The schema of the stored form. Matrices are in column-major order, `z = (x, u, φ)`, and `φ` is
//! the constant 1 followed by the cosine and sine of two sinusoids.

/// Changes with the options or with `LEARNED_ARRAYS`, together with a migration of older versions.
pub(super) const VERSION: u32 = 1;

/// Changes with the name, length or meaning of any other array. It needs no migration.
pub(super) const CACHE_REVISION: u32 = 1;

/// The arrays of `learned`. One with no entries is omitted.
pub(super) const LEARNED_ARRAYS: &[&str] = &[
    // `(x_ref, u_ref)`; the last `z`, and whether its transition has yet to be observed.
    "target",
    "regressor",
    "is_transition_pending",
    // The number of transitions, and that number at the start of the episode.
    "estimator.steps",
    "episode_start",
    // The posterior mean of `[A B D]`, followed by its column covariance `S`.
    "estimator.posterior",
    // The noise has the covariance `level · covariance`, whose shape is that of `scatter / rows`.
    "noise.covariance",
    "noise.level",
    "noise.scatter",
    "noise.rows",
    // `Σ vvᵀ` for `v = (z, x')` over the first rows, their number, whether they are complete, and the
    // prior noise covariance.
    "initial.gram",
    "initial.rows",
    "initial.is_complete",
    "initial.prior_noise",
    // The recent and the largest mean square of each entry of `v`, over `level`.
    "scales.energies",
    "scales.peaks",
    // The number of jumps and of logged ones, and the step and kind of each logged one. The kinds are
    // everything, inputs, states, disturbances, return, and then each single input.
    "history.jump_count",
    "history.change_count",
    "history.change_steps",
    "history.change_kinds",
    // For each of eight regimes: its first step, duration, last step and final posterior.
    "regime.name",
    "regime.steps",
    "regime.end_step",
    "regime.posterior",
    // The weighted mean of past estimates of `[A B]`; for each column the sum of the weights, the
    // estimates' variance and their mean error variance; the drift's equivalent in jumps; the last step.
    "long_run.mean",
    "long_run.weights",
    "long_run.variances",
    "long_run.error_variances",
    "long_run.drift_count",
    "long_run.step",
    // The phase-locked loop of each sinusoid, in radians and steps, and the current `φ`.
    "sinusoid.is_tracked",
    "sinusoid.phase",
    "sinusoid.frequency",
    "sinusoid.covariance",
    "sinusoid.initial_variance",
    "sinusoid.age",
    "sinusoid.timeout_steps",
    "sinusoid.signals",
    "sinusoid.rotation",
    // Whether there is a plan, and its `P`.
    "plan.exists",
    "policy.cost_to_go",
    // The risk budget `C`, and its unit `J`.
    "budget.remaining",
    "budget.optimal_cost",
    // The last `ξ = (φ, x − x_ref)`, the recent mean of `ξξᵀ`, and the number of samples.
    "supervisor.sample",
    "supervisor.moment",
    "supervisor.sample_count",
    // The initial excitation: its steps, those of its fast part, the first stage costs' maximum, its
    // cost per step, and whether that still grows.
    "ramp.step_count",
    "ramp.fast_step_count",
    "ramp.reference_cost",
    "ramp.power",
    "ramp.is_growing",
    // The last forecasts with the index of the current one, and the next one; the discounted sums of
    // their regression on the disturbances, its coefficients, and the feedforward's cost budget.
    "forecast.history",
    "forecast.index",
    "forecast.next",
    "forecast.cross_sums",
    "forecast.forecast_squares",
    "forecast.disturbance_squares",
    "forecast.sample_count",
    "forecast.trust",
    "forecast.budget",
];
