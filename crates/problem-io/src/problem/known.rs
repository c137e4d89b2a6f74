//! The `known` table: the prior knowledge that controllers receive.

use lqr_core::{GainSchedule, Plant};
use serde::Deserialize;
use sysid::Parameterization;

use super::{KeyContext, NumericValue};
use crate::Result;
use crate::error::invalid;

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields)]
pub struct KnownSection {
    pub gain: Option<NumericValue>,
    /// Gains that replace `gain` at later steps.
    #[serde(default)]
    pub gains: Vec<GainFrame>,
    /// A nominal model.
    pub a: Option<NumericValue>,
    pub b: Option<NumericValue>,
    /// The entries `[row, column]` of its `[A B]` that are unknown, from 0; the rest are exact.
    pub unknown: Option<Vec<(usize, usize)>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GainFrame {
    t: u64,
    gain: NumericValue,
}

impl KnownSection {
    pub fn read_model(&self, states: usize, inputs: usize) -> Result<Option<Plant>> {
        let (a, b) = match (&self.a, &self.b) {
            (None, None) => return Ok(None),
            (Some(a), Some(b)) => {
                (a.to_matrix().at_key("known.a")?, b.to_matrix_with_rows(states).at_key("known.b")?)
            }
            _ => return Err(invalid!("a nominal model requires both `a` and `b`")).at_key("known"),
        };
        lqr_core::check::matrix("a", &a, states, states).in_table("known")?;
        lqr_core::check::matrix("b", &b, states, inputs).in_table("known")?;
        Ok(Some(Plant::new(a, b)?))
    }

    pub fn read_parameterization(&self, model: Option<&Plant>) -> Result<Option<Parameterization>> {
        let Some(unknown) = &self.unknown else { return Ok(None) };
        let model = model
            .ok_or_else(|| invalid!("`known.a` and `known.b` are required for the other entries"))
            .at_key("known.unknown")?;
        Parameterization::entries(model, unknown).map(Some).in_table("known")
    }

    pub fn read_gains(&self, states: usize, inputs: usize) -> Result<Option<GainSchedule>> {
        let read = |gain: &NumericValue| -> Result<_> {
            let gain = gain.to_matrix_with_rows(inputs)?;
            lqr_core::check::matrix("gain", &gain, inputs, states)?;
            Ok(gain)
        };
        let mut gains = Vec::new();
        if let Some(gain) = &self.gain {
            gains.push((0, read(gain).at_key("known.gain")?));
        }
        for (index, frame) in self.gains.iter().enumerate() {
            gains.push((frame.t, read(&frame.gain).at_key(&format!("known.gains[{index}].gain"))?));
        }
        match gains.first() {
            None => Ok(None),
            Some((0, _)) => GainSchedule::new(gains).map(Some).at_key("known.gains"),
            Some(_) => Err(invalid!("there is no gain for step 0")).at_key("known.gains"),
        }
    }
}
