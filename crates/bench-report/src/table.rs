//! A table, as text, CSV, LaTeX and HTML.

use bench_suite::runner::TrialResult;
use bench_suite::{Estimate, RunStatistic};

use super::number::{format_number, format_significant};
use super::{Interval, RenderError, escape};

/// One value of a [`Table`].
#[derive(Clone)]
pub enum Cell {
    /// Escaped for each format, and aligned left.
    Text(String),
    /// Shown in full.
    Count(u64),
    /// Rounded, except in CSV.
    Number(f64),
    /// A mean with its 95% interval, and how many of its runs diverged.
    Estimate(Estimate, usize),
    /// A value with the ends of its 95% interval.
    Interval(Interval),
}

macro_rules! impl_cell_from {
    ($($source:ty => $convert:expr),*) => {$(
        impl From<$source> for Cell {
            fn from(value: $source) -> Self {
                $convert(value)
            }
        }
    )*};
}

impl_cell_from! {
    &str => |text: &str| Cell::Text(text.to_owned()),
    String => Cell::Text,
    u64 => Cell::Count,
    usize => |count| Cell::Count(count as u64),
    f64 => Cell::Number,
    Estimate => |estimate| Cell::Estimate(estimate, 0),
    Interval => Cell::Interval,
    RunStatistic => |statistic: RunStatistic| Cell::Estimate(statistic.estimate(), 0),
    &TrialResult => |result: &TrialResult| Cell::Estimate(result.regret(), result.diverged_count())
}

impl std::fmt::Display for Cell {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Text(text) => f.write_str(&escape::replace_control_characters(text)),
            Self::Count(count) => write!(f, "{count}"),
            Self::Number(value) => f.write_str(&format_number(*value)),
            Self::Interval(interval) => write!(f, "{interval}"),
            // Runs that agree to rounding have no interval to show.
            Self::Estimate(Estimate { mean, margin, .. }, 0) if *margin <= 1e-12 * mean.abs() => {
                f.write_str(&format_number(*mean))
            }
            Self::Estimate(estimate, 0) => {
                write!(
                    f,
                    "{} ± {}",
                    format_number(estimate.mean),
                    format_significant(estimate.margin, 2)
                )
            }
            Self::Estimate(estimate, diverged) => {
                write!(f, "≥ {} ({diverged} diverged)", format_significant(estimate.mean, 2))
            }
        }
    }
}

/// Rows of cells under a caption and column headers.
pub struct Table {
    /// The stem of its files: unique in the report, and never users' text.
    pub name: String,
    caption: String,
    columns: Vec<String>,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    /// A table with no rows. `name` may be empty if it is not written to files.
    pub fn new(
        name: impl Into<String>,
        caption: impl Into<String>,
        columns: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self {
            name: name.into(),
            caption: caption.into(),
            columns: columns.into_iter().map(Into::into).collect(),
            rows: Vec::new(),
        }
    }

    /// Adds a row, padded with empty cells or truncated to the number of columns.
    pub fn push(&mut self, row: impl IntoIterator<Item = Cell>) {
        self.rows.push(
            row.into_iter().chain(std::iter::repeat("".into())).take(self.columns.len()).collect(),
        );
    }

    /// The header and the rows, formatted for display.
    fn format_rows(&self) -> Vec<Vec<String>> {
        let header =
            self.columns.iter().map(|column| escape::replace_control_characters(column)).collect();
        std::iter::once(header)
            .chain(self.rows.iter().map(|row| row.iter().map(Cell::to_string).collect()))
            .collect()
    }

    fn is_text_column(&self, column: usize) -> bool {
        self.rows.iter().all(|row| matches!(row[column], Cell::Text(_)))
    }

