//! A message's content, which is a plain string in some records and a list of blocks in others.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// A string, or a list of blocks of the type `B`. Null and objects are read as an empty list.
///
/// It has its own visitor, because for an untagged enum serde would first copy every block,
/// images included.
#[derive(Debug)]
pub enum Content<B> {
    Text(String),
    Blocks(Vec<B>),
}

impl<B> Default for Content<B> {
    fn default() -> Self {
        Self::Blocks(Vec::new())
    }
}

impl<'de, B: Deserialize<'de>> Deserialize<'de> for Content<B> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor(PhantomData))
    }
}

/// Deserialises a [`Content`] from whichever JSON type the record has.
struct ContentVisitor<B>(PhantomData<B>);

impl<'de, B: Deserialize<'de>> Visitor<'de> for ContentVisitor<B> {
    type Value = Content<B>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string or a list of blocks")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Content::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, blocks: A) -> Result<Self::Value, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(blocks)).map(Content::Blocks)
    }

    fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
        Ok(Content::default())
    }

    /// The result of a tool that the model provider runs is an object with no readable text.
    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_map(map).map(|_| Content::default())
    }
}

/// A type of block that can hold plain text.
pub trait FromText {
    fn from_text(text: String) -> Self;
}

impl<B: FromText> Content<B> {
    /// Returns the blocks. A plain string becomes one text block.
    pub fn into_blocks(self) -> Vec<B> {
        match self {
            Self::Blocks(blocks) => blocks,
            Self::Text(text) => vec![B::from_text(text)],
        }
    }
}

/// A block of which only the text matters. Blocks of media and of thinking have none.
#[derive(Debug, serde::Deserialize)]
pub struct TextBlock {
    pub text: Option<String>,
}

impl Content<TextBlock> {
    /// Returns the text, with a newline between blocks.
    pub fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Blocks(blocks) => {
                let texts = blocks.iter().filter_map(|block| block.text.as_deref());
                Vec::from_iter(texts).join("\n")
            }
        }
    }

    /// Returns the same as [`Self::text`], without copying a plain string.
    pub fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            blocks => blocks.text(),
        }
    }
}
