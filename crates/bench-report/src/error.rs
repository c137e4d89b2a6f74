//! Why a table or plot cannot be rendered.

use plotters::drawing::DrawingAreaErrorKind;

/// Why a table or plot cannot be rendered.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its fields")]
pub enum RenderError {
    #[error("cannot draw the plot {title:?}: {cause}")]
    Plot { title: String, cause: DrawingAreaErrorKind<std::io::Error> },
    #[error("cannot encode the table {caption:?} as CSV: {cause}")]
    Csv { caption: String, cause: csv::Error },
}
