//! Fetches from and pushes to `origin`. No push is ever forced.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use super::{Error, Git, Oid, RefUpdate, subcommand};
use crate::config::environment::PushSecrets;
use crate::process;

/// Answers with a line from descriptor 9. Unlike an environment, a file or a pipe, /proc does not show a socket.
const HELPER: &str =
    r#"!f() { test "$1" = get && read -r token <&9 && printf 'username=x-access-token\npassword=%s\n' "$token"; }; f"#;

/// How often one command can ask for the token. git asks once, and git-lfs once for each endpoint.
const ASKINGS: usize = 16;

pub struct Remote {
    git: Git,
    secrets: PushSecrets,
    /// The only servers that are given the token, whatever `.lfsconfig` or a redirect may say.
    servers: Vec<String>,
    has_lfs: bool,
}

impl Remote {
    /// `None` if the repository has no `origin`.
    pub async fn open(git: &Git, secrets: &PushSecrets) -> Result<Option<Self>, Error> {
        let Some(fetch) = git.ask(&["remote", "get-url", "origin"]).await? else { return Ok(None) };
        let push = git.text(&["remote", "get-url", "--push", "origin"]).await?;
        let origins = [fetch, push].into_iter().filter_map(|url| Some(reqwest::Url::parse(&url).ok()?.origin()));
        let mut servers: Vec<_> = origins.filter(|it| it.is_tuple()).map(|it| it.ascii_serialization()).collect();
        servers.dedup();
        let has_lfs = git.ask(&["config", "--get-regexp", r"^filter\.lfs\."]).await?.is_some();
        Ok(Some(Self { git: git.clone(), secrets: secrets.clone(), servers, has_lfs }))
    }

    /// Whether the repository's configuration holds a credential, which any agent could read.
    pub async fn exposes_credential(&self) -> Result<bool, Error> {
        let pattern = r"^(http\..*extraheader|remote\.origin\.(push)?url)$";
        let found = self.git.ask(&["config", "--local", "--includes", "--get-regexp", pattern]).await?;
        Ok(found.unwrap_or_default().lines().any(|line| {
            line.to_lowercase().contains(" authorization:") || crate::config::secrets::secret_in("", line).is_some()
        }))
    }

    /// Where `branch` was when it was last fetched or pushed.
    pub async fn tip(&self, branch: &str) -> Result<Option<Oid>, Error> {
        Ok(self.git.find(&tracking(branch)).await?.map(|commit| commit.id))
    }

    /// The fetched branches below `folder`, oldest first.
    pub async fn branches_in(&self, folder: &str) -> Result<Vec<(String, Oid)>, Error> {
        let format = "--format=%(refname:lstrip=3) %(objectname)";
        let listed = self.git.text(&["for-each-ref", "--sort=committerdate", format, &tracking(folder)]).await?;
        let pairs = listed.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.map(|(name, id)| (name.to_owned(), Oid::new(id))).collect())
    }

    /// Fetches `branch` and aidd's own branches. With `deepen`, a shallow clone also gets its history.
    pub async fn fetch(&self, branch: &str, deepen: bool) -> Result<(), Error> {
        // Unlike a name, a pattern may match nothing.
        let specs = [branch, "aidd/"].map(|start| format!("+refs/heads/{start}*:{}*", tracking(start)));
        let mut arguments = vec!["fetch", "-q", "--prune", "--no-prune-tags", "--no-tags", "--no-recurse-submodules"];
        arguments.extend(deepen.then_some("--unshallow"));
        arguments.extend(["--no-write-fetch-head", "origin", &specs[0], &specs[1]]);
        self.run(&arguments).await
    }

    /// Downloads the LFS files of `commit` now, since a checkout has no token to do so with.
    pub async fn fetch_lfs(&self, commit: &Oid) -> Result<(), Error> {
        self.lfs("fetch", commit).await
    }

    /// Moves `branch` forward to `commit`, after uploading its LFS files.
    pub async fn push(&self, commit: &Oid, branch: &str) -> Result<(), Error> {
        self.lfs("push", commit).await?;
        self.update(commit.as_str(), branch).await?;
        self.git.update_refs(&[RefUpdate::set(tracking(branch), commit)]).await
    }

    pub async fn delete(&self, branch: &str) -> Result<(), Error> {
        self.update("", branch).await?;
        self.git.update_refs(&[RefUpdate::delete(tracking(branch))]).await
    }

    async fn update(&self, source: &str, branch: &str) -> Result<(), Error> {
        let spec = format!("{source}:refs/heads/{branch}");
        self.run(&["push", "-q", "--no-follow-tags", "--recurse-submodules=no", "origin", &spec]).await
    }

    async fn lfs(&self, action: &str, commit: &Oid) -> Result<(), Error> {
        let uses_lfs = ["grep", "-q", "filter=lfs", commit.as_str(), "--", ":(top,glob)**/.gitattributes"];
        if self.has_lfs && self.git.ask(&uses_lfs).await?.is_some() {
            self.run(&["lfs", action, "origin", commit.as_str()]).await?;
        }
        Ok(())
    }

    async fn run(&self, arguments: &[&str]) -> Result<(), Error> {
        let git = self.git.command(arguments);
        let mut command = process::shell(r#"exec git "$@" 9<&0 </dev/null"#);
        command.arg("git").args(["-c", "advice.pushUpdateRejected=false"]);
        if let Some(token) = &self.secrets.token {
            // The empty value sets the user's helpers aside, since they would store the token.
            for (server, helper) in self.servers.iter().flat_map(|server| [(server, ""), (server, HELPER)]) {
                command.args(["-c", &format!("credential.{server}.helper={helper}")]);
            }
            command.stdin(socket_holding(&format!("{token}\n").repeat(ASKINGS)).map_err(Error::Start)?);
        }
        command.args(git.get_args()).envs(self.secrets.variables.iter().cloned());
        for (name, value) in git.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        self.git.enforce_guard()?;
        let failed = |message| Error::Failed { command: subcommand(&git), dir: self.git.dir.clone(), message };
        process::succeed(command).await.map_err(failed)
    }
}

fn tracking(branch: &str) -> String {
    format!("refs/remotes/origin/{branch}")
}

/// As much of `text` as a socket's buffer takes.
fn socket_holding(text: &str) -> std::io::Result<OwnedFd> {
    let (mut ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    ours.write(text.as_bytes()).map(|_| theirs.into())
}
