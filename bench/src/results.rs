//! The samples of a run, and the conditions that they were taken under.

use std::{env, fs, thread};

use anyhow::Result;
use serde::Serialize;

use crate::{
    contender::Contender,
    options::Options,
    sample::{Sample, Unit, quantile, rounded},
    scenario::Case,
};

/// One figure over all repeats.
#[derive(Serialize)]
pub struct Series {
    pub case: String,
    pub size: usize,
    pub contender: Contender,
    pub figure: &'static str,
    pub unit: Unit,
    pub values: Vec<f64>,
}

impl Series {
    pub fn median(&self) -> f64 {
        quantile(&self.values, 0.5)
    }

    pub fn range(&self) -> [f64; 2] {
        [0.0, 1.0].map(|fraction| quantile(&self.values, fraction))
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Conditions {
    pub processor: String,
    pub cores: usize,
    pub kubernetes: String,
    /// The cargo profile's folder, such as `release`.
    pub build: String,
    /// The controller manager's requests a second, unless the cluster is not the benchmark's own.
    pub rate_limit: Option<String>,
    pub repeats: usize,
    pub shrink: usize,
}

#[derive(Default, Serialize)]
pub struct Results {
    pub conditions: Conditions,
    pub series: Vec<Series>,
    pub failures: Vec<String>,
}

impl Results {
    pub fn new(options: &Options) -> Result<Self> {
        let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
        let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        let build = options.baton.parent().and_then(|folder| folder.file_name());
        let conditions = Conditions {
            processor: model.map_or(env::consts::ARCH, |(_, name)| name).into(),
            cores: thread::available_parallelism()?.get(),
            kubernetes: String::new(),
            build: build.unwrap_or_default().to_string_lossy().into(),
            rate_limit: (!options.reuse).then(|| env::var("CLUSTER_QPS").unwrap_or_else(|_| "20".into())),
            repeats: options.repeats.get(),
            shrink: options.shrink.get(),
        };
        Ok(Self { conditions, ..Self::default() })
    }

    /// Adds a trial's outcome, and tells the person who is waiting.
    pub fn add(&mut self, case: &Case, contender: Contender, outcome: Result<Vec<Sample>>) {
        let title = format!("{}, {}", case.name(), contender.name());
        match outcome {
            Ok(samples) => {
                let show = |it: &Sample| format!("{} {}{}", it.figure, rounded(it.value), it.unit.suffix());
                eprintln!("{title}: {}", samples.iter().map(show).collect::<Vec<_>>().join("; "));
                samples.into_iter().for_each(|sample| self.push(case, &sample));
            }
            Err(error) => {
                eprintln!("{title}: FAILED: {error:#}");
                self.failures.push(format!("{title}: {error:#}"));
            }
        }
    }

    fn push(&mut self, case: &Case, &Sample { contender, figure, unit, value }: &Sample) {
        let (case, size) = (case.name(), case.size);
        match self.series.iter_mut().find(|it| it.case == case && it.contender == contender && it.figure == figure) {
            Some(series) => series.values.push(value),
            None => self.series.push(Series { case, size, contender, figure, unit, values: vec![value] }),
        }
    }

    pub fn find(&self, case: &str, contender: Contender, figure: &str) -> Option<&Series> {
        self.series.iter().find(|it| it.case == case && it.contender == contender && it.figure == figure)
    }
}
