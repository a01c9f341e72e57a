//! Tests the places where a secret must be found. In each template, `§` stands for the secret.

use serde_json::json;

use super::{
    HEX, assert_redacts_to, fake_token, json_record, pseudo_random, redact_as_json, redact_as_text,
};

/// Passwords that are unlike any word.
const CHOSEN: [&str; 4] = [
    "Heron58lamp",
    "tr0ub4dor",
    "Zinc#Harbor",
    "Copper-Moth-2031",
];

/// Checks each template with each secret, and lists all that fail.
#[track_caller]
fn assert_all_redacted(templates: &[&str], secrets: &[&str], kind: &str) {
    let mut failures = Vec::new();
    for template in templates {
        let expected = template.replace('§', &format!("[redacted:{kind}]"));
        for secret in secrets {
            let text = template.replace('§', secret);
            let is_redacted = redact_as_text(&text) == expected
                && redact_as_text(&expected) == expected
                && [json_record, ascii_record]
                    .iter()
                    .all(|encode| redact_as_json(&encode(&text)) == encode(&expected));
            if !is_redacted {
                failures.push(format!("{text:?} gave {:?}", redact_as_text(&text)));
                break;
            }
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

/// Returns a [`json_record`] as Python writes it, with everything outside ASCII escaped.
fn ascii_record(text: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json_record(text).encode_utf16().map(escape).collect()
}

#[test]
fn colour_codes_hide_nothing_wherever_they_are() {
    let token = fake_token("ghp_", 36);
    for (text, secret) in [
        (format!("use {token} now"), &token[4..]),
        ("DB_PASSWORD=Heron58lamp\n".to_owned(), "Heron58lamp"),
        ("{\"password\": \"Heron58lamp\"}".to_owned(), "Heron58lamp"),
        ("mysql -pHeron58lamp db".to_owned(), "Heron58lamp"),
    ] {
        for code in [
            "\x1b[01;31m\x1b[K",
            "\x1b[38;5;208m",
            "\x1b(B\x1b[m",
            r"\x1b[0m",
            "^[[1m",
        ] {
            for position in 0..text.len() {
                let coloured = [&text[..position], code, &text[position..]].concat();
                let in_json = redact_as_json(&json_record(&json_record(&coloured)));
                for redacted in [redact_as_text(&coloured), in_json] {
                    let (head, tail) = (&secret[..5], &secret[secret.len() - 5..]);
                    assert!(
                        !redacted.contains(head) && !redacted.contains(tail),
                        "{redacted:?}"
                    );
                }
            }
        }
    }
    assert_redacts_to(
        "\x1b[36mpassword\x1b[0m: \x1b[32mHeron58lamp\x1b[0m",
        "\x1b[36mpassword\x1b[0m: \x1b[32m[redacted:password]\x1b[0m",
    );
}

#[test]
fn passwords_may_be_in_any_alphabet() {
    let templates = [
        "password: §",
        "DB_PASSWORD=§\nDB_HOST=db",
        "password = \"§\"",
        "{\"password\": \"§\"}",
        "postgres://app:§@db/main",
        "mysql -u app -p§ main",
        "login --password §",
    ];
    let passwords = [
        "ТихаяРека",
        "тихаярека",
        "明月清风",
        "明月2031清风",
        "さくらんぼ",
        "바다하늘77",
        "ΜπλεΘάλασσα",
        "نجمةالصباح",
        "Größe-Füße",
        "नीलाआकाश",
    ];
    assert_all_redacted(&templates, &passwords, "password");
}

#[test]
fn labels_may_be_in_other_languages() {
    let templates = [
        "密码：§",
        "用户 sam，登录密码：§，请勿外传",
        "密碼 = §",
        "数据库密码是§。",
        "密码为 §",
        "把密码改成§然后重启",
        "密码§",
        "口令: §",
        "**密码**：`§`",
        "{\"密码\": \"§\"}",
        "パスワード：§",
        "パスワードは「§」です",
        "パスワードは§です",
        "비밀번호: §",
        "비밀번호는 §입니다",
        "Пароль: §",
        "пароль от базы: §",
        "логин sam, пароль §",
        "Пароль администратора — §",
        "Passwort: §",
        "Das Datenbankpasswort lautet §.",
        "Kennwort=§",
        "Mot de passe\u{a0}: §",
        "le mot de passe est §",
        "Contraseña: §",
        "la clave es §",
        "Senha: §",
        "a senha é §",
        "DB_SENHA=§",
        "wachtwoord: §",
        "Hasło: §",
        "Şifre: §",
        "mật khẩu: §",
        "كلمة المرور: §",
        "סיסמה: §",
        "पासवर्ड: §",
        "password：§",
        "| 密码 | § |",
    ];
    assert_all_redacted(&templates, &CHOSEN, "password");
    let tokens = ["API密钥：§", "токен: §", "アクセストークン: §"];
    assert_all_redacted(&tokens, &[&fake_token("", 32)], "secret");
}

#[test]
fn passwords_are_found_among_arguments() {
    let templates = [
        "mariadb-dump -u app -p§ main > main.sql",
        "/usr/local/bin/mysqladmin -uroot -p'§' ping",
        "mysqladmin -u root password §",
        "docker exec -it mysql mysql -uroot -p§",
        "kubectl exec db-0 -- mysql -p§ -e 'select 1'",
        "ssh db \"mysql -p§ main\"",
        "sudo mysql \\\n  -u app \\\n  -p§",
        "test: [\"CMD\", \"mysqladmin\", \"ping\", \"-p§\"]",
        "run(['redis-cli', '-a', '§', 'ping'])",
        "mongodump -u app -p § --db main",
        "mongosh --password § main",
        "valkey-cli -p 6380 -a §",
        "redis-cli AUTH §",
        "redis-server --requirepass §",
        "sqlcmd -S db -U sa -P § -Q \"select 1\"",
        "sqlcmd.exe -U sa -P\"§\"",
        "sqlplus app/§@db:1521/main",
        "cqlsh -u app -p § db",
        "influx -username app -password §",
        "rabbitmqctl add_user app §",
        "mosquitto_pub -u app -P § -t news",
        "etcdctl --user root:§ get /",
        "podman login -u sam -p § quay.example",
        "helm registry login r.example -u sam -p §",
        "az login --service-principal -u app -p=§",
        "oc login -u sam -p §",
        "echo § | docker login -u sam --password-stdin",
        "echo '§' | sudo -S apt update",
        "echo \"sam:§\" | chpasswd",
        "curl -fsSu sam:§ https://a.example",
        "curl -X POST -d '{\"a\": 1}' --user=sam:§ https://a.example",
        "http -a sam:§ a.example",
        "wget --http-password § https://a.example",
        "lftp -u sam,§ ftp.example",
        "smbclient //nas/share -U sam%§",
        "sshpass -p '§' ssh -p 2222 host",
        "plink -pw § host",
        "zip -rP § out.zip src",
        "unzip -P § in.zip",
        "7z a -p§ out.7z src",
        "unrar x -p§ in.rar",
        "openssl rsa -in a.pem -passout pass:§",
        "openssl enc -aes-256-cbc -k § -in a",
        "keytool -list -keystore a.jks -storepass §",
        "ssh-keygen -t ed25519 -N \"§\" -f id",
        "gpg --batch --passphrase § -d a.gpg",
        "security unlock-keychain -p § build.keychain",
        "ldapsearch -x -D cn=admin -w § -b dc=example",
        "htpasswd -nbB sam §",
        "htpasswd -c -b -C 10 users sam §",
        "net user sam § /add",
        "openssl passwd -apr1 §",
        "ipmitool -H bmc -U admin -P § power status",
        "nmcli dev wifi connect Home password §",
        "ConvertTo-SecureString \"§\" -AsPlainText -Force",
    ];
    assert_all_redacted(&templates, &[CHOSEN[0], CHOSEN[2], "swordfish"], "password");
    let in_prose = ["Run mysql -u app -p§ and then list the tables."];
    assert_all_redacted(&in_prose, &CHOSEN, "password");
}

#[test]
fn credential_files_and_addresses_are_redacted() {
    let templates = [
        "machine api.example login sam password §",
        "default login anonymous password §",
        "machine build\n\tlogin sam\n\tpassword §\n",
        "     1→machine a.example\n     2→  login sam\n     3→  password §\n",
        "db.example:5432:main:app:§\n",
        "# local\nlocalhost:*:*:postgres:§\n*:6432:*:app:§",
        "     1\t10.0.0.4:5433:main:app:§",
        "echo \"db:5432:main:app:§\" >> ~/.pgpass",
        "//registry.example/:_password=§",
        "[client]\nuser=app\npassword=§\n",
        "https://sam:§@git.example",
        "requirepass §\nport 6379",
        "bindpw §",
        "network={\n  psk=\"§\"\n}",
        "Driver=x;UID=app;PWD=§;",
        "DB_PW=§",
        "app:§@tcp(db:3306)/main",
        "jdbc:oracle:thin:app/§@db:1521",
    ];
    assert_all_redacted(&templates, &[CHOSEN[0], CHOSEN[2], "swordfish"], "password");
    let settings = [
        "[pypi]\nusername = sam\npassword = §\n",
        "account work\nuser sam\npassword §\n",
        "user: sam pass: §",
    ];
    assert_all_redacted(&settings, &CHOSEN, "password");
    let tokens = [
        "//registry.example/:_auth=§",
        "{\"auths\": {\"r.example\": {\"auth\": \"§\"}}}",
        "users:\n- user:\n    client-key-data: §\n",
        "[default]\naws_session_token = §\n",
        "PresharedKey = §",
        "https://§@git.example/a.git",
    ];
    assert_all_redacted(&tokens, &[&fake_token("", 40)], "secret");
}

#[test]
fn statements_that_set_a_password_are_redacted() {
    let templates = [
        "CREATE USER app IDENTIFIED BY '§';",
        "alter user 'app'@'%' identified with caching_sha2_password by '§';",
        "GRANT ALL ON main.* TO app@localhost IDENTIFIED BY \"§\"",
        "CREATE USER app IDENTIFIED BY §;",
        "create role app login encrypted password '§';",
        "psql -c \"ALTER USER app PASSWORD '§'\"",
        "EXECUTE 'ALTER ROLE app PASSWORD ''§''';",
        "CREATE LOGIN app WITH PASSWORD = N'§';",
        "SET PASSWORD FOR 'app'@'%' = '§';",
        "SET PASSWORD = PASSWORD('§');",
        "ENV DB_PASSWORD §\nEXPOSE 80",
        "+ENV MYSQL_ROOT_PASSWORD \"§\"",
        "setenv PGPASSWORD §",
        "set -gx DB_PASSWORD §",
        "setx DB_PASSWORD \"§\"",
        "pulumi config set --secret dbPassword §",
        "git config --global sendemail.smtpPass §",
        "dotnet user-secrets set \"Db:Password\" \"§\"",
        "gh secret set DB_PASSWORD --body §",
        "CONFIG SET requirepass §",
        "#define WIFI_PASSWORD \"§\"",
    ];
    assert_all_redacted(&templates, &[CHOSEN[0], CHOSEN[2], "swordfish"], "password");
    let tokens = [
        "ENV API_KEY §",
        "npm config set //r.example/:_authToken §",
        "aws configure set aws_secret_access_key § --profile ci",
    ];
    assert_all_redacted(
        &tokens,
        &[&fake_token("", 32), &pseudo_random(HEX, 32)],
        "secret",
    );
}

#[test]
fn sentences_and_markdown_are_redacted() {
    let templates = [
        "My password is §.",
        "the admin password was §, I think",
        "The password for db.example:5432 is \"§\".",
        "Password for the staging box: §",
        "The new password is: §",
        "the password is now **§**",
        "I changed the password to § yesterday",
        "The password has been reset to `§`.",
        "Sign in with user sam and password §.",
        "Use § as the password.",
        "Credentials: sam / §",
        "**Password**: §",
        "1. **Admin password:** § (temporary)",
        "* __Password:__ `§`",
        "- Password (staging): §",
        "Password:\n```\n§\n```",
        "password: >-\n  §\n",
        "<td>Password</td><td>§</td>",
        "login    | sam\npassword | §\n",
        "| **Password** | `§` |",
        "| Name | Meaning | Value |\n|-|-|-|\n| `DB_PASSWORD` | For the database | § |",
        "| User | Password | Role |\n|---|---|---|\n| sam | § | admin |\n| kim | `§` | guest |\n",
        " login | password\n-------+---------\n sam   | §\n(1 row)",
        "┌──────┬──────────┐\n│ user │ password │\n├──────┼──────────┤\n│ sam  │ § │\n",
        "user,password,role\nsam,§,admin\nkim,§,guest\n",
    ];
    assert_all_redacted(&templates, &CHOSEN, "password");
    let plain = [
        "The password is `§`.",
        "- **Password:** §\n",
        "| Password | `§` |",
    ];
    assert_all_redacted(&plain, &["swordfish"], "password");
    let tokens = [
        "The API key is §.",
        "my token for the registry is `§`",
        "- **Client secret:** §",
        "| API key | § |",
        "| Service | Token |\n|---|---|\n| ci | § |",
    ];
    assert_all_redacted(&tokens, &[&fake_token("", 700)], "secret");
    assert_all_redacted(
        &tokens,
        &[&fake_token("", 32), &pseudo_random(HEX, 32)],
        "secret",
    );
}

#[test]
fn names_and_values_in_separate_fields_are_paired() {
    let templates = [
        "- name: DB_PASSWORD\n  value: §\n- name: DB_HOST\n  value: db1.example",
        "    7→  - name: SMTP_PASS\n    8→    value: '§'",
        "- value: §\n  name: DB_PASSWORD",
        "[{\"name\": \"DB_PASSWORD\", \"value\": \"§\"}]",
        "{\n  \"Name\": \"/prod/db/password\",\n  \"Type\": \"SecureString\",\n  \"Value\": \"§\"\n}",
        "ParameterKey=DBPassword,ParameterValue=§",
        "env {\n  name  = \"DB_PASSWORD\"\n  value = \"§\"\n}",
        "<add key=\"ClearTextPassword\" value=\"§\" />",
        "<property name=\"connection.password\">§</property>",
        "<name>ssl.keystore.password</name>\n<value>§</value>",
        "<key>Password</key>\n<string>§</string>",
        "aws ssm put-parameter --name /db/password --value § --overwrite",
        "define('DB_PASSWORD', '§');",
        "source.setPassword(\"§\");",
    ];
    assert_all_redacted(&templates, &CHOSEN, "password");
    let tokens = [
        "- name: API_TOKEN\n  value: §",
        "{\"key\": \"STRIPE_KEY\", \"value\": \"§\"}",
    ];
    assert_all_redacted(&tokens, &[&fake_token("", 32)], "secret");
}

#[test]
fn pairs_and_argument_lists_are_found_in_a_records_own_json() {
    let record = |password: &str| {
        json!({
            "env": [{ "name": "DB_PASSWORD", "value": password }, { "name": "A", "value": "b12345" }],
            "command": ["mysql", "-u", "app", format!("-p{password}"), "main"],
        })
        .to_string()
    };
    assert_eq!(
        redact_as_json(&record("Heron\"58")),
        record("[redacted:password]")
    );
}

#[test]
fn tokens_with_several_parts_are_redacted_to_their_end() {
    let jwt = [
        fake_token("eyJ", 30),
        fake_token("eyJ", 300),
        fake_token("-_", 84),
    ]
    .join(".");
    for (token, kind) in [
        (format!("ghs_2718_{jwt}"), "github-token"),
        (fake_token("mmoat_", 48), "minimax-token"),
        (fake_token("mmort_a-", 48), "minimax-token"),
        (fake_token("dp.st.prod.", 43), "doppler-token"),
        (
            fake_token("", 14) + &fake_token(".atlasv1.", 67),
            "terraform-token",
        ),
        (fake_token("abc8Q~", 34), "azure-secret"),
        (fake_token("123456789:AA", 33), "telegram-token"),
    ] {
        assert_all_redacted(&["§", "got §.", "a\n§\n"], &[&token], kind);
    }
}
