//! `list`.

use anyhow::Result;
use problem_io::NOISE_KEYS;
use problem_io::registry::{CONTROLLERS, INSTANCES, RegistryEntry};
use serde_json::{Value, json};

use crate::console::Format;
use crate::experiments::EXPERIMENTS;

fn describe_entries<Context, Product>(
    entries: &[RegistryEntry<Context, Product>],
) -> Result<Vec<Value>> {
    entries
        .iter()
        .map(|entry| {
            Ok(json!({ "name": entry.name, "about": entry.description, "defaults": (entry.defaults)()? }))
        })
        .collect()
}

pub fn main(format: Format) -> Result<()> {
    let noise = NOISE_KEYS
        .map(|[key, default, about]| json!({ "name": key, "about": about, "default": default }));
    let experiments = EXPERIMENTS
        .iter()
        .map(|experiment| json!({ "name": experiment.name, "about": experiment.description }));
    let lists = [
        (
            "controllers",
            "Controllers, for `controllers = [{ kind = .., .. }]`",
            describe_entries(CONTROLLERS)?,
        ),
        (
            "instances",
            "Instances, for `plant.instance = { kind = .., .. }`",
            describe_entries(INSTANCES)?,
        ),
        ("noise", "Noise, as keys of `plant`", noise.to_vec()),
        ("experiments", "Experiments, for `reproduce`", experiments.collect()),
    ];
    let json: Value = lists.iter().map(|(key, _, items)| (*key, items.clone())).collect();
    format.print(&json, || {
        let mut text = String::new();
        for (_, heading, items) in &lists {
            text += &format!("{heading}\n");
            for item in items {
                let field = |key: &str| item[key].as_str().unwrap_or_default();
                text += &format!("  {:<22}{}\n", field("name"), field("about"));
                let pairs = item["defaults"].as_object().into_iter().flatten();
                let defaults = pairs.map(|(key, value)| {
                    if value.is_null() {
                        format!("{key} (optional)")
                    } else {
                        format!("{key} = {value}")
                    }
                });
                let defaults = defaults.collect::<Vec<_>>().join(", ") + field("default");
                if !defaults.is_empty() {
                    text += &format!("  {:<22}  defaults: {defaults}\n", "");
                }
            }
            text += "\n";
        }
        text
    })
}
