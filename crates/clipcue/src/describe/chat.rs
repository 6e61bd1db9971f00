//! A client for OpenAI's chat completions API that waits out passing failures.

use std::io::ErrorKind;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use clip_core::Progress;
use serde_json::{Value, json};
use ureq::http::{Response, StatusCode, header};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::endpoint::{Endpoint, KEY_VARIABLE};
use super::questions::Question;
use super::reply::Reply;

/// Rate limits are mostly counted by the minute.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const QUOTED_CHARACTERS: usize = 300;

pub struct ChatSettings {
    pub model: String,
    pub temperature: f64,
    /// For one request, from connecting to the last byte.
    pub timeout: Duration,
    /// How often a request is repeated after a passing failure.
    pub retries: u32,
}

pub struct Chat {
    pub endpoint: Endpoint,
    settings: ChatSettings,
    agent: Agent,
    progress: Arc<dyn Progress>,
}

/// The causes are free of credentials.
enum Failure {
    Passing { cause: String, retry_after: Option<Duration> },
    Lasting(String),
}

impl Chat {
    pub fn new(endpoint: Endpoint, settings: ChatSettings, progress: Arc<dyn Progress>) -> Self {
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_global(Some(settings.timeout))
            .http_status_as_error(false)
            // The key goes to the address that the user gave, and nowhere else.
            .max_redirects(0);
        Self { endpoint, settings, agent: config.build().new_agent(), progress }
    }

    /// The body that asks `question`. It holds no credentials.
    pub fn request(&self, question: &Question) -> Value {
        let messages = [("system", &question.system), ("user", &question.user)];
        let messages = messages.map(|(role, content)| json!({"role": role, "content": content}));
        json!({"model": self.settings.model, "temperature": self.settings.temperature, "messages": messages})
    }

    pub fn send(&self, request: &Value) -> Result<Reply> {
        let mut retries = 0;
        loop {
            match self.send_once(request) {
                Ok(reply) => return Ok(reply),
                Err(Failure::Lasting(cause)) => bail!("{}: {cause}", self.endpoint),
                Err(Failure::Passing { cause, .. }) if retries == self.settings.retries => {
                    bail!("{}: {cause}. Gave up after --retries {retries}", self.endpoint)
                }
                Err(Failure::Passing { cause, retry_after }) => {
                    let wait = wait(retries, retry_after);
                    self.progress.notice(&format!("{}: {cause}. Trying again in {wait:?}", self.endpoint));
                    thread::sleep(wait);
                    retries += 1;
                }
            }
        }
    }

    fn send_once(&self, request: &Value) -> Result<Reply, Failure> {
        let mut post = self.agent.post(self.endpoint.url());
        if let Some(key) = self.endpoint.key() {
            post = post.header(header::AUTHORIZATION, format!("Bearer {key}"));
        }
        let mut response = post.send_json(request).map_err(|error| self.network_failure(&error))?;
        let body = response.body_mut().read_to_vec();
        if !response.status().is_success() {
            return Err(self.refusal(&response, &body.unwrap_or_default()));
        }
        let body = body.map_err(|error| self.network_failure(&error))?;
        let completion: Value = serde_json::from_slice(&body).unwrap_or_default();
        if !completion["choices"].is_array() {
            return Err(Failure::Lasting(format!("this is no chat completion{}. Check --endpoint", self.quote(&body))));
        }
        let choice = &completion["choices"][0];
        let text = choice["message"]["content"].as_str().unwrap_or_default().to_owned();
        Ok(Reply { text, cut_off: choice["finish_reason"] == "length" })
    }

    fn network_failure(&self, error: &ureq::Error) -> Failure {
        use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, TimedOut, UnexpectedEof};
        let passing = |cause| Failure::Passing { cause, retry_after: None };
        let cause = self.endpoint.redact(&error.to_string());
        match error {
            ureq::Error::Timeout(_) => passing(format!("no reply within the --timeout of {:?}", self.settings.timeout)),
            ureq::Error::Io(error)
                if matches!(
                    error.kind(),
                    BrokenPipe | ConnectionAborted | ConnectionReset | TimedOut | UnexpectedEof
                ) =>
            {
                passing(cause)
            }
            _ => Failure::Lasting(format!("{cause}. Check --endpoint, and that the server is running")),
        }
    }

    fn refusal(&self, response: &Response<Body>, body: &[u8]) -> Failure {
        let status = response.status();
        let cause = format!("HTTP {status}{}", self.quote(body));
        let remedy = match status {
            _ if status.is_server_error() || matches!(status.as_u16(), 408 | 429) => {
                return Failure::Passing { cause, retry_after: retry_after(response) };
            }
            _ if status.is_redirection() => "Redirects are not followed: give the final address as --endpoint".into(),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => format!("Check {KEY_VARIABLE}"),
            StatusCode::NOT_FOUND => "Check --model, and --endpoint, which usually ends in /v1".into(),
            _ => "Check --model and --temperature".to_owned(),
        };
        Failure::Lasting(format!("{cause}. {remedy}"))
    }

    /// The start of the server's own words, in brackets.
    fn quote(&self, body: &[u8]) -> String {
        // JSON is decoded first and the text is cut last, since an escaped or halved key would not be found.
        let text = match serde_json::from_slice::<Value>(body) {
            Ok(json) => json["error"]["message"].as_str().map_or_else(|| json.to_string(), String::from),
            Err(_) => String::from_utf8_lossy(body).into_owned(),
        };
        let text = self.endpoint.redact(&text).replace(char::is_control, " ");
        let text = String::from_iter(text.trim().chars().take(QUOTED_CHARACTERS));
        if text.is_empty() { text } else { format!(" ({text})") }
    }
}

fn retry_after(response: &Response<Body>) -> Option<Duration> {
    let seconds = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?;
    Duration::try_from_secs_f64(seconds.trim().parse().ok()?).ok()
}

/// What the server asks for, or else 1, 2, 4, ... seconds.
fn wait(retries: u32, retry_after: Option<Duration>) -> Duration {
    retry_after.unwrap_or(Duration::from_secs(2u64.saturating_pow(retries))).min(LONGEST_WAIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_or_follow_the_server_up_to_a_cap() {
        assert_eq!([0, 1, 2, 6, 99].map(|retries| wait(retries, None).as_secs()), [1, 2, 4, 60, 60]);
        assert_eq!([7, 86_400].map(|asked| wait(0, Some(Duration::from_secs(asked))).as_secs()), [7, 60]);
    }
}
