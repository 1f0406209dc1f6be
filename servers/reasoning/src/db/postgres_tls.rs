//! `sslmode` and `sslrootcert` as libpq reads them. The driver itself knows only whether to encrypt.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Default)]
pub struct Tls {
    verify: bool,
    /// In place of the system's authorities.
    root_file: Option<String>,
}

impl Tls {
    /// Returns `url` as the driver takes it, and the settings that it would have refused.
    pub fn take_from(url: &str) -> Result<(String, Self), String> {
        // A password may hold a `?`.
        let host = url.find('@').unwrap_or(0);
        let Some(mark) = url[host..].find('?') else { return Ok((url.into(), Self::default())) };
        let (base, query) = url.split_at(host + mark + 1);
        let mut tls = Self::default();
        let mut kept = Vec::new();
        for option in query.split('&') {
            match option.split_once('=') {
                Some(("sslmode", "verify-ca" | "verify-full")) => tls.verify = true,
                Some(("sslmode", "allow")) => kept.push("sslmode=prefer"),
                Some(("sslrootcert", file)) => {
                    tls.verify = true;
                    tls.root_file = (file != "system").then(|| percent_decode(file));
                }
                Some(("sslcert" | "sslkey", _)) => {
                    return Err("client certificates are not supported; use a password".into());
                }
                _ => kept.push(option),
            }
        }
        if tls.verify && !kept.contains(&"sslmode=disable") {
            kept.push("sslmode=require");
        }
        Ok((format!("{base}{}", kept.join("&")), tls))
    }

    pub fn connector(&self) -> Result<MakeRustlsConnect, String> {
        let provider = crypto::aws_lc_rs::default_provider();
        let any = AnyCertificate(provider.signature_verification_algorithms);
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?;
        let builder = if self.verify {
            builder.with_root_certificates(self.roots()?)
        } else {
            builder.dangerous().with_custom_certificate_verifier(Arc::new(any))
        };
        Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
    }

    fn roots(&self) -> Result<RootCertStore, String> {
        let certificates = match &self.root_file {
            Some(file) => CertificateDer::pem_file_iter(file)
                .and_then(Iterator::collect)
                .map_err(|error| format!("cannot read sslrootcert {file}: {error}"))?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        Ok(roots)
    }
}

fn percent_decode(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(piece.bytes().skip(2))),
            None => bytes.extend(format!("%{piece}").bytes()),
        }
    }
    String::from_utf8_lossy(&bytes).into()
}

/// `prefer` and `require` encrypt without asking who answers.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
