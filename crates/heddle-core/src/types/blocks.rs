//! What is kept for ids that are issued in order, in blocks of 64 numbers.

/// An id whose last part counts up.
pub(crate) trait Numbered: Copy + Ord {
    fn number(&mut self) -> &mut u64;

    /// The first id of the block that this one is in, and this one's bit there.
    fn in_block(mut self) -> (Self, u64) {
        let place = *self.number() % u64::from(u64::BITS);
        *self.number() -= place;
        (self, 1 << place)
    }

    /// The id at a place in the block that this one begins.
    fn at(mut self, place: u32) -> Self {
        *self.number() += u64::from(place);
        self
    }
}

/// The places of a mask's bits, lowest first.
pub(crate) struct Places(pub u64);

impl Iterator for Places {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        let place = (self.0 != 0).then(|| self.0.trailing_zeros())?;
        self.0 ^= 1 << place;
        Some(place)
    }
}

impl DoubleEndedIterator for Places {
    fn next_back(&mut self) -> Option<u32> {
        let place = self.0.checked_ilog2()?;
        self.0 ^= 1 << place;
        Some(place)
    }
}

/// Blocks in order of their first ids.
///
/// Every container is looked up here several times, on every replica. Recent blocks follow each other
/// without gaps, so a block is nearly always where its number says. To keep it so, and so that no
/// removal moves the rest, empty blocks stay until they are half of all.
#[derive(Clone)]
pub(crate) struct Blocks<K, B> {
    all: Vec<(K, B)>,
    emptied: usize,
}

impl<K: Numbered, B: Default> Blocks<K, B> {
    fn position(&self, mut first: K) -> Result<usize, usize> {
        let Some(&(mut last, _)) = self.all.last() else { return Err(0) };
        let behind = last.number().wrapping_sub(*first.number()) / u64::from(u64::BITS);
        let expected = (self.all.len() - 1).wrapping_sub(behind as usize);
        match self.all.get(expected) {
            Some((found, _)) if *found == first => Ok(expected),
            _ => self.all.binary_search_by_key(&first, |(found, _)| *found),
        }
    }

    pub(crate) fn get(&self, first: K) -> Option<&B> {
        Some(&self.all[self.position(first).ok()?].1)
    }

    pub(crate) fn get_mut(&mut self, first: K) -> Option<&mut B> {
        let position = self.position(first).ok()?;
        Some(&mut self.all[position].1)
    }

    pub(crate) fn get_or_add(&mut self, first: K) -> &mut B {
        let position = self.position(first).unwrap_or_else(|position| {
            self.all.insert(position, (first, B::default()));
            position
        });
        &mut self.all[position].1
    }

    /// Must be called when a block has lost its last id.
    pub(crate) fn note_emptied(&mut self, is_empty: impl Fn(&B) -> bool) {
        self.emptied += 1;
        while self.all.pop_if(|(_, block)| is_empty(block)).is_some() {}
        if 2 * self.emptied > self.all.len() {
            self.all.retain(|(_, block)| !is_empty(block));
            self.all.shrink_to(2 * self.all.len());
            self.emptied = 0;
        }
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &(K, B)> {
        self.all.iter()
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut B> {
        self.all.iter_mut().map(|(_, block)| block)
    }
}

impl<K, B> Default for Blocks<K, B> {
    fn default() -> Self {
        Self { all: Vec::new(), emptied: 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::NodeKey;

    #[test]
    fn no_more_than_half_of_the_blocks_are_empty() {
        let mut blocks = Blocks::<NodeKey, bool>::default();
        let mut live = Vec::from_iter((0..1_000).map(|number| NodeKey(number * 64)));
        live.iter().for_each(|first| *blocks.get_or_add(*first) = true);
        fastrand::Rng::with_seed(3).shuffle(&mut live);
        while let Some(first) = live.pop() {
            *blocks.get_mut(first).unwrap() = false;
            blocks.note_emptied(|is_live| !is_live);
            assert!(blocks.all.len() <= 2 * live.len());
            assert!(live.iter().take(10).all(|first| blocks.get(*first) == Some(&true)));
        }
    }
}
