//! Splits a program's output into lines, in bounded memory.

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncReadExt};

/// A longer line is left out whole, since a cut could expose the start of a secret.
const MAX_LINE: usize = 8 << 20;

pub enum Piece {
    Line(String),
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
        if let Some(offset) = self.buffer[self.searched..].iter().position(|&byte| byte == b'\n') {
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
        Piece::Line(if length > MAX_LINE {
            format!("[a line of {length} bytes was left out; the limit is {} MiB]", MAX_LINE >> 20)
        } else {
            String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']).to_owned()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_huge_line_is_left_out_and_never_held() {
        let huge = tokio::io::repeat(b'x').take(3 * MAX_LINE as u64);
        let mut lines = Lines::new(Some(b"one\r\n\xFF\n".chain(huge).chain(&b"\nlast"[..])));
        let mut found = Vec::new();
        while let Some(piece) = lines.next().await {
            assert!(lines.buffer.len() <= MAX_LINE);
            if let Piece::Line(line) = piece {
                found.push(line);
            }
        }
        assert_eq!(found, ["one", "\u{FFFD}", "[a line of 25165825 bytes was left out; the limit is 8 MiB]", "last"]);
    }
}
