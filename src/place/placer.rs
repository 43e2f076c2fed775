//! One rank's way to its pick. The other ranks' offers are gathered or else imagined, and the plan does the rest.

use std::sync::Arc;

use super::choices::Choices;
use super::launcher::Rank;
use super::offer::{self, Claim, Offer, Terms};
use super::options::{Bind, PickOptions, Policy, parse_cpus};
use super::pick::{Pick, Plan};
use super::plan::{Assignment, plan};
use super::rank::Resources;
use super::{bind, kokkos, notes, peers, sharing, slurm};
use crate::backend::{Context, sycl};
use crate::model::{Code, CpuSet, Device, Error, Key, Note, Result, Severity};
use crate::text::{Text, counted, escaped, quoted};
use crate::topology::Topology;

/// All that a rank knows when it is placed.
pub(crate) struct Placer<'a> {
    context: Context<'a>,
    topology: &'a Topology,
    options: &'a PickOptions,
    listed: &'a [Device],
    choices: Choices,
    resources: Resources,
    rank: Rank,
    terms: Terms,
    /// The option `cpus`: none, one, or one for each local rank.
    lists: Vec<CpuSet>,
    /// The notes on all this, which a pick repeats.
    notes: Vec<Note>,
}

impl<'a> Placer<'a> {
    /// `unlisted` are the devices that only a new mask can show: tiles, with their cards' ordinals, and instances, with
    /// ordinals that follow those of the `listed` ones.
    pub(crate) fn new(
        context: Context<'a>,
        topology: &'a Topology,
        options: &'a PickOptions,
        (listed, unlisted): (&'a [Device], Vec<Device>),
        (rank, resources): (Rank, Resources),
        mut notes: Vec<Note>,
    ) -> Result<Self> {
        let (env, policy) = (context.env, options.policy.unwrap_or_default());
        let count = rank.device_count(options, listed.len(), env);
        let lists = options.cpus.as_deref().map(parse_cpus).transpose()?.unwrap_or_default();
        offer::check_limit(rank.at_least().max(lists.len()), count)?;
        if rank.number() >= lists.len() && lists.len() > 1 {
            let (given, number) = (lists.len(), rank.number());
            return Err(Error::argument(format!("CPUs are given for {given} ranks, but the local rank is {number}")));
        }
        if policy == Policy::Kokkos && count > 1 {
            return Err(Error::argument("Kokkos uses one device for each rank"));
        }
        if options.cores_per_rank == Some(0) {
            return Err(Error::argument("a rank needs at least one core"));
        }

        let (tiles, spares): (Vec<_>, Vec<_>) =
            unlisted.into_iter().partition(|device| device.ordinal() < listed.len());
        // With no local size, the lower ranks have taken whole cards.
        let has_reserve = rank.ranks_on_node().is_some() || options.is_for_offer;
        let choices = match count {
            0 => Choices::none(),
            1 => Choices::new(context, options, &[listed, &spares].concat(), &tiles, has_reserve)?,
            _ => Choices::new(context, options, listed, &tiles, false)?,
        };
        if count > choices.whole() {
            let offered = counted(choices.whole(), "device");
            return Err(Error::argument(format!(
                "a rank cannot have {count} devices: it has {offered} to choose from"
            )));
        }

        let may_share = options.share || slurm::was_asked_to_share(env, rank.at_least());
        // A mask must be able to show the result, and ranks that share under `rank` must go round robin.
        let may_reorder = match options.bind {
            Some(Bind::Only) => true,
            Some(Bind::First) => context.descriptor().keeps_order,
            Some(Bind::Rank) => context.descriptor().keeps_order && !may_share,
            Some(Bind::None) | None => false,
        };
        let terms = Terms {
            policy,
            count,
            cores: options.cores_per_rank.map(|cores| cores as usize),
            is_map: options.devices.is_some() || policy == Policy::Kokkos,
            may_share,
            prefers_near: options.is_tool && options.policy.is_none() && options.devices.is_none() && may_reorder,
            is_pinned: options.bind == Some(Bind::None) || policy == Policy::Kokkos,
            has_cpu_list: !lists.is_empty(),
            binds_cpus: options.binds_cpus,
            no_smt: options.no_smt,
            hbm: options.hbm,
        };

        // A filter above the runtime's makes the picked ordinal mean another device, which a list only remarks on.
        notes.retain(|note| note.code != Code::FILTERS_AGAIN);
        notes.extend(sycl::filter_note(context.runtime, env).map(|note| Note { severity: Severity::Warning, ..note }));
        notes.extend(kokkos::filter_warning(env).filter(|_| policy != Policy::Kokkos));
        notes.extend(notes::guessed_cores(topology, terms));
        Ok(Self { context, topology, options, listed, choices, resources, rank, terms, lists, notes })
    }

    /// What this rank tells the others.
    pub(crate) fn offer(&self) -> Result<Offer> {
        let (number, size) = self.rank.on_whole_node(self.options, self.context.env);
        let mut offer = self.offer_of(number, size, self.kokkos_choice()?)?;
        offer.position = self.rank.number();
        let Resources { affinity, is_bound, cpus, .. } = &self.resources;
        if let Some(list) = self.list_of(self.rank.number()) {
            self.check_allowed(list)?;
            (offer.affinity, offer.pool) = (list.clone(), list.clone());
        } else if *is_bound && affinity.overlaps(cpus) {
            let marks_job = self.rank.has_cpus_by_binding(self.context.env);
            offer.affinity = affinity.clone();
            offer.pool = if marks_job { affinity.within(cpus) } else { cpus.clone() };
            offer.terms.prefers_near = self.terms.prefers_near && (marks_job || !self.terms.binds_cpus);
        }
        Ok(offer)
    }

    /// The offer of a rank that sees what this one does, and is bound to its list of CPUs or else not at all.
    fn offer_of(&self, number: usize, size: Option<usize>, kokkos_choice: Option<usize>) -> Result<Offer> {
        let (Choices { candidates, map, .. }, Terms { policy, count, may_share, .. }) = (&self.choices, self.terms);
        let has_repeats = map.len() > self.choices.whole() && matches!(policy, Policy::RoundRobin | Policy::Block);
        let lacks_size = size.is_none() && (has_repeats || !self.options.is_for_offer);
        if lacks_size && number > 0 && matches!(policy, Policy::Block | Policy::Spread) {
            return Err(Error::argument(format!("the {policy} policy needs the local size, which no launcher gave")));
        }
        let (mut devices, mut wish) = (candidates.clone(), Vec::new());
        if count > 0 && (has_repeats || policy == Policy::Kokkos) {
            let turn = kokkos_choice.unwrap_or_else(|| policy.turn(number, size, map.len() / count));
            let own = &map[turn * count..][..count];
            if let Some(at) = (1..count).find(|&at| own[..at].contains(&own[at])) {
                let device = &self.choices.devices[own[at]].info;
                return Err(Error::argument(format!("the map gives local rank {number} {device} twice")));
            }
            // Kokkos's choice is not ours to move, and neither is sharing that the user has laid out.
            if may_share || policy == Policy::Kokkos {
                devices = self.choices.only(own);
            } else {
                wish = own.to_vec();
            }
        }
        let cpus = self.list_of(number).unwrap_or(&self.resources.cpus);
        Ok(Offer {
            position: number,
            rank: number,
            // Others may come to wait beside it.
            size: size.filter(|&size| size > 1 || !self.options.waits),
            terms: Terms { prefers_near: self.terms.prefers_near && self.terms.has_cpu_list, ..self.terms },
            devices,
            wish,
            affinity: cpus.clone(),
            pool: cpus.clone(),
            memory: self.resources.memory.clone(),
            topology: 0,
        })
    }

    fn list_of(&self, number: usize) -> Option<&CpuSet> {
        if self.lists.len() == 1 { self.lists.first() } else { self.lists.get(number) }
    }

    fn check_allowed(&self, list: &CpuSet) -> Result<()> {
        let (lacking, allowed) = (list.without(&self.resources.cpus), &self.resources.cpus);
        if lacking.is_empty() || allowed.is_empty() {
            return Ok(());
        }
        let owner = if lacking.overlaps(&self.topology.online) { "this process's cgroup" } else { "this node" };
        let (lacking, allowed) = (quoted(lacking.to_string()), quoted(allowed.to_string()));
        Err(Error::argument(format!("the list of CPUs names {lacking}, but {owner} has only {allowed}")))
    }

    fn kokkos_choice(&self) -> Result<Option<usize>> {
        if self.terms.policy != Policy::Kokkos || self.terms.count == 0 {
            return Ok(None);
        }
        kokkos::fixed_choice(self.context.env, self.choices.map.len(), self.resources.id)
    }

    /// The line for a meeting, or for the option `offers`.
    pub(crate) fn offer_line(&self) -> Result<String> {
        Ok(Offer { topology: self.topology.fingerprint(), ..self.offer()? }.to_string())
    }

    /// The pick of a rank that has the others' offers. All are refused if the plan cannot avoid sharing.
    pub(crate) fn together(&self, offers: &[Offer], claims: &[Claim]) -> Result<Pick> {
        let own = self.position_in(offers)?;
        let plan = self.plan_for_all(offers, claims)?;
        let mut notes = Vec::from_iter(sharing::beside_missing_ranks(offers, own).filter(|_| !self.options.is_tool));
        // Ranks that are late keep their places in the mask.
        let with_room = self.rank.at_least().min(self.choices.whole() / self.terms.count.max(1));
        let lineup = bind::lineup(offers, &plan, self.listed, if offer::are_complete(offers) { 0 } else { with_room });
        let seen: Vec<Key> = self.listed.iter().chain(&self.choices.devices).map(Key::of).collect();
        if sharing::keys_of(offers, &plan).iter().any(|key| !seen.iter().any(|its| its.collides(key))) {
            notes.push(peers::note(self.context));
        }
        Ok(self.finish(offers, &plan, own, lineup, notes))
    }

    /// The plan, unless it refuses one of the ranks.
    fn plan_for_all(&self, offers: &[Offer], claims: &[Claim]) -> Result<Vec<Assignment>> {
        let plan = plan(self.topology, offers, claims);
        sharing::check_together(offers, &plan, claims)?;
        offers.iter().zip(&plan).try_for_each(|(offer, assignment)| assignment.check(self.topology, offer))?;
        Ok(plan)
    }

    /// A rank's new pick from what is free, once a device of `lost` has been taken.
    #[cfg(feature = "cli")]
    pub(crate) fn again(&self, offers: &[Offer], lost: &Pick, claims: &[Claim]) -> Result<Pick> {
        if self.terms.is_pinned || self.options.bind == Some(Bind::Rank) {
            return Err(sharing::cannot_move(&lost.keys(), claims));
        }
        let (own, plan) = (self.position_in(offers)?, plan(self.topology, offers, claims));
        sharing::check_free(&offers[own], &plan[own], claims)?;
        plan[own].check(self.topology, &offers[own])?;
        Ok(self.finish(offers, &plan, own, lost.lineup.clone(), Vec::new()))
    }

    fn position_in(&self, offers: &[Offer]) -> Result<usize> {
        let (number, devices) = (self.rank.number(), self.offer()?.devices);
        let own = offers.iter().position(|offer| offer.position == number && offer.devices == devices);
        own.ok_or_else(|| Error::argument(format!("offer {number} is not this rank's own")))
    }

    /// The pick of a rank that has not met the others. `will_claim` says that it is going to claim its devices.
    pub(crate) fn alone(&self, claims: &[Claim], will_claim: bool) -> Result<Pick> {
        let (env, Terms { count, may_share, .. }) = (self.context.env, self.terms);
        let mut notes = Vec::new();
        if !may_share && count > 0 {
            let has_tiles = self.choices.devices.iter().any(|device| !self.is_listed(device));
            let on_node = peers::node_devices(self.context, self.listed, has_tiles).max(self.choices.by_tiles());
            notes.extend(sharing::check_alone(&self.rank, count, &self.choices, on_node, will_claim, env)?);
        }
        let (offers, own) = self.with_imagined_others()?;
        if offers.len() == 1 && self.rank.at_least() > 1 && !may_share && !will_claim && notes.is_empty() {
            notes.extend(sharing::by_own_choice(&offers[own]));
        }

        // The claims on the imagined ranks' devices may well be those ranks' own. They count only if they crowd this one.
        let mut assignments = plan(self.topology, &offers, &[]);
        let planned = sharing::keys_of(&offers, &assignments);
        let has_room = offers[own].keys(&assignments[own].devices).all(|key| {
            let ranks = if may_share { planned.iter().filter(|other| other.collides(key)).count() } else { 1 };
            offer::claims_on([key], claims).count() < ranks
        });
        let is_foreign = |claim: &&Claim| !has_room || !planned.iter().any(|key| key.collides(&claim.key));
        let foreign: Vec<Claim> = claims.iter().filter(is_foreign).cloned().collect();
        if !foreign.is_empty() {
            assignments = plan(self.topology, &offers, &foreign);
        }
        sharing::check_free(&offers[own], &assignments[own], claims)?;
        assignments[own].check(self.topology, &offers[own])?;

        // A line of JSON that is too long keeps the later notes.
        notes.splice(..0, peers::guess(self.context, self.listed, self.rank));
        let unknown_size = self.rank.at_least().max(self.listed.len() / count.max(1));
        let lineup =
            bind::lineup(&offers, &assignments, self.listed, self.rank.ranks_on_node().unwrap_or(unknown_size));
        Ok(self.finish(&offers, &assignments, own, lineup, notes))
    }

    /// The offers that a rank alone plans with, and the position of its own. It imagines the others only if they are
    /// likely to have its devices, and if it can tell which of them they take.
    fn with_imagined_others(&self) -> Result<(Vec<Offer>, usize)> {
        let Terms { policy, count, may_share, .. } = self.terms;
        let (mut own, ranks) = (self.offer()?, self.rank.at_least().max(self.lists.len()));
        let knows_bindings = self.rank.ranks_on_node() == Some(1) || self.lists.len() == ranks && ranks > 1;
        own.terms.prefers_near &= knows_bindings;
        // Ranks that moved one by one would each write another mask.
        own.terms.is_pinned |= self.options.bind == Some(Bind::Rank) && self.rank.ranks_on_node() != Some(1);
        (own.rank, own.size) = (self.rank.number(), own.size.and(self.rank.ranks_on_node()));

        let seen = self.choices.whole();
        let are_enough = seen > count && (may_share || ranks * count <= self.choices.by_tiles());
        let sees_all = seen >= peers::node_devices(self.context, self.listed, false);
        let is_foreseeable = (policy != Policy::Closest || knows_bindings) && self.kokkos_choice()?.is_none();
        if ranks == 1 || !(are_enough || sees_all) || !is_foreseeable {
            return Ok((vec![own], 0));
        }
        let mut offers = Vec::new();
        for number in 0..ranks {
            let mut other = self.offer_of(number, own.size.map(|_| ranks), None)?;
            other.terms.prefers_near &= knows_bindings;
            if self.lists.len() <= 1 {
                // One list may be this rank's alone.
                other.pool = if self.lists.is_empty() { own.pool.clone() } else { CpuSet::default() };
            }
            offers.push(other);
        }
        own.size = offers[0].size;
        offers[self.rank.number()] = own;
        Ok((offers, self.rank.number()))
    }

    /// The picks of as many ranks as the node has, which all see what this process sees.
    pub(crate) fn imagine(&self) -> Result<Plan> {
        let size = self.rank.at_least();
        if self.lists.len() > 1 && self.lists.len() != size {
            return Err(Error::argument(format!(
                "CPUs are given for {} ranks, but the plan has {size}",
                self.lists.len()
            )));
        }
        self.lists.iter().try_for_each(|list| self.check_allowed(list))?;
        let fixed = match self.terms.policy {
            Policy::Kokkos if self.terms.count > 0 => {
                kokkos::foreseen_choice(self.context.env, self.choices.map.len())?
            }
            _ => None,
        };
        let offers = (0..size).map(|number| self.offer_of(number, Some(size), fixed)).collect::<Result<Vec<_>>>()?;
        let plan = self.plan_for_all(&offers, &[])?;

        let (lineup, mut picks) = (bind::lineup(&offers, &plan, self.listed, 0), Vec::new());
        for (number, (offer, assignment)) in offers.iter().zip(&plan).enumerate() {
            let rank = Rank { local_rank: number as u32, ..self.rank };
            let notes = notes::on_ranks(&offers, &plan, number..number + 1);
            picks.push(Pick { notes, ..self.pick(rank, offer, assignment, lineup.clone()) });
        }
        let devices = picks.iter().flat_map(Pick::devices).map(|device| &device.info);
        let on_job = [notes::on_ranks(&offers, &plan, 0..size), notes::on_job(&offers, &plan, self.context)].concat();
        let notes = [&self.notes[..], &on_job, &self.topology.notes_on_nics(devices)].concat();
        Ok(Plan { picks, notes })
    }

    /// This rank's pick, with all its notes.
    fn finish(
        &self,
        offers: &[Offer],
        plan: &[Assignment],
        own: usize,
        lineup: Arc<[Option<usize>]>,
        more: Vec<Note>,
    ) -> Pick {
        let mut notes = [&self.notes[..], &notes::on_ranks(offers, plan, own..own + 1), &more].concat();
        notes.extend(notes::on_job(offers, plan, self.context));
        notes.extend(notes::dropped(self.rank, self.options, self.terms.count, self.listed.len(), self.context.env));
        Pick { notes, ..self.pick(self.rank, &offers[own], &plan[own], lineup) }
    }

    fn pick(&self, rank: Rank, offer: &Offer, assignment: &Assignment, lineup: Arc<[Option<usize>]>) -> Pick {
        let devices: Vec<Device> =
            offer.keys(&assignment.devices).filter_map(|key| self.choices.device(key)).cloned().collect();
        let is_listed = devices.iter().all(|device| self.is_listed(device));
        let text = |cpus: &CpuSet| (!cpus.is_empty()).then(|| Text::new(cpus));
        Pick {
            devices,
            is_listed,
            cpu_list: text(&assignment.cpus),
            cpus: assignment.cpus.clone(),
            memory: assignment.memory.clone(),
            nics: assignment.nics.iter().map(|&nic| self.topology.nics[nic].name.clone()).collect(),
            is_far: assignment.is_far,
            affinity: text(self.list_of(rank.number()).unwrap_or(&self.resources.affinity)),
            host: Text::new(escaped(&self.resources.host)),
            boot: self.resources.boot.as_ref().map(Text::new),
            job: rank.job(self.context.env).map(Text::new),
            rank,
            node_devices: peers::node_devices(self.context, self.listed, !is_listed),
            policy: self.terms.policy,
            may_share: self.terms.may_share,
            lineup,
            notes: Vec::new(),
        }
    }

    fn is_listed(&self, device: &Device) -> bool {
        self.listed.get(device.ordinal()) == Some(device)
    }

    #[cfg(feature = "cli")]
    pub(crate) fn is_only_rank(&self) -> bool {
        self.rank.ranks_on_node() == Some(1)
    }
}
