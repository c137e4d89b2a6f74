//! Runs the selected experiments, and summarizes their verdicts for each source.

use anyhow::Result;
use bench_report::{Claim, Overview, Report, Section, Table, Verdict};
use bench_suite::runner::{JobError, JobRunner};
use rayon::prelude::*;

use super::{EXPERIMENTS, Experiment, Options, Selection};

/// Who makes a claim.
#[derive(Clone, Copy)]
pub enum Source {
    LuoGuptaKolar,
    MuthirayanKhargonekar,
    OtherPapers,
    Trimtab,
}

impl Source {
    const ALL: [Self; 4] =
        [Self::LuoGuptaKolar, Self::MuthirayanKhargonekar, Self::OtherPapers, Self::Trimtab];

    pub fn name(self) -> &'static str {
        match self {
            Self::LuoGuptaKolar => "Luo, Gupta and Kolar",
            Self::MuthirayanKhargonekar => "Muthirayan and Khargonekar",
            Self::OtherPapers => "Other papers",
            Self::Trimtab => "Trimtab's own aims",
        }
    }

    /// Marks `claim` as this source's, in an experiment whose other claims are another's.
    pub fn assign(self, mut claim: Claim) -> Claim {
        claim.source = self.name();
        claim
    }

    /// The statement of the main result, and the name of its plot.
    fn describe_main_result(self) -> (&'static str, &'static str) {
        match self {
            Self::LuoGuptaKolar => (
                "On a plant with total variation V over T steps, adaptive restart has regret \
                 V^(2/5) T^(3/5), up to logarithms, without knowing V. No controller has less, and the \
                 best fixed window can have V^(1/3) T^(2/3).",
                "adaptive-restart-flips",
            ),
            Self::MuthirayanKhargonekar => (
                "Over N episodes of T steps on related plants, the mean regret and the mean violation \
                 of the input constraints are O((1 + log N/N) T^(3/4)). The proof rests on Eq. 90.",
                "meta-rates-in-t",
            ),
            Self::OtherPapers => (
                "Certainty equivalence, Thompson sampling, optimism, StabL and reward-biased maximum \
                 likelihood have √T regret, up to logarithms, on a time-invariant plant.",
                "rivals-rates",
            ),
            Self::Trimtab => (
                "The aim is that the adaptive controller, with its defaults, has less regret than baselines \
                 that are tuned for each plant, also outside the papers' assumptions.",
                "untuned-ratio",
            ),
        }
    }

    /// A row for each experiment with claims of this source; `None` if there is none.
    fn summarize(self, sections: &[Section]) -> Option<Overview> {
        let mut table = Table::new("", "", ["experiment", "claims that hold", "verdict"]);
        let mut has_rows = false;
        for section in sections {
            let claims = section.claims.iter().filter(|claim| claim.source == self.name());
            let verdicts: Vec<_> = claims.map(Claim::verdict).collect();
            let Some(&verdict) = verdicts.iter().max() else { continue };
            let holding_count =
                verdicts.iter().filter(|&&verdict| verdict == Verdict::Holds).count();
            let counts = format!("{holding_count} of {}", verdicts.len());
            // The description of an experiment with several sources states the first one's claim.
            let title = match section.title.split_once(':') {
                Some((name, _)) if section.claims[0].source != self.name() => {
                    format!("{name}: our own claims")
                }
                _ => section.title.clone(),
            };
            table.push([title.into(), counts.into(), verdict.into()]);
            has_rows = true;
        }
        let (description, plot_name) = self.describe_main_result();
        has_rows.then(|| Overview {
            title: self.name().into(),
            description: description.into(),
            table,
            plot_name,
        })
    }
}

/// Returns `None` if the runner defers a measurement.
fn run_experiment(
    experiment: &Experiment,
    runner: &JobRunner,
    options: Options,
) -> Result<Option<Section>> {
    let mut section = match (experiment.run)(runner, options) {
        Err(error) if matches!(error.downcast_ref(), Some(JobError::Deferred)) => return Ok(None),
        result => result.map_err(|error| error.context(experiment.name))?,
    };
    section.title = format!("{}: {}", experiment.name, experiment.description);
    for claim in &mut section.claims {
        claim.name = format!("{}: {}", experiment.name, claim.name);
        if claim.source.is_empty() {
            claim.source = experiment.source.name();
        }
    }
    Ok(Some(section))
}

/// Returns `None` if the runner defers a measurement.
pub fn build_report(selection: &Selection, runner: &JobRunner) -> Result<Option<Report>> {
    let options = Options { scale: selection.scale, seed: selection.seed };
    let sections: Vec<_> = (EXPERIMENTS.par_iter().with_max_len(1))
        .filter(|experiment| selection.experiments.iter().any(|name| name == experiment.name))
        .map(|experiment| run_experiment(experiment, runner, options))
        .collect::<Result<_>>()?;
    let Some(sections) = sections.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
    let claims: Vec<_> =
        sections.iter().flat_map(|section| &section.claims).map(Claim::to_json).collect();
    let (names, flag) =
        (selection.experiments.join(" "), options.select(" --small", "", " --full"));
    Ok(Some(Report {
        title: "Trimtab: the papers, reproduced".into(),
        overviews: Source::ALL
            .into_iter()
            .filter_map(|source| source.summarize(&sections))
            .collect(),
        sections,
        data_files: Vec::new(),
        settings: vec![
            ("command", format!("trimtab reproduce {names}{flag} --seed {}", options.seed)),
            ("seed", options.seed.to_string()),
        ],
        json: serde_json::json!({ "claims": claims }),
    }))
}
