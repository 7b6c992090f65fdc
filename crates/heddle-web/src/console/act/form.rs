//! The form of a change: its button, or else why not, and the command for someone who may.

use heddle_core::RefusalKind;
use heddle_core::request::Request;
use heddle_rm::{Action, Error};
use maud::{Markup, html};
use tokio::time::timeout;

use super::posted::NONCE;
use crate::console::text::sentence;
use crate::console::visit::{PATIENCE, Visit};
use crate::notices::nonce;

/// Whether a visitor may make a change, or why not. It only decides what a page shows: the change
/// itself is checked again.
pub(in crate::console) type Permission = Result<(), String>;

impl Visit {
    /// Asks the service's one check, and changes nothing.
    pub(in crate::console) async fn may(&self, action: Action<'_>) -> Permission {
        self.permission(self.door.service.authorize(&self.actor, action)).await
    }

    /// The same for a request, which an application's and a queue's ACLs must allow too.
    pub(in crate::console) async fn may_request(&self, request: Request) -> Permission {
        self.permission(self.door.service.check_write(&self.actor, request)).await
    }

    /// A refusal for any other reason than who asks is left for the change itself to report.
    async fn permission(&self, check: impl Future<Output = Result<(), Error>>) -> Permission {
        self.may_write.clone()?;
        if !self.is_current {
            return Err("this replica has no quorum, so it can change nothing".into());
        }
        match timeout(PATIENCE, check).await {
            Ok(Err(Error::Refused(why))) if why.kind == RefusalKind::Denied => Err(why.message),
            _ => Ok(()),
        }
    }
}

/// A change that a page offers.
pub(in crate::console) struct Offer {
    pub permission: Permission,
    /// The words on the button.
    pub label: String,
    pub destroys: bool,
    /// The commands that make the same change, each from [`command`].
    pub commands: Vec<String>,
    /// Where "Cancel" leads.
    pub back: String,
}

impl Offer {
    /// A form that posts `fields` to the page's own address.
    pub(in crate::console) fn form(&self, fields: Markup) -> Markup {
        html! { form method="post" { (fields) (self.button()) } }
    }

    /// The end of a form that the page makes itself. The button sends `confirmed=yes`.
    pub(in crate::console) fn button(&self) -> Markup {
        let commands = html! { pre .command tabindex="0" { (self.commands.join("\n")) } };
        html! {
            @match &self.permission {
                Ok(()) => {
                    input type="hidden" name=(NONCE) value=(nonce());
                    p .actions {
                        button class=(if self.destroys { "danger" } else { "primary" }) name="confirmed" value="yes" { (self.label) }
                        a .button href=(self.back) { "Cancel" }
                    }
                    @if !self.commands.is_empty() {
                        details .same { summary { "The same from a shell" } (commands) }
                    }
                }
                Err(why) => {
                    div #denied .callout {
                        p { b { "You may not do this here: " } (sentence(why)) "." }
                        @if !self.commands.is_empty() { p { "Someone who may can run:" } (commands) }
                    }
                    p .actions { a .button href=(self.back) { "Back" } }
                }
            }
        }
    }
}

/// `heddle` with these arguments, as a line for a shell.
pub(in crate::console) fn command(arguments: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let words = arguments.into_iter().map(|it| format!(" {}", shell_word(it.as_ref())));
    format!("heddle{}", String::from_iter(words))
}

/// The same for a subcommand, whose `operands` must not pass for options.
pub(super) fn command_on(
    verb: &[&str],
    operands: impl IntoIterator<Item = impl AsRef<str>>,
) -> String {
    let operands = Vec::from_iter(operands);
    let operands = operands.iter().map(AsRef::as_ref);
    let fence = operands.clone().any(|it: &str| it.starts_with('-')).then_some("--");
    command(verb.iter().copied().chain(fence).chain(operands))
}

/// A terminal acts on a pasted control character even within quotes, so none is shown.
fn shell_word(text: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "+,-./:=@_".contains(it);
    if !text.is_empty() && !text.starts_with('=') && text.chars().all(is_plain) {
        return text.into();
    }
    format!("'{}'", text.replace(char::is_control, "\u{fffd}").replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_shell_reads_each_argument_as_it_was_given() {
        let arguments =
            ["a:1=gpu", "", "it's", "$HOME `id` \\ \"x\"", "gpu(exclusive=false)", "*;"];
        let script = format!("heddle() {{ printf '%s\\n' \"$@\"; }}; {}", command(arguments));
        let printed = Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
        assert_eq!(Vec::from_iter(str::from_utf8(&printed).unwrap().lines()), arguments);
    }

    #[test]
    fn a_command_is_one_line_with_no_more_quotes_than_it_needs() {
        assert_eq!(command(["label", "map", "a:1=gpu"]), "heddle label map a:1=gpu");
        assert_eq!(command_on(&["label", "remove"], ["--help"]), "heddle label remove -- --help");
        assert_eq!(command(["a\nb"]), "heddle 'a\u{fffd}b'");
    }
}
