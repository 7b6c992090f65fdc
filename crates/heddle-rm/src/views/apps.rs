//! Applications: the part that a listing shows to everyone, and the part that view ACLs guard.

use std::collections::BTreeMap;

use heddle_core::model::{App, AppState, Ask, AskKey, FinalStatus, Preempted};
use heddle_core::yarn::LogStatus;
use heddle_core::{
    AppId, AttemptId, LabelExpr, Name, NodeId, Partition, QueueIx, ResourceTypes, Resources, State,
};

use super::{AppFilter, Listing, Page, Placement};
use crate::access::Viewer;
use crate::{Action, Actor, Error, Freshness, Served, Service};

/// The most waiting asks that one view lists.
const LISTED_ASKS: usize = 100;

#[derive(Clone, Debug)]
pub struct AppView {
    pub id: AppId,
    pub name: String,
    pub user: Name,
    /// The full path.
    pub queue: Name,
    pub kind: Name,
    pub tags: Vec<Name>,
    pub label: Option<LabelExpr>,
    /// The size and label of the AM's container. `None` for an unmanaged AM.
    pub master: Option<(Resources, LabelExpr)>,
    pub priority: i32,
    pub state: AppState,
    /// Whether its tokens have yet to be renewed, which stock calls `NEW`.
    pub awaits_tokens: bool,
    pub final_status: FinalStatus,
    /// The latest attempt.
    pub attempt: AttemptId,
    pub progress_percent: u8,
    /// The address that the AM gave for its pages, or empty.
    pub tracking_url: String,
    pub submitted_ms: u64,
    /// When its first AM started.
    pub launched_ms: Option<u64>,
    pub ended_ms: Option<u64>,
    /// When the application's lifetime runs out, if it has one.
    pub deadline_ms: Option<u64>,
    /// The time against which the view's timestamps are to be read.
    pub now_ms: u64,
    /// Names the amounts in this view.
    pub resource_types: ResourceTypes,
    /// `None` if the actor may not view the application, or asked only for a summary.
    pub details: Option<Box<AppDetails>>,
}

#[derive(Clone, Debug)]
pub struct AppDetails {
    /// How the application ended, or why it is waiting. A listing may leave the latter out.
    pub diagnostics: String,
    /// Where the latest attempt's AM was placed.
    pub master_placement: Option<Placement>,
    /// Where the AM's own clients reach it, if it has said.
    pub master_rpc: Option<NodeId>,
    pub containers: usize,
    /// Has the default partition, the AM's, and each in which the application holds or wants room.
    pub usage: BTreeMap<Partition, AppUsage>,
    pub resource_seconds: Resources,
    pub preempted: Preempted,
    /// How much the application holds of its queue's guarantee: in its AM's partition, as in stock.
    pub queue_percent: f32,
    pub cluster_percent: f32,
    pub log_status: LogStatus,
    /// The most urgent of the asks that still want containers.
    pub asks: Vec<AskView>,
    pub waiting_asks: usize,
    pub waiting_containers: u64,
}

/// An application's part in one partition.
#[derive(Clone, Copy, Debug, Default)]
pub struct AppUsage {
    pub allocated: Resources,
    pub reserved: Resources,
    pub pending: Resources,
    /// What the AM counts for against AM limits.
    pub am_used: Resources,
}

#[derive(Clone, Debug)]
pub struct AskView {
    pub key: AskKey,
    pub size: Resources,
    pub label: LabelExpr,
    pub count: u32,
    /// Whether the ask is confined to its hosts and racks.
    pub strict: bool,
    /// The container that the ask would make larger, if it is not for new ones.
    pub increase_of: Option<heddle_core::ContainerId>,
}

/// The least of an application: enough to count it, to sort it, and to choose which to fetch.
#[derive(Clone, Debug)]
pub struct AppBrief {
    pub id: AppId,
    pub name: String,
    pub user: Name,
    /// The full path.
    pub queue: Name,
    pub state: AppState,
    pub final_status: FinalStatus,
    pub submitted_ms: u64,
    /// Whether it is unfinished and the actor may not view it. The figures below are then zero.
    pub is_restricted: bool,
    pub containers: u64,
    pub waiting_containers: u64,
    pub allocated_mb: u64,
}

