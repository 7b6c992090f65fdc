//! The table of figures and their targets, for people and as JSON.

use std::fmt::{self, Display};

use serde::Serialize;

/// A target for the ratio to the baseline, or for Heddle's own figure where there is none.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
}

/// One run's figure. Its name is the same in every run, and no other row's.
#[derive(Debug, Serialize)]
pub(crate) struct Row {
    figure: String,
    unit: &'static str,
    heddle: f64,
    against: Option<String>,
    baseline: Option<f64>,
    ratio: Option<f64>,
    target: Option<Target>,
    met: Option<bool>,
}

impl Row {
    pub(crate) fn against(&mut self, name: impl Display, baseline: f64) -> &mut Self {
        self.against = Some(name.to_string());
        self.baseline = Some(baseline);
        self.ratio = Some(self.heddle / baseline);
        self
    }

    /// Comes after [`Self::against`].
    pub(crate) fn target(&mut self, target: Target) {
        let judged = self.ratio.unwrap_or(self.heddle);
        self.target = Some(target);
        self.met = Some(match target {
            Target::AtLeast(least) => judged >= least,
            Target::AtMost(most) => judged <= most,
        });
    }

    /// Sets a target for the ratio to a baseline that may not have been measured.
    pub(crate) fn judge(&mut self, baseline: Option<(impl Display, f64)>, target: Target) {
        if let Some((name, baseline)) = baseline {
            self.against(name, baseline).target(target);
        }
    }
}

/// Something seen on the way to a row.
#[derive(Debug, Serialize)]
struct Detail {
    of: String,
    figures: serde_json::Map<String, serde_json::Value>,
}

#[derive(Debug, Default, Serialize)]
struct Run {
    rows: Vec<Row>,
    details: Vec<Detail>,
}

#[derive(Debug, Default)]
pub(crate) struct Report {
    runs: Vec<Run>,
}

impl Report {
    pub(crate) fn begin_run(&mut self) {
        self.runs.push(Run::default());
    }

    fn run(&mut self) -> &mut Run {
        self.runs.last_mut().expect("a run has begun")
    }

    pub(crate) fn row(
        &mut self,
        figure: impl Display,
        heddle: f64,
        unit: &'static str,
    ) -> &mut Row {
        let (against, baseline, ratio, target, met) = Default::default();
        let (figure, rows) = (figure.to_string(), &mut self.run().rows);
        assert!(rows.iter().all(|row| row.figure != figure), "two rows are named {figure:?}");
        rows.push_mut(Row { figure, unit, heddle, against, baseline, ratio, target, met })
    }

    /// Printed at once, since a whole run takes over an hour.
    pub(crate) fn detail(&mut self, of: impl Display, figures: &[(&str, f64)]) {
        let shown = figures.iter().map(|(name, value)| format!("{name} {}", rounded(*value)));
        println!("{of}: {}", Vec::from_iter(shown).join(", "));
        let figures = figures.iter().map(|(name, value)| (name.to_string(), (*value).into()));
        self.run().details.push(Detail { of: of.to_string(), figures: figures.collect() });
    }

    pub(crate) fn json(&self) -> String {
        format!("{:#}", serde_json::json!({ "rows": self.summaries(), "runs": self.runs }))
    }

    fn summaries(&self) -> Vec<Summary<'_>> {
        let rows = || self.runs.iter().flat_map(|run| &run.rows);
        let figures = distinct(rows().map(|row| &row.figure));
        let named = |figure| Vec::from_iter(rows().filter(|row| row.figure == figure));
        figures.into_iter().map(|figure| Summary::of(&named(figure.as_str()))).collect()
    }
}

/// A figure over all runs. Each ratio is taken within its run, so the medians need not divide.
#[derive(Serialize)]
struct Summary<'a> {
    figure: &'a str,
    unit: &'static str,
    heddle: Spread,
    /// The best of stock can differ between runs.
    against: Vec<&'a str>,
    baseline: Option<Spread>,
    ratio: Option<Spread>,
    target: Option<Target>,
    /// In each run that had the target.
    met: Vec<bool>,
}

impl<'a> Summary<'a> {
    fn of(rows: &[&'a Row]) -> Self {
        Self {
            figure: &rows[0].figure,
            unit: rows[0].unit,
            heddle: Spread::of(rows.iter().map(|row| row.heddle)).unwrap(),
            against: distinct(rows.iter().filter_map(|row| row.against.as_deref())),
            baseline: Spread::of(rows.iter().filter_map(|row| row.baseline)),
            ratio: Spread::of(rows.iter().filter_map(|row| row.ratio)),
            target: rows.iter().find_map(|row| row.target),
            met: rows.iter().filter_map(|row| row.met).collect(),
        }
    }

    fn cells(&self) -> [Option<String>; 6] {
        let bound_unit = if self.ratio.is_some() { "" } else { self.unit };
        let met = self.met.iter().filter(|met| **met).count();
        [
            Some(self.figure.into()),
            Some(self.heddle.in_unit(self.unit)),
            self.baseline
                .map(|it| format!("{}, {}", it.in_unit(self.unit), self.against.join(" or "))),
            self.ratio.map(|it| it.in_unit("")),
            self.target.map(|target| match target {
                Target::AtLeast(least) => format!("≥ {}", amount(least, bound_unit)),
                Target::AtMost(most) => format!("≤ {}", amount(most, bound_unit)),
            }),
            self.target.map(|_| match met {
                0 => "no".into(),
                _ if met == self.met.len() => "yes".into(),
                _ => format!("in {met} of {} runs", self.met.len()),
            }),
        ]
    }
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Spread {
    pub median: f64,
    least: f64,
    most: f64,
}

impl Spread {
    /// `None` if there are no values.
    pub(crate) fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        let (least, most, count) = (*values.first()?, *values.last()?, values.len());
        Some(Self { median: values[(count - 1) / 2].midpoint(values[count / 2]), least, most })
    }

    fn in_unit(self, unit: &str) -> String {
        let [median, least, most] = [self.median, self.least, self.most].map(rounded);
        let median = amount(median, unit);
        if least == most { median } else { format!("{median} ({least} to {most})") }
    }
}

/// As a Markdown table.
impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.runs.len() > 1 {
            writeln!(f, "The median and the range of {} runs:\n", self.runs.len())?;
        }
        writeln!(
            f,
            "| Figure | Heddle | Against | Ratio | Target | Met |\n|---|--:|---|--:|---|---|"
        )?;
        for summary in self.summaries() {
            writeln!(f, "| {} |", summary.cells().map(Option::unwrap_or_default).join(" | "))?;
        }
        Ok(())
    }
}

/// In the order in which they first come.
fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}

fn amount(value: impl Display, unit: &str) -> String {
    format!("{value} {unit}").trim_end().to_owned()
}

/// To three significant figures, or to a whole number.
fn rounded(value: f64) -> String {
    let decimals = if value.fract() == 0.0 { 0.0 } else { 2.0 - value.abs().log10().floor() };
    format!("{value:.*}", decimals.max(0.0) as usize)
}
