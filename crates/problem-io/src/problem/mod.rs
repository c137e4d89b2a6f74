//! Problem files. All commands share one schema; `commands` declares what each does with each key.

pub mod commands;
mod cost;
mod document;
mod episodes;
mod key;
mod known;
mod limits;
mod mpc;
mod noise;
mod numeric_value;
mod plant;
mod scenario;
mod signals;
mod sweep;
mod tree;

pub use self::mpc::{Change, MpcSection, Preview};

pub use commands::KeyDeclaration;
pub use cost::CostSection;
pub use document::{Document, Syntax};
pub use episodes::{EpisodesSection, PlantMatrices};
pub use key::{KeyContext, parse_value, require_key};
pub use known::KnownSection;
pub use limits::LimitsSection;
pub use noise::NOISE_KEYS;
pub use numeric_value::NumericValue;
pub use plant::PlantSection;
pub use scenario::{Recording, RunSection};
use serde::Deserialize;
use serde_json::Value;
pub use signals::SignalsSection;
pub use sweep::expand_sweeps;

use crate::{Error, Result};

/// The version of the format that this program reads and writes.
pub const VERSION: u64 = 1;

/// A problem file, with any sweeps expanded.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Problem {
    #[serde(rename = "version")]
    _version: Option<u32>,
    pub name: Option<String>,
    #[serde(rename = "source")]
    _source: Option<String>,
    #[serde(default)]
    pub plant: PlantSection,
    #[serde(default)]
    pub cost: CostSection,
    #[serde(default)]
    pub limits: LimitsSection,
    #[serde(default)]
    pub known: KnownSection,
    pub signals: Option<SignalsSection>,
    pub mpc: Option<MpcSection>,
    pub run: Option<RunSection>,
    pub episodes: Option<EpisodesSection>,
    /// Each is read by its kind, in `registry`.
    #[serde(default)]
    pub controllers: Vec<Value>,
    /// What the command leaves out of the file.
    #[serde(skip)]
    pub notes: Vec<&'static str>,
}

impl Problem {
    /// Parses a file for the command that declares `keys`.
    pub fn from_value(value: &Value, keys: &KeyDeclaration) -> Result<Self> {
        let version = value.get("version").and_then(Value::as_u64).unwrap_or(VERSION);
        if version != VERSION {
            return Err(Error::UnsupportedVersion { actual: version, latest: VERSION });
        }
        let problem: Self = parse_value(value, "")?;
        Ok(Self { notes: keys.check_keys(value)?, ..problem })
    }
}

#[cfg(test)]
mod fuzz;
