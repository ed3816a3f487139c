//! Finds modules that depend on each other.
//!
//! A module includes its children, so only siblings can be in a circle. An item belongs to the module that defines it,
//! whoever exports it. Dependencies are read from paths, so a method that is added to another module's type is not seen.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    /// What each name stands for that `use` brings in.
    imports: BTreeMap<String, Segments>,
    paths: BTreeSet<Segments>,
}

/// One description for each group of modules that are in a circle, with a reason for each dependency.
pub(crate) fn find(source: &Path) -> Vec<String> {
    let modules = read_modules(source);
    let mut edges = BTreeMap::new();
    for (name, module) in &modules {
        for path in &module.paths {
            let Some(owner) = resolve(&modules, name, path) else { continue };
            let Some(fork) = name.iter().zip(&owner).position(|(ours, theirs)| ours != theirs) else { continue };
            let reasons: &mut BTreeSet<_> = edges.entry((&name[..=fork], owner[..=fork].to_vec())).or_default();
            reasons.insert(format!("{} uses {}", name.join("::"), path.join("::")));
        }
    }
    let reachable = |start: &[String]| {
        let (mut reached, mut next) = (BTreeSet::new(), vec![start.to_vec()]);
        while let Some(module) = next.pop() {
            let targets = edges.keys().filter(|(from, _)| *from == module).map(|(_, to)| to.clone());
            next.extend(targets.filter(|to| reached.insert(to.clone())));
        }
        reached
    };
    let mut circles: BTreeMap<_, String> = BTreeMap::new();
    for ((from, to), reasons) in edges.iter().filter(|((from, to), _)| reachable(to).contains(*from)) {
        let reasons = reasons.iter().take(3).cloned().collect::<Vec<_>>().join(", ");
        let circle = circles.entry(reachable(to)).or_insert_with(|| format!("a circle in {}:", source.display()));
        circle.push_str(&format!("\n  {} -> {}: {reasons}", from.join("::"), to.join("::")));
    }
    circles.into_values().collect()
}

fn read_modules(source: &Path) -> BTreeMap<Segments, Module> {
    let mut modules: BTreeMap<_, Module> = BTreeMap::new();
    for file in crate::files(source).iter().filter(|file| file.extension().is_some_and(|it| it == "rs")) {
        let relative = file.strip_prefix(source).unwrap().with_extension("");
        let mut name: Segments = relative.iter().map(|part| part.to_string_lossy().into_owned()).collect();
        name.retain(|part| !["lib", "main", "mod"].contains(&part.as_str()));
        if !name.iter().any(|part| part == "tests") {
            modules.entry(name).or_default().scan(fs::read_to_string(file).unwrap().parse().unwrap());
        }
    }
    modules
}

/// The module that defines what `path` names in the module `from`, unless that is in another crate.
fn resolve(modules: &BTreeMap<Segments, Module>, from: &[String], path: &[String]) -> Option<Segments> {
    let mut module = from.to_vec();
    for (place, segment) in path.iter().enumerate() {
        let child = [&module[..], std::slice::from_ref(segment)].concat();
        let import = modules.get(&module)?.imports.get(segment).filter(|import| import[0] != *segment);
        match (segment.as_str(), import) {
            ("crate", _) => module.clear(),
            ("super", _) => _ = module.pop()?,
            ("self", _) => {}
            _ if modules.contains_key(&child) => module = child,
            (_, Some(import)) => return resolve(modules, &module, &[import, &path[place + 1..]].concat()),
            _ => return (place > 0).then_some(module),
        }
    }
    Some(module)
}

impl Module {
    /// Reads tokens rather than a syntax tree, which would hide the paths in a macro's arguments.
    fn scan(&mut self, tokens: TokenStream) {
        let tokens = Vec::from_iter(tokens);
        let mut rest = &tokens[..];
        loop {
            rest = match rest {
                [] => return,
                [TokenTree::Ident(word), TokenTree::Ident(name), _, rest @ ..] if word == "mod" && name == "tests" => {
                    rest
                }
                [TokenTree::Ident(word), rest @ ..] if word == "use" => self.scan_path(Vec::new(), rest, true),
                [TokenTree::Ident(_), ..] => self.scan_path(Vec::new(), rest, false),
                [TokenTree::Group(group), rest @ ..] => {
                    self.scan(group.stream());
                    rest
                }
                [_, rest @ ..] => rest,
            }
        }
    }

    /// Reads one path, or one tree of them, and returns what follows.
    fn scan_path<'a>(&mut self, mut path: Segments, mut rest: &'a [TokenTree], is_import: bool) -> &'a [TokenTree] {
        let is = |token: &TokenTree, text: &str| token.to_string() == text;
        loop {
            match rest {
                [TokenTree::Ident(segment), after @ ..] => {
                    path.extend((segment != "self" || path.is_empty()).then(|| segment.to_string()));
                    rest = after;
                }
                [TokenTree::Group(tree), after @ ..] if is_import && tree.delimiter() == Delimiter::Brace => {
                    for branch in
                        Vec::from_iter(tree.stream()).split(|token| is(token, ",")).filter(|it| !it.is_empty())
                    {
                        self.scan_path(path.clone(), branch, true);
                    }
                    return after;
                }
                _ => break,
            }
            match rest {
                [one @ TokenTree::Punct(_), other, after @ ..] if is(one, ":") && is(other, ":") => rest = after,
                _ => break,
            }
        }
        if let Some(last) = path.last().filter(|_| is_import) {
            let name = match rest {
                [word, alias, ..] if is(word, "as") => alias.to_string(),
                _ => last.clone(),
            };
            self.imports.insert(name, path.clone());
        }
        if path.len() > 1 {
            self.paths.insert(path);
        }
        rest
    }
}
