//! A job's results: sections of tables, plots and claims.

use std::path::PathBuf;

use crate::escape::replace_control_characters;
use crate::{Claim, Plot, RenderError, Table};

/// One experiment, or one setting of a sweep.
#[derive(Default)]
pub struct Section {
    /// The heading.
    pub title: String,
    /// What was run, in a sentence or two.
    pub description: String,
    /// In the order shown.
    pub tables: Vec<Table>,
    /// Shown after the tables; not in the text.
    pub plots: Vec<Plot>,
    /// Shown before the tables.
    pub claims: Vec<Claim>,
}

impl Section {
    /// Concatenates the parts of an experiment, without their titles.
    ///
    /// # Errors
    /// The first error among `parts`.
    pub fn join<E>(parts: impl IntoIterator<Item = Result<Self, E>>) -> Result<Self, E> {
        let (mut joined, mut descriptions) = (Self::default(), Vec::new());
        for part in parts {
            let Self { description, tables, plots, claims, .. } = part?;
            descriptions.push(description);
            joined.tables.extend(tables);
            joined.plots.extend(plots);
            joined.claims.extend(claims);
        }
        Ok(Self { description: descriptions.join(" "), ..joined })
    }
}

/// The summary of the sections about one paper.
pub struct Overview {
    /// The heading.
    pub title: String,
    /// The main result, in a sentence or two.
    pub description: String,
    /// The verdicts.
    pub table: Table,
    /// The name of a plot in a section, which the page repeats here if there is one.
    pub plot_name: &'static str,
}

/// The results of a job, for people and for programs.
#[derive(Default)]
pub struct Report {
    /// The title of the page.
    pub title: String,
    /// First on the page, and last in the text, where a terminal leaves them visible.
    pub overviews: Vec<Overview>,
    /// In the order shown.
    pub sections: Vec<Section>,
    /// Raw data, as the stem and contents of CSV files.
    pub data_files: Vec<(&'static str, Vec<u8>)>,
    /// The command, seed and other values that reproduce the results, by name.
    pub settings: Vec<(&'static str, String)>,
    /// The results for programs.
    pub json: serde_json::Value,
}

impl Report {
    /// The top-level names in [`Report::render_files`]. The first is the page.
    pub const FILE_NAMES: [&str; 5] = ["report.html", "results.json", "tables", "plots", "data"];

    /// The descriptions, tables and claims, for a terminal.
    pub fn to_text(&self) -> String {
        let mut parts = Vec::new();
        let format_heading =
            |title: &str, text: &str| format!("== {}\n{text}\n", replace_control_characters(title));
        for Section { title, description, tables, claims, .. } in &self.sections {
            parts.push(format_heading(title, description));
            parts.extend(tables.iter().chain(&Claim::tabulate(claims)).map(Table::to_text));
        }
        for Overview { title, description, table, .. } in &self.overviews {
            parts.extend([format_heading(title, description), table.to_text()]);
        }
        parts.join("\n")
    }

    /// The relative path and contents of each file: tables as CSV and LaTeX, plots as SVG, the raw
    /// data, the JSON, and last the page.
    ///
    /// # Errors
    /// If a table or plot cannot be rendered.
    pub fn render_files(&self) -> Result<Vec<(PathBuf, Vec<u8>)>, RenderError> {
        let [page, json, tables, plots, data] = Self::FILE_NAMES.map(PathBuf::from);
        let (mut files, claims) =
            (Vec::new(), Claim::tabulate(self.sections.iter().flat_map(|section| &section.claims)));
        for table in self.sections.iter().flat_map(|section| &section.tables).chain(&claims) {
            files.push((tables.join(format!("{}.csv", table.name)), table.to_csv()?));
            files.push((tables.join(format!("{}.tex", table.name)), table.to_latex().into()));
        }
        for plot in self.sections.iter().flat_map(|section| &section.plots) {
            files.push((plots.join(format!("{}.svg", plot.name)), plot.to_svg()?.into()));
        }
        for (stem, contents) in &self.data_files {
            files.push((data.join(format!("{stem}.csv")), contents.clone()));
        }
        files.push((json, format!("{:#}\n", self.json).into()));
        files.push((page, self.to_html()?.into()));
        Ok(files)
    }
}
