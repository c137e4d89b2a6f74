//! The simulator: time-varying plants, noise, the closed loop, regret and its statistics.
//!
//! No controller's crate depends on this one, so none can see the true plant.
//!
//! ```
//! use bench_suite::{Contender, Scenario, compare};
//! use bench_suite::lqr_core::{Cost, GainSchedule, Plant};
//!
//! let scenario = Scenario::new(Plant::new([[0.9]], [[1.0]])?, Cost::identity(1, 1), 1000)?;
//! let contenders = [
//!     Contender::fixed_gain(GainSchedule::constant([[0.0]])?).named("open loop"),
//!     Contender::fixed_gain(GainSchedule::constant([[0.5]])?).named("nearly optimal"),
//! ];
//! let comparison = compare(&scenario, &contenders, 64, 1)?;
//! assert!(comparison.rows[1].regret.mean < 0.01 * comparison.rows[0].regret.mean);
//! println!("{comparison}");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod comparator;
mod comparison;
mod contender;
mod episodes;
mod error;
mod extrapolation;
mod forecast;
mod hard_instances;
mod noise;
mod optimal_policy;
mod parameter_search;
mod physical_models;
mod physical_plants;
mod plant_family;
mod plant_path;
mod random_plants;
mod random_problems;
mod run_statistic;
pub mod runner;
mod scenario;
mod simulation;
mod statistics;

/// The plants, costs and traits in this crate's signatures.
pub use lqr_core;

pub use comparison::{Comparison, Summary, compare, derive_tuning_seed, tune};
pub use contender::Contender;
pub use episodes::Episode;
pub use error::SimulationError;
pub use forecast::Forecast;
pub use hard_instances::HardInstance;
pub use noise::{Noise, Sinusoid};
pub use parameter_search::{SearchParameter, SearchResult, SearchSteps, search_parameters};
pub use physical_plants::{Machine, Physical};
pub use plant_family::PlantFamily;
pub use plant_path::{Instance, Interpolation, PlantPath};
pub use random_plants::{Wandering, random_plant};
pub use random_problems::{PlantClass, RandomProblem, VariationPattern};
pub use run_statistic::RunStatistic;
pub use scenario::{Benchmarks, Priming, Scenario, Scoring};
pub use simulation::{BatchController, ModelSnapshot, Outcome, RunBatch, simulate, simulate_batch};
pub use statistics::{Estimate, fit_exponent, quantile};
