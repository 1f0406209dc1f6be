//! Recognises secrets by their name or shape. These are heuristics, and lean towards masking.

mod mask;

pub use mask::{mask_command_line, mask_text};

/// What stands in for a secret.
pub const MASK: &str = "***";

/// A word that ends in one of these names a secret: `PGPASSWORD`, `authtoken`.
const SECRET_ENDINGS: &str = "password passwords passwd passphrase secret secrets token apikey \
    accesskey secretkey privatekey masterkey authkey credential credentials authorization cookie \
    connectionstring requirepass storepass keypass masterauth";
/// These count only as whole words: `DB_PASS`, but not `BYPASS`.
const SECRET_WORDS: &str = "key keys pass pw pat auth bearer jwt dsn creds sig signature webhook";
/// A name that ends in one of these says something about a secret without holding it.
const HARMLESS_LAST_WORDS: &str = "file path dir folder sock socket name type mode method limit \
    count length size ttl timeout expiry enabled required stdin env var store provider endpoint \
    host port user username id prefix";
/// The URL of one of these usually carries a password.
const DATABASES: &str = "database db postgres postgresql mysql mongo mongodb redis amqp";

fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry == word)
}

/// Whether a variable, header or flag of this name probably holds a secret.
pub fn looks_secret(name: &str) -> bool {
    let words = words(name);
    let Some(last) = words.last() else { return false };
    let has_pair = |first, second| words.windows(2).any(|it| it[0] == first && it[1] == second);
    // Vault's `SECRET_ID` is a password, unlike other ids.
    if has_pair("secret", "id") {
        return true;
    }
    if listed(HARMLESS_LAST_WORDS, last) || has_pair("public", "key") || words[0] == "no" {
        return false;
    }
    // `PWD` alone is the working directory; `MYSQL_PWD` and ADO.NET's `Pwd` are passwords.
    (last == "pwd" && name != "PWD")
        || has_pair("connection", "string")
        || (listed("url uri", last) && words.iter().any(|word| listed(DATABASES, word)))
        || words.iter().any(|word| {
            listed(SECRET_WORDS, word) || SECRET_ENDINGS.split(' ').any(|end| word.ends_with(end))
        })
}

/// Splits `X-Api-Key`, `API_KEY2` and `apiKey` alike into lower-case words.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(name.len());
    let mut after_lowercase = false;
    for letter in name.chars() {
        if after_lowercase && letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        after_lowercase = letter.is_ascii_lowercase();
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}
