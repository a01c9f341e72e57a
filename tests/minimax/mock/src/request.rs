//! The parts of an HTTP request and response that the mock's endpoints work with.

use std::collections::HashMap;

use serde_json::Value;
use tiny_http::Request;

/// An HTTP status code and a JSON body.
pub type JsonResponse = (u16, Value);

/// A request whose body has been read and whose query has been decoded.
pub struct ParsedRequest {
    /// The bearer token. It is `None` if the request also has an API key, so that it is refused.
    pub bearer: Option<String>,
    pub content_type: String,
    pub query: HashMap<String, String>,
    pub body: String,
}

impl ParsedRequest {
    /// Reads the body and headers of a request whose URL has this `query`.
    pub fn read(request: &mut Request, query: &str) -> Self {
        let body = std::io::read_to_string(request.as_reader()).unwrap_or_default();
        let header = |name| {
            let found = request
                .headers()
                .iter()
                .find(|header| header.field.equiv(name));
            found.map(|header| header.value.to_string())
        };
        let authorization = header("authorization").filter(|_| header("x-api-key").is_none());
        Self {
            bearer: authorization.and_then(|value| Some(value.strip_prefix("Bearer ")?.to_owned())),
            content_type: header("content-type").unwrap_or_default(),
            query: parse_form(query),
            body,
        }
    }
}

/// Decodes a query string or a form body.
pub fn parse_form(text: &str) -> HashMap<String, String> {
    let decode = |part: &str| {
        let spaced = part.replace('+', " ");
        let decoded = percent_encoding::percent_decode_str(&spaced);
        decoded.decode_utf8_lossy().into_owned()
    };
    let pairs = text.split('&').filter_map(|pair| pair.split_once('='));
    pairs
        .map(|(name, value)| (decode(name), decode(value)))
        .collect()
}
