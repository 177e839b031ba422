//! The pages' links lead somewhere, and the tests that they cite exist.

use std::{fs, path::Path};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

#[test]
fn every_link_has_its_file_its_heading_and_its_test() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let guides = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = guides.chain(["README.md", "CHANGELOG.md"].map(|name| root.join(name)));

    let (mut checked, mut broken) = (0, Vec::new());
    for page in pages.filter(|page| page.extension().is_some_and(|kind| kind == "md")) {
        for (tag, text) in elements(&page) {
            if let Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } = tag
                && !dest_url.contains("://")
            {
                checked += 1;
                if !leads_somewhere(&page, &dest_url, &text) {
                    broken.push(format!("{}: [{text}]({dest_url})", page.display()));
                }
            }
        }
    }
    assert!(checked > 100 && broken.is_empty(), "of {checked} links: {broken:#?}");
}

fn leads_somewhere(page: &Path, url: &str, text: &str) -> bool {
    let (file, anchor) = url.split_once('#').unwrap_or((url, ""));
    let target = if file.is_empty() { page.into() } else { page.with_file_name(file) };
    if !target.exists() {
        false
    } else if !anchor.is_empty() {
        let mut elements = elements(&target).into_iter();
        elements.any(|(tag, text)| matches!(tag, Tag::Heading { .. }) && slug(&text) == anchor)
    } else if file.contains("/tests/") && text.contains('_') {
        fs::read_to_string(target).unwrap().contains(&format!("fn {text}"))
    } else {
        true
    }
}

/// A page's links, images and headings, each with its text.
fn elements(page: &Path) -> Vec<(Tag<'static>, String)> {
    let source = fs::read_to_string(page).unwrap();
    let (mut open, mut found) = (Vec::new(), Vec::new());
    for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
        match event {
            Event::Start(tag @ (Tag::Link { .. } | Tag::Image { .. } | Tag::Heading { .. })) => {
                open.push((tag.into_static(), String::new()));
            }
            Event::Text(text) | Event::Code(text) => {
                for (_, so_far) in &mut open {
                    so_far.push_str(&text);
                }
            }
            Event::End(TagEnd::Link | TagEnd::Image | TagEnd::Heading(_)) => {
                found.extend(open.pop());
            }
            _ => {}
        }
    }
    found
}

fn slug(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").replace(|c: char| c != '-' && !c.is_alphanumeric(), "")
}
