//! Where two transcripts differ, and the list of differences that are intended.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use anyhow::{Context, Result, bail};

use crate::observation::{Figure, Transcript};

/// The value of a figure that one side does not have.
const ABSENT: &str = "-";

/// One figure that has the same two values over a run of steps.
///
/// It is written `scenario | steps | figure | stock | Heddle`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    pub scenario: String,
    steps: RangeInclusive<usize>,
    figure: Figure,
    stock: String,
    heddle: String,
}

impl Difference {
    pub fn between(scenario: &str, stock: &Transcript, heddle: &Transcript) -> Vec<Self> {
        let mut found = Vec::<Self>::new();
        for (step, (stock, heddle)) in stock.iter().zip(heddle).enumerate() {
            for figure in BTreeSet::from_iter(stock.keys().chain(heddle.keys())) {
                let [stock, heddle] =
                    [stock, heddle].map(|side| side.get(figure).map_or(ABSENT, String::as_str));
                let continued = found.iter_mut().find(|earlier| {
                    (&earlier.figure, &*earlier.stock, &*earlier.heddle) == (figure, stock, heddle)
                        && earlier.steps.end() + 1 == step
                });
                match continued {
                    Some(earlier) => earlier.steps = *earlier.steps.start()..=step,
                    None if stock == heddle => {}
                    None => found.push(Self {
                        scenario: scenario.into(),
                        steps: step..=step,
                        figure: figure.clone(),
                        stock: stock.into(),
                        heddle: heddle.into(),
                    }),
                }
            }
        }
        found
    }

    /// Reads a list in which each difference stands under a `[name]`, and `#` starts a comment.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        let mut is_named = false;
        let mut list = Vec::new();
        for (line, number) in text.lines().map(str::trim).zip(1..) {
            match line.chars().next() {
                None | Some('#') => {}
                Some('[') => is_named = true,
                Some(_) if !is_named => bail!("line {number} stands under no [name]"),
                Some(_) => list.push(line.parse().with_context(|| format!("line {number}"))?),
            }
        }
        Ok(list)
    }

    /// Puts Heddle's value in place of stock's.
    pub fn apply(&self, transcript: &mut Transcript) {
        for observation in
            transcript.iter_mut().take(self.steps.end() + 1).skip(*self.steps.start())
        {
            match self.heddle.as_str() {
                ABSENT => observation.remove(&self.figure),
                value => observation.insert(self.figure.clone(), value.into()),
            };
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scenario, steps, figure, stock, heddle } = self;
        write!(f, "{scenario} | {}", steps.start())?;
        if steps.start() != steps.end() {
            write!(f, "-{}", steps.end())?;
        }
        write!(f, " | {figure} | {stock} | {heddle}")
    }
}

impl FromStr for Difference {
    type Err = anyhow::Error;

    fn from_str(line: &str) -> Result<Self> {
        let [scenario, steps, figure, stock, heddle] =
            Vec::from_iter(line.split('|').map(str::trim))[..]
        else {
            bail!("a difference is `scenario | steps | figure | stock | Heddle`");
        };
        let (first, last) = steps.split_once('-').unwrap_or((steps, steps));
        Ok(Self {
            scenario: scenario.into(),
            steps: first.parse()?..=last.parse()?,
            figure: figure.into(),
            stock: stock.into(),
            heddle: heddle.into(),
        })
    }
}
