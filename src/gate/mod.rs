//! Runs checks and judges their results.
