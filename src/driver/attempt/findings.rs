//! Judges an audit, which may only add features, each a finding for a later run to fix.

use std::collections::{BTreeSet, HashMap};

use super::Attempt;
use super::verdict::{Proof, Verdict};
use crate::backlog::{Backlog, Feature};
use crate::driver::Error;
use crate::event::{Attention, Outcome};
use crate::git::{Change, Oid};
use crate::text::{counted, first_few};

/// A shorter description is too general to identify a finding.
const TELLING_WORDS: usize = 8;

impl Attempt {
    /// Drops the findings that the backlog has already, and accepts the rest if they are sound features.
    pub async fn judge_findings(&mut self) -> Result<Verdict, Error> {
        let job = self.job.clone();
        let (workspace, backlog) = (&job.workspace, Backlog::load(&job.workspace.dir));
        let written = Change::paths(&self.piece.held.changes);
        let is_new = |it: &&Feature| written.contains(&*workspace.in_repository(&it.path));
        let (findings, known): (Vec<_>, Vec<_>) = backlog.features().iter().partition(is_new);
        let mut owners: HashMap<_, _> = known.iter().flat_map(|it| marks(it).map(|mark| (mark, &it.id))).collect();
        let mut repeated = Vec::new();
        for finding in findings {
            match marks(finding).find_map(|mark| owners.get(&mark)) {
                Some(owner) => {
                    self.events.info(format!("Left out {}, which repeats {owner}.", finding.id));
                    repeated.push(workspace.in_repository(&finding.path));
                }
                None => owners.extend(marks(finding).map(|mark| (mark, &finding.id))),
            }
        }
        let dropped: Vec<_> = self.piece.held.changes.extract_if(.., |it| repeated.contains(&it.path)).collect();
        workspace.put(&Change::all_reversed(&dropped)).await?;
        self.snapshot = workspace.snapshot().await?;

        let mut proof = Proof::default();
        Ok(match &self.plan_faults(&mut proof).await?[..] {
            [] => Verdict::Accept(Box::new(proof)),
            faults => Verdict::Reject(format!("The findings have faults: {}", faults.join("\n- "))),
        })
    }

    pub fn announce_findings(&self, commit: &Oid) {
        let folders = self.piece.held.changes.iter().filter_map(|change| change.path.parent()?.file_name());
        let ids: Vec<_> = folders.map(|id| id.to_string_lossy()).collect();
        if ids.is_empty() {
            return self.end(Outcome::Planned, "It found nothing new.", None);
        }
        let reason =
            format!("filed {} for the next run: {}", counted(ids.len(), "finding"), first_few(ids.iter(), 20, ", "));
        self.end(Outcome::Planned, &format!("It {reason}"), Some(commit));
        self.session.summary.borrow_mut().attention.push(Attention { subject: self.piece.subject(), reason });
    }
}

/// Two features that share any of these are the same finding.
fn marks(feature: &Feature) -> impl Iterator<Item = (&'static str, BTreeSet<String>)> {
    let fingerprint: String = feature.get_as("fingerprint").unwrap_or_default();
    let texts =
        [("title", &*feature.title, 1), ("text", &feature.description, TELLING_WORDS), ("mark", &fingerprint, 1)];
    texts.map(|(kind, text, least)| Some((kind, words(text))).filter(|it| it.1.len() >= least)).into_iter().flatten()
}

/// What is left of a text without its order, case, punctuation and articles.
fn words(text: &str) -> BTreeSet<String> {
    let all = text.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase);
    let mut words: Vec<_> = all.filter(|word| !word.is_empty()).collect();
    // At the end, "a" is a name.
    let last = words.pop();
    words.into_iter().filter(|word| !["a", "an", "the"].contains(&word.as_str())).chain(last).collect()
}
