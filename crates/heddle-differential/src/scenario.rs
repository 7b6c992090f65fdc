//! The part of the scenario format of `heddle simulate` that can be played over Hadoop IPC.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::observation::Figure;

pub(crate) type Properties = BTreeMap<String, String>;

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Scenario {
    pub name: String,
    pub(crate) properties: Properties,
    #[serde(default)]
    pub(crate) config_refused: bool,
    #[serde(default)]
    pub(crate) steps: Vec<Step>,
    /// Whether stock is made to work out its cached limits again after each step.
    #[serde(skip)]
    pub fresh: bool,
    /// Figures that the two sides define differently, and that are left out.
    #[serde(skip)]
    pub(crate) incomparable: BTreeSet<Figure>,
}

impl Scenario {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Ok::<_, anyhow::Error>(serde_json::from_slice(&fs::read(path)?)?);
        read().with_context(|| format!("cannot play {}", path.display()))
    }
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Step {
    #[serde(flatten)]
    pub action: Action,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Action {
    AddLabel { name: String, exclusive: bool },
    SetLabel { node: String, label: String },
    AddNode(Node),
    RemoveNode { id: String },
    Submit(Submit),
    Ask(Ask),
    Complete { app: String, count: usize },
    Finish { app: String },
    Configure(Properties),
    Expect(Expect),
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Node {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rack: Option<String>,
    pub memory_mb: i64,
    pub vcores: i32,
    pub label: Option<String>,
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Submit {
    pub app: String,
    pub user: String,
    pub queue: String,
    pub label: Option<String>,
    pub priority: Option<i32>,
    pub am: Am,
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Am {
    pub memory_mb: i64,
    pub vcores: i32,
    pub label: Option<String>,
    #[serde(default)]
    pub requests: Vec<Location>,
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Ask {
    pub app: String,
    pub priority: i32,
    pub count: i32,
    pub memory_mb: i64,
    pub vcores: i32,
    pub label: Option<String>,
    #[serde(default)]
    pub requests: Vec<Location>,
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Location {
    pub location: String,
    pub relax: bool,
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Expect {
    pub app: Option<String>,
    pub queue: Option<String>,
    pub partition: Option<String>,
    #[serde(flatten)]
    pub figures: Map<String, Value>,
}
