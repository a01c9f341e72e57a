//! Installs a systemd or launchd timer that runs `deja sync`, for the times when no agent runs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::binary::DejaBinary;
use super::file::{self, FileEdit};
use super::variables::{path_variables, settings_variables};
use crate::agents;
use crate::util::env::Env;
use crate::util::files;

const INTERVAL_MINUTES: u32 = 15;

// These are deja-vu's names, so that its timer is replaced instead of running beside this one.
const LAUNCHD_LABEL: &str = "com.deja-vu.sync";
const SYSTEMD_SERVICE_UNIT: &str = "deja-sync.service";
const SYSTEMD_TIMER_UNIT: &str = "deja-sync.timer";

const SSH_AGENT_VARIABLE: &str = "SSH_AUTH_SOCK";

/// The variables with which git reaches the remote. The timer gets them beside deja's settings.
const TRANSPORT_VARIABLES: [&str; 7] = [
    SSH_AGENT_VARIABLE,
    "GIT_SSH",
    "GIT_SSH_COMMAND",
    "GIT_SSH_VARIANT",
    "GIT_CONFIG_GLOBAL",
    "GIT_SSL_CAINFO",
    "SSL_CERT_FILE",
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
    for (path, contents) in timer_files(env, action)? {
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
fn timer_files(env: &Env, action: TimerAction) -> Result<Vec<(PathBuf, String)>> {
    let binary = DejaBinary::current(env)?;
    let mut variables = Vec::new();
    if action == TimerAction::Install {
        for name in variable_names(env) {
            variables.extend(value_for_timer(env, name)?.map(|value| (name, value)));
        }
    }
    let path = job_path(env);
    if cfg!(target_os = "macos") {
        return Ok(vec![(path, launchd_plist(binary.path(), &variables))]);
    }
    let timer_path = path.with_file_name(SYSTEMD_TIMER_UNIT);
    Ok(vec![
        (path, systemd_service(binary.path(), &variables)),
        (timer_path, systemd_timer()),
    ])
}

/// Returns the path of the file that holds the timer's command and variables.
fn job_path(env: &Env) -> PathBuf {
    if cfg!(target_os = "macos") {
        let name = format!("Library/LaunchAgents/{LAUNCHD_LABEL}.plist");
        return env.home.join(name);
    }
    let folder = env.config_dir().with_file_name("systemd/user");
    folder.join(SYSTEMD_SERVICE_UNIT)
}

/// Lists the variables that are written into the timer, which does not get the shell's environment.
fn variable_names(env: &Env) -> Vec<&str> {
    [settings_variables(env), TRANSPORT_VARIABLES.to_vec()].concat()
}

/// Returns the value that the timer needs for a variable, or `None` if it needs none.
fn value_for_timer(env: &Env, name: &str) -> Result<Option<String>> {
    if env.path_var(name).is_none() {
        return Ok(None);
    }
    let unfit = || format!("{name} has characters that a timer's file cannot hold; change it");
    let value = if path_variables(env).contains(&name) {
        absolute_value(env, name).with_context(unfit)?
    } else {
        env.var(name).unwrap_or_default().to_owned()
    };
    let is_writable = |c: char| !c.is_control() || c == '\n' || c == '\t';
    ensure!(value.chars().all(is_writable), unfit());
    // launchd starts its own ssh agent, at a new path after each login, and tells its jobs.
    let is_from_launchd = name == SSH_AGENT_VARIABLE && value.contains("com.apple.launchd");
    Ok((!value.is_empty() && !is_from_launchd).then_some(value))
}

/// Returns the paths in a variable as absolute ones, since the timer runs in another directory.
fn absolute_value(env: &Env, name: &str) -> Option<String> {
    let paths = agents::expand_variable(env, name);
    let texts: Option<Vec<_>> = paths.iter().map(|path| path.to_str()).collect();
    Some(texts?.join(":"))
}

/// Lists the variables that have another value in the installed timer than in `env`.
pub fn differing_variables(env: &Env) -> Vec<&str> {
    let Ok(job) = files::read_text_or_empty(&job_path(env)) else {
        return Vec::new();
    };
    if job.is_empty() {
        return Vec::new();
    }
    let is_different = |name: &&str| match value_for_timer(env, name) {
        Ok(Some(value)) => !job.contains(&assignment(name, &value)),
        Ok(None) => written_value(&job, name).is_some(),
        Err(_) => true,
    };
    let agent_variables = agents::all().iter().flat_map(|agent| agent.variables());
    let mut names = variable_names(env);
    names.extend(agent_variables.map(|name| -> &str { name }));
    names.sort_unstable();
    names.dedup();
    names.retain(is_different);
    // Each terminal can have an ssh agent of its own, and any that still runs will do.
    if written_value(&job, SSH_AGENT_VARIABLE).is_some_and(|socket| Path::new(socket).exists()) {
        names.retain(|name| *name != SSH_AGENT_VARIABLE);
    }
    names
}

/// Returns the text that sets a variable in this system's timer.
fn assignment(name: &str, value: &str) -> String {
    if cfg!(target_os = "macos") {
        plist_assignment(name, value)
    } else {
        systemd_assignment(name, value)
    }
}

/// Returns the value that the timer's file gives a variable, still escaped.
fn written_value<'a>(job: &'a str, name: &str) -> Option<&'a str> {
    let template = assignment(name, "{value}");
    let (before, after) = template.split_once("{value}")?;
    Some(job.split_once(before)?.1.split_once(after)?.0)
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
            // launchd keeps the variables of a job that is loaded already.
            if cfg!(target_os = "macos") {
                run_silently(&service_manager_command(
                    TimerAction::Uninstall,
                    &first_path,
                ));
            }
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
fn systemd_service(program: &str, variables: &[(&str, String)]) -> String {
    let environment: String = variables
        .iter()
        .map(|(name, value)| systemd_assignment(name, value))
        .collect();
    let program = systemd_quote(program);
    format!(
        "[Unit]\nDescription=Sync deja's history\n\n\
         [Service]\nType=oneshot\nNice=10\n{environment}ExecStart={program} sync --unattended\n"
    )
}

fn systemd_assignment(name: &str, value: &str) -> String {
    format!(
        "Environment={}\n",
        systemd_quote(&format!("{name}={value}"))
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
fn launchd_plist(program: &str, variables: &[(&str, String)]) -> String {
    let environment: String = variables
        .iter()
        .map(|(name, value)| plist_assignment(name, value))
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

fn plist_assignment(name: &str, value: &str) -> String {
    format!("<key>{name}</key>{}", plist_string(value))
}

fn plist_string(text: &str) -> String {
    let escaped = text
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    format!("<string>{escaped}</string>")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_with_special_characters_stays_one_argument() {
        let unit =
            super::systemd_service("/opt/100% \"mine\"/deja", &[("DEJA_HOME", "/a b".into())]);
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
