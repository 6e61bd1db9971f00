//! Names come from users' files and folders, and must show as text wherever they are printed.

/// `text` with its control characters spelt out, since a terminal would take them as commands.
pub fn terminal_text(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// `text` for the inside of a Markdown line or table cell.
pub fn markdown_text(text: &str) -> String {
    let chars = Vec::from_iter(terminal_text(text).chars());
    let is_letter = |at: Option<usize>| at.and_then(|at| chars.get(at)).is_some_and(|c| c.is_alphanumeric());
    let escape = |(at, &c): (usize, &char)| match c {
        // Inside a word it is no emphasis.
        '_' if is_letter(at.checked_sub(1)) && is_letter(Some(at + 1)) => c.to_string(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '$' => format!("\\{c}"),
        _ => c.to_string(),
    };
    chars.iter().enumerate().map(escape).collect()
}

/// `text` for LaTeX's text mode.
pub fn latex_text(text: &str) -> String {
    let escape = |c: char| match c {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{c}"),
        '\\' => r"\textbackslash{}".into(),
        '~' => r"\textasciitilde{}".into(),
        '^' => r"\textasciicircum{}".into(),
        '|' => r"\textbar{}".into(),
        '<' => r"\textless{}".into(),
        '>' => r"\textgreater{}".into(),
        '±' => r"$\pm$".into(),
        '†' => r"$^\dagger$".into(),
        '‡' => r"$^\ddagger$".into(),
        '–' => "--".into(),
        _ => c.to_string(),
    };
    terminal_text(text).chars().map(escape).collect()
}
