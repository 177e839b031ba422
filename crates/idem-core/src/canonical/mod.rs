//! The canonical form: one byte string for each meaning.
//!
//! A value is a [`Tag`], followed for text, bytes and numbers by a LEB128 length and the content.
//! A map's members are sorted by the bytes of their keys.
//!
//! Bytes are written once, in the order of the input, and cut into runs. Sorting a map relinks
//! its members' runs and moves nothing, so depth does not multiply the cost.
//!
//! Results are stored in the same form, unsorted. JSON, MessagePack and CBOR would replay
//! `Some(None)` as `None`, and formats without tags cannot read flattened or untagged types.

mod deserializer;
mod serializer;
#[cfg(test)]
mod tests;

use std::{cell::Cell, cmp::Ordering};

use bytes::Bytes;
use serde::Serialize;

pub(crate) use self::{deserializer::decode, serializer::EncodeError};
use crate::identity::write_len;

/// The form of `value` with its maps in their own order, which [`decode`] reads.
pub(crate) fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Bytes, EncodeError> {
    let mut form = Canonical { sorts: false, ..Canonical::new(&[], 0) };
    value.serialize(&mut form)?;
    let bytes = Bytes::copy_from_slice(&form.bytes);
    form.recycle();
    Ok(bytes)
}

#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Tag {
    Null = b'n',
    /// Follows `Null` once for each `Some` around it.
    Some = b'?',
    True = b't',
    False = b'f',
    /// Decimal, as written.
    Number = b'#',
    /// The bits of an `f64`, big-endian.
    Float = b'.',
    Text = b's',
    Bytes = b'b',
    ListStart = b'[',
    ListEnd = b']',
    MapStart = b'{',
    MapEnd = b'}',
}

pub(crate) struct Canonical<'a> {
    bytes: Vec<u8>,
    runs: Vec<Run>,
    /// The finished members of the maps that are open, outermost first.
    members: Vec<Member>,
    ignored: &'a [String],
    /// The names that lead to the current member, each after a dot. Kept only for `ignored`.
    path: Vec<u8>,
    sorts: bool,
}

thread_local! {
    /// Empty buffers from the last form, so that a small request allocates nothing.
    static SPARE: Cell<(Vec<u8>, Vec<Run>, Vec<Member>)> = Cell::default();
}

/// A thread keeps the buffers of a form up to this size.
const MAX_SPARE_BYTES: usize = 8 << 10;

