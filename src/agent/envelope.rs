//! The sealed form in which outputs leave a pod, readable only with the attempt's key.
//!
//! A report is encoded with postcard, padded, encrypted with XChaCha20-Poly1305 and written in base64.

use std::collections::BTreeMap;
use std::{fmt, io};

use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use data_encoding::BASE64;
use serde::{Deserialize, Serialize};

/// The key of one attempt.
pub type Key = [u8; 32];

/// The most that a command's outputs may hold together.
pub const MAX_OUTPUT_BYTES: usize = 900 * 1024;

/// Marks the envelope's lines and names its format. Pods outlive an upgrade, so a new format needs a new mark.
const MARK: &str = "baton-sealed-v1 ";
/// The most that the kubelet keeps of a termination message.
const MAX_MESSAGE_BYTES: usize = 4096;
/// Bytes to a line of the log: 4,000 in base64, which runtimes keep in one piece.
const LINE_BYTES: usize = 3000;
/// Reports are padded to a multiple of this, so that they do not tell a password's length.
const PADDING: usize = 256;
const NONCE_BYTES: usize = 24;

/// What stood in the place of one output.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Found {
    /// A file with this content.
    Value(Vec<u8>),
    /// Nothing.
    Missing,
    /// A symlink, folder, FIFO, socket or device.
    NotAFile,
    /// A file that the agent could not read.
    Unreadable,
}

/// Leaves the value out, so that it cannot reach a log.
impl fmt::Debug for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Value(_) => "Value(..)",
            Self::Missing => "Missing",
            Self::NotAFile => "NotAFile",
            Self::Unreadable => "Unreadable",
        })
    }
}

/// What the agent found when the command had ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Report {
    /// Each declared output, by name.
    Outputs(BTreeMap<String, Found>),
    /// Together the outputs are over [`MAX_OUTPUT_BYTES`].
    TooLarge {
        /// The name of the largest.
        largest: String,
    },
}

/// A sealed report, as the agent's container shows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealed {
    /// The termination message: the whole report if it fits.
    pub message: String,
    /// The log: always the whole report.
    pub log: String,
}

/// The text holds no whole report that was sealed with this key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the sealed outputs are missing or damaged")]
pub struct Damaged;

/// Seals a report under a random nonce.
pub fn seal(key: &Key, report: &Report) -> io::Result<Sealed> {
    let log: String =
        encrypt(key, report)?.chunks(LINE_BYTES).map(|line| format!("{MARK}{}\n", BASE64.encode(line))).collect();
    let message = if log.len() <= MAX_MESSAGE_BYTES { &log } else { "The sealed outputs are in the log." };
    Ok(Sealed { message: message.to_owned(), log })
}

/// Opens a termination message. `None` means that the report is to be looked for in the log.
pub fn open_message(key: &Key, message: &str) -> Option<Report> {
    open_log(key, message.as_bytes()).ok()
}

/// Opens a log. Lines that are not the envelope's, such as the agent's own errors, are passed over.
pub fn open_log(key: &Key, log: &[u8]) -> Result<Report, Damaged> {
    let mut bytes = Vec::new();
    for line in log.split(|&byte| byte == b'\n').filter_map(|line| line.strip_prefix(MARK.as_bytes())) {
        bytes.extend(BASE64.decode(line).map_err(|_| Damaged)?);
    }
    let (nonce, msg) = bytes.split_first_chunk::<NONCE_BYTES>().ok_or(Damaged)?;
    let plain = XChaCha20Poly1305::new(key.into()).decrypt(nonce.into(), payload(msg)).map_err(|_| Damaged)?;
    postcard::from_bytes(&plain).map_err(|_| Damaged)
}

fn encrypt(key: &Key, report: &Report) -> io::Result<Vec<u8>> {
    let mut plain = postcard::to_vec(report).map_err(io::Error::other)?;
    plain.resize(plain.len().next_multiple_of(PADDING), 0);
    let mut nonce = [0; NONCE_BYTES];
    getrandom::fill(&mut nonce).map_err(io::Error::other)?;
    let mut bytes =
        XChaCha20Poly1305::new(key.into()).encrypt(&nonce.into(), payload(&plain)).map_err(io::Error::other)?;
    bytes.splice(..0, nonce);
    Ok(bytes)
}

