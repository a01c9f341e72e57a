//! Tests the built-in redaction rules. Fake secrets are assembled at run time, so that secret
//! scanners have nothing to flag in this file.

mod kept;
mod removed;

use std::borrow::Cow;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::Redactor;
use super::token_shapes::TOKEN_SHAPES;

const BASE62: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
const UPPER: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
const HEX: &str = "0123456789abcdef";

/// Returns `len` random-looking characters from `alphabet`, which are the same on every run.
fn pseudo_random(alphabet: &str, len: usize) -> String {
    let mut state = len as u64;
    let pick = |_| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(97);
        char::from(alphabet.as_bytes()[(state >> 33) as usize % alphabet.len()])
    };
    (0..len).map(pick).collect()
}

/// Returns `prefix` followed by `len` random-looking letters and digits.
fn fake_token(prefix: &str, len: usize) -> String {
    prefix.to_owned() + &pseudo_random(BASE62, len)
}

/// Returns a PEM header or footer. `edge` is `BEGIN` or `END`.
fn armor_line(edge: &str, label: &str) -> String {
    format!("-----{edge} {label}-----")
}

fn redact_as_text(text: &str) -> String {
    Redactor::new(true).redact_str(text).into_owned()
}

fn redact_as_json(text: &str) -> String {
    let redacted = Redactor::new(true).redact_json(text.as_bytes());
    String::from_utf8(redacted.bytes().to_vec()).unwrap()
}

/// Returns a line of JSON that has `text` as a string.
fn json_record(text: &str) -> String {
    json!({ "text": text }).to_string()
}

/// Returns a [`json_record`] as written by an encoder that escapes more than it must.
fn over_escaped_record(text: &str) -> String {
    let escaped = json_record(text).replace('/', r"\/");
    "=+<>&'".chars().fold(escaped, |escaped, c| {
        escaped.replace(c, &format!(r"\u{:04x}", c as u32))
    })
}

/// Checks the redaction of `text` as it is, in a JSON string, and in JSON within a JSON string.
#[track_caller]
fn assert_redacts_to(text: &str, expected: &str) {
    assert_eq!(redact_as_text(text), expected);
    assert_eq!(redact_as_text(expected), expected, "not idempotent");
    for encode in [json_record, over_escaped_record] {
        assert_eq!(redact_as_json(&encode(text)), encode(expected));
        assert_eq!(
            redact_as_json(&json_record(&encode(text))),
            json_record(&encode(expected))
        );
    }
}

/// Puts `secret` in place of the `§` in each template, and checks that a marker of this kind
/// replaces it.
#[track_caller]
fn assert_secret_is_redacted(templates: &[&str], secret: &str, kind: &str) {
    let marker = format!("[redacted:{kind}]");
    for template in templates {
        assert_redacts_to(
            &template.replace('§', secret),
            &template.replace('§', &marker),
        );
    }
}

#[test]
fn known_shapes_need_no_context() {
    let places = [
        "§",
        "use §.",
        "a\n§\nb",
        "\t§",
        "'§'",
        "密钥§。",
        "${X:-§}",
        "\x1b[32m§\x1b[0m",
        "?x=a%20§&y",
        "token: §",
    ];
    let jwt = [
        fake_token("eyJ", 33),
        fake_token("eyJ", 300),
        fake_token("", 43),
    ]
    .join(".");
    for (secret, kind) in [
        (format!("AKIA{}", pseudo_random(UPPER, 16)), "aws-key"),
        (
            format!("AGE-SECRET-KEY-1{}", pseudo_random(UPPER, 58)),
            "age-key",
        ),
        (format!("sk-{}", pseudo_random(HEX, 32)), "api-key"),
        (fake_token("sk-ant-api03-", 95), "anthropic-key"),
        (fake_token("sk-proj-", 400), "openai-key"),
        (fake_token("ghp_", 36), "github-token"),
        (
            fake_token("github_pat_", 22) + &fake_token("_", 59),
            "github-token",
        ),
        (fake_token("glpat-", 20), "gitlab-token"),
        (fake_token("AIza", 35), "google-key"),
        (fake_token("xoxb-1234-5678-", 24), "slack-token"),
        (fake_token("sk_live_", 24), "stripe-key"),
        (fake_token("SG.", 22) + &fake_token(".", 43), "sendgrid-key"),
        (jwt, "jwt"),
    ] {
        assert_secret_is_redacted(&places, &secret, kind);
    }
}

