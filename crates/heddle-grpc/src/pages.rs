//! A listing's pages. A page's token is the key of the last item of the page before.

use std::str::FromStr;

use heddle_core::Refusal;
use heddle_rm::views::Page;
use prost::Message;

use crate::encode::text_or_empty;

/// A page ends at this size, so that a client with gRPC's usual limit of 4 MiB can take it.
const PAGE_BYTES: usize = 3 << 20;

/// The page that a request names. A size of zero is for the whole listing.
pub(crate) fn page<K: FromStr>(size: u32, token: &str) -> Result<Page<K>, Refusal> {
    let after = (!token.is_empty()).then(|| token.parse()).transpose();
    let after =
        after.map_err(|_| Refusal::invalid("the page token is not one of this listing's"))?;
    Ok(Page { after, ..if size == 0 { Page::ALL } else { Page::first(size as usize) } })
}

/// Counts the items of a page as they are added.
pub(crate) struct Filling {
    size: u32,
    items: u32,
    bytes: usize,
}

impl Filling {
    pub(crate) fn new(size: u32) -> Self {
        Self { size, items: 0, bytes: 0 }
    }

    /// Whether the page has room for `item` too. It always has for a first one.
    pub(crate) fn takes(&mut self, item: &impl Message) -> bool {
        self.size == 0 || {
            (self.items, self.bytes) = (self.items + 1, self.bytes + item.encoded_len());
            self.items == 1 || (self.items <= self.size && self.bytes <= PAGE_BYTES)
        }
    }
}

/// Cuts a page of `size` items to its bytes, and returns the next page's token.
pub(crate) fn cut<T: Message>(
    items: &mut Vec<T>,
    size: u32,
    next: Option<impl ToString>,
    key: fn(&T) -> &String,
) -> String {
    let mut page = Filling::new(size);
    match items.iter().position(|item| !page.takes(item)) {
        Some(count) => {
            items.truncate(count);
            text_or_empty(items.last().map(key))
        }
        None => text_or_empty(next),
    }
}
