//! First-in, first-out lines that anyone can leave in constant time.

use slab::Slab;

/// Names a waiter. Small, and reused once it has left, so that JS can index an array with it.
pub type Ticket = usize;

#[derive(Clone, Copy, Default)]
pub struct Line {
    first: Option<Ticket>,
    last: Option<Ticket>,
}

impl Line {
    pub fn first(&self) -> Option<Ticket> {
        self.first
    }
}

struct Link<T> {
    value: T,
    ahead: Option<Ticket>,
    behind: Option<Ticket>,
}

/// The waiters of any number of lines.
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

    pub fn get(&self, ticket: Ticket) -> Option<&T> {
        self.0.get(ticket).map(|link| &link.value)
    }

    pub fn join(&mut self, line: &mut Line, value: T) -> Ticket {
        let ticket = self.0.insert(Link { value, ahead: line.last, behind: None });
        match line.last.replace(ticket) {
            Some(ahead) => self.0[ahead].behind = Some(ticket),
            None => line.first = Some(ticket),
        }
        ticket
    }

    /// `line` is the one that the ticket joined.
    pub fn leave(&mut self, line: &mut Line, ticket: Ticket) -> Option<T> {
        let Link { value, ahead, behind } = self.0.try_remove(ticket)?;
        *ahead.map_or(&mut line.first, |ahead| &mut self.0[ahead].behind) = behind;
        *behind.map_or(&mut line.last, |behind| &mut self.0[behind].ahead) = ahead;
        if self.0.is_empty() {
            // Tickets start from 0 again, and a burst's memory is returned.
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
    fn an_emptied_line_returns_the_memory_of_a_burst_only() {
        let room_after = |count: usize| {
            let (mut waiters, mut line) = (Waiters::default(), Line::default());
            let tickets: Vec<_> = (0..count).map(|_| waiters.join(&mut line, ())).collect();
            tickets.into_iter().for_each(|ticket| waiters.leave(&mut line, ticket).unwrap());
            waiters.0.capacity()
        };
        assert!(room_after(10) >= 10);
        assert_eq!(room_after(5000), 0);
    }
}
