//! Splits text in any script into words, numbers and operators.

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Plain,
    /// Capitalised inside a sentence.
    Capitalised,
    /// Part of an identifier such as `useEffect` or `max_connections`.
    Code,
    /// A number, an operator, or a code such as `E0382`.
    Literal,
    /// A fragment of a script that puts no spaces between words.
    Fragment,
    /// Punctuation that ends a clause.
    Break,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub text: String,
    pub stem: String,
    pub shape: Shape,
}

impl Token {
    pub fn new(text: &str, shape: Shape) -> Self {
        let text = text.to_lowercase();
        Self { stem: stem(&text), text, shape }
    }
}

const OPERATORS: [&str; 12] =
    ["===", "!==", "==", "!=", "<=", ">=", "&&", "||", "??", "<<", ">>", "**"];

/// Spellings that punctuation would otherwise tear apart.
const RESPELLINGS: [(&str, &str); 9] = [
    ("can't", "can not"),
    ("Can't", "Can not"),
    ("won't", "will not"),
    ("Won't", "Will not"),
    ("n't", " not"),
    ("N'T", " NOT"),
    (" .NET", " dotnet"),
    ("->", " to "),
    ("→", " to "),
];

/// `is_whole` names the words that stay in one piece whatever their case and digits.
pub fn tokenize(text: &str, is_whole: &dyn Fn(&str) -> bool) -> Vec<Token> {
    let text = RESPELLINGS.iter().fold(fold(text), |text, (from, to)| text.replace(from, to));
    let chars: Vec<char> = text.chars().collect();
    // In a headline or a shout, a capital says nothing about a word.
    let capitals_tell = text.split(' ').filter(|word| word.starts_with(char::is_lowercase)).count()
        * 3
        > text.split(' ').count();
    let mut tokens: Vec<Token> = Vec::new();
    let mut at = 0;
    while at < chars.len() {
        let Some(script) = Script::of(chars[at]) else {
            at += push_symbol(&chars, at, &mut tokens);
            continue;
        };
        let end = run_end(&chars, at, script);
        if script == Script::Spaced {
            let word: String = chars[at..end].iter().collect();
            let inside = tokens.last().is_some_and(|last| last.shape != Shape::Break);
            let named = capitals_tell && inside && chars[at].is_uppercase();
            let shape = if named { Shape::Capitalised } else { Shape::Plain };
            push_word(&word, shape, is_whole, &mut tokens);
        } else {
            push_unspaced(&chars[at..end], script, is_whole, &mut tokens);
        }
        at = end;
    }
    tokens
}

