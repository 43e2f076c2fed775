//! Assigns devices to ranks at the least total cost. This is a minimum-cost flow problem, solved by successive shortest
//! paths with Dijkstra's algorithm and node potentials.
//!
//! One unit of flow means that one rank takes one device. The unit flows from the rank through the device to a sink.
//! The costs put three goals in strict priority:
//!
//! 1. Share as little and as evenly as possible. The n-th user of a device pays `n * SHARING_WEIGHT`.
//! 2. Take idle devices before those that somebody else is using (`OUTSIDE_USE_WEIGHT`).
//! 3. Give the ranks the devices that they prefer (the costs from `costs.rs`).
//!
//! # An example
//!
//! Rank A sees GPUs 0 and 1, and prefers GPU 0. Rank B sees only GPU 0. S stands for `SHARING_WEIGHT`.
//!
//! ```text
//! A -> GPU 0 costs 0        GPU 0 -> sink costs S for the first unit, and 2S for the second
//! A -> GPU 1 costs 1        GPU 1 -> sink costs the same
//! B -> GPU 0 costs 0
//! ```
//!
//! A's unit goes first, along A -> GPU 0 -> sink, for S. B's unit could follow it through GPU 0, for 2S. But a path may
//! also run backwards along an edge that has flow, which undoes that flow. The path B -> GPU 0 -> A -> GPU 1 -> sink
//! costs only S + 1, and moves A out of the way. So A gets GPU 1, and B gets GPU 0.
//!
//! Often many flows have the same least cost. A second phase therefore goes through the ranks in order, and fixes each
//! one on the best device that it can have without raising the total. Four ranks for which two GPUs cost the same get
//! GPUs 0, 1, 0 and 1.
//!
//! The maintained crates for assignment problems take a square cost matrix, which cannot express a cost that rises with
//! each user. They would also bring more dependencies than the whole library has.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::place::index::{ByDevice, DeviceId, Position};
use crate::place::states::Load;

/// The cost of one step of `OutsideUse`. Larger than the sum of all the ranks' own costs.
const OUTSIDE_USE_WEIGHT: i64 = 1 << 47;
/// The cost of each further user of a device. Larger than the cost of a busy device plus all the ranks' own costs.
const SHARING_WEIGHT: i64 = 4 * OUTSIDE_USE_WEIGHT;

/// What one rank asks for.
#[derive(PartialEq, Eq)]
pub(super) struct Demand {
    /// The devices that the rank can take, each once.
    pub choices: Vec<Choice>,
    /// How many different devices the rank takes. At most the number of choices.
    pub count: usize,
}

/// A device that a rank can take, and what the device costs that rank.
#[derive(PartialEq, Eq)]
pub(super) struct Choice {
    pub device: DeviceId,
    pub cost: i64,
}

/// Returns the devices that each demand gets. `loads` says how heavily each device is used already.
pub(super) fn solve(demands: &[Demand], loads: &ByDevice<Load>) -> Vec<Vec<DeviceId>> {
    // Phase 1: find some flow of least cost.
    let (mut network, sources) = Network::new(demands, loads);
    for (demand, &source) in demands.iter().zip(&sources) {
        for _ in 0..demand.count {
            network.send_unit(source);
        }
    }

    // Phase 2: fix each rank's devices in turn, and break ties by `TieBreak`.
    let mut times_assigned: ByDevice<usize> = vec![0; loads.len()].into();
    let mut unfixed_ranks = network.ranks_by_source.clone();
    let mut result = Vec::new();
    for (demand, &source) in demands.iter().zip(&sources) {
        let mut fixed = Vec::new();
        if demand.count > 1 && network.ranks_by_source[source] > 1 {
            let tie_break = |choice| TieBreak::new(demand, &times_assigned, choice);
            fixed = network.fix_distinct_units(source, demand.count, unfixed_ranks[source], tie_break);
            for &choice in &fixed {
                times_assigned[demand.choices[choice].device] += 1;
            }
        }
        for _ in fixed.len()..demand.count {
            if let Some(choice) = network.fix_unit(source, |choice| TieBreak::new(demand, &times_assigned, choice)) {
                times_assigned[demand.choices[choice].device] += 1;
                fixed.push(choice);
            }
        }
        unfixed_ranks[source] -= 1;
        result.push(fixed.into_iter().map(|choice| demand.choices[choice].device).collect());
    }
    result
}

