//! Renders a report as HTML.

use super::escape::escape_html;
use super::{Claim, RenderError, Report};

const STYLE: &str = "
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2127; background: #fff; max-width: 66rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ccd2d9 }
nav a { display: block }
.wide { overflow-x: auto; margin: 1.2rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 14px }
caption { text-align: left; font-weight: 600; padding-bottom: .3rem }
th, td { padding: .15rem .6rem; text-align: right; white-space: nowrap; border-bottom: 1px solid #e6e9ed }
.text { text-align: left; white-space: normal }
.holds td:last-child { color: #00694a } .inconclusive { background: #fff6dd } .fails { background: #fdecea }
.overview { display: flex; flex-wrap: wrap; gap: 0 1.5rem; align-items: center } .overview > * { flex: 1 1 26rem; min-width: 0 }
svg { max-width: 100%; height: auto }
dt { font-weight: 600 } dd { margin: 0 0 .6rem } pre { margin: 0; white-space: pre-wrap; overflow-wrap: anywhere; max-height: 30rem; overflow-y: auto }
";

impl Report {
    /// One self-contained page, with no script.
    ///
    /// # Errors
    /// If a plot cannot be drawn.
    pub fn to_html(&self) -> Result<String, RenderError> {
        let title = escape_html(&self.title);
        let mut page = format!(
            "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n<meta name=viewport content=\"width=device-width\">\n\
             <title>{title}</title>\n<style>{STYLE}</style>\n<h1>{title}</h1>\n\
             <p>Intervals and bands are 95% confidence intervals."
        );
        if !self.overviews.is_empty() {
            page += " A claim holds if its interval is inside the accepted range and that of its negative \
                control is outside. It fails if its own interval is outside, and is otherwise inconclusive.";
        }
        page += "</p>\n";
        for overview in &self.overviews {
            let [title, description] =
                [&overview.title, &overview.description].map(|text| escape_html(text));
            page += &format!("<h2>{title}</h2>\n<p>{description}</p>\n<div class=overview>");
            page += &overview.table.to_html();
            let mut plots = self.sections.iter().flat_map(|section| &section.plots);
            if let Some(plot) = plots.find(|plot| plot.name == overview.plot_name) {
                page += &format!("<div>{}</div>", plot.to_svg()?);
            }
            page += "</div>\n";
        }
        page += "<h2>Contents</h2>\n<nav>";
        for (index, section) in self.sections.iter().enumerate() {
            page += &format!("<a href=#section-{index}>{}</a>", escape_html(&section.title));
        }
        page += "<a href=#settings>settings</a></nav>\n";
        for (index, section) in self.sections.iter().enumerate() {
            let [title, description] =
                [&section.title, &section.description].map(|text| escape_html(text));
            page += &format!("<h2 id=section-{index}>{title}</h2>\n<p>{description}</p>\n");
            page.extend(Claim::tabulate(&section.claims).map(|claims| claims.to_html()));
            page.extend(section.tables.iter().map(super::Table::to_html));
            for plot in &section.plots {
                page += &plot.to_svg()?;
            }
        }
        page += "<h2 id=settings>Settings to reproduce these results</h2>\n<dl>\n";
        let version = ("version", format!("trimtab {}", env!("CARGO_PKG_VERSION")));
        for (name, value) in std::iter::once(&version).chain(&self.settings) {
            page += &format!("<dt>{name}</dt><dd><pre>{}</pre></dd>\n", escape_html(value));
        }
        Ok(page + "</dl>\n</html>\n")
    }
}
