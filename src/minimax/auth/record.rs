//! A credential record and the state beside it. Both keep the fields that deja does not know.
//!
//! Neither type is `Debug`, so that no message can hold a token.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::grant::{AUDIENCE, CLIENT_ID, SCOPE, TokenGrant};
use crate::minimax::endpoints::Region;
use crate::minimax::{lenient_integer, now_ms};

type JsonObject = Map<String, Value>;

#[derive(Clone, PartialEq)]
pub struct CredentialRecord(JsonObject);

#[derive(Clone)]
pub struct AuthState(JsonObject);

/// The values of `status` under which the client uses a record.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AuthPhase {
    Authenticated,
    Expired,
    Refreshing,
}

fn string_field<'a>(object: &'a JsonObject, field: &str) -> Option<&'a str> {
    object.get(field)?.as_str().filter(|text| !text.is_empty())
}

fn generation_field(object: &JsonObject) -> u64 {
    let number = object.get("generation").and_then(lenient_integer);
    number.and_then(|n| n.try_into().ok()).unwrap_or(0)
}

impl CredentialRecord {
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

    pub fn expires_at_ms(&self) -> i64 {
        self.0
            .get("expiresAtMs")
            .and_then(lenient_integer)
            .unwrap_or(0)
    }

    pub fn generation(&self) -> u64 {
        generation_field(&self.0)
    }

    pub fn login_epoch(&self) -> Option<&str> {
        string_field(&self.0, "loginEpoch")
    }

    pub fn account_id(&self) -> Option<&str> {
        string_field(&self.0, "accountId").or_else(|| string_field(&self.0, "subject"))
    }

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

    /// For a release of the client that keeps no state file.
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

    pub fn phase(&self) -> Option<AuthPhase> {
        AuthPhase::deserialize(self.0.get("status")?).ok()
    }

    pub fn is_in_keyring(&self) -> bool {
        string_field(&self.0, "storeKind") == Some("os-keyring")
    }

    pub fn generation(&self) -> u64 {
        generation_field(&self.0)
    }

    /// The id of the renewal under way.
    pub fn renewal_id(&self) -> Option<&str> {
        let id = self.0.get("refresh")?.get("id")?.as_str();
        id.filter(|_| self.phase() == Some(AuthPhase::Refreshing))
    }

    /// Reserves a generation before the refresh token is sent, so nobody sends that token again.
    pub fn to_refreshing(&self, generation: u64, id: &str) -> Self {
        let owner = json!({"pid": std::process::id(), "startedAtMs": now_ms()});
        let mut state = self.with_status("refreshing");
        state.set([
            ("generation", generation.into()),
            ("refresh", json!({"id": id, "owner": owner})),
        ]);
        state
    }

    pub fn to_authenticated(&self, record: &CredentialRecord) -> Self {
        let mut state = self.with_status("authenticated");
        state.set([
            ("generation", record.generation().into()),
            ("expiresAtMs", record.expires_at_ms().into()),
        ]);
        state.set(record.0.get("scopes").map(|all| ("scopes", all.clone())));
        state
    }

    pub fn to_anonymous(&self) -> Self {
        let mut state = self.with_status("anonymous");
        state.0.shift_remove("expiresAtMs");
        state
    }

    pub fn with_status(&self, status: &str) -> Self {
        let mut state = self.clone();
        state.set([("status", status.into())]);
        state.0.shift_remove("refresh");
        state
    }

    fn set(&mut self, fields: impl IntoIterator<Item = (&'static str, Value)>) {
        let fields = fields.into_iter();
        self.0.extend(fields.map(|(k, v)| (k.to_owned(), v)));
    }
}
