//! The settings of the one issuer whose tokens are accepted.

use std::{path::PathBuf, time::Duration};

use crate::{Settings, links::Mistake};

/// The `[tokens]` table.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct TokenSettings {
    pub issuer: Option<String>,
    pub audience: Option<String>,
    pub ca: Option<PathBuf>,
    /// `None` means that the issuer's discovery document gives it.
    pub jwks_url: Option<String>,
    pub bearer_token_file: Option<PathBuf>,
    pub refresh: Duration,
}

impl Settings {
    pub(crate) fn check_tokens(&self) -> Result<(), Mistake> {
        let tokens = &self.tokens;
        let needed = [
            ("tokens.issuer", tokens.issuer.is_some()),
            ("tokens.audience", tokens.audience.is_some()),
            ("tokens.ca", tokens.ca.is_some()),
        ];
        let more = tokens.jwks_url.is_some() || tokens.bearer_token_file.is_some();
        if !more && needed.iter().all(|(_, is_set)| !is_set) {
            return Ok(());
        }
        if let Some((key, _)) = needed.iter().find(|(_, is_set)| !is_set) {
            return Err((key, "is needed, since others of its table are set".into()));
        }
        if self.tls.certificate.is_none() {
            let problem = "tokens are taken only over TLS, so they need the [tls] settings";
            return Err(("tokens", problem.into()));
        }
        Ok(())
    }
}
