//! Highlights a fenced block of code, a line at a time.

use ratatui::style::Style;
use ratatui::text::Span;
use synoptic::{Highlighter, TokOpt};

use crate::ui::chat::line::{Line, span};
use crate::ui::chat::theme::{ACCENT, BAD, CODE, GOOD, NAME, PLAIN, QUIET, WARNING};

/// A longer line is data rather than code, and slow to highlight.
const LONGEST_HIGHLIGHTED: usize = 500;

pub struct Fence {
    indent: usize,
    /// Such as three backticks.
    mark: String,
    highlighter: Option<Highlighter>,
}

impl Fence {
    pub fn opened_by(line: &str) -> Option<Self> {
        let text = line.trim_start_matches(' ');
        let sign = text.chars().next().filter(|sign| matches!(sign, '`' | '~'))?;
        let info = text.trim_start_matches(sign);
        let mark = &text[..text.len() - info.len()];
        let language = info.trim().split([' ', ',']).next().unwrap_or_default().to_lowercase();
        (mark.len() >= 3 && !info.contains('`')).then(|| Self {
            indent: line.len() - text.len(),
            mark: mark.into(),
            highlighter: synoptic::from_extension(extension(&language), 4),
        })
    }

    pub fn is_closed_by(&self, line: &str) -> bool {
        let text = line.trim();
        text.starts_with(&self.mark)
            && text.trim_start_matches(&self.mark[..1]).is_empty()
            && line.len() - line.trim_start().len() < self.indent + 4
    }

    pub fn highlight(&mut self, line: &str) -> Line {
        let code = self.dedent(line).replace('\t', "    ");
        let Some(highlighter) = self.highlighter.as_mut().filter(|_| code.len() <= LONGEST_HIGHLIGHTED) else {
            return self.plain(line);
        };
        highlighter.append(&code);
        let spans = highlighter.line(highlighter.atoms.len() - 1, &code).into_iter().map(|token| match token {
            TokOpt::Some(text, kind) => Span::styled(text, style(&kind)),
            TokOpt::None(text) => Span::raw(text),
        });
        Line { spans: spans.collect(), ..self.plain("") }
    }

    pub fn plain(&self, line: &str) -> Line {
        let margin = Span::raw(" ".repeat(self.indent + 2));
        Line { lead: margin.clone(), hang: margin, spans: vec![span(self.dedent(line), PLAIN)] }
    }

    fn dedent<'a>(&self, line: &'a str) -> &'a str {
        &line[self.indent.min(line.len() - line.trim_start_matches(' ').len())..]
    }
}

fn extension(language: &str) -> &str {
    match language {
        "rust" => "rs",
        "python" | "python3" => "py",
        "javascript" | "jsx" | "mjs" => "js",
        "typescript" => "ts",
        "golang" => "go",
        "shell" | "zsh" | "console" => "sh",
        "csharp" | "c#" => "cs",
        "kotlin" => "kt",
        "haskell" => "hs",
        "patch" => "diff",
        "jsonc" | "jsonl" => "json",
        other => other,
    }
}

fn style(kind: &str) -> Style {
    match kind {
        "comment" => QUIET.italic(),
        "keyword" | "tag" | "table" | "heading" | "header" => ACCENT,
        "string" | "character" | "insertion" => GOOD,
        "digit" | "boolean" => WARNING,
        "function" | "macro" | "key" => NAME,
        "struct" | "type" | "namespace" | "attribute" => CODE,
        "deletion" => BAD,
        _ => PLAIN,
    }
}
