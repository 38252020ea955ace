//! TLS, with the system's certificates or the user's.

use std::path::Path;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore, crypto};

use crate::otlp::config::{Channel, Refusal};

const ROOTS: &str = "the OTLP certificate";
const NO_ROOTS: &str = "the system has none; install its CA certificates, or set OTEL_EXPORTER_OTLP_CERTIFICATE";
const CHAIN: &str = "the OTLP client certificate";
const KEY: &str = "the OTLP client key";

pub(super) struct Tls {
    connector: TlsConnector,
    name: ServerName<'static>,
}

impl Tls {
    pub(super) fn new(channel: &Channel, host: &str, is_http2: bool) -> Result<Tls, Refusal> {
        let name = ServerName::try_from(host.to_owned()).map_err(|error| Refusal::new("the OTLP endpoint", error))?;
        // The provider is named, since the program may have none installed, or two compiled in.
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
        let builder = ClientConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(|error| Refusal::new("TLS", error))?
            .with_root_certificates(roots(channel.certificate.as_deref())?);
        let mut config = match (&channel.client_certificate, &channel.client_key) {
            (Some(chain), Some(key)) => {
                let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(KEY, key, error))?;
                builder
                    .with_client_auth_cert(certificates(CHAIN, chain)?, key)
                    .map_err(|error| Refusal::new(KEY, error))?
            }
            (Some(_), None) => return Err(Refusal::new(CHAIN, "it has no key; set OTEL_EXPORTER_OTLP_CLIENT_KEY")),
            (None, Some(_)) => {
                return Err(Refusal::new(KEY, "it has no certificate; set OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE"));
            }
            (None, None) => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![if is_http2 { "h2" } else { "http/1.1" }.into()];
        Ok(Tls { connector: Arc::new(config).into(), name })
    }

    pub(super) async fn connect(&self, stream: TcpStream) -> Result<TlsStream<TcpStream>, String> {
        self.connector.connect(self.name.clone(), stream).await.map_err(|error| {
            let is_no_tls = matches!(
                error.get_ref().and_then(|cause| cause.downcast_ref()),
                Some(rustls::Error::InvalidMessage(_))
            );
            format!("TLS failed: {error}{}", if is_no_tls { "; does this port take TLS?" } else { "" })
        })
    }
}

fn roots(file: Option<&Path>) -> Result<RootCertStore, Refusal> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match file {
        Some(path) => certificates(ROOTS, path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    match file {
        _ if !roots.is_empty() => Ok(roots),
        Some(path) => Err(Refusal::new(ROOTS, format_args!("{} holds no valid certificate", path.display()))),
        None => Err(Refusal::new(ROOTS, NO_ROOTS)),
    }
}

fn certificates(option: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, Refusal> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .and_then(|all: Vec<_>| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(|error| unreadable(option, path, error))
}

/// The parser's own messages can quote the file, and a key that was given in place of its path must not be shown either.
fn unreadable(option: &str, path: &Path, error: pem::Error) -> Refusal {
    match error {
        _ if path.to_string_lossy().contains("-----BEGIN") => {
            Refusal::new(option, "give a file's path, not its content")
        }
        pem::Error::Io(error) => Refusal::new(option, format_args!("cannot read {}: {error}", path.display())),
        _ => Refusal::new(option, format_args!("{} holds none in PEM form", path.display())),
    }
}