impl AppBrief {
    fn of(state: &State, viewer: &Viewer<'_>, app: &App) -> Self {
        let is_live = app.ending.is_none();
        let is_restricted = is_live && !viewer.may(state, Action::ReadAppDetails(app.id));
        let allocated_mb = |app: &App| {
            let reserved = state.reservations_by_partition(app).map(|(_, it)| it.held());
            (app.used.values().copied().sum::<Resources>() - reserved.sum()).memory_mb()
        };
        let shown = (is_live && !is_restricted).then_some(app);
        Self {
            id: app.id,
            name: app.spec.name.clone(),
            user: app.spec.user.clone(),
            queue: app.queue.clone(),
            state: app.state(),
            final_status: final_status(app),
            submitted_ms: app.submitted_ms,
            is_restricted,
            containers: shown.map_or(0, |app| app.containers.len() as u64),
            waiting_containers: shown.map_or(0, waiting_containers),
            allocated_mb: shown.map_or(0, allocated_mb),
        }
    }
}

fn waiting_containers(app: &App) -> u64 {
    app.attempt.waiting().map(|(_, ask)| u64::from(ask.count)).sum()
}

pub(super) fn final_status(app: &App) -> FinalStatus {
    app.ending.as_ref().map_or(FinalStatus::Undefined, |ending| ending.status)
}

impl AppView {
    fn summary(state: &State, app: &App, now_ms: u64) -> Self {
        let spec = &app.spec;
        Self {
            id: app.id,
            name: spec.name.clone(),
            user: spec.user.clone(),
            queue: app.queue.clone(),
            kind: spec.kind.clone(),
            tags: spec.tags.clone(),
            label: spec.label.clone(),
            master: spec.master.as_ref().map(|it| (it.ask.size, it.ask.label.clone())),
            priority: app.priority,
            state: app.state(),
            awaits_tokens: *app.awaits_tokens && app.ending.is_none(),
            final_status: final_status(app),
            attempt: app.attempt.id(),
            progress_percent: app.attempt.progress_percent,
            tracking_url: app.attempt.tracking_url.clone(),
            submitted_ms: app.submitted_ms,
            launched_ms: *app.launched_ms,
            ended_ms: app.ending.as_ref().map(|ending| ending.at_ms),
            deadline_ms: spec.lifetime_ms.map(|lifetime| app.submitted_ms.saturating_add(lifetime)),
            resource_types: state.settings().resource_types.clone(),
            now_ms,
            details: None,
        }
    }

    /// As much as `viewer` may see. With `diagnose`, it says why the application is waiting.
    pub(super) fn of(state: &State, viewer: &Viewer<'_>, app: &App, diagnose: bool) -> Self {
        let details = (viewer.may(state, Action::ReadAppDetails(app.id)))
            .then(|| AppDetails::of(state, app, diagnose, viewer.now_ms).into());
        Self { details, ..Self::summary(state, app, viewer.now_ms) }
    }

    pub fn has_ended(&self) -> bool {
        self.ended_ms.is_some()
    }

    /// Whether the application ended without its AM's word, and so has no pages to track.
    pub fn has_crashed(&self) -> bool {
        matches!(self.state, AppState::Failed | AppState::Killed)
    }
}

impl AppDetails {
    fn of(state: &State, app: &App, diagnose: bool, now_ms: u64) -> Self {
        let attempt = &app.attempt;
        let percent_of = |queue| {
            let whole = state.queue_figures(queue, &attempt.am_partition).entitlement.guaranteed;
            let part = app.used.get(&attempt.am_partition).map_or(0, Resources::memory_mb);
            if whole.memory_mb() == 0 {
                0.0
            } else {
                100.0 * part as f32 / whole.memory_mb() as f32
            }
        };
        let asks = attempt.waiting().take(LISTED_ASKS).map(|(key, ask)| AskView::of(key, ask));
        let is_described = diagnose || app.ending.is_some();
        let holds_some = !app.used.is_empty();
        let queue = state.queues().at(&app.queue).filter(|_| holds_some);
        Self {
            diagnostics: if is_described { state.diagnostics(app) } else { String::new() },
            master_placement: Placement::of_master(state, &attempt.record),
            master_rpc: attempt.rpc.clone(),
            containers: app.containers.len(),
            usage: usage(state, app),
            resource_seconds: app.resource_seconds(now_ms),
            preempted: app.preempted,
            queue_percent: queue.map_or(0.0, |queue| percent_of(queue.ix)),
            cluster_percent: if holds_some { percent_of(QueueIx::ROOT) } else { 0.0 },
            log_status: state.log_status(app, now_ms),
            asks: asks.collect(),
            waiting_asks: attempt.waiting().count(),
            waiting_containers: waiting_containers(app),
        }
    }

