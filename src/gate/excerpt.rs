//! Keeps, in bounded space, the part of a check's output that explains a failure.

use std::collections::VecDeque;

use crate::text::head;

/// Bytes kept from the end of the output, and again from what came before.
const PART: usize = 6000;
const LINE: usize = 1000;
/// Lines kept from each sign of trouble on.
const WINDOW: u32 = 20;
const TROUBLE: [&str; 10] =
    ["error", "Error", "ERROR", "FAIL", "not ok", "panic", "assert", "Traceback", "not found", "✖"];

#[derive(Default)]
pub struct Excerpt {
    /// The first signs of trouble among the lines that no longer fit in `end`.
    early: String,
    window: u32,
    left_out: u64,
    end: VecDeque<String>,
    end_bytes: usize,
}

impl Excerpt {
    pub fn push(&mut self, line: &str) {
        let line = if line.len() <= LINE {
            line.to_owned()
        } else {
            // Between words, because half a secret would not be masked.
            let start = head(line, LINE);
            format!("{}...", start.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "-_+/=.".contains(c)))
        };
        self.end_bytes += line.len() + 1;
        self.end.push_back(line);
        while self.end_bytes > PART
            && let Some(line) = self.end.pop_front()
        {
            self.end_bytes -= line.len() + 1;
            self.sift(&line);
        }
    }

    fn sift(&mut self, line: &str) {
        let has_room = self.early.len() < PART;
        if has_room && TROUBLE.iter().any(|sign| line.contains(sign)) {
            self.window = WINDOW;
        }
        if has_room && self.window > 0 {
            self.window -= 1;
            self.mark_gap();
            self.early.extend([line, "\n"]);
        } else {
            self.left_out += 1;
        }
    }

    fn mark_gap(&mut self) {
        if self.left_out > 0 {
            self.early += &format!("[{} lines left out]\n", std::mem::take(&mut self.left_out));
        }
    }

    pub fn finish(mut self) -> String {
        self.mark_gap();
        self.early.extend(self.end.iter().flat_map(|line| [line, "\n"]));
        self.early
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_in_the_middle_of_much_output_is_kept_with_the_end() {
        let mut excerpt = Excerpt::default();
        for number in 0..20_000 {
            excerpt.push(&if number == 9000 { "error: the cause".to_owned() } else { format!("step {number}") });
        }
        let kept = excerpt.finish();
        assert!(kept.starts_with("[9000 lines left out]\nerror: the cause\nstep 9001\n"), "{kept}");
        assert!(kept.ends_with("step 19999\n") && kept.len() < 2 * PART);
    }
}
