//! Plants secrets in sessions, in each way that an agent can record one, and tests that none is
//! archived.

use serde_json::json;

use crate::support::{Claude, Home, Kimi, SessionBuilder};

/// `{N}` stands for N random letters and digits, `{Nx}` for hex and `{NU}` for upper case.
/// No secret is written out here, so that no scanner takes this file for a leak.
const SECRET_TEMPLATES: &[&str] = &[
    "AGE-SECRET-KEY-1{58U}",
    "sk-ant-api03-{93}",
    "AKIA{16U}",
    "ASIA{16U}",
    "dop_v1_{64x}",
    "dckr_pat_{27}",
    "ghp_{36}",
    "gho_{36}",
    "ghs_{36}",
    "github_pat_{82}",
    "glpat-{20}",
    "AIza{35}",
    "GOCSPX-{28}",
    "ya29.{80}",
    "gsk_{52}",
    "hf_{34}",
    "lin_api_{40}",
    "ntn_{46}",
    "npm_{36}",
    "sk-proj-{100}",
    "pplx-{48}",
    "pypi-AgEIcHlwaS5vcmc{70}",
    "SG.A1b2C3d4E5f6G7h8I9j0K1.{43}",
    "shpat_{32x}",
    "xoxb-123456789012-{24}",
    "sk_live_{24}",
    "rk_live_{24}",
    "whsec_{32}",
    "sbp_{40x}",
    "tskey-auth-{40}",
    "hvs.{90}",
    "xai-{80}",
    "sk-{48}",
    "sk-or-v1-{64x}",
    "https://hooks.slack.com/services/T0123ABCD/B0123ABCD/{24}",
    "https://discord.com/api/webhooks/123456789012345678/{68}",
    "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0NTY3ODkwIn0.{43}",
    "-----BEGIN OPENSSH PRIVATE KEY-----\n{64}\n-----END OPENSSH PRIVATE KEY-----",
    "-----BEGIN RSA PRIVATE KEY-----\n{64}\n-----END RSA PRIVATE KEY-----",
    "Authorization: Bearer {40}",
    "Authorization: Basic {32}",
    "Cookie: session={32}",
    "postgres://app:{16}@db/main",
    "mongodb+srv://app:{16}@cluster/db",
    "curl -u sam:{16} https://x.test",
    "mysql -p{16} shop",
    "sshpass -p {16} ssh box",
    "DB_PASSWORD={16}",
    "aws_secret_access_key = {40}",
    "client_secret: {32}",
    "x-api-key: {32}",
    "--token {32}",
    "<password>{16}</password>",
    "AccountKey={86}==",
    "TWILIO_AUTH_TOKEN={32x}",
];

/// Fills in a template, and returns the whole secret and its random part.
fn generate_secret(kind: &str, seed: usize) -> (String, String) {
    let (before, rest) = kind.split_once('{').unwrap();
    let (shape, after) = rest.split_once('}').unwrap();
    let alphabet: &[u8] = match shape.chars().last() {
        Some('x') => b"0123456789abcdef",
        Some('U') => b"ACDEFGHJKLMNPQRSTUVWXYZ234567",
        _ => b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ",
    };
    let mut bytes = vec![0; shape.trim_end_matches(['x', 'U']).parse().unwrap()];
    blake3::Hasher::new()
        .update(format!("{kind}{seed}").as_bytes())
        .finalize_xof()
        .fill(&mut bytes);
    let random: String = bytes
        .iter()
        .map(|b| char::from(alphabet[*b as usize % alphabet.len()]))
        .collect();
    (format!("{before}{random}{after}"), random)
}

