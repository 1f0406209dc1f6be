//! Recognises secrets by their name or shape. These are heuristics, and lean towards masking.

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
/// Prefixes by which well-known services mark their tokens; `eyJ` opens a JSON Web Token.
const TOKEN_PREFIXES: &str = "sk- sk_live_ sk_test_ rk_live_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ \
    glpat- xoxb- xoxp- xoxa- xapp- AKIA ASIA AIza hf_ ntn_ sbp_ pypi- eyJ";
const SHORTEST_TOKEN: usize = 20;

fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry == word)
}

/// Whether a variable, header or flag of this name probably holds a secret.
pub fn looks_secret(name: &str) -> bool {
    let words = words(name);
    let Some(last) = words.last() else { return false };
    let has_pair = |first, second| words.windows(2).any(|it| it[0] == first && it[1] == second);
    if listed(HARMLESS_LAST_WORDS, last) || has_pair("public", "key") || words[0] == "no" {
        return false;
    }
    // `PWD` alone is the working directory; `MYSQL_PWD` and ADO.NET's `Pwd` are passwords.
    (last == "pwd" && name != "PWD")
        || has_pair("connection", "string")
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

/// A command line that is fit to show, with one item for each of `args`.
pub fn mask_command_line(args: &[String]) -> Vec<String> {
    let mut previous = "";
    args.iter()
        .map(|arg| {
            let flag = std::mem::replace(&mut previous, arg);
            let takes_secret = flag.starts_with('-') && !flag.contains('=') && looks_secret(flag);
            if takes_secret && !arg.starts_with("--") { MASK.into() } else { mask_text(arg) }
        })
        .collect()
}

fn mask_text(text: &str) -> String {
    if let Some((name, _)) = text.split_once('=')
        && looks_secret(name)
    {
        return format!("{name}={MASK}");
    }
    let is_token = text.len() >= SHORTEST_TOKEN
        && TOKEN_PREFIXES.split(' ').any(|prefix| text.starts_with(prefix));
    if is_token { MASK.into() } else { text.into() }
}
