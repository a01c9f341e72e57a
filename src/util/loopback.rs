//! What deja's local servers share. They check that a request comes from this machine and not from
//! another site, because any web page can make a browser send a request to loopback.

use std::io::{self, Write};
use std::net::IpAddr;

use tiny_http::{Method, Request, StatusCode};

/// Returns whether a host, with or without a port, can only mean this machine.
pub fn is_local_host(authority: &str) -> bool {
    let host = match authority.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => authority,
    };
    let ipv6 = host
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    host.eq_ignore_ascii_case("localhost")
        || ipv6.unwrap_or(host).parse().is_ok_and(is_loopback_address)
}

fn is_loopback_address(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

/// Returns the reason to answer a request with 403, or `None` if the request is allowed. `header`
/// looks up one of its headers by lower-case name.
pub fn refusal_reason<'a>(
    peer: Option<IpAddr>,
    method: &str,
    header: impl Fn(&'static str) -> Option<&'a str>,
) -> Option<&'static str> {
    if !peer.is_some_and(is_loopback_address) {
        return Some("only this machine may connect");
    }
    // This stops DNS rebinding: a site that points its own name at 127.0.0.1 still sends that name.
    let Some(host) = header("host").filter(|host| is_local_host(host)) else {
        return Some("the Host header must name this machine");
    };
    let has_foreign_origin = header("origin")
        .is_some_and(|origin| !origin.eq_ignore_ascii_case(&format!("http://{host}")));
    let is_cross_site =
        header("sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"));
    // A link from another site may open a page, since that site cannot read it.
    let is_read_only = matches!(method, "GET" | "HEAD");
    (has_foreign_origin || (is_cross_site && !is_read_only))
        .then_some("requests from other sites are refused")
}

/// Sends a response that tells the client to close the connection, which `tiny_http` cannot do
/// itself. When several connections open at once, `tiny_http` can leave one unread until another
/// closes, and a browser would keep the others open for minutes.
pub fn respond_and_close<'h>(
    request: Request,
    status: u16,
    headers: impl Iterator<Item = (&'h str, &'h str)>,
    body: &str,
) -> io::Result<()> {
    let has_body = *request.method() != Method::Head;
    let mut writer = request.into_writer();
    let reason = StatusCode(status).default_reason_phrase();
    write!(writer, "HTTP/1.1 {status} {reason}\r\n")?;
    for (name, value) in headers {
        write!(writer, "{name}: {value}\r\n")?;
    }
    let length = body.len();
    write!(
        writer,
        "connection: close\r\ncontent-length: {length}\r\n\r\n"
    )?;
    if has_body {
        writer.write_all(body.as_bytes())?;
    }
    writer.flush()
}
