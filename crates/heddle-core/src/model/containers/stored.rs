//! Containers in a snapshot, of which they are the most part.
//!
//! Below level 3 they are a map by id. From then on each holds only how it differs from the one
//! before, which takes a quarter of the room.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::de::Error as _;
use serde::ser::{SerializeMap, SerializeSeq};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Containers;
use crate::format::is_abridged;
use crate::model::{Container, Locality, NodeKey, Phase, Terms};
use crate::{AttemptId, ContainerId};

#[derive(Serialize, Deserialize)]
struct NextContainer<'a> {
    attempt: Option<AttemptId>,
    number_gap: u64,
    node: NodeKey,
    terms: Option<Terms>,
    locality: Locality,
    granted_gap_ms: u64,
    phase: Cow<'a, Phase>,
}

impl Serialize for Containers {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !is_abridged() {
            let mut map = serializer.serialize_map(Some(self.len()))?;
            self.iter().try_for_each(|(id, container)| map.serialize_entry(&id, container))?;
            return map.end();
        }
        let mut list = serializer.serialize_seq(Some(self.len()))?;
        let (mut attempt, mut terms, mut number, mut granted_ms) = (None, None, 0, 0);
        for (id, container) in self.iter() {
            let own_terms = &*container.terms;
            list.serialize_element(&NextContainer {
                attempt: (attempt != Some(id.attempt)).then_some(id.attempt),
                number_gap: id.number.wrapping_sub(number),
                node: container.node,
                terms: (terms != Some(own_terms)).then_some(*own_terms),
                locality: container.locality,
                granted_gap_ms: container.granted_ms.wrapping_sub(granted_ms),
                phase: Cow::Borrowed(&container.phase),
            })?;
            (attempt, terms) = (Some(id.attempt), Some(own_terms));
            (number, granted_ms) = (id.number, container.granted_ms);
        }
        list.end()
    }
}

impl<'de> Deserialize<'de> for Containers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut containers = Self::default();
        if !is_abridged() {
            for (id, container) in BTreeMap::<ContainerId, Container>::deserialize(deserializer)? {
                let terms = containers.share(*container.terms);
                containers.insert(id, Container { terms, ..container });
            }
            return Ok(containers);
        }
        let (mut attempt, mut terms, mut number, mut granted_ms) = (None, None, 0_u64, 0_u64);
        for next in Vec::<NextContainer<'_>>::deserialize(deserializer)? {
            attempt = next.attempt.or(attempt);
            terms = next.terms.map(|terms| containers.share(terms)).or(terms);
            number = number.wrapping_add(next.number_gap);
            granted_ms = granted_ms.wrapping_add(next.granted_gap_ms);
            let incomplete = || D::Error::custom("an application's first container is incomplete");
            let (attempt, terms) = attempt.zip(terms.clone()).ok_or_else(incomplete)?;
            let NextContainer { node, locality, phase, .. } = next;
            let container =
                Container { node, terms, locality, granted_ms, phase: phase.into_owned() };
            containers.insert(ContainerId { attempt, number }, container);
        }
        Ok(containers)
    }
}
