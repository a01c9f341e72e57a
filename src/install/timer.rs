//! The `sync-timer` target: a systemd or launchd timer, for syncing while no agent runs.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use super::FileEdit;
use super::program::DejaBinary;
use crate::util::env::Env;
use crate::util::files;

pub const TARGET: &str = "sync-timer";
const INTERVAL_MINUTES: u32 = 15;
/// deja-vu's names, so that its timer is replaced and not doubled.
const LAUNCHD_LABEL: &str = "com.deja-vu.sync";
const SYSTEMD_TIMER_UNIT: &str = "deja-sync.timer";
/// A timer does not get the shell's variables.
const FORWARDED_VARIABLES: [&str; 4] = [
    "DEJA_HOME",
    "DEJA_MACHINE",
    "XDG_DATA_HOME",
    "XDG_CONFIG_HOME",
];

/// Each file as it is and as it should be.
pub fn plan(env: &Env, wanted: bool) -> Result<Vec<(PathBuf, FileEdit)>> {
    ensure!(
        cfg!(unix),
        "there is no timer for this system; have Task Scheduler run `deja sync --unattended`"
    );
    let program = DejaBinary::current(env)?;
    let variables: Vec<_> = FORWARDED_VARIABLES
        .iter()
        .filter_map(|name| Some((*name, env.var(name)?)))
        .collect();
    let files = match cfg!(target_os = "macos") {
        true => vec![(
            env.home
                .join(format!("Library/LaunchAgents/{LAUNCHD_LABEL}.plist")),
            launchd_plist(program.path(), &variables),
        )],
        false => {
            let folder = env.config_dir().with_file_name("systemd/user");
            let timer = format!(
                "[Unit]\nDescription=Sync deja's history\n\n[Timer]\nOnStartupSec=2min\nOnActiveSec=2min\nOnUnitActiveSec={INTERVAL_MINUTES}min\n\n[Install]\nWantedBy=timers.target\n"
            );
            vec![
                (
                    folder.join("deja-sync.service"),
                    systemd_service(program.path(), &variables),
                ),
                (folder.join(SYSTEMD_TIMER_UNIT), timer),
            ]
        }
    };
    let mut changes = Vec::new();
    for (path, text) in files {
        let change = FileEdit {
            before: super::file::read_if_exists(&path)?,
            after: wanted.then_some(text),
        };
        changes.extend((change.before != change.after).then_some((path, change)));
    }
    Ok(changes)
}

/// Returns the command to run by hand, if the system's service manager did not answer.
pub fn apply(changes: &[(PathBuf, FileEdit)], wanted: bool) -> Result<Option<String>> {
    let Some((first, _)) = changes.first() else {
        return Ok(None);
    };
    let file = first.to_string_lossy();
    let command = match (cfg!(target_os = "macos"), wanted) {
        (true, true) => vec!["launchctl", "load", "-w", &file],
        (true, false) => vec!["launchctl", "remove", LAUNCHD_LABEL],
        (false, true) => vec!["systemctl", "--user", "enable", "--now", SYSTEMD_TIMER_UNIT],
        (false, false) => vec![
            "systemctl",
            "--user",
            "disable",
            "--now",
            SYSTEMD_TIMER_UNIT,
        ],
    };
    let run = || {
        let status = Command::new(command[0])
            .args(&command[1..])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status();
        status.is_ok_and(|status| status.success())
    };
    // A timer is stopped while its file is still there, and started once it is.
    let stopped = !wanted && run();
    for (path, change) in changes {
        match &change.after {
            Some(text) => {
                std::fs::create_dir_all(path.parent().unwrap_or(path))?;
                files::write_atomic(path, text.as_bytes())?;
            }
            None => files::remove_if_exists(path)?,
        }
    }
    let done = stopped || wanted && run();
    Ok((!done)
        .then(|| shlex::try_join(command.iter().copied()))
        .transpose()?)
}

fn systemd_service(program: &str, variables: &[(&str, &str)]) -> String {
    let quote = |text: &str| {
        format!(
            "\"{}\"",
            text.replace('\\', "\\\\")
                .replace('"', "\\\"")
                .replace('%', "%%")
                .replace('\n', "\\n")
        )
    };
    let variables: String = variables
        .iter()
        .map(|(name, value)| format!("Environment={}\n", quote(&format!("{name}={value}"))))
        .collect();
    let program = quote(program);
    format!(
        "[Unit]\nDescription=Sync deja's history\n\n[Service]\nType=oneshot\nNice=10\n{variables}ExecStart={program} sync --unattended\n"
    )
}

fn launchd_plist(program: &str, variables: &[(&str, &str)]) -> String {
    let string = |text: &str| {
        format!(
            "<string>{}</string>",
            text.replace('&', "&amp;").replace('<', "&lt;")
        )
    };
    let variables: String = variables
        .iter()
        .map(|(name, value)| format!("<key>{name}</key>{}", string(value)))
        .collect();
    let (arguments, seconds) = (
        [program, "sync", "--unattended"].map(string).concat(),
        INTERVAL_MINUTES * 60,
    );
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\"><dict>\n<key>Label</key><string>{LAUNCHD_LABEL}</string>\n\
         <key>ProgramArguments</key><array>{arguments}</array>\n<key>EnvironmentVariables</key><dict>{variables}</dict>\n\
         <key>StartInterval</key><integer>{seconds}</integer>\n<key>RunAtLoad</key><true/>\n</dict></plist>\n"
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_odd_path_stays_one_argument() {
        let unit = super::systemd_service("/opt/100% \"mine\"/deja", &[("DEJA_HOME", "/a b")]);
        assert!(
            unit.contains(
                "Environment=\"DEJA_HOME=/a b\"\nExecStart=\"/opt/100%% \\\"mine\\\"/deja\" sync"
            ),
            "{unit}"
        );
        assert!(
            super::launchd_plist("/a&<b/deja", &[])
                .contains("<array><string>/a&amp;&lt;b/deja</string>")
        );
    }
}
