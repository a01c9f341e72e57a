//! `deja minimax` against the stateful mock in `mock/`.

mod commands;
mod install;
mod renewal;
mod roster;
mod serve;
mod sign_in;

use std::ops::Deref;
use std::process::{Child, Stdio};

use minimax_mock::{Client, Mock};

use crate::support::{Home, Output};

const CONFIG: &str = ".config/deja/config.toml";

/// A home in which MiniMax Code is signed in to the mock.
struct World {
    home: Home,
    mock: Mock,
    client: Client,
}

impl World {
    fn new() -> Self {
        Self::at(".minimax", "cn")
    }

    fn at(data: &str, region: &str) -> Self {
        let (mut home, mock) = (Home::new(), Mock::start());
        for (name, url) in mock.variables() {
            home.set(name, url);
        }
        let client = Client::sign_in(&mock, &home.path(data), region);
        Self { home, mock, client }
    }

    /// With a token that is valid, but within the five minutes.
    fn due() -> Self {
        let world = Self::new();
        world.client.expire_in(290);
        world
    }

    #[track_caller]
    fn token(&self) -> String {
        self.ok("minimax token").stdout.trim_end().to_owned()
    }

    fn spawn(&self, args: &str) -> Child {
        let mut command = self.deja(args);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command.spawn().unwrap()
    }

    fn finish(&self, child: Child) -> Output {
        Output::new(child.wait_with_output().unwrap(), &self.path(""))
    }

    /// The client would find the pair that the service knows, and no token was sent twice.
    #[track_caller]
    fn assert_signed_in(&self) {
        let record = self.client.credential().expect("the client is signed out");
        let server = self.mock.state();
        assert_eq!(record["accessToken"], server.access_token);
        assert_eq!(record["refreshToken"], server.refresh_token);
        assert_eq!(server.replays, 0);
    }
}

impl Deref for World {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}