    /// The caption and aligned columns, for a terminal.
    pub fn to_text(&self) -> String {
        let lines = self.format_rows();
        let layout = |column: usize| {
            (
                lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0).min(200),
                self.is_text_column(column),
            )
        };
        let layouts: Vec<_> = (0..self.columns.len()).map(layout).collect();
        let pad = |(cell, &(width, is_text)): (&String, &(usize, bool))| {
            if is_text { format!("  {cell:<width$}") } else { format!("  {cell:>width$}") }
        };
        let line = |line: &Vec<String>| {
            line.iter().zip(&layouts).map(pad).collect::<String>().trim_end().to_owned() + "\n"
        };
        escape::replace_control_characters(&self.caption)
            + "\n"
            + &lines.iter().map(line).collect::<String>()
    }

    /// In full precision. Margins, and counts of diverged runs, get columns of their own.
    ///
    /// # Errors
    /// If the CSV writer fails.
    pub fn to_csv(&self) -> Result<Vec<u8>, RenderError> {
        self.write_csv().map_err(|cause| RenderError::Csv { caption: self.caption.clone(), cause })
    }

    fn write_csv(&self) -> csv::Result<Vec<u8>> {
        let list_suffixes = |cell: &Cell| match cell {
            Cell::Estimate(_, 0) => &["", " 95% margin"][..],
            Cell::Estimate(..) => &["", " 95% margin", " diverged"],
            Cell::Interval(_) => &["", " 95% lower", " 95% upper"],
            _ => &[""],
        };
        let suffixes: Vec<_> = (0..self.columns.len())
            .map(|column| {
                let lists = self.rows.iter().map(|row| list_suffixes(&row[column]));
                lists.max_by_key(|list| list.len()).unwrap_or(&[""])
            })
            .collect();
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(self.columns.iter().zip(&suffixes).flat_map(|(title, list)| {
            list.iter().map(|suffix| escape::escape_spreadsheet(title) + suffix)
        }))?;
        let fields = |cell: &Cell| match cell {
            Cell::Text(text) => [escape::escape_spreadsheet(text), String::new(), String::new()],
            Cell::Count(count) => [count.to_string(), String::new(), String::new()],
            Cell::Number(value) => [format!("{value:?}"), String::new(), String::new()],
            Cell::Interval(Interval { value, lower, upper }) => {
                [value, lower, upper].map(|number| format!("{number:?}"))
            }
            Cell::Estimate(estimate, diverged) => [
                format!("{:?}", estimate.mean),
                format!("{:?}", estimate.margin),
                diverged.to_string(),
            ],
        };
        for row in &self.rows {
            writer.write_record(
                row.iter()
                    .zip(&suffixes)
                    .flat_map(|(cell, list)| fields(cell).into_iter().take(list.len())),
            )?;
        }
        writer.into_inner().map_err(|error| error.into_error().into())
    }

    /// A `tabular` environment, preceded by the caption as a comment.
    pub fn to_latex(&self) -> String {
        let alignment: String = (0..self.columns.len())
            .map(|column| if self.is_text_column(column) { 'l' } else { 'r' })
            .collect();
        let line = |line: &Vec<String>| {
            line.iter().map(|cell| escape::escape_latex(cell)).collect::<Vec<_>>().join(" & ")
                + " \\\\\n"
        };
        let lines: Vec<String> = self.format_rows().iter().map(line).collect();
        let (caption, header, body) =
            (escape::escape_latex(&self.caption), &lines[0], lines[1..].concat());
        format!(
            "% {caption}\n\\begin{{tabular}}{{{alignment}}}\n\\hline\n{header}\\hline\n{body}\\hline\n\\end{{tabular}}\n"
        )
    }

    /// A `<table>` element. A row that ends in a claim's verdict has that word as its class.
    pub fn to_html(&self) -> String {
        let classes: Vec<_> = (0..self.columns.len())
            .map(|column| if self.is_text_column(column) { " class=text" } else { "" })
            .collect();
        let mut html = format!(
            "<div class=wide><table><caption>{}</caption>\n",
            escape::escape_html(&self.caption)
        );
        for (index, line) in self.format_rows().iter().enumerate() {
            let tag = if index == 0 { "th" } else { "td" };
            html += match line.last().map(String::as_str) {
                Some("holds") => "<tr class=holds>",
                Some("inconclusive") => "<tr class=inconclusive>",
                Some("fails") => "<tr class=fails>",
                _ => "<tr>",
            };
            html.extend(line.iter().zip(&classes).map(|(cell, class)| {
                format!("<{tag}{class}>{}</{tag}>", escape::escape_html(cell))
            }));
            html += "</tr>\n";
        }
        html + "</table></div>\n"
    }
}
