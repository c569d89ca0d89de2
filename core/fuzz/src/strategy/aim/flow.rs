//! The control flow of the user's code across functions, to tell what a call must pass on its way to a line.

use std::collections::HashSet;

use iced_x86::{FlowControl, Mnemonic};
use petgraph::algo::dominators;
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, Reversed, Walker};
use retake_process::call::Snapshot;
use retake_process::remote::Loaded;
use retake_program::{DebugInfo, FileAddr, Function, Type, TypeId, code};

/// Stands for every function that a pointer may lead to, so that each indirect call needs only one edge.
const ANY_POINTER: u64 = 1;
const GOAL: u64 = 2;

/// Its nodes are the run-time addresses of basic blocks.
pub struct Flow {
    graph: DiGraphMap<u64, ()>,
    blocks: Vec<u64>,
}

/// What calls through a pointer must agree on.
fn shape(debug: &DebugInfo, parameters: impl Iterator<Item = TypeId>) -> Vec<(bool, Option<u64>)> {
    parameters.map(|ty| (debug.types.pointee(ty).is_some(), debug.types.size(ty))).collect()
}

impl Flow {
    pub fn of(snapshot: &Snapshot) -> Self {
        let described: Vec<_> = snapshot.space.described().collect();
        let mut flow = Self { graph: DiGraphMap::new(), blocks: Vec::new() };
        let mut mentioned = HashSet::new();
        for &(loaded, debug) in &described {
            debug.functions.iter().for_each(|function| flow.add(snapshot, loaded, function, &mut mentioned));
            // Tables of functions, as the run has left them.
            for segment in loaded.module.segments.iter().filter(|segment| !segment.executable) {
                let start = loaded.placed(segment.addresses.start).next_multiple_of(8);
                let bytes = snapshot
                    .memory()
                    .read(start, (segment.addresses.end - segment.addresses.start).min(16 << 20) as usize);
                let words = (start..)
                    .step_by(8)
                    .zip(bytes.as_chunks().0)
                    .filter(|(at, _)| !loaded.module.imports().contains_key(&loaded.file_address(*at)));
                mentioned.extend(
                    words
                        .map(|(_, &word)| u64::from_le_bytes(word))
                        .filter(|&word| snapshot.space.module_at(word).is_some()),
                );
            }
        }
        let pointer_types = |debug: &DebugInfo| {
            let all = debug.types.all().filter_map(|ty| {
                if let Type::Function { parameters, .. } = ty {
                    Some(shape(debug, parameters.iter().copied()))
                } else {
                    None
                }
            });
            all.collect::<Vec<_>>()
        };
        let shapes: HashSet<_> = described.iter().flat_map(|(_, debug)| pointer_types(debug)).collect();
        for (loaded, debug) in described {
            for function in &debug.functions {
                let fits = debug.units.is_empty()
                    || shapes.contains(&shape(debug, function.parameters.iter().map(|parameter| parameter.ty)));
                let entry = function
                    .entry()
                    .map(|entry| loaded.placed(entry))
                    .filter(|entry| fits && mentioned.contains(entry));
                entry.into_iter().for_each(|entry| _ = flow.graph.add_edge(ANY_POINTER, entry, ()));
            }
        }
        flow.blocks.sort_unstable();
        flow
    }

    fn add(&mut self, snapshot: &Snapshot, loaded: &Loaded, function: &Function, mentioned: &mut HashSet<u64>) {
        let placed = |address: FileAddr| loaded.placed(address);
        let starts = code::block_starts(&loaded.module, function);
        let mut block = 0;
        let mut falls_from = None;
        let mut switches = Vec::new();
        let mut entered = HashSet::new();
        let mut edges = Vec::new();
        for instruction in code::instructions(&loaded.module, function) {
            if starts.binary_search(&FileAddr(instruction.ip())).is_ok() {
                block = placed(FileAddr(instruction.ip()));
                edges.extend(falls_from.map(|from| (from, block)));
            }
            let name = loaded.module.callee(&instruction);
            let imported = name
                .and_then(|name| snapshot.space.symbols(name).next())
                .filter(|_| loaded.function_at(placed(FileAddr(instruction.near_branch_target()))).is_none());
            match instruction.flow_control() {
                FlowControl::Call | FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch => {
                    edges.push((block, imported.unwrap_or(placed(FileAddr(instruction.near_branch_target())))))
                }
                FlowControl::IndirectCall => edges.push((block, imported.unwrap_or(ANY_POINTER))),
                FlowControl::IndirectBranch => switches.push(block),
                _ => mentioned.extend(
                    code::mention(&instruction)
                        .map(placed)
                        .filter(|&address| Some(address) != function.entry().map(placed)),
                ),
            }
            let never_returns = name.is_some_and(|name| {
                name.starts_with("__asan_report")
                    || matches!(name, "abort" | "exit" | "__assert_fail" | "__stack_chk_fail")
            });
            let ends = never_returns
                || matches!(
                    instruction.flow_control(),
                    FlowControl::Return
                        | FlowControl::UnconditionalBranch
                        | FlowControl::IndirectBranch
                        | FlowControl::Exception
                );
            falls_from = (!ends
                && (instruction.mnemonic() != Mnemonic::Nop
                    || falls_from.is_some()
                    || FileAddr(instruction.ip()) == function.entry().unwrap_or_default()))
            .then_some(block);
        }
        entered.extend(edges.iter().map(|&(_, to)| to));
        // The cases of a jump table are the blocks that nothing else leads to.
        let cases = starts
            .iter()
            .map(|&start| placed(start))
            .filter(|start| !entered.contains(start) && Some(*start) != function.entry().map(placed));
        edges.extend(cases.chain([ANY_POINTER]).flat_map(|case| switches.iter().map(move |&switch| (switch, case))));
        self.graph.extend(edges);
        self.blocks.extend(starts.into_iter().map(placed).inspect(|&start| _ = self.graph.add_node(start)));
    }

    fn with_goal<T>(&mut self, addresses: &[u64], work: impl FnOnce(&DiGraphMap<u64, ()>) -> T) -> T {
        self.graph.add_node(GOAL);
        for &address in addresses {
            let block = self.blocks[..self.blocks.partition_point(|&start| start <= address)].last();
            block.into_iter().for_each(|&block| _ = self.graph.add_edge(block, GOAL, ()));
        }
        let result = work(&self.graph);
        self.graph.remove_node(GOAL);
        result
    }

    /// Every block from which one of the addresses can be reached.
    pub fn sources(&mut self, addresses: &[u64]) -> HashSet<u64> {
        self.with_goal(addresses, |graph| Dfs::new(Reversed(graph), GOAL).iter(Reversed(graph)).collect())
    }

    /// The blocks that every way from `entry` to the addresses passes, in order.
    pub fn dominators(&mut self, entry: u64, addresses: &[u64]) -> Vec<u64> {
        let chain = |graph: &DiGraphMap<u64, ()>| {
            let tree = dominators::simple_fast(graph, entry);
            tree.dominators(GOAL).map(|chain| chain.filter(|&block| block > GOAL).collect::<Vec<_>>())
        };
        self.with_goal(addresses, chain).unwrap_or_default().into_iter().rev().collect()
    }
}
