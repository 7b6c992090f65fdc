//! Waking the long polls that an entry concerns, and no others.

use std::hash::Hash;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::oneshot;

pub(crate) struct Doorbells<K>(Mutex<FxHashMap<K, Vec<oneshot::Sender<()>>>>);

impl<K> Default for Doorbells<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash> Doorbells<K> {
    /// Resolves at the next ring. Call it before letting go of the state, or a ring can be missed.
    pub(crate) fn listen(&self, key: K) -> oneshot::Receiver<()> {
        let (bell, listener) = oneshot::channel();
        let mut all = self.0.lock();
        let bells = all.entry(key).or_default();
        bells.retain(|bell| !bell.is_closed());
        bells.push(bell);
        listener
    }

    /// Dropping a sender is what wakes its listener.
    pub(crate) fn ring<'a>(&self, keys: impl IntoIterator<Item = &'a K>)
    where
        K: 'a,
    {
        let mut all = self.0.lock();
        for key in keys {
            all.remove(key);
        }
    }

    pub(crate) fn ring_all(&self) {
        self.0.lock().clear();
    }
}
