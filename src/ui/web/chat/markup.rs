//! Markdown as steps from which the page builds elements, so that nothing a model writes is ever parsed as HTML.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::{Value, json};

/// Deeper elements are left out, and their text is kept.
const DEEPEST: usize = 24;

/// A string is text, `[tag, properties]` opens an element, and null closes the last one.
pub fn of(markdown: &str) -> Vec<Value> {
    let (mut steps, mut depth) = (Vec::new(), 0);
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        match event {
            Event::Start(tag) => {
                depth += 1;
                steps.extend((depth <= DEEPEST).then(|| opening(tag)));
            }
            Event::End(_) => {
                steps.extend((depth <= DEEPEST).then_some(Value::Null));
                depth -= 1;
            }
            Event::Code(text) => steps.extend([json!(["code"]), json!(*text), Value::Null]),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => steps.push(json!(*text)),
            Event::SoftBreak | Event::HardBreak => steps.extend([json!(["br"]), Value::Null]),
            Event::Rule => steps.extend([json!(["hr"]), Value::Null]),
            _ => {}
        }
    }
    steps
}

fn opening(tag: Tag) -> Value {
    json!([match tag {
        // An image is not fetched, since its address could carry the conversation away.
        Tag::Link { dest_url: url, .. } | Tag::Image { dest_url: url, .. }
            if url.starts_with("https://") || url.starts_with("http://") =>
        {
            return json!(["a", {"href": *url, "title": *url, "target": "_blank", "rel": "noopener noreferrer"}]);
        }
        Tag::List(Some(start)) => return json!(["ol", {"start": start}]),
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Paragraph => "p",
        Tag::Heading { .. } => "h3",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) | Tag::HtmlBlock => "pre",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "s",
        _ => "span",
    }])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn html_stays_text_and_only_web_links_lead_anywhere() {
        let expected = json!([["p"], "<b>", ["span"], "x", null, ["strong"], "y", null, null]);
        assert_eq!(json!(of("<b>[x](javascript:alert(1))**y**")), expected);
        assert_eq!(of("![x](https://example.com/a.png)")[1][0], "a");
    }

    #[test]
    fn any_text_closes_what_it_opens() {
        crate::mutations::fuzz(&[include_str!("../../sample.md")], |text| {
            let steps = of(text);
            assert_eq!(steps.iter().filter(|it| it.is_array()).count(), steps.iter().filter(|it| it.is_null()).count());
        });
    }

    #[test]
    fn nesting_is_bounded_and_balanced() {
        let steps = of(&format!("{}deep", "> ".repeat(1000)));
        assert_eq!((steps.len(), &steps[DEEPEST]), (2 * DEEPEST + 1, &json!("deep")));
    }
}
