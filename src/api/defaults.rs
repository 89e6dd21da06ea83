//! What holds where a spec is silent. The CRD has no defaults, since the API server would write them into the spec.

use jiff::SignedDuration;

/// `deletionTimeout`.
pub const DELETION_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
/// `historyLimit`.
pub const HISTORY_LIMIT: u32 = 3;
/// Each count of `keepRuns`.
pub const KEEP_RUNS: u32 = 10;
/// `lock.limit`.
pub const LOCK_LIMIT: u32 = 1;
/// `startTimeout`.
pub const START_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
/// `retry.backoff`.
pub const BACKOFF: SignedDuration = SignedDuration::from_secs(10);
/// `retry.maxBackoff`, unless `backoff` is longer.
pub const MAX_BACKOFF: SignedDuration = SignedDuration::from_mins(5);
/// `forEach.parallelism`.
pub const ITEM_PARALLELISM: u32 = 100;
