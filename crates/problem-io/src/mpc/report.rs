//! The text report and the plot of a closed loop.

use bench_report::{Axis, Cell, Plot, Table, format_number};

use super::Job;
use super::schedule::{Phase, is_bounded};
use super::simulation::{Plan, Trace};
use crate::Result;

/// The maximum number of steps to print.
const MAX_ROWS: usize = 20;
/// The maximum number of signals of one kind to print or draw.
const MAX_SIGNALS: usize = 6;
/// A relative excess below this is solver tolerance, and is not reported.
const EXCESS_TOLERANCE: f64 = 1e-7;

/// A table of the signals, a summary, and the prediction if the trace has one.
pub fn render_text(job: &Job, trace: &Trace) -> String {
    let interval = job.steps.div_ceil(MAX_ROWS);
    let caption = if interval == 1 {
        "Closed loop".into()
    } else {
        format!("Closed loop, one step in {interval}")
    };
    let mut parts = vec![render_signals(
        &caption,
        "step",
        interval,
        [("u", &trace.u), ("y", &trace.y), ("x", &trace.x)],
    )];
    let mut summary = format!("Cost: {}\n", format_number(trace.cost));
    let mut kinds = trace.status.clone();
    kinds.sort_unstable();
    for same in kinds.chunk_by(|a, b| a == b) {
        summary += &format!("Steps {}: {}\n", same[0].replace('-', " "), same.len());
    }
    let largest = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
    let percent = |fraction: f64| format_number(100.0 * fraction);
    if largest(&trace.violation) > 0.0 {
        let (absolute, relative) = (largest(&trace.violation), largest(&trace.relative_violation));
        summary += &format!(
            "Plans violated soft limits by up to {}, and up to {}% of a limit's scale\n",
            format_number(absolute),
            percent(relative)
        );
    }
    if trace.relative_excess > EXCESS_TOLERANCE {
        let ((signal, excess), relative) = (&trace.worst_signal, percent(trace.relative_excess));
        summary += &format!(
            "The loop left its limits: {signal} by up to {}, {relative}% of its scale\n",
            format_number(*excess)
        );
    }
    summary.extend(trace.notes.iter().map(|note| format!("{note}\n")));
    parts.push(summary);
    parts.extend(trace.plan.iter().flat_map(render_plan));
    parts.join("\n")
}

fn render_signals<const KINDS: usize>(
    caption: &str,
    unit: &str,
    interval: usize,
    kinds: [(&str, &Vec<Vec<f64>>); KINDS],
) -> String {
    let width = |rows: &Vec<Vec<f64>>| rows.first().map_or(0, Vec::len).min(MAX_SIGNALS);
    let names =
        kinds.iter().flat_map(|(name, rows)| (1..=width(rows)).map(move |i| format!("{name}{i}")));
    let mut table = Table::new("", caption, [unit.to_owned()].into_iter().chain(names));
    for step in (0..kinds[0].1.len()).step_by(interval) {
        let values =
            kinds.iter().flat_map(|(_, rows)| (0..width(rows)).map(|i| rows[step][i].into()));
        table.push([Cell::from(step.to_string().as_str())].into_iter().chain(values));
    }
    let is_truncated =
        kinds.iter().any(|(_, rows)| rows.first().is_some_and(|row| row.len() > MAX_SIGNALS));
    table.to_text() + if is_truncated { "--json gives every signal.\n" } else { "" }
}

fn render_plan(plan: &Plan) -> [String; 2] {
    let mut table = Table::new("", "Multipliers", ["stage", "limit", "value"]);
    for multiplier in &plan.multipliers {
        let stage = multiplier.stage.to_string();
        table.push([
            stage.as_str().into(),
            multiplier.limit.as_str().into(),
            multiplier.value.into(),
        ]);
    }
    [render_signals("Plan", "stage", 1, [("u", &plan.u), ("x", &plan.x)]), table.to_text()]
}

/// The lower limit, upper limit and target of a signal in a phase; not finite where it has none.
type GetLevels<'a> = &'a dyn Fn(&Phase, usize) -> [f64; 3];

