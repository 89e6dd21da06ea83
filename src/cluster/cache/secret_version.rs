//! How old a list of Baton's own Secrets may be.
//!
//! A list of the very latest state can make the API server decode every Secret of the namespace, and each Task has at
//! least one. A list from the server's watch cache is cheap, and is as good if it includes all of Baton's own writes.

/// A `resourceVersion` of Secrets that is not older than any of Baton's writes to them, as far as one is known.
#[derive(Default)]
pub struct MinSecretVersion {
    version: u64,
    /// How many writes got no answer, so that their `resourceVersion` is not known.
    unanswered: u64,
    /// How many of those had ended before a write was sent that did get one. `version` covers these.
    covered: u64,
}

/// How many writes had got no answer when a write was sent.
pub struct Sent(u64);

impl MinSecretVersion {
    /// `None` if only a list of the latest state will do.
    pub fn get(&self) -> Option<u64> {
        (self.version > 0 && self.covered == self.unanswered).then_some(self.version)
    }

    pub fn before_write(&self) -> Sent {
        Sent(self.unanswered)
    }

    pub fn write_answered(&mut self, sent: Sent, version: u64) {
        self.covered = self.covered.max(sent.0);
        self.version = self.version.max(version);
    }

    pub fn write_unanswered(&mut self) {
        self.unanswered += 1;
    }

    /// A deletion that a watch reports happened after this process began, and so after every write of an earlier one.
    pub fn deletion_seen(&mut self, version: u64) {
        self.version = self.version.max(version);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unanswered_write_hides_it_until_a_later_one_is_answered() {
        let mut min_version = MinSecretVersion::default();
        assert_eq!(min_version.get(), None);
        let earlier = min_version.before_write();
        min_version.write_unanswered();
        min_version.write_answered(earlier, 5);
        min_version.deletion_seen(6);
        assert_eq!(min_version.get(), None);
        min_version.write_answered(min_version.before_write(), 9);
        assert_eq!(min_version.get(), Some(9));
    }
}
