//! A chat server's address and credentials, and how the credentials are kept out of all output.

use std::{env, fmt};

use anyhow::{Context, Result, ensure};
use ureq::http::Uri;

pub const KEY_VARIABLE: &str = "OPENAI_API_KEY";
const CHAT_PATH: &str = "/chat/completions";
/// Anything shorter is a setting or a placeholder such as `none`, which an innocent sentence may hold.
const SHORTEST_SECRET: usize = 8;

/// It prints without the query, where some services take a key.
pub struct Endpoint {
    address: String,
    query: Option<String>,
    key: Option<String>,
}

impl Endpoint {
    /// `url` is an API's base or its chat address, and the key is read from the environment. No error quotes either.
    pub fn new(url: &str) -> Result<Self> {
        ensure!(!url.contains('@'), "--endpoint must not hold a user name or password. Put the key in {KEY_VARIABLE}");
        let parts = url.parse::<Uri>().ok().and_then(|uri| {
            let scheme = uri.scheme_str().filter(|scheme| ["http", "https"].contains(scheme))?;
            let base = uri.path().trim_end_matches('/').trim_end_matches(CHAT_PATH);
            Some((format!("{scheme}://{}{base}{CHAT_PATH}", uri.authority()?), uri.query().map(String::from)))
        });
        let (address, query) =
            parts.context("--endpoint must be an http or https URL, such as http://127.0.0.1:8080/v1")?;
        let key = env::var_os(KEY_VARIABLE).unwrap_or_default().to_string_lossy().trim().to_owned();
        ensure!(key.bytes().all(|byte| byte.is_ascii_graphic()), "{KEY_VARIABLE} holds characters that no key has");
        Ok(Self { address, query, key: (!key.is_empty()).then_some(key) })
    }

    /// For sending only.
    pub fn url(&self) -> String {
        self.query.as_ref().map_or_else(|| self.address.clone(), |query| format!("{}?{query}", self.address))
    }

    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// `text` from the server or the network, made safe to show.
    pub fn redact(&self, text: &str) -> String {
        self.secrets().fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"))
    }

    /// Whether storing `text` would store a credential.
    pub fn is_betrayed_by(&self, text: &str) -> bool {
        self.secrets().any(|secret| secret.len() >= SHORTEST_SECRET && text.contains(secret))
    }

    fn secrets(&self) -> impl Iterator<Item = &str> {
        let pairs = self.query.iter().flat_map(|query| query.split('&'));
        let values = pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        self.key().into_iter().chain(values.filter(|value| value.len() >= SHORTEST_SECRET))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.redact(&self.address))
    }
}
