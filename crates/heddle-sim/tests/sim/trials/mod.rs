//! Trials on a copy of the state, each held against what the cluster then really does.

mod copy;
mod fix;
mod saved;
mod scaling;
mod what_if;

use heddle_core::model::NodeSpec;
use heddle_core::request::Request;
use heddle_core::{Label, NodeTarget, Partition, Refusal, State};
use heddle_sim::trial::{Change, NewNode, PartitionAdvice, Ration, advise};
use heddle_sim::{Run, Scenario, Simulation};

use crate::support::node;

/// The state as a replica hands it to a trial.
pub(crate) fn copy(cluster: &Simulation) -> State {
    cluster.state().copy_for_trial().unwrap().into_state()
}

pub(crate) fn advice(cluster: &Simulation) -> Vec<PartitionAdvice> {
    advise(&copy(cluster), &Ration::default()).unwrap()
}

/// The containers that all applications wait for.
pub(crate) fn waiting(cluster: &Simulation) -> u64 {
    let asks = cluster.state().live_apps().flat_map(|app| app.attempt.waiting());
    asks.map(|(_, ask)| u64::from(ask.count)).sum()
}

pub(crate) fn add_nodes(
    cluster: &mut Simulation,
    partition: &Partition,
    count: u32,
    new: &NewNode,
) {
    for _ in 0..count {
        let host = format!("new{}", cluster.state().nodes().count());
        let NewNode { size: capacity, rack, attributes } = new.clone();
        let rack = rack.unwrap_or("/elsewhere".into());
        let spec = NodeSpec { capacity, rack, attributes, ..node(&host, 1) };
        let mapping = (NodeTarget::Node(spec.id.clone()), Some(partition.clone()));
        cluster.request(Request::MapNodes(vec![mapping])).unwrap();
        cluster.start_node(spec).unwrap();
    }
}

/// Makes the changes as an operator would, and lets the scheduler come to rest.
pub(crate) fn follow(cluster: &mut Simulation, changes: &[Change]) -> Result<(), Refusal> {
    let mut source = cluster.state().config().source.clone();
    for change in changes {
        match change {
            Change::Set(setting) => setting.apply(&mut source),
            Change::AddLabel(name) => {
                cluster.request(Request::AddLabels(vec![Label {
                    name: name.clone(),
                    exclusive: true,
                }]))?;
            }
            _ => {}
        }
    }
    if source != cluster.state().config().source {
        cluster.configure(source)?;
        cluster.react().unwrap();
    }
    for change in changes {
        let restart = |cluster: &mut Simulation, id| {
            let spec = NodeSpec::clone(&cluster.state().node_named(id).unwrap().spec);
            cluster.start_node(NodeSpec { health_report: String::new(), ..spec })
        };
        let target = || change.subject().parse().unwrap();
        match change {
            Change::Set(_) | Change::AddLabel(_) => {}
            Change::Map(_, label) => {
                cluster.request(Request::MapNodes(vec![(target(), Some(label.clone()))]))?;
            }
            Change::Recommission { node, has_left, .. } => {
                cluster.request(Request::Recommission(vec![target()]))?;
                if *has_left {
                    restart(cluster, node)?;
                }
            }
            Change::Start(node) | Change::Repair(node) => restart(cluster, node)?,
            Change::AddNodes { partition, count, node } => {
                cluster.at_once(|cluster| add_nodes(cluster, partition, *count, node));
            }
        }
        cluster.react().unwrap();
    }
    cluster.settle().unwrap();
    Ok(())
}

pub(crate) fn saved(cluster: &Simulation) -> String {
    String::from_utf8(heddle_sim::save(&copy(cluster), "A test.").unwrap()).unwrap()
}

pub(crate) fn play(scenario: &str) -> Run {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, scenario).unwrap();
    Scenario::read(file.path()).unwrap().run()
}

/// Every node, application, container and waiting ask, in terms that do not depend on ids.
pub(crate) fn picture(state: &State) -> Vec<String> {
    let nodes = state.nodes().filter(|node| node.departure.is_none());
    let mut lines = Vec::from_iter(nodes.map(|node| {
        let place = (node.id(), &node.spec.rack, node.partition(), node.label.held);
        format!("{place:?} {:?} {:?} {:?}", node.state(), node.total, node.used)
    }));
    for app in state.live_apps() {
        let holdings = state.holdings(app);
        let mut containers = Vec::from_iter(holdings.containers.iter().map(|held| {
            let node = state.node(held.node).unwrap().id();
            format!(
                "{node} {:?}",
                (held.key, held.size, &held.label, &held.tags, held.increase.map(|it| it.0))
            )
        }));
        containers.sort();
        let asks = (app.spec.master.as_ref().map(|it| &it.ask), app.awaits_master(), holdings.asks);
        let standing =
            (app.user(), &app.queue, app.priority, app.attempt.activated, &app.attempt.blacklist);
        lines.push(format!("{standing:?} {containers:?} {asks:?}"));
    }
    lines
}
