//! The assignment problem behind a plan, solved as a flow of least cost.
//!
//! Each unit flows from a rank through a device to a sink. Every further unit through a device costs more than all else
//! together, so the loads come out as even as the options allow. Next, idle devices are cheaper than those that somebody
//! else is using. Only then do the ranks' preferences count.
//!
//! The well-kept crates solve square matrices, which cannot say that, and bring more dependencies than the library has.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Above the sum of all the costs of preferences.
const RELUCTANCE: i64 = 1 << 47;
/// Above the highest reluctance, with all the preferences.
const CROWDING: i64 = 4 * RELUCTANCE;

/// What a device bears already. The default is an idle device, and a lower load is the better choice.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Load {
    pub programs: usize,
    /// From 0 to 2. Among devices with equally many programs, those with a lower number are taken first.
    pub reluctance: u8,
}

impl Load {
    /// The most programs that count, which keeps the costs within 64 bits.
    pub(super) const FULL: usize = 1 << 12;
}

#[derive(PartialEq, Eq)]
pub(super) struct Demand {
    /// The devices that a rank can take, each once, with what it costs.
    pub options: Vec<(usize, i64)>,
    /// How many of them it takes; at most all.
    pub count: usize,
}

/// For each demand, the devices that it gets. `loads` has those that each device bears already. Among the best
/// assignments, each rank in turn gets the cheapest device that it can, then the one dealt least often, then its earliest.
pub(super) fn solve(demands: &[Demand], loads: &[Load]) -> Vec<Vec<usize>> {
    let (mut network, sources) = Network::new(demands, loads);
    for (demand, &source) in demands.iter().zip(&sources) {
        for _ in 0..demand.count {
            network.send_from(source);
        }
    }
    let mut dealt = vec![0; loads.len()];
    let mut result = Vec::new();
    let (group_sizes, mut unsettled) = (network.group_sizes.clone(), network.group_sizes.clone());
    for (demand, &source) in demands.iter().zip(&sources) {
        let mut taken = Vec::new();
        if demand.count > 1 && group_sizes[source] > 1 {
            taken = network
                .settle_one_of_several(source, demand.count, unsettled[source], |at| preference(demand, &dealt, at));
            taken.iter().for_each(|&at| dealt[demand.options[at].0] += 1);
        }
        for _ in taken.len()..demand.count {
            if let Some(at) = network.settle(source, |at| preference(demand, &dealt, at)) {
                dealt[demand.options[at].0] += 1;
                taken.push(at);
            }
        }
        unsettled[source] -= 1;
        result.push(taken.into_iter().map(|at| demand.options[at].0).collect());
    }
    result
}

/// Orders a demand's options: the cheapest first, then the device that has been `dealt` least often, then the earliest.
fn preference(demand: &Demand, dealt: &[usize], at: usize) -> (i64, usize, usize) {
    let (device, cost) = demand.options[at];
    (cost, dealt[device], at)
}

/// An edge's reverse is its neighbour: `edge ^ 1`.
struct Edge {
    to: usize,
    room: usize,
    cost: i64,
    /// What each unit adds to the cost of the next.
    rise: i64,
}

/// The nodes are the sink, then the devices, then the sources.
struct Network {
    edges: Vec<Edge>,
    /// The edges out of each node. A source's are in the order of its options.
    exits: Vec<Vec<usize>>,
    /// With these added, no edge that has room costs less than nothing, which Dijkstra's search needs.
    potentials: Vec<i64>,
    /// For each node, how many demands have it as their source.
    group_sizes: Vec<usize>,
}

const SINK: usize = 0;

impl Network {
    /// Returns each demand's source too. Equal demands share a source, which keeps the network small.
    fn new(demands: &[Demand], loads: &[Load]) -> (Self, Vec<usize>) {
        let devices = loads.len();
        let mut network = Self {
            edges: Vec::new(),
            exits: vec![Vec::new(); 1 + devices],
            potentials: Vec::new(),
            group_sizes: vec![0; 1 + devices],
        };
        for (device, &load) in loads.iter().enumerate() {
            let first_cost =
                CROWDING * (1 + load.programs.min(Load::FULL) as i64) + RELUCTANCE * i64::from(load.reluctance);
            network.connect(1 + device, SINK, usize::MAX, first_cost, CROWDING);
        }
        let (mut kinds, mut sources) = (Vec::<&Demand>::new(), Vec::new());
        for demand in demands {
            let known = kinds.iter().position(|&kind| kind == demand);
            let source = 1 + devices + known.unwrap_or(kinds.len());
            if known.is_none() {
                kinds.push(demand);
                network.exits.push(Vec::new());
                network.group_sizes.push(0);
                let room = if demand.count == 1 { usize::MAX } else { 0 };
                for &(device, cost) in &demand.options {
                    network.connect(source, 1 + device, room, cost, 0);
                }
            }
            // A rank takes each device at most once, so an edge has room for one unit for each rank.
            if demand.count > 1 {
                network.exits[source].iter().for_each(|&edge| network.edges[edge].room += 1);
            }
            network.group_sizes[source] += 1;
            sources.push(source);
        }
        network.potentials = vec![0; network.exits.len()];
        (network, sources)
    }

