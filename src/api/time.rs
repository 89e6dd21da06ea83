//! Converts times to and from those of `k8s-openapi`, which has its own version of `jiff`. They are whole seconds.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

/// A time for a field of a Kubernetes object.
pub fn to_kubernetes(time: Timestamp) -> Option<Time> {
    k8s_openapi::jiff::Timestamp::from_second(time.as_second()).ok().map(Time)
}

/// The time in a field of a Kubernetes object, if it is set.
pub fn from_kubernetes(time: &Option<Time>) -> Option<Timestamp> {
    Timestamp::from_second(time.as_ref()?.0.as_second()).ok()
}
