//! The OAuth token endpoint, which exchanges a refresh token for new tokens.

use serde_json::json;

use crate::request::{JsonResponse, ParsedRequest, parse_form};
use crate::state::State;

/// Answers a request for new tokens. Each refresh token works only once.
pub(crate) fn grant(state: &mut State, request: &ParsedRequest) -> JsonResponse {
    state.grant_requests += 1;
    let form = parse_form(&request.body);
    let has = |field: &str, value: &str| form.get(field).is_some_and(|given| given == value);
    if !(request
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
    let old_refresh_token = state.refresh_token.clone();
    state.rotate_tokens();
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
    // A response without a new refresh token means that the old one stays valid.
    if !fields.contains_key("refresh_token") {
        state.refresh_token = old_refresh_token;
    }
    (200, reply)
}