/// The bytes from `start` to the start of the run that was written after this one.
struct Run {
    start: usize,
    next: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct OpenMap {
    head_run: usize,
    first_member: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct OpenMember {
    key: Key,
    first_run: usize,
    parent_path: usize,
}

struct Member {
    key: Key,
    first_run: usize,
    last_run: usize,
    is_ignored: bool,
}

#[derive(Clone, Copy)]
struct Key {
    /// The first 16 bytes, which settle most comparisons. It is filled in for the sort.
    head: u128,
    start: usize,
    end: usize,
}

impl Key {
    fn read_head(&mut self, bytes: &[u8]) {
        let len = (self.end - self.start).min(16);
        let head = bytes[self.start..].first_chunk().copied().unwrap_or_else(|| {
            let mut head = [0; 16];
            head[..len].copy_from_slice(&bytes[self.start..][..len]);
            head
        });
        let past_key = if len < 16 { u128::MAX >> (8 * len) } else { 0 };
        self.head = u128::from_be_bytes(head) & !past_key;
    }

    fn compare(&self, other: &Self, bytes: &[u8]) -> Ordering {
        let by_rest = || bytes[self.start..self.end].cmp(&bytes[other.start..other.end]);
        self.head.cmp(&other.head).then_with(by_rest)
    }
}

impl<'a> Canonical<'a> {
    pub(crate) fn new(ignored: &'a [String], size_hint: usize) -> Self {
        let (mut bytes, mut runs, members) = SPARE.try_with(Cell::take).unwrap_or_default();
        bytes.reserve(size_hint);
        runs.push(Run { start: 0, next: 1 });
        Self { bytes, runs, members, ignored, path: Vec::new(), sorts: true }
    }

    #[inline]
    pub(crate) fn tag(&mut self, tag: Tag) {
        self.bytes.push(tag as u8);
    }

    #[inline]
    pub(crate) fn sized(&mut self, tag: Tag, content: &[u8]) {
        self.tag(tag);
        write_len(content.len(), |byte| self.bytes.push(byte));
        self.bytes.extend_from_slice(content);
    }

    /// Where the next value starts.
    pub(crate) fn position(&self) -> usize {
        self.bytes.len()
    }

    /// Ends a `Some` that began at `position`. It shows only where it would pass for `None`.
    pub(crate) fn end_some(&mut self, position: usize) {
        if self.bytes.get(position) == Some(&(Tag::Null as u8)) {
            self.tag(Tag::Some);
        }
    }

    #[inline]
    pub(crate) fn start_map(&mut self) -> OpenMap {
        self.tag(Tag::MapStart);
        OpenMap { head_run: self.runs.len() - 1, first_member: self.members.len() }
    }

    /// Starts a member whose key is text. Its value comes next.
    #[inline]
    pub(crate) fn start_named(&mut self, name: &[u8]) -> OpenMember {
        let first_run = self.cut();
        self.sized(Tag::Text, name);
        self.end_key(first_run)
    }

    /// Starts a run, as each member and what follows each map must.
    #[inline]
    pub(crate) fn cut(&mut self) -> usize {
        let run = self.runs.len();
        self.runs.push(Run { start: self.bytes.len(), next: run + 1 });
        run
    }

    /// Takes what was written since the [cut](Self::cut) at `first_run` as a member's key.
    #[inline]
    pub(crate) fn end_key(&mut self, first_run: usize) -> OpenMember {
        let (start, end) = (self.runs[first_run].start, self.bytes.len());
        let parent_path = self.path.len();
        if !self.ignored.is_empty() {
            let key = &self.bytes[start..];
            let past_length = key.iter().skip(1).skip_while(|byte| **byte >= 0x80).skip(1);
            self.path.push(b'.');
            self.path.extend(past_length);
        }
        OpenMember { key: Key { head: 0, start, end }, first_run, parent_path }
    }

    #[inline]
    pub(crate) fn end_member(&mut self, OpenMember { key, first_run, parent_path }: OpenMember) {
        let is_ignored = self.ignored.iter().any(|path| *path.as_bytes() == self.path[1..]);
        self.path.truncate(parent_path);
        self.members.push(Member { key, first_run, last_run: self.runs.len() - 1, is_ignored });
    }

    /// Ends a map, and returns whether its keys were all different. Equal keys keep their order.
    pub(crate) fn end_map(&mut self, map: OpenMap) -> bool {
        let tail_run = self.cut();
        self.tag(Tag::MapEnd);

        if !self.sorts {
            self.members.truncate(map.first_member);
            return true;
        }
        let members = &mut self.members[map.first_member..];
        for member in members.iter_mut() {
            member.key.read_head(&self.bytes);
        }
        members.sort_by(|a, b| a.key.compare(&b.key, &self.bytes));
        let is_distinct = members.is_sorted_by(|a, b| a.key.compare(&b.key, &self.bytes).is_lt());

        let mut previous = map.head_run;
        for member in members.iter().filter(|member| !member.is_ignored) {
            self.runs[previous].next = member.first_run;
            previous = member.last_run;
        }
        self.runs[previous].next = tail_run;
        self.members.truncate(map.first_member);
        is_distinct
    }

    /// Gives `sink` the form, piece by piece.
    pub(crate) fn feed(self, mut sink: impl FnMut(&[u8])) {
        let mut index = 0;
        while let Some(run) = self.runs.get(index) {
            let end = self.runs.get(index + 1).map_or(self.bytes.len(), |after| after.start);
            sink(&self.bytes[run.start..end]);
            index = run.next;
        }
        self.recycle();
    }

    fn recycle(mut self) {
        if self.bytes.capacity() <= MAX_SPARE_BYTES {
            self.bytes.clear();
            self.runs.clear();
            self.members.clear();
            _ = SPARE.try_with(|spare| spare.set((self.bytes, self.runs, self.members)));
        }
    }
}
