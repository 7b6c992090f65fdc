//! Applications, attempts and containers, as the API shows them.

use heddle_core::ResourceTypes;
use heddle_core::model::{AppState, FinalStatus};
use heddle_proto::v1 as pb;
use heddle_rm::views::{
    AppReport, AppView, AttemptView, CauseView, ContainerState, ContainerView, ExplainedAsk,
    FailureView,
};

use crate::encode::{self, text_or_empty, texts};

pub(crate) fn app_state(state: AppState) -> pb::ApplicationState {
    match state {
        AppState::Accepted => pb::ApplicationState::Accepted,
        AppState::Running => pb::ApplicationState::Running,
        AppState::Finished => pb::ApplicationState::Finished,
        AppState::Failed => pb::ApplicationState::Failed,
        AppState::Killed => pb::ApplicationState::Killed,
    }
}

pub(crate) fn application(app: &AppView) -> pb::Application {
    let final_status = match app.final_status {
        FinalStatus::Ended | FinalStatus::Undefined => pb::FinalStatus::Unspecified,
        FinalStatus::Succeeded => pb::FinalStatus::Succeeded,
        FinalStatus::Failed => pb::FinalStatus::Failed,
        FinalStatus::Killed => pb::FinalStatus::Killed,
    };
    let summary = pb::Application {
        id: app.id.to_string(),
        name: app.name.clone(),
        user: app.user.to_string(),
        queue: app.queue.to_string(),
        state: app_state(app.state).into(),
        final_status: final_status.into(),
        progress: f32::from(app.progress_percent) / 100.0,
        label: app.label.as_ref().map(ToString::to_string),
        am_label: text_or_empty(app.master.as_ref().map(|(_, label)| label)),
        priority: app.priority,
        submitted_ms: app.submitted_ms,
        finished_ms: app.ended_ms.unwrap_or(0),
        r#type: app.kind.to_string(),
        tags: texts(&app.tags),
        attempt_id: app.attempt.to_string(),
        restricted: app.details.is_none(),
        ..Default::default()
    };
    let Some(details) = &app.details else { return summary };
    let types = &app.resource_types;
    let held = details.usage.iter().map(|(partition, usage)| (partition.clone(), usage.held()));
    let held = held.filter(|(_, held)| !held.is_zero()).collect();
    pb::Application {
        diagnostics: details.diagnostics.clone(),
        tracking_url: app.tracking_url.clone(),
        containers: details.containers as u32,
        used_by_partition: encode::by_partition(types, &held),
        resource_seconds: encode::resources(types, details.resource_seconds),
        preempted_resource_seconds: encode::resources(types, details.preempted.resource_seconds()),
        ..summary
    }
}

pub(crate) fn attempt(attempt: &AttemptView) -> pb::Attempt {
    pb::Attempt {
        id: attempt.id.to_string(),
        am_container: text_or_empty(attempt.master.as_ref().map(|it| it.container)),
        am_node: text_or_empty(attempt.master.as_ref().map(|it| &it.node)),
        registered: attempt.registered,
        started_ms: attempt.started_ms,
        finished_ms: attempt.finished_ms.unwrap_or(0),
        diagnostics: attempt.diagnostics.clone(),
    }
}

pub(crate) fn failure(failure: &FailureView) -> pb::FailedContainer {
    pb::FailedContainer {
        id: failure.placement.container.to_string(),
        node: failure.placement.node.to_string(),
        am: failure.is_master,
        status: failure.status,
        diagnostics: failure.diagnostics.clone(),
        granted_ms: failure.granted_ms,
        finished_ms: failure.ended_ms,
    }
}

pub(crate) fn container(types: &ResourceTypes, container: &ContainerView) -> pb::Container {
    let running = container.state == ContainerState::Running;
    pb::Container { running, ..encode::container(types, &container.grant) }
}

pub(crate) fn waiting_asks(report: AppReport) -> Vec<pb::WaitingAsk> {
    let ask = |ExplainedAsk { ask, causes }| pb::WaitingAsk {
        master: report.awaits_master,
        priority: ask.increase_of.map_or(ask.key.priority, |_| 0),
        request_id: ask.increase_of.map_or(ask.key.request_id, |_| 0),
        increase_of: encode::text_or_empty(ask.increase_of),
        count: ask.count,
        size: encode::resources(&report.app.resource_types, ask.size),
        label: ask.label.to_string(),
        causes: causes.into_iter().map(cause).collect(),
    };
    report.explained.into_iter().map(ask).collect()
}

fn cause(CauseView { partition, wording, census }: CauseView) -> pb::Cause {
    let figures = wording.figures.into_iter();
    let filters = census.filters();
    pb::Cause {
        partition: partition.as_str().into(),
        limit: wording.limit.into(),
        summary: wording.summary,
        figures: figures.map(|(name, amount)| (name.into(), encode::named(amount))).collect(),
        remedy: wording.remedy,
        keys: wording.keys,
        nodes: census.nodes,
        filters: filters
            .map(|(filter, removed)| pb::NodeFilter { name: filter.name().into(), removed })
            .collect(),
    }
}