    fn connect(&mut self, from: usize, to: usize, room: usize, cost: i64, rise: i64) {
        self.exits[from].push(self.edges.len());
        self.edges.push(Edge { to, room, cost, rise });
        self.exits[to].push(self.edges.len());
        self.edges.push(Edge { to: from, room: 0, cost: rise - cost, rise });
    }

    fn start(&self, edge: usize) -> usize {
        self.edges[edge ^ 1].to
    }

    /// What a unit along the edge costs beyond the potentials. `None` if it has no room.
    fn excess(&self, edge: usize) -> Option<i64> {
        let Edge { to, room, cost, .. } = self.edges[edge];
        (room > 0).then(|| cost + self.potentials[self.start(edge)] - self.potentials[to])
    }

    fn push(&mut self, edge: usize) {
        let rise = self.edges[edge].rise;
        self.edges[edge].room -= 1;
        self.edges[edge].cost += rise;
        self.edges[edge ^ 1].room += 1;
        self.edges[edge ^ 1].cost -= rise;
    }

    /// Pushes a unit along the path that ends at `node`. `arrivals` has the edge by which a search reached each node.
    fn push_path(&mut self, arrivals: &[Option<usize>], mut node: usize) {
        while let Some(edge) = arrivals[node] {
            self.push(edge);
            node = self.start(edge);
        }
    }

    /// Sends one more unit by the cheapest path, which may move earlier units aside.
    fn send_from(&mut self, source: usize) {
        let (mut distances, mut arrivals) = (vec![i64::MAX; self.exits.len()], vec![None; self.exits.len()]);
        let mut queue = BinaryHeap::from([Reverse((0, source))]);
        distances[source] = 0;
        while let Some(Reverse((distance, node))) = queue.pop() {
            if node == SINK {
                break;
            }
            if distance > distances[node] {
                continue;
            }
            for &edge in &self.exits[node] {
                let Some(excess) = self.excess(edge) else { continue };
                let to = self.edges[edge].to;
                if distance + excess < distances[to] {
                    (distances[to], arrivals[to]) = (distance + excess, Some(edge));
                    queue.push(Reverse((distance + excess, to)));
                }
            }
        }
        self.push_path(&arrivals, SINK);
        for (potential, &distance) in self.potentials.iter_mut().zip(&distances) {
            *potential += distance.min(distances[SINK]);
        }
    }

    /// Fixes one of the source's units for good, on the most preferred exit that some best flow gives it.
    fn settle<P: Ord>(&mut self, source: usize, preference: impl Fn(usize) -> P) -> Option<usize> {
        let exits = self.exits[source].clone();
        let is_used = |network: &Self, at: usize| network.edges[exits[at] ^ 1].room > 0;
        let mut hopeful: Vec<usize> =
            (0..exits.len()).filter(|&at| is_used(self, at) || self.excess(exits[at]) == Some(0)).collect();
        let mut is_dead_end = vec![false; self.exits.len()];
        loop {
            let best = hopeful.swap_remove((0..hopeful.len()).min_by_key(|&nth| preference(hopeful[nth]))?);
            if is_used(self, best) || self.reroute(exits[best], &mut is_dead_end) {
                self.edges[exits[best] ^ 1].room -= 1;
                return Some(best);
            }
        }
    }

    /// Fixes `count` different exits for one of the `unsettled` ranks that share a source, and leaves the flow as it is.
    ///
    /// An exit that carries a unit for each of those ranks must be taken now, or else a later rank would get it twice.
    fn settle_one_of_several<P: Ord>(
        &mut self,
        source: usize,
        count: usize,
        unsettled: usize,
        preference: impl Fn(usize) -> P,
    ) -> Vec<usize> {
        let exits = &self.exits[source];
        let units = |at: usize| self.edges[exits[at] ^ 1].room;
        let (mut used, mut taken): (Vec<usize>, _) =
            ((0..exits.len()).filter(|&at| units(at) > 0).collect(), Vec::new());
        for _ in 0..count {
            let best = (0..used.len()).min_by_key(|&nth| (units(used[nth]) < unsettled, preference(used[nth])));
            taken.extend(best.map(|nth| used.swap_remove(nth)));
        }
        // Every edge now has room for one rank fewer.
        for (at, &edge) in exits.iter().enumerate() {
            self.edges[if taken.contains(&at) { edge ^ 1 } else { edge }].room -= 1;
        }
        taken
    }

    /// Puts a unit on `edge` if a circle through it costs nothing. `is_seen` keeps the nodes from which earlier searches
    /// found no way back.
    fn reroute(&mut self, edge: usize, is_seen: &mut [bool]) -> bool {
        let (source, first) = (self.start(edge), self.edges[edge].to);
        let mut arrivals = vec![None; self.exits.len()];
        let mut waiting = if is_seen[first] { Vec::new() } else { vec![first] };
        is_seen[first] = true;
        while let Some(node) = waiting.pop() {
            for &next in &self.exits[node] {
                let to = self.edges[next].to;
                if !is_seen[to] && self.excess(next) == Some(0) {
                    (is_seen[to], arrivals[to]) = (true, Some(next));
                    waiting.push(to);
                }
            }
            if is_seen[source] {
                self.push_path(&arrivals, source);
                self.push(edge);
                return true;
            }
        }
        false
    }
}
