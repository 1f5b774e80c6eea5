//! Keeps users' text as text in HTML, XML and Markdown.

use super::printable;

/// For an element's text or an attribute's value. XML cannot hold control characters at all.
pub fn escape(text: &str) -> String {
    let lines: Vec<_> = text.split('\n').map(printable).collect();
    let mut escaped = String::new();
    for c in lines.join("\n").chars() {
        match c {
            '&' | '<' | '>' | '"' | '\'' => escaped += &format!("&#{};", u32::from(c)),
            '\u{fffe}' | '\u{ffff}' => escaped.push('\u{fffd}'),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// For an element's text, in which what stands between two backticks is code.
pub fn with_code(text: &str) -> String {
    let mut html = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('`')
        && let Some((code, after)) = after.split_once('`')
    {
        html += &format!("{}<code>{}</code>", escape(before), escape(code));
        rest = after;
    }
    html + &escape(rest)
}

/// One line of Markdown that shows `text` as it is. Even mdBook's `{{#include}}` stays text.
pub fn escape_markdown(text: &str) -> String {
    let line = printable(&text.split_whitespace().collect::<Vec<_>>().join(" "));
    let escape = |c: char| match c {
        '\\' | '`' | '*' | '_' | '{' | '}' | '[' | ']' | '<' | '>' | '#' | '&' | '|' | '~'
        | '!' => format!("\\{c}"),
        _ => c.to_string(),
    };
    line.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn markup_in_text_is_disarmed() {
        assert_eq!(super::escape("<b a=\"&\">\x1b\n"), "&#60;b a=&#34;&#38;&#34;&#62;␛\n");
        assert_eq!(super::with_code("`<a>` b ` c"), "<code>&#60;a&#62;</code> b ` c");
        assert_eq!(super::escape_markdown("{{#include x}}\n<b>"), r"\{\{\#include x\}\} \<b\>");
    }
}