/// Removes the differences of width, ligature and accent that a reader ignores.
fn fold(text: &str) -> String {
    let kept = text.nfkd().filter(|c| !matches!(c, '\u{300}'..='\u{36f}' | '\u{feff}' | '\u{ad}'));
    kept.map(|c| if c == '’' { '\'' } else { c }).nfc().collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Script {
    Spaced,
    Han,
    Hiragana,
    Katakana,
    Hangul,
    /// Thai, Lao, Myanmar and Khmer.
    Continuous,
}

impl Script {
    fn of(c: char) -> Option<Self> {
        (c.is_alphanumeric() || is_combining_mark(c)).then_some(match c {
            '\u{3040}'..='\u{309f}' => Self::Hiragana,
            '\u{30a0}'..='\u{30ff}' => Self::Katakana,
            '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{323af}' => Self::Han,
            '\u{ac00}'..='\u{d7af}' => Self::Hangul,
            '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' => {
                Self::Continuous
            }
            _ => Self::Spaced,
        })
    }
}

fn run_end(chars: &[char], start: usize, script: Script) -> usize {
    let is_digit = |at: usize| chars.get(at).is_some_and(char::is_ascii_digit);
    let mut end = start + 1;
    while let Some(&c) = chars.get(end) {
        let joins = match c {
            '_' => script == Script::Spaced,
            '.' => is_digit(end - 1) && is_digit(end + 1),
            ',' => is_digit(end - 1) && (1..=3).all(|n| is_digit(end + n)) && !is_digit(end + 4),
            _ => Script::of(c) == Some(script),
        };
        if !joins {
            break;
        }
        end += 1;
    }
    match (&chars[start..end], &chars[end..]) {
        (['c' | 'C'], ['+', '+', ..]) => end + 2,
        (['c' | 'C' | 'f' | 'F'], ['#', ..]) => end + 1,
        _ => end,
    }
}

fn push_word(word: &str, shape: Shape, is_whole: &dyn Fn(&str) -> bool, tokens: &mut Vec<Token>) {
    let lower = word.to_lowercase().replace(',', "");
    if is_whole(&lower) {
        return tokens.push(Token::new(&lower, shape));
    }
    if word.contains(|c: char| c.is_ascii_digit()) && !word.contains('_') {
        return push_numbered(&lower, tokens);
    }
    match identifier_parts(word).as_slice() {
        [whole] => tokens.push(Token::new(whole, shape)),
        parts => tokens.extend(parts.iter().map(|part| Token::new(part, Shape::Code))),
    }
}

/// Reads `python3` as `python 3`, `v18` as `18` and `10GB` as `10 gb`; `E0382` stays whole.
fn push_numbered(word: &str, tokens: &mut Vec<Token>) {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let rest = word.trim_start_matches(char::is_alphabetic);
    let prefix = &word[..word.len() - rest.len()];
    let unit = rest.trim_start_matches(is_numeric);
    let number = &rest[..rest.len() - unit.len()];
    let splits = match prefix {
        "" | "v" => unit.chars().all(char::is_alphabetic),
        _ => prefix.len() >= 2 && unit.is_empty(),
    };
    if !splits {
        return tokens.push(Token::new(word, Shape::Literal));
    }
    for (part, shape) in [(prefix, Shape::Plain), (number, Shape::Literal), (unit, Shape::Plain)] {
        if !matches!(part, "" | "v" | "th") {
            tokens.push(Token::new(part, shape));
        }
    }
}

fn identifier_parts(word: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for piece in word.split('_').filter(|piece| !piece.is_empty()) {
        let chars: Vec<(usize, char)> = piece.char_indices().collect();
        let is_lower = |at: usize| chars.get(at).is_some_and(|(_, c)| c.is_lowercase());
        let mut start = 0;
        for (at, &(offset, c)) in chars.iter().enumerate().skip(1) {
            // Two small letters must follow an acronym, so that `URLs` is one word.
            if c.is_uppercase() && (is_lower(at - 1) || is_lower(at + 1) && is_lower(at + 2)) {
                parts.push(&piece[start..offset]);
                start = offset;
            }
        }
        parts.push(&piece[start..]);
    }
    parts
}

fn push_unspaced(
    run: &[char],
    script: Script,
    is_whole: &dyn Fn(&str) -> bool,
    tokens: &mut Vec<Token>,
) {
    let token = |chars: &[char], shape| Token::new(&String::from_iter(chars), shape);
    let text = String::from_iter(run);
    match script {
        Script::Han => tokens.extend(run.chunks(1).map(|c| token(c, Shape::Fragment))),
        Script::Continuous => tokens.extend(run.windows(2).map(|c| token(c, Shape::Fragment))),
        // Hiragana mostly spells grammar, of which only negation changes the problem.
        Script::Hiragana if ["ない", "ません", "ず"].iter().any(|not| text.contains(not)) => {
            tokens.push(Token::new("not", Shape::Plain));
        }
        Script::Hiragana => {}
        Script::Hangul if run.len() == 1 && "은는이가을를의에로와과".contains(&text) => {
        }
        Script::Hangul if matches!(text.as_str(), "에서" | "으로") => {}
        // Korean attaches its particles and endings to the word.
        Script::Hangul if !is_whole(&text) => {
            let has_short_root = run.get(1).is_some_and(|&c| "는은을를나".contains(c));
            let root = if has_short_root { 1 } else { run.len().min(2) };
            tokens.push(token(&run[..root], Shape::Plain));
        }
        _ => tokens.push(token(run, Shape::Plain)),
    }
}

/// Returns how many characters it took.
fn push_symbol(chars: &[char], at: usize, tokens: &mut Vec<Token>) -> usize {
    let rest = &chars[at..];
    let starts = |operator: &&&str| rest.iter().copied().take(operator.len()).eq(operator.chars());
    // Two stars around a word are emphasis.
    let operator = OPERATORS.iter().find(starts).filter(|op| **op != "**" || in_formula(chars, at));
    if let Some(operator) = operator {
        tokens.push(Token::new(operator, Shape::Literal));
        return operator.len();
    }
    let next = rest.get(1).copied();
    let after_space = at == 0 || chars[at - 1].is_whitespace();
    match rest[0] {
        '-' if after_space && next.is_some_and(|c| c.is_ascii_digit()) => {
            tokens.push(Token::new("-", Shape::Literal));
        }
        c @ ('+' | '-' | '*' | '/' | '<' | '>' | '^' | '%') if in_formula(chars, at) => {
            tokens.push(Token::new(&c.to_string(), Shape::Literal));
        }
        '.' | ',' | ';' | ':' | '?' | '!' if next.is_none_or(char::is_whitespace) => {
            tokens.push(Token::new("", Shape::Break));
        }
        '\n' | '。' | '、' => tokens.push(Token::new("", Shape::Break)),
        _ => {}
    }
    1
}

/// Whether a number or a one-letter variable stands on each side.
fn in_formula(chars: &[char], at: usize) -> bool {
    fn is_operand<'a>(side: impl Iterator<Item = &'a char>) -> bool {
        let mut side = side.take(6).skip_while(|c| " ()*".contains(**c));
        side.next().is_some_and(|first| {
            first.is_ascii_digit()
                || first.is_ascii_alphabetic() && !side.next().is_some_and(|c| c.is_alphabetic())
        })
    }
    is_operand(chars[..at].iter().rev()) && is_operand(chars[at + 1..].iter())
}

/// Words that the stemmer would confuse with a vaguer one, or part from their own root.
const OWN_STEMS: [(&str, &str); 10] = [
    ("computer", "computer"),
    ("randomly", "randomly"),
    ("container", "container"),
    ("consumer", "consumer"),
    ("producer", "producer"),
    ("performance", "performance"),
    ("generic", "generic"),
    ("iterative", "iterative"),
    ("adding", "add"),
    ("added", "add"),
];

pub fn stem(word: &str) -> String {
    let singular = word.strip_suffix('s').unwrap_or(word);
    if let Some((_, stem)) = OWN_STEMS.iter().find(|(listed, _)| *listed == singular) {
        return (*stem).to_owned();
    }
    let algorithm = match word.chars().next() {
        // No word is this long, and a stemmer is slow on what is.
        _ if word.len() > 64 => return word.to_owned(),
        Some('a'..='z') => Algorithm::English,
        Some('\u{370}'..='\u{3ff}') => Algorithm::Greek,
        Some('\u{400}'..='\u{4ff}') => Algorithm::Russian,
        Some('\u{600}'..='\u{6ff}') => Algorithm::Arabic,
        _ => return word.to_owned(),
    };
    Stemmer::create(algorithm).stem(word).into_owned()
}
