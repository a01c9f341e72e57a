//! MiniMax Code's credential record and the state file beside it. Both types keep the fields that
//! deja does not know.
//!
//! Neither type implements `Debug`, so that no message can contain a token.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::grant::{AUDIENCE, CLIENT_ID, SCOPE, TokenGrant};
use crate::minimax::clock::now_ms;
use crate::minimax::endpoints::Region;
use crate::minimax::lenient_json::lenient_integer;

/// The fields of a JSON object, in their original order.
type JsonObject = Map<String, Value>;

/// One sign-in's entry in `auth.json`, with its tokens and their expiry time.
#[derive(Clone, PartialEq)]
pub struct CredentialRecord(JsonObject);

/// The content of `auth-state.json`, which says whether the record is usable or being renewed.
#[derive(Clone)]
pub struct AuthState(JsonObject);

/// The values of `status` in `auth-state.json` that count as signed in. With any other value,
/// MiniMax Code does not use the record.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AuthPhase {
    Authenticated,
    Expired,
    Refreshing,
}

/// Returns a string field, unless it is missing or empty.
fn string_field<'a>(object: &'a JsonObject, field: &str) -> Option<&'a str> {
    object.get(field)?.as_str().filter(|text| !text.is_empty())
}

/// Returns the counter that rises with each token renewal, or 0 if it is missing or invalid.
fn generation_field(object: &JsonObject) -> u64 {
    let number = object.get("generation").and_then(lenient_integer);
    number.and_then(|n| n.try_into().ok()).unwrap_or(0)
}

impl CredentialRecord {
    /// Wraps a JSON object, or returns `None` if it has no access token.
    pub fn new(value: &Value) -> Option<Self> {
        let object = value.as_object()?;
        string_field(object, "accessToken").map(|_| Self(object.clone()))
    }

    pub fn to_json(&self) -> Value {
        self.0.clone().into()
    }

    pub fn access_token(&self) -> &str {
        string_field(&self.0, "accessToken").unwrap_or_default()
    }

    pub fn refresh_token(&self) -> Option<&str> {
        string_field(&self.0, "refreshToken")
    }

    /// Identifies the refresh token in deja's cache, which must not hold the token itself.
    pub fn refresh_token_hash(&self) -> blake3::Hash {
        blake3::hash(self.refresh_token().unwrap_or_default().as_bytes())
    }

    pub fn expires_at_ms(&self) -> i64 {
        self.0
            .get("expiresAtMs")
            .and_then(lenient_integer)
            .unwrap_or(0)
    }

    /// Returns the record's counter, which rises with each renewal.
    pub fn generation(&self) -> u64 {
        generation_field(&self.0)
    }

    /// Returns MiniMax Code's identifier for this login, which a renewal does not change.
    pub fn login_epoch(&self) -> Option<&str> {
        string_field(&self.0, "loginEpoch")
    }

    pub fn account_id(&self) -> Option<&str> {
        string_field(&self.0, "accountId").or_else(|| string_field(&self.0, "subject"))
    }

    /// Returns a copy of the record with the tokens of a renewal.
    pub fn with_grant(&self, grant: TokenGrant, generation: u64) -> Self {
        let mut record = self.0.clone();
        let mut set = |field: &str, value: Value| record.insert(field.to_owned(), value);
        set("accessToken", grant.access_token.into());
        if let Some(token) = grant.refresh_token {
            set("refreshToken", token.into());
        }
        if let Some(scopes) = grant.scopes {
            set("scopes", scopes.into());
        }
        set("expiresAtMs", (now_ms() + grant.lifetime_ms).into());
        set("generation", generation.into());
        Self(record)
    }
}

impl AuthState {
    pub fn new(object: JsonObject) -> Self {
        Self(object)
    }

    /// Builds the state for a release of MiniMax Code that keeps no state file.
    pub fn implied_by(record: &CredentialRecord, region: Region) -> Self {
        let mut state = Self(JsonObject::new());
        state.set([
            ("schemaVersion", 2.into()),
            ("storeKind", "file".into()),
            ("clientId", CLIENT_ID.into()),
            ("scopes", json!([SCOPE])),
            ("audience", AUDIENCE.into()),
            ("buildEnv", "prod".into()),
            ("region", region.id().into()),
        ]);
        state.to_authenticated(record)
    }

    pub fn to_json(&self) -> Value {
        self.0.clone().into()
    }

    pub fn status(&self) -> &str {
        string_field(&self.0, "status").unwrap_or("unknown")
    }

    /// Returns the status as a phase, or `None` if the record is not usable under it.
    pub fn phase(&self) -> Option<AuthPhase> {
        AuthPhase::deserialize(self.0.get("status")?).ok()
    }

    /// Returns whether MiniMax Code keeps the record in the system's keyring, where deja cannot
    /// read it.
    pub fn is_in_keyring(&self) -> bool {
        string_field(&self.0, "storeKind") == Some("os-keyring")
    }

    /// Returns the generation of the current record, or the one that a renewal has reserved.
    pub fn generation(&self) -> u64 {
        generation_field(&self.0)
    }

    /// Returns the id of the renewal that is under way, if there is one.
    pub fn renewal_id(&self) -> Option<&str> {
        let id = self.0.get("refresh")?.get("id")?.as_str();
        id.filter(|_| self.phase() == Some(AuthPhase::Refreshing))
    }

    /// Returns the id of the process that started the renewal, if the state names one.
    pub fn renewal_owner(&self) -> Option<u32> {
        let id = self.0.get("refresh")?.get("owner")?.get("pid")?;
        lenient_integer(id)?.try_into().ok()
    }

    /// Returns the state that marks a renewal as started. It reserves a generation before the
    /// refresh token is sent, so that nobody sends that token again.
    pub fn to_refreshing(&self, generation: u64, id: &str) -> Self {
        let owner = json!({"pid": std::process::id(), "startedAtMs": now_ms()});
        let mut state = self.with_status("refreshing");
        state.set([
            ("generation", generation.into()),
            ("refresh", json!({"id": id, "owner": owner})),
        ]);
        state
    }

    /// Returns the state that marks `record` as the current one.
    pub fn to_authenticated(&self, record: &CredentialRecord) -> Self {
        let mut state = self.with_status("authenticated");
        state.set([
            ("generation", record.generation().into()),
            ("expiresAtMs", record.expires_at_ms().into()),
        ]);
        state.set(
            record
                .0
                .get("scopes")
                .map(|scopes| ("scopes", scopes.clone())),
        );
        state
    }

    /// Returns the signed-out state.
    pub fn to_anonymous(&self) -> Self {
        let mut state = self.with_status("anonymous");
        state.0.shift_remove("expiresAtMs");
        state
    }

    /// Returns a copy with another status, and without the details of any renewal.
    pub fn with_status(&self, status: &str) -> Self {
        let mut state = self.clone();
        state.set([("status", status.into())]);
        state.0.shift_remove("refresh");
        state
    }

    fn set(&mut self, fields: impl IntoIterator<Item = (&'static str, Value)>) {
        let fields = fields.into_iter();
        self.0
            .extend(fields.map(|(name, value)| (name.to_owned(), value)));
    }
}
