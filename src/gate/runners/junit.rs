//! JUnit XML.

use std::fs;
use std::path::Path;

use roxmltree::{Document, Node};

use super::TestState;
use super::results::Results;
use crate::files;

/// The parser recurses, so deeper nesting could overflow the stack.
const DEEPEST: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] files::Error),
    #[error("it is not valid XML: {0}")]
    Xml(#[from] roxmltree::Error),
    #[error("its elements are nested more than {DEEPEST} deep")]
    TooDeep,
}

/// Replaces the tests in `results` with those in a file, or in the files of a folder, if there are any.
pub fn read(path: &Path, results: &mut Results) -> Result<(), Error> {
    let inside = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    let paths =
        inside.filter(|path| path.extension().is_some_and(|extension| extension == "xml")).chain([path.to_owned()]);
    let mut cases = Vec::new();
    for path in paths.filter(|path| path.is_file()) {
        let bytes = files::read(&path)?.unwrap_or_default();
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        if depth(&text) > DEEPEST {
            return Err(Error::TooDeep);
        }
        let document = Document::parse(text.trim_start())?;
        cases.extend(document.descendants().filter(|node| node.has_tag_name("testcase")).map(case));
    }
    if !cases.is_empty() {
        results.tests.clear();
        results.counts.clear();
        cases.iter().for_each(|(name, state)| results.add(&crate::text::plain(name), *state));
    }
    Ok(())
}

fn depth(xml: &str) -> usize {
    let markup = xml.split("<![CDATA[").enumerate().map(|(index, part)| match part.split_once("]]>") {
        Some((_data, rest)) if index > 0 => rest,
        _ => part,
    });
    let depths = markup.flat_map(|part| part.split('<').skip(1)).scan(0usize, |depth, tag| {
        if tag.starts_with('/') {
            *depth = depth.saturating_sub(1);
        } else if !tag.starts_with(['?', '!']) && !tag.contains("/>") {
            *depth += 1;
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

fn case(case: Node) -> (String, TestState) {
    let has = |tags: &[&str]| case.children().any(|child| tags.contains(&child.tag_name().name()));
    let state = if has(&["skipped"]) || matches!(case.attribute("status"), Some("disabled" | "notrun" | "skipped")) {
        TestState::Skipped
    } else if has(&["failure", "error"]) {
        TestState::Failed
    } else if has(&["flakyFailure", "flakyError"]) {
        TestState::Flaky
    } else {
        TestState::Passed
    };
    // Some runners put the time of the run in the name of a suite, so it serves only where there is no class.
    let suite = || case.parent().filter(|parent| parent.has_tag_name("testsuite"))?.attribute("name");
    let place = case.attribute("classname").filter(|class| !class.is_empty()).or_else(suite);
    let name = case.attribute("name").unwrap_or_default();
    (place.map_or_else(|| name.to_owned(), |place| format!("{place}::{name}")), state)
}
