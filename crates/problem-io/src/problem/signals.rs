//! The `signals` table: a plant known by its inputs and outputs.

use serde::Deserialize;
use sysid::lagged::ArxModel;

use super::KeyContext;
use crate::Result;
use crate::error::invalid;

const MAX_NAME_BYTES: usize = 1000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignalsSection {
    inputs: Vec<String>,
    outputs: Vec<String>,
    /// The measured disturbances.
    #[serde(default)]
    pub disturbances: Vec<String>,
    /// The model that `identify` fitted.
    pub model: Option<ArxModel>,
}

impl SignalsSection {
    /// The names of the inputs and of the outputs. All names, of disturbances too, must differ.
    pub fn read_names(&self) -> Result<(&[String], &[String])> {
        let mut seen = std::collections::HashSet::new();
        let lists = [("inputs", &self.inputs), ("outputs", &self.outputs)];
        for (key, names) in lists {
            lqr_core::check::dimension(key, names.len()).in_table("signals")?;
        }
        for (key, names) in lists.into_iter().chain([("disturbances", &self.disturbances)]) {
            for (index, name) in names.iter().enumerate() {
                let cause = if name.trim().is_empty() || name.len() > MAX_NAME_BYTES {
                    invalid!("a name must have 1 to {MAX_NAME_BYTES} bytes")
                } else if !seen.insert(name.trim()) {
                    invalid!("two signals are named {name:?}")
                } else {
                    continue;
                };
                return Err(cause).at_key(&format!("signals.{key}[{index}]"));
            }
        }
        Ok((&self.inputs, &self.outputs))
    }
}