#[test]
fn every_prefix_is_found() {
    for shape in TOKEN_SHAPES {
        let secret = shape.prefix.to_owned() + &pseudo_random("ABCDEF2345", shape.min_body_len);
        let redacted = redact_as_text(&secret);
        assert!(
            redacted.starts_with('[') && redacted.ends_with(']'),
            "{redacted}"
        );
    }
}

#[test]
fn passwords_are_redacted_in_every_syntax() {
    let anywhere = [
        "DB_PASSWORD=§\nDB_HOST=localhost",
        "export PGPASSWORD='§'",
        "MYSQL_PWD=§ mysql",
        "db:\n  password: §\n  port: 5432",
        "    12→  password: §\n    13→  port: 1",
        "spring.datasource.password=§",
        "password = \"§\"",
        "{\"dbPassword\": \"§\", \"port\": 1}",
        "const PASSWORD: &str = \"§\";",
        "conf['passwd'] = '§'",
        "'pAsSwOrD' => '§',",
        "<password>§</password>",
        "login --password § --verbose",
        "login --password=§",
        "[\"login\", \"--password\", \"§\"]",
        "postgres://app:§@db:5432/main",
        "redis://:§@cache",
        "curl -s \\\n  -u admin:§ localhost",
        "curl --user 'admin:§' localhost",
        "mysql -u root -p§ main",
        "sshpass -p § ssh host",
        "Server=db;Password=§;Port=1",
    ];
    for password in ["hunter2", "swordfish", "p@ss#W0rd!x", "pässw0rt"] {
        assert_secret_is_redacted(&anywhere, password, "password");
    }
    assert_secret_is_redacted(
        &["passphrase: \"§\""],
        "correct horse battery staple",
        "password",
    );
    assert_secret_is_redacted(&["DB_PASS=§\n"], "a1&b2;c3(d4", "password");
    assert_secret_is_redacted(
        &["the password: § works", "[db]\npassword = §\n"],
        "hunter2",
        "password",
    );
}

#[test]
fn tokens_assigned_to_a_telling_name_are_redacted() {
    let templates = [
        "API_KEY=§",
        "STRIPE_KEY=§",
        "aws_secret_access_key = §",
        "client_secret: §",
        "SECRET_KEY_BASE=§",
        "API_TOKEN_PROD=§",
        "apiKey := \"§\"",
        "Client(api_key='§', retries=3)",
        "{\"refresh_token\":\"§\"}",
        "//registry/:_authToken=§",
        "curl -H 'X-Api-Key: §' localhost",
        "deploy --token=§ now",
        "deploy --token § now",
        "/hook?access_token=§&page=2",
        "**API key**: `§`",
    ];
    let base64 = fake_token("", 21) + &fake_token("/", 9) + &fake_token("+", 8) + "==";
    for secret in [fake_token("", 40), fake_token("", 700), base64] {
        assert_secret_is_redacted(&templates, &secret, "secret");
    }
    assert_secret_is_redacted(
        &["JWT_SECRET=§", "  JWT_SECRET: §"],
        "keep-this-quiet",
        "secret",
    );
    assert_secret_is_redacted(&templates[..14], &pseudo_random(HEX, 32), "secret");
}

