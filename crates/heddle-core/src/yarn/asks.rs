//! A stock AM sends only the hosts and racks whose counts have changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::command::Allocation;
use crate::model::{App, AskKey, Place};
use crate::request::AskRequest;
use crate::{Name, State};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AskEdit {
    /// The `*` request, if it was sent. Its places are not used.
    pub anywhere: Option<AskRequest>,
    pub places: BTreeMap<Name, Place>,
}

impl State {
    /// Turns edits into whole asks, from the attempt's present ones.
    pub fn complete_asks(&self, call: &Allocation<AskEdit>) -> Allocation<AskRequest> {
        let app = self.live_attempt(call.attempt).ok();
        let asks = call.asks.iter().filter_map(|(key, edit)| {
            let present = app.and_then(|app| self.present_ask(app, *key));
            let mut places = present.as_ref().map(|ask| ask.places.clone()).unwrap_or_default();
            places.extend(edit.places.iter().map(|(name, place)| (spelt_as_kept(name), *place)));
            Some((*key, AskRequest { places, ..edit.anywhere.clone().or(present)? }))
        });
        call.with_asks(asks.collect())
    }

    /// The ask as its AM believes it to be, not yet knowing of its latest grants.
    fn present_ask(&self, app: &App, key: AskKey) -> Option<AskRequest> {
        let ask = app.attempt.asks.get(&key)?;
        let undelivered =
            app.attempt.mailbox.granted.iter().filter_map(|id| app.containers.get(id));
        Some(AskRequest {
            size: self.settings().resource_types.name(ask.size),
            label: Some(ask.label.clone()),
            count: ask.count
                + undelivered.filter(|container| container.key() == key).count() as u32,
            strict: ask.strict,
            places: ask.places.clone(),
        })
    }
}

fn spelt_as_kept(place: &Name) -> Name {
    crate::admit::check_place(place).unwrap_or_else(|_| place.clone())
}
