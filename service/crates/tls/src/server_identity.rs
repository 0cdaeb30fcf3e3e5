//! Which server a client expects, and the check of a certificate against that.

use std::{slice, str::FromStr, sync::Arc};

use rustls::{
    CertificateError::{NotValidForName, NotValidForNameContext},
    DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor,
    },
    crypto::WebPkiSupportedAlgorithms,
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use webpki::EndEntityCert;

use crate::{TlsError, failure, unsupported_constraint};

const SPIFFE: &str = "spiffe://";

/// The name that a server's certificate must have.
#[derive(Clone, Debug)]
pub(crate) enum ServerIdentity {
    /// A DNS name or an IP address.
    Host(ServerName<'static>),
    /// A SPIFFE ID. One that ends in `/*` stands for every ID below it.
    Spiffe(String),
}

pub(crate) fn host_name(host: &str) -> Result<ServerName<'static>, TlsError> {
    ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).map_err(|_| {
        TlsError(format!(
            "expected a DNS name, an IP address or a SPIFFE ID, got {host:?}"
        ))
    })
}

impl FromStr for ServerIdentity {
    type Err = TlsError;

    fn from_str(name: &str) -> Result<Self, TlsError> {
        // A policy writes it with `uri:` in front.
        let name = name.trim();
        let id = name.strip_prefix("uri:").unwrap_or(name);
        let parts = id.split_at_checked(SPIFFE.len());
        let Some((_, rest)) = parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(SPIFFE))
        else {
            return host_name(name).map(Self::Host);
        };
        let is_segment = |text: &str| {
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
            !text.is_empty() && text.bytes().all(is_allowed)
        };
        let segments = rest.strip_suffix("/*").unwrap_or(rest).split('/');
        match rest.split_once('/') {
            Some((domain, path)) if segments.into_iter().all(is_segment) => Ok(Self::Spiffe(
                format!("{SPIFFE}{}/{path}", domain.to_ascii_lowercase()),
            )),
            _ => Err(TlsError(format!(
                "expected a SPIFFE ID such as spiffe://example.org/kempool, got {name:?}"
            ))),
        }
    }
}

/// Whom a client trusts to vouch for servers.
#[derive(Clone, Debug)]
pub(crate) struct Trust {
    pub(crate) roots: Arc<RootCertStore>,
    pub(crate) algorithms: WebPkiSupportedAlgorithms,
    pub(crate) webpki: Arc<WebPkiServerVerifier>,
}

/// Checks a server's chain, and then its host name or its SPIFFE ID.
#[derive(Debug)]
pub(crate) struct Verifier {
    pub(crate) trust: Trust,
    pub(crate) spiffe_id: Option<String>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Trust {
            roots,
            algorithms,
            webpki,
        } = &self.trust;
        let verdict = webpki.verify_server_cert(own, others, host, ocsp, now);
        let lacks_host = matches!(
            verdict,
            Err(Error::InvalidCertificate(
                NotValidForName | NotValidForNameContext { .. }
            ))
        );
        let Some(expected) = self
            .spiffe_id
            .as_ref()
            .filter(|_| lacks_host || verdict.is_ok())
        else {
            return verdict.map_err(|error| {
                let chain = [slice::from_ref(own), others].concat();
                unsupported_constraint(&error, &chain).map_or(error, failure::custom)
            });
        };
        // rustls looks at the name last, but does not promise to.
        let parsed = ParsedCertificate::try_from(own)?;
        verify_server_cert_signed_by_trust_anchor(&parsed, roots, others, now, algorithms.all)?;
        let certificate = EndEntityCert::try_from(own).ok();
        let ids = Vec::from_iter(certificate.iter().flat_map(|it| it.valid_uri_names()));
        let matches = |id: &str| match expected.strip_suffix('*') {
            Some(parent) => id.len() > parent.len() && id.starts_with(parent),
            None => id == expected,
        };
        match ids[..] {
            // The X509-SVID standard has a certificate with several URIs refused.
            [id] if matches(id) => Ok(ServerCertVerified::assertion()),
            _ => Err(failure::custom(format!(
                "its certificate is for another name: expected the one URI {expected}, got {ids:?}"
            ))),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        (self.trust.webpki).verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        (self.trust.webpki).verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.trust.webpki.supported_verify_schemes()
    }
}
