//! Reduces a server's JSON Schema to what every provider accepts. The server still checks the arguments itself.

use serde_json::{Map, Value, json};

/// Keywords whose values are plain data.
const KEPT: [&str; 9] = ["type", "description", "required", "enum", "const", "default", "minimum", "maximum", "$ref"];

pub fn portable(schema: &Map<String, Value>) -> Value {
    let mut root = reduce(&Value::Object(schema.clone()));
    root["type"] = json!("object");
    if let Value::Object(root) = &mut root {
        root.entry("properties").or_insert(json!({}));
        // Providers refuse alternatives at the top.
        root.retain(|keyword, _| !matches!(keyword.as_str(), "anyOf" | "oneOf" | "allOf" | "enum"));
    }
    root
}

fn reduce(schema: &Value) -> Value {
    let Value::Object(schema) = schema else { return json!({}) };
    let keep = |(keyword, value): (&String, &Value)| {
        let value = match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                Value::Object(named.iter().map(|(name, schema)| (name.clone(), reduce(schema))).collect())
            }
            ("anyOf" | "oneOf" | "allOf", Value::Array(list)) => list.iter().map(reduce).collect(),
            ("items", _) | ("additionalProperties", Value::Object(_)) => reduce(value),
            (keyword, _) if KEPT.contains(&keyword) || keyword == "additionalProperties" => value.clone(),
            _ => return None,
        };
        Some((keyword.clone(), value))
    };
    let mut reduced: Map<_, _> = schema.iter().filter_map(keep).collect();
    if reduced.get("type").is_some_and(|kind| kind == "array") {
        reduced.entry("items").or_insert(json!({}));
    }
    Value::Object(reduced)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drops_unusual_keywords_but_not_properties_of_the_same_name() {
        let schema = json!({
            "$schema": "draft-07",
            "anyOf": [{"required": ["nullable"]}],
            "properties": {"nullable": {"type": "string", "nullable": true, "maxLength": 99999}, "tags": {"type": "array"}},
        });
        let expected = json!({
            "type": "object",
            "properties": {"nullable": {"type": "string"}, "tags": {"type": "array", "items": {}}},
        });
        assert_eq!(portable(schema.as_object().unwrap()), expected);
    }
}
