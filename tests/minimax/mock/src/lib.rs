//! Mocks of MiniMax's services and of MiniMax Code's sign-in files, for the tests and for xtask.
//! They share no code with deja, and are as strict as the real ones are known to be.

#![cfg(unix)]

mod account;
mod client;
mod cloud;
mod llm;
mod request;
mod server;
mod state;

pub use client::Client;
pub use server::Mock;
pub use state::{Reply, State, now_ms};
