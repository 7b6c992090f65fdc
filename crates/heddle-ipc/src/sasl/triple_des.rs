//! Two-key triple DES in CBC mode, the cipher that Java picks for DIGEST-MD5.
//!
//! Under `privacy` every byte to or from an AM passes through here, and the `des` crate manages only
//! 10 MB/s. This joins each S-box with the permutation that follows it, as Java does. A test holds it
//! to that crate. The tables are those of FIPS 46-3, which counts bits from 1, on the left.

use std::array::from_fn;

pub(super) const BLOCK_BYTES: usize = 8;

#[rustfmt::skip]
const INITIAL: [u8; 64] = [
    58, 50, 42, 34, 26, 18, 10, 2, 60, 52, 44, 36, 28, 20, 12, 4, 62, 54, 46, 38, 30, 22, 14, 6, 64, 56, 48, 40, 32, 24, 16, 8,
    57, 49, 41, 33, 25, 17, 9, 1, 59, 51, 43, 35, 27, 19, 11, 3, 61, 53, 45, 37, 29, 21, 13, 5, 63, 55, 47, 39, 31, 23, 15, 7,
];
#[rustfmt::skip]
const AFTER_BOXES: [u8; 32] = [
    16, 7, 20, 21, 29, 12, 28, 17, 1, 15, 23, 26, 5, 18, 31, 10, 2, 8, 24, 14, 32, 27, 3, 9, 19, 13, 30, 6, 22, 11, 4, 25,
];
#[rustfmt::skip]
const KEY_CHOICE_1: [u8; 56] = [
    57, 49, 41, 33, 25, 17, 9, 1, 58, 50, 42, 34, 26, 18, 10, 2, 59, 51, 43, 35, 27, 19, 11, 3, 60, 52, 44, 36,
    63, 55, 47, 39, 31, 23, 15, 7, 62, 54, 46, 38, 30, 22, 14, 6, 61, 53, 45, 37, 29, 21, 13, 5, 28, 20, 12, 4,
];
#[rustfmt::skip]
const KEY_CHOICE_2: [u8; 48] = [
    14, 17, 11, 24, 1, 5, 3, 28, 15, 6, 21, 10, 23, 19, 12, 4, 26, 8, 16, 7, 27, 20, 13, 2,
    41, 52, 31, 37, 47, 55, 30, 40, 51, 45, 33, 48, 44, 49, 39, 56, 34, 53, 46, 42, 50, 36, 29, 32,
];
/// How far the halves of the key have been rotated by each round.
const ROTATIONS: [u32; 16] = [1, 2, 4, 6, 8, 10, 12, 14, 15, 17, 19, 21, 23, 25, 27, 28];
/// The four rows of each S-box, with a digit for each column.
#[rustfmt::skip]
const BOXES: [[u64; 4]; 8] = [
    [0xE4D12FB83A6C5907, 0x0F74E2D1A6CB9538, 0x41E8D62BFC973A50, 0xFC8249175B3EA06D],
    [0xF18E6B34972DC05A, 0x3D47F28EC01A69B5, 0x0E7BA4D158C6932F, 0xD8A13F42B67C05E9],
    [0xA09E63F51DC7B428, 0xD709346A285ECBF1, 0xD6498F30B12C5AE7, 0x1AD069874FE3B52C],
    [0x7DE3069A1285BC4F, 0xD8B56F03472C1AE9, 0xA690CB7DF13E5284, 0x3F06A1D8945BC72E],
    [0x2C417AB6853FD0E9, 0xEB2C47D150FA3986, 0x421BAD78F9C5630E, 0xB8C71E2D6F09A453],
    [0xC1AF92680D34E75B, 0xAF427C9561DE0B38, 0x9EF528C3704A1DB6, 0x432C95FABE17608D],
    [0x4B2EF08D3C975A61, 0xD0B7491AE35C2F86, 0x14BDC37EAF680592, 0x6BD814A7950FE23C],
    [0xD2846FB1A93E50C7, 0x1FD8A374C56B0E92, 0x7B419CE206ADF358, 0x21E74A8DFC90356B],
];

/// The bits of a value of `width` bits that `table` picks, in its order.
const fn permute(value: u64, width: u8, table: &[u8]) -> u64 {
    let (mut picked, mut at) = (0, 0);
    while at < table.len() {
        picked = picked << 1 | value >> (width - table[at]) & 1;
        at += 1;
    }
    picked
}

/// How far to the left a half stays rotated through the rounds, which puts the even boxes' input at the
/// bottom of its bytes.
const TURN: u32 = 5;

