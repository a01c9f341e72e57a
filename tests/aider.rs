//! Tests the aider reader on edit formats that the recording does not contain.

use crate::support::Home;

#[test]
fn blame_finds_a_line_in_each_edit_format() {
    let line = "MAXIMUM_DEPTH_IN_FATHOMS = 40  # from the harbour chart";
    let first = "<<<<<<< SEARCH\nx = 1\n=======\nx = 2\n>>>>>>> REPLACE";
    for reply in [
        format!("other.py\n```\nx = 1\n```\n\n**sea.py**\n```python\n{line}\n```"),
        format!("```diff\n--- a/sea.py\n+++ b/sea.py\n@@ ... @@\n-x = 1\n+{line}\n```"),
        format!("*** Begin Patch\n*** Add File: sea.py\n+{line}\n*** End Patch"),
        format!("sea.py\n```\n<<<<<< SEARCH\nx = 1\n======\n{line}\n>>>>>> REPLACE\n```"),
        format!("```\nsea.py\n<<<<<<< ORIGINAL\nx = 1\n=======\n{line}\n>>>>>>> UPDATED\n```"),
        format!(
            "sea.py\n```\n{first}\n```\n\nAnd the limit:\n```\n<<<<<<< SEARCH\n=======\n{line}\n>>>>>>> REPLACE\n```"
        ),
    ] {
        let mut home = Home::new();
        home.mkdir(".aider");
        home.write("boat/sea.py", format!("{line}\n"));
        let start = "# aider chat started at 2025-05-01 09:00:00\n\n#### Limit the depth  ";
        home.write(
            "boat/.aider.chat.history.md",
            format!("{start}\n\n{reply}\n\n> Applied edit to sea.py  \n"),
        );
        home.cd("boat");
        home.ok("snapshot");
        home.ok("blame sea.py:1").has("Limit the depth");
    }
}

#[test]
fn a_log_without_its_heading_is_read_and_a_confirmation_is_no_prompt() {
    let home = Home::new();
    home.write(
        ".aider.chat.history.md",
        "#### Sound the channel  \n\nIt is deep.\n\n\
         #### Add file to the chat? (Y)es/(N)o/(A)ll/(S)kip all [Yes]: all  \n",
    );
    home.ok("snapshot");
    assert_eq!(
        home.dialogue(&home.ids()[0]),
        "1 user: Sound the channel\n1 assistant: It is deep.\n"
    );
}
