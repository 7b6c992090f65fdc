//! What a NodeManager must be to register, besides being allowed by the host lists.

use heddle_core::Refusal;
use heddle_core::bounds::quote;

use super::keys::{Keys, manager};
use crate::check::values::Invalid;

const MINIMUM_VERSION: &str = "nodemanager.minimum.version";

#[derive(Clone, Debug)]
pub struct Admission {
    /// Whether a NodeManager is refused if its host name has no address.
    pub must_resolve: bool,
    oldest: Oldest,
}

#[derive(Clone, Debug)]
enum Oldest {
    Any,
    ResourceManagers,
    Release(Vec<u32>),
}

impl Admission {
    pub(super) fn read(keys: &Keys) -> Self {
        let oldest = keys.get(&manager(MINIMUM_VERSION), |text| match text {
            "NONE" => Ok(Oldest::Any),
            "EqualToRM" => Ok(Oldest::ResourceManagers),
            _ => numbers(text).map(Oldest::Release).ok_or_else(|| {
                Invalid::new("is not a version", "write NONE, EqualToRM, or one such as 3.3.6")
            }),
        });
        Self {
            must_resolve: keys
                .reader
                .flag(&manager("resource-tracker.nm.ip-hostname-check"), false),
            oldest: oldest.unwrap_or(Oldest::Any),
        }
    }

    /// Refuses a NodeManager's `version` if it is too old. `own` is the ResourceManager's.
    pub fn check_version(&self, version: &str, own: &str) -> Result<(), Refusal> {
        let oldest = match &self.oldest {
            Oldest::Any => None,
            Oldest::ResourceManagers => numbers(own),
            Oldest::Release(release) => Some(release.clone()),
        };
        if numbers(version) < oldest {
            let (version, key) = (quote(version), manager(MINIMUM_VERSION));
            return Err(Refusal::denied(format!("version {version} is older than {key} allows")));
        }
        Ok(())
    }
}

/// The numbers of a version such as `3.3.0-amzn-4`, without a vendor's suffix or trailing zeros.
fn numbers(version: &str) -> Option<Vec<u32>> {
    let release = version.split('-').next()?;
    let mut numbers = Vec::from_iter(release.split('.').map_while(|part| part.parse().ok()));
    numbers.first()?;
    while numbers.pop_if(|last| *last == 0).is_some() {}
    Some(numbers)
}
