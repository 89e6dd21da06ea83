//! Times and deadlines. Kubernetes records times in whole seconds, so a deadline has to allow for the rest.

use jiff::{SignedDuration, Timestamp};

/// How soon to ask again for what the API server refused. No watch event tells when a quota has room again.
pub const RETRY_REFUSED: SignedDuration = SignedDuration::from_secs(5);

/// How long the Tasks and templates that are applied together may take to arrive.
pub const SETTLING: SignedDuration = SignedDuration::from_secs(5);

/// Cuts a time to whole seconds.
pub fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// When `limit` has certainly passed since a time that was cut to whole seconds.
pub fn deadline(since: Timestamp, limit: SignedDuration) -> Timestamp {
    since + limit + SignedDuration::from_secs(1)
}
