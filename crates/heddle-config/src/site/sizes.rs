//! `dynamic-resources.xml`: the sizes that NodeManagers get, whatever they offer.

use heddle_core::format::Since;
use heddle_core::yarn::NodeSize;
use heddle_core::{NamedResources, NodeId, Refusal};

use super::folder::{Folder, is_present, outside_variables};
use super::keys::Keys;
use crate::FileError;
use crate::check::values::{self, Invalid};
use crate::xml::read_xml;

const FILE: &str = "dynamic-resources.xml";
pub(super) const PREFIX: &str = "yarn.resource.dynamic.";
/// What stock gives a node that is listed without a size.
const DEFAULT_MEMORY_MB: u64 = 8192;
const DEFAULT_VCORES: u64 = 8;

/// As in stock, the site files can hold these keys too, and the file outranks them.
pub(super) fn read(mut folder: Folder) -> Result<Vec<NodeSize>, FileError> {
    let path = folder.dir.join(FILE);
    if is_present(&path) {
        folder.properties.extend(read_xml(&path)?.properties);
        folder.properties.extend(outside_variables(&folder.properties));
    }
    folder.with_keys(|keys| {
        let nodes = keys.get(&format!("{PREFIX}nodes"), |text| {
            values::list(text).map(node).collect::<Result<Vec<_>, _>>()
        });
        nodes.into_iter().flatten().map(|(name, id)| size(keys, &name, id)).collect()
    })
}

/// A node as its keys spell it, and its id.
fn node(name: &str) -> Result<(String, NodeId), Invalid> {
    let invalid = |refusal: Refusal| Invalid::new(refusal.message, "list each node as host:port");
    Ok((name.into(), name.parse().map_err(invalid)?))
}

fn size(keys: &Keys, name: &str, id: NodeId) -> NodeSize {
    let key = |what| format!("{PREFIX}{name}.{what}");
    let amount = |what| keys.get(&key(what), values::count::<i32>).map(|it| it as u64);
    let capacity = NamedResources::new(
        amount("memory").unwrap_or(DEFAULT_MEMORY_MB),
        amount("vcores").unwrap_or(DEFAULT_VCORES),
    );
    let timeout_ms = keys.get(&key("overcommittimeout"), values::optional::<u64>).flatten();
    (id, capacity, Since(timeout_ms))
}
