//! Queue mappings in Hadoop's JSON format, which its converter of FairScheduler files writes.

use heddle_core::config::{
    MappingAction, MappingFallback, MappingSubject, MappingTerms, QueueMapping,
};
use heddle_core::format::{Needs, Since};
use serde::Deserialize;

use super::values::Invalid;

#[derive(Deserialize)]
struct Rules {
    #[serde(default)]
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    r#type: Kind,
    matches: String,
    policy: Policy,
    parent_queue: Option<String>,
    fallback_result: Option<Fallback>,
    create: Option<bool>,
    value: Option<String>,
    custom_placement: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Kind {
    User,
    Group,
    Application,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Policy {
    Specified,
    Reject,
    DefaultQueue,
    User,
    PrimaryGroup,
    SecondaryGroup,
    PrimaryGroupUser,
    SecondaryGroupUser,
    ApplicationName,
    SetDefaultQueue,
    Custom,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Fallback {
    Skip,
    Reject,
    PlaceDefault,
}

pub(super) fn parse(text: &str) -> Result<Vec<QueueMapping>, Invalid> {
    let Rules { rules } = serde_json::from_str(text).map_err(|error| {
        Invalid::new(format!("is not a list of mapping rules: {error}"), "correct the JSON")
    })?;
    let numbered = rules.into_iter().zip(1..).map(|(rule, number)| {
        mapping(rule).map_err(|what| Invalid::new(format!("rule {number} {what}"), "correct it"))
    });
    numbered.collect()
}

fn mapping(rule: Rule) -> Result<QueueMapping, &'static str> {
    let subject = match (rule.r#type, rule.matches.as_str()) {
        (_, "") => return Err("matches nothing"),
        (Kind::User, "*") => MappingSubject::AnyUser,
        (Kind::User, user) => MappingSubject::User(user.into()),
        (Kind::Group, "*") => return Err("matches every group, which only a user rule can"),
        (Kind::Group, group) => MappingSubject::Group(group.into()),
        (Kind::Application, name) => MappingSubject::Application(Needs, name.into()),
    };
    let place = match rule.create {
        Some(false) => MappingAction::PlaceInExisting,
        Some(true) | None => MappingAction::Place,
    };
    let under_parent = |tail: &str| match &rule.parent_queue {
        Some(parent) => (place, format!("{parent}.{tail}")),
        None => (place, tail.into()),
    };
    let (action, target) = match rule.policy {
        Policy::Specified => (place, "%specified".into()),
        Policy::Reject => (MappingAction::Reject, String::new()),
        Policy::DefaultQueue => (MappingAction::PlaceInExisting, "%default".into()),
        Policy::User => under_parent("%user"),
        Policy::PrimaryGroup => under_parent("%primary_group"),
        Policy::SecondaryGroup => under_parent("%secondary_group"),
        Policy::PrimaryGroupUser => under_parent("%primary_group.%user"),
        Policy::SecondaryGroupUser => under_parent("%secondary_group.%user"),
        Policy::ApplicationName => under_parent("%application"),
        Policy::SetDefaultQueue => (MappingAction::SetDefault, rule.value.ok_or("has no value")?),
        Policy::Custom => (place, rule.custom_placement.ok_or("has no customPlacement")?),
    };
    let fallback = match rule.fallback_result {
        Some(Fallback::Skip) | None => MappingFallback::Skip,
        Some(Fallback::Reject) => MappingFallback::Reject,
        Some(Fallback::PlaceDefault) => MappingFallback::DefaultQueue,
    };
    Ok(QueueMapping { subject, target, terms: Since(MappingTerms { action, fallback }) })
}
