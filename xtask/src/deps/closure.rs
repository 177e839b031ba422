//! What one crate brings into a user's build.
//!
//! The graph from `cargo metadata` has the features of the whole workspace merged, tests' included,
//! so it shows edges that a user of one crate never gets. We take only the versions from it, and
//! follow the features from that one crate ourselves.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::iter;

use anyhow::{Context, Result};
use cargo_metadata::semver::VersionReq;
use cargo_metadata::{Dependency, DependencyKind, Metadata, Package, PackageId};

/// Every package that is built for a crate with all its features, on any platform.
#[derive(Debug)]
pub(super) struct Closure<'a> {
    reached: BTreeMap<&'a PackageId, Reached<'a>>,
}

#[derive(Debug)]
struct Reached<'a> {
    package: &'a Package,
    /// The package that first asked for this one.
    from: Option<&'a PackageId>,
    features: BTreeSet<&'a str>,
}

impl<'a> Closure<'a> {
    pub(super) fn of(root: &'a Package, metadata: &'a Metadata) -> Result<Self> {
        let features = root.features.keys().map(String::as_str).collect();
        let mut closure = Self { reached: BTreeMap::new() };
        let mut requests = VecDeque::from([Reached { package: root, from: None, features }]);
        while let Some(request) = requests.pop_front() {
            let package = request.package;
            let Some(features) = closure.grant(request) else { continue };
            let enabled = expand(package, features);
            for dependency in &package.dependencies {
                if let Some(features) = features_asked_of(dependency, &enabled) {
                    let used = resolve(package, dependency, metadata)?;
                    requests.push_back(Reached {
                        package: used,
                        from: Some(&package.id),
                        features,
                    });
                }
            }
        }
        Ok(closure)
    }

    /// For each package, the names on a path from the root to it.
    pub(super) fn paths(&self) -> impl Iterator<Item = Vec<&'a str>> {
        self.reached.values().map(|end| {
            let steps = iter::successors(Some(end), |step| self.reached.get(step.from?));
            let mut names: Vec<_> = steps.map(|step| step.package.name.as_str()).collect();
            names.reverse();
            names
        })
    }

    /// Records a request. If that adds anything, gives all the features that its package now has.
    fn grant(&mut self, request: Reached<'a>) -> Option<&BTreeSet<&'a str>> {
        match self.reached.entry(&request.package.id) {
            Entry::Vacant(entry) => Some(&entry.insert(request).features),
            Entry::Occupied(entry) if request.features.is_subset(&entry.get().features) => None,
            Entry::Occupied(entry) => {
                let features = &mut entry.into_mut().features;
                features.extend(request.features);
                Some(features)
            }
        }
    }
}

/// All that `features` turn on: other features, `dep:name`, `name/feature` and `name?/feature`.
fn expand<'a>(package: &'a Package, features: &BTreeSet<&'a str>) -> BTreeSet<&'a str> {
    let is_optional = |name| package.dependencies.iter().any(|d| d.optional && key(d) == name);
    let mut enabled = BTreeSet::new();
    let mut pending: Vec<_> = features.iter().copied().collect();
    while let Some(entry) = pending.pop() {
        if enabled.insert(entry) {
            pending.extend(package.features.get(entry).into_iter().flatten().map(String::as_str));
            // `name/feature` also turns on the feature that is named after an optional dependency.
            pending.extend(entry.split_once('/').map(|(name, _)| name).filter(|&n| is_optional(n)));
        }
    }
    enabled
}

/// The features that a package with these entries `enabled` asks of `dependency`, if it uses it.
fn features_asked_of<'a>(
    dependency: &'a Dependency,
    enabled: &BTreeSet<&'a str>,
) -> Option<BTreeSet<&'a str>> {
    let name = key(dependency);
    let after = |prefix: String| enabled.iter().filter_map(move |e| e.strip_prefix(&prefix));
    let is_used = !dependency.optional
        || enabled.contains(format!("dep:{name}").as_str())
        || after(format!("{name}/")).next().is_some();
    (is_used && dependency.kind != DependencyKind::Development).then(|| {
        (dependency.features.iter().map(String::as_str))
            .chain(dependency.uses_default_features.then_some("default"))
            .chain(after(format!("{name}/")))
            .chain(after(format!("{name}?/")))
            .collect()
    })
}

/// The name by which a manifest's features speak of `dependency`.
fn key(dependency: &Dependency) -> &str {
    dependency.rename.as_deref().unwrap_or(&dependency.name)
}

/// The package that Cargo chose for `dependency` of `user`.
fn resolve<'a>(
    user: &Package,
    dependency: &Dependency,
    metadata: &'a Metadata,
) -> Result<&'a Package> {
    let nodes = metadata.resolve.iter().flat_map(|resolve| &resolve.nodes);
    // A path dependency without a version shows as `*`, which matches no pre-release.
    let accepts = |version| dependency.req == VersionReq::STAR || dependency.req.matches(version);
    nodes
        .filter(|node| node.id == user.id)
        .flat_map(|node| &node.dependencies)
        .map(|id| &metadata[id])
        .find(|package| package.name == dependency.name && accepts(&package.version))
        .with_context(|| format!("cargo did not resolve {} -> {}", user.name, dependency.name))
}
