//! What each command does with each key. A key that no rule of a command covers is refused.

use Usage::{Honoured, Irrelevant, Noted, Refused};
use serde_json::Value;

use super::KeyContext;
use crate::{Error, Result};

#[derive(Clone, Copy)]
enum Usage {
    Honoured,
    /// It cannot change the command's result.
    Irrelevant,
    /// The command leaves it out by definition, and returns this note.
    Noted(&'static str),
    /// As an undeclared key, with this hint appended to the message.
    Refused(&'static str),
}

/// A command's rules: keys separated by spaces, and their usage. The name of a table stands for
/// those of its keys that have no rule of their own.
pub struct KeyDeclaration {
    command: &'static str,
    rules: &'static [(&'static str, Usage)],
}

const METADATA: &str = "version name source";
const PLANT_MODEL: &str = "plant.a plant.b plant.dt";
const PLANT_SIGNALS: &str = "plant.x0 plant.noise plant.student_t plant.outliers \
    plant.noise_levels plant.affine plant.sinusoids plant.disturbances";
const INPUT_CONSTRAINTS: &str = "limits.u_min limits.u_max limits.f_u limits.b_u";
const MOVE_CONSTRAINTS: &str = "limits.du_min limits.du_max";
const STATE_CONSTRAINTS: &str = "limits.x_min limits.x_max";
const OUTPUT_CONSTRAINTS: &str = "limits.y_min limits.y_max";
const ACTUATOR_STEPS: &str = "limits.u_step limits.min_on_samples limits.min_off_samples";
/// Keys that configure the excitation and fault handling of `control`.
const CONTROL_SETTINGS: &str =
    "limits.excitation_max limits.u_fail_safe limits.y_valid_min limits.y_valid_max";
/// Keys that configure the `mpc` command's controller and simulation, and do not pose the problem.
const MPC_SETTINGS: &str = "mpc.horizon mpc.steps mpc.shrinking mpc.budget mpc.seed mpc.soft \
    mpc.u0 mpc.outputs mpc.observer mpc.preview mpc.move_blocks mpc.control_horizon";
/// Keys that only describe a Monte Carlo job.
const RUN_SETTINGS: &str = "run episodes controllers known";

const ONLY_CONTROL_HAS_STEPS: Usage = Noted(
    "The inputs are continuous: only `control` enforces `limits.u_step` and minimum on and off times.",
);
const ONLY_RUN_HAS_INSTANCES: Usage = Refused("; give `plant.a` and `plant.b`");
const ONLY_MPC_HAS_DEAD_TIME: Usage = Refused("; give the plant a state for each step of delay");

pub const LQR: KeyDeclaration = KeyDeclaration {
    command: "lqr",
    rules: &[
        (CONTROL_SETTINGS, Irrelevant),
        (ACTUATOR_STEPS, ONLY_CONTROL_HAS_STEPS),
        (PLANT_MODEL, Honoured),
        ("cost.q cost.r cost.s cost.r_rate", Honoured),
        (PLANT_SIGNALS, Irrelevant),
        ("cost.x_ref cost.u_ref cost.terminal mpc.x_op mpc.u_op mpc.y_ref signals", Irrelevant),
        (MPC_SETTINGS, Irrelevant),
        (RUN_SETTINGS, Irrelevant),
        ("plant.drift", Noted("The plant drifts; the gain is for its model at step 0.")),
        ("limits", Noted("The gain ignores the constraints in `limits`; `mpc` enforces them.")),
        ("mpc.constraints", Noted("The gain ignores `mpc.constraints`; `mpc` enforces them.")),
        (
            "mpc.terms",
            Noted("The gain ignores the cost terms in `mpc.terms`; `mpc` includes them."),
        ),
        ("mpc.changes", Noted("The gain ignores `mpc.changes`; `mpc` applies them.")),
        ("plant.instance", ONLY_RUN_HAS_INSTANCES),
        ("mpc.dead_time", ONLY_MPC_HAS_DEAD_TIME),
    ],
};

pub const MPC: KeyDeclaration = KeyDeclaration {
    command: "mpc",
    rules: &[
        (CONTROL_SETTINGS, Irrelevant),
        (PLANT_MODEL, Honoured),
        (PLANT_SIGNALS, Honoured),
        ("plant.drift mpc signals.outputs", Honoured),
        ("cost.q cost.r cost.s cost.r_rate cost.terminal cost.x_ref cost.u_ref", Honoured),
        (INPUT_CONSTRAINTS, Honoured),
        (MOVE_CONSTRAINTS, Honoured),
        (STATE_CONSTRAINTS, Honoured),
        (OUTPUT_CONSTRAINTS, Honoured),
        ("signals", Irrelevant),
        (RUN_SETTINGS, Irrelevant),
        ("plant.instance", ONLY_RUN_HAS_INSTANCES),
    ],
};

