//! Turns a PostgreSQL connection string into the driver's settings.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use mcpvisor_kit::postgres_tls::{self as tls, Verify};
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::provider::options::{Options, parse_port, split_port, split_scheme, unsupported_login};

pub struct Target {
    /// Without a host.
    pub config: Config,
    /// To be tried in order.
    pub hosts: Vec<Host>,
    pub tls: MakeRustlsConnect,
    pub connect_timeout: Duration,
}

#[derive(Clone)]
pub struct Host {
    /// A host name, or the folder of a Unix socket.
    pub name: String,
    /// With one, the name is only what a certificate must have.
    pub address: Option<IpAddr>,
    pub port: u16,
}

impl Host {
    /// One for each address, so that a cancellation can go where the query went.
    pub async fn resolve(&self) -> io::Result<Vec<Self>> {
        if self.address.is_some() || self.name.starts_with('/') {
            return Ok(vec![self.clone()]);
        }
        let found = tokio::net::lookup_host((self.name.as_str(), self.port)).await?;
        Ok(found.map(|it| Self { address: Some(it.ip()), ..self.clone() }).collect())
    }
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
        let hosts = take_hosts(&mut options)?;
        let mut config = Config::new();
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
        options.warn_of_the_rest();
        let tls = tls::connector(verify, root_file.as_deref())?;
        Ok(Self { config, hosts, tls, connect_timeout })
    }
}

/// As in libpq, `host`, `hostaddr` and `port` are lists side by side, and one port serves all.
fn take_hosts(options: &mut Options) -> Result<Vec<Host>, String> {
    let addresses = options.take("hostaddr");
    let names = options.take("host server").or(addresses.clone()).ok_or("names no Host")?;
    let ports = options.take("port").unwrap_or("5432".into());
    let ports: Vec<u16> = ports.split(',').map(parse_port).collect::<Result<_, _>>()?;
    let mut addresses = addresses.iter().flat_map(|list| list.split(','));
    let host = |(position, name)| {
        let (name, own_port) = split_port(name)?;
        let port = own_port.or(ports.get(if ports.len() == 1 { 0 } else { position }).copied());
        let address = addresses.next().map(|address| address.trim().parse()).transpose();
        Ok(Host {
            name: name.to_owned(),
            address: address.map_err(|_| "has a hostaddr that is not an IP address")?,
            port: port.ok_or("has fewer ports than hosts")?,
        })
    };
    names.split(',').enumerate().map(host).collect()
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
