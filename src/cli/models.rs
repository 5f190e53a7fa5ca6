//! `aidd models`

use serde_json::json;

use super::engine::ServerFlags;
use super::{Error, auth, exit};
use crate::config::Home;
use crate::config::providers::HOSTED;
use crate::llm::Prices;
use crate::llm::catalog::{Catalog, Offer};
use crate::ui::print::{self, warn};
use crate::ui::{columns, words};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only models whose id or tier holds this text
    search: Option<String>,
    #[command(flatten)]
    server: ServerFlags,
    /// List what aidd knows by itself, and ask no server
    #[arg(long)]
    offline: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(arguments: Arguments) -> Result<u8, Error> {
    let Arguments { search, server, offline, json } = arguments;
    let home = Home::from_env()?;
    let providers = auth::load(&home)?.1;
    let prices = Prices::load(&home).map_err(Error::usage)?;
    let choice = server.choice();
    let server = |name: &str| providers.server(name.to_owned(), choice.base_url.as_deref()).map_err(Error::usage);

    let mut catalogs = Vec::new();
    match providers.provider(&choice, None) {
        Some((name, _)) if offline => catalogs.push(Catalog::known(&server(&name)?, &providers, &prices)),
        Some((name, _)) => catalogs.push(Catalog::ask(server(&name)?, &providers, &prices).await),
        None => {
            warn("no provider is set up, so this is aidd's own list; run `aidd auth setup`");
            for name in HOSTED {
                catalogs.push(Catalog::known(&server(name)?, &providers, &prices));
            }
        }
    }
    let search = search.unwrap_or_default().to_lowercase();
    for Catalog { models, problem, default, .. } in &mut catalogs {
        match (problem, default) {
            (Some(problem), _) if models.is_empty() => return Err(Error::new(exit::PROVIDER, problem)),
            (Some(problem), _) => warn(&format!("this is aidd's own list, because {problem}")),
            (None, Some(id)) if models.iter().all(|offer| offer.id != *id) => {
                warn(&format!("the default model, {id}, is not in the server's list"));
            }
            _ => {}
        }
        models.retain(|offer| offer.id.to_lowercase().contains(&search) || offer.tiers.contains(&search.as_str()));
    }
    let text = if json { format!("{:#}\n", json!(catalogs)) } else { table(&catalogs) };
    print::result(text)?;
    Ok(exit::OK)
}

fn table(catalogs: &[Catalog]) -> String {
    let row = |catalog: &Catalog, Offer { id, tiers, input, output, context }: &Offer| {
        let default = (catalog.default.as_ref() == Some(id)).then_some("(default)");
        let tier = Vec::from_iter(tiers.iter().copied().chain(default)).join(" ");
        let [input, output] = [input, output].map(|price| price.map_or("?".into(), words::price));
        [catalog.provider.clone(), id.clone(), tier, input, output, context.map_or("?".into(), words::abbreviated)]
    };
    let rows = Vec::from_iter(catalogs.iter().flat_map(|all| all.models.iter().map(move |offer| row(all, offer))));
    if rows.is_empty() {
        return "No models.\n".into();
    }
    let heading = ["PROVIDER", "MODEL", "TIER", "INPUT", "OUTPUT", "CONTEXT"].map(String::from);
    columns([heading].into_iter().chain(rows), 3) + "\nPrices are dollars per million tokens; ? is unknown.\n"
}
