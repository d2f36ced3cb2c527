//! Rows of a state table, end to end in one allocation.

/// In order of their keys, with no key twice. Keys are short: see [`Rows::MAX_KEY`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Rows {
    bytes: Vec<u8>,
    /// Of each key and each value.
    ends: Vec<[usize; 2]>,
}

impl Rows {
    /// The longest key that every back end takes.
    pub const MAX_KEY: usize = 256;

    pub fn push(&mut self, key: &[u8], value: &[u8]) {
        self.bytes.extend_from_slice(key);
        let key_end = self.bytes.len();
        self.bytes.extend_from_slice(value);
        self.ends.push([key_end, self.bytes.len()]);
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The bytes of all keys and values.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn get(&self, row: usize) -> (&[u8], &[u8]) {
        let start = row.checked_sub(1).map_or(0, |before| self.ends[before][1]);
        let [key_end, end] = self.ends[row];
        (&self.bytes[start..key_end], &self.bytes[key_end..end])
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> + Clone {
        (0..self.len()).map(|row| self.get(row))
    }

    /// The first row whose key is not less than `key`.
    fn seek(&self, key: &[u8]) -> usize {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.get(middle).0 < key { low = middle + 1 } else { high = middle }
        }
        low
    }

    pub fn find(&self, key: &[u8]) -> Option<&[u8]> {
        let row = self.seek(key);
        (row < self.len()).then(|| self.get(row)).filter(|found| found.0 == key).map(|row| row.1)
    }

    /// For a page that a scan for `max_bytes` gave: where to go on from, unless it is the last.
    pub fn resume(&self, max_bytes: usize) -> Option<Vec<u8>> {
        let last = self.len().checked_sub(1).filter(|_| self.size() >= max_bytes)?;
        Some([self.get(last).0, &[0]].concat())
    }
}

impl<K: AsRef<[u8]>, V: AsRef<[u8]>> FromIterator<(K, V)> for Rows {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(all: I) -> Self {
        let mut rows = Self::default();
        all.into_iter().for_each(|(key, value)| rows.push(key.as_ref(), value.as_ref()));
        rows
    }
}
