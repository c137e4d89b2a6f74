//! The `episodes` table: a run is many episodes, each on a plant of its own.

use std::sync::Arc;

use bench_suite::{Instance, PlantFamily};
use lqr_core::Plant;
use serde::Deserialize;

use super::plant::override_matrices;
use super::{KeyContext, NumericValue, PlantSection};
use crate::Result;
use crate::error::{check_limit, invalid};

/// Each episode's results are kept until the report is made.
const MAX_TOTAL_EPISODES: usize = 2_000_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EpisodesSection {
    pub count: usize,
    #[serde(default)]
    spread: f64,
    #[serde(default)]
    directions: Vec<PlantMatrices>,
}

/// The keys `a` and `b`, which are zero by default.
#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields)]
pub struct PlantMatrices {
    a: Option<NumericValue>,
    b: Option<NumericValue>,
}

impl PlantMatrices {
    pub fn read_plant(&self, states: usize, inputs: usize) -> Result<Plant> {
        override_matrices(&Plant::zeros(states, inputs), &self.a, &self.b)
    }

    pub fn read_plants(list: &[Self], states: usize, inputs: usize) -> Result<Vec<Plant>> {
        let read = |(index, matrices): (usize, &Self)| {
            matrices.read_plant(states, inputs).at_key(&format!("[{index}]"))
        };
        list.iter().enumerate().map(read).collect()
    }
}

impl EpisodesSection {
    /// The family around `plant`, if there is one. Otherwise each episode draws the plant's instance.
    pub fn read_family(
        &self,
        plant: &PlantSection,
        runs: usize,
    ) -> Result<Option<Arc<dyn Instance>>> {
        check_limit(
            "`episodes.count` × `run.runs`",
            self.count.saturating_mul(runs),
            MAX_TOTAL_EPISODES,
        )
        .at_key("episodes.count")?;
        if self.spread == 0.0 && self.directions.is_empty() {
            return Ok(None);
        } else if plant.instance.is_some() || plant.drift.is_some() || plant.dt.is_some() {
            return Err(invalid!(
                "`spread` and `directions` require `plant.a` and `plant.b`, with no `drift` or `dt`"
            ))
            .at_key("episodes");
        }
        let centre = plant.read_model()?;
        let directions =
            PlantMatrices::read_plants(&self.directions, centre.states(), centre.inputs());
        let family =
            PlantFamily::new(centre, directions.at_key("episodes.directions")?, self.spread);
        Ok(Some(Arc::new(family.in_table("episodes")?)))
    }
}