/// Orders a rank's choices in phase 2. The lowest is the best, and the fields are compared in order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct TieBreak {
    cost: i64,
    /// How many earlier ranks have been fixed on the device.
    times_assigned: usize,
    choice: ChoiceIndex,
}

impl TieBreak {
    fn new(demand: &Demand, times_assigned: &ByDevice<usize>, choice: ChoiceIndex) -> Self {
        let Choice { device, cost } = demand.choices[choice];
        Self { cost, times_assigned: times_assigned[device], choice }
    }
}

/// A node of the network. The sink comes first, then the devices, and then the sources, which stand for the ranks.
type Node = usize;
/// A position in `Network::edges`.
type EdgeIndex = usize;
/// A position in `Demand::choices`, which is also the position of that choice's edge among its source's outgoing edges.
type ChoiceIndex = usize;

const SINK: Node = 0;

fn device_node(device: DeviceId) -> Node {
    1 + device.get()
}

/// Returns the edge in the opposite direction. The two are stored side by side, at an even and the next odd position.
fn reverse(edge: EdgeIndex) -> EdgeIndex {
    edge ^ 1
}

/// An edge of the residual network.
struct Edge {
    to: Node,
    /// How many more units the edge can take. For a backward edge, this is the flow on the forward edge.
    capacity: usize,
    /// What the next unit costs.
    cost: i64,
    /// How much each unit raises the cost of the next one.
    cost_step: i64,
}

/// The residual network of the flow so far.
struct Network {
    edges: Vec<Edge>,
    /// The edges that leave each node.
    outgoing: Vec<Vec<EdgeIndex>>,
    /// A number for each node that keeps every reduced cost at 0 or above, as Dijkstra's algorithm requires.
    potentials: Vec<i64>,
    /// For each node, how many ranks have that node as their source.
    ranks_by_source: Vec<usize>,
}

impl Network {
    /// Returns the network with no flow, and each demand's source. Equal demands share one source, which keeps the
    /// network small when there are thousands of ranks.
    fn new(demands: &[Demand], loads: &ByDevice<Load>) -> (Self, Vec<Node>) {
        let first_source = 1 + loads.len();
        let mut network = Self {
            edges: Vec::new(),
            outgoing: vec![Vec::new(); first_source],
            potentials: Vec::new(),
            ranks_by_source: vec![0; first_source],
        };
        for device in loads.indices() {
            let Load { programs, outside_use } = loads[device];
            let first_cost =
                SHARING_WEIGHT * (1 + programs.min(Load::FULL) as i64) + OUTSIDE_USE_WEIGHT * outside_use as i64;
            network.add_edge(device_node(device), SINK, usize::MAX, first_cost, SHARING_WEIGHT);
        }

        let mut distinct_demands: Vec<&Demand> = Vec::new();
        let mut sources = Vec::new();
        for demand in demands {
            let known = distinct_demands.iter().position(|&other| other == demand);
            let source = first_source + known.unwrap_or(distinct_demands.len());
            if known.is_none() {
                distinct_demands.push(demand);
                network.outgoing.push(Vec::new());
                network.ranks_by_source.push(0);
                let capacity = if demand.count == 1 { usize::MAX } else { 0 };
                for choice in &demand.choices {
                    network.add_edge(source, device_node(choice.device), capacity, choice.cost, 0);
                }
            }
            // A rank with several devices takes each device at most once, so it adds one unit of capacity to each edge.
            if demand.count > 1 {
                for &edge in &network.outgoing[source] {
                    network.edges[edge].capacity += 1;
                }
            }
            network.ranks_by_source[source] += 1;
            sources.push(source);
        }
        network.potentials = vec![0; network.outgoing.len()];
        (network, sources)
    }