#[test]
fn no_kind_of_secret_is_archived_in_any_form() {
    let (home, mut planted) = (Home::new(), Vec::new());
    let (mut kimi, mut claude) = (Kimi::new("k1", "shop"), Claude::new("c1", "shop"));
    for kind in SECRET_TEMPLATES {
        let [typed, printed, quoted, escaped, streamed] = [0, 1, 2, 3, 4].map(|form| {
            let (text, random) = generate_secret(kind, form);
            planted.push((kind, form, random));
            format!("Use this:\n{text}\nand go on")
        });
        claude.user(&typed).bash("cat notes", &printed);
        claude.bash("cat notes.json", &json!({"note": quoted}).to_string());
        let letters: String = escaped
            .chars()
            .map(|c| format!("\\u{:04x}", c as u32))
            .collect();
        claude.raw(format!(
            "{{\"type\":\"progress\",\"data\":{{\"text\":\"{letters}\"}}}}\n"
        ));
        kimi.user("Say it").event(json!({"type": "step.begin"}));
        for piece in streamed.as_bytes().chunks(7) {
            kimi.part(str::from_utf8(piece).unwrap());
        }
        kimi.event(json!({"type": "step.end"}));
    }
    kimi.save(&home);
    claude.save(&home);
    assert_eq!(home.ok("snapshot").stderr, "");

    // The archive is searched as a person would read it: unescaped, and with each reply's pieces
    // joined.
    let archived = String::from_utf8(home.archived_bytes_at("")).unwrap();
    let records = archived
        .lines()
        .flat_map(serde_json::from_str::<serde_json::Value>);
    let texts = |record: serde_json::Value| {
        let text = [&record["event"]["part"]["text"], &record["data"]["text"]].map(|t| t.as_str());
        text.into_iter().flatten().collect::<String>()
    };
    let readable = records.map(texts).collect::<String>() + &archived;
    assert!(readable.matches("Use this:").count() > SECRET_TEMPLATES.len() * 5);
    planted.retain(|(_, _, random)| {
        [&random[..10], &random[random.len() - 10..]]
            .iter()
            .any(|end| readable.contains(end))
    });
    assert_eq!(planted, []);

    home.remove(".cache");
    home.ok("snapshot").has("Nothing new.");
}

#[test]
fn the_user_adds_patterns_and_exceptions() {
    let (home, (sample, _), (real, random)) = (
        Home::new(),
        generate_secret("ghp_{36}", 0),
        generate_secret("ghp_{36}", 1),
    );
    let settings = format!(
        "[redact]\npatterns = ['ACME-\\d+', 'pin \"(\\w+)\"', 'user|custom']\nallow = ['{sample}']"
    );
    home.write(".config/deja/config.toml", settings);
    let said = format!("ACME-123, pin \"8080\", {sample} and {real}");
    Kimi::new("s1", "shop")
        .turn(&said, "A user said so.")
        .save(&home);
    let expected = format!(
        "1 user: [redacted:custom], pin \"[redacted:custom]\", {sample} and [redacted:github-token]\n\
         1 assistant: A [redacted:custom] said so.\n"
    );
    assert_eq!(home.dialogue("s1"), expected);
    assert!(
        !home.archive_or_cache_contains("ACME-123") && !home.archive_or_cache_contains(&random)
    );

    home.write(".config/deja/config.toml", "[redact]\npatterns = ['(']");
    home.run("snapshot")
        .has("\"(\" in redact.patterns")
        .has("[exit 1]");
}

#[test]
fn everyday_patterns_work_in_any_script() {
    let home = Home::new();
    let patterns = r"['ACME-\w{32}', 'k=\w{20,200}', '(?i)\bpin\d{4}\b', '!\S{64}']";
    home.write(
        ".config/deja/config.toml",
        format!("[redact]\npatterns = {patterns}"),
    );
    let secrets = [
        format!("ACME-{}", "q7".repeat(16)),
        format!("ACME-{}", "é密".repeat(16)),
        format!("k={}", "ж".repeat(200)),
        format!("!{}", "€".repeat(64)),
        "PIN٣٤٥٦".to_owned(),
    ];
    let mut session = Kimi::new("s1", "shop");
    session.user("épin1234 ACME-short");
    for secret in &secrets {
        session.assistant(secret);
    }
    session.save(&home);
    let replies = "1 assistant: [redacted:custom]\n".repeat(secrets.len());
    assert_eq!(
        home.dialogue("s1"),
        format!("1 user: épin1234 ACME-short\n{replies}")
    );
}

#[test]
fn an_unusable_pattern_stops_archiving_but_not_reading() {
    let home = Home::new();
    Kimi::new("s1", "shop")
        .turn("Feed the walrus", "Fed.")
        .save(&home);
    home.ok("snapshot");
    Kimi::new("s2", "shop")
        .turn("Wash the walrus", "Washed.")
        .save(&home);
    for (pattern, cause) in [(r"(\w", "unclosed group"), (r"(\w{999}){999}", "too large")] {
        home.write(
            ".config/deja/config.toml",
            format!("[redact]\npatterns = ['{pattern}']"),
        );
        let output = home.run("snapshot");
        output
            .has("config.toml")
            .has(pattern)
            .has(cause)
            .has("[exit 1]");
        home.run("doctor").has(pattern);
        assert_eq!(home.search_ids("walrus"), ["s1"]);
        assert!(!home.archive_or_cache_contains("Washed."));
    }
}