pub const RUN: KeyDeclaration = KeyDeclaration {
    command: "run",
    rules: &[
        (CONTROL_SETTINGS, Irrelevant),
        (PLANT_MODEL, Honoured),
        (PLANT_SIGNALS, Honoured),
        ("plant.drift plant.instance", Honoured),
        ("cost.q cost.r cost.s cost.terminal cost.x_ref cost.u_ref", Honoured),
        (INPUT_CONSTRAINTS, Honoured),
        (STATE_CONSTRAINTS, Honoured),
        (RUN_SETTINGS, Honoured),
        ("signals", Irrelevant),
        (MPC_SETTINGS, Irrelevant),
        ("cost.r_rate", Refused("; give `cost.r` alone")),
        ("mpc.x_op mpc.u_op", Refused("; give `plant.affine`, `cost.x_ref` and `cost.u_ref`")),
        ("mpc.y_ref", Refused("; give `cost.x_ref`")),
        ("mpc.dead_time", ONLY_MPC_HAS_DEAD_TIME),
    ],
};

pub const ADAPTIVE: KeyDeclaration = KeyDeclaration {
    command: "Adaptive",
    rules: &[
        ("known plant.dt cost.q cost.r cost.s cost.x_ref cost.u_ref", Honoured),
        (INPUT_CONSTRAINTS, Honoured),
        (STATE_CONSTRAINTS, Honoured),
        // These describe a simulated plant, or the end of a simulation.
        ("plant cost.terminal signals run episodes controllers", Irrelevant),
        (MPC_SETTINGS, Irrelevant),
    ],
};

/// `merge` reports runs that are already made, possibly by a release that refused fewer keys.
pub const MERGE: KeyDeclaration = KeyDeclaration {
    command: "merge",
    rules: &[("plant cost limits signals mpc", Irrelevant), (RUN_SETTINGS, Irrelevant)],
};

const OPEN_LOOP_NOTE: Usage =
    Noted("The signal is open-loop: it does not enforce constraints on states or outputs.");

pub const SIGNAL: KeyDeclaration = KeyDeclaration {
    command: "signal",
    rules: &[
        (CONTROL_SETTINGS, Irrelevant),
        (ACTUATOR_STEPS, ONLY_CONTROL_HAS_STEPS),
        ("signals.inputs cost.u_ref", Honoured),
        (INPUT_CONSTRAINTS, Honoured),
        (MOVE_CONSTRAINTS, Honoured),
        ("signals plant cost mpc.x_op mpc.u_op mpc.y_ref mpc.dead_time", Irrelevant),
        (MPC_SETTINGS, Irrelevant),
        (RUN_SETTINGS, Irrelevant),
        (STATE_CONSTRAINTS, OPEN_LOOP_NOTE),
        (OUTPUT_CONSTRAINTS, OPEN_LOOP_NOTE),
        ("mpc.constraints", Refused("; give input constraints in `limits`")),
    ],
};

const ONLY_OUTPUTS_ARE_MEASURED: Usage =
    Refused("; it measures outputs, not states, and enforces `limits.y_min` and `limits.y_max`");

pub const CONTROL: KeyDeclaration = KeyDeclaration {
    command: "control",
    rules: &[
        (CONTROL_SETTINGS, Honoured),
        (ACTUATOR_STEPS, Honoured),
        ("signals cost.q cost.r cost.r_rate cost.x_ref cost.u_ref", Honoured),
        (INPUT_CONSTRAINTS, Honoured),
        (MOVE_CONSTRAINTS, Honoured),
        (OUTPUT_CONSTRAINTS, Honoured),
        // These describe a simulated plant, or the end of a simulation.
        ("plant cost.terminal mpc.x_op mpc.u_op mpc.dead_time", Irrelevant),
        (MPC_SETTINGS, Irrelevant),
        (RUN_SETTINGS, Irrelevant),
        ("cost.s", ONLY_OUTPUTS_ARE_MEASURED),
        (STATE_CONSTRAINTS, ONLY_OUTPUTS_ARE_MEASURED),
        ("mpc.constraints", Refused("; give input and output constraints in `limits`")),
        ("mpc.y_ref", Refused("; give `cost.x_ref`, or `r` on a line")),
    ],
};

impl KeyDeclaration {
    fn find_usage(&self, key: &str) -> Option<Usage> {
        let mut rules = self.rules.iter().chain(&[(METADATA, Irrelevant)]);
        rules.find(|(keys, _)| keys.split_whitespace().any(|own| own == key)).map(|rule| rule.1)
    }

    /// Refuses the first key of `file` that the command cannot honour. Returns the notes.
    pub(super) fn check_keys(&self, file: &Value) -> Result<Vec<&'static str>> {
        let mut notes = Vec::new();
        for (table_name, table) in file.as_object().into_iter().flatten() {
            let entries: Vec<_> = match table.as_object() {
                Some(table) => table
                    .iter()
                    .map(|(name, value)| (format!("{table_name}.{name}"), value))
                    .collect(),
                None => vec![(table_name.clone(), table)],
            };
            for (key, _) in entries.iter().filter(|(key, value)| !is_unset(key, value)) {
                match self.find_usage(key).or(self.find_usage(table_name)).unwrap_or(Refused("")) {
                    Noted(note) if !notes.contains(&note) => notes.push(note),
                    Refused(hint) => {
                        return Err(Error::UnsupportedKey { command: self.command, hint })
                            .at_key(key);
                    }
                    Honoured | Irrelevant | Noted(_) => {}
                }
            }
        }
        Ok(notes)
    }
}

/// Whether `value` means the same as leaving `key` out.
fn is_unset(key: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.iter().all(|item| is_unset(key, item)),
        _ => key == "mpc.dead_time" && value == 0,
    }
}
