//! Lets DeepSeek Harness (DSH) use the models of the user's own MiniMax Code sign-in.
//!
//! None of MiniMax's interfaces is public. Their addresses are in `endpoints`. MiniMax Code's
//! credential files are handled in `auth`, which is the only code in deja that opens them.

mod account;
mod auth;
mod cache;
pub mod checkin;
mod choice_update;
mod choices;
mod clock;
mod cloud;
mod endpoints;
mod http;
mod lenient_json;
pub mod plugin;
pub mod points;
mod problem;
pub mod roster;
mod route_table;
pub mod routes;
pub mod server;
mod settings;
pub mod status;

pub use account::Account;
pub use cache::CachePolicy;
