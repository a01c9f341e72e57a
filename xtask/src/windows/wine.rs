//! Builds deja for Windows on another system, and sets up a scratch Windows for it with Wine.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use crate::support::{build_unit_tests_with, build_with, cargo_command};

const TARGET: &str = "x86_64-pc-windows-gnu";
const C_COMPILER: &str = "x86_64-w64-mingw32-gcc";

/// Rust's standard library gets random numbers from a library that Wine 8 lacks.
const RANDOM_LIBRARY: &str = "
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) {
    return RtlGenRandom(data, (ULONG)size);
}
";

pub fn ensure_installed() -> Result<()> {
    for program in ["wine", C_COMPILER] {
        ensure!(
            Command::new(program).arg("--version").output().is_ok(),
            "{program} is missing; on Debian, install wine, wine64 and gcc-mingw-w64-x86-64"
        );
    }
    Ok(())
}

pub fn cross_build() -> Result<PathBuf> {
    build_with(cargo_for_windows(&["build", "--bin=deja"])?)
}

pub fn cross_build_unit_tests() -> Result<PathBuf> {
    build_unit_tests_with(cargo_for_windows(&["test", "--no-run", "--lib"])?)
}

/// The command builds the standard library too, if the target is not installed.
fn cargo_for_windows(args: &[&str]) -> Result<Command> {
    let sysroot = Command::new("rustc").arg("--print=sysroot").output()?;
    let rustlib = Path::new(String::from_utf8(sysroot.stdout)?.trim()).join("lib/rustlib");
    let mut cargo = cargo_command();
    cargo.args(args).args(["--target", TARGET]);
    if !rustlib.join(TARGET).exists() {
        let source = std::env::var_os("RUST_SRC_PATH");
        let source = source.map_or(rustlib.join("src/rust/library"), PathBuf::from);
        ensure!(
            source.join("std").is_dir(),
            "run `rustup target add {TARGET}`, or set RUST_SRC_PATH to the `library` folder of rust-src"
        );
        cargo.arg("-Zbuild-std").env("RUSTC_BOOTSTRAP", "1");
        // Build scripts watch RUSTC_BOOTSTRAP, so sharing a folder with other builds would recompile all.
        cargo.arg("--target-dir=target/build-std");
        // Cargo has no other way to take the source from outside the toolchain.
        cargo.env("__CARGO_TESTS_ONLY_SRC_ROOT", source);
    }
    Ok(cargo)
}

/// A scratch Windows installation. Its processes end when it is dropped.
pub struct Wine {
    folder: PathBuf,
}

impl Wine {
    pub fn start(folder: &Path, user: &str) -> Result<Self> {
        let wine = Self {
            folder: folder.to_owned(),
        };
        fs::create_dir(folder.join("prefix"))?;
        // Without a server that stays, every command would boot Windows again.
        run_quietly(wine.command("wineserver", user).arg("--persistent=60"))?;
        run_quietly(wine.command("wine", user).args(["wineboot", "--init"]))?;
        let library = wine.drive().join("windows/system32/bcryptprimitives.dll");
        if !library.exists() {
            let source = folder.join("random.c");
            fs::write(&source, RANDOM_LIBRARY)?;
            let mut compile = Command::new(C_COMPILER);
            run_quietly(compile.args(["-shared", "-o"]).arg(library).arg(source))?;
        }
        Ok(wine)
    }

    /// Returns the folder that is drive C.
    pub fn drive(&self) -> PathBuf {
        self.folder.join("prefix/drive_c")
    }

    /// Returns a command for one of Wine's programs that touches only this installation.
    pub fn command(&self, program: &str, user: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("HOME", &self.folder)
            .env("USER", user)
            .env("LC_ALL", "C.UTF-8")
            .env("WINEPREFIX", self.folder.join("prefix"))
            .env("WINEDEBUG", "-all")
            // Wine would otherwise offer to download .NET and a browser engine.
            .env("WINEDLLOVERRIDES", "mscoree,mshtml,winemenubuilder.exe=");
        command
    }
}

impl Drop for Wine {
    fn drop(&mut self) {
        for flag in ["--kill", "--wait"] {
            let _ = run_quietly(self.command("wineserver", "").arg(flag));
        }
    }
}

fn run_quietly(command: &mut Command) -> Result<()> {
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status();
    ensure!(status?.success(), "{command:?} failed");
    Ok(())
}
