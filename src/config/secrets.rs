//! Recognises secret-looking environment variables, and masks their values and the stored keys.

use std::borrow::Cow;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::{Home, credentials};

/// Shorter values, such as `true` or `dummy`, occur in ordinary text and protect nothing.
const SHORTEST: usize = 8;

/// Whether a variable's name says that it holds a credential.
pub fn is_secret_name(name: &str) -> bool {
    const WORDS: &str =
        "KEY KEYS PASS PAT AUTH AUTHORIZATION CREDENTIAL CREDENTIALS CREDS DSN COOKIE WEBHOOK JWT HEADERS";
    const ENDINGS: &str =
        "TOKEN SECRET SECRETS PASSWORD PASSWORDS PASSWD PASSPHRASE APIKEY APIKEYS PRIVATEKEY ACCESSKEY SECRETKEY";
    // Beside one of these, `TOKENS` is an amount of text.
    const AMOUNTS: &str = "MAX MIN NUM LIMIT BUDGET COUNT TOTAL PER INPUT OUTPUT CONTEXT THINKING";
    // These say where a credential is or what kind it is, not what it is.
    const POINTERS: [&str; 10] = ["FILE", "PATH", "DIR", "SOCK", "NAME", "TYPE", "METHOD", "MODE", "USER", "PROVIDER"];
    let name = name.to_ascii_uppercase();
    let words = || name.split(['_', '-']).map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit()));
    let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    let is_secret = |word: &str| match word {
        "TOKENS" => !words().any(|word| is_in(AMOUNTS, word)),
        "PWD" => name != "PWD",
        _ => is_in(WORDS, word) || ENDINGS.split(' ').any(|ending| word.ends_with(ending)),
    };
    !name.starts_with("GIT_CONFIG_KEY_")
        && !words().next_back().is_some_and(|last| POINTERS.contains(&last))
        && words().any(is_secret)
}

/// The secret in a variable: its whole value, or that of a URL such as `pg://me:password@host` or `https://token@host`.
pub fn secret_in<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    if is_secret_name(name) {
        return Some(value.trim());
    }
    let (scheme, rest) = value.split_once("://")?;
    let login = rest.split(['/', '"', ' ']).next()?.rsplit_once('@')?.0;
    match login.split_once(':').unwrap_or((login, "")) {
        // A user's name alone is no secret, and is seldom this long.
        (token, "" | "x-oauth-basic") => {
            let shortest = if token.contains(|c: char| c.is_ascii_digit()) { 12 } else { 20 };
            (scheme.trim_end_matches('s').ends_with("http") && token.len() >= shortest).then_some(token)
        }
        (_, password) => Some(password),
    }
}

/// A new secret that nobody can guess, fit for a URL or a header.
pub fn token() -> Result<String, getrandom::Error> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map(|()| BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

/// Replaces each known secret with `[masked NAME]`.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    finder: Option<AhoCorasick>,
    patterns: Vec<String>,
    masks: Vec<String>,
}

impl Secrets {
    /// Those in the environment, and the keys that are stored in the `AIDD_HOME` that it leads to.
    pub fn from_env() -> Self {
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let stored = Home::from_env().and_then(|home| credentials::stored(&home)).unwrap_or_default();
        Self::new(
            variables.chain(stored.into_iter().map(|(provider, key)| (format!("{provider}-stored-key"), key.secret))),
        )
    }

    /// The secrets among these variables.
    pub fn new(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let (mut patterns, mut masks) = (Vec::new(), Vec::new());
        for (name, value) in variables {
            let Some(secret) = secret_in(&name, &value).filter(|secret| is_distinctive(secret)) else { continue };
            // Output is handled line by line, and in JSON the value appears escaped.
            let json = serde_json::Value::from(secret).to_string();
            let lines = secret.lines().map(str::trim).filter(|line| line.len() >= 16 && !line.starts_with("-----"));
            for form in [secret, &json[1..json.len() - 1]].into_iter().chain(lines) {
                patterns.push(form.to_owned());
                masks.push(format!("[masked {name}]"));
            }
        }
        let build = || AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&patterns).ok();
        Self { finder: (!patterns.is_empty()).then(build).flatten(), patterns, masks }
    }

    pub fn is_empty(&self) -> bool {
        self.finder.is_none()
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match &self.finder {
            Some(finder) if finder.is_match(text) => finder.replace_all(text, &self.masks).into(),
            _ => text.into(),
        }
    }

    /// A mask that `text` holds.
    pub fn mask_in(&self, text: &str) -> Option<&str> {
        self.masks.iter().map(String::as_str).find(|mask| text.contains(mask))
    }

    /// Whether more of a streamed `text` could turn its end into a secret.
    pub fn may_be_starting(&self, text: &str) -> bool {
        let starts =
            |secret: &String| (1..secret.len()).any(|end| text.as_bytes().ends_with(&secret.as_bytes()[..end]));
        self.patterns.iter().any(starts)
    }

    pub fn mask_bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        match &self.finder {
            Some(finder) if finder.is_match(bytes) => finder.replace_all_bytes(bytes, &self.masks).into(),
            _ => bytes.into(),
        }
    }
}

/// False for a value that code would hold anyway: a short one, a path, or a plain word such as `postgres`.
fn is_distinctive(value: &str) -> bool {
    let plain_word = value.len() < 12 && value.bytes().all(|byte| byte.is_ascii_lowercase());
    let path = value.starts_with('/') && std::path::Path::new(value).exists();
    value.len() >= SHORTEST && !plain_word && !path
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets(variables: &[(&str, &str)]) -> Secrets {
        Secrets::new(variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())))
    }

    #[test]
    fn names() {
        for name in ["OPENAI_API_KEY", "GH_TOKEN", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "npm_config__authToken"] {
            assert!(is_secret_name(name), "{name}");
        }
        let more = "API_KEY2 GH_TOKEN2 DB_PASSWORD1 OPENAI_API_KEYS GH_TOKENS SSH_PRIVATEKEY AWS_ACCESSKEY MYSQL_PWD \
            AUTHORIZATION CI_JOB_JWT ANTHROPIC_CUSTOM_HEADERS";
        more.split(' ').for_each(|name| assert!(is_secret_name(name), "{name}"));
        assert_eq!(secret_in("URL", "https://ghp_0123456789@host/x"), Some("ghp_0123456789"));
        assert_eq!(secret_in("URL", "https://jane@host/x").or(secret_in("URL", "ssh://git@host")), None);
        for name in
            ["PWD", "OLDPWD", "PATH", "SSH_AUTH_SOCK", "GIT_AUTHOR_NAME", "KEYBOARD", "MAX_TOKENS", "TOKEN_FILE"]
        {
            assert!(!is_secret_name(name), "{name}");
        }
    }

    #[test]
    fn masks_plain_escaped_and_url_forms() {
        let secrets = secrets(&[("A_TOKEN", r#"ab"cd-1234"#), ("DATABASE_URL", "pg://me:s3cr3t-pw@db/app")]);
        assert_eq!(secrets.mask(r#"x ab"cd-1234 "ab\"cd-1234""#), r#"x [masked A_TOKEN] "[masked A_TOKEN]""#);
        assert_eq!(secrets.mask("pg://me:s3cr3t-pw@db/app"), "pg://me:[masked DATABASE_URL]@db/app");
    }

    #[test]
    fn leaves_ordinary_words_alone() {
        assert!(
            secrets(&[("POSTGRES_PASSWORD", "postgres"), ("USE_AUTH", "true"), ("EDITOR", "long-value-1")]).is_empty()
        );
    }
}
