//! Why an ask is waiting. The answer is worked out from the state on request, so it is never out of
//! date. Callers hold the lock that `apply` needs, so nothing here visits every node or plans a round.

mod census;
mod diagnostics;
mod gang;
mod increases;
mod keys;
mod preemption;
mod words;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

pub use self::census::Census;
use self::census::singled_out;
pub use self::words::Wording;
use crate::filter::NodeFilter;
pub use crate::filter::RuledOut;
use crate::limits::{Activations, Limits, Mode};
pub use crate::limits::{Blocker, GangWait, Grounds};
use crate::model::{App, Ask, AskKey, Node, WaitingGang};
use crate::plan::{BlockingAsk, LocalityDelays, blocking_asks, borrow_delay};
use crate::{Partition, QueueIx, Resources, State};

/// What keeps an ask out of one partition.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub partition: Partition,
    /// Whether the ask would only be borrowing it.
    pub borrowing: bool,
    pub blocker: Blocker,
    pub census: Census,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Waiting<'s> {
    pub key: AskKey,
    pub ask: &'s Ask,
    /// One cause for each partition that the ask names or could borrow.
    pub causes: Vec<Cause>,
}

impl State {
    /// The waiting asks of an application, most urgent first.
    pub fn explain<'s>(&'s self, app: &'s App) -> impl Iterator<Item = Waiting<'s>> {
        self.explain_from(app, None)
    }

    /// The waiting asks from `first` on, for a reader that lets `apply` run between asks.
    pub fn explain_from<'s>(
        &'s self,
        app: &'s App,
        first: Option<AskKey>,
    ) -> impl Iterator<Item = Waiting<'s>> {
        let explainer = Explainer::new(self, app);
        app.attempt.waiting().skip_while(move |(key, _)| Some(*key) < first).map(
            move |(key, ask)| {
                let nodes = explainer.nodes_for(ask);
                let causes = explainer.partitions(ask).map(|(partition, mode)| {
                    let (cause, counted) = explainer.cause(key, &nodes, partition, mode);
                    Cause { census: counted.unwrap_or_else(|| nodes.census(partition)), ..cause }
                });
                Waiting { key, ask, causes: causes.collect() }
            },
        )
    }

    /// What keeps an application from being activated, if anything does.
    fn check_activation(&self, app: &App) -> Result<(), Blocker> {
        if app.attempt.activated {
            return Ok(());
        }
        let limits = self.limits(&app.attempt.am_partition).ok_or(Blocker::UnknownLabel)?;
        Activations::default().check(self, &limits, app)
    }
}

/// Takes the censuses of one ask, and looks up the hosts that the ask names at most once.
struct AskNodes<'s> {
    state: &'s State,
    /// The filter for the ask's first partition.
    filter: NodeFilter<'s>,
    need: Resources,
    singled_out: OnceCell<FxHashMap<&'s Partition, Vec<&'s Node>>>,
}

impl AskNodes<'_> {
    fn census(&self, partition: &Partition) -> Census {
        let mut census = Census::of_inactive_nodes(self.state, partition);
        if self.state.active_nodes(partition) > 0 {
            let named = self.singled_out.get_or_init(|| singled_out(self.state, &self.filter));
            let named = named.get(partition).map_or(&[][..], Vec::as_slice);
            let filter = NodeFilter { partition, ..self.filter };
            census.add_active_nodes(&self.state.node_groups(partition), &filter, self.need, named);
        }
        census
    }

    /// Whether the ask fits on a node that has no named resource, where no room is kept for others.
    /// What is kept on other nodes depends on their containers, which no report may visit.
    fn has_room_on_a_plain_node(&self, limits: &Limits<'_>) -> bool {
        !self.filter.can_rule_out()
            && self.state.node_groups(&limits.partition).keys().any(|it| {
                !it.total.has_named() && it.free.is_some_and(|free| self.need.fits_in(&free))
            })
    }

    /// Whether any node of the partition could take the ask if the node were empty.
    fn check_candidates(
        &self,
        limits: &Limits<'_>,
        census: &OnceCell<Census>,
    ) -> Result<(), Blocker> {
        let counts = &limits.committed.nodes;
        if counts.active == 0 {
            return Err(Blocker::NoActiveNodes);
        }
        if !counts.any_could_hold(self.need) {
            return Err(Blocker::TooLarge { largest: counts.largest() });
        }
        if self.filter.can_rule_out() {
            let census = census.get_or_init(|| self.census(&limits.partition));
            if census.left_after(RuledOut::NotRequested) == 0 {
                return Err(Blocker::Places);
            }
            if census.left_after(RuledOut::Blacklisted) == 0 {
                return Err(Blocker::Blacklist);
            }
            if let Some(constraint) = self.filter.ask.constraint()
                && census.left_after(RuledOut::Constraint) == 0
            {
                return Err(Blocker::Constraint {
                    constraint: constraint.clone(),
                    nodes: census.removed_by(RuledOut::Constraint),
                    missing_tag: self.filter.around.missing_tag(constraint),
                });
            }
        }
        Ok(())
    }
}

