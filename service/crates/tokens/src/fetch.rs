//! Fetches the issuer's keys over HTTPS, from the configured host alone. No redirect is followed,
//! no proxy is used, and nothing in a token has a say.

use std::{
    fmt::Display,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use http_body_util::{BodyExt, Empty, LengthLimitError, Limited};
use hyper::{
    Request, StatusCode, Uri,
    body::Bytes,
    client::conn::http1,
    header::{ACCEPT, AUTHORIZATION, HOST, HeaderValue, USER_AGENT},
};
use hyper_util::rt::TokioIo;
use kempool_settings::TokenSettings;
use kempool_tls::rustls::{ClientConfig, crypto::aws_lc_rs, pki_types::ServerName};
use serde_json::Value;
use tokio::{
    net::TcpStream,
    task::{JoinSet, spawn_blocking},
};
use tokio_rustls::TlsConnector;

use crate::key_set::KeySet;

const MAX_DOCUMENT_BYTES: usize = 1 << 20;
const MAX_BEARER_BYTES: usize = 16 << 10;
const DISCOVERY_PATH: &str = "/.well-known/openid-configuration";

/// An `https` URL with no user or password in it.
#[derive(Clone)]
pub(crate) struct Url {
    uri: Uri,
    host: ServerName<'static>,
    port: u16,
}

impl Url {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let uri: Uri = text.parse().ok()?;
        let (authority, host) = (uri.authority()?.as_str(), uri.host()?);
        // A user's name would come before the host. The library takes a bad port for none.
        let port = match authority.strip_prefix(host)? {
            "" => 443,
            rest => rest.strip_prefix(':')?.parse().ok()?,
        };
        let host = host.trim_matches(['[', ']']).to_ascii_lowercase();
        let host = host.try_into().ok()?;
        (uri.scheme_str() == Some("https") && port != 0).then_some(Self { uri, host, port })
    }

    fn has_the_origin_of(&self, other: &Self) -> bool {
        (&self.host, self.port) == (&other.host, other.port)
    }
}

/// Where the keys are, and how to get at them.
#[derive(Clone)]
pub(crate) struct KeySource {
    url: Url,
    /// If `url` is that of a discovery document, the issuer that it must name.
    discovered_issuer: Option<String>,
    ca: PathBuf,
    bearer_token_file: Option<PathBuf>,
}

impl KeySource {
    /// Checks the address and the files. An error begins with the setting at fault.
    pub(crate) fn new(issuer: &str, settings: &TokenSettings) -> Result<Self, String> {
        let url = match &settings.jwks_url {
            // It is not quoted, since it may hold a password.
            Some(url) => Url::parse(url)
                .ok_or("tokens.jwks_url: expected https://HOST[:PORT]/PATH, without a user"),
            None => Url::parse(&(issuer.trim_end_matches('/').to_owned() + DISCOVERY_PATH))
                .filter(|url| url.uri.path().ends_with(DISCOVERY_PATH))
                .ok_or(
                    "tokens.issuer: is not of the form https://HOST[:PORT][/PATH], so its keys \
                     cannot be discovered; set tokens.jwks_url",
                ),
        };
        let source = Self {
            url: url?,
            discovered_issuer: settings.jwks_url.is_none().then(|| issuer.into()),
            ca: settings.ca.clone().unwrap_or_default(),
            bearer_token_file: settings.bearer_token_file.clone(),
        };
        source.client().map(|_| source)
    }

    /// Reads the files afresh, since both are renewed under a running server.
    fn client(&self) -> Result<Client, String> {
        let (roots, _) =
            kempool_tls::authorities(&self.ca).map_err(|error| format!("tokens.ca: {error}"))?;
        let tls = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .expect("the provider has both versions' cipher suites")
            .with_root_certificates(roots)
            .with_no_client_auth();
        let authorization = self.bearer_token_file.as_deref().map(authorization);
        Ok(Client {
            tls: Arc::new(tls).into(),
            authorization: authorization.transpose()?,
        })
    }

