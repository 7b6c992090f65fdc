//! Resource types, the limits on a container's size, and vectors such as `[memory=4096,vcores=2]`.

use heddle_core::bounds::{self, quote};
use heddle_core::config::Settings;
use heddle_core::{NamedResources, ResourceTypes, Resources};

use super::keys::RESOURCE_TYPES;
use super::reader::{Reader, Scope};
use super::values::{self, Invalid};

/// Adds the declared types to those that the cluster already has.
pub(super) fn declare_types(reader: &Reader, types: &mut ResourceTypes) {
    let text = reader.text(RESOURCE_TYPES).unwrap_or_default();
    for name in values::list(&text).filter(|name| !["memory-mb", "vcores"].contains(name)) {
        let valid = name != "memory"
            && name.len() <= bounds::NAME_BYTES
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c));
        if !valid {
            let problem = format!("{} cannot name a resource", quote(name));
            let fix = "list names such as yarn.io/gpu, with commas between; memory is built in";
            reader.error(RESOURCE_TYPES, problem, fix);
        } else if !types.declare(name) {
            let problem = format!(
                "{name} is one type too many: the cluster has {}, and never forgets one",
                types.names().join(", ")
            );
            let fix = format!("use at most {} types beside memory and vcores", ResourceTypes::MAX);
            reader.error(RESOURCE_TYPES, problem, fix);
        }
    }
}

/// The cluster's smallest and largest container.
pub(super) fn read_limits(reader: &Reader, types: &ResourceTypes) -> (Resources, Resources) {
    let stock = Settings::default();
    let (min, max) = (stock.minimum_allocation, stock.maximum_allocation);
    let memory = read_range(reader, "memory-mb", Some("mb"), (min.memory_mb(), max.memory_mb()));
    let vcores = read_range(reader, "vcores", Some("vcores"), (min.vcores(), max.vcores()));
    let mut min = NamedResources::new(memory.0, vcores.0);
    let mut max = NamedResources::new(memory.1, vcores.1);
    for name in types.names() {
        let (least, most) = read_range(reader, name, None, (0, u64::MAX));
        min.named.insert(name.clone(), least);
        max.named.insert(name.clone(), most);
    }
    (types.resolve(&min), types.resolve(&max) + undeclared(types))
}

/// Memory and vcores also have `yarn.scheduler` keys, which the resource type's own keys outrank.
fn read_range(reader: &Reader, name: &str, unit: Option<&str>, default: (u64, u64)) -> (u64, u64) {
    let read = |bound: &str, default: u64| {
        let parse = if unit.is_some() { values::positive::<u64> } else { values::count::<u64> };
        let own = format!("{RESOURCE_TYPES}.{name}.{bound}-allocation");
        let plain = unit.map(|unit| format!("yarn.scheduler.{bound}-allocation-{unit}"));
        let plain_amount = plain.as_ref().and_then(|key| reader.get(key, parse));
        // Hadoop takes -1 for unset.
        let is_set = |text: &str| !values::is_minus_one(text);
        match reader.get(&own, |text| is_set(text).then(|| parse(text)).transpose()).flatten() {
            Some(amount) => (own, amount),
            None => (plain.unwrap_or(own), plain_amount.unwrap_or(default)),
        }
    };
    let (min_key, min) = read("minimum", default.0);
    let (max_key, max) = read("maximum", default.1);
    if min > max && !reader.is_refused(&min_key) && !reader.is_refused(&max_key) {
        let key = if reader.raw(&max_key).is_some() { &max_key } else { &min_key };
        let problem =
            format!("the minimum allocation of {name}, {min}, is over the maximum, {max}");
        reader.error(key, problem, format!("lower {min_key} or raise {max_key}"));
    }
    (min, max)
}

/// A vector that is unlimited in the slots that no resource type has taken yet, and zero in the
/// others.
pub(super) fn undeclared(types: &ResourceTypes) -> Resources {
    Resources::UNLIMITED - types.resolve(&types.name(Resources::UNLIMITED))
}

/// Formats a limit for a message, without the resources that have no limit.
pub(super) fn show_limit(types: &ResourceTypes, limit: Resources) -> NamedResources {
    types.name(limit.map(|amount| if amount == u64::MAX { 0 } else { amount }))
}

