//! `cargo xtask e2e`: deja inside the real clients, against a scripted model on loopback.

mod across;
mod client;
mod clients;
mod dsh_minimax;
mod model;
mod package;
mod sandbox;
mod scenario;
mod streams;
mod sync;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use self::client::Client;
use self::sandbox::Sandbox;

const USAGE: &str =
    "usage: cargo xtask e2e [AGENT|across|sync|dsh-minimax] [--version V] [--deja PATH]";

#[derive(Default)]
struct Options {
    client: Option<&'static Client>,
    /// One that is not about a single client.
    story: Option<String>,
    version: Option<String>,
    deja: Option<PathBuf>,
}

pub fn run(args: &[String]) -> Result<()> {
    let options = parse(args)?;
    ensure!(cfg!(unix), "the end-to-end run needs Linux or macOS");
    let deja = match options.deja {
        Some(path) => path,
        None => crate::build_deja(false)?,
    };

    let deja = deja.canonicalize()?;
    let mut failed = Vec::new();
    let mut attempt = |name: String, run: &dyn Fn(&mut Sandbox) -> Result<()>| -> Result<()> {
        println!("{name}");
        let mut sandbox = Sandbox::new(&deja)?;
        if let Err(error) = run(&mut sandbox) {
            println!("{error:#}\nThe files are in {}", sandbox.keep().display());
            failed.push(name);
        }
        Ok(())
    };
    let chosen = options
        .client
        .map_or(clients::ALL.to_vec(), |one| vec![one]);
    for client in chosen.into_iter().filter(|_| options.story.is_none()) {
        let versions = options.version.as_deref();
        for version in versions.map_or(client.versions.to_vec(), |one| vec![one]) {
            let package = package::install(client, version)?;
            attempt(
                format!("{} {}", client.package, package.version),
                &|sandbox| {
                    sandbox.switch_to(client, &package)?;
                    scenario::run(sandbox)
                },
            )?;
        }
    }
    let is_wanted =
        |name| options.client.is_none() && options.story.as_ref().is_none_or(|one| one == name);
    if is_wanted("across") {
        attempt("one session across agents".to_owned(), &across::run)?;
    }
    if is_wanted("sync") {
        attempt("one session on two machines".to_owned(), &sync::run)?;
    }
    if is_wanted(dsh_minimax::NAME) && !dsh_minimax::run(&deja)? {
        failed.push(dsh_minimax::NAME.to_owned());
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
            "across" | "sync" | dsh_minimax::NAME => options.story = Some(arg.clone()),
            name => match clients::ALL
                .iter()
                .find(|c| [c.name, c.program].contains(&name))
            {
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
