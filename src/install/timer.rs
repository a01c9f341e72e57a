//! Installs a systemd or launchd timer that runs `deja sync`, for the times when no agent runs.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use super::binary::DejaBinary;
use super::file::{self, FileEdit};
use crate::util::env::Env;
use crate::util::files;

const INTERVAL_MINUTES: u32 = 15;

// These are deja-vu's names, so that its timer is replaced instead of running beside this one.
const LAUNCHD_LABEL: &str = "com.deja-vu.sync";
const SYSTEMD_SERVICE_UNIT: &str = "deja-sync.service";
const SYSTEMD_TIMER_UNIT: &str = "deja-sync.timer";

/// These variables are written into the timer, which does not get the shell's environment.
const FORWARDED_VARIABLES: [&str; 4] = [
    "DEJA_HOME",
    "DEJA_MACHINE",
    "XDG_DATA_HOME",
    "XDG_CONFIG_HOME",
];

/// What to do with the timer.
#[derive(Clone, Copy, PartialEq)]
pub enum TimerAction {
    Install,
    Uninstall,
}

/// Returns an edit for each of the timer's files that is not yet as `action` wants it.
pub fn plan_edits(env: &Env, action: TimerAction) -> Result<Vec<(PathBuf, FileEdit)>> {
    ensure!(
        cfg!(unix),
        "there is no timer for this system; have Task Scheduler run `deja sync --unattended`"
    );
    let mut edits = Vec::new();
    for (path, contents) in timer_files(env)? {
        let edit = FileEdit {
            before: file::read_if_exists(&path)?,
            after: (action == TimerAction::Install).then_some(contents),
        };
        if edit.before != edit.after {
            edits.push((path, edit));
        }
    }
    Ok(edits)
}

/// Returns the path and the contents of each file that defines the timer on this system.
fn timer_files(env: &Env) -> Result<Vec<(PathBuf, String)>> {
    let binary = DejaBinary::current(env)?;
    let variables: Vec<_> = FORWARDED_VARIABLES
        .iter()
        .filter_map(|name| Some((*name, env.var(name)?)))
        .collect();
    if cfg!(target_os = "macos") {
        let path = env
            .home
            .join(format!("Library/LaunchAgents/{LAUNCHD_LABEL}.plist"));
        return Ok(vec![(path, launchd_plist(binary.path(), &variables))]);
    }
    let folder = env.config_dir().with_file_name("systemd/user");
    let service = systemd_service(binary.path(), &variables);
    Ok(vec![
        (folder.join(SYSTEMD_SERVICE_UNIT), service),
        (folder.join(SYSTEMD_TIMER_UNIT), systemd_timer()),
    ])
}

/// Makes the edits, and has the service manager start or stop the timer. If the service manager
/// fails, this returns its command line for the user to run.
pub fn apply_edits(edits: &[(PathBuf, FileEdit)], action: TimerAction) -> Result<Option<String>> {
    let Some((first_path, _)) = edits.first() else {
        return Ok(None);
    };
    let first_path = first_path.to_string_lossy();
    let command = service_manager_command(action, &first_path);
    // The service manager needs the timer's files, both to start it and to stop it.
    let has_succeeded = match action {
        TimerAction::Install => {
            write_edits(edits)?;
            run_silently(&command)
        }
        TimerAction::Uninstall => {
            let has_stopped = run_silently(&command);
            write_edits(edits)?;
            has_stopped
        }
    };
    if has_succeeded {
        return Ok(None);
    }
    Ok(Some(shlex::try_join(command)?))
}

/// Returns the command that starts or stops the timer. Only launchd needs `plist_path`.
fn service_manager_command(action: TimerAction, plist_path: &str) -> Vec<&str> {
    let is_launchd = cfg!(target_os = "macos");
    let systemctl = |verb| vec!["systemctl", "--user", verb, "--now", SYSTEMD_TIMER_UNIT];
    match action {
        TimerAction::Install if is_launchd => vec!["launchctl", "load", "-w", plist_path],
        TimerAction::Uninstall if is_launchd => vec!["launchctl", "remove", LAUNCHD_LABEL],
        TimerAction::Install => systemctl("enable"),
        TimerAction::Uninstall => systemctl("disable"),
    }
}

/// Runs a command without showing its output, and returns whether it succeeded.
fn run_silently(command: &[&str]) -> bool {
    Command::new(command[0])
        .args(&command[1..])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .is_ok_and(|status| status.success())
}

fn write_edits(edits: &[(PathBuf, FileEdit)]) -> Result<()> {
    for (path, edit) in edits {
        match &edit.after {
            Some(text) => {
                std::fs::create_dir_all(path.parent().unwrap_or(path))?;
                files::write_atomic(path, text.as_bytes())?;
            }
            None => files::remove_if_exists(path)?,
        }
    }
    Ok(())
}

/// Returns the systemd unit that says when the service runs.
fn systemd_timer() -> String {
    format!(
        "[Unit]\nDescription=Sync deja's history\n\n\
         [Timer]\nOnStartupSec=2min\nOnActiveSec=2min\nOnUnitActiveSec={INTERVAL_MINUTES}min\n\n\
         [Install]\nWantedBy=timers.target\n"
    )
}

/// Returns the systemd unit that runs one sync, with `variables` in its environment.
fn systemd_service(program: &str, variables: &[(&str, &str)]) -> String {
    let environment: String = variables
        .iter()
        .map(|(name, value)| {
            format!(
                "Environment={}\n",
                systemd_quote(&format!("{name}={value}"))
            )
        })
        .collect();
    let program = systemd_quote(program);
    format!(
        "[Unit]\nDescription=Sync deja's history\n\n\
         [Service]\nType=oneshot\nNice=10\n{environment}ExecStart={program} sync --unattended\n"
    )
}

fn systemd_quote(text: &str) -> String {
    let escaped = text
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('%', "%%")
        .replace('\n', "\\n");
    format!("\"{escaped}\"")
}

/// Returns the launchd job that syncs at intervals, with `variables` in its environment.
fn launchd_plist(program: &str, variables: &[(&str, &str)]) -> String {
    let environment: String = variables
        .iter()
        .map(|(name, value)| format!("<key>{name}</key>{}", plist_string(value)))
        .collect();
    let arguments = [program, "sync", "--unattended"].map(plist_string).concat();
    let seconds = INTERVAL_MINUTES * 60;
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\"><dict>\n\
         <key>Label</key><string>{LAUNCHD_LABEL}</string>\n\
         <key>ProgramArguments</key><array>{arguments}</array>\n\
         <key>EnvironmentVariables</key><dict>{environment}</dict>\n\
         <key>StartInterval</key><integer>{seconds}</integer>\n\
         <key>RunAtLoad</key><true/>\n\
         </dict></plist>\n"
    )
}

fn plist_string(text: &str) -> String {
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;");
    format!("<string>{escaped}</string>")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_with_special_characters_stays_one_argument() {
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
