//! `aidd report`

use super::project::{ProjectFlag, state_of};
use super::{Error, exit};
use crate::ui::report::{Reader, html, markdown};
use crate::ui::{self, print};

#[derive(clap::Args)]
pub struct Arguments {
    /// What to print
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Markdown)]
    format: Format,
    /// The run to report on [default: the last]
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Read the features from this branch [default: where the last run put its work]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    #[command(flatten)]
    project: ProjectFlag,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Fit for a pull request's body
    #[value(alias = "md")]
    Markdown,
    /// One self-contained page, with charts
    Html,
    /// Everything, for scripts
    Json,
    /// A test case for each feature
    Junit,
}

pub async fn run(arguments: Arguments) -> Result<u8, Error> {
    let project = arguments.project.existing()?;
    let mut reader = Reader::new(&project, &state_of(&project)?, arguments.branch);
    let mut report = reader.read(arguments.run.as_deref()).await.map_err(Error::from_driver)?;
    if report.is_empty() {
        let message = format!("{} has no features and no runs; name the project with --project-dir", project.display());
        return Err(Error::new(exit::GENERAL, message));
    }
    let with_sizes = match arguments.format {
        Format::Markdown => markdown::most_shown(&report),
        Format::Html | Format::Json => usize::MAX,
        Format::Junit => 0,
    };
    reader.measure(&mut report, with_sizes).await?;
    let text = match arguments.format {
        Format::Markdown => ui::defuse(&markdown::write(&report)),
        Format::Html => html::report(&report)?,
        Format::Json => serde_json::to_string(&report)? + "\n",
        Format::Junit => html::junit(&report)?,
    };
    print::result(text)?;
    Ok(exit::OK)
}
