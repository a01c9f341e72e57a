//! Tests the aider reader on edit formats that the recording does not contain.

use crate::support::Home;

#[test]
fn blame_finds_a_line_in_each_edit_format() {
    let line = "MAXIMUM_DEPTH_IN_FATHOMS = 40  # from the harbour chart";
    for reply in [
        format!("other.py\n```\nx = 1\n```\n\n**sea.py**\n```python\n{line}\n```"),
        format!("```diff\n--- a/sea.py\n+++ b/sea.py\n@@ ... @@\n-x = 1\n+{line}\n```"),
        format!("*** Begin Patch\n*** Add File: sea.py\n+{line}\n*** End Patch"),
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
