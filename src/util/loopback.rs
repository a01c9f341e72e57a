//! What a server on loopback checks before it answers: any web page can send it a request.

use std::net::IpAddr;

/// Whether a host, with or without a port, can only mean this machine.
pub fn is_local_host(authority: &str) -> bool {
    let host = match authority.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => authority,
    };
    let address = host.strip_prefix('[').and_then(|h| h.strip_suffix(']'));
    host.eq_ignore_ascii_case("localhost")
        || address
            .unwrap_or(host)
            .parse()
            .is_ok_and(is_loopback_address)
}

fn is_loopback_address(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

/// Why a request must get a 403, if it must. `header` looks one up by its lower-case name.
pub fn refusal_reason<'a>(
    peer: Option<IpAddr>,
    method: &str,
    header: impl Fn(&'static str) -> Option<&'a str>,
) -> Option<&'static str> {
    if !peer.is_some_and(is_loopback_address) {
        return Some("only this machine may connect");
    }
    // A page that has pointed its own name at 127.0.0.1 still sends that name.
    let Some(host) = header("host").filter(|host| is_local_host(host)) else {
        return Some("the Host header must name this machine");
    };
    let is_own = |origin: &str| origin.eq_ignore_ascii_case(&format!("http://{host}"));
    let is_foreign = |site| !matches!(site, "same-origin" | "none");
    // A link from another site may open a page, since that site cannot read it.
    let changes = !matches!(method, "GET" | "HEAD");
    (!header("origin").is_none_or(is_own)
        || changes && header("sec-fetch-site").is_some_and(is_foreign))
    .then_some("requests from other sites are refused")
}