    /// Adds an edge and its backward edge. A unit on the backward edge refunds what the last forward unit has cost.
    fn add_edge(&mut self, from: Node, to: Node, capacity: usize, cost: i64, cost_step: i64) {
        self.outgoing[from].push(self.edges.len());
        self.edges.push(Edge { to, capacity, cost, cost_step });
        self.outgoing[to].push(self.edges.len());
        self.edges.push(Edge { to: from, capacity: 0, cost: cost_step - cost, cost_step });
    }

    /// Returns the node that `edge` leaves.
    fn origin(&self, edge: EdgeIndex) -> Node {
        self.edges[reverse(edge)].to
    }

    /// Returns how many units flow along a forward edge, not counting those that have been fixed.
    fn flow(&self, edge: EdgeIndex) -> usize {
        self.edges[reverse(edge)].capacity
    }

    /// Returns the edge's cost adjusted by the potentials, or `None` if the edge is full. Flow can be moved around a
    /// cycle without changing the total cost exactly if all the cycle's edges have a reduced cost of 0.
    fn reduced_cost(&self, edge: EdgeIndex) -> Option<i64> {
        let Edge { to, capacity, cost, .. } = self.edges[edge];
        (capacity > 0).then(|| cost + self.potentials[self.origin(edge)] - self.potentials[to])
    }

    /// Adds one unit of flow to `edge`.
    fn push_unit(&mut self, edge: EdgeIndex) {
        let cost_step = self.edges[edge].cost_step;
        self.edges[edge].capacity -= 1;
        self.edges[edge].cost += cost_step;
        self.edges[reverse(edge)].capacity += 1;
        self.edges[reverse(edge)].cost -= cost_step;
    }

    /// Adds one unit along the path that a search has found to `end`. `reached_by` has the edge that led to each node.
    fn push_along_path(&mut self, reached_by: &[Option<EdgeIndex>], end: Node) {
        let mut node = end;
        while let Some(edge) = reached_by[node] {
            self.push_unit(edge);
            node = self.origin(edge);
        }
    }

    /// Sends one more unit from `source` to the sink along the cheapest path, which may move earlier units to other
    /// devices.
    fn send_unit(&mut self, source: Node) {
        let mut distances = vec![i64::MAX; self.outgoing.len()];
        let mut reached_by = vec![None; self.outgoing.len()];
        let mut queue = BinaryHeap::from([Reverse((0, source))]);
        distances[source] = 0;
        while let Some(Reverse((distance, node))) = queue.pop() {
            if node == SINK {
                break;
            }
            if distance > distances[node] {
                continue;
            }
            for &edge in &self.outgoing[node] {
                let Some(cost) = self.reduced_cost(edge) else { continue };
                let to = self.edges[edge].to;
                if distance + cost < distances[to] {
                    distances[to] = distance + cost;
                    reached_by[to] = Some(edge);
                    queue.push(Reverse((distance + cost, to)));
                }
            }
        }
        self.push_along_path(&reached_by, SINK);
        // The search has stopped at the sink, so the distances beyond the sink's are not final and are capped.
        for (potential, &distance) in self.potentials.iter_mut().zip(&distances) {
            *potential += distance.min(distances[SINK]);
        }
    }

