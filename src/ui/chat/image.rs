//! Fetches the picture for `/image`.

use std::path::Path;
use std::time::Duration;

use reqwest::Url;
use reqwest::redirect::Policy;

use crate::config::providers::parse_url;
use crate::files;
use crate::llm::{Image, http};

/// `source` is a URL, or a path: in `project`, absolute or below `~`, and perhaps quoted by a drag and drop.
pub async fn load(source: &str, project: &Path, home: &Path) -> Result<Image, String> {
    let bytes = match parse_url(source) {
        Some(url) => download(url).await.map_err(|error| format!("cannot fetch {source}: {}", http::cause(&error)))?,
        None => {
            let locate = |name: &str| files::locate(name, project, home);
            let unquoted = shlex::split(source).unwrap_or_default().join(" ");
            let path = [source, &unquoted].map(locate).into_iter().find(|path| path.is_file());
            let path = path.ok_or_else(|| format!("there is no file {}", locate(source).display()))?;
            files::read(&path).map_err(|error| error.to_string())?.unwrap_or_default()
        }
    };
    Image::from_bytes(&bytes).map_err(|unfit| format!("{source} is {unfit}"))
}

/// Stops reading once the image is too large.
async fn download(url: Url) -> reqwest::Result<Vec<u8>> {
    let client = http::client(&url).redirect(Policy::limited(5)).timeout(Duration::from_secs(60)).build()?;
    let (mut response, mut bytes) = (client.get(url).send().await?.error_for_status()?, Vec::new());
    while bytes.len() <= Image::MAX_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        bytes.extend(chunk);
    }
    Ok(bytes)
}
