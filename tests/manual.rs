//! The manual against the code.

use std::{fs, path::Path};

use baton_operator::api::Reason;

#[test]
fn troubleshooting_explains_every_reason() {
    let page = fs::read_to_string("docs/troubleshooting.md").unwrap();
    let schema = schemars::schema_for!(Reason).to_value();
    let reasons: Vec<&str> =
        schema["oneOf"].as_array().unwrap().iter().map(|it| it["const"].as_str().unwrap()).collect();
    let first_cells: String = page.lines().filter_map(|line| line.split('|').nth(1)).collect();
    let missing: Vec<_> = reasons.iter().filter(|reason| !first_cells.contains(&format!("`{reason}`"))).collect();
    assert!(reasons.len() > 40 && missing.is_empty(), "{missing:?}");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let in_folder = |folder| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let pages = [".", "docs", "examples", "templates"]
        .into_iter()
        .flat_map(in_folder)
        .filter(|path| path.extension().is_some_and(|it| it == "md"));
    let mut broken = Vec::new();
    for page in pages {
        let text = fs::read_to_string(&page).unwrap();
        for link in
            text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()).filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !anchor.is_empty() && !anchors(&target).iter().any(|it| it == anchor) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

fn anchors(page: &Path) -> Vec<String> {
    let slug = |heading: &str| {
        heading
            .to_lowercase()
            .replace(|c: char| !c.is_alphanumeric() && c != ' ' && c != '-', "")
            .trim()
            .replace(' ', "-")
    };
    fs::read_to_string(page).unwrap().lines().filter(|line| line.starts_with('#')).map(slug).collect()
}
