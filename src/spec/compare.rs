//! Compares a spec with that of the latest run, by the digests in the journal.
//!
//! `work_digest` and `spec_digest` are stored forms, and cannot see an empty list that overrides
//! a default, or a change of order alone. The exact digests can. A journal that lacks them takes
//! those of the first spec that matches its other digests, so nothing runs because they are missing.

use super::Compiled;
use crate::api::Journal;

impl Compiled {
    /// Whether the latest run did this spec's work.
    pub fn has_work_of(&self, journal: &Journal) -> bool {
        match &journal.exact_work_digest {
            Some(exact) => *exact == self.exact_work_digest,
            None => journal.work_digest == self.work_digest,
        }
    }

    /// Whether the latest run began with this spec, but for `suspend` and retention.
    pub fn is_spec_of(&self, journal: &Journal) -> bool {
        journal.spec_digest == self.spec_digest
            && journal.exact_spec_digest.as_ref().is_none_or(|exact| *exact == self.exact_spec_digest)
    }

    /// Notes that a run begins with this spec.
    pub fn record_digests(&self, journal: &mut Journal) {
        journal.work_digest.clone_from(&self.work_digest);
        journal.spec_digest.clone_from(&self.spec_digest);
        journal.exact_work_digest = Some(self.exact_work_digest.clone());
        journal.exact_spec_digest = Some(self.exact_spec_digest.clone());
    }

    /// Gives the journal the exact digests that it lacks, as far as this spec is the latest run's.
    pub fn complete_digests(&self, journal: &mut Journal) {
        if self.has_work_of(journal) {
            journal.exact_work_digest = Some(self.exact_work_digest.clone());
        }
        if self.is_spec_of(journal) {
            journal.exact_spec_digest = Some(self.exact_spec_digest.clone());
        }
    }
}
