//! The words of human languages that label a secret, or that show a value to be a message.

use super::bytes::is_one_of;

/// The words for "password" outside English. Only ASCII letters match in any case, so the other
/// alphabets have an entry for each spelling.
#[rustfmt::skip]
pub const PASSWORD_LABELS: &[&str] = &[
    "密码", "密碼", "口令", "パスワード", "暗証番号", "비밀번호", "비번", "암호", "패스워드",
    "пароль", "Пароль", "ПАРОЛЬ", "паролем", "парола", "Парола",
    "passwort", "kennwort", "wachtwoord", "lösenord", "adgangskode", "passord", "salasana",
    "contraseña", "contraseÑa", "contrasena", "senha", "palavra-passe", "mot de passe",
    "mot_de_passe", "motdepasse", "hasło", "haslo", "heslo", "lozinka", "jelszó", "parolă",
    "şifre", "Şifre", "şifresi", "sifre", "kata sandi", "kata laluan", "mật khẩu",
    "κωδικός", "Κωδικός", "סיסמה", "كلمة المرور", "كلمة السر", "رمز عبور", "पासवर्ड", "รหัสผ่าน",
];

/// These words mean "password", but also "key" or "word".
pub const AMBIGUOUS_LABELS: &[&str] = &["clave", "parola", "mdp"];

/// The words for "token" and "secret key" outside English.
#[rustfmt::skip]
pub const TOKEN_LABELS: &[&str] = &[
    "密钥", "密鑰", "秘钥", "金鑰", "令牌", "トークン", "APIキー", "シークレット", "토큰",
    "токен", "Токен", "ключ", "Ключ", "schlüssel", "jeton",
];

/// More words for "password", which are recognised only as the text of a form's label.
const OTHER_PASSWORD_WORDS: &str = "парол лозинка құпия contrasenya contrasinal pasahitza parool \
    parole slaptažodis geslo zaporka lykilorð cyfrinair nenosiri wagwoord fjalëkalim pasvorto \
    kodeord hasła hesla jelsz sandi κωδικ סיסמ المرور گذرواژه পাসওয়ার্ড கடவுச்சொல் პაროლი";

/// A value with one of these words is a message or a status, in one of the major languages.
const MESSAGE_WORDS: &str = "must should cannot can't is are not too please enter type choose \
    your characters chars least minimum min required invalid incorrect wrong match forgot weak \
    muss darf ist bitte zeichen mindestens erforderlich pflichtfeld ungültig falsch vergessen \
    doit est veuillez caractères obligatoire requis invalide oublié debe caracteres obligatorio \
    obligatoria requerido requerida incorrecta inválido inválida deve obrigatório obrigatória \
    incorreta caratteri obbligatorio obbligatoria errata moet tekens verplicht ongeldig musi \
    znaków wymagane zorunlu gerekli karakter должен должно не введите символов минимум поле \
    обязательно обязателен обязательный неверный неправильный требуется пусто отсутствует \
    скрыт строка символів";

/// These parts of words do the same in the languages that put no spaces between words.
const MESSAGE_FRAGMENTS: &str = "的 请 請 必 不 是 在 已 未 无 無 用 见 見 位 至少 以上 输入 輸入 错误 錯誤 \
    长度 長度 字符 字元 确认 確認 忘记 修改 可选 为空 加密 默认 同上 を です ます ください 入力 文字 任意 \
    입력 필수 이상 니다 세요 확인";

/// Returns whether `name` ends with one of `labels`. A short label must be a word of its own, as
/// `clave` is not in `enclave`.
pub fn ends_with_label(name: &[u8], labels: &[&str]) -> bool {
    const MIN_COMPOUND_PART_LEN: usize = 7;
    labels.iter().any(|label| {
        name.len().checked_sub(label.len()).is_some_and(|start| {
            let (before, ending) = name.split_at(start);
            ending.eq_ignore_ascii_case(label.as_bytes())
                && (label.len() >= MIN_COMPOUND_PART_LEN
                    || !ending[0].is_ascii_lowercase()
                    || !before.last().is_some_and(u8::is_ascii_alphabetic))
        })
    })
}

/// Returns whether the value is text for people to read, such as "Passwort" or "must not be empty".
pub fn is_label_or_message(value: &str) -> bool {
    let lower = value.to_lowercase();
    let is_disguised = lower.contains(|c: char| c.is_ascii_digit() || "@#$%^&+".contains(c));
    let is_phrase = lower.contains(' ');
    let mut password_words = (PASSWORD_LABELS.iter().chain(AMBIGUOUS_LABELS).copied())
        .chain(OTHER_PASSWORD_WORDS.split(' '));
    let mut words = lower
        .split([' ', '|'])
        .map(|word| word.trim_matches(['.', ',', ':', '!', '?', '*', '(', ')']));
    ((is_phrase || !is_disguised) && password_words.any(|word| lower.contains(word)))
        || (is_phrase && lower.contains("pass"))
        || words.any(|word| is_one_of(word.as_bytes(), MESSAGE_WORDS))
        || (!lower.is_ascii()
            && MESSAGE_FRAGMENTS
                .split(' ')
                .any(|part| lower.contains(part)))
}