#[test]
fn headers_and_webhook_paths_are_redacted() {
    let headers = [
        "Authorization: Bearer §\nAccept: */*",
        "curl -H \"authorization: token §\"",
        "{\"Authorization\": \"Basic §\"}",
        "Proxy-Authorization: §",
        "send Bearer §.",
    ];
    assert_secret_is_redacted(&headers, &fake_token("", 30), "authorization");
    let cookies = ["Cookie: §\r\nHost: a", "curl -H 'cookie: §' a"];
    assert_secret_is_redacted(&cookies, &fake_token("theme=dark; sid=", 300), "cookie");
    let path = fake_token("T012/B034/", 24);
    assert_secret_is_redacted(
        &["https://hooks.slack.com/services/§"],
        &path,
        "slack-webhook",
    );
    assert_secret_is_redacted(
        &["https://discord.com/api/webhooks/§"],
        &path,
        "discord-webhook",
    );
}

#[test]
fn private_keys_are_redacted_however_their_lines_are_joined() {
    let (full, short) = (fake_token("", 64), fake_token("", 10) + "==");
    for label in [
        "RSA PRIVATE KEY",
        "OPENSSH PRIVATE KEY",
        "PGP PRIVATE KEY BLOCK",
    ] {
        let (begin, end) = (armor_line("BEGIN", label), armor_line("END", label));
        for joint in [
            "\n",
            "\r\n",
            " ",
            r"\n",
            "\n    17→",
            "\n17\t",
            "\n+",
            "\" +\n\"",
        ] {
            let whole = [&*begin, &full, &full, &short, &end].join(joint);
            assert_secret_is_redacted(&["§", "key: §\nnext"], &whole, "private-key");
            let cut = [&*begin, &full, &full[..20]].join(joint);
            assert_secret_is_redacted(&["§", "§\n(output truncated)"], &cut, "private-key");
        }
        let encrypted = format!("{begin}\nProc-Type: 4,ENCRYPTED\n\n{full}\n{end}");
        assert_secret_is_redacted(&["§"], &encrypted, "private-key");
        let mention = format!("It starts with {begin} and ends with {end}.");
        assert_redacts_to(&mention, &mention);
    }
    let certificate = format!("{}\n{full}\n", armor_line("BEGIN", "CERTIFICATE"));
    assert_redacts_to(&certificate, &certificate);
}

#[test]
fn a_private_key_in_the_lines_of_a_patch_is_redacted() {
    let patch = |line: &str| {
        let [begin, end] = ["BEGIN", "END"].map(|edge| armor_line(edge, "PRIVATE KEY"));
        json!([&begin, line, line, &end].map(|line| format!("+{line}"))).to_string()
    };
    assert_eq!(
        redact_as_json(&patch(&fake_token("", 64))),
        patch("[redacted:private-key]")
    );
}

#[test]
fn harmless_text_stays() {
    let (hex, random) = (pseudo_random(HEX, 40), fake_token("", 43));
    for text in [
        &*format!("commit {hex}"),
        &format!("cache key: {hex}"),
        &format!("token_hash = \"{hex}\""),
        &format!("public_key = \"{random}\""),
        &format!("nextPageToken: {random}"),
        &format!("golang.org/x/oauth2 v0.1.0 h1:{random}="),
        &format!("github.com/a/token v1.2.3/go.mod h1:{random}="),
        &format!(
            "data:image/png;base64,{random}/{}+a",
            fake_token("AIza", 35)
        ),
        &format!("ghp_{}", "x".repeat(36)),
        "{\"key\":\"0b5e7c1a-93d2-4f6e-8a41-7c2d9e0f3b68\"}",
        "{\"input_tokens\":123,\"max_token\":40960000}",
        "token := getToken()",
        "token = config.auth.token",
        "let secret = base64Decode(input);",
        "password: string",
        "const ERROR_BAD_PASSWORD: u32 = 0x10ff;",
        "token: DEFAULT_TOKEN_V2",
        "scheme://[user[:password]@]host",
        "password: Option<String>,",
        "Password: cfg.Password,",
        "login(password=password)",
        "if password == \"\" {",
        "print(\"password: \" + name + \"!\")",
        "\"password\": \"Enter your password\"",
        "TOKEN=$GITHUB_TOKEN",
        "TOKEN=$(gh auth token)",
        "password: ${{ secrets.DB_PASSWORD }}",
        "API_KEY=your-api-key-here",
        "API_KEY=<key>",
        "PASSWORD=********",
        "PASSWORD=\nUSER=admin123",
        "PASSWORD_FILE=/run/secrets/db",
        "PWD=/home/me/src",
        "SORT_KEY=created_at",
        "Authorization: Bearer $TOKEN",
        "Bearer authentication is required",
        "the --password option and the --token flag",
        "--- PASS: TestLogin2 (0.01s)",
        "All tests pass: `make check`",
        "task-runner-with-a-very-long-name-2 sk-learn-and-some-other-tools",
        "postgres://user:${PASSWORD}@db ssh://git@host:22/a http://host:80?to=a@b",
        "docker run -u 1000:1000 -p 80:80 app",
        "mysql -u root -p main",
    ] {
        assert_redacts_to(text, text);
    }
}

