//! From text to the terms that a search compares.

use std::collections::HashSet;
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};

const STOP_WORDS: &str = "a about above after again all also am an and any are as at be because \
    been before being below between both but by can could d did do does doing during each few for \
    from further had has have having he hello help her here hers hey hi him his how i if in into is \
    it its just like ll m me might more most must my need no nor not now of on once only or other \
    our ours out over own please re s same shall she should so some such t than that the their them \
    then there these they this those through to too under until us ve very want was we were what \
    when where which while who whom why will with would you your yours";

/// Words of asking and of praise, which say little of what a tool is for.
const VAGUE_WORDS: &str = "able allow ask assist assistance available based best current currently \
    detail different easily enable find get give good great include information interested kindly \
    know let look make many much new one particular possible provide really regarding related \
    several show something specific specifically sure tell thank thing tool try use user various way \
    well wonder within without";

/// Words that tools' authors and their users swap freely.
const SYNONYMS: [&str; 16] = [
    "delete remove erase drop",
    "create add",
    "update edit modify change",
    "folder directory dir",
    "repository repo",
    "database db",
    "run execute exec",
    "write save store",
    "read open view",
    "search query lookup",
    "image picture photo",
    "website webpage site url",
    "email mail",
    "issue ticket bug",
    "stop kill terminate",
    "config configuration settings",
];

static STEMMER: LazyLock<Stemmer> = LazyLock::new(|| Stemmer::create(Algorithm::English));
static STOP: LazyLock<HashSet<&str>> = LazyLock::new(|| STOP_WORDS.split(' ').collect());
static VAGUE: LazyLock<HashSet<String>> =
    LazyLock::new(|| VAGUE_WORDS.split(' ').map(stem).collect());
static ALIKE: LazyLock<Vec<Vec<String>>> =
    LazyLock::new(|| SYNONYMS.iter().map(|group| group.split(' ').map(stem).collect()).collect());

/// Lower-case words without the stop words. `getHTTPStatus` is three, and so is `get_http_status`;
/// a script that is written without spaces gives its pairs of characters.
pub fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for run in text.split(|it: char| !it.is_alphanumeric()) {
        let letters: Vec<char> = run.chars().collect();
        let mut start = 0;
        for end in (1..=letters.len()).filter(|end| is_boundary(&letters, *end)) {
            let word = &letters[std::mem::replace(&mut start, end)..end];
            let width = if is_unspaced(word[0]) { word.len().min(2) } else { word.len() };
            words.extend(word.windows(width).map(|it| String::from_iter(it).to_lowercase()));
        }
    }
    words.retain(|word| !STOP.contains(word.as_str()));
    words
}

fn is_boundary(letters: &[char], at: usize) -> bool {
    let (before, Some(&here)) = (letters[at - 1], letters.get(at)) else { return true };
    // Two small letters must follow, so that `URLs` stays whole.
    let starts_word =
        letters.get(at + 1..at + 3).is_some_and(|it| it.iter().all(|it| it.is_lowercase()));
    is_unspaced(before) != is_unspaced(here)
        || here.is_uppercase() && (!before.is_uppercase() || starts_word)
}

/// Thai, Chinese, Japanese and Korean.
fn is_unspaced(letter: char) -> bool {
    matches!(u32::from(letter), 0x0e00..=0x0e7f | 0x3040..=0x9fff | 0xac00..=0xd7af)
}

pub fn stem(word: &str) -> String {
    STEMMER.stem(word).into_owned()
}

/// A term that words with the same first letters share, such as "finance" and "financial".
pub fn beginning(stem: &str) -> Option<String> {
    stem.chars().nth(2).map(|_| std::iter::once('#').chain(stem.chars().take(4)).collect())
}

pub fn is_vague(stem: &str) -> bool {
    VAGUE.contains(stem)
}

pub fn synonyms(stem: &str) -> impl Iterator<Item = &'static String> {
    let group = ALIKE.iter().find(|group| group.iter().any(|it| it == stem));
    group.into_iter().flatten().filter(move |it| *it != stem)
}
