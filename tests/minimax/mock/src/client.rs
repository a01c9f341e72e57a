//! MiniMax Code's side: the files of a sign-in, and the rules by which it reads them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use base64::Engine;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{Mock, now_ms};

pub struct Client {
    pub folder: PathBuf,
    pub key: String,
}

impl Client {
    pub fn sign_in(mock: &Mock, data: &Path, region: &str) -> Self {
        let hash = Sha256::digest(format!("{}/auth\0mcode-public", data.display()));
        let account = base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(hash);
        let client = Self {
            folder: data.join(format!("auth/prod/{region}/mcode-public")),
            key: format!("com.minimax.mcode.oauth.prod.{region}\0{account}"),
        };
        let mut server = mock.state();
        server.rotate();
        let with = |own: Value| {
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
        let record = with(json!({
            "schemaVersion": 1,
            "accessToken": server.access_token,
            "refreshToken": server.refresh_token,
            "tokenType": "Bearer",
            "loginEpoch": format!("login-{}", server.pairs),
            "accountId": "lin",
        }));
        let state = with(json!({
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

    pub fn lock(&self) -> PathBuf {
        self.folder.join("auth.lock.lock")
    }

    /// `Null` if there is no such file.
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

    pub fn state(&self) -> Value {
        self.read("auth-state.json")
    }

    pub fn record(&self) -> Value {
        self.read("auth.json")["records"][&self.key].clone()
    }

    pub fn edit_record(&self, edit: impl FnOnce(&mut Value)) {
        self.edit("auth.json", |all| edit(&mut all["records"][&self.key]));
    }

    pub fn access_token(&self) -> String {
        self.record()["accessToken"].as_str().unwrap().to_owned()
    }

    /// Moves only the date on disk.
    pub fn expire_in(&self, seconds: i64) {
        self.edit_record(|record| record["expiresAtMs"] = (now_ms() + seconds * 1000).into());
    }

    /// The record that the client would use once it has the lock and has dealt with the marker of
    /// a dead process, or `None` if it would be signed out. Panics at what it would call corrupt.
    pub fn credential(&self) -> Option<Value> {
        self.validate();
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

    fn validate(&self) {
        let state = self.state();
        let shared = |of: &Value| {
            assert_eq!(of["clientId"], "mcode-public");
            assert_eq!(of["audience"], "agent-backend");
            assert!(of["generation"].is_u64(), "{of}");
            let scopes = of["scopes"].as_array().unwrap();
            assert!(scopes.contains(&"agent.default".into()));
        };
        shared(&state);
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
        for file in ["auth-state.json", "auth.json", "refresh/auth.json"] {
            let Ok(found) = self.folder.join(file).symlink_metadata() else {
                continue;
            };
            assert_eq!(found.permissions().mode() & 0o777, 0o600, "{file}");
            let all = self.read(file);
            for record in all["records"]
                .as_object()
                .into_iter()
                .flat_map(|r| r.values())
            {
                shared(record);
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
