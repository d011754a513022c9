//! Sets of addresses, kept as ranges so that their size costs nothing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;

use ipnetwork::IpNetwork;

use crate::Family;
use crate::address::{from_key, key, span};

/// How many ranges of a family one field of a pool's status may list.
const HINT_RANGES: usize = 128;

/// The first and the last key of a range.
pub(crate) type Bounds = (u128, u128);

/// The ranges are in order, and no two touch. A cluster's lists can have a million between them, so
/// they lie in one array, which clones and unchanged results share. A tree took three times the
/// memory for each copy.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct AddressSet(Arc<Vec<Bounds>>);

pub(crate) fn width(range: &RangeInclusive<u128>) -> u128 {
    (range.end() - range.start()).saturating_add(1)
}

/// Sorts ranges, and joins those that overlap or touch.
fn normalized(mut ranges: Vec<Bounds>) -> Vec<Bounds> {
    ranges.sort_unstable();
    ranges.dedup_by(|(first, last), (_, earlier_last)| {
        let touches = *first <= earlier_last.saturating_add(1);
        if touches {
            *earlier_last = *last.max(earlier_last);
        }
        touches
    });
    ranges.shrink_to_fit();
    ranges
}

impl AddressSet {
    pub(crate) fn of_ranges(ranges: impl Iterator<Item = RangeInclusive<u128>>) -> Self {
        Self(Arc::new(normalized(ranges.map(RangeInclusive::into_inner).collect())))
    }