/// An SVG with a panel for each signal; of many signals, those with limits come first.
///
/// # Errors
/// If the plot cannot be rendered.
pub fn render_plot(job: &Job, trace: &Trace) -> Result<String> {
    let target = |phase: &Phase, value: f64| if phase.y_ref.is_some() { f64::NAN } else { value };
    let moves: Vec<_> = (0..if job.has_move_limits { job.steps } else { 0 })
        .map(|time| trace.compute_move(time))
        .collect();
    let kinds: [(&str, &[Vec<f64>], GetLevels); 4] = [
        ("output y", &trace.y, &|phase, i| {
            let set_point = phase.y_ref.as_ref().map_or(f64::NAN, |set_points| set_points[i]);
            [*phase.outputs[i].start(), *phase.outputs[i].end(), set_point]
        }),
        ("state x", &trace.x, &|phase, i| {
            [
                phase.limits.states().lower()[i],
                phase.limits.states().upper()[i],
                target(phase, phase.x_ref[i]),
            ]
        }),
        ("input u", &trace.u, &|phase, i| {
            [phase.limits.inputs().lower()[i], phase.limits.inputs().upper()[i], f64::NAN]
        }),
        ("move Δu", &moves, &|phase, i| {
            [*phase.moves[i].start(), *phase.moves[i].end(), f64::NAN]
        }),
    ];
    let mut panels = Vec::new();
    for (name, rows, get_levels) in kinds {
        let mut signals: Vec<_> = (0..rows.first().map_or(0, Vec::len)).collect();
        let has_limit = |i| {
            job.schedule
                .phases
                .iter()
                .map(|phase| get_levels(phase, i))
                .any(|[lower, upper, _]| is_bounded(&(lower..=upper)))
        };
        signals.sort_by_key(|&i| !has_limit(i));
        signals.truncate(MAX_SIGNALS);
        signals.sort_unstable();
        for i in signals {
            let values = rows.iter().map(|row| row[i]).collect::<Vec<_>>();
            panels.push(create_panel(job, &format!("{name}{}", i + 1), &values, |phase| {
                get_levels(phase, i)
            }));
        }
    }
    if job.schedule.at(0).limits.inputs().rows().len() > 0 {
        let excess = |(time, input): (usize, &Vec<f64>)| {
            let faces = job.schedule.at(time).limits.inputs().rows();
            faces
                .map(|(normal, offset)| lqr_core::vector::dot(normal, input) - offset)
                .fold(f64::MIN, f64::max)
        };
        let values: Vec<_> = trace.u.iter().enumerate().map(excess).collect();
        panels
            .push(create_panel(job, "largest of Fu − b", &values, |_| [f64::NAN, 0.0, f64::NAN]));
    }
    Ok(Plot::stack_to_svg(&panels)?)
}

fn create_panel(
    job: &Job,
    name: &str,
    values: &[f64],
    get_levels: impl Fn(&Phase) -> [f64; 3],
) -> Plot {
    let mut plot = Plot::new("", name, Axis::linear("step"), Axis::linear(name));
    let get_step_points = |level: usize| {
        let starts = job.schedule.phases.iter().map(|phase| phase.start.min(job.steps));
        let spans =
            job.schedule.phases.iter().zip(starts.clone().zip(starts.skip(1).chain([job.steps])));
        let spans = spans.filter(|(_, (from, to))| from < to);
        let points = spans.flat_map(|(phase, (from, to))| {
            [from, to].map(|step| (step as f64, get_levels(phase)[level]))
        });
        Some(points.filter(|point| point.1.is_finite()).collect::<Vec<_>>())
            .filter(|points| !points.is_empty())
    };
    plot.add_line(name, values.iter().enumerate().map(|(step, &value)| (step as f64, value)));
    get_step_points(2).into_iter().for_each(|points| plot.add_dashed_line("target", points));
    for (level, name) in ["lower limit", "upper limit"].into_iter().enumerate() {
        get_step_points(level).into_iter().for_each(|points| plot.add_guide(name, points));
    }
    plot
}
