//! A message's content, which is a plain string in some records and a list of blocks in others.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::lenient_serde::LenientString;
use crate::agents::api::{Event, IgnoreRule};

/// The types of block that deja does not read, in any model's API.
const IGNORED_BLOCKS: &[IgnoreRule] = &[
    IgnoreRule::new(
        "the model's thinking",
        &[
            "content/reasoning*",
            "content/redacted-reasoning",
            "content/redacted_thinking",
            "content/think",
            "content/thinking",
        ],
    ),
    IgnoreRule::new(
        "media and attached files",
        &[
            "content/audio*",
            "content/container_upload",
            "content/document",
            "content/file",
            "content/image*",
            "content/input_audio",
            "content/input_file",
            "content/input_image",
            "content/media",
            "content/video*",
        ],
    ),
    IgnoreRule::new(
        "tools that the model's provider runs",
        &[
            "content/advisor_tool_result",
            "content/bash_code_execution_tool_result",
            "content/code_execution_tool_result",
            "content/mcp_tool_result",
            "content/search_result",
            "content/server_tool_use",
            "content/source",
            "content/text_editor_code_execution_tool_result",
            "content/tool_reference",
            "content/tool_search_tool_result",
            "content/web_fetch_tool_result",
            "content/web_search_tool_result",
        ],
    ),
    IgnoreRule::new(
        "markers within a reply",
        &[
            "content/fallback",
            "content/step-start",
            "content/tool-approval-*",
        ],
    ),
];

/// Accounts for a block of this type, which the reader has no use for.
pub fn unused_block(kind: &str) -> Event {
    Event::unused(&format!("content/{kind}"), IGNORED_BLOCKS)
}

/// A string, or a list of blocks of the type `B`. Null is read as an empty list, and an object as a
/// list of one block.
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

    /// The result of a tool can be an object of any shape, so one that is not a block is no error.
    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        let object = Value::deserialize(MapAccessDeserializer::new(map))?;
        Ok(Content::Blocks(Vec::from_iter(B::deserialize(object).ok())))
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
    #[serde(rename = "type", default)]
    kind: LenientString,
    pub text: Option<String>,
}

impl TextBlock {
    /// Accounts for the block if it has no text.
    pub fn unused(&self) -> Option<Event> {
        self.text.is_none().then(|| unused_block(&self.kind))
    }
}

impl Content<TextBlock> {
    /// Accounts for the blocks that [`Self::text`] leaves out.
    pub fn unused_blocks(&self) -> impl Iterator<Item = Event> {
        let blocks = match self {
            Self::Text(_) => &[][..],
            Self::Blocks(blocks) => &blocks[..],
        };
        blocks.iter().filter_map(TextBlock::unused)
    }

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
