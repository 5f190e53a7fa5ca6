//! Starts a plan.

use std::path::Path;

use super::Error;
use super::session::Session;
use super::survey::{self, PlanRecord};
use super::work::{Plan, Work};
use crate::backlog::{self};
use crate::layout::{AIDD, SPEC};
use crate::workspace::scaffold;

impl Session {
    /// Commits the spec, a new project's first files, and a record that says the plan is not finished.
    pub async fn begin_plan(&self, plan: Plan, has_new_spec: bool) -> Result<(), Error> {
        let dir = self.desk.workspace().dir.clone();
        let mut record = PlanRecord::read(&dir)?.unwrap_or_default();
        let _exclusive = self.desk.exclusively().await;
        let (mut files, mut writes) = (Vec::from_iter(backlog::spec_path(&dir)), Vec::new());
        if let Some(spec) = self.given_spec.as_ref().filter(|_| has_new_spec) {
            if dir.join(SPEC).exists() {
                // The user may have edited the stored spec, and not committed that.
                self.commit_files("Keep the spec that is being replaced", &[SPEC.into()], Vec::new()).await?;
            }
            files.retain(|path| path != Path::new(SPEC));
            writes.push((SPEC.into(), spec.clone()));
            record.given = Some(survey::spec_hash(spec));
        }
        if record.pending.replace(plan).is_none() || !writes.is_empty() {
            writes.push(record.as_write());
            let message = if plan == Plan::Onboard { "Start taking stock of the code" } else { "Add the spec" };
            self.commit_files(message, &files, writes).await?;
        }
        // After the record, so that scaffolding left by a crash is never taken for the user's code.
        if plan == Plan::New && !self.desk.journal.state().tallies.contains_key(&Work::Plan(plan).key()) {
            let mut files = scaffold::copy(&self.options.home.config, "scaffolding", &dir, "")?;
            files.extend(scaffold::copy(&self.options.home.config, "templates", &dir, AIDD)?);
            self.commit_files("Add the scaffolding", &files, Vec::new()).await?;
        }
        Ok(())
    }
}
