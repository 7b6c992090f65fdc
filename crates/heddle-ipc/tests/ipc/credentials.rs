use bytes::Bytes;
use heddle_ipc::{Credentials, CredentialsError, Token};

use crate::support::{damaged, token};

/// The token `a` and the secret `s`, in each format.
const WRITABLE: &[u8] = b"HDTS\x00\x01\x01a\x02id\x02pw\x01K\x03h:1\x01\x01s\x03key";
const PROTOBUF: &[u8] =
    b"HDTS\x01\x21\x0A\x15\x0A\x01a\x12\x10\x0A\x02id\x12\x02pw\x1A\x01K\x22\x03h:1\
    \x12\x08\x0A\x01s\x1A\x03key";

#[test]
fn both_formats_are_read_and_the_older_is_written() {
    for encoded in [WRITABLE, PROTOBUF] {
        let padded = [encoded, &[0; 9]].concat();
        let credentials = Credentials::decode(&padded).unwrap();
        let (identifier, password) = ("id".into(), "pw".into());
        let expected = Token { identifier, password, kind: "K".into(), service: "h:1".into() };
        assert_eq!(Vec::from_iter(credentials.tokens()), [("a", &expected)]);
        assert_eq!(credentials.encode(), WRITABLE);
    }
}

#[test]
fn nothing_is_empty_credentials() {
    assert_eq!(Credentials::decode(b"").unwrap().encode(), &b"HDTS\x00\x00\x00"[..]);
}

#[test]
fn a_token_replaces_the_one_with_its_alias() {
    let mut credentials = Credentials::decode(WRITABLE).unwrap();
    credentials.add_token("a", token());
    assert_eq!(Vec::from_iter(credentials.tokens()), [("a", &token())]);
    assert!(credentials.encode().ends_with(b"\x01\x01s\x03key"));
}

#[test]
fn lengths_are_hadoop_vints() {
    for (length, vint) in [
        (127, &b"\x7F"[..]),
        (128, b"\x8F\x80"),
        (255, b"\x8F\xFF"),
        (256, b"\x8E\x01\x00"),
        (65_536, b"\x8D\x01\x00\x00"),
    ] {
        let mut credentials = Credentials::default();
        credentials.add_token("", Token { identifier: Bytes::from(vec![7; length]), ..token() });
        let encoded = credentials.encode();
        assert!(encoded.starts_with(&[b"HDTS\x00\x01\x00", vint, &[7]].concat()), "{length}");
        assert_eq!(Credentials::decode(&encoded).unwrap(), credentials);
    }
}

#[test]
fn bad_input_is_named() {
    assert_eq!(Credentials::decode(b"{}"), Err(CredentialsError::Magic));
    assert_eq!(Credentials::decode(b"HDTS\x02"), Err(CredentialsError::Format(2)));
    let huge = b"HDTS\x00\x8C\x7F\xFF\xFF\xFF";
    assert_eq!(Credentials::decode(huge), Err(CredentialsError::Length));
    for intact in [WRITABLE, PROTOBUF] {
        assert!((1..intact.len()).all(|end| Credentials::decode(&intact[..end]).is_err()));
    }
}

#[test]
fn whatever_is_read_from_damaged_input_can_be_written_again() {
    let mut random = fastrand::Rng::with_seed(5);
    for intact in [WRITABLE, PROTOBUF].repeat(5000) {
        if let Ok(credentials) = Credentials::decode(&damaged(intact, &mut random)) {
            assert_eq!(Credentials::decode(&credentials.encode()).unwrap(), credentials);
        }
    }
}

#[test]
fn debug_output_holds_no_secret() {
    let shown = format!("{:?}", Credentials::decode(WRITABLE).unwrap());
    assert!(shown.contains("h:1") && !shown.contains("pw") && !shown.contains("key"), "{shown}");
}