/// What each box's six bits of input contribute to a round's output. The table repeats for the rest of
/// the byte, which saves masking that.
static JOINED: [[u32; 256]; 8] = {
    let (mut joined, mut at) = ([[0; 256]; 8], 0);
    while at < 8 * 256 {
        let (number, input) = (at / 256, at % 256);
        let (row, column) = (input >> 4 & 2 | input & 1, input >> 1 & 15);
        let digit = BOXES[number][row] >> (60 - 4 * column) & 15;
        let output = permute(digit << (28 - 4 * number), 32, &AFTER_BOXES) as u32;
        joined[number][input] = output.rotate_left(TURN);
        at += 1;
    }
    joined
};

/// Where the initial permutation, and its inverse, send each value of each hexadecimal digit.
static OUTER: [[[u64; 16]; 16]; 2] = {
    let (mut inverse, mut at) = ([0; 64], 0);
    while at < 64 {
        inverse[INITIAL[at] as usize - 1] = at as u8 + 1;
        at += 1;
    }
    let (mut outer, mut at) = ([[[0; 16]; 16]; 2], 0);
    while at < 16 * 16 {
        let (place, digit) = (at / 16, at % 16);
        outer[0][place][digit] = permute((digit as u64) << (4 * place), 64, &INITIAL);
        outer[1][place][digit] = permute((digit as u64) << (4 * place), 64, &inverse);
        at += 1;
    }
    outer
};

fn by_digits(table: &[[u64; 16]; 16], block: u64) -> u64 {
    (0..16).fold(0, |moved, place| moved | table[place][(block >> (4 * place) & 15) as usize])
}

/// A round's key: six bits for each even box, and for each odd one, in the byte that meets that box.
type RoundKey = [u32; 2];
/// For each round of each pass, the keys of `N` blocks.
type Keys<const N: usize> = [[[RoundKey; N]; 16]; 3];
/// The box whose input is in each byte, from the lowest, of a half.
const EVEN_BOXES: [usize; 4] = [0, 6, 4, 2];

fn schedule(key: u64) -> [RoundKey; 16] {
    const HALF: u64 = (1 << 28) - 1;
    let chosen = permute(key, 64, &KEY_CHOICE_1);
    ROTATIONS.map(|by| {
        let rotate = |half: u64| (half << by | half >> (28 - by)) & HALF;
        let key = permute(rotate(chosen >> 28) << 28 | rotate(chosen & HALF), 56, &KEY_CHOICE_2);
        let of_box = |number: usize| (key >> (42 - 6 * number) & 63) as u8;
        [0, 1].map(|odd| u32::from_le_bytes(EVEN_BOXES.map(|even| of_box(even + odd))))
    })
}

#[inline(always)]
fn mix(half: u32, key: RoundKey) -> u32 {
    let boxes = |odd: usize| {
        let input = half.rotate_left(4 * odd as u32) ^ key[odd];
        let of = |byte: usize| JOINED[EVEN_BOXES[byte] + odd][(input >> (8 * byte) & 255) as usize];
        // No two boxes share a bit, and mixing the operators keeps the compiler from making one
        // long chain of these.
        (of(0) | of(1)) + (of(2) | of(3))
    };
    boxes(0) ^ boxes(1)
}

/// All 48 rounds, on blocks that have had the initial permutation. Each round waits for the last, so
/// a processor does several blocks in little more time than one.
#[inline(always)]
fn rounds<const N: usize>(blocks: [u64; N], keys: &Keys<N>) -> [u64; N] {
    let mut halves =
        blocks.map(|block| [(block >> 32) as u32, block as u32].map(|it| it.rotate_left(TURN)));
    for pass in keys {
        for [first, second] in pass.as_chunks().0 {
            halves
                .iter_mut()
                .zip(first)
                .for_each(|([left, right], key)| *left ^= mix(*right, *key));
            halves
                .iter_mut()
                .zip(second)
                .for_each(|([left, right], key)| *right ^= mix(*left, *key));
        }
        halves = halves.map(|[left, right]| [right, left]);
    }
    let halves = halves.map(|both| both.map(|it| u64::from(it.rotate_right(TURN))));
    halves.map(|[left, right]| left << 32 | right)
}

fn side_by_side<const N: usize>(keys: [[[RoundKey; 16]; 3]; N]) -> Keys<N> {
    from_fn(|pass| from_fn(|round| from_fn(|block| keys[block][pass][round])))
}

/// One direction of a connection, whose chain runs on from message to message.
#[derive(Clone)]
pub(super) struct TripleDesCbc {
    keys: [[RoundKey; 16]; 2],
    /// The last block of cipher text, after the initial permutation.
    chain: u64,
}

/// A cipher, and what it has yet to encrypt.
pub(super) type Stream<'a> = (&'a mut TripleDesCbc, &'a mut [[u8; BLOCK_BYTES]]);

