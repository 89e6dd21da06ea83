//! A list of settings that tells `[]` from no list at all.

use std::ops::Deref;

use serde::{Deserialize, Serialize};

/// A list that `defaults` can supply. Left out, it inherits; written as `[]`, it overrides.
/// Either way it reads as an empty slice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct List<T>(Option<Vec<T>>);

impl<T> List<T> {
    /// The entries, if the list was written.
    pub fn written(&self) -> Option<&[T]> {
        self.0.as_deref()
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(None)
    }
}

/// With no entries, the list is left out.
impl<T> From<Vec<T>> for List<T> {
    fn from(entries: Vec<T>) -> Self {
        Self((!entries.is_empty()).then_some(entries))
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.written().unwrap_or_default()
    }
}

impl<'a, T> IntoIterator for &'a List<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
