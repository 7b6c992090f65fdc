//! Which queue a submission goes to.

use crate::config::{Caller, MappingSubject};
use crate::{Name, Refusal, State, bounds};

impl State {
    /// The full path of the queue for a submission that names `asked`. It may have to be created.
    pub(super) fn route(&self, asked: &str, caller: &Caller) -> Result<Name, Refusal> {
        let settings = self.settings();
        let asked = asked.trim();
        let leaves_it_open = asked.is_empty() || asked == "default";
        let mapped = settings.queue_mappings.iter().find_map(|mapping| {
            let applies = match &mapping.subject {
                MappingSubject::AnyUser => true,
                MappingSubject::User(user) => *user == caller.user,
                MappingSubject::Group(group) => caller.groups.contains(group),
            };
            let target = self.fill_in(&mapping.target, caller).filter(|_| applies)?;
            // As in Hadoop 3.4, a mapping to a queue that cannot be had yields to the next.
            self.locate(&target, true).ok()
        });
        match mapped {
            Some(path)
                if leaves_it_open || settings.mappings_override || is_named(&path, asked) =>
            {
                Ok(path)
            }
            _ if asked.is_empty() => self.locate(&settings.default_queue, false),
            _ => self.locate(asked, false),
        }
    }

    /// Replaces a mapping's variables. `None` if the caller has no such group.
    fn fill_in(&self, target: &str, caller: &Caller) -> Option<String> {
        // A dot would start another level of the path.
        let clean = |name: &Name| name.replace('.', "_dot_");
        let part = |part: &str| match part {
            "%user" => Some(clean(&caller.user)),
            "%primary_group" => caller.groups.first().map(clean),
            "%secondary_group" => {
                let mut groups = caller.groups.iter().skip(1).map(clean);
                groups.find(|group| self.queues().find(group).is_ok())
            }
            literal => Some(literal.into()),
        };
        Some(target.split('.').map(part).collect::<Option<Vec<_>>>()?.join("."))
    }

    /// The path of the leaf called `name`, existing or allowed to be created.
    pub(super) fn locate(&self, name: &str, by_mapping: bool) -> Result<Name, Refusal> {
        let unknown = match self.queues().find(name) {
            Ok(queue) if queue.is_leaf => return Ok(queue.path.clone()),
            Ok(queue) => {
                return Err(Refusal::invalid(format!(
                    "{} is a parent queue, and applications go in leaves",
                    queue.path
                )));
            }
            Err(unknown) => unknown,
        };
        let splits = name.rmatch_indices('.').take(2).map(|(dot, _)| name.split_at(dot));
        let mut known =
            splits.filter_map(|(top, rest)| Some((self.queues().find(top).ok()?, rest)));
        let Some((parent, rest)) = known.next() else { return Err(unknown) };
        if !parent.config.auto_create.as_ref().is_some_and(|auto| auto.flexible || by_mapping) {
            return Err(unknown);
        }
        let is_plain = |part: &str| {
            (1..=bounds::NAME_BYTES).contains(&part.len())
                && !part.contains(|c: char| c.is_control() || c.is_whitespace() || c == ',')
        };
        if !rest.split('.').skip(1).all(is_plain) {
            return Err(Refusal::invalid(format!("{} is not a queue name", bounds::quote(name))));
        }
        let path = format!("{}{rest}", parent.path);
        bounds::at_most(path.split('.').count(), bounds::QUEUE_DEPTH, "levels of queues")?;
        Ok(path.into())
    }
}

fn is_named(path: &str, name: &str) -> bool {
    path.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}
