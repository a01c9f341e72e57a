//! Renders Markdown as styled, wrapped lines for the terminal.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::text::{self, ACCENT, BOLD, DIM, MatchedWords, NAME, PLAIN, Spans, safe_span};

/// The width of the ` │ ` between two columns of a table.
const COLUMN_SEPARATOR_WIDTH: usize = 3;

/// Renders `source` in lines of `width` columns, each of which starts with `gutter`.
pub fn render_markdown(
    source: &str,
    gutter: Span<'static>,
    matched_words: &MatchedWords,
    width: usize,
) -> Vec<Line<'static>> {
    let mut renderer = MarkdownRenderer {
        matched_words,
        width,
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
    Parser::new_ext(source, options).for_each(|event| renderer.handle_event(event));
    renderer.end_line();
    renderer.lines
}

/// Turns the Markdown parser's events into lines.
struct MarkdownRenderer<'a> {
    matched_words: &'a MatchedWords,
    width: usize,
    /// The finished lines.
    lines: Vec<Line<'static>>,
    /// The text of the line being built, before it is wrapped.
    current_line: Spans,
    /// The style of each open tag, innermost last.
    styles: Vec<Style>,
    /// The gutter, followed by the indent of each open quote, code block or list item.
    indent: Spans,
    /// The bullet that replaces the innermost indent on a list item's first line.
    bullet: Option<Span<'static>>,
    /// The next item number of each open list, or `None` for a list with bullets.
    list_counters: Vec<Option<u64>>,
    /// The cells of the open table. They are held back until the column widths are known.
    table_rows: Vec<Vec<Spans>>,
    /// Whether a block has ended, so that an empty line must precede the next text.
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
            // A line break in a prompt is deliberate, so a soft break is kept too.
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
            Tag::List(first_number) => {
                self.end_line();
                self.list_counters.push(first_number);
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
                if let Some(row) = self.table_rows.last_mut() {
                    row.push(cell);
                }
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

    /// Returns the indent of a new line. Its depth is limited, so that about half of the width
    /// stays for the text.
    fn line_prefix(&self) -> Spans {
        let depth = self.indent.len().min((self.width / 6).max(1));
        self.indent[..depth].to_vec()
    }

    fn push_blank_line_if_needed(&mut self) {
        if std::mem::take(&mut self.needs_blank_line) {
            self.lines.push(self.line_prefix().into());
        }
    }

    /// Wraps the current line, if it has any text, and adds it to the finished lines.
    fn end_line(&mut self) {
        if self.current_line.is_empty() {
            return;
        }
        self.push_blank_line_if_needed();
        let mut first_prefix = self.line_prefix();
        let later_prefix = self.line_prefix();
        if let Some(bullet) = self.bullet.take() {
            first_prefix.pop();
            first_prefix.push(bullet);
        }
        let spans = std::mem::take(&mut self.current_line);
        self.lines
            .extend(text::wrap(&spans, &first_prefix, &later_prefix, self.width));
    }

    fn end_block(&mut self) {
        self.end_line();
        self.needs_blank_line = true;
    }

    /// Writes the table's rows, aligned in columns if they fit and as running text otherwise.
    fn end_table(&mut self) {
        let rows = std::mem::take(&mut self.table_rows);
        let widest = |column: usize| {
            let column_cells = rows.iter().filter_map(|row| row.get(column));
            column_cells
                .map(|cell| text::total_width(cell))
                .max()
                .unwrap_or(0)
        };
        let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(widest).collect();
        let needed = widths
            .iter()
            .map(|width| width + COLUMN_SEPARATOR_WIDTH)
            .sum::<usize>();
        let fits =
            needed + text::total_width(&self.line_prefix()) <= self.width + COLUMN_SEPARATOR_WIDTH;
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

    fn render_plain(source: &str, width: usize) -> Vec<String> {
        let lines = render_markdown(source, "".into(), &MatchedWords::default(), width);
        let plain = |line: &Line| line.to_string().trim_end().to_owned();
        lines.iter().map(plain).collect()
    }

    #[test]
    fn lists_code_and_tables_keep_their_shape() {
        let source = "# Plan\n1. round the total once\n   - at the end\n\n```\nf(\n\n  x)\n```\n\
            |a|b|\n|-|-|\n|long|c|";
        let expected = "Plan\n\n1. round the total\n   once\n   • at the end\n\n  f(\n\n    x)\n\n\
            a    │ b\nlong │ c";
        assert_eq!(render_plain(source, 20).join("\n"), expected);
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn no_markup_yields_a_control_character(
            source in "(\n|> |- |1\\. |```|\\||\\|-\\|\n|&#27;|\x1b|\r|<b>|\\*|折| |a){0,40}",
            width in 0..40_usize,
        ) {
            prop_assert!(!render_plain(&source, width).concat().contains(char::is_control));
        }
    }
}
