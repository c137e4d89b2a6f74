//! Line plots, as SVG.

mod axis;

pub use axis::Axis;
use bench_suite::{Estimate, quantile};
use plotters::prelude::*;

use super::RenderError;
use super::escape::replace_control_characters;

/// Okabe and Ito's colours, which colour-blind readers can tell apart, and more for long tables.
const COLOURS: [RGBColor; 14] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(40, 40, 40),
    RGBColor(120, 80, 180),
    RGBColor(140, 110, 40),
    RGBColor(200, 20, 60),
    RGBColor(150, 200, 40),
    RGBColor(20, 30, 130),
    RGBColor(255, 70, 220),
    RGBColor(0, 85, 60),
];
const GREY: RGBColor = RGBColor(110, 110, 110);
const FIGURE_SIZE: (u32, u32) = (760, 400);
/// The legend is below the figure, in two columns.
const LEGEND_ROW_HEIGHT: u32 = 18;

type DrawResult<T> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

/// Series on one pair of axes, with a legend. Points that are not finite are omitted.
pub struct Plot {
    /// The stem of its file: unique in the report, and never users' text.
    pub name: String,
    title: String,
    x: Axis,
    y: Axis,
    series: Vec<Series>,
}

struct Series {
    /// A series with an empty name is not in the legend.
    name: String,
    points: Vec<(f64, Estimate)>,
    style: Style,
    colour: RGBColor,
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Line,
    Dashed,
    Dots,
    /// Fills each point's interval.
    Area,
}

impl Plot {
    /// A plot with no series. `name` may be empty if it is not part of a report.
    pub fn new(name: impl Into<String>, title: impl Into<String>, x: Axis, y: Axis) -> Self {
        Self { name: name.into(), title: title.into(), x, y, series: Vec::new() }
    }

    /// A line in the next colour, with a band for its confidence intervals.
    pub fn add_band(&mut self, name: &str, points: impl IntoIterator<Item = (f64, Estimate)>) {
        self.add_series(name, points, Style::Line, self.next_colour());
    }

    /// A line in the next colour.
    pub fn add_line(&mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) {
        self.add_band(name, to_exact_points(points));
    }

    /// Stacks a filled area on the last one, which must have the same abscissas, in the next colour.
    pub fn add_stacked_area(&mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) {
        let below = self.series.iter().rfind(|series| series.style == Style::Area);
        let bases = below.iter().flat_map(|series| &series.points).map(|(_, y)| y.mean + y.margin);
        let points: Vec<_> = (points.into_iter().zip(bases.chain(std::iter::repeat(0.0))))
            .map(|((x, y), base)| {
                (x, Estimate { mean: base + y / 2.0, stderr: 0.0, margin: y / 2.0 })
            })
            .collect();
        self.add_series(name, points, Style::Area, self.next_colour());
    }

    /// Adds the median of `curves` as a line, and their 90th percentile as its dashed companion.
    /// Each curve has a value for each of `steps`.
    pub fn add_quantiles(&mut self, name: &str, steps: &[u64], curves: &[&[f32]]) {
        let compute_points = |probability| {
            steps.iter().enumerate().map(move |(index, &step)| {
                (step as f64, quantile(curves.iter().map(|curve| curve[index].into()), probability))
            })
        };
        self.add_line(name, compute_points(0.5));
        self.add_dashed_line("", compute_points(0.9));
    }

    /// Points without a line, in the next colour.
    pub fn add_dots(&mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) {
        self.add_series(name, to_exact_points(points), Style::Dots, self.next_colour());
    }

    /// A dashed line in the colour of the last series, for its true value, target or bound.
    pub fn add_dashed_line(&mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) {
        self.add_series(
            name,
            to_exact_points(points),
            Style::Dashed,
            self.series.last().map_or(GREY, |series| series.colour),
        );
    }

    /// A grey dashed line, such as a predicted slope.
    pub fn add_guide(&mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) {
        self.add_series(name, to_exact_points(points), Style::Dashed, GREY);
    }

    fn next_colour(&self) -> RGBColor {
        COLOURS[self.series.iter().filter(|series| series.style != Style::Dashed).count()
            % COLOURS.len()]
    }

    fn add_series(
        &mut self,
        name: &str,
        points: impl IntoIterator<Item = (f64, Estimate)>,
        style: Style,
        colour: RGBColor,
    ) {
        let points = points
            .into_iter()
            .filter(|(x, y)| self.x.can_display(*x) && self.y.can_display(y.mean))
            .collect();
        self.series.push(Series {
            name: replace_control_characters(name).chars().take(56).collect(),
            points,
            style,
            colour,
        });
    }

    /// An `<svg>` element, which is also a complete file.
    ///
    /// # Errors
    /// If drawing fails.
    pub fn to_svg(&self) -> Result<String, RenderError> {
        self.draw_svg().map_err(|cause| RenderError::Plot { title: self.title.clone(), cause })
    }

