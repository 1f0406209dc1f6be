//! Turns a PostgreSQL connection string into the driver's settings.

use std::time::Duration;

use mcpvisor_kit::postgres_tls::{self as tls, Verify};
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::provider::options::{Options, parse_port, split_port, split_scheme, unsupported_login};

pub struct Target {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    pub connect_timeout: Duration,
}

impl Target {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut options = match split_scheme(text) {
            Some((scheme, rest)) if scheme.contains("postgres") => Options::from_url(rest)?,
            Some(_) => return Err("is not a postgres:// URL; check MCPSQL_PROVIDER".into()),
            None if is_ado(text) => Options::from_ado(text)?,
            None => Options::from_libpq(text)?,
        };
        refuse_other_logins(&mut options)?;
        let mut config = Config::new();
        let hosts = options.take("host server hostaddr").ok_or("names no Host")?;
        let port = options.take("port").map_or(Ok(5432), |port| parse_port(&port))?;
        for address in hosts.split(',') {
            let (host, own_port) = split_port(address)?;
            config.host(host).port(own_port.unwrap_or(port));
        }
        options.take("user username userid uid").map(|user| config.user(user));
        options.take("password pwd").map(|password| config.password(password));
        options.take("database dbname db").map(|database| config.dbname(database));
        config.application_name(options.take("applicationname").unwrap_or("mcpvisor".into()));
        let search_path = options.take("searchpath currentschema schema");
        let search_path =
            search_path.map(|path| format!("-c search_path={}", path.replace(' ', "")));
        let startup: Vec<String> = options.take("options").into_iter().chain(search_path).collect();
        if !startup.is_empty() {
            config.options(startup.join(" "));
        }
        config.channel_binding(match options.take_word("channelbinding").as_str() {
            "require" => ChannelBinding::Require,
            "disable" => ChannelBinding::Disable,
            _ => ChannelBinding::Prefer,
        });
        let root_file = options.take("sslrootcert rootcertificate");
        let (mode, verify) = match options.take_word("sslmode").as_str() {
            "disable" => (SslMode::Disable, Verify::Nothing),
            "verifyfull" => (SslMode::Require, Verify::IssuerAndHost),
            "" | "require" | "verifyca" if root_file.as_deref() == Some("system") => {
                (SslMode::Require, Verify::IssuerAndHost)
            }
            "verifyca" => (SslMode::Require, Verify::Issuer),
            "" | "require" if root_file.is_some() => (SslMode::Require, Verify::Issuer),
            "require" => (SslMode::Require, Verify::Nothing),
            "" if options.take_flag("ssl") => (SslMode::Require, Verify::IssuerAndHost),
            "" | "allow" | "prefer" => (SslMode::Prefer, Verify::Nothing),
            _ => {
                return Err("has an unknown sslmode; use disable, prefer, require, verify-ca or \
                            verify-full"
                    .into());
            }
        };
        config.ssl_mode(mode);
        let connect_timeout = options.take_connect_timeout()?;
        config.connect_timeout(connect_timeout);
        options.warn_of_the_rest();
        Ok(Self { config, tls: tls::connector(verify, root_file.as_deref())?, connect_timeout })
    }
}

/// ADO.NET ends its first value with `;`, and libpq with a space before the next key.
fn is_ado(text: &str) -> bool {
    text.split_once(';').is_some_and(|(first, _)| first.matches('=').count() <= 1)
}

fn refuse_other_logins(options: &mut Options) -> Result<(), String> {
    let method = if options.take_flag("integratedsecurity") {
        "Integrated Security"
    } else if options.take("krbsrvname kerberosservicename gsslib").is_some()
        || options.take_word("gssencmode") == "require"
    {
        "Kerberos (GSSAPI)"
    } else if options.take("sslcert sslkey sslcertificate").is_some() {
        "login by client certificate (sslcert)"
    } else if options.take("passfile service").is_some() {
        "a passfile or service file"
    } else if options.take("oauthissuer oauthclientid").is_some() {
        "OAuth login"
    } else {
        return Ok(());
    };
    Err(unsupported_login(method, "a user and a password"))
}
