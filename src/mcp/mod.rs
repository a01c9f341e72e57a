//! `deja mcp`: the history as one small tool, and sessions as resources.

mod stdio;
mod tool;

use anyhow::Result;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListResourcesResult, ListToolsResult, PaginatedRequestParams, ReadResourceRequestParams,
    ReadResourceResponse, ReadResourceResult, Resource, ResourceContents, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use crate::app::App;
use crate::history::{History, SessionFilter};
use crate::privacy::visibility::EntryPoint;
use crate::recall;
use crate::util::env::Env;
use crate::util::progress::SilentProgress;

const URI: &str = "deja://session/";
const LISTED_RESOURCES: usize = 20;

pub fn serve(env: &Env) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()?;
    runtime.block_on(async {
        let server = Server { env: env.clone() };
        // No handshake is demanded: scripts call a tool in their first line.
        rmcp::service::serve_directly(server, stdio::Stdio::new(), None)
            .waiting()
            .await?;
        Ok(())
    })
}

struct Server {
    env: Env,
}

impl Server {
    /// Opens the history anew for every request, since a server lives as long as its session.
    fn ask<T>(&self, ask: impl Fn(&History) -> Result<T>) -> Result<T> {
        App::open_for(&self.env, EntryPoint::Mcp)?.query_history(&SilentProgress, ask)
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_tools()
            .enable_resources()
            .build();
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("deja", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(vec![tool::description()]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = tool::Call::parse(&request.name, request.arguments.unwrap_or_default());
        let call = call.map_err(|message| ErrorData::invalid_params(message, None))?;
        // As a result and not a protocol error, so that the model reads it and can try otherwise.
        let result = match self.ask(|history| call.answer(history)) {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
        };
        Ok(result.into())
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        // Clients ask at start-up, which must not wait for a first snapshot.
        let list = || -> Result<Vec<Resource>> {
            let deja = App::open_for(&self.env, EntryPoint::Mcp)?;
            let history = deja.indexed_history()?;
            let rows = history
                .list(&SessionFilter::default())?
                .into_iter()
                .take(LISTED_RESOURCES);
            let resources = rows.map(|row| Resource::new(format!("{URI}{}", row.key), &row.title));
            Ok(resources
                .map(|resource| resource.with_mime_type("text/markdown"))
                .collect())
        };
        Ok(ListResourcesResult::with_all_items(
            list().unwrap_or_default(),
        ))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let key = request.uri.strip_prefix(URI).unwrap_or(&request.uri);
        let digest =
            self.ask(|history| recall::session_digest(history, history.find(key, None)?, None));
        let digest =
            digest.map_err(|error| ErrorData::invalid_params(format!("{error:#}"), None))?;
        tool::note(&self.env, "resource", &digest);
        let contents =
            ResourceContents::text(digest.text, &request.uri).with_mime_type("text/markdown");
        Ok(ReadResourceResult::new(vec![contents]).into())
    }
}
