//! One queue's keys about labels and capacity.

use std::collections::{BTreeMap, BTreeSet};

use heddle_core::config::{Capacity, LabelAccess, Maximum, PartitionConfig, QueueConfig};
use heddle_core::{Fraction, LabelExpr, Partition, ResourceTypes, Resources};

use super::keys::{self, ACCESS, PER_PARTITION};
use super::reader::{Reader, Scope};
use super::resources;
use super::values::{self, Invalid};
use crate::finding::some_of;

const MAX_WEIGHT: u64 = 10_000;

pub(super) fn read_access(
    reader: &Reader,
    scope: &Scope,
    parent: Option<&QueueConfig>,
) -> LabelAccess {
    let key = scope.key(reader, ACCESS);
    let own = reader.text(&key).and_then(|text| reader.accept(&key, parse_access(&text)));
    let Some(parent) = parent else {
        if own.is_some_and(|access| access != LabelAccess::All) {
            reader.warn(
                &key,
                "is ignored: root can access every label",
                "set it on root's children",
            );
        }
        return LabelAccess::All;
    };
    let Some(own) = own else { return parent.access.clone() };
    let beyond_parent = match (&own, &parent.access) {
        (_, LabelAccess::All) => String::new(),
        (LabelAccess::All, _) => "every label".into(),
        (LabelAccess::Only(own), LabelAccess::Only(allowed)) => some_of(own.difference(allowed)),
    };
    if !beyond_parent.is_empty() {
        let problem = format!("its parent, {}, cannot access {beyond_parent}", parent.name);
        reader.error(&key, problem, format!("narrow this list, or widen the parent's {ACCESS}"));
    }
    own
}

fn parse_access(text: &str) -> Result<LabelAccess, Invalid> {
    if values::list(text).any(|name| name == "*") {
        return Ok(LabelAccess::All);
    }
    Ok(LabelAccess::Only(values::list(text).map(str::parse).collect::<Result<_, _>>()?))
}

pub(super) fn read_default_label(
    reader: &Reader,
    scope: &Scope,
    parent: Option<&QueueConfig>,
    access: &LabelAccess,
    is_leaf: bool,
) -> Option<LabelExpr> {
    let key = scope.key(reader, "default-node-label-expression");
    let own =
        reader.text(&key).and_then(|text| reader.accept(&key, values::label_expression(&text)));
    let label = match parent {
        // Ambari writes a blank on root, which must not hide the cluster's default from every
        // queue.
        None => own.filter(|label| !label.is_unlabelled()),
        Some(parent) if parent.access == *access => own.or_else(|| parent.default_label.clone()),
        Some(_) => own,
    }?;
    let denied = some_of(label.partitions().iter().filter(|name| !access.allows(name)));
    if is_leaf && !denied.is_empty() {
        let problem = format!("{} defaults to {label} but cannot access {denied}", scope.path);
        let fix = format!("change the default, or add {denied} to {}", scope.key(reader, ACCESS));
        reader.error(&key, problem, fix);
    }
    Some(label)
}

/// The default partition, and each label for which the queue has a key.
pub(super) fn read_partitions(
    reader: &Reader,
    scope: &Scope,
    types: &ResourceTypes,
) -> BTreeMap<Partition, PartitionConfig> {
    let label_of = |suffix: &str| {
        let (label, name) = suffix.split_once('.')?;
        let partition = label.parse::<Partition>().ok()?;
        (PER_PARTITION.contains(&name) && partition.as_str() == label).then_some(partition)
    };
    let suffixes = scope.suffixes(reader, &format!("{ACCESS}."));
    let labels = suffixes.into_iter().filter_map(label_of);
    let names: BTreeSet<_> = labels.chain([Partition::DEFAULT]).collect();
    names.into_iter().map(|name| (name.clone(), read_one(reader, scope, types, &name))).collect()
}

fn read_one(
    reader: &Reader,
    scope: &Scope,
    types: &ResourceTypes,
    partition: &Partition,
) -> PartitionConfig {
    let [capacity_key, maximum_key, am_key] =
        PER_PARTITION.map(|name| scope.key(reader, &keys::in_partition(partition, name)));
    let vector = |key: &str, text: &str| -> Result<Resources, Invalid> {
        let vector = resources::parse_vector(text)?;
        resources::warn_of_undeclared(reader, key, types, &vector);
        Ok(types.resolve(&vector))
    };
    let capacity = reader.get(&capacity_key, |text| match text.strip_suffix('w') {
        _ if text.starts_with('[') => vector(&capacity_key, text).map(Capacity::Absolute),
        Some(number) => weight(number).map(Capacity::Weight),
        None => values::percent(text).map(Capacity::Share),
    });
    let maximum = reader.get(&maximum_key, |text| match text {
        _ if text.starts_with('[') => vector(&maximum_key, text).map(Maximum::Absolute),
        // Hadoop takes -1, and more than 100, in the default partition alone.
        _ if values::is_minus_one(text) && partition.is_default() => {
            Ok(Maximum::Share(Fraction::ONE))
        }
        _ if partition.is_default() && values::decimal(text).is_some_and(|it: f64| it > 100.0) => {
            reader.warn(&maximum_key, "counts as 100, all of the parent's maximum", "write 100");
            Ok(NO_MAXIMUM)
        }
        _ => values::percent(text).map(Maximum::Share),
    });
    let am_fraction = if partition.is_default() { None } else { read_am_fraction(reader, &am_key) };
    PartitionConfig { capacity, maximum: maximum.unwrap_or(NO_MAXIMUM), am_fraction }
}

pub(super) const NO_MAXIMUM: Maximum = Maximum::Share(Fraction::ONE);

fn weight(text: &str) -> Result<Fraction, Invalid> {
    let weight = values::decimal(text).filter(|weight| *weight <= Fraction::new(MAX_WEIGHT, 1));
    weight.ok_or_else(|| {
        Invalid::new(format!("is not a weight from 0 to {MAX_WEIGHT}"), "write one such as 2w")
    })
}

/// Hadoop takes any number for the AM share, so one outside 0 to 1 is only a warning.
pub(super) fn read_am_fraction(reader: &Reader, key: &str) -> Option<Fraction> {
    let fix = "write a fraction from 0 to 1, such as 0.2 for 20%";
    reader.get(key, |text| {
        if values::decimal(text).is_some_and(|number: f64| number < 0.0) {
            reader.warn(key, "counts as 0, which lets only one application run at a time", fix);
            return Ok(Fraction::ZERO);
        }
        let share = values::number(text).map_err(|invalid| Invalid::new(invalid.problem, fix))?;
        if share > Fraction::ONE {
            reader.warn(key, "is a fraction despite its name, so AMs may fill the queue", fix);
        }
        Ok(share)
    })
}
