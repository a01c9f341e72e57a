//! Checks that no text or tool call can break the rules that read a session.

use proptest::prelude::*;
use serde_json::json;

use super::Outline;
use super::turn_reader::TurnReader;
use crate::model::{Message, Role, ToolClass};

const TEXT: &str = "(no, |revert |instead of |Let me |I chose |option |1|\\. |\\?|折|。|İ|`|```|\n|\
    # |- |\\[x\\] |\\*\\*|/|plan:\n|    |Redis |test){0,24}";

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn any_session_has_an_outline(turns in prop::collection::vec([TEXT, TEXT, TEXT], 0..5)) {
        let read_turn = |(number, [prompt, step, reply]): (usize, &[String; 3])| {
            let mut reader = TurnReader::new(number, false, "/shop");
            reader.add(Message::new(Role::User, prompt, None));
            reader.add(Message {
                tool: Some("todo".to_owned()),
                class: Some(ToolClass::Command),
                args: Some(json!({"todos": step})),
                ..Message::new(Role::ToolCall, step, None)
            });
            reader.add(Message::new(Role::ToolOutput, reply, None));
            reader.add(Message::new(Role::Assistant, reply, None));
            reader.finish()
        };
        let outline = Outline { turns: (1..).zip(&turns).map(read_turn).collect() };
        let has_prompt = turns.iter().any(|[prompt, ..]| !prompt.trim().is_empty());
        prop_assert_eq!(outline.goal().is_some(), has_prompt);
        prop_assert!(outline.decisions().iter().all(|decision| !decision.text.contains('\n')));
        prop_assert!(outline.open_items().iter().all(|item| !item.text.contains('\n')));
        for turn in &outline.turns {
            prop_assert!(turn.outcome(40).len() <= 40);
            prop_assert!(turn.request.iter().all(|request| request.headline(40).len() <= 40));
        }
    }
}
