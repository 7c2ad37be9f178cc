//! The schema as a picture.

use odm_core::{prelude::*, schema::MapEdgeKind::*};

#[derive(Debug, Embedded)]
struct Comment {
    replies: Vec<Comment>,
}

#[derive(Debug, Embedded)]
enum Payment {
    Cash,
    Card {
        #[reference(dbref, on_delete = cascade)]
        holder: Id<Author>,
    },
}

#[derive(Debug, Embedded)]
struct Title {
    title: String,
}

#[derive(Debug, Model)]
#[odm(collection = "a\"] --> <b>*x*")]
struct Author {
    id: Id<Author>,
    #[subset(Post, by = author, sort = title, max = 3)]
    latest: Vec<Title>,
}

#[derive(Debug, Model)]
#[odm(collection = "posts")]
struct Post {
    id: Id<Post>,
    #[reference]
    author: Id<Author>,
    title: String,
    #[embed(keep_last = 9)]
    comments: Vec<Comment>,
    payment: Option<Payment>,
}

#[test]
fn the_map_follows_recursive_types_and_variants_and_escapes_names() {
    let map = schema![Author, Post].map().unwrap();
    let name = |node: usize| map.nodes[node].name.as_str();
    let edges: Vec<_> =
        map.edges.iter().map(|edge| (name(edge.from), edge.kind, name(edge.to), &*edge.lines[0])).collect();
    let expected = [
        ("Author", Embeds, "Title", "latest (up to 3)"),
        ("Post", Embeds, "Comment", "comments (the last 9)"),
        ("Comment", Embeds, "Comment", "replies (any number)"),
        ("Post", Embeds, "Payment", "payment"),
        ("Payment", Embeds, "Card", "Card"),
        ("Post", References, "Author", "author (on delete restrict)"),
        ("Card", References, "Author", "holder (on delete cascade)"),
        ("Post", Feeds, "Author", "latest = the first 3"),
    ];
    assert_eq!(edges, expected);
    assert!(map.to_string().contains("a#34;#93; #45;#45;#62; #60;b#62;#42;x#42;"), "{map}");
}

#[derive(Debug, Model)]
#[odm(collection = "folders")]
struct Folder {
    id: Id<Folder>,
    #[tree(parent)]
    parent: Option<Id<Folder>>,
    #[outlier(max = 9)]
    readers: Vec<i64>,
    has_overflow: bool,
}

#[derive(Debug, Model)]
#[odm(collection = "app")]
#[key(org = String)]
struct Org {
    id: Id<Org>,
    #[outlier(max = 9)]
    fans: Vec<i64>,
    has_overflow: bool,
}

#[derive(Debug, Model)]
#[odm(collection = "app")]
#[key(desk = i64, under = Org)]
struct Desk {
    id: Id<Desk>,
}

#[test]
fn the_map_shows_trees_keys_and_side_collections() {
    let map = schema![Folder, Org, Desk].map().unwrap();
    let edges: Vec<_> = map.edges.iter().map(|edge| (edge.from, edge.to, &*edge.lines[0])).collect();
    let owner = "owner (on delete cascade)";
    assert_eq!(edges, [(0, 0, "parent (tree)"), (2, 1, "id (under its key)"), (3, 0, owner), (4, 1, owner)]);
    assert_eq!(map.nodes[3].collection.as_deref(), Some("folders.readers"));
}

#[test]
fn the_book_shows_the_shop_as_it_is() {
    let map = shop_models::schema().map().unwrap();
    let page = include_str!("../../book/src/command-line.md").replace("\r\n", "\n");
    assert!(page.contains(&format!("```mermaid\n{map}```")), "book/src/command-line.md should hold:\n{map}");
    let picture = include_str!("../../book/src/shop.svg");
    let lines = map.nodes.iter().flat_map(|node| &node.members).chain(map.edges.iter().flat_map(|edge| &edge.lines));
    for line in lines {
        assert!(picture.contains(&format!(">{line}<")), "render book/src/shop.svg again: it lacks `{line}`");
    }
}
