//! `cargo xtask e2e`: deja inside the real clients, against a scripted model on loopback.

mod claude;
mod client;
mod kimi;
mod model;
mod npm;
mod sandbox;
mod scenario;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use self::client::Client;
use self::sandbox::Sandbox;

const CLIENTS: &[&Client] = &[&kimi::CLIENT, &claude::CLIENT];
const USAGE: &str = "usage: cargo xtask e2e [kimi|claude] [--version V] [--deja PATH]";

#[derive(Default)]
struct Options {
    client: Option<&'static Client>,
    version: Option<String>,
    deja: Option<PathBuf>,
}

pub fn run(args: &[String]) -> Result<()> {
    let options = parse(args)?;
    ensure!(cfg!(unix), "the end-to-end run needs Linux or macOS");
    let node = npm::node()?;
    let deja = match options.deja {
        Some(path) => path,
        None => crate::build_deja(false)?,
    };

    let mut failed = Vec::new();
    for client in options.client.map_or(CLIENTS.to_vec(), |one| vec![one]) {
        let versions = options.version.as_deref();
        for version in versions.map_or(client.versions.to_vec(), |one| vec![one]) {
            let package = npm::install(client, version)?;
            let name = format!("{} {}", client.package, package.version);
            println!("{name}");
            let sandbox = Sandbox::new(client, &node, &package.folder, &deja)?;
            if let Err(error) = scenario::run(&sandbox) {
                println!("{error:#}\nThe files are in {}", sandbox.keep().display());
                failed.push(name);
            }
        }
    }
    ensure!(failed.is_empty(), "failed with {}", failed.join(", "));
    Ok(())
}

fn parse(args: &[String]) -> Result<Options> {
    let mut options = Options::default();
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "--version" => options.version = Some(args.next().context(USAGE)?.clone()),
            "--deja" => options.deja = Some(args.next().context(USAGE)?.into()),
            name => match CLIENTS.iter().find(|client| client.name == name) {
                Some(client) => options.client = Some(client),
                None => bail!("unexpected argument `{name}`\n{USAGE}"),
            },
        }
    }
    ensure!(
        options.version.is_none() || options.client.is_some(),
        "--version needs a client\n{USAGE}"
    );
    Ok(options)
}
