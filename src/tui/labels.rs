//! The browser's actions on labels: starring a session and naming it.

use super::command::PendingCommand;
use super::menu::{Menu, MenuAction, MenuField};
use crate::history::History;
use crate::index::SessionRow;

/// Returns the command that gives a session a star, or takes its star away.
pub fn toggle_star_command(history: &History, row: &SessionRow) -> PendingCommand {
    let (command, outcome) = match row.labels.is_starred {
        true => ("unstar", "Unstarred"),
        false => ("star", "Starred"),
    };
    PendingCommand {
        success_message: Some(format!("{outcome} {}", history.short_id(row))),
        ..PendingCommand::new(&[command, &row.key.to_string()])
    }
}

/// Asks for a session's new name. A session that has one can also keep it or lose it.
pub fn rename_menu(history: &History, row: &SessionRow) -> Menu {
    let (key, id) = (row.key.to_string(), history.short_id(row));
    let mut items = Vec::new();
    if let Some(name) = &row.labels.name {
        let remove = PendingCommand {
            success_message: Some(format!("Removed the name of {id}")),
            ..PendingCommand::new(&["name", &key, "--remove"])
        };
        items.push((format!("Keep {name}"), MenuAction::Close));
        items.push(("Remove the name".to_owned(), MenuAction::Run(remove)));
    }
    let paragraphs = [row.title.as_str(), "", "Type a new name for this session."];
    let mut menu = Menu::new("Name", &paragraphs, items);
    menu.field = Some(MenuField::new(move |name| {
        Ok(MenuAction::Run(PendingCommand {
            success_message: Some(format!("Named {id}")),
            ..PendingCommand::new(&["name", &key, "--", name])
        }))
    }));
    menu
}
