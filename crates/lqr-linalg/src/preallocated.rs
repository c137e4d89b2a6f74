//! A `Vec` whose capacity survives a clone.

use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};

const PREFAULTED_BYTES: usize = 1 << 18;

/// A `Vec` whose clones keep its capacity, so that the steps of a cloned controller allocate
/// nothing either.
#[derive(Debug)]
pub struct PreallocatedVec<T>(Vec<T>);

impl<T> PreallocatedVec<T> {
    /// An empty list with the given `capacity`. Its first 256 kB are written now, so that a step does
    /// not pay for their page faults.
    pub fn new(capacity: usize) -> Self {
        let mut list = Vec::with_capacity(capacity);
        let entries =
            list.spare_capacity_mut().iter_mut().take(PREFAULTED_BYTES / size_of::<T>().max(1));
        entries.for_each(|entry| *entry = MaybeUninit::zeroed());
        Self(std::hint::black_box(list))
    }
}

impl<T: Clone> Clone for PreallocatedVec<T> {
    fn clone(&self) -> Self {
        let mut list = Self::new(self.capacity());
        list.extend_from_slice(self);
        list
    }
}

impl<T> Deref for PreallocatedVec<T> {
    type Target = Vec<T>;

    #[inline(always)]
    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T> DerefMut for PreallocatedVec<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}
