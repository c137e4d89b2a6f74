//! The versioned form in which serde stores an [`Adaptive`].
//!
//! It holds the options, what the controller has learned, and a cache. The first two are the schema
//! of a version, which every later release reads. The cache holds the internal state that makes a
//! resumed controller give identical inputs; a release with another `CACHE_REVISION` recomputes it.

mod options;
mod schema;

use std::collections::BTreeMap;

use nonstat::StateVisitor;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Adaptive;
use options::StoredOptions;
use schema::{CACHE_REVISION, LEARNED_ARRAYS, VERSION};

/// Named arrays of 64-bit integers, in which a number is its IEEE 754 bit pattern.
type Arrays = BTreeMap<String, Vec<u64>>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    #[serde(deserialize_with = "deserialize_version")]
    version: u32,
    options: StoredOptions,
    learned: Section,
    cache: Option<Cache>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Cache {
    revision: u32,
    state: Section,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    arrays: Arrays,
    /// The CRC-32 of `arrays`.
    checksum: u32,
}

fn deserialize_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        VERSION => Ok(VERSION),
        other => {
            Err(Error::custom(format!("the controller has version {other}, expected {VERSION}")))
        }
    }
}

fn compute_checksum(arrays: &Arrays) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    for (name, values) in arrays {
        hasher.update(name.as_bytes());
        values.iter().for_each(|value| hasher.update(&value.to_le_bytes()));
    }
    hasher.finalize()
}

impl Section {
    fn new(arrays: Arrays) -> Self {
        Self { checksum: compute_checksum(&arrays), arrays }
    }

    fn verify_checksum<E: Error>(self, name: &str) -> Result<Arrays, E> {
        match self.checksum == compute_checksum(&self.arrays) {
            true => Ok(self.arrays),
            false => {
                Err(E::custom(format!("the controller's `{name}` does not match its `checksum`")))
            }
        }
    }
}

struct Writer(Arrays);

impl StateVisitor for Writer {
    fn visit_bounded_integer(&mut self, name: &'static str, value: &mut u64, _: u64) {
        match self.0.get_mut(name) {
            Some(values) => values.push(*value),
            None => drop(self.0.insert(name.into(), vec![*value])),
        }
    }
}

struct Reader {
    arrays: BTreeMap<String, std::vec::IntoIter<u64>>,
    /// Without a cache, its values stay those of a new controller.
    has_cache: bool,
    /// The first array that is too short or has a value out of range.
    invalid_name: Option<&'static str>,
}

impl StateVisitor for Reader {
    fn visit_bounded_integer(&mut self, name: &'static str, value: &mut u64, max: u64) {
        if !self.has_cache && !LEARNED_ARRAYS.contains(&name) {
            return;
        }
        match self.arrays.get_mut(name).and_then(Iterator::next).filter(|&stored| stored <= max) {
            Some(stored) => *value = stored,
            None => self.invalid_name = self.invalid_name.or(Some(name)),
        }
    }
}

impl Adaptive {
    /// Visits all that is neither an option nor recomputed before its next use.
    fn visit_state(&mut self, visitor: &mut dyn StateVisitor) {
        visitor.visit_numbers("target", &mut self.target);
        visitor.visit_numbers("regressor", &mut self.regressor);
        visitor.visit_flag("is_transition_pending", &mut self.is_transition_pending);
        visitor.visit_integer("episode_start", &mut self.episode_start);
        visitor.visit_flag("plan.exists", &mut self.has_plan);
        visitor.visit_number("plan.posterior_change", &mut self.posterior_change);
        visitor.visit_number("plan.weight", &mut self.plan_weight);
        visitor.visit_matrix("plan.residual_map", &mut self.residual_map);
        visitor.visit_number("plan.saving", &mut self.assessment.saving);
        visitor.visit_number("plan.loss", &mut self.assessment.loss);
        visitor.visit_number("budget.optimal_cost", &mut self.assessment.optimal_cost);
        visitor.visit_matrix("probe.directions", &mut self.probe.directions);
        visitor.visit_integer("probe.sample_count", &mut self.probe.sample_count);
        self.estimator.visit_state(visitor);
        self.sinusoids.visit_state(visitor);
        self.posterior.visit_state(visitor);
        self.policy.visit_state(visitor);
        self.baseline.visit_state(visitor);
        self.budget.visit_state(visitor);
        self.supervisor.visit_state(visitor);
        self.initial_excitation.visit_state(visitor);
        if let Some(forecast) = &mut self.forecast {
            forecast.visit_state(visitor);
            visitor.visit_numbers("forecast.next", &mut self.next_forecast);
        }
    }

    /// Recomputes the cache from what was learned.
    fn rebuild_cache(&mut self) {
        self.estimator.rebuild_filters();
        self.baseline.load(self.episode_step(), &self.target);
        self.baseline.reset_shift();
        if self.has_plan {
            self.update_plan();
        }
    }
}

impl Serialize for Adaptive {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut writer = Writer(Arrays::new());
        self.clone().visit_state(&mut writer);
        let (learned, cache) =
            writer.0.into_iter().partition(|(name, _)| LEARNED_ARRAYS.contains(&name.as_str()));
        let stored = Stored {
            version: VERSION,
            options: StoredOptions::new(self),
            learned: Section::new(learned),
            cache: Some(Cache { revision: CACHE_REVISION, state: Section::new(cache) }),
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Adaptive {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored { options, learned, cache, .. } = Stored::deserialize(deserializer)?;
        let mut arrays = learned.verify_checksum("learned")?;
        let cache = cache.filter(|cache| cache.revision == CACHE_REVISION);
        let has_cache = cache.is_some();
        if let Some(cache) = cache {
            arrays.extend(cache.state.verify_checksum("cache")?);
        }
        let mut controller = options.build_controller().map_err(Error::custom)?;
        let arrays = arrays.into_iter().map(|(name, values)| (name, values.into_iter())).collect();
        let mut reader = Reader { arrays, has_cache, invalid_name: None };
        controller.visit_state(&mut reader);
        let unread = reader.arrays.iter().find(|(_, values)| values.len() > 0);
        if let Some(name) = reader.invalid_name.or(unread.map(|(name, _)| name.as_str())) {
            return Err(Error::custom(format!(
                "the controller's array `{name}` does not match its `options`"
            )));
        }
        controller.policy.set_target(&controller.target);
        if !has_cache {
            controller.rebuild_cache();
        } else if controller.has_plan {
            controller.update_constrained_planner();
        }
        Ok(controller)
    }
}