/// Explains the asks of one application, and keeps what they have in common.
struct Explainer<'s> {
    state: &'s State,
    app: &'s App,
    /// The filter of the first ask, which has the application's blacklist.
    filter: OnceCell<NodeFilter<'s>>,
    gang: OnceCell<Option<WaitingGang>>,
    blocking: RefCell<FxHashMap<Partition, BTreeMap<QueueIx, BlockingAsk>>>,
}

impl<'s> Explainer<'s> {
    fn new(state: &'s State, app: &'s App) -> Self {
        Self {
            state,
            app,
            filter: OnceCell::new(),
            gang: OnceCell::new(),
            blocking: RefCell::default(),
        }
    }

    fn nodes_for(&self, ask: &'s Ask) -> AskNodes<'s> {
        let Self { state, app, .. } = *self;
        let need = state.settings().calculator.counted(ask.size);
        let partition = ask.label.first();
        let first = self.filter.get_or_init(|| NodeFilter::new(state, app, ask, partition));
        let filter = NodeFilter { partition, ask, ..*first };
        AskNodes { state, filter, need, singled_out: OnceCell::new() }
    }

    /// The partitions that an ask names, and then those that it could borrow.
    fn partitions(&self, ask: &'s Ask) -> impl Iterator<Item = (&'s Partition, Mode)> + use<'s> {
        let own = ask.label.partitions().iter().map(|partition| (partition, Mode::Own));
        let borrows = ask.label.is_unlabelled()
            && self.app.attempt.activated
            && borrow_delay(self.state, self.app).is_some();
        let lenders = borrows.then(|| self.state.labels().lenders()).into_iter().flatten();
        let (state, borrowed) = (self.state, lenders.map(|partition| (partition, Mode::Borrow)));
        own.chain(borrowed).filter(move |(partition, _)| !state.grows_elsewhere(ask, partition))
    }

    /// A cause whose census has only the inactive nodes, which is all that its wording needs. The
    /// full census comes beside it if finding the blocker took one.
    fn cause(
        &self,
        key: AskKey,
        nodes: &AskNodes<'_>,
        partition: &Partition,
        mode: Mode,
    ) -> (Cause, Option<Census>) {
        let census = OnceCell::new();
        let blocker = self.blocker(key, nodes, partition, mode, &census).err();
        let cause = Cause {
            partition: partition.clone(),
            borrowing: mode == Mode::Borrow,
            blocker: self.state.on_own_node(nodes.filter.ask, blocker.unwrap_or(Blocker::Nothing)),
            census: Census::of_inactive_nodes(self.state, partition),
        };
        (cause, census.into_inner())
    }

