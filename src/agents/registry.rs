//! Every agent that deja reads. `docs/agents.md` is made from this list.

use super::Agent;
use super::builtin::*;

pub const ALL: &[&Agent] = &[
    &kimi::AGENT,
    &claude::AGENT,
    &codex::AGENT,
    &opencode::AGENT,
    &gemini::AGENT,
    &qwen::AGENT,
    &copilot::AGENT,
    &pi::AGENT,
    &deepseek::AGENT,
    &aider::AGENT,
    &mcode::AGENT,
    &cursor::AGENT,
    &copilot_chat::AGENT,
    &cline::CLINE,
    &cline::ROO,
    &cline::KILO,
    &zed::AGENT,
    &goose::AGENT,
    &continue_dev::AGENT,
    &amp::AGENT,
    &crush::AGENT,
    &kiro::AGENT,
    &antigravity::AGENT,
    &grok::AGENT,
    &hermes::AGENT,
    &openclaw::AGENT,
    &kimi_cli::AGENT,
    &droid::AGENT,
    &vibe::AGENT,
    &openhands::AGENT,
    &gptme::AGENT,
    &reasonix::AGENT,
    &codebuddy::AGENT,
    &commandcode::AGENT,
    &codewhale::AGENT,
    &clawcode::AGENT,
    &forge::AGENT,
    &omnigent::AGENT,
    &devin::AGENT,
    &junie::AGENT,
    &ante::AGENT,
    &muse::AGENT,
    &codearts::AGENT,
    &derived::trae::AGENT,
    &derived::claude::QODER,
    &derived::claude::COWORK,
    &derived::claude::CHERRY_STUDIO,
    &derived::claude::IFLOW,
    &derived::others::GIGACODE,
    &derived::others::KIMI_WORK,
    &derived::opencode::MIMO,
    &derived::opencode::TELEAGENT,
    &derived::opencode::ZCODE,
    &derived::pi::OMP,
    &derived::pi::GAJAE,
    &derived::pi::SENPI,
    &derived::pi::KIMCHI,
    &derived::pi::PRIME,
];

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    const UPDATE: &str = "UPDATE_DOCS=1 cargo test agents_page";
    const START: &str = "<!-- generated from src/harness/registry.rs -->\n";
    const END: &str = "<!-- end of generated tables -->";

    fn code(words: impl IntoIterator<Item = String>, separator: &str) -> String {
        let words: Vec<_> = words.into_iter().map(|word| format!("`{word}`")).collect();
        words.join(separator)
    }

    fn support(agent: &Agent) -> String {
        let (wiring, has_hooks) = (&agent.wiring, !agent.wiring.hooks.is_empty());
        let captured = if has_hooks {
            "after each turn"
        } else {
            "by the next deja command"
        };
        let ways = [
            has_hooks.then_some("automatic"),
            (!wiring.mcp.is_empty()).then_some("tool"),
            wiring.skills.map(|_| "skill"),
        ];
        let recalled = Vec::from_iter(ways.into_iter().flatten()).join(", ");
        let recalled = if recalled.is_empty() { "no" } else { &recalled };
        let resumed = match (agent.resume_template, agent.resumer) {
            ([], _) => "no",
            (_, None) if !agent.accepts_restored_files => "while the agent has it",
            (_, None) => "even if deleted",
            (_, Some(_)) => "from any machine or agent",
        };
        let handoff = if agent.prompt_template.is_empty() {
            "no"
        } else {
            "yes"
        };
        let (name, id, evidence) = (agent.name, agent.id, agent.evidence);
        format!(
            "| {name} | `{id}` | {evidence} | {captured} | {recalled} | {resumed} | {handoff} |\n"
        )
    }

    fn places(agent: &Agent) -> String {
        let list = |places: &[&str]| code(places.iter().map(|&place| place.to_owned()), ", ");
        let kinds = agent
            .stores
            .split(|&place| place == crate::agents::api::store_paths::GROUP_SEPARATOR);
        let stores = Vec::from_iter(kinds.map(list)).join("; ");
        let (id, home) = (agent.id, list(agent.home));
        let parts = agent.wiring.mcp.iter().chain(agent.wiring.hooks);
        let mut files = Vec::from_iter(parts.filter_map(|part| part.file.last().copied()));
        files.sort();
        files.dedup();
        format!("| `{id}` | {home} | {stores} | {} |\n", list(&files))
    }

    #[test]
    fn the_agents_page_is_current() {
        let mut tables = "\n| Agent | Id | Read | Captured | Recalled | Resumed | Handoff |\n\
            |---|---|---|---|---|---|---|\n"
            .to_owned();
        tables.extend(ALL.iter().map(|agent| support(agent)));
        tables += "\n| Id | Home | Stores | What `deja install` writes to |\n|---|---|---|---|\n";
        tables.extend(ALL.iter().map(|agent| places(agent)));

        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/agents.md");
        let page = std::fs::read_to_string(&path).unwrap();
        let (before, after) = (
            page.split_once(START).unwrap().0,
            page.split_once(END).unwrap().1,
        );
        let current = format!("{before}{START}{tables}\n{END}{after}");
        if std::env::var_os("UPDATE_DOCS").is_some() {
            return std::fs::write(path, current).unwrap();
        }
        assert!(page == current, "docs/agents.md is stale; run `{UPDATE}`");
    }

    #[test]
    fn every_agent_is_found_by_its_id_and_its_name() {
        for agent in ALL {
            for word in [agent.id.to_owned(), agent.name.replace(' ', "-")] {
                assert_eq!(crate::agents::find(&word).unwrap().name, agent.name);
            }
        }
        assert_eq!(crate::agents::find("dsh").unwrap().id, "deepseek");
    }
}
