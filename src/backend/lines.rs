//! Splits a program's output into lines, in bounded memory.

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncReadExt};

/// A longer line is left out whole, since a cut could expose the start of a secret.
pub const MAX_LINE: usize = 8 << 20;

pub enum Piece {
    Line(String),
    /// The length of a line that was left out.
    TooLong(usize),
    /// More of a line that has not ended yet.
    Part,
}

pub struct Lines<R> {
    reader: Option<R>,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    /// How much of the current line was thrown away.
    dropped: usize,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: Option<R>) -> Self {
        Self { reader, buffer: BytesMut::new(), searched: 0, dropped: 0 }
    }

    /// `None` at the end of the output. Safe to cancel.
    pub async fn next(&mut self) -> Option<Piece> {
        // A flood of short lines must not keep the timers from running.
        tokio::task::coop::consume_budget().await;
        if let Some(line) = self.whole_line() {
            return Some(line);
        }
        self.buffer.reserve(16 << 10);
        if let Ok(1..) = self.reader.as_mut()?.read_buf(&mut self.buffer).await {
            return self.whole_line().or(Some(Piece::Part));
        }
        self.reader = None;
        (self.dropped + self.buffer.len() > 0).then(|| self.take(self.buffer.len()))
    }

    fn whole_line(&mut self) -> Option<Piece> {
        if let Some(offset) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
            return Some(self.take(self.searched + offset + 1));
        }
        if self.dropped + self.buffer.len() > MAX_LINE {
            self.dropped += self.buffer.len();
            self.buffer.clear();
        }
        self.searched = self.buffer.len();
        None
    }

    fn take(&mut self, length: usize) -> Piece {
        let line = self.buffer.split_to(length);
        let length = std::mem::take(&mut self.dropped) + length;
        self.searched = 0;
        if length > MAX_LINE {
            return Piece::TooLong(length);
        }
        Piece::Line(String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']).to_owned())
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::mutations::seeded())]

        #[test]
        fn chunk_boundaries_change_nothing(text in "(a|語|😀|\n|\r\n){0,30}", size in 1..9usize) {
            let empty: Box<dyn AsyncRead + Unpin> = Box::new(tokio::io::empty());
            let chunks = text.as_bytes().chunks(size).fold(empty, |all, chunk| Box::new(all.chain(chunk)));
            let mut lines = Lines::new(Some(chunks));
            let pieces = std::iter::from_fn(|| lines.next().now_or_never().unwrap());
            let found = pieces.filter_map(|piece| if let Piece::Line(line) = piece { Some(line) } else { None });
            prop_assert_eq!(Vec::from_iter(found), Vec::from_iter(text.lines()));
        }
    }

    #[tokio::test]
    async fn a_huge_line_is_left_out_and_never_held() {
        let huge = tokio::io::repeat(b'x').take(3 * MAX_LINE as u64);
        let mut lines = Lines::new(Some(b"one\r\n\xFF\n".chain(huge).chain(&b"\nlast"[..])));
        let mut found = Vec::new();
        while let Some(piece) = lines.next().await {
            assert!(lines.buffer.len() <= MAX_LINE);
            match piece {
                Piece::Line(line) => found.push(line),
                Piece::TooLong(length) => found.push(length.to_string()),
                Piece::Part => {}
            }
        }
        assert_eq!(found, ["one", "\u{FFFD}", "25165825", "last"]);
    }
}
