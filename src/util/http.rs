//! The settings that all of deja's HTTP clients share.

use std::sync::Arc;

use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Agent, Proxy};

/// Starts the configuration of a client, to which the caller adds its timeouts. It uses the
/// system's certificates, and the system's proxy unless the server is on this machine.
pub fn client_config(is_local_server: bool) -> ConfigBuilder<AgentScope> {
    #[expect(deprecated, reason = "the other provider takes minutes to compile")]
    let crypto = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(crypto));
    Agent::config_builder()
        .tls_config(tls.build())
        .proxy(Proxy::try_from_env().filter(|_| !is_local_server))
        // A token must go only to an address that was checked, so redirects are not followed.
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("deja/", env!("CARGO_PKG_VERSION")))
}
