//! The Riccati equation of a problem file.

use bench_report::Table;
use lqr_core::{Cost, Lqr, Matrix, Plant, solve_dare};
use serde_json::{Value, json};

use crate::problem::commands;
use crate::{Document, Result};

/// The plant and cost of a problem file. With `cost.r_rate`, the state ends with the previous input.
#[derive(Debug, Clone)]
pub struct LqrProblem {
    /// The discrete-time model at step 0.
    pub plant: Plant,
    /// The stage cost.
    pub cost: Cost,
    /// What the gain leaves out of the file, and how to apply it.
    pub notes: Vec<&'static str>,
}

impl LqrProblem {
    /// # Errors
    /// If a key is missing or invalid, or would change the gain and cannot be honoured.
    pub fn read(document: &Document) -> Result<Self> {
        document.read_problem(&commands::LQR, |problem| {
            let (mut plant, mut notes) = (problem.plant.read_model()?, problem.notes.clone());
            let mut cost = problem.cost.read_weights(plant.states(), plant.inputs())?;
            if let Some(weight) = problem.cost.read_move_weight(plant.inputs())? {
                (plant, cost) = (plant.with_input_memory()?, cost.with_move_weight(&weight)?);
                notes.insert(0, "`cost.r_rate` is given, so x ends with the previous input.");
            }
            Ok(Self { plant, cost, notes })
        })
    }
}

/// The optimal gain of an [`LqrProblem`].
#[derive(Debug, Clone)]
pub struct LqrSolution {
    /// The gain and the Riccati solution.
    pub lqr: Lqr,
    /// The closed-loop poles, as `[real, imaginary]`.
    pub poles: Vec<[f64; 2]>,
    /// The problem's notes.
    pub notes: Vec<&'static str>,
}

/// Solves the Riccati equation of `document`.
///
/// # Errors
/// As [`LqrProblem::read`], or if there is no stabilizing solution.
pub fn solve(document: &Document) -> Result<LqrSolution> {
    let LqrProblem { plant, cost, notes } = LqrProblem::read(document)?;
    let lqr = solve_dare(&plant, &cost).map_err(|error| document.locate_error(error.into()))?;
    let poles = plant.closed_loop(lqr.gain()).eigenvalues();
    Ok(LqrSolution { lqr, poles: poles.iter().map(|pole| [pole.re, pole.im]).collect(), notes })
}

impl LqrSolution {
    /// What `lqr --json` prints.
    pub fn to_json(&self) -> Value {
        let Self { lqr, poles, notes } = self;
        json!({ "p": lqr.cost_to_go(), "k": lqr.gain(), "poles": poles, "notes": notes })
    }

    /// What `lqr` prints.
    pub fn to_text(&self) -> String {
        let mut poles = Table::new("", "Closed-loop poles", ["real", "imaginary", "modulus"]);
        for &[real, imaginary] in &self.poles {
            poles.push([real, imaginary, real.hypot(imaginary)].map(Into::into));
        }
        let tables = [
            tabulate_matrix("Gain K, for u = −Kx", self.lqr.gain()),
            tabulate_matrix("Riccati solution P", self.lqr.cost_to_go()),
            poles,
        ];
        self.notes.iter().map(|note| format!("{note}\n\n")).collect::<String>()
            + &tables.map(|table| table.to_text()).join("\n")
    }
}

fn tabulate_matrix(caption: &str, matrix: &Matrix) -> Table {
    let mut table = Table::new("", caption, (1..=matrix.cols()).map(|column| format!("x{column}")));
    matrix.to_rows().into_iter().for_each(|row| table.push(row.into_iter().map(Into::into)));
    table
}
