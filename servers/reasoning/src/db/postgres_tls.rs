//! `sslmode` and `sslrootcert` as libpq reads them. The driver itself knows only whether to encrypt.

use mcpvisor_kit::percent_decode;
use mcpvisor_kit::postgres_tls::{Verify, connector};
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
        let verify = if self.verify { Verify::IssuerAndHost } else { Verify::Nothing };
        connector(verify, self.root_file.as_deref())
            .map_err(|cause| format!("DATABASE_URL {cause}"))
    }
}
