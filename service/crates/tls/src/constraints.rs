//! Recognises a refusal that comes from a name constraint which rustls cannot check.
//!
//! rustls-webpki checks constraints on DNS names and IP addresses. One on URIs or on directory
//! names fails every certificate that has such a name, with the same error as a real breach, so a
//! chain that `openssl verify` passes is refused. That is safe, and only needs explaining.

use rustls::{CertificateError, Error, pki_types::CertificateDer};
use x509_cert::{
    Certificate,
    der::Decode,
    ext::pkix::{NameConstraints, SubjectAltName, name::GeneralName},
};

const ADVICE: &str = "Such a constraint is never skipped, so use an authority without it; \
                      constraints on DNS names and IP addresses are checked";

/// Explains `error` if a name constraint caused it that rustls cannot check, or may have. `chain`
/// is what the peer presented, beginning with its own certificate.
pub fn unsupported_constraint(error: &Error, chain: &[CertificateDer<'_>]) -> Option<String> {
    let Error::InvalidCertificate(CertificateError::Other(other)) = error else {
        return None;
    };
    let webpki::Error::NameConstraintViolation = other.0.downcast_ref()? else {
        return None;
    };
    let chain = Vec::from_iter(chain.iter().filter_map(|it| Certificate::from_der(it).ok()));
    let is_uri = |name: &GeneralName| matches!(name, GeneralName::UniformResourceIdentifier(_));
    let has_uri = chain
        .iter()
        .flat_map(alternative_names)
        .any(|it| is_uri(&it));
    for authority in chain.iter().skip(1) {
        for name in constrained_names(authority) {
            let kind = match name {
                GeneralName::DirectoryName(_) => "directory",
                name if is_uri(&name) && has_uri => "URI",
                _ => continue,
            };
            let subject = authority.tbs_certificate.subject.to_string();
            return Some(format!(
                "the intermediate authority {:?} has a {kind} name constraint, which rustls cannot \
                 check. {ADVICE}",
                format!("{subject:.100}")
            ));
        }
    }
    // A trusted authority's own constraints count too, and the peer need not present it.
    let is_explained = (chain.iter()).any(|each| !constrained_names(each).is_empty());
    (has_uri && !is_explained).then(|| {
        format!(
            "the certificate fails a name constraint of the trusted authority. If that is a URI \
             name constraint, rustls cannot check it. {ADVICE}"
        )
    })
}

fn alternative_names(certificate: &Certificate) -> Vec<GeneralName> {
    match certificate.tbs_certificate.get() {
        Ok(Some((_, SubjectAltName(names)))) => names,
        _ => Vec::new(),
    }
}

/// The bases of its permitted and excluded subtrees.
fn constrained_names(certificate: &Certificate) -> Vec<GeneralName> {
    let Ok(Some((_, constraints))) = certificate.tbs_certificate.get::<NameConstraints>() else {
        return Vec::new();
    };
    let lists = [
        constraints.permitted_subtrees,
        constraints.excluded_subtrees,
    ];
    Vec::from_iter(lists.into_iter().flatten().flatten().map(|it| it.base))
}
