//! How far a move from or to a stock ResourceManager has come.

use heddle_client::proto::Succession;
use heddle_client::proto::succession::Stage;
use heddle_core::yarn;
use serde_json::{Value, json};

/// So many of the missing are named in a sentence.
const NAMED: usize = 10;

pub(super) fn sentence(it: &Succession) -> String {
    let stage = match it.stage() {
        Stage::Unspecified => yarn::Stage::Open,
        Stage::Importing => yarn::Stage::Importing,
        Stage::AwaitingNodes => yarn::Stage::AwaitingNodes,
        Stage::Adopting => yarn::Stage::Adopting,
        Stage::Settling => yarn::Stage::Settling,
        Stage::HandedBack => yarn::Stage::HandedBack,
    };
    let opening = stage.sentence().unwrap_or("A move is under way.");
    let missing = |what: &str, names: &[String], count: u32| {
        let named = &names[..names.len().min(NAMED)];
        match (count, (count as usize).saturating_sub(named.len())) {
            (0, _) => String::new(),
            (_, 0) => format!(" It waits for {what} {}.", named.join(", ")),
            (_, more) => format!(" It waits for {what} {} and {more} more.", named.join(", ")),
        }
    };
    let nodes = missing("the nodes", &it.missing_nodes, it.missing_node_count);
    format!(
        "{opening}{nodes}{}",
        missing("the AMs of", &it.missing_masters, it.missing_master_count)
    )
}

pub(super) fn json(it: &Succession) -> Value {
    json!({
        "stage": it.stage().as_str_name().trim_start_matches("STAGE_").to_lowercase().replace('_', "-"),
        "missing_nodes": it.missing_nodes,
        "missing_node_count": it.missing_node_count,
        "missing_masters": it.missing_masters,
        "missing_master_count": it.missing_master_count,
    })
}
