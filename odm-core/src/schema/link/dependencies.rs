//! Which derived field is made from which.

use super::{Children, Derivation, LinkedModel, refuse};
use crate::{
    Result,
    query::{Path, Step},
    schema::version::overlaps,
};

/// A model's position, and a path in it.
type Place = (usize, Path);

struct Node {
    outputs: Vec<Place>,
    inputs: Vec<Place>,
}

impl Children {
    /// The child's paths that decide whether it counts, and for whom.
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.when.paths().into_iter().chain([&self.by.field])
    }
}

impl Derivation {
    /// One node for each field that this derives.
    fn nodes(&self) -> Vec<Node> {
        let from_children = |children: &Children, values: Vec<&Path>| {
            let inputs = children.inputs().chain(values).map(|path| (children.by.child, path.clone())).collect();
            vec![Node { outputs: vec![(children.parent, children.field.clone())], inputs }]
        };
        match self {
            Derivation::Relation(relation) => relation
                .copies
                .iter()
                .map(|copy| {
                    let source = (!copy.frozen).then(|| (relation.target, copy.source.clone()));
                    let inputs = source.into_iter().chain([(relation.child, relation.field.clone())]).collect();
                    Node { outputs: vec![(relation.child, relation.copy_path(copy))], inputs }
                })
                .collect(),
            Derivation::Function(function) => {
                let inputs = function
                    .inputs
                    .iter()
                    .map(|input| (function.model, function.field.parent().join(Step::Field(input))));
                vec![Node { outputs: vec![(function.model, function.field.clone())], inputs: inputs.collect() }]
            }
            Derivation::Total(total) => from_children(&total.children, total.value.iter().collect()),
            Derivation::Subset(subset) => {
                let sorted = subset.sort.iter().map(|(path, _)| path);
                from_children(&subset.children, sorted.chain(subset.projection.iter().map(|(_, path)| path)).collect())
            }
        }
    }

    /// What this reads and writes within one document, before that is stored.
    fn within_document(&self) -> Node {
        let outputs = self.nodes().into_iter().flat_map(|node| node.outputs).collect();
        let inputs = match self {
            Derivation::Relation(relation) => vec![(relation.child, relation.field.clone())],
            Derivation::Function(_) => self.nodes().into_iter().flat_map(|node| node.inputs).collect(),
            Derivation::Total(_) | Derivation::Subset(_) => Vec::new(),
        };
        Node { outputs, inputs }
    }
}

/// Sorts derivations so that each follows those it reads, after refusing any cycle among fields.
pub(super) fn ordered(derivations: Vec<Derivation>, models: &[LinkedModel]) -> Result<Vec<Derivation>> {
    sorted(&derivations.iter().flat_map(Derivation::nodes).collect::<Vec<_>>(), models)?;
    let order = sorted(&derivations.iter().map(Derivation::within_document).collect::<Vec<_>>(), models)?;
    Ok(order.into_iter().map(|at| derivations[at].clone()).collect())
}

fn sorted(nodes: &[Node], models: &[LinkedModel]) -> Result<Vec<usize>> {
    let dotted = |places: &[Place]| places.iter().map(|(model, path)| (*model, path.dotted())).collect::<Vec<_>>();
    let (inputs, outputs): (Vec<_>, Vec<_>) =
        nodes.iter().map(|node| (dotted(&node.inputs), dotted(&node.outputs))).unzip();
    let reads = |reader: usize, writer: usize| {
        inputs[reader].iter().any(|(model, input)| {
            outputs[writer].iter().any(|(other, output)| model == other && overlaps(input, output))
        })
    };
    let (mut order, mut waiting) = (Vec::new(), (0..nodes.len()).collect::<Vec<_>>());
    while let Some(&first) = waiting.first() {
        let blocker = |reader: usize| waiting.iter().copied().find(|writer| reads(reader, *writer));
        let (ready, blocked): (Vec<_>, Vec<_>) = waiting.iter().partition(|reader| blocker(**reader).is_none());
        if ready.is_empty() {
            // Following blockers for as many steps as there are nodes ends on the cycle itself.
            let on_cycle = (0..nodes.len()).fold(first, |at, _| blocker(at).unwrap_or(at));
            let (model, path) = &nodes[on_cycle].outputs[0];
            return refuse(
                models[*model].shape,
                path,
                "is derived from itself, through a cycle of rules; make one of them a plain field or `frozen`",
            );
        }
        order.extend(ready);
        waiting = blocked;
    }
    Ok(order)
}
