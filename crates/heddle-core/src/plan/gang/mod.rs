//! Placing a gang: all of its containers, or none.
//!
//! A gang takes its turn in the order of queues and applications, as one ask. If it does not fit
//! then, a survey finds the least that would have to end, and the gang acts on that:
//!
//! | It would fit once | So it |
//! |---|---|
//! | Some tasks end | Reserves their nodes, so that small jobs cannot take the room as it comes free |
//! | The AMs of later gangs, which wait as it does, make way | Has them queue again, and starts |
//! | Some applications end | Keeps out new AMs. It reserves nothing, since those applications need room to finish |
//! | Only a service ends, or never | Holds up nobody |
//!
//! A gang that holds anything is looked at again before each pass. [`wait`] bounds how long it may.

mod layout;
mod prospect;
mod steps;
mod survey;
mod victims;
mod wait;

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use self::layout::Claim;
use self::prospect::Prospect;
pub(super) use self::wait::Wait;
use super::round::{AskRef, Round};
use crate::limits::{Limits, Mode};
use crate::model::{App, Seniority, WaitingGang};
use crate::{AppId, Partition, QueueIx, Resources};

/// The planner's copy of the gang that an application waits for.
#[derive(Debug)]
pub(super) struct PendingGang {
    pub waiting: WaitingGang,
    pub seniority: Seniority,
    pub wait: Wait,
}

impl PendingGang {
    /// The wait goes on from `former` if that was for the same ask.
    pub(super) fn read(app: &App, former: Option<&Self>) -> Option<Box<Self>> {
        let waiting = app.waiting_gang()?;
        let former = former.filter(|former| former.waiting.asks[0].0 == waiting.asks[0].0);
        let wait = former.map(|former| former.wait.reread()).unwrap_or_default();
        Some(Box::new(Self { waiting, seniority: app.seniority(), wait }))
    }
}

/// What one round has done for gangs.
#[derive(Default)]
pub(super) struct GangsInRound {
    /// The gangs that have been tried, each with the lender whose pass it was in, if any.
    tried: FxHashSet<(AppId, Option<Partition>)>,
    /// Those that have had a step, and are not as the state has them.
    changed: FxHashSet<AppId>,
    /// Those that have begun to keep AMs out.
    keepers: Vec<AppId>,
    /// The placements and reservations in groups, which count as steps do.
    pub containers: usize,
}

/// A gang while it is being tried.
struct Gang<'s> {
    app: &'s App,
    waiting: WaitingGang,
    wait: Wait,
    /// The largest first.
    asks: Vec<Part<'s>>,
    /// The partitions that the gang could have room in, and whether it would borrow them.
    modes: Vec<(Partition, Mode)>,
    /// What all of its containers need, and the least that any one does.
    need: Resources,
    least_need: Resources,
    /// The round's work when the try began.
    work_before: u64,
}

/// The containers of one ask that belong to a gang.
struct Part<'s> {
    ask: AskRef<'s>,
    count: u32,
    /// In order of preference.
    partitions: Vec<Partition>,
}

impl Gang<'_> {
    fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.modes.iter().map(|(partition, _)| partition)
    }

    fn names(&self, partition: &Partition) -> bool {
        self.modes.iter().any(|(it, mode)| it == partition && *mode == Mode::Own)
    }
}

