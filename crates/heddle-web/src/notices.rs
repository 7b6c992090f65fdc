//! What a change from the console did, for the page that follows it.
//!
//! The text stays on the replica. In an address or a cookie, a link or an AM's page could forge it.

use std::collections::VecDeque;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use ring::rand::{SystemRandom, generate};

/// The parameter that names a notice.
pub(crate) const DONE: &str = "done";
const KEPT: usize = 256;
const TEXT_BYTES: usize = 4096;

struct Notice {
    id: String,
    user: String,
    text: String,
}

/// The latest notices, oldest first.
#[derive(Default)]
pub(crate) struct Notices(Mutex<VecDeque<Notice>>);

impl Notices {
    /// Returns the notice's id.
    pub(crate) fn add(&self, user: &str, mut text: String) -> String {
        text.truncate(text.floor_char_boundary(TEXT_BYTES));
        let (id, mut notices) = (nonce(), self.0.lock());
        if notices.len() == KEPT {
            notices.pop_front();
        }
        notices.push_back(Notice { id: id.clone(), user: user.into(), text });
        id
    }

    pub(crate) fn find(&self, id: &str, user: &str) -> Option<String> {
        self.0.lock().iter().find(|it| it.id == id && it.user == user).map(|it| it.text.clone())
    }
}

/// A word that nobody can guess.
pub(crate) fn nonce() -> String {
    let bytes = generate::<[u8; 12]>(&SystemRandom::new()).expect("the system has randomness");
    BASE64_URL_SAFE_NO_PAD.encode(bytes.expose())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notice_is_for_its_user_alone_until_newer_ones_displace_it() {
        let notices = Notices::default();
        let id = notices.add("ann", "Killed it.".into());
        assert_eq!(notices.find(&id, "ann").unwrap(), "Killed it.");
        assert_eq!(notices.find(&id, "bob"), None);
        (0..KEPT).for_each(|_| _ = notices.add("bob", String::new()));
        assert_eq!(notices.find(&id, "ann"), None);
    }
}
