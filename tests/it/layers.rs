//! The source keeps to the table in `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The row of each module.
fn rows() -> BTreeMap<String, usize> {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("| `src/`")).skip(2).take_while(|it| !it.is_empty());
    let names = |(row, line): (usize, &str)| {
        let quoted = line.split('|').nth(1).unwrap().split('`').skip(1).step_by(2);
        Vec::from_iter(quoted.map(|name| (name.split(['/', '.']).next().unwrap().to_owned(), row)))
    };
    table.enumerate().flat_map(names).collect()
}

/// Each module with a module that its code names, tests aside.
fn imports() -> BTreeSet<(String, String)> {
    let (source, mut found) = (Path::new(ROOT).join("src"), BTreeSet::new());
    let path = Regex::new(r"\bcrate::(\w+|\{[^}]*\})").unwrap();
    for file in walkdir::WalkDir::new(&source).into_iter().map(|entry| entry.unwrap().into_path()) {
        let name = file.strip_prefix(&source).unwrap().to_str().unwrap();
        if name.ends_with(".rs") && !name.ends_with("tests.rs") && !["lib.rs", "main.rs"].contains(&name) {
            let (module, text) = (name.split(['/', '.']).next().unwrap(), fs::read_to_string(&file).unwrap());
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            for named in path.captures_iter(code) {
                let others =
                    named[1].trim_matches(['{', '}']).split(',').map(|it| it.trim().split("::").next().unwrap());
                found.extend(others.filter(|it| *it != module).map(|other| (module.to_owned(), other.to_owned())));
            }
        }
    }
    found
}

#[test]
fn imports_point_one_way() {
    let (rows, imports) = (rows(), imports());
    assert!(imports.contains(&("cli".into(), "driver".into())));
    for (from, to) in &imports {
        let row = |module| rows.get(module).unwrap_or_else(|| panic!("the table lacks {module}"));
        assert!(row(from) <= row(to), "{from} imports {to}, which is above it");
        assert!(!imports.contains(&(to.clone(), from.clone())), "{from} and {to} import each other");
    }
}
