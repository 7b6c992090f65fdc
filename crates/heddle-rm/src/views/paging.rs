//! Listings: pages, and the slices in which a page is read.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use heddle_core::{Refusal, State};
use tokio::sync::{Mutex, Semaphore};

use crate::access::Viewer;
use crate::{Action, Actor, Error, Freshness, Served, Service};

/// The longest for which a listing holds up `apply`, or any other task.
const SLICE: Duration = Duration::from_millis(1);

/// Listings take turns, so that all of them together keep at most one core from scheduling.
static TURN: Mutex<()> = Mutex::const_new(());

/// Listings that are read side by side all grow at once, so only so many are. Pages have places of
/// their own, where they do not wait behind whole listings.
static PAGES: Semaphore = Semaphore::const_new(16);
static WHOLE_LISTINGS: Semaphore = Semaphore::const_new(2);
const LONGEST_PAGE: usize = 2_000;

/// A part of a listing that is ordered by a key `K`.
#[derive(Clone, Debug)]
pub struct Page<K> {
    /// The cursor: the page starts beyond this key, whether or not the key still exists.
    pub after: Option<K>,
    /// The most items that the page may hold.
    pub size: usize,
    /// Whether the page runs from the highest key down.
    pub descending: bool,
}

impl<K> Page<K> {
    /// The whole listing, in ascending order.
    pub const ALL: Self = Self::first(usize::MAX);

    pub const fn first(size: usize) -> Self {
        Self { after: None, size, descending: false }
    }

    /// The items with the highest keys, highest first.
    pub const fn last(size: usize) -> Self {
        Self { after: None, size, descending: true }
    }

    /// Waits until a page of this size may be read. Its place is kept until the result is dropped.
    pub(super) fn take_place(&self) -> impl Future<Output: Send> + Send + use<K> {
        if self.size <= LONGEST_PAGE { &PAGES } else { &WHOLE_LISTINGS }.acquire()
    }
}

impl<K: Ord> Page<K> {
    /// The keys beyond the cursor, in the page's order.
    fn arrange(&self, mut keys: Vec<K>) -> Vec<K> {
        if let Some(after) = &self.after {
            keys.retain(|key| if self.descending { key < after } else { key > after });
        }
        keys.sort_unstable();
        if self.descending {
            keys.reverse();
        }
        keys
    }
}

/// One page of a listing. Each item is true of some moment no earlier than `served`.
#[derive(Clone, Debug)]
pub struct Listing<K, T> {
    pub served: Served,
    pub items: Vec<T>,
    /// The cursor of the next page. `None` if no item follows.
    pub next: Option<K>,
}

impl Service {
    /// Reads one page of a listing, and lets `apply` run between slices of it.
    ///
    /// `keys` gives every candidate, in any order. It runs under one lock, so it should only copy.
    /// `item` gives the view of one key, or `None` if that has gone or does not pass the filter.
    pub(crate) async fn list<K: Ord + Clone, T>(
        &self,
        actor: &Actor,
        action: Action<'_>,
        freshness: Freshness,
        page: Page<K>,
        keys: impl FnOnce(&State) -> Result<Vec<K>, Refusal>,
        mut item: impl FnMut(&State, &Viewer<'_>, &K) -> Option<T>,
    ) -> Result<Listing<K, T>, Error> {
        let (served, ()) = self.view(actor, action, freshness, |_, _| Ok(())).await?;
        let viewer = self.viewer(actor, action).await;
        let _place = page.take_place().await;
        let keys = keys(&self.replicated.read().state)?;
        let mut keys = page.arrange(keys).into_iter();
        let (mut listing, mut last) = (Listing { served, items: Vec::new(), next: None }, None);
        self.in_steps(|state| {
            let Some(key) = keys.next() else { return ControlFlow::Break(()) };
            let Some(found) = item(state, &viewer, &key) else { return ControlFlow::Continue(()) };
            if listing.items.len() == page.size {
                listing.next = last.take();
                return ControlFlow::Break(());
            }
            listing.items.push(found);
            last = Some(key);
            ControlFlow::Continue(())
        })
        .await;
        Ok(listing)
    }

    /// Repeats `step` until it breaks, and lets `apply` run after each slice of steps. The caller has
    /// authorised the read.
    pub(crate) async fn in_steps(&self, mut step: impl FnMut(&State) -> ControlFlow<()>) {
        let mut slice = || {
            let applied = self.replicated.read();
            for_a_slice(|| step(&applied.state))
        };
        while in_turn(&mut slice).await.is_continue() {}
    }
}

/// Repeats `step` until it breaks or the slice's time is up.
fn for_a_slice(mut step: impl FnMut() -> ControlFlow<()>) -> ControlFlow<()> {
    let began = Instant::now();
    loop {
        step()?;
        if began.elapsed() > SLICE {
            return ControlFlow::Continue(());
        }
    }
}

/// Does about a millisecond of a listing's work when its turn comes, and then lets other tasks run.
pub async fn in_turn<T>(work: impl FnOnce() -> T) -> T {
    let turn = TURN.lock().await;
    let done = work();
    drop(turn);
    tokio::task::yield_now().await;
    done
}

/// Maps a long list, as a front door does to encode a listing, without starving other tasks.
pub async fn in_slices<T, U>(items: Vec<T>, mut encode: impl FnMut(T) -> U) -> Vec<U> {
    let mut encoded = Vec::with_capacity(items.len());
    let mut items = items.into_iter();
    let mut step = || {
        encoded.extend(items.next().map(&mut encode));
        if items.len() > 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    while in_turn(|| for_a_slice(&mut step)).await.is_continue() {}
    encoded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_starts_beyond_its_cursor_even_if_that_key_has_gone() {
        let keys = || vec![7, 1, 5, 3];
        assert_eq!(Page::ALL.arrange(keys()), [1, 3, 5, 7]);
        assert_eq!(Page { after: Some(3), ..Page::ALL }.arrange(keys()), [5, 7]);
        assert_eq!(Page { after: Some(4), ..Page::ALL }.arrange(keys()), [5, 7]);
        assert_eq!(Page { after: Some(5), ..Page::last(9) }.arrange(keys()), [3, 1]);
    }
}
