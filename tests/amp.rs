//! Tests the Amp reader on records that its fixture does not contain.

use serde_json::json;

use crate::support::Home;

#[test]
fn tokens_in_both_a_reply_and_the_ledger_count_once() {
    let home = Home::new();
    let entry =
        |id: u32, input: u32| json!({"toMessageId": id, "model": "m", "tokens": {"input": input}});
    let thread = json!({
        "created": 1_762_000_000_000_u64,
        "usageLedger": {"events": [entry(1, 300), entry(2, 40)]},
        "messages": [
            {"role": "user", "messageId": 0, "content": "Oil the hinges"},
            {"role": "assistant", "messageId": 1, "content": "One.", "usage": {"inputTokens": 300}},
            {"role": "assistant", "messageId": 2, "content": "Both."},
        ],
    });
    home.write(".local/share/amp/threads/T-1.json", thread.to_string());
    home.ok("snapshot");
    assert_eq!(home.json("stats --json")["tokens"]["input"], 340);
}
