//! Why TLS with a server failed, in words for the client's user.

use std::{io, sync::Arc};

use rustls::{AlertDescription as Alert, CertificateError as Certificate, Error, OtherError};

use crate::TlsError;

/// A refusal of the server's certificate, in our own words.
pub(crate) fn custom(problem: String) -> Error {
    Certificate::Other(OtherError(Arc::new(TlsError(problem)))).into()
}

/// Rewords an error of rustls's, whose kind is `InvalidData`. The socket's own stay as they are.
pub(crate) fn reworded(error: io::Error) -> io::Error {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(cause) => io::Error::new(io::ErrorKind::InvalidData, explain(cause)),
        None => error,
    }
}

pub(crate) fn explain(error: &Error) -> String {
    let refuses = |why| format!("it refuses the client's certificate{why}");
    match error {
        Error::InvalidCertificate(problem) => match problem {
            Certificate::Expired | Certificate::ExpiredContext { .. } => {
                "its certificate has expired".into()
            }
            Certificate::Revoked => "its certificate is revoked".into(),
            Certificate::UnknownIssuer | Certificate::BadSignature => {
                "its certificate is not from the CA given".into()
            }
            Certificate::NotValidForName | Certificate::NotValidForNameContext { .. } => {
                format!("its certificate is for another name, so set the server name: {problem}")
            }
            Certificate::Other(OtherError(cause)) if cause.is::<TlsError>() => cause.to_string(),
            _ => format!("its certificate is not trusted: {problem}"),
        },
        Error::AlertReceived(alert) => match alert {
            Alert::HandshakeFailure | Alert::ProtocolVersion | Alert::InsufficientSecurity => {
                format!(
                    "it ended the handshake ({alert:?}); does it have TLS 1.3 with X25519MLKEM768?"
                )
            }
            Alert::NoApplicationProtocol => "it does not speak gRPC on this port".into(),
            Alert::CertificateRequired => "it demands a client certificate".into(),
            Alert::CertificateExpired => refuses(", which has expired or is not yet valid"),
            Alert::CertificateRevoked => refuses(", which is revoked"),
            Alert::UnknownCA | Alert::DecryptError => refuses(", which is not from its CA"),
            Alert::AccessDenied
            | Alert::BadCertificate
            | Alert::CertificateUnknown
            | Alert::UnsupportedCertificate => refuses("; its log says why"),
            _ => format!("it sent the TLS alert {alert:?}"),
        },
        Error::InvalidMessage(_) => "it does not speak TLS".into(),
        error => error.to_string(),
    }
}
