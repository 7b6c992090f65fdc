//! Refusing a protobuf message that would swell when it is decoded.
//!
//! An empty item of a list takes two bytes to send and hundreds to hold, so a limit on a message's
//! length bounds little. The items are counted on the wire, which needs no schema.

/// No list that a request may hold is longer.
const ITEMS_PER_LIST: usize = 250_000;
const ITEMS_PER_MESSAGE: usize = 2_000_000;
/// No request has a list that is nested more deeply.
const DEPTH: u8 = 8;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "a request is over the limit of {ITEMS_PER_LIST} items in a list, or {ITEMS_PER_MESSAGE} in all"
)]
pub struct TooManyItems;

/// Counts the texts and messages in `message`. Whether it is well formed is for its decoder to say.
pub fn check_items(message: &[u8]) -> Result<(), TooManyItems> {
    count(message, DEPTH, &mut 0)
}

fn count(mut message: &[u8], depth: u8, total: &mut usize) -> Result<(), TooManyItems> {
    if depth == DEPTH && message.len() <= 2 * ITEMS_PER_LIST {
        return Ok(());
    }
    let mut items = 0;
    while let Some(field) = next_field(&mut message) {
        let Some(item) = field else { continue };
        (items, *total) = (items + 1, *total + 1);
        if items > ITEMS_PER_LIST || *total > ITEMS_PER_MESSAGE {
            return Err(TooManyItems);
        }
        if depth > 0 {
            count(item, depth - 1, total)?;
        }
    }
    Ok(())
}

/// Takes one field off `message`, and gives its contents if it has a length. `None` at the end, and
/// where the bytes are no message, as a text soon turns out not to be.
fn next_field<'a>(message: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match varint(message)? & 7 {
        0 => varint(message).map(|_| None),
        1 => message.split_off(..8).map(|_| None),
        2 => {
            let length = varint(message)?.try_into().ok()?;
            message.split_off(..length).map(Some)
        }
        // A decoder skips an unknown group, and goes on behind it.
        3 | 4 => Some(None),
        5 => message.split_off(..4).map(|_| None),
        _ => None,
    }
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    let digits = bytes.split_off(..length)?.iter().rev();
    Some(digits.fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn empty_items(count: usize) -> Vec<u8> {
        [0x0a, 0].repeat(count)
    }

    fn nested(inner: &[u8]) -> Vec<u8> {
        let [low, middle, high] = [0, 7, 14].map(|shift| (inner.len() >> shift) as u8 & 0x7f);
        [&[0x12, low | 0x80, middle | 0x80, high], inner].concat()
    }

    #[test]
    fn a_long_list_is_found_wherever_it_stands() {
        let (most, too_many) = (empty_items(ITEMS_PER_LIST), empty_items(ITEMS_PER_LIST + 1));
        assert_eq!(check_items(&nested(&most).repeat(7)), Ok(()));
        assert_eq!(check_items(&nested(&most).repeat(9)), Err(TooManyItems));
        assert_eq!(check_items(&nested(&nested(&too_many))), Err(TooManyItems));
        for before in [&[0x08, 0x96, 0x01][..], &[0x7b, 0x7c], &[0x0d, 1, 2, 3, 4]] {
            assert_eq!(check_items(&[before, &too_many].concat()), Err(TooManyItems));
        }
    }

    #[test]
    fn long_text_is_not_taken_for_a_list() {
        for byte in (0..=u8::MAX).step_by(2) {
            assert_eq!(check_items(&nested(&vec![byte; 600_000])), Ok(()), "{byte}");
        }
    }
}