#[test]
fn json_fields_and_argument_lists_are_redacted_by_name() {
    let document = |password: &str, secret: &str, bearer: &str| {
        json!({
            "password": password,
            "env": { "SERVICE_TOKEN": secret },
            "headers": { "Authorization": format!("Bearer {bearer}") },
            "token": 123_456_789_012_u64,
        })
    };
    let before = document("a\"b\\c1d", &fake_token("", 24), &fake_token("", 25));
    let after = document(
        "[redacted:password]",
        "[redacted:secret]",
        "[redacted:authorization]",
    );
    assert_eq!(redact_as_json(&before.to_string()), after.to_string());
    assert_eq!(redact_as_json(&format!("{before:#}")), format!("{after:#}"));
    let arguments = |secret: &str| json!(["--token", secret, "--password", "--help"]).to_string();
    assert_eq!(
        redact_as_json(&arguments(&fake_token("", 24))),
        arguments("[redacted:secret]")
    );
}

#[test]
fn opaque_fields_and_ids_stay_exact() {
    let blob = format!("{}/{}+a=", fake_token("", 50), fake_token("AIza", 35));
    let names = "signature thinkingSignature thoughtSignature encrypted_content encrypted data id \
        tool_use_id parentUuid";
    for name in names.split(' ') {
        let line = json!({ name: blob });
        for text in [line.to_string(), format!("{line:#}")] {
            assert_eq!(redact_as_json(&text), text);
        }
    }
    let nested = json_record(&json!({ "signature": blob }).to_string());
    assert_eq!(redact_as_json(&nested), nested);
    for name in ["data", "accessKeyId"] {
        let line = json!({ name: fake_token("ghp_", 36) }).to_string();
        assert!(redact_as_json(&line).contains("[redacted:github-token]"));
    }
}

#[test]
fn secrets_in_damaged_json_are_redacted() {
    let secret = fake_token("ghp_", 36);
    for template in [
        r#"{"text":"torn §"#,
        r#"{"text":"torn{"text":"a\n§"}"#,
        r#"{"text":"\ud83d§\udc00"}"#,
        r#"{"text":"\q \u12 §\"#,
        "not json: §",
    ] {
        let expected = template.replace('§', "[redacted:github-token]");
        assert_eq!(redact_as_json(&template.replace('§', &secret)), expected);
    }
    let invalid = [b"\"\xff", secret.as_bytes(), b"\xc3\""].concat();
    let redacted = Redactor::new(true).redact_json(&invalid);
    assert_eq!(redacted.bytes(), b"\"\xff[redacted:github-token]\xc3\"");
}

