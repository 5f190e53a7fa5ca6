//! Choosing features by id, or by the value of a field.

use super::feature::texts;
use super::status::{letters, parse_priority};
use super::{Feature, Status};

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub id: Option<String>,
    /// A field's name and the value to look for. `a.b` names a field inside an object.
    pub field: Option<(String, String)>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.id.is_none() && self.field.is_none()
    }

    pub fn matches(&self, feature: &Feature) -> bool {
        self.id.as_ref().is_none_or(|id| same(id, &feature.id))
            && self.field.as_ref().is_none_or(|(field, wanted)| holds(feature, field, wanted))
    }
}

fn holds(feature: &Feature, field: &str, wanted: &str) -> bool {
    let among = |values: &[String]| values.iter().any(|value| same(value, wanted));
    match letters(field).as_str() {
        "id" => same(&feature.id, wanted),
        "status" if same(wanted, "done") => feature.status.is_done(),
        "status" => Status::parse(wanted) == Some(feature.status),
        "passes" => same(&feature.status.is_done().to_string(), wanted),
        "priority" => parse_priority(wanted) == Some(feature.priority),
        "category" => among(feature.category.as_slice()),
        "dependencies" => among(&feature.dependencies),
        "title" if same(&feature.title, wanted) => true,
        _ => {
            let fields = feature.document.fields();
            let (mut object, mut found) = (Some(&fields), None);
            for name in field.split('.').map(letters) {
                found = object.and_then(|object| object.iter().find(|(key, _)| letters(key) == name));
                object = found.and_then(|(_, value)| value.as_object());
            }
            found.is_some_and(|(_, value)| among(&texts(value)))
        }
    }
}

fn same(a: &str, b: &str) -> bool {
    a.trim().chars().flat_map(char::to_lowercase).eq(b.trim().chars().flat_map(char::to_lowercase))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_field_matches_in_any_spelling() {
        let text = r#"{"status": "resolved", "priority": 2, "tags": ["UI"], "auditSource": "É", "metadata": {"n": 7}}"#;
        let feature = Feature::parse(".aidd/features/a/feature.json".as_ref(), text.as_bytes()).unwrap();
        let matches = |pair: &str| {
            let field = pair.split_once('=').map(|(field, value)| (field.into(), value.into()));
            Filter { id: Some("A".into()), field }.matches(&feature)
        };
        for pair in
            "Status=Complete status=done passes=true priority=High tags=ui audit_source=é metadata.n=7".split(' ')
        {
            assert!(matches(pair), "{pair}");
        }
        for pair in "status=open priority=1 tags=u category=ui missing=7 tags.n=7".split(' ') {
            assert!(!matches(pair), "{pair}");
        }
    }
}