    /// Much cheaper than many calls of [`AddressSet::add_all`].
    pub fn union_of(sets: &[Self]) -> Self {
        let ranges: Vec<_> = sets.iter().map(Self::bounds).collect();
        Self(Arc::new(normalized(ranges.concat())))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn count(&self) -> u128 {
        self.0.iter().map(|&(first, last)| width(&(first..=last))).fold(0, u128::saturating_add)
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        !self.overlapping((key(address), key(address))).is_empty()
    }

    pub fn overlaps(&self, network: IpNetwork) -> bool {
        span(network).is_some_and(|span| !self.overlapping(span.into_inner()).is_empty())
    }

    pub fn first(&self) -> Option<IpAddr> {
        self.0.first().map(|(first, _)| from_key(*first))
    }

    /// The lowest member above `address`.
    pub fn next_after(&self, address: IpAddr) -> Option<IpAddr> {
        let from = key(address).checked_add(1)?;
        self.within(from..=u128::MAX).next().map(|range| from_key(*range.start()))
    }

    pub fn insert(&mut self, address: IpAddr) {
        if !self.contains(address) {
            self.add_all(&Self::from_iter([address]));
        }
    }

    pub fn remove(&mut self, address: IpAddr) {
        let place = self.places((key(address), key(address)));
        let around = Self(Arc::new(self.0[place.clone()].to_vec()));
        let left = around.difference(&Self::from_iter([address]));
        Arc::make_mut(&mut self.0).splice(place, left.0.iter().copied());
    }

    /// It rewrites only the stretch that `other` spans.
    pub fn add_all(&mut self, other: &Self) {
        let Some((low, high)) = other.hull() else { return };
        if self.is_empty() {
            return self.clone_from(other);
        }
        let stretch = self.places((low.saturating_sub(1), high.saturating_add(1)));
        let joined = normalized([&self.0[stretch.clone()], other.bounds()].concat());
        Arc::make_mut(&mut self.0).splice(stretch, joined);
    }

    pub fn intersection(&self, other: &Self) -> Self {
        if let Some((first, last)) = self.hull()
            && let &[(low, high)] = other.overlapping((first, last))
            && low <= first
            && last <= high
        {
            return self.clone();
        }
        let (few, many) = if self.0.len() < other.0.len() { (self, other) } else { (other, self) };
        let shared = few.0.iter().flat_map(|&(first, last)| many.within(first..=last));
        self.part(shared.map(RangeInclusive::into_inner).collect())
    }

    pub fn difference(&self, other: &Self) -> Self {
        let is_apart = |range: &Bounds| self.overlapping(*range).is_empty();
        if other.0.len() < self.0.len() && other.0.iter().all(is_apart) {
            return self.clone();
        }
        if let Some(hull) = self.hull().filter(|_| 4 * other.0.len() + 1 < self.0.len()) {
            // This way the cost is that of the result, however many ranges `other` covers.
            return self.intersection(&Self(Arc::new(vec![hull])).difference(other));
        }
        // Each range of `other` splits at most one in two. Growing the array would leave garbage as large.
        let splits = self.hull().map_or(0, |hull| other.overlapping(hull).len());
        let mut left = Vec::with_capacity(self.0.len() + splits);
        self.each_range_outside(other, |range| left.push(range));
        self.part(left)
    }

    /// How many addresses the difference has, and a bounded part of it for a pool's status: the
    /// widest ranges of each family. The difference itself may be huge, and is never built.
    pub fn summary_of_difference(&self, other: &Self) -> (u128, Self) {
        let (mut count, mut widest) = (0_u128, [BinaryHeap::new(), BinaryHeap::new()]);
        for (family, kept) in Family::ALL.into_iter().zip(&mut widest) {
            self.of_family(family).each_range_outside(other, |(first, last)| {
                let entry = (Reverse(width(&(first..=last))), (first, last));
                count = count.saturating_add(entry.0.0);
                if kept.len() < HINT_RANGES {
                    kept.push(entry);
                } else if let Some(mut worst) = kept.peek_mut().filter(|worst| entry < **worst) {
                    *worst = entry;
                }
            });
        }
        let ranges = widest.into_iter().flatten().map(|(_, (first, last))| first..=last);
        (count, Self::of_ranges(ranges))
    }

    /// Whether a summary that came out as this set may have left ranges out.
    pub fn may_be_cut_short(&self) -> bool {
        Family::ALL.into_iter().any(|family| self.within(family.keys()).count() >= HINT_RANGES)
    }

    fn each_range_outside(&self, other: &Self, mut visit: impl FnMut(Bounds)) {
        for &(first, last) in self.bounds() {
            let mut next = Some(first);
            for &(low, high) in other.overlapping((first, last)) {
                if let Some(next) = next.filter(|next| *next < low) {
                    visit((next, low - 1));
                }
                next = high.checked_add(1);
            }
            if let Some(next) = next.filter(|next| *next <= last) {
                visit((next, last));
            }
        }
    }

    pub fn has_family(&self, family: Family) -> bool {
        self.within(family.keys()).next().is_some()
    }

    pub fn of_family(&self, family: Family) -> Self {
        self.intersection(&Self::of_ranges(std::iter::once(family.keys())))
    }

    pub(crate) fn bounds(&self) -> &[Bounds] {
        &self.0
    }

    pub(crate) fn within(
        &self,
        keys: RangeInclusive<u128>,
    ) -> impl Iterator<Item = RangeInclusive<u128>> {
        let (low, high) = keys.into_inner();
        self.overlapping((low, high))
            .iter()
            .map(move |&(first, last)| low.max(first)..=high.min(last))
    }

    /// The lowest key and the highest.
    fn hull(&self) -> Option<Bounds> {
        Some((self.0.first()?.0, self.0.last()?.1))
    }

    fn overlapping(&self, bounds: Bounds) -> &[Bounds] {
        &self.0[self.places(bounds)]
    }

    /// Where in the array the ranges that overlap these bounds lie.
    fn places(&self, (low, high): Bounds) -> std::ops::Range<usize> {
        self.0.partition_point(|(_, last)| *last < low)
            ..self.0.partition_point(|(first, _)| *first <= high)
    }

    /// The subset that has these ranges, which are in order.
    fn part(&self, mut ranges: Vec<Bounds>) -> Self {
        if ranges == *self.0 {
            return self.clone();
        }
        ranges.shrink_to_fit();
        Self(Arc::new(ranges))
    }
}

impl FromIterator<IpAddr> for AddressSet {
    fn from_iter<I: IntoIterator<Item = IpAddr>>(addresses: I) -> Self {
        addresses.into_iter().map(IpNetwork::from).collect()
    }
}

impl FromIterator<IpNetwork> for AddressSet {
    fn from_iter<I: IntoIterator<Item = IpNetwork>>(networks: I) -> Self {
        Self::of_ranges(networks.into_iter().filter_map(span))
    }
}

/// Writes the form that [`AddressSet::parse`] reads.
impl fmt::Display for AddressSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, &(first, last)) in self.0.iter().enumerate() {
            write!(f, "{}{}", if index > 0 { "," } else { "" }, from_key(first))?;
            if first != last {
                write!(f, "-{}", from_key(last))?;
            }
        }
        Ok(())
    }
}