#[test]
fn escaped_letters_hide_nothing() {
    let line = format!(r#""\u0067h\u0070_{}""#, fake_token("", 36));
    assert_eq!(redact_as_json(&line), r#""[redacted:github-token]""#);
}

#[test]
fn nothing_is_copied_when_clean_or_disabled() {
    let (clean, secret) = (json_record("token := next()"), fake_token("ghp_", 36));
    assert!(matches!(
        Redactor::new(true).redact_str(&clean),
        Cow::Borrowed(_)
    ));
    assert!(matches!(
        Redactor::new(true).redact_json(clean.as_bytes()).bytes,
        Cow::Borrowed(_)
    ));
    assert!(matches!(
        Redactor::new(false).redact_str(&secret),
        Cow::Borrowed(_)
    ));
}

/// Generates text from the fragments that the rules react to.
fn trigger_heavy_text() -> impl Strategy<Value = String> {
    let fixed = "password|TOKEN|api_key|key|--token|Cookie|Authorization|Bearer |curl| -u |mysql | -p|\
        ://|@|=|=|:|: | |\n|\t|\"|\"|'|\\|\\n|\\u003d|/|,|.|-|<|>|]|{|é|→|😀|hunter2|a=b|\
        signature|;base64,|[redacted:secret]|\x1b[1m|密码|：|青山| is |**|ENV |name: |value: |\
        IDENTIFIED BY |:5432:|a:b:|@tcp(|(|│|sshpass|echo |\",\"|:AA|_pw";
    let mut pieces: Vec<String> = fixed.split('|').map(str::to_owned).collect();
    pieces.extend([
        "|".to_owned(),
        fake_token("", 44),
        fake_token("sk-", 30),
        fake_token("eyJ", 20),
        fake_token("", 270),
    ]);
    pieces.extend(["BEGIN", "END"].map(|edge| armor_line(edge, "PRIVATE KEY")));
    prop::collection::vec(prop::sample::select(pieces), 0..16).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn valid_json_stays_valid(name in trigger_heavy_text(), text in trigger_heavy_text()) {
        let value = json!({ name: [&text, &text], "password": &text, "cookie": json_record(&text) });
        for line in [value.to_string(), format!("{value:#}"), over_escaped_record(&text)] {
            let redacted = redact_as_json(&line);
            prop_assert!(serde_json::from_str::<Value>(&redacted).is_ok(), "{redacted}");
            prop_assert_eq!(redact_as_json(&redacted), redacted);
        }
    }

    #[test]
    fn redaction_is_idempotent(text in trigger_heavy_text()) {
        for redact in [redact_as_text, redact_as_json] {
            let once = redact(&text);
            prop_assert_eq!(redact(&once), once);
        }
    }

    #[test]
    fn text_is_cut_between_characters(text in trigger_heavy_text()) {
        prop_assert!(str::from_utf8(Redactor::new(true).redact_plain(text.as_bytes()).bytes()).is_ok());
    }

    #[test]
    fn json_lines_are_independent(lines in prop::collection::vec(trigger_heavy_text(), 0..4)) {
        let lines: String = lines.iter().map(|line| format!("{line}\n{}\n", json_record(line))).collect();
        let apart: String = lines.split_inclusive('\n').map(redact_as_json).collect();
        prop_assert_eq!(redact_as_json(&lines), apart);
    }

    #[test]
    fn a_planted_secret_is_gone(
        before in trigger_heavy_text(),
        lead in prop::sample::select(&["ghp_", "sk-ant-", "API_KEY=", "Bearer ", "password=\""][..]),
        after in trigger_heavy_text(),
    ) {
        let secret = fake_token("", 37);
        let text = format!("{before}\n{lead}{secret}\n{after}");
        prop_assert!(!redact_as_text(&text).contains(&secret));
        for line in [json_record(&text), over_escaped_record(&text), json_record(&json_record(&text))] {
            prop_assert!(!redact_as_json(&line).contains(&secret), "{line}");
        }
    }

    #[test]
    fn arbitrary_bytes_cause_no_panic(
        parts in prop::collection::vec((trigger_heavy_text(), any::<Vec<u8>>()), 0..3),
        cut in any::<prop::sample::Index>(),
    ) {
        let parts = parts.into_iter().flat_map(|(text, bytes)| [text.into_bytes(), bytes]);
        let bytes: Vec<u8> = parts.flatten().collect();
        let bytes = &bytes[..cut.index(bytes.len() + 1)];
        Redactor::new(true).redact_plain(bytes);
        Redactor::new(true).redact_json(bytes);
    }
}
