//! Adapts [`WordTokenizer`] to the interface that tantivy indexes text through.

use tantivy::tokenizer::{Token, TokenStream, Tokenizer};

use super::tokenizer::WordTokenizer;

impl Tokenizer for WordTokenizer {
    type TokenStream<'a> = WordStream<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> WordStream<'a> {
        WordStream {
            tokenizer: self,
            text,
            token: Token::default(),
            pending: None,
        }
    }
}

/// Presents the terms of one text to tantivy as tokens.
pub struct WordStream<'a> {
    tokenizer: &'a mut WordTokenizer,
    text: &'a str,
    token: Token,
    /// The tokens that `advance` has yet to return. They are collected on its first call.
    pending: Option<std::vec::IntoIter<Token>>,
}

impl TokenStream for WordStream<'_> {
    /// tantivy's indexer calls only this method, so indexing never collects a list of tokens.
    fn process(&mut self, sink: &mut dyn FnMut(&Token)) {
        let token = &mut self.token;
        self.tokenizer.for_each_term(self.text, |term| {
            token.text.clear();
            token.text.push_str(term.text);
            token.position = term.position;
            sink(token);
        });
    }

    fn advance(&mut self) -> bool {
        if self.pending.is_none() {
            let mut tokens = Vec::new();
            self.process(&mut |token| tokens.push(token.clone()));
            self.pending = Some(tokens.into_iter());
        }
        let Some(token) = self.pending.as_mut().and_then(Iterator::next) else {
            return false;
        };
        self.token = token;
        true
    }

    fn token(&self) -> &Token {
        &self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        &mut self.token
    }
}
