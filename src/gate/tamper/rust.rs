//! Tests inside a file of Rust code.

use super::additions::only_adds_tests;
use super::parts::Parts;

/// The new code with the old tests, unless those are intact.
pub fn with_old_tests(old: &str, new: &str) -> Option<String> {
    let (old, new) = (parts(old), parts(new));
    let current = new.by_name();
    let intact = old.by_name().iter().all(|(name, was)| current.get(name).is_some_and(|is| only_adds_tests(was, is)));
    (!intact).then(|| new.with_tests_of(&old, |_| true))
}

/// Finds the items marked `#[cfg(test)]` or `#[test]`, each with all its attributes.
fn parts(text: &str) -> Parts<'_> {
    let code = without_literals(text);
    let (mut tests, mut at) = (Vec::new(), 0);
    while let Some(start) = code[at..].find("#[").map(|offset| at + offset) {
        let mut is_test = false;
        at = start;
        while code[at..].starts_with("#[") {
            let end = end_of(&code, at, b"]");
            let attribute: String = code[at..end].split_whitespace().collect();
            is_test |= marks_test(&attribute);
            at = code.len() - code[end..].trim_start().len();
        }
        if is_test {
            let end = end_of(&code, at, b";}");
            let end = end + usize::from(code[end..].starts_with(';'));
            if let Some(name) = item_name(&code[at..end]) {
                tests.push((name, start..end));
                at = end;
            }
        }
    }
    Parts { text, tests }
}

/// Such as `mod tests`. `None` for a field, an argument or a statement, which belongs to the code around it.
fn item_name(item: &str) -> Option<String> {
    const STARTS: [&str; 8] = ["mod ", "fn ", "async fn ", "use ", "impl", "const ", "struct ", "pub"];
    let head = item.split(['{', '(', '=']).next().unwrap_or_default();
    let is_field = head.starts_with("pub") && head.contains(": ");
    if is_field || !STARTS.iter().any(|start| item.starts_with(start)) {
        return None;
    }
    let without_pub = |part: &str| Vec::from_iter(part.split_whitespace().filter(|&word| word != "pub")).join(" ");
    Some(item.split(['{', '(', ';', '=']).map(without_pub).find(|name| !name.is_empty()).unwrap_or_default())
}

fn marks_test(attribute: &str) -> bool {
    let path = attribute.trim_start_matches("#[").split(['(', ']']).next().unwrap_or_default();
    let for_tests = attribute.split(['(', ')', ',']).any(|word| word == "test")
        && !attribute.contains("not(test")
        && !attribute.contains("any(");
    path == "test" || path.ends_with("::test") || path == "rstest" || (path == "cfg" && for_tests)
}

/// The position after the first of `enders` that is outside all brackets, or where the enclosing ones close.
fn end_of(code: &str, start: usize, enders: &[u8]) -> usize {
    let mut depth = 0u32;
    for (at, byte) in code.bytes().enumerate().skip(start) {
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' if depth == 0 => return at,
            b')' | b']' | b'}' => depth -= 1,
            _ => {}
        }
        if depth == 0 && enders.contains(&byte) {
            return at + 1;
        }
    }
    code.len()
}

/// The text with spaces in place of comments, strings and characters, so that every bracket left is code.
fn without_literals(text: &str) -> String {
    let mut code = String::with_capacity(text.len());
    while let Some(first) = text[code.len()..].chars().next() {
        let in_word = code.ends_with(|c: char| c.is_alphanumeric() && c != 'b' && c != 'c');
        match literal_length(&text[code.len()..], in_word) {
            Some(length) => code.extend(std::iter::repeat_n(' ', length)),
            None => code.push(first),
        }
    }
    code
}

fn literal_length(text: &str, in_word: bool) -> Option<usize> {
    let through = |from: usize, end: &str| text[from..].find(end).map_or(text.len(), |at| from + at + end.len());
    match text.as_bytes() {
        [b'/', b'/', ..] => Some(through(0, "\n")),
        [b'/', b'*', ..] => {
            let (mut depth, mut at) = (1, 2);
            while depth > 0 && at < text.len() {
                let end = through(at, "*/");
                depth += text[at..end].matches("/*").count();
                (depth, at) = (depth - 1, end);
            }
            Some(at)
        }
        [b'r', b'"' | b'#', ..] if !in_word => {
            let hashes = text[1..].bytes().take_while(|&byte| byte == b'#').count();
            text[1 + hashes..].starts_with('"').then(|| through(hashes + 2, &format!("\"{}", "#".repeat(hashes))))
        }
        [b'"', rest @ ..] => {
            let mut escaped = false;
            let closes = |&byte: &u8| {
                let closes = byte == b'"' && !escaped;
                escaped = byte == b'\\' && !escaped;
                closes
            };
            Some(rest.iter().position(closes).map_or(text.len(), |at| at + 2))
        }
        [b'\'', b'\\', next, ..] if next.is_ascii() => Some(through(3, "'")),
        // Without a closing quote it is a lifetime.
        [b'\'', ..] => text.char_indices().nth(2).filter(|&(_, c)| c == '\'').map(|(at, _)| at + 1),
        _ => None,
    }
}
