//! The one filter of applications, behind gRPC, Hadoop's RPC, REST and the console.

use std::ops::RangeInclusive;

use heddle_core::model::{App, AppState, FinalStatus};
use heddle_core::{AppId, Partition, Refusal, State};

use super::apps::final_status;
use crate::Action;
use crate::access::Viewer;

/// An application must pass every test that is set, and passes a list by matching any of it.
#[derive(Clone, Debug, Default)]
pub struct AppFilter {
    pub ids: Option<Vec<AppId>>,
    pub scope: AppScope,
    /// An empty list matches nothing, which is what asking only for stock's `NEW` comes to.
    pub states: Option<Vec<AppState>>,
    pub final_statuses: Option<Vec<FinalStatus>>,
    pub users: Vec<String>,
    /// Full paths or unambiguous names. Each stands for its whole subtree.
    pub queues: Vec<String>,
    /// Whether a queue that does not exist is refused. If not, it is taken for a removed one's path.
    pub refuses_unknown_queues: bool,
    /// An application is in its AM's partition, in those of its label, and in any where it holds or
    /// awaits room.
    pub partitions: Vec<Partition>,
    pub name: Option<String>,
    /// Types and tags match in any case, since stock lowers the case of both sides.
    pub kinds: Vec<String>,
    pub tags: Vec<String>,
    pub submitted_ms: Option<RangeInclusive<u64>>,
    /// As in stock, an application that has not ended counts as having ended at time zero.
    pub ended_ms: Option<RangeInclusive<u64>>,
    /// Words in lower case, each of which must be in the id, name, user, queue, type or tags.
    pub words: Vec<String>,
}

/// Stock's `ApplicationsRequestScope`, and one scope more.
#[derive(Clone, Copy, Debug, Default)]
pub enum AppScope {
    #[default]
    All,
    Viewable,
    Own,
    /// Even the applications that the reader may not list, for a count that names none of them.
    Counted,
}

impl AppFilter {
    /// The states that a protocol's own list of states comes to.
    pub fn states_where(is_wanted: impl Fn(&AppState) -> bool) -> Vec<AppState> {
        use AppState::{Accepted, Failed, Finished, Killed, Running};
        [Accepted, Running, Finished, Failed, Killed].into_iter().filter(is_wanted).collect()
    }

    pub fn final_statuses_where(is_wanted: impl Fn(&FinalStatus) -> bool) -> Vec<FinalStatus> {
        use FinalStatus::{Ended, Failed, Killed, Succeeded, Undefined};
        [Succeeded, Failed, Killed, Ended, Undefined].into_iter().filter(is_wanted).collect()
    }

    /// The ids that are worth testing, in any order.
    pub(super) fn candidates(&self, state: &State) -> Result<Vec<AppId>, Refusal> {
        if self.refuses_unknown_queues {
            self.queues.iter().try_for_each(|name| state.queues().find(name).map(drop))?;
        }
        Ok(self.ids.clone().unwrap_or_else(|| {
            let mut ids = state.live_app_ids();
            ids.extend(state.finished_app_ids());
            ids
        }))
    }

    pub(super) fn passes(&self, state: &State, viewer: &Viewer<'_>, app: &App) -> bool {
        let spec = &app.spec;
        let is_under = |name: &str| {
            app.is_under(state.queues().find(name).map_or(name, |queue| queue.path.as_str()))
        };
        let ended_ms = app.ending.as_ref().map_or(0, |ending| ending.at_ms);
        self.states.as_ref().is_none_or(|states| states.contains(&app.state()))
            && self.final_statuses.as_ref().is_none_or(|it| it.contains(&final_status(app)))
            && any(&self.users, |user| spec.user == user)
            && any(&self.queues, is_under)
            && self.is_in_partitions(state, viewer, app)
            && self.name.as_ref().is_none_or(|name| *name == spec.name)
            && any(&self.kinds, |kind| is_same_word(kind, &spec.kind))
            && any(&self.tags, |tag| spec.tags.iter().any(|own| is_same_word(tag, own)))
            && self.submitted_ms.as_ref().is_none_or(|period| period.contains(&app.submitted_ms))
            && self.ended_ms.as_ref().is_none_or(|period| period.contains(&ended_ms))
            && self.has_words(app)
            && match self.scope {
                AppScope::Counted => true,
                AppScope::All => viewer.may(state, Action::ListApp(app.id)),
                AppScope::Viewable => viewer.may(state, Action::ReadAppDetails(app.id)),
                AppScope::Own => spec.user == viewer.caller.user,
            }
    }

    fn is_in_partitions(&self, state: &State, viewer: &Viewer<'_>, app: &App) -> bool {
        let is_named = |it: &Partition| {
            app.attempt.am_partition == *it
                || app.spec.label.as_ref().is_some_and(|label| label.names(it))
        };
        let is_used = |it: &Partition| {
            app.used.contains_key(it) || app.attempt.waiting().any(|(_, ask)| ask.label.names(it))
        };
        // What an application holds and awaits is among the details that its ACL guards.
        let may_tell = || {
            matches!(self.scope, AppScope::Counted)
                || viewer.may(state, Action::ReadAppDetails(app.id))
        };
        self.partitions.is_empty()
            || self.partitions.iter().any(is_named)
            || (self.partitions.iter().any(is_used) && may_tell())
    }

    fn has_words(&self, app: &App) -> bool {
        self.words.is_empty() || {
            let (spec, tags) = (&app.spec, app.spec.tags.join(" "));
            let text =
                [&app.id.to_string(), &*spec.name, &spec.user, &app.queue, &spec.kind, &tags];
            let text = text.join(" ").to_lowercase();
            self.words.iter().all(|word| text.contains(word))
        }
    }
}

/// Whether `wanted` is empty, or one of it matches.
fn any(wanted: &[String], matches: impl Fn(&str) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(|one| matches(one))
}

fn is_same_word(one: &str, other: &str) -> bool {
    one.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
}
