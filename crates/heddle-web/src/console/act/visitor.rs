//! Who the visitor is taken for, and how to be someone else.

use axum::response::Response;
use heddle_rm::Action;
use maud::{Markup, html};

use super::field::{Control, Field};
use crate::access::Standing;
use crate::console::frame::Section;
use crate::console::parts::{search_link, theirs};
use crate::console::text::sentence;
use crate::console::visit::Visit;

const SECTION: Section = Section { name: "You", path: "/cluster/visitor" };

impl Visit {
    /// The header's line.
    pub(in crate::console) fn signed_in(&self) -> Markup {
        html! {
            a #visitor href=(SECTION.path) {
                @match self.standing {
                    Standing::Unnamed => "Not signed in",
                    _ => { "Signed in as " b { (theirs(self.actor.user())) } }
                }
            }
        }
    }
}

pub(super) async fn page(visit: Visit) -> Response {
    let proof = match visit.standing {
        Standing::Certified => "A certificate",
        Standing::Vouched => "Kerberos",
        Standing::Named => "None: the name is only claimed, and is audited as unverified",
        Standing::Unnamed => "None: this is the name of every visitor who gives none",
    };
    let name = Field {
        name: "user.name",
        label: "User name",
        hint: "This browser keeps the name until it is closed.".into(),
        value: String::new(),
        control: Control::Line,
    };
    let takes_names = matches!(visit.standing, Standing::Named | Standing::Unnamed)
        && visit.door.setup.takes_names();
    let may_administer = visit.may(Action::Administer).await;
    let content = html! {
        div .deed {
            h1 { (SECTION.name) }
            dl {
                dt { "User" } dd { (search_link("apps", "user", visit.actor.user())) }
                dt { "Proof" } dd { (proof) }
                dt { "Administrator" }
                dd { @match &may_administer { Ok(()) => "Yes", Err(why) => { "No: " (sentence(why)) } } }
            }
            @if takes_names {
                form { (name.render(None)) p .actions { button .primary { "Sign in" } } }
            }
        }
    };
    visit.still_page(SECTION, None, Ok(content))
}
