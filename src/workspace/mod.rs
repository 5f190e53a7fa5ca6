//! The directory an agent works in: snapshots and shared directories.

pub mod shared;
