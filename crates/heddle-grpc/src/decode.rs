//! From protobuf messages to the core's types.

use std::collections::BTreeMap;
use std::str::FromStr;

use bytes::Bytes;
use heddle_core::model::{Exit, FinalStatus, Place};
use heddle_core::{Name, NamedResources, Refusal};
use heddle_proto::v1 as pb;
use prost::Message;

pub(crate) fn all<T: FromStr<Err = Refusal>>(texts: &[String]) -> Result<Vec<T>, Refusal> {
    texts.iter().map(|text| text.parse()).collect()
}

pub(crate) fn optional<T: FromStr<Err = Refusal>>(
    text: &Option<String>,
) -> Result<Option<T>, Refusal> {
    text.as_deref().map(str::parse).transpose()
}

pub(crate) fn names(texts: Vec<String>) -> Vec<Name> {
    texts.into_iter().map(Name::from).collect()
}

pub(crate) fn attributes(attributes: BTreeMap<String, String>) -> BTreeMap<Name, Name> {
    attributes.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

pub(crate) fn resources(resources: Option<pb::Resources>) -> NamedResources {
    let pb::Resources { memory_mb, vcores, named } = resources.unwrap_or_default();
    let named = named.into_iter().map(|(name, amount)| (name.into(), amount)).collect();
    NamedResources { memory_mb, vcores, named }
}

pub(crate) fn places(places: Vec<pb::Place>) -> BTreeMap<Name, Place> {
    let place = |pb::Place { name, count, strict }| (Name::from(name), Place { count, strict });
    places.into_iter().map(place).collect()
}

/// The core keeps a launch context as opaque bytes; this door's are an encoded `LaunchSpec`.
pub(crate) fn launch(spec: Option<pb::LaunchSpec>) -> Result<Bytes, Refusal> {
    let spec = spec.filter(|spec| !spec.argv.is_empty());
    Ok(spec
        .ok_or_else(|| Refusal::invalid("a launch needs a program to run"))?
        .encode_to_vec()
        .into())
}

pub(crate) fn exit(exit: pb::ContainerExit) -> Result<Exit, Refusal> {
    Ok(Exit { container: exit.id.parse()?, status: exit.status, diagnostics: exit.diagnostics })
}

pub(crate) fn final_status(status: pb::FinalStatus) -> Result<FinalStatus, Refusal> {
    match status {
        pb::FinalStatus::Succeeded => Ok(FinalStatus::Succeeded),
        pb::FinalStatus::Failed => Ok(FinalStatus::Failed),
        pb::FinalStatus::Killed => Ok(FinalStatus::Killed),
        pb::FinalStatus::Unspecified => Err(Refusal::invalid("finishing needs a final status")),
    }
}