    fn draw_svg(&self) -> DrawResult<String> {
        let legend_entries: Vec<_> =
            self.series.iter().filter(|series| !series.name.is_empty()).collect();
        let mut svg = String::new();
        {
            let height = self.height();
            let root =
                SVGBackend::with_string(&mut svg, (FIGURE_SIZE.0, height)).into_drawing_area();
            root.fill(&WHITE)?;
            let (figure, legend) = root.split_vertically(FIGURE_SIZE.1);
            self.draw_figure(&figure)?;
            for (index, series) in (0..).zip(legend_entries) {
                let (x, y) = (70 + 345 * (index % 2), LEGEND_ROW_HEIGHT as i32 * (index / 2) + 8);
                let (line, stroke) = ([(x, y), (x + 24, y)], series.colour.stroke_width(2));
                match series.style {
                    Style::Line => legend.draw(&PathElement::new(line, stroke))?,
                    Style::Dashed => legend
                        .draw(&plotters::element::DashedPathElement::new(line, 6, 3, stroke))?,
                    Style::Area => legend.draw(&Rectangle::new(
                        [(x, y - 5), (x + 24, y + 5)],
                        series.colour.filled(),
                    ))?,
                    Style::Dots => {
                        legend.draw(&Circle::new((x + 12, y), 3, series.colour.filled()))?
                    }
                }
                legend.draw(&Text::new(
                    series.name.as_str(),
                    (x + 30, y - 5),
                    ("sans-serif", 15),
                ))?;
            }
            root.present()?;
        }
        Ok(svg)
    }

    /// Stacks `plots` vertically in one SVG file.
    ///
    /// # Errors
    /// If drawing fails.
    pub fn stack_to_svg(plots: &[Plot]) -> Result<String, RenderError> {
        let (mut panels, mut top) = (String::new(), 0);
        for plot in plots {
            panels += &format!("<g transform=\"translate(0 {top})\">\n{}</g>\n", plot.to_svg()?);
            top += plot.height();
        }
        let size = format!("width=\"{}\" height=\"{top}\"", FIGURE_SIZE.0);
        Ok(format!("<svg {size} xmlns=\"http://www.w3.org/2000/svg\">\n{panels}</svg>\n"))
    }

    fn height(&self) -> u32 {
        let legend_entries = self.series.iter().filter(|series| !series.name.is_empty()).count();
        FIGURE_SIZE.1 + LEGEND_ROW_HEIGHT * legend_entries.div_ceil(2) as u32 + 8
    }

    fn draw_figure(
        &self,
        area: &DrawingArea<SVGBackend, plotters::coord::Shift>,
    ) -> DrawResult<()> {
        let points = || self.series.iter().flat_map(|series| &series.points);
        let x = self.x.compute_range(points().map(|point| point.0), 0.02);
        let area_base = self.series.iter().any(|series| series.style == Style::Area).then_some(0.0);
        let y = self.y.compute_range(
            points().flat_map(|(_, y)| [y.mean, y.mean + y.margin]).chain(area_base),
            0.06,
        );
        let mut chart = ChartBuilder::on(area)
            .caption(replace_control_characters(&self.title), ("sans-serif", 19))
            .margin(8)
            .margin_right(30)
            .x_label_area_size(44)
            .y_label_area_size(78)
            .build_cartesian_2d(x, y)?;
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(replace_control_characters(&self.x.label))
            .y_desc(replace_control_characters(&self.y.label))
            .bold_line_style(RGBColor(230, 233, 237));
        mesh.label_style(("sans-serif", 15)).axis_desc_style(("sans-serif", 16)).draw()?;
        // Bands overlap, so their opacity falls with their number.
        let opacity = (0.7 / self.series.len() as f64).min(0.18);
        for Series { points, style, colour, .. } in &self.series {
            let edge = |sign: f64| points.iter().map(move |(x, y)| (*x, y.mean + sign * y.margin));
            if points.iter().any(|(_, y)| y.margin > 0.0) {
                let outline: Vec<_> = edge(1.0).chain(edge(-1.0).rev()).collect();
                chart.draw_series([Polygon::new(
                    outline,
                    colour.mix(if *style == Style::Area { 0.85 } else { opacity }),
                )])?;
            }
            let stroke = colour.stroke_width(if points.len() > 300 { 1 } else { 2 });
            match style {
                Style::Line => _ = chart.draw_series(LineSeries::new(edge(0.0), stroke))?,
                Style::Dashed => {
                    _ = chart.draw_series(DashedLineSeries::new(edge(0.0), 6, 4, stroke))?
                }
                Style::Dots | Style::Area => {}
            }
            if *style == Style::Dots || (*style == Style::Line && points.len() <= 16) {
                chart.draw_series(edge(0.0).map(|point| Circle::new(point, 3, colour.filled())))?;
            }
        }
        Ok(())
    }
}

fn to_exact_points(
    points: impl IntoIterator<Item = (f64, f64)>,
) -> impl Iterator<Item = (f64, Estimate)> {
    points.into_iter().map(|(x, y)| (x, Estimate::exact(y)))
}
