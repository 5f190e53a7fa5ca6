//! A JSON object that is edited in its own text, so that every byte outside an edit stays as its author wrote it.

use std::fmt;
use std::ops::Range;

use serde::de::{DeserializeOwned, Deserializer, MapAccess, Visitor};
use serde::ser::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// Only the text is kept, since parsed fields take several times its size and a backlog has thousands.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Document {
    text: String,
}

pub(super) type Object = Map<String, Value>;

const VALID: &str = "the text was parsed before, and edits keep it valid";

/// Keys match in any letter case, the exact one first.
pub(super) fn field<'a>(object: &'a Object, key: &str) -> Option<&'a Value> {
    object.get(key).or_else(|| Some(object.iter().find(|(name, _)| name.eq_ignore_ascii_case(key))?.1))
}

/// Where one key and its value are in the text.
struct Member {
    name: String,
    key: Range<usize>,
    value: Range<usize>,
}

impl Document {
    pub fn parse(text: String) -> serde_json::Result<(Self, Object)> {
        let fields = serde_json::from_str(&text)?;
        Ok((Self { text }, fields))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn fields(&self) -> Object {
        serde_json::from_str(&self.text).expect(VALID)
    }

    /// Parses one field, and no other. `None` if it is missing, or is no `T`.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(&self.text[find(&self.members(), key)?.value.clone()]).ok()
    }

    pub fn set(&mut self, key: &str, value: Value) {
        if self.get(key).as_ref() == Some(&value) {
            return;
        }
        let members = self.members();
        let inside = self.inside();
        let lead = members.first().map_or("\n  ", |first| &self.text[inside.start..first.key.start]);
        let (name, rendered) = (Value::from(key), render(&value, lead));
        let (range, text) = match (find(&members, key), members.last()) {
            (Some(member), _) => (member.value.clone(), rendered),
            (None, Some(last)) => {
                let colon = &self.text[last.key.end..last.value.start];
                let gap = if lead.is_empty() && colon.ends_with(' ') { " " } else { lead };
                (last.value.end..last.value.end, format!(",{gap}{name}{colon}{rendered}"))
            }
            (None, None) => (inside, format!("{lead}{name}: {rendered}\n")),
        };
        self.text.replace_range(range, &text);
    }

    pub fn remove(&mut self, key: &str) {
        while let Some(name) = find(&self.members(), key).map(|member| member.name.clone()) {
            let members = self.members();
            // From the back, so that the ranges still to be used do not move. A key may occur twice.
            let mut followed = false;
            for (position, member) in members.iter().enumerate().rev() {
                if member.name != name {
                    followed = true;
                    continue;
                }
                let range = match position {
                    _ if followed => member.key.start..members[position + 1].key.start,
                    0 => self.inside(),
                    _ => members[position - 1].value.end..member.value.end,
                };
                self.text.replace_range(range, "");
            }
        }
    }

    /// What is between the outer braces.
    fn inside(&self) -> Range<usize> {
        self.text.len() - self.text.trim_start().len() + 1..self.text.trim_end().len() - 1
    }

    fn members(&self) -> Vec<Member> {
        let members = serde_json::Deserializer::from_str(&self.text).deserialize_map(Members(&self.text));
        members.expect(VALID)
    }
}

/// The member that [`field`] would give. Of a key that occurs twice, the last counts.
fn find<'a>(members: &'a [Member], key: &str) -> Option<&'a Member> {
    let last = |name: &str| members.iter().rfind(|member| member.name == name);
    last(key).or_else(|| last(&members.iter().find(|member| member.name.eq_ignore_ascii_case(key))?.name))
}

/// Writes a value in the style of an object whose members follow the white space `lead`.
fn render(value: &Value, lead: &str) -> String {
    let Some((before, indent)) = lead.rsplit_once('\n') else { return value.to_string() };
    let mut bytes = Vec::new();
    let mut serializer = Serializer::with_formatter(&mut bytes, PrettyFormatter::with_indent(indent.as_bytes()));
    value.serialize(&mut serializer).expect("a value can be written to memory");
    let ending = if before.ends_with('\r') { "\r\n" } else { "\n" };
    String::from_utf8_lossy(&bytes).replace('\n', &format!("{ending}{indent}"))
}

struct Members<'a>(&'a str);

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Vec<Member>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            let name = serde_json::from_str(key.get()).map_err(serde::de::Error::custom)?;
            members.push(Member { name, key: span(self.0, key), value: span(self.0, value) });
        }
        Ok(members)
    }
}

/// Where `part`, which was borrowed from `text`, is in it.
pub(super) fn span(text: &str, part: &RawValue) -> Range<usize> {
    let start = part.get().as_ptr().addr() - text.as_ptr().addr();
    start..start + part.get().len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn edited(text: &str, edit: impl FnOnce(&mut Document)) -> String {
        let mut document = Document::parse(text.to_owned()).unwrap().0;
        edit(&mut document);
        document.text
    }

    #[test]
    fn an_edit_changes_no_other_byte() {
        let text = "{\r\n\t\"n\": 123456789012345678901234567890.10,\r\n\t\"s\": \"\\u00e9\",\r\n\t\"a\": [1,  2]\r\n}";
        assert_eq!(edited(text, |d| d.set("s", json!("é"))), text);
        assert_eq!(edited(text, |d| d.set("S", json!("x"))), text.replace("\\u00e9", "x"));
        let added = text.replace("2]", "2],\r\n\t\"o\": {\r\n\t\t\"k\": 1\r\n\t}");
        assert_eq!(edited(text, |d| d.set("o", json!({"k": 1}))), added);
        assert_eq!(edited(&added, |d| d.remove("o")), text);
    }

    #[test]
    fn one_line_stays_one_line() {
        assert_eq!(edited("{\"a\": 1}\n", |d| d.set("b", json!([1]))), "{\"a\": 1, \"b\": [1]}\n");
        assert_eq!(edited("{\"a\":1}", |d| d.set("b", json!(2))), "{\"a\":1,\"b\":2}");
    }

    proptest! {
        #![proptest_config(crate::mutations::seeded())]

        #[test]
        fn text_and_fields_agree_after_any_edits(
            keys in prop::collection::vec("[abcA]", 0..5),
            space in "[ \t\r\n]{0,3}",
            edits in prop::collection::vec(("[abcd\"]", prop::option::of(".{0,4}")), 0..8),
        ) {
            let members: Vec<_> = keys.iter().enumerate().map(|(n, key)| format!("{space}\"{key}\":{space}{n}")).collect();
            let mut document = Document::parse(format!("{space}{{{}{space}}}{space}", members.join(","))).unwrap().0;
            for (key, value) in edits {
                let value = value.map(|value| json!({"v": [value]}));
                match value.clone() {
                    Some(value) => document.set(&key, value),
                    None => document.remove(&key),
                }
                prop_assert_eq!(&document.get(&key), &value);
                let fields = document.fields();
                for key in ["a", "b", "B", "d"] {
                    prop_assert_eq!(document.get::<Value>(key), field(&fields, key).cloned());
                }
            }
        }
    }
}
