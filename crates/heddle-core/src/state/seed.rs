//! Starting a simulation from a saved cluster.
//!
//! No series of commands leads to every state that a cluster can be in: a container can outlast its
//! ask's label, its queue's access and its node's size. So what applications hold is written into
//! [`Stored`], and the state is restored from that as it is from a snapshot.

use std::collections::{BTreeMap, BTreeSet};

use super::State;
use crate::bounds::LABEL_EXPRESSIONS_PER_APP;
use crate::constraints::Tags;
use crate::format::Since;
use crate::model::{
    App, Ask, AskKey, Container, Increase, Locality, NodeKey, Phase, Reservation, Revision, Terms,
};
use crate::{AppId, ContainerId, LabelExpr, Name, Partition, Refusal, Resources};

/// All that an application has come by since its submission.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holdings {
    pub activated: bool,
    /// Oldest first.
    pub containers: Vec<Held>,
    /// The asks for new tasks.
    pub asks: BTreeMap<AskKey, Ask>,
    /// The nodes that are reserved for an ask, and for how many of its containers.
    pub reservations: Vec<(AskKey, NodeKey, u32)>,
    pub blacklist: BTreeSet<Name>,
    pub am_blacklist: BTreeSet<Name>,
    /// The nodes that may hold its shuffle data.
    pub visited: BTreeSet<NodeKey>,
}

/// A live container.
#[derive(Clone, Debug, PartialEq)]
pub struct Held {
    pub node: NodeKey,
    pub key: AskKey,
    pub size: Resources,
    /// The expression that asked for it; `None` for an AM.
    pub label: Option<LabelExpr>,
    pub tags: Tags,
    pub age_ms: u64,
    /// The increase for which it waits, and whether its node is reserved for that.
    pub increase: Option<(Resources, bool)>,
}

impl Ask {
    /// An ask for new containers anywhere.
    pub fn new(size: Resources, label: LabelExpr, count: u32) -> Self {
        let (places, gang, increase, constraints) = Default::default();
        Self { size, label, count, strict: false, places, gang, increase, constraints }
    }
}

impl App {
    /// The nodes that the application has run on, in order of key.
    pub fn visited_nodes(&self) -> impl Iterator<Item = NodeKey> {
        self.visited.nodes()
    }

    /// How many more of its attempts may fail, the present one included.
    pub fn attempts_left(&self) -> u32 {
        self.spec.max_attempts.saturating_sub(self.failures_ms.len() as u32).max(1)
    }
}

impl State {
    /// What an application holds. A reservation that has victims is left out, since a planner makes
    /// it again.
    pub fn holdings(&self, app: &App) -> Holdings {
        let reserved = app.reserved.values().flat_map(|reserved| &reserved.nodes);
        let reservations = reserved.filter_map(|&node| {
            let reservation = self.node(node)?.reservation.as_deref()?;
            reservation.victims.is_empty().then_some((reservation.key, node, reservation.count))
        });
        let (for_increases, reservations): (Vec<_>, _) =
            reservations.partition(|(key, ..)| key.is_of_increase());
        let for_increases = BTreeSet::from_iter(for_increases.into_iter().map(|(key, ..)| key));
        let untagged = Tags::default();
        let held = |(id, container): (ContainerId, &Container)| Held {
            node: container.node,
            key: container.key(),
            size: container.size(),
            label: app.label_of(container).filter(|_| !container.is_master()).cloned(),
            tags: app.tagged.get(&id).unwrap_or(&untagged).clone(),
            age_ms: self.now_ms().saturating_sub(container.granted_ms),
            increase: (app.increase_of(id).filter(|ask| ask.count > 0))
                .map(|ask| (ask.size, for_increases.contains(&AskKey::of_increase(id)))),
        };
        let tasks = app.attempt.waiting();
        let tasks = tasks.filter(|(_, ask)| !app.awaits_master() && ask.increase().is_none());
        let is_there = |node: &NodeKey| self.node(*node).is_some_and(|it| it.departure.is_none());
        Holdings {
            activated: app.attempt.activated,
            containers: app.containers.iter().map(held).collect(),
            asks: tasks
                .map(|(key, ask)| (key, Ask { gang: Since(app.gang_of(ask)), ..ask.clone() }))
                .collect(),
            reservations,
            blacklist: app.attempt.blacklist.clone(),
            am_blacklist: app.am_blacklist.clone(),
            visited: app.visited_nodes().filter(is_there).collect(),
        }
    }