fn payload(msg: &[u8]) -> Payload<'_, 'static> {
    Payload { msg, aad: MARK.as_bytes() }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    const KEY: Key = [7; 32];

    fn report() -> impl Strategy<Value = Report> {
        let found = prop_oneof![
            3 => vec(any::<u8>(), 0..4000).prop_map(Found::Value),
            1 => prop::sample::select(vec![Found::Missing, Found::NotAFile, Found::Unreadable]),
        ];
        prop_oneof![
            9 => btree_map(".{0,8}", found, 0..5).prop_map(Report::Outputs),
            1 => ".{0,8}".prop_map(|largest| Report::TooLarge { largest }),
        ]
    }

    fn holding(value: &[u8]) -> Report {
        Report::Outputs([("a".to_owned(), Found::Value(value.to_vec()))].into())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 128,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_report_round_trips(key: Key, report in report()) {
            let Sealed { message, log } = seal(&key, &report).unwrap();
            prop_assert!(message.len() <= MAX_MESSAGE_BYTES);
            prop_assert_eq!(open_message(&key, &message), (log.len() <= MAX_MESSAGE_BYTES).then(|| report.clone()));
            prop_assert_eq!(open_log(&key, log.as_bytes()), Ok(report));
        }

        #[test]
        fn any_damage_is_detected(report in report(), at: Index, flip in 1..=u8::MAX) {
            let log = seal(&KEY, &report).unwrap().log.trim_end().as_bytes().to_vec();
            let at = at.index(log.len());
            let (mut changed, mut shorter) = (log.clone(), log.clone());
            changed[at] ^= flip;
            shorter.remove(at);
            for damaged in [&changed, &shorter, &log[..at], &log[at + 1..]] {
                prop_assert_eq!(open_log(&KEY, damaged), Err(Damaged));
            }
        }

        #[test]
        fn another_key_opens_nothing(report in report(), other: Key) {
            prop_assert_eq!(open_log(&other, seal(&KEY, &report).unwrap().log.as_bytes()), Err(Damaged));
        }
    }

    #[test]
    fn lines_must_be_complete_and_in_order_but_may_have_others_between() {
        let report = holding(&[1; 7000]);
        let log = seal(&KEY, &report).unwrap().log;
        let lines: Vec<_> = log.lines().chain(["baton-agent: something else"]).collect();
        let open = |order: &[usize]| {
            open_log(&KEY, order.iter().map(|&line| lines[line]).collect::<Vec<_>>().join("\n").as_bytes())
        };
        assert_eq!(open(&[3, 0, 1, 3, 2, 3]), Ok(report));
        for order in [&[0, 2][..], &[0, 1], &[1, 0, 2], &[0, 1, 1, 2], &[3], &[]] {
            assert_eq!(open(order), Err(Damaged), "{order:?}");
        }
    }

    #[test]
    fn a_sealed_report_tells_neither_a_short_length_nor_that_values_are_equal() {
        let log = |value: &[u8]| seal(&KEY, &holding(value)).unwrap().log;
        assert_eq!(log(b"").len(), log(&[b'x'; 200]).len());
        assert_ne!(log(b"same"), log(b"same"));
        assert_eq!(format!("{:?}", holding(b"secret")), r#"Outputs({"a": Value(..)})"#);
    }

    /// A pod may have been started by any earlier version of the operator.
    #[test]
    fn the_first_format_still_opens() {
        let found = [
            ("a", Found::Value(b"hi\n".to_vec())),
            ("d", Found::NotAFile),
            ("none", Found::Missing),
            ("shut", Found::Unreadable),
        ];
        let report = Report::Outputs(found.map(|(name, found)| (name.to_owned(), found)).into());
        assert_eq!(open_log(&KEY, include_bytes!("envelope-v1.txt")), Ok(report));
    }
}
