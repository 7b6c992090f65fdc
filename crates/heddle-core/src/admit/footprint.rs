//! How much of a replica's memory users' applications take.
//!
//! Limits on counts multiply, so the leader also holds each user to a share of a number of bytes.
//! The figures here are estimates that allow for the planner's and a snapshot's copies. They never
//! reach `apply`, so a release may change them.

use crate::command::Command;
use crate::model::{App, AppSpec, Ask, Phase};
use crate::{Name, State};

const APP_BYTES: usize = 4_096;
const ASK_BYTES: usize = 1_024;
/// A host or rack in an ask or a blacklist, or a tag, without its text.
const NAME_BYTES: usize = 192;

fn names_bytes<'a>(names: impl IntoIterator<Item = &'a Name>) -> usize {
    names.into_iter().map(|name| NAME_BYTES + name.len()).sum()
}

fn ask_bytes(ask: &Ask) -> usize {
    let is_empty = ask.count == 0 && ask.places.is_empty();
    if is_empty { 0 } else { ASK_BYTES + names_bytes(ask.places.keys()) }
}

fn spec_bytes(spec: &AppSpec) -> usize {
    // The AM's ask is held twice until it is placed: in the specification and in the attempt.
    let master = spec.master.as_ref().map_or(0, |it| it.launch.len() + 2 * ask_bytes(&it.ask));
    let extras = spec.yarn.as_ref().map_or(0, |yarn| yarn.bytes());
    APP_BYTES + spec.name.len() + names_bytes(&spec.tags) + master + extras
}

impl App {
    /// The bytes that a live application holds by its user's choice. Containers themselves are left
    /// out, since the cluster's capacity bounds them.
    fn footprint(&self) -> usize {
        let launches = self.containers.values().map(|container| match &container.phase {
            Phase::Starting(launch) if !container.is_master() => launch.len(),
            _ => 0,
        });
        let asks = self.attempt.asks.values().filter(|_| !self.awaits_master()).map(ask_bytes);
        spec_bytes(&self.spec)
            + names_bytes(&self.attempt.blacklist)
            + asks.chain(launches).sum::<usize>()
    }
}

impl State {
    /// Each live application's user and footprint, in any order.
    pub fn footprints(&self) -> impl Iterator<Item = (&Name, usize)> {
        self.stored().apps.in_any_order().map(|(_, app)| (app.user(), app.footprint()))
    }

    /// The user whose footprint a command would grow, and by how much at most.
    pub fn growth_by<'a>(&'a self, command: &'a Command) -> Option<(&'a Name, usize)> {
        let (user, bytes) = match command {
            Command::Submit { app, spec, .. } if self.app(*app).is_err() => {
                (&spec.user, spec_bytes(spec))
            }
            Command::Allocate(call) => {
                let app = self.live_app(call.attempt.app)?;
                let asks = call.asks.iter().map(|(key, ask)| {
                    ask_bytes(ask).saturating_sub(app.attempt.asks.get(key).map_or(0, ask_bytes))
                });
                let launches = call.launches.iter().map(|(_, launch)| launch.len());
                (app.user(), names_bytes(&call.blacklist_add) + asks.chain(launches).sum::<usize>())
            }
            _ => return None,
        };
        (bytes > 0).then_some((user, bytes))
    }
}