    pub(crate) async fn fetch(self) -> Result<KeySet, String> {
        let (mut url, issuer) = (self.url.clone(), self.discovered_issuer.clone());
        let client = spawn_blocking(move || self.client()).await;
        let client = client.map_err(|error| error.to_string())??;
        if let Some(issuer) = issuer {
            let document = client.get(&url).await.map_err(at(&url))?;
            url = discover(&document, &issuer, &url).map_err(at(&url))?;
        }
        let document = client.get(&url).await.map_err(at(&url))?;
        KeySet::read(&document).map_err(at(&url))
    }
}

/// Puts a URL before a problem. Its query is left out, which may be a credential.
fn at<Problem: Display>(url: &Url) -> impl Fn(Problem) -> String {
    let (host, port, path) = (url.uri.host().unwrap_or_default(), url.port, url.uri.path());
    move |problem| format!("https://{host}:{port}{path:.200}: {problem}")
}

/// The address of the keys, from the discovery document at `own`.
pub(crate) fn discover(document: &Value, issuer: &str, own: &Url) -> Result<Url, String> {
    let [named, keys] = ["issuer", "jwks_uri"].map(|it| document[it].as_str().unwrap_or_default());
    if named != issuer {
        let named = format!("{named:.200}");
        return Err(format!("its issuer is {named:?}, and not tokens.issuer"));
    }
    let url = Url::parse(keys).filter(|url| url.has_the_origin_of(own));
    url.ok_or_else(|| {
        format!(
            "its jwks_uri is {:?}, which is not on the issuer's own host and port; set \
             tokens.jwks_url to the address that you trust",
            format!("{keys:.200}")
        )
    })
}

fn authorization(path: &Path) -> Result<HeaderValue, String> {
    let at = |problem: &dyn Display| {
        // Someone may have given the token itself, whose JSON header always begins like this.
        let name = path.to_string_lossy();
        let name = if name.starts_with("eyJ") {
            "..."
        } else {
            &name
        };
        format!("tokens.bearer_token_file: {name}: {problem}")
    };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| (file.take(MAX_BEARER_BYTES as u64 + 1)).read_to_end(&mut bytes))
        .map_err(|error| at(&error))?;
    let token = (bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&bytes)).trim_ascii();
    let is_plain = !token.is_empty() && token.iter().all(u8::is_ascii_graphic);
    let value = HeaderValue::from_bytes(&[b"Bearer ", token].concat()).ok();
    let mut value = (value.filter(|_| is_plain && bytes.len() <= MAX_BEARER_BYTES))
        .ok_or_else(|| at(&"expected one token, of at most 16 KiB"))?;
    value.set_sensitive(true);
    Ok(value)
}

struct Client {
    tls: TlsConnector,
    authorization: Option<HeaderValue>,
}

impl Client {
    async fn get(&self, url: &Url) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        let socket = TcpStream::connect((&*url.host.to_str(), url.port)).await?;
        let socket = (self.tls.connect(url.host.clone(), socket).await)
            .map_err(|error| format!("TLS, with the authorities in tokens.ca, failed: {error}"))?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
        // Dropping the set closes the connection.
        let mut driver = JoinSet::new();
        driver.spawn(connection);

        let mut request = Request::get(url.uri.path_and_query().map_or("/", |it| it.as_str()))
            .header(HOST, url.uri.authority().map_or("", |it| it.as_str()))
            .header(ACCEPT, "application/json, application/jwk-set+json")
            .header(USER_AGENT, "kempool");
        if let Some(value) = &self.authorization {
            request = request.header(AUTHORIZATION, value);
        }
        let request = request.body(Empty::<Bytes>::new())?;
        let response = sender.send_request(request).await?;
        let advice = match response.status() {
            StatusCode::OK => None,
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                Some("; check tokens.bearer_token_file")
            }
            status if status.is_redirection() => Some("; redirects are not followed"),
            _ => Some(""),
        };
        if let Some(advice) = advice {
            return Err(format!("status {}{advice}", response.status()).into());
        }
        let body = Limited::new(response.into_body(), MAX_DOCUMENT_BYTES).collect();
        let body = (body.await).map_err(|error| match error.is::<LengthLimitError>() {
            true => "expected at most 1 MiB".into(),
            false => error,
        })?;
        serde_json::from_slice(&body.to_bytes()).map_err(|_| "expected JSON".into())
    }
}
