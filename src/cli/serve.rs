//! `aidd serve`

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::project::{ProjectFlag, state_of};
use super::{Error, exit, web_chat};
use crate::ui::print::say;
use crate::ui::web::guard::{self, Listener};
use crate::ui::web::{self, chat, dashboard};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    project: ProjectFlag,
    /// The port; 0 takes any free one
    #[arg(long, default_value_t = 8642)]
    port: u16,
    /// The address to listen on [default: 127.0.0.1, or 0.0.0.0 with --allow-remote]
    #[arg(long, value_name = "ADDRESS")]
    host: Option<IpAddr>,
    /// Let other machines connect. Traffic is not encrypted, so prefer an SSH tunnel
    #[arg(long)]
    allow_remote: bool,
    /// Also answer to this host name, such as a proxy's
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    #[command(flatten)]
    chat: web_chat::Flags,
}

pub async fn run(arguments: Arguments) -> Result<u8, Error> {
    let project = arguments.project.existing()?;
    let state = state_of(&project)?;
    let usual = if arguments.allow_remote { Ipv4Addr::UNSPECIFIED } else { Ipv4Addr::LOCALHOST };
    let address = SocketAddr::new(arguments.host.unwrap_or(usual.into()), arguments.port);
    let listener = match Listener::bind(address, arguments.allow_remote).await {
        Err(error @ guard::Error::Remote(_)) => return Err(Error::usage(error)),
        bound => bound?.known_as(arguments.allow_host),
    };
    // In the order of the navigation.
    let pages =
        vec![dashboard::page(&project, &state)?, chat::page(web_chat::Host::new(arguments.chat, &project, &state)?)];
    let site = web::site(pages, listener.token());
    say(&format!("Serving {} at {}", project.display(), listener.url("http")));
    listener.serve(site).await?;
    Ok(exit::OK)
}
