//! The map as a Mermaid flowchart.

use std::fmt;

use super::{Map, MapEdge, MapEdgeKind};

const HEAD: &str = r#"%%{init: {"flowchart": {"wrappingWidth": 400, "rankSpacing": 25}}}%%
flowchart TB
    classDef model fill:#dbeafe,stroke:#1d4ed8,color:#111827
    classDef embedded fill:#f3f4f6,stroke:#6b7280,color:#111827
    classDef note fill:none,stroke:none"#;

/// Text inside a label, in which quotes, HTML and Markdown would mean something.
fn escape(text: &str) -> String {
    let chars: Vec<_> = text.chars().collect();
    let is_letter = |at: usize| chars.get(at).is_some_and(|c| c.is_alphanumeric());
    let is_in_word = |at: usize| is_letter(at.wrapping_sub(1)) && is_letter(at + 1);
    let is_plain = |at: usize| is_letter(at) || " ,.()=".contains(chars[at]) || chars[at] == '_' && is_in_word(at);
    let write = |(at, c): (usize, &char)| if is_plain(at) { c.to_string() } else { format!("#{};", u32::from(*c)) };
    chars.iter().enumerate().map(write).collect()
}

fn lines(lines: &[String]) -> String {
    lines.iter().map(|line| escape(line)).collect::<Vec<_>>().join("<br>")
}

impl MapEdge {
    /// Copies and totals go along a reference, and share its arrow.
    fn arrow(&self) -> (usize, usize, bool) {
        (self.from, self.to, self.kind == MapEdgeKind::Embeds)
    }

    fn label(&self) -> String {
        format!("<b>{}</b><br>{}", format!("{:?}", self.kind).to_lowercase(), lines(&self.lines))
    }
}

impl fmt::Display for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEAD}")?;
        for (at, node) in self.nodes.iter().enumerate() {
            let about: Vec<_> = node.collection.iter().chain(&node.notes).cloned().collect();
            let about = if about.is_empty() { String::new() } else { format!("<br><i>{}</i>", lines(&about)) };
            let label = format!("<b>{}</b>{about}<hr>{}", escape(&node.name), lines(&node.members));
            match node.collection {
                Some(_) => writeln!(f, "    n{at}[\"{label}\"]:::model")?,
                None => writeln!(f, "    n{at}(\"{label}\"):::embedded")?,
            }
        }
        for (at, edge) in self.edges.iter().enumerate() {
            if self.edges[..at].iter().any(|earlier| earlier.arrow() == edge.arrow()) {
                continue;
            }
            let along = self.edges.iter().filter(|other| other.arrow() == edge.arrow());
            let label = along.map(MapEdge::label).collect::<Vec<_>>().join("<br>");
            let (tail, head) = if edge.kind == MapEdgeKind::Embeds { ("===", "==>") } else { ("---", "-->") };
            // The label is a node, since Mermaid lets the labels of arrows cover each other.
            writeln!(f, "    n{} {tail} e{at}[\"{label}\"]:::note {head} n{}", edge.from, edge.to)?;
        }
        Ok(())
    }
}
