//! Markdown as lines of a terminal.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::text::{self, ACCENT, BOLD, DIM, MatchedWords, NAME, PLAIN, Spans, safe_span};

/// Every line opens with `gutter`.
pub fn render_markdown(
    source: &str,
    gutter: Span<'static>,
    marks: &MatchedWords,
    cells: usize,
) -> Vec<Line<'static>> {
    let mut writer = MarkdownRenderer {
        matched_words: marks,
        width: cells,
        lines: Vec::new(),
        current_line: Spans::new(),
        styles: Vec::new(),
        indent: vec![gutter],
        bullet: None,
        list_counters: Vec::new(),
        table_rows: Vec::new(),
        needs_blank_line: false,
    };
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    Parser::new_ext(source, options).for_each(|event| writer.handle_event(event));
    writer.end_line();
    writer.lines
}

struct MarkdownRenderer<'a> {
    matched_words: &'a MatchedWords,
    width: usize,
    lines: Vec<Line<'static>>,
    current_line: Spans,
    styles: Vec<Style>,
    indent: Spans,
    /// Stands in for the innermost indent on an item's first line.
    bullet: Option<Span<'static>>,
    /// The next number of each open list.
    list_counters: Vec<Option<u64>>,
    table_rows: Vec<Vec<Spans>>,
    needs_blank_line: bool,
}

impl MarkdownRenderer<'_> {
    fn handle_event(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start_tag(tag),
            Event::End(tag) => self.end_tag(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.push_text(&text, PLAIN)
            }
            Event::Code(text) => self.push_text(&text, NAME),
            // People end a line in a prompt because they mean to.
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => {
                self.push_text("───", DIM);
                self.end_block();
            }
            _ => {}
        }
    }

    fn start_tag(&mut self, tag: Tag) {
        let outer = self.styles.last().copied().unwrap_or_default();
        self.styles.push(outer.patch(match tag {
            Tag::Heading { .. } => ACCENT.bold(),
            Tag::Strong | Tag::TableHead => BOLD,
            Tag::Emphasis => PLAIN.italic(),
            Tag::Strikethrough => PLAIN.crossed_out(),
            Tag::Link { .. } | Tag::Image { .. } => PLAIN.underlined(),
            Tag::CodeBlock(_) => NAME,
            _ => PLAIN,
        }));
        match tag {
            Tag::BlockQuote(_) => self.push_indent(safe_span("│ ", DIM)),
            Tag::CodeBlock(_) => self.push_indent(safe_span("  ", PLAIN)),
            Tag::List(first) => {
                self.end_line();
                self.list_counters.push(first);
            }
            Tag::Item => {
                let bullet = match self.list_counters.last_mut() {
                    Some(Some(next)) => format!("{}. ", std::mem::replace(next, *next + 1)),
                    _ => "• ".to_owned(),
                };
                let bullet = safe_span(&bullet, DIM);
                self.push_indent(" ".repeat(bullet.width()).into());
                self.bullet = Some(bullet);
            }
            Tag::Table(_) | Tag::Heading { .. } | Tag::HtmlBlock => self.end_line(),
            Tag::TableHead | Tag::TableRow => self.table_rows.push(Vec::new()),
            _ => {}
        }
    }

    fn end_tag(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock => self.end_block(),
            TagEnd::BlockQuote(_) | TagEnd::CodeBlock => {
                self.end_block();
                self.indent.pop();
            }
            TagEnd::Item => {
                self.end_line();
                self.indent.pop();
                self.bullet = None;
            }
            TagEnd::List(_) => {
                self.list_counters.pop();
                self.needs_blank_line |= self.list_counters.is_empty();
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.current_line);
                self.table_rows
                    .last_mut()
                    .into_iter()
                    .for_each(|row| row.push(cell.clone()));
            }
            TagEnd::Table => self.end_table(),
            _ => {}
        }
    }

    fn push_indent(&mut self, indent: Span<'static>) {
        self.end_line();
        self.push_blank_line_if_needed();
        self.indent.push(indent);
    }

    fn push_text(&mut self, text: &str, style: Style) {
        let style = self.styles.last().unwrap_or(&PLAIN).patch(style);
        for line in text.split_inclusive('\n') {
            let words = line.trim_end_matches(['\r', '\n']);
            self.current_line
                .extend(self.matched_words.highlight(words, style));
            if line.ends_with('\n') {
                self.end_line();
            }
        }
    }

    /// However deep the nesting, half the width stays for the text.
    fn line_prefix(&self) -> Spans {
        let depth = self.indent.len().min((self.width / 6).max(1));
        self.indent[..depth].to_vec()
    }

    fn push_blank_line_if_needed(&mut self) {
        if std::mem::take(&mut self.needs_blank_line) {
            self.lines.push(self.line_prefix().into());
        }
    }

    fn end_line(&mut self) {
        if self.current_line.is_empty() {
            return;
        }
        self.push_blank_line_if_needed();
        let (mut first, rest) = (self.line_prefix(), self.line_prefix());
        if let Some(bullet) = self.bullet.take() {
            first.pop();
            first.push(bullet);
        }
        let open = std::mem::take(&mut self.current_line);
        self.lines
            .extend(text::wrap(&open, [&first, &rest], self.width));
    }

    fn end_block(&mut self) {
        self.end_line();
        self.needs_blank_line = true;
    }

    /// In columns if they fit, and else as running text.
    fn end_table(&mut self) {
        let rows = std::mem::take(&mut self.table_rows);
        let widest = |column: usize| {
            let cells = rows.iter().filter_map(|row| row.get(column));
            cells.map(|cell| text::total_width(cell)).max().unwrap_or(0)
        };
        let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(widest).collect();
        let needed = widths.iter().map(|width| width + 3).sum::<usize>();
        let fits = needed + text::total_width(&self.line_prefix()) <= self.width + 3;
        for row in rows {
            for (column, (cell, width)) in row.into_iter().zip(&widths).enumerate() {
                let padding = if fits {
                    width - text::total_width(&cell)
                } else {
                    0
                };
                self.current_line.extend(cell);
                if column + 1 < widths.len() {
                    self.current_line
                        .push(safe_span(&format!("{:padding$} │ ", ""), DIM));
                }
            }
            self.end_line();
        }
        self.needs_blank_line = true;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shown(source: &str, cells: usize) -> Vec<String> {
        let lines = render_markdown(source, "".into(), &MatchedWords::default(), cells);
        let plain = |line: &Line| line.to_string().trim_end().to_owned();
        lines.iter().map(plain).collect()
    }

    #[test]
    fn lists_code_and_tables_keep_their_shape() {
        let source = "# Plan\n1. round the total once\n   - at the end\n\n```\nf(\n\n  x)\n```\n\
            |a|b|\n|-|-|\n|long|c|";
        let expected = "Plan\n\n1. round the total\n   once\n   • at the end\n\n  f(\n\n    x)\n\n\
            a    │ b\nlong │ c";
        assert_eq!(shown(source, 20).join("\n"), expected);
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn no_markup_yields_a_control_character(
            source in "(\n|> |- |1\\. |```|\\||\\|-\\|\n|&#27;|\x1b|\r|<b>|\\*|折| |a){0,40}",
            cells in 0..40_usize,
        ) {
            prop_assert!(!shown(&source, cells).concat().contains(char::is_control));
        }
    }
}