/// A queue's largest container. `inherited` is its parent's.
pub(super) fn read_queue_maximum(
    reader: &Reader,
    scope: &Scope,
    settings: &Settings,
    inherited: Resources,
) -> Resources {
    let types = &settings.resource_types;
    let mut maximum = types.name(inherited);
    let check = |key: &str, maximum: &NamedResources| {
        if !types.resolve(maximum).fits_in(&settings.maximum_allocation) {
            let problem = format!(
                "is over the cluster's maximum, {}",
                show_limit(types, settings.maximum_allocation)
            );
            let fix =
                "lower it, or raise the cluster's yarn.scheduler.maximum-allocation-* settings";
            reader.error(key, problem, fix);
        }
    };

    let vector_key = scope.key(reader, "maximum-allocation");
    let vector = reader.get(&vector_key, parse_vector);
    let amount = |name: &str, alone: fn(u64) -> NamedResources| {
        let key = scope.key(reader, name);
        let amount = reader.get(&key, values::optional::<u64>).flatten();
        amount.filter(|_| vector.is_none()).inspect(|&amount| check(&key, &alone(amount)))
    };
    let memory_mb = amount("maximum-allocation-mb", |mb| NamedResources::new(mb, 0));
    let vcores = amount("maximum-allocation-vcores", |vcores| NamedResources::new(0, vcores));
    maximum.memory_mb = memory_mb.unwrap_or(maximum.memory_mb);
    maximum.vcores = vcores.unwrap_or(maximum.vcores);

    if let Some(vector) = vector {
        check(&vector_key, &vector);
        warn_of_undeclared(reader, &vector_key, types, &vector);
        let or_inherited = |amount, inherited| if amount == 0 { inherited } else { amount };
        maximum = NamedResources {
            memory_mb: or_inherited(vector.memory_mb, maximum.memory_mb),
            vcores: or_inherited(vector.vcores, maximum.vcores),
            // As in Hadoop, a named resource that is left out is denied to the queue.
            named: vector.named,
        };
    }
    types.resolve(&maximum) + undeclared(types)
}

pub(super) fn warn_of_undeclared(
    reader: &Reader,
    key: &str,
    types: &ResourceTypes,
    vector: &NamedResources,
) {
    for name in types.undeclared(vector) {
        let problem = format!("{} is not a resource type, so it is ignored", quote(name));
        reader.warn(key, problem, format!("correct the name, or add it to {RESOURCE_TYPES}"));
    }
}

/// Parses `memory=4Gi,vcores=2,yarn.io/gpu=1`, with or without square brackets.
pub(super) fn parse_vector(text: &str) -> Result<NamedResources, Invalid> {
    let inside = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let mut vector = NamedResources::default();
    for pair in values::list(inside) {
        let unreadable = || {
            Invalid::new(
                format!("{} is not a resource and a whole amount", quote(pair)),
                "write a vector such as [memory=4096,vcores=2]; memory alone takes a unit, as in 4Gi",
            )
        };
        let (name, amount) = pair.split_once('=').ok_or_else(unreadable)?;
        let plain = || amount.trim().parse::<u64>().map_err(|_| unreadable());
        match name.trim() {
            "memory" | "memory-mb" => {
                vector.memory_mb = memory_mb(amount.trim()).ok_or_else(unreadable)?;
            }
            "vcores" => vector.vcores = plain()?,
            name => drop(vector.named.insert(name.into(), plain()?)),
        }
    }
    Ok(vector)
}

fn memory_mb(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit_bytes: u128 = match &text[digits.len()..] {
        "Ki" => 1 << 10,
        "" | "Mi" => 1 << 20,
        "Gi" => 1 << 30,
        "Ti" => 1 << 40,
        "Pi" => 1 << 50,
        "k" => 10u128.pow(3),
        "M" => 10u128.pow(6),
        "G" => 10u128.pow(9),
        "T" => 10u128.pow(12),
        "P" => 10u128.pow(15),
        _ => return None,
    };
    let amount: u64 = digits.trim_end().parse().ok()?;
    u64::try_from((u128::from(amount) * unit_bytes) >> 20).ok()
}
