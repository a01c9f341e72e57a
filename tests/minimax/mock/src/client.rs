//! Plays MiniMax Code: writes the files of a sign-in, and reads them by MiniMax Code's rules.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use base64::Engine;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::server::Mock;
use crate::state::now_ms;

/// The files in which MiniMax Code keeps one sign-in.
pub struct Client {
    /// The folder of `auth.json`, which has the tokens, and `auth-state.json`, which has the
    /// status.
    pub folder: PathBuf,
    /// The key of this sign-in's record in `auth.json`.
    pub key: String,
}

impl Client {
    /// Gets new tokens from the mock, and writes them under `data`, MiniMax Code's data folder.
    pub fn sign_in(mock: &Mock, data: &Path, region: &str) -> Self {
        Self::sign_in_known_as(mock, data, &format!("{}/auth", data.display()), region)
    }

    /// Does the same for a MiniMax Code that knows the `auth` folder in `data` by another path, as
    /// one under Wine does.
    pub fn sign_in_known_as(mock: &Mock, data: &Path, auth_path: &str, region: &str) -> Self {
        let hash = Sha256::digest(format!("{auth_path}\0mcode-public"));
        let account = base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(hash);
        let client = Self {
            folder: data.join(format!("auth/prod/{region}/mcode-public")),
            key: format!("com.minimax.mcode.oauth.prod.{region}\0{account}"),
        };
        let mut server = mock.state();
        server.rotate_tokens();
        let with_common_fields = |own: Value| {
            let mut all = json!({
                "clientId": "mcode-public",
                "audience": "agent-backend",
                "scopes": ["agent.default"],
                "expiresAtMs": server.access_expires_ms,
                "generation": 4,
            });
            let fields = all.as_object_mut().unwrap();
            fields.extend(own.as_object().unwrap().clone());
            all
        };
        let record = with_common_fields(json!({
            "schemaVersion": 1,
            "accessToken": server.access_token,
            "refreshToken": server.refresh_token,
            "tokenType": "Bearer",
            "loginEpoch": format!("login-{}", server.pairs),
            "accountId": "lin",
        }));
        let state = with_common_fields(json!({
            "schemaVersion": 2,
            "status": "authenticated",
            "storeKind": "file",
            "buildEnv": "prod",
            "region": region,
        }));
        fs::create_dir_all(&client.folder).unwrap();
        let records = json!({"schemaVersion": 1, "records": {&client.key: record}});
        client.write("auth.json", &records);
        client.write("auth-state.json", &state);
        client
    }

    /// Returns the path of the lock, which is a folder.
    pub fn lock(&self) -> PathBuf {
        self.folder.join("auth.lock.lock")
    }

    /// Reads a JSON file of the sign-in, or returns `Null` if it does not exist.
    pub fn read(&self, file: &str) -> Value {
        let text = fs::read(self.folder.join(file));
        text.map_or(Value::Null, |text| serde_json::from_slice(&text).unwrap())
    }

    pub fn write(&self, file: &str, value: &Value) {
        let new = self.folder.join("new.tmp");
        fs::write(&new, format!("{value:#}\n")).unwrap();
        fs::set_permissions(&new, fs::Permissions::from_mode(0o600)).unwrap();
        fs::rename(new, self.folder.join(file)).unwrap();
    }

    pub fn edit(&self, file: &str, edit: impl FnOnce(&mut Value)) {
        let mut value = self.read(file);
        edit(&mut value);
        self.write(file, &value);
    }

    /// Returns the content of `auth-state.json`.
    pub fn state(&self) -> Value {
        self.read("auth-state.json")
    }

    /// Returns this sign-in's record in `auth.json`.
    pub fn record(&self) -> Value {
        self.read("auth.json")["records"][&self.key].clone()
    }

    pub fn edit_record(&self, edit: impl FnOnce(&mut Value)) {
        self.edit("auth.json", |all| edit(&mut all["records"][&self.key]));
    }

    pub fn access_token(&self) -> String {
        self.record()["accessToken"].as_str().unwrap().to_owned()
    }

    /// Changes the token's expiry in the file only. The mock keeps its own.
    pub fn expire_in(&self, seconds: i64) {
        self.edit_record(|record| record["expiresAtMs"] = (now_ms() + seconds * 1000).into());
    }

    /// Returns the record that MiniMax Code would use after taking the lock and recovering from any
    /// interrupted renewal, or `None` if it would be signed out. Panics on files that it would
    /// reject as corrupt.
    pub fn credential(&self) -> Option<Value> {
        self.assert_valid_state();
        self.assert_valid_files();
        let state = self.state();
        let is_current = |record: &Value| record["generation"] == state["generation"];
        let journaled = state["refresh"]["id"].as_str().map(|id| {
            let service = self.key.split('\0').next().unwrap();
            self.read("refresh/auth.json")["records"][format!("{service}\0{id}")].clone()
        });
        let status = state["status"].as_str().unwrap();
        let is_usable = matches!(status, "authenticated" | "expired" | "refreshing");
        let mut records = [self.record()].into_iter().chain(journaled);
        records.find(is_current).filter(|_| is_usable)
    }

    /// Asserts that `auth-state.json` is well formed and holds no token.
    fn assert_valid_state(&self) {
        let state = self.state();

        assert_common_fields(&state);
        assert_eq!(state["schemaVersion"], 2);
        assert_eq!(state["storeKind"], "file");
        assert_eq!(state["buildEnv"].is_null(), state["region"].is_null());
        assert!(!state.to_string().to_lowercase().contains("token"));
        if let Some(marker) = state.get("refresh") {
            assert_eq!(state["status"], "refreshing");
            assert!(marker["id"].is_string());
            let owner = ["pid", "startedAtMs"].map(|field| marker["owner"][field].as_u64());
            assert!(owner.iter().all(|number| *number > Some(0)));
        }
    }

    /// Asserts that each file is private, and that its records are well formed.
    fn assert_valid_files(&self) {
        for file in ["auth-state.json", "auth.json", "refresh/auth.json"] {
            let Ok(metadata) = self.folder.join(file).symlink_metadata() else {
                continue;
            };
            assert_eq!(metadata.permissions().mode() & 0o777, 0o600, "{file}");
            let all = self.read(file);
            for record in all["records"]
                .as_object()
                .into_iter()
                .flat_map(|r| r.values())
            {
                assert_common_fields(record);
                assert!(all["schemaVersion"] == 1 && record["schemaVersion"] == 1);
                assert_eq!(record["tokenType"], "Bearer");
                assert!(record["expiresAtMs"].is_i64());
                for field in ["accessToken", "refreshToken"] {
                    assert!(record[field].as_str().is_some_and(|t| !t.is_empty()));
                }
                for field in ["loginEpoch", "subject", "accountId"] {
                    assert!(record.get(field).is_none_or(Value::is_string));
                }
            }
        }
    }
}

/// Asserts the fields that the state file and every record have in common.
fn assert_common_fields(value: &Value) {
    assert_eq!(value["clientId"], "mcode-public");
    assert_eq!(value["audience"], "agent-backend");
    assert!(value["generation"].is_u64(), "{value}");
    let scopes = value["scopes"].as_array().unwrap();
    assert!(scopes.contains(&"agent.default".into()));
}