    /// The sum over all partitions.
    pub fn total(&self, amount: impl Fn(&AppUsage) -> Resources) -> Resources {
        self.usage.values().map(amount).sum()
    }
}

impl AskView {
    pub(super) fn of(key: AskKey, ask: &Ask) -> Self {
        Self {
            key,
            size: ask.size,
            label: ask.label.clone(),
            count: ask.count,
            strict: ask.strict,
            increase_of: ask.increase().map(|it| it.container),
        }
    }
}

impl AppUsage {
    /// What counts against the application's limits.
    pub fn held(&self) -> Resources {
        self.allocated + self.reserved
    }
}

fn usage(state: &State, app: &App) -> BTreeMap<Partition, AppUsage> {
    let mut usage = BTreeMap::from([(Partition::DEFAULT, AppUsage::default())]);
    usage.entry(app.attempt.am_partition.clone()).or_default().am_used =
        app.spec.am_charge.times(app.attempt.activated.into());
    for (partition, reservation) in state.reservations_by_partition(app) {
        usage.entry(partition.clone()).or_default().reserved += reservation.held();
    }
    for (partition, held) in &app.used {
        let part = usage.entry(partition.clone()).or_default();
        part.allocated = *held - part.reserved;
    }
    for (_, ask) in app.attempt.waiting() {
        usage.entry(ask.label.first().clone()).or_default().pending +=
            ask.size.times(ask.count.into());
    }
    usage
}

impl Service {
    /// One application, with its details and diagnostics if the actor may view them.
    pub async fn app(
        &self,
        actor: &Actor,
        freshness: Freshness,
        id: AppId,
    ) -> Result<(Served, AppView), Error> {
        self.view(actor, Action::ReadAppSummary(id), freshness, |state, viewer| {
            Ok(AppView::of(state, viewer, state.app(id)?, true))
        })
        .await
    }

    /// One application without its details, which is cheaper.
    pub async fn app_summary(
        &self,
        actor: &Actor,
        freshness: Freshness,
        id: AppId,
    ) -> Result<AppView, Error> {
        let summary = self.view(actor, Action::ReadAppSummary(id), freshness, |state, viewer| {
            Ok(AppView::summary(state, state.app(id)?, viewer.now_ms))
        });
        Ok(summary.await?.1)
    }

    /// A page of the applications that pass `filter`, by id. The first `diagnosed` accepted ones
    /// say why they are waiting.
    pub async fn apps(
        &self,
        actor: &Actor,
        freshness: Freshness,
        filter: &AppFilter,
        page: Page<AppId>,
        mut diagnosed: usize,
    ) -> Result<Listing<AppId, AppView>, Error> {
        self.list_apps(actor, freshness, filter, page, |state, viewer, app| {
            let diagnose = diagnosed > 0 && app.state() == AppState::Accepted;
            diagnosed -= usize::from(diagnose);
            AppView::of(state, viewer, app, diagnose)
        })
        .await
    }

    /// Every application that passes `filter`, oldest first.
    pub async fn app_briefs(
        &self,
        actor: &Actor,
        freshness: Freshness,
        filter: &AppFilter,
    ) -> Result<Vec<AppBrief>, Error> {
        let briefs = self.list_apps(actor, freshness, filter, Page::ALL, AppBrief::of);
        Ok(briefs.await?.items)
    }

    async fn list_apps<T>(
        &self,
        actor: &Actor,
        freshness: Freshness,
        filter: &AppFilter,
        page: Page<AppId>,
        mut view: impl FnMut(&State, &Viewer<'_>, &App) -> T,
    ) -> Result<Listing<AppId, T>, Error> {
        let candidates = |state: &State| filter.candidates(state);
        self.list(actor, Action::ListApps, freshness, page, candidates, |state, viewer, id| {
            let app = state.app(*id).ok().filter(|app| filter.passes(state, viewer, app))?;
            Some(view(state, viewer, app))
        })
        .await
    }
}
