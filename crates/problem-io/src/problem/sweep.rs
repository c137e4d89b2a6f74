//! `{ sweep = [..] }` in place of a number.

use serde_json::Value;

use super::KeyContext;
use crate::Result;
use crate::error::{check_limit, invalid};

const MAX_COMBINATIONS: usize = 10_000;
/// Each combination is a copy of the values.
const MAX_COPIED_VALUES: usize = 20_000_000;

/// One combination of the swept values.
pub struct Combination {
    /// Each swept key with its value.
    pub settings: Vec<(String, f64)>,
    pub value: Value,
}

struct Sweep<'a> {
    key: String,
    pointer: String,
    values: &'a [Value],
}

/// Every combination of the sweeps in `value`, the first sweep varying slowest. Those under the
/// top-level key `excluded_key` are not expanded. With no sweep there is one combination.
pub fn expand_sweeps(
    value: &Value,
    excluded_key: &str,
) -> Result<impl ExactSizeIterator<Item = Combination>> {
    let mut sweeps = Vec::new();
    for (key, item) in
        value.as_object().into_iter().flatten().filter(|(key, _)| *key != excluded_key)
    {
        find_sweeps(item, key, &format!("/{key}"), &mut sweeps)?;
    }
    let count = sweeps.iter().fold(1usize, |count, sweep| count.saturating_mul(sweep.values.len()));
    check_limit("the number of sweep combinations", count, MAX_COMBINATIONS)?;
    let quantity = "the number of values in all sweep combinations";
    check_limit(quantity, count * count_values(value), MAX_COPIED_VALUES)?;
    Ok((0..count).map(move |index| {
        let (mut combination, mut stride) =
            (Combination { settings: Vec::new(), value: value.clone() }, count);
        for Sweep { key, pointer, values } in &sweeps {
            stride /= values.len();
            let selected = &values[index / stride % values.len()];
            combination.settings.push((key.clone(), selected.as_f64().unwrap_or_default()));
            combination
                .value
                .pointer_mut(pointer)
                .into_iter()
                .for_each(|target| target.clone_from(selected));
        }
        combination
    }))
}

/// Counts the leaves of a tree, with each sweep as one.
fn count_values(value: &Value) -> usize {
    match value {
        Value::Object(table) if !table.contains_key("sweep") => {
            table.values().map(count_values).sum()
        }
        Value::Array(items) => items.iter().map(count_values).sum(),
        _ => 1,
    }
}

fn find_sweeps<'a>(
    value: &'a Value,
    key: &str,
    pointer: &str,
    sweeps: &mut Vec<Sweep<'a>>,
) -> Result<()> {
    match value {
        Value::Object(table) if table.contains_key("sweep") => match table["sweep"].as_array() {
            Some(values)
                if table.len() == 1
                    && !values.is_empty()
                    && values.iter().all(Value::is_number) =>
            {
                sweeps.push(Sweep { key: key.to_owned(), pointer: pointer.to_owned(), values });
                Ok(())
            }
            _ => {
                Err(invalid!("expected `{{ sweep = [..] }}`, with one or more numbers")).at_key(key)
            }
        },
        Value::Object(table) => table.iter().try_for_each(|(name, item)| {
            find_sweeps(item, &format!("{key}.{name}"), &format!("{pointer}/{name}"), sweeps)
        }),
        Value::Array(items) => {
            let mut nested = items.iter().enumerate().filter(|(_, item)| !item.is_number());
            nested.try_for_each(|(index, item)| {
                find_sweeps(item, &format!("{key}[{index}]"), &format!("{pointer}/{index}"), sweeps)
            })
        }
        _ => Ok(()),
    }
}
