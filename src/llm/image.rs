//! An image in a conversation, and which ones providers take.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

/// Providers refuse a longer side, which a screenshot of a whole page easily has.
const MAX_PIXELS: u32 = 8000;

/// Completes "the image is ...".
#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error("not a PNG, JPEG, GIF or WebP image")]
    Format,
    #[error("larger than {} MiB", Image::MAX_BYTES as f64 / f64::from(1 << 20))]
    Bytes,
    #[error("larger than {MAX_PIXELS} pixels on a side")]
    Pixels,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

impl Image {
    /// Providers take 5 MiB, after base64 has added a third.
    pub const MAX_BYTES: usize = (5 << 20) / 4 * 3;

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Unfit> {
        let media_type = Self::media_type(bytes).ok_or(Unfit::Format)?;
        if bytes.len() > Self::MAX_BYTES {
            return Err(Unfit::Bytes);
        }
        let png_sides = bytes.get(16..24).filter(|_| media_type == "image/png").unwrap_or_default();
        if png_sides.as_chunks().0.iter().any(|&side| u32::from_be_bytes(side) > MAX_PIXELS) {
            return Err(Unfit::Pixels);
        }
        Ok(Self { media_type: media_type.to_owned(), base64: BASE64_STANDARD.encode(bytes) })
    }

    /// That of a file which starts with `bytes`, if it is an image.
    pub fn media_type(bytes: &[u8]) -> Option<&'static str> {
        match bytes {
            [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
            [0xFF, 0xD8, 0xFF, ..] => Some("image/jpeg"),
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
            _ => None,
        }
    }

    pub(super) fn url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}
