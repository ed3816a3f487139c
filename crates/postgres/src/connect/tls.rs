//! libpq's `ssl*` parameters as a rustls configuration.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, DEFAULT_VERSIONS};

use super::certificate::Verifier;
use crate::server::{Roots, SslMode};
use crate::{Error, Server};

pub(super) fn config(server: &Server) -> Result<Arc<ClientConfig>, Error> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds with a C compiler alone")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let check_name = server.tls.mode == SslMode::VerifyFull;
    let verifier = Verifier::new(roots(server)?, check_name, provider.signature_verification_algorithms);
    let identity = identity(server, &provider)?;
    let only_1_3 = [&rustls::version::TLS13];
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(if server.tls.only_1_3 { &only_1_3 } else { DEFAULT_VERSIONS })
        .expect("ring supports TLS 1.2 and 1.3")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match identity {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
        None => builder.with_no_client_auth(),
    };
    config.enable_sni = server.tls.sni;
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(Arc::new(config))
}

/// As in libpq, the chain is checked in every mode if there are roots to check it against. Unlike in libpq, a
/// file that was named but is missing is an error, and does not turn the check off.
fn roots(server: &Server) -> Result<Option<Vec<CertificateDer<'static>>>, Error> {
    match server.tls.roots.clone().or_else(|| default_file(server, "root.crt").map(Roots::File)) {
        Some(Roots::File(path)) => certificates("sslrootcert", &path).map(Some),
        Some(Roots::System) => match rustls_native_certs::load_native_certs().certs {
            roots if roots.is_empty() => {
                Err(Error::unusable("the system has no root certificates; install them, or set sslrootcert to a file"))
            }
            roots => Ok(Some(roots)),
        },
        None if server.tls.mode >= SslMode::VerifyCa => Err(Error::unusable(
            "there is no root certificate to verify the server with; set sslrootcert to a file, or to system",
        )),
        None => Ok(None),
    }
}

fn identity(server: &Server, provider: &CryptoProvider) -> Result<Option<CertifiedKey>, Error> {
    let Some(path) = server.tls.certificate.clone().or_else(|| default_file(server, "postgresql.crt")) else {
        return Ok(None);
    };
    let chain = certificates("sslcert", &path)?;
    let path = server.tls.key.clone().or_else(|| default_file(server, "postgresql.key"));
    let path = path.ok_or_else(|| Error::unusable("the client certificate has no key; set sslkey"))?;
    let key = PrivateKeyDer::from_pem_file(&path).map_err(|error| match error {
        pem::Error::Io(error) => unreadable("sslkey", &path, error),
        // The other errors quote the file.
        _ => unreadable("sslkey", &path, "it holds no unencrypted PEM private key"),
    })?;
    let key = provider.key_provider.load_private_key(key).map_err(|error| unreadable("sslkey", &path, error))?;
    // Not `from_der`, which refuses the version 1 certificates that `openssl x509 -req` makes and the server accepts.
    Ok(Some(CertifiedKey::new(chain, key)))
}

fn certificates(parameter: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        Err(pem::Error::Io(error)) => Err(unreadable(parameter, path, error)),
        _ => Err(unreadable(parameter, path, "it holds no PEM certificate")),
    }
}

fn default_file(server: &Server, name: &str) -> Option<PathBuf> {
    Some(server.home.as_ref()?.join(".postgresql").join(name)).filter(|path| path.exists())
}

fn unreadable(parameter: &str, path: &Path, why: impl Display) -> Error {
    Error::unusable(format!("cannot read {parameter} {}: {why}", path.display()))
}
