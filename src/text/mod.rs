//! Making text plain, short or countable, for any module that shows or stores some.

mod plain;
mod shorten;

use indicatif::HumanCount;
use sha2::{Digest, Sha256};

pub use plain::{one_line, plain};
pub use shorten::{Tail, clip, cut, first_few, head, headline, tail};

/// Such as `1 feature` and `1,200 features`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count as u64), if count == 1 { "" } else { "s" })
}

/// The first `digits` hexadecimal digits of a SHA-256, of which there are 64.
pub fn digest(bytes: impl AsRef<[u8]>, digits: usize) -> String {
    hex::encode(&Sha256::digest(bytes)[..digits / 2])
}
