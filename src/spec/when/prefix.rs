//! Renames the commands that a condition mentions, for a template that is included with a prefix.

use cel::parser::pratt_parser::{Lexer, Token, TokenKind};

/// The condition with `prefix` before each command's name. It goes by tokens, so strings and comments stay as they are.
pub fn with_prefix(source: &str, prefix: &str) -> String {
    use TokenKind::{TokDot, TokIdent, TokLeftBracket, TokQuestion, TokString};
    let tokens = tokens(source);
    let (mut renamed, mut copied) = (String::new(), 0);
    for (position, token) in tokens.iter().enumerate() {
        let is_field = position > 0 && tokens[position - 1].kind == TokDot;
        if token.kind != TokIdent || &source[token.start..token.end] != "commands" || is_field || token.start < copied {
            continue;
        }
        let (access, optional, name) = match &tokens[position + 1..] {
            [access, question, name, ..] if question.kind == TokQuestion => (access, "?", name),
            [access, name, ..] => (access, "", name),
            _ => continue,
        };
        let text = &source[name.start..name.end];
        let replacement = match (access.kind, name.kind) {
            (TokDot, _) => format!("[{optional}'{prefix}{text}']"),
            (TokLeftBracket, TokString) => {
                let rest = text.trim_start_matches(['r', 'R']).trim_start_matches(['"', '\'']);
                let quote = &text[..text.len() - rest.len()];
                format!("[{optional}{quote}{prefix}{rest}")
            }
            _ => continue,
        };
        renamed += &source[copied..token.end];
        renamed += &replacement;
        copied = name.end;
    }
    renamed + &source[copied..]
}

/// The tokens up to the first error, without white space and comments.
pub fn tokens(source: &str) -> Vec<Token> {
    let mut lexer = Lexer::new(source);
    let all = std::iter::repeat_with(|| lexer.lex());
    all.take_while(|token| !matches!(token.kind, TokenKind::TokEnd | TokenKind::TokError))
        .filter(|token| !matches!(token.kind, TokenKind::TokWhitespace | TokenKind::TokComment))
        .collect()
}
