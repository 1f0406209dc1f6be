//! The options that main.rs documents.

pub struct Options(Vec<(String, String)>);

impl Options {
    pub fn read() -> Self {
        let mut options = Self(Vec::new());
        std::env::args().for_each(|word| options.add(&word));
        std::env::var("TEST_CHILD").unwrap_or_default().split(' ').for_each(|it| options.add(it));
        let script = options.get("script").and_then(|file| std::fs::read_to_string(file).ok());
        script.unwrap_or_default().lines().for_each(|line| options.add(line));
        options
    }

    fn add(&mut self, word: &str) {
        if let Some(option) = word.strip_prefix("--") {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            self.0.push((name.into(), value.into()));
        }
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(it, _)| it == name).map(|(_, value)| value.as_str())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().rfind(|(it, _)| it == name).map(|(_, value)| value.as_str())
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn number(&self, name: &str) -> Option<usize> {
        self.get(name).map(|value| value.parse().unwrap())
    }

    /// Whether `--NAME=METHOD` was given.
    pub fn applies(&self, name: &str, method: &str) -> bool {
        self.all(name).any(|value| value == method)
    }

    /// The JSON of `--NAME=METHOD=JSON`.
    pub fn fixed(&self, name: &str, method: &str) -> Option<String> {
        self.all(name).find_map(|it| Some(it.strip_prefix(method)?.strip_prefix('=')?.into()))
    }
}
