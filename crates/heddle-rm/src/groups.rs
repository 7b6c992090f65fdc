//! A user's groups, from the operating system.

use std::ffi::CString;

use heddle_core::Name;
use heddle_core::config::{Caller, Settings};
use heddle_core::request::Request;
use nix::unistd::{Group, User};

/// Whether anything in the configuration could depend on them. A look-up can be slow.
pub(crate) fn matter(settings: &Settings) -> bool {
    settings.acls_enabled || !settings.queue_mappings.is_empty()
}

pub(crate) async fn fill_in(request: &mut Request) {
    let caller = match request {
        Request::Submit(submission) => &mut submission.caller,
        Request::Kill { caller, .. }
        | Request::Move { caller, .. }
        | Request::SetPriority { caller, .. }
        | Request::SetDeadline { caller, .. } => caller,
        _ => return,
    };
    *caller = caller_named(caller.user.clone()).await;
}

/// A user, with the groups that this host knows it to have.
pub async fn caller_named(user: Name) -> Caller {
    let name = user.clone();
    let found = tokio::task::spawn_blocking(move || look_up(&name)).await;
    Caller { user, groups: found.ok().flatten().unwrap_or_default() }
}

/// The primary group first. `None` for a user that the system does not know.
fn look_up(user: &str) -> Option<Vec<Name>> {
    let primary = User::from_name(user).ok()??.gid;
    let mut ids = nix::unistd::getgrouplist(&CString::new(user).ok()?, primary).ok()?;
    ids.sort_by_key(|id| *id != primary);
    Some(ids.into_iter().filter_map(|id| Some(Group::from_gid(id).ok()??.name.into())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_are_the_operating_systems() {
        assert_eq!(look_up("root").unwrap()[0], "root");
        assert_eq!(look_up("no such user"), None);
    }
}
