//! The proxies that kube's own client takes. The operator builds its connections itself, for their keepalives.

use anyhow::{Context, Result, bail};
use data_encoding::BASE64;
use http::Uri;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use percent_encoding::percent_decode_str;

/// A proxy, by the protocol that it speaks.
pub enum Proxy {
    /// `CONNECT`, in plain or over TLS.
    Http(Uri),
    Socks(Uri),
}

impl Proxy {
    /// The error does not quote the URL, which may hold a password.
    pub fn of(url: &Uri) -> Result<Self> {
        match url.scheme_str() {
            Some("http" | "https") => Ok(Self::Http(url.clone())),
            Some("socks5" | "socks5h") => Ok(Self::Socks(url.clone())),
            _ => bail!("the proxy's URL must start with http://, https://, socks5:// or socks5h://"),
        }
    }
}

/// A tunnel through the proxy, which logs in with the user and password of its URL.
pub fn tunnel<C>(url: Uri, to_proxy: C) -> Result<Tunnel<C>> {
    let login = url.authority().and_then(|authority| authority.as_str().rsplit_once('@'));
    let login = login.map(|(login, _)| BASE64.encode(&percent_decode_str(login).collect::<Vec<u8>>()));
    let tunnel = Tunnel::new(url, to_proxy);
    let Some(login) = login else { return Ok(tunnel) };
    Ok(tunnel.with_auth(format!("Basic {login}").parse().context("cannot send the proxy's login")?))
}
