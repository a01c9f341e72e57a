//! Tests `deja minimax` against the stateful mock of MiniMax's services in `mock/`.

mod commands;
mod install;
mod panel_server;
mod problems;
mod renew_now;
mod renewal;
mod roster;
mod serve;
mod sign_in;

use std::ops::Deref;
use std::process::{Child, Stdio};

use minimax_mock::{Client, Mock};

use crate::support::{Home, Output};

const CONFIG: &str = ".config/deja/config.toml";

/// A home in which MiniMax Code is signed in to the mock. It dereferences to its [`Home`].
struct SignedInHome {
    home: Home,
    mock: Mock,
    client: Client,
}

impl SignedInHome {
    fn new() -> Self {
        Self::at(".minimax", "cn")
    }

    /// Signs in with MiniMax Code's data in the folder `data`, in the given region.
    fn at(data: &str, region: &str) -> Self {
        let (mut home, mock) = (Home::new(), Mock::start());
        for (name, url) in mock.variables() {
            home.set(name, url);
        }
        let client = Client::sign_in(&mock, &home.path(data), region);
        Self { home, mock, client }
    }

    /// Signs in with a token that is still valid, but expires within the five minutes in which deja
    /// renews it.
    fn due_for_renewal() -> Self {
        let signed_in = Self::new();
        signed_in.client.expire_in(290);
        signed_in
    }

    /// Returns the access token that `deja minimax token` prints.
    #[track_caller]
    fn token(&self) -> String {
        self.ok("minimax token").stdout.trim_end().to_owned()
    }

    /// Starts deja without waiting for it. [`Self::finish`] collects the result.
    fn spawn(&self, args: &str) -> Child {
        let mut command = self.deja(args);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command.spawn().unwrap()
    }

    fn finish(&self, child: Child) -> Output {
        Output::new(child.wait_with_output().unwrap(), &self.path(""))
    }

    /// Asserts that the stored tokens are the live ones, and that no refresh token was sent twice.
    #[track_caller]
    fn assert_signed_in(&self) {
        let record = self.client.credential().expect("the client is signed out");
        let server = self.mock.state();
        assert_eq!(record["accessToken"], server.access_token);
        assert_eq!(record["refreshToken"], server.refresh_token);
        assert_eq!(server.replays, 0);
    }
}

impl Deref for SignedInHome {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}
