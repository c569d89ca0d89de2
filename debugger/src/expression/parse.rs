//! Reads a C expression.

use anyhow::{Context, bail, ensure};

const MAX_TOKENS: usize = 256;
const PUNCTUATION: [&str; 26] = [
    "->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+", "-", "*", "/", "%", "&", "|", "^", "~", "!", "<", ">",
    "(", ")", "[", "]", ".",
];
/// From the loosest to the tightest. `a@n` is gdb's: `n` values from `a` on.
const BINARY: [&[&str]; 11] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["@"],
    &["+", "-"],
    &["*", "/", "%"],
];

#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    Integer(i128),
    Character(u8),
    Float(f64),
    Name(String),
    Unary(&'static str, Box<Self>),
    Binary(&'static str, Box<[Self; 2]>),
    /// Either `.` or `->`.
    Member(Box<Self>, String),
    Cast(TypeName, Box<Self>),
    SizeOfType(TypeName),
}

#[derive(Clone, Debug, PartialEq)]
pub struct TypeName {
    pub words: String,
    pub pointers: usize,
}

#[derive(Clone, Debug, PartialEq)]
enum Token {
    Atom(Expression),
    Mark(&'static str),
}

/// The bytes of a C string literal's inside.
pub fn unescape(text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut rest = text.as_bytes();
    while let [first, tail @ ..] = rest {
        let digits = |text: &[u8], radix: u32, most: usize| {
            let values: Vec<u32> =
                text.iter().take(most).map_while(|&digit| char::from(digit).to_digit(radix)).collect();
            (values.iter().fold(0, |number, digit| number * radix + digit) as u8, values.len())
        };
        let (byte, used) = match (first, tail) {
            (b'\\', [b'x', hex @ ..]) => (digits(hex, 16, 2).0, 1 + digits(hex, 16, 2).1),
            (b'\\', [b'0'..=b'7', ..]) => digits(tail, 8, 3),
            (b'\\', [letter, ..]) => {
                (b"abtnvfr".iter().position(|known| known == letter).map_or(*letter, |index| 7 + index as u8), 1)
            }
            _ => (*first, 0),
        };
        bytes.push(byte);
        rest = &tail[used..];
    }
    bytes
}

fn number(word: &str) -> Option<Expression> {
    let digits = word.trim_end_matches(['u', 'U', 'l', 'L']);
    let integer = match digits.strip_prefix("0x").or_else(|| digits.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    integer.ok().map(|value| Expression::Integer(value.into())).or_else(|| word.parse().ok().map(Expression::Float))
}

fn tokens(mut text: &str) -> anyhow::Result<Vec<Token>> {
    let mut tokens = Vec::new();
    while let Some(first) = text.trim_start().chars().next() {
        ensure!(tokens.len() < MAX_TOKENS, "the expression has over {MAX_TOKENS} parts");
        text = text.trim_start();
        let in_word = |letter: char| {
            letter.is_alphanumeric() || matches!(letter, '_' | '$') || (letter == '.' && first.is_ascii_digit())
        };
        let word = &text[..text.find(|letter| !in_word(letter)).unwrap_or(text.len())];
        let (token, length) = match first {
            '0'..='9' => (Token::Atom(number(word).with_context(|| format!("`{word}` is not a number"))?), word.len()),
            '\'' => {
                let skipped = if text[1..].starts_with('\\') { 3 } else { 2 };
                let end = skipped
                    + text
                        .get(skipped..)
                        .and_then(|rest| rest.find('\''))
                        .context("the character has no closing quote")?;
                (Token::Atom(Expression::Character(unescape(&text[1..end])[0])), end + 1)
            }
            _ if !word.is_empty() => (Token::Atom(Expression::Name(word.into())), word.len()),
            _ => {
                let mark = PUNCTUATION.into_iter().chain(["@"]).find(|mark| text.starts_with(mark));
                let mark = mark.with_context(|| format!("`{first}` has no meaning in an expression here"))?;
                (Token::Mark(mark), mark.len())
            }
        };
        tokens.push(token);
        text = &text[length..];
    }
    Ok(tokens)
}

struct Parser<'a> {
    rest: &'a [Token],
    is_type: &'a dyn Fn(&str) -> bool,
}

impl Expression {
    /// C cannot be parsed without knowing which words start a type.
    pub fn parse(text: &str, is_type: &dyn Fn(&str) -> bool) -> anyhow::Result<Self> {
        let mut parser = Parser { rest: &tokens(text)?, is_type };
        let expression = parser.binary(0)?;
        ensure!(parser.rest.is_empty(), "`{text}` is not one expression");
        Ok(expression)
    }
}

impl Parser<'_> {
    fn take(&mut self, marks: &[&str]) -> Option<&'static str> {
        let [Token::Mark(mark), rest @ ..] = self.rest else { return None };
        marks.contains(mark).then(|| self.rest = rest).map(|()| *mark)
    }

    fn name(&mut self) -> Option<String> {
        let [Token::Atom(Expression::Name(name)), rest @ ..] = self.rest else { return None };
        self.rest = rest;
        Some(name.clone())
    }

    fn close(&mut self, mark: &str) -> anyhow::Result<()> {
        self.take(&[mark]).map(drop).with_context(|| format!("a `{mark}` is missing"))
    }

    fn binary(&mut self, level: usize) -> anyhow::Result<Expression> {
        let Some(marks) = BINARY.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        while let Some(mark) = self.take(marks) {
            left = Expression::Binary(mark, Box::new([left, self.binary(level + 1)?]));
        }
        Ok(left)
    }

    fn type_name(&mut self) -> anyhow::Result<Option<TypeName>> {
        if !matches!(self.rest, [Token::Mark("("), Token::Atom(Expression::Name(first)), ..] if (self.is_type)(first)) {
            return Ok(None);
        }
        self.take(&["("]);
        let words: Vec<_> = std::iter::from_fn(|| self.name()).filter(|word| word != "const").collect();
        let pointers = std::iter::from_fn(|| self.take(&["*"])).count();
        self.close(")").map(|()| Some(TypeName { words: words.join(" "), pointers }))
    }

    fn unary(&mut self) -> anyhow::Result<Expression> {
        if matches!(self.rest, [Token::Atom(Expression::Name(name)), ..] if name == "sizeof") {
            self.name();
            return Ok(match self.type_name()? {
                Some(ty) => Expression::SizeOfType(ty),
                None => Expression::Unary("sizeof", Box::new(self.unary()?)),
            });
        }
        if let Some(mark) = self.take(&["*", "&", "-", "!", "~"]) {
            return Ok(Expression::Unary(mark, Box::new(self.unary()?)));
        }
        if let Some(ty) = self.type_name()? {
            return Ok(Expression::Cast(ty, Box::new(self.unary()?)));
        }
        let mut expression = match self.rest.split_off_first() {
            Some(Token::Atom(atom)) => atom.clone(),
            Some(Token::Mark("(")) => self.binary(0).and_then(|inner| self.close(")").map(|()| inner))?,
            Some(Token::Mark(mark)) => bail!("a value is missing before `{mark}`"),
            None => bail!("a value is missing at the end"),
        };
        loop {
            expression = match self.take(&[".", "->", "[", "("]) {
                Some("[") => {
                    let index = self.binary(0)?;
                    self.close("]")?;
                    Expression::Binary("[", Box::new([expression, index]))
                }
                Some("(") => bail!("the REPL calls no functions; `retake gdb` does"),
                Some(_) => Expression::Member(Box::new(expression), self.name().context("a member's name is missing")?),
                None => return Ok(expression),
            };
        }
    }
}
