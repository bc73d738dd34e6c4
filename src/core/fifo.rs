//! First-in, first-out queues that any waiter can leave in constant time.

use slab::Slab;

use super::WaiterId;

/// The two ends of one queue. Its waiters are stored in a [`Waiters`].
#[derive(Clone, Copy, Default)]
pub struct Fifo {
    first: Option<WaiterId>,
    last: Option<WaiterId>,
}

impl Fifo {
    pub fn first(&self) -> Option<WaiterId> {
        self.first
    }
}

struct Link<T> {
    value: T,
    ahead: Option<WaiterId>,
    behind: Option<WaiterId>,
}

/// The waiters of any number of queues, as doubly linked lists.
pub struct Waiters<T>(Slab<Link<T>>);

impl<T> Default for Waiters<T> {
    fn default() -> Self {
        Self(Slab::new())
    }
}

impl<T> Waiters<T> {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (WaiterId, &T)> {
        self.0.iter().map(|(id, link)| (id, &link.value))
    }

    pub fn join(&mut self, fifo: &mut Fifo, value: T) -> WaiterId {
        let id = self.0.insert(Link { value, ahead: fifo.last, behind: None });
        match fifo.last.replace(id) {
            Some(ahead) => self.0[ahead].behind = Some(id),
            None => fifo.first = Some(id),
        }
        id
    }

    /// `fifo` must be the queue that the waiter joined.
    pub fn leave(&mut self, fifo: &mut Fifo, id: WaiterId) -> Option<T> {
        let Link { value, ahead, behind } = self.0.try_remove(id)?;
        *ahead.map_or(&mut fifo.first, |ahead| &mut self.0[ahead].behind) = behind;
        *behind.map_or(&mut fifo.last, |behind| &mut self.0[behind].ahead) = ahead;
        if self.0.is_empty() {
            // Ids start from 0 again, and the memory that a burst needed is freed.
            self.0.clear();
            if self.0.capacity() > 1024 {
                self.0.shrink_to_fit();
            }
        }
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_emptied_queue_returns_the_memory_of_a_burst_only() {
        let room_after = |count: usize| {
            let (mut waiters, mut fifo) = (Waiters::default(), Fifo::default());
            let ids: Vec<_> = (0..count).map(|_| waiters.join(&mut fifo, ())).collect();
            ids.into_iter().for_each(|id| waiters.leave(&mut fifo, id).unwrap());
            waiters.0.capacity()
        };
        assert!(room_after(10) >= 10);
        assert_eq!(room_after(5000), 0);
    }
}