/// A chain can only be encrypted a block at a time, so this takes those of several connections.
pub(super) fn encrypt(mut streams: Vec<Stream>) {
    loop {
        streams.retain(|(_, blocks)| !blocks.is_empty());
        streams.sort_unstable_by_key(|(_, blocks)| blocks.len());
        match &mut streams[..] {
            [] => return,
            [a] => encrypt_together([a]),
            [a, b] => encrypt_together([a, b]),
            [.., a, b, c] => encrypt_together([a, b, c]),
        }
    }
}

/// Takes each stream as far as the shortest goes.
fn encrypt_together<const N: usize>(streams: [&mut Stream; N]) {
    let count = streams.iter().map(|(_, blocks)| blocks.len()).min().unwrap_or(0);
    let keys = side_by_side(streams.each_ref().map(|(cipher, _)| {
        let [outer, inner] = cipher.keys;
        [outer, reversed(inner), outer]
    }));
    let mut streams = streams.map(|(cipher, blocks)| {
        let (taken, rest) = std::mem::take(blocks).split_at_mut(count);
        *blocks = rest;
        (&mut cipher.chain, taken)
    });
    for at in 0..count {
        let entered = streams.each_ref().map(|(chain, blocks)| enter(blocks[at]) ^ **chain);
        for ((chain, blocks), mixed) in streams.iter_mut().zip(rounds(entered, &keys)) {
            (**chain, blocks[at]) = (mixed, leave(mixed));
        }
    }
}

impl TripleDesCbc {
    pub(super) fn new(keys: [u64; 2], iv: u64) -> Self {
        Self { keys: keys.map(schedule), chain: by_digits(&OUTER[0], iv) }
    }

    pub(super) fn decrypt(&mut self, blocks: &mut [[u8; BLOCK_BYTES]]) {
        let [outer, inner] = self.keys;
        let keys = [reversed(outer), inner, reversed(outer)];
        let (groups, rest) = blocks.as_chunks_mut::<3>();
        self.decrypt_together(groups, keys);
        self.decrypt_together(rest.as_chunks_mut::<1>().0, keys);
    }

    fn decrypt_together<const N: usize>(
        &mut self,
        groups: &mut [[[u8; BLOCK_BYTES]; N]],
        keys: [[RoundKey; 16]; 3],
    ) {
        let keys = side_by_side([keys; N]);
        for blocks in groups {
            let entered = blocks.map(enter);
            for ((block, entered), mixed) in
                blocks.iter_mut().zip(entered).zip(rounds(entered, &keys))
            {
                *block = leave(mixed ^ std::mem::replace(&mut self.chain, entered));
            }
        }
    }
}

fn reversed(mut keys: [RoundKey; 16]) -> [RoundKey; 16] {
    keys.reverse();
    keys
}

fn enter(block: [u8; BLOCK_BYTES]) -> u64 {
    by_digits(&OUTER[0], u64::from_be_bytes(block))
}

fn leave(block: u64) -> [u8; BLOCK_BYTES] {
    by_digits(&OUTER[1], block).to_be_bytes()
}

#[cfg(test)]
mod tests {
    use cbc::cipher::{Array, BlockModeEncrypt, KeyIvInit};

    use super::*;

    #[test]
    fn it_agrees_with_the_des_crate_across_messages_and_connections() {
        let mut random = fastrand::Rng::with_seed(46);
        for connections in 1..=7 {
            let mut ends = Vec::from_iter((0..connections).map(|_| {
                let (keys, iv) = ([random.u64(..), random.u64(..)], random.u64(..));
                let (key, iv_bytes) = (keys.map(u64::to_be_bytes).concat(), iv.to_be_bytes());
                let oracle = cbc::Encryptor::<des::TdesEde2>::new_from_slices(&key, &iv_bytes);
                (TripleDesCbc::new(keys, iv), TripleDesCbc::new(keys, iv), oracle.unwrap())
            }));
            for _ in 0..10 {
                let message = |_| {
                    Vec::from_iter((0..random.usize(..9)).map(|_| random.u64(..).to_be_bytes()))
                };
                let plain = Vec::from_iter((0..connections).map(message));
                let mut sent = plain.clone();
                let streams = ends.iter_mut().zip(&mut sent);
                encrypt(streams.map(|((sender, ..), it)| (sender, &mut it[..])).collect());
                for ((_, receiver, oracle), (mut sent, plain)) in
                    ends.iter_mut().zip(sent.into_iter().zip(plain))
                {
                    let mut theirs = plain.clone();
                    oracle.encrypt_blocks(Array::cast_slice_from_core_mut(&mut theirs));
                    assert_eq!(sent, theirs);
                    receiver.decrypt(&mut sent);
                    assert_eq!(sent, plain);
                }
            }
        }
    }
}
