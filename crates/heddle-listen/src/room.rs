//! Memory for messages in flight, shared between a port's callers.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// A number of bytes, of which one caller may hold half of what the others leave. Some are therefore
/// always left for the next caller. Clones share them.
#[derive(Clone, Debug)]
pub struct Room(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    limit: usize,
    held: Mutex<Held>,
    released: Notify,
}

#[derive(Debug, Default)]
struct Held {
    total: usize,
    by_caller: HashMap<Arc<str>, usize>,
}

/// Bytes that are held until this is dropped.
#[derive(Debug)]
pub struct Reservation {
    room: Room,
    caller: Arc<str>,
    bytes: usize,
}

impl Room {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Shared { limit, held: Mutex::default(), released: Notify::new() }))
    }

    /// A reservation of nothing yet.
    pub fn open(&self, caller: impl Into<Arc<str>>) -> Reservation {
        Reservation { room: self.clone(), caller: caller.into(), bytes: 0 }
    }
}

impl Reservation {
    /// Holds `bytes` in all from now on, unless that would pass the caller's share. An empty room
    /// takes any one message, so that none is refused for good.
    #[must_use]
    pub fn try_grow_to(&mut self, bytes: usize) -> bool {
        let more = bytes.saturating_sub(self.bytes);
        if more == 0 {
            return true;
        }
        let Shared { limit, held, .. } = &*self.room.0;
        let mut held = held.lock();
        let own = held.by_caller.get(&self.caller).copied().unwrap_or(0);
        let fits = own + more <= limit.saturating_sub(held.total - own) / 2;
        if !fits && held.total > self.bytes {
            return false;
        }
        held.total += more;
        held.by_caller.insert(self.caller.clone(), own + more);
        self.bytes = bytes;
        true
    }

    /// Waits until the caller's share has room for `bytes`.
    pub async fn grow_to(&mut self, bytes: usize) {
        let room = self.room.clone();
        loop {
            let released = pin!(room.0.released.notified());
            if self.try_grow_to(bytes) {
                return;
            }
            released.await;
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.bytes == 0 {
            return;
        }
        let mut held = self.room.0.held.lock();
        held.total -= self.bytes;
        match held.by_caller.get_mut(&self.caller) {
            Some(own) if *own > self.bytes => *own -= self.bytes,
            _ => _ = held.by_caller.remove(&self.caller),
        }
        drop(held);
        self.room.0.released.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn take(room: &Room, caller: &str, bytes: usize) -> Option<Reservation> {
        let mut reservation = room.open(caller);
        reservation.try_grow_to(bytes).then_some(reservation)
    }

    #[test]
    fn a_caller_holds_half_of_what_the_others_leave() {
        let room = Room::new(100);
        let anns = [30, 20, 1].map(|bytes| take(&room, "ann", bytes));
        assert_eq!(anns.each_ref().map(Option::is_some), [true, true, false]);
        assert!(take(&room, "bob", 26).is_none());
        let bobs = take(&room, "bob", 25).unwrap();

        let mut waiting = room.open("bob");
        let mut grown = pin!(waiting.grow_to(25));
        assert!(grown.as_mut().now_or_never().is_none());
        drop(anns);
        assert!(grown.now_or_never().is_some());
        drop(bobs);
    }

    #[test]
    fn an_empty_room_takes_any_one_message_and_forgets_its_caller() {
        let room = Room::new(100);
        let huge = take(&room, "ann", 500).unwrap();
        assert!(take(&room, "bob", 1).is_none());
        drop(huge);
        assert!(room.0.held.lock().by_caller.is_empty());
    }
}
