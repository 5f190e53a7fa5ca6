//! Audits: iterations that may only add features, each a finding for a later run to fix.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::Error;
use super::attempt::Attempt;
use super::verdict::{Proof, Verdict};
use super::work::Work;
use crate::backlog::{self, Backlog, Feature};
use crate::config::assets;
use crate::event::{Attention, Outcome};
use crate::git::{Change, Oid};
use crate::layout::AIDD;
use crate::text::{counted, first_few};

const PROMPTS: &str = "prompts/audits/";

/// A shorter description is too general to identify a finding.
const TELLING_WORDS: usize = 8;

/// The audits that `wanted` names, or all of them, spelt as their prompts are.
pub fn choose_audits(home: &Path, wanted: &[String]) -> Result<Vec<String>, Error> {
    let own = std::fs::read_dir(home.join(PROMPTS)).into_iter().flatten().flatten().filter(|it| it.path().is_file());
    let files = assets::embedded_names(PROMPTS).map(|name| name[PROMPTS.len()..].to_owned());
    let files = files.chain(own.filter_map(|file| file.file_name().into_string().ok()));
    let known: BTreeSet<_> =
        files.filter(|name| !name.starts_with('.')).filter_map(|name| Some(name.strip_suffix(".md")?.into())).collect();
    let known: Vec<String> = known.into_iter().collect();
    if wanted.is_empty() {
        return Ok(known);
    }
    let plain = |name: &str| name.trim().to_lowercase().replace(['_', ' '], "-");
    let mut chosen = Vec::new();
    for name in wanted {
        let found = known.iter().find(|it| *it == name).or_else(|| known.iter().find(|it| plain(it) == plain(name)));
        let Some(found) = found else {
            let (known, folder) = (known.join(", "), home.join(PROMPTS));
            let remedy = format!("choose from {known}, or write NAME.md in {}", folder.display());
            return Err(Error::Usage(format!("there is no audit `{name}`; {remedy}")));
        };
        chosen.extend((!chosen.contains(found)).then(|| found.clone()));
    }
    Ok(chosen)
}

/// Whether `work` is an audit, and this change to the project's file `local` is anything but a new feature.
pub fn forbids(work: &Work, local: Option<&Path>, change: &Change) -> bool {
    let is_feature = local.is_some_and(|local| local.starts_with(AIDD) && backlog::is_feature_file(local));
    matches!(work, Work::Audit(_)) && !(is_feature && change.from.is_none())
}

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
    let fingerprint = feature.get("fingerprint").and_then(|value| value.as_str()).unwrap_or_default();
    let texts =
        [("title", &*feature.title, 1), ("text", &feature.description, TELLING_WORDS), ("mark", fingerprint, 1)];
    texts.into_iter().filter_map(|(kind, text, least)| Some((kind, words(text))).filter(|it| it.1.len() >= least))
}

/// What is left of a text without its order, case, punctuation and articles.
fn words(text: &str) -> BTreeSet<String> {
    let all = text.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase);
    let mut words: Vec<_> = all.filter(|word| !word.is_empty()).collect();
    // At the end, "a" is a name.
    let last = words.pop();
    words.into_iter().filter(|word| !["a", "an", "the"].contains(&word.as_str())).chain(last).collect()
}
