//! The token endpoint.

use serde_json::{Value, json};

use crate::{Call, State};

pub(crate) fn grant(state: &mut State, call: &Call) -> (u16, Value) {
    state.grant_requests += 1;
    let form = crate::form(&call.body);
    let has = |field: &str, value: &str| form.get(field).is_some_and(|given| given == value);
    if !(call
        .content_type
        .starts_with("application/x-www-form-urlencoded")
        && has("grant_type", "refresh_token")
        && has("client_id", "mcode-public")
        && has("scope", "agent.default")
        && has("audience", "agent-backend"))
    {
        return (400, json!({"error": "invalid_request"}));
    }
    if let Some(refusal) = &state.refuse_grants {
        return refusal.clone();
    }
    if !has("refresh_token", &state.refresh_token) {
        state.replays += 1;
        return (400, json!({"error": "invalid_grant"}));
    }
    let spent = state.refresh_token.clone();
    state.rotate();
    state.grants += 1;
    let mut reply = json!({
        "access_token": state.access_token,
        "refresh_token": state.refresh_token,
        "token_type": "Bearer",
        "expires_in": 3600,
        "scope": "agent.default",
    });
    let fields = reply.as_object_mut().unwrap();
    fields.extend(state.grant_fields.as_object().cloned().unwrap_or_default());
    fields.retain(|_, value| !value.is_null());
    if !fields.contains_key("refresh_token") {
        state.refresh_token = spent;
    }
    (200, reply)
}
