//! Collects results, and writes them as tables and as JSON.

use std::{fmt::Write, fs, path::Path};

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::{chart, contest::Pair};

/// idem beside a baseline.
pub struct Row {
    pub name: &'static str,
    pub target: Pair,
    /// Our throughput over the baseline's.
    pub ratio: Pair,
    /// Each contender's calls per second, ours first.
    pub rates: Vec<(&'static str, Pair)>,
}

/// A measurement that is not a row.
struct Figure {
    name: String,
    value: f64,
    unit: &'static str,
}

pub struct Report {
    filters: Vec<String>,
    rows: Vec<Row>,
    figures: Vec<Figure>,
}

impl Report {
    pub fn new(filters: Vec<String>) -> Self {
        Self { filters, rows: Vec::new(), figures: Vec::new() }
    }

    /// Whether the row or group of figures called `name` is to be run.
    pub fn wants(&self, name: &str) -> bool {
        let is_selected = |filter: &String| {
            name.strip_prefix(filter).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
        };
        self.filters.is_empty() || self.filters.iter().any(is_selected)
    }

    pub fn row(&mut self, row: Row) {
        eprintln!("{}", row.line());
        self.rows.push(row);
    }

    pub fn figure(&mut self, name: impl Into<String>, value: f64, unit: &'static str) {
        let figure = Figure { name: name.into(), value, unit };
        eprintln!("{}", figure.line());
        self.figures.push(figure);
    }

    /// Prints the tables, and writes `results.json` and `chart.svg` into `folder`.
    pub fn finish(&self, folder: &Path) -> Result<()> {
        let mut text = String::new();
        if !self.rows.is_empty() {
            text += "\n| row | first call | target | replay | target | thousand calls a second (first, replay) |\n";
            text += "|---|--:|--:|--:|--:|---|\n";
            self.rows.iter().try_for_each(|row| writeln!(text, "{}", row.line()))?;
        }
        if !self.figures.is_empty() {
            text += "\n| measurement | median |\n|---|--:|\n";
            self.figures.iter().try_for_each(|figure| writeln!(text, "{}", figure.line()))?;
        }
        print!("{text}");

        let ratios = self.rows.iter().map(|Row { name, ratio, .. }| {
            ((*name).to_owned(), json!({ "first": ratio.first, "replay": ratio.replay }))
        });
        fs::create_dir_all(folder)?;
        fs::write(folder.join("chart.svg"), chart::svg(&self.rows)?)?;
        let ratios = Value::Object(ratios.collect::<Map<_, _>>());
        Ok(fs::write(folder.join("results.json"), format!("{ratios:#}\n"))?)
    }
}

impl Row {
    fn line(&self) -> String {
        let Self { name, target, ratio, .. } = self;
        let rates = self.rates.iter().map(|(name, rate)| {
            format!("{name} {}, {}", rounded(rate.first / 1e3), rounded(rate.replay / 1e3))
        });
        let rates = rates.collect::<Vec<_>>().join("; ");
        let (first, replay) = (ratio.first, ratio.replay);
        format!(
            "| `{name}` | {first:.2} | {} | {replay:.2} | {} | {rates} |",
            target.first, target.replay
        )
    }
}

impl Figure {
    fn line(&self) -> String {
        format!("| {} | {} {} |", self.name, rounded(self.value), self.unit)
    }
}

/// Three digits are more than the noise allows.
fn rounded(value: f64) -> String {
    match value.abs() {
        100.0.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}
