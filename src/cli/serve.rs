//! `aidd serve`

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use super::{Error, exit};
use crate::ui::web::guard::Listener;
use crate::ui::web::{self, Page};

#[derive(clap::Args)]
pub struct Arguments {
    /// The project
    #[arg(long, value_name = "DIR", default_value = ".")]
    project_dir: PathBuf,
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
}

pub async fn run(arguments: Arguments) -> Result<u8, Error> {
    let usual = if arguments.allow_remote { Ipv4Addr::UNSPECIFIED } else { Ipv4Addr::LOCALHOST };
    let address = SocketAddr::new(arguments.host.unwrap_or(usual.into()), arguments.port);
    let listener = Listener::bind(address, arguments.allow_remote).await?.known_as(arguments.allow_host);
    // In the order of the navigation.
    let pages: Vec<Page> = vec![];
    let site = web::site(pages, listener.token());
    let _ = writeln!(std::io::stdout(), "Serving {} at {}", arguments.project_dir.display(), listener.url("http"));
    listener.serve(site).await?;
    Ok(exit::OK)
}
