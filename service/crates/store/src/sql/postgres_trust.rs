//! Which certificates of a PostgreSQL server the file `sslrootcert` vouches for, by libpq's rules.
//!
//! webpki judges chains. It refuses three things that libpq takes, and that the recipes in
//! PostgreSQL's manual make: a server's certificate that says `CA:TRUE`, one of X.509 version 1,
//! and a host that is named only in the common name. The first two are taken here when the file
//! holds the certificate itself or its issuer, so no path is built outside webpki.

use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{
        WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
        verify_tls13_signature_with_raw_key,
    },
    pki_types::{
        CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer,
        UnixTime,
    },
    server::ParsedCertificate,
};
use webpki::RawPublicKeyEntity;
use x509_cert::{
    Certificate, TbsCertificate, Version,
    der::{
        Decode, Encode,
        oid::db::{rfc4519::COMMON_NAME, rfc5280::ID_KP_SERVER_AUTH},
    },
    ext::pkix::{
        BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName,
        name::GeneralName,
    },
};

/// Trusts the certificates of one file.
#[derive(Debug)]
pub(super) struct NamedRoots {
    certificates: Vec<CertificateDer<'static>>,
    anchors: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl NamedRoots {
    pub(super) fn new(
        certificates: Vec<CertificateDer<'static>>,
        checks_name: bool,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Self {
        let mut anchors = RootCertStore::empty();
        anchors.add_parsable_certificates(certificates.iter().cloned());
        Self {
            certificates,
            anchors,
            checks_name,
            algorithms,
        }
    }

    /// Whether the file holds this self-signed certificate, or the authority that signed it.
    fn vouches_directly(
        &self,
        der: &CertificateDer<'_>,
        leaf: &Certificate,
        now: UnixTime,
    ) -> bool {
        let fields = &leaf.tbs_certificate;
        (fields.issuer == fields.subject && self.certificates.contains(der))
            || (self.certificates.iter().filter_map(parsed)).any(|root| {
                let root = &root.tbs_certificate;
                root.subject == fields.issuer
                    && is_free_authority(root)
                    && check_use(root, now).is_ok()
                    && self.is_signed_by(leaf, root).unwrap_or(false)
            })
    }

    fn is_signed_by(&self, leaf: &Certificate, issuer: &TbsCertificate) -> Option<bool> {
        let named = &leaf.signature_algorithm;
        let identifier = [named.oid.to_der().ok()?, named.parameters.to_der().ok()?].concat();
        let algorithms = self.algorithms.all.iter().copied();
        Some(verifies(
            &public_key(issuer)?,
            algorithms.filter(|it| *it.signature_alg_id() == *identifier),
            &leaf.tbs_certificate.to_der().ok()?,
            leaf.signature.as_bytes()?,
        ))
    }

    /// Whether an authority may be limited to some names. webpki holds only the alternative
    /// names to such limits.
    fn may_limit_names(&self, intermediates: &[CertificateDer<'_>]) -> bool {
        (self.anchors.roots.iter()).any(|root| root.name_constraints.is_some())
            || (intermediates.iter())
                .any(|der| parsed(der).is_none_or(|it| limits_names(&it.tbs_certificate)))
    }
}

impl ServerCertVerifier for NamedRoots {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        // This also refuses a critical extension that nothing here knows.
        let modern = match version_1_key(der) {
            None => Some(ParsedCertificate::try_from(der)?),
            Some(_) => None,
        };
        let leaf = parsed(der);
        let chain = modern.as_ref().map(|it| {
            let (roots, algorithms) = (&self.anchors, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(it, roots, intermediates, now, algorithms)
        });
        match (chain, &leaf) {
            (Some(Ok(())), _) => {}
            (_, Some(leaf)) if self.vouches_directly(der, leaf, now) => {
                check_use(&leaf.tbs_certificate, now)?;
            }
            // webpki would blame `CA:TRUE`, which is not what is wrong with a stranger's.
            (Some(Err(error)), _) if !leaf.as_ref().is_some_and(is_self_issued) => {
                return Err(error);
            }
            _ => return Err(CertificateError::UnknownIssuer.into()),
        }

        let named = || {
            modern.is_some_and(|it| verify_server_name(&it, host).is_ok())
                || (!self.may_limit_names(intermediates)
                    && leaf.is_some_and(|it| names_as_text(&it.tbs_certificate, host)))
        };
        match !self.checks_name || named() {
            true => Ok(ServerCertVerified::assertion()),
            false => Err(CertificateError::NotValidForName.into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(key) = version_1_key(der) else {
            return verify_tls12_signature(message, der, signed, &self.algorithms);
        };
        let schemes = (self.algorithms.mapping.iter()).filter(|it| it.0 == signed.scheme);
        let algorithms = schemes.flat_map(|it| it.1).copied();
        match verifies(&key, algorithms, message, signed.signature()) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match version_1_key(der) {
            None => verify_tls13_signature(message, der, signed, &self.algorithms),
            Some(key) => {
                verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
            }
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn parsed(der: &CertificateDer<'_>) -> Option<Certificate> {
    Certificate::from_der(der).ok()
}

fn public_key(fields: &TbsCertificate) -> Option<SubjectPublicKeyInfoDer<'static>> {
    Some(fields.subject_public_key_info.to_der().ok()?.into())
}

fn is_version_1(fields: &TbsCertificate) -> bool {
    fields.version == Version::V1 && fields.extensions.is_none()
}

fn version_1_key(der: &CertificateDer<'_>) -> Option<SubjectPublicKeyInfoDer<'static>> {
    public_key(&Some(parsed(der)?.tbs_certificate).filter(is_version_1)?)
}

fn verifies<'a>(
    key: &SubjectPublicKeyInfoDer<'_>,
    mut algorithms: impl Iterator<Item = &'a dyn SignatureVerificationAlgorithm>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    RawPublicKeyEntity::try_from(key)
        .is_ok_and(|key| algorithms.any(|it| key.verify_signature(it, message, signature).is_ok()))
}

fn is_self_issued(certificate: &Certificate) -> bool {
    certificate.tbs_certificate.issuer == certificate.tbs_certificate.subject
}

fn limits_names(fields: &TbsCertificate) -> bool {
    fields.filter::<NameConstraints>().next().is_some()
}

/// Whether it may sign a certificate for any name. Version 1 has no way to say so, and OpenSSL
/// then lets a root do it.
fn is_free_authority(fields: &TbsCertificate) -> bool {
    let signs = (fields.filter::<KeyUsage>()).all(|it| it.is_ok_and(|it| it.1.key_cert_sign()));
    let authority = matches!(fields.get::<BasicConstraints>(), Ok(Some((_, it))) if it.ca);
    let old_root = is_version_1(fields) && fields.issuer == fields.subject;
    (authority || old_root) && signs && !limits_names(fields)
}

/// Checks the dates, and that the certificate is not meant only for other uses than a server's.
fn check_use(fields: &TbsCertificate, now: UnixTime) -> Result<(), CertificateError> {
    if now.as_secs() < fields.validity.not_before.to_unix_duration().as_secs() {
        return Err(CertificateError::NotValidYet);
    }
    if now.as_secs() > fields.validity.not_after.to_unix_duration().as_secs() {
        return Err(CertificateError::Expired);
    }
    match fields.get::<ExtendedKeyUsage>() {
        Ok(None) => Ok(()),
        Ok(Some((_, uses))) if uses.0.contains(&ID_KP_SERVER_AUTH) => Ok(()),
        _ => Err(CertificateError::InvalidPurpose),
    }
}

/// libpq compares the host, as text, with each DNS name. It adds the first common name, unless an
/// alternative name is of the host's own kind.
fn names_as_text(fields: &TbsCertificate, host: &ServerName<'_>) -> bool {
    let Ok(names) = fields.get::<SubjectAltName>() else {
        return false;
    };
    let names = names.map(|(_, names)| names.0).unwrap_or_default();
    let is_address = matches!(host, ServerName::IpAddress(_));
    let has_own_kind = names.iter().any(|name| match name {
        GeneralName::DnsName(_) => !is_address,
        GeneralName::IpAddress(_) => is_address,
        _ => false,
    });
    let dns_names = names.iter().filter_map(|name| match name {
        GeneralName::DnsName(name) => Some(name.as_bytes()),
        _ => None,
    });
    let mut attributes = fields.subject.0.iter().flat_map(|set| set.0.iter());
    let common = attributes.find(|it| it.oid == COMMON_NAME && !has_own_kind);
    let host = host.to_str();
    (dns_names.chain(common.map(|it| it.value.value()))).any(|name| covers(name, &host, is_address))
}

/// A leading `*.` stands for one label of a DNS name.
fn covers(pattern: &[u8], host: &str, is_address: bool) -> bool {
    match (pattern.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((_, own))) => {
            !is_address && domain.eq_ignore_ascii_case(own.as_bytes())
        }
        _ => pattern.eq_ignore_ascii_case(host.as_bytes()),
    }
}

#[cfg(test)]
mod tests {
    use super::covers;

    #[test]
    fn a_wildcard_stands_for_one_label_of_a_name() {
        assert!(covers(b"*.Example.test", "db.example.test", false));
        for host in ["example.test", "a.db.example.test", "db.example.test.org"] {
            assert!(!covers(b"*.example.test", host, false), "{host}");
        }
        assert!(!covers(b"*", "localhost", false));
        assert!(!covers(b"localhost\0.example.test", "localhost", false));
        assert!(!covers(b"*.0.0.1", "127.0.0.1", true));
    }
}