impl<'s> Round<'s, '_> {
    /// Looks again at the gangs that hold anything in a partition, from `first` on. If the budget runs
    /// out, returns where to go on.
    pub(super) fn review_gangs(
        &mut self,
        limits: &mut Limits<'s>,
        mut first: Option<Seniority>,
    ) -> Option<Seniority> {
        let unreached_before = self.unreached_before(limits);
        let mut next = self.demand.gangs_from(first).next();
        while let Some(seniority @ (_, id)) = next {
            self.budget.spend(1);
            if let Some(app) = self.state.live_app(id)
                && self.demand.asks_in(id, &limits.partition)
                && (Some(seniority) < unreached_before
                    || !app.reserved.is_empty()
                    || self.state.keeps_out_masters(id))
            {
                self.serve_gang(limits, Mode::Own, app);
            }
            first = next;
            next = self.demand.gangs_from(first).find(|it| Some(*it) != first);
            if self.is_full() || self.budget.is_spent() {
                break;
            }
        }
        next
    }

    /// No pass reaches a gang in a partition without room. Those before this one are tried all the
    /// same, since they could take what a later gang has there: its nodes, or its AM's room.
    fn unreached_before(&self, limits: &Limits<'_>) -> Option<Seniority> {
        if self.has_room(&limits.partition) {
            return None;
        }
        let usage = limits.queue(QueueIx::ROOT);
        if usage.used.fits_in(&usage.am_used) {
            return self.demand.gangs_from(None).next_back();
        }
        let holders = self.reserved.get(&limits.partition)?.by_app();
        self.budget.spend(holders.len());
        holders.filter_map(|(app, _)| Some(self.demand.gang(app)?.seniority)).max()
    }

    /// Starts an application's gang, or else has it hold what it should. True if it starts.
    pub(super) fn serve_gang(&mut self, limits: &mut Limits<'s>, mode: Mode, app: &'s App) -> bool {
        let lender = (mode == Mode::Borrow).then(|| limits.partition.clone());
        if self.gangs.changed.contains(&app.id)
            || !self.gangs.tried.insert((app.id, lender.clone()))
        {
            return false;
        }
        let Some(mut gang) = self.gang(app, lender.as_ref()) else { return false };
        gang.wait.check_deadline(self.now);
        let steps = self.steps.len();
        let has_started = self.try_gang(limits, mode, &mut gang);
        self.gangs.changed.extend((self.steps.len() > steps).then_some(app.id));
        self.demand.set_wait(app.id, gang.wait);
        has_started
    }

    pub(super) fn is_kept_out(&self, app: &App, partition: &Partition) -> bool {
        app.awaits_master() && self.state.keeper(app, partition, &self.gangs.keepers).is_some()
    }

    fn try_gang(&mut self, limits: &mut Limits<'s>, mode: Mode, gang: &mut Gang<'s>) -> bool {
        if gang.waiting.unasked > 0 {
            self.let_go(gang);
            return false;
        }
        let is_plain = !gang.waiting.same_rack && self.held_nodes(gang).next().is_none();
        if is_plain && self.could_fit(limits, gang) {
            let present = self.present(limits, gang, false);
            self.checkpoint();
            match self.lay_out_by_index(gang, &present) {
                Some(layout) => return self.start(limits, gang, &layout, Vec::new()),
                None => self.roll_back(),
            }
        }
        let is_quiet = self.steps.is_empty() && !self.demand.has_stale();
        let serial = is_quiet.then_some(self.state.stored().serial);
        if self.now < gang.wait.next_survey_ms {
            // One sweep can come to a gang several times. If that set an alarm, the alarm would start
            // another sweep, and so on for ever.
            if serial.is_none() || serial != gang.wait.surveyed {
                self.demand.set_alarm(gang.app.id, gang.wait.next_survey_ms);
                return false;
            }
            // Only a lender's room can be new to it.
            if mode == Mode::Own {
                return false;
            }
        }
        let has_started = self.survey(limits, gang);
        gang.wait.note_survey(serial, self.budget.spent() - gang.work_before, self.now);
        has_started
    }

    /// `None` if the application has no gang that may be tried in this round. `lender` is a partition
    /// whose own asks have been served.
    fn gang(&self, app: &'s App, lender: Option<&Partition>) -> Option<Gang<'s>> {
        let (state, work_before) = (self.state, self.budget.spent());
        let pending = self.demand.gang(app.id)?;
        let access = &state.queues()[app.leaf].config.access;
        let is_unwanted = |it: &Partition| self.demand.index(it, Mode::Own).is_none();
        let lenders = state.labels().lenders();
        let lenders = lenders.filter(|it| Some(*it) == lender || is_unwanted(it));
        let lenders = Vec::from_iter(lenders.cloned());

        let (mut asks, mut modes) = (Vec::new(), Vec::<(Partition, Mode)>::new());
        for &(key, count) in &pending.waiting.asks {
            let ask = self.ask(app.id, key)?;
            let own = ask.committed.label.partitions().iter().filter(|it| access.allows(it));
            let may_borrow = self.demand.pending(app.id, key)?.may_borrow;
            let borrowed = lenders.iter().filter(|_| may_borrow).map(|it| (it, Mode::Borrow));
            let mut partitions = Vec::new();
            for (partition, mode) in own.map(|it| (it, Mode::Own)).chain(borrowed) {
                match modes.iter_mut().find(|(known, _)| known == partition) {
                    Some((_, known)) if mode == Mode::Own => *known = mode,
                    Some(_) => {}
                    None => modes.push((partition.clone(), mode)),
                }
                partitions.push(partition.clone());
            }
            self.budget.spend(2 + partitions.len());
            asks.push(Part { ask, count, partitions });
        }
        let largest = asks.iter().map(|part| part.ask.size).fold(Resources::ZERO, Resources::most);
        let share = |size| state.settings().calculator.dominant_share(size, largest).to_bits();
        asks.sort_by_key(|part| Reverse((share(part.ask.size), part.ask.size)));

        let needs = || asks.iter().map(|part| (self.need(part.ask.size), u64::from(part.count)));
        let need = needs().map(|(need, count)| need.times(count)).sum();
        let least_need = needs().map(|(need, _)| need).reduce(Resources::least)?;
        let (waiting, wait) = (pending.waiting.clone(), pending.wait);
        let gang = Gang { app, waiting, wait, asks, modes, need, least_need, work_before };
        // Its hold is not what the state says, and the next round will know better.
        let is_disturbed = self.held_nodes(&gang).any(|node| self.disturbed.contains(&node.key));
        (!is_disturbed).then_some(gang)
    }

    /// Whether the gang's partitions have as much free in all as it needs.
    fn could_fit(&self, current: &Limits<'s>, gang: &Gang<'_>) -> bool {
        let free = |it: &Limits<'_>| it.total - it.queue(QueueIx::ROOT).used;
        let free_in = |partition: &Partition| match self.limits.get(partition) {
            _ if *partition == current.partition => free(current),
            Some(limits) => free(limits),
            None => self.state.limits(partition).as_ref().map(free).unwrap_or_default(),
        };
        gang.need.fits_in(&gang.partitions().map(free_in).sum())
    }

    /// The gang's caps as they are. With `discounts`, they leave out the reservations that it could take.
    fn present(&mut self, current: &mut Limits<'s>, gang: &Gang<'s>, discounts: bool) -> Prospect {
        let (app, mut caps) = (gang.app, FxHashMap::default());
        let member = gang.asks.iter().map(|it| it.ask.size).fold(Resources::ZERO, Resources::most);
        for (partition, mode) in &gang.modes {
            let reserved = self.reserved.get(partition).filter(|_| discounts);
            let nodes = reserved.into_iter().flat_map(|it| it.nodes_from(None));
            let nodes =
                nodes.inspect(|_| self.budget.spend(2)).filter_map(|it| self.state.node(it));
            let takeable =
                nodes.filter(|it| self.claim_on(it, app).is_some_and(|it| it != Claim::Nobodys));
            let takeable = Vec::from_iter(takeable.filter_map(|node| node.reservation.as_deref()));

            let Some(limits) = self.limits_in(current, partition) else { continue };
            let mut discounted = (!takeable.is_empty()).then(|| limits.clone());
            let limits = discounted.as_mut().unwrap_or(limits);
            takeable.iter().for_each(|it| limits.discount(it));
            let base_limit = limits.base_user_limit(app.leaf, *mode);
            if limits.check_user(app.leaf, app.user(), base_limit).is_ok() {
                caps.insert(partition.clone(), limits.caps(app, *mode, member));
            }
        }
        Prospect::present(caps)
    }
}
