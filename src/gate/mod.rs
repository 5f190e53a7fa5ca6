//! The mechanics of the gate: running checks, reading their tests, and finding changes to the tests themselves.

mod bench;
mod compare;
mod detect;
mod excerpt;
mod foresight;
#[cfg(test)]
mod real;
mod report;
mod runners;
mod script;
pub mod tamper;
#[cfg(test)]
mod tests;
mod unrunnable;

pub use bench::{Bench, Error, Prepare, timeout};
pub use compare::{Kind, Regression, added_passing, regressions};
pub use detect::detect_checks;
pub use foresight::{Foresight, Obstacle};
pub use report::{Reach, Report};
