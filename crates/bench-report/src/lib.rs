//! Tables, plots and claims, rendered as text, CSV, LaTeX, SVG and one HTML page.
//!
//! Every renderer escapes users' text. Nothing here prints or writes a file.
//!
//! ```
//! use bench_report::{Axis, Plot, Report, Section, Table};
//!
//! let mut table = Table::new("regret", "Mean regret", ["controller", "regret"]);
//! table.push(["<mine>".into(), 12.5.into()]);
//! let mut plot = Plot::new("regret", "Regret", Axis::linear("step"), Axis::log("regret"));
//! plot.add_line("mine", [(1.0, 2.0), (100.0, 12.5)]);
//! let section = Section { tables: vec![table], plots: vec![plot], ..Section::default() };
//! let report = Report { title: "Example".into(), sections: vec![section], ..Report::default() };
//! assert!(report.to_text().contains("12.5"));
//! assert!(report.to_html()?.contains("&lt;mine&gt;"));
//! # Ok::<(), bench_report::RenderError>(())
//! ```

mod claim;
mod episodes;
mod error;
mod escape;
mod number;
mod page;
mod plot;
mod report;
mod table;

pub use claim::{Claim, Interval, Prediction, Verdict};
pub use episodes::EpisodeMetric;
pub use error::RenderError;
pub use escape::escape_spreadsheet;
pub use number::format_number;
pub use plot::{Axis, Plot};
pub use report::{Overview, Report, Section};
pub use table::{Cell, Table};
