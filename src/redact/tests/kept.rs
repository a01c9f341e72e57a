//! Tests text that resembles a secret and must stay, since a replacement cannot be undone.

use super::{json_record, redact_as_json, redact_as_text};

/// Checks each text as it is, as JSON and in a JSON string, and lists all that are changed.
#[track_caller]
fn assert_all_kept(texts: &[&str]) {
    let is_kept = |text: &str| {
        redact_as_text(text) == text
            && [text.to_owned(), json_record(text)]
                .iter()
                .all(|json| redact_as_json(json) == *json)
    };
    let changed = texts.iter().filter(|text| !is_kept(text));
    let failures: Vec<_> = changed
        .map(|text| format!("{text:?} gave {:?}", redact_as_text(text)))
        .collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn labels_and_messages_stay() {
    assert_all_kept(&[
        r#"{"password": "Kennwort", "newPassword": "Neues Passwort"}"#,
        r#"{"password": "Mot de passe", "oldPassword": "ancien mot de passe"}"#,
        r#"{"password": "Contraseña", "confirmPassword": "Confirmar"}"#,
        r#"{"password": "Пароль", "wrongPassword": "Попробуйте ещё раз"}"#,
        r#"{"password": "请输入密码", "forgotPassword": "找回账号"}"#,
        r#"{"password": "パスワード"}"#,
        r#"{"password": "비밀번호"}"#,
        r#"{"password": "Slaptažodis"}"#,
        r#"{"password": "Password:"}"#,
        r#"{"password": "muss mindestens 8 Zeichen haben"}"#,
        r#"{"password": "too short (minimum 12)"}"#,
        r#"{"password": "长度至少8个字符"}"#,
        r#"{"weakPassword": "add 2 more symbols", "showPassword": "Show"}"#,
        "'password' => 'required|min:8',",
        "password: Wachtwoord",
        "<string name=\"password\">Senha</string>",
        "密码：不能为空",
        "密码：保存在环境变量中",
        "密码使用SHA256加密",
        "пароль: обязательно",
        "Passwort: erforderlich",
        "senha: string;",
        "DB_PASSWORD=你的密码",
        "enclave: nitro2024",
    ]);
}

#[test]
fn options_of_other_commands_stay() {
    assert_all_kept(&[
        "find /srv/mysql -perm 600",
        "find mysql -prune",
        "cp -r mysql -pr backup",
        "docker run --network mysql -p8080:80 app",
        "docker run -d mongo -p 27017:27017",
        "docker compose -f mysql -pshop up",
        "docker run -p 5000:5000 login",
        "ssh mysql -p2222",
        "mysql -h db -P3306 -p main",
        "mysql -e 'select 1' && mkdir -pv build",
        "mysql main | grep -pattern",
        "redis-cli -p 6379 ping",
        "sshpass -e ssh -p 2222 host",
        "sshpass -f secret.txt scp -p file.txt host:",
        "curl -s a.example; docker run -u app:staff img",
        "curl -u \"$USER:$TOKEN\" a.example",
        "unzip -p a.zip README",
        "openssl req -key server.key -passin env:KEY_PASS",
        "openssl rsa -passin pass:$KEY_PASS",
        "ssh-keygen -N '' -f id",
        "htpasswd -c users sam",
        "htpasswd -b users sam <password>",
        "echo \"$TOKEN\" | docker login --password-stdin",
        "echo done | sudo tee log",
        "net user sam /delete",
        "az webapp create -p basic-plan",
        "docker login -p exposes it to other users",
        "main.go:5432:case:default:return",
        "ssh -L 127.0.0.1:5432:db:5432 host",
        "proxy_pass backend1;",
    ]);
}

#[test]
fn names_of_secrets_stay() {
    assert_all_kept(&[
        "imagePullSecret: registry-login",
        "tlsSecret: shop-tls-2031",
        "passwordSecret: \"redis-v2\"",
        "secret: db-credentials",
        "secretKey: postgres-password",
        "existingSecretPasswordKey: admin-password",
        "TLS_SECRET=wildcard-example",
        "CREDENTIALS=keys/ci-2031.json",
        "SSH_PRIVATE_KEY=id_ed25519",
        "API_TOKEN=token.txt",
        "DB_SECRET=prod/orders/db",
        "AWS_SECRET=orders-db-secret",
        "DB_PASSWORD=arn:aws:secretsmanager:eu-west-1:123456789012:secret:db",
        "password: vault:kv/db#password",
        "docker build --secret id=npm,src=.npmrc .",
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      name: db1-login\n      key: password\n- name: HOST\n  value: db1host",
        "{\"name\": \"DB_PASSWORD\", \"valueFrom\": \"x\"}, {\"name\": \"A\", \"value\": \"shop2031\"}",
        "POSTHOG_API_KEY=phc_test_key",
    ]);
}

#[test]
fn constants_that_spell_their_name_stay() {
    assert_all_kept(&[
        "changePassword: 'change-password',",
        "newPassword: \"new-password\"",
        "const UPDATE_PASSWORD = 'user/updatePassword';",
        "CHANGE_PASSWORD = '[Auth] Change Password'",
        "RESET_PASSWORD=\"reset_password\"",
        "DB_PASSWORD = \"spring.datasource.password\"",
        "ACCESS_TOKEN=\"access_token\"",
        "OAUTH2_TOKEN = 'oauth2_token'",
        "SET_TOKEN_2FA = 'auth/SET_TOKEN_2FA'",
        "clientSecret: client-secret",
        "userPassword = \"userPassword\"",
    ]);
}

#[test]
fn types_and_variables_stay() {
    assert_all_kept(&[
        "def login(password: Utf8Bytes) -> None:",
        "class User:\n    password: Pbkdf2Sha256Hash\n",
        "interface A {\n  password: Uint8Array;\n  token: OAuth2AccessToken;\n}",
        "    secret: Ed25519SecretKey\n",
        "fn f(password: &Base64Url, n: u8)",
        "fn f(password: Fixed32Bytes)",
        "type User struct {\n\tPassword Argon2idHash\n}",
        "password VARCHAR2(64) NOT NULL,",
        "login(user=user, password=password2)",
        "{ password: newPass1, user }",
        "fn password(&self) -> Option<&str> {",
        "pw = pw[:-1]",
        "if not password:\n    retry2\n",
        "fields = (\"password\", \"email\")",
    ]);
}

#[test]
fn prose_stays() {
    assert_all_kept(&[
        "Pass --password interactively, never in scripts.",
        "The --password parameter (see above) is optional.",
        "Use --password instead",
        "The --password value is read once.",
        "  --password PASSWORD   the password",
        "Both unit tests pass: `cart2`, `checkout3`",
        "Second pass: optimize2",
        "The password is required.",
        "The password is stored in `config2.yml`.",
        "The password is base64-encoded, and the token is OAuth2.",
        "The password is `hashed` with Argon2id.",
        "The password is 12-character at least.",
        "The password is `DB_PASSWORD`.",
        "The password field is `input2`.",
        "The password for that is in PROJ-1234.",
        "Send the password to sam2@example.com.",
        "We moved the password to vault2.",
        "Fix password reset in v2.10.3",
        "My machine login and password are different.",
        "Rows are identified by 'uuid' here.",
        "Set DB_PASSWORD first",
        "The key is 3f786850e387550fdab836ed7e6dc881de23001b.",
        "- **Password:** unchanged\n- **Token:** expires in 24h",
        "**Password:** at least 8 characters",
        "| Field | Type |\n|---|---|\n| password | `string` |\n| token | varchar(255) |",
        "| Name | Password |\n|---|---|\n| sam | (none) |\n| kim | required |",
        "| `--password` | The password, 8 characters or more |",
        "echo -e \"\\033[1mPassword:\\033[0m $PASSWORD\"",
    ]);
}

#[test]
fn settings_stay() {
    assert_all_kept(&[
        "auth: \"oauth2-proxy\"",
        "AUTH=kerberos",
        "DEFAULT_AUTH=caching_sha2_password",
        "{\"auth\": \"AWS4-HMAC-SHA256\"}",
        "smtp_auth = \"cram-md5\"",
        "  auth: client-certificate\n",
        "CREDENTIALS=anonymous",
        "USE_PASSWORD=sometimes",
        "PASSWORD=disabled",
        "password: bcrypt",
        "borderToken: \"slate-200-light\"",
        "token: \"color.primary.500\"",
        "bgToken: '#1a2b3c4d'",
        "spaceToken = \"var(--spacing-2xl)\"",
        "COLOR_TOKEN=brand-blue-600",
    ]);
}