    /// Fixes one unit of `source` on the best choice that the unit has in any flow of least cost, and returns that
    /// choice. Later calls cannot move a fixed unit.
    fn fix_unit(&mut self, source: Node, tie_break: impl Fn(ChoiceIndex) -> TieBreak) -> Option<ChoiceIndex> {
        let edges = self.outgoing[source].clone();
        let may_be_optimal =
            |&choice: &ChoiceIndex| self.flow(edges[choice]) > 0 || self.reduced_cost(edges[choice]) == Some(0);
        let mut untried: Vec<ChoiceIndex> = (0..edges.len()).filter(may_be_optimal).collect();
        let mut is_visited = vec![false; self.outgoing.len()];
        loop {
            let best = (0..untried.len()).min_by_key(|&position| tie_break(untried[position]))?;
            let choice = untried.swap_remove(best);
            let edge = edges[choice];
            if self.flow(edge) > 0 || self.reroute_through(edge, &mut is_visited) {
                // Without capacity on the backward edge, no later path can undo this unit.
                self.edges[reverse(edge)].capacity -= 1;
                return Some(choice);
            }
        }
    }

    /// Fixes `count` different choices for one of several ranks that share `source`, and returns the choices.
    /// `unfixed_ranks` counts this rank and the later ones. Unlike `fix_unit`, this function takes the flow as it is.
    ///
    /// A choice that carries one unit for each unfixed rank must be taken now, or else a later rank would get it twice.
    ///
    /// On each of the source's edges, the flow and the unused capacity add up to `unfixed_ranks`, since each rank may
    /// take the device once. Take two ranks that need two of the GPUs A, B and C, and write (flow, unused capacity):
    ///
    /// ```text
    /// before:   A (2, 0)   B (1, 1)   C (1, 1)      this rank must take A, and takes B by the tie break
    /// after:    A (1, 0)   B (0, 1)   C (1, 0)      the other rank is left with A and C
    /// ```
    fn fix_distinct_units(
        &mut self,
        source: Node,
        count: usize,
        unfixed_ranks: usize,
        tie_break: impl Fn(ChoiceIndex) -> TieBreak,
    ) -> Vec<ChoiceIndex> {
        let edges = &self.outgoing[source];
        let mut with_flow: Vec<ChoiceIndex> = (0..edges.len()).filter(|&choice| self.flow(edges[choice]) > 0).collect();
        let priority = |choice: ChoiceIndex| {
            let can_wait = self.flow(edges[choice]) < unfixed_ranks;
            (can_wait, tie_break(choice))
        };
        let mut fixed = Vec::new();
        for _ in 0..count {
            if let Some(best) = (0..with_flow.len()).min_by_key(|&position| priority(with_flow[position])) {
                fixed.push(with_flow.swap_remove(best));
            }
        }
        // Take this rank's unit of capacity out of each edge: out of the flow if the rank uses the edge, and otherwise
        // out of the unused capacity.
        for (choice, &edge) in edges.iter().enumerate() {
            let direction = if fixed.contains(&choice) { reverse(edge) } else { edge };
            self.edges[direction].capacity -= 1;
        }
        fixed
    }

    /// Tries to move a unit onto `edge`, which leaves a source, without changing the total cost. That takes a cycle
    /// through the edge whose reduced costs are all 0, which a depth-first search looks for. Returns whether there is
    /// one.
    ///
    /// `is_visited` is kept between calls for the same source, since a node that had no path back still has none.
    fn reroute_through(&mut self, edge: EdgeIndex, is_visited: &mut [bool]) -> bool {
        let source = self.origin(edge);
        let device = self.edges[edge].to;
        if is_visited[device] {
            return false;
        }
        is_visited[device] = true;
        let mut reached_by = vec![None; self.outgoing.len()];
        let mut stack = vec![device];
        while let Some(node) = stack.pop() {
            for &next in &self.outgoing[node] {
                let to = self.edges[next].to;
                if !is_visited[to] && self.reduced_cost(next) == Some(0) {
                    is_visited[to] = true;
                    reached_by[to] = Some(next);
                    stack.push(to);
                }
            }
            if is_visited[source] {
                self.push_along_path(&reached_by, source);
                self.push_unit(edge);
                return true;
            }
        }
        false
    }
}
