//! Changes to the user's `config.toml` that keep its comments and layout.

use toml_edit::{DocumentMut, Item, Table, TableLike, value};

use super::{Error, Layer};
use crate::files;

pub struct Draft {
    original: Layer,
    document: DocumentMut,
}

impl Draft {
    /// `user` must be a file that [`Providers`](super::providers::Providers) accepts.
    pub fn of(user: &Layer) -> Result<Self, Error> {
        let document = user.text.parse::<DocumentMut>().map_err(|error| user.invalid(error))?;
        Ok(Self { document, original: user.clone() })
    }

    pub fn set_default(&mut self, provider: &str) {
        put(self.document.as_table_mut(), "provider", provider);
    }

    /// Sets a key of `[providers.NAME]`.
    pub fn set(&mut self, provider: &str, key: &str, text: &str) {
        put(inner(inner(self.document.as_table_mut(), "providers"), provider), key, text);
    }

    pub fn layer(&self) -> Layer {
        Layer { path: self.original.path.clone(), text: self.document.to_string() }
    }

    pub fn save(&self) -> Result<(), Error> {
        let Layer { path, text } = self.layer();
        if text == Self::of(&self.original)?.layer().text {
            return Ok(());
        }
        if path.exists() { files::write_atomic(&path, text) } else { files::write_private(&path, text) }?;
        Ok(())
    }
}

/// The table called `name` in any letter case, which is added if it is missing.
fn inner<'a>(outer: &'a mut dyn TableLike, name: &str) -> &'a mut dyn TableLike {
    let written = outer.iter().map(|(key, _)| key).find(|key| key.to_lowercase() == name && name != "providers");
    let written = written.unwrap_or(name).to_owned();
    if !outer.contains_key(&written) {
        let mut table = Table::new();
        table.set_implicit(true);
        outer.insert(&written, Item::Table(table));
    }
    outer.get_mut(&written).and_then(Item::as_table_like_mut).expect("providers are tables")
}

/// Keeps the comments around an old value.
pub(super) fn put(table: &mut dyn TableLike, key: &str, text: &str) {
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            let decor = old.decor().clone();
            *old = text.into();
            *old.decor_mut() = decor;
        }
        None => _ = table.insert(key, value(text)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_write_a_table_takes_changes() {
        for text in ["", "providers = { Work = { retries = 1 } }", "providers.WORK.retries = 1", "providers = {}"] {
            let mut draft = Draft::of(&Layer { path: "config.toml".into(), text: text.into() }).unwrap();
            draft.set("work", "model", "m");
            draft.set_default("work");
            let table: toml::Table = draft.layer().parse().unwrap();
            let providers = Vec::from_iter(table["providers"].as_table().unwrap().values());
            assert_eq!((providers.len(), providers[0]["model"].as_str()), (1, Some("m")), "{text}");
            assert_eq!(table["provider"].as_str(), Some("work"));
        }
    }
}
