//! What Baton aims for.

use crate::contender::Contender;

#[derive(Clone, Copy)]
pub enum Goal {
    /// The figure is at most this.
    AtMost(f64),
    /// The same, at one size only.
    AtMostFor(usize, f64),
    /// It is this many times as fast as another contender.
    Beats(Contender, f64),
    /// It takes at most this many times as long as another scenario of the same size.
    Near(&'static str, f64),
    /// Its time grows no faster than its work. Every time has this goal, where a tenth of the size is measured too.
    Linear,
}