    /// Lasting causes come before passing ones, since a remedy for the latter would not be enough.
    fn blocker(
        &self,
        key: AskKey,
        nodes: &AskNodes<'_>,
        partition: &Partition,
        mode: Mode,
        census: &OnceCell<Census>,
    ) -> Result<(), Blocker> {
        let (state, app, ask) = (self.state, self.app, nodes.filter.ask);
        if !state.stage().places() {
            return Err(Blocker::Succession);
        }
        let mut limits = state.limits(partition).ok_or(Blocker::UnknownLabel)?;
        if mode == Mode::Own {
            if !state.queues()[app.leaf].config.access.allows(partition) {
                return Err(Blocker::NoAccess);
            }
            self.check_share(&limits)?;
        }
        let activation = state.check_activation(app);
        if activation == Err(Blocker::EmptyCluster) {
            return activation;
        }
        // Without nodes every limit is zero too, and no key would raise it.
        nodes.check_candidates(&limits, census)?;
        activation?;
        if mode == Mode::Own {
            limits.check_fallback(app)?;
        }

        if let Some(app) = state.keeper(app, partition, &[]).filter(|_| mode == Mode::Own) {
            return Err(Blocker::Gang(GangWait::KeptOut { app }));
        }
        if app.gang_of(ask).is_some()
            && let Some(gang) = self.gang.get_or_init(|| app.waiting_gang())
        {
            let filter = NodeFilter { partition, ..nodes.filter };
            state.check_gang(app, (gang, key), &filter, &mut limits, mode)?;
            return self.check_earlier_asks(key, nodes, limits);
        }

        let mut reserved =
            state.reservations_of(app.id, key).filter_map(|(node, _)| state.node(node));
        if let Some(node) = reserved.find(|node| node.partition() == partition) {
            return Err(preemption::on_reserved_node(&mut limits, app, node));
        }
        let room = if mode == Mode::Own { limits.check_queue(app.leaf, ask.size) } else { Ok(()) };
        if matches!(room, Err(Blocker::QueueMaximum { .. })) {
            return room;
        }
        let base_limit = limits.base_user_limit(app.leaf, mode);
        limits.check_user(app.leaf, app.user(), base_limit)?;
        room?;
        let census = census.get_or_init(|| nodes.census(partition));
        let Some(closest) = census.closest else {
            return Err(Blocker::NoNodeHasRoom { most_free: census.most_free });
        };

        match mode {
            Mode::Own => self.check_earlier_asks(key, nodes, limits)?,
            Mode::Borrow if borrow_delay(state, app) > Some(0) => return Err(Blocker::BorrowDelay),
            Mode::Borrow => {}
        }
        if !LocalityDelays::of(state, ask).accepts(closest, 0) {
            return Err(Blocker::LocalityDelay);
        }
        Ok(())
    }

    fn check_share(&self, limits: &Limits<'_>) -> Result<(), Blocker> {
        let is_shut = |queue: QueueIx| {
            let entitlement = limits.entitlement(queue);
            entitlement.max_share.is_zero() && (entitlement.proportional || !limits.total.is_zero())
        };
        if !is_shut(self.app.leaf) {
            return Ok(());
        }
        let lineage = self.state.queues().lineage(self.app.leaf).filter(|queue| is_shut(queue.ix));
        let mut queues: Vec<_> = lineage.map(|queue| queue.path.clone()).collect();
        queues.reverse();
        Err(Blocker::ZeroShare { queues })
    }

    /// Whether another ask is in the way, in the application's own leaf or in another.
    fn check_earlier_asks(
        &self,
        key: AskKey,
        nodes: &AskNodes<'_>,
        mut limits: Limits<'_>,
    ) -> Result<(), Blocker> {
        let mut known = self.blocking.borrow_mut();
        let blocking =
            known.entry(limits.partition.clone()).or_insert_with(|| blocking_asks(limits.clone()));
        let Some(own) = blocking.get(&self.app.leaf) else { return Ok(()) };
        if (own.app, own.key) != (self.app.id, key) {
            let (app, size) = (self.app, nodes.filter.ask.size);
            let Some(backfill) = own.backfill.as_ref().filter(|_| !size.has_named()) else {
                return Err(Blocker::Behind { app: own.app, size: own.size });
            };
            let base_limit = limits.base_user_limit(app.leaf, Mode::Own);
            return match own.end_before(self.state, app, key) {
                Some((other, at, size)) if (other, at) != (app.id, key) => {
                    Err(Blocker::Behind { app: other, size })
                }
                None if backfill.leaves_room_to_its_user(&limits, base_limit, app, size)
                    && nodes.has_room_on_a_plain_node(&limits) =>
                {
                    Ok(())
                }
                _ => Err(Blocker::RoomKept { app: own.app, size: own.size }),
            };
        }
        match blocking.iter().find(|(leaf, ask)| **leaf != self.app.leaf && ask.withholds) {
            Some((leaf, ask)) => Err(Blocker::Withheld {
                queue: self.state.queues()[*leaf].path.clone(),
                app: ask.app,
                size: ask.size,
            }),
            None => Ok(()),
        }
    }
}