    /// This state with holdings for applications that have only been submitted. It is refused if
    /// no cluster could be in it.
    pub fn seeded(mut self, all: Vec<(AppId, Holdings)>) -> Result<Self, Refusal> {
        for (id, holdings) in all {
            self.seed(id, holdings)?;
        }
        let state = Self::restore(self.stored);
        // A node may have been made smaller under its containers.
        match state.broken_invariants().into_iter().find(|it| !it.ends_with("is overfilled")) {
            Some(fault) => Err(Refusal::invalid(fault)),
            None => Ok(state),
        }
    }

    fn seed(&mut self, id: AppId, holdings: Holdings) -> Result<(), Refusal> {
        let stored = &mut self.stored;
        let unknown = || Refusal::not_found(format!("{id} or one of its nodes is unknown"));
        let app = stored.apps.get_mut(&id).ok_or_else(unknown)?;
        app.attempt.activated = holdings.activated;
        app.attempt.blacklist = holdings.blacklist;
        app.am_blacklist = holdings.am_blacklist;
        holdings.visited.into_iter().for_each(|node| app.visited.add(node));

        let counters = stored.counters.entry((app.queue.clone(), Partition::DEFAULT)).or_default();
        counters.containers_allocated += holdings.containers.len() as u64;
        let (mut increases, mut reservations) = (Vec::new(), holdings.reservations);
        for Held { node, key, size, label, tags, age_ms, increase } in holdings.containers {
            let host = stored.nodes.get(&node).ok_or_else(unknown)?;
            app.attempt.containers_issued += 1;
            let id =
                ContainerId { attempt: app.attempt.id(), number: app.attempt.containers_issued };
            let label = label
                .map(|label| app.count_under(&label, 1, LABEL_EXPRESSIONS_PER_APP))
                .transpose()?;
            if label.is_none() {
                app.attempt.am_partition = host.partition().clone();
                app.attempt.record.master = Some((id, host.id().clone()));
                app.attempt.asks.remove(&AskKey::MASTER);
            }
            let container = Container {
                node,
                terms: app.containers.share(Terms { size, key, label }),
                locality: Locality::OffSwitch,
                granted_ms: stored.now_ms.saturating_sub(age_ms),
                phase: Phase::Running,
            };
            app.containers.insert(id, container);
            app.visited.add(node);
            app.tagged.extend((!tags.is_empty()).then_some((id, tags)));
            if let Some((missing, is_reserved)) = increase {
                app.revisions.insert(id, Revision::first(size));
                increases.push((Increase { container: id, node, is_pushed: true }, missing));
                reservations.extend(is_reserved.then_some((AskKey::of_increase(id), node, 1)));
            }
        }

        for (key, ask) in holdings.asks {
            app.count_under(&ask.label, ask.count.into(), LABEL_EXPRESSIONS_PER_APP)?;
            app.attempt.asks.insert(key, ask);
        }
        increases
            .into_iter()
            .for_each(|(increase, missing)| self.ask_for_increase(increase, missing));

        let stored = &mut self.stored;
        let app = stored.apps.get(&id).ok_or_else(unknown)?;
        for (key, node, count) in reservations {
            let size = app.attempt.asks.get(&key).map_or(Resources::ZERO, |ask| ask.size);
            let (victims, made_ms) = (BTreeSet::new(), stored.now_ms);
            let node = stored.nodes.get_mut(&node).ok_or_else(unknown)?;
            let reservation = Reservation { app: id, key, size, count, victims, made_ms };
            if node.reservation.replace(reservation.into()).is_some() {
                return Err(Refusal::invalid(format!("node {} is reserved twice", node.id())));
            }
        }
        Ok(())
    }
}
