//! Text to syntax, within limits on size, depth and time.

use std::any::TypeId;
use std::cell::Cell;

use datafusion_sql::sqlparser::ast::Expr;
use datafusion_sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion_sql::sqlparser::keywords::Keyword;
use datafusion_sql::sqlparser::parser::{Parser, ParserError};
use datafusion_sql::sqlparser::tokenizer::{Token, Tokenizer};

use super::term::Term;
use super::{Result, excerpt, lower};

pub const MAX_DEPTH: usize = 128;
const MAX_BYTES: usize = 64 * 1024;
const MAX_TOKENS: usize = 10_000;

pub fn too_deep() -> String {
    format!("the expression is nested more than {MAX_DEPTH} deep; split it into steps")
}

pub fn too_large() -> String {
    "the expression is too large; split it into steps".to_owned()
}

/// Call it inside [`super::stack::compile`].
pub fn parse(text: &str) -> Result<Term> {
    if text.len() > MAX_BYTES {
        return Err(too_large());
    }
    let dialect = Tailrace { steps_left: Cell::new(4 * MAX_TOKENS) };
    let tokens = Tokenizer::new(&dialect, text)
        .tokenize_with_location()
        .map_err(|error| syntax_error(&error.to_string()))?;
    match tokens.iter().filter(|t| !matches!(t.token, Token::Whitespace(_))).count() {
        0 => return Err("the expression is empty".to_owned()),
        count if count > MAX_TOKENS => return Err(too_large()),
        _ => {}
    }
    let mut parser = Parser::new(&dialect)
        .with_recursion_limit(2 * MAX_DEPTH + 2)
        .with_tokens_with_locations(tokens);
    let parsed = parser.parse_expr().and_then(|expr| match parser.peek_token() {
        end if end.token == Token::EOF => Ok(expr),
        other => parser.expected("an operator or the end", other),
    });
    match parsed {
        Ok(expr) => lower::lower(&expr),
        Err(ParserError::RecursionLimitExceeded) => Err(too_deep()),
        Err(ParserError::ParserError(why) | ParserError::TokenizerError(why)) => {
            Err(syntax_error(&why))
        }
    }
}

fn syntax_error(why: &str) -> String {
    let why = why
        .replace("Expected:", "expected")
        .replace("found: EOF", "found the end")
        .replace("found:", "found")
        .replace("Line: 1, Column:", "character")
        .replace("Line:", "line")
        .replace("Column:", "character");
    format!("syntax error: {}", excerpt(&why))
}

#[derive(Debug)]
struct Tailrace {
    /// The parser backtracks, in exponential time on some malformed input.
    steps_left: Cell<usize>,
}

impl Dialect for Tailrace {
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_array_typedef_with_brackets(&self) -> bool {
        true
    }

    fn supports_comma_separated_trim(&self) -> bool {
        true
    }

    fn supports_numeric_literal_underscores(&self) -> bool {
        true
    }

    /// `'a' || j ->> 'b'` joins the extracted text, and `a || b * 2` the product.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match parser.peek_token_ref().token {
            Token::Arrow | Token::LongArrow => Some(Ok(self.prec_value(Precedence::DoubleColon))),
            Token::StringConcat => Some(Ok(self.prec_value(Precedence::PgOther))),
            _ => None,
        }
    }

    /// Columns are often named `user`, `date` or `interval`: a bare word is a column unless what
    /// follows shows otherwise.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let Some(steps_left) = self.steps_left.get().checked_sub(1) else {
            return Some(Err(ParserError::RecursionLimitExceeded));
        };
        self.steps_left.set(steps_left);
        let Token::Word(word) = &parser.peek_token_ref().token else { return None };
        match (word.keyword, &parser.peek_nth_token_ref(1).token) {
            (Keyword::NULL | Keyword::TRUE | Keyword::FALSE, _)
            | (_, Token::SingleQuotedString(_))
            | (Keyword::INTERVAL, Token::Number(..))
            | (Keyword::ARRAY, Token::LBracket) => None,
            // Left to itself, the parser retries these as names, which hides the real error.
            (Keyword::CASE, _) => {
                parser.advance_token();
                Some(parser.parse_case_expr())
            }
            (Keyword::NOT, _) => {
                parser.advance_token();
                Some(parser.parse_not())
            }
            (_, Token::LParen) => None,
            _ => Some(parser.parse_identifier().map(Expr::Identifier)),
        }
    }
}
